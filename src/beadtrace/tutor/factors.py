"""The *factors* of the planner's learner model: the things that must all work for a right answer.

They come in this order:

1. The skills.
2. Two abilities to keep track of a long problem: on the beads, and in the head.
3. A *transfer* for each complement: whether a move that works in sums also works inside a product
   or quotient, where the child has a times table to think of as well.

A skill or an ability has its own bit in a mask. A transfer shares the bit of its complement.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beadtrace.compiled import helper
from beadtrace.soroban.skills import INDEX, SKILLS, SUM_SKILLS, SUMS

N_SKILLS = len(SKILLS)
ON_BEADS, IN_HEAD, FIRST_TRANSFER = range(N_SKILLS, N_SKILLS + 3)
COMPLEMENTS = np.array([INDEX[skill] for skill in SUM_SKILLS if SKILLS[skill].cost])
BIT_OF = np.append(np.arange(FIRST_TRANSFER), COMPLEMENTS)
N_FACTORS = len(BIT_OF)
_ALL = np.arange(N_FACTORS)
_PRODUCT_SKILLS = (1 << N_SKILLS) - 1 - SUMS


def ability_for(mental: bool) -> int:
    """Give the learner model's index for the ability to keep track of a long problem.

    There are two: one for working in the head (`mental`), and one for working on the beads.
    """
    return ON_BEADS + mental  # As a sum, it serves an array of flags too.


def factors_of(
    masks: int | NDArray[np.int64], which: int | NDArray[np.int64] = _ALL
) -> NDArray[np.bool_]:
    """Turn problems' bit masks of skills into a flag for each factor, along a new last axis.

    A factor is something that must work for a right answer: a skill, an ability to keep track, or a
    complement's transfer into products. `which` picks the factors to report; by default all.
    """
    return np.asarray(uses_factor(np.asarray(masks)[..., None], which))


@helper
def uses_factor(mask: Any, factor: Any) -> Any:
    """Return whether a problem with this bit mask depends on a factor. Either may be an array."""
    applies = (mask & _PRODUCT_SKILLS > 0) | (factor < FIRST_TRANSFER)
    return (mask >> BIT_OF[factor] & 1 > 0) & applies
