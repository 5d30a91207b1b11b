"""The difference between two arms of a trial, adjusted for covariates and allowing for classes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import orth
from scipy.optimize import brentq
from scipy.special import chdtrc, ndtr, ndtri, stdtr, stdtrit

from beadtrace.models.histories import Bools, Floats, Ints

_ROUNDING = 1e-9  # Anything smaller is taken for rounding error.
_Test = tuple[float, float, float]  # The ends of an interval, and the two-sided p-value.


class Difference(NamedTuple):
    """An estimate of the treatment's effect. A figure that the data cannot give is NaN.

    A unit is what varies independently: a class, or else a student. An interval needs two units in
    each arm.
    """

    control: float  # Each arm's mean, unadjusted.
    treatment: float
    difference: float  # Treatment minus control, adjusted for any covariates.
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan
    se: float = math.nan
    sd: float = math.nan  # The standard deviation among the students of one arm.
    lee_low: float = math.nan  # Bounds on the unadjusted effect, allowing for the missing values.
    lee_high: float = math.nan
    degrees: float = math.nan  # The degrees of freedom of `se`.
    weight: float = 0  # The estimate's precision, if the values had a variance of 1.
    units: Any = ()  # Each unit's label.
    influence: Any = ()  # Each unit's influence value. Their squares add up to the variance.
    scale: Any = ()  # Each influence value's expected size, if the values had a variance of 1.
    heterogeneity_p: float = math.nan  # For a pooled estimate, the p-value of Cochran's Q.


def difference(
    values: ArrayLike,
    treated: ArrayLike,
    classes: ArrayLike | None = None,
    level: float = 0.95,
    covariates: ArrayLike | None = None,
) -> Difference:
    """Estimate a treatment's effect by least squares, with a robust standard error.

    values: one number for each student. Students with NaN are left out.
    treated: whether each student is in the treatment arm.
    classes: each student's class, where classmates are not independent.
    level: the coverage of the interval.
    covariates: (students, covariates). A student with NaN stays in, by a missing-value indicator.

    Returns a `Difference`, treatment minus control, with a t interval. Unadjusted values that are
    all 0 or 1 get a score interval instead, which holds where events are rare or absent. The
    interval is NaN if an arm has fewer than two students, or classes where those are given.
    """
    known = ~np.isnan(np.asarray(values, float))
    y, arm = np.asarray(values, float)[known], np.asarray(treated, bool)[known]
    labels = np.flatnonzero(known) if classes is None else np.asarray(classes)[known]
    units, unit = np.unique(labels, return_inverse=True)
    control, treatment = (float(y[a].mean()) if a.any() else math.nan for a in (~arm, arm))
    if min(np.count_nonzero(np.bincount(unit[a])) for a in (~arm, arm)) < 2:
        return Difference(control, treatment, treatment - control)

    # The effect is the slope on the part of the treatment that the covariates do not explain.
    given = np.empty((len(y), 0)) if covariates is None else np.asarray(covariates, float)[known]
    others = _covariate_basis(given)
    contrast = arm - others @ (others.T @ arm)
    weight = float(contrast @ contrast)
    if weight < _ROUNDING or len(y) <= others.shape[1] + 1:
        return Difference(control, treatment, math.nan)
    basis = np.column_stack([others, contrast / math.sqrt(weight)])
    residuals = _without_rounding(y - basis @ (basis.T @ y), y)
    is_adjusted, weights = others.shape[1] > 1, contrast / weight
    change = float(_without_rounding(weights @ y if is_adjusted else treatment - control, y))
    influence, scale, degrees = _cr2(basis, weights, residuals, unit)
    se = float(np.linalg.norm(influence))
    interval = _t_interval(change, se, degrees, level)
    if np.isin(y, (0, 1)).all() and (se == 0 or not is_adjusted):
        z, sizes = float(ndtri((1 + level) / 2)), np.bincount(arm).astype(float)
        if len(units) < len(y) and se > _ROUNDING:
            # Classes make each student count for less, by as much as they widen the t interval.
            independent = _cr2(basis, weights, residuals, np.arange(len(y)))[0]
            sizes *= (z * np.linalg.norm(independent) / (interval[1] - change)) ** 2
        interval = _score_interval(control, treatment, sizes, z)
    sd = float(np.std(y - np.where(arm, treatment, control), ddof=2))
    bounds = _lee_bounds(y, arm, np.bincount(np.asarray(treated, bool)))
    found = Difference(control, treatment, change, *interval, se, sd, *bounds, degrees)
    return found._replace(weight=weight, units=units, influence=influence, scale=scale)


def pooled(parts: Sequence[Difference]) -> Difference:
    """Average the effects of one treatment in several workspaces.

    parts: estimates that have a standard error, and that label the same unit alike.

    Returns a `Difference`: the mean under the weights that a regression with an intercept for each
    workspace would give, and the p-value of Cochran's test of heterogeneity. The standard error
    allows for students and classes that are in several workspaces.
    """
    shares = np.array([part.weight for part in parts]) / sum(part.weight for part in parts)
    mean = Difference(*shares @ np.array([part[: part._fields.index("degrees")] for part in parts]))
    unit = np.unique(np.concatenate([part.units for part in parts]), return_inverse=True)[1]
    share = np.repeat(shares, [len(part.units) for part in parts])
    each_unit = np.concatenate([(part.influence, part.scale) for part in parts], axis=1)
    influence, scale = (np.bincount(unit, share * values) for values in each_unit)
    se = float(np.linalg.norm(influence))
    # Degrees of freedom add up only as far as the workspaces have different units, of equal weight.
    overall, *apart = (np.sum(s**2) ** 2 / np.sum(s**4) for s in (scale, *(p.scale for p in parts)))
    degrees = sum(part.degrees for part in parts) * overall / sum(apart)
    # Where nobody differs from their arm, as when nobody fails, the parts' own intervals stand.
    low, high, p_value = _t_interval(mean.difference, se, degrees, 0.95) if se else mean[3:6]
    found = mean._replace(low=low, high=high, p_value=min(p_value, 1), se=se, degrees=degrees)
    if len(varying := [(part.difference, part.se**-2) for part in parts if part.se > 0]) < 2:
        return found
    effects, precisions = np.transpose(varying)
    q = precisions @ (effects - np.average(effects, weights=precisions)) ** 2
    return found._replace(heterogeneity_p=float(chdtrc(len(varying) - 1, q)))


def ratio_values(costs: ArrayLike, successes: ArrayLike, treated: ArrayLike) -> Floats:
    """Linearise each arm's ratio of total cost to total successes into a value for each student.

    The values vary as that ratio does, to first order (the delta method). They are NaN in an arm
    with no success. The mean cost of those who succeed would flatter an arm whose slow students
    never do.
    """
    arm, cost, success = np.asarray(treated, int), np.asarray(costs), np.asarray(successes, float)
    with np.errstate(all="ignore"):
        size, spent, won = (np.bincount(arm, each)[arm] for each in (None, cost, success))
        return np.asarray(spent / won + (cost - spent / won * success) * size / won)


def _lee_bounds(values: Floats, arm: Bools, assigned: Ints) -> tuple[float, float]:
    """Return Lee's (2009) bounds on the effect among those who would have a value in either arm.

    The arm that kept more of its `assigned` students is trimmed to the other's share, of its
    highest values and then of its lowest. The student at the cut counts in part.
    """
    kept, means = assigned * (np.bincount(arm) / assigned).min(), []
    for own, size in zip((values[~arm], values[arm]), kept, strict=True):
        weights = (size - np.arange(len(own))).clip(0, 1) / size
        means.append([weights, weights[::-1]] @ np.sort(own))
    return tuple(means[1] - means[0][::-1])


def _covariate_basis(covariates: Floats) -> Floats:
    """Return an orthonormal basis for the intercept, covariates and missing-value indicators."""
    columns = np.column_stack([np.nan_to_num(covariates), np.isnan(covariates)])
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    standardised = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    return np.asarray(orth(np.column_stack([np.ones(len(columns)), standardised]), _ROUNDING))


def _without_rounding(figures: Any, values: Floats) -> Any:
    """Set to zero the figures that are only rounding error, relative to the size of `values`."""
    return np.where(np.abs(figures) < _ROUNDING * np.abs(values).max(), 0.0, figures)


def _cr2(basis: Floats, weights: Floats, residuals: Floats, unit: Ints) -> tuple[Any, Any, float]:
    """Compute the parts of a slope's cluster-robust standard error CR2 (Bell and McCaffrey, 2002).

    Returns each unit's influence value, their expected sizes, and the degrees of freedom. The
    standard error is the norm of the influence values. `basis` is orthonormal and spans the
    regression's columns, and the estimate is `weights` times the values. Where each unit is one
    student, CR2 is the standard error known as HC2.
    """

    def inflation(leverage: Floats) -> Floats:  # A residual with a leverage of 1 is always 0.
        return np.where(leverage < 1 - _ROUNDING, np.maximum(1 - leverage, _ROUNDING) ** -0.5, 0)

    adjusted = weights * inflation((basis**2).sum(axis=1))
    size, by_unit = np.bincount(unit)[unit], np.argsort(unit, kind="stable")
    for members in np.unique(size[size > 1]):  # Units of one size are worked on together.
        rows = by_unit[size[by_unit] == members].reshape(-1, members)
        axes, singular, _ = np.linalg.svd(basis[rows], full_matrices=False)
        along_axes = inflation(singular**2) * np.einsum("uia,ui->ua", axes, weights[rows])
        adjusted[rows] = np.einsum("uia,ua->ui", axes, along_axes)

    # Satterthwaite's rule on the matrix diag(own) - shared @ shared.T, which is never formed.
    own = np.bincount(unit, adjusted**2)
    shared = np.column_stack([np.bincount(unit, adjusted * column) for column in basis.T])
    overlap = (shared**2).sum(axis=1)
    trace_of_square = own @ own - 2 * own @ overlap + ((shared.T @ shared) ** 2).sum()
    degrees = (own - overlap).sum() ** 2 / trace_of_square
    return np.bincount(unit, adjusted * residuals), np.sqrt(own), degrees


def _t_interval(change: float, se: float, degrees: float, level: float) -> _Test:
    """Return the ends of Student's t interval for an estimate, and its two-sided p-value."""
    half_width = se * float(stdtrit(degrees, (1 + level) / 2))
    ratio = abs(change) / se if se > 0 else math.inf if change else 0.0
    return change - half_width, change + half_width, 2 * float(stdtr(degrees, -ratio))


def _score_interval(control: float, treatment: float, sizes: Floats, z: float) -> _Test:
    """Return (low, high, p-value) of Mee's (1984) score test for a difference of proportions."""
    seen, edge = np.array([control, treatment]), 1 - 1e-9

    def score(change: float) -> float:
        def slope(base: float) -> float:
            rates = np.array([base, base + change])
            return float(sizes @ ((seen - rates) / (rates * (1 - rates))))

        # The likeliest pair of rates that differ by `change`.
        least, most = max(0, -change) + 1e-12, min(1, 1 - change) - 1e-12
        at_an_end = most if slope(most) >= 0 else least
        base = brentq(slope, least, most) if slope(least) * slope(most) < 0 else at_an_end
        rates = np.array([base, base + change])
        return (treatment - control - change) / math.sqrt((rates * (1 - rates) / sizes).sum())

    low = brentq(lambda change: score(change) - z, -edge, edge) if score(-edge) > z else -1.0
    high = brentq(lambda change: score(change) + z, -edge, edge) if score(edge) < -z else 1.0
    return low, high, 2 * float(ndtr(-abs(score(0.0))))
