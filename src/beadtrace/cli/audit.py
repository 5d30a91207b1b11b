"""`beadtrace audit`, `demo` and `what-if`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from beadtrace.cli.output import AsJson, Seed, print_json, print_note, print_table, progress_bars
from beadtrace.cli.reading import Columns, Format, KcModel, Logs, read_logs, read_options

if TYPE_CHECKING:
    from beadtrace.auditing.folder import Audit

app = typer.Typer()

Out = Annotated[Path, typer.Option(help="Folder for the report and tables.")]
Threshold = Annotated[float, typer.Option(help="P(known) at which the tutor passes a KC.")]
MaxProblems = Annotated[
    int | None, typer.Option(help="The tutor's problem cap. By default, what the log shows.")
]
BktParams = Annotated[
    Path | None, typer.Option(help="Table of the tutor's own prior, learn, guess and slip by KC.")
]

_SHOWN_WORKSPACES = 10


@app.command()
def audit(
    logs: Logs,
    out: Out,
    threshold: Threshold = 0.95,
    max_problems: MaxProblems = None,
    bkt_params: BktParams = None,
    workspace_info: Annotated[
        Path | None, typer.Option(help="Table of attributes by workspace, to group results by.")
    ] = None,
    models: Annotated[
        list[str] | None, typer.Option(help="Further models to score, such as bkt-forgets,irt.")
    ] = None,
    remap: Annotated[
        Path | None, typer.Option(help="Another KC mapping, to fit beside the log's own.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(help="Workspaces at a time. By default, one a core.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="Address of a Dask scheduler.")] = None,
    scratch: Annotated[
        str | None, typer.Option(help="Folder or URL for pieces of the log. By default, in --out.")
    ] = None,
    format: Format = None,
    kc_model: KcModel = None,
    column: Columns = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Rank workspaces for redesign, and say what to change.

    Run again with the same --out to resume, or to refit only the workspaces that changed.

    Example: beadtrace audit export.txt --out audit
    """
    import beadtrace

    with progress_bars() as progress:
        result = beadtrace.audit(
            logs,
            out=out,
            threshold=threshold,
            max_problems=max_problems,
            bkt_params=bkt_params,
            workspace_info=workspace_info,
            models=[name.strip() for names in models or () for name in names.split(",")],
            remap=remap,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            scratch=scratch,
            progress=progress,
            **read_options(format, kc_model, column),
        )
    _print_audit(result, out, as_json)


@app.command()
def demo(out: Out = Path("beadtrace-demo"), seed: Seed = 8, as_json: AsJson = False) -> None:
    """Simulate a small portfolio and audit it.

    Example: beadtrace demo
    """
    import beadtrace
    from beadtrace.auditing.simulation import portfolio_designs, write_portfolio

    simulated = out / "simulated"
    with progress_bars() as progress:
        designs = portfolio_designs(workspaces=20, scale=0.08, faulty=0.4, seed=seed)
        write_portfolio(simulated, designs, progress)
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


@app.command("what-if")
def what_if(
    logs: Logs,
    threshold: Annotated[float, typer.Option(help="The mastery threshold to try.")] = 0.95,
    max_problems: Annotated[int | None, typer.Option(help="The problem cap to try.")] = None,
    bkt_params: Annotated[Path | None, typer.Option(help="The parameters to try.")] = None,
    current_threshold: Threshold = 0.95,
    current_max_problems: MaxProblems = None,
    current_bkt_params: BktParams = None,
    format: Format = None,
    kc_model: KcModel = None,
    column: Columns = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Simulate failures and practice time under other mastery settings.

    Example: beadtrace what-if export.txt --threshold 0.9 --max-problems 30
    """
    from beadtrace.auditing.stopping import scenarios as forecasts
    from beadtrace.models.bkt import BKT

    scenarios = forecasts.what_if(
        read_logs(logs, format, kc_model, column),
        threshold=threshold,
        max_problems=max_problems,
        bkt=BKT.from_params(bkt_params) if bkt_params else None,
        current_threshold=current_threshold,
        current_max_problems=current_max_problems,
        current_bkt=BKT.from_params(current_bkt_params) if current_bkt_params else None,
        seed=seed,
    ).drop("recommended", "recommendation")
    if as_json:
        print_json({"simulated": True, "scenarios": scenarios.to_dicts()})
    else:
        print_table(scenarios, "Simulated from each workspace's fitted model")


def _print_audit(result: Audit, out: Path, as_json: bool) -> None:
    import polars as pl

    from beadtrace.auditing.ranking import RANKED_FAILURE_RATE

    summary, report = result.summary, (out / "report.html").resolve()
    for remark in (*summary["reading"]["remarks"], *summary["caveats"]):
        print_note(remark)
    if as_json:
        print_json({**summary, "report": report, "workspaces": result.workspaces.to_dicts()})
        return

    worst = result.findings.group_by("workspace").agg(
        findings=pl.col("kind").unique(maintain_order=True).head(2).str.join(", ")
    )
    shown = (
        result.workspaces.head(_SHOWN_WORKSPACES)
        .join(worst, on="workspace", how="left", maintain_order="left")
        .with_columns(failure_rate=RANKED_FAILURE_RATE)
    )
    remark = "findings" if summary["totals"]["ranked"] else "note"
    data = "simulated attempts" if summary["simulated"] else "attempts"
    print_table(
        shown.select("priority", "workspace", "students", "failure_rate", "auc_gap", remark),
        f"First {shown.height} of {result.workspaces.height:,} workspaces, "
        f"from {summary['totals']['attempts']:,} {data}",
    )
    print(f"Report: {report}")
