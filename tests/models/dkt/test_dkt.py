import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
import torch

from beadtrace import BKT, DKT, InputError, evaluate
from beadtrace.auditing.simulation import Design, simulate_workspace
from beadtrace.evaluation.metrics import auc
from beadtrace.evaluation.splits import split
from beadtrace.models.dkt.inputs import Encoder
from beadtrace.models.dkt.network import STAGE_GAIN
from beadtrace.models.dkt.training import Plan, _windows
from beadtrace.models.histories import Histories, offsets
from tests.models.made_up import made_up_log


def simulated(share, **design):
    return split(Histories(simulate_workspace(Design(**design)).log), share)


def gap(model, train, test):
    theirs = auc(test.correct, BKT().fit(train).p_correct(test))
    return auc(test.correct, model.fit(train).p_correct(test)) - theirs


def test_windows_and_lanes_give_what_a_textbook_lstm_gives_step_by_step():
    histories = Histories(made_up_log(students=12, longest=700))
    model = DKT(effort=0.1, hidden=6).fit(histories)
    parts = model._network.parts(torch.tensor(model._weights))
    parts = {name: part.numpy().astype(float) for name, part in parts.items()}
    sequence = Encoder(histories, model._vocabulary, True).take(np.array([0]))
    assert len(sequence.rows) > 400  # Several windows.

    def embed(table, t):
        kcs = sequence.kcs[sequence.kc_starts[t] : sequence.kc_starts[t + 1]]
        return table[kcs].mean(axis=0) + table[sequence.items[t]]

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    hidden, cell, expected = np.zeros(6), np.zeros(6), []
    for t, raw in enumerate(sequence.summaries):
        summary = raw @ parts["whitening"] + parts["centring"]
        symbol = embed(parts["asked"], t)
        if t:
            symbol += embed(parts["answered"][int(sequence.correct[t - 1]) :: 2], t - 1)
        gates = parts["input_gates"] @ np.append(symbol, summary) + parts["hidden_gates"] @ hidden
        admit, keep, new, show = np.split(gates + parts["input_bias"] + parts["hidden_bias"], 4)
        cell = sigmoid(keep) * cell + sigmoid(admit) * np.tanh(new)
        hidden = sigmoid(show) * np.tanh(cell)
        readout = embed(parts["readout"], t) + parts["shared_readout"]
        stages = sequence.stages[sequence.kc_starts[t] : sequence.kc_starts[t + 1]]
        bias = STAGE_GAIN * parts["stage_bias"][stages].mean()
        expected.append(sigmoid(readout @ np.concatenate([hidden, summary, [1]]) + bias))
    assert model.p_correct(histories)[sequence.rows] == pytest.approx(expected, abs=1e-5)


def test_each_epoch_deals_every_attempt_once():
    starts = offsets(np.array([1, 9, 4, 30, 8, 2]))  # 16 windows of 4.
    plan = Plan(3 * 54, lanes=4, window=4, learning_rate=1, optimizer="adam", stops_early=True)
    steps, windows = _windows(starts, plan, np.random.default_rng(0))
    windows = list(windows)
    assert len(windows) == steps
    assert (np.bincount(np.concatenate([w.rows[w.real] for w in windows])) == 3).all()
    assert all((np.isin(w.rows[0], starts) == w.opening).all() for w in windows)


@pytest.mark.parametrize(("kcs", "students"), [(3, 1500), (12, 1150)])
def test_it_keeps_up_with_bkt_on_a_small_log_of_students_who_follow_bkt(kcs, students):
    train, test = simulated(1000 / students, students=students, kcs=kcs, ability=0, step_spread=0)
    assert len(train) < 20_000
    model = DKT(items=False)
    assert abs(gap(model, train, test)) < 0.01
    assert not model.undertrained


def test_it_finds_a_step_that_copies_the_one_before():
    train, test = simulated(0.3, students=500, fault="predictable_step")
    assert gap(DKT(items=False), train, test) > 0.05


def test_it_finds_the_hard_places_in_a_fixed_order_of_problems():
    rng = np.random.default_rng(0)
    truth = np.tile(rng.choice([0.6, 0.9], 30), 500)
    row = pl.int_range(len(truth))
    log = pl.select(
        student=(row // 30).cast(pl.String),
        correct=pl.Series(rng.random(len(truth)) < truth),
        kcs=pl.lit(["k"]),
        workspace=pl.lit("w"),
        order=row,
    )
    _, test = split(Histories(log))
    found = evaluate(log, DKT(items=False)).scores["auc"][0]
    assert found > auc(test.correct, truth[: len(test)]) - 0.015


def test_a_budget_that_proves_too_small_is_extended():
    train, _ = simulated(0.2, students=500, fault="predictable_step")
    model = DKT(items=False, effort=0.05)
    allowed = model.fit(train)._plan(np.diff(train.student_starts), True).attempts
    assert model.epochs_trained * len(train) > 2 * allowed


def test_too_little_training_is_flagged():
    train, _ = simulated(0.2, students=300)
    model = DKT(effort=0.005).fit(train)
    assert model.undertrained
    assert "under-trained" in model.warnings[0]


def test_too_few_students_to_validate_on_are_flagged():
    assert "too few" in DKT().fit(made_up_log(students=5)).warnings[0]


def test_without_items_only_kcs_and_outcomes_count():
    log = made_up_log()
    bare = log.select("student", "correct", "kcs", "workspace", "order")
    first, second = (DKT(items=False, effort=0.1).fit(x).predict(x) for x in (log, bare))
    assert first["p_correct"].equals(second["p_correct"])


def test_threads_and_torch_settings_neither_change_a_fit_nor_are_changed():
    histories = Histories(made_up_log())

    def predictions(seed):
        with torch.no_grad():
            return DKT(effort=0.2, seed=seed).fit(histories).p_correct(histories)

    generator, threads = torch.get_rng_state(), torch.get_num_threads()
    alone = [predictions(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert np.array_equal(list(pool.map(predictions, range(3))), alone)
    assert not np.array_equal(alone[0], alone[1])
    assert torch.get_rng_state().equal(generator)
    with ThreadPoolExecutor(1) as pool:
        assert torch.get_num_threads() == pool.submit(torch.get_num_threads).result() == threads


def test_memory_follows_rows_with_one_long_sequence_and_thousands_of_kcs():
    row = pl.int_range(40_000)
    log = pl.select(
        student=(row // 10).clip(1999).cast(pl.String),
        correct=row % 3 == 0,
        kcs=pl.concat_list((row % 3000).cast(pl.String)),
        workspace=pl.lit("w"),
        order=row,
    )
    DKT(effort=0.01).fit(log.head(50))  # Compiling takes memory too.
    tracemalloc.start()
    predicted = DKT(epochs=1, hidden=8).fit(log).predict(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert predicted["p_correct"].is_finite().all()
    assert peak < 1000 * log.height  # Rows by KCs, or students by longest, would be 2,000 or more.


def test_the_published_configuration_is_reachable():
    model = DKT.published(seed=3)
    assert (model.hidden, model.batch_size, model.window, model.epochs) == (200, 5, 100, 50)
    assert (model.optimizer, model.summaries, model.items, model.seed) == (
        "rmsprop",
        False,
        False,
        3,
    )


@pytest.mark.parametrize(
    "options",
    [
        {"hidden": 0},
        {"epochs": 1.5},
        {"effort": None},
        {"optimizer": "sgd"},
        {"device": "abacus"},
        {"seed": -1},
        {"items": "no"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        DKT(**options).fit(made_up_log(students=3))
