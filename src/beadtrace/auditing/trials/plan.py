"""Planning a trial's sample size from a log of the workspaces as they are today."""

from typing import Any

import polars as pl

from beadtrace.auditing.settings import Settings
from beadtrace.auditing.trials import sample_size
from beadtrace.auditing.trials.outcomes import RATES, measure_students
from beadtrace.errors import InputError, Option
from beadtrace.evaluation.intervals import FEWEST_STUDENTS

PLAN = pl.Schema(
    dict.fromkeys(["workspace", "measure"], pl.String())
    | dict.fromkeys(["baseline", "target", "sd", "completion"], pl.Float64())
    | dict.fromkeys(["per_arm", "total", "classes_per_arm"], pl.Int64())
    | {"note": pl.String()}
)


def plan_trial(
    attempts: pl.DataFrame, reduction: float, settings: Settings, **trial: Any
) -> pl.DataFrame:
    """Work out the students that a trial needs, for each workspace and measure.

    `reduction` is the share by which the measure should fall. `trial` has the options of
    `sample_size.power`. Returns a table with the columns of `PLAN`.
    """
    if not 0.001 <= reduction <= 1:
        raise InputError(Option("reduction"), f" is {reduction}. Give a share, as 0.25 for 25%.")
    sample_size.power(0.2, 0.1, **trial)  # Refuses bad options even if no workspace can be planned.
    students = measure_students(attempts.with_columns(arm=pl.lit("today")), settings)
    workspaces = students.drop_nulls("_attempts").group_by("workspace", maintain_order=True)
    rows = [
        {"workspace": name, "measure": measure, **_planned(group, measure, reduction, trial)}
        for (name,), group in workspaces
        for measure in (*RATES, "attempts_to_mastery", "error_rate")
    ]
    return pl.DataFrame(rows, PLAN)


def _planned(
    students: pl.DataFrame, measure: str, reduction: float, trial: dict[str, Any]
) -> dict[str, Any]:
    """Return the sample size for one measure of one workspace, from its students' values today.

    The result is a dict for a row of `PLAN`. If no size can be worked out, its `note` says why.
    """
    values = students[measure].drop_nulls().to_numpy()
    note = students.row(0, named=True).get(f"{measure} note")
    if len(values) < FEWEST_STUDENTS:
        few = f"A plan needs {FEWEST_STUDENTS} students with a result, and has {len(values)}."
        return {"note": few if len(values) else note or few}
    mean, sd = float(values.mean()), None if measure in RATES else float(values.std(ddof=1))
    row: dict[str, Any] = {"baseline": mean, "target": mean * (1 - reduction), "sd": sd}
    row["completion"] = len(values) / students.height
    if mean == 0 or sd == 0:
        return row | {"note": "Every student has the same result, so no size can be worked out."}
    return row | sample_size.power(**row, **trial)._asdict() | {"note": note}
