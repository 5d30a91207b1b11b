"""Gaming: getting through a step by hints or guesses, too fast to have read or thought.

A first-attempt log has a step's total time but not each pause, so this is the pace rule of
Paquette, de Carvalho and Baker (2014) applied to the mean pause, not their action patterns.
"""

import numpy as np

from beadtrace.auditing.detectors.effect import Details, Effect, Kind, Lack, Results, Skipped
from beadtrace.auditing.evidence.evidence import Evidence
from beadtrace.evaluation.intervals import FEWEST_STUDENTS, mean_interval
from beadtrace.models.histories import Bools, Floats

_PACES = 1.5, 3.0  # Seconds an action.
_OF_THINKING = 0.2  # A rushed action also takes at most this much of a right answer's time.


def gaming(evidence: Evidence) -> Results:
    """Check for students who rush through hints and guesses instead of trying to solve steps.

    Yields one `Effect`: the share of attempts that are wrong and rushed, minus the share that
    ordinary speed would give. It is reported for one KC if that has over two thirds of this excess
    and under half of the practice, and otherwise for the workspace. Yields `Skipped` if the log has
    no believable durations.
    """
    sample, seconds = evidence.sample, evidence.sample.seconds
    # Where many right answers take no time at all, the clock is not real.
    if seconds is None or 10 * np.sum(seconds[sample.correct] == 0) > sample.correct.sum():
        yield Skipped([Kind.GAMING], Lack.DURATIONS)
        return
    logged = filter(sample.has, ("hints", "errors"))
    counts = {column: np.nan_to_num(sample.numbers(column)) for column in logged}
    actions = sum(counts.values(), np.ones(len(sample))).clip(2)
    rushed, by_chance = max(
        (_rushed(evidence, seconds, actions, pace) for pace in _PACES),
        key=lambda found: found[0].sum() - found[1].sum(),
    )
    excess, rows, name = rushed - by_chance, evidence.practice_rows, None
    worst = max(evidence.kcs, key=lambda kc: excess[kc.rows].sum(), default=None)
    has_most = worst and excess[worst.rows].sum() > excess.sum() * 2 / 3
    if worst and has_most and len(worst.rows) < len(rows) / 2:
        rows, name = worst.rows, worst.name
    share = mean_interval(excess[rows], sample.student[rows], seed=None)

    def details() -> Details:
        hurried = rows[rushed[rows]]
        facts = {
            "rushed": [len(hurried), len(rows)],
            "by_chance": by_chance[rows].mean(),
            "pace": np.median((seconds / actions)[hurried]),
            "hinted": "hints" in counts and counts["hints"][hurried].any(),
        }
        calm = sample.score[rows[~rushed[rows]]].mean()
        return Details(rows=hurried, facts=facts, mended=calm * excess[rows].sum() / len(hurried))

    yield Effect(Kind.GAMING, share.value, share.se, details, kc=name)


def _rushed(
    evidence: Evidence, seconds: Floats, actions: Floats, pace: float
) -> tuple[Bools, Floats]:
    """Return which attempts are wrong and rushed, and each one's chance of seeming so innocently.

    An attempt is rushed if its actions took at most `pace` seconds each, and far less than a right
    answer on its KC does.

    Honest struggle takes no less time than a right answer, so the allowance is the share of right
    answers that are as quick. Honest times also spread evenly about their median, on a log scale,
    so it is the number of failures that are as unusually slow, if that is fewer.
    """
    rushed, by_chance = np.zeros(len(seconds), bool), np.zeros(len(seconds))
    for kc in evidence.kcs:
        timed = kc.rows[~np.isnan(seconds[kc.rows])]
        correct = evidence.sample.correct[timed]
        right, wrong = np.sort(seconds[timed[correct]]), timed[~correct]
        if min(len(right), len(wrong)) < FEWEST_STUDENTS or not right[len(right) // 2]:
            continue
        each = seconds[wrong] / actions[wrong]
        most = min(pace, _OF_THINKING * right[len(right) // 2])
        rushed[wrong] = each <= most
        as_quick = right.searchsorted(actions[wrong] * most, "right") / len(right)
        by_chance[wrong] = min(as_quick, each * most >= np.median(each) ** 2, key=np.sum)
    return rushed, by_chance
