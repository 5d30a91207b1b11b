"""Dates and times, however they are spelled."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from beadtrace.logs.tabular.cells import Cells, as_text

TIME = pl.Datetime("us")

_ADVICE = "Write times as 2024-01-31 14:05:00."
_SLASHED = r"^(\d{1,2})[/-](\d{1,2})[/-](\d{4}|\d{2})\b"
_CLOCKS = (
    " %H:%M:%S%.f",
    " %H:%M",
    " %H:%M:%S%.f%#z",
    " %H:%M%#z",
    " %I:%M:%S %p",
    " %I:%M %p",
    "",
)
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d-%b-%Y", "%B %d %Y")
_SERIAL_DAYS = (20_000, 80_000)  # A spreadsheet's day numbers for 1954 to 2119.
_SERIAL_OF_1970 = 25_569
_YEARS_1_TO_9999 = (-62_135_596_800 * 10**6, 253_402_300_799 * 10**6)


@dataclass
class Clock:
    """Reads one column's times. What a block of cells leaves open, the whole column settles."""

    whole_column: Callable[[], Iterator[Cells]]
    month_first: bool = False  # The format's custom, for dates that could be either.
    notes: set[str] = field(default_factory=set)

    def read(self, cells: Cells) -> pl.Series:
        """Times without a zone. One that states its offset becomes UTC."""
        values = cells.values
        if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
            values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if values.dtype in (pl.Datetime, pl.Date):
            return values.cast(TIME, strict=False)
        if values.dtype.is_numeric() or is_numbers(values):
            return self._from_numbers(cells)
        return self._from_text(cells.holding(as_text(values)))

    def _from_numbers(self, cells: Cells) -> pl.Series:
        numbers = cells.numbers()
        if self._microseconds_per_unit is None:
            ticks = ((numbers - _SERIAL_OF_1970) * 86_400_000).round() * 1000
        else:
            ticks = (numbers * self._microseconds_per_unit).round()
        cells.refuse(~ticks.is_between(*_YEARS_1_TO_9999), _ADVICE)
        return ticks.cast(pl.Int64).cast(TIME)

    @cached_property
    def _microseconds_per_unit(self) -> float | None:
        """Judged by size; None for a spreadsheet's day numbers."""
        fractions, largest = False, 0.0
        for cells in self.whole_column():
            numbers = cells.numbers().drop_nulls()
            largest = max(largest, numbers.abs().to_numpy().max(initial=0))
            if not numbers.is_between(*_SERIAL_DAYS).all():
                break
            fractions |= (numbers != numbers.round()).any()
        else:
            if fractions:
                self.notes.add("Times were read as a spreadsheet's day numbers.")
                return None
        return 1e6 / 1000.0 ** sum(largest >= bound for bound in (1e11, 1e14, 1e17))

    def _from_text(self, cells: Cells) -> pl.Series:
        text = cells.values
        times = _parse_usual(text)
        if times.null_count() == text.null_count():
            return times
        spelled = text.filter(times.is_null()).unique(maintain_order=True).drop_nulls()
        plain = cells.holding(spelled).filled()
        plain = plain.str.replace(r"(\d)(T|, | at )(\d{1,2}:)", "$1 $3").str.replace(",", "")
        plain = plain.str.replace(r" ?(Z|UTC|GMT)$", "").str.replace(r" ([+-]\d\d:?\d\d)$", "$1")
        parsed = _parse(self._year_first(plain, cells))
        bad = spelled.filter(parsed.is_null() & plain.is_not_null())
        cells.refuse(text.is_in(bad.implode()), _ADVICE)
        return times.fill_null(text.replace_strict(spelled, parsed, default=None))

    def _year_first(self, text: pl.Series, cells: Cells) -> pl.Series:
        if not text.str.contains(_SLASHED).any():
            return text
        day_first = self._day_first
        if day_first is None and self.month_first:
            self.notes.add("Dates such as 2/1/1996 were read month first, as DataShop has them.")
        elif day_first is None:
            first, second = _slashed_parts(cells)
            cells.refuse(first != second, f"The day or the month could come first. {_ADVICE}")
        text = text.str.replace(_SLASHED, "$3-$2-$1" if day_first else "$3-$1-$2")
        return text.str.replace(r"^([0-6]\d-)", "20$1").str.replace(r"^([7-9]\d-)", "19$1")

    @cached_property
    def _day_first(self) -> bool | None:
        for cells in self.whole_column():
            first, second = _slashed_parts(cells)
            if (second > 12).any() or (first > 12).any():
                return not (second > 12).any()
        return None


def is_numbers(values: pl.Series) -> bool:
    """Whether text starts with numbers, as opposed to dates."""
    start = as_text(values.drop_nulls().head(100))
    return start.str.contains(r"^\s*[+-]?\d[\d,\s]*(\.[\d,]*)?([eE][+-]?\d+)?\s*$").any()


def _slashed_parts(cells: Cells) -> tuple[pl.Series, pl.Series]:
    text = as_text(cells.values).str.strip_chars()
    first, second = (text.str.extract(_SLASHED, n).cast(pl.Int8, strict=False) for n in (1, 2))
    return first, second


def _parse_usual(text: pl.Series) -> pl.Series:
    """ISO times, in the layout of the first rows. Fractions make Polars seven times slower."""
    start = text.head(100).drop_nulls()
    if start.str.ends_with(".0").any():
        text, start = text.str.strip_suffix(".0"), start.str.strip_suffix(".0")
    layout = "%Y-%m-%dT%H:%M:%S" if start.str.contains("T").any() else "%Y-%m-%d %H:%M:%S"
    layout += "%.f" if start.str.contains(".", literal=True).any() else ""
    if not start.str.contains(r"^\d{4}-").all():
        return pl.repeat(None, len(text), dtype=TIME, eager=True)
    return text.str.to_datetime(layout, time_unit="us", strict=False, cache=False)


def _parse(text: pl.Series) -> pl.Series:
    times = pl.repeat(None, len(text), dtype=TIME, eager=True)
    # Without four digits of year, 1.2.24 would be read as the year 24.
    left = text.str.contains(r"^\d{4}\D|\D\d{4}( |$)").arg_true()
    for layout in (date + clock for date in _DATES for clock in _CLOCKS):
        if left.is_empty():
            break
        parsed = text[left].str.to_datetime(layout, time_unit="us", strict=False, cache=False)
        times = times.scatter(left, parsed.dt.replace_time_zone(None))
        left = left.filter(parsed.is_null())
    return times


def in_utc(times: pl.Series, zones: pl.Series) -> pl.Series:
    """Local times as UTC, given each one's zone. An unknown zone counts as UTC."""
    for zone in zones.unique().drop_nulls():
        here = (zones == zone).arg_true()
        times = times.clone().scatter(here, _from_zone(times[here], zone))
    return times


def _from_zone(times: pl.Series, zone: str) -> pl.Series:
    if american := re.fullmatch(r"([ECMP])([SD])T", zone):
        behind = 5 + "ECMP".index(american[1]) - (american[2] == "D")
        return times.dt.offset_by(f"{behind}h")
    try:
        local = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    except pl.exceptions.PolarsError:
        return times
    return local.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
