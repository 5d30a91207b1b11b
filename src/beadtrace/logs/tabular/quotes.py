"""Telling quotes that enclose a cell from quotes that are part of its text.

DataShop quotes nothing, so 2" and "open are plain names there. Polars would join rows across them.
"""

import re

import numpy as np
from numpy.typing import NDArray

STRAY = "\0"  # Stands for a quote that is text, until the cells have been split.

_STEP = 2**17
_MAX_LINES_IN_A_CELL = 1000
_QUOTE, _NEWLINE, _RETURN = b'"\n\r'


class RowError(Exception):
    """A fault in a row, counted from the start of its block."""

    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def count_bytes(block: bytes, character: str) -> int:
    """Several times faster than `bytes.count`, in steps that stay in the processor's cache."""
    codes, starts = np.frombuffer(block, np.uint8), range(0, len(block), _STEP)
    return sum(int(np.count_nonzero(codes[at : at + _STEP] == ord(character))) for at in starts)


def _places(codes: NDArray[np.uint8], code: int) -> NDArray[np.intp]:
    starts = range(0, len(codes), _STEP)
    return np.concatenate([np.flatnonzero(codes[at : at + _STEP] == code) + at for at in starts])


def end_of_closed_quotes(block: bytes) -> int:
    """Where to cut whole lines so that no cell is cut."""
    if b'"' not in block:
        return len(block)
    end, quotes = len(block), count_bytes(block, '"')
    for _ in range(_MAX_LINES_IN_A_CELL):
        if quotes % 2 == 0:
            return end
        start = block.rfind(b"\n", 0, end - 1) + 1
        end, quotes = start, quotes - block.count(b'"', start, end)
    return len(block)  # A lone quote in some name, not an open cell.


def well_quoted(block: bytes, separator: str, width: int) -> bytes:
    """The block with each quote that encloses no cell replaced by `STRAY`."""
    mark = separator.encode()
    if _is_plainly_quoted(block, mark, width):
        return block
    quoted_cell = re.compile(rb'"(?:[^"]++|"")*+"( *)(?=%b|\r?\n|\r?\Z)' % re.escape(mark))
    mended, at = bytearray(block), block.find(b'"')
    while at >= 0:
        start = at
        while block[start - 1 : start] == b" ":
            start -= 1
        opens = block[start - 1 : start] in (b"", b"\n", mark)
        cell = quoted_cell.match(block, at) if opens else None
        if cell and not _joins_rows(block, at, cell.end(), mark, width):
            inner = block[at + 1 : cell.start(1) - 1]
            mended[start : cell.end()] = b'"%b"' % inner.ljust(cell.end() - start - 2)
            at = cell.end() - 1
        elif opens and mark != b"\t":
            raise RowError(
                block.count(b"\n", 0, at),
                "a quote is not closed where its cell ends. "
                "Close it, and double any quote inside the cell.",
            )
        else:
            mended[at] = ord(STRAY)
        at = block.find(b'"', at + 1)
    return bytes(mended)


def _joins_rows(block: bytes, start: int, end: int, mark: bytes, width: int) -> bool:
    """Whether the lines that a quoted cell touches are whole rows as they stand."""
    cell = block[start:end]
    if width == 1 or not (b"\n" in cell or (mark == b"\t" and mark in cell)):
        return False
    line_end = block.find(b"\n", end)
    lines = block[block.rfind(b"\n", 0, start) + 1 : line_end if line_end > 0 else None]
    whole = [line.count(mark) == width - 1 for line in lines.split(b"\n") if line.strip(b" \r")]
    if mark == b"\t" and any(whole) and mark in cell and not all(whole):
        raise RowError(
            block.count(b"\n", 0, start),
            "a quote opens a cell that would take in the next row. Remove the quote, or give this "
            "row all its cells; or save the table with commas.",
        )
    return all(whole)


def _is_plainly_quoted(block: bytes, mark: bytes, width: int) -> bool:
    """A quick test that passes nearly all that programs write."""
    codes = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
    quotes = _places(codes, _QUOTE)
    after = quotes[1::2] + 1
    # Before the first byte comes the last, which is a line end.
    after += (codes[after] == _RETURN) & (codes[(after + 1) % len(codes)] == _NEWLINE)
    beside = np.concatenate([codes[quotes[::2] - 1], codes[after]])
    if len(quotes) % 2 or not np.isin(beside, list(mark + b'"\n'), kind="table").all():
        return False
    ends = np.r_[-1, _places(codes, _NEWLINE)]
    in_cell = np.searchsorted(quotes, ends) % 2 == 1
    if mark == b"\t":
        return not (in_cell.any() or np.logical_or.reduceat(codes == ord(mark), quotes)[::2].any())
    if not in_cell.any():
        return True
    whole = np.diff(np.searchsorted(_places(codes, ord(mark)), ends)) == width - 1
    return not (in_cell[1:-1] & whole[:-1] & whole[1:]).any()
