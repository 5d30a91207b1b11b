"""Turning typed rows into the attempts table: ordering them, and dropping retries and duplicates.

This is called resolving the rows. It compares only rows of one student in one workspace, so a large
log can be resolved a few workspaces at a time.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakValueDictionary

import polars as pl

from beadtrace.logs import first_attempts, order, where
from beadtrace.logs.first_attempts import RepeatedSteps, SimultaneousRows
from beadtrace.logs.kc_names import decoded
from beadtrace.logs.order import Sequences, is_flagged
from beadtrace.logs.schema import ALWAYS, DEFAULTS, HIDDEN, OPTIONAL, POSITION, SOURCE, STORED, VIEW
from beadtrace.logs.verdict import Evidence, OrderSource, Rule, Verdict

OUTSIDE_WHERE = "outside the filter"

# The tables that are known to be resolved, by their identity and shape. Every model reads its input
# again, and these need no second look.
RESOLVED: WeakValueDictionary[tuple[int, ...], pl.DataFrame] = WeakValueDictionary()


@dataclass
class Resolved:
    """The first attempts of some workspaces, with counts of the rows that were dropped and why."""

    attempts: pl.DataFrame
    rule: Rule
    given: Verdict | None  # The whole log's. Without it, these rows are taken as the whole log.
    dropped: Counter[str] = field(default_factory=Counter)
    evidence: Evidence = field(default_factory=Evidence)
    listed: Sequences | None = None

    @property
    def verdict(self) -> Verdict:
        """The decisions on how rows are ordered and what repeats mean.

        They are the whole log's if those were given, or else are inferred from these rows.
        """
        return self.given or self.evidence.verdict(self.rule)

    @property
    def sequences(self) -> Sequences:
        """The cached `Sequences` index of the attempts: by student and workspace, then in order."""
        if self.listed is None or self.listed.rows is not self.attempts:
            self.listed = Sequences.of(self.attempts)
        return self.listed

    def add(self, **columns: Any) -> None:
        """Add columns to the attempts, and keep the cached order of the rows."""
        self.listed = replace(self.sequences, rows=self.attempts.with_columns(**columns))
        self.attempts = self.listed.rows

    def keep(self, rows: pl.DataFrame, reason: str) -> None:
        """Replace the attempts by a subset of them, and count the rest as dropped for `reason`."""
        self.dropped += Counter({reason: self.attempts.height - rows.height})
        self.attempts = rows


def resolve(rows: pl.DataFrame, rule: Rule, verdict: Verdict | None = None) -> Resolved:
    """Order some workspaces' rows, and drop retries, duplicates and rows that `where` excludes.

    Returns a `Resolved`: the first attempts in the input's order, and counts of what was dropped.

    rule: what the format and the user say about the rows.
    verdict: how the whole log is to be interpreted, if these rows are only part of it.

    If nothing needs to change, its `attempts` is the same frame that was given.
    """
    rule = replace(rule, copies="keep") if is_flagged(rows, "copies_kept") else rule
    found = Resolved(rows, rule, verdict)
    for step in (_join_files, _settle_order, _keep_first_attempts, _join_moments):
        if found.attempts.height:
            step(found)
    if rule.where:
        found.keep(where.kept(found.attempts, rule.where), OUTSIDE_WHERE)
    found.listed = None
    return found


def _join_files(found: Resolved) -> None:
    """Drop rows that several files of the log repeat, changing `found` in place.

    If the log has no order of its own, each row's position becomes its `order`. Where each file
    counts from its own start, the files are put one after another.
    """
    rows, rule = found.attempts, found.rule
    if rule.source is OrderSource.FILE:
        found.attempts = rows = rows.with_columns(order=POSITION)
    if SOURCE not in rows:
        return
    moment = "time" if "time" in rows else "order" if rule.is_numbered else None
    if moment == "time" or rule.copies == "merge" or (moment and rule.copies is None):
        found.keep(rows := first_attempts.without_overlaps(rows, moment), "also in another file")
    found.evidence += first_attempts.overlap_evidence(rows, rule.is_numbered)
    if found.verdict.file_by_file:
        found.attempts = rows.with_columns(pl.col("order") + pl.col(SOURCE).cast(pl.Int64) * 2**40)


def _settle_order(found: Resolved) -> None:
    """Fill in and correct each row's `order` in `found`, in place.

    It mends an order that is missing, runs backwards or contradicts the times. If the order holds
    only within each KC, the rows get the flag `ordered_by_kc`.
    """
    rule, own = found.rule, pl.col("order")
    if unordered := found.attempts["order"].null_count():
        found.evidence += Evidence(unordered=unordered)
        found.attempts = order.with_every_order(found.attempts)
    if STORED in found.attempts and rule.source is OrderSource.TIME:
        found.attempts = found.sequences.reordered(own, pl.col(STORED))
    if is_flagged(found.attempts, "ordered_by_kc"):
        return
    found.evidence += order.clock_evidence(found.sequences, rule.source)
    if found.verdict.by_time:
        time = pl.col("time").to_physical().forward_fill().backward_fill().over("sequence")
        then = -own if found.verdict.backwards else own
        found.attempts = found.sequences.reordered(time.fill_null(0), then)
    elif found.verdict.backwards:
        found.attempts = found.sequences.reordered(own, -pl.col("at"))
    if rule.is_numbered and not rule.order_is_id:
        found.evidence += order.restart_evidence(found.sequences)
    elif rule.source is OrderSource.FILE and "time" not in found.attempts:
        found.evidence += order.sorting_evidence(found.attempts)
    if found.verdict.by_kc:
        found.attempts = found.attempts.with_columns(ordered_by_kc=True)


def _keep_first_attempts(found: Resolved) -> None:
    """Drop retries and duplicate rows, so that only each step's first attempt is left.

    Real repeats of a step get a `revisit` number, so that a second reading does not drop them.
    """
    if found.rule.order_is_id:
        found.add(**{VIEW: pl.col("order")})
    rule, rows = found.rule, found.attempts
    is_named = "problem" in rows or "step" in rows
    if not rule.actions and (rule.copies == "keep" or not is_named):
        return
    if rule.actions or VIEW in rows or rule.copies or not rule.prepared:
        repeats = RepeatedSteps.find(found.sequences, rule.actions)
        found.evidence += repeats.evidence
        found.keep(repeats.first_attempts(found.verdict.is_drill), "not a first attempt")
    has_own_visits = rule.actions or rule.prepared or found.verdict.is_drill or VIEW in rows
    if has_own_visits and is_named and found.attempts.height:
        revisits = first_attempts.count_revisits(found.sequences)
        found.evidence += Evidence(revisits=int((revisits > 0).sum()))
        if revisits.any():
            found.add(revisit=found.attempts.get_column("revisit", default=0) + pl.Series(revisits))


def _join_moments(found: Resolved) -> None:
    """Merge the rows of an export that writes one answer several times, once for each KC.

    This changes `found` in place. If the user asked to keep copies, the rows get the flag
    `copies_kept`.
    """
    rule = found.rule
    is_separate = rule.prepared and VIEW not in found.attempts and rule.copies is None
    if rule.order_is_id or not (is_separate or rule.copies == "keep"):
        moments = SimultaneousRows.find(found.sequences, rule.source is OrderSource.COLUMN)
        found.evidence += moments.evidence()
        if found.verdict.joins_moments:
            found.keep(moments.answers(), "a copy of another row's answer")
    if rule.copies == "keep" and not is_flagged(found.attempts, "copies_kept"):
        found.attempts = found.attempts.with_columns(copies_kept=True)


def joined(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate tables of rows. A column that only some have is filled with its default."""
    if all(table.schema == tables[0].schema for table in tables):
        return pl.concat(tables)
    table = pl.concat(tables, how="diagonal_relaxed")
    return table.with_columns(pl.col(n).fill_null(v) for n, v in DEFAULTS.items() if n in table)


def visible(columns: Sequence[str]) -> list[str]:
    """Return the column names that are not hidden working ones, with the standard ones first."""
    own = [name for name in (*ALWAYS, *OPTIONAL) if name in columns]
    return own + [name for name in columns if name not in own and not name.startswith(HIDDEN)]


def as_coded(attempts: pl.DataFrame, columns: Sequence[str] = ()) -> pl.DataFrame:
    """Return first attempts with the attempts table's columns, but with names as categorical codes.

    columns: the whole log's columns. Any that these rows lack is added with its default value.
    """
    if absent := {name: DEFAULTS[name] for name in columns if name not in attempts}:
        attempts = attempts.with_columns(**absent)
    return pl.DataFrame([attempts[name] for name in visible(attempts.columns)])


def as_table(attempts: pl.DataFrame, columns: Sequence[str] = ()) -> pl.DataFrame:
    """Return first attempts as the final attempts table: names as text, and no hidden columns.

    columns: the whole log's columns. Any that these rows lack is added with its default value.
    """
    return remembered(decoded(as_coded(attempts, columns)))


def remembered(table: pl.DataFrame) -> pl.DataFrame:
    """Record that a table holds only first attempts, and return the same table.

    `read` then need not check it again.
    """
    return RESOLVED.setdefault((id(table), *table.shape), table)
