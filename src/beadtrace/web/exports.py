"""The app's answers as tables. Children appear only under random pseudonyms."""

import glob
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl
from django.conf import settings
from django.db.models import F, Q, QuerySet

from beadtrace.errors import InputError
from beadtrace.files import OutputFolder, write_csv
from beadtrace.logs.schema import ALWAYS, INCOMPLETE, OPTIONAL, PRACTICE, SCAFFOLD
from beadtrace.soroban.skills import SKILLS, skills_in
from beadtrace.tutor.history_table import history_of_rows
from beadtrace.web import models, priors
from beadtrace.web.histories import RESULT_COLUMNS, answer_table, packed
from beadtrace.web.models import Answer, Assignment, Classroom, Kind, Sitting, Student
from beadtrace.web.tables import TIME, table_of

_STANDARD = ("problem", "step", "time", "seconds", "hints", "errors", "status", "answer", "role")
_ATTEMPTS = pl.Schema(
    {
        **ALWAYS,
        **{name: OPTIONAL[name] for name in (*_STANDARD, "revisit")},
        "support": pl.Int32(),
        "class": pl.String(),
        "mode": pl.String(),
        "class_trial": pl.Int32(),
        "arm": pl.String(),
        "trial_status": pl.String(),
        "probe": pl.Boolean(),
        "probe_round": pl.Int32(),
        "predicted": pl.Float64(),
        "signature": pl.String(),
        "bypassed": pl.Boolean(),
    }
)
_TRIAL = ("class_trial", "arm", "trial_status")
_ROW_KEYS = ("assignment", "sitting", "number")
_ABOUT = {
    **dict.fromkeys(("student", "sitting", "number"), pl.Int64),
    "target": pl.String,
    **dict.fromkeys(("probe", "bypassed"), pl.Boolean),
}
_SITTINGS = {"id": pl.Int64, "student": pl.Int64, "kind": pl.String, "started": TIME}
_ARMS: dict[str, Any] = {
    **dict.fromkeys(("assignment", "student"), pl.Int64),
    **dict.fromkeys(("joined", "trial_ended"), TIME),
    "class_trial": pl.Int32,
    **dict.fromkeys(("arm", "trial_class"), pl.String),
}
_RAW_SITTINGS = dict.fromkeys(("kind", "way", "policy"), pl.String)
_RAW_ANSWERS = {
    **dict.fromkeys(("purpose", "part", "terms", "target"), pl.String),
    **{name: RESULT_COLUMNS[name] for name in ("given", "correct", "seconds", "help", "support")},
    "reviewed": pl.Boolean,
    "retry": pl.Int32,
    **dict.fromkeys(("moves", "technique"), pl.String),
    "mental": pl.Boolean,
}
_CHILDREN_AT_ONCE = 10  # More would cost memory, and fewer time.


def selection(class_code: str | None) -> tuple[QuerySet[Student], pl.DataFrame]:
    """Return a queryset of the children in the class with this code, and its attempts table.

    If `class_code` is None, both cover the whole school.
    """
    if class_code is None:
        return Student.objects.all(), attempts(Student.objects.all())
    if not (classroom := Classroom.objects.filter(code=class_code.upper()).first()):
        raise InputError(f"No class has the code {class_code!r}. It is shown on the class's page.")
    return classroom.students.all(), class_attempts(classroom)


def attempts(students: QuerySet[Student]) -> pl.DataFrame:
    """Return these children's answers as the attempts table that an audit reads.

    It has their first tries, without placement tests. Each phase of the curriculum is a workspace.
    Any ended trial that lacks its `TrialRecord` gets one first. An empty table is an `InputError`.
    """
    record_ended_trials(students)
    tables = [_with_trial_records(children) for children in _batches(students)]
    return _unless_empty(pl.concat([_ATTEMPTS.to_frame(), *tables]))


def class_attempts(classroom: Classroom, trial: int = 0) -> pl.DataFrame:
    """Build a class's attempts table or, unless `trial` is 0, that of its trial with that number.

    Both hold every row of the class's own trials, also from children who have since left, and no
    other class's trial. So a study of either gives the same result for a trial. An empty table is
    an `InputError`.
    """
    own_id, in_trials = _class_id(classroom.pseudonym), Q(assignments__trial__classroom=classroom)
    table = attempts(Student.objects.filter(Q(classroom=classroom) | in_trials).distinct())
    in_own_trial = pl.col("class_trial").is_not_null() & (pl.col("class") == own_id)
    if trial:
        table = table.filter(in_own_trial, class_trial=trial)
        if table.is_empty():
            raise InputError(f"Nobody has answered a problem in trial {trial} yet.")
        return table.with_columns(status=pl.coalesce("trial_status", "status"))
    members = [_student_id(child.pseudonym) for child in classroom.students.all()]
    return _unless_empty(
        table.filter(in_own_trial | pl.col("student").is_in(members)).with_columns(
            pl.when(in_own_trial).then(pl.col(_TRIAL)), pl.lit(own_id).alias("class")
        )
    )


def record_ended_trials(students: QuerySet[Student]) -> None:
    """Store a fixed copy of each child's attempts in each of their trials that has ended.

    A trial that already has its `TrialRecord` is left alone.
    """
    waiting = Assignment.objects.filter(student__in=students, ended__isnull=False, record=None)
    for assignment in waiting.select_related("student__classroom"):
        rows = _attempts_of([assignment.student], assignment.ended).filter(assignment=assignment.pk)
        rows.with_columns(trial_status="status").write_parquet(file := BytesIO())
        record = {"attempts": b64encode(file.getvalue()).decode()}
        models.TrialRecord.objects.get_or_create(record, assignment=assignment)


def _with_trial_records(children: list[Student]) -> pl.DataFrame:
    """Build the children's attempts table, using the stored copies for trials that have ended."""
    today = _attempts_of(children)
    records = models.TrialRecord.objects.filter(assignment__student__in=children)
    stored = {r.assignment_id: pl.read_parquet(b64decode(r.attempts)) for r in records}
    recorded = pl.concat([today.clear(), *stored.values()], how="diagonal")
    statuses = today.select("student", "workspace", "status").unique()
    # What is not in its trial's record came too late for it, such as marks entered afterwards.
    others = today.join(recorded, on=["sitting", "number"], how="anti").with_columns(
        pl.when(~pl.col("assignment").is_in(list(stored))).then(pl.col(_TRIAL))
    )
    table = pl.concat([others, recorded.update(statuses, on=["student", "workspace"])])
    return table.sort("student", "order").select(*_ATTEMPTS)


def _unless_empty(table: pl.DataFrame) -> pl.DataFrame:
    if table.is_empty():
        raise InputError("There is no practice to export yet. Warm-ups are left out.")
    return table


def ratings(students: QuerySet[Student]) -> pl.DataFrame:
    """Return a table of the teachers' ratings of these children's skills, oldest first.

    Its columns are `student` (a pseudonym), `kc`, `rating` and the tutor's `estimate` at the time.
    """
    given = models.Rating.objects.filter(student__in=students).order_by("id")
    rows = given.values_list("student__pseudonym", "skill", "rating", "estimate")
    schema = {"student": pl.String, "kc": pl.String, "rating": pl.Int64, "estimate": pl.Float64}
    return pl.DataFrame([(_student_id(who), *rest) for who, *rest in rows], schema, orient="row")


@contextmanager
def ratings_beside(students: QuerySet[Student], log: Path) -> Iterator[None]:
    """Write the teachers' ratings to a file beside `log`, once the block has written `log`.

    That is where `study` looks for them. If there are no ratings, no file is written.
    """
    from beadtrace.study.ratings import ratings_path

    table, path = ratings(students), ratings_path(log)
    if not (len(table) or path.exists()):
        yield
        return
    with OutputFolder(path.parent, f"export {log.name}", [glob.escape(path.name)]).writing() as new:
        yield
        if len(table):
            write_csv(table, new / path.name)


def every_answer(students: QuerySet[Student]) -> pl.DataFrame:
    """Return a table of all these children's stored answers, with retries and placement tests.

    No cell holds text that somebody typed.
    """
    tables = [_answers_of(children) for children in [*_batches(students)] or [[]]]
    return pl.concat(tables)


def _batches(students: QuerySet[Student]) -> Iterator[list[Student]]:
    children = iter(students.select_related("classroom").order_by("pseudonym"))
    while batch := list(islice(children, _CHILDREN_AT_ONCE)):
        yield batch


def _pseudonymous(rows: pl.DataFrame, children: list[Student]) -> pl.DataFrame:
    """Replace the children's database ids with their pseudonyms, and sort by those."""
    names = {child.pk: _student_id(child.pseudonym) for child in children}
    named = pl.col("student").replace_strict(names, return_dtype=pl.String)
    return rows.with_columns(named).sort("student", "id")


def _student_id(pseudonym: UUID) -> str:
    return f"{'simulated' if settings.DEMO else 'child'}-{pseudonym.hex[:12]}"


def _class_id(pseudonym: UUID) -> str:
    return f"class-{pseudonym.hex[:8]}"


def _answers_of(children: list[Student]) -> pl.DataFrame:
    keys = dict.fromkeys(("id", "student"), pl.Int64) | {"time": TIME}
    of_sitting = {name: F(f"sitting__{name}") for name in _RAW_SITTINGS}
    given = Answer.objects.filter(student__in=children).annotate(**of_sitting)
    table = _pseudonymous(table_of(given, keys | _RAW_SITTINGS | _RAW_ANSWERS), children)
    in_utc = pl.col("time").dt.replace_time_zone("UTC")
    return table.select("student", in_utc, *_RAW_SITTINGS, *_RAW_ANSWERS)


def _attempts_of(children: list[Student], until: datetime | None = None) -> pl.DataFrame:
    """Build the children's attempts table from their answers up to `until`; by default, all.

    It also has the columns `_ROW_KEYS`, which match its rows to those stored for a trial.
    """
    given = Answer.objects.filter(Q(time__lte=until) if until else Q(), student__in=children)
    answers = _with_phases(answer_table(given, **_ABOUT))
    answers = answers.join(_sittings_of(children), on="sitting", maintain_order="left")
    first_tries = _judged(answers, children).filter(
        pl.col("retry") == 0, pl.col("mode") != Kind.PLACEMENT.value
    )
    table = first_tries.with_columns(
        # Support that came unasked is no error of the child's. The role tells a reader of it.
        correct=pl.col("correct") & (pl.col("help") <= pl.col("support")),
        role=pl.when(pl.col("support") > 0).then(pl.lit(SCAFFOLD)).otherwise(pl.lit(PRACTICE)),
        order="id",  # Unlike a count, it stays the same when a worksheet's marks are undone.
        problem=pl.col("terms").str.replace_all(" ", "+").str.replace_many({"+-": "-"}),
        step=pl.lit("answer"),
        hints="help",
        errors=~pl.col("correct"),
        answer="given",
        bypassed=pl.when(pl.col("technique") != "").then(pl.col("correct") & pl.col("bypassed")),
        trial_status=None,
    )
    # Without this count, a reader would take a sum that is set again for a retry, and drop it.
    table = table.with_columns(revisit=pl.int_range(pl.len()).over("student", "problem"))
    table = _pseudonymous(table.select("id", *_ATTEMPTS, *_ROW_KEYS), children)
    return table.drop("id").cast(_ATTEMPTS)


def _judged(answers: pl.DataFrame, children: list[Student]) -> pl.DataFrame:
    """Add the tutor's chance of a right answer to each of `answers`, as the column `predicted`.

    It is null in a trial's assessments. Also add `status`: the child's present mastery status on
    the skill that the problem was aimed at.
    """
    rows, predicted = packed(answers), np.full(len(answers), np.nan)
    child_of, probe = answers["student"].to_numpy(), answers["probe"].to_numpy()
    found, school_priors = [], priors.current()
    for child in children:
        tutor, evidence = priors.tutor_for(child, school_priors), (child_of == child.pk) & ~probe
        history = history_of_rows(rows[evidence])
        predicted[evidence] = tutor.predictions(history)
        found += [(child.pk, m.skill, m.status) for m in tutor.mastery(history).values()]
    statuses = pl.DataFrame(found, ["student", "aim", "status"], orient="row")
    answers = answers.join(statuses, on=["student", "aim"], how="left", maintain_order="left")
    return answers.with_columns(
        pl.col("status").fill_null(INCOMPLETE), predicted=pl.Series(predicted, nan_to_null=True)
    )


def _with_phases(answers: pl.DataFrame) -> pl.DataFrame:
    """Add three columns to `answers`: the skills used (`kcs`), their `aim` and their `workspace`.

    The aim is the skill targeted, or else the latest taught of those used. The workspace is the
    phase of the curriculum that teaches it.
    """
    masks = answers["skills"].unique()
    names = pl.Series([" ".join(skills_in(mask)) for mask in masks], dtype=pl.String)
    tags = pl.DataFrame([masks, names.str.split(" ").alias("kcs")])
    tags = tags.with_columns(latest=pl.col("kcs").list.last())
    aim = pl.coalesce(pl.col("target").replace("", None), "latest")
    phases = {skill.id: skill.phase for skill in SKILLS.values()}
    tagged = answers.join(tags, on="skills", maintain_order="left")
    workspace = aim.replace_strict(phases, return_dtype=pl.String)
    return tagged.with_columns(aim=aim, workspace=workspace)


def _sittings_of(children: list[Student]) -> pl.DataFrame:
    """Tabulate the children's sessions, with each one's kind and class, and any trial and arm.

    A session belongs to the trial during which it began, if any.
    """
    sittings = Sitting.objects.filter(student__in=children)
    rounds = {probe.pk: probe.plan["round"] for probe in sittings.filter(kind=Kind.PROBE)}
    assigned = Assignment.objects.filter(student__in=children)
    fields = ("id", "student", "started", "ended", "trial__number", "arm", "trial__class_pseudonym")
    rows = [(*row, _class_id(pseudonym)) for *row, pseudonym in assigned.values_list(*fields)]
    arms = pl.DataFrame(rows, _ARMS, orient="row").sort("joined")
    table = table_of(sittings, _SITTINGS).sort("started")
    table = table.join_asof(
        arms, left_on="started", right_on="joined", by="student", check_sortedness=False
    )
    within = (pl.col("started") <= pl.col("trial_ended")).fill_null(True)
    classes = {child.pk: _class_id(child.classroom.pseudonym) for child in children}
    own_class = pl.col("student").replace_strict(classes, return_dtype=pl.String)
    return table.select(
        pl.when(within).then(pl.col("assignment", "class_trial", "arm")),
        pl.when(within).then("trial_class").fill_null(own_class).alias("class"),
        sitting="id",
        mode="kind",
        probe_round=pl.col("id").replace_strict(rounds, default=None, return_dtype=pl.Int32),
    )
