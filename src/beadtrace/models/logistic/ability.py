"""A student's ability as it can be known before each answer."""

import math
from typing import Any

import numpy as np

from beadtrace.compiled import helper, kernel
from beadtrace.models.histories import Floats, Histories, Ints

AT_FIRST = 0.0, 1.0  # The mean and variance of a new student's ability.
FLATTENING = math.pi / 8


def running_ability(
    logits: Floats, histories: Histories, slopes: Floats | float = 1.0, partial: bool = True
) -> tuple[Floats, Floats]:
    """Estimate ability from the student's earlier answers at each attempt, and return two arrays.

    They are each attempt's log odds given that estimate, and the estimate itself in logits.
    logits: the log odds of a right answer from a student of average ability.
    slopes: the standard deviation of ability on each attempt, in logits: its discrimination.
    partial: whether the logits are of the score, so that partial credit counts, or of full marks.
    """
    found = np.empty((2, len(logits)))
    found[0], found[1] = logits, slopes
    scores = histories.scores if partial else np.floor(histories.scores)
    _filter(found[0], found[1], scores, histories.sequence_starts.astype(np.int64))
    return found[0], found[1]


@helper
def adjusted(logit: Any, slope: Any, mean: Any, variance: Any) -> Any:
    """Return the log odds of a right answer, averaged over a normal belief about ability."""
    return flattening(slope, variance) * (logit + slope * mean)


@helper
def updated(
    logit: float, slope: float, mean: float, variance: float, score: float
) -> tuple[float, float]:
    """Update a normal belief about ability with one answer, and return its new mean and variance.

    logit: the answer's predicted log odds, as `adjusted` gave them.
    """
    if math.isnan(score):  # A lesson says nothing of ability.
        return mean, variance
    p, gain = 0.5 + 0.5 * math.tanh(logit / 2), variance * slope * flattening(slope, variance)
    return mean + gain * (score - p), variance - gain**2 * p * (1 - p)


@helper
def flattening(slope: Any, variance: Any) -> Any:
    """Return the factor by which uncertain ability shrinks log odds (MacKay, 1992)."""
    return 1 / (1 + FLATTENING * slope * slope * variance) ** 0.5


@kernel
def _filter(logits: Floats, slopes: Floats, scores: Floats, starts: Ints) -> None:
    """Track each student's ability along their answers, and overwrite the first two arrays.

    Each logit becomes the log odds given the student's earlier answers. Each slope becomes the
    ability that those answers show, in logits.
    """
    for student in range(len(starts) - 1):
        mean, variance = AT_FIRST
        for t in range(starts[student], starts[student + 1]):
            slope = slopes[t]
            logits[t], slopes[t] = adjusted(logits[t], slope, mean, variance), slope * mean
            mean, variance = updated(logits[t], slope, mean, variance, scores[t])
