"""The CSV file in which a team records its decision on each finding."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl
from filelock import FileLock

from beadtrace.auditing.selection.decisions import Decision
from beadtrace.errors import InputError
from beadtrace.files import StrPath, local_path, unquote_formulas, write_csv, writing_to
from beadtrace.logs import read_table
from beadtrace.logs.tabular.table import Table
from beadtrace.logs.tabular.times import TimeParser

_COLUMNS = "key", "decision", "owner", "note"
_THEN = {"as_of": pl.Datetime("us"), "estimate": pl.Float64(), "se": pl.Float64()}


def read_decisions(source: Any) -> pl.DataFrame:
    """Read a decisions file or frame. Of two rows with one key, the later counts.

    Returns a table with `key`, `decision`, `owner`, `note`, `as_of`, `estimate` and `se`. A blank
    decision is read as "open".
    """
    table = _table(source)
    rows = table.rows
    typed = [table.numbers(name) for name in ("estimate", "se") if name in rows]
    if "as_of" in rows:
        cells = table.cells("as_of")
        times = TimeParser(lambda: iter([cells])).read(cells)
        typed.append(times.cast(_THEN["as_of"]).alias("as_of"))
    schema = dict.fromkeys(_COLUMNS, pl.String()) | _THEN
    rows = pl.concat([pl.DataFrame(schema=schema), rows.with_columns(typed)], how="diagonal")
    decided = rows.select(*schema).with_columns(
        pl.col("key").str.to_lowercase(),
        pl.col("decision").str.to_lowercase().fill_null(Decision.OPEN),
    )
    return decided.drop_nulls("key").unique("key", keep="last", maintain_order=True)


def record_decision(path: StrPath, key: str, cells: Mapping[str, str | None]) -> None:
    """Update or add one finding's row in the decisions file, under a lock. Other rows are kept."""
    file = local_path(path)
    if file.suffix.lower() != ".csv":
        raise InputError(f"{path}: decisions are kept as CSV. Give a name that ends in .csv.")
    with writing_to(file), FileLock(file.with_name(f".{file.name}.lock")):
        rows = _table(file).rows.to_dicts() if file.exists() and file.stat().st_size else []
        if (row := {(each["key"] or "").lower(): each for each in rows}.get(key)) is None:
            rows.append(row := {"key": key, "decision": Decision.OPEN})
        row |= cells
        names = dict.fromkeys([*_COLUMNS, *(name for row in rows for name in row)], pl.String)
        write_csv(pl.DataFrame(rows, names), file)


def _table(source: Any) -> Table:
    """Read a decisions file into a `Table` of text. An unknown decision raises `InputError`."""
    table = read_table(source, required=["key", "decision"])
    decisions = table.rows["decision"].str.to_lowercase()
    advice = f"Write {', '.join(Decision)} or nothing."
    table.refuse(~decisions.is_in(list(map(str, Decision))), "decision", advice)
    return replace(table, rows=unquote_formulas(table.rows))
