"""`beadtrace study`."""

from pathlib import Path
from typing import Annotated

import typer

from beadtrace.cli.output import AsJson, Seed, print_json, print_note, progress_bars
from beadtrace.cli.reading import Columns, Format, KcModel, Logs, read_logs

app = typer.Typer()


@app.command()
def study(
    logs: Logs,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for study.html and study.json.")],
    ratings: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Teachers' ratings: student, kc, rating, estimate. "
            "By default NAME-ratings.csv, where it lies beside the log NAME.",
        ),
    ] = None,
    format: Format = None,
    kc_model: KcModel = None,
    column: Columns = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Find the shape of learning, a trial's result, and where the model fails.

    Example: beadtrace study class.parquet --out study
    """
    from beadtrace.study import analysis
    from beadtrace.study.answers import answers
    from beadtrace.study.page import write
    from beadtrace.study.ratings import ratings_path

    attempts = read_logs(logs, format, kc_model, column, extras=analysis.EXTRA_COLUMNS.names())
    beside = [path for path in map(ratings_path, logs) if path.is_file()]
    with progress_bars() as progress:
        found = analysis.study(
            attempts, [ratings] if ratings else beside, seed=seed, progress=progress
        )
    page = write(found, out)
    if as_json:
        print_json(found.figures())
    else:
        for answer in answers(found).values():
            print(f"{answer.question}\n  {answer.text}")
    print_note(f"Report{' on simulated students' if found.simulated else ''}: {page}")
