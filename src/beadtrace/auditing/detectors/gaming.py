"""Gaming: getting through a step by hints or guesses, too fast to have read or thought.

A first-attempt log has a step's total time but not each pause, so this is the pace rule of
Paquette, de Carvalho and Baker (2014) applied to the mean pause, not their action patterns.
"""

import numpy as np
import polars as pl

from beadtrace.auditing.detectors.casebook import Bar, Candidate, Casebook, severity, share_bar
from beadtrace.auditing.detectors.sample import Sample
from beadtrace.auditing.detectors.statistics import student_mean
from beadtrace.models.histories import Bools, Floats, Ints

_PACES = (1.5, 3.0)  # Seconds an action.
_SHARE_OF_THINKING = 0.2  # A rushed action also takes at most this much of a right answer's time.
_LEAST_EXCESS, _LEAST_EXCESS_ON_ONE_KC = 0.015, 0.04  # Shares of attempts.


def check_gaming(sample: Sample, casebook: Casebook) -> Bools:
    """Returns, for each student, whether gaming was seen and they had a part in it."""
    nobody = np.zeros(sample.students, bool)
    if sample.seconds is None:
        reason = (
            "The log has no durations or times. Counts of hints and errors cannot tell rushing "
            "from struggling."
        )
        casebook.cannot_assess(["gaming"], reason)
        return nobody
    actions = np.ones(len(sample))
    for column in filter(sample.has, ("hints", "errors")):
        actions += np.nan_to_num(sample.numbers(pl.col(column)))
    readings = [_rushed(sample, sample.seconds, actions.clip(2), pace) for pace in _PACES]
    rushed, by_chance, at_most_by_chance = max(readings, key=lambda r: r[0].sum() - r[1].sum())
    excess = rushed - by_chance

    casebook.tests["gaming"] += len(_PACES) * (1 + len(sample.testable_kcs))
    rows: Ints
    rows, kc, least = np.arange(len(sample)), None, _LEAST_EXCESS
    worst = max(sample.testable_kcs, key=lambda kc: excess[kc.attempts].mean())
    here = excess[worst.attempts]
    elsewhere = (excess.sum() - here.sum()) / max(len(sample) - len(here), 1)
    if here.mean() >= max(3 * elsewhere, _LEAST_EXCESS_ON_ONE_KC):
        rows, kc, least = worst.attempts, worst.name, _LEAST_EXCESS_ON_ONE_KC
    student, rushed_rows = sample.student[rows], rows[rushed[rows]]
    effect = student_mean(excess[rows], student)
    if effect.value < least:
        return nobody
    surely = student_mean((rushed - at_most_by_chance)[rows], student)
    attempts, rushes = (np.bincount(student, n, sample.students) for n in (None, rushed[rows]))
    habitual = rushes >= np.maximum(0.2 * attempts, 2)
    casebook.add(
        Candidate(
            kind="gaming",
            kc=kc,
            severity=severity(high=surely.low >= 5 * least, medium=effect.value >= 2.5 * least),
            p_value=effect.p_above(least / 2),
            evidence=f"{rushed[rows].mean():.0%} of attempts are hints or wrong answers rushed at "
            f"a median {np.median((sample.seconds / actions.clip(2))[rushed_rows]):.1f} s an "
            f"action; ordinary speed would explain {by_chance[rows].mean():.0%}. "
            f"{habitual.sum() / np.count_nonzero(attempts):.0%} of students do this on a fifth "
            "or more of their steps.",
            action="Delay the last hint, and replace inputs that yield to trying every answer. "
            "Judge the content by this, not a student.",
            gain=f"Up to {sample.time_of(rushed_rows)} would become real practice.",
            measure="Share of attempts",
            bars=[
                share_bar("Rushed hints and guesses", len(rushed_rows), len(rows), flagged=True),
                Bar("Expected from ordinary speed", by_chance[rows].mean()),
            ],
        )
    )
    return np.asarray(rushes >= np.maximum(0.1 * attempts, 2))


def _rushed(
    sample: Sample, seconds: Floats, actions: Floats, pace: float
) -> tuple[Bools, Floats, Floats]:
    """Which attempts are wrong and rushed, with a fair and a generous allowance for chance.

    Honest struggle takes no less time than a right answer, so the share of right answers that are
    as quick is the generous allowance. Honest times also spread evenly about their median, on
    a log scale, so the fair one is the number of failures that are as unusually slow, if fewer.
    """
    rushed = np.zeros(len(sample), bool)
    fair, generous = np.zeros((2, len(sample)))
    timed = ~np.isnan(seconds)
    for kc in sample.testable_kcs:
        right = np.sort(seconds[kc.attempts[kc.correct & timed[kc.attempts]]])
        wrong = kc.attempts[~kc.correct & timed[kc.attempts]]
        if min(len(right), len(wrong)) < 10:
            continue
        limit = actions[wrong] * min(pace, _SHARE_OF_THINKING * right[len(right) // 2])
        rushed[wrong] = seconds[wrong] <= limit
        generous[wrong] = right.searchsorted(limit, "right") / len(right)
        slowness = seconds[wrong] / limit
        fair[wrong] = min(generous[wrong], slowness >= np.median(slowness) ** 2, key=np.sum)
    return rushed, fair, generous
