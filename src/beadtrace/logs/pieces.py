"""A log of any size as one piece per workspace, which any process can load."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np
import polars as pl

from beadtrace.files import StrPath
from beadtrace.logs.batches.parts import (
    Chunk,
    Part,
    Shelved,
    Stretch,
    extend,
    load_all,
    shelve,
    split,
)
from beadtrace.logs.batches.survey import survey
from beadtrace.logs.detection import Log
from beadtrace.logs.options import Options, ReadOptions
from beadtrace.logs.order import OrderSource
from beadtrace.logs.pipeline import Reading, as_table
from beadtrace.logs.summary import Summary
from beadtrace.logs.tabular.places import is_url
from beadtrace.progress import Progress, silent


@dataclass(frozen=True)
class Piece:
    name: str
    rows: int
    digest: str  # Changes only if this workspace's rows do.
    columns: tuple[str, ...]
    parts: tuple[Part, ...]

    def load(self) -> pl.DataFrame:
        """The workspace's rows of what `read` would give."""
        tables = []
        for kind, parts in groupby(self.parts, type):
            if kind is Shelved:
                tables.append(as_table(load_all(cast("list[Shelved]", list(parts)))))
            else:
                tables += [cast("Stretch", part).load(self.columns) for part in parts]
        return pl.concat(tables)


@dataclass(frozen=True)
class Partitioned:
    summary: Summary
    digests: dict[str, str]  # The SHA-256 of the log and of each KC model file.
    pieces: list[Piece]


def partition(
    sources: Any,
    scratch_folder: StrPath,
    *,
    progress: Progress = silent,
    **options: Unpack[ReadOptions],
) -> Partitioned:
    """Split a log by workspace, holding little more than the largest in memory.

    Takes the options of `read`. The pieces last as long as the scratch folder does.
    """
    reading = Reading(sources, Options.of(options), progress)

    in_file_order = reading.rule.source is OrderSource.FILE

    def pieces_of(chunks: Iterator[Chunk]) -> list[Piece]:
        parts: dict[str, list[Part]] = defaultdict(list)
        digests: dict[str, Any] = {}
        rows = Counter[str]()
        for chunk in chunks:
            attempts = as_table(chunk.rows)
            workspaces = attempts["workspace"]
            # An order taken from the file counts other workspaces' rows too.
            hashes = _row_hashes(attempts.drop("order") if in_file_order else attempts)
            for name, own in split(hashes.to_frame(), workspaces):
                digest = digests.setdefault(name, hashlib.sha256(str(attempts.schema).encode()))
                digest.update(own.to_series().to_numpy().data)
                rows[name] += own.height
            stored = chunk.parts or {
                name: [part]
                for name, part in shelve(split(attempts, workspaces), scratch_folder).items()
            }
            for name, more in stored.items():
                for part in more:
                    extend(parts[name], part)
        return [
            Piece(name, rows[name], digest.hexdigest(), tuple(attempts.columns), tuple(parts[name]))
            for name, digest in digests.items()
        ]

    # Whoever needs a URL for the scratch folder cannot see this machine's files.
    in_place = not is_url(scratch_folder)
    files = [
        file
        for some in (*reading.log.stored.values(), *reading.log.kc_files.values())
        for file in some
    ]
    with ThreadPoolExecutor(1) as beside:
        try:
            hashing = {id(file): beside.submit(file.sha256) for file in files}
            summary, batches = survey(reading, scratch_folder, pieces_of, in_place)
            hashes = {key: digest.result() for key, digest in hashing.items()}
        finally:
            beside.shutdown(cancel_futures=True)
    pieces = sorted((piece for batch in batches for piece in batch), key=lambda piece: piece.name)
    return Partitioned(summary, _input_digests(reading.log, summary.students, hashes), pieces)


def _row_hashes(table: pl.DataFrame) -> pl.Series:
    """Polars hashes lists slowly, so only rows with several KCs are hashed as lists."""
    kcs = table["kcs"]
    lengths = kcs.list.len()
    if lengths.max() in (0, 1):
        tags = kcs.explode(empty_as_null=True).hash()
    else:
        several = (lengths > 1).arg_true()
        tags = kcs.list.first().hash().scatter(several, kcs.filter(lengths > 1).hash())
    names = (c.cast(pl.String) if c.dtype == pl.Categorical else c for c in table.drop("kcs"))
    hashes = tags.to_numpy(writable=True)
    for column in names:
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        is_number = column.dtype.is_integer() and not column.has_nulls()
        hashes += column.to_numpy().astype(np.uint64) if is_number else column.hash().to_numpy()
    return pl.Series(hashes)


def _input_digests(log: Log, students: int, hashes: dict[int, str]) -> dict[str, str]:
    """Keyed by what may be shared. A path can name a person, and so can one file of several."""
    logs = [file for files in log.stored.values() for file in files]
    named = {Path(place).name: files for place, files in log.kc_files.items()}
    if len(log.stored) == 1 and students > 1:
        (place,) = log.stored
        named = {Path(place).name or Path(place).absolute().name: logs} | named
    elif logs:
        named = {f"{len(logs):,} file{'s' * (len(logs) > 1)}": logs} | named
    each = {name: [hashes[id(file)] for file in files] for name, files in named.items()}
    return {
        name: found[0] if len(found) == 1 else hashlib.sha256("".join(found).encode()).hexdigest()
        for name, found in each.items()
    }
