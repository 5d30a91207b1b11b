"""Decorators that compile inner loops with numba, and cache their machine code on disk."""

import gc
import hashlib
import inspect
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

import beadtrace

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_LONGEST_COMPILE_SECONDS = 60


def kernel(function: Function, **options: Any) -> Function:
    """Decorate an inner loop so that numba compiles it on first use, and caches the result.

    Division by zero gives infinity or NaN, as in NumPy. The loop may make no arrays, so that
    numba need not count references to them, and it compiles and runs faster.
    """
    options = _OPTIONS | {"_nrt": False} | options
    # numba names its cache after the function, and notices changes only in that function's file.
    function.__qualname__ += f"_{_digest_of_imports(function.__globals__)}"
    try:
        dispatcher = njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        dispatcher = njit(**options)(function)
    dispatcher.compile = partial(_compile_once, dispatcher, dispatcher.compile)
    return cast(Function, dispatcher)


def allocating_kernel(function: Function, **options: Any) -> Function:
    """Decorate an inner loop as `kernel` does, but allow it to allocate arrays of its own."""
    return kernel(function, _nrt=True, **options)


def is_uncached(compiled: Any) -> bool:
    """Return whether a numba function has a cache folder, but no machine code in it yet."""
    folder = compiled.stats.cache_path
    return bool(folder) and not any(Path(folder).glob(f"*.{compiled.__qualname__}-*.nbi"))


def _compile_once(dispatcher: Any, compile: Callable[[Any], Any], signature: Any) -> Any:
    """Compile a numba function for one signature, and return the result.

    If another process is compiling it for the first time, this waits and loads that one's result.
    """
    with global_compiler_lock, ExitStack() as held:
        if is_uncached(dispatcher):
            from filelock import FileLock

            if gc.isenabled():  # Searching the compiler's objects for cycles takes a tenth longer.
                gc.disable()
                held.callback(gc.enable)
            path = Path(dispatcher.stats.cache_path, f"{dispatcher.__qualname__}.lock")
            with suppress(OSError, NotImplementedError):  # It is then compiled twice, no worse.
                held.enter_context(FileLock(path, timeout=_LONGEST_COMPILE_SECONDS))
        return compile(signature)


def helper(function: Function) -> Function:
    """Decorate a function so that numba functions can call it, with its code inlined in theirs.

    It stays an ordinary function when Python calls it.
    """
    return cast(Function, register_jitable(**_OPTIONS, forceinline=True)(function))


def subroutine(function: Function) -> Function:
    """Decorate a function so that numba functions can call it, without forcing it to be inlined.

    It suits a function too large for `helper`, which copies the code into each caller.
    """
    return cast(Function, register_jitable(**_OPTIONS)(function))


def _digest_of_imports(names: dict[str, Any]) -> str:
    """Return a short hash of what numba may build into a function from its module's `names`.

    It covers the package's version, the module's numeric constants, and the source files of the
    beadtrace functions and modules that it uses. A change in any of them then renews the cache.
    """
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
