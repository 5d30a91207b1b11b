"""Soroban problems on paper, with an answer key on a page of its own."""

from collections.abc import Sequence

from beadtrace.pages.page import render_page
from beadtrace.soroban import SKILLS, Problem, check_skills

ACROSS = 5
# In millimetres, as in the stylesheet. The page is what Letter, the shorter paper, leaves free.
_PAGE, _TERM, _AROUND_TERMS = 220, 6.5, 21


def render_worksheet(
    problems: Sequence[Problem],
    title: str = "Soroban practice",
    name: str = "",
    focus: Sequence[str] = (),
) -> str:
    """As many sheets as the problems need. `focus` names the skills that they aim at."""
    longest = max((len(problem.terms) for problem in problems), default=1)
    rows = max(1, int(_PAGE // (longest * _TERM + _AROUND_TERMS)))
    numbered, size = list(enumerate(problems, start=1)), rows * ACROSS
    return render_page(
        "soroban/worksheet.html",
        title=title,
        name=name,
        focus=[SKILLS[skill] for skill in check_skills(focus)],
        skills=SKILLS,
        longest=longest,
        sheets=[numbered[first : first + size] for first in range(0, len(numbered), size)],
    )
