"""Whether two sets of steps are one skill: does practice on either count for the other?"""

from typing import NamedTuple

import numpy as np

from beadtrace.auditing.detectors.baseline import Baseline, fitted_chances
from beadtrace.auditing.detectors.runs import place_in_run, recent_sum, run_start
from beadtrace.auditing.detectors.sample import Sample
from beadtrace.auditing.detectors.statistics import Effect, student_mean
from beadtrace.models.base import log_probabilities
from beadtrace.models.histories import Bools, Floats, Ints


class Transfer(NamedTuple):
    """Both readings' predictions of the same attempts."""

    attempts: Ints
    as_one: Floats
    as_two: Floats
    lead: Effect  # Of one skill over two, in log-likelihood an attempt.
    weaker_lead: Effect  # The same on whichever set of steps favours one skill less.


def compare_readings(baseline: Baseline, attempts: Ints, in_second: Bools) -> Transfer:
    """Predict each attempt from the history of both sets of steps, and from its own set's alone.

    The two models have the same weights to fit and the same controls: ability, item difficulty, and
    the amount and recent success of all other practice. So only transfer can tell them apart.
    """
    sample = baseline.sample
    correct, student = sample.correct[attempts], sample.student[attempts]
    pooled = _history(sample, attempts)
    surprise = sample.correct - baseline.typical
    surprise[attempts] = 0
    start = sample.visit_start[attempts]
    controls = [
        baseline.ability[attempts],
        baseline.ease[attempts],
        recent_sum(surprise, sample.place, decay=0.9)[start],
        np.log1p(sample.place[start] - np.expm1(pooled[0])),
    ]
    as_one, as_two = np.empty((2, len(attempts)))
    for side in (in_second, ~in_second):
        shared = [control[side] for control in controls]
        as_one[side] = fitted_chances([*shared, *(part[side] for part in pooled)], correct[side])
        as_two[side] = fitted_chances([*shared, *_history(sample, attempts[side])], correct[side])
    lead = log_probabilities(correct, as_one) - log_probabilities(correct, as_two)
    weaker = min(student_mean(lead[side], student[side]) for side in (in_second, ~in_second))
    return Transfer(attempts, as_one, as_two, student_mean(lead, student), weaker)


def _history(sample: Sample, attempts: Ints) -> list[Floats]:
    """Practice, recent successes and recent failures on these attempts, before the problem.

    Outcomes within one problem are alike for reasons other than skill, so they are left out.
    """
    place, correct = place_in_run(sample.student[attempts]), sample.correct[attempts]
    opening = run_start(sample.visit[attempts])
    parts = np.log1p(place), recent_sum(correct, place, 0.6), recent_sum(~correct, place, 0.6)
    return [part[opening] for part in parts]
