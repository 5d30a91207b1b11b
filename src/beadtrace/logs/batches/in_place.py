"""Batches read straight from Parquet files that keep each workspace's rows together."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import polars as pl

from beadtrace.logs.batches.parts import (
    BATCH_ROWS,
    CHUNK_ROWS,
    Batch,
    Chunk,
    Part,
    Stretch,
    extend,
    runs,
    stamp_of,
)
from beadtrace.logs.events import Converter
from beadtrace.logs.layout import Layout
from beadtrace.logs.order import OrderSource
from beadtrace.logs.pipeline import Reading
from beadtrace.logs.tabular.opening import parquet_block
from beadtrace.logs.tabular.prefetch import grouped

_ROWS_A_SEEK = 20_000  # Reading in place pays where stretches are this long on average.


def in_place(reading: Reading) -> list[Batch] | None:
    """None where the log is of another kind."""
    layouts = reading.log.layouts
    if reading.rule.actions or reading.rule.is_mixed or not all(map(_is_seekable, layouts)):
        return None
    paths = [file.path.absolute() for file in reading.log.files if file.path]
    converters = dict(zip(paths, map(Converter, layouts), strict=True))
    wholes = [Stretch(path, stamp_of(path), 0, 0) for path in paths]
    stretches = _stretches_by_workspace(reading, wholes)
    if stretches is None:
        return None

    def load(stretch: Stretch) -> Chunk:
        convert = converters[stretch.path]
        sheet = convert.layout.sheet
        assert sheet.scan is not None
        block = parquet_block(sheet.scan, sheet.name, convert.layout.wanted, *stretch[2:])
        events = convert(block)
        rows = reading.joined([reading.placed(events.table, ranks[stretch.path], stretch.start)])
        stored = {sheet.header[at]: block[str(at)] for at in convert.layout.wanted}
        if not reading.is_uniform or not _is_as_stored(events.table, stored):
            return Chunk(rows, None, events.remarks)
        parts: dict[str, list[Part]] = defaultdict(list)
        for name, start, length in runs(rows["workspace"]):
            parts[name].append(stretch._replace(start=stretch.start + start, length=length))
        return Chunk(rows, parts, events.remarks)

    def batch(names: list[str]) -> Batch:
        joined: list[Stretch] = []
        own = (stretch for name in names for stretch in stretches[name])
        for stretch in sorted(own, key=lambda stretch: (ranks[stretch.path], stretch.start)):
            extend(joined, stretch)
        return [partial(load, cut) for stretch in joined for cut in _cut(stretch)]

    ranks = {path: rank for rank, path in enumerate(paths)}
    for whole in wholes:
        reading.meet(load(whole).rows)
    groups = grouped(stretches, lambda name: sum(s.length for s in stretches[name]), BATCH_ROWS)
    return list(map(batch, groups))


def _is_seekable(layout: Layout) -> bool:
    numbered = layout.order_source is OrderSource.COLUMN
    return layout.sheet.scan is not None and numbered and not layout.mappings


def _stretches_by_workspace(
    reading: Reading, wholes: list[Stretch]
) -> dict[str, list[Stretch]] | None:
    stretches: dict[str, list[Stretch]] = defaultdict(list)
    count, rows = 0, 0
    for number, (layout, whole) in enumerate(zip(reading.log.layouts, wholes, strict=True)):
        for name, start, length in _workspace_runs(layout):
            if name is None:
                return None
            count += extend(stretches[name], whole._replace(start=start, length=length))
            rows += length
            if count > 2 * len(stretches) + len(wholes) + rows / _ROWS_A_SEEK:
                return None
            reading.progress("Reading", number + reading.log.files[number].share_read, len(wholes))
    return stretches


def _workspace_runs(layout: Layout) -> Iterator[tuple[str | None, int, int]]:
    """No name means that a row needs its place in the log."""
    converter, order = Converter(layout), layout.roles["order"]
    named_by = [layout.roles.get("workspace", order), *layout.levels.values()]
    first = 0
    for block in layout.sheet.blocks([order, *named_by]):
        if block[str(order)].has_nulls() or not block[str(order)].dtype.is_integer():
            yield None, first, 0
        for name, start, length in runs(converter.workspaces(block)):
            yield name, first + start, length
        first += block.height


def _cut(stretch: Stretch) -> Iterator[Stretch]:
    end = stretch.start + stretch.length
    for start in range(stretch.start, end, CHUNK_ROWS):
        yield stretch._replace(start=start, length=min(CHUNK_ROWS, end - start))


def _is_as_stored(table: pl.DataFrame, stored: dict[str, pl.Series]) -> bool:
    shapes = {name: (len(column), column.dtype) for name, column in stored.items()}
    if any(shapes.get(column.name) != (len(column), column.dtype) for column in table):
        return False
    if stored["kcs"].has_nulls():
        return False
    # Polars compares lists twenty times more slowly than their contents.
    names, stored_names = (kcs.explode(empty_as_null=True) for kcs in (table["kcs"], stored["kcs"]))
    others = (column.equals(stored[column.name]) for column in table if column.name != "kcs")
    return names.equals(stored_names) and all(others)
