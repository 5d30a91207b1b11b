"""`audit`, and the folder that holds its report and tables."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import polars as pl
from filelock import FileLock, Timeout
from fsspec.core import url_to_fs

from beadtrace.arguments import checked
from beadtrace.auditing.cache import ResultCache
from beadtrace.auditing.gathering import gather
from beadtrace.auditing.migration import VERSION_1_FILES, migrated
from beadtrace.auditing.pages import pages
from beadtrace.auditing.portfolio import plan_jobs, run_jobs
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.stopping.sharing import usual_rule
from beadtrace.auditing.tables import FORMAT_VERSION, AuditTables
from beadtrace.auditing.workers import workers
from beadtrace.auditing.workspace import Job
from beadtrace.auditing.workspace_info import (
    describe_workspaces,
    read_workspace_info,
    with_stated_rule,
)
from beadtrace.errors import InputError
from beadtrace.files import OutputFolder, StrPath, local_path, write_csv, writing_to
from beadtrace.logs import partition, read_kc_mapping
from beadtrace.models.bkt import BKT
from beadtrace.progress import Progress, silent

_MAIN = ("workspaces", "kcs", "findings", "workspace_info")
_FOR_SPREADSHEETS = (*_MAIN[:3], "steps", "finding_steps", "workspace_findings", "slices")
_FILES = (
    *("report.html", "summary.json", "tables/*.parquet", "briefs/*.html"),
    *(f"{name}.csv" for name in _FOR_SPREADSHEETS),
)
_WORKING_FOLDER = ".work"


class Audit(AuditTables):
    """An audit's tables: `workspaces`, `kcs`, `findings`, `steps`, `details` and `summary`."""

    @property
    def steps(self) -> pl.DataFrame:
        return self.details["steps"]

    def write(self, folder: StrPath) -> Path:
        """Write the report and tables, and return the report's path."""
        output = _output_folder(folder)
        with _locked(output):
            return self._write(output)

    def _write(self, output: OutputFolder) -> Path:
        tables = {name: getattr(self, name) for name in _MAIN} | self.details
        with output.writing() as new:
            (new / "summary.json").write_text(json.dumps(self.summary, indent=2), encoding="utf-8")
            (new / "tables").mkdir()
            (new / "briefs").mkdir()
            for name, page in pages(self):
                (new / name).write_text(page, encoding="utf-8")
            for name, table in tables.items():
                table.write_parquet(new / "tables" / f"{name}.parquet")
                if name in _FOR_SPREADSHEETS and (name != "slices" or table.height):
                    write_csv(table, new / f"{name}.csv")
        return output.path / "report.html"

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self._leaders()}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._headline())}</p>{self._leaders()._repr_html_()}"

    def _headline(self) -> str:
        data = "simulated attempts" if self.summary["simulated"] else "attempts"
        return (
            f"Audit of {self.summary['totals']['attempts']:,} {data}: {self.workspaces.height:,} "
            f"workspaces, {self.findings.height:,} findings. First by priority:"
        )

    def _leaders(self) -> pl.DataFrame:
        shown = ("priority", "workspace", "students", "failure_rate", "quit_rate", "auc_gap")
        return self.workspaces.select(*shown, "reason", "note").head(5)


def audit(
    log: Any,
    settings: Settings,
    *,
    out: StrPath | None,
    bkt_params: Any,
    workspace_info: Any,
    remap: Any,
    jobs: int | None,
    scheduler: str | None,
    scratch: StrPath | None,
    progress: Progress = silent,
    **reading: Any,
) -> Audit:
    """See `beadtrace.audit`."""
    params = None if bkt_params is None else BKT.from_params(bkt_params).params
    mapping = None if remap is None else read_kc_mapping(remap)
    given_info = None if workspace_info is None else read_workspace_info(workspace_info)

    if settings.by:
        reading["factors"] = [*reading.get("factors", ()), settings.by]

    with ExitStack() as held:
        folder = held.enter_context(TemporaryDirectory()) if out is None else out
        output = _output_folder(folder, [log, reading, bkt_params, workspace_info, remap])
        working = held.enter_context(_locked(output))
        pool = held.enter_context(workers(jobs, scheduler))
        place = str(working / "pieces") if scratch is None else f"{scratch}/beadtrace-{uuid4().hex}"
        pieces = partition(log, held.enter_context(_emptied(place)), progress=progress, **reading)
        info = describe_workspaces(pieces.summary.workspace_info, given_info)
        planned = _with_own_rules(plan_jobs(pieces, settings, params, mapping), given_info)
        cache = ResultCache(working)
        results = run_jobs(planned, pool, cache, progress)
        given = {"bkt_params": params is not None, "remap": mapping is not None}
        result = Audit(**vars(gather(results, pieces, settings, given, info)))
        if out is not None:
            result._write(output)
            cache.keep_only(planned)
        return result


@checked
def open_audit(folder: StrPath) -> Audit:
    """Read back an audit folder, of this version of beadtrace or an earlier one."""
    path = local_path(folder)
    try:
        summary = json.loads((path / "summary.json").read_text(encoding="utf-8"))
        if summary["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder}: written by a newer beadtrace. Upgrade to open it.")
        stored = sorted((path / "tables").glob("[!.]*.parquet"))
        tables = {file.stem: pl.read_parquet(file, glob=False) for file in stored}
        if absent := set(_MAIN) - set(tables):
            raise FileNotFoundError(f"tables/{min(absent)}.parquet")
        tables, summary = migrated(tables, summary)
    except (OSError, KeyError, TypeError, json.JSONDecodeError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{folder}: not a whole audit folder ({type(error).__name__}: {error}). "
            "Give the folder that an audit wrote, or run the audit again."
        ) from error
    return Audit(**{name: tables.pop(name) for name in _MAIN}, details=tables, summary=summary)


def _with_own_rules(jobs: list[Job], workspace_info: pl.DataFrame | None) -> list[Job]:
    """Each job with the rule stated for its workspace, and the one usual in the portfolio."""
    pieces = {job.piece.name: job.piece for job in jobs}
    usual = usual_rule({name: p.rows for name, p in pieces.items()}, lambda n: pieces[n].load())
    stated = with_stated_rule(jobs[0].settings, workspace_info)
    return [
        replace(job, settings=stated(job.piece.name).helped_by(usual, job.piece.rows))
        for job in jobs
    ]


def _output_folder(folder: StrPath, inputs: object = ()) -> OutputFolder:
    try:
        version = json.loads((local_path(folder) / "summary.json").read_bytes())["format_version"]
    except (OSError, ValueError, KeyError, TypeError):
        version = None
    unrecorded = VERSION_1_FILES if version == 1 else ()
    return OutputFolder(folder, "audit", names=_FILES, inputs=inputs, also_ours=unrecorded)


@contextmanager
def _locked(output: OutputFolder) -> Iterator[Path]:
    """Yield the folder's working space, for one audit at a time. A killed one frees it."""
    output.check()
    folder = output.path
    working = folder.absolute() / _WORKING_FOLDER
    lock = FileLock(working / "lock", timeout=0)
    with writing_to(folder):
        working.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"{folder}: another audit is writing here. Wait for it, or choose another folder."
            ) from None
    try:
        yield working
    finally:
        lock.release()


@contextmanager
def _emptied(place: str) -> Iterator[str]:
    """Pieces hold student ids: remove this audit's afterwards, and a killed one's beforehand."""
    storage, path = url_to_fs(place)

    def remove() -> None:
        if storage.exists(path):
            storage.rm(path, recursive=True)

    remove()
    try:
        yield place
    finally:
        remove()
