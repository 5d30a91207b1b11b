"""95% intervals. Those on scores resample students, whose attempts are not independent.

A seed of None draws nothing, and gives the normal interval of the same standard error.
"""

from typing import Any, NamedTuple

import numpy as np

from beadtrace.evaluation.metrics import has_both_outcomes, placements
from beadtrace.models.histories import Bools, Floats, Ints

Z = 1.959963984540054
RESAMPLES = 2000
# Beyond this many students the bootstrap distribution is normal, and is computed, not drawn.
MOST_STUDENTS_DRAWN = 400


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    se: float


class Gap(NamedTuple):
    first_auc: float
    second_auc: float
    value: float  # first_auc - second_auc
    low: float
    high: float
    se: float


UNDEFINED = Estimate(np.nan, np.nan, np.nan, np.nan)


def wilson(successes: Any, trials: Any) -> tuple[Any, Any]:
    """Wilson's score interval for a proportion, on numbers or arrays. No trials give (0, 1)."""
    failures = trials - successes
    reach = Z * np.sqrt(successes * failures / np.maximum(trials, 1) + Z**2 / 4)
    centre, total = successes + Z**2 / 2, trials + Z**2
    # Rounding must not move an end that is exactly 0 or 1.
    low = (centre - reach) / total * (successes > 0)
    return low, 1 - (1 - (centre + reach) / total) * (failures > 0)


def mean_interval(values: Floats, students: Ints, seed: int | None = 0) -> Estimate:
    """The mean over rows, with a student-level bootstrap interval."""
    mean = float(values.mean())
    totals = np.bincount(students, values - mean).astype(float)
    return _bootstrap(mean, totals[:, None], np.bincount(students)[:, None], seed)


def auc_interval(
    correct: Bools, p_correct: Floats, students: Ints, seed: int | None = 0
) -> Estimate:
    if not has_both_outcomes(correct):
        return UNDEFINED
    return _placed_interval(placements(correct, p_correct), correct, students, seed)


def auc_gap(correct: Bools, first: Floats, second: Floats, students: Ints, seed: int = 0) -> Gap:
    """The first model's AUC minus the second's, with a paired student-level bootstrap interval."""
    if not has_both_outcomes(correct):
        return Gap(np.nan, np.nan, *UNDEFINED)
    placed = placements(correct, first), placements(correct, second)
    # Each outcome's rows average to the AUC, so all rows do.
    first_auc, second_auc = (float(each.mean()) for each in placed)
    return Gap(
        first_auc, second_auc, *_placed_interval(placed[0] - placed[1], correct, students, seed)
    )


def _placed_interval(placed: Floats, correct: Bools, students: Ints, seed: int | None) -> Estimate:
    """Resample each student's summed placements in place of ranking every resample anew.

    To first order a resample moves the AUC by its shift in the right answers' mean placement
    plus its shift in the wrong answers' (Obuchowski, 1997).
    """
    value = float(placed.mean())
    cells = 2 * students.astype(np.intp) + correct
    size = 2 * (int(students.max()) + 1)
    counts = np.bincount(cells, minlength=size).reshape(-1, 2)
    totals = np.bincount(cells, placed, minlength=size).reshape(-1, 2) - value * counts
    return _bootstrap(value, totals, counts, seed)


def _bootstrap(value: float, totals: Floats, counts: Ints, seed: int | None) -> Estimate:
    """The spread of value + the sum over parts of (resampled totals / resampled counts).

    totals, counts: (students, parts); each part's totals sum to zero.
    """
    present = counts.any(axis=1)
    totals, counts = totals[present], counts[present]
    students = len(counts)
    if students < 2:
        return UNDEFINED._replace(value=value)
    if seed is None or students > MOST_STUDENTS_DRAWN:
        se = float(np.sqrt(np.square((totals / counts.sum(axis=0)).sum(axis=1)).sum()))
        return Estimate(value, value - Z * se, value + Z * se, se)
    drawn = np.random.default_rng(seed).integers(students, size=(students, RESAMPLES))
    drawn_totals, drawn_counts = (
        np.stack([part[drawn].sum(axis=0) for part in table.T]) for table in (totals, counts)
    )
    defined = drawn_counts.all(axis=0)
    shifts = (drawn_totals[:, defined] / drawn_counts[:, defined]).sum(axis=0)
    low, high = value + np.quantile(shifts, [0.025, 0.975])
    return Estimate(value, float(low), float(high), float(shifts.std()))
