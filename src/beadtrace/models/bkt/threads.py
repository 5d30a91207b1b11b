"""Running a kernel on ranges of students or KCs at once."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import numpy as np

from beadtrace.models.coding import Ints

Result = TypeVar("Result")

_LEAST_WORK_A_THREAD = 20_000  # Attempts. Less is done before a thread has started.


def thread_count(attempts: int, jobs: int | None) -> int:
    return max(min(jobs or os.cpu_count() or 1, attempts // _LEAST_WORK_A_THREAD), 1)


def in_threads(work: Callable[[int, int], Result], starts: Ints, jobs: int | None) -> list[Result]:
    """Call `work(first, last)` on ranges of the groups that `starts` bounds, evenly by size."""
    groups = len(starts) - 1
    jobs = thread_count(int(starts[-1]), jobs)
    if jobs == 1:
        return [work(0, groups)]
    inner = np.searchsorted(starts, np.linspace(0, starts[-1], 8 * jobs, endpoint=False))
    ranges = pairwise(sorted({*inner.tolist(), groups}))
    largest_first = sorted(ranges, key=lambda bounds: starts[bounds[0]] - starts[bounds[1]])
    with ThreadPoolExecutor(jobs) as pool:
        running = {bounds: pool.submit(work, *bounds) for bounds in largest_first}
        return [running[bounds].result() for bounds in sorted(running)]
