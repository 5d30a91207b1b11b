import numpy as np
import polars as pl
import pytest

import beadtrace as bt
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.simulation import Design, simulate_workspace
from beadtrace.auditing.stopping.mastery import UNCAPPED_NOTE, judge_mastery, problem_numbers
from beadtrace.models.histories import Histories

RATES = {"prior": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1}


def judge(log, params=None, **settings):
    params = pl.DataFrame([{"kc": "a", **RATES}]) if params is None else params
    tutor = bt.BKT.from_params(params)
    return judge_mastery(Histories(bt.read(log)), tutor, Settings(**settings), own_params=True)


def answers(**students):
    rows = [(name, "a", int(mark)) for name, marks in students.items() for mark in marks]
    return pl.DataFrame(rows, schema=["student", "kc", "correct"], orient="row")


@pytest.mark.parametrize("fault", [None, "too_hard", "double_credit", "unmapped_steps"])
@pytest.mark.parametrize("cap", [25, None])
def test_replay_agrees_with_the_tutor_student_by_student(fault, cap):
    simulated = simulate_workspace(Design(students=1500, fault=fault, max_problems=25, seed=3))
    status = simulated.log.unique("student").sort("student")["status"].to_numpy()
    shuffled = simulated.log.drop("status").sample(fraction=1, shuffle=True, seed=0)

    replayed = judge(shuffled, simulated.bkt_params, max_problems=cap)

    assert (replayed.source, replayed.max_problems) == ("replayed", 25)
    np.testing.assert_array_equal(replayed.failed, status == "promoted")
    np.testing.assert_array_equal(replayed.completed, status != "incomplete")


def test_a_logged_status_counts_once_a_student_and_beats_the_answers():
    log = answers(a="0000", b="1111", c="11", d="111").with_columns(
        status=pl.Series(
            ["mastered"] * 4
            + [None, None, None, "promoted"]
            + ["incomplete"] * 2
            + ["promoted", "mastered", "incomplete"]
        )
    )
    logged = judge(log)
    assert logged.source == "logged"
    assert logged.completed.tolist() == [True, True, False, True]
    assert logged.failed.tolist() == [False, True, False, False]


def test_leaving_before_the_cap_is_not_failure():
    # Three right answers reach .988 and two reach .938.
    replayed = judge(answers(a="111", b="00000", c="00", d="11"), max_problems=5)
    assert replayed.completed.tolist() == [True, True, False, False]
    assert replayed.failed.tolist() == [False, True, False, False]


def test_mastery_after_the_cap_comes_too_late():
    log = answers(a="000001111").with_row_index("problem")
    assert judge(log, max_problems=5).failed.tolist() == [True]
    assert judge(log, max_problems=9).failed.tolist() == [False]


def test_the_threshold_decides():
    assert judge(answers(a="11"), max_problems=2, threshold=0.93).failed.tolist() == [False]
    assert judge(answers(a="11"), max_problems=2, threshold=0.94).failed.tolist() == [True]


def test_without_a_cap_the_note_says_that_leavers_may_count():
    replayed = judge(answers(a="111", b="00"))
    assert (replayed.failed.tolist(), replayed.note) == ([False, True], UNCAPPED_NOTE)


def test_a_problem_served_twice_running_counts_twice():
    log = answers(a="11111", b="1").with_columns(
        problem=pl.Series(list("ppppqq")), step=pl.Series(list("xyxyxx"))
    )
    assert problem_numbers(Histories(bt.read(log))).tolist() == [1, 1, 2, 2, 3, 1]


@pytest.mark.parametrize("fault", [None, "gaming"])
def test_fitted_parameters_tell_leavers_from_those_the_tutor_passed(fault):
    simulated = simulate_workspace(Design(students=1200, fault=fault, kcs=4, seed=8))
    histories = Histories(bt.read(simulated.log.drop("status")))
    replayed = judge_mastery(histories, bt.BKT().fit(histories), Settings())
    rate = replayed.failed.sum() / replayed.completed.sum()
    assert rate == pytest.approx(simulated.truth["failure_rate"][0], rel=0.15)


@pytest.mark.parametrize(("unnamed", "given"), [([], 40), (["problem", "step"], 25)])
def test_the_cap_that_the_log_shows_counts_where_nobody_reaches_the_one_given(unnamed, given):
    # Two steps a problem, on two of four KCs; three right answers master a KC.
    rows = [
        (f"s{student}", f"p{problem}", step, "abcd"[2 * (problem % 2) + step], int(student >= 8))
        for student in range(32)
        for problem in range(25 if student < 8 else 6)
        for step in range(2)
    ]
    log = pl.DataFrame(rows, ["student", "problem", "step", "kc", "correct"], orient="row")
    params = pl.DataFrame([{"kc": kc, **RATES} for kc in "abcd"])
    replayed = judge(log.drop(unnamed), params, max_problems=given)
    assert (replayed.failed.sum(), replayed.completed.sum()) == (8, 32)


def test_leavers_are_not_failures_where_too_few_reach_the_cap_to_show_it():
    passing = {f"passed {n}": "0" * (n % 6) + "111" for n in range(30)}
    leaving = {f"left {n}": "01"[: 1 + n % 2] for n in range(10)}
    replayed = judge(answers(**passing, **leaving, stuck="0" * 20))
    assert (replayed.failed.sum(), replayed.completed.sum()) == (1, 31)
