"""The app's answers as tables. Children appear only under random pseudonyms."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import UUID

import polars as pl
from django.conf import settings
from django.db.models import QuerySet

from beadtrace.errors import InputError
from beadtrace.files import OutputFolder, write_csv
from beadtrace.logs.schema import ALWAYS, INCOMPLETE, OPTIONAL
from beadtrace.soroban.skills import skills_in
from beadtrace.tutor import PHASE_SKILL, History, Priors, Tutor
from beadtrace.web import priors
from beadtrace.web.histories import RESULT_COLUMNS, answer_table, history_from
from beadtrace.web.models import Answer, Classroom, Kind, Rating, Student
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
    "id": pl.Int64,
    "sitting": pl.Int64,
    "target": pl.String,
    "probe": pl.Boolean,
    "bypassed": pl.Boolean,
}
_SITTINGS = {"id": pl.Int64, "kind": pl.String, "started": TIME}
_ARMS: dict[str, Any] = {
    **dict.fromkeys(("joined", "trial_ended"), TIME),
    "class_trial": pl.Int32,
    **dict.fromkeys(("arm", "class"), pl.String),
}
_RAW: dict[str, Any] = {
    "time": TIME,
    **dict.fromkeys(("sitting__kind", "sitting__way", "sitting__policy"), pl.String),
    **dict.fromkeys(("purpose", "part", "terms", "target"), pl.String),
    **{name: RESULT_COLUMNS[name] for name in ("given", "correct", "seconds", "help", "support")},
    "reviewed": pl.Boolean,
    "retry": pl.Int32,
    **dict.fromkeys(("moves", "technique"), pl.String),
}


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
    children = students.select_related("classroom").order_by("pseudonym")
    tables = [_attempts_of(student, school_priors) for student in children]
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
    """The raw events as stored, retries and warm-ups included."""
    tables = [
        table_of(Answer.objects.filter(student=child).order_by("id"), _RAW).select(
            pl.lit(_student_id(child.pseudonym)).alias("student"), pl.all()
        )
        for child in students.order_by("pseudonym")
    ]
    table = pl.concat([pl.DataFrame(schema={"student": pl.String, **_RAW}), *tables])
    in_utc = pl.col("time").dt.replace_time_zone("UTC")
    return table.with_columns(in_utc).rename(lambda name: name.removeprefix("sitting__"))


def _student_id(pseudonym: UUID) -> str:
    return f"{'simulated' if settings.DEMO else 'child'}-{pseudonym.hex[:12]}"


def _class_id(pseudonym: UUID) -> str:
    return f"class-{pseudonym.hex[:8]}"


def _attempts_of(student: Student, school_priors: Priors | None) -> pl.DataFrame:
    answers = answer_table(student.answers.order_by("time", "id"), **_ABOUT)
    evidence = answers.filter(~pl.col("probe"))
    tutor, history = priors.tutor_for(student, school_priors), history_from(evidence)
    predicted = evidence.select(
        "id", predicted=pl.Series([e.predicted for e in tutor.explain(history)], dtype=pl.Float64)
    )
    first_tries = (
        _with_phases(answers)
        .join(predicted, on="id", how="left")
        .join(_sittings_of(student), on="sitting")
        .filter(pl.col("retry") == 0, pl.col("mode") != Kind.PLACEMENT.value)
        .sort("id")
    )
    table = first_tries.with_columns(
        student=pl.lit(_student_id(student.pseudonym)),
        correct=pl.col("correct") & (pl.col("help") == 0),
        order="id",  # Unlike a count, it stays the same when a worksheet's marks are undone.
        problem=pl.col("terms")
        .cast(pl.List(pl.String))
        .list.join("+")
        .str.replace_many({"+-": "-"}),
        step=pl.lit("answer"),
        hints="help",
        errors=~pl.col("correct"),
        status=_status(tutor, history),
        answer="given",
        trial_status=_trial_status(tutor, evidence, first_tries["trial_ended"]),
        bypassed=pl.when(pl.col("technique") != "").then(pl.col("correct") & pl.col("bypassed")),
    )
    return table.select(_ATTEMPTS.names()).cast(_ATTEMPTS)


def _with_phases(answers: pl.DataFrame) -> pl.DataFrame:
    """Each answer's `kcs`, and as `workspace` the phase of its target or of its latest skill."""
    masks = answers["skills"].unique()
    names = pl.Series([" ".join(skills_in(mask)) for mask in masks], dtype=pl.String)
    kcs = pl.col("skills").replace_strict(masks, names, return_dtype=pl.String).str.split(" ")
    aim = pl.coalesce(pl.col("target").replace("", None), pl.col("kcs").list.last())
    phases = {skill: phase for phase, skill in PHASE_SKILL.items()}
    return answers.with_columns(kcs=kcs).with_columns(workspace=aim.replace(phases))


def _sittings_of(student: Student) -> pl.DataFrame:
    """A sitting belongs to the trial in which it began, since that chose its problems."""
    sittings = table_of(student.sittings.all(), _SITTINGS).sort("started")
    rounds = {probe.pk: probe.plan["round"] for probe in student.sittings.filter(kind=Kind.PROBE)}
    rows = [
        (one.started, one.ended, one.trial.number, one.arm, _class_id(one.trial.class_pseudonym))
        for one in student.assignments.select_related("trial").order_by("started")
    ]
    arms = pl.DataFrame(rows, _ARMS, orient="row")
    within = (pl.col("started") <= pl.col("trial_ended")).fill_null(True)
    return sittings.join_asof(arms, left_on="started", right_on="joined").select(
        pl.when(within).then(pl.col("class_trial", "arm", "trial_ended")),
        pl.when(within).then("class").fill_null(_class_id(student.classroom.pseudonym)),
        sitting="id",
        mode="kind",
        probe_round=pl.col("id").replace_strict(rounds, default=None, return_dtype=pl.Int32),
    )


def _status(tutor: Tutor, history: History) -> pl.Expr:
    known = tutor.mastery(history)
    statuses = {
        phase: known[skill].status for phase, skill in PHASE_SKILL.items() if skill in known
    }
    return pl.col("workspace").replace_strict(statuses, default=INCOMPLETE)


def _trial_status(tutor: Tutor, evidence: pl.DataFrame, ends: pl.Series) -> pl.Expr:
    """The status when each row's trial ended, so that later practice is not put down to its arm."""
    at_each_end = [
        pl.when(pl.col("trial_ended") == end).then(
            _status(tutor, history_from(evidence.filter(pl.col("time") <= end)))
        )
        for end in ends.drop_nulls().unique()
    ]
    return pl.coalesce(*at_each_end, pl.lit(None, pl.String))
