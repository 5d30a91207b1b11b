"""A sitting, one child's session of problems: pose one, record help, mark it, pose the next.

Callers hold the child's lock from before they fetch a sitting, as `access.for_child` does.
"""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any

from beadtrace.soroban import Drill, Problem, check_technique, guidance
from beadtrace.tutor import PLACEMENT_LENGTH, Result, Tutor, placement, probes
from beadtrace.web import histories, priors, trials
from beadtrace.web.models import Answer, Kind, Sitting, Student, Way, new_seed
from beadtrace.web.recording import award_grade, changing, finish, fixed_plan, record, writing

_PARTS = {
    Way.SCREEN: ("abacus",),
    Way.OWN: ("abacus",),
    Way.MENTAL: ("visualization", "linear"),
    Way.MIXED: ("abacus", "visualization", "linear"),
}


def open_sitting(student: Student) -> Sitting | None:
    return student.sittings.filter(finished=None).exclude(kind=Kind.PAPER).first()


def usual_way(student: Student) -> str:
    """Give the `Way` in which the child last chose to work, such as on their own abacus.

    Drills, exams and worksheets do not count. By default it is on screen.
    """
    own_choices = student.sittings.filter(kind__in=[Kind.PLACEMENT, Kind.PRACTICE, Kind.PROBE])
    return own_choices.order_by("id").values_list("way", flat=True).last() or Way.SCREEN


def start(student: Student, way: str, now: datetime, drill: Drill | None = None) -> Sitting:
    """Return the child's unfinished `Sitting`, or else a new one with its first problem posed.

    A new one is the placement test or a trial's assessment if due, or else the `drill` or practice.
    """
    with changing(student):
        if unfinished := open_sitting(student):
            return unfinished
        sitting = Sitting(student=student, way=way, started=now, **_design(student, drill, now))
        if drill and sitting.kind != drill.mode:
            sitting.way = usual_way(student)
        problem = _next_problem(sitting, [], now)
        with writing():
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
    left: float | None = None,
) -> Answer | None:
    """Mark and store the answer to a session's problem `number`, and pose the next problem.

    Returns the stored answer. If that problem is not the open one, nothing changes, and the result
    is its earlier answer or None. A problem skipped in an exam has no answer, as on paper.
    left: the seconds on a timed test's clock when the answer was given, which may be long before
    it arrives, since a test goes on offline. Each answer is timed no earlier than the one before.
    """
    with changing(sitting.student):
        problem = posed_problem(sitting)
        if problem is None or number != sitting.answered:
            return sitting.answers.filter(number=number).first()
        time = now
        if sitting.deadline and left is not None:
            time = min(now, max(sitting.posed, sitting.deadline - timedelta(seconds=left)))
        if given is None and sitting.kind == Kind.EXAM:
            sitting.answered += 1
            with writing():
                _pose(sitting, _next_problem(sitting, [], time), time)
            return None
        watched = list(moves) if uses_screen_beads(sitting, problem) else []
        technique = check_technique(problem.terms, watched) if watched else None
        answered = histories.results_in(sitting)
        marked = record(
            sitting,
            problem,
            time,
            given=given,
            correct=given == problem.answer,
            seconds=min(seconds, max(0.0, (now - sitting.posed).total_seconds())),
            help=guidance.SOLUTION if _was_reviewed(sitting, problem) else sitting.help,
            moves=" ".join(map(str, watched)),
            technique=histories.technique_text(technique) if technique else "",
            bypassed=bool(technique and technique.bypass),
        )
        following = _next_problem(sitting, answered, time)
        with writing():
            marked.save()
            _pose(sitting, following, time)
        return marked


def take_help(sitting: Sitting, number: int, level: int) -> Problem | None:
    """Record that the child asked for help at `level` on problem `number`, and give that problem.

    It is None if that problem is not on their screen, or the session is not practice.
    """
    problem = posed_problem(sitting)
    if problem is None or number != sitting.answered or sitting.kind != Kind.PRACTICE:
        return None
    with writing():
        sitting.help = max(sitting.help, level)
        sitting.save(update_fields=["help"])
    return problem


def review(sitting: Sitting, number: int) -> Problem | None:
    """Record that the child asked to see the solution of a missed problem, and give the problem.

    It is None unless problem `number` was answered wrongly in a practice session.
    """
    missed = sitting.answers.filter(number=number, correct=False).first()
    if missed is None or sitting.kind != Kind.PRACTICE:
        return None
    missed.reviewed = True
    missed.save(update_fields=["reviewed"])
    return Problem(missed.calculation, missed.target or None)


def stop(sitting: Sitting, now: datetime) -> None:
    """End a session early, unless it is a placement test or a trial's assessment.

    Its open problem stays, since an answer may still be on its way.
    """
    with writing():
        if sitting.finished is None and not sitting.is_assessment:
            finish(sitting, now)
            sitting.save(update_fields=["finished", "grade_passed"])


def posed_problem(sitting: Sitting) -> Problem | None:
    return Problem(**sitting.problem) if sitting.problem else None


def uses_screen_beads(sitting: Sitting, problem: Problem) -> bool:
    return sitting.way == Way.SCREEN or (sitting.way == Way.MIXED and not problem.mental)


def _was_reviewed(sitting: Sitting, problem: Problem) -> bool:
    """Say whether this is a retry of a problem whose solution the child has seen."""
    seen = {"reviewed": True, "terms": problem.terms.text}
    return problem.retry > 0 and sitting.answers.filter(**seen).exists()


def _design(student: Student, drill: Drill | None, now: datetime) -> dict[str, Any]:
    """Decide which kind of session a child gets next, and give a dict of its `Sitting` fields."""
    if not student.placed:
        return {"kind": Kind.PLACEMENT, "length": PLACEMENT_LENGTH}
    skills = student.curriculum.skills
    assignment = trials.assignment_of(student, now)
    if assignment and (due := trials.probe_due(assignment)) is not None:
        return {"kind": Kind.PROBE, **fixed_plan(probes(assignment.skills, due), round=due)}
    if drill:
        problems = drill.generate(skills, new_seed())
        return {"kind": drill.mode, **fixed_plan(problems, drill=asdict(drill))}
    return {
        "kind": Kind.PRACTICE,
        "length": student.classroom.session_length,
        "policy": assignment.arm if assignment else student.classroom.policy,
        "plan": {
            "skills": skills,
            "newest": student.curriculum.newest,
            "assigned": student.assigned_skills,
            "priors": priors.current_id(),
        },
    }


def _pose(sitting: Sitting, problem: Problem | None, now: datetime) -> None:
    """Save `problem` as the one on the child's screen or, if it is None, finish the session."""
    sitting.problem, sitting.posed = problem and problem.to_json(), now
    sitting.help = problem.support if problem else 0
    changed = ["answered", "problem", "posed", "help"]
    if problem is None and sitting.finished is None:
        finish(sitting, now)
        changed += ["finished", "grade_passed"]
    elif problem is None:  # The answer was on its way when the sitting was stopped.
        award_grade(sitting)
        changed += ["grade_passed"]
    sitting.save(update_fields=changed)


def _next_problem(sitting: Sitting, answered: Sequence[Result], now: datetime) -> Problem | None:
    if any(end and now >= end for end in (sitting.finished, sitting.deadline)):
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
        newest=sitting.plan.get("newest"),  # A sitting of an earlier release has none.
    )
    parts = _PARTS[Way(sitting.way)]
    with histories.history_of(sitting.student) as history:
        return tutor.next_in_session(history, answered, sitting.length, parts, now)
