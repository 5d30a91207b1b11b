"""Fast encoding of columns as integer ids, numbered in the sorted order of their values."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beadtrace.compiled import kernel
from beadtrace.logs.order import runs
from beadtrace.logs.tabular import NAMES

Ints = NDArray[np.integer[Any]]

_PROBE = 4096  # Rows looked at to choose a method.
_SHORTEST_USEFUL_RUN = 8
_BLOCK = 2**18  # Rows whose hashes stay in the processor's cache.


class Coded(NamedTuple):
    """A dictionary-encoded column: an integer id for each row, and the value of each id."""

    ids: Ints  # Row numbers into `names`.
    names: pl.DataFrame  # Distinct values, sorted, so that ids do not depend on the file's order.

    def at(self, rows: Ints) -> "Coded":
        """Return a `Coded` with only these rows' ids, and the same table of names."""
        return Coded(self.ids[rows], self.names)


def offsets(lengths: Ints) -> Ints:
    """Turn groups' lengths into their start offsets in a flat array, followed by the total."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def ranges(starts: Ints | int, lengths: Ints) -> Ints:
    """Concatenate `arange(start, start + length)` for each start and length.

    With a start of 0 for all, that is each member's place within its group.
    """
    bounds = offsets(lengths)
    return np.asarray(np.repeat(starts - bounds[:-1], lengths) + np.arange(bounds[-1]))


def encode(columns: pl.DataFrame) -> Coded:
    """Encode a table as a `Coded`: an id for each row, and the sorted table of distinct rows."""
    return reduce(pair, map(encode_column, columns))


def encode_column(column: pl.Series) -> Coded:
    """Encode a column as a `Coded`: an id for each row, and the sorted table of distinct values.

    A long run of one value is looked up only once.
    """
    middle = column.slice(max(len(column) - _PROBE, 0) // 2, _PROBE)
    if len(column) <= _PROBE or len(middle.rle()) * _SHORTEST_USEFUL_RUN >= _PROBE:
        return _encode_values(column)
    starts, _ = runs(column.to_physical().to_frame("value"))
    ids, names = _encode_values(column[starts])
    return Coded(ids.repeat(np.diff(starts, append=len(column))), names)


def pair(first: Coded, second: Coded) -> Coded:
    """Combine two coded columns into one, with an id for each pair of values that occurs.

    Every name of `second` must be in use.
    """
    width, ids = second.names.height, second.ids
    if first.names.height == 1:
        ids, keys = ids.astype(np.int32, copy=False), np.arange(width)
    elif first.names.height * width <= max(8 * len(second.ids), _PROBE):
        ids = ids.astype(np.int32)
        table = np.zeros(first.names.height * width, np.int32)
        _number_pairs(first.ids.astype(np.int32, copy=False), width, table, ids)
        keys = np.flatnonzero(table)
    else:
        ids, found = _encode_values(pl.Series(first.ids.astype(np.int64) * width + second.ids))
        keys = found.to_series().to_numpy()
    return Coded(ids, first.names[keys // width].hstack(second.names[keys % width]))


def compact(ids: Ints, names: pl.DataFrame) -> Coded:
    """Return a `Coded` without the names that no id refers to, and with the ids renumbered."""
    used = np.zeros(names.height, np.bool_)
    used[ids] = True
    if used.all():
        return Coded(ids, names)
    return Coded((np.cumsum(used, dtype=np.int32) - 1).take(ids), names.filter(used))


def _encode_values(column: pl.Series) -> Coded:
    """Encode a column as a `Coded`, comparing 64-bit hashes, ten times faster than comparing text.

    The ids follow the values' sorted order. Among a million names, the chance that any two share a
    hash is 1 in 37 million.
    """
    ids, found = np.empty(len(column), np.int32), 0
    seen, slots = np.empty((2, 0), np.int64), np.empty(0, np.int32)
    for first in range(0, len(column), _BLOCK):
        hashes = column.slice(first, _BLOCK).to_physical().hash().to_numpy().view(np.int64)
        if found + len(hashes) > seen.shape[1]:
            room = 1 << (2 * found + len(hashes)).bit_length()
            old, seen = seen, np.empty((2, room), np.int64)
            slots = np.zeros(2 * room, np.int32)
            _number_hashes(read_only(old[0, :found].copy()), 0, 0, seen, slots, ids[:found].copy())
            seen[1, :found] = old[1, :found]
        found = _number_hashes(read_only(hashes), first, found, seen, slots, ids[first:])
    names = column[seen[1, :found]]
    order = (names := names.cast(pl.String) if names.dtype == NAMES else names).arg_sort()
    ranks = np.empty(found, np.int32)
    ranks[order.to_numpy()] = np.arange(found)
    for first in range(0, len(ids), _BLOCK):  # All at once, `take` would copy them to 64 bits.
        ids[first : first + _BLOCK] = ranks.take(ids[first : first + _BLOCK])
    return Coded(ids, names[order].to_frame())


def read_only(array: Ints) -> Ints:
    """Return a read-only view of an array, so that numba compiles a kernel for one type only."""
    view = array.view()
    view.flags.writeable = False
    return view


@kernel
def _number_hashes(
    hashes: Ints, first_row: int, found: int, seen: Ints, slots: Ints, ids: Ints
) -> int:
    """Give each hash an id in order of first appearance, and return the number of distinct hashes.

    `slots` is an open-addressing hash table, and `seen` holds each distinct hash and its first row.
    The ids are written to `ids`. The count carries on from the `found` of earlier blocks.
    """
    mask = np.uint64(len(slots) - 1)
    for row in range(len(hashes)):
        slot = np.uint64(hashes[row] ^ hashes[row] >> 32) & mask
        while slots[slot] and seen[0, np.uint32(slots[slot] - 1)] != hashes[row]:
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot]:
            seen[0, found], seen[1, found] = hashes[row], first_row + row
            found += 1
            slots[slot] = found
        ids[row] = slots[slot] - 1
    return found


@kernel
def _number_pairs(first: Ints, width: int, table: Ints, ids: Ints) -> None:
    """Give each distinct pair of `first` and `ids` a number in sorted order, and put it in `ids`.

    `table` has a cell for each possible pair, and ends non-zero for those that occur.
    """
    for row in range(len(ids)):
        table[np.uint64(first[row] * width + ids[row])] = 1
    found = 0
    for place in range(len(table)):
        if table[place]:
            found += 1
            table[place] = found
    for row in range(len(ids)):
        ids[row] = table[np.uint64(first[row] * width + ids[row])] - 1


def lookup(names: pl.DataFrame, known: pl.DataFrame) -> Ints:
    """Return the index in `known` of each row of `names`, or -1 if it is not there.

    Tables with different columns have no rows in common.
    """
    if names.columns != known.columns:
        return np.full(names.height, -1, np.int32)
    if names.equals(known):
        return np.arange(names.height, dtype=np.int32)
    numbered = known.with_row_index("_id")
    matched = names.join(numbered, names.columns, "left", nulls_equal=True, maintain_order="left")
    return matched["_id"].cast(pl.Int32).fill_null(-1).to_numpy(writable=True)
