"""Comparing groups of students, such as classes, with the rest of a workspace, for `audit --by`.

Each such group is called a slice. All are judged by the whole workspace's stopping rule and models,
which one class is too small to show.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from beadtrace.auditing.evidence.fitted import FittedWorkspace
from beadtrace.auditing.evidence.gap import MIN_STUDENTS, gap_of
from beadtrace.auditing.stopping.rule import Outcome
from beadtrace.auditing.tables import SHORT_LIST, SLICES, FailureStatus
from beadtrace.evaluation import groups
from beadtrace.evaluation.groups import Interval
from beadtrace.evaluation.metrics import has_both_outcomes
from beadtrace.models.histories import Bools, Histories, Ints, encode

FEWEST_STUDENTS = 5
"""Smaller slices are pooled, so that a column of ids or names puts nobody in the report."""

BLANK, SEVERAL, SMALL = POOLED = "(blank)", "(several)", "(small groups)"
_IF_ALL_GONE = "quit_rate_if_all_gone"


def slice_tables(workspace: FittedWorkspace) -> dict[str, pl.DataFrame]:
    """Compare each group of students, such as a class, with the rest of one workspace.

    The setting `by` names the column of groups; without it, the result is an empty dict. Otherwise
    the dict holds the table `slices`, with a row for each group and metric, for `settle_slices` to
    finish.
    """
    if (column := workspace.settings.by) is None:
        return {}
    histories, outcomes = workspace.histories, workspace.outcomes
    names, group = slice_of_each_student(histories, column)
    attempts = np.diff(histories.student_starts)
    errors = np.bincount(histories.students.ids, 1 - histories.scores)
    everyone, at_work = np.ones(len(group), bool), outcomes == Outcome.AT_WORK
    measures = {
        "failure_rate": (workspace.failed, workspace.completed),
        "quit_rate": (workspace.quit, ~at_work),
        _IF_ALL_GONE: (workspace.quit | at_work, everyone),
        "error_rate": (errors / attempts, everyone),
        "attempts": (attempts, everyone),
    }
    tables = []
    for metric, (values, who) in measures.items():
        grouped = values[who], group[who], len(names)
        least_p = groups.p_of_reshuffling(*grouped)
        tables.append(_rows(metric, names, *groups.each_and_the_rest(*grouped), least_p))
    table = pl.concat([*tables, *_gaps(workspace, names, group)]).filter(pl.col("students") > 0)
    return {"slices": table.select(pl.lit(workspace.name).alias("workspace"), pl.all())}


def settle_slices(slices: pl.DataFrame, workspaces: pl.DataFrame) -> pl.DataFrame:
    """Finish the table that compares groups of students, once all workspaces are audited.

    It drops the failure and quit rates of a workspace that has no such rate itself, and replaces
    p-values by q-values, which allow for the many comparisons.
    """
    if slices.is_empty():
        return SLICES.to_frame()

    def where(condition: pl.Expr) -> pl.Expr:
        return pl.col("workspace").is_in(workspaces.filter(condition)["workspace"].implode())

    metric, quits = pl.col("metric"), pl.col("quit_rate").is_not_null()
    has_cap = pl.col("failure_status") != FailureStatus.NO_CAP
    kept = slices.filter(
        (metric != "failure_rate") | where(pl.col("failure_rate").is_not_null() & has_cap),
        (metric != "quit_rate") | where(quits & (pl.col("at_work") > 0)),
        (metric != _IF_ALL_GONE) | where(quits & (pl.col("at_work") == 0)),
    ).with_columns(metric.replace(_IF_ALL_GONE, "quit_rate"))
    p_values = kept["p_value"].to_numpy(writable=True)
    tested = ~np.isnan(p_values)
    p_values[tested] = groups.q_values(p_values[tested])
    return kept.with_columns(q_value=pl.Series(p_values, nan_to_null=True)).select(SLICES.names())


def slice_of_each_student(histories: Histories, column: str) -> tuple[list[str], Ints]:
    """Group the students by their value in a column, such as their class.

    Returns the sorted group names, and an array with each student's index into them. Students with
    no value form one group, as do those with several. Groups of fewer than five are pooled.
    """
    values = histories.column(column).cast(pl.String)
    table = pl.DataFrame({"student": histories.students.ids, "slice": values})
    given = pl.col("slice").drop_nulls()
    own = pl.when(given.n_unique() > 1).then(pl.lit(SEVERAL)).otherwise(given.first())
    table = table.group_by("student").agg(slice=own.fill_null(BLANK)).sort("student")
    if_large = pl.when(pl.len().over("slice") >= FEWEST_STUDENTS).then("slice")
    ids, names = encode(table.select(if_large.fill_null(SMALL)))
    return names["slice"].to_list(), ids.astype(np.intp)


def _rows(
    metric: str, names: list[str], sizes: Ints, own: Interval, rest: Interval, least_p: Any = 0
) -> pl.DataFrame:
    """Return a table that compares each group of students with the rest, on one metric.

    own, rest: the metric and its interval, in each group and among the other students.
    least_p: a lower bound on each row's p-value.
    """
    apart = groups.independent_difference(own, rest)
    p_values = np.maximum(groups.p_value(apart), least_p)
    columns = names, metric, sizes, *own, rest.value, *apart, p_values
    schema = dict(list(SLICES.items())[1:-1]) | {"p_value": pl.Float64()}
    return pl.DataFrame(dict(zip(schema, columns, strict=True)), schema).fill_nan(None)


def _gaps(workspace: FittedWorkspace, names: list[str], group: Ints) -> Iterator[pl.DataFrame]:
    """Yield a one-row table for each group of students, comparing its AUC gap with the rest's.

    The gap is DKT's lead over BKT. Only the ten largest groups are compared, and only if they have
    enough held-out students.
    """

    def gap_among(chosen: Bools) -> tuple[int, Interval]:
        folds, tested = [], 0
        for fold in workspace.folds:
            among = chosen[fold.students]
            scored = fold.scored & among[fold.test.students.ids]
            if has_both_outcomes(fold.test.correct[scored]):
                folds.append(replace(fold, scored=scored))
                tested += int(among.sum())
        ends = gap_of(tuple(folds))[2:] if tested >= MIN_STUDENTS else [np.nan] * 3
        return tested, Interval(*np.array(ends)[:, None])

    for number in sorted(np.argsort(-np.bincount(group), kind="stable")[:SHORT_LIST]):
        tested, own = gap_among(group == number)
        if tested >= MIN_STUDENTS:
            rest = gap_among(group != number)[1]
            yield _rows("auc_gap", [names[number]], np.array([tested]), own, rest)
