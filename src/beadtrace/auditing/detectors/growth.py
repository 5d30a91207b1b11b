"""How far a KC's error rate falls with practice, without BKT's assumptions.

logit P(correct) = level of the student + slope * ln(opportunity), where the levels may have any
distribution. Stopping rules see only earlier outcomes, so they drop out of this likelihood: neither
strong students leaving early nor weak ones staying on can flatten or steepen the estimate.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from beadtrace.auditing.detectors.sample import KcRows
from beadtrace.evaluation.intervals import Estimate, normal

_LEVELS = np.linspace(-4.5, 4.5, 19)
# In a student's logits, from the first opportunity to the last.
_RISES = np.linspace(-1.5, 2.5, 11)
_ROUNDS = 150


class Growth(NamedTuple):
    first_error: float
    last_error: float
    fall: Estimate  # Between the two, in logits.


def measure_growth(kc: KcRows, length: int) -> Growth:
    """Over the first `length` opportunities, by profile likelihood on a grid of slopes."""
    used = kc.opportunity < length
    correct, opportunity = kc.correct[used], kc.opportunity[used]
    starts = np.flatnonzero(opportunity == 0)
    # A student's likelihood depends on their level only through these two counts.
    tries, rights = np.diff(starts, append=len(correct)), np.add.reduceat(correct * 1, starts)
    records, students = np.unique(tries * (length + 1) + rights, return_counts=True)
    tries, rights = np.divmod(records, length + 1)

    practice = np.log1p(np.arange(length)) / np.log(length)
    logits = _LEVELS + _RISES[:, None, None] * practice[:, None]  # Rise, opportunity, level.
    normaliser = np.logaddexp(0, logits).cumsum(axis=1)[:, tries - 1]
    chances = np.exp(rights[:, None] * _LEVELS - normaliser)  # Rise, record, level.
    shares = np.full((len(_RISES), len(_LEVELS), 1), 1 / len(_LEVELS))
    weights, transposed = students[:, None] / students.sum(), chances.transpose(0, 2, 1).copy()
    for _ in range(_ROUNDS):
        shares *= transposed @ (weights / (chances @ shares))
    profile = np.log(chances @ shares)[:, :, 0] @ students
    profile += _RISES * practice[opportunity[correct]].sum()

    best = int(np.clip(profile.argmax(), 1, len(_RISES) - 2))
    around = slice(best - 1, best + 2)
    below, at, above = profile[around]
    curvature = max(2 * at - below - above, 1e-6)
    peak = np.clip((above - below) / (2 * curvature), -1, 1)  # In grid steps from `best`.
    first, last = (expit(-logits[around][:, [0, -1]]) @ shares[around])[:, :, 0].T
    falls = logit(first) - logit(last)
    first_error, last_error, fall = (np.interp(peak, [-1, 0, 1], v) for v in (first, last, falls))
    return Growth(first_error, last_error, normal(fall, np.ptp(falls) / 2 / np.sqrt(curvature)))
