"""A team's weekly round: audit, decide in the workbench, hand over tickets, audit again."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

import beadtrace as bt
from beadtrace.auditing.storage.decisions_file import read_decisions, record_decision
from tests.auditing.detectors.test_items import RIGHT, simulated_test

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=alert(1)> *[a](b)* @all =1+1"


def finding_on(page, name):
    """Open the finding on a step, wherever it is folded."""
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    return page.locator("details.finding", has=page.locator("> summary", has_text=f"“{name}")).first


def save(page, name, **fields):
    form = finding_on(page, name).locator(".decide")
    for label, value in fields.items():
        field = form.get_by_label(label.title())
        field.select_option(value) if label == "decision" else field.fill(value)
    form.get_by_role("button", name="Save decision").click()
    expect(page.get_by_role("alert")).to_contain_text("Saved in")


def test_four_weeks_of_a_growing_real_log(real_log, cli, explore, page, opened, tmp_path):
    """The students of one real problem set, in the order in which they came, as four batches."""
    log = bt.read(real_log("experiments.csv.gz"), where="workspace=PSA98J7")
    log = log.with_columns(pl.col("time").dt.offset_by("250ms"))
    ends = log["time"].sort().gather([len(log) * n // 4 - 1 for n in (1, 2, 3, 4)]).to_list()
    luck = pl.lit(pl.Series(np.random.default_rng(0).random(len(log))))
    dismissed, mended, broken = "PRABJJJR", "PRABJJJJ", "PRABJJJX"

    def after(week, problem):
        return (pl.col("problem") == problem) & (pl.col("time") > ends[week - 1])

    log = log.drop("answer").with_columns(
        correct=(RIGHT | (after(2, mended) & (luck < 0.7))) & ~after(3, broken)
    )
    file, folder, decisions = (tmp_path / name for name in ("log.parquet", "audit", "team.csv"))

    def audit(week):
        log.filter(pl.col("time") <= ends[week - 1]).write_parquet(file)
        options = ["--decisions", decisions, "--fail-on", "high"] * decisions.exists()
        ran = cli("audit", file, "--out", folder, *options)
        report = opened((folder / "report.html").read_text(encoding="utf-8"))
        said = {
            (item.get_attribute("class"), item.inner_text().partition("“")[2][:8])
            for item in report.locator("#since dd:not(.muted)[class]").all()
        }
        return ran.code, said, report.locator("#first summary").all_inner_texts()

    def decide(name, decision):
        with explore(tmp_path, file, "--audit", folder, "--decisions", decisions) as address:
            page.goto(address)
            save(page, name, decision=decision, owner="The fractions team")

    def is_listed(name, listed):
        return any(f"“{name}" in line.partition("\n")[0] for line in listed)

    code, said, listed = audit(1)
    assert (code, said) == (0, set()) and is_listed(dismissed, listed) and is_listed(mended, listed)
    decide(dismissed, "dismissed")
    assert read_decisions(decisions)["as_of"].to_list() == [ends[0]]
    code, said, listed = audit(2)
    assert (code, said) == (0, {("dismissed", dismissed)}) and not is_listed(dismissed, listed)
    decide(mended, "done")
    code, said, listed = audit(3)
    assert (code, said) == (0, {("dismissed", dismissed), ("mended", mended)})
    assert not is_listed(mended, listed)
    code, said, listed = audit(4)
    assert (code, said) == (3, {("dismissed", dismissed), ("mended", mended), ("new", broken)})
    assert listed[0].startswith("High Errors jumped on a date") and is_listed(broken, listed[:1])
    assert pl.read_csv(folder / "history.csv")["run"].to_list() == [1, 2, 3, 4]


@pytest.fixture(scope="module")
def quiz(tmp_path_factory):
    """A simulated test with two hard questions, described by a hostile content file."""
    folder = tmp_path_factory.mktemp("quiz")
    simulated_test(easiness=[-1.5, -1.2] + [0.6] * 18).drop("kcs").write_csv(folder / "log.csv")
    urls = ["https://example.org/edit?q=0&x=(1)", "javascript:alert(1)"]
    content = {"problem": ["q0", "q1"], "text": [HOSTILE, "Why?"], "url": urls}
    pl.DataFrame(content).write_csv(folder / "content.csv")
    bt.audit(folder / "log.csv", content=folder / "content.csv", out=folder / "audit")
    return folder


def test_two_workbenches_on_one_file_lose_neithers_changes(quiz, explore, chromium, tmp_path):
    given = quiz / "log.csv", "--audit", quiz / "audit", "--decisions", tmp_path / "team.csv"
    (tmp_path / "team.csv").write_text("Key;Decision;Sprint\nolder-finding;Planned;7\n")
    with explore(tmp_path, *given) as one, explore(tmp_path, *given) as other:
        pages = [chromium.new_page() for _ in range(2)]
        for page, address in zip(pages, (one, other), strict=True):
            page.goto(address)
        save(pages[0], "q0", decision="planned")
        save(pages[1], "q0", note=HOSTILE)  # Its form still shows the finding as open.
        save(pages[0], "q1", owner="=Authors")
        expect(finding_on(pages[0], "q0").get_by_label("Note")).to_have_value(HOSTILE)
    assert read_decisions(tmp_path / "team.csv")["decision", "owner", "note"].rows() == [
        ("planned", None, None),
        ("planned", None, HOSTILE),
        ("open", "=Authors", None),
    ]
    written = pl.read_csv(tmp_path / "team.csv")
    assert (written["sprint"][0], written["owner"][2]) == (7, "'=Authors")


def test_many_writers_at_once_lose_no_decision(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: record_decision(tmp_path / "d.csv", f"k{n}", {}), range(24)))
    assert read_decisions(tmp_path / "d.csv").height == 24


def test_content_is_shown_as_text_and_only_web_links_are_live(quiz, explore, page, violations):
    with explore(quiz, "log.csv", "--audit", "audit") as address:
        page.goto(address)
        assert HOSTILE in finding_on(page, "q0").locator(".question").inner_text()
        assert finding_on(page, "q1").get_by_role("link", name="Open where").count() == 0
        assert violations(page) == []
        with page.expect_download() as coming:
            finding_on(page, "q0").get_by_role("link", name="Ticket as Markdown").click()
        ticket = coming.value.path().read_text(encoding="utf-8")
        finding_on(page, "q0").get_by_role("link", name="See the step's page").click()
        link = page.get_by_role("link", name="Open where it is edited")
        assert link.get_attribute("href") == "https://example.org/edit?q=0&x=(1)"
        assert page.locator("figcaption").all_inner_texts() == [
            "Answers by ability",
            "Errors over time",
        ]
        assert page.locator("main img").count() == 0 and violations(page) == []
    assert ticket in (quiz / "audit" / "tickets.md").read_text(encoding="utf-8")
    assert r"\<img src=x onerror=alert(1)\> \*\[a\](b)\* \@all" in ticket
    assert "[q0](https://example.org/edit?q=0&x=%281%29)" in ticket
    for part in "What is wrong", "For how many", "What to change", "How to tell that it worked":
        assert f"**{part}.**" in ticket
    rows = pl.read_csv(quiz / "audit" / "tickets.csv")
    assert set(rows["Priority"]) <= {"High", "Medium"} and "javascript" not in "".join(
        rows["Description"]
    )


@pytest.mark.parametrize(
    ("decision", "later", "standing", "is_listed"),
    [
        ("dismissed", -1.0, "dismissed", False),
        ("dismissed", -3.5, "worse", True),
        ("done", 0.6, "mended", False),
        ("done", -1.0, "not_mended", True),
        ("done", None, "too_soon", False),
        ("planned", 0.6, None, None),
    ],
)
def test_a_decision_typed_by_hand_is_judged_on_later_answers(
    tmp_path, decision, later, standing, is_listed
):
    log = simulated_test(easiness=[-1.0] + [0.6] * 19).drop("answer")
    key = bt.audit(log, out=tmp_path / "audit").findings.filter(kind="hard_step")["key"].item()
    if later is not None:
        more = simulated_test(seed=1, easiness=[later] + [0.6] * 19).drop("answer")
        moved = more.with_columns(
            pl.col("time").dt.offset_by("1y"), student="new " + pl.col("student")
        )
        log = pl.concat([log, moved])
    (tmp_path / "team.csv").write_text(f"key,decision,owner,note\n{key},{decision},,\n")
    for _ in range(2):  # The second run remembers how things stood at the decision.
        result = bt.audit(log, out=tmp_path / "audit", decisions=tmp_path / "team.csv")
        assert result.details["decisions"]["standing"].item() == standing
        assert is_listed in (None, "q0" in result.to_fix["problem"])


@pytest.mark.parametrize(
    "saved", ["2026-03-14 12:00", "3/14/2026 12:00", "14.03.2026 12:00", "46095.5"]
)
def test_a_decision_keeps_its_date_however_a_spreadsheet_saves_it(tmp_path, saved):
    (tmp_path / "team.csv").write_text(f"key,decision,as_of\na,done,{saved}\nb,open,\n")
    dates = read_decisions(tmp_path / "team.csv")["as_of"].to_list()
    assert dates == [datetime(2026, 3, 14, 12), None]


def test_a_mistyped_decision_is_refused_by_row(tmp_path):
    (tmp_path / "team.csv").write_text("key,decision\na,open\nb,wontfix\n")
    with pytest.raises(bt.InputError, match=r"team.csv.*row 3.*wontfix.*dismissed"):
        bt.audit(simulated_test(), decisions=tmp_path / "team.csv")
