"""Rows that several files of a log hold, as cumulative exports do, or that one file holds twice."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from beadtrace.logs.copies import LEAK_THAT_MATTERS, STRAY_SHARE, item_columns, tag_hashes
from beadtrace.logs.order import VISIT, Additive, Visits, gathered, has_repeats, hashed
from beadtrace.logs.schema import ATTEMPT, IS_HINT, SOURCE

_SHORTEST_STRETCH = 4
_SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class Overlaps(Additive):
    """Rows that the log gives no time for, and that their order does not place."""

    unplaced: int = 0  # Met in two files that have no order.
    renumbered: int = 0  # Another file has another answer on the same KCs under the same order.
    crossed: int = 0  # The same, on other KCs.


def without_overlaps(events: pl.DataFrame, moment: list[str]) -> pl.DataFrame:
    """Keep each answer from one file only. `moment` has the columns that say when it was given.

    Rows that are alike within one file are separate answers, so the nth of them in one file
    repeats only the nth in another. The file with most of the student's work in the workspace
    wins, or else the later one, since it has the newest status.
    """
    shared = _in_several_files(events)
    if shared.is_empty():
        return events
    details = [*moment, *item_columns(events), "correct", "kcs", ATTEMPT, IS_HINT]
    rows = events.select(name for name in details if name in events)[shared["at"]]
    repeats = (
        shared.with_columns(details=rows.hash_rows(), rows=pl.len().over("visit", SOURCE))
        .filter(
            rows.select(
                pl.all_horizontal(True, *(pl.col(m).is_not_null() for m in moment))
            ).to_series()
        )
        .with_columns(nth=pl.int_range(pl.len()).over("visit", "details", SOURCE))
        .sort("rows", SOURCE, descending=True)
        .filter(~pl.struct("visit", "details", "nth").is_first_distinct())
    )
    if repeats.is_empty():
        return events
    return events.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(repeats["at"].implode()))


def overlaps_left(events: pl.DataFrame, is_numbered: bool) -> Overlaps:
    shared = _in_several_files(events)
    if "time" in events:
        shared = shared.filter(events["time"][shared["at"]].is_null())
    if shared.is_empty():
        return Overlaps()
    rows, item = events[shared["at"]], item_columns(events)
    shared = shared.with_columns(
        rows["order"], rows["correct"], item=hashed(rows, item), kcs=tag_hashes(rows["kcs"])
    )

    def count(*keys: str, differing: bool = False) -> int:
        files, answers = pl.col(SOURCE).n_unique(), pl.struct("correct", "item").n_unique()
        groups = shared.group_by("visit", *keys).agg(found=(files > 1) & (answers > differing))
        return int(groups["found"].sum())

    if not is_numbered:
        return Overlaps(unplaced=count("item" if item else "kcs"))
    return Overlaps(0, count("order", "kcs", differing=True), count("order", differing=True))


def _in_several_files(events: pl.DataFrame) -> pl.DataFrame:
    rows = pl.DataFrame({"visit": hashed(events, VISIT), SOURCE: events[SOURCE]})
    files = pl.col(SOURCE)
    return rows.with_row_index("at").filter((files.min() != files.max()).over("visit"))


@dataclass(frozen=True)
class Stretches(Additive):
    """A student's unbroken runs of rows in a file."""

    total: int = 0
    repeated: int = 0

    @classmethod
    def of(cls, in_file: Visits) -> "Stretches":
        rows, starts = in_file.rows, np.flatnonzero(np.r_[True, ~in_file.linked])
        lengths = np.diff(starts, append=rows.height)
        starts, lengths = starts[long := lengths >= _SHORTEST_STRETCH], lengths[long]
        named = [name for name in (*VISIT, "kcs", "time", *item_columns(rows)) if name in rows]
        firsts = pl.DataFrame([gathered(rows[name], starts) for name in named])
        keys = hashed(firsts, named) + lengths.astype(np.uint64)
        if not has_repeats(keys):
            return cls(len(starts))
        correct, within = rows["correct"].to_numpy(), np.arange(32)
        outcomes = correct[np.minimum(starts[:, None] + within, (starts + lengths - 1)[:, None])]
        mixed = outcomes.any(axis=1) & ~outcomes.all(axis=1)
        keys = (keys ^ np.packbits(outcomes, axis=1).view(np.uint32)[:, 0].astype(np.uint64) << 32)[
            mixed
        ]
        return cls(len(keys), len(keys) - len(np.unique(keys)))

    @property
    def are_doubled(self) -> bool:
        return self.repeated >= max(2, self.total / 4)


@dataclass(frozen=True)
class Scattered(Additive):
    """Items that a student has under several KCs, in rows that lie apart. Counted in a sample."""

    rows: int = 0
    items: int = 0
    disagreeing: int = 0
    by_chance: float = 0

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "Scattered":
        item = item_columns(rows)
        if one_in := rows.height // _SAMPLE_ROWS:
            chosen = rows["student"].hash() < 2**64 // (one_in + 1)
            # A frame's filter would first copy each column into one chunk.
            rows = pl.DataFrame([rows[n].filter(chosen) for n in (*VISIT, *item, "kcs", "correct")])
        keys = pl.DataFrame({"item": hashed(rows, [*VISIT, *item]), "kcs": tag_hashes(rows["kcs"])})
        items = (
            keys.with_columns(rows["correct"])
            .group_by("item", "kcs")
            .agg(pl.col("correct").mean())
            .group_by("item")
            .agg(pl.len(), pl.col("correct").mean(), differ=pl.col("correct").n_unique() > 1)
            .filter(pl.col("len") > 1)
        )
        right = float(items["correct"].sum()) / max(items.height, 1)
        by_chance = 2 * right * (1 - right) * items.height
        return cls(rows.height, items.height, int(items["differ"].sum()), by_chance)

    @property
    def are_copies(self) -> bool:
        is_sure = self.by_chance >= 10 and self.disagreeing <= STRAY_SHARE * self.by_chance
        return is_sure and self.items > LEAK_THAT_MATTERS * self.rows


def one_file_after_another(events: pl.DataFrame) -> pl.DataFrame:
    """For files that each count from their own start."""
    return events.with_columns(order=pl.col("order") + pl.col(SOURCE).cast(pl.Int64) * 2**40)
