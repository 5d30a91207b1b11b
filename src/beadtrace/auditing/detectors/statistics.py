"""The small pieces of statistics that several checks share."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from beadtrace.evaluation.intervals import Z
from beadtrace.models.histories import Floats, Ints

FOLDS = 5


class Effect(NamedTuple):
    """An estimate with a normal error."""

    value: float
    se: float

    @property
    def low(self) -> float:
        return self.value - Z * self.se

    @property
    def high(self) -> float:
        return self.value + Z * self.se

    def p_above(self, null: float) -> float:
        """The p-value against a true effect of `null` or less."""
        return float(ndtr((null - self.value) / max(self.se, 1e-12)))

    def p_below(self, null: float) -> float:
        return Effect(-self.value, self.se).p_above(-null)


def proportion(hits: float, trials: float) -> Effect:
    """The error is Agresti and Coull's, which does not vanish at 0 and 1."""
    centre = (hits + 2) / (trials + 4)
    return Effect(hits / max(trials, 1), np.sqrt(centre * (1 - centre) / (trials + 4)))


def student_mean(values: Any, students: Ints) -> Effect:
    """The mean over attempts, with an error that treats each student as one observation."""
    mean = values.mean()
    return Effect(mean, float(np.linalg.norm(np.bincount(students, values - mean))) / len(values))


def log_odds(hits: Any, trials: Any) -> Any:
    """Finite even where every trial, or none, is a hit."""
    return np.log((hits + 0.5) / (trials - hits + 0.5))


def from_other_students(groups: Ints, students: Ints, values: Floats, weights: Floats) -> Floats:
    """Each row's group effect, sum(values) / (sum(weights) + 1), over other folds of students."""
    cell = groups * FOLDS + students % FOLDS

    def elsewhere(terms: Floats) -> Floats:
        sums = np.bincount(cell, terms, (groups.max() + 1) * FOLDS).reshape(-1, FOLDS)
        return np.ravel(sums.sum(axis=1, keepdims=True) - sums)

    return (elsewhere(values) / (elsewhere(weights) + 1)).take(cell)
