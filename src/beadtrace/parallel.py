"""Work side by side that stops at Ctrl-C, and is safe in notebooks and unguarded scripts."""

import os
import signal
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager, suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path
from threading import Thread
from typing import TypeVar

import psutil

Item = TypeVar("Item")
Result = TypeVar("Result")

_POLL_SECONDS = 0.2  # Once Polars is loaded, Ctrl-C no longer ends an endless wait.
_THREAD_COUNTS = (
    "POLARS_MAX_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
)
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@contextmanager
def process_pool(count: int, *, threads_each: int | None = None) -> Iterator[Executor]:
    """The workers end at once with the block, or with this process if it is killed."""
    from loky import ProcessPoolExecutor

    limits = dict.fromkeys(_THREAD_COUNTS, str(threads_each)) if threads_each else {}
    # loky would take memory that grows with a large workspace for a leak, and warn.
    limits["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"
    pool = ProcessPoolExecutor(count, initializer=_serve, initargs=(os.getpid(),), env=limits)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def thread_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Results in order. Unlike an executor's threads, these do not hold up Ctrl-C."""
    with ThreadPool(threads) as pool:
        for running in [pool.apply_async(work, (item,)) for item in items]:
            while not running.ready():
                running.wait(_POLL_SECONDS)
            yield running.get()


def first_finished(futures: Collection[Future[Result]]) -> set[Future[Result]]:
    """Wait for one or more."""
    while not (done := wait(futures, timeout=_POLL_SECONDS, return_when=FIRST_COMPLETED).done):
        pass
    return done


def free_memory() -> int:
    """Bytes that new work may take, within a container's limit where there is one."""
    free = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):  # The file says "max" where there is no limit.
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free


def _serve(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process; the parent acts.
    Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(1)
