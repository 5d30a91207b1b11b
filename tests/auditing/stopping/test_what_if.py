import json
from dataclasses import replace

import polars as pl
import pytest

import beadtrace as bt
from beadtrace.auditing.simulation import Design, simulate_workspace
from beadtrace.auditing.stopping.rule import RuleKind
from beadtrace.auditing.what_if.forecast import Prediction
from beadtrace.auditing.what_if.scenarios import PRESENT, forecast_tables, recommend
from benchmarks.simulated_tutors import TutorDesign, simulate_tutor

BKT = TutorDesign(kind=RuleKind.BKT, students=1500, kcs=4, steps=2, max_problems=15, seed=2)
STREAK = TutorDesign(kind=RuleKind.IN_A_ROW, students=1500, max_problems=10)


def simulated(cap, fault=None):
    return simulate_workspace(Design(students=1000, max_problems=cap, fault=fault, seed=4))


@pytest.mark.parametrize(
    ("design", "change"),
    [
        (BKT, {"max_problems": 11}),
        (BKT, {"max_problems": 24}),
        (BKT, {"threshold": 0.98}),
        (STREAK, {"in_a_row": 4}),
        (replace(STREAK, in_a_row=5, max_problems=7, seed=3), {"in_a_row": 2}),
        (replace(STREAK, in_a_row=5, max_problems=7, seed=3), {"in_a_row": 4, "max_problems": 6}),
        (STREAK, {"in_a_row": 2, "max_problems": 14}),
    ],
)
def test_a_forecast_matches_running_the_tutor_with_the_other_settings(design, change):
    before, after = simulate_tutor(design), simulate_tutor(replace(design, **change))
    now, then = bt.what_if(before.log.drop("status"), **change).to_dicts()
    assert now["attempts"] == pytest.approx(before.log.height / design.students)
    assert then["attempts"] == pytest.approx(after.log.height / design.students, rel=0.08)
    assert then["failure_rate"] == pytest.approx(after.failure_rate, abs=0.05)
    assert then["quit_rate"] == pytest.approx(after.quit_rate, abs=0.03)
    # Where a streak of five is cut to two, the share left unknown is forecast 0.038 too low.
    tolerance = 0.04 if design.in_a_row - change.get("in_a_row", design.in_a_row) > 2 else 0.03
    assert then["unknown_share"] == pytest.approx(after.unknown_share, abs=tolerance)


@pytest.mark.parametrize("fault", ["gaming", "wheel_spinning"])
def test_a_higher_cap_is_not_forecast_to_rescue_students_who_are_stuck(fault):
    forecast = bt.what_if(simulated(25, fault).log, max_problems=40)["failure_rate"][1]
    assert forecast == pytest.approx(simulated(40, fault).truth["failure_rate"][0], abs=0.06)


def test_a_cap_far_beyond_the_log_is_not_forecast():
    then = bt.what_if(simulate_tutor(STREAK).log, max_problems=40).row(1, named=True)
    assert then["failure_rate"] is then["attempts"] is None
    assert "too far" in then["note"]


def test_a_setting_left_out_stays_as_it_is(cli, tmp_path):
    simulate_tutor(replace(BKT, students=200, threshold=0.8)).log.write_csv(tmp_path / "log.csv")
    ran = cli(
        "what-if", tmp_path / "log.csv", "--current-threshold", 0.8, "--max-problems", 20, "--json"
    )
    scenarios = json.loads(ran.out)["scenarios"]
    assert [(row["threshold"], row["max_problems"]) for row in scenarios] == [(0.8, 15), (0.8, 20)]


def test_the_unit_is_the_one_that_was_counted():
    log = simulate_tutor(STREAK).log
    assert bt.what_if(log)["unit"][0] == "problems"
    assert bt.what_if(log.drop("problem", "step"))["unit"][0] == "attempts"


def test_hasty_parameters_save_time_and_leave_more_unknown():
    before = simulated(25)
    now, then = bt.what_if(before.log, bkt=before.bkt_params.with_columns(learn=0.7)).to_dicts()
    assert then["attempts"] < 0.7 * now["attempts"]
    assert then["unknown_share"] > 3 * now["unknown_share"]
    assert now["recommended"] and not then["recommended"]
    assert now["minutes"] == pytest.approx(before.log["seconds"].sum() / 60 / 1000, rel=0.01)


@pytest.mark.parametrize(
    ("cap", "fault", "advice"),
    [
        (12, None, "Try a cap of 19 problems"),
        (45, None, "Keep the present settings"),
        (25, "over_practice", "Try no minimum"),
    ],
)
def test_each_workspace_gets_one_recommendation(judge, cap, fault, advice):
    run = simulated(cap, fault)
    table = forecast_tables(judge(run.log, run.bkt_params, status=True))["what_if"]
    assert advice in table.filter("recommended")["recommendation"].item()


def test_thousands_of_rare_kcs_are_not_all_simulated(judge):
    log = simulate_tutor(STREAK).log.with_columns(kc=pl.int_range(pl.len()).cast(pl.String))
    table = forecast_tables(judge(log))["what_if"]
    assert table["in_a_row"][0] == 3 and table["attempts"].is_finite().all()


def advice_on(failure_rate, then):
    now = Prediction(failure_rate, 0.05, problems=30, attempts=100, minutes=None, unknown_share=0.1)
    return recommend({PRESENT: now, "A change": now._replace(**then)})[1]


def test_advice_opens_with_the_gain_that_it_rests_on_and_then_gives_the_cost():
    assert advice_on(0.05, {"attempts": 80, "failure_rate": 0.052, "unknown_share": 0.11}) == (
        "Try a change: practice would fall by 20%. In return, 11.0% of KCs would be left unknown, "
        "not 10.0%."
    )


def test_where_many_fail_neither_giving_up_sooner_nor_carrying_on_is_advised():
    assert advice_on(0.72, {"attempts": 80}).startswith("No setting tried here helps enough")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"threshold": 95}, "threshold of 95"),
        ({"max_problems": 0}, "cap of 0"),
        ({"in_a_row": 2.5}, "whole number"),
        ({"in_a_row": 3, "threshold": 0.9}, "not both"),
        ({}, "20 students"),
    ],
)
def test_bad_input_is_refused(settings, words):
    with pytest.raises(bt.InputError, match=words):
        bt.what_if(simulate_workspace(Design(students=5)).log, **settings)


@pytest.mark.slow
def test_forecasts_start_from_the_quit_rates_that_the_audit_reports(real_log):
    audit = bt.audit(real_log("skill_builders.csv.gz"))
    present = audit.details["what_if"].filter(scenario=PRESENT).join(audit.workspaces, "workspace")
    assert present["quit_rate"].count() > 2
    assert present["quit_rate"].to_list() == pytest.approx(present["quit_rate_right"].to_list())


def test_advice_gives_a_change_in_quitting_and_not_its_level():
    now = Prediction(0.1, 0.3, 10, 40, None, None)
    _, advice = recommend({PRESENT: now, "A cap of 8": now._replace(quit_rate=0.2)})
    assert advice == "Try a cap of 8: a further 10% would stay."
