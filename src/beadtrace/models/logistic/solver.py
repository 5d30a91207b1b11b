"""Penalised logistic regression by Newton's method, with weights that may be held at 0 or above."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit
from threadpoolctl import threadpool_limits

from beadtrace.models.base import log_likelihood
from beadtrace.models.histories import Bools, Floats

Matrix = Any
"""A SciPy CSR array, or a NumPy array where there are only a few columns."""

MAX_STEPS = 200
TOLERANCE = 1e-7  # Of the fall in the objective that a further step promises.
_BLOCK = 2**16  # Rows.
_WIDE = 40  # Weights a row, beyond which a Hessian costs more to form than to apply.
_THREADED = 10_000  # Weights, beyond which BLAS starts threads that cost more than they save.


class Solution(NamedTuple):
    """A fitted regression's weights, with the logits, likelihood and Hessian at them."""

    weights: Floats
    logits: Floats
    log_likelihood: float  # Without the penalty.
    hessian: Matrix
    converged: bool


def solve(
    design: Matrix,
    correct: Bools,
    penalty: Floats,
    *,
    offset: Floats | float = 0.0,
    nonnegative: Bools | None = None,
    start: Floats | None = None,
    tolerance: float = TOLERANCE,
) -> Solution:
    """Fit a ridge-penalised logistic regression by Newton's method, and return a `Solution`.

    It maximises the log-likelihood minus sum(penalty * weights**2) / 2.
    design: (n_attempts, n_weights). penalty, all above 0, nonnegative and start: (n_weights,).
    nonnegative marks the weights to keep at 0 or above, and offset is added to the logits.
    The fit stops when a further step promises to lower the objective by less than `tolerance`.
    """
    weights = np.zeros(len(penalty)) if start is None else start
    is_wide = sparse.issparse(design) and design.nnz > _WIDE * len(correct)
    layout = (_Wide if is_wide else _Sparse if sparse.issparse(design) else _Dense)(design)
    logits = (np.zeros(len(correct)) if start is None else design @ start) + offset
    fit = log_likelihood(logits, correct)
    for _ in range(MAX_STEPS):
        p = expit(logits)
        gradient = design.T @ (p - correct) + penalty * weights
        hessian = layout.hessian(p * (1 - p), penalty)
        if nonnegative is None:
            step = _solve_linear(hessian, -gradient)
        else:
            step = _bounded_step(hessian, gradient, weights, nonnegative)
        decrement = -gradient @ step
        if decrement < tolerance + 1e-12 * abs(fit):
            return Solution(weights, logits, fit, hessian, converged=True)
        objective, shift = fit - penalty @ weights**2 / 2, design @ step
        for length in 0.5 ** np.arange(40):
            tried, tried_logits = weights + length * step, logits + length * shift
            fit = log_likelihood(tried_logits, correct)
            if fit - penalty @ tried**2 / 2 >= objective + 1e-4 * length * decrement:
                break
        weights, logits = tried, tried_logits
    return Solution(weights, logits, fit, hessian, converged=False)


class _Dense:
    """Computes the Hessian for a design that is a NumPy array."""

    def __init__(self, design: Matrix) -> None:
        self._transposed = np.ascontiguousarray(design.T)

    def hessian(self, variance: Floats, penalty: Floats) -> Matrix:
        return (self._transposed * variance) @ self._transposed.T + np.diag(penalty)


class _Sparse:
    """Computes a sparse design's Hessian, in blocks of rows that fit the processor's cache."""

    def __init__(self, design: Matrix) -> None:
        slices = [slice(at, at + _BLOCK) for at in range(0, design.shape[0], _BLOCK)]
        self._blocks = [(rows, block := design[rows], block.T.tocsr()) for rows in slices]

    def hessian(self, variance: Floats, penalty: Floats) -> Matrix:
        total = [sparse.diags_array(penalty, format="csr")]
        for rows, block, transposed in self._blocks:
            weighted = transposed.data * variance[rows].take(transposed.indices)
            scaled = sparse.csr_array(
                (weighted, transposed.indices, transposed.indptr), transposed.shape
            )
            total.append(scaled @ block)
            # Adding sums of like size keeps the work near linear where blocks share few weights.
            while len(total) > 1 and total[-2].nnz <= 2 * total[-1].nnz:
                total.append(total.pop() + total.pop())
        return sum(total[1:], total[0])


class _Wide:
    """Gives the Hessian as a linear operator, where rows have too many weights to form it."""

    def __init__(self, design: Matrix) -> None:
        self._design, self._squares = design, design * design

    def hessian(self, variance: Floats, penalty: Floats) -> Matrix:
        def times(vector: Floats) -> Floats:
            return np.asarray(self._design @ vector * variance @ self._design + penalty * vector)

        product = LinearOperator((len(penalty),) * 2, times, dtype=float)
        product.diagonal = lambda: variance @ self._squares + penalty
        return product


def _bounded_step(hessian: Matrix, gradient: Floats, weights: Floats, bounded: Bools) -> Floats:
    """Return a Newton step that keeps the `bounded` weights at 0 or above."""
    pinned = bounded & (weights <= 0) & (gradient > 0)
    while True:
        step = np.where(pinned, -weights, 0.0)
        step += _solve_linear(hessian, -(gradient + hessian @ step), ~pinned)
        crossing = bounded & (weights + step < 0)
        if not crossing.any():
            break
        pinned |= crossing
    if gradient @ step < 0:
        return step
    # Pinning several weights at once can point uphill; the scaled gradient never does.
    scaled = -gradient / hessian.diagonal()
    return np.asarray(np.where(bounded, np.maximum(scaled, -weights), scaled))


def _solve_linear(matrix: Matrix, target: Floats, free: Bools | None = None) -> Floats:
    """Solve matrix @ x = target for the unknowns that `free` marks, with the others held at 0.

    By default all are free. A sparse system is solved only roughly, by conjugate gradients.
    """
    system, is_dense = matrix, isinstance(matrix, np.ndarray)
    if free is not None and not free.all():
        target = target * free
        if is_dense:
            system = np.where(np.outer(free, free), matrix, np.eye(len(free)))
        else:
            system = LinearOperator(matrix.shape, lambda v: matrix @ v * free, dtype=float)
    if is_dense:
        return np.asarray(np.linalg.solve(system, target))
    # A rough step is enough: the next one mends it.
    scaling = sparse.diags_array(1 / matrix.diagonal())
    with threadpool_limits(1) if len(target) > _THREADED else nullcontext():
        solution: Floats = cg(system, target, rtol=1e-2, maxiter=1000, M=scaling)[0]
    return solution
