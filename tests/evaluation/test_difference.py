import numpy as np
import pytest
from scipy import linalg, stats

from beadtrace.evaluation.difference import difference


def by_matrices(values, treated, classes):
    """CR2 and its degrees of freedom as the textbook writes them."""
    x = np.column_stack([np.ones(len(values)), treated])
    estimator = np.linalg.pinv(x)
    leftover = np.eye(len(values)) - x @ estimator
    parts = []
    for label in np.unique(classes):
        rows = classes == label
        adjust = linalg.inv(linalg.sqrtm(leftover[np.ix_(rows, rows)]))
        parts.append(leftover[:, rows] @ adjust @ estimator[1, rows])
    parts = np.array(parts)
    spectrum = np.linalg.eigvalsh(parts @ parts.T)
    return np.linalg.norm(parts @ values), spectrum.sum() ** 2 / (spectrum**2).sum()


@pytest.mark.parametrize("whole_classes", [True, False])
def test_the_interval_is_the_cr2_interval(whole_classes):
    rng = np.random.default_rng(0)
    classes = rng.integers(7, size=60)
    treated = classes < 3 if whole_classes else rng.random(60) < 0.4
    values = rng.normal(size=60) + rng.normal(size=7)[classes]
    error, degrees = by_matrices(values, treated, classes)
    found = difference(values, treated, classes)
    assert found.high - found.difference == pytest.approx(error * stats.t.ppf(0.975, degrees))
    assert found.p_value == pytest.approx(2 * stats.t.sf(abs(found.difference) / error, degrees))


def rates(wins, sizes):
    values = np.concatenate([np.arange(size) < won for won, size in zip(wins, sizes, strict=True)])
    return difference(values, np.repeat([False, True], sizes))


@pytest.mark.parametrize(
    ("wins", "sizes", "interval"),
    [  # Newcombe (1998), table II, Mee's method.
        ((48, 56), (80, 70), (0.0533, 0.3377)),
        ((3, 9), (10, 10), (0.1821, 0.8370)),
        ((0, 0), (20, 10), (-0.1611, 0.2775)),
    ],
)
def test_rates_get_the_published_score_interval(wins, sizes, interval):
    found = rates(wins, sizes)
    assert (found.low, found.high) == pytest.approx(interval, abs=1e-4)


def test_rates_get_the_chi_squared_p_value():
    expected = stats.chi2_contingency([[48, 32], [56, 14]], correction=False).pvalue
    assert rates((48, 56), (80, 70)).p_value == pytest.approx(expected)
    assert rates((0, 10), (10, 10)).high == 1


@pytest.mark.parametrize("binary", [True, False])
def test_classes_keep_false_alarms_near_five_percent(binary):
    rng = np.random.default_rng(1)
    classes = np.repeat(np.arange(12), rng.integers(10, 30, 12))
    alarms = np.zeros(2)
    for _ in range(300):
        values = rng.normal(size=len(classes)) + 0.5 * rng.normal(size=12)[classes]
        values = values > 0.5 if binary else values
        alarms += [difference(values, classes < 6, c).p_value < 0.05 for c in (classes, None)]
    assert 0.015 < alarms[0] / 300 < 0.08
    assert alarms[1] / 300 > 0.15


def test_one_class_an_arm_gives_no_interval():
    found = difference([1, 2, 4, 7, np.nan], [0, 0, 1, 1, 1], list("aabbc"))
    assert found.difference == 4
    assert np.isnan([found.low, found.high, found.p_value]).all()
    assert np.isnan(difference([], []).difference)
