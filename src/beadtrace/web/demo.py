"""A class of simulated children, who practise through the same code as real ones."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from beadtrace.soroban import SKILLS
from beadtrace.web import roster, sittings
from beadtrace.web.models import Classroom, Student, Way

_SKILLS = list(SKILLS)
# Name, skills reached, positions of their weak skills, days on which they practised.
_CHILDREN = (
    ("Badger", 10, [7], 7),
    ("Crane", 14, [], 7),
    ("Dolphin", 16, [11, 15], 8),
    ("Fox", 8, [6], 5),
    ("Gecko", 12, [11], 7),
    ("Heron", 18, [], 8),
    ("Koala", 7, [], 4),
    ("Lynx", 15, [7, 14], 8),
    ("Otter", 17, [16], 8),
    ("Panda", 11, [], 6),
)


@transaction.atomic
def populate(make_learner: Callable[..., Any]) -> None:
    """`make_learner` is the simulator's, which the app itself does not depend on."""
    teacher = User.objects.create_user("demo")
    classroom = Classroom.objects.create(teacher=teacher, name="Simulated class")
    students = roster.enrol(classroom, [name for name, *_ in _CHILDREN])
    today = timezone.now()
    for seed, (student, (_, reached, weak, days)) in enumerate(
        zip(students, _CHILDREN, strict=True)
    ):
        student.placed, student.reached = True, reached
        student.save()
        learner = make_learner(
            _SKILLS[:reached],
            profile=("fast", "average")[seed % 2],
            weak=[_SKILLS[position] for position in weak],
            seed=seed,
        )
        for days_ago in range(days, 0, -1):
            _practise(student, learner, today - timedelta(days=days_ago))
        if seed % 3 == 0:
            _practise(student, learner, today - timedelta(minutes=2), stop_after=5 + seed)
        student.introduced = student.curriculum.skills
        student.save(update_fields=["introduced"])


def _practise(student: Student, learner: Any, now: datetime, stop_after: int = -1) -> None:
    sitting = sittings.start(student, Way.OWN, now)
    while (problem := sittings.posed_problem(sitting)) and sitting.answered != stop_after:
        result = learner.answer(problem.terms)
        if result.help:
            sittings.give_help(sitting, sitting.answered, result.help)
        now += timedelta(seconds=result.seconds)
        sittings.answer(sitting, sitting.answered, result.given, result.seconds, [], now)
