"""The problems for a worksheet that is set without the practice app."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np
import polars as pl

from beadtrace.errors import InputError
from beadtrace.files import StrPath
from beadtrace.logs import read_table
from beadtrace.logs.tabular import TRUTH
from beadtrace.soroban import SKILLS, SUM_SKILLS, Problem, check_skills, generate, skills_for
from beadtrace.soroban.calculations import parse_terms
from beadtrace.tutor import Result, Tutor

_MARKS = TRUTH | {"right": True, "correct": True, "wrong": False, "incorrect": False}
_ADVICE = "Write 1 for a right answer and 0 for a wrong one."


def choose_problems(
    count: int,
    *,
    up_to: str | None,
    focus: Sequence[str],
    results: Sequence[Result],
    terms: int,
    digits: int,
    seed: int,
) -> list[Problem]:
    """Build a list of `count` problems for a worksheet.

    They take turns among the skills in `focus`, or else among the weakest in `results`. With
    neither, they aim at no skill. They use the skills taught up to `up_to`; by default, up to the
    latest one in `focus` or `results`, or else all the skills of sums.
    """
    met = [*focus, *(skill for result in results for skill in skills_for(result.terms))]
    latest = check_skills([up_to] if up_to else met or SUM_SKILLS)[-1]
    skills = list(SKILLS)[: list(SKILLS).index(latest) + 1]
    if results and not focus:
        return Tutor(skills, seed=seed).worksheet(results, count, (terms, terms), digits)
    rng, turns = np.random.default_rng(seed), [[skill] for skill in check_skills(focus)] or [[]]
    problems: list[Problem] = []
    for targets in islice(cycle(turns), count):
        problem = generate(skills, targets, terms=terms, digits=digits, seed=rng, after=problems)
        problems.append(problem)
    return problems


def read_results(path: StrPath) -> list[Result]:
    """Read a file of marked work, oldest first, into a list with a `Result` for each row.

    It needs the columns `terms` (as 7 + 4 - 2) and `correct`. A file with no rows, or a cell that
    cannot be read, raises `InputError`.
    """
    table = read_table(path, required=("terms", "correct"), aliases={"terms": ["problem"]})
    if table.rows.is_empty():
        raise InputError(f"{path}: there are no marked problems. Add rows, or use --focus instead.")
    marks = table.cells("correct").coded(_MARKS.__getitem__, pl.Boolean, _ADVICE)
    table.refuse(marks.is_null(), "correct", _ADVICE)
    results = []
    for row, (text, correct) in enumerate(zip(table.rows["terms"], marks, strict=True)):
        try:
            results.append(Result(parse_terms(text or ""), correct))
        except InputError as error:
            table.refuse(pl.int_range(pl.len()) == row, "terms", str(error))
    return results
