"""The test of an edit, against slow routes that share no code with it."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import beadtrace as bt
from beadtrace.auditing.edits.held_out import held_out_logits
from beadtrace.auditing.edits.history import history
from beadtrace.auditing.edits.splits import _variance_among
from beadtrace.models.logistic.solver import solve


def test_each_student_is_scored_as_by_a_fit_to_the_others():
    rng = np.random.default_rng(0)
    student, groups = np.repeat(np.arange(30), 20), rng.integers(2, size=600)
    features = np.column_stack([np.ones(600), rng.normal(size=(600, 2))])
    offset, prior = rng.normal(size=600), np.array([[0, 0.5, 0], [1, 4, 2]])
    correct = rng.random(600) < expit(offset + features @ [0.3, 1, -0.5] * (1 + groups))

    def fitted(rows):
        def loss(weights):
            logits = (2 * correct[rows] - 1) * (offset[rows] + features[rows] @ weights)
            return prior[1] @ (weights - prior[0]) ** 2 / 2 - log_expit(logits).sum()

        return minimize(loss, prior[0]).x

    refitted, in_sample = offset.copy(), offset.copy()
    for group in 0, 1:
        in_sample[groups == group] += features[groups == group] @ fitted(groups == group)
        for one in range(30):
            rows = (groups == group) & (student == one)
            refitted[rows] += features[rows] @ fitted((groups == group) & (student != one))
    logits = np.empty(600)
    for own in groups == 0, groups == 1:
        logits[own] = held_out_logits(
            features[own].T, offset[own], correct[own], student[own], prior
        )
    assert np.abs(logits - refitted).mean() < 0.1 * np.abs(in_sample - refitted).mean()


def test_a_history_holds_only_the_students_earlier_attempts():
    student, surprise = np.array([0, 0, 0, 4, 4]), np.array([1.0, -2, 9, 3, 9])
    expected = [
        [0, 0, 0, 1],
        [1, 1, np.log(2), 0],
        [0.6 - 2, 0.93 - 2, np.log(3), 0],
        [0, 0, 0, 1],
        [3, 3, np.log(2), 0],
    ]
    assert pytest.approx(np.array(expected)) == history(student, surprise).T


def test_a_split_and_the_merge_that_undoes_it_have_opposite_gains(practice):
    split = bt.try_edit(practice("aabb", "xybb"), bt.Edit.split("a", [(None, "1")], "c")).verdict
    merge = bt.try_edit(practice("acbb", "xybb"), bt.Edit.merge("ac", "a")).verdict
    assert (split.outcome, merge.outcome) == ("better", "worse")
    assert merge.gain == pytest.approx(-split.gain, rel=0.02)


def test_coin_flips_give_no_edit_however_many_are_tried(practice):
    for seed in range(12):
        log = practice("aaaaaabbbbbbcc", "a" * 14, students=60 * (1 + seed % 3), seed=seed)
        coins = np.random.default_rng(seed).random(log.height) < 0.7
        assert bt.Editor(log.with_columns(correct=coins)).suggestions() == []


def test_the_interval_is_as_wide_as_gains_vary_between_samples(practice):
    edit = bt.Edit.split("a", [(None, "1")], "c")
    logs = (practice("aabb", "xybb", students=100, seed=seed) for seed in range(60))
    verdicts = pl.DataFrame([vars(bt.Editor(log).try_edit(edit).verdict) for log in logs])
    typical = verdicts["gain"].mean()
    assert ((verdicts["low"] < typical) & (typical < verdicts["high"])).mean() >= 0.85
    assert (verdicts["high"] - verdicts["low"]).mean() < 1.3 * 2 * 1.96 * verdicts["gain"].std()


@pytest.mark.parametrize("harder", [0, 1.2])
@pytest.mark.parametrize("comes", ["early", "late"])
def test_a_parts_difficulty_is_that_of_a_regression_on_it_and_on_practice(comes, harder):
    rng = np.random.default_rng(0)
    step = np.argsort(np.arange(12) + rng.normal(0, 2, (400, 12))).ravel()
    student, practice = np.repeat(np.arange(400), 12), np.log1p(np.tile(np.arange(12), 400))
    in_part = step < 4 if comes == "early" else step >= 8
    correct = rng.random(len(step)) < expit(0.7 * practice - 0.3 - harder * in_part)
    names = np.char.add(np.where(in_part, "inverse ", "plain "), step.astype(str))
    log = pl.DataFrame({"student": student, "step": names, "kc": "a", "correct": correct})
    (found,) = bt.refine(log, validate=False).factors.filter(level="inverse").to_dicts()

    answers = bt.Editor(bt.read(log)).answers
    ability = answers.histories.in_caller_order(answers.ability)
    design = np.column_stack([np.ones(len(step)), -1.0 * in_part, practice])
    best = minimize(lambda w: -log_expit((2 * correct - 1) * (ability + design @ w)).sum(), [0] * 3)
    chance = expit(ability + design @ best.x)
    se = np.sqrt(np.linalg.inv(design.T * chance * (1 - chance) @ design)[1, 1])
    assert found["difficulty"] == pytest.approx(best.x[1], abs=0.1)
    assert found["high"] - found["difficulty"] == pytest.approx(1.96 * se, rel=0.1)
    assert found["low"] < harder < found["high"]


def test_the_spread_of_steps_is_that_of_their_true_difficulty():
    rng = np.random.default_rng(0)
    step, difficulty = np.repeat(np.arange(400), 50), rng.normal(0, 0.5, 400)
    kc = step % 40
    correct = rng.random(len(step)) < expit(rng.normal(0, 1, 40)[kc] - difficulty[step])
    assert _variance_among(step, kc, correct) == pytest.approx(difficulty.var(), rel=0.2)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_rows_with_many_weights_are_fitted_as_by_a_general_optimiser(layout):
    rng = np.random.default_rng(0)
    design, bounded = rng.normal(size=(500, 50)), np.arange(50) % 2 == 0
    correct = rng.random(500) < expit(design @ rng.normal(0, 0.2, 50))

    def loss(weights):
        return weights @ weights / 2 - log_expit((2 * correct - 1) * (design @ weights)).sum()

    best = minimize(loss, np.zeros(50), bounds=[(0 if b else None, None) for b in bounded]).x
    found = solve(layout(design), correct, np.ones(50), nonnegative=bounded).weights
    assert (best == 0).any() and found == pytest.approx(best, abs=1e-3)
