"""Cells that name KCs, as the list of each row's KCs."""

from collections.abc import Sequence

import polars as pl

from beadtrace.logs.schema import KC_SEPARATOR
from beadtrace.logs.tabular.cells import Cells, as_text, distinct, tidy

NO_KCS = pl.lit([], pl.List(pl.String))
# How R, SQL and Excel write an empty cell in text. In a frame or Parquet they are names.
NO_NAME = ("NA", "N/A", "#N/A", "NULL", "\\N")

_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*\""""
_PYTHON_LIST = rf"^\[(\s*({_QUOTED}|\d+),?)*\]$"
_SQL_ARRAY = r"""^\{(("([^"\\]|\\.)*"|[^\s"{},]+),?)*\}$"""


def kc_lists(
    columns: Sequence[Cells], separator: str = KC_SEPARATOR, no_kc: Sequence[str] = ()
) -> pl.Series:
    """Several KCs come as a list, as names joined by the separator, or as several columns."""
    if len(columns) == 1 and _is_tidy_list(columns[0].values):
        return columns[0].values.alias("kcs")
    cells, *more = (column.holding(_joined(column.values, separator)) for column in columns)
    text, unquote = cells.values, not cells.typed
    if more:
        each = [column.names() for column in (cells, *more)]
        joined = pl.concat_str(each, separator=separator, ignore_nulls=True)
        text, unquote = pl.select(joined).to_series(), False
    # Each distinct cell is split once.
    coded = text.fill_null("").cast(pl.Categorical(pl.Categories.random()))
    kinds = coded.unique()
    blanks = ["", *no_kc, *(() if cells.typed else NO_NAME)]
    lists = _split(tidy(kinds, unquote), separator, blanks)
    by_code = kinds.to_physical().arg_sort()  # Fresh categories are numbered from 0, gapless.
    lists = lists.gather(by_code).alias("kcs")
    if len(lists) and (lists.list.len() == 1).all():  # Text is gathered much faster than lists.
        names = lists.explode(empty_as_null=False).gather(coded.to_physical())
        return names.reshape((-1, 1)).arr.to_list()
    return lists.gather(coded.to_physical())


def _is_tidy_list(column: pl.Series) -> bool:
    if column.dtype != pl.List(pl.String) or column.has_nulls():
        return False
    every = column.explode(empty_as_null=False)
    names = distinct(every)
    if every.has_nulls() or not tidy(names).equals(names):
        return False
    several = column.filter(column.list.len() > 1)
    return several.is_empty() or (several.list.n_unique() == several.list.len()).all()


def _joined(column: pl.Series, separator: str) -> pl.Series:
    if isinstance(column.dtype, pl.List | pl.Array) and not column.dtype.inner.is_nested():
        return column.cast(pl.List(pl.String)).list.join(separator)
    return as_text(column)


def _split(cells: pl.Series, separator: str, blanks: list[str]) -> pl.Series:
    names, name = pl.col("cell").str.split(separator), pl.element()
    filled = cells.filter(~cells.is_in(blanks))
    if len(filled) and filled.str.contains(f"{_PYTHON_LIST}|{_SQL_ARRAY}").all():
        members = pl.col("cell").str.extract_all(rf"{_QUOTED}|[^\s,\[\]{{}}]+")
        bare = name.str.replace(r"""^(?s)["'](.*)["']$""", "$1").str.replace_all(r"\\(.)", "$1")
        names = members.list.eval(bare)
    name = name.str.strip_chars()
    names = names.list.eval(name.filter(~name.is_in(blanks))).list.unique(maintain_order=True)
    return cells.to_frame("cell").select(names.fill_null(NO_KCS)).to_series()
