"""The sparse design: named terms, each with a weight per student, item or KC, or one for all."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from beadtrace.models.histories import Floats, Histories, Ints, Tags
from beadtrace.models.logistic.solver import Matrix

Per = Literal["student", "item", "kc", "all"]


class Term(NamedTuple):
    per: Per
    name: str
    values: Floats | Ints | float  # One per KC tag where `per` is "kc", else one per attempt.
    penalty: float
    nonnegative: bool = False


def members(histories: Histories, per: Per) -> Tags:
    """Which weights of a term each attempt uses, and what those weights are called."""
    if per == "kc":
        return histories.kcs
    starts = np.arange(len(histories) + 1)
    if per == "student":
        return Tags(starts, *histories.students)
    if per == "all":
        return Tags(starts, np.zeros(len(histories), np.int32), pl.DataFrame({"of": ["all"]}))
    ids, names = histories.items
    absent = {key: pl.lit(None, pl.String) for key in ("problem", "step") if key not in names}
    return Tags(starts, ids, names.with_columns(**absent).select("workspace", "problem", "step"))


def columns(histories: Histories, term: Term) -> Matrix:
    """One term's part of the design: (n_attempts, n_weights)."""
    starts, ids, names = members(histories, term.per)
    values = np.full(len(ids), term.values, float)
    return sparse.csr_array(
        (values, ids, starts.astype(np.int32)), shape=(len(histories), names.height)
    )
