"""Did a redesign work? Two logs, or two arms of one, compared workspace by workspace."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import false_discovery_control

from beadtrace.auditing.settings import Settings
from beadtrace.auditing.trials.outcomes import gap_measure, student_measures
from beadtrace.auditing.workers import workers
from beadtrace.evaluation.arms import UNIT, read_arms
from beadtrace.evaluation.difference import difference
from beadtrace.models.bkt.step import MASTERY
from beadtrace.models.histories import Histories
from beadtrace.progress import Progress, silent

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


def compare(
    before: Any,
    after: Any = None,
    *,
    arm: str | None = None,
    control: str | None = None,
    classes: str | None = None,
    threshold: float = MASTERY,
    max_problems: int | None = None,
    gap: bool = True,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Any,
) -> pl.DataFrame:
    """Failure rate, attempts to mastery, error rate and DKT-BKT gap: after less before.

    Give two logs, or one log and its `arm` column, in which `control` names the before arm.
    `classes` names the column of classes. Further options are those of `beadtrace.read`.
    """
    settings = Settings(threshold=threshold, max_problems=max_problems, seed=seed)
    arms = read_arms(before, after, arm, control, classes, reading)
    first, second = (each.workspaces for each in arms)
    names = sorted({*first, *second})

    def compared(name: str) -> list[dict[str, Any]]:
        if name in first and name in second:
            return list(_compare_workspace([first[name], second[name]], settings, gap))
        return [{"note": f"Only in {arms[name in second].name}."}]

    rows: list[dict[str, Any]] = []
    labels = {"before_arm": arms[0].name, "after_arm": arms[1].name}
    with workers(None, None) as (pool, _):
        for done, found in enumerate(pool.map(compared, names)):
            progress("Comparing workspaces", done + 1, len(names))
            rows += [{"workspace": names[done], **labels, **row} for row in found]
    return _with_verdicts(pl.DataFrame(rows, COMPARISON).fill_nan(None))


def _compare_workspace(
    logs: list[pl.DataFrame], settings: Settings, gap: bool
) -> Iterator[dict[str, Any]]:
    arms = [Histories(log) for log in logs]
    units = pl.concat(each.column(UNIT).gather(each.student_starts[:-1]) for each in arms)
    treated = np.repeat([False, True], [each.students.names.height for each in arms])
    classes = units.rank("dense").to_numpy()
    measures = student_measures(arms, settings)
    if gap:
        measures.append(gap_measure(arms, settings.seed))
    for name, values, note in measures:
        found = difference(np.concatenate(values), treated, classes)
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
