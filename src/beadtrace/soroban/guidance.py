"""Hints, worked solutions and lessons, put into words from a problem's bead moves."""

import random
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from beadtrace.errors import InputError
from beadtrace.soroban.abacus import Step, digit_mask, problem_mask, rod_name, steps_for, work_digit
from beadtrace.soroban.calculations import Calculation, Sum, check_terms
from beadtrace.soroban.catalogue import catalogue
from beadtrace.soroban.skills import DIRECT, INDEX, SKILL_IDS, SKILLS, SUMS, check_skills, mask_of

HINT, DECOMPOSITION, SOLUTION = 1, 2, 3
_EXAMPLES, _LARGEST_START = 3, 102


@dataclass(frozen=True)
class Help:
    """Help with one problem, as `lines` to read.

    steps: with the solution, all of it. cues: with a decomposition, the steps to show on the beads.
    """

    level: int
    lines: tuple[str, ...]
    steps: tuple[Step, ...] = ()
    cues: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Example:
    """A worked example in a lesson."""

    terms: Calculation
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Lesson:
    """A skill's rule, as `lines` to read, and its worked examples."""

    skill: str
    title: str
    lines: tuple[str, ...]
    examples: tuple[Example, ...]


def help_for(terms: Iterable[int], level: int, target: str | None = None) -> Help:
    """Give `Help` at a `level`: a hint (1), each digit's decomposition (2) or the solution (3).

    The hint and the cues are about `target` if it is used, else about the most advanced skill.
    """
    if level not in (HINT, DECOMPOSITION, SOLUTION):
        raise InputError(f"Help has levels 1, 2 and 3, not {level!r}.")
    steps, lettered = steps_for(terms := check_terms(terms)), terms.unit > 1
    # An entry of two digits has two steps, and often one text.
    spoken = [list(alike)[-1] for _, alike in groupby(steps, lambda step: (step.term, step.text))]
    if level == SOLUTION:
        lines = (f"{step.text}: the abacus shows {step.after}." for step in spoken)
        return Help(level, tuple(lines), tuple(steps))
    if not steps:
        return Help(level, ())
    skill = max((s for step in steps for s in step.skills), key=lambda s: (s == target, INDEX[s]))
    cues = tuple(step for step in steps if skill in step.skills)
    if level == DECOMPOSITION:
        lines = (s.text + ("" if s.reason or "=" in s.formula else " directly") for s in spoken)
        return Help(level, tuple(lines), cues=cues)
    rod, first = rod_name(cues[0].place, lettered), cues[0]
    where = f"Look at {rod} when you come to {first.amount:+}."
    if first.reason:  # It stops short of the fact or the digit, which the child is to find.
        where = f"Look at {rod} for this step: {re.split(' = |: ', first.reason)[0]}."
    return Help(level, (where, SKILLS[skill].rule))


def lesson_for(skill: str, skills: Iterable[str] = (), seed: int = 0) -> Lesson:
    """Build the `Lesson` for a skill: its rule, and its three plainest examples, worked out.

    The examples keep within `skills`, by default those taught earlier, where that is possible.
    """
    (skill,) = check_skills([skill])
    wanted = mask_of([skill])
    known = (mask_of(skills) or mask_of(SKILL_IDS[: INDEX[skill]])) | wanted
    chosen = _plainest_sums(skill, known, seed) if wanted & SUMS else _plainest(wanted, known, seed)
    worked = tuple(Example(terms, tuple(steps_for(terms))) for terms in chosen)
    step = [step for step in worked[0].steps if skill in step.skills][-1]
    lines = (
        SKILLS[skill].rule,
        f"Say the abacus shows {step.before}. Then: {step.text}.",
        *(move.text for move in step.moves),
    )
    return Lesson(skill, SKILLS[skill].name, lines, worked)


def _plainest(wanted: int, known: int, seed: int) -> list[Calculation]:
    """Choose three simple products or quotients as a lesson's examples of the skill `wanted`.

    They are short, and need as few skills outside `known` as possible. The last is more than a
    single times-table fact, where the known skills allow.
    """
    stock = catalogue()
    masks, shuffled = stock.masks, np.random.default_rng(seed % 2**64).random(len(stock.masks))
    unknown, others = np.bitwise_count(masks & ~known), np.bitwise_count(masks & ~DIRECT)
    # A digit of 0 or 1 needs no times table, so it shows little of the method.
    trivial = np.array([sum(map(terms.text.count, "01")) for terms in stock.calculations])
    ranked = np.lexsort((shuffled, others, trivial, stock.sizes, unknown))
    first, *rest = ranked[masks[ranked] & wanted > 0]
    longer = (n for n in rest[1:] if stock.sizes[n] > 2 and unknown[n] == unknown[first])
    return [stock.calculations[index] for index in (first, rest[0], next(longer, rest[1]))]


def _plainest_sums(skill: str, known: int, seed: int) -> list[Calculation]:
    """Choose three simple sums of two terms as a lesson's examples of `skill`.

    The first term sets a number, and the second is one digit that needs the skill.
    """
    wanted, shuffle = mask_of([skill]), random.Random(seed).random

    def difficulty(terms: tuple[int, int]) -> tuple[float, ...]:
        unknown, others = problem_mask(terms) & ~known, digit_mask(*terms) & ~wanted
        rods = len(str(terms[0]))
        return unknown.bit_count(), others.bit_count(), rods, terms[0] // 10, shuffle()

    candidates = [
        (start, digit)
        for start in range(1, _LARGEST_START + 1)
        for digit in range(max(-9, -start), 10)
        if digit and _shows(skill, start, digit)
    ]
    return sorted(map(Sum, sorted(candidates, key=difficulty)[:_EXAMPLES]))


def _shows(skill: str, start: int, digit: int) -> bool:
    """Say whether adding `digit` to `start` is a clear example of `skill`.

    The skill must be the main move, and not a five complement inside another move.
    """
    if not digit_mask(start, digit) >> INDEX[skill] & 1 or start + digit == 0:
        return False
    return SKILLS[skill].category == "advanced" or work_digit(start, digit)[0][0] == skill
