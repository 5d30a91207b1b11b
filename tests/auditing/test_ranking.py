import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import beadtrace as bt
from beadtrace.auditing.detectors.effect import Details, Effect, Kind
from beadtrace.auditing.pages.names import Names
from beadtrace.auditing.pages.reasons import reasons
from beadtrace.auditing.running.summary import summarise
from beadtrace.auditing.selection.candidates import Candidate, _overlaps
from beadtrace.auditing.selection.ranking import rank
from beadtrace.auditing.selection.selector import select
from beadtrace.auditing.selection.tables import DETAILS, INTERIM
from beadtrace.auditing.storage.history import history_tables
from beadtrace.auditing.tables import WORKSPACES
from beadtrace.evaluation.intervals import wilson


def workspace(name, students, failures, gap=0.0, margin=0.002):
    low, high = wilson(failures, students)
    return {
        "workspace": name,
        "students": students,
        "completions": students,
        "failures": failures,
        "failure_rate": failures / students,
        "failure_low": low,
        "failure_high": high,
        "failure_status": "measured" if students >= 20 else "too_few_students",
        "at_work": 0,
        "bkt_beats_chance": True,
        "auc_gap": gap,
        "gap_low": None if gap is None else gap - margin,
    }


def ranked(*rows, findings=()):
    table = rank(pl.DataFrame(rows, schema=WORKSPACES), findings)
    details = {name: schema.to_frame() for name, schema in DETAILS.items()}
    return table.with_columns(reasons(table, details, Names(details["content"])))


def test_a_tiny_workspace_cannot_lead_by_luck():
    table = ranked(workspace("tiny", 20, 7, 0.12, margin=0.1), workspace("large", 5000, 1400, 0.08))
    assert table.select("workspace", "failure_rank", "gap_rank", "priority").row(0) == (
        "large",
        1,
        1,
        1,
    )


def test_priority_follows_the_stated_rule():
    row = workspace("w", 900, 90, gap=0.052)
    assert ranked(row)["priority_score"].item() == pytest.approx((row["failure_low"] + 0.1) * 30)


def test_what_cannot_be_judged_is_listed_last_and_unranked():
    table = ranked(workspace("few", 5, 5, gap=None), workspace("many", 500, 1))
    assert table.select("workspace", "priority", "failure_rank").rows() == [
        ("many", 1, 1),
        ("few", None, None),
    ]


def test_the_reason_leads_with_the_metric_that_weighs_more():
    table = ranked(workspace("gap", 4000, 400, gap=0.2), workspace("fails", 100, 60, gap=0.03))
    assert [reason.split()[0] for reason in table["reason"]] == ["DKT", "60"]


def test_quitting_counts_in_priority():
    left = {"failure_status": "no_cap", "quits": 120, "quit_rate": 0.3, "quit_low": 0.25}
    table = ranked(workspace("fails", 400, 40), workspace("quits", 400, 0) | left)
    assert table["workspace", "priority_score", "quit_rank"].row(0) == ("quits", 5, 1)
    assert "120 of the 400 students who started (30%) quit" in table["reason"][0]


def test_a_gap_that_position_explains_keeps_its_rank_and_loses_its_priority():
    table = ranked(
        workspace("a", 400, 0, 0.1) | {"position_gap": 0.08}, workspace("b", 400, 0, 0.05)
    )
    assert table["workspace", "gap_rank"].rows() == [("b", 2), ("a", 1)]


@pytest.mark.parametrize("doubt", [{"ability_gap": 0.1}, {"bkt_beats_chance": False}])
def test_a_gap_that_says_nothing_of_the_kcs_gives_no_priority_and_no_such_reason(doubt):
    table = ranked(workspace("a", 400, 0, 0.1) | doubt, workspace("b", 400, 0, 0.05))
    assert table["workspace", "gap_rank"].rows() == [("b", 2), ("a", 1)]
    assert ["misses something" in reason for reason in table["reason"]] == [True, False]


def test_difficulty_counts_in_priority():
    hard = {"error_rate": 0.68, "excess_error_low": 0.35}
    table = ranked(workspace("large", 3600, 0, 0.03), workspace("hard", 300, 0) | hard)
    assert table["workspace"][0] == "hard"
    assert table["reason"][0].startswith("68% of its first attempts are wrong")


def test_one_outlier_makes_no_correlation():
    gaps = [0.02, 0.04, 0.01, 0.03, 0.04, 0.01, 0.03, 0.02, 0.3]
    sizes = [100, 200, 300, 400, 500, 600, 700, 800, 9000]
    rows = (
        workspace(f"w{n}", 50, 1, g) | {"attempts": n} for g, n in zip(gaps, sizes, strict=True)
    )
    found = summarise(ranked(*rows), 50)["correlations"]["gap_attempts"]
    assert found["low"] < 0 < found["r"] < 0.3


@pytest.mark.parametrize("seed", range(5))
def test_errors_that_two_findings_share_count_once_in_their_workspaces_total(seed):
    """A slight split of a KC and a hard step that reaches into it, against mending both at once."""
    rng = np.random.default_rng(seed)
    score = rng.random(1000) < 0.3
    faults = [
        (Kind.MERGED_KC, np.arange(600), rng.uniform(0.45, 0.6)),
        (Kind.HARD_STEP, np.arange(400, 700), rng.uniform(0.45, 0.9)),
    ]
    mended, candidates, rows = np.zeros(1000), [], []
    for number, (kind, at, level) in enumerate(faults, 1):
        mended[at] = np.maximum(mended[at], level)
        details = Details(rows=at, facts={}, mended=level)
        candidates.append(Candidate(Effect(kind, 1, 1, None), (), details, ()))
        errors = dict.fromkeys(["avoidable_errors", "cost"], (level - score[at]).sum())
        named = {"workspace": "w", "finding": number, "kind": kind, "measured_as": kind}
        rows.append(named | errors | {"p_value": 1e-9, "score": 0.5})
    overlaps = _overlaps(candidates, [level - score[at] for _, at, level in faults], 1000)
    findings = select(
        pl.DataFrame(rows, INTERIM["candidates"]),
        pl.DataFrame([row | {"workspace": "w"} for row in overlaps], INTERIM["overlaps"]),
        pl.DataFrame({"kind": [kind for kind, *_ in faults], "tests": 1}),
    )
    assert [row["cause"] for row in findings] == [None, None]
    total = ranked(workspace("w", 100, 10), findings=findings)["avoidable_errors"].item()
    assert total == pytest.approx((mended - score)[:700].sum())


def test_a_workspace_that_nobody_quit_counts_in_the_usual_quit_rate():
    def quitting(name, students, quits):
        rates = {
            "quit_rate": quits / students,
            "quit_low": wilson(quits, students)[0] * (quits > 0),
        }
        return workspace(name, students, 0) | rates | {"quits": quits}

    rows = [quitting(name, 100, quits) for name, quits in zip("abc", (0, 0, 30), strict=True)]
    usual = summarise(ranked(*rows, quitting("tiny", 4, 4)), 304)["quartiles"]["quit_rate"]
    assert (usual["median"], usual["max"]) == (0, 0.3)


def test_the_history_leaves_a_failed_workspace_out_of_its_error_rate(small_log):
    audit = bt.audit(small_log, jobs=1)
    failed = pl.when(pl.col("workspace") != "w0").then("error_rate")
    audit = replace(audit, workspaces=audit.workspaces.with_columns(failed))
    expected = 1 - small_log.filter(pl.col("workspace") != "w0")["correct"].mean()
    assert history_tables(audit, None)["history"]["error_rate"].item() == pytest.approx(expected)


def test_a_handful_of_endings_make_no_finding_of_low_mastery():
    rows = pl.DataFrame({"student": np.repeat(range(40), 8), "order": np.tile(range(8), 40)})
    status = pl.when(pl.col("student") < 6).then(pl.lit("promoted"))
    correct = np.random.default_rng(0).random(rows.height) < 0.7
    time = pl.datetime(2026, 1, 1) + pl.duration(minutes="order")  # The others are still at work.
    log = rows.with_columns(status=status, correct=correct, kc=pl.lit("k"), time=time)
    audit = bt.audit(log, jobs=1)
    assert "low_mastery" not in audit.details["effects"]["kind"]


@pytest.mark.parametrize("count", [4, 5, 8])
def test_a_perfect_order_is_clear_only_where_chance_seldom_gives_one(count):
    rows = [workspace(f"w{n}", 100 + n, 9, gap=0.5 - n / 20) for n in range(count)]
    table = ranked(*rows).with_columns(attempts="students")
    found = summarise(table, 50)["correlations"]["gap_attempts"]
    assert found["r"] == pytest.approx(found["low"]) == pytest.approx(-1)
    assert (found["high"] < 0) == (2 / math.factorial(count) < 0.05)
    assert found["high"] > -0.95
