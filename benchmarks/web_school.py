"""A simulated school with long histories, written straight into the open site's database."""

import random
from datetime import timedelta
from typing import NamedTuple

from django.contrib.auth.models import User
from django.contrib.sessions.backends.db import SessionStore
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone

from beadtrace.soroban import SKILLS, check_technique
from beadtrace.tutor import Tutor
from beadtrace.tutor.simulation.learners import taught_moves
from beadtrace.web import roster
from beadtrace.web.histories import technique_text
from beadtrace.web.models import Answer, Classroom, Sitting
from benchmarks.web_clients import Receipt

CLASS_SIZE = 30
_A_DAY = 20
_INSERT = (
    "INSERT INTO web_answer (student_id, sitting_id, number, time, terms, given, correct, "
    "seconds, moves, technique, probe, target, purpose, part, retry, help, reviewed) "
    "VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, false, '', 'focus', 'abacus', 0, 0, false)"
)


class School(NamedTuple):
    """Session keys of the signed-in children and of their one teacher, and the classes' ids."""

    children: list[str]
    teacher: str
    classes: list[int]


def make_school(children: int, history: int, policy: str = "planner") -> School:
    """Each child has `history` answers, twenty a day up to yesterday, 80% of them right."""
    rng, skills, now = random.Random(0), list(SKILLS), timezone.now()
    past = []
    for seed in range(100):
        for problem in Tutor(skills, "classic", seed).plan([], _A_DAY if history else 0):
            moves = taught_moves(problem.terms)
            beads = " ".join(map(str, moves)), technique_text(check_technique(problem.terms, moves))
            past.append((problem.terms.text, problem.answer, beads))
    ago = (timedelta(days=1 + n // _A_DAY, seconds=30 * (n % _A_DAY)) for n in range(history))
    times = [connection.ops.adapt_datetimefield_value(now - back) for back in ago][::-1]
    teacher, sessions, classes = User.objects.create_user("simulated"), [], []
    with transaction.atomic(), connection.cursor() as cursor:
        for first in range(0, children, CLASS_SIZE):
            classroom = Classroom.objects.create(teacher=teacher, name="Simulated", policy=policy)
            classes.append(classroom.pk)
            names = [f"Child {n:03}" for n in range(first, min(first + CLASS_SIZE, children))]
            for student in roster.enrol(classroom, names):
                student.placed, student.reached, student.introduced = True, len(skills), skills
                student.save()
                done = {"kind": "practice", "way": "screen", "length": _A_DAY, "finished": now}
                days = [Sitting(student=student, **done) for _ in times[::_A_DAY]]
                Sitting.objects.bulk_create(days)
                rows = []
                for count, time in enumerate(times):
                    day, number = divmod(count, _A_DAY)
                    (terms, total, beads), right = rng.choice(past), rng.random() < 0.8
                    marked = (total + (not right), right, rng.uniform(4, 12))
                    watched = beads if right else ("", "")
                    rows.append((student.pk, days[day].pk, number, time, terms, *marked, *watched))
                cursor.executemany(_INSERT, rows)
                session = SessionStore()
                session["child"] = {
                    "pseudonym": student.pseudonym.hex,
                    "secret_salt": student.secret_salt.hex,
                }
                session.create()
                sessions.append(str(session.session_key))
    signed_in = Client()
    signed_in.force_login(teacher)
    return School(sessions, str(signed_in.session.session_key), classes)


def lost(receipts: list[Receipt]) -> set[Receipt]:
    """The acknowledged answers that the database does not hold."""
    kept = Answer.objects.filter(sitting__in={receipt.sitting for receipt in receipts})
    return set(receipts) - set(kept.values_list("sitting", "number", "given"))
