"""Problems aimed at skills, for callers that need a problem even where the aim cannot be met."""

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
