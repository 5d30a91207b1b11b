"""Files and frames as sheets. A file's kind is told by its first bytes, never by its name."""

import os
import re
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from beadtrace.errors import InputError
from beadtrace.logs.tabular.delimited import delimited_sheet
from beadtrace.logs.tabular.extent import check_extent
from beadtrace.logs.tabular.sheet import (
    CLOSING_ROW_NOTE,
    HEADER_SEARCH_ROWS,
    IsHeader,
    NotATableError,
    Sheet,
    header_row,
    is_closing_row,
    numbered,
)
from beadtrace.logs.tabular.sources import MIB, ZIP_MAGIC, File

BLOCK_ROWS = 2**19
MAX_SPREADSHEET = 256 * MIB

PARQUET_MAGIC = b"PAR1"
_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"


def open_sheets(file: File, head: bytes, is_header: IsHeader) -> list[Sheet]:
    """The file's one table, or each tab of a spreadsheet."""
    if not head.strip(b" \t\r\n\xef\xbb\xbf"):
        raise NotATableError(f"{file.name}: the file is empty. Export it again.")
    if head.startswith(PARQUET_MAGIC):
        return [_parquet_sheet(file)]
    if head.startswith((ZIP_MAGIC, _OLD_EXCEL_MAGIC)):
        return _spreadsheet_tabs(file, is_header)
    return [delimited_sheet(file, head, is_header)]


def as_frame(source: Any) -> pl.DataFrame | None:
    """A Polars or pandas frame as a Polars one; None for anything else."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source if isinstance(source, pl.DataFrame) else source.collect()
    if not (hasattr(source, "iloc") and hasattr(source, "columns")):
        return None
    columns = {}
    if any(name is not None and name not in source.columns for name in source.index.names):
        source = source.reset_index()
    for name, column in source.items():
        if str(name) in columns:
            raise InputError(f"The frame has two columns named {name!r}. Rename or drop one.")
        try:
            columns[str(name)] = pl.from_pandas(column)
        except (TypeError, ValueError, OverflowError):  # Mixed types.
            columns[str(name)] = pl.from_pandas(column.astype("string"))
    return pl.DataFrame(columns)


def frame_sheet(frame: pl.DataFrame, name: str = "the frame") -> Sheet:
    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        chosen = pl.DataFrame({str(position): frame.to_series(position) for position in wanted})
        for start in range(0, frame.height, BLOCK_ROWS):
            yield numbered(chosen.slice(start, BLOCK_ROWS), start)

    return Sheet(name, frame.columns, blocks, typed=True)


@contextmanager
def parsing(name: str, kind: str) -> Iterator[None]:
    """Binary readers fail in many ways on a damaged file, panics among them."""
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:
        cause = (str(error).splitlines() or [type(error).__name__])[0][:200]
        raise InputError(
            f"{name}: a truncated or damaged {kind} ({cause}). Export or download it again."
        ) from error


def parquet_block(
    scan: pl.LazyFrame, name: str, wanted: Sequence[int], start: int, length: int
) -> pl.DataFrame:
    with parsing(name, "Parquet file"):
        columns = (pl.nth(position).alias(str(position)) for position in sorted(set(wanted)))
        return numbered(scan.slice(start, length).select(columns).collect(), start + 1)


def _parquet_sheet(file: File) -> Sheet:
    with file.open() as raw:
        in_place = file.path if raw.read(4) == PARQUET_MAGIC else None
    path = in_place or _local_copy(file)
    with parsing(file.name, "Parquet file"):
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        header, height = scan.collect_schema().names(), scan.select(pl.len()).collect().item()
    file.check_expansion(height * len(header))
    # Spark and Arrow keep a column's value in the folder's name: workspace=a/part-0.parquet.
    folders = re.findall(r"([^/\\=]+)=([^/\\]*)(?=[/\\])", file.name) if file.in_folder else []
    constants = {key: pl.lit(unquote(value)) for key, value in folders if key not in header}
    scan = scan.with_columns(**constants)

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        for start in range(0, height, BLOCK_ROWS):
            file.share_read = start / height
            yield parquet_block(scan, file.name, wanted, start, BLOCK_ROWS)

    seekable = scan if in_place and not constants else None
    return Sheet(file.name, [*header, *constants], blocks, typed=True, scan=seekable)


def _local_copy(file: File) -> Path:
    """Parquet is read from its end, which a stream does not allow. The copy goes with `file`."""
    handle, name = tempfile.mkstemp(suffix=".parquet")
    weakref.finalize(file, Path(name).unlink, missing_ok=True)
    with os.fdopen(handle, "wb") as copy:
        copy.writelines(file.chunks())
    return Path(name)


def _spreadsheet_tabs(file: File, is_header: IsHeader) -> list[Sheet]:
    import fastexcel

    content = file.content(MAX_SPREADSHEET, "Save the sheet as CSV.")
    with parsing(file.name, "spreadsheet"):
        check_extent(file, content)
        book = fastexcel.read_excel(content)
        tabs = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in book.sheet_names
        ]
        grids = {t.name: pl.DataFrame(t) for t in tabs if t.visible == "visible" and t.height}
    if not grids:
        raise NotATableError(f"{file.name}: the spreadsheet is empty. Export it again.")
    return [
        _grid_sheet(grid, file.name + (f", sheet {tab!r}" if len(grids) > 1 else ""), is_header)
        for tab, grid in grids.items()
    ]


def _grid_sheet(grid: pl.DataFrame, name: str, is_header: IsHeader) -> Sheet:
    top = [[cell or "" for cell in row] for row in grid.head(HEADER_SEARCH_ROWS).rows()]
    above = header_row(top, is_header)
    body, notes = grid.slice(above + 1), set()
    if body.height and is_closing_row([cell or "" for cell in body.row(-1)]):
        body, notes = body.head(-1), {CLOSING_ROW_NOTE}

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        yield numbered(pl.DataFrame({str(p): body.to_series(p) for p in wanted}), above + 2)

    return Sheet(name, [cell.strip() for cell in top[above]], blocks, notes=notes)
