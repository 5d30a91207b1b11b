"""Text tables: the one place that parses CSV. Polars splits the cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from statistics import median_high

import polars as pl

from beadtrace.errors import InputError
from beadtrace.logs.tabular.cells import excerpt
from beadtrace.logs.tabular.prefetch import prefetched
from beadtrace.logs.tabular.quotes import (
    STRAY,
    RowError,
    count_bytes,
    end_of_closed_quotes,
    well_quoted,
)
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
from beadtrace.logs.tabular.sources import File

# In one block. A missing cell takes no room on disk, but does in memory.
MAX_MISSING_CELLS = 5_000_000
SEPARATORS = "\t,;|"


@dataclass(frozen=True)
class Top:
    """The first rows of a text table."""

    separator: str
    rows: list[list[str]]
    lines: list[int]  # The lines up to the end of each row.

    @classmethod
    def of(cls, text: str, separator: str, most: int = HEADER_SEARCH_ROWS) -> "Top":
        top = cls(separator, [], [])
        reader = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for row in islice(reader, most):
                top.rows.append([cell.strip() for cell in row])
                top.lines.append(reader.line_num)
        return top

    @classmethod
    def likeliest(cls, text: str, is_header: IsHeader) -> "Top":
        """By the separator that gives a known header, or else the most even rows."""

        def fitness(top: Top) -> tuple[int, int, int]:
            known = next((len(row) for row in top.rows if is_header(row)), 0)
            widths = [len(row) for row in top.rows if any(row)] or [0]
            return known, min(median_high(widths), 2), widths.count(median_high(widths))

        start = "".join(islice(io.StringIO(text, None), 10 * HEADER_SEARCH_ROWS))
        for most in (1, HEADER_SEARCH_ROWS):
            best = max((cls.of(start, mark, most) for mark in SEPARATORS), key=fitness)
            if fitness(best)[0]:
                break
        return best


def delimited_sheet(file: File, is_header: IsHeader) -> Sheet:
    text = file.text_head()
    if not text.strip():
        raise NotATableError(f"{file.name}: the file is empty. Export it again.")
    if "\0" in text[:100]:
        # A folder may hold pictures and the like, but text in UTF-16 may be part of the log.
        is_wide_text = text[2:100].replace("\0", "").replace("\t", "")[:4].isprintable()
        raise (InputError if is_wide_text and "\0\0" not in text else NotATableError)(
            file.not_text()
        )
    if re.match(r'\s*(\[\s*[\[{]|\{\s*")', text):
        raise NotATableError(
            f"{file.name}: this JSON holds no xAPI statements, which have an actor, a verb and "
            "an object. Save any other log as a table."
        )
    top = Top.likeliest(text, is_header)
    if not top.rows:
        raise NotATableError(f"{file.name}: no header row was found. Save the table as CSV.")
    above = header_row(top.rows, is_header)
    return text_sheet(file, top.rows[above], top.separator, top.lines[above])


def text_sheet(file: File, header: list[str], separator: str, skip: int = 0) -> Sheet:
    """The rows below the first `skip` lines."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{file.name}: more columns than the limit of {MAX_COLUMNS:,}.")

    def body() -> Iterator[bytes]:
        to_skip, held = skip, b""
        for block in file.text():
            while to_skip and block:
                block, to_skip = block.partition(b"\n")[2], to_skip - 1
            if closed := end_of_closed_quotes(held):
                yield held[:closed]
            held = held[closed:] + block
        start = held.rfind(b"\n", 0, len(held.rstrip())) + 1
        if any(map(is_closing_row, Top.of(held[start:].decode(), separator, 1).rows)):
            held = held[:start]
            sheet.notes.add(CLOSING_ROW_NOTE)
        if held:
            yield held

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        parser, row = _Parser(file.name, separator, len(header), sorted(set(wanted))), skip + 1
        try:
            for table, is_ended in prefetched(parser.parse, body()):
                table = numbered(table, row)
                row += table.height
                sheet.unended_row = None if is_ended else row - 1
                yield _without_header(table, header, parser.wanted) if skip else table
        except RowError as error:
            raise InputError(f"{file.name}, row {row + error.row}: {error.cause}") from error

    sheet = Sheet(file.name, header, blocks, semicolons=separator == ";")
    return sheet


def _without_header(table: pl.DataFrame, header: list[str], wanted: list[int]) -> pl.DataFrame:
    """Files that were joined end to end repeat it. The first cell may have a byte-order mark."""
    for position in wanted[-1:]:
        if (table[str(position)] == header[position]).any():
            alike = (pl.col(str(p)).eq_missing(header[p] or None) for p in wanted if p)
            return table.filter(~pl.all_horizontal(*alike, pl.col(str(position)).is_not_null()))
    return table


@dataclass(frozen=True)
class _Parser:
    file: str
    separator: str
    width: int
    wanted: list[int]

    def parse(self, block: bytes) -> tuple[pl.DataFrame, bool]:
        """The wanted cells of some whole rows, and whether the last has a line end."""
        if len(self.wanted) * len(block) > len(block) + MAX_MISSING_CELLS:
            self._check_size(block)
        quoted = well_quoted(block, self.separator, self.width) if b'"' in block else block
        table = pl.read_csv(
            b"\n" + quoted if quoted.startswith(b"x") else quoted,  # Or it may be taken for zlib.
            skip_lines=quoted.startswith(b"x"),
            has_header=False,
            separator=self.separator,
            quote_char='"' if b'"' in quoted else None,
            schema={str(position): pl.String for position in range(self.width + 1)},
            columns=[*self.wanted, self.width],
            truncate_ragged_lines=True,
            extra_columns="ignore",
            missing_columns="insert",
        )
        self._check_overflow(table.drop_in_place(str(self.width)))
        if not block.endswith(b"\n"):
            self._check_ending(block, table.height - 1)
        if quoted is not block and STRAY.encode() in quoted:
            table = table.with_columns(pl.all().str.replace_all(STRAY, '"', literal=True))
        return table, block.endswith(b"\n")

    def _check_size(self, block: bytes) -> None:
        if count_bytes(block, "\n") * len(self.wanted) > len(block) + MAX_MISSING_CELLS:
            raise InputError(
                f"{self.file}: its empty or short lines lack more cells than the limit of "
                f"{MAX_MISSING_CELLS:,}. Remove those lines."
            )

    def _check_overflow(self, extra: pl.Series) -> None:
        if extra.null_count() < len(extra) and len(
            at := (extra.str.strip_chars() != "").arg_true()
        ):
            raise RowError(
                at[0],
                f"more cells than the header's {self.width}, such as {excerpt(extra[at[0]])}. "
                f"Put quotes around any cell that holds {self.separator!r}.",
            )

    def _check_ending(self, block: bytes, row: int) -> None:
        """A last line that is short and has no line end was cut off."""
        last = block[block.rfind(b"\n") + 1 :]
        cells = last.count(self.separator.encode()) + 1
        if re.search(rb"[^\s\x1a]", last) and cells < self.width and last.count(b'"') % 2 == 0:
            raise RowError(
                row,
                f"the file ends in the middle of this row, after {cells} of {self.width} cells, "
                "so it looks truncated. Export it again, or delete the row.",
            )
