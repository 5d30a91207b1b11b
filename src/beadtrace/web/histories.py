"""Each child's answers as the tutor reads them: loaded once, then kept in step in memory.

That is sound because only the one server process that occupies the site stores answers.
"""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache
from threading import Lock, RLock
from typing import Any
from uuid import UUID

import polars as pl
from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from beadtrace.soroban import Technique
from beadtrace.soroban.calculations import from_text
from beadtrace.tutor import History, Result, history_table
from beadtrace.tutor.history import RECENT_RESULTS, Rows
from beadtrace.web.models import Answer, Sitting, Student
from beadtrace.web.tables import TIME, table_of

RESULT_COLUMNS = {
    "terms": pl.String,
    "correct": pl.Boolean,
    "seconds": pl.Float64,
    "help": pl.Int32,
    "time": TIME,
    "given": pl.Int64,
    "retry": pl.Int32,
    "technique": pl.String,
    "support": pl.Int32,
    "mental": pl.Boolean,
}
_CHILDREN_IN_MEMORY = 2000


@dataclass
class _Slot:
    lock: RLock = field(default_factory=RLock)
    history: History | None = None
    latest_sitting: dict[int, list[Result]] = field(default_factory=dict)


_slots = lru_cache(_CHILDREN_IN_MEMORY)(lambda pseudonym: _Slot())
_finding_slot = Lock()


def lock_of(pseudonym: UUID) -> RLock:
    """Give the lock that guards a child's sessions and history. Take it before any transaction."""
    return _slot(pseudonym).lock


@contextmanager
def history_of(student: Student) -> Iterator[History]:
    """Hold the child's lock and give their history, which is loaded on first use."""
    slot = _slot(student.pseudonym)
    with slot.lock:
        if slot.history is None:
            slot.history = stored_history(student)
        yield slot.history


def results_in(sitting: Sitting) -> list[Result]:
    """Give a session's answers so far, as a cached list of `Result`s that `note` extends.

    The caller must hold the child's lock.
    """
    slot = _slot(sitting.student.pseudonym)
    if sitting.pk not in slot.latest_sitting:
        slot.latest_sitting = {sitting.pk: results_of(sitting.answers.all())}
    return slot.latest_sitting[sitting.pk]


def note(student: Student, answer: Answer) -> None:
    """Add an answer that is about to be stored to the child's history and session in memory.

    An answer in a trial's assessment stays out of the history. The caller must hold the child's
    lock.
    """
    slot = _slot(student.pseudonym)
    result = as_result(**{column: getattr(answer, column) for column in RESULT_COLUMNS})
    slot.latest_sitting.get(answer.sitting_id, []).append(result)
    if not answer.probe:
        with history_of(student) as history:
            history.append(result)


def evidence(student: Student) -> QuerySet[Answer]:
    """Select the child's answers from which mastery is estimated, in time order.

    Those in a trial's assessments are left out: they measure the tutor, so they must not steer it.
    """
    return Answer.objects.filter(student=student.pk, probe=False).order_by("time", "id")


def stored_history(student: Student) -> History:
    """Load the child's `History` afresh from the database, without trials' assessments."""
    answers = answer_table(evidence(student))
    older, latest = answers.head(-RECENT_RESULTS), answers.tail(RECENT_RESULTS)
    latest = latest.with_columns(pl.col("time").dt.replace_time_zone("UTC"))
    results = [as_result(**row) for row in latest.select(*RESULT_COLUMNS).iter_rows(named=True)]
    return history_table.history_of_rows(packed(older), results)


def answer_table(answers: QuerySet[Answer], **more: Any) -> pl.DataFrame:
    """Load `answers` as a table in time order, with each problem's skills and any typical slip.

    It has the `RESULT_COLUMNS`, and `more` gives the names and types of other fields to load.
    """
    table = table_of(answers, {"id": pl.Int64} | RESULT_COLUMNS | more).sort("time", "id")
    skipped = _is_skip(pl.col("given").is_null(), pl.col("seconds").is_not_null())
    return history_table.tag_table(table.with_columns(skipped=skipped))


def packed(answers: pl.DataFrame) -> Rows:
    """Convert a table from `answer_table` into the NumPy rows that a `History` holds."""
    texts = answers["technique"].unique().to_list()
    numbered = answers.with_columns(pl.col("technique").cast(pl.Enum(texts)).to_physical())
    return history_table.rows_from_table(numbered, [technique_from(text) for text in texts])


def results_of(answers: QuerySet[Answer]) -> list[Result]:
    return [as_result(**row) for row in answers.order_by("id").values(*RESULT_COLUMNS)]


def as_result(terms: str, technique: str, **others: Any) -> Result:
    """Make a `Result` from the values of an answer's `RESULT_COLUMNS`, given by name."""
    skipped = _is_skip(others["given"] is None, others["seconds"] is not None)
    return Result(from_text(terms), technique=technique_from(technique), skipped=skipped, **others)


def _is_skip(has_no_answer: Any, is_timed: Any) -> Any:
    """Return whether the child skipped a problem. A mark on paper has no answer, but is untimed."""
    return has_no_answer & is_timed


@lru_cache(2**14)
def technique_from(text: str) -> Technique | None:
    if not text:
        return None
    credited, blamed, bypass = json.loads(text)
    return Technique(tuple(credited), tuple(blamed), bypass)


def technique_text(technique: Technique) -> str:
    return json.dumps([technique.credited, technique.blamed, technique.bypass])


def preload() -> None:
    """Load into memory the histories of children who began a session in the last 30 days.

    That makes the first pages after a restart quick.
    """
    recent = Student.objects.filter(sittings__started__gt=timezone.now() - timedelta(days=30))
    with closing(connection):
        for student in recent.distinct().order_by("classroom", "key")[:_CHILDREN_IN_MEMORY]:
            with history_of(student):
                pass


def forget(student: Student) -> None:
    """Drop the child's history from memory, so that its next use loads it again."""
    slot = _slot(student.pseudonym)
    with slot.lock:
        slot.history, slot.latest_sitting = None, {}


def _slot(pseudonym: UUID) -> _Slot:
    with _finding_slot:
        return _slots(pseudonym)
