"""A sitting from start to finish: pose a problem, record help, mark the answer, pose the next.

Callers hold the child's lock from before they fetch a sitting, as `access.for_child` does.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from datetime import datetime
from threading import Lock
from typing import Any

from django.db import connection, transaction

from beadtrace.errors import InputError
from beadtrace.soroban import Drill, Help, Problem, check_technique, help_for
from beadtrace.soroban.guidance import SOLUTION
from beadtrace.tutor import PLACEMENT_LENGTH, Result, Tutor, placement, probes
from beadtrace.web import histories, priors, trials
from beadtrace.web.histories import as_text, history_of, numbers, technique_text
from beadtrace.web.models import Answer, Kind, Sitting, Student, Way, new_seed

_PARTS = {
    Way.SCREEN: ("abacus",),
    Way.OWN: ("abacus",),
    Way.MENTAL: ("visualization", "linear"),
    Way.MIXED: ("abacus", "visualization", "linear"),
}
_LEAST_SUCCESS = 0.5  # A long run of misses teaches quickly, but no child comes back for more.
_sqlite_writer = Lock()


def open_sitting(student: Student) -> Sitting | None:
    return student.sittings.filter(finished=None).exclude(kind=Kind.PAPER).first()


def start(student: Student, way: str, now: datetime, drill: Drill | None = None) -> Sitting:
    """The child's open sitting, or else whichever comes first: placement, probes, their choice."""
    with _changing(student):
        if unfinished := open_sitting(student):
            return unfinished
        sitting = Sitting(student=student, way=way, started=now, **_design(student, drill, now))
        problem = _next_problem(sitting, [], now)
        with _writing():
            sitting.save()
            _pose(sitting, problem, now)
        return sitting


def answer(
    sitting: Sitting,
    number: int,
    given: int | None,
    seconds: float,
    moves: Sequence[int],
    now: datetime,
) -> Answer | None:
    """Mark and store the answer to problem `number`, once however often it is sent."""
    with _changing(sitting.student):
        problem = posed_problem(sitting)
        if problem is None or number != sitting.answered:
            return sitting.answers.filter(number=number).first()
        watched = list(moves) if uses_screen_beads(sitting, problem) else []
        answered = histories.results_in(sitting)
        marked = _record(
            sitting,
            problem,
            now,
            given=given,
            correct=given == problem.answer,
            seconds=min(seconds, max(0.0, (now - sitting.posed).total_seconds())),
            help=SOLUTION if _was_reviewed(sitting, problem) else sitting.help,
            moves=as_text(watched),
            technique=technique_text(check_technique(problem.terms, watched)) if watched else "",
        )
        following = _next_problem(sitting, answered, now)
        with _writing():
            marked.save()
            _pose(sitting, following, now)
        return marked


def give_help(sitting: Sitting, number: int, level: int) -> Help | None:
    """Help with problem `number`, recorded before it is handed over."""
    problem = posed_problem(sitting)
    if problem is None or number != sitting.answered or sitting.kind != Kind.PRACTICE:
        return None
    with _writing():
        sitting.help = max(sitting.help, level)
        sitting.save(update_fields=["help"])
    return help_for(problem.terms, level, problem.target)


def review(sitting: Sitting, number: int) -> Help | None:
    """The solution to problem `number`, if the child has missed it in practice."""
    missed = sitting.answers.filter(number=number, correct=False).first()
    if missed is None or sitting.kind != Kind.PRACTICE:
        return None
    missed.reviewed = True
    missed.save(update_fields=["reviewed"])
    return help_for(numbers(missed.terms), SOLUTION)


def stop(sitting: Sitting, now: datetime) -> None:
    """End a sitting early. Its problem stays, since an answer may still be on its way."""
    with _writing():
        if sitting.finished is None and sitting.kind not in (Kind.PLACEMENT, Kind.PROBE):
            _finish(sitting, now)
            sitting.save(update_fields=["finished"])


def set_worksheet(student: Student, length: int, now: datetime) -> Sitting:
    tutor = priors.tutor_for(student, priors.current(), seed=new_seed())
    with history_of(student) as history:
        problems = tutor.worksheet(history, length)
    return student.sittings.create(kind=Kind.PAPER, way=Way.OWN, started=now, **_fixed(problems))


def mark_worksheet(worksheet: Sitting, marks: Sequence[bool | None], now: datetime) -> None:
    """Store a teacher's marks, one for each problem; None is a problem that was not done."""
    with _changing(worksheet.student), _writing():
        worksheet.refresh_from_db(fields=["finished"])
        if worksheet.finished:
            raise InputError("This worksheet's marks are already in.")
        for problem, correct in zip(planned_problems(worksheet), marks, strict=True):
            if correct is None:
                worksheet.answered += 1
            else:
                _record(worksheet, problem, now, correct=correct).save()
        _finish(worksheet, now)
        worksheet.save()


def posed_problem(sitting: Sitting) -> Problem | None:
    return Problem(**sitting.problem) if sitting.problem else None


def planned_problems(sitting: Sitting) -> list[Problem]:
    return [Problem(**problem) for problem in sitting.plan["problems"]]


def drill_of(sitting: Sitting) -> Drill | None:
    return Drill(**sitting.plan["drill"]) if "drill" in sitting.plan else None


def uses_screen_beads(sitting: Sitting, problem: Problem) -> bool:
    return sitting.way == Way.SCREEN or (sitting.way == Way.MIXED and problem.part == "abacus")


@contextmanager
def _changing(student: Student) -> Iterator[None]:
    with histories.lock_of(student.pseudonym):
        try:
            yield
        except BaseException:
            histories.forget(student)  # Their history may hold an answer that was not stored.
            raise


@contextmanager
def _writing() -> Iterator[None]:
    """A change that is stored whole or not at all. Think first: others are waiting."""
    # SQLite takes one writer at a time and has the others sleep and retry; a queue is quicker.
    with _sqlite_writer if connection.vendor == "sqlite" else nullcontext(), transaction.atomic():
        yield


def _was_reviewed(sitting: Sitting, problem: Problem) -> bool:
    """Is this a retry of a problem whose solution the child has seen?"""
    seen = {"reviewed": True, "terms": as_text(problem.terms)}
    return problem.retry > 0 and sitting.answers.filter(**seen).exists()


def _design(student: Student, drill: Drill | None, now: datetime) -> dict[str, Any]:
    if not student.placed:
        return {"kind": Kind.PLACEMENT, "length": PLACEMENT_LENGTH}
    skills = student.curriculum.skills
    assignment = trials.assignment_of(student, now)
    if assignment and (due := trials.probe_due(assignment)) is not None:
        return {"kind": Kind.PROBE, **_fixed(probes(assignment.skills, due), round=due)}
    if drill:
        return {
            "kind": drill.mode,
            **_fixed(drill.generate(skills, new_seed()), drill=asdict(drill)),
        }
    return {
        "kind": Kind.PRACTICE,
        "length": student.classroom.session_length,
        "policy": assignment.arm if assignment else student.classroom.policy,
        "plan": {
            "skills": skills,
            "assigned": student.assigned_skills,
            "priors": priors.current_id(),
        },
    }


def _fixed(problems: Sequence[Problem], **plan: object) -> dict[str, Any]:
    return {"length": len(problems), "plan": {"problems": [asdict(p) for p in problems], **plan}}


def _record(sitting: Sitting, problem: Problem, now: datetime, **outcome: object) -> Answer:
    """The answer, added to the child's history in memory and still to be saved."""
    sitting.answered += 1
    marked = Answer(
        student_id=sitting.student_id,
        sitting=sitting,
        number=sitting.answered - 1,
        time=now,
        terms=as_text(problem.terms),
        target=problem.target or "",
        purpose=problem.purpose,
        part=problem.part,
        retry=problem.retry,
        probe=sitting.kind == Kind.PROBE,
        **outcome,
    )
    histories.note(sitting.student, marked)
    return marked


def _pose(sitting: Sitting, problem: Problem | None, now: datetime) -> None:
    sitting.problem, sitting.posed, sitting.help = problem and asdict(problem), now, 0
    changed = ["answered", "problem", "posed", "help"]
    if problem is None and sitting.finished is None:
        _finish(sitting, now)
        changed.append("finished")
    sitting.save(update_fields=changed)


def _next_problem(sitting: Sitting, answered: Sequence[Result], now: datetime) -> Problem | None:
    if sitting.finished or (sitting.deadline and now > sitting.deadline):
        return None
    if "problems" in sitting.plan:
        remaining = sitting.plan["problems"][sitting.answered :]
        return Problem(**remaining[0]) if remaining else None
    if sitting.kind == Kind.PLACEMENT:
        return placement(answered, sitting.seed).problem
    tutor = Tutor(
        sitting.plan["skills"],
        policy=sitting.policy,
        seed=sitting.seed,
        assigned=sitting.plan["assigned"],
        priors=priors.adopted(sitting.plan["priors"]),
        min_success=_LEAST_SUCCESS,
    )
    parts = _PARTS[Way(sitting.way)]
    with history_of(sitting.student) as history:
        return tutor.next_in_session(history, answered, sitting.length, parts, now)


def _finish(sitting: Sitting, now: datetime) -> None:
    sitting.finished = now
    student = sitting.student
    if sitting.kind == Kind.PLACEMENT:
        found = placement(histories.results_in(sitting), sitting.seed).reached
        student.placed, student.reached = True, max(student.reached, found)
        # The child has shown the earlier skills, so only the newest needs its lesson.
        shown = student.curriculum.skills[: found - 1]
        student.introduced = sorted({*student.introduced, *shown})
        student.save(update_fields=["placed", "reached", "introduced"])
    elif sitting.kind != Kind.PROBE and sitting.answered:
        with history_of(student) as history:
            mastery = priors.tutor_for(student, priors.current()).mastery(history, now)
        student.reached = student.curriculum.advanced(mastery).reached
        student.save(update_fields=["reached"])
