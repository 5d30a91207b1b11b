"""The commands that fit models and use them: fit, params, predict, mastery, evaluate and score."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from beadtrace import api
from beadtrace.cli.options import AsJson, Seed, flag, model_names
from beadtrace.cli.output import print_json, print_note, print_table, progress_bars
from beadtrace.cli.reading import Logs, ReadOptions, read_log
from beadtrace.errors import InputError
from beadtrace.files import OutputFolder, output_files, write_csv
from beadtrace.models.catalog import MODELS, create_each
from beadtrace.models.mastery_rule import MASTERY

if TYPE_CHECKING:
    import polars as pl

    from beadtrace.evaluation.tables import Evaluation


MOST_ROWS_SHOWN = 30
NAMES = ", ".join(MODELS)

Options = Annotated[
    list[str] | None,
    flag("A model option, such as max_guess=0.3 or hidden=64. Repeatable.", "NAME=VALUE"),
]
ModelFile = Annotated[
    str, typer.Argument(metavar="MODEL", help="A file that `fit` wrote, or BKT parameters.")
]
ScoresFolder = Annotated[
    Path | None, flag("A folder for predictions, calibration and scores by workspace and KC.")
]
KeepLeaks = Annotated[
    bool, flag("Also score copied students and copied answers.", name="--keep-leaks")
]
Threshold = Annotated[float, flag("The P(known) that counts as mastery.")]


def fit(
    logs: Logs,
    out: Annotated[Path, flag("The model file to write.")],
    reading: ReadOptions,
    model: Annotated[str, flag(f"One of {NAMES}.", "NAME")] = "bkt",
    option: Options = None,
    start: Annotated[str | None, flag("A model or parameters to start from.", "MODEL")] = None,
    params_out: Annotated[
        Path | None, flag("Also write the fitted parameters to this CSV file.")
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Fit a model to logs and save it.

    It prints the fit's statistics on the training data, and any table that sums up the model.

    Example: beadtrace fit export.txt --model bkt --out model.bt
    """
    import polars as pl

    from beadtrace.models.leaks import Training
    from beadtrace.models.loading import as_fitted
    from beadtrace.models.reading import Reader

    model = ",".join(model_names([model]))  # A list is then refused as one unknown name.
    (fitted,) = create_each([model], {"seed": seed} | _parsed(option)).values()
    if params_out and not hasattr(type(fitted), "params"):
        raise InputError(f"{model} has no table of parameters. Leave out --params-out.")
    with output_files(out, params_out, inputs=[logs, reading, start]):
        begin_at = as_fitted(start)
        read_coded = partial(read_log, coded=True)
        histories = Reader(reading, fitted.class_columns).histories(logs, read_coded)
        with progress_bars() as progress:
            progress("Fitting", 0, 1)
            fitted.fit(histories, start=begin_at)
            fitted._training = Training.of(histories, fitted.parameter_count)
            fitted._reading = reading
            fitted.save(out)
            figures = {"model": model} | fitted.fit_statistics(histories)
        if params_out and (params := getattr(fitted, "params", None)) is not None:
            write_csv(params, params_out)
    warnings = fitted.warnings
    print_note(*warnings)
    if as_json:
        print_json(figures | {"warnings": warnings})
        return
    if (overview := fitted._overview()) is not None:
        _print_head(overview, "--params-out")
    print_table(pl.DataFrame({name: [v] for name, v in figures.items() if v is not None}))
    print(f"Saved the model to {out}")


def params(
    logs: Logs,
    reading: ReadOptions,
    out: Annotated[Path | None, flag("The file of parameters to write.")] = None,
    out_format: Annotated[
        str | None,
        flag(
            "beadtrace, pybkt, hmm-scalable or oatutor. A .json file is OATutor's by default.",
            "NAME",
        ),
    ] = None,
    bkt_params: Annotated[
        str | None, flag("The parameters that the tutor runs now.", "FILE")
    ] = None,
    threshold: Threshold = MASTERY,
    share_kcs: Annotated[
        bool, flag("One set of rates for a name in all workspaces.", name="--share-kcs")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Fit BKT parameters that a tutor can run.

    The parameters stay within bounds that keep mastery sensible. It prints the first KCs' rates,
    beside any from --bkt-params, and --out writes them all.

    Example: beadtrace params export.txt --bkt-params now.csv --out new.csv
    """
    import polars as pl

    from beadtrace.models.reading import Reader

    with output_files(out, inputs=[logs, reading, bkt_params]):
        table = api.tutor_params(
            Reader(reading).attempts(logs, read_log),
            bkt_params=bkt_params,
            threshold=threshold,
            share_kcs=share_kcs,
            out=out,
            out_format=out_format,
        )
    if as_json:
        print_json({"kcs": table, "out": out})
        return
    shown = {rate: pl.col(rate) for rate in ("prior", "learn", "guess", "slip")}
    shown["answers to master"] = pl.col("answers_to_master")
    if bkt_params:
        change = pl.col("answers_to_master") - pl.col("present_answers_to_master")
        table = table.sort(change.abs(), descending=True, nulls_last=True, maintain_order=True)
        shown = {heading: _beside_present(each) for heading, each in shown.items()}
    _print_head(table.select("workspace", "kc", **shown, source="source"), "--out")
    if bkt_params:
        print("Each cell is the tutor's present value, then the new one.")
    if out:
        print(f"Wrote the parameters to {out}")


def predict(
    model: ModelFile,
    logs: Logs,
    out: Annotated[Path, flag("The file to write: .parquet, .csv or .csv.gz.")],
    reading: ReadOptions,
    as_json: AsJson = False,
) -> None:
    """Predict each attempt from the student's earlier ones.

    It writes the attempts to --out, each with its probability of being right.

    The logs are read with the options given to `fit`, unless you give others here.

    Example: beadtrace predict model.bt export.txt --out predictions.csv
    """
    from beadtrace.logs.writers import check_native_name, write_native
    from beadtrace.models.loading import as_fitted

    check_native_name(out)
    fitted = as_fitted(model)
    with output_files(out, inputs=[logs, reading, model, fitted.reading]):
        predicted = fitted.predict_table(fitted._reader(reading).attempts(logs, read_log))
        write_native(predicted, out)
    fallbacks = int(predicted["fallback"].sum())
    if fallbacks:
        print_note(
            f"{fallbacks:,} attempts have a KC or item that the model did not learn in training. "
            "The column `fallback` marks them."
        )
    if as_json:
        print_json({"attempts": predicted.height, "fallbacks": fallbacks, "out": out})
    else:
        print(f"Wrote {predicted.height:,} predictions to {out}")


def mastery(
    model: ModelFile,
    logs: Logs,
    reading: ReadOptions,
    out: Annotated[Path | None, flag("The CSV file to write.")] = None,
    threshold: Threshold = MASTERY,
    as_json: AsJson = False,
) -> None:
    """Show where each student stands on each KC.

    It prints the first rows of the table, or writes them all to --out. The table names students.

    Example: beadtrace mastery model.bt class.csv --out mastery.csv
    """
    from beadtrace.models.loading import as_fitted

    fitted = as_fitted(model)
    with output_files(out, inputs=[logs, reading, model, fitted.reading]):
        attempts = fitted._reader(reading).attempts(logs, read_log)
        table = fitted.mastery(attempts, threshold=threshold)
        if out:
            write_csv(table, out)
    if as_json:
        print_json({"rows": table, "out": out})
    elif out:
        print(f"Wrote {table.height:,} rows to {out}")
    else:
        _print_head(table, "--out")


def evaluate(
    logs: Logs,
    reading: ReadOptions,
    model: Annotated[
        list[str] | None, flag(f"One of {NAMES}. Repeatable; bkt by default.", "NAME")
    ] = None,
    test: Annotated[
        list[str] | None, flag("Train on all of LOG... and score this. Repeatable.", "LOG")
    ] = None,
    folds: Annotated[
        str | None, flag("Cross-validate over students, or a column's folds.", "N|COLUMN")
    ] = None,
    test_share: Annotated[
        float | None, flag(f"The share of students to hold out; {api.TEST_SHARE} by default.")
    ] = None,
    test_from: Annotated[
        str | None, flag("Train on what came before this, and score the rest.", "TIME")
    ] = None,
    test_latest: Annotated[
        float | None, flag("Score this share of the attempts: the latest.")
    ] = None,
    protocol: Annotated[
        str | None, flag("Follow a published benchmark: gervet, akt or pykt.", "NAME")
    ] = None,
    keep_leaks: KeepLeaks = False,
    option: Options = None,
    out: ScoresFolder = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Fit models, and score them on held-out attempts.

    By default, a share of the students is held out. It prints a table of each model's scores.

    Example: beadtrace evaluate export.txt --model bkt --model dkt --folds 5
    """
    from beadtrace.evaluation.scoring import columns_read
    from beadtrace.models.reading import Reader

    names = model_names(model or ["bkt"])
    models = create_each(names, {"seed": seed} | _parsed(option))
    count = int(folds) if folds and folds.removeprefix("-").isdecimal() else None
    extras = [*columns_read(models), *([folds] if folds and count is None else [])]
    folder = _scores_folder(out, [logs, test, reading])
    read = partial(Reader(reading, extras).attempts, read=read_log)
    training, tested = read(logs), test and read(test)
    with progress_bars() as progress:
        result = api.evaluate(
            training,
            models,
            test=tested,
            folds=folds if count is None else count,
            test_share=test_share,
            test_from=test_from,
            test_latest=test_latest,
            protocol=protocol,
            keep_leaks=keep_leaks,
            seed=seed,
            progress=progress,
        )
    _report(result, folder, as_json)


def score(
    model: ModelFile,
    logs: Logs,
    reading: ReadOptions,
    keep_leaks: KeepLeaks = False,
    out: ScoresFolder = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Score a saved model, or a tutor's BKT parameters.

    It prints a table of how well they predict the logs. Nothing is fitted again.

    The logs are read with the options given to `fit`, unless you give others here.

    Example: beadtrace score model.bt next_term.txt
    """
    from beadtrace.models.loading import as_fitted

    fitted = as_fitted(model)
    folder = _scores_folder(out, [logs, reading, model, fitted.reading])
    attempts = fitted._reader(reading).attempts(logs, read_log)
    _report(api.score(fitted, attempts, keep_leaks=keep_leaks, seed=seed), folder, as_json)


def _scores_folder(out: Path | None, inputs: object) -> OutputFolder | None:
    """Return the `OutputFolder` for an evaluation's tables, or None if `out` is None.

    The folder is checked first, so that one that cannot be written is refused before any work.
    """
    from beadtrace.evaluation.tables import output_folder

    if folder := output_folder(out, inputs) if out else None:
        folder.check()
    return folder


def _report(result: Evaluation, folder: OutputFolder | None, as_json: bool) -> None:
    """Print an evaluation's warnings and scores, and write its tables to `folder` if given.

    The scores are printed as a table, or as JSON if `as_json`.
    """
    print_note(*result.warnings)
    if folder:
        result.write(folder)
    if as_json:
        rows = result.scores.to_dicts()
        about = {"unit": "first attempt", "pooled": True, "split": result.split}
        about["set_aside"] = result.set_aside.height
        folds = {"folds": result.by_fold} if result.has_folds else {}
        print_json(rows[0] | about | {"models": rows, **folds, "warnings": result.warnings})
    else:
        print_table(result.summary)
        print(result.caption)


def _print_head(table: pl.DataFrame, flag: str) -> None:
    """Print a table's first rows, and name the option that writes the rest."""
    print_table(table[:MOST_ROWS_SHOWN])
    if table.height > MOST_ROWS_SHOWN:
        print(f"... and {table.height - MOST_ROWS_SHOWN:,} more; {flag} writes all.")


def _beside_present(new: pl.Expr) -> pl.Expr:
    """Return an expression that writes a column as "present value -> new value"."""
    import polars as pl

    present = pl.col(f"present_{new.meta.output_name()}")
    cells = (each.round(3).cast(pl.String).fill_null("-") for each in (present, new))
    return pl.concat_str(cells, separator=" -> ")


def _parsed(options: list[str] | None) -> dict[str, Any]:
    """Return the `--option` flags as a mapping. Each value is JSON if it can be, or else text."""
    parsed = {}
    for pair in options or ():
        name, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"--option {pair}: write it as NAME=VALUE, such as max_guess=0.3.")
        try:
            value = json.loads(text.lower() if text in ("True", "False") else text)
        except (ValueError, RecursionError):
            value = text
        parsed[name.strip().replace("-", "_")] = value
    return parsed
