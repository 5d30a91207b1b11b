"""The commands that plan a change: refine, try-edit, rank-kc-models and what-if."""

from pathlib import Path
from typing import Annotated, Any

import beadtrace
from beadtrace.cli import options, output
from beadtrace.cli.options import AsJson, Seed, flag
from beadtrace.cli.reading import Logs, ReadOptions, read_log
from beadtrace.errors import InputError
from beadtrace.files import output_files, write_csv

_MOST_ROWS_PRINTED, _POINTS_PRINTED = 40, 10


def refine(
    logs: Logs,
    reading: ReadOptions,
    out: Annotated[Path, flag("The folder to write.", "DIR")],
    factor: Annotated[
        list[str] | None,
        flag("A column or another KC model that describes steps. Repeatable.", "NAME"),
    ] = None,
    name: Annotated[str, flag("The new KC model's name.")] = "refined",
    template: options.Template = None,
    validate: Annotated[
        bool, flag("Score changed workspaces on unseen students, beside BKT and DKT.")
    ] = True,
    unnamed: Annotated[
        bool, flag("Also make splits that nothing in the log names.", name="--unnamed")
    ] = False,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Search for a better KC model.

    The model is written to --out, for DataShop and for `audit --remap`. It prints the AFM fit
    before and after, and the changes made.

    Example: beadtrace refine export.txt --kc-model Original --factor Textbook --out refined
    """
    import polars as pl

    from beadtrace.auditing.edits.result import check_template, output_folder
    from beadtrace.logs import check_kc_model_name

    check_kc_model_name(name)
    output_folder(out, [logs, reading, template]).check()
    attempts = read_log(logs, **reading | {"factors": factor or ()})
    if template:
        check_template(template, attempts)
    search: dict[str, Any] = {"unnamed": unnamed, "validate": validate, "seed": seed}
    with output.progress_bars() as progress:
        found = beadtrace.refine(
            attempts, factor or (), **search, progress=progress, content=reading.get("content")
        )
    written = found.write(out, name=name, template=template)
    output.print_note(*found.notes)
    if found.unwritten:
        output.print_note(
            f"A mapping by step cannot give {found.unwritten:,} attempts their new KCs. "
            f"{written[-1]} is the log with every change made."
        )
    if found.mapping is not None and not template:
        output.print_note(
            "To import the model into DataShop, add --template, which supplies step ids."
        )
    if as_json:
        output.print_json(found.figures())
        return

    fits = [{"model": "before", **found.before}, {"model": "after", **found.after}]
    output.print_table(pl.DataFrame(fits), "AFM fit")
    changed = found.workspaces.filter(pl.col("changes") > 0)
    if changed.height:
        changes = found.changes["workspace", "change", "reason", "basis", "held_out_gain"]
        output.print_table(changes.head(_MOST_ROWS_PRINTED), f"Changes ({changes.height:,} in all)")
    if changed["dkt_auc"].count():
        scores = changed.select("workspace", "^.*(_loss|_auc|_closed)$")
        output.print_table(scores.head(_MOST_ROWS_PRINTED), "On students that the search never saw")
    output.print_workspace_notes(found.workspaces)
    if count := found.suggested_tags.height:
        print(f"Text suggests a KC for {count:,} untagged steps: see {out / 'suggested_tags.csv'}")
    print(f"Wrote {written[0] if written else out}")


def try_edit(
    logs: Logs,
    reading: ReadOptions,
    patch: Annotated[Path | None, flag("A patch, or a whole KC model file.", "FILE")] = None,
    split: Annotated[str | None, flag("Split --steps off this KC.", "KC")] = None,
    merge: Annotated[list[str] | None, flag("Merge these KCs. Repeat it.", "KC")] = None,
    remove_tag: Annotated[str | None, flag("Take it off --steps.", "KC")] = None,
    add_tag: Annotated[str | None, flag("Put it on --steps.", "KC")] = None,
    retag: Annotated[str | None, flag("Make it the one KC of --steps.", "KC")] = None,
    rename: Annotated[str | None, flag("Call it by --name.", "KC")] = None,
    steps: Annotated[
        list[str] | None, flag("Steps whose 'problem: step' contains this. Repeatable.", "TEXT")
    ] = None,
    name: Annotated[str, flag("The new KC of a split, merge or renaming.", "KC")] = "new KC",
    workspace: Annotated[str | None, flag("The one workspace to edit.", "NAME")] = None,
    out: Annotated[Path | None, flag("Save it as a patch.", "FILE")] = None,
    as_json: AsJson = False,
) -> None:
    """Test your own edit to the KC model.

    The edit is scored on held-out students, and its learning curves are printed as tables. With
    --out, it is saved as a patch.

    Example: beadtrace try-edit export.txt --split compose --steps QUESTION1 --name decompose
    """
    import polars as pl

    from beadtrace.auditing.edits.edit import Edit, Operation, steps_in
    from beadtrace.auditing.edits.trying import steps_named
    from beadtrace.logs import write_kc_patch

    # The flags are named for the operations, and listed in their order.
    flags = dict(zip(Operation, (split, merge, remove_tag, add_tag, retag, rename), strict=True))
    given = [operation for operation, value in flags.items() if value is not None]
    if len(given) + (patch is not None) != 1:
        raise InputError(
            "Give one of --patch, --split, --merge, --remove-tag, --add-tag, --retag and --rename."
        )
    if bool(steps) == bool(patch or merge or rename):
        raise InputError(
            "--split, --remove-tag, --add-tag and --retag need --steps; no other takes it."
        )
    with output_files(out, inputs=[logs, reading, patch], again=False):
        attempts = read_log(logs, **reading)
        chosen = steps_in(steps_named(attempts, steps, workspace)) if steps else ()
        old = tuple(merge or filter(None, (split, remove_tag, rename)))
        new = name if split or merge or rename else add_tag or retag
        change = patch or Edit(given[0], old, new, chosen)
        tried = beadtrace.try_edit(attempts, change, workspace=workspace)
        if out:
            write_kc_patch(tried.patch, out)
    if as_json:
        output.print_json(tried.figures())
        return

    for title, curves in ("before", tried.before), ("after", tried.after):
        early = curves.filter(pl.col("opportunity") <= _POINTS_PRINTED)
        if early.height:
            table = early.pivot("opportunity", index=["workspace", "kc"], values="error_rate")
            output.print_table(
                table.head(_MOST_ROWS_PRINTED), f"Error rate by opportunity, {title}"
            )
    if tried.workspaces.height > 1:
        output.print_table(tried.workspaces.head(_MOST_ROWS_PRINTED), "Gain in nats")
    changed = "step" if "kc" not in tried.patch else "KC"
    count = tried.patch.height
    print(f"Changed {count:,} {changed}{'s' * (count != 1)}. {tried.verdict}")
    if out:
        print(f"Wrote {out}")


def rank_kc_models(
    logs: Logs,
    reading: ReadOptions,
    model: Annotated[
        list[str] | None, flag("A KC model or column to rank. Repeatable; all by default.", "NAME")
    ] = None,
    out: Annotated[Path | None, flag("A CSV file to write.", "FILE")] = None,
    as_json: AsJson = False,
) -> None:
    """Rank an export's KC models on held-out students.

    It prints a table with each one's distance from the best, in nats.

    Example: beadtrace rank-kc-models export.txt --out ranking.csv
    """

    with output_files(out, inputs=[logs, reading]), output.progress_bars() as progress:
        ranking = beadtrace.rank_kc_models(logs, model, progress=progress, **reading)
        if out:
            write_csv(ranking, out)
    if as_json:
        output.print_json(ranking)
    else:
        output.print_table(ranking, "KC models; `behind` is in nats, with its 95% interval")


def what_if(
    logs: Logs,
    reading: ReadOptions,
    threshold: Annotated[float | None, flag("The mastery threshold to try.")] = None,
    max_problems: Annotated[int | None, flag("The problem cap to try.")] = None,
    in_a_row: Annotated[int | None, flag("The number right in a row to try.")] = None,
    bkt_params: Annotated[Path | None, flag("The parameters to try.")] = None,
    current_threshold: options.Threshold = None,
    current_max_problems: options.MaxProblems = None,
    current_in_a_row: options.InARow = None,
    current_bkt_params: options.BktParams = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Forecast failures and practice under another rule.

    Students are simulated under the threshold, streak, cap or parameters that you give, and the
    forecasts are printed as a table.

    A setting left out stays as it is now.

    Example: beadtrace what-if export.txt --threshold 0.9 --max-problems 30
    """
    scenarios = beadtrace.what_if(
        read_log(logs, **reading),
        threshold=threshold,
        max_problems=max_problems,
        in_a_row=in_a_row,
        bkt=bkt_params,
        current_threshold=current_threshold,
        current_max_problems=current_max_problems,
        current_in_a_row=current_in_a_row,
        current_bkt=current_bkt_params,
        seed=seed,
    ).drop("recommended", "recommendation")
    if as_json:
        output.print_json({"simulated": True, "scenarios": scenarios})
        return
    shown = scenarios.drop_nulls("scenario").drop("note")
    title = "Simulated from each workspace's fitted model. Practice is per student who started."
    output.print_table(shown.select(column for column in shown if column.count()), title)
    output.print_workspace_notes(scenarios)
