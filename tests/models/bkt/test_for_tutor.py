import json
from itertools import product

import numpy as np
import polars as pl
import pytest

import beadtrace as bt
from beadtrace.models.mastery_rule import TUTOR_BOUNDS
from tests.models.made_up import made_up_log

LOG = made_up_log().filter(workspace="first")
OATUTOR = {"probMastery": 0.1, "probTransit": 0.15, "probSlip": 0.05, "probGuess": 0.2}


def table_of(rates):
    return pl.DataFrame(rates, list(TUTOR_BOUNDS), orient="row").with_row_index("kc")


def test_the_counts_are_what_a_tracer_does():
    rates = np.random.default_rng(0).uniform(0.01, [0.99, 0.6, 0.6, 0.39], (60, 4))
    model = bt.BKT.from_params(table_of(rates))
    behaviour = model.mastery_behaviour(0.9)
    assert 0 < behaviour["ignores_errors"].sum() < 60
    for _, kc, answers, errors, ignores in behaviour.rows():
        tracer, failing, seen = model.tracer(), model.tracer(), [0, 0]
        while not tracer.mastered(kc, 0.9):
            tracer.update(kc, True)
            seen[0] += 1
        while tracer.mastered(kc, 0.9) and seen[1] <= 100:
            tracer.update(kc, False)
            seen[1] += 1
        for _ in range(5):
            failing.update(kc, False)
        assert [answers, errors or 101] == seen
        assert ignores == (seen[1] > 5 or failing.mastered(kc, 0.9))


def test_anywhere_within_the_bounds_mastery_behaves():
    grid = product(*(np.linspace(*bounds, 8) for bounds in TUTOR_BOUNDS.values()))
    behaviour = bt.BKT.from_params(table_of(list(grid))).mastery_behaviour()
    assert set(behaviour["answers_to_master"]) == {2, 3, 4, 5, 6}
    assert set(behaviour["errors_to_unmaster"]) == {1, 2}
    assert not behaviour["ignores_errors"].any()


def test_a_fit_whose_mastery_ignores_errors_says_so_and_is_not_exported_to_a_tutor(tmp_path):
    model = bt.BKT(fixed={"guess": 0.6, "slip": 0.3, "learn": 0.6})
    with pytest.warns(bt.FitWarning) as said:
        model.fit(LOG)
    assert "mastered even after 5 errors" in str(said[-1].message)
    with pytest.warns(bt.FitWarning):
        model.export_params(tmp_path / "research.csv")
    with pytest.raises(bt.InputError, match="tutor_params"):
        model.export_params(tmp_path / "tutor.json")


@pytest.mark.parametrize("name", ["cta1.csv.gz", "ct.csv.gz"])
def test_real_logs_get_sensible_parameters_where_a_free_fit_does_not(real_log, name):
    log = bt.read(real_log(name))
    assert "even after 5 errors" in bt.BKT().fit(log).warnings[-1]
    table = bt.tutor_params(log)
    assert table["answers_to_master"].is_between(2, 6).all() and table["guess"].max() <= 0.3


def test_oatutors_file_is_read_and_rewritten_with_every_skill(tmp_path):
    now, new = tmp_path / "now.json", tmp_path / "new.json"
    now.write_text(json.dumps(dict.fromkeys(["abc", "unused\xa0é ", "rare"], OATUTOR)), "utf-8-sig")
    log = pl.concat([LOG, LOG.head(1).with_columns(kcs=pl.lit(["rare"]), student=pl.lit("x"))])
    table = bt.tutor_params(log, bkt_params=now, out=new)
    rows = {row["kc"]: row for row in table.to_dicts()}
    assert rows["abc"]["guess_change"] == pytest.approx(rows["abc"]["guess"] - 0.2)
    assert (rows["abc"]["present_learn"], rows["abc"]["present_answers_to_master"]) == (0.15, 3)
    assert rows["007"]["source"] == "fitted" and rows["007"]["prior_change"] is None
    written = json.loads(new.read_text())
    assert len(written) == len(rows) and written["rare"] == written["unused\xa0é "] == OATUTOR
    assert written["abc"]["probTransit"] == rows["abc"]["learn"]
    with pytest.raises(bt.InputError, match="reads that file"):
        bt.tutor_params(log, bkt_params=now, out=now)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": {"probMastery": 0.1', "not whole"),
        ("[" * 100_000, "not whole"),
        ("[1]", "JSON object"),
        ('{"a": 0.1}', "'a' has 0.1"),
        (json.dumps({"a": OATUTOR | {"probSlip": 10}}), "probSlip of 'a' is 10"),
        (json.dumps({"a": OATUTOR | {"probSlip": None}}), "probSlip of 'a' is None"),
        (json.dumps({"a": OATUTOR | {"slop": 0.1}}), "'slop', which is no rate"),
        ('{"a": {"probMastery": 0.1}}', "has no learn"),
    ],
    ids=range(8),
)
def test_a_bad_json_file_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(bt.InputError, match=rf"bad\.json.*{message}"):
        bt.BKT.from_params(tmp_path / "bad.json")
