"""What the study's questions share: practice counted by KC, and how much data would settle one."""

import math

import polars as pl

from beadtrace.evaluation.intervals import Z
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
