"""A table of any origin, read a block of rows at a time."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

import polars as pl

from beadtrace.errors import InputError, Message
from beadtrace.logs.tabular.cells import Cells

ROW = "row"
HEADER_SEARCH_ROWS = 30
MAX_COLUMNS = 20_000
CLOSING_ROW_NOTE = "The last row closes the table, as a total does, and was left out."

IsHeader = Callable[[Sequence[str]], bool]


class NotATableError(InputError):
    """The file is something else. In a folder, that is no fault."""


@dataclass
class Sheet:
    """Names in a header may repeat, so a block names its columns by position, beside `ROW`."""

    name: str
    header: list[str]
    blocks: Callable[[Sequence[int]], Iterator[pl.DataFrame]]
    typed: bool = False  # From Parquet or a frame, where no spreadsheet can have had a hand.
    semicolons: bool = False
    unended_row: int | None = None  # The last row, if it has no line end.
    unit: str = "row"
    scan: pl.LazyFrame | None = None  # Set where any rows can be read from the file itself.
    notes: set[Message] = field(default_factory=set)

    def find(self, *names: str) -> int | None:
        """The position of the first of these names in the header, spelled exactly or loosely."""
        for name in names:
            if name in self.header:
                return self.header.index(name)
            if loose_key(name) and loose_key(name) in self._keys:
                return self._keys.index(loose_key(name))
        return None

    @cached_property
    def _keys(self) -> list[str]:
        return list(map(loose_key, self.header))

    def cells(self, block: pl.DataFrame, position: int) -> Cells:
        values, column = block[str(position)], self.header[position]
        unended = self.unended_row if position == len(self.header) - 1 else None
        style = self.typed, self.semicolons, unended
        return Cells(values, block[ROW], self.name, column, self.unit, *style)

    def column(self, position: int) -> Iterator[Cells]:
        return (self.cells(block, position) for block in self.blocks([position]))


@lru_cache(maxsize=4096)
def header_key(name: str) -> str:
    """One spelling for `Design Pattern`, `design_pattern` and `DESIGN-PATTERN `."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).lower()).strip("_")


def loose_key(name: str) -> str:
    """Also one spelling for `studentId` and `Student Id`."""
    return header_key(name).replace("_", "")


def is_closing_row(cells: Sequence[str]) -> bool:
    """A row of totals, which leaves the names blank, or the end of a Markdown block."""
    first, *rest = [cell.strip() for cell in cells] or [""]
    return first == "```" or (first.lower().rstrip(":") in ("total", "totals") and "" in rest)


def numbered(block: pl.DataFrame, first_row: int) -> pl.DataFrame:
    rows = pl.int_range(first_row, first_row + block.height, eager=True)
    return block.with_columns(rows.alias(ROW))


def by_position(table: pl.DataFrame, header: Sequence[str], wanted: Sequence[int]) -> pl.DataFrame:
    """A block from a table that has `ROW` and the header's names."""
    return pl.DataFrame({ROW: table[ROW], **{str(p): table[header[p]] for p in wanted}})


def sheet_of_rows(
    name: str, header: list[str], rows: Callable[[], Iterator[Sequence[Any]]], a_block: int
) -> Sheet:
    """`rows` gives each row's number and then its cells, as text."""

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        every, schema = rows(), {ROW: pl.Int64, **dict.fromkeys(header, pl.String)}
        while some := list(islice(every, a_block)):
            yield by_position(pl.DataFrame(some, schema, orient="row"), header, wanted)

    return Sheet(name, header, blocks)


def header_row(rows: Sequence[Sequence[str]], is_header: IsHeader) -> int:
    """The first row that is a known header, or else the first too full to be a title."""
    for index, row in enumerate(rows):
        if is_header(row):
            return index
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    return next((i for i, count in enumerate(filled) if 2 * count > max(filled)), 0)
