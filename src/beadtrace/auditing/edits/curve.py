"""AFM's fit of one KC's learning curve, compiled, since a search makes thousands of them."""

import math

import numpy as np

from beadtrace.compiled import helper, kernel
from beadtrace.models.histories import Bools, Floats, Ints
from beadtrace.models.logistic.estimators import WEAK_PENALTY

_MOST_STEPS = 100
_TOLERANCE = 1e-5


def curve_scores(correct: Bools, student: Ints, offset: Floats, *, held_out: bool) -> Floats:
    """Each answer's log-probability under logit = offset + intercept + slope * opportunities.

    Rows are grouped by student, in order. If `held_out`, each student is scored by the curve of all
    the others, which lies one Newton step from everyone's (Pregibon, 1981).
    """
    scores = np.empty(len(correct))
    _score(correct, student, offset, held_out, np.zeros((2, 6)), scores)
    return scores


@kernel
def _score(
    correct: Bools, student: Ints, offset: Floats, held_out: bool, sums: Floats, scores: Floats
) -> None:
    rows = len(correct)
    total, own = sums[0], sums[1]
    intercept = slope = rise = tilt = 0.0
    best = -math.inf
    for _ in range(_MOST_STEPS):
        _measure(correct, student, offset, 0, rows, intercept + rise, slope + tilt, total, scores)
        fit = total[0] - WEAK_PENALTY * ((intercept + rise) ** 2 + (slope + tilt) ** 2) / 2
        if fit < best - _TOLERANCE:
            rise, tilt = rise / 2, tilt / 2
            continue
        intercept, slope, best = intercept + rise, slope + tilt, fit
        rise, tilt = _step(total, intercept, slope)
        if rise * (total[3] * rise + 2 * total[4] * tilt) + total[5] * tilt**2 < _TOLERANCE:
            break

    first = 0
    while held_out and first < rows:
        last = first + 1
        while last < rows and student[last] == student[first]:
            last += 1
        _measure(correct, student, offset, first, last, intercept, slope, own, scores)
        for at in range(6):
            own[at] = total[at] - own[at]
        rise, tilt = _step(own, intercept, slope)
        _measure(correct, student, offset, first, last, intercept + rise, slope + tilt, own, scores)
        first = last


@helper
def _measure(
    correct: Bools,
    student: Ints,
    offset: Floats,
    first: int,
    last: int,
    intercept: float,
    slope: float,
    sums: Floats,
    scores: Floats,
) -> None:
    """Score these rows, and sum their log-likelihood, its gradient (2) and its curvature (3)."""
    fit = by_intercept = by_slope = level = mixed = steep = practice = 0.0
    for row in range(first, last):
        practice = practice + 1 if row > first and student[row] == student[row - 1] else 0.0
        sign = 1.0 if correct[row] else -1.0
        margin = sign * (offset[row] + intercept + slope * practice)
        odds = math.exp(-abs(margin))
        scores[row] = (margin if margin < 0 else 0.0) - math.log(1 + odds)
        surprise = sign * (1.0 if margin < 0 else odds) / (1 + odds)
        variance = odds / (1 + odds) ** 2
        fit += scores[row]
        by_intercept += surprise
        by_slope += surprise * practice
        level += variance
        mixed += variance * practice
        steep += variance * practice * practice
    sums[0], sums[1], sums[2] = fit, by_intercept, by_slope
    sums[3], sums[4], sums[5] = level, mixed, steep


@helper
def _step(sums: Floats, intercept: float, slope: float) -> tuple[float, float]:
    """Newton's step in the intercept and the slope, which stays at 0 or above."""
    by_intercept, by_slope = sums[1] - WEAK_PENALTY * intercept, sums[2] - WEAK_PENALTY * slope
    level, mixed, steep = sums[3] + WEAK_PENALTY, sums[4], sums[5] + WEAK_PENALTY
    tilt = (level * by_slope - mixed * by_intercept) / (level * steep - mixed * mixed)
    if tilt < -slope:
        tilt = -slope
    return (by_intercept - mixed * tilt) / level, tilt
