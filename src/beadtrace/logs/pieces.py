"""A log of any size as one piece per workspace, which any process can load."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from beadtrace.files import StrPath
from beadtrace.logs.batches.parts import Chunk, Part, Stretch, extend, shelve, split
from beadtrace.logs.batches.survey import survey
from beadtrace.logs.options import Options, ReadOptions
from beadtrace.logs.pipeline import Reading, without_positions
from beadtrace.logs.summary import Summary
from beadtrace.logs.tabular.sources import File, is_url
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
        return pl.concat(
            part.load(self.columns) if isinstance(part, Stretch) else without_positions(part.load())
            for part in self.parts
        )


@dataclass(frozen=True)
class Partitioned:
    summary: Summary
    digests: dict[str, str]  # The SHA-256 of each file named, or of a folder's files' digests.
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

    def pieces_of(chunks: Iterator[Chunk]) -> list[Piece]:
        parts: dict[str, list[Part]] = defaultdict(list)
        digests: dict[str, Any] = {}
        rows = Counter[str]()
        for chunk in chunks:
            attempts = without_positions(chunk.rows)
            workspaces = attempts["workspace"]
            # An order taken from the file counts other workspaces' rows too.
            hashes = _row_hashes(attempts if reading.rule.can_tie else attempts.drop("order"))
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
    summary, batches = survey(reading, scratch_folder, pieces_of, not is_url(scratch_folder))
    pieces = sorted((piece for batch in batches for piece in batch), key=lambda piece: piece.name)
    return Partitioned(summary, _input_digests(reading.log.stored), pieces)


def _row_hashes(table: pl.DataFrame) -> pl.Series:
    return table.with_columns(pl.selectors.categorical().cast(pl.String)).hash_rows(seed=1)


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
