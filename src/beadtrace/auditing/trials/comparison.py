"""Comparing each arm of a trial with the control, as a table and as a page with forest plots."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from beadtrace.auditing.settings import Settings
from beadtrace.auditing.tables import SIMULATED_PREFIX
from beadtrace.auditing.trials.design import ALL, FINISHED, UNIT, Question, Trial
from beadtrace.auditing.trials.outcomes import MEASURES, measure_students
from beadtrace.evaluation.arms import KEYS
from beadtrace.evaluation.difference import Difference, difference, pooled
from beadtrace.evaluation.groups import q_values
from beadtrace.evaluation.intervals import FEWEST_STUDENTS, SIGNIFICANCE
from beadtrace.files import OutputFolder, write_csv
from beadtrace.logs.schema import POSTTEST, PRETEST
from beadtrace.pages.page import render_page
from beadtrace.pages.plot import linear_axis
from beadtrace.progress import Progress

_TOO_FEW = "An interval needs two students or classes in each arm, and more with covariates."
_PREFERRED = (POSTTEST, FINISHED, "failure_rate", "error_rate")  # Where no outcome is named.
_FIGURES = ("before", "after", "difference", "low", "high", "se", "p_value", "q_value")
_BOUNDS = ("lee_low", "lee_high")
_COUNTS = ("before_students", "after_students", "before_assigned", "after_assigned")
COMPARISON = pl.Schema(
    dict.fromkeys(["workspace", "measure", "kind"], pl.String())
    | dict.fromkeys([*_FIGURES, "effect_size", "heterogeneity_p", *_BOUNDS], pl.Float64())
    | dict.fromkeys(_COUNTS, pl.Int64())
    | dict.fromkeys(["verdict", "before_arm", "after_arm", "note"], pl.String())
)

PAGE, TABLE = FILES = ("trial.html", "trial.csv")


class Kind(StrEnum):
    """The role of a measure in a trial: an outcome, attrition, or a check of balance."""

    PRIMARY = "primary"  # The one outcome that the verdict rests on.
    SECONDARY = "secondary"
    ATTRITION = "attrition"  # The share of those assigned who gave no result.
    BALANCE = "balance"  # A covariate, on which the arms should not differ.


def compare(trial: Trial, settings: Settings, gap: bool, progress: Progress) -> pl.DataFrame:
    """Estimate each arm's difference from the control on every measure, with a verdict.

    Returns a table with the columns of `COMPARISON`. It has a row for each arm, measure and
    workspace, and rows under the workspace `ALL` for the whole trial.
    """
    control, rows = trial.arms[0], []
    for arm in trial.arms[1:]:
        in_pair = pl.col("arm").is_in([control, arm])
        measured = measure_students(trial.attempts.filter(in_pair), settings, gap, progress)
        students = _joined(trial.students.filter(in_pair), measured, trial.question)
        for name, kind, value in _measures(students, trial.question, gap):
            note = students.get_column(f"{name} note", default=None)
            own = students.with_columns(_value=value, _treated=pl.col("arm") == arm, _note=note)
            adjusted = kind in (Kind.PRIMARY, Kind.SECONDARY) and name != "auc_gap"
            labels = {"measure": name, "kind": kind, "before_arm": control, "after_arm": arm}
            # No student has a ratio or a gap of their own, so there is nothing to trim.
            unbounded = dict.fromkeys(_BOUNDS * (name in ("attempts_to_mastery", "auc_gap")))
            for row in _estimates(own, trial.question.covariates if adjusted else []):
                if name in MEASURES or row["before_students"] or row["after_students"]:
                    rows.append(row | labels | unbounded)
    table = pl.DataFrame(rows, COMPARISON).fill_nan(None)
    table = table.sort(pl.col("workspace") == ALL, "workspace", maintain_order=True)
    note = pl.concat_str(*map(pl.lit, trial.notes), "note", separator="\n", ignore_nulls=True)
    return _with_verdicts(table).with_columns(note=note.replace("", None))


def _joined(students: pl.DataFrame, measured: pl.DataFrame, question: Question) -> pl.DataFrame:
    """Add what the log measured of each student to the trial's table of students and their arms.

    Where both have a column, the roster's is used. A student on the roster who never began counts
    as having quit.
    """
    practice, pretest, left = pl.col("_attempts", POSTTEST), pl.col(PRETEST), pl.col("quit_rate")
    in_all = pl.when(pl.col("workspace") == ALL).then(practice.mean().over("student"))
    # A pre-test that is a workspace of its own serves the workspaces that have none.
    tested = pl.when(pretest.count().over("workspace") > 0).then(pretest)
    # Without a roster, only those who answered something are seen, which would be unfair to count.
    never_began = pl.col("_attempts").is_null() & (question.roster is not None)
    gave_up = pl.when(never_began, left.count().over("workspace") > 0).then(1)
    return students.join(measured, KEYS, "left", maintain_order="left").with_columns(
        in_all.otherwise(practice),
        tested.otherwise(pretest.mean().over("student")),
        quit_rate=gave_up.otherwise(left),
    )


def _measures(
    students: pl.DataFrame, question: Question, gap: bool
) -> Iterator[tuple[str, Kind, pl.Expr]]:
    """Yield the name, kind and per-student expression of each measure that arms are compared on."""
    # An inferred rate of quitting would only be a worse estimate of what the roster states.
    skipped = {"auc_gap": not gap, "quit_rate": FINISHED in students}
    outcomes = [n for n in (POSTTEST, FINISHED, *MEASURES) if n in students and not skipped.get(n)]
    preferred = [name for name in (*_PREFERRED, *outcomes) if name in outcomes]
    varying = (name for name in preferred if students[name].drop_nulls().n_unique() > 1)
    primary = question.outcome or next(varying, "error_rate")
    for name in outcomes if primary in outcomes else [primary, *outcomes]:
        yield name, Kind.PRIMARY if name == primary else Kind.SECONDARY, pl.col(name)
    if question.roster is not None:
        yield "no_practice", Kind.ATTRITION, pl.col("_attempts").is_null()
    if (question.roster is not None or primary == POSTTEST) and students[primary].has_nulls():
        is_taken = pl.col(primary).count().over("workspace") > 0
        yield f"no_{primary}", Kind.ATTRITION, pl.when(is_taken).then(pl.col(primary).is_null())
    for name in question.covariates:
        if students[name].dtype != pl.String:
            yield name, Kind.BALANCE, pl.col(name)
            continue
        values = students.unique("student", maintain_order=True)[name].drop_nulls()
        for category, count in Counter(values).most_common(2):
            if count >= FEWEST_STUDENTS:  # A rarer one could name a student.
                yield f"{name}={category}", Kind.BALANCE, pl.col(name) == category


def _estimates(students: pl.DataFrame, covariates: Sequence[str]) -> list[dict[str, Any]]:
    """Return a list of rows (dicts) for the arms' difference in `_value`, one for each workspace.

    A pooled row is added if two or more workspaces have a standard error.
    """
    # Where the roster gives one value a student, whatever their workspaces, that is used alone.
    is_whole = pl.col("workspace") == ALL
    students = students.filter(is_whole == (pl.col("_value").filter(is_whole).count() > 0))
    found = {}
    for (name,), group in students.partition_by("workspace", as_dict=True).items():
        given = group.select(covariates).to_dummies(cs.string()) if covariates else None
        values, treated, units = group["_value", "_treated", UNIT]
        found[name] = group, difference(values, treated, units, covariates=given)
    if len(usable := [each for each in found.values() if not np.isnan(each[1].se)]) > 1:
        groups, effects = zip(*usable, strict=True)
        found[ALL] = pl.concat(groups).with_columns(_note=None), pooled(effects)
    return [{"workspace": name, **_figures(*each)} for name, each in found.items()]


def _figures(students: pl.DataFrame, found: Difference) -> dict[str, Any]:
    """Make a row of the results table from an estimated difference, with the counts of students."""
    row = found._asdict() | {"before": found.control, "after": found.treatment}
    for side, arm in (("before", ~students["_treated"]), ("after", students["_treated"])):
        assigned, has_result = students["student"].filter(arm), students["_value"].is_not_null()
        row[f"{side}_assigned"] = assigned.n_unique()
        row[f"{side}_students"] = assigned.filter(has_result.filter(arm)).n_unique()
    note = students["_note"].max()
    if students["_treated"].n_unique() == 1:
        note = f"Only in {students['arm'][0]}."
    elif np.isnan(found.se) and students["_value"].count():
        note = _TOO_FEW
    return row | {"note": note, "effect_size": found.difference / (found.sd or np.nan)}


def _with_verdicts(table: pl.DataFrame) -> pl.DataFrame:
    """Add q-values to a trial's results, and a verdict: lower, higher or no clear difference.

    The q-values are Benjamini and Hochberg's. Each kind of measure has two families of tests: its
    rows for workspaces, and its pooled rows. So testing secondary outcomes does not weaken the test
    of the primary one.
    """
    adjusted = np.full(table.height, np.nan)
    tested = table.with_row_index().drop_nulls("p_value")
    for _, family in tested.group_by("kind", pl.col("workspace") == ALL):
        adjusted[family["index"]] = q_values(family["p_value"].to_numpy())
    q_value = pl.lit(pl.Series(adjusted, nan_to_null=True))
    direction = pl.when(pl.col("difference") < 0).then(pl.lit("lower")).otherwise(pl.lit("higher"))
    unclear = pl.when(q_value.is_not_null()).then(pl.lit("no clear difference"))
    verdict = pl.when(q_value < SIGNIFICANCE).then(direction).otherwise(unclear)
    return table.with_columns(q_value=q_value, verdict=verdict)


def write(folder: OutputFolder, table: pl.DataFrame, trial: Trial) -> None:
    """Write a trial's results to a folder, as a CSV table and an HTML page with forest plots."""
    own = table.select("workspace", pl.col("note").str.split("\n").list.slice(len(trial.notes)))
    notes = own.explode("note").drop_nulls().unique().sort("workspace", "note")
    page = render_page(
        "auditing/trials/report.html",
        title="Did the change work?",
        rows=table.to_dicts(),
        notes=notes.group_by("note", maintain_order=True).all().rows(),
        trial=trial,
        simulated=trial.students["student"].str.contains(f" {SIMULATED_PREFIX}").any(),
        ALL=ALL,
        axis=partial(linear_axis, "", least_step=0.001),
    )
    with folder.writing() as new:
        (new / PAGE).write_text(page, encoding="utf-8")
        write_csv(table, new / TABLE)
