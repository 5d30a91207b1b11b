import numpy as np
import polars as pl
import pytest

import beadtrace as bt
from beadtrace.auditing.simulation import Design, simulate_workspace
from tests.auditing.pages.made_up_audit import render


@pytest.fixture(scope="module")
def log():
    """Four like classes, but that a sixth of <b>'s right answers are made wrong."""
    attempts = simulate_workspace(Design(students=600, kcs=2)).log
    number = pl.col("student").rank("dense")
    named = (number % 4).replace_strict({0: "7A", 1: "<b>", 2: "7C", 3: None})
    spoiled = pl.Series(np.random.default_rng(0).random(attempts.height) < 1 / 6)
    return attempts.with_columns(
        pl.when(number <= 3).then("student").otherwise(named).alias("class")
    ).with_columns(pl.col("correct") & ~(pl.col("class").eq_missing("<b>") & spoiled))


@pytest.fixture(scope="module")
def audit(log):
    return bt.audit(log, by="class", jobs=1)


def test_slices_match_a_group_by_and_add_up_to_the_workspace(log, audit):
    slices = audit.details["slices"]
    students = log.group_by("student", "class").agg(error=1 - pl.col("correct").mean())
    odd = slices.row(
        by_predicate=(pl.col("slice") == "<b>") & (pl.col("metric") == "error_rate"), named=True
    )
    inside = pl.col("class").eq_missing("<b>")
    assert odd["value"] == pytest.approx(students.filter(inside)["error"].mean())
    assert odd["others"] == pytest.approx(students.filter(~inside)["error"].mean())
    assert odd["difference_low"] > 0.05 and odd["q_value"] < 0.001
    for metric, count in (("failure_rate", "failures"), ("quit_rate", "quits")):
        rows = slices.filter(metric=metric)
        assert rows["value"].dot(rows["students"]) == pytest.approx(audit.workspaces[count].item())
    assert slices.filter(metric="auc_gap").height == 4
    assert slices.filter(pl.col("q_value") < 0.05, metric="attempts").is_empty()


def test_tiny_groups_are_pooled_so_that_no_id_is_shown(audit, tmp_path, opened):
    assert set(audit.details["slices"]["slice"]) == {"7A", "<b>", "7C", "(blank)", "(small groups)"}
    report = audit.write(tmp_path / "out").read_text(encoding="utf-8")
    assert "simulated-" not in report + (tmp_path / "out" / "slices.csv").read_text()
    assert "<b>" in opened(report).locator(".brief tr", has_text="Higher").first.inner_text()


def test_the_command_reads_the_column_from_a_file(cli, log, tmp_path):
    flat = log.select("student", "correct", "class", kc=pl.col("kcs").list.first())
    flat.head(3000).write_csv(tmp_path / "log.csv")
    ran = cli("audit", tmp_path / "log.csv", "--by", "class", "--out", tmp_path / "out")
    assert ran.code == 0 and "error_rate" in ran.out
    for column in ("student", "klass"):
        ran = cli("audit", tmp_path / "log.csv", "--by", column, "--out", tmp_path / "out")
        assert ran.code == 2 and column in ran.err


def test_a_worksheet_s_quit_rate_is_of_all_who_started_and_nested_slices_are_not_tested():
    rng = np.random.default_rng(0)
    rows = [
        (f"{arm}{student}", arm, arm, "k", f"p{problem}", rng.random() < 0.7)
        for arm in "ab"
        for student in range(60)
        for problem in range(20 if student >= 6 else 3 + student)
    ]
    log = pl.DataFrame(
        rows, ["student", "workspace", "arm", "kc", "problem", "correct"], orient="row"
    )
    audit = bt.audit(log, by="arm", jobs=1)
    assert audit.details["slices"].filter(metric="quit_rate")["value"].to_list() == [0.1, 0.1]
    assert "nothing could be tested" in render(audit)


def test_partial_credit_gives_one_error_rate_in_slices_steps_and_the_editor(log):
    scored = log.with_columns(score=pl.when("correct").then(1.0).otherwise(0.5))
    scored = scored.with_columns(pl.col("class").is_null().cast(pl.String))
    audit, error = bt.audit(scored, by="class", jobs=1), (1 - pl.col("score")).mean()
    students = scored.filter(pl.col("class") == "true").group_by("student").agg(error=error)
    sliced = audit.details["slices"].filter(slice="true", metric="error_rate")
    assert sliced["value"].item() == pytest.approx(students["error"].mean())
    for steps in (audit.details["steps"], bt.Editor(scored).steps()):
        total = steps["error_rate"].dot(steps["attempts"])
        assert total == pytest.approx((1 - scored["score"]).sum())
    curves = (editor := bt.Editor(scored)).curves(editor.kcs)
    lost = (1 - scored["score"]).dot(scored["kcs"].list.len())
    assert curves["error_rate"].dot(curves["students"]) == pytest.approx(lost)


def test_the_error_rate_to_expect_counts_partial_credit(log):
    nearly = log.head(3000).with_columns(correct=pl.int_range(3000) % 4 == 0)
    scored = nearly.with_columns(score=pl.when("correct").then(1.0).otherwise(0.6))
    assert bt.audit(scored, jobs=1).summary["typical_error_rate"] == 0.3
