import numpy as np
import pytest
from scipy import stats

from beadtrace.auditing.trials.sample_size import power
from beadtrace.errors import InputError


def test_rates_need_the_textbook_sizes():
    assert power(0.5, 0.6).per_arm == 388
    assert power(0.2, 0.1)[:2] == (199, 398)
    assert power(0.2, 0.1, completion=0.5).per_arm == 398


def test_half_a_standard_deviation_needs_cohens_64():
    assert power(40, 35, sd=10).per_arm == 64


def test_a_trial_of_whole_classes_has_the_power_asked_for():
    size = power(0, 0.5, sd=1, class_size=20, icc=0.1)
    spread = np.sqrt(0.1 + 0.9 / 20)
    means = np.random.default_rng(0).normal(0, spread, (2, size.classes_per_arm, 4000))
    assert size.design_effect == pytest.approx(2.9)
    assert 0.79 < (stats.ttest_ind(means[0], means[1] + 0.5).pvalue < 0.05).mean() < 0.86


@pytest.mark.parametrize(
    ("rates", "options", "named"),
    [
        ((20, 10), {}, "0.2 for 20%"),
        ((0.2, 0.2), {}, "the same"),
        ((0.2, float("nan")), {}, "nan"),
        ((0.2, 0.1), {"class_size": 25}, "icc"),
        ((0.2, 0.1), {"power": 80}, "power"),
        ((0.2, 0.1), {"alpha": 0}, "alpha"),
        ((0.2, 0.1), {"completion": 0}, "completion"),
        ((40, 35), {"sd": -1}, "sd"),
    ],
)
def test_impossible_trials_are_refused(rates, options, named):
    with pytest.raises(InputError, match=named):
        power(*rates, **options)
