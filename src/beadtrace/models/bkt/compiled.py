"""What the kernels share: the BKT step made callable from them, and threads to run them on.

numba notices changes only in a kernel's own file. After editing step.py, lanes.py or proposal.py,
delete this folder's __pycache__.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numba import njit
from numba.extending import register_jitable

from beadtrace.models.bkt import step
from beadtrace.models.histories import Ints

Function = TypeVar("Function", bound=Callable[..., Any])

_LEAST_WORK_A_THREAD = 20_000  # Attempts. Less is done before a thread has started.

for _function in (step.p_correct, step.likelihoods, step.posterior, step.transition, step.update):
    register_jitable(error_model="numpy", forceinline=True)(_function)


def kernel(function: Function) -> Function:
    compiled: Function = njit(cache=True, nogil=True, error_model="numpy")(function)
    return compiled


def helper(function: Function) -> Function:
    """Compile only as part of the kernels that call it."""
    registered: Function = register_jitable(error_model="numpy", forceinline=True)(function)
    return registered


def in_threads(work: Callable[[int, int], object], starts: Ints, jobs: int | None) -> None:
    """Call `work(first, last)` on ranges of the groups that `starts` bounds, evenly by size."""
    groups = len(starts) - 1
    jobs = min(jobs or os.cpu_count() or 1, int(starts[-1]) // _LEAST_WORK_A_THREAD)
    if jobs <= 1:
        work(0, groups)
        return
    inner = np.searchsorted(starts, np.linspace(0, starts[-1], 8 * jobs, endpoint=False))
    cuts = sorted({*inner.tolist(), groups})
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(work, cuts[:-1], cuts[1:]))
