"""Reading CSV and other delimited text. Polars parses it, or Python's `csv` where Polars cannot."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import median_high

import polars as pl

from beadtrace.errors import InputError
from beadtrace.logs.tabular import sheet as sheets
from beadtrace.logs.tabular.cells import excerpt
from beadtrace.logs.tabular.sheet import HEADER_SEARCH_ROWS, IsHeader, Sheet
from beadtrace.logs.tabular.sources import File, NotATableError
from beadtrace.parallel import prefetched

MAX_COLUMNS = 20_000
# In one block. A missing cell takes no room on disk, but does in memory.
MAX_MISSING_CELLS = 5_000_000
_MAX_LINES_IN_A_CELL = 1000


class _RowError(Exception):
    """A malformed row. Its arguments are the row's number within its block, and the cause."""


@dataclass(frozen=True)
class FirstRows:
    """The first rows of a delimited text file, split by one separator."""

    separator: str
    rows: list[list[str]]
    lines: list[int]  # The lines up to the end of each row.

    @classmethod
    def of(cls, text: str, separator: str, most: int = HEADER_SEARCH_ROWS) -> "FirstRows":
        top = cls(separator, [], [])
        reader = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for row in islice(reader, most):
                top.rows.append([cell.strip() for cell in row])
                top.lines.append(reader.line_num)
        return top

    @classmethod
    def likeliest(cls, text: str, is_header: IsHeader) -> "FirstRows":
        """Guess a text's separator, and return the `FirstRows` that it gives.

        The best separator gives a known header, or else the most rows of equal width.

        If the first row is a known header, only that row is split.
        """

        def fitness(top: FirstRows) -> tuple[int, int, int]:
            known = next((len(row) for row in top.rows if is_header(row)), 0)
            widths = [len(row) for row in top.rows if any(row)] or [0]
            return known, min(median_high(widths), 2), widths.count(median_high(widths))

        start = "".join(islice(io.StringIO(text, None), 10 * HEADER_SEARCH_ROWS))
        marks = "\t,;|" + " " * bool(re.match('"[^"]*" "', text))  # R's default is a space.
        for most in (1, HEADER_SEARCH_ROWS):
            best = max((cls.of(start, mark, most) for mark in marks), key=fitness)
            if fitness(best)[0]:
                break
        return best


def delimited_sheet(file: File, is_header: IsHeader) -> Sheet:
    """Open a CSV-like file as a sheet, finding its separator and skipping any title rows."""
    top = FirstRows.likeliest(file.text_head(), is_header)
    if not any(map(any, top.rows)):
        cause = "not a table" if file.head().strip() else "the file is empty"
        raise NotATableError(f"{file.name}: {cause}. Export it again, as CSV or as .xlsx.")
    above = sheets.header_row(top.rows, is_header)
    header = top.rows[above]
    below = [row for row in FirstRows.of(file.text_head(), top.separator).rows[above + 1 :] if row]
    # R starts each row with a name of its own, for which the header has no cell.
    row_names = {row[0] for row in below if len(row) == len(header) + 1 and row[-1]}
    header = [""] * (len(row_names) == len(below) > 0) + header
    return text_sheet(file, header, top.separator, top.lines[above])


def text_sheet(file: File, header: list[str], separator: str, skip: int = 0) -> Sheet:
    """Open a delimited file as a sheet with a given header and separator, after `skip` lines."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{file.name}: more columns than the limit of {MAX_COLUMNS:,}.")

    def body() -> Iterator[bytes]:
        to_skip, held = skip, b""
        for block in file.text():
            while to_skip and block:
                block, to_skip = block.partition(b"\n")[2], to_skip - 1
            if closed := _end_of_closed_quotes(held):
                yield held[:closed]
            held = held[closed:] + block
        start = held.rfind(b"\n", 0, len(held.rstrip())) + 1
        if any(map(sheets.is_closing_row, FirstRows.of(held[start:].decode(), separator, 1).rows)):
            held = held[:start]
            sheet.notes.add(sheets.CLOSING_ROW_NOTE)
        yield from filter(None, [held])

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        parse, row = partial(_parsed, separator, len(header), sorted(set(wanted))), skip + 1
        try:
            for table, is_ended in prefetched(parse, body()):
                table = sheets.numbered(table, row)
                row += table.height
                sheet.unended_row = None if is_ended else row - 1
                yield _without_header(table, header, wanted) if skip else table
        except _RowError as error:
            raise InputError(f"{file.name}, row {row + error.args[0]}: {error.args[1]}") from error

    sheet = Sheet(file.name, header, blocks, semicolons=separator == ";")
    return sheet


def _end_of_closed_quotes(block: bytes) -> int:
    """Return the offset of the last line boundary in a block of CSV that is outside quotes."""
    end, quotes = len(block), block.count(b'"') if b'"' in block else 0
    for _ in range(_MAX_LINES_IN_A_CELL):
        if quotes % 2 == 0:
            return end
        start = block.rfind(b"\n", 0, end - 1) + 1
        end, quotes = start, quotes - block.count(b'"', start, end)
    return len(block)  # A lone quote in some name, not an open cell.


def _without_header(table: pl.DataFrame, header: list[str], wanted: Sequence[int]) -> pl.DataFrame:
    """Drop rows that repeat the header, as happens where several files were concatenated."""
    last = max(wanted, default=0)
    if not (wanted and (table[str(last)] == header[last]).any()):
        return table
    alike = (pl.col(str(p)).eq_missing(header[p] or None) for p in wanted if p)
    return table.filter(~pl.all_horizontal(*alike, pl.col(str(last)).is_not_null()))


def _parsed(mark: str, width: int, wanted: list[int], block: bytes) -> tuple[pl.DataFrame, bool]:
    """Return a frame of a CSV block's wanted columns, and whether the block ends in a newline.

    A row with too many cells, or a last row that is cut short, raises `_RowError`.
    """
    if len(wanted) > 100 and block.count(b"\n") * len(wanted) > len(block) + MAX_MISSING_CELLS:
        cause = f"short lines lack more cells than the limit of {MAX_MISSING_CELLS:,}. Remove them."
        raise _RowError(0, cause)
    table = _cells(block, mark, width, [*wanted, width])
    extra = table.drop_in_place(str(width))
    for row in (extra.str.strip_chars() != "").arg_true().head(1) if extra.count() else ():
        cause = f"more cells than the header's {width}, such as {excerpt(extra[row])}."
        raise _RowError(row, f"{cause} Put quotes around any cell that holds {mark!r}.")
    last = block[block.rfind(b"\n") + 1 :]
    cells = last.count(mark.encode()) + 1
    if re.search(rb"[^\s\x1a]", last) and cells < width and last.count(b'"') % 2 == 0:
        cause = f"the file ends in the middle of this row, after {cells} of {width} cells"
        raise _RowError(table.height - 1, f"{cause}. Export it again, or delete the row.")
    return table, not last


def _cells(block: bytes, mark: str, width: int, columns: list[int]) -> pl.DataFrame:
    """Split a block of text into cells at `mark`, and return `columns` as a frame of text."""

    def split(text: bytes, quote: str | None) -> pl.DataFrame:
        return pl.read_csv(
            b"\n" * text.startswith(b"x") + text,  # Or Polars may take it for zlib.
            skip_lines=text.startswith(b"x"),
            has_header=False,
            separator=mark,
            quote_char=quote,
            schema={str(position): pl.String for position in range(width + 1)},
            columns=columns,
            truncate_ragged_lines=True,
            extra_columns="ignore",
            missing_columns="insert",
        )

    if b'"' not in block:
        return split(block, None)
    if mark == "\t" and width > 1 and _lines_are_rows(block, width):
        # DataShop quotes nothing, so only the quotes around a whole cell are not text.
        inside = pl.all().str.extract(r'^"((?:[^"]|"")*)"$').str.replace_all('""', '"')
        return split(block, None).with_columns(inside.fill_null(pl.all()))
    if f'{mark} "'.encode() not in block:
        with suppress(pl.exceptions.ComputeError):
            return split(block, '"')
    # Python's parser also takes a quote within a cell, and a space before a quoted one.
    text, plain, row = io.StringIO(block.decode(), ""), io.StringIO(), -1
    writer = csv.writer(plain, delimiter=mark)
    reader = csv.reader(text, delimiter=mark, skipinitialspace=True, strict=True)
    try:
        for row, cells in enumerate(reader):  # noqa: B007  The message needs it.
            writer.writerow(cells)
    except csv.Error as error:
        cause = "a quote is not closed where its cell ends. Close it, and double any inside a cell."
        raise _RowError(row + 1, cause) from error
    return split(plain.getvalue().encode(), '"')


def _lines_are_rows(block: bytes, width: int) -> bool:
    """Return whether the quotes in a block of TSV are plain text, and join no lines or cells."""
    lines = [line for line in block.split(b"\n") if b'"' in line]
    rows = [n for n in lines if n.rstrip().count(b"\t") < width <= n.count(b"\t") + 1]
    inner = (row[row.find(b"\t") : row.rfind(b"\t")] for row in rows)
    return len(rows) == len(lines) or any(cells.count(b'"') % 2 for cells in inner)
