"""Finished work on disk, so that an audit resumes and does again only what has changed."""

from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import polars as pl

import beadtrace
from beadtrace.auditing.running.workspace import Job
from beadtrace.auditing.tables import Tables
from beadtrace.files import OutputFolder, writing_to

# The libraries whose versions may move a result.
LIBRARIES = ("chardet", "dateparser", "fastexcel", "lightgbm", "numba", "numpy", "polars", "scipy")


class ResultCache:
    """A folder that stores each workspace's finished tables, so that an audit can reuse them.

    Each file is named by a digest of everything that the workspace's result depends on.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, job: Job) -> Tables | None:
        """Return the stored tables of a workspace's job, or None if they are absent or damaged."""
        try:
            with ZipFile(self._path(job)) as stored:
                return {name: pl.read_ipc_stream(stored.read(name)) for name in stored.namelist()}
        except (OSError, BadZipFile):
            return None  # It is absent, or its checksums show damage, so it is fitted again.

    def put(self, job: Job, tables: Tables) -> None:
        """Store the tables that a workspace's job produced, for a later audit to reuse.

        They are written as Arrow streams, which take a tenth of Parquet's time on small tables.
        """
        with ZipFile(whole := BytesIO(), "w") as stored:
            for name, table in tables.items():
                packing: Any = "lz4" if table.height > 100 else "uncompressed"
                stored.writestr(name, table.write_ipc_stream(None, compression=packing).getvalue())
        with writing_to(self.folder):
            self._path(job).write_bytes(whole.getvalue())

    def keep_only(self, jobs: Iterable[Job]) -> None:
        """Delete every stored result except those of these jobs."""
        for stale in set(self.folder.glob("[!.]*.*")) - set(map(self._path, jobs)):
            stale.unlink()

    def is_current(self, output: OutputFolder, inputs: str) -> bool:
        """Return whether the folder holds, untouched, the audit of the inputs with this digest."""
        return self._marker(output, inputs).exists()

    def mark_current(self, output: OutputFolder, inputs: str) -> None:
        """Record that the folder now holds the audit of the inputs with this digest."""
        for stale in self.folder.glob("*.current"):
            stale.unlink()
        self._marker(output, inputs).touch()

    def _marker(self, output: OutputFolder, inputs: str) -> Path:
        files = {file: file.stat() for name in output.names for file in output.path.glob(name)}
        states = sorted((file.name, s.st_size, s.st_mtime_ns) for file, s in files.items())
        return self.folder / f"{digest_of(inputs, states)}.current"

    def _path(self, job: Job) -> Path:
        given = job.bkt_params, job.remap, job.content, job.settings, job.typical_error, job.done
        return self.folder / f"{digest_of(job.piece.name, job.piece.digest, *given)}.zip"


def digest_of(*inputs: object) -> str:
    """Return a digest of some tables and plain values, and of the software that works on them."""
    plain = [(i.columns, i.rows()) if isinstance(i, pl.DataFrame) else i for i in inputs]
    return sha256(repr((_software(), plain)).encode()).hexdigest()[:32]


@cache
def _software() -> list[str]:
    return [source_digest(), *map(version, LIBRARIES)]


@cache
def source_digest() -> str:
    """Return a digest of the audit's source, since two checkouts can share a version number."""
    digest = sha256(beadtrace.__version__.encode())
    package = Path(beadtrace.__file__).parent
    layers = ("logs", "models", "evaluation", "auditing", "pages")
    sources = [*package.glob("*.py"), *(f for n in layers for f in (package / n).rglob("[!.]*"))]
    for source in sorted(sources, key=Path.as_posix):
        if source.suffix in (".py", ".html", ".css", ".js"):
            digest.update(source.read_text(encoding="utf-8").encode())
    return digest.hexdigest()
