"""One attempt as a live tutor gives it, in the form that `read` gives it to `fit`."""

import math
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta
from numbers import Number, Real
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from beadtrace.errors import InputError, Message
from beadtrace.logs.schema import KC_SEPARATOR

_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)

Id = str | float | UUID
"""A name as a log's cell may hold it."""
Kcs = Id | Iterable[Id] | None
"""One KC, several in a list or joined by `~~`, or None for a step without one."""


class Attempt(NamedTuple):
    """One attempt's workspace, KCs and other columns, without its outcome."""

    workspace: str
    kcs: tuple[str, ...]  # Each once; none for an unmapped step.
    columns: Mapping[str, Any]  # The caller's keywords, untouched.

    def name(self, column: str) -> str | None:
        """Return the value in a column, such as `problem`, as text, or None if it is missing."""
        return as_name(self.columns.get(column), column)

    def item(self) -> tuple[str | None, ...]:
        """Return the tuple (workspace, problem, step), as `Histories.named_items` has it.

        If neither `problem` nor `step` was given, the problem is None and the step is the KCs'
        names, joined by `~~`.
        """
        if "problem" in self.columns or "step" in self.columns:
            return self.workspace, self.name("problem"), self.name("step")
        return self.workspace, None, KC_SEPARATOR.join(self.kcs)

    def number(self, column: str) -> float | None:
        """Return the value of a column of amounts, such as `hints`, or None if it is missing."""
        value: Any = self.columns.get(column)
        try:
            return None if _is_missing(value) else float(value)
        except (TypeError, ValueError):
            raise InputError(f"`{column}` is {value!r}. Give a number.") from None

    def microseconds(self) -> int | None:
        """Return the attempt's `time` in microseconds since 1970, or None if it is missing."""
        return as_microseconds(self.columns.get("time"), "`time`")


def as_microseconds(value: Any, name: Message) -> int | None:
    """Return a time in microseconds since 1970, or None if it is missing.

    A time with a zone is converted to UTC, and a number is read as seconds since 1970.
    """
    if _is_missing(value):
        return None
    try:
        if isinstance(value, datetime):
            return _microseconds(value)
        if isinstance(value, Real):
            return _microseconds(datetime.fromtimestamp(float(value), UTC))
        if isinstance(value, str | date | np.datetime64):
            return _microseconds(datetime.fromisoformat(str(value).strip()))
    except (ValueError, OverflowError, OSError):
        pass
    raise InputError(name, f" is {value!r}. Give a date or time such as '2024-01-31 14:05:00'.")


def as_name(value: Any, role: str) -> str | None:
    """Return an id as text, so that 7, 7.0 and " 7" are all "7", or None if it is missing.

    role: the name of the argument, for the `InputError` that a list or the like raises.
    """
    if isinstance(value, str):
        if not value.isascii():
            value = unicodedata.normalize("NFC", value).replace("\N{NO-BREAK SPACE}", " ")
        return value.strip() or None
    if _is_missing(value):
        return None
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, Number | UUID):
        return str(value).removesuffix(".0")
    raise InputError(f"`{role}` is {value!r}. Give text or a number.")


def as_names(value: Any, role: str) -> list[str]:
    """Convert one id or several to a list of strings, without the missing ones."""
    several = not isinstance(value, str | bytes | Mapping) and hasattr(value, "__iter__")
    return [name for each in (value if several else [value]) if (name := as_name(each, role))]


def as_kcs(value: Any) -> tuple[str, ...]:
    """Parse a step's KCs into a tuple of distinct names, from one name, "a~~b" or a list."""
    names = (name.strip() for cell in as_names(value, "kc") for name in cell.split(KC_SEPARATOR))
    return tuple(dict.fromkeys(filter(None, names)))


def as_score(answer: Any) -> float:
    """Convert True, False or a number from 0 to 1 to a float, and a missing value to NaN.

    Anything else raises an `InputError`.
    """
    if _is_missing(answer):
        return math.nan
    if isinstance(answer, Real | np.bool_) and 0 <= float(answer) <= 1:
        return float(answer)
    raise InputError(
        f"The answer is {answer!r:.60}. Give True if it was right, False if it was wrong, a share "
        "of full marks from 0 to 1, or None for a lesson."
    )


def _is_missing(value: Any) -> bool:
    """Return whether a value is None, NaN, NaT or pandas' NA, which refuses to be compared."""
    if isinstance(value, float | np.floating | datetime | np.datetime64):
        return bool(value != value)
    return value is None or type(value).__name__ == "NAType"


def _microseconds(moment: datetime) -> int:
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return (moment - _EPOCH) // _MICROSECOND
