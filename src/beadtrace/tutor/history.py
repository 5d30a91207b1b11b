"""A child's results, and the packed rows that the learner models replay."""

import math
from bisect import insort
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from numbers import Real
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from beadtrace.errors import InputError
from beadtrace.soroban.abacus import load_of, problem_mask
from beadtrace.soroban.calculations import Calculation, check_terms
from beadtrace.soroban.signatures import error_signature
from beadtrace.soroban.skills import mask_of
from beadtrace.soroban.technique import SET_DIRECTLY, Technique
from beadtrace.tutor.factors import N_SKILLS, ability_for, factors_of

T = TypeVar("T")
Time = datetime | float
Rows = NDArray[np.void]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

DAY = 86_400.0
MAX_LOAD = 255
# One result, packed. The masks say what it shows. `credited` and `blamed` skills were each seen on
# the beads. The answer speaks for the `judged` factors together: all worked if it is right, and at
# least one failed if it is wrong. The answer given is what a typical slip of any of the `suspects`
# would leave, and `signature_weight` is how much that counts.
ROW = np.dtype(
    [(name, "<i8") for name in ("skills", "judged", "credited", "blamed", "suspects")]
    + [("time", "<f8"), ("seconds", "<f4"), ("signature_weight", "<f4")]
    + [(name, "u1") for name in ("correct", "help", "retry", "load", "ability")],
    align=True,
)
RECENT_RESULTS = 40


@dataclass(frozen=True, slots=True)
class Result:
    """One answer to one problem.

    terms: the problem's `terms`: a `Sum`, `Product` or `Quotient`. Plain numbers are a sum.
    help: 0 none, 1 a hint, 2 the decomposition, 3 the full solution; True counts as 2.
    time: a datetime (UTC if it has no zone) or seconds since the epoch.
    given: the typed answer. retry: 0 for a first try. technique: from `check_technique`.
    support: how much of the help came with the problem, unasked.
    skipped: the child said that they have not learnt this yet, and gave no answer.
    mental: the child worked it in their head, with no beads.
    """

    terms: Calculation
    correct: bool
    seconds: float | None = None
    help: int = 0
    time: Time | None = None
    given: int | None = None
    retry: int = 0
    technique: Technique | None = None
    support: int = 0
    skipped: bool = False
    mental: bool = False
    row: bytes = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        terms = check_terms(self.terms)
        object.__setattr__(self, "terms", terms)
        if isinstance(self.help, bool | np.bool_):
            object.__setattr__(self, "help", 2 * int(self.help))
        self._check(terms.answer)
        object.__setattr__(self, "help", max(self.help, self.support))
        tags, seen = tags_of(terms, self.given), technique_masks(self.technique)
        object.__setattr__(self, "row", pack(self, tags, seen, timestamp(self.time)).tobytes())

    @property
    def asked(self) -> bool:
        """Whether the child asked for more help than the problem came with."""
        return self.help > self.support

    def _check(self, answer: int) -> None:
        if self.correct not in (True, False):
            raise InputError(f"correct must be True or False, not {self.correct!r}.")
        for name, level in (("help", self.help), ("support", self.support)):
            if level not in (0, 1, 2, 3):
                raise InputError(f"{name} must be 0 (none), 1, 2 or 3 (solution), not {level!r}.")
        if self.skipped and (self.correct or self.given is not None):
            raise InputError("A skipped problem has no answer: pass correct=False and no given.")
        if self.seconds is not None and not _is_amount(self.seconds):
            raise InputError(f"seconds must be 0 or more, or None, not {self.seconds!r}.")
        if not _is_amount(self.retry):
            raise InputError(f"retry must be 0 or more, not {self.retry!r}.")
        if self.given is not None and not isinstance(self.given, int | np.integer):
            raise InputError(f"given must be a whole number or None, not {self.given!r}.")
        if self.given is not None and (self.given == answer) != self.correct:
            raise InputError(
                f"correct is {self.correct}, but {self.given} was given and the answer is {answer}."
            )


def tags_of(terms: Calculation, given: int | None) -> tuple[int, int, int, float, str | None]:
    """Work out what the learner models need to know of a problem and the answer `given`.

    Returns the bit mask of its skills and its length (`load_of`). Then come three things about a
    typical slip that explains a wrong answer: the mask of the skills suspected, the weight of that
    evidence and the slip's name. Without such a slip they are 0, 0.0 and None.
    """
    size = problem_mask(terms), min(load_of(terms), MAX_LOAD)
    if given is not None and given != terms.answer and (found := error_signature(terms, given)):
        return *size, mask_of(found.skills), found.weight, found.kind
    return *size, 0, 0.0, None


def technique_masks(technique: Technique | None) -> tuple[int, int, bool]:
    """Turn a verdict on bead moves into bit masks of the skills seen to work and to fail.

    The third value says whether the child set the answer directly, without working it.
    """
    if technique is None:
        return 0, 0, False
    return mask_of(technique.credited), mask_of(technique.blamed), technique.bypass == SET_DIRECTLY


def pack(answers: Any, tags: Sequence[Any], seen: Iterable[Any], time: Any) -> Rows:
    """Pack one answer, or many if each value is an array, into a NumPy array of dtype `ROW`.

    answers: a `Result`, or anything else with its fields as attributes.
    tags, seen, time: what `tags_of`, `technique_masks` and `timestamp` return for them.

    A wrong answer falls on the step where the beads went astray or, if none was seen, on every
    skill that was not seen to work. A right answer that was set directly shows nothing.
    """
    (skills, load, suspects, weight, *_), (credited, blamed, set_directly) = tags, seen
    correct, ability = 1 * (answers.correct == 1), ability_for(answers.mental)
    credited, blamed = credited & skills, blamed & skills
    astray = (blamed > 0) * (1 - correct)
    unseen = skills & ~credited & ~blamed
    judged = (astray * blamed | (1 - astray) * unseen | 1 << ability) * (1 - correct * set_directly)
    masks = skills, judged, credited, blamed * (1 - astray), suspects & judged
    seconds = np.where(answers.skipped, np.nan, np.array(answers.seconds, float)).clip(0, DAY)
    helped, retry = np.maximum(answers.help, answers.support), np.minimum(answers.retry, 9)
    rows = np.zeros(np.shape(skills), ROW)
    values = *masks, time, seconds, weight, correct, helped, retry, load, ability
    for name, value in zip(ROW.names or (), values, strict=True):
        rows[name] = value
    return rows


def flags_of(masks: int | NDArray[np.int64]) -> Bools:
    """Unpack a bit mask of skills, or an array of them, into flags along a new last axis."""
    return factors_of(masks, np.arange(N_SKILLS))


def _is_amount(value: Any) -> bool:
    return isinstance(value, int | float | Real) and 0 <= float(value) < math.inf


def timestamp(time: Time | None) -> float:
    """Convert a time to seconds since the epoch, and None to NaN."""
    if time is None:
        return math.nan
    if isinstance(time, datetime):
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    if not _is_amount(time):
        raise InputError(f"A time must be a datetime or seconds since the epoch, not {time!r}.")
    return float(time)


class History:
    """A child's results in time order, also held as a NumPy array, `rows`, for the models.

    A result with no time follows the one before it. Keep one history and `append` to it to avoid
    repacking; estimates made from it are cached until the next append.
    """

    def __init__(self, results: Iterable[Result] = ()) -> None:
        self.rows: Rows = np.empty(0, ROW)
        self._recent: list[tuple[float, Result]] = []
        self._last_time = -math.inf
        self._remembered: dict[Hashable, Any] = {}
        self._kept: dict[Hashable, Any] = {}
        self.extend(results)

    def __len__(self) -> int:
        return len(self.rows)

    def append(self, result: Result) -> None:
        self.extend([result])

    def extend(self, results: Iterable[Result]) -> None:
        results = list(results)
        try:
            added = np.frombuffer(bytearray().join([result.row for result in results]), ROW)
        except AttributeError:
            raise InputError("A history must be a list of beadtrace.tutor.Result.") from None
        if not results:
            return
        times = np.concatenate([[self._last_time], added["time"]])
        stamped = np.where(np.isnan(times), 0, np.arange(len(times)))
        added["time"] = times = times[np.maximum.accumulate(stamped)][1:]
        self._last_time = times[-1]
        for index in np.argsort(times, kind="stable")[-RECENT_RESULTS:].tolist():
            insort(self._recent, (times.item(index), results[index]), key=lambda pair: pair[0])
        del self._recent[:-RECENT_RESULTS]
        rows = np.frombuffer(bytearray().join([self.rows.data, added.data]), ROW)
        if (rows["time"][1:] < rows["time"][:-1]).any():
            rows, self._kept = rows[np.argsort(rows["time"], kind="stable")], {}
        self.rows, self._remembered = rows, {}

    @property
    def recent(self) -> list[Result]:
        """The last 40 results, or all if there are fewer, oldest first."""
        return [result for _, result in self._recent]

    @property
    def answers(self) -> list[int]:
        """The right answers to the `recent` problems."""
        return [result.terms.answer for _, result in self._recent]

    def remember(self, key: Hashable, replay: Callable[[Rows], T]) -> T:
        """Give `replay(self.rows)`, computed once for each `key` until a result is added."""
        remembered = self._remembered
        if key not in remembered:
            remembered[key] = replay(self.rows)
        return cast(T, remembered[key])

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """Give `make()`, cached under `key` until a result is added out of time order."""
        return cast(T, self._kept[key] if key in self._kept else self._kept.setdefault(key, make()))


Results = History | Iterable[Result]


def as_history(results: Results) -> History:
    return results if isinstance(results, History) else History(results)
