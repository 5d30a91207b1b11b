"""Tables put aside in a scratch folder, many to a file, on any fsspec file system."""

import io
from collections.abc import Iterable
from typing import NamedTuple, TypeVar
from uuid import uuid4

import polars as pl

from beadtrace.errors import InputError
from beadtrace.files import StrPath
from beadtrace.logs.tabular.sources import file_system, is_url, shown

Key = TypeVar("Key")


class Shelved(NamedTuple):
    place: str
    start: int
    end: int

    def load(self) -> pl.DataFrame:
        system, path = file_system(self.place)
        try:
            return pl.read_parquet(system.cat_file(path, start=self.start, end=self.end))
        except OSError as error:
            raise InputError(
                f"{shown(self.place)}: cannot read this scratch file ({error.strerror or error}). "
                "Every machine must be able to reach the scratch folder."
            ) from error


def shelve(tables: Iterable[tuple[Key, pl.DataFrame]], folder: StrPath) -> dict[Key, Shelved]:
    system, root = file_system(folder)
    name = f"{uuid4().hex}.rows"
    place = f"{str(folder).rstrip('/') if is_url(folder) else root}/{name}"
    shelved, start = {}, 0
    try:
        system.makedirs(root, exist_ok=True)
        with system.open(f"{root.rstrip('/')}/{name}", "wb") as file:
            for key, table in tables:
                packed = io.BytesIO()
                table.write_parquet(packed, compression="lz4", statistics=False)
                file.write(packed.getvalue())
                shelved[key] = Shelved(place, start, start + packed.tell())
                start += packed.tell()
    except OSError as error:
        raise InputError(
            f"{shown(folder)}: cannot write scratch files here ({error.strerror or error}). "
            "Choose a place that you can write to and that has free space."
        ) from error
    return shelved
