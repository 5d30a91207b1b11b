"""Gaming: getting through a step by hints or guesses, too fast to have read or thought.

A first-attempt log has a step's total time but not each pause, so this is the pace rule of
Paquette, de Carvalho and Baker (2014) applied to the mean pause, not their action patterns.
"""

from typing import NamedTuple

import numpy as np

from beadtrace.auditing.detectors.bars import Bar, share_bar
from beadtrace.auditing.detectors.chance import p_above
from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Detector, Results
from beadtrace.auditing.detectors.finding import Finding, NotAssessed, Tested
from beadtrace.auditing.detectors.gains import gain_of_mending
from beadtrace.auditing.detectors.sample import Sample
from beadtrace.evaluation.intervals import mean_interval
from beadtrace.models.histories import Bools, Floats, Ints


class Thresholds(NamedTuple):
    paces: tuple[float, ...] = (1.5, 3.0)  # Seconds an action.
    of_thinking: float = (
        0.2  # A rushed action also takes at most this much of a right answer's time.
    )
    excess: float = 0.015  # Of attempts, beyond what ordinary speed explains.
    excess_on_one_kc: float = 0.04
    instant: float = 0.1  # Of right answers. If more take no time at all, the clock is unreal.


def find(context: Context, limit: Thresholds) -> Results:
    sample, seconds = context.sample, context.sample.seconds
    if seconds is None:
        yield NotAssessed(
            "The log has no durations or times. Counts of hints and errors cannot tell rushing "
            "from struggling."
        )
        return
    if (seconds[sample.correct] == 0).sum() > limit.instant * sample.correct.sum():
        yield NotAssessed(
            "Many right answers take no time at all, so the times cannot show rushing."
        )
        return
    counts = {
        column: np.nan_to_num(sample.numbers(column))
        for column in filter(sample.has, ("hints", "errors"))
    }
    actions = sum(counts.values(), np.ones(len(sample))).clip(2)
    rushed, by_chance = max(
        _rushed(sample, seconds, actions, limit), key=lambda found: found[0].sum() - found[1].sum()
    )
    excess = rushed - by_chance

    yield Tested(len(limit.paces) * (1 + len(sample.testable_kcs)))
    rows: Ints
    rows, kc, least = np.arange(len(sample)), None, limit.excess
    worst = max(sample.testable_kcs, key=lambda kc: excess[kc.attempts].mean())
    here = excess[worst.attempts]
    elsewhere = (excess.sum() - here.sum()) / max(len(sample) - len(here), 1)
    if here.mean() >= max(3 * elsewhere, limit.excess_on_one_kc):
        rows, kc, least = worst.attempts, worst.name, limit.excess_on_one_kc
    if excess[rows].mean() < least:
        return
    student, rushed_rows = sample.student[rows], rows[rushed[rows]]
    attempts, rushes = (np.bincount(student, n, sample.students) for n in (None, rushed[rows]))
    habitual = rushes >= np.maximum(0.2 * attempts, 2)
    calm = sample.correct[rows[~rushed[rows]]].mean()
    gain = gain_of_mending(context, rushed_rows, calm * excess[rows].sum() / len(rushed_rows))
    hinted = "hints" in counts and bool(counts["hints"][rushed_rows].any())
    yield Finding(
        kc=kc,
        p_value=p_above(mean_interval(excess[rows], student, seed=None), least / 2),
        evidence=f"{rushed[rows].mean():.0%} of attempts are {'hints or ' * hinted}wrong answers "
        f"rushed at a median {np.median((seconds / actions)[rushed_rows]):.1f} s an action; "
        f"ordinary speed would explain {by_chance[rows].mean():.0%}. "
        f"{habitual.sum() / np.count_nonzero(attempts):.0%} of students do this on a fifth or more "
        "of their steps.",
        action=("Delay the last hint, and replace" if hinted else "Replace")
        + " inputs that yield to trying every answer. Judge the content by this, not a student.",
        gain=gain,
        supposing="that rushed steps go as well as the others",
        benefit=f"Up to {sample.time_of(rushed_rows)} would become real practice.",
        measure="Share of attempts",
        bars=[
            share_bar("Rushed hints and guesses", len(rushed_rows), len(rows), flagged=True),
            Bar("Expected from ordinary speed", by_chance[rows].mean()),
        ],
    )


def _rushed(
    sample: Sample, seconds: Floats, actions: Floats, limit: Thresholds
) -> list[tuple[Bools, Floats]]:
    """At each pace, which attempts are wrong and rushed, and the allowance for chance.

    Honest struggle takes no less time than a right answer, so the allowance is the share of right
    answers that are as quick. Honest times also spread evenly about their median, on a log scale,
    so it is the number of failures that are as unusually slow, if that is fewer.
    """
    readings: list[tuple[Bools, Floats]] = [
        (np.zeros(len(sample), bool), np.zeros(len(sample))) for _ in limit.paces
    ]
    timed = ~np.isnan(seconds)
    for kc in sample.testable_kcs:
        right = np.sort(seconds[kc.attempts[kc.correct & timed[kc.attempts]]])
        wrong = kc.attempts[~kc.correct & timed[kc.attempts]]
        if min(len(right), len(wrong)) < 10 or not right[len(right) // 2]:
            continue
        each = seconds[wrong] / actions[wrong]
        typical = np.median(each)
        for pace, (rushed, by_chance) in zip(limit.paces, readings, strict=True):
            most = min(pace, limit.of_thinking * right[len(right) // 2])
            rushed[wrong] = each <= most
            as_quick = right.searchsorted(actions[wrong] * most, "right") / len(right)
            by_chance[wrong] = min(as_quick, each * most >= typical**2, key=np.sum)
    return readings


DETECTOR = Detector(
    kind="gaming",
    title="Students game the system",
    needs=(PRACTISED_KCS,),
    thresholds=Thresholds(),
    find=find,
    causes=("too_hard", "no_learning", "wheel_spinning", "degenerate_fit"),
    holds_students_back=True,
)
