"""How numbers, sums and the class grid's cells are written."""

from collections.abc import Sequence

from django import template
from django.urls import reverse
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from beadtrace.soroban import Skill
from beadtrace.web.histories import numbers
from beadtrace.web.overview import ChildStatus

register = template.Library()


@register.filter
def percent(share: float) -> str:
    return f"{share:.0%}"


@register.filter
def as_sum(terms: str | Sequence[int]) -> str:
    first, *rest = numbers(terms) if isinstance(terms, str) else terms
    signed = (f"\N{MINUS SIGN} {-term}" if term < 0 else f"+ {term}" for term in rest)
    return " ".join([str(first), *signed])


@register.filter
def total(terms: str) -> int:
    return sum(numbers(terms))


@register.simple_tag
def grid_cells(child: ChildStatus, skills: Sequence[Skill]) -> SafeString:
    """A child's row of the grid. A template loop takes ten times as long over a thousand cells."""
    page = reverse("skill", args=[child.student.pk, "_"]).removesuffix("_/")
    cells = []
    for skill in skills:
        known = child.mastery.get(skill.id)
        if known is None:
            cells.append('<td><span class="unseen">locked</span></td>')
        elif not known.attempts:
            cells.append('<td class="untried">new</td>')
        else:
            cells.append(
                f'<td class="{known.zone}"><a href="{page}{escape(skill.id)}/">'
                f'{100 * known.p_correct:.0f}<span class="unseen">% {known.zone}</span></a></td>'
            )
    return mark_safe("".join(cells))
