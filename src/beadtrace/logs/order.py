"""The order of each student's rows in a workspace, which is called a visit here."""

from dataclasses import dataclass, fields
from enum import Enum, auto
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beadtrace.logs.schema import POSITION

Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

VISIT = ("student", "workspace")


class OrderSource(Enum):
    COLUMN = auto()
    TIME = auto()
    FILE = auto()


@dataclass(frozen=True)
class Additive:
    """Evidence that adds up over the workspaces of a log."""

    def __add__(self, other: Self) -> Self:
        names = (field.name for field in fields(self))
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in names))


@dataclass(frozen=True)
class Direction(Additive):
    """How often one sequence rises, falls or stays while the rows are taken in order."""

    rises: int = 0
    falls: int = 0
    stays: int = 0


def hashed(rows: pl.DataFrame, names: tuple[str, ...] | list[str]) -> Ints:
    """A number for each row that is the same where these columns are."""
    keys = np.zeros(rows.height, np.uint64)
    for seed, name in enumerate(names):
        keys ^= rows[name].hash(seed).to_numpy()
    return keys


def gathered(column: pl.Series, at: Ints) -> pl.Series:
    """A few rows of a column. Polars would first copy all its chunks into one."""
    if column.n_chunks() == 1:
        return column.gather(at)
    wanted, places = np.unique(at, return_inverse=True)
    chosen = np.zeros(len(column), bool)
    chosen[wanted] = True
    return column.filter(pl.Series(chosen)).gather(places)


def has_repeats(keys: Ints) -> bool:
    ranked = np.sort(keys)
    return bool((ranked[1:] == ranked[:-1]).any())


def is_ordered_by_kc(rows: pl.DataFrame) -> bool:
    return "ordered_by_kc" in rows and rows["ordered_by_kc"].any()


@dataclass(frozen=True)
class Visits:
    """Rows listed visit by visit. A pair is a row and the one before it, from the second row on."""

    rows: pl.DataFrame
    at: Ints | None  # Each listed row's place in `rows`; None if that is where it is.
    linked: Bools  # For each pair, whether both are of one visit.

    @classmethod
    def in_order(cls, rows: pl.DataFrame, visit: Ints | None = None) -> "Visits":
        """Ties keep the order of the file."""
        if visit is None:
            visit = hashed(rows, [*VISIT, *(["kcs"] if is_ordered_by_kc(rows) else [])])
        order = rows["order"].to_numpy()
        # Most files have long runs that are in order already, and sorting those is enough.
        starts = np.flatnonzero(np.r_[True, (visit[1:] != visit[:-1]) | (order[1:] < order[:-1])])
        if len(starts) < len(visit) / 4:
            if not has_repeats(visit[starts]):
                return cls(rows, None, visit[1:] == visit[:-1])
            runs = _sorted_by(visit[starts], order[starts])
            lengths = np.diff(starts, append=len(visit))[runs]
            at = np.arange(len(visit)) + np.repeat(
                starts[runs] - lengths.cumsum() + lengths, lengths
            )
            found = cls(rows, at, np.diff(visit[at]) == 0)
            steps = np.diff(order[at])
            if not (found.linked & ((steps < 0) | ((steps == 0) & (np.diff(at) < 0)))).any():
                return found
        at = _sorted_by(visit, order)
        return cls(rows, at, np.diff(visit[at]) == 0)

    @classmethod
    def in_file(cls, rows: pl.DataFrame) -> "Visits":
        """Only neighbours in the file are linked."""
        linked = _same_as_before(rows["student"]) & _same_as_before(rows["workspace"])
        position = rows[POSITION]
        if position[-1] - position[0] != rows.height - 1 or not position.is_sorted():
            linked &= np.diff(position.to_numpy()) == 1
        return cls(rows, None, linked)

    def listed(self, column: pl.Series) -> pl.Series:
        return column if self.at is None else column.rechunk().gather(self._indices)

    @cached_property
    def _indices(self) -> pl.Series:
        return pl.Series(self.at, dtype=pl.UInt32)

    def places(self, listed: Ints) -> Ints:
        return listed if self.at is None else self.at[listed]

    def same(self, name: str) -> Bools:
        """For each pair, whether the column has one value."""
        return _same_as_before(self.listed(self.rows[name]))

    def direction(self, name: str) -> Direction:
        column = self.listed(self.rows[name]).to_physical()
        after, before = column.slice(1), column.head(-1)
        chosen = pl.Series(self.linked)
        tests = (after > before, after < before, after == before)
        return Direction(*(int((test & chosen).sum()) for test in tests))

    @cached_property
    def numbers(self) -> Ints:
        """Each listed row's visit."""
        return np.cumsum(np.r_[False, ~self.linked])


def _same_as_before(column: pl.Series) -> Bools:
    """A chunk at a time, since Polars would copy the whole column to compare it with itself."""
    chunks = [chunk for chunk in column.get_chunks() if len(chunk)]
    if len(chunks) > len(column) / 10_000:
        chunks = [column.rechunk()]
    same = []
    for before, chunk in zip([None, *chunks], chunks, strict=False):
        if before is not None:
            same.append(chunk.head(1).eq_missing(before.tail(1)).to_numpy())
        same.append(chunk.slice(1).eq_missing(chunk.head(-1)).to_numpy())
    return np.concatenate(same)


def _sorted_by(visit: Ints, order: Ints) -> Ints:
    """Ties stay as they are. NumPy sorts plain numbers fastest, so each key ends in its row."""
    bits, rows = len(order).bit_length(), np.arange(len(order), dtype=np.uint64)

    def by(keys: Ints) -> Ints:
        return (np.sort(keys << bits | rows) & (1 << bits) - 1).view(np.int64)

    span = (order - order.min()).view(np.uint64)
    at = by(span & (1 << 64 - bits) - 1)
    if span.max() >> 64 - bits:
        at = at[by(span[at] >> 64 - bits)]
    at = at[by(visit[at] >> bits)]
    ranked = visit[at]
    if ((ranked[1:] != ranked[:-1]) & (ranked[1:] >> bits == ranked[:-1] >> bits)).any():
        return np.lexsort((order, visit))  # Two visits differ only in the bits that were left out.
    return at


def with_every_order(rows: pl.DataFrame) -> pl.DataFrame:
    """A row without an order stays beside its neighbour in the file."""
    if not rows["order"].has_nulls():
        return rows
    beside = pl.col("order").forward_fill().backward_fill().over(VISIT)
    clock = [pl.col("time").to_physical()] if "time" in rows else []
    return rows.with_columns(order=pl.coalesce(beside, *clock, POSITION))


def clock_direction(visits: Visits, source: OrderSource) -> Direction:
    """Whether the times follow the order column, or else whether the file follows the times."""
    if source is OrderSource.TIME:
        tied = visits.same("order") & visits.linked
        firsts = np.flatnonzero(np.r_[True, ~tied])  # Of each moment.
        steps = np.diff(visits.places(firsts))[visits.linked[firsts[1:] - 1]]
        return Direction(int((steps > 0).sum()), int((steps < 0).sum()), int(tied.sum()))
    if source is OrderSource.FILE or "time" not in visits.rows or is_ordered_by_kc(visits.rows):
        return Direction()
    return visits.direction("time")


def ordered_by_time(visits: Visits, backwards: bool) -> pl.DataFrame:
    """Give the rows their times as their order, which the order column only breaks ties in."""
    rows = visits.rows
    listed = pl.DataFrame({"visit": visits.numbers, "time": visits.listed(rows["time"])})
    time = pl.col("time").to_physical()
    if listed["time"].has_nulls():
        time = time.forward_fill().backward_fill().over("visit").fill_null(0)
    timed = listed.select("visit", time, order=visits.listed(rows["order"]))
    return _with_order(visits, timed, "time", "order", backwards)


def untied(visits: Visits, backwards: bool = False, only: Bools | None = None) -> pl.DataFrame:
    """Give rows that share a time orders of their own, a microsecond apart, by the file."""
    listed = {name: visits.listed(visits.rows[name]) for name in ("order", POSITION)}
    table = pl.DataFrame({"visit": visits.numbers, **listed})
    if only is not None:  # Ties with none of these rows stay.
        has_one = pl.col("only").any().over("visit", "order")
        table = table.with_columns(only=only).with_columns(pl.col(POSITION) * has_one)
    return _with_order(visits, table, "order", POSITION, backwards)


def _with_order(
    visits: Visits, listed: pl.DataFrame, first: str, then: str, backwards: bool
) -> pl.DataFrame:
    rank = pl.col(then).rank("dense", descending=backwards).over("visit", first).cast(pl.Int64)
    order = np.empty(listed.height, np.int64)
    new = listed.select(pl.col(first) + rank - 1).to_series().to_numpy()
    order[visits.places(np.arange(listed.height))] = new
    return visits.rows.with_columns(order=order)
