"""Converting a row's KCs between text cells, one categorical code, and a list of names."""

from collections.abc import Sequence

import polars as pl

from beadtrace.logs.schema import ALWAYS, KC_SEPARATOR
from beadtrace.logs.tabular import NAMES, Cells, as_text, per_value, tidy

NO_KCS = pl.lit([], pl.List(pl.String))
# How R, SQL and Excel write an empty cell in text. In a frame or Parquet they are names.
NO_NAME = ("NA", "N/A", "#N/A", "NULL", "\\N")

_JOINER = "\x1f"  # Between the KCs of one code. Unlike `~~`, no name holds it.
_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*\""""
_PYTHON_LIST = rf"^\[(\s*({_QUOTED}|\d+),?)*\]$"
_SQL_ARRAY = r"""^\{(("([^"\\]|\\.)*"|[^\s"{},]+),?)*\}$"""


def kc_codes(
    columns: Sequence[Cells], separator: str = KC_SEPARATOR, no_kc: Sequence[str] = ()
) -> pl.Series:
    """Parse each row's KCs into one categorical code, which is "" where the row has none.

    Several KCs come as a list, as names joined by the separator, or as several columns.
    """
    first, *more = columns
    text, unquote = first.values, not first.typed
    if text.dtype.is_nested():
        separator = _JOINER
    elif more:
        joined = pl.concat_str([c.names() for c in columns], separator=separator, ignore_nulls=True)
        text, unquote = pl.select(joined).to_series(), False
    blanks = ["", *no_kc, *(() if first.typed else NO_NAME)]
    text = flat(text).alias("kcs")
    return per_value(text, lambda cells: as_codes(_split(tidy(cells, unquote), separator, blanks)))


def as_codes(kcs: pl.Series) -> pl.Series:
    """Convert lists of KC names to one categorical code a row. Codes are returned unchanged."""
    return flat(kcs).cast(NAMES)


def as_lists(kcs: pl.Series) -> pl.Series:
    """Convert categorical codes to lists of KC names."""
    names = kcs.unique().cast(pl.String)
    if len(kcs) and not names.str.contains(f"^$|{_JOINER}").any():  # Text is quicker than lists.
        return kcs.cast(pl.String).reshape((-1, 1)).arr.to_list()
    return per_value(kcs, lambda names: names.str.split(_JOINER).list.filter(pl.element() != ""))


def decoded(table: pl.DataFrame) -> pl.DataFrame:
    """Return the table with its categorical columns as text, and `kcs` as lists of names."""
    coded = {c.name: c for c in table if c.dtype == NAMES}
    names = {name: as_lists(c) if name == "kcs" else as_text(c) for name, c in coded.items()}
    return pl.DataFrame([names.get(column.name, column) for column in table]) if coded else table


def flat(kcs: pl.Series) -> pl.Series:
    """Join each row's list of KCs into one string, with "" for none, so that it can be hashed.

    Categorical codes stay codes.
    """
    if kcs.dtype in (ALWAYS["kcs"], pl.List(NAMES)) and kcs.list.len().max() == 1:
        kcs = kcs.explode(empty_as_null=True)
    elif isinstance(kcs.dtype, pl.List | pl.Array) and not kcs.dtype.inner.is_nested():
        kcs = kcs.cast(ALWAYS["kcs"]).list.join(_JOINER)
    kcs = kcs if kcs.dtype == NAMES else as_text(kcs)
    return kcs.fill_null("") if kcs.has_nulls() else kcs


def _split(cells: pl.Series, separator: str, blanks: list[str]) -> pl.Series:
    """Split text cells into lists of KC names, at the separator or as Python or SQL lists."""
    names, name = pl.col("cell").str.split(separator), pl.element()
    filled = cells.filter(~cells.is_in(blanks))
    are_lists = len(filled) and filled.str.contains(f"{_PYTHON_LIST}|{_SQL_ARRAY}").all()
    if are_lists and separator != _JOINER:
        members = pl.col("cell").str.extract_all(rf"{_QUOTED}|[^\s,\[\]{{}}]+")
        bare = name.str.replace(r"""^(?s)["'](.*)["']$""", "$1").str.replace_all(r"\\(.)", "$1")
        names = members.list.eval(bare)
    name = name.str.strip_chars()
    names = names.list.eval(name.filter(~name.is_in(blanks))).list.unique(maintain_order=True)
    return cells.to_frame("cell").select(names.fill_null(NO_KCS)).to_series()
