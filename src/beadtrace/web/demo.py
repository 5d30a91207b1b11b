"""A class of simulated children, who practise through the same code as real ones."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from beadtrace.soroban.skills import SKILL_IDS
from beadtrace.tutor.simulation.learners import Learner, make_learner, taught_moves
from beadtrace.web import roster, sittings
from beadtrace.web.models import Classroom, Student, Way


class _Child(NamedTuple):
    name: str
    reached: int
    weak: tuple[int, ...] = ()  # Positions in teaching order.
    stalled: bool = False  # Whether practice fails to help the weak skills.
    days_away: int = 0
    working_now: bool = False
    guessing_now: bool = False
    sets_answers: bool = False


_CHILDREN = (
    _Child("Badger", 10, (7,), working_now=True),
    _Child("Crane", 14, days_away=15),
    _Child("Dolphin", 16, (11,), stalled=True),
    _Child("Fox", 8, (6,), working_now=True, guessing_now=True),
    _Child("Gecko", 12, (11,), working_now=True),
    _Child("Heron", 18),
    _Child("Koala", 7, sets_answers=True),
    _Child("Lynx", 15, (7, 14), working_now=True),
    _Child("Otter", 17, (16,)),
    _Child("Panda", 11),
    _Child("Raven", 45, (41,)),
)
_DAYS = 8


@transaction.atomic
def populate() -> None:
    teacher = User.objects.create_user("demo", is_staff=True)
    classroom = Classroom.objects.create(teacher=teacher, name="Simulated class")
    students = roster.enrol(classroom, [child.name for child in _CHILDREN])
    now = timezone.now()
    for seed, (student, child) in enumerate(zip(students, _CHILDREN, strict=True)):
        student.placed, student.reached, student.introduced = True, child.reached, [*SKILL_IDS]
        student.save()
        weak = [SKILL_IDS[position] for position in child.weak]
        harder = dict.fromkeys(weak, 20 if child.stalled else 1.5)
        learner = make_learner(SKILL_IDS[: child.reached], "hill", "benchmark", weak, seed, harder)
        for day in range(_DAYS * (2 if child.stalled else 1), 0, -1):
            began = now - timedelta(days=day + child.days_away, hours=1)
            _practise(student, learner, began, sets_answers=child.sets_answers and day == 1)
        if child.working_now:
            began = now - timedelta(minutes=2)
            _practise(student, learner, began, stop_after=6 + seed, guessing=child.guessing_now)


def _practise(
    student: Student,
    learner: Learner,
    now: datetime,
    stop_after: int | None = None,
    guessing: bool = False,
    sets_answers: bool = False,
) -> None:
    sitting = sittings.start(student, Way.SCREEN, now)
    while (problem := sittings.posed_problem(sitting)) and sitting.answered != stop_after:
        result = learner.answer(problem.terms, support=problem.support)
        given, seconds = (0, 1.0) if guessing else (result.given, result.seconds or 0.0)
        if result.help:
            sittings.take_help(sitting, sitting.answered, result.help)
        now += timedelta(seconds=seconds)
        taught = taught_moves(problem.terms)
        moves = [] if given != problem.answer else [given] if sets_answers else taught
        sittings.answer(sitting, sitting.answered, given, seconds, moves, now)
