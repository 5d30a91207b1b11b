"""What `Tracer` adds to any model. test_every_model.py holds each one's tracer to `predict`."""

import json
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest

import beadtrace as bt
from tests.models.made_up import made_up_log, model_of
from tests.models.saved.freeze import ANSWERS, FOLDER, NEXT

pytestmark = pytest.mark.filterwarnings("ignore::beadtrace.FitWarning")
LOG = made_up_log(students=12)
RATES = {"prior": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/tracers.json")), ids=lambda p: p.parent.name)
def test_states_saved_by_each_release_carry_on(path):
    for kind, saved in json.loads(path.read_text(encoding="utf-8")).items():
        model = bt.load(path.with_name(f"{kind}.bt"))
        replayed = model.tracer()
        for answer in ANSWERS:
            replayed.update(**answer)
        for tracer in (model.tracer(saved["state"]), replayed):
            assert tracer.p_correct(**NEXT) == pytest.approx(saved["p_correct"], abs=1e-5), kind


def test_a_first_format_state_keeps_a_kc_that_the_model_lacks():
    model = bt.BKT.from_params(pl.DataFrame({"workspace": "unit", "kc": "a", **RATES}))
    state = {"format": 1, "ability": [1.0], "kcs": [["all", "new", [0.9], [0.1], None]]}
    assert model.tracer(state).p_known("new") == 0.9


def test_the_check_vector_with_a_number_for_a_kc():
    tracer = bt.BKT.from_params({7: RATES}).tracer()
    assert tracer.p_correct(7) == pytest.approx(0.41)
    assert tracer.update(7.0, 1) == {"7": pytest.approx(0.726829, abs=1e-6)}
    assert tracer.p_correct(kc="7") == pytest.approx(0.708780, abs=1e-6)


def test_candidates_come_as_kcs_mappings_or_frames_and_leave_no_trace():
    tracer = bt.BestLR().fit(LOG).tracer(log=LOG, student="s1")
    before, rows = tracer.state(), [{"kc": "abc", "step": 2}, {"kc": "007", "step": None}]
    shared = {"workspace": "first", "problem": 1}
    expected = [tracer.p_correct(**row, **shared) for row in rows]
    for candidates in (rows, pl.DataFrame(rows), pd.DataFrame(rows).convert_dtypes()):
        assert tracer.predict(candidates, **shared).rows() == [
            (expected[0], False),
            (expected[1], True),
        ]
    assert tracer.predict(["abc"], step=2, **shared)["p_correct"][0] == expected[0]
    assert tracer.predict([]).shape == (0, 2)
    assert tracer.state() == before


def test_a_fallback_is_said_and_a_known_step_is_quiet(recwarn):
    tracer = bt.PFA().fit(LOG).tracer()
    tracer.update("abc", True, workspace="first")
    assert not recwarn
    with pytest.warns(bt.FitWarning, match="no KC 'abd'") as said:
        tracer.p_correct("abd", workspace="first")
    assert said[0].filename == __file__


def test_every_way_to_write_a_time_is_the_same_time():
    model, noon = bt.DAS3H().fit(LOG), datetime(2024, 1, 31, 12)
    zoned = datetime(2024, 1, 31, 14, tzinfo=timezone(timedelta(hours=2)))
    stamps = noon.replace(tzinfo=UTC).timestamp(), np.datetime64(noon), pd.Timestamp(noon)
    states = []
    for time in (noon, zoned, "2024-01-31 12:00", "2024-01-31T12:00:00Z", *stamps):
        tracer = model.tracer()
        tracer.update("abc", True, workspace="first", time=time)
        states.append(tracer.state())
    assert all(state == states[0] for state in states)


@pytest.mark.parametrize("kind", ["bkt-ability", "afm", "best-lr", "das3h", "dkt", "boosted"])
def test_a_state_stops_growing_with_the_history(kind):
    tracer, sizes = model_of(kind).fit(LOG).tracer(), []
    for day in range(400):
        tracer.update("abc", day % 3 > 0, workspace="first", problem=1, step=2, time=day * 86_400)
        sizes.append(json.dumps(tracer.state()).count(","))
    assert max(sizes[200:]) <= max(sizes[:200])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda t: t.update("abc", 1.5, workspace="first", time=0), "Give True"),
        (lambda t: t.update("abc", np.ones(3), workspace="first", time=0), "Give True"),
        (lambda t: t.update("abc", workspace="first", time=0), "Give the answer"),
        (lambda t: t.update("abc", 1, time=0), "several workspaces"),
        (lambda t: t.update("abc", 1, workspace="first"), "time windows"),
        (lambda t: t.update("abc", 1, workspace="first", time="soon"), "'soon'"),
        (lambda t: t.update("abc", 1, workspace="first", time=0, step=[1]), "`step`"),
        (lambda t: t.update({"a": 1}, 1, workspace="first", time=0), "`kc`"),
        (lambda t: t.mastered("abc"), "use BKT"),
        (lambda t: t.predict("abc"), "Give a frame, or a list"),
    ],
)
def test_a_refused_call_changes_nothing(misuse, message):
    tracer = bt.DAS3H().fit(LOG).tracer()
    before = tracer.state()
    with pytest.raises(bt.InputError, match=message):
        misuse(tracer)
    assert tracer.state() == before


def test_a_foreign_or_damaged_state_or_a_wrong_student_is_refused():
    pfa, bkt = bt.PFA().fit(LOG), bt.BKT().fit(LOG)
    state = bkt.tracer(log=LOG, student="s1").state()
    for model, given, message in (
        (pfa, {"state": state}, "of bkt, not pfa"),
        (bkt, {"state": json.dumps(state)}, "JSON needs parsing"),
        (bkt, {"state": state | {"format": 99}}, "upgrade"),
        (bkt, {"state": state | {"ability": [7.0]}}, "not probabilities"),
        (bkt, {"log": LOG}, "this log has 12"),
        (bkt, {"log": LOG, "student": "s99"}, "no student 's99'"),
    ):
        with pytest.raises(bt.InputError, match=message):
            model.tracer(**given)


def test_mastery_by_default_has_the_practised_pairs_as_predict_leaves_them():
    log = LOG.with_columns(kcs=pl.concat_list("step"))
    model, key = bt.BKT().fit(log), ["student", "workspace", "step"]
    ending = pl.last("p_known_after"), pl.len(), pl.col("correct").tail(3).mean()
    last = model.predict(log).group_by(key).agg(ending).sort(key)
    table = model.mastery(log.reverse(), threshold=0.8)
    np.testing.assert_allclose(table["p_known"], last["p_known_after"])
    assert table["attempts"].to_list() == last["len"].to_list()
    expected = (last["p_known_after"] >= 0.8) & (last["correct"] > 0.5)
    assert table["mastered"].to_list() == expected.to_list()


@pytest.mark.parametrize("kind", ["bkt", "bkt-ability", "pfa", "best-lr", "dkt", "boosted"])
def test_a_state_is_refused_by_a_refitted_model_and_taken_by_the_same_fit(kind, tmp_path):
    model = model_of(kind).fit(LOG)
    state = model.tracer(log=LOG, student="s1").state()
    model.save(tmp_path / "model.bt")
    for same in (bt.load(tmp_path / "model.bt"), model_of(kind).fit(LOG)):
        assert same.tracer(state).state() == state
    with pytest.raises(bt.InputError, match=r"another fit.*tracer\(log=log"):
        model.fit(made_up_log(students=12, seed=1)).tracer(state)


def test_an_unknown_keyword_is_named_and_the_kc_is_not_blamed():
    tracer = bt.BestLR().fit(LOG).tracer()
    before = tracer.state()
    with pytest.raises(bt.InputError, match="no keyword 'item'"):
        tracer.update("abc", True, workspace="first", item=7)
    assert tracer.state() == before
    with pytest.warns(bt.FitWarning, match="item or class was not learned"):
        tracer.update("abc", True, workspace="first", problem=1, step="new")
    # Where the keyword cannot have mattered, the answer still counts.
    with pytest.warns(bt.FitWarning, match="no keyword 'item'"):
        assert bt.BKT.from_params({"a": RATES}).tracer().update("a", True, item=7)["a"] > 0.7


def test_a_whole_row_may_have_any_other_columns(recwarn):
    row = LOG.filter(pl.col("step") == "2").row(0, named=True)
    bt.BestLR().fit(LOG).tracer().update(**row, school="North")
    assert not recwarn


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bkt-ability", "das3h", "best-lr-windows", "dkt", "boosted"])
def test_a_long_history_of_new_items_leaves_a_small_state_that_keeps_the_latest(kind):
    model = model_of(kind).fit(LOG)
    tracer, rng = model.tracer(), np.random.default_rng(0)
    for n in range(1200 if kind == "boosted" else 6000):
        row = {"kc": n % 150, "workspace": "first", "problem": n // 3, "step": n, "time": 60 * n}
        tracer.update(**row, correct=rng.random() < 0.7)
    text = json.dumps(tracer.state())
    assert len(text) < 100_000
    resumed = model.tracer(json.loads(text))
    assert resumed.p_correct(**row) == pytest.approx(tracer.p_correct(**row), abs=0.01)


def test_a_damaged_record_is_refused():
    model = bt.BestLR().fit(LOG)
    state = model.tracer(log=LOG, student="s1").state()
    state["counts"]["kc"][3] = state["counts"]["kc"][3][::-1]
    with pytest.raises(bt.InputError, match="damaged"):
        model.tracer(state)


@pytest.mark.parametrize("kind", ["dkt", "boosted", "irt", "best-lr"])
@pytest.mark.parametrize(
    ("trained_without", "used_without"),
    [(["step"], []), ([], ["step"]), ([], ["problem", "step"])],
)
def test_predict_and_a_tracer_agree_on_a_log_that_names_items_otherwise(
    kind, trained_without, used_without
):
    model = model_of(kind).fit(made_up_log().drop(trained_without))
    log = LOG.filter(student="s1").drop(used_without)
    tracer, live = model.tracer(), []
    for row in log.drop("student", "order", "copies_kept").to_dicts():
        outcome = {name: row.pop(name) for name in ("correct", "seconds", "hints", "errors")}
        live.append(tracer.p_correct(**row))
        tracer.update(**row, **outcome)
    assert model.predict(log)["p_correct"].to_list() == pytest.approx(live, abs=1e-4)
