import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import beadtrace as bt
from beadtrace import FitWarning
from tests.models.bkt.oracles import (
    CHECK,
    RATES,
    given_rates,
    log_of,
    probability_over_all_paths,
    simulate,
)
from tests.models.made_up import made_up_log

COLUMNS = ["p_known_before", "p_correct", "p_known_after"]
CHECK_VECTOR = np.array(
    [[0.3, 0.41, 0.726829], [0.726829, 0.708780, 0.938334], [0.938334, 0.856834, 0.988485]]
)
VARIANTS = [
    {},
    {"forgets": True},
    {"multigs": True},
    {"multilearn": "problem", "forgets": True},
    {"multipair": "step"},
    {"multiprior": True},
    {"multiprior": "problem"},
    {"ability": True},
    {"share_kcs": True},
    {"ability": True, "multigs": "step", "multiprior": True, "multilearn": True},
]


def test_check_vector_in_batch():
    predicted = given_rates().predict(log_of([[1, 1, 1]]))
    assert predicted[COLUMNS].to_numpy() == pytest.approx(CHECK_VECTOR, abs=1e-6)


def test_check_vector_online():
    tracer = given_rates().tracer()
    rows = [(tracer.p_known("A"), tracer.p_correct("A"), tracer.update("A", 1)["A"]) for _ in "123"]
    assert np.array(rows) == pytest.approx(CHECK_VECTOR, abs=1e-6)
    assert tracer.mastered("A") and not tracer.mastered("A", threshold=0.99)


def test_check_vector_on_the_command_line(cli, tmp_path):
    log, model, out = (tmp_path / name for name in ("log.csv", "model.bt", "out.csv"))
    log.write_text("student,kc,correct\n" + "s,A,1\n" * 3)
    assert cli("fit", log, "--out", model, "--option", f"fixed={json.dumps(CHECK)}").code == 0
    assert cli("predict", model, log, "--out", out).code == 0
    assert pl.read_csv(out)[COLUMNS].to_numpy() == pytest.approx(CHECK_VECTOR, abs=1e-6)


@pytest.mark.parametrize(
    ("changes", "answer", "after"),
    [
        ({}, 0, 0.240678),
        ({"forget": 0.1}, 1, 0.660976),
        ({"guess": 0.7, "slip": 0.6, "learn": 0}, 1, 0.196721),
    ],
)
def test_published_single_steps(changes, answer, after):
    predicted = given_rates(**changes).predict(log_of([[answer]]))
    assert predicted["p_known_after"][0] == pytest.approx(after, abs=1e-6)


@given(st.lists(st.booleans(), min_size=1, max_size=7), st.tuples(*[st.floats(0.01, 0.99)] * 5))
def test_likelihood_is_the_sum_over_hidden_paths(answers, rates):
    model = given_rates(**dict(zip(RATES, rates, strict=True)))
    expected = np.log(probability_over_all_paths(answers, *rates))
    assert model.log_likelihood(log_of([answers])) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("streak", [200, 20_000])
def test_errors_still_count_after_a_long_streak(streak):
    model, log = given_rates(), log_of([[1] * streak + [0] * 400])
    assert model.predict(log)["p_known_after"][-1] < 0.3
    assert np.isfinite(model.log_likelihood(log))


def test_a_step_with_several_kcs_takes_their_mean_and_updates_each():
    model = bt.BKT.from_params({"A": CHECK, "B": CHECK | {"prior": 0.8}})
    log = log_of([[1, 1, 1]]).with_columns(kcs=pl.Series([["A", "B", "A"], ["A"], []]))
    predicted = model.predict(log)
    assert predicted["p_correct"][:2].to_list() == pytest.approx([(0.41 + 0.76) / 2, 0.708780])
    assert predicted["p_known_before"].to_list() == pytest.approx([0.3, 0.726829, None])
    assert predicted["fallback"].to_list() == [False, False, True]


def test_an_unseen_kc_takes_its_namesakes_rates_or_else_the_mean_of_all():
    table = pl.DataFrame([CHECK | {"kc": "A"}, CHECK | {"kc": "B", "prior": 0.7}])
    model = bt.BKT.from_params(table.with_columns(workspace=pl.lit("old")))
    log = pl.concat([log_of([[1]], *key) for key in [("A", "old"), ("B", "new"), ("Z", "x")]])
    predicted = model.predict(log.with_columns(order=pl.int_range(3)))
    assert predicted["p_known_before"].to_list() == pytest.approx([0.3, 0.7, 0.5])
    assert predicted["fallback"].to_list() == [False, True, True]


def test_an_unseen_item_takes_its_kcs_rates():
    model = bt.BKT(multigs=True).fit(simulate(100, 6))
    log = log_of([[1], [1]]).with_columns(problem=pl.Series(["0", "i9"]))
    predicted, (prior, _, guess, slip, _) = model.predict(log), model.params[RATES].row(0)
    assert predicted["fallback"].to_list() == [False, True]
    assert predicted["p_correct"][1] == pytest.approx(prior * (1 - slip) + (1 - prior) * guess)


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_the_tracer_equals_the_batch_even_when_saved_between_answers(options):
    model = bt.BKT(**options).fit(made_up_log(12).filter(pl.col("step") != "5"))
    log = made_up_log(2, seed=3)
    for (_,), rows in model.predict(log).group_by("student"):
        state = None
        for row in rows.iter_rows(named=True):
            tracer = model.tracer(state)
            columns = {name: row[name] for name in ("workspace", "problem", "step")}
            assert tracer.p_correct(row["kcs"], **columns) == pytest.approx(row["p_correct"])
            after = tracer.update(row["kcs"], row["correct"], **columns)
            assert min(after.values(), default=None) == pytest.approx(row["p_known_after"])
            state = json.loads(json.dumps(tracer.state()))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda model: model.tracer().update("abc", "yes", workspace="first"), "'yes'"),
        (lambda model: model.tracer().p_known("abc"), "several workspaces"),
        (lambda model: model.tracer({"format": 2}), "not a tracer state"),
        (lambda model: model.tracer("text"), "not a tracer state"),
    ],
)
def test_the_tracer_refuses_what_it_cannot_use(misuse, message):
    with pytest.raises(bt.InputError, match=message):
        misuse(bt.BKT().fit(made_up_log(8)))


def test_the_tracer_speaks_of_a_misspelt_kc_and_of_a_missing_class():
    tracer = bt.BKT(multigs="group").fit(simulate(20, 4)).tracer()
    with pytest.warns(FitWarning, match="no KC 'a'"):
        tracer.p_known("a")
    with pytest.raises(bt.InputError, match="attempt's group"):
        tracer.update("A", True)


def test_memory_follows_rows_not_items_or_the_longest_sequence():
    def peak(students):
        long = simulate(1, students).with_columns(student=pl.lit("long"))
        log = pl.concat([simulate(students, 4), long])
        log = log.with_columns(problem=(pl.int_range(pl.len()) // 20).cast(pl.String))
        tracemalloc.start()
        bt.BKT(multigs=True, max_iterations=2).fit(log).predict(log)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most / log.height

    peak(10)  # Compiles.
    assert peak(40_000) < 300  # Bytes a row.
