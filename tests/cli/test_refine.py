import json

import pytest

import beadtrace as bt
from beadtrace.simulate.portfolio import Design, simulate_workspace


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
