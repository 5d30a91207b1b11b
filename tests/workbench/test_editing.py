"""Editing across workspaces, logs, pages and tabs."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect

import beadtrace as bt
from beadtrace.auditing.exploring.saved_edits import default_patch
from beadtrace.auditing.simulation import Design, simulate_workspace
from tests.workbench.client import Client

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def shared():
    """Workspaces a to c have the same KCs, and only c has problem p04. d has one of its own."""
    log = simulate_workspace(Design(students=30, kcs=3, seed=3)).log
    fewer = log.filter(pl.col("problem") != "p04")
    own = log.with_columns(pl.col("kcs").list.eval(pl.element().replace("skill-01", "own")))
    logs = {"a": fewer, "b": fewer, "c": log, "d": own}
    return pl.concat(each.with_columns(workspace=pl.lit(name)) for name, each in logs.items())


def having(client, log, kc):
    """The workspaces and problems that have a KC, as another command reads the patch."""
    patched = bt.read(log, kc_model=client.patch) if client.patch.exists() else log
    rows = patched.filter(pl.col("kcs").list.contains(kc))
    return "".join(rows["workspace"].unique().sort()), set(rows["problem"])


def ticked(page):
    return re.findall(r'value="(\[.*\])" checked', page.text)


@pytest.mark.parametrize(("scope", "reached"), [("here", "a"), ("all", "abc")])
def test_a_split_reaches_this_workspace_or_all_as_chosen(shared, tmp_path, scope, reached):
    client = Client(shared, tmp_path)
    page = client.get("/steps", kc="skill-01", match="p0")
    assert "This KC is in 3 workspaces" in page.text and "All 3 workspaces" in page.text
    steps = [step for step in ticked(page) if "p05" not in step]
    form = {"operation": "split", "kc": "skill-01", "match": "p0", "name": "new", "step": steps}
    verdict = client.post("/edit", **form, scope=scope).text
    assert ("made in 3 workspaces" if scope == "all" else "this workspace only") in verdict
    workspaces, problems = having(client, shared, "new")
    assert workspaces == reached and "p05" not in problems
    assert ("p04" in problems) == (scope == "all")


def test_a_merge_in_all_workspaces_is_undone_and_redone_as_one(shared, tmp_path):
    client = Client(shared, tmp_path)
    merge = {"operation": "merge", "kc": "skill-01", "other": "skill-02", "name": "both"}
    client.post("/edit", **merge, scope="all")
    assert having(client, shared, "both")[0] == "abcd"
    assert having(client, shared, "skill-02")[0] == ""

    client = Client(shared, tmp_path)
    client.workspace = "b"
    client.post("/edit", operation="rename", kc="both", name="later")
    client.workspace = "a"
    assert "Undo the later edits there first" in client.post("/undo").text
    client.workspace = "b"
    client.post("/undo")
    client.post("/undo")
    assert not client.patch.exists()
    client.workspace = "c"
    client.post("/redo")
    assert having(client, shared, "both")[0] == "abcd"


def test_an_edit_that_one_workspace_refuses_is_made_in_none(shared, tmp_path):
    client = Client(shared, tmp_path)
    refused = client.post("/edit", operation="rename", kc="skill-02", name="own", scope="all")
    assert "d has a KC 'own' already" in refused.text and not client.patch.exists()


def test_a_merge_under_a_third_kcs_name_asks_first(shared, tmp_path):
    client = Client(shared, tmp_path)
    merge = {"operation": "merge", "kc": "skill-01", "other": "skill-02", "name": "skill-03"}
    assert "Merge all three" in client.post("/edit", **merge).text
    elsewhere = client.post("/edit", **merge | {"name": "own", "scope": "all"})
    assert "name of a KC in d" in elsewhere.text and not client.patch.exists()
    made = client.post("/edit", **merge, confirmed=1)
    assert "Merge “skill-01” and “skill-02” and “skill-03”" in made.text
    assert client.opened.kcs == ["skill-03"]


def test_redo_outlasts_opening_other_workspaces(shared, tmp_path):
    client = Client(shared, tmp_path)
    client.post("/edit", operation="rename", kc="skill-01", name="new")
    client.post("/undo")
    for other in "bcd":
        client.get("/workspace", workspace=other)
    assert client.post("/redo").status == 200 and "new" in client.opened.kcs


def test_a_tried_finding_leads_to_its_own_verdict(log, audit_folder, tmp_path):
    client = Client(log, tmp_path, audit_folder)
    button = re.search(r'action="(/try[^"]+)"', client.get("/workspace").text)[1]
    title = re.search("<h1>.*</h1>", client.send(button, {}).text)[0]
    client.post("/edit", operation="rename", kc=client.opened.kcs[-1], name="later")
    link = re.search(r'href="([^"]+)">Tried: see the verdict', client.get("/workspace").text)[1]
    assert "Split" in title and title in client.send(link).text


def test_a_ticket_has_the_verdict_on_its_own_edit_until_that_is_undone(log, audit_folder, tmp_path):
    client = Client(log, tmp_path, audit_folder)
    finding = next(f for f in client.site.briefs["merged"].findings if f["kind"] == "merged_kc")
    untried = client.get("/ticket", key=finding["key"]).text
    assert "That is a best case" in untried and "Tested on the log" not in untried

    other = next(kc for kc in client.opened.kcs if kc != finding["kc"])
    client.post("/edit", operation="rename", kc=other, name="elsewhere")
    client.post("/try", finding=finding["finding"])
    verdict = f"{client.opened.edits[1]}. {client.opened.comparison(2).verdict}"
    for path, form in ("/ticket", "md"), ("/ticket", "csv"), ("/workspace", ""), ("/", ""):
        page = client.get(path, key=finding["key"], **{"as": form})
        assert f"**Tested on the log.** {verdict}\n" in page.text
    client.post("/undo")
    assert client.get("/ticket", key=finding["key"]).text == untried


def test_a_key_that_matches_no_finding_is_named_until_it_is_corrected(log, audit_folder, tmp_path):
    client = Client(log, tmp_path, audit_folder)
    key = client.site.briefs["merged"].findings[0]["key"]
    for written, is_noted in (f"{key}0", True), (key, False):
        client.site.decisions.write_text(f"key,decision\n{written},planned\n", "utf-8")
        assert (f"match nothing here: '{written}'" in client.get("/").text) == is_noted


@pytest.mark.parametrize("by_hand", ["split", "retag"])
def test_trying_an_edit_that_was_made_by_hand_gives_a_working_page(
    log, audit_folder, tmp_path, by_hand
):
    client = Client(log, tmp_path, audit_folder)
    button = re.search(r'action="(/try[^"]+)"', client.get("/workspace").text)[1]
    edit = json.loads(next(f["edit"] for f in client.site.briefs["merged"].findings if f["edit"]))
    steps = [json.dumps(step) for step in edit["steps"]]
    client.post("/edit", operation=by_hand, kc=edit["kcs"][0], name="mine", step=steps)
    assert button.partition("finding=")[2] not in client.get("/workspace").text.partition("/try")[2]
    page = client.send(button, {})
    assert 'id="verdict"' in page.text and "“mine”" in page.text and len(client.opened.edits) == 1


def test_two_logs_of_one_name_keep_separate_patches(shared, explore, page, tmp_path, monkeypatch):
    def rename(season, name):
        with explore(tmp_path, Path(season, "log.parquet")) as address:
            page.goto(address.replace("/?", "/steps?workspace=a&kc=skill-01&"))
            page.get_by_label("Rename as").fill(name)
            page.get_by_role("button", name="Rename").click()
            expect(page.locator("h1")).to_contain_text(f"“skill-01” as “{name}”")

    for season in "autumn", "spring":
        (tmp_path / season).mkdir()
        shared.filter(workspace="a").write_parquet(tmp_path / season / "log.parquet")
        rename(season, season)
    monkeypatch.chdir(tmp_path)
    for season in "autumn", "spring":
        patch = default_patch([f"{season}/log.parquet"], None)
        assert set(pl.read_csv(patch)["new_kc"]) == {season}
        assert default_patch([str(tmp_path / season / "log.parquet")], None) == patch
    assert default_patch(["autumn/log.parquet"], None).name == "log-patch.csv"


@pytest.fixture(scope="module")
def long_list(explore, tmp_path_factory):
    """The address of a KC with 450 steps, of which step n has n % 7 + 1 attempts."""
    folder, step = tmp_path_factory.mktemp("long"), pl.col("step")
    steps = pl.select(step=pl.int_range(450)).with_columns(student=pl.int_ranges(step % 7 + 1))
    kc = pl.concat([steps.with_columns(kc=pl.lit("long")), steps[:9].with_columns(kc=pl.lit("b"))])
    log = kc.explode("student").with_columns(problem="kc", correct=step % 3 > 0)
    log.write_csv(folder / "log.csv")
    with explore(folder, "log.csv") as address:
        yield address.replace("/?", "/steps?workspace=all&kc=long&")


def test_ticks_outlast_paging_sorting_and_searching(page, long_list):
    def box(step):
        return page.locator(f'[name=step][value=\'["long", "{step}"]\']')

    def press(name, selected):
        with page.expect_navigation():
            page.get_by_role("button", name=name, exact=True).click()
        expect(page.locator("#ticked")).to_contain_text(f"{selected} steps selected")

    page.goto(long_list)
    box(0).check()
    page.get_by_label("Select steps named").fill("44")
    press("Select", 15)  # 0, 44, 144, 244, 344 and 440 to 449.
    box(44).uncheck()
    press("Step", 14)
    assert page.locator("[name=step]").last.get_attribute("value") == '["long", "199"]'
    press("Next", 14)
    box(201).check()
    press("Previous", 15)
    assert box(0).is_checked() and box(144).is_checked() and not box(44).is_checked()
    press("Select", 15)
    press("Attempts", 15)
    attempts = page.locator("tbody tr td.num:last-child").all_inner_texts()
    assert [text.strip() for text in attempts[:65]] == ["7"] * 64 + ["6"]
    page.get_by_label("KC name").fill("part")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("Split 15 steps")
    steps = page.locator(".its-steps li").all_text_contents()
    assert {int(re.search(r"\d+", s)[0]) for s in steps} == {
        0,
        144,
        201,
        244,
        344,
        *range(440, 450),
    }
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("h1")).to_have_text("No edits yet")


def test_back_after_a_rename_and_reload_after_a_refusal_give_working_pages(
    page, chromium, long_list
):
    stale = chromium.new_page()
    for tab in page, stale:
        tab.goto(long_list)
        tab.get_by_label("Rename as").fill("renamed")
    page.get_by_role("button", name="Rename").click()
    expect(page.locator("h1")).to_contain_text("Rename")
    page.go_back()
    expect(page.locator("h1")).to_have_text("renamed")
    expect(page.get_by_role("alert")).to_have_text("“long” is now “renamed”.")

    stale.get_by_role("button", name="Rename").click()
    expect(stale.get_by_role("alert").first).to_contain_text("has changed since")
    assert stale.reload().status == 200 and stale.get_by_role("alert").count() == 0
    stale.get_by_role("link", name="Edits and export").click()
    stale.get_by_role("button", name="Undo").click()
    expect(stale.locator("h1")).to_have_text("No edits yet")
    stale.close()


def test_text_suggests_tags_and_names_the_search_s_splits(log, tmp_path):
    attempts = bt.read(log).filter(workspace="merged")
    names = attempts["step"].unique().sort()
    words = ["apples", "bridges", "candles", "dragons", "engines", "feathers"]
    content = pl.DataFrame({"step": names, "text": [f"Count the {word}" for word in words]})
    hidden = pl.col("problem") == "p01"
    bare = attempts.with_columns(kcs=pl.when(hidden).then([]).otherwise("kcs"))
    client = Client(bare, tmp_path, content=content)
    for step, kcs in attempts.filter(hidden).unique("step")["step", "kcs"].rows():
        page = client.get("/steps", having=json.dumps(["Suggested KC", kcs[0]]))
        assert json.dumps(["p01", step]) in ticked(page)
    page = client.get("/suggestions").text
    assert "Found by: text" in page and "Learned apart." in page


def test_rows_that_are_not_practice_are_neither_listed_nor_edited(shared, tmp_path):
    is_test = (pl.col("problem") == "p04") | (pl.col("workspace") == "b") & (
        pl.col("kcs").list.contains("skill-01")
    )
    log = shared.with_columns(
        role=pl.when(is_test).then(pl.lit("posttest")).otherwise(pl.lit("practice"))
    )
    client = Client(log, tmp_path)
    client.workspace = "c"
    assert "p04" not in client.get("/steps", kc="skill-01").text
    client.post("/edit", operation="rename", kc="skill-01", name="new", scope="all")
    workspaces, problems = having(client, log, "new")
    assert workspaces == "ac" and "p04" not in problems


def test_a_kc_of_the_fractions_trial_is_split_in_all_of_its_workspaces(real_log, tmp_path):
    log = bt.read(real_log("ds1706_student_step.zip"))
    client, rows = Client(log, tmp_path), log.filter(pl.col("kcs").list.contains("M den5"))
    client.workspace = rows["workspace"].mode().min()
    page = client.get("/steps", kc="M den5", match="M 1_2")
    assert f"This KC is in {rows['workspace'].n_unique()} workspaces" in page.text
    form = {"kc": "M den5", "match": "M 1_2", "step": ticked(page), "name": "halves"}
    client.post("/edit", operation="split", scope="all", **form)
    patched = bt.read(log, kc_model=client.patch).filter(pl.col("kcs").list.contains("halves"))
    wanted = rows.filter(pl.col("problem").str.starts_with("M 1_2"))
    assert patched.drop("kcs").equals(wanted.drop("kcs")) and wanted["workspace"].n_unique() > 4
