"""The app's answers as tables. Children appear only under random pseudonyms."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from uuid import UUID

import polars as pl
from django.conf import settings
from django.db.models import QuerySet

from beadtrace.errors import InputError
from beadtrace.files import write_csv
from beadtrace.logs.schema import ALWAYS, INCOMPLETE, OPTIONAL
from beadtrace.soroban import check_skills, error_signature, skills_for
from beadtrace.tutor import PHASE_SKILL, History, Priors, phase_of
from beadtrace.web import priors
from beadtrace.web.histories import RESULT_COLUMNS, as_result
from beadtrace.web.models import Answer, Classroom, Kind, Rating, Student

_ATTEMPTS = pl.Schema(
    {
        **ALWAYS,
        **{name: OPTIONAL[name] for name in ("problem", "step", "time", "seconds", "hints")},
        "errors": OPTIONAL["errors"],
        "status": OPTIONAL["status"],
        "class": pl.String(),
        "mode": pl.String(),
        "arm": pl.String(),
        "probe": pl.Boolean(),
        "probe_round": pl.Int32(),
        "predicted": pl.Float64(),
        "signature": pl.String(),
        "bypassed": pl.Boolean(),
    }
)
_BATCH = 10_000
_ANSWER_COLUMNS = (
    *("time", "sitting__kind", "sitting__way", "sitting__policy", "purpose", "part", "terms"),
    *("target", "given", "correct", "seconds", "help", "reviewed", "retry"),
    *("moves", "technique"),
)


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
    tables = [
        pl.DataFrame(list(_attempts_of(student, school_priors)), schema=_ATTEMPTS)
        for student in students.select_related("classroom").order_by("pseudonym")
    ]
    if not sum(map(len, tables)):
        raise InputError("There is no practice to export yet. Placement tests are left out.")
    return pl.concat(tables)


def ratings(students: QuerySet[Student]) -> pl.DataFrame:
    given = Rating.objects.filter(student__in=students).order_by("id")
    return _table(given, {"kc": "skill", "rating": "rating", "estimate": "estimate"})


def write_ratings(students: QuerySet[Student], log: Path) -> None:
    """Put the teachers' ratings, if any, where `study` looks for those of `log`."""
    from beadtrace.study.ratings import ratings_path

    if len(table := ratings(students)):
        write_csv(table, ratings_path(log))


def every_answer(students: QuerySet[Student]) -> pl.DataFrame:
    """The raw events as stored, retries and placement tests included."""
    answers = Answer.objects.filter(student__in=students).order_by("student__pseudonym", "id")
    return _table(answers, {name.removeprefix("sitting__"): name for name in _ANSWER_COLUMNS})


def _table(records: QuerySet[Any], columns: dict[str, str]) -> pl.DataFrame:
    rows = records.values_list("student__pseudonym", *columns.values()).iterator(_BATCH)
    named = ((_student_id(pseudonym), *rest) for pseudonym, *rest in rows)
    tables = [pl.DataFrame(schema=["student", *columns])]
    while batch := list(islice(named, _BATCH)):
        tables.append(
            pl.DataFrame(batch, tables[0].columns, orient="row", infer_schema_length=None)
        )
    return pl.concat(tables, how="vertical_relaxed")


def _student_id(pseudonym: UUID) -> str:
    return f"{'simulated' if settings.DEMO else 'child'}-{pseudonym.hex[:12]}"


def _attempts_of(student: Student, school_priors: Priors | None) -> Iterator[dict[str, Any]]:
    about = ("probe", "target", "sitting", "sitting__kind")
    rows = list(student.answers.order_by("time", "id").values_list(*about, *RESULT_COLUMNS))
    results = [as_result(*row[len(about) :]) for row in rows]
    history = History([result for row, result in zip(rows, results, strict=True) if not row[0]])
    tutor = priors.tutor_for(student, school_priors)
    mastery, explanations = tutor.mastery(history), iter(tutor.explain(history))
    rounds = {probe.pk: probe.plan["round"] for probe in student.sittings.filter(kind=Kind.PROBE)}
    # A table has room for one arm a child, so it shows their latest trial.
    joined = student.assignments.select_related("trial").order_by("id").last()
    classroom = joined.trial.class_pseudonym if joined else student.classroom.pseudonym
    for order, (row, result) in enumerate(zip(rows, results, strict=True)):
        probe, target, sitting, kind = row[: len(about)]
        predicted = None if probe else next(explanations).predicted
        if result.retry or kind == Kind.PLACEMENT:
            continue
        time = row[len(about) + RESULT_COLUMNS.index("time")]
        phase = phase_of(result.terms, target or None)
        missed = not result.correct and result.given is not None
        signature = error_signature(result.terms, result.given or 0) if missed else None
        in_trial = joined and joined.started <= time <= (joined.ended or time)
        yield {
            "student": _student_id(student.pseudonym),
            "correct": result.correct and not result.help,
            "kcs": check_skills(skills_for(result.terms)),
            "workspace": phase,
            "order": order,
            "problem": "".join(f"{term:+}" for term in result.terms).lstrip("+"),
            "step": "answer",
            "time": time.replace(tzinfo=None),
            "seconds": result.seconds,
            "hints": result.help,
            "errors": int(not result.correct),
            "status": known.status if (known := mastery.get(PHASE_SKILL[phase])) else INCOMPLETE,
            "class": f"class-{classroom.hex[:8]}",
            "mode": kind,
            "arm": joined.arm if joined and in_trial else None,
            "probe": probe,
            "probe_round": rounds.get(sitting),
            "predicted": predicted,
            "signature": signature.kind if signature else None,
            "bypassed": result.correct and bool(result.technique.bypass)
            if result.technique
            else None,
        }
