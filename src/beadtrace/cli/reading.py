"""The arguments and options of every command that reads logs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from beadtrace.cli.output import print_note
from beadtrace.errors import InputError

if TYPE_CHECKING:
    import polars as pl

Logs = Annotated[list[str], typer.Argument(metavar="LOG...", help="Log files, folders or URLs.")]
Format = Annotated[
    str | None,
    typer.Option(
        "--format", metavar="NAME", help="The log's format. Recognised from its header by default."
    ),
]
KcModel = Annotated[
    str | None,
    typer.Option(
        "--kc-model", metavar="NAME", help="One of the log's KC models, or a KC model file."
    ),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="The column that plays a role, such as student=user_id. Repeatable.",
    ),
]


def read_options(
    format: str | None, kc_model: str | None, column: Sequence[str] | None
) -> dict[str, Any]:
    """The options as keyword arguments for `beadtrace.read`."""
    columns = {}
    for pair in column or ():
        role, equals, name = pair.partition("=")
        if not equals:
            raise InputError(f"--column {pair}: write it as ROLE=NAME, such as student=user_id.")
        columns[role.strip().lower()] = name
    return {"format": format, "kc_model": kc_model, "columns": columns}


def read_logs(
    logs: Sequence[str],
    format: str | None,
    kc_model: str | None,
    column: Sequence[str] | None,
    factors: Sequence[str] = (),
    extras: Sequence[str] = (),
) -> pl.DataFrame:
    """Read the logs, and say on stderr what was dropped or assumed."""
    from beadtrace.logs import read_with_summary

    options = read_options(format, kc_model, column)
    attempts, summary = read_with_summary(logs, factors=factors, extras=extras, **options)
    for remark in summary.remarks():
        print_note(remark)
    return attempts
