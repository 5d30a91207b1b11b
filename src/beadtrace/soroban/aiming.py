"""Problems aimed at skills, for callers that need a problem even where the aim cannot be met."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from beadtrace.errors import InputError
from beadtrace.soroban.abacus import problem_mask
from beadtrace.soroban.generator import Budget, build, explain_failure
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import INDEX, SKILL_IDS, mask_of, skills_in

_BASIC = 6


def aim(
    allowed: int,
    wanted: int,
    lengths: tuple[int, int],
    rng: np.random.Generator,
    budget: Budget | None = None,
    digits: int = 2,
) -> Problem:
    """A problem with any of the `wanted` skills, or, with a note, one without if there is none."""
    if wanted and (terms := build(allowed, [wanted], lengths, digits, rng, budget)):
        return Problem(terms, target=skills_in(problem_mask(terms) & wanted)[-1])
    for shape in (lengths, (min(2, lengths[0]), lengths[0]), (1, 1)):
        if terms := build(allowed, [], shape, digits, rng, budget):
            unreachable = " or ".join(skills_in(wanted))
            note = f"The unlocked skills cannot reach {unreachable}." if wanted else ""
            return Problem(terms, note=note)
    raise InputError(explain_failure(allowed, [], lengths, digits))


def isolate(skill: str, lengths: tuple[int, int], rng: np.random.Generator) -> Problem:
    """A test of `skill` that otherwise needs only direct moves which are taught before it."""
    wanted, earlier = mask_of([skill]), SKILL_IDS[: INDEX[skill]]
    problem = aim(mask_of(earlier[:_BASIC]) | wanted, wanted, lengths, rng)
    # A cascade cannot happen without a ten complement.
    return problem if problem.target else aim(mask_of(earlier) | wanted, wanted, lengths, rng)


def prerequisites(skill: str, skills: Iterable[str]) -> tuple[str, ...]:
    """What must be unlocked, beside `skills` and `skill`, before a short problem can use `skill`.

    Adding 5 with the ten complement needs a 5 on the rod, so it needs a way to put one there.
    """
    wanted = mask_of([skill])
    return skills_in(_missing(wanted, mask_of(skills) | wanted))


@lru_cache(maxsize=1024)
def _missing(wanted: int, allowed: int) -> int:
    """Start from every skill and drop, latest first, each one that is not needed."""
    rng = np.random.default_rng(0)
    if build(allowed, [wanted], (1, 5), 2, rng):
        return 0
    extra = mask_of(SKILL_IDS) & ~allowed
    for skill in reversed(skills_in(extra)):
        fewer = extra & ~mask_of([skill])
        if build(allowed | fewer, [wanted], (1, 5), 2, rng):
            extra = fewer
    return extra
