"""Parsing dates, times and durations. Polars reads numeric dates, and dateparser those in words."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache

import polars as pl

from beadtrace.errors import Message
from beadtrace.logs.tabular.cells import NAMES, Cells, as_text

TIME = pl.Datetime("us")

_ADVICE = "Write times as 2024-01-31 14:05:00."
_SLASHED = r"^(\d{1,2})[/-](\d{1,2})[/-](\d{4}|\d{2})\b"
_DOTTED = r"^(\d{1,2})\. ?(\d{1,2})\. ?(\d{4}|\d{2})\b\.?"  # Wherever it is used, the day is first.
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])(?:T?([0-2]\d)([0-5]\d)([0-5]\d)?)?(Z?)$"
_CLOCK = (
    r"(?i)^(?<day>.+?)(?:(?:T|,? +(?:at )?)"
    r"(?<h>\d\d?):(?<m>\d\d)(?::(?<s>\d\d)(?:[.,:](?<f>\d+))?)? *(?:(?<half>[ap])\.? ?m?\b\.?)?"
    r" *(?<zone>[a-z]{1,4})? *(?:(?<sign>[+-])(?<zh>\d\d?):?(?<zm>\d\d)?)?)?$"
)
_HOURS_EAST = {"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2}
_HOURS_EAST |= {"EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_HOURS_EAST |= {f"{z}{s}T": -5 - n + (s == "D") for n, z in enumerate("ECMP") for s in "SD"}
_NUMBER = r"(\d{1,12}(?:\.\d+)?)"
_ISO_DAYS = rf"^P(?:0+Y)?(?:0+M)?(?:{_NUMBER}W)?(?:{_NUMBER}D)?"
ISO_DURATION = rf"{_ISO_DAYS}(?:T(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?)?$"
_ON_A_CLOCK = rf"^(?:{_NUMBER} days?,? )?{_NUMBER}:(\d\d):{_NUMBER}$"
_DURATIONS = {_ON_A_CLOCK: (86_400, 3600, 60, 1), ISO_DURATION: (604_800, 86_400, 3600, 60, 1)}
_SERIAL_DAYS = (20_000, 80_000)  # A spreadsheet's day numbers for 1954 to 2119.
_SERIAL_OF_1970 = 25_569
_YEARS_1_TO_9999 = (-62_135_596_800 * 10**6, 253_402_300_799 * 10**6)


@dataclass
class TimeParser:
    """Parses one column of times, and scans all of it to settle a doubt such as day or month."""

    whole_column: Callable[[], Iterator[Cells]]
    month_first: bool = False  # The format's custom, for dates that could be either.
    notes: set[Message] = field(default_factory=set)

    def read(self, cells: Cells) -> pl.Series:
        """Parse cells as datetimes without a zone. A time with an offset is converted to UTC.

        The cells may hold text, Unix times or a spreadsheet's day numbers. One that cannot be read
        raises `InputError`.
        """
        values = cells.values
        if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
            values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if values.dtype in (pl.Datetime, pl.Date):
            return values.cast(TIME, strict=False)
        if not (values.dtype.is_numeric() or is_numbers(values)) or self._is_compact:
            return self._from_text(cells.holding(as_text(values)))
        if self._microseconds_per_unit is None:
            ticks = ((cells.numbers() - _SERIAL_OF_1970) * 86_400_000).round() * 1000
        else:
            ticks = (cells.numbers() * self._microseconds_per_unit).round()
        cells.refuse(~ticks.is_between(*_YEARS_1_TO_9999), _ADVICE)
        return ticks.cast(pl.Int64).cast(TIME)

    @cached_property
    def _is_compact(self) -> bool:
        """Whether the column's numbers are dates written without separators, such as 20260302."""
        return all(cells.filled().str.contains(_COMPACT).all() for cells in self.whole_column())

    @cached_property
    def _microseconds_per_unit(self) -> float | None:
        """The microseconds in one unit of the column's Unix times, judged from their size.

        It is None for a spreadsheet's day numbers.
        """
        for numbers in (cells.numbers().drop_nulls() for cells in self.whole_column()):
            if not numbers.is_between(*_SERIAL_DAYS).all():
                largest = numbers.abs().to_numpy().max()
                return float(1e6 / 1000.0 ** sum(largest >= bound for bound in (1e11, 1e14, 1e17)))
        self.notes.add("Times were read as a spreadsheet's day numbers.")
        return None

    def _from_text(self, cells: Cells) -> pl.Series:
        text = cells.values
        times = _parse_usual(text)
        if times.null_count() == text.null_count():
            return times
        spelled = text.filter(times.is_null()).unique(maintain_order=True).drop_nulls()
        plain = cells.holding(spelled).filled().str.normalize("NFKC")
        plain = plain.str.replace(_COMPACT, "$1-$2-$3 $4:$5:$6").str.strip_chars_end(": ")
        parts = plain.str.extract_groups(_CLOCK).struct.unnest()
        days, known = self._year_first(parts["day"], cells), dict[str, datetime | None]()
        for day in days.unique(maintain_order=True).drop_nulls():
            if known.setdefault(day, _parse_day(day)) is None:  # It has tried every language.
                break
        days = days.replace_strict(known, default=None).cast(TIME)
        parsed = parts.select(days + _time_of_day()).to_series()
        bad = spelled.filter(parsed.is_null() & plain.is_not_null())
        cells.refuse(text.is_in(bad.implode()), _ADVICE)
        return times.fill_null(text.replace_strict(spelled, parsed, default=None))

    def _year_first(self, text: pl.Series, cells: Cells) -> pl.Series:
        """Rewrite each date in numbers with its year first, and in four digits.

        A date whose day and month could be either way round raises `InputError`, unless
        `month_first` settles it.
        """
        day_first = self._day_first if text.str.contains(_SLASHED).any() else True
        if day_first is None and self.month_first:
            self.notes.add("Dates such as 2/1/1996 were read month first, as DataShop has them.")
        elif day_first is None:
            first, second = _slashed_parts(cells)
            cells.refuse(first != second, f"The day or the month could come first. {_ADVICE}")
        text = text.str.replace(_SLASHED, "$3-$2-$1" if day_first else "$3-$1-$2")
        text = text.str.replace(_DOTTED, "$3-$2-$1")
        return text.str.replace(r"^([0-6]\d-\d)", "20$1").str.replace(r"^([7-9]\d-\d)", "19$1")

    @cached_property
    def _day_first(self) -> bool | None:
        """Whether the day comes before the month, if any date in the column shows it."""
        for first, second in map(_slashed_parts, self.whole_column()):
            if (second > 12).any() or (first > 12).any():
                return not (second > 12).any()
        return None


def is_numbers(values: pl.Series) -> bool:
    """Return whether any of a column's first hundred values is a plain number, and not a date."""
    start = as_text(values.drop_nulls().head(100))
    return start.str.contains(r"^\s*[+-]?\d[\d,\s]*(\.[\d,]*)?([eE][+-]?\d+)?\s*$").any()


def _slashed_parts(cells: Cells) -> list[pl.Series]:
    text = as_text(cells.values).str.strip_chars()
    return [text.str.extract(_SLASHED, n).cast(pl.Int8, strict=False) for n in (1, 2)]


def _parse_usual(text: pl.Series) -> pl.Series:
    """Quickly parse ISO times that have the same layout as the first rows. Others become null."""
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
    """Parse a date, in digits or in any language's words. Returns None unless it is a full date."""
    try:
        if numbers := re.fullmatch(r"(\d{4})[-/. ]+(\d\d?)[-/. ]+(\d\d?)\.?", text):
            return datetime(*map(int, numbers.groups()))  # type: ignore[arg-type]
        if not re.search(r"[^\W\d]", text) or ":" in text:
            return None
        from dateparser import parse

        settings = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
        day: datetime | None = parse(text[:60], settings=settings)
        return None if day and day.tzinfo else day  # Stray letters can pass for a zone.
    except (ValueError, ArithmeticError):
        return None


def _time_of_day() -> pl.Expr:
    """Build an expression for the time since midnight UTC, from the groups of `_CLOCK`."""
    numbers = (pl.col(name).fill_null("0") for name in ("h", "m", "s", "zh", "zm"))
    hour, minute, second, zone_hour, zone_minute = (n.cast(int, strict=False) for n in numbers)
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    east = (zone_hour * 60 + zone_minute) * (1 - 2 * pl.col("sign").eq_missing("-").cast(pl.Int64))
    zone = pl.col("zone").fill_null("Z").str.to_uppercase()
    east += 60 * zone.replace_strict(_HOURS_EAST, default=None)
    micros = pl.col("f").fill_null("").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False)
    since = pl.duration(hours=hour, minutes=minute - east, seconds=second, microseconds=micros)
    return pl.when((hour < 24) & (minute < 60) & (second <= 60)).then(since)


def seconds_in(cells: Cells) -> pl.Series:
    """Parse durations, such as 0:01:03 or PT1M3S, as seconds. Plain numbers stay as they are."""
    values = as_text(cells.values) if cells.values.dtype == NAMES else cells.values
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
    """Convert local times to UTC, given each one's time zone. An unknown zone counts as UTC."""
    for zone in zones.unique().drop_nulls():
        local = times[here := (zones == zone).arg_true()]
        name = f"Etc/GMT{-_HOURS_EAST[zone]:+}" if zone in _HOURS_EAST else zone
        with suppress(pl.exceptions.PolarsError):
            local = local.dt.replace_time_zone(name, ambiguous="earliest", non_existent="null")
            times = times.clone().scatter(here, local.to_physical().cast(TIME))
    return times
