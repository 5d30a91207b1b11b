"""Lessons, partial credit, roles and the rule of mastery."""

import json
from functools import cache
from itertools import pairwise, product
from math import prod

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.optimize import minimize

import beadtrace as bt
from tests.models.bkt.oracles import CHECK, RATES, given_rates, rates_of
from tests.models.made_up import KINDS, made_up_log, model_of, with_everything

pytestmark = pytest.mark.filterwarnings("ignore::beadtrace.FitWarning")


def log_of(sequences):
    """A student for each sequence of scores, in which None is a lesson."""
    rows = [(f"s{n}", score, t) for n, own in enumerate(sequences) for t, score in enumerate(own)]
    table = pl.DataFrame(rows, {"student": str, "score": float, "order": int}, orient="row")
    table = table.with_columns(correct=pl.col("score") == 1, kcs=["A"], workspace=pl.lit("all"))
    return table.drop("score") if table["score"].is_in([0.0, 1.0]).all() else table


def sum_over_paths(scores, prior, learn, guess, slip, forget=0.0, ending=(0, 1)):
    """The likelihood of the scores, with the state after the last one among `ending`."""
    moves, right = [[1 - learn, learn], [forget, 1 - forget]], [guess, 1 - slip]
    return sum(
        [1 - prior, prior][path[0]]
        * prod(moves[before][after] for before, after in pairwise(path))
        * prod(
            right[state] ** score * (1 - right[state]) ** (1 - score)
            for state, score in zip(path, scores, strict=False)
            if score is not None
        )
        for path in product(*[(0, 1)] * len(scores), ending)
    )


def test_one_lesson_gives_44_in_batch_live_and_on_the_command_line(cli, tmp_path):
    log, model, out = (tmp_path / name for name in ("log.csv", "model.bt", "out.csv"))
    log.write_text("student,kc,correct\ns,A,\ns,A,1\n")
    given_rates().save(model)
    assert cli("predict", model, log, "--out", out).code == 0
    frame = pl.read_csv(log)
    for rows in (*map(given_rates().predict, (log, frame, frame.to_pandas())), pl.read_csv(out)):
        assert rows["p_known_after"][0] == rows["p_known_before"][1] == pytest.approx(0.44)
    assert given_rates().tracer().update("A", None) == {"A": pytest.approx(0.44)}
    assert given_rates().predict(log, lessons=False)["p_known_before"].to_list() == [0.3]


@given(
    st.lists(st.sampled_from([None, None, 0, 1, 0.25, 0.8]), min_size=1, max_size=6),
    st.tuples(*[st.floats(0.01, 0.99)] * 5),
)
def test_lessons_and_scores_agree_with_the_sum_over_hidden_paths(scores, rates):
    model, scores = given_rates(**dict(zip(RATES, rates, strict=True))), [*scores, 1]
    known = sum_over_paths(scores, *rates, ending=[1]) / sum_over_paths(scores, *rates)
    assert model.predict(log_of([scores]))["p_known_after"][-1] == pytest.approx(known)
    tracer = model.tracer()
    assert [tracer.update("A", score) for score in scores][-1]["A"] == pytest.approx(known)
    if set(scores) <= {None, 0, 1}:
        expected = np.log(sum_over_paths(scores, *rates))
        assert model.log_likelihood(log_of([scores])) == pytest.approx(expected)


def simulated(students, length, lessons, halves=False, seed=0):
    """BKT students, for whom a share of the rows are lessons. With halves, a step has two parts."""
    rng, sequences = np.random.default_rng(seed), []
    for _ in range(students):
        known, scores = rng.random() < CHECK["prior"], []
        for _ in range(length):
            parts = rng.random(1 + halves) < (1 - CHECK["slip"] if known else CHECK["guess"])
            scores.append(None if rng.random() < lessons else parts.mean())
            known |= rng.random() < CHECK["learn"]
        sequences.append(tuple(scores))
    return sequences


@pytest.mark.parametrize("halves", [False, True])
def test_the_fit_is_the_top_of_the_sum_over_hidden_paths(halves):
    sequences = simulated(400, 4, lessons=0.3, halves=halves)
    patterns = {each: sequences.count(each) for each in set(sequences)}

    def loss(rates):
        return -sum(n * np.log(sum_over_paths(each, *rates)) for each, n in patterns.items())

    model = bt.BKT().fit(log_of(sequences))
    best = minimize(loss, list(CHECK.values()), bounds=[(1e-4, 0.6)] * 4, tol=1e-7)
    assert loss(rates_of(model)) < best.fun + (0.1 if halves else 1e-3)
    assert model.params["attempts"][0] == log_of(sequences)["correct"].count()
    if not halves:
        assert model.params["log_likelihood"][0] == pytest.approx(-best.fun, abs=1e-3)


@pytest.mark.parametrize("kind", ["bkt", "bkt-ability", "afm", "pfa", "best-lr", "dkt"])
def test_lessons_predict_new_students_better_than_dropping_them(kind):
    train, test = (log_of(simulated(1500, 8, lessons=0.5, seed=seed)) for seed in (0, 1))
    kept = model_of(kind).fit(train).log_likelihood(test)
    dropped = model_of(kind).fit(train, lessons=False).log_likelihood(test, lessons=False)
    assert kept > dropped + 15


@cache
def fitted(kind):
    return model_of(kind).fit(with_everything(made_up_log()))


@pytest.mark.parametrize("kind", KINDS)
def test_the_tracer_equals_predict_through_lessons_scores_and_surveys(kind, tmp_path):
    fitted(kind).save(tmp_path / "model.bt")
    model, log = bt.load(tmp_path / "model.bt"), with_everything(made_up_log(3, seed=2))
    for _, rows in fitted(kind).predict(log).group_by("student"):
        tracer = model.tracer()
        for row in rows.iter_rows(named=True):
            if row["role"] != "survey":
                assert tracer.p_correct(**row) == pytest.approx(row["p_correct"], abs=1e-5)
            tracer.update(**row)
            tracer = model.tracer(json.loads(json.dumps(tracer.state(), allow_nan=False)))


@pytest.mark.parametrize("kind", ["bkt", "best-lr", "dkt", "boosted"])
def test_a_survey_row_keeps_its_place_and_changes_nothing(kind):
    log, is_survey = with_everything(made_up_log()), pl.col("role") == "survey"
    answers = log.filter(~is_survey)
    predicted = fitted(kind).predict(log)
    assert_frame_equal(predicted.select(log.columns), log)
    assert predicted.filter(is_survey)["p_correct"].is_null().all()
    assert_frame_equal(predicted.filter(~is_survey), model_of(kind).fit(answers).predict(answers))


def test_only_answers_are_scored():
    log = with_everything(made_up_log())
    tested = bt.evaluate(log, ["bkt", "pfa"], folds=2).predictions
    answers = log.with_row_index().filter(pl.col("role") != "survey").drop_nulls("correct")
    assert tested["row"].to_list() == answers["index"].to_list()


@pytest.mark.parametrize("kind", ["bkt", "irt", "pfa", "best-lr", "dkt"])
def test_more_credit_is_more_evidence(kind):
    model, chances = model_of(kind).fit(log_of(simulated(800, 8, 0, halves=True))), []
    for score in (0, 0.3, 0.7, 0.95):
        tracer = model.tracer()
        tracer.update("A", score)
        chances.append(tracer.p_correct("A"))
    assert (np.diff(chances) > 0).all()


def test_partial_scores_predict_held_out_students_better_on_forget_se(real_log):
    log = bt.read(real_log("forget_se.csv"))
    whole, cut = (bt.evaluate(each, ["bkt", "pfa"], folds=5) for each in (log, log.drop("score")))
    assert (whole.scores["auc"] > cut.scores["auc"]).all()
    assert (whole.scores["log_loss"] < cut.scores["log_loss"]).all()


def test_a_fitted_model_asks_for_right_answers_and_given_rates_do_not():
    rates = {"prior": 0.96, "learn": 0.9, "guess": 0.3, "slip": 0.4}
    log = log_of([[0, 0], [1, 1, 1, 0, 0, 0], [None], [0, 1, 1], [1, 1, 0, None]])
    fitted = bt.BKT(bounds={rate: (value, value + 0.01) for rate, value in rates.items()}).fit(log)
    textbook = bt.BKT.from_params({"A": rates}), bt.BKT(fixed=rates).fit(log)
    for model in (fitted, *textbook):
        table = model.mastery(log, threshold=0.9)
        assert table["p_known"].min() > 0.9
        expected = [False, False, False, True, True] if model is fitted else [True] * 5
        assert table["mastered"].to_list() == expected
        tracers = (model.tracer(log=log, student=name) for name in table["student"])
        assert [model.tracer(each.state()).mastered("A", 0.9) for each in tracers] == expected


@pytest.mark.parametrize("name", ["statics_train.tsv.gz", "andes_2007.csv.gz"])
def test_nobody_in_a_real_log_masters_without_a_right_answer_or_after_three_errors(real_log, name):
    log, right = bt.read(real_log(name)), pl.col("correct").sort_by("order")
    answers = log.group_by("student", kc=pl.col("kcs").list.first()).agg(lately=right.tail(3).any())
    table = bt.BKT().fit(log).mastery(log).join(answers, on=["student", "kc"])
    known = table.filter(pl.col("p_known") >= 0.95)
    assert not known["lately"].all() and table.filter("mastered")["lately"].all()
    assert known["mastered"].mean() > 0.5  # The rule does not simply withhold mastery.


@pytest.mark.parametrize("kind", ["bkt", "irt", "afm", "pfa", "best-lr", "dkt", "boosted"])
def test_p_correct_stays_the_chance_of_full_marks_where_most_credit_is_partial(kind):
    rng = np.random.default_rng(0)
    train, test = (log_of(rng.choice([0.8, 0.9, 0.95, 1], (300, 8)).tolist()) for _ in range(2))
    predicted = model_of(kind).fit(train).predict(test)
    assert predicted["p_correct"].mean() == pytest.approx(0.25, abs=0.03)
    if kind in ("bkt", "irt"):
        assert predicted["expected_score"].mean() == pytest.approx(test["score"].mean(), abs=0.01)


@pytest.mark.parametrize(
    ("correct", "score", "meant"), [(True, 0, 1), (True, 80, 1), (False, 1, 0), (False, 0.5, 0.5)]
)
def test_a_tracer_ignores_a_score_that_disagrees_with_the_answer(correct, score, meant):
    rates = {"kc": "a", "prior": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1}
    model = bt.BKT.from_params(pl.DataFrame(rates))
    assert model.tracer().update("a", correct, score=score) == model.tracer().update("a", meant)


@pytest.mark.parametrize("kind", ["bkt", "irt", "pfa", "best-lr", "dkt", "boosted"])
@pytest.mark.parametrize("scores", [[0, 1, 1, 1], [0.8, 0.9, 0.95, 1]])
def test_mastery_gives_the_chance_that_predict_gives_the_next_answer(kind, scores):
    log = log_of(np.random.default_rng(0).choice(scores, (100, 8)).tolist())
    model, is_last = model_of(kind).fit(log), pl.col("order") == 7
    expected = model.predict(log).filter(is_last).sort("student")["p_correct"]
    found = model.mastery(log.filter(~is_last))["p_correct"]
    assert found.to_list() == pytest.approx(expected.to_list(), abs=1e-4)


def test_fit_statistics_weigh_the_chance_of_full_marks():
    log = log_of(np.random.default_rng(0).choice([0.8, 0.9, 0.95, 1], (100, 8)).tolist())
    predicted = (model := bt.IRT().fit(log)).predict(log)
    given = pl.when("correct").then("p_correct").otherwise(1 - pl.col("p_correct"))
    expected = predicted.select(given.log().sum()).item()
    assert model.fit_statistics(log)["log_likelihood"] == pytest.approx(expected)


def test_a_log_with_nothing_to_score_is_refused_in_words():
    model = bt.BKT().fit(log := log_of([[0, 1, 1], [1, 0, 1]]))
    for method in (model.score, model.predict_proba):
        with pytest.raises(bt.InputError, match="no attempts"):
            method(log.clear())


def test_a_log_without_kcs_has_no_standard_errors():
    log = log_of([[0, 1, 1], [1, 0, 1]])
    assert (
        bt.BKT().fit(log).standard_errors(log.with_columns(pl.col("kcs").list.head(0))).is_empty()
    )
