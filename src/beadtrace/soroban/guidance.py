"""Help and lessons, worded from the same steps that tag a problem."""

from collections.abc import Iterable
from dataclasses import dataclass

from beadtrace.errors import InputError
from beadtrace.soroban.abacus import Step, rod_name, steps_for
from beadtrace.soroban.skills import INDEX, SKILL_IDS, SKILLS, check_skills, mask_of

HINT, DECOMPOSITION, SOLUTION = 1, 2, 3
_EXAMPLES = 3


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
    """The rule and the plainest problems that need `skill`, within `skills` if possible."""
    import numpy as np

    from beadtrace.soroban.generator import build

    (skill,) = check_skills([skill])
    target, rng = mask_of([skill]), np.random.default_rng(seed)
    earlier, basic = mask_of(SKILL_IDS[: INDEX[skill]]), mask_of(SKILL_IDS[:6])
    known = mask_of(skills) or earlier
    examples: dict[tuple[int, ...], None] = {}
    for allowed in (known & basic, known, earlier):
        for lengths, digits in (((2, 2), 1), ((2, 2), 2), ((3, 3), 1), ((3, 3), 2)):
            for _ in range(4 * _EXAMPLES):
                terms = build(allowed | target, [target], lengths, digits, rng)
                if not terms or len(examples) == _EXAMPLES:
                    break
                examples[terms] = None
    worked = tuple(Example(terms, tuple(steps_for(terms))) for terms in examples)
    step = next(step for step in reversed(worked[0].steps) if skill in step.skills)
    lines = (
        SKILLS[skill].rule,
        f"Say the abacus shows {step.before}. Then: {step.formula}.",
        *(move.text for move in step.moves),
    )
    return Lesson(skill, SKILLS[skill].name, lines, worked)
