"""`beadtrace fit`, `beadtrace predict` and `beadtrace evaluate`."""

from __future__ import annotations

import json
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any

import typer

from beadtrace.cli.output import AsJson, Seed, print_json, print_note, print_table, progress_bars
from beadtrace.cli.reading import Columns, Format, KcModel, Logs, read_logs
from beadtrace.errors import InputError
from beadtrace.files import keep_inputs, write_csv, writing_to
from beadtrace.models.catalog import MODELS, create_each

app = typer.Typer()

MOST_ROWS_SHOWN = 30
NAMES = ", ".join(MODELS)

Options = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE", help="A model option, such as max_guess=0.3 or hidden=64. Repeatable."
    ),
]


@app.command()
def fit(
    logs: Logs,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    model: Annotated[str, typer.Option(metavar="NAME", help=f"One of {NAMES}.")] = "bkt",
    option: Options = None,
    params_out: Annotated[
        Path | None, typer.Option(help="Also write the fitted parameters to this CSV file.")
    ] = None,
    format: Format = None,
    kc_model: KcModel = None,
    column: Columns = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Fit a model to logs and save it.

    Example: beadtrace fit export.txt --model bkt --out model.bt
    """
    import polars as pl

    from beadtrace.models.histories import Histories

    keep_inputs(logs, out, params_out)
    model = _spelled(model)
    (fitted,) = create_each([model], {"seed": seed} | _parsed(option)).values()
    if params_out and not hasattr(type(fitted), "params"):
        raise InputError(f"{model} has no table of parameters. Leave out --params-out.")
    reading = {"format": format, "kc_model": kc_model, "column": column}
    fitted.reading = {name: value for name, value in reading.items() if value}
    histories = Histories(read_logs(logs, format, kc_model, column, extras=fitted.class_columns))
    for path in filter(None, (out, params_out)):
        _check_writable(path)
    with progress_bars() as progress:
        progress("Fitting", 0, 1)
        fitted.fit(histories).save(out)
        figures = {"model": model} | fitted.fit_statistics(histories)
    if params_out and (params := getattr(fitted, "params", None)) is not None:
        write_csv(params, params_out)
    for warning in fitted.warnings:
        print_note(warning)
    if as_json:
        print_json(figures | {"warnings": fitted.warnings})
        return
    if (overview := fitted._overview()) is not None:
        print_table(overview[:MOST_ROWS_SHOWN])
        if overview.height > MOST_ROWS_SHOWN:
            print(f"... and {overview.height - MOST_ROWS_SHOWN:,} more; --params-out writes all.")
    print_table(pl.DataFrame({name: [v] for name, v in figures.items() if v is not None}))
    print(f"Saved the model to {out}")


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")],
    logs: Logs,
    out: Annotated[Path, typer.Option(help="The file to write: .parquet, .csv or .csv.gz.")],
    format: Format = None,
    kc_model: KcModel = None,
    column: Columns = None,
    as_json: AsJson = False,
) -> None:
    """Predict each attempt from the same student's earlier ones.

    The logs are read with the options given to `fit`, unless you give any here.

    Example: beadtrace predict model.bt export.txt --out predictions.csv
    """
    from beadtrace.logs.writers import check_native_name, write_native
    from beadtrace.models.storage import load

    check_native_name(out)
    keep_inputs([*logs, str(model)], out)
    fitted = load(model)
    saved = fitted.reading
    if saved and not (format or kc_model or column):
        format, kc_model, column = map(saved.get, ("format", "kc_model", "column"))
    try:
        attempts = read_logs(logs, format, kc_model, column, extras=fitted.class_columns)
    except InputError as error:
        if not saved:
            raise
        raise InputError(
            f"{error}\n{model} was fitted with the reading options {json.dumps(dict(saved))}. "
            "Any of --format, --kc-model and --column replaces them."
        ) from error
    predicted = fitted.predict(attempts)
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


@app.command()
def evaluate(
    logs: Logs,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"One of {NAMES}. Repeatable; bkt by default."),
    ] = None,
    test: Annotated[
        list[str] | None,
        typer.Option(metavar="LOG", help="Train on all of LOG... and score this. Repeatable."),
    ] = None,
    folds: Annotated[int | None, typer.Option(help="Cross-validate over students.")] = None,
    test_share: Annotated[
        float | None, typer.Option(help="The share of students to hold out; 0.2 by default.")
    ] = None,
    option: Options = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for predictions, calibration and scores by workspace and KC."),
    ] = None,
    format: Format = None,
    kc_model: KcModel = None,
    column: Columns = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Score models on students that they were not trained on.

    Example: beadtrace evaluate export.txt --model bkt --model dkt --folds 5
    """
    from beadtrace.evaluation import scoring
    from beadtrace.models.base import class_columns

    names = [_spelled(name) for listed in model or ["bkt"] for name in listed.split(",")]
    models = create_each(names, {"seed": seed} | _parsed(option))
    reading = format, kc_model, column, (), class_columns(models.values())
    training, tested = read_logs(logs, *reading), read_logs(test, *reading) if test else None
    if out:
        _check_writable(out / "scores.csv")
    with progress_bars() as progress:
        result = scoring.evaluate(
            training,
            models,
            test=tested,
            folds=folds,
            test_share=test_share,
            seed=seed,
            progress=progress,
        )
    for warning in result.warnings:
        print_note(warning)
    if out:
        result.write(out)
    if as_json:
        rows = result.scores.to_dicts()
        about = {"unit": "first attempt", "pooled": True, "split": result.split}
        print_json(rows[0] | about | {"models": rows, "warnings": result.warnings})
    else:
        print_table(result.summary)
        print(result.caption)


def _spelled(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def _check_writable(path: Path) -> None:
    """Before a long fit, whose result would otherwise be lost."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    with writing_to(path):
        TemporaryFile(dir=nearest).close()


def _parsed(options: list[str] | None) -> dict[str, Any]:
    """Values are JSON where they can be, and otherwise text."""
    parsed = {}
    for pair in options or ():
        name, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"--option {pair}: write it as NAME=VALUE, such as max_guess=0.3.")
        try:
            value = json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError:
            value = text
        parsed[name.strip().replace("-", "_")] = value
    return parsed
