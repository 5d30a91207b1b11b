"""Attributes of workspaces (course, unit, design pattern) to group the results by."""

from typing import Any

import polars as pl

from beadtrace.errors import InputError
from beadtrace.logs import read_table


def read_workspace_info(source: Any) -> pl.DataFrame:
    """One row a workspace. Repeated rows, as in a table of contents by KC, keep what they share."""
    aliases = {"workspace": ["workspace_id", "workspace_name", "section_id", "section"]}
    rows = read_table(source, required=["workspace"], aliases=aliases).rows.drop_nulls("workspace")
    agreed = pl.when(pl.all().n_unique() == 1).then(pl.all().first())
    info = rows.group_by("workspace", maintain_order=True).agg(agreed)
    return info.select(column for column in info if column.count() or column.name == "workspace")


def describe_workspaces(levels: pl.DataFrame, given: pl.DataFrame | None) -> pl.DataFrame:
    """The log's own levels for each of its workspaces, overridden by what the user gave."""
    if given is None:
        return levels
    if not given["workspace"].is_in(levels["workspace"].implode()).any():
        raise InputError(
            f"The workspace table names none of the log's workspaces: it has "
            f"{given['workspace'].head(3).to_list()} where the log has "
            f"{levels['workspace'].head(3).to_list()}. Use the names that the log uses."
        )
    kept = levels.drop(set(given.columns) - {"workspace"}, strict=False)
    return kept.join(given, on="workspace", how="left", maintain_order="left")
