"""What the user says of each workspace: attributes to group the results by, and its rule."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from beadtrace.auditing.settings import MOST_PROBLEMS, Settings
from beadtrace.auditing.stopping.rule import RuleKind
from beadtrace.errors import InputError
from beadtrace.logs import read_table
from beadtrace.logs.hierarchy import spellings
from beadtrace.logs.tabular.table import Table

_RULE_COLUMNS = ("rule", "in_a_row", "max_problems", "threshold")
_STATABLE = [kind.value for kind in RuleKind if kind is not RuleKind.UNKNOWN]
# As workspaces.csv has them, so that it can be edited and given back.
_NOT_STATED = ("logged", "unknown")


def read_workspace_info(source: Any) -> pl.DataFrame:
    """Read the user's table of workspaces, and return a table with one row for each.

    Where a workspace has several rows, as in a table of contents by KC, it keeps the values that
    they share. Columns that state a stopping rule are parsed and checked, and columns left empty
    are dropped.
    """
    aliases = {"workspace": ["workspace_id", "workspace_name", "section_id", "section"]}
    table = read_table(source, required=["workspace"], aliases=aliases)
    rows = table.rows.with_columns(_stated_rules(table)).drop_nulls("workspace")
    agreed = pl.when(pl.all().n_unique() == 1).then(pl.all().first())
    info = rows.group_by("workspace", maintain_order=True).agg(agreed)
    return info.select(column for column in info if column.count() or column.name == "workspace")


def _stated_rules(table: Table) -> Iterator[pl.Series]:
    """Yield the columns of the user's workspace table that state a stopping rule, parsed.

    A value on one row is copied to the workspace's other rows. A bad or conflicting value raises
    `InputError`.
    """
    for name in filter(table.rows.columns.__contains__, _RULE_COLUMNS):
        if name == "rule":
            cells = table.rows[name].str.to_lowercase().str.replace_all("[ -]", "_")
            cells = cells.replace(dict.fromkeys(_NOT_STATED))
            advice = f"Write {', '.join(_STATABLE)} or nothing; or rename the column."
            table.refuse(~cells.is_in(_STATABLE), name, advice)
        elif name == "threshold":
            cells = table.numbers(name)
            table.refuse(~cells.is_between(0, 1, "none"), name, "Write a chance, such as 0.95.")
        else:
            cells = table.numbers(name, 1, MOST_PROBLEMS)
            table.refuse(cells != cells.round(), name, "Write a whole number.")
            cells = cells.cast(pl.Int64)
        own = table.rows.select("workspace", cells)
        first = own.select(pl.col(name).drop_nulls().first().over("workspace")).to_series()
        table.refuse(cells != first, name, "An earlier row gives this workspace another. Keep one.")
        yield first


def describe_workspaces(levels: pl.DataFrame, given: pl.DataFrame | None) -> pl.DataFrame:
    """Return a table of each workspace's attributes, such as its course and unit.

    levels: the attributes that the log's own hierarchy gives.
    given: the user's table, or None. Its columns are added, except those that state a stopping
    rule, and replace any of the same name. If it names none of the log's workspaces, `InputError`
    is raised.
    """
    if given is None:
        return levels
    if not given["workspace"].is_in(levels["workspace"].implode()).any():
        raise InputError(
            f"The workspace table names none of the log's workspaces: it has "
            f"{given['workspace'].head(3).to_list()} where the log has "
            f"{levels['workspace'].head(3).to_list()}. Use the names that the log uses."
        )
    given = given.drop(_RULE_COLUMNS, strict=False)
    kept = levels.drop(set(given.columns) - {"workspace"}, strict=False)
    return kept.join(given, on="workspace", how="left", maintain_order="left")


def with_stated_rule(settings: Settings, given: pl.DataFrame | None) -> Callable[[str], Settings]:
    """Return a function that takes a workspace's name and gives its `Settings`.

    They are `settings`, overridden by any stopping rule that the user's table of workspaces,
    `given`, states for that workspace.
    """
    rows = {} if given is None else {row["workspace"]: row for row in given.iter_rows(named=True)}

    def stated(name: str) -> Settings:
        own = {key: value for key in _RULE_COLUMNS if (value := rows.get(name, {}).get(key))}
        if "threshold" in own:
            own["threshold_stated"] = True
        if "rule" in own:
            own["rule"] = RuleKind(own["rule"])
            if own["rule"] is not RuleKind.IN_A_ROW:
                own["in_a_row"] = None
        return replace(settings, **own)

    return stated


def by_workspace(table: pl.DataFrame | None) -> Callable[[str], pl.DataFrame | None]:
    """Return a function that takes a workspace's name and gives the table's rows for it.

    Rows that name no workspace apply to all. A workspace's job holds only its own rows, so that a
    change to another's does not refit it.

    If `table` is None or has no `workspace` column, the function always gives `table` itself.
    """
    if table is None or "workspace" not in table:
        return lambda _: table
    column = pl.col("workspace")
    spelled = spellings(table["workspace"].drop_nulls().unique(maintain_order=True))
    return lambda name: table.filter(
        column.is_null() | (column == spelled.get(name, name))
    ).with_columns(pl.when(column.is_not_null()).then(pl.lit(name)).alias("workspace"))
