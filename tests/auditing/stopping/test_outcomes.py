from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import logit
from statsmodels.stats.contingency_tables import StratifiedTable

import beadtrace as bt
from beadtrace.auditing.stopping.outcomes import excess_stops
from beadtrace.auditing.stopping.problems import problem_numbers
from beadtrace.auditing.stopping.replay import Decisions, Replay
from beadtrace.auditing.stopping.rule import Outcome, RuleKind, StoppingRule, Streak
from beadtrace.auditing.stopping.stop_model import StopModel
from beadtrace.models.histories import Histories
from benchmarks.simulated_tutors import TutorDesign, simulate_tutor

RATES = {"prior": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1}
MASTERED, FAILED, QUIT, *_ = Outcome


def test_a_logged_status_counts_once_a_student_and_beats_the_answers(judge, answers):
    statuses = ["mastered"] * 4 + [None, None, None, "promoted"] + ["incomplete"] * 2
    log = answers(a="0000", b="1111", c="11", d="111").with_columns(
        status=pl.Series([*statuses, "promoted", "mastered", "incomplete"])
    )
    assert judge(log, status=True).outcomes.tolist() == [MASTERED, FAILED, QUIT, MASTERED]


def test_leaving_before_the_cap_is_quitting_and_mastery_after_it_is_too_late(judge, answers):
    # Three right answers reach .988 and two reach .938.
    log = answers(a="111", b="00000", c="00", d="11", e="000001111")
    workspace = judge(log, {"a": RATES}, max_problems=5)
    assert workspace.outcomes.tolist() == [MASTERED, FAILED, QUIT, QUIT, FAILED]


@pytest.mark.parametrize(("threshold", "outcome"), [(0.93, MASTERED), (0.94, FAILED)])
def test_the_threshold_decides(judge, answers, threshold, outcome):
    workspace = judge(answers(a="11"), {"a": RATES}, max_problems=2, threshold=threshold)
    assert workspace.outcomes.tolist() == [outcome]


def test_a_problem_served_twice_running_counts_twice(answers):
    log = answers(a="11111", b="1").with_columns(
        problem=pl.Series(list("ppppqq")), step=pl.Series(list("xyxyxx"))
    )
    assert problem_numbers(Histories(bt.read(log, copies="keep"))).tolist() == [1, 1, 2, 2, 3, 1]


def test_students_still_at_work_when_the_whole_log_ends_have_not_quit(answers):
    def term(name, first_day):
        done = {f"done {n}": "0" * (n % 4) + "111" for n in range(30)}
        log = answers(**done, gone="00", late="010", later="00")
        day = pl.col("student").replace_strict({"late": 99, "later": 100}, default=0) + first_day
        minute = pl.int_range(pl.len()).over("student")
        time = datetime(2026, 1, 1) + pl.duration(days=day, minutes=minute)
        return log.with_columns(workspace=pl.lit(name), time=time)

    log = pl.concat([term("last year", 0), term("now", timedelta(weeks=52).days)])
    result = bt.audit(log)
    table = result.workspaces.sort("workspace")
    assert table["quits", "at_work", "quit_rate"].rows() == [(3, 0, 3 / 33), (1, 2, 1 / 31)]
    stops = result.details["stops"].group_by("workspace").sum().sort("workspace")
    assert stops["quit", "at_work"].rows() == [(3, 0), (1, 2)]
    planned = bt.plan_trial(log, 0.5).filter(measure="quit_rate")
    assert planned["baseline"].to_list() == table["quit_rate"].to_list()


@pytest.fixture(scope="module")
def two_kcs():
    rows = [("x", "aabab", "11011"), ("y", "abab", "1010"), ("z", "bbaa", "1111")]
    cells = [
        (s, kc, int(mark)) for s, kcs, marks in rows for kc, mark in zip(kcs, marks, strict=True)
    ]
    histories = Histories(bt.read(pl.DataFrame(cells, ["student", "kc", "correct"], orient="row")))
    return Replay(
        histories, StoppingRule(kind=RuleKind.IN_A_ROW, in_a_row=1, streak=Streak.EACH_KC)
    )


def test_a_replay_says_who_passed_when_and_who_lacked_which(two_kcs):
    assert two_kcs.passed_at.tolist() == [5, 0, 3]
    assert np.transpose(two_kcs.unmastered()).tolist() == [[1, 1]]


def test_a_saving_is_the_difference_that_a_change_makes(two_kcs):
    saving = two_kcs.saving(np.array([MASTERED, FAILED, MASTERED]), waived=[1])
    assert saving.rescued.tolist() == [False, True, False]
    assert np.bincount(two_kcs.histories.students.ids, saving.needless).tolist() == [4, 3, 0]


@pytest.mark.parametrize("extra", [0, 0.1])
def test_the_excess_of_stops_is_the_risk_difference_pooled_over_problems(extra):
    rng = np.random.default_rng(0)
    risk = np.array([[400, 300, 200, 100], [10, 50, 100, 150]])  # Far from mastery, and near it.
    stops = rng.binomial(risk, np.linspace(0.02, 0.3, 4) + np.c_[[0, extra]])
    (observed,), (expected,), is_clear = excess_stops(stops, risk)
    strata = StratifiedTable(np.stack([stops, risk - stops], axis=1)[::-1])
    differences, weights = np.diff(stops / risk, axis=0)[0], 1 / (1 / risk).sum(axis=0)
    pooled = np.average(differences, weights=weights)
    assert observed - expected == pytest.approx(pooled * risk[1].sum())
    assert is_clear == (strata.test_null_odds().pvalue < 0.01) == (extra > 0)


@pytest.mark.parametrize("keeps", [False, True])
def test_the_stop_model_follows_bkt_and_its_slopes_are_true(keeps):
    run = simulate_tutor(TutorDesign(kind=RuleKind.BKT, students=20, kcs=2, steps=2))
    histories, tutor = Histories(bt.read(run.log)), bt.BKT.from_params(run.bkt_params)
    rule = StoppingRule(kind=RuleKind.BKT, bkt=tutor, keeps_mastery=keeps)
    decisions = Decisions(histories, rule.unit)
    terms = np.append(logit(run.bkt_params.select(*RATES).to_numpy()), [0, 2, -4])

    def passing(term, change, slopes=None):
        return StopModel(rule, terms + change * (np.arange(11) == term)).passing(decisions, slopes)

    sharp = np.split(passing(8, 14), decisions.starts[1:-1])
    first = [min(np.flatnonzero(own > 0.5) + 1, default=0) for own in sharp]
    np.testing.assert_array_equal(first, Replay(histories, rule).passed_at)

    blurred = passing(0, 0, slopes := np.zeros((len(decisions), 11)))
    near = blurred > 0
    for term in range(9):
        expected = np.log(passing(term, 1e-6)[near] / blurred[near]) / 1e-6
        assert slopes[: near.sum(), term] == pytest.approx(expected, abs=1e-3)
