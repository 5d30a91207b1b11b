"""The `beadtrace` command."""

import sys
from io import TextIOWrapper
from typing import Annotated

import typer

import beadtrace
from beadtrace.cli import (
    audit,
    journeys,
    logs,
    models,
    portfolio,
    refine,
    serve,
    soroban,
    study,
    trials,
    worksheet,
)
from beadtrace.errors import InputError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (audit, logs, models, refine, trials, study, serve):
    app.add_typer(commands.app)

for name, members, purpose in (
    (
        "simulate",
        (portfolio, journeys),
        "Simulate logs or learners.\n\nExample: beadtrace simulate portfolio --out sim",
    ),
    (
        "soroban",
        (soroban, worksheet),
        "Show bead moves or print worksheets.\n\nExample: beadtrace soroban tag 7 4 2",
    ),
):
    group = typer.Typer(no_args_is_help=True, help=purpose)
    for commands in members:
        group.add_typer(commands.app)
    app.add_typer(group, name=name)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"beadtrace {beadtrace.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find the tutor workspaces most worth redesigning, and tutor soroban arithmetic.

    Example: beadtrace audit export.txt --out audit
    """


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # A Windows pipe cannot encode every name in a log.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="beadtrace")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
