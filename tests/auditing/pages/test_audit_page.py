from dataclasses import replace
from itertools import combinations

import polars as pl
import pytest

from beadtrace.auditing.detectors.tables import FINDINGS, KINDS
from beadtrace.auditing.pages import render
from beadtrace.auditing.pages.briefs import FAULTS, write_briefs
from beadtrace.auditing.pages.overview import chance_of_at_least, groupings
from beadtrace.auditing.ranking import UNSUPPORTED_NOTE
from tests.auditing.pages.made_up_audit import made_up_audit

HOSTILE = "</script></noscript><img src=x onerror=alert(1)>\"'{{ 7*7 }}<!-- {}"
NOTHING_MEASURED = dict.fromkeys(
    ("failure_rate", "failure_low", "failure_high", "auc_gap", "gap_low", "gap_high")
)


def column(page, number):
    return page.locator(f"#workspaces tbody tr:visible > :nth-child({number})").all_inner_texts()


def test_every_kind_of_finding_has_plain_words():
    assert set(FAULTS) == set(KINDS)


def test_chance_matches_a_count_of_every_draw():
    draws = list(combinations(range(9), 4))
    hits = [sum(workspace < 3 for workspace in draw) for draw in draws]
    for least in range(4):
        expected = sum(count >= least for count in hits) / len(draws)
        assert chance_of_at_least(least, 3, 4, 9) == pytest.approx(expected)


def test_a_pattern_is_blamed_only_when_it_holds_the_largest_gaps():
    audit = made_up_audit(30)
    unrelated = pl.Series("course", ["A", "B"] * 15)
    info = audit.workspace_info.with_columns(unrelated, section="workspace")
    pattern, course = groupings(write_briefs(replace(audit, workspace_info=info)))
    assert (pattern.groups[0].name, len(pattern.groups[0].largest)) == ("solver", 10)
    assert pattern.beyond_chance
    assert course.attribute == "course" and not course.beyond_chance


def with_findings(audit, *rows):
    """The audit with these findings alone, all in its first workspace."""
    usual = audit.findings.row(0, named=True) | {"workspace": audit.workspaces["workspace"][0]}
    numbered = [usual | {"finding": number} | row for number, row in enumerate(rows)]
    return replace(audit, findings=pl.DataFrame(numbered, schema=FINDINGS))


def test_a_brief_leads_with_the_cause_and_folds_repeats(opened):
    cause = {"kind": "gaming", "kc": None}
    effect = {"kind": "too_hard", "severity": "low", "cause": 0}
    repeats = [{"kind": "too_easy", "kc": f"k{n}", "severity": "medium"} for n in range(9)]
    page = opened(render(with_findings(made_up_audit(), cause, *repeats, effect)))
    assert page.locator(".featured summary:visible").all_inner_texts() == [
        "High Students game the system",
        "Medium Too easy: k0",
        "8 more like this, 8 of medium severity",
    ]
    assert "Too hard" in page.locator(".featured .finding").first.inner_text()
    assert "Too hard" not in page.inner_text("#faults") + page.inner_text(".ranking")


@pytest.mark.parametrize(
    ("action", "change"),
    [
        ("Teach it. Then test it.", "Mr. T: Teach it."),
        ("Merge “Mr. T” and “b. c”. Then test it.", "Merge “Mr. T” and “b. c”."),
    ],
)
def test_the_first_screen_gives_one_sentence_that_names_the_kc(action, change):
    audit = with_findings(made_up_audit(), {"kc": "Mr. T", "action": action})
    assert write_briefs(audit)[0].first_change == change


def test_the_first_screen_holds_the_top_five_and_says_simulated(opened):
    audit = made_up_audit()
    page = opened(render(audit))
    assert page.locator(".ranking h2").all_inner_texts() == list(audit.workspaces["workspace"][:5])
    assert audit.workspaces["reason"][0] in page.inner_text(".ranking")
    box = page.locator(".ranking").bounding_box()
    assert box["y"] + box["height"] <= page.viewport_size["height"]
    assert "Simulated data" in page.inner_text("nav")


def test_the_table_sorts_and_searches_by_keyboard(opened):
    audit = made_up_audit(
        **{
            name: pl.when(pl.col("workspace") != "Workspace 4").then(name)
            for name in ("auc_gap", "gap_low")
        }
    )
    page = opened(render(audit))
    for descending in (True, False):
        page.get_by_role("button", name="AUC gap").press("Enter")
        expected = audit.workspaces.sort("auc_gap", descending=descending, nulls_last=True)
        assert column(page, 2) == expected["workspace"].to_list()
    page.get_by_role("button", name="Workspace").press("Space")
    assert column(page, 2) == [f"Workspace {number}" for number in range(12)]
    page.get_by_label("Search").press_sequentially("SOLVER")
    assert column(page, 2) == [f"Workspace {number}" for number in (0, 3, 6, 9)]
    assert page.inner_text("#matches") == "4 of 12 workspaces"


def test_a_link_shows_one_brief_with_its_charts_and_back_returns(opened, violations):
    audit = made_up_audit()
    last = audit.workspaces["workspace"][-1]
    page = opened(render(audit))
    page.locator("#portfolio").scroll_into_view_if_needed()
    page.wait_for_selector("[data-spec=gap-size] svg")
    assert violations(page) == []

    page.locator("#workspaces").get_by_role("link", name=last, exact=True).press("Enter")
    page.locator(".brief:target .chart").first.scroll_into_view_if_needed()
    page.wait_for_selector(".brief:target .chart svg")
    assert page.locator("h3:visible").all_inner_texts() == [last]
    assert page.locator(".brief:target .chart").first.locator(".mark-symbol path").count() == 20
    for words in ("Evidence", "Change", "Expected gain", "What if?", "Remaining", "Guess"):
        assert words in page.inner_text(".brief:target")
    assert violations(page) == []

    page.reload()
    assert page.locator("h3:visible").all_inner_texts() == [last]
    page.go_back()
    assert page.locator(".ranking").is_visible()


def test_a_dot_leads_to_its_brief(opened):
    audit = made_up_audit()
    page = opened(render(audit))
    page.locator("#portfolio").scroll_into_view_if_needed()
    page.locator("[data-spec=failure-gap] .role-mark text", has_text="1").click()
    assert page.inner_text(".brief:target h3") == audit.workspaces["workspace"][0]


def test_briefs_open_without_scripts(opened):
    audit = made_up_audit()
    page = opened(render(audit), java_script_enabled=False)
    page.locator("#workspaces tbody a").last.click()
    assert page.inner_text(".brief:target h3") == audit.workspaces["workspace"][-1]


def test_printing_draws_the_charts_never_scrolled_to(opened):
    page = opened(render(made_up_audit()))
    assert page.locator(".featured .chart svg").count() == 0
    page.pdf()
    assert page.locator(".featured .chart svg").count() == 9


def test_hostile_names_stay_text(opened):
    audit = made_up_audit(name=HOSTILE, kc_name=HOSTILE)
    page = opened(render(audit))
    assert page.locator(".ranking h2").first.inner_text() == audit.workspaces["workspace"][0]
    page.locator("#portfolio").scroll_into_view_if_needed()
    page.locator("[data-spec=failure-gap] .role-mark text", has_text="1").hover()
    assert audit.workspaces["workspace"][0] in page.inner_text("#vg-tooltip-element")
    page.locator("#workspaces tbody a").last.click()
    assert HOSTILE.replace("{}", "0") in page.inner_text(".brief:target .parameters")
    assert page.locator("img").count() == 0


def test_what_was_not_measured_is_not_ranked_or_drawn(opened):
    audit = made_up_audit(**NOTHING_MEASURED, note=pl.lit("Too small to judge."))
    page = opened(render(audit))
    assert page.inner_text("h1") == "These workspaces cannot be ranked"
    assert page.locator(".ranking, #portfolio .chart").count() == 0
    assert page.inner_text("#workspaces").count("Too small to judge.") == 12
    assert set(column(page, 5)) == {"\N{EN DASH}"}


def test_a_failure_rate_that_is_not_ranked_is_not_shown_or_acted_on():
    audit = made_up_audit(1)
    unranked = audit.workspaces.with_columns(failure_rank=None, note=pl.lit(UNSUPPORTED_NOTE))
    trusted, doubted = (render(replace(audit, workspaces=w)) for w in (audit.workspaces, unranked))
    for words in ("Failure rate, logged", "had not mastered", "Raise the cap.", "Advised"):
        assert words in trusted and words not in doubted


def test_a_single_workspace_opens_on_its_brief(opened):
    page = opened(render(made_up_audit(1, failure_source=pl.lit("replayed"))))
    assert page.locator("#workspaces, .ranking").count() == 0
    assert "Failure rate, replayed" in page.inner_text(".brief")
    assert "replayed" in page.inner_text(".caveats")


def test_further_models_and_a_remap_get_their_columns(opened):
    remap = dict.fromkeys(("bkt_auc", "dkt_auc", "auc_gap", "gap_low", "gap_high"), 0.012)
    further = {f"remap_{name}": value for name, value in remap.items()} | {"remap_kcs": 9}
    audit = made_up_audit(best_lr_auc=0.876, **further)
    audit.summary["settings"]["models"] = ["best-lr"]
    page = opened(render(audit))
    assert set(column(page, 9)) == {"0.876"}
    assert "Gap with your 9 KCs\n+0.012" in page.inner_text(".featured .stats")


def test_a_portfolio_of_the_published_size_is_under_ten_megabytes():
    assert len(render(made_up_audit(308, kcs=7)).encode()) < 10_000_000
