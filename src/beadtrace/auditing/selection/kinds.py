"""How large each kind of effect must be to matter, and how its findings behave."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from beadtrace.auditing.detectors.effect import Kind


class Scale(NamedTuple):
    """The sizes at which one kind of effect is reported, and is of medium and of high severity.

    They are in the unit that the kind's detector measures in.
    """

    least: float  # Anything smaller is not worth a person's time.
    medium: float
    high: float

    def score(self, estimate: float, se: float) -> float:
        """Convert an effect's size to a severity score, which is 1 at `medium` and 3 at `high`.

        An estimate that was chosen for being large is likely too large, so one standard error is
        taken off it first.
        """
        return max(1 + 2 * (estimate - se - self.medium) / (self.high - self.medium), 0)


_FOUND_FROM = 3  # Standard errors, at which a search finds an effect about half of the time.

_NATS_A_STUDENT = Scale(0.0, 0.1, 0.3)
_SHARE_OF_STUDENTS = Scale(0.12, 0.2, 0.4)
_SHARE_OF_PRACTICE = Scale(0.0, 0.1, 0.5)

SCALES = {
    Kind.WRONG_KEY: Scale(0.1, 0.1, 0.15),
    Kind.CHANGED_STEP: Scale(0.1, 0.15, 0.35),
    Kind.NEVER_RIGHT: Scale(0.0, 0.0, 0.1),  # It is measured, and screened, as hard content.
    Kind.MARKED_WRONG: Scale(0.05, 0.05, 0.2),
    Kind.GAMING: Scale(0.015, 0.03, 0.1),
    Kind.UNFAIR_STEP: Scale(0.4, 0.4, 0.8),
    Kind.WEAK_STEP: Scale(0.7, 0.7, 1.1),
    Kind.COMMON_ERROR: _SHARE_OF_STUDENTS,
    Kind.PREDICTABLE_STEP: _NATS_A_STUDENT,
    Kind.DOUBLE_CREDIT: Scale(0.0, 0.25, 1.25),
    Kind.MERGED_KC: _NATS_A_STUDENT,
    Kind.DUPLICATE_KC: _NATS_A_STUDENT,
    Kind.HARD_STEP: Scale(0.15, 0.17, 0.35),
    Kind.TOO_HARD: Scale(0.15, 0.15, 0.3),
    Kind.WHEEL_SPINNING: _SHARE_OF_STUDENTS,
    Kind.NO_LEARNING: Scale(0.7, 0.8, 1.2),
    Kind.UNMAPPED_STEPS: Scale(0.05, 0.25, 0.75),
    Kind.DEGENERATE_FIT: Scale(0.25, 0.5, 1.5),
    Kind.OVER_PRACTICE: _SHARE_OF_PRACTICE._replace(least=0.2, medium=0.2),
    Kind.TOO_EASY: _SHARE_OF_PRACTICE,
    Kind.LOW_MASTERY: Scale(0.2, 0.25, 0.45),
}

# The marks themselves are wrong, so whatever else they seem to show is dropped.
FALSIFY_MARKS = {Kind.WRONG_KEY, Kind.NEVER_RIGHT}

# These are known only where a search finds them, so an audit has no estimate where it finds none.
SEARCHED = {
    *(Kind.MERGED_KC, Kind.DUPLICATE_KC, Kind.DOUBLE_CREDIT),
    *(Kind.PREDICTABLE_STEP, Kind.DEGENERATE_FIT),
}

# No threshold or cap cures these.
HOLD_STUDENTS_BACK = {
    *(Kind.WRONG_KEY, Kind.NEVER_RIGHT, Kind.MARKED_WRONG, Kind.GAMING),
    *(Kind.TOO_HARD, Kind.WHEEL_SPINNING, Kind.NO_LEARNING),
}


def unfound(estimate: float, se: float, data: float) -> tuple[float, float]:
    """Return an upper bound and a standard error for an effect that a search did not find again.

    estimate, se: the effect as it was found in other answers.
    data: the size of the data that were searched in vain, as a multiple of those answers.
    """
    error = se / data**0.5
    return min(estimate, _FOUND_FROM * error), error


def pooled(effects: Sequence[Sequence[Any]]) -> tuple[float, float]:
    """Return the mean of independent effects, and its standard error.

    effects: pairs of an estimate and a standard error, which counts as 0 if it is None.
    """
    estimates, errors = zip(*effects, strict=True)
    return math.fsum(estimates) / len(effects), math.hypot(*filter(None, errors)) / len(effects)
