"""The problems for a worksheet that is set without the practice app."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from beadtrace.errors import InputError
from beadtrace.files import StrPath
from beadtrace.logs import read_table
from beadtrace.soroban import SKILLS, Problem, check_skills, generate, skills_for
from beadtrace.tutor import Result, Tutor

_TERM = r"[+\-]?\s*\d{1,12}"
_MARKS = {"1": True, "true": True, "right": True, "0": False, "false": False, "wrong": False}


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
    """Problems that take turns among `focus`, or else among the weak skills in `results`.

    They use the skills taught up to `up_to`; by default, up to the latest one named or practised.
    """
    met = [*focus, *(skill for result in results for skill in skills_for(result.terms))]
    latest = check_skills([up_to] if up_to else met or SKILLS)[-1]
    skills = list(SKILLS)[: list(SKILLS).index(latest) + 1]
    if results and not focus:
        return Tutor(skills, seed=seed).worksheet(results, count, (terms, terms), digits)
    rng, turns = np.random.default_rng(seed), [[skill] for skill in check_skills(focus)] or [[]]
    return [
        generate(skills, turns[number % len(turns)], terms=terms, digits=digits, seed=rng)
        for number in range(count)
    ]


def read_results(path: StrPath) -> list[Result]:
    """A child's marked work, oldest first: the columns `terms`, as 7 + 4 - 2, and `correct`."""
    table = read_table(path, required=("terms", "correct"), aliases={"terms": ["problem"]})
    written = table.rows["terms"].fill_null("").str.replace_all("\N{MINUS SIGN}", "-")
    is_sum = written.str.contains(rf"^{_TERM}(?:(?:\s*[+\-]\s*|\s+)\d{{1,12}})+$")
    table.refuse(~is_sum, "terms", "Write the problem as in 7 + 4 - 2.")
    marks = table.rows["correct"].str.to_lowercase().replace_strict(_MARKS, default=None)
    table.refuse(marks.is_null(), "correct", "Write 1 for a right answer and 0 for a wrong one.")
    results = []
    for row, (text, correct) in enumerate(zip(written, marks, strict=True)):
        terms = tuple(int("".join(term.split())) for term in re.findall(_TERM, text))
        try:
            results.append(Result(terms, correct))
        except InputError as error:
            table.refuse(pl.int_range(pl.len()) == row, "terms", str(error))
    return results
