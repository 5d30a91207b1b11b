"""What the study's questions share: practice counted by KC, and how much data would settle one."""

import math

import numpy as np
import polars as pl

from beadtrace.evaluation.intervals import Z, mean_interval, wilson
from beadtrace.logs.schema import DEFAULT_WORKSPACE
from beadtrace.models.histories import Histories

_Z_POWER = 0.8416212335729143  # 80% power.


def practice_histories(attempts: pl.DataFrame) -> Histories:
    """The attempts that teach. A KC is one skill wherever it appears, if the order is known."""
    if "probe" in attempts:
        attempts = attempts.filter(~pl.col("probe").fill_null(False))
    if Histories(attempts).ordered_by_kc:
        return Histories(attempts)
    return Histories(attempts.with_columns(workspace=pl.lit(DEFAULT_WORKSPACE)))


def students_needed(students: int, standard_error: float, effect: float) -> int:
    """How many students would detect `effect` four times in five, if they vary as these do."""
    return math.ceil(students * ((Z + _Z_POWER) * standard_error / effect) ** 2)


def share(flags: pl.Series, students: pl.Series, seed: int) -> dict[str, float]:
    """The share of true flags, with an interval that allows for each student giving many."""
    estimate = mean_interval(flags.to_numpy().astype(float), students.to_numpy(), seed)
    # Resampling finds no spread in what never or always happened; counting does.
    low, high = wilson(flags.sum(), len(flags))
    if students.n_unique() < 2:
        low, high = 0.0, 1.0
    return {
        "share": estimate.value,
        "low": max(0.0, float(np.fmin(low, estimate.low))),
        "high": min(1.0, float(np.fmax(high, estimate.high))),
    }
