"""Parsing one column's cells as names, numbers or codes, with errors that name the bad cell."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from beadtrace.errors import InputError, Message
from beadtrace.files import unquote_formulas

# Names are held as codes while a log is read, which are quicker to compare, move and store.
NAMES = pl.Categorical(pl.Categories("beadtrace"))

# How statistics packages, databases and DataShop write a missing value. Never applied to names.
MISSING = (".", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n")

TRUTH = dict.fromkeys(("1", "true", "t", "yes", "y"), True)
TRUTH |= dict.fromkeys(("0", "false", "f", "no", "n"), False)

_EXCERPT = 60  # Characters of a cell that a message shows.
_THOUSANDS_COMMAS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_THOUSANDS_POINTS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+$"
_DECIMAL_COMMA = r"^[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][+-]?\d+)?$"


def as_text(values: pl.Series) -> pl.Series:
    """Convert a series of any type to text. A whole float such as 7.0 becomes "7"."""
    if values.dtype.is_float():  # pandas stores whole numbers so when some are missing.
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if values.dtype == pl.Binary:  # Ids, which need not be text.
        names = [name and name.decode(errors="backslashreplace") for name in values]
        return pl.Series(values.name, [name or None for name in names], pl.String)
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Duration):
        texts = [None if value is None else str(value) for value in values.to_list()]
        return pl.Series(values.name, texts, pl.String)
    return values.cast(pl.String)


def per_value(values: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Return a series of the values converted, calling `convert` once on the distinct ones.

    `convert` takes them as a series of text, and nulls stay null. A log has millions of rows but
    few names, so this is what makes the reader's checks cheap.
    """
    ends: Any = (values.min() or 0, values.max() or 0) if values.dtype.is_integer() else (-1, 0)
    is_small = ends[0] >= 0 and ends[1] <= len(values)  # Such numbers serve as their own codes.
    coded = values if values.dtype == NAMES or is_small else as_text(values).cast(NAMES)
    distinct = coded[coded.to_physical().arg_unique()].drop_nulls()  # Quicker than `unique`.
    converted = convert(distinct.cast(pl.String))
    if converted.equals(distinct, check_dtypes=True):
        return coded
    codes = distinct.to_physical().to_numpy()
    places = np.zeros(int(codes.max(initial=0)) + 1, np.uint32)
    places[codes] = np.arange(len(codes))
    return converted.gather(pl.Series(places).gather(coded.to_physical())).alias(values.name)


def tidy(values: pl.Series, unquote: bool = False) -> pl.Series:
    """Strip spaces from text, normalise its Unicode, and turn blank cells into null.

    unquote: whether to remove the apostrophe that keeps a spreadsheet from running a cell.
    """
    if not (text := as_text(values)).str.contains(r"^[\s']|\s$|[^ -~]|^$").any():
        return text
    text = text.str.strip_chars().str.normalize("NFC").replace("", None)
    text = text.str.replace_all("\N{NO-BREAK SPACE}", " ", literal=True)
    if unquote and text.str.starts_with("'").any():
        return unquote_formulas(text.to_frame("text")).to_series().alias(values.name)
    return text


def code_of(text: str) -> str:
    """Normalise a cell's text for comparison: lower case, and one spelling for 1, 1.0 and 1,00."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    try:
        return repr(float(text.replace(",", "."))).removesuffix(".0")
    except ValueError:
        return text.strip().lower()


def excerpt(value: object) -> str:
    """Quote a value for an error message, cut short if it is long."""
    text = "" if value is None else str(value)
    return repr(text if len(text) <= _EXCERPT else text[:_EXCERPT] + "...")


def listed(names: Iterable[object], most: int = 12) -> str:
    """Return the first `most` names as one string, quoted, and say how many more there are."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(excerpt, names[:most])) + more


@dataclass(frozen=True)
class Cells:
    """Some cells of one column, with their file and row numbers, so that an error can name one."""

    values: pl.Series
    rows: pl.Series  # Numbered as in a spreadsheet.
    file: str
    column: str
    unit: str = "row"
    typed: bool = False  # From Parquet or a frame, where no spreadsheet can have had a hand.
    semicolons: bool = False  # Saved, most likely, where 1.500 means 1500.
    unended_row: int | None = None  # Where the file stops in this column, with no line end.

    def holding(self, values: pl.Series) -> "Cells":
        """Return a copy with other values, and the same file, column and row numbers."""
        return replace(self, values=values)

    def without(self, codes: Iterable[str]) -> "Cells":
        """Return a copy with a blank wherever a cell holds one of these codes, such as -99."""
        if known := set(map(code_of, codes)):
            is_code = self.coded(known.__contains__, pl.Boolean, "").fill_null(False)
            return self.holding(self.values.set(is_code, None))
        return self

    def refuse(self, bad: pl.Series, advice: Message) -> None:
        """Raise an `InputError` for the first cell marked bad, if there is one."""
        for first in bad.arg_true().head(1):
            cut = "The file ends here, so it may be cut short; if so, export it again. "
            place = f"{self.file}, {self.unit} {self.rows[first]}, column {excerpt(self.column)}"
            found = f"{place}: found {excerpt(as_text(self.values.slice(first, 1))[0])}. "
            raise InputError(found, cut * (self.rows[first] == self.unended_row), advice)

    def names(self, dtype: pl.DataType | type[pl.DataType] = pl.String) -> pl.Series:
        """Return the cells as trimmed text or, if `dtype` is `NAMES`, as categorical codes."""
        return per_value(self.values, lambda text: tidy(text, not self.typed).cast(dtype))

    def filled(self) -> pl.Series:
        """Return the cells as trimmed text, with null for markers of a missing value such as NA."""
        text = tidy(self.values)
        return text.set(text.str.to_lowercase().is_in(MISSING).fill_null(False), None)

    def numbers(self) -> pl.Series:
        """Parse the cells as floats, with null where missing. Other text raises `InputError`."""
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
        """Read numbers that have grouped digits, a decimal comma or a percent sign."""
        text = self.filled().str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
        text = text.str.replace_all(r"(\d)[ '](\d{3})", "$1$2")
        percent = text.str.ends_with("%")
        text = self._with_decimal_points(text.str.strip_suffix("%").str.strip_chars())
        numbers = text.cast(pl.Float64, strict=False)
        self.refuse(numbers.is_null() & text.is_not_null(), "Write a number, or leave it empty.")
        return (numbers / 100).zip_with(percent.fill_null(False), numbers)

    def _with_decimal_points(self, text: pl.Series) -> pl.Series:
        """Rewrite numbers with a decimal point and no thousands marks.

        The other cells show whether 1,500 means 1500 or 1.5. If they do not, it is refused.
        """
        patterns = _THOUSANDS_COMMAS, _THOUSANDS_POINTS, _DECIMAL_COMMA
        commas, points, decimal = map(text.str.contains, patterns)
        if (decimal & ~commas).any() or (points & text.str.contains(r"\..*\.")).any():
            text = text.str.replace_all(".", "", literal=True).zip_with(decimal | points, text)
            return text.str.replace(",", ".", literal=True)
        if (commas & ~decimal).any() or (text.str.contains(r"\d\.") & ~points).any():
            return text.str.replace_all(",", "", literal=True).zip_with(commas, text)
        advice = "The mark could be for decimals or thousands. Write it as 1234, or as 1.2340."
        self.refuse(decimal | (points & self.semicolons), advice)
        return text

    def whole_numbers(self, dtype: type[pl.DataType] = pl.Int64) -> pl.Series:
        """Parse the cells as integers, with null where missing. A fraction raises `InputError`."""
        plain = self.values if self.values.dtype.is_integer() else as_text(self.values)
        exact = plain.cast(dtype, strict=False)
        if exact.null_count() == plain.null_count():
            return exact
        numbers = self.numbers()
        whole = exact.fill_null(numbers.cast(dtype, strict=False))
        self.refuse(numbers != numbers.round(), "Write a whole number.")
        self.refuse(whole.is_null() & numbers.is_not_null(), "This number is too large.")
        return whole

    def coded(self, meaning: Callable[[str], Any], dtype: Any, advice: Message) -> pl.Series:
        """Translate each cell through a look-up function, and return a series of type `dtype`.

        meaning: takes a cell's normalised text, and raises KeyError if it does not know it. Such a
            cell becomes null if it is blank or a marker such as NA, and otherwise raises
            `InputError`.
        advice: what that error tells the user to do.
        """

        def look_up(texts: pl.Series) -> pl.Series:
            found, unknown = dict.fromkeys(texts), []
            for text, code in zip(texts, map(code_of, texts), strict=True):
                try:
                    found[text] = meaning(code)
                except KeyError:
                    unknown += [] if code in ("", *MISSING) else [text]
            if unknown:
                self.refuse(as_text(values).is_in(unknown), advice)
            return pl.Series(list(found.values()), dtype=dtype)

        # Most outcomes are digits, which are quicker to cast than to look up.
        values = self.values
        if values.dtype == pl.String and (digits := values.cast(pl.UInt8, strict=False)).count():
            values = digits if digits.count() == values.count() else values
        return per_value(values, look_up)

    def flags(self) -> pl.Series:
        """Parse the cells as booleans, from words such as 1, true and yes. A blank is false."""
        is_typed, advice = self.values.dtype == pl.Boolean, "Write true or false."
        flags = self.values if is_typed else self.coded(TRUTH.__getitem__, pl.Boolean, advice)
        return flags.fill_null(False)
