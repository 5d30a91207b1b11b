"""An audit's result, and the folder that holds its report and tables."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path

import polars as pl

from beadtrace.arguments import checked
from beadtrace.auditing.pages.findings import Findings, to_fix
from beadtrace.auditing.pages.report import pages
from beadtrace.auditing.pages.terminal import opening
from beadtrace.auditing.pages.tickets import ticket, tickets_table
from beadtrace.auditing.selection.decisions import Standing
from beadtrace.auditing.selection.tables import LOW, SEVERITIES
from beadtrace.auditing.storage.migration import migrated
from beadtrace.auditing.tables import FORMAT_VERSION, AuditTables
from beadtrace.errors import InputError
from beadtrace.files import OutputFolder, StrPath, local_path, take_lock, write_csv, writing_to
from beadtrace.models.display import as_html

_MAIN = ("workspaces", "kcs", "findings", "workspace_info")
_ALWAYS_AS_CSV = (*_MAIN[:3], "steps", "finding_steps", "workspace_findings", "answers", "history")
_FOR_SPREADSHEETS = (*_ALWAYS_AS_CSV, "slices", "kc_ranking")  # The last two where they have rows.
_FILES = (
    *("report.html", "summary.json", "tickets.md", "tickets.csv"),
    *("tables/*.parquet", "briefs/*.html"),
    *(f"{name}.csv" for name in _FOR_SPREADSHEETS),
)
_WORKING_FOLDER = ".work"


class Audit(AuditTables):
    """The result of an audit: the tables `workspaces`, `kcs`, `findings`, `steps` and `details`."""

    @property
    def steps(self) -> pl.DataFrame:
        return self.details["steps"]

    @property
    def answers(self) -> pl.DataFrame:
        return self.details["answers"]

    @property
    def to_fix(self) -> pl.DataFrame:
        """The findings still to fix, in rank order.

        Side effects are left out, and so are findings that were dismissed or done.
        """
        return to_fix(self.findings)

    def write(self, folder: StrPath) -> Path:
        """Write the report and tables to a folder, and return the report's path."""
        output = output_folder(folder)
        with locked(output):
            return self.write_locked(output)

    def write_locked(self, output: OutputFolder) -> Path:
        """Do the work of `write`, for a caller that already holds the folder's lock."""
        tables = {name: getattr(self, name) for name in _MAIN} | self.details
        with output.writing() as new:
            (new / "summary.json").write_text(json.dumps(self.summary, indent=2), encoding="utf-8")
            (new / "tables").mkdir()
            (new / "briefs").mkdir()
            for name, page in pages(self):
                (new / name).write_text(page, encoding="utf-8")
            serious = Findings(self).described(self.to_fix.filter(pl.col("severity") != LOW))
            (new / "tickets.md").write_text("\n".join(map(ticket, serious)), encoding="utf-8")
            write_csv(tickets_table(serious), new / "tickets.csv")
            for name, table in tables.items():
                table.write_parquet(new / "tables" / f"{name}.parquet")
                if name in _ALWAYS_AS_CSV or (name in _FOR_SPREADSHEETS and table.height):
                    write_csv(table, new / f"{name}.csv")
        return output.path / "report.html"

    def newly_severe(self, severity: str) -> pl.DataFrame:
        """Return a table of the findings to fix that have newly become at least this severe.

        That is, the last audit into this folder rated them lower or lacked them. A dismissed
        finding that has just grown clearly worse counts too. The rows are those of
        `workspace_findings`, so a fault that workspaces share has one for each.
        """
        levels = list(SEVERITIES[: SEVERITIES.index(severity) + 1])
        before = self.details["changes"].filter(pl.col("severity_before").is_in(levels))
        was_worse = before.filter(standing_before=Standing.WORSE)["key"].implode()
        is_worse = pl.col("standing").eq_missing(Standing.WORSE) & ~pl.col("key").is_in(was_worse)
        own = to_fix(self.details["workspace_findings"]).filter(pl.col("severity").is_in(levels))
        return own.filter(~pl.col("key").is_in(before["key"].implode()) | is_worse)

    def __repr__(self) -> str:
        return f"{opening(self)}\nFirst by priority:\n{self._leaders()}"

    def _repr_html_(self) -> str:
        table = as_html("First by priority", self._leaders(), ())
        return f"<pre>{escape(opening(self))}</pre>{table}"

    def _leaders(self) -> pl.DataFrame:
        shown = ("priority", "workspace", "students", "failure_rate", "quit_rate", "auc_gap")
        return self.workspaces.select(*shown, "reason", "note").head(5)


@checked
def open_audit(folder: StrPath) -> Audit:
    """Open an audit that this version of beadtrace, or an earlier one, wrote.

    folder: the audit's `out` folder.

    Returns the same `Audit` that `audit` returned.
    """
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


def output_folder(folder: StrPath, inputs: object = ()) -> OutputFolder:
    """Return the `OutputFolder` that an audit fills, which never overwrites its `inputs`."""
    return OutputFolder(folder, "audit", names=_FILES, inputs=inputs)


@contextmanager
def locked(output: OutputFolder) -> Iterator[Path]:
    """Lock an audit's folder against other audits, and yield its working subfolder.

    If another audit holds the lock, this raises `InputError`. A process that is killed frees it.
    """
    output.check()
    folder = output.path
    working = folder.absolute() / _WORKING_FOLDER
    with writing_to(folder):
        working.mkdir(parents=True, exist_ok=True)
        refusal = f"{folder}: another audit is writing here. Wait for it, or choose another folder."
        lock = take_lock(working / "lock", refusal)
    with lock:
        yield working
