import json
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from beadtrace import BKT, DKT, InputError, evaluate, load
from beadtrace.auditing.simulation import Design, simulate_workspace
from beadtrace.evaluation.metrics import auc
from beadtrace.models.dkt.inputs import STAGES, Encoder
from beadtrace.models.dkt.lstm import Scratch, run_steps
from beadtrace.models.dkt.network import STAGE_GAIN
from beadtrace.models.dkt.optimizer import NO_OPTIMIZER
from beadtrace.models.dkt.windows import prediction_windows, training_windows
from beadtrace.models.histories import Histories, offsets
from benchmarks.measure import split
from tests.models.made_up import made_up_log


def simulated(share, **design):
    return split(Histories(simulate_workspace(Design(**design)).log), share)


def gap(model, train, test):
    theirs = auc(test.correct, BKT().fit(train).p_correct(test))
    return auc(test.correct, model.fit(train).p_correct(test)) - theirs


def textbook_summaries(past, kcs, item):
    """past: the earlier attempts, as (KCs, item, correct)."""

    def counts(answers, decays):
        ages = np.arange(len(answers))[::-1]
        return [np.log1p((d**ages)[answers == kind].sum()) for kind in (1, 0) for d in decays]

    def answers(chosen):
        return np.array([each[2] for each in past if chosen(each)], int)

    by_kc, last = [], []
    for kc in kcs:
        own = answers(lambda each, kc=kc: kc in each[0])
        last.append(np.r_[2 * own[::-1] - 1, np.zeros(12)][:12])
        lead = np.cumsum(2 * own[::-1] - 1).max(initial=0)
        by_kc.append([*counts(own, (0, 0.5, 0.8, 1)), np.exp(-lead), np.exp(-0.35 * lead)])
    overall = counts(answers(lambda each: True), (0.95, 1))
    by_item = counts(answers(lambda each: each[1] == item), (0, 1))
    return np.r_[np.mean(by_kc, 0), overall, by_item, np.mean(last, 0)]


def test_the_kernels_give_what_a_textbook_lstm_gives_step_by_step():
    histories = Histories(made_up_log(students=12, longest=300))
    model = DKT(effort=0.1, hidden=6).fit(histories)
    parts = model._network.parts(model._weights.astype(float))
    encoder = Encoder(histories, model._vocabulary)
    rows = np.arange(encoder.lengths[0])
    assert len(rows) > 150  # Several windows.

    def embed(table, kcs, item):
        return table[encoder.kc_symbols[kcs]].mean(axis=0) + table[encoder.item_symbols[item]]

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    hidden, cell, past, expected = np.zeros(6), np.zeros(6), [], []
    for t in rows:
        kcs = encoder.tags[encoder.tag_starts[t] : encoder.tag_starts[t + 1]]
        item = histories.items.ids[t]
        summary = textbook_summaries(past, kcs, item) @ parts["whitening"] + parts["centring"]
        symbol = embed(parts["asked"], kcs, item)
        if past:
            symbol += embed(parts["answered"][past[-1][2] :: 2], *past[-1][:2])
        gates = parts["input_gates"] @ np.append(symbol, summary) + parts["hidden_gates"] @ hidden
        admit, keep, new, show = np.split(gates + parts["input_bias"] + parts["hidden_bias"], 4)
        cell = sigmoid(keep) * cell + sigmoid(admit) * np.tanh(new)
        hidden = sigmoid(show) * np.tanh(cell)
        readout = embed(parts["readout"], kcs, item) + parts["shared_readout"]
        earlier = np.minimum([sum(kc in each[0] for each in past) for kc in kcs], STAGES - 1)
        bias = STAGE_GAIN * parts["stage_bias"][encoder.kc_symbols[kcs] * STAGES + earlier].mean()
        expected.append(sigmoid(readout @ np.concatenate([hidden, summary, [1]]) + bias))
        past.append((kcs, item, int(histories.correct[t])))
    assert model.p_correct(histories)[rows] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"hidden": 20}, {"items": False, "summaries": False}])
def test_the_gradient_is_the_one_that_pytorch_derives(options):
    pytest.importorskip("torch")
    from beadtrace.models.dkt.gpu import DeviceGradient

    histories = Histories(made_up_log(students=12))
    model = DKT(effort=0.05, **options).fit(histories)
    network, padded = model._network, model._network.pad(model._weights)
    sequences = Encoder(histories, model._vocabulary).take(np.arange(12), model._whitening)
    windows = training_windows(sequences.starts, len(histories), 6, 5, np.random.default_rng(0))
    theirs = DeviceGradient(network, sequences, windows, "cpu")
    scratch = Scratch.of(model._layers, windows, sequences)
    for step in range(4):
        ours = np.zeros_like(padded)
        gradient = network.layers(ours)
        given = model._layers, sequences, windows, step, step + 1, scratch
        run_steps(*given, gradient, 1.0, NO_OPTIMIZER)
        assert np.abs(ours).max() > 0.1
        assert ours == pytest.approx(theirs(padded, step, 1.0), abs=1e-4)
        assert not np.delete(ours, network.places).any()  # The padding stays zero.


def test_a_model_trained_on_a_device_predicts_without_it(tmp_path):
    pytest.importorskip("torch")
    log = made_up_log(students=12)
    model = DKT(epochs=2, device="cpu:0").fit(log)  # Any name but "cpu" goes to PyTorch.
    expected = DKT(epochs=2).fit(log).predict(log)["p_correct"].to_numpy()
    model.device = "cuda"
    model.save(tmp_path / "model.bt")
    found = load(tmp_path / "model.bt").predict(log)["p_correct"].to_numpy()
    assert found == pytest.approx(expected, abs=0.01)


def test_pytorch_is_not_loaded_on_the_cpu():
    """Beside LightGBM it can crash a process on macOS, and it takes seconds to import."""
    script = (
        "import sys, beadtrace as bt, polars as pl\n"
        "log = pl.DataFrame({'student': ['a', 'a'], 'kc': ['k', 'k'], 'correct': [0, 1]})\n"
        "bt.DKT().fit(log).predict(log)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("options", [{}, {"items": False, "summaries": False}])
@pytest.mark.filterwarnings("ignore::beadtrace.FitWarning")
def test_a_tracer_gives_what_predict_gives(options):
    log = made_up_log(students=12)
    model = DKT(effort=0.05, **options).fit(log)
    rows = model.predict(log.filter(student=log["student"][0])).sort("order").to_dicts()
    tracer = model.tracer()
    for row in rows:
        assert tracer.predict([row]).row(0) == pytest.approx((row["p_correct"], row["fallback"]))
        tracer.update(**row)
        tracer = model.tracer(json.loads(json.dumps(tracer.state())))


def covered(windows):
    spans = zip(windows.firsts.ravel(), windows.lengths.ravel(), strict=True)
    return np.bincount(np.concatenate([np.arange(first, first + n) for first, n in spans]))


def test_each_epoch_deals_every_attempt_once():
    starts = offsets(np.array([1, 9, 4, 30, 8, 2]))  # 16 windows of 4.
    windows = training_windows(starts, 3 * 54, 4, 4, np.random.default_rng(0))
    assert covered(windows).tolist() == [3] * 54
    assert (np.isin(windows.firsts, starts) == windows.opening).all()


@pytest.mark.parametrize("sequences", [1, 5, 32, 33, 100])
def test_predicting_reaches_every_attempt(sequences):
    starts = offsets(np.random.default_rng(sequences).integers(1, 90, sequences))
    counts = covered(prediction_windows(starts))
    assert len(counts) == starts[-1]
    assert counts.all()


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
    assert model.epochs_trained_ * len(train) > 2 * allowed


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


def test_threads_do_not_change_a_fit():
    histories = Histories(made_up_log())

    def predictions(seed):
        return DKT(effort=0.2, seed=seed).fit(histories).p_correct(histories)

    alone = [predictions(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert np.array_equal(list(pool.map(predictions, range(3))), alone)
    assert not np.array_equal(alone[0], alone[1])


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
