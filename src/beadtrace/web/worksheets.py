"""Worksheets on paper: setting one, entering its marks, and taking them back."""

from collections.abc import Sequence
from datetime import datetime

from beadtrace.errors import InputError
from beadtrace.soroban import Problem
from beadtrace.web import histories, priors
from beadtrace.web.models import Kind, Sitting, Student, Way, new_seed
from beadtrace.web.recording import changing, finish, fixed_plan, record, writing

Mark = bool | None  # None is a problem that was not done.


def create(student: Student, length: int, now: datetime) -> Sitting:
    tutor = priors.tutor_for(student, priors.current(), seed=new_seed())
    with histories.history_of(student) as history:
        problems = tutor.worksheet(history, length)
    return student.sittings.create(
        kind=Kind.PAPER, way=Way.OWN, started=now, **fixed_plan(problems)
    )


def problems_of(worksheet: Sitting) -> list[Problem]:
    return [Problem(**problem) for problem in worksheet.plan["problems"]]


def marks_of(worksheet: Sitting) -> list[Mark]:
    """The marks that count or, once they are undone, those that were last entered."""
    if not worksheet.finished and "undone" in worksheet.plan:
        return list(worksheet.plan["undone"])
    entered = dict(worksheet.answers.values_list("number", "correct"))
    return [entered.get(number) for number in range(worksheet.length)]


def mark(worksheet: Sitting, marks: Sequence[Mark], now: datetime) -> None:
    if all(correct is None for correct in marks):
        raise InputError("Mark at least one problem right or wrong.")
    student = worksheet.student
    with changing(student), writing():
        worksheet.refresh_from_db(fields=["finished", "answered"])
        student.refresh_from_db()
        if worksheet.finished:
            raise InputError("This worksheet's marks are already in. Undo them to change them.")
        for problem, correct in zip(problems_of(worksheet), marks, strict=True):
            if correct is None:
                worksheet.answered += 1
            else:
                record(worksheet, problem, now, correct=correct).save()
        worksheet.plan["reached"] = student.reached
        finish(worksheet, now)
        worksheet.save()


def undo_marks(worksheet: Sitting) -> None:
    """A skill that the marks opened closes again, unless the child has worked since."""
    student = worksheet.student
    with changing(student), writing():
        worksheet.refresh_from_db(fields=["finished", "plan"])
        if worksheet.finished is None:
            return
        later = student.sittings.exclude(pk=worksheet.pk).exclude(finished__lte=worksheet.finished)
        if "reached" in worksheet.plan and not later.exclude(kind=Kind.PAPER, answered=0).exists():
            student.reached = worksheet.plan["reached"]
            student.save(update_fields=["reached"])
        worksheet.plan["undone"] = marks_of(worksheet)
        worksheet.answers.all().delete()
        worksheet.finished, worksheet.answered = None, 0
        worksheet.save()
        histories.forget(student)
