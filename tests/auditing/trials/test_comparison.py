import numpy as np
import polars as pl
import pytest

import beadtrace as bt
from beadtrace.auditing.gap import hold_out, measure_gap
from beadtrace.auditing.simulation import Design, simulate_workspace
from beadtrace.models.histories import Histories


def students(prefix, *endings, workspace="w"):
    """Each ending is a status, a number of attempts and a number of such students."""
    each = [(status, length) for status, length, count in endings for _ in range(count)]
    rows = [
        (f"{prefix}{number}", True, ["k"], workspace, order, status)
        for number, (status, length) in enumerate(each)
        for order in range(length)
    ]
    columns = ["student", "correct", "kcs", "workspace", "order", "status"]
    return pl.DataFrame(rows, columns, orient="row")


OLD = students(
    "o", ("mastered", 4, 15), ("mastered", 6, 15), ("promoted", 9, 20), ("incomplete", 1, 9)
)
NEW = students("n", ("mastered", 2, 24), ("mastered", 4, 24), ("promoted", 9, 2))


def test_rates_count_completions_and_attempts_count_masters():
    table = bt.compare(OLD, NEW)
    assert table["before", "after", "before_students", "after_students", "verdict"].rows() == [
        (0.4, 0.04, 50, 50, "lower"),
        (5.0, 3.0, 30, 48, "lower"),
        (0.0, 0.0, 59, 50, "no clear difference"),
        (None, None, 0, 0, None),
    ]
    assert "One outcome only" in table["note"][3]


def test_arms_of_one_log_equal_two_logs():
    log = pl.concat([OLD.with_columns(g=pl.lit("old")), NEW.with_columns(g=pl.lit("new"))])
    expected = bt.compare(OLD, NEW, gap=False)["difference", "low", "high"]
    assert bt.compare(log, arm="g", gap=False)[expected.columns].equals(expected)
    turned = bt.compare(log, arm="g", control="new", gap=False)
    assert turned["difference"].equals(-expected["difference"])


def test_a_class_column_is_respected_unasked(tmp_path):
    paths = tmp_path / "old.parquet", tmp_path / "new.parquet"
    for log, path in zip((OLD, NEW), paths, strict=True):
        room = pl.col("student").str.head(1) + (
            pl.col("student").str.slice(1).cast(int) // 15
        ).cast(str)
        log.with_columns(room.alias("class")).write_parquet(path)
    assert bt.compare(*paths, gap=False)["verdict"][0] == "no clear difference"


def test_a_log_does_not_differ_from_itself():
    log = simulate_workspace(Design(students=100, kcs=2, max_problems=8)).log.drop("status")
    table = bt.compare(log, log)
    gap = measure_gap(hold_out(Histories(log), 0), 0).auc_gap
    assert table["difference"].to_list() == [0, 0, 0, 0]
    assert set(table["verdict"]) == {"no clear difference"}
    assert table["before"][3] == pytest.approx(gap)
    assert "replayed" in table["note"][0]


def test_identical_arms_differ_about_one_time_in_twenty():
    log = simulate_workspace(Design(students=12_000, kcs=2, max_problems=6)).log
    group = np.random.default_rng(0).integers(200, size=12_000)[log["student"].rank("dense") - 1]
    log = log.with_columns(workspace=(group // 2).astype(str), arm=(group % 2).astype(str))
    table = bt.compare(log, gap=False)
    assert table.height == 300
    assert 6 <= (table["verdict"] != "no clear difference").sum() <= 26
    assert table["q_value"].min() > 0.05


def test_a_workspace_in_one_arm_is_named():
    extra = students("n", ("mastered", 2, 3), workspace="fresh")
    table = bt.compare(OLD, pl.concat([NEW, extra]), gap=False)
    assert table.filter(workspace="fresh")["note"].to_list() == ["Only in after."]


@pytest.mark.parametrize(
    ("logs", "options", "message"),
    [
        ((OLD, NEW.with_columns(workspace=pl.lit("v"))), {}, "in common.*'w'.*'v'"),
        ((OLD,), {}, "--arm"),
        ((OLD.with_columns(arm=pl.lit("a")),), {}, "exactly two"),
        (
            (OLD.with_columns(arm=pl.col("student").str.len_chars().cast(str)),),
            {"control": "x"},
            "'x'",
        ),
        ((OLD, NEW), {"classes": "room"}, "room"),
    ],
)
def test_arms_that_cannot_be_compared_are_refused(logs, options, message):
    with pytest.raises(bt.InputError, match=message):
        bt.compare(*logs, **options)
