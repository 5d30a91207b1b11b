from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics

from beadtrace import BKT, DKT, InputError, evaluate
from beadtrace.models.base import Model
from tests.models.made_up import made_up_log

LOG = made_up_log(students=30)


@dataclass
class Spy(Model):
    """Predicts 0.9 for a student that it was trained on, and otherwise 0.6."""

    name = "spy"

    def _fit(self, histories):
        self.seen = set(histories.column("student"))

    def _p_correct(self, histories):
        return np.array([0.9 if s in self.seen else 0.6 for s in histories.column("student")])

    _state = _restore = None


@pytest.mark.parametrize("split", [{}, {"folds": 5}, {"test_share": 0.01}, {"test_share": 0.99}])
def test_nobody_is_on_both_sides_and_constant_predictions_score_a_half(split):
    log = pl.DataFrame({"student": list("0123456789") * 2, "correct": [0] * 10 + [1] * 10})
    result = evaluate(log.with_columns(kc=pl.lit("k")), Spy(), **split)
    assert (result.predictions["p_spy"] == 0.6).all()
    assert result.scores["auc"][0] == pytest.approx(0.5)


def test_folds_score_every_row_once_and_predictions_join_back_to_the_log():
    shuffled = LOG.sample(fraction=1, shuffle=True, seed=0)
    assert_frame_equal(evaluate(shuffled, folds=3).predictions.select(LOG.columns), shuffled)
    held = evaluate(shuffled).predictions
    assert_frame_equal(held.select(LOG.columns), shuffled[held["row"]])
    assert held["student"].n_unique() == 6


def test_file_order_changes_no_score_and_the_seed_changes_the_split():
    scores = evaluate(LOG).scores
    assert scores.equals(evaluate(LOG.reverse()).scores)
    assert not scores.equals(evaluate(LOG, seed=1).scores)


def test_every_table_agrees_with_the_predictions():
    result = evaluate(LOG, ["bkt", "pfa"], folds=3)
    rows = result.predictions
    correct, p = rows["correct"].to_numpy(), rows["p_pfa"].to_numpy()
    first, second = result.scores.to_dicts()
    bins = (
        rows.group_by(tenth=(pl.col("p_pfa") * 10).floor())
        .agg(pl.len(), pl.col("correct", "p_pfa").mean())
        .sort("tenth")
    )
    expected = {
        "auc": metrics.roc_auc_score(correct, p),
        "rmse": metrics.root_mean_squared_error(correct, p),
        "log_loss": metrics.log_loss(correct, p),
        "accuracy": metrics.accuracy_score(correct, p >= 0.5),
        "calibration_error": (bins["len"] * (bins["correct"] - bins["p_pfa"]).abs()).sum() / len(p),
    }
    for name, value in expected.items():
        assert second[f"{name}_low"] < second[name] == pytest.approx(value)
        assert second[f"{name}_high"] > value
    assert second["auc_gap"] == pytest.approx(second["auc"] - first["auc"])
    assert first["auc_gap"] is None
    observed = result.calibration.filter(model="pfa")["observed"]
    assert observed.to_list() == pytest.approx(bins["correct"].to_list())

    part = rows.filter(pl.col("kcs").list.contains("abc"), workspace="second")
    found = result.by_kc.filter(workspace="second", kc="abc", model="pfa").row(0, named=True)
    assert (found["attempts"], found["students"]) == (part.height, part["student"].n_unique())
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(part["correct"], part["p_pfa"]))
    assert result.by_workspace.filter(model="bkt")["attempts"].sum() == LOG.height


def test_one_outcome_leaves_auc_undefined_and_log_loss_given():
    scores = evaluate(LOG, Spy(), test=LOG.with_columns(correct=True)).scores
    assert scores["auc"][0] is None
    assert scores["log_loss"][0] == pytest.approx(-np.log(0.9))


def test_shared_students_fallbacks_and_under_training_are_reported():
    test = LOG.head(50).with_columns(kcs=pl.lit(["new"]))
    result = evaluate(LOG, {"plain": BKT(), "hasty": DKT(effort=0.01)}, test=test)
    said = " ".join(result.warnings)
    assert "in both logs" in said and "plain: 50 of 50" in said and "hasty: DKT is under" in said
    assert result.scores["attempts"].to_list() == [50, 50]


def test_a_result_reads_well_in_a_terminal_and_a_notebook():
    result = evaluate(LOG, {"<b>": "bkt", "other": "pfa"})
    for shown in (repr(result), result._repr_html_()):
        assert f"{result.scores['auc'][1]:.4f}" in shown and "6 of 30 students held out" in shown
    assert "<td>&lt;b&gt;</td>" in result._repr_html_()


def test_the_callers_model_is_left_unfitted():
    model = BKT(max_guess=0.3)
    evaluate(LOG, model)
    with pytest.raises(InputError, match="not fitted"):
        model.predict(LOG)


@pytest.mark.parametrize(
    ("students", "arguments", "message"),
    [
        (3, {"folds": 5}, "5 folds need at least 5 students"),
        (9, {"folds": 1}, "at least 2 folds"),
        (1, {}, "at least 2 students"),
        (9, {"test_share": 20}, "between 0 and 1"),
        (9, {"folds": 2, "test": LOG}, "only one of"),
        (9, {"models": "btk"}, "Did you mean 'bkt'"),
        (9, {"models": [BKT(), BKT()]}, "same name"),
        (9, {"models": []}, "at least one model"),
    ],
)
def test_impossible_requests_get_a_plain_message(students, arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate(made_up_log(students=students), **arguments)
