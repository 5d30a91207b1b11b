"""Small logistic regressions in which each student is scored without their own answers."""

import numpy as np

from beadtrace.compiled import helper, kernel
from beadtrace.models.histories import Bools, Floats, Ints

_MOST_STEPS = 25
_CONVERGED = 0.05  # Twice the log-likelihood that Newton's step still expects to gain.
_LONGEST_STEP = 1.5


def held_out_logits(
    features: Floats,
    offset: Floats,
    correct: Bools,
    student: Ints,
    groups: Ints,
    prior: Floats,
) -> Floats:
    """Fit each group of rows its own weights, and predict each student from the others.

    features: (rows, weights). Rows lie student by student. prior: (2, weights), the means and
    precisions. A student is left out by one Newton step from the fit to everyone.
    """
    order = np.argsort(groups.astype(np.min_scalar_type(groups.max(initial=0))), kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(groups)))
    logits, width = np.empty(len(order)), features.shape[1]
    # One allocation here spares the kernel NumPy's allocators, which are slow to compile.
    systems, weights = np.empty((2, width, width + 1)), np.empty(width)
    _fit(features, offset, correct, student, order, starts, prior, systems, weights, logits)
    return logits


@kernel
def _fit(
    features: Floats,
    offset: Floats,
    correct: Bools,
    student: Ints,
    order: Ints,
    starts: Ints,
    prior: Floats,
    systems: Floats,
    weights: Floats,
    logits: Floats,
) -> None:
    """A system holds a Hessian's upper triangle, with the gradient as its last column."""
    whole, own, width = systems[0], systems[1], len(weights)
    for group in range(len(starts) - 1):
        rows = order[starts[group] : starts[group + 1]]
        for i in range(width):
            weights[i] = prior[0, i]
        for attempt in range(_MOST_STEPS):
            for i in range(width):
                for j in range(width):
                    whole[i, j] = prior[1, i] * (i == j)
                whole[i, width] = prior[1, i] * (prior[0, i] - weights[i])
            _add_rows(features, offset, correct, rows, weights, 1.0, whole)
            _copy(whole, own)
            solve_in_place(own)
            expected, longest = 0.0, _LONGEST_STEP
            for i in range(width):
                expected += own[i, width] * whole[i, width]
                longest = max(longest, abs(own[i, width]))
            if expected < _CONVERGED or attempt == _MOST_STEPS - 1:
                break
            for i in range(width):
                weights[i] += own[i, width] * _LONGEST_STEP / longest

        first = 0
        while first < len(rows):
            end = first + 1
            while end < len(rows) and student[rows[end]] == student[rows[first]]:
                end += 1
            _copy(whole, own)
            _add_rows(features, offset, correct, rows[first:end], weights, -1.0, own)
            solve_in_place(own)
            for row in rows[first:end]:
                logits[row] = offset[row]
                for i in range(width):
                    logits[row] += features[row, i] * (weights[i] + own[i, width])
            first = end


@helper
def _add_rows(
    features: Floats,
    offset: Floats,
    correct: Bools,
    rows: Ints,
    weights: Floats,
    sign: float,
    system: Floats,
) -> None:
    width = len(weights)
    for row in rows:
        logit = offset[row]
        for i in range(width):
            logit += features[row, i] * weights[i]
        chance = 1 / (1 + np.exp(-logit))
        surprise, variance = sign * (correct[row] - chance), sign * chance * (1 - chance)
        for i in range(width):
            scaled = variance * features[row, i]
            for j in range(i, width):
                system[i, j] += scaled * features[row, j]
            system[i, width] += surprise * features[row, i]


@helper
def _copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        for j in range(len(source) + 1):
            target[i, j] = source[i, j]


@helper
def solve_in_place(system: Floats) -> None:
    """Gaussian elimination in place. The solution replaces the last column."""
    width = len(system)
    for i in range(width):
        for j in range(i + 1, width):
            ratio = system[i, j] / system[i, i]
            for k in range(j, width + 1):
                system[j, k] -= ratio * system[i, k]
    for i in range(width - 1, -1, -1):
        for j in range(i + 1, width):
            system[i, width] -= system[i, j] * system[j, width]
        system[i, width] /= system[i, i]
