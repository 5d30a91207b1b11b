import numpy as np
import pytest
from numba import njit

from beadtrace.models.dkt.matrices import add_product


@njit
def compiled_product(out, a, b):
    add_product(out, a, b)


@pytest.mark.parametrize("columns", [16, 32, 48, 80])
def test_a_product_is_added_once_to_every_column(columns):
    rng = np.random.default_rng(columns)
    shapes = (12, columns), (13, 9), (7, columns)
    start, a, b = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    out = start.copy()
    compiled_product(out[:8], a, b)
    np.testing.assert_allclose(out[:8], start[:8] + a[:8, :7] @ b, atol=1e-5)
    np.testing.assert_array_equal(out[8:], start[8:])
