"""One-sided p-values."""

from scipy.special import bdtrc, ndtr

from beadtrace.evaluation.intervals import Estimate


def p_above(estimate: Estimate, null: float) -> float:
    """Against a true value of `null` or less."""
    return float(ndtr((null - estimate.value) / max(estimate.se, 1e-12)))


def p_below(estimate: Estimate, null: float) -> float:
    return float(ndtr((estimate.value - null) / max(estimate.se, 1e-12)))


def p_of_at_least(hits: int, trials: int, chance: float) -> float:
    """Of this many hits or more in independent trials."""
    return float(bdtrc(int(hits) - 1, int(trials), chance))
