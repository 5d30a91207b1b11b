"""What a change would save, found by replaying the tutor's own rule on the students' answers.

Where answers do not decide when a student stops, no change to them saves any practice.
"""

from collections.abc import Iterable

import numpy as np

from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.finding import Gain
from beadtrace.auditing.stopping.replay import Saving
from beadtrace.auditing.stopping.rule import StoppingRule
from beadtrace.evaluation.intervals import Estimate, mean_interval, share_interval
from beadtrace.models.histories import Bools, Floats, Ints


def gain_of_waiving(context: Context, kcs: Iterable[str]) -> Gain:
    """If the tutor no longer waited for these KCs."""
    names = context.sample.kc_names
    if (replay := context.replay) is None:
        return Gain()
    waived = [names.index(kc) for kc in kcs if kc in names]
    return gain_of(context, replay.saving(context.outcomes, waived=waived))


def gain_of_mending(context: Context, attempts: Ints, share: float = 0.5) -> Gain:
    """If this share of the errors among these attempts of the sample were right answers."""
    if (replay := context.replay) is None:
        return Gain()
    correct = context.sample.correct.copy()
    draws = np.random.default_rng([context.workspace.settings.seed, 2]).random(len(attempts))
    correct[attempts] |= draws < share
    return gain_of(context, replay.saving(context.outcomes, correct=correct))


def gain_of_rule(context: Context, rule: StoppingRule) -> Gain:
    """If the tutor stopped by this rule."""
    if (replay := context.replay) is None:
        return Gain()
    return gain_of(context, replay.saving(context.outcomes, rule=rule))


def gain_of(context: Context, saving: Saving) -> Gain:
    """From the sample to the whole workspace."""
    sample = context.sample
    everyone, each = len(sample.chosen), np.arange(sample.students)

    def total(per_attempt: Floats | Bools) -> Estimate:
        per_student = np.bincount(sample.student, per_attempt, sample.students) * 1.0
        return _times(mean_interval(per_student, each, seed=None), everyone)

    hours = None
    if sample.seconds is not None:
        seconds = np.nan_to_num(sample.seconds, nan=float(np.nanmean(sample.seconds)))
        hours = total(saving.needless * seconds / 3600)
    students = _times(share_interval(saving.rescued, each, seed=None), everyone)
    return Gain(students, total(saving.needless), hours)


def _times(mean: Estimate, count: int) -> Estimate:
    return Estimate(*(max(part, 0) * count for part in mean))
