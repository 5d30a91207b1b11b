"""A log of any size as batches of whole workspaces, each small enough to hold in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

import polars as pl

from beadtrace.files import StrPath
from beadtrace.logs.events import Converter, Events
from beadtrace.logs.layout import Layout
from beadtrace.logs.pipeline import Reading, with_positions
from beadtrace.logs.settling import Ties, settle
from beadtrace.logs.shelf import Shelved, shelve
from beadtrace.logs.summary import Summary, Tally
from beadtrace.logs.tabular.flow import filled
from beadtrace.logs.tabular.opening import parquet_block
from beadtrace.logs.tabular.sheet import ROW

BATCH_ROWS = 500_000  # Small workspaces are handled together, up to this.
HELD_ROWS = 2_000_000  # Rows in memory before they go to disk.

_BUCKETS = 512
_ROWS_A_SEEK = 20_000  # Reading in place pays where stretches are this long on average.

Item = TypeVar("Item")


class Stretch(NamedTuple):
    """Consecutive rows of one Parquet file of the log."""

    file: int
    start: int
    length: int


@dataclass
class Batch:
    events: pl.DataFrame
    converted: Sequence[Events] = ()  # Where the batch is the first to see its rows.
    stored: Sequence[pl.DataFrame] = ()  # Those rows as their file has them.
    stretches: dict[str, list[Stretch]] = field(default_factory=dict)  # By workspace.


def survey(
    reading: Reading,
    scratch: StrPath,
    work: Callable[[pl.DataFrame, Batch], Item],
    in_place: bool = True,
) -> tuple[Summary, list[Item]]:
    """Call `work` on the attempts of each batch. It may be called again, to replace a result."""
    loaders = (in_place and _in_place(reading)) or _spilled(reading, scratch)

    def visit(load: Callable[[], Batch], ties: Ties | None = None) -> tuple[Tally, Item]:
        batch = load()
        for events in batch.converted if ties is None else ():
            reading.count(events)
        settled = settle(batch.events, reading.rule, ties.meaning if ties else None)
        return Tally.of(settled), work(settled.attempts, batch)

    results = []
    for load in loaders:
        results.append(visit(load))
        reading.progress("Checking workspaces", len(results), len(loaders))
    ties = sum((tally.ties for tally, _ in results), Ties())
    for index, (tally, _) in enumerate(results):
        if not tally.ties.settle_alike(ties):
            results[index] = visit(loaders[index], ties)
    return reading.summary([tally for tally, _ in results]), [item for _, item in results]


def _spilled(reading: Reading, scratch: StrPath) -> list[Callable[[], Batch]]:
    loads = filled(reading.events(), len, HELD_ROWS)
    first = next(loads)
    if reading.is_finished:
        return [partial(Batch, reading.joined(first))]

    numbers: dict[str, int] = {}
    buckets: dict[int, list[Shelved]] = defaultdict(list)
    sizes: dict[int, int] = defaultdict(int)
    for tables in chain([first], loads):
        table = reading.joined(tables)
        tables.clear()
        names = table["workspace"].unique(maintain_order=True)
        dealt = [numbers.setdefault(name, len(numbers)) % _BUCKETS for name in names]
        bucket = table["workspace"].replace_strict(names, dealt, return_dtype=pl.UInt16)
        for number, count in bucket.value_counts().iter_rows():
            sizes[number] += count
        for number, shelved in shelve(split(table, bucket), scratch).items():
            buckets[number].append(shelved)
        del table

    def load(group: list[int]) -> Batch:
        return Batch(reading.joined([part.load() for n in group for part in buckets[n]]))

    return [partial(load, group) for group in filled(sorted(sizes), sizes.__getitem__, BATCH_ROWS)]


def split(table: pl.DataFrame, keys: pl.Series) -> Iterator[tuple[Item, pl.DataFrame]]:
    """Each key's rows, in their order, made one key at a time."""
    runs = keys.rle().struct.unnest()
    if runs["value"].n_unique() == runs.height:
        start = 0
        for length, key in runs.iter_rows():
            yield key, table.slice(start, length)
            start += length
        return
    groups = keys.to_frame("key").with_row_index("at").group_by("key", maintain_order=True).all()
    table = table.rechunk()
    for key, at in zip(groups["key"], groups["at"], strict=True):
        yield key, table[at]


def _in_place(reading: Reading) -> list[Callable[[], Batch]] | None:
    """Batches read straight from Parquet files that keep each workspace's rows together."""
    layouts = reading.log.layouts
    if any(layout.sheet.scan is None or layout.order_source != "order" for layout in layouts):
        return None
    if reading.rule.actions or any(layout.mapping is not None for layout in layouts):
        return None
    stretches: dict[str, list[Stretch]] = defaultdict(list)
    count, rows = 0, 0
    for file, layout in enumerate(layouts):
        for name, start, length in _runs(layout):
            if name is None:
                return None
            count += _extend(stretches[name], Stretch(file, start, length))
            rows += length
            if count > 2 * len(stretches) + len(layouts) + rows / _ROWS_A_SEEK:
                return None
            reading.progress("Reading", file + reading.log.files[file].share_read, len(layouts))
    converters = [Converter(layout) for layout in layouts]

    def convert(stretch: Stretch) -> tuple[pl.DataFrame, Events]:
        layout = layouts[stretch.file]
        assert layout.sheet.scan is not None
        block = parquet_block(layout.sheet.scan, layout.sheet.name, layout.wanted, *stretch[1:])
        stored = block.drop(ROW).rename(lambda position: layout.sheet.header[int(position)])
        return stored, converters[stretch.file](block)

    def load(names: list[str]) -> Batch:
        joined: list[Stretch] = []
        for stretch in sorted(stretch for name in names for stretch in stretches[name]):
            _extend(joined, stretch)
        stored, converted = zip(*map(convert, joined), strict=True)
        tables = [with_positions(events.table, 0) for events in converted]
        return Batch(reading.joined(tables), converted, stored, {n: stretches[n] for n in names})

    for file in range(len(layouts)):
        reading.empty = reading.joined([with_positions(convert(Stretch(file, 0, 0))[1].table, 0)])
    groups = filled(stretches, lambda name: sum(s.length for s in stretches[name]), BATCH_ROWS)
    return [partial(load, names) for names in groups]


def _runs(layout: Layout) -> Iterator[tuple[str | None, int, int]]:
    """Each run of one workspace's rows. No name means that a row needs its place in the log."""
    converter, order = Converter(layout), layout.roles["order"]
    named_by = [layout.roles.get("workspace", order), *layout.levels.values()]
    start = 0
    for block in layout.sheet.blocks([order, *named_by]):
        if block[str(order)].has_nulls() or not block[str(order)].dtype.is_integer():
            yield None, start, 0
        for length, name in converter.workspaces(block).rle().struct.unnest().iter_rows():
            yield name, start, length
            start += length


def _extend(stretches: list[Stretch], more: Stretch) -> bool:
    """Add a stretch, joined to the last if they touch. True if it is a new one."""
    last = stretches[-1] if stretches else None
    if last and (last.file, last.start + last.length) == (more.file, more.start):
        stretches[-1] = last._replace(length=last.length + more.length)
        return False
    stretches.append(more)
    return True
