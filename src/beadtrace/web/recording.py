"""Storing answers, counting them up and acting on them, alike for the screen and for paper."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime, timedelta
from threading import Lock
from typing import Any

from django.db import connection, transaction

from beadtrace.soroban import Exam, Problem
from beadtrace.tutor import placement
from beadtrace.web import histories, priors
from beadtrace.web.models import Answer, Kind, Sitting, Student, Way

# For an answer that is timed by its arrival, and was given as the clock ran out.
_GRACE = timedelta(seconds=3)


class SittingSummary:
    """How a child did in one session, counted from its stored answers."""

    def __init__(self, sitting: Sitting) -> None:
        answers, drill = list(sitting.answers.order_by("number")), sitting.drill
        if deadline := sitting.deadline:
            answers = [answer for answer in answers if answer.time <= deadline + _GRACE]
        right = [answer for answer in answers if answer.correct]
        self.answers, self.drill = answers, drill
        self.right = len(right)
        # The right answers with any help, whether asked for or not, and those with none.
        self.helped = sum(answer.help > 0 for answer in right)
        self.own = self.right - self.helped
        self.perfect = self.own == len(answers) >= sitting.length
        # Whether the child may see which were right.
        self.marked = not sitting.is_assessment
        self.points = sum(drill.points(answer.calculation) for answer in right) if drill else 0
        # This is None where there is no pass mark.
        self.passed = drill.passed(self.points) if drill and drill.pass_mark else None
        # A test is marked out of all its problems, and anything else out of those answered.
        self.out_of = len(answers) if self.passed is None else sitting.length
        self.not_reached = self.out_of - len(answers)


_sqlite_writer = Lock()


@contextmanager
def changing(student: Student) -> Iterator[None]:
    """Hold the child's lock, and drop their history from memory if the block fails."""
    with histories.lock_of(student.pseudonym):
        try:
            yield
        except BaseException:
            histories.forget(student)  # Their history may hold an answer that was not stored.
            raise


@contextmanager
def writing() -> Iterator[None]:
    """Open a database transaction, waiting in a queue for it on SQLite.

    It blocks other writers, so do slow work, such as choosing the next problem, before it.
    """
    # SQLite takes one writer at a time and has the others sleep and retry; a queue is quicker.
    with _sqlite_writer if connection.vendor == "sqlite" else nullcontext(), transaction.atomic():
        yield


def fixed_plan(problems: Sequence[Problem], **plan: object) -> dict[str, Any]:
    """Give a dict of the `length` and `plan` of a `Sitting` whose problems are set in advance.

    Any keyword arguments are added to the plan.
    """
    return {"length": len(problems), "plan": {"problems": [p.to_json() for p in problems], **plan}}


def record(sitting: Sitting, problem: Problem, time: datetime, **outcome: object) -> Answer:
    """Build the `Answer` to a session's next problem, and count it in the session.

    It is also added to the child's history in memory. The caller saves it.
    """
    sitting.answered += 1
    marked = Answer(
        student_id=sitting.student_id,
        sitting=sitting,
        number=sitting.answered - 1,
        time=time,
        terms=problem.terms.text,
        target=problem.target or "",
        purpose=problem.purpose,
        part=problem.part,
        retry=problem.retry,
        support=problem.support,
        probe=sitting.kind == Kind.PROBE,
        mental=sitting.way == Way.MENTAL or (sitting.way == Way.MIXED and problem.mental),
        **outcome,
    )
    histories.note(sitting.student, marked)
    return marked


def award_grade(sitting: Sitting) -> None:
    """If the session is an exam, set its `grade_passed` from its stored answers.

    The caller saves the session.
    """
    if isinstance(exam := sitting.drill, Exam):
        sitting.grade_passed = exam.awarded(SittingSummary(sitting).points)


def finish(sitting: Sitting, now: datetime) -> None:
    """Mark a session as finished, and apply its outcome to the child.

    A placement test sets their level. An exam may earn a grade, and any session but a trial's
    assessment may open their next skill. The caller saves the session.
    """
    sitting.finished = now
    student = sitting.student
    award_grade(sitting)
    if sitting.kind == Kind.PLACEMENT:
        found = placement(histories.results_in(sitting), sitting.seed).reached
        student.placed, student.reached = True, max(student.reached, found)
        # The child has shown the earlier skills, so only the newest needs its lesson.
        student.introduce(*student.curriculum.skills[: found - 1])
        student.save(update_fields=["placed", "reached"])
    elif sitting.kind != Kind.PROBE and sitting.answered:
        student.reached = student.curriculum.advanced(priors.mastery_of(student, now)).reached
        student.save(update_fields=["reached"])
