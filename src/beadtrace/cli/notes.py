"""Notes on workspaces, each said once however many share it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from beadtrace.cli.output import print_note

if TYPE_CHECKING:
    import polars as pl

_MOST_NOTES, _MOST_NAMES = 40, 3


def print_workspace_notes(table: pl.DataFrame) -> None:
    noted = table["workspace", "note"].drop_nulls().unique(maintain_order=True)
    for note, names in noted.group_by("note", maintain_order=True).all().head(_MOST_NOTES).rows():
        who = "; ".join(names) if len(names) <= _MOST_NAMES else f"{len(names):,} workspaces"
        print_note(f"{who}: {note}")
