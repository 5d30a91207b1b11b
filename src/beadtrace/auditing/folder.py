"""`audit`, and the folder that holds its report and tables."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import polars as pl
from filelock import FileLock, Timeout
from fsspec.core import url_to_fs

from beadtrace.auditing.cache import ResultCache
from beadtrace.auditing.pages import render
from beadtrace.auditing.portfolio import gather, plan_jobs, run_jobs
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.tables import FORMAT_VERSION, AuditTables
from beadtrace.auditing.workers import workers
from beadtrace.auditing.workspace_info import describe_workspaces, read_workspace_info
from beadtrace.errors import InputError
from beadtrace.files import (
    StrPath,
    keep_inputs,
    keep_others_files,
    quote_formulas,
    replacing,
    writing_to,
)
from beadtrace.logs import partition, read_kc_mapping
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.step import MASTERY
from beadtrace.progress import Progress, silent

_FOR_SPREADSHEETS = ("workspaces", "kcs", "findings")
_FILES = ("report.html", "summary.json", *(f"{name}.csv" for name in _FOR_SPREADSHEETS))
_WORKING_FOLDER = ".work"


class Audit(AuditTables):
    """An audit's tables: `workspaces`, `kcs`, `findings`, `details` and `summary`."""

    def write(self, folder: StrPath) -> Path:
        """Write the report and tables, and return the report's path."""
        with _locked(Path(folder)):
            return self._write(Path(folder))

    def _write(self, folder: Path) -> Path:
        main = {name: getattr(self, name) for name in (*_FOR_SPREADSHEETS, "workspace_info")}
        page = render(self)
        # Every file is written in full before any takes the place of an earlier one, last first.
        with ExitStack() as written:

            def new(name: str) -> Path:
                return written.enter_context(replacing(folder / name))

            new("summary.json").write_text(json.dumps(self.summary, indent=2), encoding="utf-8")
            new("report.html").write_text(page, encoding="utf-8")
            for name in _FOR_SPREADSHEETS:
                quote_formulas(main[name]).write_csv(new(f"{name}.csv"))
            for name, table in (main | self.details).items():
                table.write_parquet(new(f"tables/{name}.parquet"))
        return folder / "report.html"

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
        shown = ("priority", "workspace", "students", "failure_rate", "auc_gap", "reason", "note")
        return self.workspaces.select(shown).head(5)


def audit(
    log: Any,
    *,
    out: StrPath | None = None,
    threshold: float = MASTERY,
    max_problems: int | None = None,
    bkt_params: Any = None,
    workspace_info: Any = None,
    models: Sequence[str] = (),
    remap: Any = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    scratch: StrPath | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> Audit:
    """Rank a log's workspaces for redesign and say what is wrong in each.

    `log` and `reading` are what `beadtrace.read` takes; files are streamed, not held in memory.
    With `out`, the audit is written there, and workspaces already finished there are reused.
    """
    if out is not None:
        logs = log if isinstance(log, list | tuple) else [log]
        given = (*logs, bkt_params, workspace_info, remap)
        keep_inputs(given, *(Path(out, name) for name in _FILES))
    named = [models] if isinstance(models, str) else models
    further = tuple(name for name in dict.fromkeys(named) if name not in ("bkt", "dkt"))
    settings = Settings(threshold, max_problems, further, seed)
    params = None if bkt_params is None else BKT.from_params(bkt_params).params
    mapping = None if remap is None else read_kc_mapping(remap)
    given_info = None if workspace_info is None else read_workspace_info(workspace_info)

    with ExitStack() as held:
        folder = Path(held.enter_context(TemporaryDirectory()) if out is None else out)
        working = held.enter_context(_locked(folder))
        executor, at_once = held.enter_context(workers(jobs, scheduler))
        place = str(working / "pieces") if scratch is None else f"{scratch}/beadtrace-{uuid4().hex}"
        pieces = partition(log, held.enter_context(_emptied(place)), progress=progress, **reading)
        info = describe_workspaces(pieces.summary.workspace_info, given_info)
        planned, cache = plan_jobs(pieces, settings, params, mapping), ResultCache(working)
        results = run_jobs(planned, executor, at_once, cache, progress)
        result = Audit(**vars(gather(results, pieces, planned[0], info)))
        if out is not None:
            result._write(folder)
            cache.keep_only(planned)
        return result


def open_audit(folder: StrPath) -> Audit:
    """Read back an audit folder."""
    try:
        summary = json.loads(Path(folder, "summary.json").read_text(encoding="utf-8"))
        if summary["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder}: written by a newer beadtrace. Upgrade to open it.")
        stored = sorted(Path(folder, "tables").glob("[!.]*.parquet"))
        tables = {path.stem: pl.read_parquet(path, glob=False) for path in stored}
        main = {name: tables.pop(name) for name in (*_FOR_SPREADSHEETS, "workspace_info")}
    except (OSError, KeyError, TypeError, json.JSONDecodeError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{folder}: not a whole audit folder ({type(error).__name__}: {error}). "
            "Give the folder that `beadtrace audit --out` wrote, or run the audit again."
        ) from error
    return Audit(**main, details=tables, summary=summary)


@contextmanager
def _locked(folder: Path) -> Iterator[Path]:
    """Yield the folder's working space, for one audit at a time. A killed one frees it."""
    keep_others_files(folder, _FILES, ours_if="tables/workspaces.parquet")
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
