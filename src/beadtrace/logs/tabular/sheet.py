"""The `Sheet` class: a table from any kind of file, which is read a block of rows at a time."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

import polars as pl

from beadtrace.errors import Message
from beadtrace.logs.tabular.cells import Cells

ROW = "row"
BLOCK_ROWS = 2**19
HEADER_SEARCH_ROWS = 30
CLOSING_ROW_NOTE = "The last row closes the table, as a total does, and was left out."

IsHeader = Callable[[Sequence[str]], bool]
Rows = Callable[[], Iterator[Sequence[Any]]]


@dataclass
class Sheet:
    """A table from a file or frame: its header, and a function that reads its rows in blocks.

    `blocks` takes the positions of the columns to read. Names in a header may repeat, so a block
    names its columns by those positions, beside `ROW`.
    """

    name: str
    header: list[str]
    blocks: Callable[[Sequence[int]], Iterator[pl.DataFrame]]
    typed: bool = False  # From Parquet or a frame, where no spreadsheet can have had a hand.
    semicolons: bool = False
    unended_row: int | None = None  # The last row, if it has no line end.
    unit: str = "row"
    notes: set[Message] = field(default_factory=set)
    # For a column that a format made, the file's own columns that it was made from.
    origins: dict[str, str] = field(default_factory=dict)

    def find(self, *names: str) -> int | None:
        """Return the position of the first of these names that the header has, or None.

        Case, spacing and punctuation are ignored.
        """
        for name in names:
            if name in self.header:
                return self.header.index(name)
            if loose_key(name) and loose_key(name) in self._keys:
                return self._keys.index(loose_key(name))
        return None

    def positions(self, names: Iterable[str]) -> dict[str, int]:
        """Map each of these column names that the header has to its position."""
        return {name: at for name in names if (at := self.find(name)) is not None}

    @cached_property
    def _keys(self) -> list[str]:
        return list(map(loose_key, self.header))

    def cells(self, block: pl.DataFrame, position: int) -> Cells:
        """Return one column of a block as `Cells`, which know their file and row numbers."""
        values, column = block[str(position)], self.header[position]
        unended = self.unended_row if position == len(self.header) - 1 else None
        style = self.typed, self.semicolons, unended
        return Cells(values, block[ROW], self.name, column, self.unit, *style)

    def column(self, position: int) -> Iterator[Cells]:
        """Yield the whole of one column, a block at a time."""
        return (self.cells(block, position) for block in self.blocks([position]))


@lru_cache(maxsize=4096)
def header_key(name: str) -> str:
    """Normalise a column name to snake case: `Design Pattern` becomes `design_pattern`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).lower()).strip("_")


def loose_key(name: str) -> str:
    """Reduce a column name to lower-case letters and digits, so `studentId` equals `Student Id`."""
    return header_key(name).replace("_", "")


def is_closing_row(cells: Sequence[str]) -> bool:
    """Return whether a table's last row holds totals, or is the fence after a Markdown block."""
    first, *rest = [cell.strip() for cell in cells] or [""]
    return first == "```" or (first.lower().rstrip(":") in ("total", "totals") and "" in rest)


def numbered(block: pl.DataFrame, first_row: int) -> pl.DataFrame:
    """Add a column of row numbers to a block, counting from `first_row`."""
    return block.with_columns((pl.int_range(pl.len()) + first_row).alias(ROW))


def by_position(table: pl.DataFrame, header: Sequence[str], wanted: Sequence[int]) -> pl.DataFrame:
    """Return a table's `ROW` and the columns at the `wanted` positions of `header`.

    Each of those is renamed to its position.
    """
    return pl.DataFrame({ROW: table[ROW], **{str(p): table[header[p]] for p in wanted}})


def frame_sheet(frame: pl.DataFrame, name: str = "the frame", first_row: int = 0) -> Sheet:
    """Wrap a Polars frame as a `Sheet`, with its rows numbered from `first_row`."""

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        chosen = pl.DataFrame({str(position): frame.to_series(position) for position in wanted})
        for start in range(0, frame.height, BLOCK_ROWS):
            yield numbered(chosen.slice(start, BLOCK_ROWS), first_row + start)

    return Sheet(name, frame.columns, blocks, typed=True)


def sheet_of_rows(name: str, header: list[str], rows: Rows, **style: Any) -> Sheet:
    """Make a sheet from a function that yields rows, each as its number followed by text cells."""

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        every, schema = rows(), {ROW: pl.Int64, **{str(p): pl.String for p in range(len(header))}}
        while some := list(islice(every, 5000)):
            yield pl.DataFrame(some, schema, orient="row").select(ROW, *map(str, set(wanted)))

    return Sheet(name, header, blocks, **style)


def header_row(rows: Sequence[Sequence[str]], is_header: IsHeader) -> int:
    """Return the index of the header among a table's first rows.

    It is the first row that `is_header` accepts or, failing that, the first that is mostly filled.
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    full = next((i for i, count in enumerate(filled) if 2 * count > max(filled)), 0)
    return next((index for index, row in enumerate(rows) if is_header(row)), full)
