"""`beadtrace simulate portfolio` and `journeys`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from beadtrace.cli.options import AsJson, Seed, flag
from beadtrace.cli.output import print_json, print_note, print_table, progress_bars
from beadtrace.files import output_files, write_text

if TYPE_CHECKING:
    import polars as pl

# Narrow enough for a terminal; --json and the page have every figure.
_HEADINGS = {
    "group": "children",
    "setting": "policy",
    "to_80": "problems to 80%",
    "ratio": "x first policy",
    "accuracy": "share right",
    "longest_misses": "misses in a row",
    "correlation": "correlation",
    "correlation_per_child": "within a child",
    "rmse": "typical error",
    "coverage": "share in range",
}


def portfolio(
    out: Annotated[Path, flag("Folder for the log and its truth file.")],
    workspaces: Annotated[int, flag("308 gives the published portfolio.")] = 24,
    scale: Annotated[float, flag("Size of each workspace; 1 is as published.")] = 0.1,
    faulty: Annotated[float, flag("Share of workspaces given a design fault.")] = 0.25,
    ability: Annotated[
        float, flag("Spread of ability in logits; at 0, students follow BKT exactly.")
    ] = 0.5,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Simulate a mastery tutor's logs, with known design faults.

    Writes log.parquet, truth.csv, workspaces.csv and the tutor's bkt_params.csv.

    Example: beadtrace simulate portfolio --out portfolio --workspaces 24 --scale 0.1
    """
    from beadtrace.auditing.simulation import portfolio_designs, write_portfolio

    designs = portfolio_designs(workspaces, scale, faulty, ability, seed)
    with progress_bars() as progress:
        attempts = write_portfolio(out, designs, progress)
    log, faults = out / "log.parquet", sum(design.fault is not None for design in designs)
    if as_json:
        figures = {"workspaces": workspaces, "faulty_workspaces": faults, "attempts": attempts}
        print_json({"simulated": True, **figures, "log": log})
    else:
        print(f"Simulated {attempts:,} attempts in {workspaces:,} workspaces: {log}")
        print(f"{faults:,} have a planted fault: {out / 'truth.csv'}")


def journeys(
    out: Annotated[Path | None, flag("Write a charted HTML page here.")] = None,
    seeds: Annotated[int, flag("Children in each group.", min=2, max=2000)] = 6,
    only: Annotated[
        list[str] | None,
        flag(
            help="Run just this study, repeatable: published, policies, learners, support, blame, "
            "sweep or estimates."
        ),
    ] = None,
    live: Annotated[
        bool, flag("Choose each problem after the last, not 20 at a time.", name="--live")
    ] = False,
    typed_answers: Annotated[
        bool, flag("Show the tutor the answer that was given.", name="--typed-answers")
    ] = False,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Study the tutor and its policies on simulated children.

    It prints a table for each study, and --out writes a page of charts.

    Example: beadtrace simulate journeys --only policies --seeds 10 --out journeys.html
    """
    from beadtrace.tutor.simulation.experiments import STUDIES, run_studies
    from beadtrace.tutor.simulation.page import render

    options = {"seeds": seeds, "seed": seed, "live": live, "typed_answers": typed_answers}
    with output_files(out):
        with progress_bars() as progress:
            tables = run_studies(only or STUDIES, seeds, seed, live, typed_answers, progress)
        if out:
            write_text(render(tables, options), out)
            print_note(f"Wrote {out}")
    if as_json:
        print_json({"simulated": True, **options, **tables})
    else:
        for study, table in tables.items():
            print_table(_shown(table), f"{study} (simulated children)")


def _shown(table: "pl.DataFrame") -> "pl.DataFrame":
    """Return the columns of a study's table that fit a terminal, rounded and under headings."""
    import polars as pl

    if "to_80" in table.columns:
        ratio, low, high = (
            pl.col(f"vs_baseline{end}").cast(float).round(2) for end in ("", "_low", "_high")
        )
        table = table.with_columns(
            pl.col("to_80").round().cast(int),
            pl.col("longest_misses").round(1),
            ratio=pl.coalesce(pl.format("{} ({}-{})", ratio, low, high), ratio.cast(str)),
        )
    return table.select(**{label: name for name, label in _HEADINGS.items() if name in table})
