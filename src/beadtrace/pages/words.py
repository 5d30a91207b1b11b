"""Formatting of numbers and phrases for pages. A missing number is shown as a dash."""

import math
from collections.abc import Sequence

MISSING = "\N{EN DASH}"


def _shown(value: float | None, form: str) -> str:
    if value is None or not math.isfinite(value):
        return MISSING
    return format(value, form).replace("-", "\N{MINUS SIGN}")


def count(value: float | None) -> str:
    return _shown(value, "z,.0f")


def brief_count(value: float) -> str:
    """Format a count briefly, for an axis: 300, 20k, 1.5M."""
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:.3g}{letter}"
    return count(value)


def roughly(value: float) -> str:
    """Format an estimate as a whole number of at most two significant figures, such as "1,200"."""
    return count(float(f"{value:.2g}"))


def percent(value: float | None, digits: int = 0) -> str:
    return _shown(value, f"z.{digits}%")


def fixed(value: float | None, digits: int = 3) -> str:
    return _shown(value, f"z,.{digits}f")


def signed(value: float | None, digits: int = 3) -> str:
    return _shown(value, f"+z,.{digits}f")


def points(value: float | None, digits: int = 1) -> str:
    """Format a difference of two proportions as signed percentage points: 0.032 gives "+3.2"."""
    return signed(None if value is None else 100 * value, digits)


def plural(number: float, noun: str) -> str:
    return f"{count(number)} {noun}{'' if number == 1 else 's'}"


def listed(phrases: Sequence[str]) -> str:
    """Join phrases as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def upper_first(phrase: str) -> str:
    return phrase[:1].upper() + phrase[1:]


def web_address(url: str | None) -> str | None:
    """Return the URL if it is an http or https one, and so safe to link to. Otherwise None."""
    return url if url and url.lower().startswith(("http://", "https://")) else None
