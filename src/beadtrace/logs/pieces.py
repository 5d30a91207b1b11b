"""A log of any size as one piece per workspace, which any process can load."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from beadtrace.errors import InputError
from beadtrace.files import StrPath
from beadtrace.logs.batches import Batch, split, survey
from beadtrace.logs.pipeline import Reading, read_options, without_positions
from beadtrace.logs.shelf import Shelved, shelve
from beadtrace.logs.summary import Summary
from beadtrace.logs.tabular.sources import File, is_url
from beadtrace.progress import Progress, silent


class _InPlace(NamedTuple):
    """Rows of the user's own Parquet file that are already attempts."""

    path: Path
    stamp: tuple[int, int] | None
    columns: list[str]
    start: int
    length: int

    def load(self) -> pl.DataFrame:
        if _stamp(self.path) != self.stamp:
            raise InputError(
                f"{self.path}: changed or out of reach since it was first read. Run the command "
                "again, with the file where every machine can read it."
            )
        scan = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
        return scan.slice(self.start, self.length).select(map(_named, self.columns)).collect()


@dataclass(frozen=True)
class Piece:
    name: str
    rows: int
    digest: str  # Changes only if this workspace's rows do.
    parts: tuple[Shelved | _InPlace, ...]

    def load(self) -> pl.DataFrame:
        """The workspace's rows of what `read` would give."""
        return pl.concat(part.load() for part in self.parts)


@dataclass(frozen=True)
class Partitioned:
    summary: Summary
    digests: dict[str, str]  # The SHA-256 of each file named, or of a folder's files' digests.
    pieces: list[Piece]


def partition(
    sources: Any, scratch_folder: StrPath, *, progress: Progress = silent, **options: Any
) -> Partitioned:
    """Split a log by workspace, holding little more than the largest in memory.

    Takes the options of `read`. The pieces last as long as the scratch folder does.
    """
    reading = Reading(sources, read_options(**options), progress)
    paths = [file.path.absolute() for file in reading.log.files if file.path]
    stamps = (
        {path: _stamp(path) for path in paths}
        if reading.log.layouts[0].sheet.scan is not None
        else {}
    )

    def pieces_of(settled: pl.DataFrame, batch: Batch) -> list[Piece]:
        attempts = without_positions(settled)
        # An order taken from the file counts other workspaces' rows too.
        hashes = _row_hashes(attempts if reading.rule.can_tie else attempts.drop("order"))
        parts: dict[str, tuple[Shelved | _InPlace, ...]]
        if _is_as_stored(attempts, hashes, batch):
            parts = {
                name: tuple(
                    _InPlace(paths[file], stamps[paths[file]], attempts.columns, start, length)
                    for file, start, length in stretches
                )
                for name, stretches in batch.stretches.items()
            }
        else:
            tables: Iterator[tuple[str, pl.DataFrame]] = split(attempts, attempts["workspace"])
            parts = {name: (part,) for name, part in shelve(tables, scratch_folder).items()}
        digests = _digests(attempts, hashes)
        return [Piece(name, rows, digest, parts[name]) for name, rows, digest in digests]

    # Whoever needs a URL for the scratch folder cannot see this machine's files.
    summary, batches = survey(reading, scratch_folder, pieces_of, not is_url(scratch_folder))
    pieces = sorted((piece for batch in batches for piece in batch), key=lambda piece: piece.name)
    return Partitioned(summary, _input_digests(reading.log.stored), pieces)


def _named(column: str) -> pl.Expr:
    return pl.selectors.by_name(column).as_expr()


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None


def _is_as_stored(attempts: pl.DataFrame, hashes: pl.Series, batch: Batch) -> bool:
    if not batch.stored or sum(table.height for table in batch.stored) != attempts.height:
        return False
    if any(not attempts.schema.items() <= table.schema.items() for table in batch.stored):
        return False
    # Polars compares lists four times more slowly than it hashes them.
    return hashes.equals(pl.concat(_row_hashes(t[attempts.columns]) for t in batch.stored))


def _row_hashes(table: pl.DataFrame) -> pl.Series:
    return table.with_columns(pl.selectors.categorical().cast(pl.String)).hash_rows(seed=1)


def _digests(attempts: pl.DataFrame, hashes: pl.Series) -> Iterator[tuple[str, int, str]]:
    groups: Iterator[tuple[str, pl.DataFrame]] = split(hashes.to_frame(), attempts["workspace"])
    for name, rows in groups:
        digest = hashlib.sha256(str(attempts.schema).encode())
        digest.update(rows.to_series().to_numpy().data)
        yield name, rows.height, digest.hexdigest()


def _input_digests(stored: dict[str, list[File]]) -> dict[str, str]:
    """Keyed by bare name: a path can name a person, and so can the files in a folder."""
    digests: dict[str, str] = {}
    for place, files in stored.items():
        each = [file.sha256() for file in files]
        name = Path(place).name or Path(place).absolute().name
        name += f" ({len(digests) + 1})" if name in digests else ""
        digests[name] = (
            each[0] if len(each) == 1 else hashlib.sha256("".join(each).encode()).hexdigest()
        )
    return digests
