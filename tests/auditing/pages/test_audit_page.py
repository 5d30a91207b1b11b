import re
from dataclasses import replace
from itertools import combinations

import polars as pl
import pytest
from playwright.sync_api import expect

from beadtrace.auditing.pages.briefs import slug, write_briefs
from beadtrace.auditing.pages.overview import chance_of_at_least, groupings
from beadtrace.auditing.pages.report import pages
from beadtrace.auditing.storage.folder import Audit
from beadtrace.auditing.tables import RULES, STOPS
from tests.auditing.pages.made_up_audit import made_up_audit, render, with_details, with_findings
from tests.pages.printing import printed

HOSTILE = "</script></noscript><img src=x onerror=alert(1)>\"'{{ 7*7 }}<!-- {}"
NOTHING_MEASURED = dict.fromkeys(
    f"{metric}_{end}" for metric in ("failure", "quit") for end in ("rate", "low", "high")
) | dict.fromkeys(("auc_gap", "gap_low", "gap_high"))


def column(page, number):
    return page.locator(f"#workspaces tbody tr:visible > :nth-child({number})").all_inner_texts()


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


def test_a_brief_leads_with_three_causes_and_folds_the_rest(opened):
    cause = {"kind": "gaming", "kc": None, "students_saved": 40.0, "students_saved_low": 25.0}
    effect = {"kind": "too_hard", "severity": "low", "cause": 0}
    repeats = [{"kind": "too_easy", "kc": f"k{n}", "severity": "medium"} for n in range(9)]
    page = opened(render(with_findings(made_up_audit(), cause, *repeats, effect)))
    leading = page.locator(".featured > .finding > summary").all_inner_texts()
    assert len(leading) == 3 and "k1" in leading[2]
    assert "Students game the system" in leading[0] and "40 more could" in leading[0]
    assert (
        page.inner_text(".featured .further > summary") == "7 more findings, 7 of medium severity"
    )
    assert "Too hard" in page.locator(".featured .finding").first.inner_text()
    assert "Too hard" not in page.inner_text("#faults") + page.inner_text(".ranking")


def test_a_fault_that_workspaces_share_is_shown_once_with_the_one_to_start_with(opened):
    audit = made_up_audit()
    sharing = audit.workspaces["workspace"][2:7].to_list()
    audit = with_findings(audit, *({"workspace": w, "portfolio_finding": 0} for w in sharing))
    audit = replace(audit, findings=audit.findings.head(1).with_columns(workspaces=5))
    shared = opened(render(audit)).locator("#first .finding")
    assert "in 5 workspaces" in shared.inner_text()
    assert shared.locator("a").all_text_contents() == sharing[:1]


@pytest.mark.parametrize(
    ("action", "change"),
    [
        ("Teach it. Then test it.", "“Mr. T”: Teach it."),
        ("Merge “Mr. T” and “b. c”. Then test it.", "Merge “Mr. T” and “b. c”."),
    ],
)
def test_the_first_screen_gives_one_sentence_that_names_the_kc(action, change):
    audit = with_findings(made_up_audit(), {"kc": "Mr. T", "action": action})
    assert write_briefs(audit)[0].first_change == change


def test_the_report_opens_with_ten_findings_then_five_workspaces_and_says_simulated(opened):
    audit = made_up_audit()
    page = opened(render(audit))
    assert page.locator(".ranking h3").all_inner_texts() == list(audit.workspaces["workspace"][:5])
    assert audit.workspaces["reason"][0].strip() in page.inner_text(".ranking")
    assert page.locator("h2").first.inner_text() == "Fix these first"
    assert page.locator(".first > li").count() == 10
    box = page.locator(".first > li").nth(4).bounding_box()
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
    assert page.inner_text("#matches") == "4 of 12 workspaces match “SOLVER”"


def test_a_link_shows_one_brief_with_its_charts_and_back_returns(opened, violations):
    audit = made_up_audit()
    last = audit.workspaces["workspace"][-1]
    page = opened(render(audit))
    assert violations(page) == []

    page.locator("#workspaces").get_by_role("link", name=last, exact=True).press("Enter")
    page.wait_for_selector(".brief:target h3")
    assert page.locator("h3:visible").all_inner_texts() == [last]
    assert page.locator(".brief:target .grid .plot:visible").count() == 3
    assert page.title() == f"{last} · beadtrace"
    for words in ("Evidence", "Change", "Expected gain", "What if", "Remaining", "Guess"):
        assert words in page.inner_text(".brief:target")
    assert violations(page) == []

    page.reload()
    assert page.locator("h3:visible").all_inner_texts() == [last]
    page.go_back()
    assert page.locator(".ranking").is_visible()
    assert page.title() == "What to fix first · beadtrace"


def test_a_dot_leads_to_its_brief(opened):
    audit = made_up_audit()
    page = opened(render(audit))
    page.locator("#portfolio .plot a.ink").last.click()
    assert page.inner_text(".brief:target h3") == audit.workspaces["workspace"][0]


def test_briefs_open_without_scripts(opened):
    audit = made_up_audit()
    page = opened(render(audit), java_script_enabled=False)
    page.locator("#workspaces tbody a").last.click()
    assert page.inner_text(".brief:target h3") == audit.workspaces["workspace"][-1]


def test_hostile_names_stay_text(opened):
    audit = made_up_audit(name=HOSTILE, kc_name=HOSTILE)
    page = opened(render(audit))
    assert page.locator(".ranking h3").first.inner_text() == audit.workspaces["workspace"][0]
    dot = page.locator("#portfolio .plot a.ink title").last
    assert dot.text_content() == audit.workspaces["workspace"][0]
    page.locator("#workspaces tbody a").last.click()
    assert HOSTILE.replace("{}", "0") in page.inner_text(".brief:target .parameters")
    assert page.locator("img").count() == 0
    name, alone = list(pages(audit))[1]
    assert re.fullmatch(r"briefs/[a-z0-9-]+\.html", name)
    page = opened(alone)
    assert page.inner_text("h1") == audit.workspaces["workspace"][0]
    assert page.locator("samp").first.text_content() == HOSTILE.replace("{}", "0")
    assert page.locator("img, script").count() == 0


def test_what_was_not_measured_is_not_ranked_or_drawn(opened):
    audit = made_up_audit(**NOTHING_MEASURED, note=pl.lit("Too small to judge."))
    page = opened(render(audit))
    assert page.locator(".ranking, #portfolio .plot").count() == 0
    assert page.inner_text("#workspaces").count("Too small to judge.") == 12
    assert set(column(page, 5)) == {"\N{EN DASH}"}


def test_a_failure_rate_that_rests_on_no_rule_is_not_shown_or_acted_on():
    trusted, doubted = (
        render(made_up_audit(1, failure_status=pl.lit(status)))
        for status in ("measured", "no_rule")
    )
    for words in ("Failure rate, logged", "had not mastered", "Raise the cap.", "Advised"):
        assert words in trusted and words not in doubted


def test_where_nobody_can_fail_quitting_leads(opened):
    page = opened(render(made_up_audit(failure_status=pl.lit("no_cap"), failure_rate=0.0)))
    assert page.locator(".ranking .metric").first.inner_text().split()[1] == "quit"
    assert page.locator(".featured .stats dt").first.inner_text() == "Quit rate"


def test_the_rule_is_told_and_the_pile_up_drawn_at_the_cap(opened):
    rule = {"kind": "in_a_row", "in_a_row": 3, "streak": "answers", "min_problems": 1}
    rule |= {"workspace": "Workspace 0", "max_problems": 7, "counted": "problems"}
    stops = [("Workspace 0", n, 40, 300 * (n == 7), 5, 0, 0) for n in range(3, 8)]
    stops = pl.DataFrame([*stops, ("Workspace 0", 90, 1, 0, 0, 0, 0)], STOPS, orient="row")
    audit = with_details(made_up_audit(1), rules=pl.DataFrame([rule], RULES), stops=stops)
    page = opened(render(audit))
    assert "3 right in a row" in page.inner_text(".rule")
    assert "1 student went on further" in page.inner_text(".stops")
    failed, cap = (
        page.locator(f".stops path.{tone}").evaluate(
            "mark => { const b = mark.getBBox(); return b.x + b.width }"
        )
        for tone in ("orange", "ink")
    )
    sixth = float(page.locator(".stops text", has_text=re.compile("^6$")).get_attribute("x"))
    assert (failed - sixth) / 2 == pytest.approx(
        cap - failed, abs=1
    )  # Half a column beyond the seventh.


def test_a_single_workspace_opens_on_its_brief(opened):
    page = opened(render(made_up_audit(1, failure_source=pl.lit("replayed"))))
    assert page.locator("#workspaces, .ranking").count() == 0
    assert "Failure rate, replayed" in page.inner_text(".brief")
    page.goto(f"{page.url}#workspace-{slug('Workspace 0')}")
    assert "no mastery status" in page.inner_text(".brief:target .caveats")


def test_further_models_and_a_remap_get_their_columns(opened):
    remap = dict.fromkeys(("bkt_auc", "dkt_auc", "auc_gap", "gap_low", "gap_high"), 0.012)
    further = {f"remap_{name}": value for name, value in remap.items()} | {"remap_kcs": 9}
    audit = made_up_audit(best_lr_auc=0.876, **further)
    audit.summary["settings"]["models"] = ["best-lr"]
    page = opened(render(audit))
    assert set(column(page, 10)) == {"0.876"}
    assert "Gap with your 9 KCs\n+0.012" in page.inner_text(".featured .stats")


def test_a_portfolio_of_the_published_size_is_under_ten_megabytes():
    assert len(render(made_up_audit(308, kcs=7)).encode()) < 10_000_000


def test_an_address_names_the_same_workspace_whatever_its_rank():
    first, again = made_up_audit(), made_up_audit(students=pl.col("students").reverse())
    assert first.workspaces["workspace"].to_list() != again.workspaces["workspace"].to_list()
    addresses = [{b.name: (b.anchor, b.file) for b in write_briefs(a)} for a in (first, again)]
    assert addresses[0] == addresses[1]
    alike = ["a b", "A B", "a/b", "á b", "分数", "小数", "", "x" * 300, "y" + "x" * 300]
    assert len({slug(name) for name in alike}) == len(alike)


def test_search_takes_phrases_and_accents_and_agrees_with_its_box_after_back(opened, tmp_path):
    audit = made_up_audit(20, name="Équations {}")
    courses = pl.Series("course", [f"Simulated course {n % 3 + 1}" for n in range(20)])
    page = opened(render(replace(audit, workspace_info=audit.workspace_info.with_columns(courses))))
    for query, rows in {
        "Simulated course 2": 7,
        "equations 13": 1,
        'table "course 3"': 6,
        "quation": 20,
        "course 44": 0,
        "  ÉQUATIONS   1 ": 11,
    }.items():
        page.get_by_label("Search").fill(query)
        assert len(column(page, 2)) == rows, query
    page.goto("about:blank")
    page.go_back()
    rows = page.locator("#workspaces tbody tr:visible")
    expect(rows).to_have_count(11 if page.get_by_label("Search").input_value() else 20)


def test_a_phone_keeps_names_in_view_and_gives_evidence_the_width(opened):
    page = opened(render(made_up_audit()))
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator("#workspaces .scrolling").evaluate("box => box.scrollLeft = box.scrollWidth")
    assert 0 <= page.locator("#workspaces tbody th").first.bounding_box()["x"] < 40
    assert page.locator(".featured .finding dd").first.bounding_box()["width"] > 270


def test_a_printed_brief_starts_on_page_one_with_its_findings_open(opened):
    low = [{"severity": "low", "evidence": f"Folded evidence {n}."} for n in range(5)]
    page = opened(render(with_findings(made_up_audit(), *low)))
    page.locator(".ranking a").first.click()
    sheets = printed(page)
    assert "What is wrong, and what to change" in sheets[0]
    assert all(f"Folded evidence {n}." in "".join(sheets) for n in range(5))
    assert page.locator(".brief:target > .finding[open]").count() == 1


def test_a_printed_table_repeats_its_headings_and_states_its_filter(opened):
    page = opened(render(made_up_audit(120, kcs=1)))
    page.get_by_label("Search").fill("table")
    sheets = [sheet for sheet in printed(page) if re.search(r"and 2 more", sheet)]
    assert len(sheets) > 2
    assert all(re.search(r"Priority +Workspace +Students", sheet) for sheet in sheets)
    assert "80 of 120 workspaces match “table”" in "".join(sheets)


def test_a_finding_leads_to_all_its_steps(chromium, tmp_path):
    report = Audit(**vars(made_up_audit(2, steps=195))).write(tmp_path)
    page = chromium.new_page()
    page.goto(report.as_uri())
    page.get_by_text("All its 195 steps").first.click()
    page.get_by_role("link", name="own page").first.click()
    expect(page.locator(".its-steps[open] tbody tr:visible")).to_have_count(195)
    page.close()


def test_a_standalone_brief_names_no_other_workspace_and_needs_nothing_else(opened, violations):
    audit = made_up_audit(name="Workspace {} of twelve")
    _, *briefs = pages(audit)
    assert len({name for name, _ in briefs}) == 12
    page = opened(briefs[4][1])
    assert set(re.findall(r"Workspace \d+ of", page.content())) == {page.inner_text("h1")[:-7]}
    assert "Simulated data" in page.inner_text("header")
    assert violations(page) == []


def test_a_curve_says_where_it_is_pooled_and_that_it_goes_on():
    audit = made_up_audit(1, kcs=1)
    at = pl.col("opportunity")
    curves = audit.details["curves"].with_columns(
        last_opportunity=pl.when(at == 20).then(64).otherwise(at), later_attempts=37 * (at == 20)
    )
    page = render(with_details(audit, curves=curves))
    for words in ("pooled after 19", "by opportunity 64", "It goes on: 37 later attempts"):
        assert words in page


def test_a_forecast_is_headed_by_the_unit_that_was_counted():
    audit = made_up_audit(1)
    counted = audit.details["what_if"].with_columns(unit=pl.lit("opportunities"))
    page = render(with_details(audit, what_if=counted))
    assert ">Opportunities<" in page and ">Problems<" not in page


def test_charts_leave_out_a_rate_of_too_few_students():
    def charts(rate):
        audit = made_up_audit(failure_status=pl.Series(["too_few_students"] + ["measured"] * 11))
        own = pl.when(pl.col("workspace") == "Workspace 0").then(rate).otherwise("failure_rate")
        page = render(replace(audit, workspaces=audit.workspaces.with_columns(failure_rate=own)))
        return re.findall(r"(?s)<svg[^>]*ailure rate[^>]*table below.*?</svg>", page)

    assert len(charts(0.1)) == 2
    assert charts(0.1) == charts(1.0)
