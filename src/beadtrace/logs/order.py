"""Putting rows in order. A *sequence* is one student's rows in one workspace."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from zlib import crc32

import numpy as np
import polars as pl

from beadtrace.arrays import Array, repeats_last, sort_groups
from beadtrace.logs.kc_names import flat
from beadtrace.logs.schema import STORED
from beadtrace.logs.verdict import Evidence, OrderSource
from beadtrace.parallel import cached_property, prefetched

SEQUENCE = ("student", "workspace")
_BLOCK_ROWS = 2**17


def hashed(rows: pl.DataFrame, names: Iterable[str]) -> Array:
    """Hash each row's values in the named columns to a 64-bit key. Absent columns are skipped.

    The keys of different columns can be added, which gives the key of all those columns together.
    A categorical column is hashed by its codes, so its keys hold only within one process.
    """
    columns = [flat(rows[name]) if name == "kcs" else rows[name] for name in names if name in rows]
    if not (keys := [c.to_physical().hash(crc32(c.name.encode())).to_numpy() for c in columns]):
        return np.zeros(rows.height, np.uint64)
    return reduce(np.add, keys)


def runs(rows: pl.DataFrame, order: pl.Series | None = None) -> tuple[Array, Array]:
    """Find the runs of consecutive equal rows in a table.

    order: a number for each row. If it is given, a run also ends wherever that number falls.

    Returns two arrays: the number of each run's first row, and that row's hash.
    """

    def in_block(first: int) -> tuple[Array, Array]:
        some = slice(before := max(first - 1, 0), first + _BLOCK_ROWS)
        goes_on = repeats_last(keys := hashed(rows[some], rows.columns))
        if order is not None:
            goes_on[1:] &= ~((numbers := order[some].to_numpy())[1:] < numbers[:-1])
        starts = np.flatnonzero(~goes_on)[first - before :]
        return before + starts, keys[starts]

    found = prefetched(in_block, range(0, max(rows.height, 1), _BLOCK_ROWS))
    starts, keys = map(np.concatenate, zip(*found, strict=True))
    return starts, keys


def sequence_columns(rows: pl.DataFrame) -> list[str]:
    """Return the names of the columns that identify a sequence: `student` and `workspace`.

    `kcs` is added if the log has no order across KCs.
    """
    return [*SEQUENCE, *["kcs"] * is_flagged(rows, "ordered_by_kc")]


def unmoved_starts(rows: pl.DataFrame) -> Array | None:
    """Return an array of the row numbers at which sequences start, if no sorting is needed.

    The result is None if any sequence's rows are apart or out of order.
    """
    if rows.height > _BLOCK_ROWS and unmoved_starts(rows.head(_BLOCK_ROWS)) is None:
        return None  # The start of a shuffled log is enough to tell.
    starts, keys = runs(rows[sequence_columns(rows)], rows["order"])
    return None if repeats_last(np.sort(keys)).any() else starts


@dataclass(frozen=True)
class Sequences:
    """An index that lists a table's rows by student and workspace, each in order of attempt.

    Ties keep the file's order.
    """

    rows: pl.DataFrame
    places: Array | slice  # Where each listed row is in `rows`; all of it, if it is listed so.
    linked: Array  # Whether each listed row continues the sequence of the one before it.

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "Sequences":
        if (starts := unmoved_starts(rows)) is not None:
            linked = np.ones(rows.height, bool)
            linked[starts] = False
            return cls(rows, slice(None), linked)
        places, listed = sort_groups(hashed(rows, sequence_columns(rows)), rows["order"].to_numpy())
        return cls(rows, places, repeats_last(listed))

    @cached_property
    def ids(self) -> Array:
        """The number of each listed row's sequence, from 1."""
        starts = np.flatnonzero(~self.linked)
        return np.arange(1, len(starts) + 1).repeat(np.diff(starts, append=len(self.linked)))

    def at(self, some: slice = slice(None)) -> Array:
        """Return the table's row numbers in the listed order, for all rows or one of `blocks`."""
        span = some.indices(self.rows.height)
        return np.arange(*span) if isinstance(self.places, slice) else self.places[some]

    @cached_property
    def same_order(self) -> Array:
        """Whether each listed row has the same `order` as the one before it."""
        return repeats_last(self.numbers("order"))

    def blocks(self) -> Iterator[slice]:
        """Yield slices that divide the listed rows into blocks of whole sequences.

        Work on a block stays in the processor's cache, which makes it about twice as fast.
        """
        starts = np.flatnonzero(~self.linked)
        firsts = starts[~repeats_last(starts // _BLOCK_ROWS)].tolist()
        return map(slice, firsts, [*firsts[1:], self.rows.height])

    def block(self, some: slice, *names: str) -> "Sequences":
        """Return one of the `blocks` as a `Sequences` of its own, with only the named columns."""
        rows = self.rows[[name for name in names if name in self.rows]]
        own = rows[some if isinstance(self.places, slice) else self.places[some]]
        return Sequences(own, slice(None), self.linked[some])

    def hashed(self, *names: str) -> Array:
        """Hash each row's values in the named columns, and return the keys in the listed order."""
        return hashed(self.rows, names)[self.places]

    def numbers(self, name: str) -> Array:
        """Return a column as numbers in the listed order, with NaN where it is null or absent."""
        if name not in self.rows:
            return np.broadcast_to(np.nan, self.rows.height)
        column = self.rows[name].to_physical()
        return (column.cast(pl.Float64) if column.has_nulls() else column).to_numpy()[self.places]

    def has(self, *names: str) -> Array:
        """Mark, in the listed order, the rows that have a value in any of the named columns."""
        if not (filled := [self.rows[name].is_not_null() for name in names if name in self.rows]):
            return np.zeros(self.rows.height, bool)
        return pl.select(pl.any_horizontal(filled)).to_series().to_numpy()[self.places]

    def reordered(self, first: pl.Expr, then: pl.Expr) -> pl.DataFrame:
        """Return the table with a new `order` column, which is `first` with ties broken by `then`.

        Both expressions may use `sequence`, the id of a row's sequence, and `at`, its row number.

        The rows themselves are not moved.
        """
        table = self.rows.select(name for name in ("order", "time", STORED) if name in self.rows)
        table = table[at := self.at()].with_columns(sequence=self.ids, at=at)
        rank = then.rank("dense").over("sequence", "first").fill_null(1).cast(pl.Int64)
        table = table.with_columns(first=first).with_columns(order=pl.col("first") + rank - 1)
        return self.rows.with_columns(table.sort("at")["order"])


def is_flagged(rows: pl.DataFrame, flag: str) -> bool:
    """Return whether a table has a boolean column of this name that is true in any row."""
    return flag in rows and rows[flag].any()


def with_every_order(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows with each missing `order` filled from a neighbouring row in the file.

    The neighbour has the same student and workspace. If none has an order, the time is used, or 0.
    """
    beside = pl.col("order").forward_fill().backward_fill().over(SEQUENCE)
    clock = [pl.col("time").to_physical()] if "time" in rows else []
    return rows.with_columns(order=pl.coalesce(beside, *clock, 0))


def clock_evidence(sequences: Sequences, source: OrderSource) -> Evidence:
    """Return an `Evidence` that counts how often a student's times rise and fall from row to row.

    Rows are taken by the order column, or in the file's order if the times give the order. The
    counts are 0 if the log has no times, or if `source` is `FILE`.
    """
    if source is OrderSource.FILE or "time" not in sequences.rows:
        return Evidence()
    clock, linked = sequences.numbers("time"), sequences.linked
    if source is OrderSource.TIME:
        firsts = ~(linked & sequences.same_order)  # Of each moment.
        clock, linked = sequences.at()[firsts], linked[firsts]
    steps = clock[1:] > clock[:-1], clock[1:] < clock[:-1]
    (rises, falls), undated = (int(np.count_nonzero(step & linked[1:])) for step in steps), False
    if falls and (sequences.rows["time"].dt.year() < 1973).all():
        undated = sequences.rows.select(*SEQUENCE, "time").drop_nulls().is_duplicated().any()
    return Evidence(clock_rises=rises, clock_falls=falls, undated=undated)


def restart_evidence(sequences: Sequences) -> Evidence:
    """Return an `Evidence` of whether the order column restarts, as it does if it counts by KC.

    The counts are 0 unless some student has two different answers with the same order. Only
    students with tied orders are counted.
    """
    tied = sequences.linked & sequences.same_order
    if tied.any() and "time" in sequences.rows:
        tied &= repeats_last(sequences.hashed("time"))
    if not tied.any():
        return Evidence()
    differ = tied & ~repeats_last(sequences.hashed("correct", "problem", "step"))
    if not differ.any():
        return Evidence()
    number, kcs = sequences.ids, sequences.hashed("kcs")
    table = pl.DataFrame({"number": number, "kcs": kcs, "order": sequences.numbers("order")})
    table = table.with_columns(clash=differ & repeats_last(kcs), at=sequences.at())
    table = table.filter(np.bincount(number[tied], minlength=number[-1] + 1)[number] > 0)
    counts = pl.col("order").min().is_in([0, 1]) & ~pl.col("clash").any()
    counted = table.group_by("number", "kcs").agg(counts)["order"]
    found = Evidence(kc_sequences=len(counted), kc_counts=int(counted.sum()))
    if counted.all() or "time" in sequences.rows:
        return found
    steps = table.sort("at").select(pl.col("order").diff().over("number"))["order"]
    rises, falls, stays = (int(test.sum()) for test in (steps > 0, steps < 0, steps == 0))
    return found + Evidence(order_rises=rises, order_falls=falls, order_stays=stays)


def sorting_evidence(rows: pl.DataFrame) -> Evidence:
    """Return an `Evidence` of whether a file is sorted by KC, and so has no order across KCs."""
    kcs = pl.col("kcs").to_physical()
    for some in (rows.head(10_000), rows):  # The start of most files is enough.
        runs = some.group_by("workspace").agg(kcs.rle_id().max() >= kcs.n_unique())
        if runs["kcs"].any():
            return Evidence(kcs_come_back=1)
    several = rows.group_by(SEQUENCE).agg(kcs.n_unique() > 1)
    return Evidence(with_several_kcs=int(several["kcs"].sum()))
