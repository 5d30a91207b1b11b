"""Planning a job for each workspace of a log, and running the jobs."""

import logging
import math
from contextlib import closing
from typing import NamedTuple

import polars as pl

from beadtrace.auditing.evidence.evidence import typical_error_rate
from beadtrace.auditing.evidence.fitted import usual_rule
from beadtrace.auditing.running.cache import ResultCache
from beadtrace.auditing.running.workers import Workers
from beadtrace.auditing.running.workspace import Job
from beadtrace.auditing.selection.decisions import Decision
from beadtrace.auditing.selection.keys import concerns
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.tables import Tables, distinct_steps
from beadtrace.auditing.workspace_info import by_workspace, with_stated_rule
from beadtrace.errors import InputError
from beadtrace.logs import Partitioned, apply_kc_mapping
from beadtrace.progress import Progress

MOST_STEPS = 2_000_000
"""Rows of the steps table in a whole audit, which holds it in memory."""

_log = logging.getLogger(__name__)


class Given(NamedTuple):
    """The tables that the user gave beside the log, each as read, or None."""

    bkt_params: pl.DataFrame | None
    remap: pl.DataFrame | None
    workspace_info: pl.DataFrame | None
    decisions: pl.DataFrame | None
    content: pl.DataFrame | None


def plan_jobs(log: Partitioned, settings: Settings, given: Given) -> list[Job]:
    """List a `Job` for each workspace, the largest first so that none runs alone at the end.

    Each job holds its workspace's own settings and its part of the `given` tables. A KC mapping
    with unknown steps, or BKT parameters that name none of the log's KCs, raise `InputError`.
    """
    if given.remap is not None:
        known = [distinct_steps(piece.load()) for piece in log.pieces]
        apply_kc_mapping(pl.concat(known, how="diagonal"), given.remap)  # Refuses unknown steps.
    if given.bkt_params is not None:
        _check_some_kc_is_named(log, given.bkt_params)
    pieces = {piece.name: piece for piece in sorted(log.pieces, key=lambda piece: -piece.rows)}
    sizes = {name: piece.rows for name, piece in pieces.items()}
    usual = usual_rule(sizes, lambda name: pieces[name].load_coded())
    settings_for = with_stated_rule(settings, given.workspace_info)
    params_for, remap_for = by_workspace(given.bkt_params), by_workspace(given.remap)
    content_for, done = by_workspace(given.content), []
    if given.decisions is not None:
        done = given.decisions.filter(decision=Decision.DONE)["as_of", "key"].drop_nulls().rows()
    return [
        Job(
            piece,
            settings_for(name).helped_by(usual, piece.rows),
            params_for(name),
            remap_for(name),
            typical_error_rate(log.summary.mean_score),
            done=tuple(sorted((since, key) for since, key in done if concerns(key, name))),
            content=content_for(name),
        )
        for name, piece in pieces.items()
    ]


def _check_some_kc_is_named(log: Partitioned, bkt_params: pl.DataFrame) -> None:
    params_for, seen = by_workspace(bkt_params), list[tuple[str, str]]()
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


def run_jobs(
    jobs: list[Job], workers: Workers, cache: ResultCache, progress: Progress
) -> list[Tables]:
    """Audit each workspace and cache its result, or take that result from the cache.

    Returns a list with each workspace's dict of tables, in order of workspace name. A workspace
    that fails gets only a row with the error as its note. An `InputError` from a worker is raised,
    and so is an error if no workspace could be audited.
    """
    results, all_rows = dict[str, Tables](), sum(job.piece.rows for job in jobs)

    def keep(job: Job, tables: Tables) -> None:
        results[job.piece.name] = within_budget(tables, job.piece.rows / all_rows)

    for job in jobs:
        if tables := cache.get(job):
            keep(job, tables)
    pending = [job for job in jobs if job.piece.name not in results]
    bugs: list[BaseException] = []
    done, total = 0, sum(job.piece.rows for job in pending)
    progress("Auditing workspaces", done, total)
    with closing(workers.audit(pending)) as outcomes:
        for job, outcome in outcomes:
            if isinstance(outcome, InputError):
                raise outcome
            if isinstance(outcome, BaseException):
                # This is a bug of ours. The other workspaces go on, and it keeps its traceback.
                _log.error("The audit of %r failed", job.piece.name, exc_info=outcome)
                bugs.append(outcome)
                keep(job, job.failed(outcome))
            else:
                cache.put(job, outcome)
                keep(job, outcome)
            done += job.piece.rows
            progress("Auditing workspaces", done, total)
    if not any("kcs" in tables for tables in results.values()):
        if bugs:
            raise bugs[0]
        name, note = results[min(results)]["workspaces"].select("workspace", "note").row(0)
        raise InputError(f"No workspace could be audited, so nothing was written. {name}: {note}")
    return [results[name] for name in sorted(results)]


def within_budget(tables: Tables, share: float) -> Tables:
    """Trim a workspace's tables to its most attempted steps, so that a huge audit fits in memory.

    It may keep `share` of `MOST_STEPS` steps, where `share` is its part of the log's attempts. So a
    log of up to `MOST_STEPS` attempts never loses any. A note is added if steps are left out.
    """
    most, names = math.ceil(share * MOST_STEPS), ["problem", "step"]
    if "steps" not in tables or (steps := tables["steps"]).height <= most:
        return tables
    kept = steps.filter(pl.col("attempts").rank("ordinal", descending=True) <= most)
    dropped = steps.join(kept, names, "anti", nulls_equal=True)
    trimmed = {
        name: tables[name].join(dropped, names, "anti", nulls_equal=True, maintain_order="left")
        for name in tables.keys() & {"finding_steps", "answers", "effects"}
    }
    note = {
        "workspace": steps["workspace"][0],
        "check": "steps",
        "reason": f"The lists of steps hold the {most:,} most attempted of {steps.height:,}. Audit "
        "this workspace alone for the rest.",
    }
    skipped = pl.concat([tables.get("not_assessed", pl.DataFrame()), pl.DataFrame([note])])
    return tables | trimmed | {"steps": kept, "not_assessed": skipped}
