"""Each KC's learning curve, as observed and as it would be if no student had stopped early."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np
import polars as pl

from beadtrace.compiled import kernel
from beadtrace.evaluation.intervals import FEWEST_STUDENTS, wilson
from beadtrace.models.bkt.compiled_step import update
from beadtrace.models.bkt.rates import RATES
from beadtrace.models.bkt.step import p_correct
from beadtrace.models.histories import Bools, Floats, Histories, Ints

LOW_ERROR, HIGH_ERROR = 0.2, 0.4  # DataShop's bounds for a low curve and a high one.
_SINGLE_POINTS = 50  # Later points each pool a quarter as many opportunities as came before.
_POINT_STARTS = np.append(np.arange(_SINGLE_POINTS), _SINGLE_POINTS * 1.25 ** np.arange(80) // 1)
_STUDENTS, _ATTEMPTS, _ERRORS, _FIRST_ERRORS, _KNOWN_BEFORE, _KNOWN_AFTER = _SUMS = range(6)


class CurveCategory(StrEnum):
    """DataShop's categories of learning curve."""

    STILL_HIGH = "still_high"
    NO_LEARNING = "no_learning"
    LOW_AND_FLAT = "low_and_flat"
    GOOD = "good"
    TOO_LITTLE_DATA = "too_little_data"


def curve_category(errors: Sequence[float], learning_rate: float) -> CurveCategory:
    """Return DataShop's `CurveCategory` for a KC's learning curve, such as good or still high.

    errors: the error rate at each of the curve's points.
    """
    if len(errors) < 3:
        return CurveCategory.TOO_LITTLE_DATA
    if max(errors) < LOW_ERROR:
        return CurveCategory.LOW_AND_FLAT
    if learning_rate <= 0.001:
        return CurveCategory.NO_LEARNING
    return CurveCategory.STILL_HIGH if errors[-1] >= HIGH_ERROR else CurveCategory.GOOD


def learning_curves(histories: Histories, bkt_rates: dict[str, dict[str, float]]) -> pl.DataFrame:
    """Return each KC's learning curve, as a table with a row for each KC and opportunity.

    A row has the observed `error` rate with its interval, the rate that BKT `fitted`, and the rate
    `adjusted` for students who had left. Late opportunities are pooled, and a curve ends when too
    few students remain.

    bkt_rates: each KC's BKT parameters, by the KC's name.
    """
    tags = histories.tags
    rates = np.array([[bkt_rates[kc][name] for name in RATES] for kc in tags.names["kc"]])
    sums = np.zeros((len(rates), len(_POINT_STARTS), len(_SUMS)))
    starts = histories.first_tags(histories.student_starts).astype(np.int64)
    kcs, correct = tags.ids.astype(np.int32, copy=False), histories.per_tag(histories.correct)
    _add_up(starts, kcs, correct, rates, np.full((len(rates), 6), -1.0), sums)
    students, attempts, errors, first_errors, before, after = sums.transpose(2, 0, 1)
    _, learn, guess, slip, _ = rates.T

    # Students who left go on learning at the fitted rate from the state in which they left.
    gone, known_gone = students[:, :1] - students, np.full(students.shape, np.nan)
    known_gone[:, 0] = 0
    for n in range(1, min(_SINGLE_POINTS, int(students.any(axis=0).sum()))):
        carried = known_gone[:, n - 1] + learn * (gone[:, n - 1] - known_gone[:, n - 1])
        known_gone[:, n] = carried + after[:, n - 1] - before[:, n]
    guess, slip = guess[:, None], slip[:, None]
    errors_gone = gone - p_correct(known_gone, gone - known_gone, guess, slip)
    fitted = attempts - p_correct(before, attempts - before, guess, slip)

    drawn = students >= FEWEST_STUDENTS
    kc, point = np.nonzero(drawn)
    error = errors[drawn] / attempts[drawn]
    # A pooled point has several attempts a student, so only the students count as evidence.
    low, high = wilson(error * students[drawn], students[drawn])
    is_last = point == drawn.sum(axis=1)[kc] - 1
    curves = {
        "opportunity": _POINT_STARTS[point] + 1,
        "last_opportunity": _POINT_STARTS[point + 1],
        "students": students[drawn],
        "error": error,
        "low": low,
        "high": high,
        "fitted": fitted[drawn] / attempts[drawn],
        "first_error": first_errors[drawn] / attempts[drawn],
        "adjusted": (errors + errors_gone)[drawn] / students[kc, 0],
        "later_attempts": (attempts * ~drawn).sum(axis=1)[kc] * is_last,
    }
    rounded = {name: values.round(4) for name, values in curves.items()}
    return tags.names[kc].hstack(pl.DataFrame(rounded, nan_to_null=True))


@kernel
def _add_up(
    starts: Ints, kcs: Ints, correct: Bools, rates: Floats, state: Floats, sums: Floats
) -> None:
    """Add each attempt to its point of its KC's learning curve, in `sums`.

    sums: (KCs, points, 6).

    state: per KC, the student that it follows, their opportunity and point, whether they began
    wrong, P(known) and P(unknown).
    """
    for student in range(len(starts) - 1):
        for tag in range(starts[student], starts[student + 1]):
            kc, right = kcs[tag], 1.0 if correct[tag] else 0.0
            if state[kc, 0] != student:
                state[kc, 0], state[kc, 1], state[kc, 2], state[kc, 3] = student, 0, -1, 1 - right
                state[kc, 4], state[kc, 5] = rates[kc, 0], 1 - rates[kc, 0]
            opens = state[kc, 1] >= _POINT_STARTS[int(state[kc, 2]) + 1]
            state[kc, 1] += 1
            state[kc, 2] += opens
            point, before = int(state[kc, 2]), state[kc, 4]
            state[kc, 4], state[kc, 5] = update(
                before, state[kc, 5], right, rates[kc, 1], rates[kc, 2], rates[kc, 3], rates[kc, 4]
            )
            sums[kc, point, _STUDENTS] += opens
            sums[kc, point, _ATTEMPTS] += 1
            sums[kc, point, _ERRORS] += 1 - right
            sums[kc, point, _FIRST_ERRORS] += state[kc, 3]
            sums[kc, point, _KNOWN_BEFORE] += before
            sums[kc, point, _KNOWN_AFTER] += state[kc, 4]
