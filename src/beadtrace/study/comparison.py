"""Did a redesign work? Two logs, or two arms of one, compared workspace by workspace."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.stats import false_discovery_control

from beadtrace.auditing.gap import CannotJudge, hold_out
from beadtrace.auditing.mastery import LOGGED, Mastery, judge_mastery
from beadtrace.auditing.settings import Settings
from beadtrace.evaluation.metrics import placements
from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Floats, Histories
from beadtrace.progress import Progress, silent
from beadtrace.study.arms import UNIT, read_arms
from beadtrace.study.difference import difference

COMPARISON = pl.Schema(
    {
        "workspace": pl.String(),
        "measure": pl.String(),
        "before": pl.Float64(),
        "after": pl.Float64(),
        "difference": pl.Float64(),
        "low": pl.Float64(),
        "high": pl.Float64(),
        "p_value": pl.Float64(),
        "q_value": pl.Float64(),  # The p-value, allowing for the other workspaces.
        "verdict": pl.String(),
        "before_students": pl.Int64(),
        "after_students": pl.Int64(),
        "before_arm": pl.String(),
        "after_arm": pl.String(),
        "note": pl.String(),
    }
)


class _Measured(NamedTuple):
    name: str
    values: list[Floats]  # For each arm, one a student; NaN where a student has none.
    note: str | None = None


def compare(
    before: Any,
    after: Any = None,
    *,
    arm: str | None = None,
    control: str | None = None,
    classes: str | None = None,
    threshold: float = 0.95,
    max_problems: int | None = None,
    gap: bool = True,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Any,
) -> pl.DataFrame:
    """Failure rate, attempts to mastery and DKT-BKT gap: after less before, with 95% intervals.

    Give two logs, or one log and its `arm` column, in which `control` names the before arm.
    `classes` names the column of classes. Further options are those of `beadtrace.read`.
    """
    settings = Settings(threshold=threshold, max_problems=max_problems, seed=seed)
    arms = read_arms(before, after, arm, control, classes, reading)
    first, second = (each.workspaces for each in arms)
    names = sorted({*first, *second})
    rows: list[dict[str, Any]] = []
    for done, name in enumerate(names):
        progress("Comparing workspaces", done, len(names))
        if name in first and name in second:
            found = list(_compare_workspace([first[name], second[name]], settings, gap))
        else:
            found = [{"note": f"Only in {arms[name in second].name}."}]
        labels = {"workspace": name, "before_arm": arms[0].name, "after_arm": arms[1].name}
        rows += [labels | row for row in found]
    return _with_verdicts(pl.DataFrame(rows, COMPARISON).fill_nan(None))


def _compare_workspace(
    logs: list[pl.DataFrame], settings: Settings, gap: bool
) -> Iterator[dict[str, Any]]:
    arms = [Histories(log) for log in logs]
    units = pl.concat(each.column(UNIT).gather(each.student_starts[:-1]) for each in arms)
    treated = np.repeat([False, True], [each.students.names.height for each in arms])
    measures = [*_mastery_measures(arms, settings), *([_gap(arms, settings.seed)] if gap else [])]
    for name, values, note in measures:
        found = difference(np.concatenate(values), treated, units.rank("dense").to_numpy())
        students = [int(np.isfinite(each).sum()) for each in values]
        if np.isnan(found.p_value) and any(students):
            note = "An interval needs two students, or classes, with a result in each arm."
        yield {
            **dict(zip(("before", "after", *COMPARISON.names()[4:8]), found, strict=False)),
            "measure": name,
            "before_students": students[0],
            "after_students": students[1],
            "note": note,
        }


def _mastery_measures(arms: list[Histories], settings: Settings) -> list[_Measured]:
    endings = _endings(arms, settings)
    failed = [np.where(each.completed, each.failed, np.nan) for each in endings]
    attempts = [
        np.where(each.completed & ~each.failed, np.diff(arm.student_starts), np.nan)
        for arm, each in zip(arms, endings, strict=True)
    ]
    notes = ["Mastery is replayed with BKT." * (endings[0].source != LOGGED)]
    notes += dict.fromkeys(each.note or "" for each in endings)
    note = " ".join(filter(None, notes)) or None
    return [_Measured("failure_rate", failed, note), _Measured("attempts_to_mastery", attempts)]


def _endings(arms: list[Histories], settings: Settings) -> list[Mastery]:
    """Both arms are judged by one yardstick: their logged status, or else one BKT and one cap."""
    bkt = BKT(seed=settings.seed)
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


def _gap(arms: list[Histories], seed: int) -> _Measured:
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
            own[tested.to_numpy()] = lead.mean() + students * np.bincount(student, pull, students)
    except CannotJudge as reason:
        return _Measured("auc_gap", [np.full_like(own, np.nan) for own in values], str(reason))
    return _Measured("auc_gap", values)


def _with_verdicts(table: pl.DataFrame) -> pl.DataFrame:
    q_values = np.full(table.height, np.nan)
    for tested in table.with_row_index().drop_nulls("p_value").partition_by("measure"):
        q_values[tested["index"]] = false_discovery_control(tested["p_value"])
    direction = pl.when(pl.col("difference") < 0).then(pl.lit("lower")).otherwise(pl.lit("higher"))
    verdict = (
        pl.when(pl.col("p_value") < 0.05)
        .then(direction)
        .when(pl.col("p_value").is_not_null())
        .then(pl.lit("no clear difference"))
    )
    return table.with_columns(q_value=pl.Series(q_values, nan_to_null=True), verdict=verdict)
