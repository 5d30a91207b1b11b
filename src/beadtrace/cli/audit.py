"""`beadtrace audit`, `demo` and `explore`."""

from __future__ import annotations

import signal
import sys
import webbrowser
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Annotated

import typer

import beadtrace
from beadtrace.cli import options
from beadtrace.cli.options import AsJson, Seed, flag, model_names
from beadtrace.cli.output import print_json, print_note, print_table, print_text, progress_bars
from beadtrace.cli.reading import Logs, ReadOptions
from beadtrace.files import local_path

if TYPE_CHECKING:
    from beadtrace.auditing.storage.folder import Audit


Out = Annotated[Path, flag("Folder for the report and tables.")]
Severity = StrEnum("Severity", ["high", "medium", "low"])


def audit(
    logs: Logs,
    out: Out,
    reading: ReadOptions,
    threshold: options.Threshold = None,
    max_problems: options.MaxProblems = None,
    in_a_row: options.InARow = None,
    bkt_params: options.BktParams = None,
    workspace_info: Annotated[
        Path | None, flag("Table by workspace: attributes to group by, and its rule.")
    ] = None,
    models: Annotated[
        list[str] | None, flag("Further models to score, such as bkt-forgets,irt.")
    ] = None,
    remap: Annotated[Path | None, flag("Another KC mapping, to fit beside the log's own.")] = None,
    decisions: Annotated[
        Path | None, flag("CSV of the team's decisions: key, decision, owner and note.")
    ] = None,
    fail_on: Annotated[
        Severity | None, flag("Exit with 3 if a finding is newly this severe, or worse.")
    ] = None,
    by: Annotated[
        str | None, flag("Compare classes, schools or conditions in each workspace.", "COLUMN")
    ] = None,
    jobs: Annotated[int | None, flag("Workspaces at a time. By default, one a core.")] = None,
    scheduler: Annotated[str | None, flag("Address of a Dask scheduler.")] = None,
    scratch: Annotated[
        str | None, flag("Folder or URL for pieces of the log. By default, in --out.")
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Say what to fix first in a log's content, why and how.

    It writes report.html and its tables to --out, and prints a summary.

    Run again with the same --out to resume, or to refit only the workspaces that changed.

    Example: beadtrace audit export.txt --out audit
    """
    _note_first_run()
    with progress_bars() as progress:
        result = beadtrace.audit(
            logs,
            out=out,
            threshold=threshold,
            max_problems=max_problems,
            in_a_row=in_a_row,
            bkt_params=bkt_params,
            workspace_info=workspace_info,
            models=model_names(models or []),
            remap=remap,
            decisions=decisions,
            by=by,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            scratch=scratch,
            progress=progress,
            **reading,
        )
    _print_audit(result, out, as_json)
    if fail_on and (alarms := result.newly_severe(fail_on)).height:
        print_note(f"Newly {fail_on} or worse: {', '.join(alarms['key'])}.")
        raise typer.Exit(3)


def demo(out: Out = Path("beadtrace-demo"), seed: Seed = 0, as_json: AsJson = False) -> None:
    """Simulate a small portfolio and audit it.

    It writes the simulated log and the report to --out, and prints a summary.

    Example: beadtrace demo
    """
    from beadtrace.auditing.simulation import demo_designs, write_portfolio

    simulated = out / "simulated"
    _note_first_run()
    with progress_bars() as progress:
        write_portfolio(simulated, demo_designs(seed), progress)
        result = beadtrace.audit(
            simulated / "log.parquet",
            out=out,
            bkt_params=simulated / "bkt_params.csv",
            workspace_info=simulated / "workspaces.csv",
            seed=seed,
            progress=progress,
        )
    print_note(f"The faults that were planted are listed in {simulated / 'truth.csv'}.")
    _print_audit(result, out, as_json)


def explore(
    logs: Logs,
    reading: ReadOptions,
    port: Annotated[int, flag("By default, a free one.", min=0, max=65535, show_default=False)] = 0,
    patch: Annotated[
        Path | None, flag("The CSV file that keeps your edits. By default, LOG-patch.csv.", "FILE")
    ] = None,
    decisions: Annotated[
        Path | None,
        flag(
            "The CSV file that keeps decisions on findings. By default, LOG-decisions.csv.", "FILE"
        ),
    ] = None,
    audit: Annotated[
        Path | None, flag("An audit of this log. By default, one is made.", "DIR")
    ] = None,
    factor: Annotated[
        list[str] | None,
        flag("A column or another KC model to select steps by. Repeatable.", "NAME"),
    ] = None,
    template: options.Template = None,
    browser: Annotated[bool, flag("Open the page, if run in a terminal.")] = True,
) -> None:
    """Open the workbench, to look at steps and edit KCs.

    This local page shows each step's wrong answers, and tests your edits to the KC model. It is
    served until you press Ctrl+C.

    Example: beadtrace explore export.txt --kc-model Original
    """
    from beadtrace.workbench.server import open_workbench

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that scratch files are removed.
    if factor:
        reading["factors"] = factor
    with ExitStack() as held:
        with progress_bars() as progress:
            workbench = held.enter_context(
                open_workbench(
                    logs,
                    audit or beadtrace.audit,
                    port=port,
                    patch=patch,
                    decisions=decisions,
                    template=template,
                    progress=progress,
                    **reading,
                )
            )
        print_note(*workbench.exploration.log.summary.local_remarks())
        print_note(f"Edits are kept in {workbench.exploration.saved.path}. Press Ctrl+C to stop.")
        print(f"Workbench: {workbench.address}", flush=True)
        if browser and sys.stdout.isatty():
            Thread(target=webbrowser.open, args=[workbench.address], daemon=True).start()
        workbench.run()


def _note_first_run() -> None:
    from beadtrace.models.dkt.first_run import is_first_run

    if is_first_run():
        print_note("Compiling the models for this machine. Only the first run does this.")


def _print_audit(result: Audit, out: Path, as_json: bool) -> None:
    from beadtrace.auditing.pages.terminal import opening
    from beadtrace.auditing.tables import SHORT_LIST

    summary, report = result.summary, (local_path(out) / "report.html").resolve()
    print_note(*summary["reading"]["remarks"], *result.notes, *summary["caveats"])
    if as_json:
        tables = {"fix_first": result.to_fix.head(SHORT_LIST), "workspaces": result.workspaces}
        print_json({**summary, "report": report, **tables})
        return

    print_text(opening(result))
    if result.workspaces.height > 1:
        _print_workspaces(result)
    if summary["settings"]["by"]:
        slices = result.details["slices"].sort("q_value", nulls_last=True).drop("low", "high")
        print_table(slices.head(SHORT_LIST), "The clearest differences; slices.csv has all")
    print(f"Report: {report}")


def _print_workspaces(result: Audit) -> None:
    """Print the workspaces that rank first, each with its two worst kinds of finding."""
    import polars as pl

    from beadtrace.auditing.selection.ranking import judged_rates
    from beadtrace.auditing.tables import SHORT_LIST

    worst = (
        result.details["workspace_findings"]
        .group_by("workspace")
        .agg(findings=pl.col("kind").unique(maintain_order=True).head(2).str.join(", "))
    )
    shown = (
        result.workspaces.head(SHORT_LIST)
        .join(worst, on="workspace", how="left", maintain_order="left")
        .with_columns(judged_rates())
    )
    remark = "findings" if result.summary["totals"]["ranked"] else "note"
    metrics = "error_rate", "failure_rate", "quit_rate", "auc_gap"
    title = f"First {shown.height} of {result.workspaces.height:,} workspaces"
    print_table(shown.select("priority", "workspace", "students", *metrics, remark), title)
