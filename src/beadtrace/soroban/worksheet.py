"""Soroban problems on paper, with an answer key on a page of its own."""

from collections.abc import Sequence
from typing import NamedTuple

from beadtrace.pages.page import render_page
from beadtrace.soroban import SKILLS, Drill, Problem, check_skills

ACROSS = 5
# In millimetres, as in the stylesheet. The page is what Letter, the shorter paper, leaves free.
_PAGE, _TERM, _AROUND_TERMS = 220, 6.5, 21


class _Row(NamedTuple):
    problems: list[tuple[int, Problem]]
    lines: int


def render_worksheet(
    problems: Sequence[Problem],
    title: str = "Soroban practice",
    name: str = "",
    exam: Drill | None = None,
) -> str:
    """Give the HTML of a printable worksheet: the problems, and then an answer key.

    The heading names the skills that they aim at. exam: the exam that they are a paper for.
    """
    numbered, sheets, room = list(enumerate(problems, start=1)), list[list[_Row]](), 0.0
    for first in range(0, len(numbered), ACROSS):
        row = numbered[first : first + ACROSS]
        lines = max(len(problem.terms) for _, problem in row)
        if (height := lines * _TERM + _AROUND_TERMS) > room:
            sheets.append([])
            room = _PAGE
        sheets[-1].append(_Row(row, lines))
        room -= height
    return render_page(
        "soroban/worksheet.html",
        title=title,
        name=name,
        focus=[SKILLS[skill] for skill in check_skills(p.target for p in problems if p.target)],
        skills=SKILLS,
        sheets=sheets,
        exam=exam,
    )
