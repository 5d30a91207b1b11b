import polars as pl
import pytest

from beadtrace.auditing.ranking import UNSUPPORTED_NOTE, rank
from beadtrace.auditing.stopping.mastery import UNCAPPED_NOTE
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
        "auc_gap": gap,
        "gap_low": None if gap is None else gap - margin,
    }


def ranked(*rows):
    return rank(pl.DataFrame(rows, schema=WORKSPACES))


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


def test_an_uncapped_replay_that_fails_most_students_everywhere_is_not_ranked():
    def uncapped(*failures):
        rows = (workspace(f"w{n}", 100, n, gap=1 / n) | {"note": UNCAPPED_NOTE} for n in failures)
        return ranked(*rows)

    assert uncapped(90, 10, 5)["failure_rank"].count() == 3
    table = uncapped(99, 90, 60)
    assert (table["failure_rank"].count(), set(table["note"])) == (0, {UNSUPPORTED_NOTE})
    assert table["workspace"].to_list() == ["w60", "w90", "w99"]
