"""Batches of any log, by dealing its rows into scratch files."""

from collections import defaultdict
from functools import partial
from itertools import chain
from typing import NamedTuple

import polars as pl

from beadtrace.files import StrPath
from beadtrace.logs.batches.parts import (
    BATCH_ROWS,
    CHUNK_ROWS,
    Batch,
    Chunk,
    Part,
    Shelved,
    shelve,
    split,
)
from beadtrace.logs.pipeline import Reading
from beadtrace.logs.tabular.prefetch import grouped

HELD_ROWS = 1_500_000  # Rows in memory before they go to disk.

_BUCKETS = 512  # Workspaces beyond this many share a table in each scratch file.


class _Spill(NamedTuple):
    bucket: int
    part: Shelved
    rows: int


def spilled(reading: Reading, scratch: StrPath) -> list[Batch]:
    loads = grouped(reading.events(), len, HELD_ROWS)
    first = next(loads)
    if reading.is_finished:
        return [[partial(Chunk, reading.joined(first))]]

    numbers: dict[str, int] = {}
    buckets: dict[int, list[_Spill]] = defaultdict(list)
    for tables in chain([first], loads):
        table = reading.joined(tables)
        tables.clear()
        names = table["workspace"].unique(maintain_order=True)
        dealt = [numbers.setdefault(name, len(numbers)) % _BUCKETS for name in names]
        bucket = table["workspace"].replace_strict(names, dealt, return_dtype=pl.UInt16)
        sizes = dict(bucket.value_counts().iter_rows())
        for number, part in shelve(split(table, bucket), scratch).items():
            buckets[number].append(_Spill(number, part, sizes[number]))
        del table
    sole_owners = {n: name for name, n in numbers.items() if len(numbers) - _BUCKETS <= n}

    def load(spills: list[_Spill]) -> Chunk:
        rows = reading.joined([spill.part.load() for spill in spills])
        if not reading.is_uniform or any(spill.bucket not in sole_owners for spill in spills):
            return Chunk(rows)
        parts: dict[str, list[Part]] = defaultdict(list)
        for spill in spills:
            parts[sole_owners[spill.bucket]].append(spill.part)
        return Chunk(rows, parts)

    groups = grouped(buckets.values(), lambda spills: sum(s.rows for s in spills), BATCH_ROWS)
    return [
        [partial(load, some) for some in grouped(chain(*group), lambda s: s.rows, CHUNK_ROWS)]
        for group in groups
    ]
