"""How much each level of help does for one child, learned from their own answers.

A level's *floor* is the chance of a right answer when the skills alone would have failed.
"""

from typing import Any

import numpy as np

from beadtrace.compiled import helper
from beadtrace.tutor.history import Floats, Rows

CEILING = 0.99  # The chance of a right answer when every skill works.
FLOORS = np.array([0.02, 0.22, 0.5, 0.8])  # Expected of a child not yet seen, by level of help.
WORKED_SHARE = 0.7  # What a problem with worked help is taken to teach, against one without.
_PRIOR_ANSWERS = 5.0

_GRID = (np.arange(20) + 0.5) / 20
_SHAPES = _PRIOR_ANSWERS * FLOORS[1:, None], _PRIOR_ANSWERS * (1 - FLOORS[1:, None])
_LOG_PRIOR = (_SHAPES[0] - 1) * np.log(_GRID) + (_SHAPES[1] - 1) * np.log(1 - _GRID)
_LEVELS = np.arange(1, len(FLOORS))[:, None]


def floors_from(rows: Rows, all_work: Floats) -> Floats:
    """Estimate, for each level of help, this child's chance of being right when a skill fails.

    Returns an array for levels 0 to 3 that never decreases. Level 0, no help, keeps its default.
    all_work: for each of their results, `rows`, the chance that all its skills work.
    """
    helped = rows["help"] > 0
    right = chance_right(_GRID, all_work[helped, None])
    likelihood = np.where(rows["correct"][helped, None], right, 1 - right)
    log_posterior = _LOG_PRIOR + (rows["help"][helped] == _LEVELS) @ np.log(likelihood)
    posterior = np.exp(log_posterior - log_posterior.max(axis=1, keepdims=True))
    floors = np.append(FLOORS[0], posterior @ _GRID / posterior.sum(axis=1))
    # Each level includes the one before, so it cannot help less.
    return np.maximum.accumulate(floors)


@helper
def chance_right(floor: Any, all_work: Any) -> Any:
    """Give the chance of a right answer, from the chance `all_work` that all its skills work.

    floor: the chance of being right even if a skill fails, by a guess or with help.
    """
    return floor + (CEILING - floor) * all_work
