from dataclasses import replace

import polars as pl
import pytest

from beadtrace.auditing.detectors import diagnose
from beadtrace.auditing.simulation import Design, simulate_workspace
from beadtrace.auditing.stopping.forecast import Outcome
from beadtrace.auditing.stopping.scenarios import PRESENT, recommend, what_if
from beadtrace.errors import InputError
from beadtrace.models.bkt import BKT
from benchmarks.findings import fitted
from benchmarks.findings_logs import Style, planted_log
from benchmarks.findings_what_if import run_tutor, what_happened


def simulated(cap, fault=None):
    return simulate_workspace(Design(students=2000, max_problems=cap, fault=fault, seed=4))


@pytest.mark.parametrize("cap", [10, 20])
def test_a_forecast_matches_running_the_tutor_with_the_other_cap(cap):
    before = simulated(14)
    table = what_if(before.log, max_problems=cap, current_bkt=BKT.from_params(before.bkt_params))
    assert table["max_problems"].to_list() == [14, cap]
    for row, log in zip(table.to_dicts(), (before.log, simulated(cap).log), strict=True):
        failure_rate, attempts = what_happened(log)
        assert row["failure_rate"] == pytest.approx(failure_rate, abs=0.05)
        assert row["attempts"] == pytest.approx(attempts, rel=0.08)
        assert row["minutes"] == pytest.approx(attempts * log["seconds"].mean() / 60, rel=0.1)


@pytest.mark.parametrize("fault", ["gaming", "wheel_spinning"])
def test_a_higher_cap_is_not_forecast_to_rescue_students_who_are_stuck(fault):
    forecast = what_if(simulated(25, fault).log, max_problems=40)["failure_rate"][1]
    assert forecast == pytest.approx(what_happened(simulated(40, fault).log)[0], abs=0.08)


def test_where_practice_outlasts_mastery_the_present_row_is_still_the_logs_own():
    log = simulated(25, "over_practice").log
    now, stopping, *_ = diagnose(fitted(log))["what_if"].to_dicts()
    assert (now["failure_rate"], now["attempts"]) == pytest.approx(what_happened(log), rel=0.01)
    assert stopping["attempts"] < 0.6 * now["attempts"]


@pytest.mark.parametrize(("fault", "cap"), [(None, 8), ("too_hard", 14), ("no_learning", 20)])
def test_the_share_left_unknown_is_the_simulated_students_own(fault, cap):
    design = Design(students=1500, max_problems=cap, fault=fault, seed=2)
    log, unknown = run_tutor(design)
    _, unknown_later = run_tutor(replace(design, max_problems=cap + 6))
    forecast = what_if(log, max_problems=cap + 6)["unknown_share"].to_list()
    assert forecast == pytest.approx([unknown, unknown_later], abs=0.03)


def test_a_tutor_that_fails_students_who_know_is_told_to_stop_at_mastery():
    log = planted_log(Style(), "over_practice").with_columns(status=pl.lit("promoted"))
    table = diagnose(fitted(log))["what_if"]
    now, stopping, *_ = table.to_dicts()
    assert now["failure_rate"] == 1 and stopping["failure_rate"] < 0.1
    assert now["unknown_share"] <= stopping["unknown_share"] < 0.03
    assert "Try stopping at mastery" in table.filter("recommended")["recommendation"].item()


def test_no_threshold_teaches_the_students_who_leave_early():
    log = planted_log(Style(stops_at_mastery=False, columns="bare"))
    leaves = (pl.col("student").cast(pl.Int64) % 2 == 0) & (
        pl.int_range(pl.len()).over("student") >= 6
    )
    log = log.filter(~leaves).with_columns(pl.col("kcs").list.head(1), ordered_by_kc=True)
    workspace = replace(fitted(log), max_problems=None)
    workspace = replace(workspace, completed=workspace.completed | True)
    now, *others = diagnose(workspace)["what_if"]["unknown_share"]
    assert now > 0.15 and min(others) > now - 0.02


def advice_on(failure_rate, then):
    now = Outcome(failure_rate, problems=30, attempts=100, minutes=None, unknown_share=0.1)
    return recommend({PRESENT: now, "A change": now._replace(**then)})[1]


def test_advice_opens_with_the_gain_that_it_rests_on_and_then_gives_the_cost():
    assert advice_on(0.05, {"attempts": 80, "failure_rate": 0.052, "unknown_share": 0.11}) == (
        "Try a change: practice would fall by 20%. In return, 11.0% of KCs would be left unknown, "
        "not 10.0%."
    )
    assert advice_on(0.4, {"attempts": 110, "failure_rate": 0.2}) == (
        "Try a change: 20% would fail, not 40%. In return, practice would rise by 10%."
    )


def test_where_many_fail_neither_giving_up_sooner_nor_carrying_on_is_advised():
    assert advice_on(0.72, {"attempts": 80}).startswith("No setting tried here helps enough")


def test_a_higher_threshold_costs_time_and_leaves_less_unknown():
    now, then = what_if(simulated(25).log, threshold=0.99).to_dicts()
    assert then["attempts"] > now["attempts"]
    assert then["failure_rate"] > now["failure_rate"]
    assert then["unknown_share"] < now["unknown_share"]


def test_hasty_parameters_save_time_and_leave_more_unknown():
    before = simulated(25)
    hasty = BKT.from_params(before.bkt_params.with_columns(learn=0.7))
    now, then = what_if(before.log, bkt=hasty).to_dicts()
    assert then["attempts"] < 0.7 * now["attempts"]
    assert then["unknown_share"] > 3 * now["unknown_share"]
    assert now["recommended"] and not then["recommended"]


@pytest.mark.parametrize(
    ("cap", "fault", "advice"),
    [
        (12, None, "Try a cap of 20 problems"),
        (45, None, "Keep the present settings"),
        (25, "over_practice", "Try stopping at mastery"),
    ],
)
def test_each_workspace_gets_one_recommendation(cap, fault, advice):
    table = diagnose(fitted(simulated(cap, fault).log))["what_if"]
    assert advice in table.filter("recommended")["recommendation"].item()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"threshold": 95}, "threshold of 95"),
        ({"max_problems": 0}, "cap of 0"),
        ({}, "20 students"),
    ],
)
def test_bad_input_is_refused(settings, words):
    with pytest.raises(InputError, match=words):
        what_if(simulate_workspace(Design(students=5)).log, **settings)
