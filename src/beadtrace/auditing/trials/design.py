"""Working out who was in which arm of a trial, from two logs, a log's column or a roster."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from beadtrace.auditing.evidence.fitted import last_time
from beadtrace.auditing.trials.outcomes import MEASURES
from beadtrace.errors import InputError, Option
from beadtrace.evaluation import arms
from beadtrace.evaluation.arms import KEYS, with_class
from beadtrace.logs import Table, read_table
from beadtrace.logs.options import column_option
from beadtrace.logs.schema import POSTTEST, PRACTICE, PRETEST
from beadtrace.logs.tabular.cells import TRUTH, listed
from beadtrace.logs.tabular.sheet import header_key

UNIT = "_unit"  # A number for what varies independently: the class, or else the student.

ALL = "(all)"  # Stands for the workspace in rows that are about the whole trial.
FINISHED = "finished"

_ALIASES = {
    "student": ("student_id", "studentid", "anon_student_id", "user_id", "userid", "user", "id"),
    "workspace": ("workspace_id", "problem_hierarchy", "sequence_id"),
    "arm": ("condition", "assigned_condition", "treatment", "group"),
}


class Question(NamedTuple):
    """The user's options for analysing a trial, such as its outcome. See `beadtrace.compare`."""

    arm: str | None
    control: str | None
    classes: str | None
    roster: Any
    outcome: str | None
    covariates: Sequence[str]


class Trial(NamedTuple):
    """A trial's data: its attempts, its students with their arms and classes, and what is asked.

    In both tables `student` starts with the arm's name, since one student may be in several arms.
    """

    attempts: pl.DataFrame  # The attempts of the students who count, with their `arm`.
    students: pl.DataFrame  # Each student in each workspace: `arm`, `UNIT`, the roster's columns.
    arms: list[str]  # The control comes first.
    question: Question  # With the outcome and the covariates in snake case.
    notes: list[str]  # Who was left out, and what was assumed.


def assemble_trial(logs: list[pl.DataFrame], question: Question) -> Trial:
    """Build a `Trial` by assigning each student to an arm and a class.

    logs: one attempts table with every arm, or two, from before and after a change.

    Students with no arm are left out, and so are a few who strayed into two arms of one log. The
    trial's `notes` count them.
    """
    outcome = question.outcome and header_key(question.outcome)
    covariates = list(dict.fromkeys(map(header_key, question.covariates)))
    question = question._replace(outcome=outcome, covariates=covariates)
    attempts = _one_log([arms.with_class(log, question.classes) for log in logs], question)
    matched = [name for name in (*KEYS, "arm") if name in attempts]
    seen = attempts.group_by(matched).agg(pl.min("class"))
    everyone = seen if question.roster is None else read_roster(question, seen)
    _check_names(question, everyone, set(attempts["role"].unique() if "role" in attempts else ()))

    names = arms.arm_names(everyone, question.control)
    ordered = arms.control_first(set(names.values()), question.control)
    in_arm = pl.col("^arm$").replace_strict(names, default=None)
    students = everyone.with_columns(in_arm).drop_nulls("arm").unique([*KEYS, "arm"])
    # A few who strayed into two arms are left out. Where half or more did, it is by design.
    in_two, student = pl.len().over(KEYS) > 1, pl.col("student")
    stray = in_two & (2 * in_two.mean().over("workspace") < 1) & (len(logs) == 1)
    students = students.filter(~stray).sort(*KEYS, "arm")
    if students.group_by("workspace").agg(pl.n_unique("arm"))["arm"].max() == 1:
        held = {arm: sorted(set(students.filter(arm=arm)["workspace"])) for arm in ordered}
        found = "; ".join(f"{arm!r} has {listed(held[arm])}" for arm in ordered)
        as_one = column_option(workspace="")
        advice = "Name them alike in both, or take the log as one workspace with ", as_one, "."
        raise InputError(f"The arms have no workspace in common: {found}. ", advice)

    # Without a roster, nothing says that groups within a class were not assigned whole.
    classes = students["class"].drop_nulls().n_unique()
    by_class = bool(question.classes or question.roster is None or arms.assigned_by_class(students))
    in_class = pl.when(by_class and classes > 1).then("class " + pl.col("class"))
    unit = pl.coalesce(in_class, "student " + student).rank("dense").alias(UNIT)
    counted_as = "count together in intervals" if by_class else "were assigned one by one"
    left_out = pl.concat([everyone[KEYS], seen[KEYS]]).join(students, KEYS, "anti")
    lost, crossed = (rows["student"].n_unique() for rows in (left_out, students.filter(in_two)))
    applies = {
        f"The labels {listed(names)} were read as {listed(ordered)}.": len(ordered) < len(names),
        f"Students left out of a workspace for having no arm there, or two: {lost:,}.": lost,
        f"Students in two arms: {crossed:,}. Practice in one carries over to the other.": crossed,
        f"The classmates in the {classes:,} classes {counted_as}.": classes > 1,
    }

    notes, key = list(filter(applies.get, applies)), pl.format("{} {}", "arm", student)
    attempts = attempts.with_columns(in_arm)
    attempts = attempts.join(students[*KEYS, "arm"], matched, maintain_order="left")
    kept = {FINISHED, outcome or POSTTEST, *covariates}.intersection(students.columns)
    students = students.select("workspace", "arm", unit, *kept, student=key)
    return Trial(attempts.with_columns(student=key), students, ordered, question, notes)


def _one_log(logs: list[pl.DataFrame], question: Question) -> pl.DataFrame:
    """Combine one or two logs into one table, with an `arm` unless a roster gives the arms.

    Two logs become the arms "before" and "after", and the first's times are shifted to end with the
    second's. If either has no times, neither keeps them.
    """
    if len(logs) == 1:
        if question.roster is not None:
            return logs[0].drop("arm", strict=False)
        if (column := question.arm or "arm") in logs[0]:
            return logs[0].with_columns(arm=pl.col(column))
        ways = Option("roster"), "; or name the column that holds the arms with ", Option("arm")
        raise InputError("Give two logs, or one log and a ", ways, ".")
    if question.arm or question.control or question.roster is not None:
        options = Option("arm"), ", ", Option("control"), " and ", Option("roster")
        raise InputError(options, " divide one log. Give one log, or leave them out.")
    # The logs are made to end together, so that in each the last students count as still at work.
    before, after = logs
    if (ended := last_time(before)) and (end := last_time(after)):
        before = before.with_columns(pl.col("time") + (end - ended))
    both = before.with_columns(arm=pl.lit("before")), after.with_columns(arm=pl.lit("after"))
    # A log without roles is practice, and both are judged without times unless both have them.
    defaults = pl.col("^role$").fill_null(PRACTICE), pl.col("^role_assumed$").fill_null(True)
    joined = pl.concat(both, how="diagonal_relaxed").with_columns(defaults)
    return joined if ended and end else joined.drop("time", strict=False)


def _check_names(question: Question, students: pl.DataFrame, roles: set[str]) -> None:
    """Raise `InputError` if neither roster nor log has the outcome, a covariate or the classes."""
    if question.classes and not students["class"].count():
        raise InputError(f"Neither the log nor a roster has classes in {question.classes!r}.")
    columns = {column.name for column in students if column.count()} - {*KEYS, "arm"}
    outcomes = (columns - {"class"}) | (roles & {POSTTEST}) | set(MEASURES)
    # To adjust for something that the treatment can change would bias the effect.
    covariates = (columns | (roles & {PRETEST})) - {question.outcome, FINISHED, POSTTEST}
    asked = {Option("covariate", name): covariates for name in question.covariates}
    for option, choices in (asked | {Option("outcome", question.outcome): outcomes}).items():
        if option.value is not None and option.value not in choices:
            found = f": the roster's columns and the log's rows offer {listed(sorted(choices))}"
            raise InputError(option, f"{found}." if choices else ": give a roster that has it.")
    for name in columns.intersection(question.covariates):
        if students[name].dtype == pl.String and students[name].n_unique() > arms.MOST_CATEGORIES:
            limit = f"has over {arms.MOST_CATEGORIES:,} categories. Give numbers, or fewer groups."
            raise InputError(Option("covariate", name), f" {limit}")


def read_roster(question: Question, seen: pl.DataFrame) -> pl.DataFrame:
    """Read everyone who was assigned, whether or not they are in the log.

    question: has the roster, and the names of its outcome and covariates in snake case.
    seen: the `workspace`, `student` and `class` of those in the log.

    Returns a table with a row for each student in each workspace. It has `arm`, `class` and all the
    roster's own columns. The outcome, the covariates and `finished` are parsed as numbers, though a
    covariate may stay as words. A roster that names no workspaces gives each student a row under
    `ALL` (or under the log's workspace, if it has only one), and one for each workspace that they
    opened.
    """
    arm = header_key(question.arm or "arm")
    aliases = _ALIASES | ({} if arm == "arm" else {"arm": ()})
    table = read_table(question.roster, required=["student", arm], aliases=aliases)
    keys, assigned = [name for name in KEYS if name in table.rows], pl.col(arm).is_not_null()
    for name in keys:
        table.refuse(assigned & pl.col(name).is_null(), name, "Fill this in, or clear the arm.")
    again = assigned & ~pl.struct(keys).is_first_distinct() & pl.struct("*").is_first_distinct()
    table.refuse(again, "student", "An earlier row says something else of this student. Keep one.")

    rows = with_class(table.rows, question.classes and header_key(question.classes))
    typed = {*question.covariates, question.outcome or POSTTEST, FINISHED}
    for name in typed - {*keys, arm, "class"}:
        if name in rows:
            rows = rows.with_columns(_typed(table, name, name in question.covariates))
    if not rows["class"].count():
        in_log = seen.group_by("student").agg(pl.min("class"))
        rows = rows.drop("class").join(in_log, "student", "left", maintain_order="left")
    if (opened := rows.join(seen.select(KEYS), keys)).is_empty():
        found = f"It has {rows[keys].head(2).rows()}, and the log {seen[keys].head(2).rows()}"
        raise InputError(f"{table.name}: nobody in it is in the log. {found}. Use the log's names.")
    if "workspace" not in keys:
        only = seen["workspace"][0] if seen["workspace"].n_unique() == 1 else ALL
        rows = pl.concat([opened, rows.with_columns(workspace=pl.lit(only))], how="diagonal")
    return rows.with_columns(arm=pl.col(arm))


def _typed(table: Table, name: str, may_be_words: bool) -> pl.Series:
    """Parse a roster's column as numbers, with yes as 1 and no as 0.

    may_be_words: whether to keep the column as categories if it looks like words. Otherwise a word
        is refused.
    """
    cells = table.cells(name)
    text = cells.filled().str.to_lowercase()
    if name == FINISHED or text.is_in(list(TRUTH)).all():
        return cells.flags().cast(pl.Float64).alias(name)
    # Among many different numbers a word is a slip, but among a few, as in grades K to 2, a name.
    words = text.str.contains(r"^\p{L}|\p{L}$").sum()
    is_words = 2 * words > text.count() or (words and text.n_unique() ** 2 <= text.count())
    return text if is_words and may_be_words else cells.numbers()
