"""Score every option for the next problem: a set of skills, with a level of support."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beadtrace.compiled import allocating_kernel, helper
from beadtrace.soroban.aiming import skill_sets
from beadtrace.tutor.factors import N_FACTORS, factors_of
from beadtrace.tutor.history import Floats
from beadtrace.tutor.support import CEILING, chance_right

_NOISE = 0.02  # Guesses and slips of the pen add this much variance to any answer.
_TEACHES = (1.0, 0.95, 0.85, 0.62)  # What a problem is taken to teach, by its support.
_OVERLAP = 0.3  # A second gap in a problem adds this much less than the first.


class SkillValues(NamedTuple):
    """The figures on each skill from which the planner scores possible next problems.

    Each field is an array with one value for each skill or ability.
    """

    level: Floats  # The chance that it works.
    standing: Floats  # The same, as it counts in withdrawing support.
    least_support: Floats
    most_support: Floats
    doubt: Floats  # (variance / mean)^2 of the level.
    solo: Floats  # The information in trying it with no other skill.
    practice: Floats  # The worth of working it, from 0 to 1.
    check: Floats  # The worth of seeing it tried, which support takes away.
    extra: Floats  # Worth, or cost, that support does not change.


@lru_cache(maxsize=128)
def candidates(allowed: int) -> tuple[NDArray[np.int64], NDArray[np.int8]]:
    """List the combinations of `allowed` skills from which the planner can make a problem.

    Returns them as bit masks, and as rows of indices into the learner model, padded with -1.
    """
    masks = skill_sets(allowed)
    has = factors_of(masks)
    width = int(has.sum(axis=1).max(initial=2))
    members = np.sort(np.where(has, np.arange(N_FACTORS, dtype=np.int8), -1), axis=1)[:, ::-1]
    return masks, members[:, :width].astype(np.int8, order="C")


@allocating_kernel
def score_options(
    members: NDArray[np.int8],
    values: SkillValues,
    floors: Floats,
    keeps_track: float,
    enough: float,
    curiosity: float,
) -> tuple[Floats, Floats]:
    """Score each possible next problem: a set of skills in `members`, with a level of support.

    Returns the worth and the chance of a right answer, each as (levels of support, skill sets).
    Worth is practice plus `curiosity` times information. A level of support that is ruled out has a
    worth of minus infinity.
    floors: for each level of support that may be given. keeps_track: the chance for the load.
    enough: no more support is given once the weakest skill has this chance with less.
    """
    worth = np.empty((len(floors), len(members)))
    chance = np.empty((len(floors), len(members)))
    for row in range(len(members)):
        all_work, weakest, idle, unchecked = keeps_track, np.inf, 1.0, 1.0
        extra = doubt = least_support = most_support = 0.0
        for column in range(members.shape[1]):
            skill = members[row, column]
            if skill < 0:
                break
            all_work *= values.level[skill]
            if values.standing[skill] < weakest:
                weakest, most_support = values.standing[skill], values.most_support[skill]
            least_support = max(least_support, values.least_support[skill])
            idle *= 1 - _OVERLAP * values.practice[skill]
            unchecked *= 1 - _OVERLAP * values.check[skill]
            extra += values.extra[skill]
            doubt += values.doubt[skill]
        is_needed = True
        for support in range(len(floors)):
            if support < least_support or not is_needed:
                worth[support, row], chance[support, row] = -np.inf, 0.0
                continue
            span = CEILING - floors[support]
            chance[support, row] = right = chance_right(floors[support], all_work)
            # The variance that one right-or-wrong answer is expected to remove from these skills.
            information = doubt * all_work**2 / answer_variance(right)
            if members[row, 1] < 0:
                information = max(information, values.solo[members[row, 0]])
            shown = (1 - unchecked) / _OVERLAP + curiosity * information
            taught = _TEACHES[support] * (1 - idle) / _OVERLAP
            worth[support, row] = taught + span**2 * shown + extra
            is_needed = support < most_support and chance_right(floors[support], weakest) < enough
    return worth, chance


@helper
def answer_variance(right: float) -> float:
    """Return the variance of an answer with this chance of being right, plus a little for slips."""
    return right * (1 - right) + _NOISE
