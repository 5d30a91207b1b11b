"""Dates, times and durations. Polars reads ISO times; dateutil reads each other day once."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache

import polars as pl

from beadtrace.errors import Message
from beadtrace.logs.tabular.cells import Cells, as_text

TIME = pl.Datetime("us")

_ADVICE = "Write times as 2024-01-31 14:05:00."
_SLASHED = r"^(\d{1,2})[/-](\d{1,2})[/-](\d{4}|\d{2})\b"
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])(?:T?([0-2]\d)([0-5]\d)([0-5]\d)?)?(Z?)$"
_CLOCK = (
    r"(?i)^(?<day>.+?)(?:(?:T|,? +(?:at )?)"
    r"(?<h>\d\d?):(?<m>\d\d)(?::(?<s>\d\d)(?:[.,:](?<f>\d+))?)?"
    r" *(?<half>[ap])?(?:\.?m\.?)? *(?:Z|UTC|GMT)? *(?:(?<sign>[+-])(?<zh>\d\d):?(?<zm>\d\d)?)?)?$"
)
_NUMBER = r"(\d{1,12}(?:\.\d+)?)"
ISO_DURATION = (
    rf"^P(?:0+Y)?(?:0+M)?(?:{_NUMBER}W)?(?:{_NUMBER}D)?"
    rf"(?:T(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?)?$"
)
_DURATIONS = {
    rf"^(?:{_NUMBER} days?,? )?{_NUMBER}:(\d\d):{_NUMBER}$": (86_400, 3600, 60, 1),
    ISO_DURATION: (604_800, 86_400, 3600, 60, 1),
}
_SERIAL_DAYS = (20_000, 80_000)  # A spreadsheet's day numbers for 1954 to 2119.
_SERIAL_OF_1970 = 25_569
_YEARS_1_TO_9999 = (-62_135_596_800 * 10**6, 253_402_300_799 * 10**6)


@dataclass
class Clock:
    """Reads one column's times. What a block of cells leaves open, the whole column settles."""

    whole_column: Callable[[], Iterator[Cells]]
    month_first: bool = False  # The format's custom, for dates that could be either.
    notes: set[Message] = field(default_factory=set)

    def read(self, cells: Cells) -> pl.Series:
        """Times without a zone. One that states its offset becomes UTC."""
        values = cells.values
        if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
            values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if values.dtype in (pl.Datetime, pl.Date):
            return values.cast(TIME, strict=False)
        if (values.dtype.is_numeric() or is_numbers(values)) and not self._is_compact:
            return self._from_numbers(cells)
        return self._from_text(cells.holding(as_text(values)))

    @cached_property
    def _is_compact(self) -> bool:
        """Whether the numbers are dates without their marks, such as 20260302."""
        return all(cells.filled().str.contains(_COMPACT).all() for cells in self.whole_column())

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
        spelled = text.filter(times.is_null()).unique().drop_nulls()
        plain = cells.holding(spelled).filled().str.normalize("NFKC")
        plain = plain.str.replace(_COMPACT, "$1-$2-$3 $4:$5:$6").str.strip_chars_end(": ")
        parts = plain.str.extract_groups(_CLOCK).struct.unnest()
        days = self._year_first(parts["day"], cells)
        known = {day: _parse_day(day) for day in days.unique().drop_nulls()}
        days = days.replace_strict(known, default=None, return_dtype=TIME)
        parsed = parts.select(days + _time_of_day()).to_series()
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
        return text.str.replace(r"^([0-6]\d-\d)", "20$1").str.replace(r"^([7-9]\d-\d)", "19$1")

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
    for ending in ("Z", ".0"):
        if start.str.ends_with(ending).any():
            text, start = text.str.strip_suffix(ending), start.str.strip_suffix(ending)
    layout = "%Y-%m-%dT%H:%M:%S" if start.str.contains("T").any() else "%Y-%m-%d %H:%M:%S"
    layout += "%.f" if start.str.contains(".", literal=True).any() else ""
    if not start.str.contains(r"^\d{4}-").all():
        return pl.repeat(None, len(text), dtype=TIME, eager=True)
    return text.str.to_datetime(layout, time_unit="us", strict=False, cache=False)


@lru_cache(maxsize=2**16)
def _parse_day(text: str) -> datetime | None:
    """None unless the text gives a year, a month and a day, and nothing else."""
    from dateutil.parser import parse

    year_first = re.match(r"\d{4}", text) is not None
    try:
        one, other = (
            parse(text[:60], default=default, ignoretz=True, dayfirst=not year_first)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
    except (ValueError, OverflowError, ArithmeticError):
        return None
    # dateutil swaps a month over 12 with the day, which would hide a column of mixed layouts.
    swapped = year_first and (month := re.match(r"\d{4}\D(\d+)", text)) and int(month[1]) > 12
    return one if one == other and not swapped else None


def _time_of_day() -> pl.Expr:
    hour, minute, second, zone_hour, zone_minute = (
        pl.col(name).fill_null("0").cast(pl.Int64, strict=False)
        for name in ("h", "m", "s", "zh", "zm")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    east = (zone_hour * 60 + zone_minute) * (1 - 2 * pl.col("sign").eq_missing("-").cast(pl.Int64))
    micros = pl.col("f").fill_null("").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False)
    since = pl.duration(hours=hour, minutes=minute - east, seconds=second, microseconds=micros)
    return pl.when((hour < 24) & (minute < 60) & (second <= 60)).then(since)


def seconds_in(cells: Cells) -> pl.Series:
    """Numbers as they are, and durations such as 0:01:03 or PT1M3S in seconds."""
    values = cells.values
    if values.dtype in (pl.Duration, pl.Time):
        return values.cast(pl.Duration("us")).dt.total_microseconds() / 1e6
    if values.dtype != pl.String or not values.drop_nulls().head(1000).str.contains("[:P]").any():
        return cells.numbers()
    # A spreadsheet keeps a duration as a time on its day zero.
    text = values.str.strip_chars().str.replace(r"^1899-12-3[01] ", "")
    for pattern, units in _DURATIONS.items():
        parts = text.str.extract_groups(pattern).struct.unnest().cast(pl.Float64, strict=False)
        total = pl.sum_horizontal(part * unit for part, unit in zip(parts, units, strict=True))
        spelled = pl.when(text.str.contains(pattern)).then(total.cast(pl.String))
        text = pl.select(spelled.otherwise(text)).to_series()
    return cells.holding(text).numbers()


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
