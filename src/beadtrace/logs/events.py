"""A block of cells as typed rows. This is all that can be decided one row at a time."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial

import polars as pl

from beadtrace.logs.formats.catalog import HINT, HMM_SCALABLE, RIGHT, WRONG
from beadtrace.logs.kc_mapping import joined_kcs, mapped_kcs
from beadtrace.logs.kc_names import NO_KCS, kc_lists
from beadtrace.logs.layout import Layout
from beadtrace.logs.schema import (
    ALWAYS,
    DEFAULT_WORKSPACE,
    INCOMPLETE,
    MASTERED,
    OPTIONAL,
    PROMOTED,
    STATUSES,
)
from beadtrace.logs.tabular.cells import Cells, as_text, code_of, distinct, tidy
from beadtrace.logs.tabular.sheet import header_key
from beadtrace.logs.tabular.times import Clock, in_utc, is_numbers

# Beside the attempts table's columns, until the rows are settled.
POSITION, VIEW, ATTEMPT, IS_HINT = "__position", "__view", "__attempt", "__is_hint"
SOURCE = "__source"  # Which of several files a row is from.

_STATUSES = {
    **{status: status for status in STATUSES},
    "graduated": MASTERED,
    "promoted": PROMOTED,
    "not_completed": INCOMPLETE,
}
_FRACTION = re.compile(r"0\.\d+|[\d.]+e-\d+")
_FLAGS = {"1": True, "true": True, "0": False, "false": False}


@dataclass
class Remarks:
    """What some rows tell beside their attempts."""

    dropped: Counter[str]
    levels: pl.DataFrame | None
    mapped: bool  # A KC model file names one of the rows.


@dataclass
class Events:
    """Rows that have a student and an outcome. `order` is missing where the file's is used."""

    table: pl.DataFrame
    remarks: Remarks


class Converter:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.notes = layout.sheet.notes
        self.clocks = {
            role: Clock(partial(layout.sheet.column, at), layout.format.datashop, self.notes)
            for role, at in layout.roles.items()
            if role in ("time", "order")
        }

    def __call__(self, block: pl.DataFrame) -> Events:
        layout, dropped = self.layout, Counter[str]()
        if "dropped" in layout.roles:
            reasons = self._cells(block, "dropped").values
            dropped.update(dict(reasons.drop_nulls().value_counts(sort=True).iter_rows()))
            block = block.filter(reasons.is_null())
        table, mapped = pl.DataFrame(self._columns(block)), False
        checks = {"no student": "student", "no outcome": "correct"}
        if layout.actions and layout.format.datashop and "step" in table:
            checks["no step"] = "step"
        for reason, column in checks.items():
            if table[column].has_nulls():
                missing = table[column].is_null()
                # A row with nothing in it is not part of the log.
                count = (
                    _count_filled(block.filter(missing)) if column == "student" else missing.sum()
                )
                dropped[reason] += int(count)
                table, block = table.filter(~missing), block.filter(~missing)
        for mapping in layout.mappings:
            table, rules = mapped_kcs(table, mapping)
            mapped |= rules.null_count() < len(rules)
        return Events(table, Remarks(+dropped, self._levels(block, table["workspace"]), mapped))

    def _cells(self, block: pl.DataFrame, role: str) -> Cells:
        return self.layout.sheet.cells(block, self.layout.roles[role])

    def _names(self, block: pl.DataFrame, position: int) -> pl.Series:
        return self.layout.sheet.cells(block, position).names()

    def _columns(self, block: pl.DataFrame) -> dict[str, pl.Series]:
        layout, roles = self.layout, self.layout.roles
        cells = partial(self._cells, block)
        outcomes = self._outcomes(block)
        columns = {
            "correct": outcomes if outcomes.dtype == pl.Boolean else outcomes == RIGHT,
            "kcs": self._kcs(block),
            "workspace": self.workspaces(block),
        }
        for role in roles.keys() & {"student", "problem", "step"}:
            columns[role] = self._names(block, roles[role])
        if "answer" in roles:
            typed = tidy(cells("answer").values, unquote=not layout.sheet.typed)
            columns["answer"] = typed.set((outcomes.cast(pl.Int8) == HINT).fill_null(False), None)
        for role in roles.keys() & {"hints", "errors"}:
            columns[role] = _not_negative(cells(role).whole_numbers(pl.Int32))
        if "seconds" in roles:
            columns["seconds"] = self._seconds(cells("seconds"))
        if "status" in roles:
            advice = f"Write {', '.join(STATUSES)} or nothing; or skip it with --column status="
            columns["status"] = cells("status").coded(_STATUSES, pl.String, advice)
        if "ordered_by_kc" in roles:
            flags = cells("ordered_by_kc").coded(_FLAGS, pl.Boolean, "Write true or false.")
            columns["ordered_by_kc"] = flags.fill_null(False)
        if "time" in roles:
            columns["time"] = self.clocks["time"].read(cells("time"))
        if layout.order_source == "order":
            columns["order"] = self._order(cells("order"))
        elif layout.order_source == "time":
            zones = self._names(block, roles["zone"]) if "zone" in roles else None
            instants = columns["time"] if zones is None else in_utc(columns["time"], zones)
            columns["order"] = instants.to_physical()

        columns = {name: columns[name] for name in (*ALWAYS, *OPTIONAL) if name in columns}
        for name, positions in layout.factors.items():
            columns[name] = self._factor(block, positions)
        for position in layout.carried:
            columns[layout.sheet.header[position]] = block[str(position)]
        if layout.actions:
            columns[IS_HINT] = outcomes.cast(pl.Int8) == HINT
            if "view" in roles:
                columns[VIEW] = self._names(block, roles["view"])
            if "attempt" in roles:
                columns[ATTEMPT] = cells("attempt").whole_numbers()
        return columns

    def _outcomes(self, block: pl.DataFrame) -> pl.Series:
        format, cells = self.layout.format, self._cells(block, "correct")
        if cells.values.dtype == pl.Boolean and "hinted" not in self.layout.roles:
            return cells.values
        coding = dict(format.outcomes)
        if format.partial_credit:
            scores = map(code_of, as_text(distinct(cells.values)))
            if fractions := list(filter(_FRACTION.fullmatch, scores)):
                self.notes.add("Partial credit was counted as wrong: only 1 is right.")
                coding |= dict.fromkeys(fractions, WRONG)
        advice = (
            "This format has 1 for a right answer and 2 for a wrong one."
            if format is HMM_SCALABLE
            else "Write 1 for a right answer and 0 for a wrong one. "
            "If 1 is right and 2 is wrong, add --format hmm-scalable"
        )
        if format.datashop:
            advice = "Write correct, incorrect or hint, or 1 for right and 0 for wrong."
        outcomes = cells.coded(coding, pl.Int8, advice)
        if "hinted" in self.layout.roles:
            kinds = self._names(block, self.layout.roles["hinted"])
            hinted = kinds.is_in(["1", "HINT_REQUEST"]) & (outcomes.fill_null(WRONG) != RIGHT)
            outcomes = outcomes.set(hinted.fill_null(False), HINT)
        return outcomes

    def _kcs(self, block: pl.DataFrame) -> pl.Series:
        layout = self.layout
        columns = [layout.sheet.cells(block, position) for position in layout.kc_columns]
        if layout.format is HMM_SCALABLE:
            columns = [cells.holding(cells.names().replace(".", None)) for cells in columns]
        if not columns:
            return pl.select(NO_KCS.alias("kcs")).to_series().new_from_index(0, block.height)
        return kc_lists(columns, layout.kc_separator)

    def workspaces(self, block: pl.DataFrame) -> pl.Series:
        layout = self.layout
        if "workspace" in layout.roles:
            names = self._names(block, layout.roles["workspace"])
        elif layout.format.datashop and layout.levels and not layout.one_workspace:
            parts = [f"{level} " + self._names(block, at) for level, at in layout.levels.items()]
            path = pl.concat_str(parts, separator=", ", ignore_nulls=True).replace("", None)
            names = pl.select(path).to_series()
        else:
            return pl.repeat(DEFAULT_WORKSPACE, block.height, eager=True)
        return names.fill_null(DEFAULT_WORKSPACE) if names.has_nulls() else names

    def _seconds(self, cells: Cells) -> pl.Series:
        if cells.values.dtype == pl.Duration:
            return cells.values.dt.total_microseconds() / 1e6
        numbers = _not_negative(cells.numbers())
        in_ms = self.layout.format.milliseconds and header_key(cells.column) in map(
            header_key, self.layout.format.columns_for("seconds")
        )
        return numbers / 1000 if in_ms else numbers

    def _order(self, cells: Cells) -> pl.Series:
        if cells.values.dtype.is_numeric() or is_numbers(cells.values):
            return cells.whole_numbers()
        return self.clocks["order"].read(cells).to_physical()

    def _factor(self, block: pl.DataFrame, positions: list[int]) -> pl.Series:
        columns = [self.layout.sheet.cells(block, position) for position in positions]
        if len(columns) > 1 or columns[0].values.dtype == pl.List:
            return joined_kcs(kc_lists(columns))
        return columns[0].names()

    def _levels(self, block: pl.DataFrame, workspaces: pl.Series) -> pl.DataFrame | None:
        named = {header_key(level): at for level, at in self.layout.levels.items()}
        named = {level: at for level, at in named.items() if level not in ("", "workspace")}
        if not named:
            return None
        columns = {level: self._names(block, at) for level, at in named.items()}
        return pl.DataFrame({"workspace": workspaces, **columns}).unique(maintain_order=True)


def _count_filled(block: pl.DataFrame) -> int:
    columns = (tidy(block[name]).is_not_null() for name in block.columns if name.isdigit())
    return int(pl.select(pl.any_horizontal(columns)).to_series().sum())


def _not_negative(values: pl.Series) -> pl.Series:
    """Tutors log a negative count or duration where they have none."""
    negative = values < 0
    return values.set(negative.fill_null(False), None) if negative.any() else values
