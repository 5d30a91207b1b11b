"""The `beadtrace` command."""

import atexit
import gc
import os
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

import beadtrace
from beadtrace.cli.commands import app
from beadtrace.cli.output import print_note
from beadtrace.errors import InputError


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
    # Polars' allocator would hand back each large column at once, and then ask for the pages again.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "oversize_threshold:0")
    gc.set_threshold(50_000, 20, 100)  # Imports make many objects and no garbage.
    atexit.register(gc.freeze)  # Or Python's last act is to search them all for cycles.
    if isinstance(sys.stdout, TextIOWrapper):  # A Windows pipe cannot encode every name in a log.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="beadtrace")
    except InputError as error:
        print_note(("Error: ", error))
        sys.exit(2)
