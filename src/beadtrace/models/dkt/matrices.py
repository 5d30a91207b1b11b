"""Arithmetic on small float32 matrices whose rows are a whole number of vectors.

BLAS spends longer setting up a product of this size than computing it.
"""

from math import prod
from typing import Any

import numpy as np

from beadtrace.compiled import helper, subroutine
from beadtrace.models.histories import Floats
from beadtrace.models.simd import FITS_A_REGISTER, WIDTH, load_at, store_at

TILE = 4
"""Rows of a product that are summed at once, in registers."""


def aligned_zeros(*shape: int) -> Floats:
    """Return a float32 array of zeros that starts on a cache line, for faster SIMD loads."""
    room = np.zeros(prod(shape) + WIDTH, np.float32)
    start = -room.ctypes.data // room.itemsize % WIDTH
    return room[start : start + prod(shape)].reshape(shape)


@subroutine
def add_product(out: Floats, a: Floats, b: Floats) -> None:
    """Add a @ b to `out`, whose rows must be a multiple of `TILE`.

    `a` may have more rows than `out` and more columns than `b` has rows. Those are not used.
    """
    for row in range(0, len(out), TILE):
        add_tile(out, a, b, row)


@helper
def add_tile(out: Floats, a: Floats, b: Floats, row: int) -> None:
    """Do the work of `add_product` for the four rows of `out` that start at `row`.

    A processor needs eight sums in progress to be kept busy. Where a vector fills only one
    register, two vectors of columns are summed at once. Elsewhere the compiler drops the second.
    """
    one, two, three, four = a[row], a[row + 1], a[row + 2], a[row + 3]
    for left in range(0, out.shape[1], WIDTH * (1 + FITS_A_REGISTER)):
        right = min(left + WIDTH, out.shape[1] - WIDTH) if FITS_A_REGISTER else left
        sums, more = _load_tile(out, row, left), _load_tile(out, row, right)
        for k in range(len(b)):
            factors = one[k], two[k], three[k], four[k]
            sums = _plus(sums, load_at(b, k, left), factors)
            more = _plus(more, load_at(b, k, right), factors)
        for i in range(TILE):
            store_at(out, row + i, left, sums[i])
            store_at(out, row + i, right, more[i])


@helper
def _load_tile(matrix: Floats, row: int, column: int) -> Any:
    """Load a vector from each of four consecutive rows of a matrix."""
    top = load_at(matrix, row, column), load_at(matrix, row + 1, column)
    return *top, load_at(matrix, row + 2, column), load_at(matrix, row + 3, column)


@helper
def _plus(s: Any, vector: Any, f: Any) -> Any:
    """Return four vectors of sums `s`, each plus `vector` times its own factor in `f`."""
    return s[0] + vector * f[0], s[1] + vector * f[1], s[2] + vector * f[2], s[3] + vector * f[3]


@helper
def add_row(source: Floats, row: int, factor: Any, out: Floats, to: int) -> None:
    """Add a multiple of one matrix's row to a row of another."""
    for column in range(0, out.shape[1], WIDTH):
        store_at(out, to, column, load_at(out, to, column) + load_at(source, row, column) * factor)


@helper
def copy_row(source: Floats, row: int, out: Floats, to: int) -> None:
    """Copy one matrix's row to a row of another."""
    for column in range(0, out.shape[1], WIDTH):
        store_at(out, to, column, load_at(source, row, column))


@helper
def clear(matrix: Floats, rows: int) -> None:
    """Set a matrix's first rows to zero."""
    for row in range(rows):
        for column in range(0, matrix.shape[1], WIDTH):
            store_at(matrix, row, column, 0)


@helper
def transpose(source: Floats, out: Floats) -> None:
    """Fill `out` with the transpose of the first rows of `source`, as many as `out` has columns."""
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] = source[column, row]
