"""Numbering the distinct values of columns, quickly, in sorted order."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beadtrace.compiled import kernel

Ints = NDArray[np.integer[Any]]

_PROBE = 4096  # Rows looked at to choose a method.
_SHORTEST_USEFUL_RUN = 4


class Coded(NamedTuple):
    ids: Ints  # Row numbers into `names`.
    names: pl.DataFrame  # Distinct values, sorted, so that ids do not depend on the file's order.


def encode(columns: pl.DataFrame) -> Coded:
    """Number the distinct rows of a table."""
    return reduce(pair, map(_encode_column, columns))


def pair(first: Coded, second: Coded) -> Coded:
    """Number the combinations that occur. The names of each side must all be in use."""
    width = second.names.height
    if first.names.height == 1:
        ids, keys = second.ids, np.arange(width)
    elif width == 1:
        ids, keys = first.ids, np.arange(first.names.height)
    elif first.names.height * width <= 8 * len(first.ids):
        ids = np.empty(len(first.ids), np.int32)
        table = np.zeros(first.names.height * width, np.int32)
        _number_pairs(first.ids, second.ids, width, table, ids)
        keys = np.flatnonzero(table)
    else:
        ids, found = _encode_by_join(pl.Series(first.ids.astype(np.int64) * width + second.ids))
        keys = found.to_series().to_numpy()
    return Coded(ids, first.names[keys // width].hstack(second.names[keys % width]))


def compact(ids: Ints, names: pl.DataFrame) -> Coded:
    """Renumber without the names that no id uses."""
    used = np.zeros(names.height, np.bool_)
    used[ids] = True
    if used.all():
        return Coded(ids, names)
    return Coded((np.cumsum(used, dtype=np.int32) - 1).take(ids), names.filter(used))


def _encode_column(column: pl.Series) -> Coded:
    middle = column.slice(max(len(column) - _PROBE, 0) // 2, _PROBE)
    if len(column) > _PROBE and len(middle.rle()) * _SHORTEST_USEFUL_RUN < _PROBE:
        runs = column.rle().struct.unnest()
        ids, names = _encode_values(runs["value"].alias(column.name))
        return Coded(np.repeat(ids, runs["len"].to_numpy()), names)
    return _encode_values(column)


def _encode_values(column: pl.Series) -> Coded:
    """Guess the names from a sample, so that the whole column is usually hashed only once."""
    if column.dtype != pl.String or column.has_nulls():
        return _encode_by_join(column)
    names = column.gather_every(len(column) // (8 * _PROBE) | 1).unique().sort()
    ids = _positions(column, names)
    if ids.has_nulls():
        names = pl.concat([names, column.filter(ids.is_null()).unique()]).sort()
        ids = _positions(column, names)
    return Coded(ids.to_numpy(writable=True), names.to_frame())


def _positions(column: pl.Series, names: pl.Series) -> pl.Series:
    position = pl.first().cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int32)
    return column.to_frame().select(position).to_series()


def _encode_by_join(column: pl.Series) -> Coded:
    values = column.alias("value").to_frame()
    names = values.unique().sort("value")
    numbered = values.join(
        names.with_row_index("id"), on="value", nulls_equal=True, maintain_order="left"
    )
    ids = numbered["id"].cast(pl.Int32).to_numpy(writable=True)
    return Coded(ids, names.rename({"value": column.name}))


@kernel
def _number_pairs(first: Ints, second: Ints, width: int, table: Ints, ids: Ints) -> None:
    """Fill `ids`, and leave `table` non-zero at the pairs that occur."""
    for row in range(len(ids)):
        table[np.uint64(first[row] * width + second[row])] = 1
    found = 0
    for key in range(len(table)):
        if table[key]:
            found += 1
            table[key] = found
    for row in range(len(ids)):
        ids[row] = table[np.uint64(first[row] * width + second[row])] - 1
