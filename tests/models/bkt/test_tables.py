import numpy as np
import pandas as pd
import polars as pl
import pytest

import beadtrace as bt
from tests.models.bkt.oracles import CHECK, given_rates, log_of, rates_of, simulate
from tests.models.made_up import made_up_log

CHECK_RATES = (0.3, 0.2, 0.2, 0.1, 0)
PYBKT = "skill,param,class,value\nA,guesses,default,0.2\nA,slips,default,0.1\n"
HMM_SCALABLE = (
    "SolverId\t1.1\nnK\t1\nnG\t1\nnS\t2\nnO\t2\nnZ\t1\nNull skill ratios\t  1.0\t  0.0\n"
    "0\tA\nPI\t0.3\t0.7\nA\t1.0\t0.0\t0.2\t0.8\nB\t0.9\t0.1\t0.2\t0.8\n"
)


@pytest.fixture
def from_text(tmp_path):
    def read(text, **options):
        (tmp_path / "params.csv").write_bytes(text.encode())
        return bt.BKT.from_params(tmp_path / "params.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "kc,prior,learn,guess,slip\nA,0.3,0.2,0.2,0.1\n",
        "Our tutor\n\nSkill;P(L0);P(T);P(G);P(S)\r\nA;0,3;0,2;0,2;0,1\r\n",
        PYBKT + "A,Prior,DEFAULT,0.3\nA,learns,default,0.2\nA,forgets,default,0\n",
        HMM_SCALABLE,
        HMM_SCALABLE.replace("\n", "\r\n"),
    ],
)
def test_each_tools_file_gives_the_same_rates(from_text, text):
    assert rates_of(from_text(text)) == CHECK_RATES


def test_pybkts_objects_are_read_as_they_are():
    rows = {"prior": 0.3, "learns": 0.2, "guesses": 0.2, "slips": 0.1, "forgets": 0}
    index = pd.MultiIndex.from_product(
        [["A"], list(rows), ["default"]], names=["skill", "param", "class"]
    )
    coefficients = {"A": {name: np.array([value]) for name, value in rows.items()}}
    for source in (pd.DataFrame({"value": list(rows.values())}, index), coefficients):
        assert rates_of(bt.BKT.from_params(source)) == CHECK_RATES


def test_pybkts_priors_are_taken_out_of_its_learn_rates(from_text):
    learns = "A,prior,default,0\nA,learns,1,0.3\nA,learns,2,0.3\nA,learns,Default,0.2\n"
    predicted = from_text(PYBKT + learns, multiprior=True).predict(log_of([[1], [0]]))
    assert predicted["p_known_after"].to_list() == pytest.approx([0.726829, 0.240678], abs=1e-6)


def test_pybkts_pairs_name_the_current_item_first(from_text):
    learns = "A,prior,default,0.3\nA,learns,Default,0\nA,learns,['y'] ['x'],1\n"
    log = log_of([[0, 0]] * 2).with_columns(problem=pl.Series(list("xyyx")))
    predicted = from_text(PYBKT + learns, multipair="problem").predict(log)
    assert (predicted["p_known_after"] > 0.99).to_list() == [False, True, False, False]


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("beadtrace", {"forgets": True}),
        ("beadtrace", {"multigs": True, "multipair": "problem", "multiprior": True}),
        ("beadtrace", {"ability": True, "share_kcs": True}),
        ("pybkt", {"multigs": "step", "multilearn": "problem", "share_kcs": True}),
        ("pybkt", {}),
        ("hmm-scalable", {"forgets": True, "share_kcs": True}),
        ("hmm-scalable", {}),
    ],
    ids=str,
)
def test_exported_parameters_predict_the_same_when_imported(format, options, tmp_path):
    log = made_up_log(15).filter(pl.col("kcs").list.len() > 0)
    model = bt.BKT(**options).fit(log)
    model.export_params(tmp_path / "params.csv", format)
    again = bt.BKT.from_params(tmp_path / "params.csv", **options).predict(log)
    expected = model.predict(log)["p_correct"].to_numpy()
    assert again["p_correct"].to_numpy() == pytest.approx(expected, abs=1e-6)


def test_names_that_a_spreadsheet_would_run_survive_export(tmp_path):
    names = ["=1+1", "-x", "007", "é/(x)"]
    bt.BKT.from_params(dict.fromkeys(names, CHECK)).export_params(tmp_path / "params.csv")
    assert bt.BKT.from_params(tmp_path / "params.csv").params["kc"].to_list() == names


def test_kcs_that_a_table_lacks_come_from_another_model():
    fitted = bt.BKT().fit(pl.concat([simulate(50, 5), simulate(50, 5, kc="B", seed=1)]))
    model = bt.BKT.from_params({"A": CHECK}, otherwise=fitted)
    assert [rates_of(model, row) for row in (0, 1)] == [CHECK_RATES, rates_of(fitted, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kc,prior,learn,guess,slip\n", "no parameters"),
        ("kc,prior,learn,guess\nA,.3,.2,.2\n", "no column 'slip'"),
        ("kc,prior,learn,guess,slip\nA,.3,.2,1.2,.1\n", "row 2, column 'guess'.*1.2"),
        ("kc,prior,learn,guess,slip\nA,.3,,.2,.1\n", "row 2, column 'learn'"),
        ("kc,prior,learn,guess,slip\nA,.3,.2,.2,.1\nA,.4,.2,.2,.1\n", "row 3.*earlier row"),
        (PYBKT, "has no prior"),
        (PYBKT + "A,speed,default,0.3\n", "row 4.*speed"),
        (PYBKT + "A,prior,default,0.3\nA,learns,x,0.2\n", "multilearn="),
        (HMM_SCALABLE[:-20], "0 whole skills of the 1"),
    ],
)
def test_a_bad_table_is_refused_by_place_and_cause(from_text, text, message):
    with pytest.raises(bt.InputError, match=f"params.csv.*{message}"):
        from_text(text)


def test_an_export_that_would_lose_rates_is_refused(tmp_path):
    with pytest.raises(bt.InputError, match="cannot be written for hmm-scalable"):
        bt.BKT(multigs=True).fit(simulate(20, 4)).export_params(tmp_path / "a", "hmm-scalable")
    with pytest.raises(bt.InputError, match="Did you mean 'pybkt'"):
        given_rates().export_params(tmp_path / "a", "pybk")
    assert not list(tmp_path.iterdir())
