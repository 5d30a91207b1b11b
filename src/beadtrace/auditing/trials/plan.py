"""A trial's size, from a log of the workspaces as they are today."""

from typing import Any

import numpy as np
import polars as pl

from beadtrace.auditing.settings import Settings
from beadtrace.auditing.trials import sample_size
from beadtrace.auditing.trials.outcomes import FAILURE_RATE, Measured, student_measures
from beadtrace.errors import InputError
from beadtrace.evaluation.intervals import FEWEST_STUDENTS
from beadtrace.logs import read
from beadtrace.models.bkt.step import MASTERY
from beadtrace.models.histories import Histories

PLAN = pl.Schema(
    {
        "workspace": pl.String(),
        "measure": pl.String(),
        "baseline": pl.Float64(),
        "target": pl.Float64(),
        "sd": pl.Float64(),
        "completion": pl.Float64(),
        "per_arm": pl.Int64(),
        "total": pl.Int64(),
        "classes_per_arm": pl.Int64(),
        "note": pl.String(),
    }
)


def plan_trial(
    log: Any,
    reduction: float,
    *,
    alpha: float = 0.05,
    power: float = 0.8,
    class_size: int = 1,
    icc: float | None = None,
    threshold: float = MASTERY,
    max_problems: int | None = None,
    **reading: Any,
) -> pl.DataFrame:
    """The students to enrol, for each workspace and each of `compare`'s measures but the gap.

    reduction: the share by which the redesign should cut the measure, such as 0.25.
    """
    if not 0.001 <= reduction <= 1:
        raise InputError(f"--reduction is {reduction}. Give a share up to 1, such as 0.25 for 25%.")
    trial: dict[str, Any] = {"alpha": alpha, "power": power, "class_size": class_size, "icc": icc}
    sample_size.power(0.2, 0.1, **trial)  # Refuses bad options even if no workspace can be planned.
    settings = Settings(threshold=threshold, max_problems=max_problems)
    workspaces = read(log, **reading).partition_by("workspace", as_dict=True)
    rows = [
        {"workspace": name, **_planned(measured, reduction, trial)}
        for (name,), attempts in sorted(workspaces.items())
        for measured in student_measures([Histories(attempts)], settings)
    ]
    return pl.DataFrame(rows, PLAN)


def _planned(measured: Measured, reduction: float, trial: dict[str, Any]) -> dict[str, Any]:
    (everyone,) = measured.values
    values = everyone[np.isfinite(everyone)]
    if len(values) < FEWEST_STUDENTS:
        few = f"A plan needs {FEWEST_STUDENTS} students with a result, and has {len(values)}."
        return {"measure": measured.name, "note": few if len(values) else measured.note or few}
    baseline = float(values.mean())
    sd = None if measured.name == FAILURE_RATE else float(values.std(ddof=1))
    today = {"baseline": baseline, "target": baseline * (1 - reduction), "sd": sd}
    row = {"measure": measured.name, **today, "completion": len(values) / len(everyone)}
    if baseline == 0 or sd == 0:
        return row | {"note": "Every student has the same result, so no size can be worked out."}
    size = sample_size.power(
        baseline, baseline * (1 - reduction), sd=sd, completion=len(values) / len(everyone), **trial
    )
    return row | size._asdict() | {"note": measured.note}
