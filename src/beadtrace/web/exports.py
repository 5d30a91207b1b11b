"""The app's answers as tables. Children appear only under random pseudonyms."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl
from django.conf import settings
from django.db.models import QuerySet

from beadtrace.errors import InputError
from beadtrace.files import OutputFolder, write_csv
from beadtrace.logs.schema import ALWAYS, INCOMPLETE, OPTIONAL
from beadtrace.soroban.skills import skills_in
from beadtrace.tutor import PHASE_SKILL, Priors, Tutor
from beadtrace.tutor.history import timestamp
from beadtrace.tutor.history_table import history_of_rows
from beadtrace.web import priors
from beadtrace.web.histories import RESULT_COLUMNS, answer_table, packed
from beadtrace.web.models import Answer, Assignment, Classroom, Kind, Rating, Sitting, Student
from beadtrace.web.tables import TIME, table_of

_STANDARD = ("problem", "step", "time", "seconds", "hints", "errors", "status", "answer")
_ATTEMPTS = pl.Schema(
    {
        **ALWAYS,
        **{name: OPTIONAL[name] for name in _STANDARD},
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
_ABOUT = {
    **dict.fromkeys(("student", "sitting"), pl.Int64),
    "target": pl.String,
    **dict.fromkeys(("probe", "bypassed"), pl.Boolean),
}
_SITTINGS = {"id": pl.Int64, "student": pl.Int64, "kind": pl.String, "started": TIME}
_ARMS: dict[str, Any] = {
    "student": pl.Int64,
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
}
_CHILDREN_AT_ONCE = 10  # More would cost memory, and fewer time.


def students_in(class_code: str | None) -> QuerySet[Student]:
    """One class, or the whole school."""
    if class_code is None:
        return Student.objects.all()
    if not Classroom.objects.filter(code=class_code.upper()).exists():
        raise InputError(f"No class has the code {class_code!r}. It is shown on the class's page.")
    return Student.objects.filter(classroom__code=class_code.upper())


def attempts(students: QuerySet[Student]) -> pl.DataFrame:
    """The attempts table: first tries, with the curriculum's phases as workspaces."""
    school_priors = priors.current()
    tables = [_attempts_of(children, school_priors) for children in _batches(students)]
    if not sum(map(len, tables)):
        raise InputError("There is no practice to export yet. Warm-ups are left out.")
    return pl.concat(tables)


def class_attempts(classroom: Classroom, trial: int = 0) -> pl.DataFrame:
    """A class's attempts, or those of one of its trials, with the children who have since left."""
    if not trial:
        return attempts(classroom.students.all())
    own = {"assignments__trial__classroom": classroom, "assignments__trial__number": trial}
    members = attempts(Student.objects.filter(**own).distinct())
    within = members.filter(class_trial=trial, **{"class": _class_id(classroom.pseudonym)})
    if within.is_empty():
        raise InputError(f"Nobody has answered a problem in trial {trial} yet.")
    return within.with_columns(status=pl.coalesce("trial_status", "status"))


def ratings(students: QuerySet[Student]) -> pl.DataFrame:
    given = Rating.objects.filter(student__in=students).order_by("id")
    rows = given.values_list("student__pseudonym", "skill", "rating", "estimate")
    schema = {"student": pl.String, "kc": pl.String, "rating": pl.Int64, "estimate": pl.Float64}
    return pl.DataFrame([(_student_id(who), *rest) for who, *rest in rows], schema, orient="row")


@contextmanager
def ratings_beside(students: QuerySet[Student], log: Path) -> Iterator[None]:
    """Wrap the writing of `log`, to put the teachers' ratings where `study` looks for them."""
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
    """The raw events as stored, retries and warm-ups included. No cell is text that was typed."""
    tables = [_answers_of(children) for children in [*_batches(students)] or [[]]]
    return pl.concat(tables)


def _batches(students: QuerySet[Student]) -> Iterator[list[Student]]:
    children = iter(students.select_related("classroom").order_by("pseudonym"))
    while batch := list(islice(children, _CHILDREN_AT_ONCE)):
        yield batch


def _pseudonymous(rows: pl.DataFrame, children: list[Student]) -> pl.DataFrame:
    """With pseudonyms for the database's ids, and sorted by them."""
    names = {child.pk: _student_id(child.pseudonym) for child in children}
    named = pl.col("student").replace_strict(names, return_dtype=pl.String)
    return rows.with_columns(named).sort("student", "id")


def _student_id(pseudonym: UUID) -> str:
    return f"{'simulated' if settings.DEMO else 'child'}-{pseudonym.hex[:12]}"


def _class_id(pseudonym: UUID) -> str:
    return f"class-{pseudonym.hex[:8]}"


def _answers_of(children: list[Student]) -> pl.DataFrame:
    keys = dict.fromkeys(("id", "student", "sitting"), pl.Int64) | {"time": TIME}
    answers = table_of(Answer.objects.filter(student__in=children), keys | _RAW_ANSWERS)
    sittings = table_of(
        Sitting.objects.filter(student__in=children), {"id": pl.Int64} | _RAW_SITTINGS
    )
    table = _pseudonymous(answers.join(sittings, left_on="sitting", right_on="id"), children)
    in_utc = pl.col("time").dt.replace_time_zone("UTC")
    return table.select("student", in_utc, *_RAW_SITTINGS, *_RAW_ANSWERS)


def _attempts_of(children: list[Student], school_priors: Priors | None) -> pl.DataFrame:
    answers = _with_phases(answer_table(Answer.objects.filter(student__in=children), **_ABOUT))
    answers = answers.join(_sittings_of(children), on="sitting", maintain_order="left")
    tutors = {child.pk: priors.tutor_for(child, school_priors) for child in children}
    first_tries = _judged(answers, tutors).filter(
        pl.col("retry") == 0, pl.col("mode") != Kind.PLACEMENT.value
    )
    table = first_tries.with_columns(
        correct=pl.col("correct") & (pl.col("help") == 0),
        order="id",  # Unlike a count, it stays the same when a worksheet's marks are undone.
        problem=pl.col("terms")
        .cast(pl.List(pl.String))
        .list.join("+")
        .str.replace_many({"+-": "-"}),
        step=pl.lit("answer"),
        hints="help",
        errors=~pl.col("correct"),
        answer="given",
        bypassed=pl.when(pl.col("technique") != "").then(pl.col("correct") & pl.col("bypassed")),
    )
    table = _pseudonymous(table.select("id", *_ATTEMPTS), children)
    return table.drop("id").cast(_ATTEMPTS)


def _judged(answers: pl.DataFrame, tutors: dict[int, Tutor]) -> pl.DataFrame:
    """With what each child's tutor predicted, and the status of the skill aimed at.

    That is given for today and for the end of the row's trial, so that later practice is not put
    down to its arm.
    """
    rows, predicted = packed(answers), np.full(len(answers), np.nan)
    child_of, probe = answers["student"].to_numpy(), answers["probe"].to_numpy()
    today, at_ends = [], []
    for child, tutor in tutors.items():
        evidence = (child_of == child) & ~probe
        history = history_of_rows(rows[evidence])
        predicted[evidence] = tutor.predictions(history)
        today += [(child, skill, known.status) for skill, known in tutor.mastery(history).items()]
    for child, end in answers.select("student", "trial_ended").drop_nulls().unique().iter_rows():
        until = history_of_rows(
            rows[(child_of == child) & ~probe & (rows["time"] <= timestamp(end))]
        )
        at_ends += [
            (child, end, s, known.status) for s, known in tutors[child].mastery(until).items()
        ]
    for name, keys, found in (
        ("status", ["student", "aim"], today),
        ("trial_status", ["student", "trial_ended", "aim"], at_ends),
    ):
        schema = {key: answers.schema[key] for key in keys} | {name: pl.String}
        statuses = pl.DataFrame(found, schema, orient="row")
        answers = answers.join(statuses, on=keys, how="left", maintain_order="left")
    ended = pl.col("trial_ended").is_not_null()
    return answers.with_columns(
        pl.col("status").fill_null(INCOMPLETE),
        pl.when(ended).then(pl.col("trial_status").fill_null(INCOMPLETE)),
        predicted=pl.Series(predicted, nan_to_null=True),
    )


def _with_phases(answers: pl.DataFrame) -> pl.DataFrame:
    """Each answer's `kcs`, its `aim` (the target, or else the latest skill) and its phase."""
    masks = answers["skills"].unique()
    names = pl.Series([" ".join(skills_in(mask)) for mask in masks], dtype=pl.String)
    tags = pl.DataFrame([masks, names.str.split(" ").alias("kcs")])
    tags = tags.with_columns(latest=pl.col("kcs").list.last())
    aim = pl.coalesce(pl.col("target").replace("", None), "latest")
    phases = {skill: phase for phase, skill in PHASE_SKILL.items()}
    tagged = answers.join(tags, on="skills", maintain_order="left")
    return tagged.with_columns(
        aim=aim, workspace=aim.replace_strict(phases, return_dtype=pl.String)
    )


def _sittings_of(children: list[Student]) -> pl.DataFrame:
    """A sitting belongs to the trial in which it began, since that chose its problems."""
    sittings = Sitting.objects.filter(student__in=children)
    rounds = {probe.pk: probe.plan["round"] for probe in sittings.filter(kind=Kind.PROBE)}
    rows = [
        (
            a.student_id,
            a.started,
            a.ended,
            a.trial.number,
            a.arm,
            _class_id(a.trial.class_pseudonym),
        )
        for a in Assignment.objects.filter(student__in=children).select_related("trial")
    ]
    arms = pl.DataFrame(rows, _ARMS, orient="row").sort("joined")
    table = table_of(sittings, _SITTINGS).sort("started")
    table = table.join_asof(
        arms, left_on="started", right_on="joined", by="student", check_sortedness=False
    )
    within = (pl.col("started") <= pl.col("trial_ended")).fill_null(True)
    classes = {child.pk: _class_id(child.classroom.pseudonym) for child in children}
    own_class = pl.col("student").replace_strict(classes, return_dtype=pl.String)
    return table.select(
        pl.when(within).then(pl.col("class_trial", "arm", "trial_ended")),
        pl.when(within).then("trial_class").fill_null(own_class).alias("class"),
        sitting="id",
        mode="kind",
        probe_round=pl.col("id").replace_strict(rounds, default=None, return_dtype=pl.Int32),
    )
