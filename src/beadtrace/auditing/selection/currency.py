"""What a fault costs: avoidable errors and attempts and, where known, hours and students."""

from datetime import timedelta

import numpy as np

from beadtrace.auditing.detectors.effect import Details
from beadtrace.auditing.evidence.evidence import Evidence
from beadtrace.auditing.stopping.replay import Saving
from beadtrace.evaluation.intervals import Estimate, normal
from beadtrace.models.histories import Bools, Floats, Ints


def excess_errors(evidence: Evidence, details: Details) -> Floats | None:
    """For each attempt that a fault touches, return how much better it would score once fixed.

    The result is None if the fault has no such estimate, or if fixing it would gain nothing in all.
    """
    if details.mended is None:
        return None
    excess: Floats = details.mended - evidence.sample.score[details.rows]
    return excess if excess.sum() > 0 else None


def costs(
    evidence: Evidence, details: Details, excess: Floats | None, replayed: bool
) -> dict[str, Estimate]:
    """Estimate what fixing a fault would save in the whole workspace, with intervals.

    Returns a dict with an `Estimate` of `avoidable_errors` and, where they can be known,
    `attempts_saved`, `students_saved`, `hours_saved` and `held_out_gain`.

    excess: the result of `excess_errors`.
    replayed: whether to rerun the tutor's stopping rule with the avoidable errors made right.
    """
    sample, rows, saving = evidence.sample, details.rows, details.saving
    found = {"avoidable_errors": Estimate(0, 0, 0, 0)}
    if details.nats is not None:
        found["held_out_gain"] = details.nats
    if excess is not None:
        errors = _total(evidence, excess, sample.student[rows])
        most = evidence.baseline.scale * (1 - sample.score[rows]).sum()
        found["avoidable_errors"] = errors._replace(high=min(errors.high, most))
        if replayed and saving is None:
            saving = _saving_by_mending(evidence, rows, excess)
    if saving is not None:
        student = evidence.practice.student
        found["attempts_saved"] = _total(evidence, saving.needless, student)
        if evidence.replay or saving.rescued.any():
            everyone = np.arange(len(saving.rescued))
            found["students_saved"] = _total(evidence, saving.rescued, everyone)
    if sample.seconds is not None and (saving is not None or excess is not None):
        seconds = np.nan_to_num(sample.seconds, nan=float(np.nanmean(sample.seconds)))
        hours = seconds / timedelta(hours=1).total_seconds()
        if saving is not None:
            saved = saving.needless * hours[evidence.practice_rows]
            found["hours_saved"] = _total(evidence, saved, student)
        elif excess is not None and 0 < sample.correct.sum() < len(sample):
            slower = hours[~sample.correct].mean() - hours[sample.correct].mean()
            found["hours_saved"] = _total(evidence, excess * max(slower, 0), sample.student[rows])
    return found


def _saving_by_mending(evidence: Evidence, rows: Ints, excess: Floats) -> Saving | None:
    """Estimate the practice and failures that would be saved if a fault's errors did not occur.

    It makes answers in `rows` right at random, with chances from `excess`, and reruns the tutor's
    stopping rule on them. The result is a `Saving`, or None if that rule cannot be rerun.
    """
    if evidence.replay is None:
        return None
    chance = excess.clip(0) * excess.sum() / excess.clip(0).sum()
    correct = evidence.sample.correct.copy()
    draws = np.random.default_rng(evidence.workspace.settings.seed).random(len(rows))
    correct[rows] |= draws < chance
    return evidence.replay.saving(evidence.outcomes, correct=correct[evidence.practice_rows])


def _total(evidence: Evidence, values: Floats | Bools, student: Ints) -> Estimate:
    """Sum values over the sampled students, and scale the sum up to the whole workspace.

    Returns an `Estimate`, whose 95% interval treats students as independent and is cut off at 0.
    """
    everyone = int(evidence.sample.student[-1]) + 1
    per_student = np.bincount(student, values, everyone) * evidence.baseline.scale
    total = normal(float(per_student.sum()), float(per_student.std() * np.sqrt(everyone)))
    return total._replace(low=max(total.low, 0))
