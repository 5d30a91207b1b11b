"""The audit of a whole log: split it by workspace, audit each, rank them."""

import logging
import math
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait

import polars as pl

from beadtrace.auditing.cache import ResultCache
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.workspace import Job, Tables, audit_workspace
from beadtrace.errors import InputError
from beadtrace.logs import Partitioned, apply_kc_mapping
from beadtrace.logs.hierarchy import spellings
from beadtrace.progress import Progress

ROWS_A_THREAD = 1_500_000

_log = logging.getLogger(__name__)


def plan_jobs(
    log: Partitioned,
    settings: Settings,
    bkt_params: pl.DataFrame | None,
    remap: pl.DataFrame | None,
) -> list[Job]:
    """One job a workspace, the largest first so that none is left running alone at the end."""
    if remap is not None:
        steps = pl.selectors.by_name("workspace", "problem", "step", "kcs", require_all=False)
        known = [piece.load().select(steps).unique() for piece in log.pieces]
        apply_kc_mapping(pl.concat(known, how="diagonal"), remap)  # Refuses unknown steps.
    if bkt_params is not None:
        _check_some_kc_is_named(log, bkt_params)
    params_for, remap_for = _by_workspace(bkt_params), _by_workspace(remap)
    return [
        Job(piece, settings, params_for(piece.name), remap_for(piece.name))
        for piece in sorted(log.pieces, key=lambda piece: -piece.rows)
    ]


def _check_some_kc_is_named(log: Partitioned, bkt_params: pl.DataFrame) -> None:
    params_for, seen = _by_workspace(bkt_params), list[tuple[str, str]]()
    for piece in sorted(log.pieces, key=lambda piece: piece.rows):
        kcs = piece.load()["kcs"].explode(empty_as_null=False).unique(maintain_order=True)
        if (given := params_for(piece.name)) is not None and set(given["kc"]) & set(kcs):
            return
        seen += [(piece.name, kc) for kc in kcs.head(3)]
    raise InputError(
        "The BKT parameters name none of the log's KCs: by workspace and KC, they have "
        f"{bkt_params.select('workspace', 'kc').head(3).rows()} where the log has {seen[:3]}. "
        "Use the names that the log uses."
    )


def _by_workspace(table: pl.DataFrame | None) -> Callable[[str], pl.DataFrame | None]:
    """Gives only what concerns a workspace, so that a change elsewhere does not refit it."""
    if table is None or "workspace" not in table:
        return lambda _: table
    column = pl.col("workspace")
    spelled = spellings(table["workspace"].drop_nulls().unique(maintain_order=True))
    return lambda name: table.filter(
        column.is_null() | (column == spelled.get(name, name))
    ).with_columns(pl.when(column.is_not_null()).then(pl.lit(name)).alias("workspace"))


def run_jobs(
    jobs: list[Job], executor: Executor, at_once: int, cache: ResultCache, progress: Progress
) -> list[Tables]:
    """Each workspace's tables, by name. An error in one becomes its note."""
    results = {job.piece.name: tables for job in jobs if (tables := cache.get(job))}
    pending = [job for job in jobs if job.piece.name not in results]
    done, total = 0, sum(job.piece.rows for job in pending)
    progress("Auditing workspaces", done, total)
    for job, future in _as_completed(pending, executor, at_once):
        if future.cancelled():
            raise InputError(
                "The connection to the Dask scheduler was lost. Start it again and repeat the "
                "command: finished workspaces are kept."
            )
        if (error := future.exception()) is None:
            results[job.piece.name] = future.result()
            cache.put(job, future.result())
        elif isinstance(error, InputError):
            raise error
        else:
            _log.debug("The audit of %r failed", job.piece.name, exc_info=error)
            results[job.piece.name] = job.failed(error)
        done += job.piece.rows
        progress("Auditing workspaces", done, total)
    if not any("kcs" in tables for tables in results.values()):
        name, note = results[min(results)]["workspaces"].select("workspace", "note").row(0)
        raise InputError(f"No workspace could be audited, so nothing was written. {name}: {note}")
    return [results[name] for name in sorted(results)]


def _as_completed(
    jobs: list[Job], executor: Executor, at_once: int
) -> Iterator[tuple[Job, Future[Tables]]]:
    """Hands out few at a time, which keeps the order and lets an interrupt stop the rest."""
    waiting, running = list(jobs), dict[Future[Tables], Job]()
    # Threads share one memory, so a giant workspace runs beside small ones and not another giant.
    room = math.inf
    if isinstance(executor, ThreadPoolExecutor):
        room = max((job.piece.rows for job in jobs), default=0) + (at_once - 1) * ROWS_A_THREAD
    while waiting or running:
        fitting = (at for at, job in enumerate(waiting) if job.piece.rows <= room)
        if len(running) < at_once and (at := next(fitting, None)) is not None:
            job = waiting.pop(at)
            room -= job.piece.rows
            running[executor.submit(audit_workspace, job)] = job
            continue
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            room += running[future].piece.rows
            yield running.pop(future), future
