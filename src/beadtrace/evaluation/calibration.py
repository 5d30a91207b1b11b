"""Whether answers are right as often as predicted."""

import numpy as np
import polars as pl

from beadtrace.evaluation.intervals import share_interval
from beadtrace.models.histories import Bools, Floats, Ints

BINS = 10
SCHEMA = pl.Schema(
    {"from": float, "to": float, "attempts": int, "students": int, "predicted": float}
    | {"observed": float, "observed_low": float, "observed_high": float}
)


def bins_of(p_correct: Floats) -> Ints:
    """Return each prediction's bin, from 0 to 9, among ten equal bins between 0 and 1."""
    return np.minimum(p_correct * BINS, BINS - 1).astype(np.intp)


def calibration_table(
    correct: Bools, p_correct: Floats, students: Ints, seed: int | None = 0
) -> pl.DataFrame:
    """Sort predictions into ten bins, and compare each bin's mean with its share of right answers.

    Returns a table of the bins that are not empty, with a 95% interval on each observed share.
    """
    bins, rows = bins_of(p_correct), []
    for number in np.flatnonzero(np.bincount(bins)):
        inside = bins == number
        sizes = inside.sum(), np.count_nonzero(np.bincount(students[inside]))
        observed = share_interval(correct[inside], students[inside], seed)
        edges = number / BINS, (number + 1) / BINS
        rows.append((*edges, *sizes, p_correct[inside].mean(), *observed[:3]))
    return pl.DataFrame(rows, SCHEMA, orient="row")
