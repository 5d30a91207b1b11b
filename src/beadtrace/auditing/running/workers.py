"""Where workspaces run: in this process, in a process a core, or on a Dask cluster."""

import math
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from multiprocessing import current_process
from typing import Any

from threadpoolctl import threadpool_limits

from beadtrace import parallel
from beadtrace.auditing.running.cache import source_digest
from beadtrace.auditing.running.workspace import Job, audit_workspace
from beadtrace.auditing.tables import Tables
from beadtrace.errors import InputError, Option
from beadtrace.logs import list_files
from beadtrace.logs.options import Options
from beadtrace.parallel import Result

Outcomes = Generator[tuple[Job, Tables | BaseException], None, None]

ROWS_A_WORKER = 1_500_000  # What each further worker adds to the rows in memory at once.
BYTES_A_ROW, BYTES_A_WORKER = 320, 350_000_000
# A worker takes about a second to start, which is worth it only for several seconds of work.
SECONDS_WORTH_WORKERS = 4
_SECONDS_A_WORKSPACE, _SECONDS_A_ROOT_ROW = 0.03, 0.0015
_WAIT_FOR_A_WORKER_SECONDS = 300


@dataclass(frozen=True)
class Workers:
    """Runs workspaces' audits on this machine's cores or, given a `client`, on a Dask cluster."""

    at_once: int
    client: Any = None
    executor: Executor | None = None

    def audit(self, jobs: list[Job]) -> Outcomes:
        """Audit each job's workspace, and yield the job with its tables or error as it ends.

        Closing the generator stops the rest.
        """
        if self.executor:
            return hand_out(jobs, self.executor, self.at_once, math.inf)
        return _on_this_machine(jobs, self.at_once)

    def call(self, work: Callable[..., Result], *given: Any) -> Result:
        """Return `work(*given)`, computed on a cluster's worker if there is one, or else here."""
        if self.executor:
            return parallel.result_of(self.executor.submit(work, *given))
        return work(*given)

    def readers(self, log: Any, options: Options, files: object) -> dict[str, Any]:
        """Return the keyword arguments that make `partition` read the log on the cluster.

        They are empty if there is no cluster, or if any worker lists other `files` than this
        machine.
        """
        if self.client and files:
            theirs = self.client.run(list_files, log, options, on_error="return")
            if all(listed == files for listed in theirs.values()):
                return {"executor": self.executor, "at_once": self.at_once}
        return {}


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    """Yield `Workers` for the Dask cluster at `scheduler`, or else for up to `jobs` local cores."""
    if jobs is not None and jobs < 1:
        raise InputError(f"The number of jobs is {jobs}. Give 1 or more.")
    if scheduler is None:
        yield Workers(min(jobs or parallel.core_count(), parallel.core_count()))
        return
    with _cluster(scheduler) as client:
        threads = max(1, sum(client.nthreads().values()))
        yield Workers(2 * threads, client, client.get_executor(pure=False))


def _on_this_machine(jobs: list[Job], cores: int) -> Outcomes:
    """Audit the jobs' workspaces locally, and yield each job with its tables or its error.

    It uses as many processes as the cores and the free memory allow, or just this one for little
    work.
    """
    sizes = [job.piece.rows for job in jobs]
    largest, free = max(sizes, default=0), parallel.free_memory()
    count = min(cores, len(jobs), (free - largest * BYTES_A_ROW) // BYTES_A_WORKER)
    # A daemon process may start no others.
    if count < 2 or sum(map(_seconds, jobs)) < SECONDS_WORTH_WORKERS or current_process().daemon:
        count = 1
    jobs = [replace(job, threaded=cores > count) for job in jobs]
    if count == 1:
        yield from _in_this_process(jobs)
        return
    # A giant workspace runs beside small ones, and not beside another giant.
    room = min(largest + (count - 1) * ROWS_A_WORKER, (free - count * BYTES_A_WORKER) / BYTES_A_ROW)
    # One workspace a core beats threads inside one. Each worker's next job waits in the queue.
    with parallel.process_pool(count, threads_each=1) as pool:
        yield from hand_out(jobs, pool, 2 * count, max(room, largest))


def _seconds(job: Job) -> float:
    """Estimate the seconds that a workspace's audit takes, which grow as the root of its rows."""
    alone = _SECONDS_A_WORKSPACE + _SECONDS_A_ROOT_ROW * math.sqrt(job.piece.rows)
    return alone * (1 + len(job.settings.models) + (job.remap is not None))


def _in_this_process(jobs: list[Job]) -> Outcomes:
    with threadpool_limits(1):  # As in a worker, so that sums come out the same.
        for job in jobs:
            try:
                outcome: Tables | Exception = audit_workspace(job)
            except Exception as error:
                outcome = error
            yield job, outcome


def hand_out(jobs: list[Job], executor: Executor, at_once: int, room: float) -> Outcomes:
    """Audit workspaces on an executor, and yield each job with its tables or error as it ends.

    Jobs start in order, `at_once` at a time. One that would put more than `room` rows in memory
    waits, and later ones may start before it.
    """
    waiting, running = list(jobs), dict[Future[Tables], Job]()
    try:
        while waiting or running:
            fitting = (at for at, job in enumerate(waiting) if job.piece.rows <= room)
            if len(running) < at_once and (at := next(fitting, None)) is not None:
                job = waiting.pop(at)
                room -= job.piece.rows
                running[executor.submit(audit_workspace, job)] = job
                continue
            for future in parallel.first_finished(running):
                if isinstance(failure := future.exception(), BrokenExecutor):
                    raise failure
                room += running[future].piece.rows
                yield running.pop(future), failure or future.result()
    except BrokenExecutor as error:
        raise InputError(
            "A worker was killed, most likely for lack of memory. Repeat the audit with a lower ",
            Option("jobs"),
            ": finished workspaces are kept.",
        ) from error


@contextmanager
def _cluster(address: str) -> Iterator[Any]:
    """Yield a Dask client whose workers have this version of beadtrace."""
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError(
            Option("scheduler"),
            " needs Dask. In the beadtrace folder, run: pip install '.[cluster]'",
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
        try:
            yield client
        except CancelledError as error:
            raise InputError(
                "The connection to the Dask scheduler was lost. Start it again and repeat the "
                "audit: finished workspaces are kept."
            ) from error
        except KilledWorker as error:
            raise InputError(
                "Reading the log killed several Dask workers, most likely for lack of memory. "
                "Give them more with `dask worker --memory-limit`."
            ) from error
