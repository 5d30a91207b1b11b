"""95% intervals. Those on scores resample students, whose attempts are not independent.

A seed of None draws nothing, and gives the normal interval of the same standard error.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from beadtrace.arrays import renumbered
from beadtrace.compiled import allocating_kernel
from beadtrace.evaluation.metrics import has_both_outcomes, placements
from beadtrace.models.histories import Bools, Floats, Ints

FEWEST_STUDENTS = 10
"""Below this many, an interval that resamples students is itself too rough to trust."""

SIGNIFICANCE = 0.05
"""The level of every test, and the false discovery rate where there are many."""

STRICT_SIGNIFICANCE = 0.01
"""The level of a test whose false alarm would be costly."""

Z = 1.959963984540054
RESAMPLES = 2000
# Beyond this many students the bootstrap distribution is normal, and is computed, not drawn.
MOST_STUDENTS_DRAWN = 400
_MOST_DRAWS_HELD = 2**21


class Estimate(NamedTuple):
    """A value with its 95% interval and its standard error."""

    value: float
    low: float
    high: float
    se: float


UNDEFINED = Estimate(np.nan, np.nan, np.nan, np.nan)


def wilson(successes: Any, trials: Any) -> tuple[Any, Any]:
    """Return Wilson's 95% score interval for a proportion as (low, high), on numbers or arrays.

    With no trials it is (0, 1).
    """
    failures = trials - successes
    half_width = Z * np.sqrt(successes * failures / np.maximum(trials, 1) + Z**2 / 4)
    centre, total = successes + Z**2 / 2, trials + Z**2
    # Rounding must not move an end that is exactly 0 or 1.
    low = (centre - half_width) / total * (successes > 0)
    return low, 1 - (1 - (centre + half_width) / total) * (failures > 0)


def bootstrap(statistic: Callable[[Floats], Floats], students: int, seed: int = 0) -> Estimate:
    """Compute a statistic, with its 95% percentile interval from resampling students.

    statistic: takes how often each student is drawn, as (resamples, students), and returns its
        value in each resample. A ratio is `lambda drawn: (drawn @ tops) / (drawn @ bottoms)`. NaN
        is left out.

    Returns an `Estimate`. With fewer than two students, its interval and standard error are NaN.
    """
    rng, at_once = np.random.default_rng(seed), max(_MOST_DRAWS_HELD // students, 1)
    blocks = []
    with np.errstate(invalid="ignore", divide="ignore"):
        value = float(statistic(np.ones((1, students)))[0])
        for done in range(0, RESAMPLES, at_once):
            drawn = rng.integers(students, size=(min(at_once, RESAMPLES - done), students))
            drawn += students * np.arange(len(drawn))[:, None]
            counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
            blocks.append(statistic(counts.astype(float)))
    resampled = np.concatenate(blocks)
    resampled = resampled[np.isfinite(resampled)]
    if students < 2 or not len(resampled):
        return UNDEFINED._replace(value=value)
    low, high = np.quantile(resampled, [0.025, 0.975])
    return Estimate(value, float(low), float(high), float(resampled.std()))


def clustered_se(influence: Any, students: Ints) -> float:
    """Return the standard error of a sum over rows, where only students are independent.

    influence: how far each row moves the estimate. For a mean, (values - mean) / len(values).
    """
    return float(np.linalg.norm(np.bincount(students, influence)))


def mean_interval(values: Floats, students: Ints, seed: int | None = 0) -> Estimate:
    """Return the mean over rows as an `Estimate`, with a 95% interval from resampling students.

    With over 400 students, or a seed of None, the interval is the normal one with a standard error
    clustered by student. With one student it is NaN.
    """
    mean, students = float(values.mean()), renumbered(students)
    count = int(students.max()) + 1
    if count < 2:
        return UNDEFINED._replace(value=mean)
    if seed is None or count > MOST_STUDENTS_DRAWN:
        return normal(mean, clustered_se(values - mean, students) / len(values))
    totals, rows = np.bincount(students, values - mean), np.bincount(students)

    def resampled(drawn: Floats) -> Floats:  # Not `@`, whose rounding depends on the threads.
        return np.asarray(mean + (drawn * totals).sum(axis=1) / (drawn * rows).sum(axis=1))

    return bootstrap(resampled, count, seed)._replace(value=mean)


def share_interval(flags: Bools, students: Ints, seed: int | None = 0) -> Estimate:
    """Return the share of true flags as an `Estimate`, where each student gives many flags.

    The 95% interval is that of `mean_interval`, widened to cover Wilson's. With one student it is
    from 0 to 1.
    """
    estimate = mean_interval(flags.astype(float), students, seed)
    if np.isnan(estimate.se):
        return estimate._replace(low=0.0, high=1.0)
    # Resampling finds no spread in what never or always happened; counting does.
    low, high = wilson(int(flags.sum()), len(flags))
    return estimate._replace(
        low=max(min(float(low), estimate.low), 0.0), high=min(max(float(high), estimate.high), 1.0)
    )


def normal(value: float, se: float) -> Estimate:
    """Return an `Estimate` of `value`, whose 95% interval is 1.96 standard errors either side."""
    return Estimate(value, value - Z * se, value + Z * se, se)


def auc_interval(
    correct: Bools, p_correct: Floats, students: Ints, seed: int | None, minus: Floats | None = None
) -> Estimate:
    """Return the AUC of some predictions as an `Estimate`, with a 95% interval over students.

    minus: another model's predictions of the same answers. If given, the result is the first AUC
        minus that model's, with a paired interval.

    Every field is NaN if only one outcome occurs, and the interval is NaN with one student.
    """
    if not has_both_outcomes(correct):
        return UNDEFINED
    signed_models = [(1, p_correct)] if minus is None else [(1, p_correct), (-1, minus)]
    placed: Any = sum(sign * placements(correct, chances) for sign, chances in signed_models)
    value, students = float(placed.mean()), renumbered(students)
    count = int(students.max()) + 1
    if count < 2:
        return UNDEFINED._replace(value=value)
    cells = 2 * students + correct
    outcomes = np.bincount(cells, minlength=2 * count).reshape(count, 2)
    if seed is None or count > MOST_STUDENTS_DRAWN:
        # To first order a student moves the AUC by their influence on the right answers' mean
        # placement plus their influence on the wrong answers' (Obuchowski, 1997).
        wrongs, rights = outcomes.sum(axis=0)
        influence = (placed - value) / np.where(correct, rights, wrongs)
        return normal(value, clustered_se(influence, students))
    # With the pairs counted once for every two students, no resample needs ranking anew.
    wins = np.zeros((count, count))
    for sign, chances in signed_models:
        order = np.argsort(chances)
        _add_wins(chances[order].astype(np.float64), cells[order], sign / 2, wins)

    def resampled(drawn: Floats) -> Floats:
        won = ((drawn @ wins) * drawn).sum(axis=1)  # Sums of halves: exact on any thread count.
        return np.asarray(won / (drawn @ outcomes).prod(axis=1))

    return bootstrap(resampled, count, seed)._replace(value=value)


@allocating_kernel
def _add_wins(ranked: Floats, cells: Ints, half: float, wins: Floats) -> None:
    """Count into wins[i, j] the pairs in which student i's right answer outscores j's wrong one.

    A win adds twice `half`, and a tie adds `half`, which is negative to subtract a model.
    ranked: ascending scores. cells: 2 * student + outcome.
    """
    beaten, first = np.zeros(len(wins)), 0
    while first < len(ranked):
        end = first + 1
        while end < len(ranked) and ranked[end] == ranked[first]:
            end += 1
        for cell in cells[first:end]:
            beaten[cell // 2] += half * (1 - cell % 2)
        for cell in cells[first:end]:
            if cell % 2:
                row = wins[cell // 2]
                for other in range(len(row)):
                    row[other] += beaten[other]
        for cell in cells[first:end]:
            beaten[cell // 2] += half * (1 - cell % 2)
        first = end
