import polars as pl
import pytest

import beadtrace as bt
from tests.auditing.trials.test_roster import LOG, ROSTER, compared, made_up_trial, row


def report(folder, *trial, **options):
    table = compared(*trial, out=folder, **options)
    return table, (folder / "trial.html").read_text(encoding="utf-8")


def test_the_report_gives_the_verdict_and_draws_it_on_one_page(tmp_path, opened, violations):
    table, html = report(tmp_path, outcome="exam", covariate="prior")
    page, found = opened(html), row(table, "exam", "(all)")
    assert page.inner_text(".verdict") == "“exam” is higher under “Treatment” than under “Control”."
    assert f"adjusted for prior, is {found['difference']:+.2f}" in page.inner_text("main")
    assert "Simulated data" in page.inner_text("header")
    # The diamond's ends are as far from the zero line as the interval's are from zero.
    diamond = page.locator(".pooled .forest path").first.bounding_box()
    zero = page.locator(".pooled .zero").first.evaluate("line => line.getBoundingClientRect().x")
    ratio = (diamond["x"] - zero) / (diamond["x"] + diamond["width"] - zero)
    assert ratio == pytest.approx(found["low"] / found["high"], abs=0.02)
    assert page.pdf(format="A4").count(b"/Type /Page\n") == 1
    assert violations(page) == []
    assert pl.read_csv(tmp_path / "trial.csv").shape == table.shape


def test_the_files_name_no_student_and_keep_names_as_text(tmp_path):
    log, roster = made_up_trial(("control", "=<i>new</i>"), ["<b>", "b"])
    _, html = report(tmp_path, log, roster.with_columns(name="student"), covariate="name")
    text = (tmp_path / "trial.csv").read_text(encoding="utf-8")
    assert "simulated-" not in html + text
    assert "<i>new" not in html and "<th><b>" not in html and ",=" not in text


def test_the_report_warns_of_what_weakens_the_verdict(tmp_path):
    treated, in_a = pl.col("arm") == "Treatment", pl.col("workspace") == "a"
    kept = ~treated | (pl.int_range(pl.len()) % 2 == 0)
    roster = ROSTER.with_columns(
        pl.col("prior") + treated, pl.when(kept).then(pl.col("exam") + 30 * (treated & in_a))
    )
    _, sound = report(tmp_path, *made_up_trial(seed=1), outcome="exam", covariate="prior")
    _, weak = report(tmp_path, LOG, roster, outcome="exam", covariate="prior")
    for warning in ("differs between workspaces", "lost different shares", "before the trial"):
        assert warning in weak and warning not in sound


def test_the_report_says_when_missing_results_could_explain_the_effect(tmp_path, opened):
    log, roster = made_up_trial(size=300, seed=2)
    assert "Lee" not in report(tmp_path, log, roster, outcome="exam")[1]
    stayed = (pl.col("arm") == "Control") | (pl.col("exam") > 45)
    table, html = report(
        tmp_path, log, roster.with_columns(pl.when(stayed).then("exam")), outcome="exam"
    )
    found, words = row(table, "exam", "(all)"), opened(html).inner_text(".bounds")
    assert found["verdict"] == "higher" and found["lee_low"] < 0  # The true effect is 0.
    assert f"to {found['lee_high']:+.2f}" in words and "could explain" in words


@pytest.mark.parametrize("students", [1, 3])
def test_a_tiny_trial_has_a_report(tmp_path, students):
    roster = ROSTER.join(LOG, "student", "semi").group_by("arm").head(students)
    _, html = report(tmp_path, LOG, roster, outcome="exam")
    assert ("too little data" in html) == (students == 1)


def test_another_file_in_the_folder_is_not_replaced(tmp_path):
    ROSTER.write_csv(tmp_path / "trial.csv")
    with pytest.raises(bt.InputError, match="reads that file"):
        compared(roster=tmp_path / "trial.csv", out=tmp_path)
