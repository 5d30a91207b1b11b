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


@pytest.fixture
def merged(tmp_path):
    simulated = simulate_workspace(Design(students=300, kcs=3, fault="merged_kc", strength=1))
    simulated.log.write_parquet(tmp_path / "log.parquet")
    return tmp_path / "log.parquet", *simulated.truth["kc", "steps"].row(0)


def test_a_second_run_keeps_the_users_edits(cli, tmp_path, merged):
    command = "refine", merged[0], "--no-validate", "--out", tmp_path / "out"
    assert cli(*command).code == 0
    model = tmp_path / "out" / "kc_model.txt"
    edited = model.read_text("utf-8").replace(merged[1], "mine")
    model.write_text(edited, "utf-8")
    refused = cli(*command)
    assert refused.code == 2 and "kc_model.txt" in refused.err
    assert model.read_text("utf-8") == edited


def test_steps_that_the_log_lacks_keep_the_templates_kcs(cli, tmp_path):
    log, template = tmp_path / "log.csv", tmp_path / "export.txt"
    log.write_text("student,problem,step,kc,correct\ns,p,one,add,1\nt,p,one,add,0\n", "utf-8")
    header = "Step ID\tProblem Hierarchy\tProblem Name\tStep Name\tKC (old)\n"
    template.write_text(f"{header}id1\tall\tp\tone\tadd\nid2\tall\tp\ttwo\tsub\n", "utf-8")
    assert cli("refine", log, "--template", template, "--out", tmp_path / "out").code == 0
    assert "id2\tall\tp\ttwo\tsub" in (tmp_path / "out" / "kc_model.txt").read_text("utf-8")


def test_an_edit_and_its_patch_get_one_verdict(cli, tmp_path, merged):
    (log, kc, step), patch = merged, tmp_path / "patch.csv"
    own = cli("try-edit", log, "--split", kc, "--steps", step, "--name", "x", "--out", patch)
    assert own.code == 0 and "Predicts held-out students better" in own.out
    figures = json.loads(cli("try-edit", log, "--patch", patch, "--json").out)
    assert f"{figures['gain']:+,.1f} nats" in own.out
    assert {point["kc"] for point in figures["after"]} == {kc, "x"}
    for wrong in ((), ("--split", kc), ("--split", kc, "--steps", "no such step")):
        assert cli("try-edit", log, *wrong).code == 2


def test_an_exports_kc_models_are_ranked(cli, real_log):
    run = cli("rank-kc-models", real_log("ds76_step.txt.gz"), "--json")
    ranking = {row["kc_model"]: row for row in json.loads(run.out)}
    assert len(ranking) == 59
    assert ranking["Original"]["afm_bic"] == pytest.approx(5738.9, abs=0.1)
    assert ranking["DecompArithDiam"]["rank"] < ranking["Original"]["rank"]
    assert ranking["Single-KC"]["behind_low"] > 0
