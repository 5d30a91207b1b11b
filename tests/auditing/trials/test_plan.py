import numpy as np
import polars as pl
import pytest

import beadtrace as bt
from tests.auditing.trials.test_comparison import OLD, students


def test_the_log_supplies_baselines_spread_and_completion():
    failures, quitting, attempts, _ = bt.plan_trial(OLD, 0.5).to_dicts()
    assert failures["per_arm"] == bt.power(0.4, 0.2, completion=50 / 59).per_arm
    assert quitting["per_arm"] == bt.power(9 / 59, 4.5 / 59).per_arm
    # The ratio's spread by the jackknife, which knows nothing of the delta method.
    costs, masters = np.repeat([4, 6, 9, 1], [15, 15, 20, 9]), np.arange(59) < 30
    left_out = (costs.sum() - costs) / (masters.sum() - masters)
    assert attempts["baseline"] == pytest.approx(339 / 30)
    assert attempts["sd"] == pytest.approx(58 * left_out.std(ddof=1), rel=0.03)


@pytest.mark.parametrize(("count", "note"), [(3, "has 3"), (30, "same result")])
def test_a_workspace_that_cannot_be_planned_says_why(count, note):
    plan = bt.plan_trial(students("s", ("mastered", 4, count)), 0.25)
    assert plan["per_arm"].count() == 0
    assert plan["note"].str.contains(note).all()


@pytest.mark.parametrize("options", [{"reduction": 25}, {"reduction": 0.2, "class_size": 20}])
def test_bad_options_are_refused(options):
    with pytest.raises(bt.InputError):
        bt.plan_trial(students("s", ("mastered", 4, 3)), **options)


def test_a_log_that_hides_its_mastery_rule_is_planned_on_errors_alone():
    log = students("s", *(("mastered", length, 4) for length in range(1, 9))).drop("status")
    log = log.with_columns(correct=np.random.default_rng(0).random(log.height) < 0.15)
    failures, quitting, attempts, errors = bt.plan_trial(log, 0.25).to_dicts()
    assert failures["baseline"] is quitting["baseline"] is attempts["baseline"] is None
    assert "no mastery rule" in failures["note"]
    by_student = log.group_by("student").agg(1 - pl.mean("correct"))
    assert errors["baseline"] == pytest.approx(by_student.to_series(1).mean())
