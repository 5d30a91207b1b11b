import json
import re

import pytest

from beadtrace.soroban import SKILLS, Problem, skills_for
from beadtrace.soroban.worksheet import render_worksheet

FIVE, TEN = "fiveComplements.3=5-2", "tenComplements.9=10-1"


def numbers(text):
    return [
        int(found) for found in re.findall(r"-?\d+", re.sub(",", "", text).replace("\u2212", "-"))
    ]


def test_the_printed_key_adds_up_the_printed_terms(cli, tmp_path, opened, violations):
    out = tmp_path / "sheet.html"
    done = cli("soroban", "worksheet", "--focus", FIVE, "--focus", TEN, "--digits", 4, "--out", out)
    assert done.code == 0
    page = opened(out.read_text(encoding="utf-8"))
    problems = [numbers(text) for text in page.locator(".terms").all_inner_texts()]
    key = numbers(" ".join(page.locator(".key strong").all_inner_texts()))
    assert len(problems) == 20 and key == [sum(terms) for terms in problems]
    taught = set(list(SKILLS)[: list(SKILLS).index(TEN) + 1])
    for number, terms in enumerate(problems):
        assert (FIVE, TEN)[number % 2] in skills_for(terms) <= taught
    assert violations(page) == []


@pytest.mark.parametrize("terms", [2, 3, 5, 8, 13, 30])
def test_every_sheet_fits_one_page_of_either_paper(opened, terms):
    problems = [Problem((11,) * terms, target=list(SKILLS)[n % 3]) for n in range(40)]
    html = render_worksheet(problems, name="Otter " * 30)
    page = opened(html)
    for paper in ("A4", "Letter"):
        pages = len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper)))
        assert pages == page.locator(".sheet").count()


def test_a_name_stays_text():
    assert "<b>" not in render_worksheet([Problem((1, 2))], name="<b>Otter</b>")


def test_marked_work_aims_the_sheet_at_what_the_child_gets_wrong(cli, tmp_path):
    work = tmp_path / "otter.csv"
    rows = ["3 + 3,0", "1+2,1", "3 4,1", "5 + 3 - 5,1", "7 \u2212 2,1", "6 + 3 - 7,1", "4 + 2,1"]
    work.write_text("\n".join(["terms,correct", *rows * 12]), encoding="utf-8")
    done = cli("soroban", "worksheet", "--results", work, "--out", tmp_path / "a.html", "--json")
    assert json.loads(done.out)["focus"] == [FIVE]


@pytest.mark.parametrize(
    ("row", "complaint"),
    [("3 ^ 4,1", "7 + 4 - 2"), ("3 + 4,maybe", "Write 1"), ("3 - 4,1", "row 3")],
)
def test_bad_marked_work_is_refused_by_row(cli, tmp_path, row, complaint):
    work, out = tmp_path / "otter.csv", tmp_path / "sheet.html"
    work.write_text(f"terms,correct\n1 + 2,1\n{row}\n", encoding="utf-8")
    done = cli("soroban", "worksheet", "--results", work, "--out", out)
    assert done.code == 2 and complaint in done.err and not out.exists()


def test_marked_work_with_no_rows_is_refused(cli, tmp_path):
    work = tmp_path / "otter.csv"
    work.write_text("terms,correct\n", encoding="utf-8")
    done = cli("soroban", "worksheet", "--results", work, "--out", tmp_path / "a.html")
    assert done.code == 2 and "otter.csv" in done.err


def test_an_unknown_skill_gets_a_suggestion(cli, tmp_path):
    done = cli(
        "soroban", "worksheet", "--focus", "fiveComplement.3=5-2", "--out", tmp_path / "a.html"
    )
    assert done.code == 2 and FIVE in done.err


def test_a_sheet_with_too_few_answers_is_refused_with_a_way_out(cli, tmp_path):
    first = ("--up-to", "basic.directAddition", "--out", tmp_path / "a.html", "--json")
    done = cli("soroban", "worksheet", *first, "--terms", 8)
    assert done.code == 2 and "guessing works" in done.err and "terms would give more" in done.err
    problems = json.loads(cli("soroban", "worksheet", *first).out)["problems"]
    assert len({problem["answer"] for problem in problems}) >= 13
