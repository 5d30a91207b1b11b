"""Each child's answers as the tutor reads them, kept in memory and topped up from the database."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache
from threading import Lock, RLock
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from beadtrace.soroban import Technique
from beadtrace.tutor import History, Result
from beadtrace.web.models import Answer, Student

RESULT_COLUMNS = ("terms", "correct", "seconds", "help", "time", "given", "retry", "technique")
_CHILDREN_IN_MEMORY = 2000


@dataclass
class _Slot:
    lock: RLock = field(default_factory=RLock)
    history: History = field(default_factory=History)
    last_answer: int = 0


_slots = lru_cache(_CHILDREN_IN_MEMORY)(lambda pseudonym: _Slot())
_finding_slot = Lock()


def lock_of(pseudonym: UUID) -> RLock:
    """Guards a child's sittings and history. Take it before any transaction, not inside one."""
    return _slot(pseudonym).lock


@contextmanager
def history_of(student: Student, top_up: bool = True) -> Iterator[History]:
    slot = _slot(student.pseudonym)
    with slot.lock:
        if top_up:
            fresh = evidence(student).filter(id__gt=slot.last_answer).order_by("id")
            if rows := list(fresh.values_list("id", *RESULT_COLUMNS)):
                slot.history.extend([as_result(*row[1:]) for row in rows])
                slot.last_answer = rows[-1][0]
        yield slot.history


def evidence(student: Student) -> QuerySet[Answer]:
    """The answers that feed mastery. Probes measure the tutor, so they must not steer it."""
    return Answer.objects.filter(student=student.pk, probe=False).order_by("time", "id")


def results_of(answers: QuerySet[Answer]) -> list[Result]:
    return [as_result(*row) for row in answers.order_by("id").values_list(*RESULT_COLUMNS)]


def as_result(terms: str, *columns: Any) -> Result:
    correct, seconds, help, time, given, retry, technique = columns
    return Result(
        numbers(terms), correct, seconds, help, time, given, retry, technique_from(technique)
    )


def numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split()))


def as_text(values: Iterable[int]) -> str:
    return " ".join(map(str, values))


@lru_cache(4096)
def technique_from(text: str) -> Technique | None:
    if not text:
        return None
    credited, blamed, bypass = json.loads(text)
    return Technique(tuple(credited), tuple(blamed), bypass)


def technique_text(technique: Technique) -> str:
    return json.dumps([technique.credited, technique.blamed, technique.bypass])


def preload() -> None:
    """Load the children seen this month, so that the first pages after a restart are quick."""
    recent = Student.objects.filter(sittings__started__gt=timezone.now() - timedelta(days=30))
    for student in recent.distinct().order_by("classroom")[:_CHILDREN_IN_MEMORY]:
        with history_of(student):
            pass
    connection.close()


def forget(student: Student) -> None:
    slot = _slot(student.pseudonym)
    with slot.lock:
        slot.history, slot.last_answer = History(), 0


def _slot(pseudonym: UUID) -> _Slot:
    with _finding_slot:
        return _slots(pseudonym)
