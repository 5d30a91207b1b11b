"""What a child's menu offers: the next lesson, the drills that they can do, and their week."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple

from beadtrace.soroban import BEGINNING, Drill, Topic, kyu_test
from beadtrace.web.models import Student

_TERMS, _DIGITS, _GRADES = (3, 5, 7, 10, 15), (1, 2, 3), range(10, 0, -1)


class Sizes(NamedTuple):
    """The numbers of `terms` and of `digits` that a child may choose from for a drill."""

    terms: list[int]
    digits: list[int]


def sizes_for(make: Callable[[int, int], Drill], skills: Sequence[str]) -> Sizes | None:
    """Give the `Sizes` (numbers of terms and of digits) at which `skills` are enough for a drill.

    It is None if they are enough for no size. `make` builds the drill from a number of terms and of
    digits.
    """
    digits = [digits for digits in _DIGITS if make(_TERMS[0], digits).fits(skills)]
    terms = [terms for terms in _TERMS if all(make(terms, d).fits(skills) for d in digits)]
    return Sizes(terms, digits) if digits else None


def grades_for(skills: Sequence[str]) -> list[tuple[int, Drill]]:
    """List a (kyu grade, `Drill`) pair for each timed test that `skills` allow, easiest first."""
    return [(grade, test) for grade in _GRADES if (test := kyu_test(grade)).fits(skills)]


def next_topic(student: Student) -> Topic | None:
    """Give a new child's next lesson on the parts of the abacus and on reading numbers.

    It is None once they have done them all, or have taken the placement test.
    """
    unseen = (topic for topic in BEGINNING if topic.id not in student.introduced)
    return None if student.placed else next(unseen, None)


def week(student: Student, now: datetime) -> list[tuple[date, bool]]:
    """List (date, whether the child practised) for the seven days up to the server's today."""
    recent = student.answers.filter(time__gt=now - timedelta(days=7))
    practised = {time.astimezone().date() for time in recent.values_list("time", flat=True)}
    days = (now.astimezone().date() - timedelta(days=back) for back in range(6, -1, -1))
    return [(day, day in practised) for day in days]
