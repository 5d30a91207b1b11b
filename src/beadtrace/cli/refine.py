"""`beadtrace refine`."""

from pathlib import Path
from typing import Annotated

import typer

from beadtrace.cli.notes import print_workspace_notes
from beadtrace.cli.output import AsJson, Seed, print_json, print_note, print_table, progress_bars
from beadtrace.cli.reading import Columns, Format, KcModel, Logs, read_logs

app = typer.Typer()

_MOST_ROWS_PRINTED = 40


@app.command()
def refine(
    logs: Logs,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    factor: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A column or another KC model that describes steps. Repeatable."
        ),
    ] = None,
    name: Annotated[str, typer.Option(help="The new KC model's name.")] = "refined",
    template: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            metavar="FILE",
            help="A KC model exported from DataShop, for the step ids that its import needs.",
        ),
    ] = None,
    validate: Annotated[
        bool,
        typer.Option(help="Score changed workspaces on unseen students, beside BKT and DKT."),
    ] = True,
    format: Format = None,
    kc_model: KcModel = None,
    column: Columns = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Search for a better KC model, and write it for DataShop or `audit --remap`.

    Example: beadtrace refine export.txt --kc-model Original --factor Textbook --out refined
    """
    import polars as pl

    from beadtrace.auditing.edits import refine as search
    from beadtrace.auditing.edits.result import check_folder, check_template
    from beadtrace.files import keep_inputs

    check_folder(out)
    keep_inputs([*logs, template, kc_model], out / "kc_model.txt", out / "refined_log.parquet")
    attempts = read_logs(logs, format, kc_model, column, factors=factor or ())
    if template:
        check_template(template, attempts)
    with progress_bars() as progress:
        found = search(attempts, factor or (), validate=validate, seed=seed, progress=progress)
    written = found.write(out, name=name, template=template)
    if found.unwritten:
        print_note(
            f"A mapping by step cannot give {found.unwritten:,} attempts their new KCs. "
            f"{written[-1]} is the log with every change made."
        )
    if found.mapping is not None and not template:
        print_note("To import the model into DataShop, add --template, which supplies step ids.")
    if as_json:
        print_json(found.figures())
        return

    fits = [{"model": "before", **found.before}, {"model": "after", **found.after}]
    print_table(pl.DataFrame(fits), "AFM fit")
    changed = found.workspaces.filter(pl.col("changes") > 0)
    if changed.height:
        changes = found.changes["workspace", "change", "basis", "bic_change", "held_out_gain"]
        print_table(changes.head(_MOST_ROWS_PRINTED), f"Changes ({changes.height:,} in all)")
    if changed["dkt_auc"].count():
        scores = changed.select("workspace", "^.*(_loss|_auc|_closed)$")
        print_table(scores.head(_MOST_ROWS_PRINTED), "On students that the search never saw")
    print_workspace_notes(found.workspaces)
    print(f"Wrote {written[0] if written else out}")
