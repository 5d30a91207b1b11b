"""Help and lessons, worded from the same steps that tag a problem."""

import random
from collections.abc import Iterable
from dataclasses import dataclass

from beadtrace.errors import InputError
from beadtrace.soroban.abacus import Step, digit_mask, problem_mask, rod_name, steps_for, work_digit
from beadtrace.soroban.skills import INDEX, SKILL_IDS, SKILLS, check_skills, mask_of

HINT, DECOMPOSITION, SOLUTION = 1, 2, 3
_EXAMPLES, _LARGEST_START = 3, 102


@dataclass(frozen=True)
class Help:
    """steps: the whole solution. cues: with a decomposition, the steps to show on the beads."""

    level: int
    lines: tuple[str, ...]
    steps: tuple[Step, ...] = ()
    cues: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Example:
    terms: tuple[int, ...]
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Lesson:
    skill: str
    title: str
    lines: tuple[str, ...]
    examples: tuple[Example, ...]


def help_for(terms: Iterable[int], level: int, target: str | None = None) -> Help:
    """A hint (1), each digit's decomposition (2) or the full solution (3).

    The hint and the cues are about `target` if it is used, else about the most advanced skill.
    """
    if level not in (HINT, DECOMPOSITION, SOLUTION):
        raise InputError(f"Help has levels 1, 2 and 3, not {level!r}.")
    steps = steps_for(terms)
    if level == SOLUTION:
        lines = (f"{step.formula}: the abacus shows {step.after}." for step in steps)
        return Help(level, tuple(lines), tuple(steps))
    if not steps:
        return Help(level, ())
    skill = max((s for step in steps for s in step.skills), key=lambda s: (s == target, INDEX[s]))
    cues = tuple(step for step in steps if skill in step.skills)
    if level == DECOMPOSITION:
        lines = (step.formula + ("" if "=" in step.formula else " directly") for step in steps)
        return Help(level, tuple(lines), cues=cues)
    where = f"Look at {rod_name(cues[0].place)} when you come to {cues[0].amount:+}."
    return Help(level, (where, SKILLS[skill].rule))


def lesson_for(skill: str, skills: Iterable[str] = (), seed: int = 0) -> Lesson:
    """The rule, and the plainest examples: set a number, then make the move on the ones rod.

    They keep within `skills`, by default those taught earlier, where that is possible.
    """
    (skill,) = check_skills([skill])
    wanted, shuffle = mask_of([skill]), random.Random(seed).random
    known = (mask_of(skills) or mask_of(SKILL_IDS[: INDEX[skill]])) | wanted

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
    chosen = sorted(sorted(candidates, key=difficulty)[:_EXAMPLES])
    worked = tuple(Example(terms, tuple(steps_for(terms))) for terms in chosen)
    step = worked[0].steps[-1]
    lines = (
        SKILLS[skill].rule,
        f"Say the abacus shows {step.before}. Then: {step.formula}.",
        *(move.text for move in step.moves),
    )
    return Lesson(skill, SKILLS[skill].name, lines, worked)


def _shows(skill: str, start: int, digit: int) -> bool:
    """Is `skill` the move itself, rather than a five complement tucked inside another move?"""
    if not digit_mask(start, digit) >> INDEX[skill] & 1 or start + digit == 0:
        return False
    return SKILLS[skill].category == "advanced" or work_digit(start, digit)[0][0] == skill
