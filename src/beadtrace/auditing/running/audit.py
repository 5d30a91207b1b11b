"""The audit of a whole log, from reading it to writing its folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from uuid import uuid4

import polars as pl

from beadtrace.auditing.running.cache import ResultCache, digest_of
from beadtrace.auditing.running.gathering import gather
from beadtrace.auditing.running.portfolio import Given, plan_jobs, run_jobs
from beadtrace.auditing.running.summary import provenance, summarise
from beadtrace.auditing.running.workers import workers
from beadtrace.auditing.selection.decisions import remembered
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.storage.decisions_file import read_decisions
from beadtrace.auditing.storage.folder import Audit, locked, open_audit, output_folder
from beadtrace.auditing.storage.history import history_tables
from beadtrace.auditing.workspace_info import describe_workspaces, read_workspace_info
from beadtrace.errors import InputError
from beadtrace.files import StrPath, is_local, scratch_folder
from beadtrace.logs import list_files, partition, read_content, read_kc_mapping
from beadtrace.logs.options import Options
from beadtrace.logs.tabular import file_system
from beadtrace.models.bkt import BKT
from beadtrace.progress import Progress, silent


def audit(
    log: Any,
    settings: Settings,
    *,
    out: StrPath | None,
    bkt_params: Any,
    workspace_info: Any,
    remap: Any,
    decisions: Any,
    jobs: int | None,
    scheduler: str | None,
    scratch: StrPath | None,
    progress: Progress = silent,
    **reading: Any,
) -> Audit:
    """Audit each workspace of a log, write the report to `out` if given, and return the `Audit`.

    Finished work in that folder is reused. `beadtrace.audit` describes the arguments.
    """
    given = Given(
        None if bkt_params is None else BKT.from_params(bkt_params).params,
        None if remap is None else read_kc_mapping(remap),
        None if workspace_info is None else read_workspace_info(workspace_info),
        None if decisions is None else read_decisions(decisions),
        None if reading.get("content") is None else read_content(reading["content"]),
    )
    reading["lessons"] = False  # The audit judges answers.
    if settings.by:
        reading["factors"] = [*Options.of(reading).factors, settings.by]
    options = Options.of(reading | {"content": None})

    with ExitStack() as held:
        folder = held.enter_context(scratch_folder()) if out is None else out
        output = output_folder(folder, [log, reading, bkt_params, workspace_info, remap, decisions])
        working = held.enter_context(locked(output))
        cache, earlier = ResultCache(working), _earlier_audit(output.path)
        pool = held.enter_context(workers(jobs, scheduler))
        if is_local(scratch):
            scratch = held.enter_context(scratch_folder(scratch))
        place = str(working / "pieces") if scratch is None else f"{scratch}/beadtrace-{uuid4().hex}"
        held.enter_context(_emptied(place))
        if given.decisions is not None:
            given = given._replace(decisions=_as_first_decided(given.decisions, earlier))

        # The files are listed before they are read, so a change during the audit shows next time.
        files = list_files(log, options)
        is_versioned = files and all(version for *_, version in files)
        inputs = digest_of(files, options, settings, *given)
        if is_versioned and earlier and cache.is_current(output, inputs):
            result = earlier
        else:
            readers = pool.readers(log, options, files)
            pieces = partition(log, place, progress=progress, **readers, **reading)
            info = describe_workspaces(pieces.summary.workspace_info, given.workspace_info)
            planned = pool.call(plan_jobs, pieces, settings, given)
            summary = pool.call(provenance, pieces, settings, given)
            found = gather(run_jobs(planned, pool, cache, progress), given.content, given.decisions)
            summary |= summarise(found.workspaces, pieces.summary.students)
            result = Audit(*found, info, summary)
            cache.keep_only(planned)
        history = history_tables(result, earlier)
        # An audit that is reused on a later day differs by that date in its history.
        is_written = result is earlier and history["history"].equals(result.details["history"])
        result.details.update(history)
        if out is not None and not is_written:
            result.write_locked(output)
            cache.mark_current(output, inputs)
        return result


def _earlier_audit(folder: StrPath) -> Audit | None:
    with suppress(InputError):  # The folder is new, or holds no whole audit.
        return open_audit(folder)
    return None


def _as_first_decided(decided: pl.DataFrame, earlier: Audit | None) -> pl.DataFrame:
    """Return the team's decisions on findings, completed from the earlier audit if there is one.

    That audit says how each finding stood when the decision on it was made.
    """
    if earlier is None:
        return remembered(decided, decided.clear(), [], None)
    findings = earlier.findings.to_dicts() + earlier.details["workspace_findings"].to_dicts()
    return remembered(decided, earlier.details["decisions"], findings, earlier.log_end)


@contextmanager
def _emptied(place: str) -> Iterator[None]:
    """Delete a scratch folder before and after a `with` block, as its files hold student ids."""
    storage, path = file_system(place)

    def remove() -> None:
        storage.invalidate_cache()  # Other machines write here too.
        if storage.exists(path):
            storage.rm(path, recursive=True)

    remove()
    try:
        yield
    finally:
        remove()
