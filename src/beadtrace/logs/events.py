"""Converting a block of raw cells into typed rows. Nothing here compares one row with another."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import polars as pl

from beadtrace.errors import Message, Option
from beadtrace.logs import schema, where
from beadtrace.logs.content import ROLE_ADVICE, content_for, content_roles, marked, role_of
from beadtrace.logs.formats.base import HINT
from beadtrace.logs.kc_mapping import STEP_ID, STEP_KEYS, mapped_kcs
from beadtrace.logs.kc_names import NO_NAME, as_codes, as_lists, decoded, kc_codes
from beadtrace.logs.layout import Layout, contradicts
from beadtrace.logs.options import column_option
from beadtrace.logs.tabular import NAMES, Cells, as_text, header_key, per_value, tidy
from beadtrace.logs.tabular.times import TimeParser, in_utc, is_numbers, seconds_in
from beadtrace.logs.verdict import OrderSource

_STATUSES = {word.lower(): pair[0] for pair in schema.MATHIA_STATUSES.items() for word in pair}
_STATUS_ADVICE = "Write mastered, promoted or incomplete; or add ", column_option(status="")
_COUNTS = ("hints", "errors", "revisit")
# The columns that say what an attempt was for, each with the meaning of its cells.
_ROLE_COLUMNS: dict[str, Any] = {"role": role_of, "original": {"0": schema.SCAFFOLD}.get}
_ROLE_COLUMNS["phase"] = partial(role_of, among=(schema.PRETEST, schema.POSTTEST, schema.SURVEY))
_ROUNDED_ID = r"^\s*\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)\s*$"


@dataclass
class Remarks:
    """What reading found beside the attempts, such as notes and counts of dropped rows."""

    dropped: Counter[str] = field(default_factory=Counter)
    notes: set[Message] = field(default_factory=set)
    levels: list[pl.DataFrame] = field(default_factory=list)  # Workspaces and what they are under.
    matched: set[tuple[str, int]] = field(default_factory=set)  # Rows of the KC model files.

    def add(self, other: "Remarks") -> None:
        self.dropped += other.dropped
        self.notes |= other.notes
        self.matched |= other.matched
        self.levels += other.levels


class Converter:
    """Converts one table's raw cells, block by block, into typed rows with standard columns."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.roles, self.notes = layout, layout.roles, layout.sheet.notes
        self.time_parsers = {
            role: TimeParser(partial(layout.sheet.column, at), layout.format.datashop, self.notes)
            for role, at in (*layout.roles.items(), *layout.conditions.items())
        }

    def __call__(self, block: pl.DataFrame) -> tuple[pl.DataFrame, Remarks]:
        """Convert one block of cells, and drop its rows that have no student or no outcome.

        Returns a frame of typed rows, and the `Remarks` on them. Names are categorical codes, and
        `order` is null where the file's own order is to be used.
        """
        layout, remarks = self.layout, Remarks()
        if "dropped" in self.roles:
            reasons = self._cells(block, "dropped").values
            remarks.dropped.update(dict(reasons.drop_nulls().value_counts().iter_rows()))
            block = block.filter(reasons.is_null())
        if "autofilled" in self.roles:
            by_tutor = self._cells(block, "autofilled").flags()
            remarks.dropped["filled in by the tutor"] = int(by_tutor.sum())
            block = block.filter(~by_tutor)
        table = self._table(block)
        lacking = {"no student": table["student"].is_null()}
        lacking["no outcome"] = self._unanswered(block, table)
        if layout.actions and layout.format.datashop and "step" in table:
            lacking["no step"] = table["step"].is_null()
        if any(rows.any() for rows in lacking.values()):
            why = pl.select(pl.coalesce(pl.when(r).then(pl.lit(n)) for n, r in lacking.items()))
            lost, kept = block.filter(why[:, 0].is_not_null()), why[:, 0].is_null()
            cells = (tidy(column).is_not_null() for column in lost if column.name.isdigit())
            counted = why.drop_nulls().filter(pl.any_horizontal(cells))  # Empty rows are no rows.
            remarks.dropped.update(dict(counted[:, 0].value_counts().iter_rows()))
            table, block = table.filter(kept), block.filter(kept)
        above = {header_key(name): self._names(block, at) for name, at in layout.levels.items()}
        if above := {name: names for name, names in above.items() if name not in ("", "workspace")}:
            places = table.select("workspace", **above).unique(maintain_order=True)
            remarks.levels = [decoded(places)]
        table = self._with_kcs_and_roles(table, remarks)
        remarks.notes = set(self.notes)
        if layout.file and layout.file.detected == "Windows-1252" and not layout.file.encoding:
            note = "Text that is not Unicode was read as Windows-1252. If names look wrong, add "
            remarks.notes.add((note, Option("encoding", "NAME")))
        source = {} if layout.source is None else {schema.SOURCE: pl.lit(layout.source, pl.UInt32)}
        return table.with_columns(**source), remarks

    def _cells(self, block: pl.DataFrame, role: str) -> Cells:
        return self.layout.sheet.cells(block, self.roles[role])

    def _names(self, block: pl.DataFrame, position: int) -> pl.Series:
        return self.layout.sheet.cells(block, position).names(NAMES)

    def _table(self, block: pl.DataFrame) -> pl.DataFrame:
        """Parse a block of raw cells into a table of typed columns, such as student and time."""
        layout, sheet = self.layout, self.layout.sheet
        readers: dict[str, Callable[[Cells], pl.Series]] = {
            "student": _students,
            "problem": lambda cells: _check_not_rounded(cells).names(NAMES),
            **dict.fromkeys(("step", "answer", STEP_ID), lambda cells: cells.names(NAMES)),
            **dict.fromkeys(_COUNTS, lambda cells: _not_negative(cells.whole_numbers(pl.Int32))),
            **dict.fromkeys(schema.FLAGS, Cells.flags),
            "seconds": self._seconds,
            "status": lambda cells: cells.coded(_STATUSES.__getitem__, NAMES, _STATUS_ADVICE),
            "time": lambda cells: self.time_parsers["time"].read(cells),
            "stored": lambda cells: self.time_parsers["stored"].read(cells),
            "view": lambda cells: tidy(cells.values).hash().set(cells.values.is_null(), None),
            "attempt": self._tries,
        }
        hidden = {"view": schema.VIEW, "attempt": schema.ATTEMPT, "stored": schema.STORED}
        present = (role for role in readers if role in self.roles)
        columns = {hidden.get(r, r): readers[r](self._cells(block, r)) for r in present}
        kcs = [sheet.cells(block, position) for position in layout.kc_columns]
        kcs = kcs or [self._cells(block, "student").holding(columns["student"].clear(block.height))]
        columns["kcs"] = kc_codes(kcs, layout.kc_separator, layout.format.no_kc)
        columns["workspace"] = self._workspaces(block)
        columns["order"] = self._order(block, columns.get("time"))
        columns |= self._outcomes(block, columns) | self._roles(block)
        columns |= {name: self._factor(block, at) for name, at in layout.factors.items()}
        columns |= {name: block[str(at)] for name, at in layout.carried.items()}
        for condition, position in layout.conditions.items():
            cells = sheet.cells(block, position)
            is_number = where.is_number(condition) and is_numbers(cells.values)
            compared = Cells.numbers if is_number else self.time_parsers[condition].read
            read = compared if where.is_comparison(condition) else Cells.names
            columns[where.column_of(condition)] = read(cells)
        return pl.DataFrame(columns)

    def _outcomes(self, block: pl.DataFrame, columns: dict[str, pl.Series]) -> dict[str, pl.Series]:
        """Parse a block's outcomes, and return a dict of columns by name.

        It has `correct` and, where they apply, `score`, a hint flag, and `answer` without the hint
        requests. If the log has answers but no outcomes, the answer keys grade it.
        """
        layout, cells = self.layout, self._cells(block, "correct")
        least, found = layout.options.pass_score, {}
        if layout.is_marked_by_key:
            key_of = partial(content_for, content=layout.options.content, column="key")
            shares = marked(cells, _per_step(pl.DataFrame(columns), key_of))
        elif cells.values.dtype == pl.Boolean:
            shares = cells.values.cast(pl.Float32)
        else:
            shares = cells.coded(layout.share, pl.Float64, layout.format.advice)
        is_hint = (shares == HINT).fill_null(False)
        if "hinted" in self.roles:
            asked = self._cells(block, "hinted").names().is_in(["1", "HINT_REQUEST"])
            is_hint |= (asked & ((shares == 0) | cells.filled().is_null())).fill_null(False)
        if is_hint.any():
            shares = shares.set(is_hint, 0)
            found = {name: c.set(is_hint, None) for name, c in columns.items() if name == "answer"}
        if "score" in self.roles:
            own = self._cells(block, "score").without(layout.options.missing)
            advice = "Write the share of full marks, from 0 to 1, and 1 for a right answer only."
            own.refuse(contradicts(own.numbers(), shares), advice)
            shares = own.numbers().fill_null(shares)
        if least is not None and "score" in self.roles:
            shares = (shares >= least).cast(pl.Float64)
        elif "score" in self.roles or shares.is_between(0, 1, "none").any():
            note = "Partial credit is kept in `score`, and only full marks count as right. See "
            self.notes.add((note, Option("pass_score")))
            found["score"] = shares.cast(pl.Float64)
        found |= {schema.IS_HINT: is_hint} if layout.actions else {}
        return found | {"correct": shares == 1}

    def _unanswered(self, block: pl.DataFrame, table: pl.DataFrame) -> pl.Series:
        """Mark the rows to drop for having no outcome.

        With the option `lessons`, rows of instruction on a KC are not marked, and so are kept.
        """
        layout, is_blank = self.layout, table["correct"].is_null()
        if not (layout.options.lessons and is_blank.any()) or layout.format.ungraded_work:
            return is_blank
        is_lesson = as_text(table["kcs"]) != ""
        if layout.actions:  # Most actions without an outcome are clicks.
            is_lesson &= self._cells(block, "correct").names().str.to_lowercase() == "study"
            is_lesson = is_lesson.fill_null(False)
        return is_blank & ~is_lesson

    def _roles(self, block: pl.DataFrame) -> dict[str, pl.Series]:
        """Parse each attempt's role, such as practice or pretest, and return {"role": series}.

        The result is {} if the log has no role column, and no other column gives these rows a role.
        """
        advice = f"{ROLE_ADVICE}; or skip the column with ", column_option(role=""), "."
        meanings = {role: meaning for role, meaning in _ROLE_COLUMNS.items() if role in self.roles}
        said = [self._cells(block, role).coded(m, NAMES, advice) for role, m in meanings.items()]
        if "role" not in self.roles and not any(roles.count() for roles in said):
            return {}
        return {"role": pl.select(pl.coalesce(said)).to_series()}

    def _with_kcs_and_roles(self, table: pl.DataFrame, remarks: Remarks) -> pl.DataFrame:
        """Return the rows with KCs from any KC model files, and roles from any content file.

        A role is what an attempt was for, such as a pretest. A blank one becomes practice.
        """

        def mapped(name: str, steps: pl.DataFrame) -> pl.Series:
            steps, rules = mapped_kcs(steps, self.layout.mappings[name])
            remarks.matched |= {(name, rule) for rule in rules}
            return as_codes(steps["kcs"])

        for name in self.layout.mappings:
            table = table.with_columns(kcs=_per_step(table, partial(mapped, name)))
        role, assumed = pl.col("role"), pl.coalesce("^role_assumed$", False)
        if (content := self.layout.options.content) is not None and content["role"].count():
            given = _per_step(table, lambda steps: content_roles(steps, content).cast(NAMES))
            role, assumed = pl.coalesce(given, "^role$"), assumed & given.is_null()
        elif "role" not in table:
            return table
        assumed |= role.is_null()
        return table.with_columns(role=role.fill_null(schema.PRACTICE), role_assumed=assumed)

    def _workspaces(self, block: pl.DataFrame) -> pl.Series:
        """Return each row's workspace: from its column, from DataShop's levels, or the default."""
        layout = self.layout
        if "workspace" in self.roles:
            names = self._names(block, self.roles["workspace"])
        elif layout.format.datashop and layout.levels and "workspace" not in layout.options.columns:
            parts = [f"{n} " + as_text(self._names(block, at)) for n, at in layout.levels.items()]
            path = pl.concat_str(parts, separator=", ", ignore_nulls=True).replace("", None)
            names = pl.select(path.cast(NAMES)).to_series()
        else:
            return pl.repeat(schema.DEFAULT_WORKSPACE, block.height, dtype=NAMES, eager=True)
        return names.fill_null(schema.DEFAULT_WORKSPACE) if names.has_nulls() else names

    def _order(self, block: pl.DataFrame, times: pl.Series | None) -> pl.Series:
        """Return each row's `order`: from its column, from its time, or null for file order."""
        if self.layout.order_source is OrderSource.COLUMN:
            cells = self._cells(block, "order")
            if cells.values.dtype.is_numeric() or is_numbers(cells.values):
                return _check_not_rounded(cells).whole_numbers()
            return self.time_parsers["order"].read(cells).to_physical()
        if times is None or self.layout.order_source is OrderSource.FILE:
            return pl.Series(dtype=pl.Int64).clear(block.height)
        if "zone" in self.roles:
            times = in_utc(times, self._cells(block, "zone").names())
        return times.to_physical()

    def _seconds(self, cells: Cells) -> pl.Series:
        is_declared = "seconds" not in self.layout.options.columns or cells.column.startswith("ms_")
        unit = 1000 if self.layout.format.milliseconds and is_declared else 1
        return _not_negative(seconds_in(cells)) / unit

    def _tries(self, cells: Cells) -> pl.Series:
        tries = cells.whole_numbers()
        cells.refuse((tries < 1) & (not self.layout.format.actions), "Number the tries from 1.")
        return tries

    def _factor(self, block: pl.DataFrame, positions: list[int]) -> pl.Series:
        """Read an extra column, or the columns of another KC model, as a categorical series.

        Several KCs in one row are joined by `~~`.
        """
        columns = [self.layout.sheet.cells(block, position) for position in positions]
        if len(columns) == 1 and columns[0].values.dtype != pl.List:
            return columns[0].names(NAMES)
        kcs = as_lists(kc_codes(columns)).to_frame("kcs")
        return kcs.select(schema.JOINED_KCS.cast(NAMES)).to_series()


def _per_step(table: pl.DataFrame, look_up: Callable[[pl.DataFrame], pl.Series]) -> pl.Series:
    """Call `look_up` once on a table's distinct steps, and spread its results over the rows."""
    keys = table.select(name for name in (*STEP_KEYS, STEP_ID, "kcs") if name in table)
    steps = keys.unique()
    steps = steps.with_columns(found=look_up(decoded(steps)))
    return keys.join(steps, keys.columns, "left", nulls_equal=True, maintain_order="left")["found"]


def _students(cells: Cells) -> pl.Series:
    """Parse a column of student ids, so that 7 and 7.0 are one student and NULL is missing."""

    def cleaned(ids: pl.Series) -> pl.Series:
        ids = tidy(ids, not cells.typed)
        if ids.str.contains(r"\.0$|\+|N").any():
            _check_not_rounded(cells, len(cells.values) * ids.str.contains(_ROUNDED_ID).any())
            # pandas writes whole numbers as 7.0 once a column has had a gap.
            ids = ids.replace(blanks, None).str.replace(r"^(\d+)\.0$", "$1")
        return ids.cast(NAMES)

    blanks = [""] if cells.typed else [name for name in NO_NAME if name != "NA"]  # NA is initials.
    return per_value(cells.values, cleaned)


def _check_not_rounded(cells: Cells, most: int = 100) -> Cells:
    """Return the cells, or refuse them if a spreadsheet has rounded long ids, as to 1.23E+11."""
    advice = "A spreadsheet has rounded these long ids, which merges them. Export the log again"
    is_rounded = as_text(cells.values.head(most)).str.contains(_ROUNDED_ID)
    cells.refuse(is_rounded, f"{advice}, and keep this column as text.")
    return cells


def _not_negative(values: pl.Series) -> pl.Series:
    """Replace negative counts or durations by null, since tutors use them for missing values."""
    return values.set(below.fill_null(False), None) if (below := values < 0).any() else values
