"""Checks on the types of a public function's arguments, so that a wrong type fails at once."""

import inspect
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin

from beadtrace.errors import InputError, Option, did_you_mean

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_KINDS: dict[Any, tuple[Any, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
    os.PathLike: (os.PathLike, "a path"),
    Sequence: (Iterable, "a list"),
    Callable: (Callable, "a function"),
    NoneType: (NoneType, "None"),
}


def checked(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a function so that it raises `InputError` for an argument of the wrong type.

    The types come from its annotations. An unknown keyword is refused too. An argument whose type
    is Any, or is not yet imported, is not checked.
    """
    signature = inspect.signature(function)

    @cache
    def declared() -> tuple[dict[str, Any], list[str] | None]:
        """Return each argument's type, and the keywords that are allowed, or None if any is."""
        own = {name: _resolved(p.annotation, function) for name, p in signature.parameters.items()}
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                unpacked = get_args(own.pop(name))
                return own, [*own, *unpacked[0].__annotations__] if unpacked else None
        return own, list(own)

    @wraps(function)
    def call(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        own, known = declared()
        if known is not None and (name := next((n for n in keywords if n not in known), None)):
            raise InputError(
                f"{function.__name__} has no argument {name!r}.{did_you_mean(name, known)} "
                f"It takes {', '.join(name for name in known if name != 'self')}."
            )
        for name, value in signature.bind(*args, **keywords).arguments.items():
            _check(name, value, own.get(name, Any))
        return function(*args, **keywords)

    return call


def _check(name: str, value: Any, annotation: Any) -> None:
    """Raise `InputError` if an argument does not match its annotation, or is a negative seed."""
    choices = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    if not any(_fits(value, choice) for choice in choices):
        wanted = " or ".join(dict.fromkeys(map(_described, choices)))
        shown = repr(value) if isinstance(value, str | Real | None) else _a(type(value))
        raise InputError(Option(name), f" must be {wanted}, not {shown}.")
    if name == "seed" and value is not None and value < 0:
        raise InputError(Option(name), f" must be 0 or more, not {value}.")


def _resolved(annotation: Any, function: Any) -> Any:
    """Return the type that an annotation names, or Any if that is not imported yet."""
    try:
        return eval(annotation, function.__globals__) if isinstance(annotation, str) else annotation
    except NameError:
        return Any


def _fits(value: Any, annotation: Any) -> bool:
    kind = get_origin(annotation) or annotation
    if kind is bool:
        return isinstance(value, Hashable) and value in (False, True)
    if kind in (int, float) and isinstance(value, bool):
        return False
    if kind in (Any, inspect.Parameter.empty) or not isinstance(kind, type):
        return True
    return isinstance(value, _KINDS[kind][0] if kind in _KINDS else kind)


def _described(annotation: Any) -> str:
    kind = get_origin(annotation) or annotation
    return "True or False" if kind is bool else _KINDS[kind][1] if kind in _KINDS else _a(kind)


def _a(kind: type) -> str:
    """Return a type's name after "a" or "an"."""
    return f"{'an' if kind.__name__[0].lower() in 'aeiou' else 'a'} {kind.__name__}"


def is_pandas(value: object) -> bool:
    """Return whether a value is a pandas frame, without importing pandas."""
    return hasattr(value, "iloc") and hasattr(value, "columns")
