"""BKT's options on rates, checked and turned into the limits of a fit."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from beadtrace.errors import InputError, check_names, did_you_mean
from beadtrace.models.attempt import as_name
from beadtrace.models.bkt.classes import PART_OF, Slots
from beadtrace.models.bkt.rates import RATES
from beadtrace.models.histories import Floats
from beadtrace.models.options import number

Fixed = Mapping[str, Any]
"""By rate: a value, or by KC a value, or by KC and class a value."""
Bounds = Mapping[str, Sequence[float]]


def checked_fixed(fixed: Any) -> Fixed:
    """Validate BKT's `fixed` option, and return it with names as text and values as floats."""

    def held(value: Any, name: str, depth: int) -> Any:
        if not (depth and isinstance(value, Mapping)):
            return number(name, value, 0, 1)
        return {
            as_name(key, "fixed"): held(each, f"{name} of {key!r}", depth - 1)
            for key, each in value.items()
        }

    example = "Write it as {'slip': 0.1}, or by KC as {'slip': {'area': 0.1}}."
    return {
        rate: held(value, f"The fixed {rate}", 2)
        for rate, value in _by_rate("fixed", fixed, example)
    }


def checked_bounds(bounds: Any) -> Bounds:
    """Validate BKT's `bounds` option, and return a dict from each rate in it to (low, high)."""
    example, checked = "Write it as {'guess': [0.05, 0.3]}.", {}
    for rate, pair in _by_rate("bounds", bounds, example):
        if not (isinstance(pair, list | tuple) and len(pair) == 2):
            raise InputError(f"The bounds of {rate} are {pair!r}. {example}")
        low = number(f"The lower bound of {rate}", pair[0], 0, 1)
        checked[rate] = low, number(f"The upper bound of {rate}", pair[1], low, 1)
    return checked


def fixed_rates(fixed: Fixed, names: pl.DataFrame, slots: pl.DataFrame) -> Floats:
    """Expand BKT's `fixed` option to an array of (slot, rate), with NaN for the rates to fit.

    names: the table of KCs. slots: a table with a row for each KC, and each class of a KC.
    """
    held = np.full((slots.height, len(RATES)), np.nan)
    for rate, given in fixed.items():
        column = held[:, RATES.index(rate)]
        if not isinstance(given, Mapping):
            column[:] = given
            continue
        kcs = names["kc"].gather(slots["owner"])
        for slot, (kc, part, label) in enumerate(zip(kcs, *slots["part", "class"], strict=True)):
            value = given.get(kc, np.nan)
            if isinstance(value, Mapping):
                value = value.get(label, np.nan) if part == PART_OF[rate] else np.nan
            column[slot] = value
    return held


def check_fixed_names(fixed: Fixed, slots: Slots) -> None:
    """Refuse a `fixed` option that names a KC or a class which the log lacks."""
    for rate, given in fixed.items():
        for kc, value in given.items() if isinstance(given, Mapping) else ():
            owners = (slots.names["kc"] == kc).arg_true()
            if not len(owners):
                raise InputError(
                    f"fixed[{rate!r}] names the KC {kc!r}, which the log does not have."
                    f"{did_you_mean(kc, slots.names['kc'])}"
                )
            if isinstance(value, Mapping):
                own = pl.col("owner").is_in(owners.to_list()), pl.col("part") == PART_OF[rate]
                for label in sorted(set(value) - set(slots.table.filter(*own)["class"])):
                    raise InputError(
                        f"fixed[{rate!r}] names the class {label!r} of {kc!r}, which has no {rate} "
                        "of its own. Check the name, and the `multi` option that makes classes."
                    )


def _by_rate(option: str, given: Any, example: str) -> Iterable[tuple[str, Any]]:
    """Return an option's (rate, value) pairs, or refuse one that is not a mapping from rates."""
    if not isinstance(given, Mapping):
        raise InputError(f"{option} is {given!r}. {example}")
    check_names("rate", given, RATES)
    return given.items()
