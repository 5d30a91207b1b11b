"""Rows of a content or decisions file that match nothing are named, since they may be typos."""

import polars as pl
import pytest

import beadtrace as bt
from beadtrace.auditing.simulation import Design, simulate_workspace
from beadtrace.logs.content import read_content, unmatched_content

CONTENT = """workspace,problem,step,kc,text,role
w,,,,Overruled for every step of p01,
,p01,,any tag,A problem,
,,,skill-01,A KC,
,p0l,,,A misspelled problem,
,,,skil-02,,survey
other,p01,,,The right problem in the wrong workspace,
"""
NOTE = "content file that match nothing here: 'p0l', 'skil-02', 'p01 in other'."


@pytest.fixture
def files(tmp_path):
    design = Design("w", students=60, kcs=2, fault="merged_kc", strength=1)
    simulate_workspace(design).log.write_parquet(tmp_path / "log.parquet")
    (tmp_path / "content.csv").write_text(CONTENT, "utf-8")
    return tmp_path / "log.parquet", "--content", tmp_path / "content.csv"


def test_a_row_is_unmatched_if_no_attempt_has_all_that_it_names():
    attempts = [("w", "p", "s", ["a", "b"]), ("w", "q", "t", []), ("v", "q", "s", ["c"])]
    log = pl.DataFrame(attempts, ["workspace", "problem", "step", "kcs"], orient="row")
    items = [(p, s, None) for p in (None, "p", "q") for s in (None, "s", "t")]
    named = items + [(None, None, kc) for kc in "abcd"]
    rows = [(w, *rest) for w in (None, "w", "v", "u") for rest in named][1:]
    content = read_content(pl.DataFrame(rows, ["workspace", "problem", "step", "kc"], orient="row"))

    def describes(row, attempt):
        names_agree = all(name in (None, own) for name, own in zip(row[:3], attempt, strict=False))
        return names_agree and row[3] in (None, *attempt[3])

    expected = [row for row in rows if not any(describes(row, each) for each in attempts)]
    assert unmatched_content(log, content).rows() == expected


def test_refine_names_the_contents_unmatched_rows(cli, files, tmp_path):
    assert NOTE in cli("refine", *files, "--no-validate", "--out", tmp_path / "out").err
    assert bt.refine(files[0], validate=False).notes == []


@pytest.mark.slow
def test_the_audit_names_unmatched_rows_and_keys_but_not_a_finding_that_has_gone(
    cli, files, tmp_path
):
    out, decisions = tmp_path / "audit", tmp_path / "decisions.csv"
    first = bt.audit(files[0], out=out, jobs=1)
    key = first.findings["key"][0]
    assert first.notes == []
    decisions.write_text(f"key,decision\n{key.upper()},planned\n{key}0,dismissed\n", "utf-8")
    run = cli("audit", *files, "--decisions", decisions, "--out", out, "--jobs", 1)
    report = (out / "report.html").read_text("utf-8").replace("&#39;", "'")
    for told in run.err, report:
        assert NOTE in told and f"decisions file that match nothing here: '{key}0'." in told

    other = simulate_workspace(Design("later", students=15, kcs=2)).log
    (note,) = bt.audit(other, out=out, decisions=decisions, jobs=1).notes
    assert f"here: '{key}0'." in note
