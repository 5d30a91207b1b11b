"""Worksheets on paper: setting one, entering its marks, and taking them back."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import date, datetime

from beadtrace.errors import InputError
from beadtrace.soroban import Exam, Problem
from beadtrace.web import histories, priors
from beadtrace.web.models import Kind, Sitting, Student, Way, new_seed
from beadtrace.web.recording import changing, finish, fixed_plan, record, writing

Mark = bool | None  # None is a problem that was not done.


def create(student: Student, length: int, now: datetime) -> Sitting:
    tutor = priors.tutor_for(student, priors.current(), seed=new_seed())
    with histories.history_of(student) as history:
        problems = tutor.worksheet(history, length)
    plan = fixed_plan(problems)
    return student.sittings.create(kind=Kind.PAPER, way=Way.OWN, started=now, **plan)


def create_exam(student: Student, exam: Exam, now: datetime) -> Sitting:
    """Store and return a `Sitting` for an exam on paper, whichever skills the child has open."""
    plan = fixed_plan(exam.generate(seed=new_seed()), drill=asdict(exam))
    return student.sittings.create(kind=Kind.PAPER, way=Way.OWN, started=now, **plan)


def problems_of(worksheet: Sitting) -> list[Problem]:
    return [Problem(**problem) for problem in worksheet.plan["problems"]]


def marks_of(worksheet: Sitting) -> list[Mark]:
    """List each worksheet problem's mark: True if right, False if wrong, None if not marked.

    If the marks were undone, these are the ones that were last entered.
    """
    if not worksheet.finished and "undone" in worksheet.plan:
        return list(worksheet.plan["undone"])
    entered = dict(worksheet.answers.values_list("number", "correct"))
    return [entered.get(number) for number in range(worksheet.length)]


def mark(
    worksheet: Sitting, marks: Sequence[Mark], now: datetime, done: date | None = None
) -> None:
    """Store a teacher's marks for a paper worksheet as answers, and finish the worksheet.

    `marks` has True, False or None (not done) for each problem. The answers are dated the day
    `done`: by default, that of any marks that were undone, or else today.
    """
    if all(correct is None for correct in marks):
        raise InputError("Mark at least one problem right or wrong.")
    student = worksheet.student
    with changing(student), writing():
        worksheet.refresh_from_db()
        student.refresh_from_db()
        if worksheet.finished:
            raise InputError("This worksheet's marks are already in. Undo them to change them.")
        worksheet.posed = time = _time_on(done, worksheet, now)
        for problem, correct in zip(problems_of(worksheet), marks, strict=True):
            if correct is None:
                worksheet.answered += 1
            else:
                record(worksheet, problem, time, correct=correct).save()
        worksheet.plan["reached"] = student.reached
        finish(worksheet, now)
        worksheet.save()


def time_done(worksheet: Sitting, now: datetime) -> datetime:
    """Give the time at which a worksheet counts as done: that of its marks, even if undone.

    If it has never been marked, that is `now`.
    """
    if answer := worksheet.answers.first():
        return answer.time
    return worksheet.posed if "undone" in worksheet.plan else now


def _time_on(day: date | None, worksheet: Sitting, now: datetime) -> datetime:
    time = time_done(worksheet, now).astimezone()
    if day is None or day == time.date():
        return time
    made, today = worksheet.started.astimezone().date(), now.astimezone().date()
    # A teacher's date may be a day off the server's.
    if max(made - day, day - today).days > 1:
        raise InputError(f"Done on: give a day from {made:%d %B %Y}, when it was made, to today.")
    return min(max(datetime.combine(day, time.timetz()), worksheet.started), now)


def delete(worksheet: Sitting) -> None:
    """Delete a sheet, after taking back any marks that it has."""
    with changing(worksheet.student):
        undo_marks(worksheet)
        worksheet.delete()


def undo_marks(worksheet: Sitting) -> None:
    """Take back a worksheet's marks, so that they no longer count as the child's answers.

    A skill that they opened closes again, unless the child has worked since.
    """
    student = worksheet.student
    with changing(student), writing():
        worksheet.refresh_from_db(fields=["finished", "plan"])
        if worksheet.finished is None:
            return
        later = student.sittings.exclude(pk=worksheet.pk).exclude(finished__lte=worksheet.finished)
        if "reached" in worksheet.plan and not later.exclude(kind=Kind.PAPER, answered=0).exists():
            with suppress(InputError):  # The teacher may since have locked all the earlier skills.
                before = replace(student.curriculum, reached=worksheet.plan["reached"])
                student.reached = before.reached
                student.save(update_fields=["reached"])
        worksheet.plan["undone"] = marks_of(worksheet)
        worksheet.posed = time_done(worksheet, worksheet.finished)
        worksheet.answers.all().delete()
        worksheet.finished, worksheet.answered, worksheet.grade_passed = None, 0, None
        worksheet.save()
        histories.forget(student)
