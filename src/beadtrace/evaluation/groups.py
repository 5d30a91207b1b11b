"""Intervals for separate groups of students, and for the difference of two such groups."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from beadtrace.evaluation.intervals import Z, wilson
from beadtrace.models.histories import Floats, Ints


class Interval(NamedTuple):
    """An estimate with the ends of its interval. Each field is a number or an array."""

    value: Any
    low: Any
    high: Any


def independent_difference(first: Interval, second: Interval) -> Interval:
    """Return `first` minus `second` as a 95% `Interval`, for two independent estimates.

    This is Zou and Donner's (2008) recovery of variances. On Wilson's intervals it gives
    Newcombe's (1998).
    """
    value = first.value - second.value
    down = np.hypot(first.value - first.low, second.high - second.value)
    up = np.hypot(first.high - first.value, second.value - second.low)
    return Interval(value, value - down, value + up)


def p_value(difference: Interval) -> Any:
    """Return the two-sided p-value that a difference is zero, from its 95% interval."""
    towards_zero = np.where(difference.value > 0, difference.low, difference.high)
    with np.errstate(invalid="ignore", divide="ignore"):
        z = Z * np.abs(difference.value / (difference.value - towards_zero))
    return np.where(difference.value == 0, 1.0, 2 * ndtr(-z))


def p_of_reshuffling(values: Floats, group: Ints, groups: int) -> Any:
    """Test whether each group's mean differs from that of a random set of as many students.

    `values` and `group` have an entry for each student. Returns a two-sided permutation p-value for
    each group, without drawing any: it is hypergeometric for booleans, and a normal approximation
    for numbers. It holds far out in the tails, where a small group's own spread is no guide.
    """
    from scipy.stats import hypergeom  # Slow to import.

    size, total = np.bincount(group, None, groups), np.bincount(group, values, groups)
    everyone = len(values)
    if everyone < 2:
        return np.ones(groups)
    if values.dtype == bool:
        drawn = everyone, values.sum(), size
        nearer_tail = np.minimum(hypergeom.cdf(total, *drawn), hypergeom.sf(total - 1, *drawn))
        return np.minimum(1, 2 * nearer_tail)
    spread = np.sqrt(values.var(ddof=1) * size * (1 - size / everyone))
    z = np.divide(total - size * values.mean(), spread, out=np.zeros(groups), where=spread > 0)
    return 2 * ndtr(-np.abs(z))


def each_and_the_rest(values: Floats, group: Ints, groups: int) -> tuple[Ints, Interval, Interval]:
    """Return the groups' sizes, an `Interval` of their means, and one of the means outside them.

    Each holds arrays with an entry for each group. `values` has one value a student. Booleans get
    Wilson's 95% interval, and numbers a t interval.
    """
    numbers = values.astype(float)
    own = np.array([np.bincount(group, numbers**power, groups) for power in range(3)], float)
    sides = []
    with np.errstate(invalid="ignore", divide="ignore"):
        for size, total, squares in (own, own.sum(axis=1, keepdims=True) - own):
            mean = total / size
            if values.dtype == bool:
                sides.append(Interval(mean, *wilson(total, size)))
            else:
                variance = np.maximum(squares - total * mean, 0) / (size - 1)
                half_width = stdtrit(size - 1, 0.975) * np.sqrt(variance / size)
                sides.append(Interval(mean, mean - half_width, mean + half_width))
    return own[0].astype(np.int64), sides[0], sides[1]


def q_values(p_values: Any, tests: int = 0) -> Any:
    """Adjust p-values for multiple testing by the Benjamini-Hochberg procedure.

    tests: how many were made, if more. Those whose p-values are not given count as p = 1.
    """
    # scipy.stats has this too, but importing it takes a quarter of a small audit's time.
    falling, count = np.argsort(p_values)[::-1], len(p_values)
    scaled = np.take(p_values, falling) * max(tests, count) / np.arange(count, 0, -1)
    return np.minimum.accumulate(scaled).clip(max=1)[np.argsort(falling)]
