import json

import numpy as np
import polars as pl
import pytest

import beadtrace as bt
from tests.models.made_up import made_up_log


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made_up_log().with_columns(pl.col("kcs").list.unique(maintain_order=True)).write_parquet(
        "log.parquet"
    )
    return "log.parquet"


def test_fit_prints_figures_that_follow_from_its_predictions(cli, log):
    ran = cli(
        "fit", log, "--out", "m.bt", "--option", "max_guess=0.3", "--params-out", "p.csv", "--json"
    )
    figures = json.loads(ran.out)
    assert cli("predict", "m.bt", log, "--out", "out.csv").code == 0
    rows = pl.read_csv("out.csv")
    likelihood = np.where(rows["correct"], rows["p_correct"], 1 - rows["p_correct"])
    assert figures["log_likelihood"] == pytest.approx(np.log(likelihood).sum())
    assert figures["aic"] == pytest.approx(
        2 * figures["parameters"] - 2 * figures["log_likelihood"]
    )
    assert figures["bic"] - figures["aic"] == pytest.approx(
        figures["parameters"] * (np.log(rows.height) - 2)
    )
    assert pl.read_csv("p.csv")["guess"].max() <= 0.3


def test_a_model_without_a_parameter_count_has_no_aic(cli, log):
    ran = cli("fit", log, "--model", "dkt", "--option", "effort=0.01", "--out", "m.bt", "--json")
    assert json.loads(ran.out)["aic"] is None
    assert "under-trained" in ran.err


def test_predict_reads_with_the_column_mapping_of_fit(cli, log):
    pl.read_parquet(log).select(who="student", won="correct", topic="step").write_csv("odd.csv")
    mapping = ["--column", "student=who", "--column", "correct=won", "--column", "kc=topic"]
    assert "Saved" in cli("fit", "odd.csv", *mapping, "--model", "pfa", "--out", "m.bt").out
    ran = cli("predict", "m.bt", "odd.csv", "--out", "out.parquet", "--json")
    assert json.loads(ran.out)["fallbacks"] == 0
    assert "student=who" in cli("predict", "m.bt", log, "--out", "out.parquet").err


def test_a_column_that_an_option_names_is_read(cli, log):
    pl.read_parquet(log).select("student", "correct", kc="step", sort="problem").write_csv("l.csv")
    option = ["--option", "multigs=sort"]
    assert cli("fit", "l.csv", *option, "--out", "m.bt").code == 0
    assert cli("predict", "m.bt", "l.csv", "--out", "out.csv").code == 0
    figures = json.loads(cli("evaluate", "l.csv", *option, "--json").out)
    assert figures["auc"] == bt.evaluate("l.csv", bt.BKT(multigs="sort")).scores["auc"][0]


def test_predict_gives_the_check_vector(cli, log):
    rates = {"kc": ["k"], "prior": [0.3], "learn": [0.2], "guess": [0.2], "slip": [0.1]}
    bt.BKT.from_params(pl.DataFrame(rates)).save("m.bt")
    pl.DataFrame({"student": "s", "kc": "k", "correct": [1, 1, 1]}).write_csv("three.csv")
    cli("predict", "m.bt", "three.csv", "--out", "out.csv")
    expected = [0.41, 0.708780, 0.856834]
    assert pl.read_csv("out.csv")["p_correct"].to_list() == pytest.approx(expected, abs=1e-6)


def test_evaluate_scores_several_models_and_writes_its_tables(cli, log, tmp_path):
    models = ["--model", "bkt", "--model", "IRT, pfa", "--option", "forgets=true"]
    figures = json.loads(cli("evaluate", log, *models, "--folds", 3, "--out", "e", "--json").out)
    expected = bt.evaluate(log, bt.BKT(forgets=True), folds=3).scores.row(0, named=True)
    assert all(figures[name] == expected[name] for name in ("auc", "rmse", "log_loss", "attempts"))
    assert [row["model"] for row in figures["models"]] == ["bkt", "irt", "pfa"]
    assert pl.read_csv("e/scores.csv")["auc"][0] == pytest.approx(figures["auc"])
    assert len(list((tmp_path / "e").glob("[!.]*"))) == 6


def test_evaluate_names_its_unit_split_and_undefined_scores(cli, log):
    pl.read_parquet(log).head(9).with_columns(correct=True).write_parquet("right.parquet")
    printed = cli("evaluate", log, "--test", "right.parquet").out
    assert "undefined" in printed and "Pooled over 9 first attempts" in printed
    assert "the given test log" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit log.parquet --out m.bt --model bkt-forget", "Did you mean 'bkt-forgets'"),
        ("fit log.parquet --out m.bt --option max_gues=0.3", "Did you mean 'max_guess'"),
        ("fit log.parquet --out m.bt --option max_guess", "NAME=VALUE"),
        ("fit log.parquet --out m.bt --option forgets=no", "forgets"),
        ("fit log.parquet --out m.bt --model afm --option penalty=high", "penalty"),
        ("fit log.parquet --out m.bt --model dkt --params-out p.csv", "no table"),
        ("fit log.parquet --out ./log.parquet", "reads that file"),
        ("fit log.parquet --out log.parquet/m.bt", "cannot write"),
        ("predict log.parquet log.parquet --out p.csv", "not a beadtrace model"),
        ("fit log.parquet --out .", "is a folder"),
        ("fit log.parquet --out m.bt --params-out log.parquet/p.csv", "cannot write"),
        ("evaluate log.parquet --folds 99 --out scores", "99 folds"),
        ("evaluate log.parquet --folds 99 --out log.parquet/scores", "cannot write"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, log, tmp_path, arguments, message):
    before = (tmp_path / log).read_bytes()
    ran = cli(*arguments.split())
    assert (ran.code, ran.out) == (2, "") and message in ran.err
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_score_judges_a_saved_model_as_it_is(cli, log):
    cli("fit", log, "--model", "pfa", "--out", "m.bt")
    figures = json.loads(cli("score", "m.bt", log, "--json", "--out", "scores").out)
    assert figures["log_loss"] == pytest.approx(-bt.load("m.bt").score(log))
    assert pl.read_csv("scores/scores.csv")["auc"][0] == pytest.approx(figures["auc"])


def test_evaluate_takes_folds_from_a_column_and_a_split_by_time(cli, log):
    pl.read_parquet(log).with_columns(part=pl.col("student").str.len_chars()).write_parquet(log)
    figures = json.loads(cli("evaluate", log, "--folds", "part", "--json").out)
    assert [row["fold"] for row in figures["folds"]] == ["2", "3"]
    assert "trained on those before" in cli("evaluate", log, "--test-latest", 0.3).out
    assert (
        "--folds and --test-from" in cli("evaluate", log, "--folds", 2, "--test-from", "2020").err
    )


def test_params_and_mastery_show_their_tables(cli, log):
    assert cli("params", log, "--share-kcs", "--out", "now.json").code == 0
    assert "--share-kcs" in cli("params", log, "--out", "other.json").err
    shown = cli("params", log, "--bkt-params", "now.json", "--out", "new.csv").out
    assert "answers to master" in shown and " -> " in shown
    assert cli("mastery", "new.csv", log, "--out", "mastery.csv").code == 0
    expected = bt.BKT.from_params("new.csv").mastery(log)["p_known"]
    np.testing.assert_allclose(pl.read_csv("mastery.csv")["p_known"], expected)


@pytest.mark.parametrize(
    "arguments",
    [
        "evaluate logs/scores.csv --out logs",
        "fit logs --out logs/scores.csv",
        "fit logs --out m.bt --params-out logs/scores.csv",
        "predict m.bt logs --out logs/scores.csv",
        "score m.bt logs/scores.csv --out logs",
        "mastery m.bt logs --out logs/scores.csv",
        "params logs --out logs/scores.csv",
    ],
)
def test_no_command_replaces_its_input(cli, log, tmp_path, arguments):
    cli("fit", log, "--out", "m.bt")
    cli("convert", log, "--out", "logs/scores.csv")
    before = (tmp_path / "logs/scores.csv").read_bytes()
    assert cli(*arguments.split()).code == 2
    assert (tmp_path / "logs/scores.csv").read_bytes() == before


def test_predictions_written_beside_the_log_are_not_read_back(cli, log):
    cli("convert", log, "--out", "data/log.csv")
    cli("fit", "data", "--out", "m.bt")
    runs = [cli("predict", "m.bt", "data", "--out", "data/p.csv", "--json").out for _ in range(2)]
    assert runs[0] == runs[1] and json.loads(runs[0])["attempts"] == pl.read_parquet(log).height
