"""What a trial measures on each student of one workspace."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from beadtrace.auditing.gap import CannotJudge, hold_out
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.stopping.mastery import (
    LOGGED,
    REPLAYED,
    UNCAPPED_NOTE,
    Mastery,
    judge_mastery,
)
from beadtrace.evaluation.metrics import placements
from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Floats, Histories

FAILURE_RATE = "failure_rate"
# Test students show only their own part of a gap's error. Training adds the rest: between identical
# simulated arms, gaps vary this many times as much (see benchmarks/trials.py).
_REFITTING = 1.2
_SOURCES = {
    LOGGED: "",
    REPLAYED: "Mastery is replayed with BKT.",
    None: "Mastery cannot be judged: the log has neither a status nor KCs.",
}
_UNKNOWN_RULE = (
    "Mastery cannot be judged: the log has no status, shows no problem cap, and a replay leaves "
    "most students unmastered. Give the tutor's --max-problems and --threshold, or use error_rate."
)


class Measured(NamedTuple):
    name: str
    values: list[Floats]  # For each arm, one a student; NaN where a student has none.
    note: str | None = None


def student_measures(arms: list[Histories], settings: Settings) -> list[Measured]:
    errors: list[Floats] = [
        np.bincount(arm.students.ids, ~arm.correct) / np.diff(arm.student_starts) for arm in arms
    ]
    return [*_mastery_measures(arms, settings), Measured("error_rate", errors)]


def _mastery_measures(arms: list[Histories], settings: Settings) -> list[Measured]:
    endings = _endings(arms, settings)
    failed = [np.where(each.completed, each.failed, np.nan) for each in endings]
    attempts = [
        np.where(each.completed & ~each.failed, np.diff(arm.student_starts), np.nan)
        for arm, each in zip(arms, endings, strict=True)
    ]
    notes = [_SOURCES[endings[0].source]]
    notes += dict.fromkeys(each.note or "" for each in endings)
    note = " ".join(filter(None, notes)) or None
    if all(
        each.note == UNCAPPED_NOTE and 2 * each.failed.sum() > each.completed.sum()
        for each in endings
    ):
        failed = attempts = [np.full_like(own, np.nan) for own in failed]
        note = _UNKNOWN_RULE
    return [Measured(FAILURE_RATE, failed, note), Measured("attempts_to_mastery", attempts, note)]


def _endings(arms: list[Histories], settings: Settings) -> list[Mastery]:
    """All arms are judged by one yardstick: their logged status, or else one BKT and one cap."""
    bkt = BKT(seed=settings.seed, jobs=1)
    if all("status" in each.columns and each.attempts["status"].count() for each in arms):
        return [judge_mastery(each, bkt, settings) for each in arms]
    arms = [Histories(each.attempts.drop("status", strict=False)) for each in arms]
    together = [
        each.attempts.with_columns(student=f"{number} " + pl.col("student"))
        for number, each in enumerate(arms)
    ]
    bkt.fit(Histories(pl.concat(together, how="diagonal_relaxed")))
    endings = [judge_mastery(each, bkt, settings) for each in arms]
    # An arm in which few students fail hides the cap that the other shows.
    cap = max(each.max_problems or 0 for each in endings)
    return [
        judge_mastery(arm, bkt, replace(settings, max_problems=cap))
        if each.max_problems is None and each.problems.max() <= cap
        else each
        for arm, each in zip(arms, endings, strict=True)
    ]


def gap_measure(arms: list[Histories], seed: int) -> Measured:
    values = [np.full(each.students.names.height, np.nan) for each in arms]
    size = min(map(len, values))  # DKT gains from more students, so neither arm may have more.
    try:
        for arm, own in zip(arms, values, strict=True):
            chosen = np.random.default_rng(seed).permutation(len(own)) < size
            held_out = hold_out(arm.of_students(chosen), seed)
            test, scored = held_out.test, held_out.scored
            correct, student = test.correct[scored], test.students.ids[scored]
            lead = placements(correct, held_out.dkt[scored]) - placements(
                correct, held_out.bkt[scored]
            )
            # Each test student's pull on the gap, scaled so that the mean is the gap itself.
            students = test.students.names.height
            pull = (lead - lead.mean()) / np.bincount(correct)[correct.astype(np.intp)]
            tested = arm.students.names["student"].is_in(test.students.names["student"].implode())
            spread = _REFITTING * students * np.bincount(student, pull, students)
            own[tested.to_numpy()] = lead.mean() + spread
    except CannotJudge as reason:
        return Measured("auc_gap", [np.full_like(own, np.nan) for own in values], str(reason))
    return Measured("auc_gap", values)
