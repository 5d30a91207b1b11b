"""An attempts table as the integer arrays that models and statistics work on."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]


class Coded(NamedTuple):
    ids: Ints  # Row numbers into `names`.
    names: pl.DataFrame  # Distinct values, sorted, so that ids do not depend on the file's order.


class Tags(NamedTuple):
    """Attempt t has the KCs ids[starts[t]:starts[t + 1]]."""

    starts: Ints
    ids: Ints
    names: pl.DataFrame  # workspace, kc; sorted.


def encode(columns: pl.DataFrame) -> Coded:
    """Number the distinct rows of a table."""
    names = columns.unique().sort(columns.columns)
    numbered = columns.join(
        names.with_row_index("_id"), on=columns.columns, nulls_equal=True, maintain_order="left"
    )
    return Coded(numbered["_id"].cast(pl.Int32).to_numpy(writable=True), names)


def offsets(lengths: Ints) -> Ints:
    """Where each group starts in a flat array, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


class Histories:
    """Every array here lists attempts student by student, each student's in the order made.

    Arrays are built on first use and kept, so models that share one `Histories` share the work.
    """

    def __init__(self, attempts: pl.DataFrame) -> None:
        self.attempts = attempts  # In the caller's order.

    def __len__(self) -> int:
        return self.attempts.height

    @cached_property
    def _students(self) -> Coded:
        return encode(self.attempts.select("student"))

    @cached_property
    def ordered_by_kc(self) -> bool:
        """Whether the log lacks an order across KCs."""
        return "ordered_by_kc" in self.attempts and self.attempts["ordered_by_kc"].any()

    @cached_property
    def rows(self) -> Ints:
        """Each attempt's row in the caller's table."""
        keys = self.attempts.select(
            pl.Series("student", self._students.ids),
            *(["workspace", pl.col("kcs").list.first()] if self.ordered_by_kc else []),
            "order",
        )
        ranked = keys.select(pl.arg_sort_by(keys.columns, maintain_order=True))
        return ranked.to_series().to_numpy(writable=True)

    def column(self, name: str) -> pl.Series:
        return self.attempts[name].gather(self.rows)

    def in_caller_order(self, values: NDArray[Any]) -> NDArray[Any]:
        restored = np.empty_like(values)
        restored[self.rows] = values
        return restored

    def of_students(self, chosen: Bools) -> "Histories":
        """The histories of the students marked in `chosen`, which follows `students.names`."""
        return Histories(self.attempts[self.rows[chosen[self.students.ids]]])

    @cached_property
    def correct(self) -> Bools:
        return self.column("correct").to_numpy(writable=True)

    @cached_property
    def students(self) -> Coded:
        return Coded(self._students.ids[self.rows], self._students.names)

    @cached_property
    def student_starts(self) -> Ints:
        return offsets(np.bincount(self.students.ids))

    @cached_property
    def sequence_starts(self) -> Ints:
        """Bounds of the runs whose order is known: students, or else each student's KCs."""
        if not self.ordered_by_kc:
            return self.student_starts
        kc = np.append(self.kcs.ids, -1)[self.kcs.starts[:-1]]
        kc[np.diff(self.kcs.starts) == 0] = -1
        return np.union1d(self.student_starts, np.flatnonzero(np.diff(kc)) + 1)

    @cached_property
    def kcs(self) -> Tags:
        tagged = pl.DataFrame({"workspace": self.column("workspace"), "kc": self.column("kcs")})
        lengths = tagged["kc"].list.len().to_numpy()
        return Tags(offsets(lengths), *encode(tagged.explode("kc").drop_nulls("kc")))

    @cached_property
    def items(self) -> Coded:
        """Items are named by workspace, problem and step, or by KCs where a log has neither."""
        named_by = [name for name in ("problem", "step") if name in self.attempts]
        fallback = [] if named_by else [pl.col("kcs").list.join("~~").alias("step")]
        ids, names = encode(self.attempts.select("workspace", *named_by, *fallback))
        return Coded(ids[self.rows], names)
