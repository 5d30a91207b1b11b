import polars as pl
import pytest

from beadtrace.study.analysis import study
from beadtrace.study.page import render
from beadtrace.study.trial import analyse_trial
from tests.study.made_up_class import made_up_class


@pytest.mark.slow
def test_the_interval_covers_the_true_gain_about_95_times_in_100():
    found = [
        analyse_trial(made_up_class(40, seed, gain=0.15)).comparisons[0] for seed in range(100)
    ]
    assert {one.measure for one in found} == {"probe_accuracy"}
    assert 90 <= sum(one.low <= 0.15 <= one.high for one in found) <= 99
    assert "worse" not in {one.verdict for one in found}


def test_as_many_students_as_it_asks_for_give_the_precision_promised():
    small = analyse_trial(made_up_class(60)).comparisons[0]
    assert small.verdict == "unclear"
    large = analyse_trial(made_up_class(small.students_needed)).comparisons[0]
    assert (large.high - large.low) / 2 == pytest.approx(0.05 * 1.96 / 2.8, rel=0.25)


def test_attempts_to_mastery_count_the_practice_of_those_who_never_master():
    stuck = (pl.col("arm") == "planner") & pl.col("student").str.contains("[137]$")
    status = pl.when(stuck).then(pl.lit("promoted")).otherwise(pl.lit("mastered"))
    cost = analyse_trial(made_up_class(100).with_columns(status=status)).comparisons[1]
    assert (cost.control_value, cost.arm_value) == pytest.approx((12, 12 / 0.4))
    assert cost.verdict == "worse"


def test_a_head_start_at_baseline_is_not_credited_to_the_arm():
    able = pl.col("student").str.contains("[01357]$")  # Four fifths of one arm, one of the other.
    log = made_up_class(100).with_columns(correct=able)
    noisy = log.with_columns(correct=pl.col("correct") ^ (pl.int_range(pl.len()) % 321 == 60))
    assert analyse_trial(noisy).comparisons[0].difference == pytest.approx(0, abs=0.03)


def test_one_class_an_arm_supports_no_claim():
    trial = analyse_trial(made_up_class(gain=0.3).with_columns(pl.col("arm").alias("class")))
    assert trial.whole_classes
    assert {one.verdict for one in trial.comparisons} == {"too little data"}


def test_a_student_who_changes_class_and_leaves_the_trial_keeps_their_arm():
    later = (pl.col("order") > 30) & (pl.col("student") == "simulated-1")
    moved = made_up_class().with_columns(pl.when(~later).then(pl.col("arm", "class")))
    assert analyse_trial(moved).arms == {"classic": 30, "planner": 30}


def test_the_control_is_known_by_its_name():
    named = pl.col("arm").replace({"classic": "Control", "planner": "adaptive"})
    assert list(analyse_trial(made_up_class(12).with_columns(named)).arms) == [
        "Control",
        "adaptive",
    ]


def test_two_trials_in_one_class_are_judged_apart():
    first = made_up_class(40, gain=0.3).with_columns(class_trial=1)
    swapped = pl.col("arm").replace({"planner": "classic", "classic": "adaptive-bkt"})
    second = made_up_class(40, seed=1).with_columns(swapped, pl.col("order") + 64, class_trial=2)
    found = study(pl.concat([first, second]))
    for trial, alone in zip((*found.earlier_trials, found.trial), (first, second), strict=True):
        expected = analyse_trial(alone)
        assert trial.arms == expected.arms
        assert trial.comparisons[0].difference == pytest.approx(expected.comparisons[0].difference)
    assert "<h2>Trial 1</h2>" in render(found) and "Trial 2: " in render(found)


def test_supported_problems_count_among_a_trials_attempts():
    log = made_up_class(20)
    helped = (pl.col("arm") != "classic") & (pl.int_range(pl.len()) % 2 == 0) & ~pl.col("probe")
    role = pl.when(helped).then(pl.lit("scaffold")).otherwise(pl.lit("practice"))
    with_roles = study(log.with_columns(role=role)).trial
    assert with_roles == study(log).trial and with_roles.comparisons[-1].difference is not None


def test_arms_are_told_apart_as_compare_does():
    log, arm = made_up_class(60), pl.col("arm")
    typed = pl.when(pl.col("student").str.ends_with("1")).then(arm.str.to_uppercase())
    outsider = log.head(1).with_columns(student=pl.lit("late"), arm=pl.lit("Not assigned"))
    untidy = pl.concat([log.with_columns(arm=typed.otherwise(arm)), outsider])
    assert analyse_trial(untidy) == analyse_trial(log)
