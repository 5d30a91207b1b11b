import json

import pytest

import beadtrace as bt
from beadtrace.auditing.simulation import Design, simulate_workspace


def test_the_written_model_is_the_one_that_was_scored(cli, tmp_path):
    log = tmp_path / "log.parquet"
    design = Design(students=600, kcs=3, fault="merged_kc", strength=1)
    simulate_workspace(design).log.write_parquet(log)
    run = cli("refine", log, "--out", tmp_path / "out", "--json")
    assert run.code == 0
    figures = json.loads(run.out)
    assert (figures["before"]["kcs"], figures["after"]["kcs"]) == (3, 4)
    (scores,) = figures["workspaces"]
    assert scores["refined_afm_log_loss"] < scores["afm_log_loss"]
    assert scores["gap_closed"] == pytest.approx(
        (scores["refined_bkt_auc"] - scores["bkt_auc"]) / (scores["dkt_auc"] - scores["bkt_auc"])
    )
    assert scores["gap_closed"] > 0.5

    remapped = bt.read(log, kc_model=tmp_path / "out" / "kc_model.txt")
    refitted = bt.AFM().fit(remapped).log_likelihood(remapped)
    assert refitted == pytest.approx(figures["after"]["log_likelihood"])
    assert "Split" in cli("refine", log, "--out", tmp_path / "out", "--no-validate").out


def test_a_template_gives_step_ids_and_a_wrong_one_stops_the_search(cli, tmp_path):
    log, template, out = tmp_path / "log.csv", tmp_path / "export.txt", tmp_path / "out"
    log.write_text("student,problem,step,kc,correct\ns,p,one,add,1\ns,p,two,sub,0\n", "utf-8")
    header = "Step ID\tProblem Hierarchy\tProblem Name\tStep Name\tKC (old)\n"
    template.write_text(f"{header}id1\tall\tp\tone\tx\n", "utf-8")
    refused = cli("refine", log, "--template", template, "--out", out)
    assert refused.code == 2 and "two" in refused.err and not out.exists()

    template.write_text(f"{header}id1\tall\tp\tone\tx\nid2\tall\tp\ttwo\tx\n", "utf-8")
    assert cli("refine", log, "--template", template, "--out", out).code == 0
    assert "id2\tall\tp\ttwo\tsub" in (out / "kc_model.txt").read_text("utf-8")
