"""Writing files so that a failure loses nothing and users' text stays text."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from beadtrace.errors import InputError

if TYPE_CHECKING:
    import polars as pl

StrPath = str | os.PathLike[str]

# A spreadsheet runs a cell that starts like this. Apostrophes count so that quoting can be undone.
_FORMULA_START = r"'*[=+\-@\t\r]"


@contextmanager
def writing_to(path: StrPath) -> Iterator[None]:
    """Turn the system's refusal to write into a message that names the place."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: cannot write here ({error.strerror or error}). "
            "Choose a place that you can write to and that has free space."
        ) from error


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    target = Path(path)
    scratch = target.parent / f".{uuid4().hex[:12]}.{target.name}"
    try:
        with writing_to(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
    finally:
        with suppress(OSError):
            scratch.unlink()


def keep_inputs(inputs: Iterable[object], *outputs: Path | None) -> None:
    """Refuse to write over a file that is being read, or twice to one file."""
    taken = {Path(name).resolve() for name in inputs if isinstance(name, str | os.PathLike)}
    for output in filter(None, outputs):
        if output.resolve() in taken:
            raise InputError(f"{output}: this command already uses that file. Write to another.")
        taken.add(output.resolve())


def keep_others_files(folder: StrPath, names: Iterable[str], *, ours_if: str) -> None:
    """Refuse to write over files with everyday names, unless the same command made them.

    `ours_if` is a file that only this command writes, and writes first.
    """
    with writing_to(folder):
        there = [name for name in names if Path(folder, name).exists()]
        if there and not Path(folder, ours_if).exists():
            raise InputError(
                f"{Path(folder, there[0])}: this command would replace it, but did not write it. "
                "Choose another folder, or move the file."
            )


def quote_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before each text cell that a spreadsheet would run as a formula."""
    import polars as pl

    text = pl.col(pl.String)
    return table.with_columns(text.str.replace(f"^({_FORMULA_START})", "'$1"))


def unquote_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """Undo `quote_formulas`."""
    import polars as pl

    text = pl.col(pl.String)
    return table.with_columns(text.str.replace(f"^'({_FORMULA_START})", "$1"))


def write_csv(table: pl.DataFrame, path: StrPath) -> None:
    """Write a table for people to open in a spreadsheet."""
    with replacing(path) as scratch:
        quote_formulas(table).write_csv(scratch)
