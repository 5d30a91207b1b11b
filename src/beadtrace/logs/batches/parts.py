"""Rows on disk that any process can load: in a scratch folder, or in the user's own Parquet."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import numpy as np
import polars as pl

from beadtrace.errors import InputError
from beadtrace.files import StrPath
from beadtrace.logs.batches.dictionary import decoded
from beadtrace.logs.events import Remarks
from beadtrace.logs.tabular.places import file_system, is_url, shown
from beadtrace.logs.tabular.prefetch import prefetched

CHUNK_ROWS = 2**19
BATCH_ROWS = 500_000  # Small workspaces are handled together, up to this.

Key = TypeVar("Key")


class Shelved(NamedTuple):
    """One of the many tables in a scratch file, on any fsspec file system."""

    place: str
    start: int
    end: int
    dictionary: "Shelved | None" = None  # Where the table holds codes in place of names.

    def load(self) -> pl.DataFrame:
        return load_all([self])

    def as_stored(self) -> pl.DataFrame:
        system, path = file_system(self.place)
        try:
            return pl.read_ipc_stream(system.cat_file(path, start=self.start, end=self.end))
        except OSError as error:
            raise InputError(
                f"{shown(self.place)}: cannot read this scratch file ({error.strerror or error}). "
                "Every machine must be able to reach the scratch folder."
            ) from error


def load_all(parts: Sequence[Shelved]) -> pl.DataFrame:
    """Parts that have the same columns and dictionary, as one table."""
    runs = groupby((part.as_stored() for part in parts), lambda table: table.dtypes)
    tables = [pl.concat(run, rechunk=True) for _, run in runs]
    names = _names(parts[0].dictionary) if parts[0].dictionary else {}
    return pl.concat(decoded(table, names) for table in tables)


@lru_cache(maxsize=1)
def _names(dictionary: Shelved) -> dict[str, pl.Series]:
    return {column.name: column[0] for column in dictionary.as_stored()}


class Stretch(NamedTuple):
    """Consecutive rows of a Parquet file of the log."""

    path: Path
    stamp: tuple[int, int] | None
    start: int
    length: int

    def load(self, columns: Sequence[str]) -> pl.DataFrame:
        if stamp_of(self.path) != self.stamp:
            raise InputError(
                f"{self.path}: changed or out of reach since it was first read. Run the command "
                "again, with the file where every machine can read it."
            )
        scan = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
        named = (pl.selectors.by_name(column).as_expr() for column in columns)
        return scan.slice(self.start, self.length).select(named).collect()


Part = Shelved | Stretch


class Chunk(NamedTuple):
    rows: pl.DataFrame
    parts: dict[str, list[Part]] | None = None  # By workspace, where disk holds exactly these rows.
    remarks: Remarks | None = None  # Where the chunk is the first to see its rows.


Batch = Sequence[Callable[[], Chunk]]
"""All the rows of some workspaces, each workspace's in the order of the input."""


def stamp_of(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None


def extend(parts: list[Any], more: Part) -> bool:
    """Add a part, joined to the last if they touch. True if it stands alone."""
    last = parts[-1] if parts else None
    if (
        isinstance(last, Stretch)
        and isinstance(more, Stretch)
        and (last.path, last.start + last.length) == (more.path, more.start)
    ):
        parts[-1] = last._replace(length=last.length + more.length)
        return False
    parts.append(more)
    return True


def shelve(tables: Iterable[tuple[Key, pl.DataFrame]], folder: StrPath) -> dict[Key, Shelved]:
    system, root = file_system(folder)
    name = f"{uuid4().hex}.rows"
    place = f"{str(folder).rstrip('/') if is_url(folder) else root}/{name}"
    shelved, start = {}, 0
    try:
        system.makedirs(root, exist_ok=True)
        with system.open(f"{root.rstrip('/')}/{name}", "wb") as file:
            for key, packed in prefetched(_packed, tables):
                file.write(packed)
                shelved[key] = Shelved(place, start, start + len(packed))
                start += len(packed)
    except OSError as error:
        raise InputError(
            f"{shown(folder)}: cannot write scratch files here ({error.strerror or error}). "
            "Choose a place that you can write to and that has free space."
        ) from error
    return shelved


def _packed(keyed: tuple[Key, pl.DataFrame]) -> tuple[Key, bytes]:
    # The newer layout of text would write all of the larger table that these rows came from.
    key, table = keyed
    has_text = pl.String in table.dtypes  # Codes are small enough as they are.
    packed = table.write_ipc_stream(
        None,
        compression="lz4" if has_text else "uncompressed",
        compat_level=pl.CompatLevel.oldest(),
    )
    return key, packed.getvalue()


def runs(keys: pl.Series) -> Iterator[tuple[Any, int, int]]:
    """Each run of one key, with its start and length."""
    start = 0
    for length, key in keys.rle().struct.unnest().iter_rows():
        yield key, start, length
        start += length


def split(table: pl.DataFrame, keys: pl.Series) -> Iterator[tuple[Any, pl.DataFrame]]:
    """Each key's rows, in their order, made one key at a time."""
    if not keys.head(1000).rle().struct["value"].is_duplicated().any():
        every = keys.rle().struct["value"]
        if every.n_unique() == len(every):
            yield from ((key, table.slice(start, length)) for key, start, length in runs(keys))
            return
    if keys.dtype == pl.UInt16:  # NumPy sorts these in one pass.
        at = np.argsort(keys.to_numpy(), kind="stable")
        yield from split(table.rechunk()[at], keys.gather(at))
        return
    groups = keys.to_frame("key").with_row_index("at").group_by("key", maintain_order=True).all()
    table = table.rechunk()
    for key, at in zip(groups["key"], groups["at"], strict=True):
        yield key, table[at]
