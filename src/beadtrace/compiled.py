"""The one way in which inner loops are compiled, and their machine code kept between runs."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from numba import njit
from numba.extending import register_jitable

import beadtrace

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use. Division by zero gives infinity or NaN, as in NumPy."""
    # numba names its cache after the function, and notices changes only in that function's file.
    function.__qualname__ += f"_{_digest_of_imports(function.__globals__)}"
    compiled: Function
    try:
        compiled = njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        compiled = njit(**_OPTIONS, **options)(function)
    return compiled


def helper(function: Function) -> Function:
    """Compile only as part of the kernels that call it. Python calls it as it stands."""
    registered: Function = register_jitable(error_model="numpy", forceinline=True)(function)
    return registered


def subroutine(function: Function) -> Function:
    """A helper that is too large to copy into each place that calls it."""
    registered: Function = register_jitable(error_model="numpy")(function)
    return registered


def _digest_of_imports(names: dict[str, Any]) -> str:
    """Of what a kernel may freeze into its code: numbers, and the files of our own functions."""
    parts = [beadtrace.__version__]
    for name, value in names.items():
        if isinstance(value, int | float):
            parts.append(f"{name}={value}")
        elif inspect.ismodule(value) or (callable(value) and not isinstance(value, type)):
            home = inspect.getmodule(value)
            if home and home.__name__.startswith("beadtrace."):
                parts.append(_file_digest(inspect.getfile(home)))
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:8]


@cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
