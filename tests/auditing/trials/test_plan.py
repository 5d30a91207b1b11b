import numpy as np
import polars as pl
import pytest

import beadtrace as bt
from beadtrace.auditing.trials.plan import plan_trial
from tests.auditing.trials.test_comparison import OLD, students


def test_the_log_supplies_baselines_spread_and_completion():
    failures, attempts, _ = plan_trial(OLD, 0.5).to_dicts()
    assert failures["per_arm"] == bt.power(0.4, 0.2, completion=50 / 59).per_arm
    spread = np.std([4, 6] * 15, ddof=1)
    assert attempts["sd"] == pytest.approx(spread)
    assert attempts["per_arm"] == bt.power(5, 2.5, sd=spread, completion=30 / 59).per_arm


@pytest.mark.parametrize(("count", "note"), [(3, "has 3"), (30, "same result")])
def test_a_workspace_that_cannot_be_planned_says_why(count, note):
    plan = plan_trial(students("s", ("mastered", 4, count)), 0.25)
    assert plan["per_arm"].count() == 0
    assert plan["note"].str.contains(note).all()


@pytest.mark.parametrize("options", [{"reduction": 25}, {"reduction": 0.2, "class_size": 20}])
def test_bad_options_are_refused(options):
    with pytest.raises(bt.InputError):
        plan_trial(students("s", ("mastered", 4, 3)), **options)


def test_a_log_that_hides_its_mastery_rule_is_planned_on_errors_alone():
    log = students("s", *(("mastered", length, 4) for length in range(1, 9))).drop("status")
    log = log.with_columns(correct=np.random.default_rng(0).random(log.height) < 0.15)
    failures, attempts, errors = plan_trial(log, 0.25).to_dicts()
    assert failures["baseline"] is attempts["baseline"] is None
    assert "cannot be judged" in failures["note"]
    by_student = log.group_by("student").agg(1 - pl.mean("correct"))
    assert errors["baseline"] == pytest.approx(by_student.to_series(1).mean())
