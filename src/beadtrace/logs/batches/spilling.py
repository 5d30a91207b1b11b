"""Batches of any log, by dealing its rows into scratch files."""

from collections import defaultdict
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from beadtrace.files import StrPath
from beadtrace.logs.batches.dictionary import Dictionary
from beadtrace.logs.batches.parts import (
    BATCH_ROWS,
    CHUNK_ROWS,
    Batch,
    Chunk,
    Part,
    Shelved,
    load_all,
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

    dictionary = Dictionary()
    buckets: dict[int, list[_Spill]] = defaultdict(list)
    for tables in chain([first], loads):
        table = dictionary.encoded(reading.joined(tables))
        tables.clear()
        bucket = (table["workspace"] % _BUCKETS).cast(pl.UInt16)
        sizes = np.bincount(bucket.to_numpy())
        for number, part in shelve(split(table, bucket), scratch).items():
            buckets[number].append(_Spill(number, part, int(sizes[number])))
        del table
    names = shelve([(0, dictionary.names())], scratch)[0]
    workspaces = dictionary.names_in("workspace").to_list()
    sole_owners = {n: name for n, name in enumerate(workspaces) if len(workspaces) - _BUCKETS <= n}

    def load(spills: list[_Spill]) -> Chunk:
        stored = [spill.part._replace(dictionary=names) for spill in spills]
        rows = reading.joined(
            [load_all(stored)] if reading.is_uniform else [p.load() for p in stored]
        )
        if not reading.is_uniform or any(spill.bucket not in sole_owners for spill in spills):
            return Chunk(rows)
        parts: dict[str, list[Part]] = defaultdict(list)
        for spill, part in zip(spills, stored, strict=True):
            parts[sole_owners[spill.bucket]].append(part)
        return Chunk(rows, parts)

    groups = grouped(buckets.values(), lambda spills: sum(s.rows for s in spills), BATCH_ROWS)
    return [
        [partial(load, some) for some in grouped(chain(*group), lambda s: s.rows, CHUNK_ROWS)]
        for group in groups
    ]
