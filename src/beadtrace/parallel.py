"""Threads and processes that stop at Ctrl-C, and are safe in notebooks and unguarded scripts."""

import functools
import math
import os
import signal
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from itertools import pairwise
from operator import call, length_hint
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_POLL_SECONDS = 0.2  # Once Polars is loaded, Ctrl-C no longer ends an endless wait.
_LEAST_ROWS_A_THREAD = 20_000  # Fewer are done before a thread has started.
_MOST_PREFETCHED = 4  # Each item is a block of a log, or a workspace, in memory.
_SHARE_OF_CORES = ContextVar[int]("share_of_cores")
_THREAD_COUNTS = (
    "POLARS_MAX_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
)
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class cached_property(functools.cached_property[Result]):
    """A property that is computed once, like the one in `functools` but without a lock.

    Two threads can deadlock on the lock that Python 3.11 uses.
    """

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        super().__init__(compute)
        self.lock = nullcontext()


@contextmanager
def process_pool(count: int, *, threads_each: int | None = None) -> Iterator[Executor]:
    """Yield a pool of processes, which end with the block or if this process is killed.

    threads_each: a limit on the threads that Polars, OpenMP and BLAS use in each process.
    """
    from loky import ProcessPoolExecutor

    limits = dict.fromkeys(_THREAD_COUNTS, str(threads_each)) if threads_each else {}
    # loky would take memory that grows with a large workspace for a leak, and warn.
    limits["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"
    # glibc would hand freed arrays back at once, and getting the pages again takes a tenth longer.
    limits |= {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}
    pool = ProcessPoolExecutor(count, initializer=_serve, initargs=(os.getpid(),), env=limits)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def core_count() -> int:
    """Return how many cores this process may use, within a container's or a worker's limit."""
    import polars as pl

    return pl.thread_pool_size()


class ThreadPool(Executor):
    """A pool of threads that, unlike the standard library's, does not hold up Ctrl-C.

    Leaving its block cancels the tasks that have not started, and does not wait for the others.
    """

    def __init__(self, threads: int | None = None) -> None:
        self._most, self._started, self._is_open = threads or core_count(), 0, True
        self._tasks = SimpleQueue[Callable[[], bool]]()

    def submit(self, work: Callable[..., Result], /, *args: Any, **named: Any) -> Future[Result]:
        future = Future[Result]()
        self._tasks.put(partial(self._run, future, partial(work, *args, **named)))
        if self._started < self._most:
            self._started += 1
            Thread(target=self._serve, daemon=True).start()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_open = False
        for _ in range(self._started):
            self._tasks.put(lambda: False)

    def _serve(self) -> None:
        while self._tasks.get()():  # No task is named here, so its data is freed when it ends.
            pass

    def _run(self, future: Future[Result], task: Callable[[], Result]) -> bool:
        if not self._is_open:
            future.cancel()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(task())
            except BaseException as error:  # The caller raises it.
                future.set_exception(error)
        return True


def thread_map(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None = None,
    ahead: float = math.inf,
) -> Iterator[Result]:
    """Yield `work(item)` for each item, in order, computing them on a new pool of threads.

    threads: the size of the pool; by default, one thread for each core.
    ahead: how many items may be worked on beyond the one whose result is due.
    """
    with ThreadPool(threads) as pool:
        yield from ordered_map(pool, work, items, ahead)


def prefetched(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `work(item)` for each item, in order, while threads work on the next few items.

    If `work` prefetches too, it uses only its share of the cores. More threads would slow it.
    """
    cores = _SHARE_OF_CORES.get(core_count())
    threads = min(cores, _MOST_PREFETCHED, length_hint(items, cores))

    def within_share(item: Item) -> Result:
        _SHARE_OF_CORES.set(cores // threads)  # For this thread alone.
        return work(item)

    return map(work, items) if threads < 2 else thread_map(within_share, items, threads, threads)


def grouped(items: Iterable[Item], size: Callable[[Item], int], most: int) -> Iterator[list[Item]]:
    """Yield lists of consecutive items whose sizes add up to `most` or less.

    An item that is larger than `most` gets a list of its own.
    """
    group: list[Item] = []
    total = 0
    for item in items:
        if group and total + size(item) > most:
            yield group
            group, total = [], 0
        group.append(item)
        total += size(item)
    if group:
        yield group


def run_all(tasks: Collection[Callable[[], Result]], threaded: bool) -> list[Result]:
    """Call each task and return the results in order. If `threaded`, each has its own thread."""
    return list(thread_map(call, tasks, len(tasks)) if threaded else map(call, tasks))


def ordered_map(
    executor: Executor, work: Callable[[Item], Result], items: Iterable[Item], ahead: float
) -> Iterator[Result]:
    """Run `work` on each item through an executor, and yield the results in the items' order.

    ahead: how many items may be worked on beyond the one that is due. Where it is finite, a failure
        waits for those, so that none writes a scratch file after its folder has been removed.
    """
    waiting = deque[Future[Result]]()
    try:
        for item in items:
            waiting.append(executor.submit(work, item))
            if len(waiting) > ahead:
                yield result_of(waiting[0])
                waiting.popleft()
        while waiting:
            yield result_of(waiting[0])
            waiting.popleft()
    finally:
        while waiting and ahead < math.inf:
            first_finished([waiting.pop()])


def threads_for(rows: int, jobs: int | None) -> int:
    """Return how many threads to use for a quick pass over this many rows.

    It is one for every 20,000 rows, at least one, and at most `jobs` or else the number of cores.
    """
    return max(min(jobs or core_count(), rows // _LEAST_ROWS_A_THREAD), 1)


def map_ranges(work: Callable[[int, int], Result], starts: Any, jobs: int | None) -> list[Result]:
    """Divide groups of rows into ranges, call `work(first, last)` on each, and list the results.

    A range holds the groups from `first` up to but not including `last`. Ranges have about equally
    many rows and run on up to `jobs` threads. The results are in the order of the groups.

    starts: an array of where each group's rows start, and where the last group's end.
    """
    groups, threads = len(starts) - 1, threads_for(int(starts[-1]), jobs)
    if threads == 1:
        return [work(0, groups)]
    cuts = starts.searchsorted([starts[-1] * n / (8 * threads) for n in range(8 * threads)])
    ranges = list(pairwise(sorted({*cuts.tolist(), groups})))
    largest_first = sorted(ranges, key=lambda bounds: starts[bounds[0]] - starts[bounds[1]])
    found = thread_map(lambda bounds: work(*bounds), largest_first, threads)
    return list(map(dict(zip(largest_first, found, strict=True)).__getitem__, ranges))


def first_finished(futures: Collection[Future[Result]]) -> set[Future[Result]]:
    """Wait until one or more of the futures are done, and return the set of those that are."""
    while not (done := wait(futures, timeout=_POLL_SECONDS, return_when=FIRST_COMPLETED).done):
        pass
    return done


def result_of(future: Future[Result]) -> Result:
    """Wait for a future's result in a way that Ctrl-C can end."""
    return first_finished([future]).pop().result()


def free_memory() -> int:
    """Return the bytes that new work may take, within a container's limit where there is one."""
    import psutil

    free = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):  # The file says "max" where there is no limit.
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free


def _serve(parent: int) -> None:
    """Prepare a worker process: it ignores Ctrl-C, and ends when its parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process; the parent acts.
    Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """Wait until the parent process has ended, and then end this one."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        psutil.Process(parent).wait()
    os._exit(1)
