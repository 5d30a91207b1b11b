"""Where workspaces run: threads on this machine, or a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

import polars as pl
from threadpoolctl import threadpool_limits

from beadtrace.auditing.cache import source_digest
from beadtrace.errors import InputError

_WAIT_FOR_A_WORKER_SECONDS = 300


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[tuple[Executor, int]]:
    """An executor, and how many workspaces to hand it at a time."""
    if scheduler is not None:
        with _cluster(scheduler) as cluster:
            yield cluster
        return
    if jobs is not None and jobs < 1:
        raise InputError(f"The number of jobs is {jobs}. Give 1 or more.")
    jobs = jobs or pl.thread_pool_size()  # Polars counts the cores that a container really has.
    # One workspace a core beats threads inside one, so the libraries get one thread each.
    with threadpool_limits(1), ThreadPoolExecutor(jobs) as threads:
        yield threads, jobs


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "--scheduler needs Dask. In the beadtrace folder, run: pip install '.[cluster]'"
        ) from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Start one with `dask scheduler` "
            "and give the address that it prints."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WAIT_FOR_A_WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"The Dask scheduler at {address!r} has no workers. Start them with "
                f"`dask worker {address}`."
            ) from error
        # Results are kept under this machine's version, so no other may compute them.
        digests = client.run(source_digest, on_error="return")
        if others := [worker for worker, digest in digests.items() if digest != source_digest()]:
            raise InputError(
                f"The Dask workers {', '.join(others)} have another version of beadtrace, or "
                "none. Install this machine's version there and restart them."
            )
        yield client.get_executor(pure=False), 2 * max(1, sum(client.nthreads().values()))
