"""Text tables: any separator, any line end, quoted or not."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median_high

import numpy as np
import polars as pl

from beadtrace.errors import InputError
from beadtrace.logs.tabular.cells import NOT_UTF8, excerpt
from beadtrace.logs.tabular.flow import ahead
from beadtrace.logs.tabular.sheet import (
    CLOSING_ROW_NOTE,
    HEADER_SEARCH_ROWS,
    MAX_COLUMNS,
    IsHeader,
    NotATableError,
    Sheet,
    header_row,
    is_closing_row,
    numbered,
)
from beadtrace.logs.tabular.sources import MIB, File

MAX_LINE = 16 * MIB
MAX_MISSING_CELLS = (
    5_000_000  # In one block. A missing cell takes no room on disk, but does in memory.
)
SEPARATORS = "\t,;|"

_MAX_LINES_IN_A_CELL = 1000


def first_lines(head: bytes) -> list[str]:
    text = head.decode("utf-8-sig", "replace")
    return re.split(r"\r\n|\r|\n", text, maxsplit=HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]


def decoded(block: bytes, file: str, first_row: int, lossy: bool = False) -> str:
    try:
        return block.decode(errors="replace" if lossy else "strict")
    except UnicodeDecodeError as error:
        row = first_row + block.count(b"\n", 0, error.start)
        raise InputError(f"{file}, row {row}: {NOT_UTF8}") from error


def whole_lines(file: File) -> Iterator[bytes]:
    """The file in blocks that end where a line does, and not inside quotes."""
    carried, old_mac = b"", None
    for chunk in file.chunks():
        if old_mac is None:
            chunk = chunk.removeprefix(codecs.BOM_UTF8)
            old_mac = re.match(rb"[^\r\n]*\r(?![\r\n])", chunk) is not None
        if old_mac:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = chunk.rfind(b"\n") + 1
        if len(carried) + (chunk.find(b"\n") if end else len(chunk)) > MAX_LINE:
            raise InputError(
                f"{file.name}: a line is longer than the limit of {MAX_LINE // MIB} MiB. "
                "Check that this is a text table with one row a line."
            )
        if not end:
            carried += chunk
            continue
        block = carried + chunk[:end]
        closed = _end_of_closed_quotes(block)
        carried = block[closed:] + chunk[end:]
        yield block[:closed]
    if carried:
        yield carried


def _end_of_closed_quotes(block: bytes) -> int:
    if b'"' not in block:
        return len(block)
    end, quotes = len(block), _counts(block, '"')[0]
    for _ in range(_MAX_LINES_IN_A_CELL):
        if quotes % 2 == 0:
            return end or len(block)
        start = block.rfind(b"\n", 0, end - 1) + 1
        end, quotes = start, quotes - block.count(b'"', start, end)
    return len(block)  # A lone quote in some name, not an open cell.


def _counts(block: bytes, characters: str) -> list[int]:
    """Several times faster than `bytes.count`, in steps that stay in the processor's cache."""
    codes, step = np.frombuffer(block, np.uint8), MIB // 4
    counts = [0] * len(characters)
    for start in range(0, len(codes), step):
        for index, code in enumerate(characters.encode()):
            counts[index] += int(np.count_nonzero(codes[start : start + step] == code))
    return counts


def _quotes_enclose_cells(block: bytes, separator: str) -> bool:
    codes = np.frombuffer(b"\n" + block + b"\n", np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    beside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
    edges = list(f'{separator}"\r\n'.encode())
    return len(quotes) % 2 == 0 and bool(np.isin(beside, edges, kind="table").all())


def delimited_sheet(file: File, head: bytes, is_header: IsHeader) -> Sheet:
    lines = first_lines(head)
    if "\0" in lines[0]:
        raise NotATableError(
            f"{file.name}: not UTF-8 text, Parquet or a spreadsheet. "
            "Save the table as CSV UTF-8 or as .xlsx."
        )
    if any(is_header(_split(lines[0], mark)) for mark in SEPARATORS):
        lines = lines[:1]
    split = {mark: [_split(line, mark) for line in lines] for mark in SEPARATORS}

    def fitness(mark: str) -> tuple[int, int, int]:
        known = next((len(row) for row in split[mark] if is_header(row)), 0)
        widths = [len(row) for row in split[mark] if any(row)] or [0]
        return known, min(median_high(widths), 2), widths.count(median_high(widths))

    separator = max(SEPARATORS, key=fitness)
    above = header_row(split[separator], is_header)
    header = [name.strip() for name in split[separator][above]]
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{file.name}: more columns than the limit of {MAX_COLUMNS:,}.")
    return text_sheet(file, header, separator, above + 1)


def _split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def text_sheet(file: File, header: list[str], separator: str, skip: int) -> Sheet:
    """The rows below the first `skip` lines."""

    def body() -> Iterator[bytes]:
        to_skip, held = skip, b""
        for block in whole_lines(file):
            while to_skip and block:
                block, to_skip = block.partition(b"\n")[2], to_skip - 1
            if held and block:
                yield held
            held = block or held
        start = held.rfind(b"\n", 0, len(held.rstrip())) + 1
        if is_closing_row(_split(held[start:].decode(errors="replace").strip("\r\n"), separator)):
            held = held[:start]
            sheet.notes.add(CLOSING_ROW_NOTE)
        if held:
            yield held

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        parser = _Parser(file.name, separator, len(header), sorted(set(wanted)), sheet.lossy)
        first_row = skip + 1
        for block, table in ahead(lambda block: (block, parser.quickly(block)), body()):
            if table is None:
                table = parser.line_by_line(block, first_row)
            parser.check_ending(block, first_row + table.height - 1)
            if not block.endswith(b"\n"):
                sheet.unended_row = first_row + table.height - 1
            yield numbered(table, first_row)
            first_row += table.height

    sheet = Sheet(file.name, header, blocks, semicolons=separator == ";")
    return sheet


@dataclass(frozen=True)
class _Parser:
    file: str
    separator: str
    width: int
    wanted: list[int]
    lossy: bool

    def quickly(self, block: bytes) -> pl.DataFrame | None:
        """None where Polars fails, or might be wrong without saying so."""
        lines, separators = _counts(block, "\n" + self.separator)
        if lines * len(self.wanted) > len(block) + MAX_MISSING_CELLS:
            raise InputError(
                f"{self.file}: its empty or short lines lack more cells than the limit of "
                f"{MAX_MISSING_CELLS:,}. Remove those lines."
            )
        quoted, tabs = b'"' in block, self.separator == "\t"
        try:
            table = (
                self._regular(block, separators, quoted)
                if tabs and not (quoted and self.width == 1)
                else None
            )
            # Between tabs, a quote may as well be part of the text.
            return self._irregular(block) if table is None and not (tabs and quoted) else table
        except (pl.exceptions.ComputeError, OSError):  # Polars takes a leading x^ for zlib's mark.
            return None

    def _read(self, block: bytes, wanted: list[int], quote: str | None) -> pl.DataFrame:
        return pl.read_csv(
            block,
            has_header=False,
            encoding="utf8-lossy" if self.lossy else "utf8",
            separator=self.separator,
            quote_char=quote,
            schema={str(position): pl.String for position in range(self.width + 1)},
            columns=wanted,
            truncate_ragged_lines=True,
            extra_columns="ignore",
            missing_columns="insert",
            raise_if_empty=False,
        )

    def _regular(self, block: bytes, separators: int, quoted: bool) -> pl.DataFrame | None:
        """Counting the tabs shows that none is inside a cell, without parsing unused columns."""
        table = self._read(block, self.wanted, quote=None)
        if separators != table.height * (self.width - 1):
            return None
        return _unquoted(table) if quoted else table

    def _irregular(self, block: bytes) -> pl.DataFrame | None:
        if b'"' in block and not _quotes_enclose_cells(block, self.separator):
            return None  # Polars would join rows across a stray quote.
        table = self._read(block, [*self.wanted, self.width], quote='"')
        overflow = table.drop_in_place(str(self.width))
        return None if (overflow.str.strip_chars() != "").any() else table

    def line_by_line(self, block: bytes, first_row: int) -> pl.DataFrame:
        text, rows, is_raw = decoded(block, self.file, first_row, self.lossy), [], False
        lines = io.StringIO(text, newline="")
        try:
            for row in csv.reader(
                lines, delimiter=self.separator, skipinitialspace=True, strict=True
            ):
                if any("\n" in cell and cell.count("\t") >= self.width - 1 > 0 for cell in row):
                    raise csv.Error("a quote swallows whole rows")
                rows.append(row)
        except csv.Error as error:
            if self.separator != "\t":
                raise InputError(
                    f"{self.file}, row {first_row + len(rows)}: a quote is not closed where its "
                    f"cell ends ({error}). Close it, and double any quote inside the cell."
                ) from error
            # DataShop quotes nothing, so a quote there is part of the text.
            rows = [line.split("\t") for line in text.removesuffix("\n").split("\n")]
            is_raw = True
        for number, row in enumerate(rows, first_row):
            if extra := [cell for cell in row[self.width :] if cell.strip()]:
                raise InputError(
                    f"{self.file}, row {number}: {len(row)} cells under a header of {self.width}, "
                    f"ending in {excerpt(extra[-1])}. Put quotes around any cell that holds "
                    f"{self.separator!r}."
                )
        columns = {
            str(p): [r[p] or None if p < len(r) else None for r in rows] for p in self.wanted
        }
        table = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
        return _unquoted(table) if is_raw else table

    def check_ending(self, block: bytes, row: int) -> None:
        """A last line that is short and has no line end was cut off."""
        last = block[block.rfind(b"\n") + 1 :].decode(errors="replace")
        cells = max(len(_split(last, self.separator)), last.count(self.separator) + 1)
        if last.strip(" \r\x1a") and cells < self.width and last.count('"') % 2 == 0:
            raise InputError(
                f"{self.file}, row {row}: the file ends in the middle of this row, after {cells} "
                f"of {self.width} cells, so it looks truncated. Export it again, or delete the row."
            )


def _unquoted(table: pl.DataFrame) -> pl.DataFrame:
    """Take the quotes from cells that are wholly and properly quoted."""

    def bare(column: pl.Series) -> pl.Series:
        cells = column.unique()
        quoted = cells.filter(cells.str.contains(r'^ *"([^"]|"")*"\s*$'))
        inner = quoted.str.strip_chars().str.slice(1).str.strip_suffix('"')
        return column.replace(quoted, inner.str.replace_all('""', '"', literal=True))

    return table.with_columns(bare(c) for c in table if c.str.contains('"', literal=True).any())
