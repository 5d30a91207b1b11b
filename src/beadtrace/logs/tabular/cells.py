"""One column's cells as names, numbers or codes, with errors that say where."""

import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import add, and_
from typing import Any

import numpy as np
import polars as pl

from beadtrace.errors import InputError, Message
from beadtrace.files import unquote_formulas

# How statistics packages, databases and DataShop write a missing value. Never applied to names.
MISSING = (".", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n")

# The one vocabulary of true and false.
TRUTH = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n"), False),
}

_FEW = 4
_PROBE = 1000  # Cells looked at to choose a method.
_THOUSANDS_COMMAS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_THOUSANDS_POINTS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+$"
_DECIMAL_COMMA = r"^[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][+-]?\d+)?$"


def as_text(values: pl.Series) -> pl.Series:
    if values.dtype.is_float():  # pandas stores whole numbers so when some are missing.
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if values.dtype == pl.Binary:  # Ids, which need not be text.
        ids = values.unique().drop_nulls()
        names = [name.decode(errors="backslashreplace") for name in ids]
        return values.replace_strict(ids, names, default=None, return_dtype=pl.String)
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Duration):
        texts = [None if value is None else str(value) for value in values.to_list()]
        return pl.Series(values.name, texts, pl.String)
    return values.cast(pl.String)


def distinct(values: pl.Series) -> pl.Series:
    """The values, each once and without null. Comparing neighbours is faster than hashing."""
    if _has_long_runs(values):
        values = values.rle().struct["value"].alias(values.name)
    elif len(values) > _PROBE and 0 < len(few := values.head(_PROBE).unique().drop_nulls()) <= _FEW:
        values = few.append(values.filter(reduce(and_, (values != v for v in few))))
    return values.unique().drop_nulls()


def _has_long_runs(values: pl.Series) -> bool:
    return len(values) > _PROBE and len(values.head(_PROBE).rle()) < _PROBE // 4


def tidy(values: pl.Series, unquote: bool = False) -> pl.Series:
    """Text without outer spaces, with accents composed, and null where blank."""
    text = as_text(values)
    stripped = text.str.strip_chars().str.len_chars()
    untidy = (text.str.len_bytes() != stripped) | (text == "") | text.str.starts_with("'")
    if not untidy.any():
        return text
    names = text.filter(untidy).unique()
    clean = names.str.strip_chars().str.normalize("NFC").replace("", None)
    clean = clean.str.replace_all("\N{NO-BREAK SPACE}", " ")
    if unquote:
        clean = unquote_formulas(clean.to_frame()).to_series()
    return text if clean.equals(names) else text.replace(names, clean)


def excerpt(value: object, length: int = 60) -> str:
    text = "" if value is None else str(value)
    return repr(text if len(text) <= length else text[:length] + "...")


def listed(names: Any, most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(excerpt, names[:most])) + more


@dataclass(frozen=True)
class Cells:
    values: pl.Series
    rows: pl.Series  # Numbered as in a spreadsheet.
    file: str
    column: str
    unit: str = "row"
    typed: bool = False
    semicolons: bool = False  # Saved, most likely, where 1.500 means 1500.
    unended_row: int | None = None  # Where the file stops in this column, with no line end.

    def holding(self, values: pl.Series) -> "Cells":
        return replace(self, values=values)

    def refuse(self, bad: pl.Series, advice: Message) -> None:
        """Raise for the first cell marked bad, if there is one."""
        if not bad.any():
            return
        first = bad.arg_true()[0]
        if self.rows[first] == self.unended_row:
            advice = (
                "The file ends here, so it may be cut short; if so, export it again. ",
                advice,
            )
        raise InputError(
            f"{self.file}, {self.unit} {self.rows[first]}, column {excerpt(self.column)}: "
            f"found {excerpt(as_text(self.values.slice(first, 1))[0])}. ",
            advice,
        )

    def names(self, mend: Callable[[pl.Series], pl.Series] | None = None) -> pl.Series:
        """The cells as tidy text. `mend` may be given each run of one name only once."""
        text, runs = as_text(self.values), None
        if _has_long_runs(text):
            runs = text.rle().struct.unnest()
            text = runs["value"].alias(text.name)
        names = tidy(text, unquote=not self.typed)
        names = mend(names) if mend else names
        if runs is None:
            return names
        if self.values.dtype == pl.String and self.typed and names.equals(text):
            return self.values
        # One copy of a name then serves its run.
        return names.gather(np.arange(runs.height, dtype=np.uint32).repeat(runs["len"].to_numpy()))

    def filled(self) -> pl.Series:
        """The cells as text, null where a number or a date is marked as missing."""
        text = tidy(self.values)
        return text.set(text.str.to_lowercase().is_in(MISSING).fill_null(False), None)

    def numbers(self) -> pl.Series:
        """Finite floats, null where missing."""
        plain = self.values if self.values.dtype.is_numeric() else as_text(self.values)
        numbers = plain.cast(pl.Float64, strict=False)
        if plain.dtype == pl.String and (self.semicolons or numbers.has_nulls()):
            # DataShop's dots are too many to take the slow way.
            odd = numbers.is_null() & (plain != ".").fill_null(False)
            if self.semicolons or plain.filter(odd).str.contains(",").any():
                odd |= plain.str.contains(r"\d\.").fill_null(False)  # A point may group digits.
            if odd.any():
                spelled = replace(self, values=plain.filter(odd), rows=self.rows.filter(odd))
                numbers = numbers.scatter(odd.arg_true(), spelled._spelled_numbers())
        if numbers.is_finite().all():
            return numbers
        self.refuse(numbers.is_infinite(), "Write a finite number, or leave the cell empty.")
        return numbers.fill_nan(None)

    def _spelled_numbers(self) -> pl.Series:
        text = self.filled().str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
        text = text.str.replace_all(r"(\d)[ '](\d{3})", "$1$2")
        percent = text.str.ends_with("%")
        text = text.str.strip_suffix("%").str.strip_chars()
        text = self._with_decimal_points(text)
        numbers = text.cast(pl.Float64, strict=False)
        self.refuse(
            numbers.is_null() & text.is_not_null(), "Write a number, or leave the cell empty."
        )
        return (numbers / 100).zip_with(percent.fill_null(False), numbers)

    def _with_decimal_points(self, text: pl.Series) -> pl.Series:
        """What one cell leaves open, such as 1,500 or 1.500, its neighbours settle."""
        commas, points, decimal = (
            text.str.contains(pattern)
            for pattern in (_THOUSANDS_COMMAS, _THOUSANDS_POINTS, _DECIMAL_COMMA)
        )
        if (decimal & ~commas).any() or (points & text.str.contains(r"\..*\.")).any():
            text = text.str.replace_all(".", "", literal=True).zip_with(decimal | points, text)
            return text.str.replace(",", ".", literal=True)
        if (commas & ~decimal).any() or (text.str.contains(r"\d\.") & ~points).any():
            return text.str.replace_all(",", "", literal=True).zip_with(commas, text)
        self.refuse(
            decimal | (points & self.semicolons),
            "The mark could be for decimals or thousands. Write it as 1234, or as 1.2340.",
        )
        return text

    def whole_numbers(self, dtype: type[pl.DataType] = pl.Int64) -> pl.Series:
        if self.values.dtype.is_integer() or self.values.dtype == pl.String:
            exact = self.values.cast(dtype, strict=False)
            if exact.null_count() == self.values.null_count():
                return exact
        else:
            exact = pl.repeat(None, len(self.values), dtype=dtype, eager=True)
        numbers = self.numbers()
        whole = exact.fill_null(numbers.cast(dtype, strict=False))
        self.refuse(numbers != numbers.round(), "Write a whole number.")
        self.refuse(whole.is_null() & numbers.is_not_null(), "This number is too large.")
        return whole

    def coded(
        self, coding: Mapping[str, Any], dtype: type[pl.DataType], advice: Message
    ) -> pl.Series:
        """Each cell's meaning under a coding, whose keys are in lower case."""
        values = self.values if self.values.dtype.is_integer() else as_text(self.values)
        codes = distinct(values)
        keys = [code_of(text) for text in as_text(codes)]
        unknown = [key not in coding and key not in ("", *MISSING) for key in keys]
        if any(unknown):
            self.refuse(values.is_in(codes.filter(unknown).implode()), advice)
        meanings = pl.Series([coding.get(key) for key in keys], dtype=dtype)
        if codes.is_empty():
            return pl.repeat(None, len(values), dtype=dtype, eager=True)
        if meanings.equals(codes, check_dtypes=True):
            return values
        if len(codes) > _FEW:
            return values.replace_strict(codes, meanings, default=None, return_dtype=dtype)
        index = reduce(add, ((values == v).cast(pl.UInt8) * i for i, v in enumerate(codes)))
        return meanings.gather(index)

    def flags(self) -> pl.Series:
        if self.values.dtype == pl.Boolean:
            return self.values
        return self.coded(TRUTH, pl.Boolean, "Write true or false.")


def code_of(text: str) -> str:
    """One spelling for 1, 1.0 and 1,00, and for any letter case."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    try:
        return repr(float(text.replace(",", "."))).removesuffix(".0")
    except ValueError:
        return text.strip().lower()
