"""Results go to stdout; progress and notes go to stderr."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from beadtrace.errors import Message, worded
from beadtrace.progress import Progress, silent

if TYPE_CHECKING:
    import polars as pl

_MOST_NOTES, _MOST_NAMES = 40, 3


def print_json(figures: object) -> None:
    """Print figures as JSON. A table becomes a list of rows, and any other object its text."""
    # The round trip turns NaN and infinity, which JSON lacks, into null.
    plain = json.loads(json.dumps(figures, default=_as_json), parse_constant=lambda _: None)
    print(json.dumps(plain, indent=2))


def print_note(*messages: Message) -> None:
    """Print each message on stderr, with any options in it spelled as flags."""
    for message in messages:
        print(_printable(worded(message, flags=True)), file=sys.stderr)


def print_workspace_notes(table: pl.DataFrame) -> None:
    """Print on stderr each distinct `note` of a table, after the workspaces that share it.

    More than three workspaces are counted instead of named, and at most 40 notes are printed.
    """
    noted = table["workspace", "note"].drop_nulls().unique(maintain_order=True)
    for note, names in noted.group_by("note", maintain_order=True).all().head(_MOST_NOTES).rows():
        who = "; ".join(names) if len(names) <= _MOST_NAMES else f"{len(names):,} workspaces"
        print_note(f"{who}: {note}")


def print_text(text: str) -> None:
    """Print text on stdout with its control characters replaced, as it may hold a log's names."""
    print(_printable(text))


def print_table(table: pl.DataFrame, title: str | None = None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    shown = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for name, dtype in table.schema.items():
        justify: Any = "right" if dtype.is_numeric() else "left"
        shown.add_column(_printable(name), justify=justify, overflow="fold")
    for row in table.iter_rows():
        shown.add_row(*map(_cell, row))
    width = None if sys.stdout.isatty() else 200
    Console(markup=False, emoji=False, highlight=False, width=width).print(shown)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a callback that draws a progress bar on stderr for each stage.

    If stderr is not a terminal, the callback does nothing.
    """
    if not sys.stderr.isatty():
        yield silent
        return
    from rich.console import Console
    from rich.progress import Progress as Bars

    with Bars(console=Console(stderr=True), transient=True) as bars:
        tasks: dict[str, Any] = {}

        def update(stage: str, done: float, total: float) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield update


def _as_json(value: Any) -> object:
    return value.to_dicts() if hasattr(value, "to_dicts") else str(value)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else _printable(str(value))


def _printable(text: str) -> str:
    """Replace control characters, so that names from a log cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)
