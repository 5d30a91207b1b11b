"""How numbers, sums and the class grid's cells are written."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta

from django import template
from django.urls import reverse
from django.utils import timezone
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe
from django.utils.timesince import timesince

from beadtrace.soroban import SKILLS, Skill, drills, speakable
from beadtrace.tutor import Mastery
from beadtrace.web.overview import ChildStatus

register = template.Library()
register.filter(speakable)
register.filter(drills.ordinal)


@register.filter
def percent(share: float) -> str:
    """Write a share as a whole percentage, rounded down so that 79.6% never looks like 80%."""
    return f"{int(100 * share + 1e-9)}%"


@register.filter
def never_certain(chance: float) -> int:
    """Turn a chance into a whole percentage, kept from 1 to 99 so that it never looks certain."""
    return min(max(round(100 * chance), 1), 99)


@register.filter
def ago(time: datetime) -> str:
    recent = timezone.now() - time < timedelta(minutes=1)
    return "just now" if recent else f"{timesince(time, depth=1)} ago"


@register.filter
def day(time: datetime) -> date:
    """Give the date of `time` in the server's time zone."""
    return time.astimezone().date()


@register.filter
def skill_of(skill: str) -> Skill:
    return SKILLS[skill]


@register.filter
def help_name(level: int) -> str:
    return ("no help", "a hint", "the steps", "the solution")[level]


@register.filter
def is_unsure(known: Mastery, confidence: int) -> bool:
    """Say whether it is too soon to judge a skill, given the confidence needed in percent.

    A skill on which the child is stuck is never unsure.
    """
    return known.confidence < confidence / 100 and not known.stuck


@register.simple_tag
def grid_cells(child: ChildStatus, skills: Sequence[Skill], confidence: int) -> SafeString:
    """Write the HTML cells of one child's row in the class's grid of skills.

    A thousand cells are too slow for a template loop.
    """
    page = reverse("skill", args=[child.student.pk, "_"]).removesuffix("_/")
    cells = []
    for skill in skills:
        known = child.mastery.get(skill.id)
        if known is None:
            cells.append('<td><span class="unseen">locked</span></td>')
        elif not known.attempts:
            cells.append('<td class="untried">new</td>')
        else:
            unsure = " unsure" if is_unsure(known, confidence) else ""
            figure = percent(known.p_correct).removesuffix("%")
            cells.append(
                f'<td class="{known.zone}{unsure}"><a href="{page}{escape(skill.id)}/">'
                f'{figure}<span class="unseen">% {known.zone}</span></a></td>'
            )
    return mark_safe("".join(cells))
