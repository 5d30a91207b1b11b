"""`beadtrace simulate journeys`."""

from pathlib import Path
from typing import Annotated

import typer

from beadtrace.cli.output import AsJson, Seed, print_json, print_note, print_table, progress_bars

app = typer.Typer()

_SHOWN = (
    *("group", "setting", "children", "to_50", "to_80", "vs_baseline", "vs_baseline_low"),
    *("vs_baseline_high", "vs_oracle", "fatigue", "accuracy"),
    *("correlation", "correlation_per_child", "rmse", "coverage"),
)


@app.command()
def journeys(
    out: Annotated[Path | None, typer.Option(help="Write a charted HTML page here.")] = None,
    seeds: Annotated[int, typer.Option(min=2, max=2000, help="Children in each group.")] = 6,
    only: Annotated[
        list[str] | None,
        typer.Option(
            help="Run just this study, repeatable: published, policies, learners, blame, sweep "
            "or estimates."
        ),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Choose each problem after the last, not 20 at a time.")
    ] = False,
    typed_answers: Annotated[
        bool, typer.Option("--typed-answers", help="Show the tutor the answer that was given.")
    ] = False,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Compare the tutor's policies on simulated children.

    Example: beadtrace simulate journeys --only policies --seeds 10 --out journeys.html
    """
    from beadtrace.files import replacing
    from beadtrace.simulate.experiments import STUDIES, run_studies

    with progress_bars() as progress:
        tables = run_studies(only or STUDIES, seeds, seed, live, typed_answers, progress)
    options = {"seeds": seeds, "seed": seed, "live": live, "typed_answers": typed_answers}
    if as_json:
        print_json({"simulated": True, **options} | {k: t.to_dicts() for k, t in tables.items()})
    else:
        for study, table in tables.items():
            shown = table.select(name for name in _SHOWN if name in table.columns)
            print_table(shown, f"{study} (simulated children)")
    if out:
        from beadtrace.report.journeys import render

        with replacing(out) as scratch:
            scratch.write_text(render(tables, options), encoding="utf-8")
        print_note(f"Wrote {out}")
