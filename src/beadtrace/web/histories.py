"""Each child's answers as the tutor reads them, kept in memory and topped up from the database."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache
from threading import RLock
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
class _Loaded:
    history: History = field(default_factory=History)
    last_answer: int = 0


@dataclass
class _Slot:
    lock: RLock = field(default_factory=RLock)
    loaded: _Loaded = field(default_factory=_Loaded)


@contextmanager
def held(student: Student) -> Iterator[None]:
    """Have this child's history to ourselves. Take it before any transaction, not inside one."""
    slot = _slot(student.pseudonym)
    with slot.lock:
        try:
            yield
        except BaseException:
            slot.loaded = _Loaded()  # It may hold answers that were rolled back.
            raise


def history_of(student: Student) -> History:
    """The child's history, up to date. Use it only while it is `held`."""
    loaded = _slot(student.pseudonym).loaded
    fresh = evidence(student).filter(id__gt=loaded.last_answer).order_by("id")
    if rows := list(fresh.values_list("id", *RESULT_COLUMNS)):
        loaded.history.extend([as_result(*row[1:]) for row in rows])
        loaded.last_answer = rows[-1][0]
    return loaded.history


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
        with held(student):
            history_of(student)
    connection.close()


def forget(student: Student) -> None:
    with held(student):
        _slot(student.pseudonym).loaded = _Loaded()


_creating = RLock()
_slots = lru_cache(_CHILDREN_IN_MEMORY)(lambda pseudonym: _Slot())


def _slot(pseudonym: UUID) -> _Slot:
    with _creating:
        return _slots(pseudonym)
