"""Worker processes that are safe from notebooks and scripts without a main guard."""

import os
import signal
from collections.abc import Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import TypeVar

import psutil

Result = TypeVar("Result")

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
    pool = ProcessPoolExecutor(count, initializer=_serve, initargs=(os.getpid(),), env=limits)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def first_finished(futures: Collection[Future[Result]]) -> set[Future[Result]]:
    """Wait for one or more. Once Polars is loaded, Ctrl-C no longer ends an endless wait."""
    while not (done := wait(futures, timeout=0.2, return_when=FIRST_COMPLETED).done):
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
