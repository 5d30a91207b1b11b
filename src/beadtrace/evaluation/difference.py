"""The difference between two arms, with intervals that respect classes."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri, stdtr, stdtrit


class Difference(NamedTuple):
    """The interval and the p-value are NaN where an arm has under two students or classes."""

    control: float
    treatment: float
    difference: float  # treatment - control
    low: float
    high: float
    p_value: float
    units: int  # Classes, or students where no classes are given.


class _Spread(NamedTuple):
    error: float
    degrees: float  # Of freedom.
    units: int


def difference(values: Any, treated: Any, classes: Any = None, level: float = 0.95) -> Difference:
    """Compare the mean of one value a student, leaving out NaN.

    Classes may be assigned whole or split between the arms. Values that are all 0 or 1 get a score
    interval, which holds where events are rare or absent; others get a t interval.
    """
    values, treated = np.asarray(values, float), np.asarray(treated, bool)
    known = ~np.isnan(values)
    labels = np.arange(len(values)) if classes is None else np.asarray(classes)
    values, arm = values[known], treated[known].astype(np.intp)
    sizes = np.bincount(arm, minlength=2).astype(float)
    control, treatment = (float(values[arm == a].mean()) if sizes[a] else math.nan for a in (0, 1))
    change = treatment - control
    error, degrees, units = _spread(values, arm, np.unique(labels[known], return_inverse=True)[1])
    reach = error * float(stdtrit(degrees, (1 + level) / 2))

    if math.isnan(error):
        low = high = p_value = math.nan
    elif np.isin(values, (0, 1)).all():
        z = float(ndtri((1 + level) / 2))
        if units < len(values) and error > 1e-12:
            # Classes make each student count for less, by as much as they widen the t interval.
            independent = _spread(values, arm, np.arange(len(values)))
            sizes = sizes * (z * independent.error / reach) ** 2
        low, high, p_value = _score_interval(control, treatment, sizes, z)
    else:
        low, high = change - reach, change + reach
        ratio = abs(change) / error if error > 0 else math.inf if change else 0.0
        p_value = 2 * float(stdtr(degrees, -ratio))
    return Difference(control, treatment, change, low, high, p_value, units)


def ratio_values(costs: Any, successes: Any) -> Any:
    """A value a student whose mean is total cost over total successes; NaN if there are none.

    They spread as that ratio does, to first order. Averaging the cost of those who succeed would
    flatter an arm whose slow students never do.
    """
    costs, successes = np.asarray(costs, float), np.asarray(successes, float)
    if not successes.any():
        return np.full(len(costs), np.nan)
    ratio = costs.sum() / successes.sum()
    return ratio + (costs - ratio * successes) / successes.mean()


def _spread(values: Any, arm: Any, unit: Any) -> _Spread:
    """Bell and McCaffrey's (2002) CR2 standard error and its degrees of freedom."""
    units = int(unit.max(initial=-1)) + 1
    counts, totals = (
        np.bincount(2 * unit + arm, weights, 2 * units).reshape(units, 2)
        for weights in (None, values)
    )
    if (np.count_nonzero(counts, axis=0) < 2).any():
        return _Spread(math.nan, math.nan, units)
    sizes = counts.sum(axis=0)
    weight = 1 / (sizes * np.sqrt(1 - counts / sizes))
    residual = weight * (totals - counts * totals.sum(axis=0) / sizes)
    error = float(np.linalg.norm(residual[:, 1] - residual[:, 0]))

    # Satterthwaite's rule on the matrix diag(own) - shared @ shared.T, which is never formed.
    own, shared = (weight**2 * counts).sum(axis=1), weight * counts / np.sqrt(sizes)
    overlap = (shared**2).sum(axis=1)
    trace_of_square = own @ own - 2 * own @ overlap + ((shared.T @ shared) ** 2).sum()
    return _Spread(error, float((own - overlap).sum() ** 2 / trace_of_square), units)


def _score_interval(
    control: float, treatment: float, sizes: Any, z: float
) -> tuple[float, float, float]:
    """Mee's (1984) interval for two proportions, and the pooled z test that it inverts."""
    seen, edge = np.array([control, treatment]), 1 - 1e-9

    def score(change: float) -> float:
        def slope(base: float) -> float:
            rates = np.array([base, base + change])
            return float(sizes @ ((seen - rates) / (rates * (1 - rates))))

        # The likeliest pair of rates that differ by `change`.
        least, most = max(0, -change) + 1e-12, min(1, 1 - change) - 1e-12
        if slope(least) * slope(most) < 0:
            base = brentq(slope, least, most)
        else:
            base = most if slope(most) >= 0 else least
        rates = np.array([base, base + change])
        return (treatment - control - change) / math.sqrt((rates * (1 - rates) / sizes).sum())

    low = brentq(lambda change: score(change) - z, -edge, edge) if score(-edge) > z else -1.0
    high = brentq(lambda change: score(change) + z, -edge, edge) if score(edge) < -z else 1.0
    return low, high, 2 * float(ndtr(-abs(score(0.0))))
