import numpy as np
import pytest
from scipy import stats

from beadtrace.evaluation.groups import Interval, each_and_the_rest, independent_difference, p_value


def test_two_proportions_give_newcombe_s_published_interval():
    # Newcombe (1998), table II, method 10: 56/70 - 48/80.
    values = np.repeat([True, False, True, False], [56, 14, 48, 32])
    sizes, own, rest = each_and_the_rest(values, np.repeat([0, 1], [70, 80]), 2)
    apart = independent_difference(own, rest)
    assert sizes.tolist() == [70, 80]
    assert np.array(apart)[:, 0] == pytest.approx([0.2, 0.0524, 0.3339], abs=5e-5)


def test_means_match_scipy_s_t_intervals():
    rng = np.random.default_rng(0)
    values, group = rng.gamma(2, size=60), rng.integers(3, size=60)
    _, own, rest = each_and_the_rest(values, group, 4)
    for side, chosen in ((own, group == 1), (rest, group != 1)):
        expected = stats.ttest_1samp(values[chosen], 0).confidence_interval()
        assert (side.low[1], side.high[1]) == pytest.approx(expected)
    assert np.isnan(own.value[3])


def test_the_p_value_agrees_with_the_interval():
    found = p_value(Interval(*np.array([[1, 0, 3], [-1, -9, 0], [0, 0, 0], [1, -1, 1.5]]).T))
    assert found[:3] == pytest.approx([0.05, 0.05, 1]) and found[3] > 0.05
