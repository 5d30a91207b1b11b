"""Checking a model's options, which may come from the command line or a file."""

from collections.abc import Mapping
from functools import cache
from inspect import Parameter, signature
from math import inf
from numbers import Integral, Real
from typing import Any

from beadtrace.errors import InputError, Message, Option


@cache
def declared(kind: type) -> Mapping[str, Parameter]:
    """Return the parameters of a model class's constructor by name, with types and defaults."""
    return signature(kind).parameters


def check_positive(**options: Any) -> None:
    """Refuse any option that is not a positive, finite number."""
    for name, value in options.items():
        if not (isinstance(value, Real) and 0 < float(value) < inf):
            raise InputError(f"{name} must be a positive number, not {value!r}.")


def check_whole(least: int, **options: Any) -> None:
    """Refuse any option that is not a whole number, or is under `least`."""
    for name, value in options.items():
        if not (isinstance(value, Integral) and int(value) >= least):
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def check_chance(**options: Any) -> None:
    """Refuse any option that is not a number from 0 to 1."""
    for name, value in options.items():
        number(Option(name), value, 0, 1)


def number(name: Message, value: Any, least: float, most: float) -> float:
    """Return an option's value as a float, or refuse one outside its range."""
    if not (isinstance(value, Real) and least <= float(value) <= most):
        raise InputError(name, f" must be a number from {least:g} to {most:g}, not {value!r}.")
    return float(value)


def chosen(**options: Any) -> dict[str, Any]:
    """Return a dict of the given keyword arguments, without those that are None."""
    return {name: value for name, value in options.items() if value is not None}
