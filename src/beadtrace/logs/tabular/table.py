"""Reading small tables that people write by hand, such as parameters, rosters and ratings."""

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import polars as pl

from beadtrace.errors import InputError, Message
from beadtrace.logs.tabular.cells import Cells, listed, tidy
from beadtrace.logs.tabular.delimited import FirstRows
from beadtrace.logs.tabular.opening import PARQUET_MAGIC, as_frame, open_sheets
from beadtrace.logs.tabular.places import stored_files
from beadtrace.logs.tabular.sheet import ROW, IsHeader, Sheet, frame_sheet, header_key
from beadtrace.logs.tabular.sources import File, unzipped
from beadtrace.logs.tabular.spreadsheets import SPREADSHEET_MAGIC, grids

MAX_TABLE_CELLS = 20_000_000
_BYTES_A_CELL = 100


@dataclass(frozen=True)
class Table:
    """A small table of text with its file name and row numbers, so that errors can name a cell."""

    name: str
    rows: pl.DataFrame  # All text; null where blank.
    row_numbers: pl.Series

    def refuse(self, bad: pl.Series | pl.Expr, column: str, advice: Message) -> None:
        """Raise an `InputError` with the row and value of the first bad row, if there is one."""
        self.cells(column).refuse(self.rows.select(bad).to_series(), advice)

    def numbers(self, column: str, low: float = -inf, high: float = inf) -> pl.Series:
        """Parse a column as floats, with null where blank. A value out of bounds is refused."""
        numbers = self.cells(column).numbers()
        self.refuse(numbers < low, column, f"Write a number of at least {low:g}.")
        self.refuse(numbers > high, column, f"Write a number of at most {high:g}.")
        return numbers

    def cells(self, column: str) -> Cells:
        """Return one column as `Cells`, which know their file and row numbers."""
        return Cells(self.rows[column], self.row_numbers, self.name, column)


def read_table(
    source: Any,
    *,
    required: Sequence[str] = (),
    aliases: Mapping[str, Iterable[str]] | None = None,
    name: str | None = None,
) -> Table:
    """Read any small table or workbook as text, with the header in snake case.

    source: a path or URL, a file's bytes, or a Polars or pandas frame.
    required: the columns that it must have. They also show which row is the header.
    aliases: for some columns, the other names that they may have.
    name: what messages call bytes or a frame.

    Returns a `Table`, whose `rows` is a frame of trimmed text with null for blanks. A missing
    required column raises `InputError`.
    """
    others = {key: [header_key(alias) for alias in names] for key, names in (aliases or {}).items()}

    def renamed(header: Sequence[str]) -> list[str]:
        keys = [header_key(cell) for cell in header]
        for key, names in others.items():
            for found in [alias for alias in (key, *names) if alias in keys][:1]:
                keys[keys.index(found)] = key
        return keys

    def is_header(row: Sequence[str]) -> bool:
        return {*renamed(row)} >= {*required} if required else bool(others.keys() & renamed(row))

    sheet = open_table(source, is_header, name)
    keys = renamed(sheet.header)
    if missing := [column for column in required if column not in keys]:
        cause = f"{sheet.name}: no column named {listed(missing)}. Found {listed(sheet.header)}."
        raise InputError(f"{cause} The header row needs: {', '.join(required)}.")
    cells = text_cells(sheet)
    columns: dict[str, pl.Series] = {}
    for key, column in zip(keys, cells.drop(ROW), strict=True):
        if key and columns.setdefault(key, column) is not column and column.count():
            raise InputError(f"{sheet.name}: two columns are named {key!r}. Rename or remove one.")
    return Table(sheet.name, pl.DataFrame(columns), cells[ROW])


def read_cells(content: bytes, name: str, most_cells: int) -> list[list[list[str]]]:
    """Read an uploaded CSV or spreadsheet as nested lists of text: sheets, rows and cells.

    No row is treated as a header.

    name: what messages call the file.
    most_cells: the limit on its size. It also bounds the unpacked bytes, at 100 a cell.
    """
    file = _one_file(content, name, most_cells)
    if file.head().startswith(SPREADSHEET_MAGIC):
        tabs = grids(file).values()
        _check_cells(name, sum(grid.height * grid.width for grid in tabs), most_cells)
        return [[[(c or "").strip() for c in row] for row in grid.rows()] for grid in tabs]
    text = b"".join(file.text()).decode()
    separator = FirstRows.likeliest(text, lambda row: False).separator
    rows = FirstRows.of(text, separator, most_cells + 1).rows
    _check_cells(name, sum(len(row) or 1 for row in rows), most_cells)
    return [rows]


def read_text(path: os.PathLike[str]) -> str:
    """Read a small file as text, detecting its encoding and compression as for a table."""
    whole = b"".join(_one_file(path, None, MAX_TABLE_CELLS).text(2**30))
    return whole.decode().replace("\r\n", "\n")


def open_table(source: Any, is_header: IsHeader, name: str | None = None) -> Sheet:
    """Open a file or frame as one sheet.

    Of a workbook's tabs, it takes the first whose header `is_header` accepts, or else the first
    tab.
    """
    if (frame := as_frame(source)) is not None:
        return frame_sheet(frame, name or "the frame")
    sheets = open_sheets(_one_file(source, name, MAX_TABLE_CELLS), is_header)
    return next((sheet for sheet in sheets if is_header(sheet.header)), sheets[0])


def _one_file(source: Any, name: str | None, most_cells: int) -> File:
    """Return the single file that bytes, a path or a URL hold, unzipped and limited in size."""
    if isinstance(source, bytes):
        stored = [File(name or "the file", lambda: io.BytesIO(source), len(source))]
    elif isinstance(source, str | os.PathLike):
        stored = stored_files(source)
    else:
        raise InputError(f"Cannot read a {type(source).__name__} as a table. Give a path or frame.")
    bounded = (replace(file, most_bytes=most_cells * _BYTES_A_CELL) for file in stored)
    files = [member for file in bounded for member in unzipped(file)]
    if len(files) != 1:
        raise InputError(f"{name or source!s}: holds {len(files)} files. Give one table.")
    if isinstance(source, bytes) and files[0].head().startswith(PARQUET_MAGIC):
        # Bytes are a stranger's upload, and a damaged page would abort the whole process.
        raise InputError(f"{files[0].name}: save this table as .xlsx or as CSV.")
    return files[0]


def _check_cells(name: str, cells: int, most_cells: int) -> None:
    if cells > most_cells:
        raise InputError(f"{name}: over the limit of {most_cells:,} cells for such a table.")


def text_table(sheet: Sheet, columns: Mapping[str, Any]) -> pl.DataFrame:
    """Read some columns of a sheet as a frame of trimmed text, without the sheet's empty rows.

    columns: maps each name in the result to a position in the header.
    """
    return text_cells(sheet).select(**{name: str(at) for name, at in columns.items()})


def text_cells(sheet: Sheet, most_cells: int = MAX_TABLE_CELLS) -> pl.DataFrame:
    """Read a whole sheet into one frame of trimmed text, without its empty rows.

    It has the row numbers in `ROW`, and its other columns are named by position: "0", "1" and so
    on. More than `most_cells` cells raises `InputError`.
    """
    names = [str(position) for position in range(len(sheet.header))]
    blocks = [pl.DataFrame(schema={ROW: pl.Int64, **dict.fromkeys(names, pl.String)})]
    for block in sheet.blocks(range(len(names))) if names else ():
        _check_cells(sheet.name, int(block[ROW][-1:].sum()) * len(names), most_cells)
        block = block.select(ROW, *(tidy(block[name], not sheet.typed) for name in names))
        blocks.append(block.filter(pl.any_horizontal(pl.col(names).is_not_null())))
    return pl.concat(blocks)
