import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.optimize import minimize

import beadtrace as bt
from beadtrace import FitWarning
from tests.models.bkt.oracles import (
    CHECK,
    RATES,
    brute_force_log_likelihood,
    log_of,
    rates_of,
    simulate,
)
from tests.models.made_up import made_up_log


@pytest.mark.parametrize(
    "planted",
    [(0.3, 0.2, 0.2, 0.1, 0), (0.1, 0.05, 0.55, 0.03, 0), (0.6, 0.3, 0.1, 0.2, 0.08)],
)
def test_planted_rates_are_recovered_within_their_errors(planted):
    log = simulate(8000, 15, **dict(zip(RATES, planted, strict=True)))
    row = bt.BKT(forgets=planted[-1] > 0).fit(log).params.row(0, named=True)
    assert row["converged"]
    for rate, truth in zip(RATES, planted, strict=True):
        assert abs(row[rate] - truth) <= min(3.5 * (row[f"{rate}_se"] or 0), 0.025)


def test_standard_errors_match_the_scatter_of_repeated_fits():
    log = pl.concat(simulate(300, 10, kc=str(seed), seed=seed) for seed in range(150))
    params = bt.BKT().fit(log.with_columns(workspace=pl.col("kcs").list.first())).params
    for rate in CHECK:
        assert params[f"{rate}_se"].mean() == pytest.approx(params[rate].std(), rel=0.2)


@pytest.mark.parametrize(
    ("options", "bounds"),
    [
        ({}, {}),
        ({"fixed": {"slip": 0.1}}, {"slip": (0.1, 0.1)}),
        ({"fixed": {"slip": 0}}, {"slip": (0, 0)}),
        ({"fixed": {"guess": 0, "prior": {"A": 0.9}}}, {"guess": (0, 0), "prior": (0.9, 0.9)}),
        ({"max_guess": 0.1, "max_slip": 0.15}, {"guess": (0.01, 0.1), "slip": (0.01, 0.15)}),
        (
            {"bounds": {"guess": (0.35, 0.5), "prior": (0, 0.1)}},
            {"guess": (0.35, 0.5), "prior": (1e-6, 0.1)},
        ),
        ({"forgets": True}, {"forget": (1e-6, 0.5)}),
    ],
    ids=str,
)
def test_the_fit_is_the_top_of_the_brute_force_likelihood(options, bounds):
    log = simulate(500, 4, slip=0.2)
    if options.get("fixed") == {"slip": 0}:  # Then no error can follow learning.
        log = simulate(500, 4, slip=0)
    bounds = dict.fromkeys(RATES, (1e-6, 1 - 1e-6)) | {"forget": (0, 0)} | bounds
    model = bt.BKT(**options).fit(log)
    fitted = rates_of(model)
    best = minimize(
        lambda rates: -brute_force_log_likelihood(log, *rates), fitted, bounds=bounds.values()
    )
    assert all(low <= r <= high for r, (low, high) in zip(fitted, bounds.values(), strict=True))
    assert model.params["log_likelihood"][0] == pytest.approx(-best.fun, abs=1e-3)
    assert model.log_likelihood(log) == pytest.approx(-best.fun, abs=1e-3)


def test_on_a_real_log_the_likelihood_is_at_least_that_of_em(real_log):
    log = bt.read(real_log("statics_train.tsv.gz"))
    # The best of five runs of textbook EM: python -m benchmarks.bkt_em --starts 5 LOG
    assert bt.BKT(max_guess=0.3, max_slip=0.3).fit(log).log_likelihood(log) > -79_594.74 - 0.02


def test_constant_kcs_are_finite_flagged_and_leave_others_alone():
    usual = simulate(200, 8, kc="C").drop("problem", "group")
    constant = [log_of([[answer] * 4] * 5, kc) for answer, kc in ((1, "A"), (0, "B"))]
    with pytest.warns(FitWarning, match="'A', 'B' had one outcome only"):
        model = bt.BKT().fit(pl.concat([*constant, usual], how="diagonal"))
    rates = model.params[RATES[:4]].to_numpy()
    assert ((rates > 0) & (rates < 1)).all()
    assert model.params["constant"].to_list() == [True, True, False]
    assert model.params[2].equals(bt.BKT().fit(usual).params)


def test_one_answer_each_leaves_the_learn_rate_not_estimable():
    model = bt.BKT().fit(log_of([[student % 4 == 0] for student in range(200)]))
    assert "learn" in model.params["not_estimable"][0]
    assert model.params["learn_se"][0] is None
    assert model._overview()["learn"][0] is None
    assert model.predict(log_of([[1]]))["p_correct"][0] == pytest.approx(0.25, abs=1e-3)


def test_degenerate_fits_are_ruled_out_unless_asked_for_and_then_flagged():
    log = simulate(2000, 8, guess=0.7, slip=0.6)
    default = bt.BKT().fit(log).params.row(0, named=True)
    assert default["guess"] + default["slip"] < 1
    assert default["on_bound"] and not default["degenerate"]
    with pytest.warns(FitWarning, match="guess \\+ slip of 1 or more"):
        unbounded = bt.BKT(max_slip=1, max_guess_plus_slip=2).fit(log)
    assert rates_of(unbounded)[2:4] == pytest.approx((0.7, 0.6), abs=0.05)
    assert bt.BKT.from_params(unbounded.params).params["degenerate"][0]


def test_a_fit_that_rests_on_a_cap_says_so():
    params = bt.BKT(max_guess=0.1).fit(simulate(1000, 8, guess=0.3)).params
    assert params["guess", "on_bound", "guess_se"].row(0) == (0.1, "guess", None)


@pytest.mark.parametrize("options", [{}, {"multigs": True}])
def test_one_iteration_is_not_called_converged(options):
    with pytest.warns(FitWarning, match="did not converge"):
        model = bt.BKT(max_iterations=1, **options).fit(simulate(2000, 8, guess=0.4))
    assert not model.params["converged"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"slip": 1.2}}, "fixed slip must be a number from 0 to 1, not 1.2"),
        ({"fixed": {"slips": 0.1}}, "Did you mean 'slip'"),
        ({"fixed": {"slip": {"AA": 0.1}}}, "Did you mean 'A'"),
        ({"fixed": 0.1}, "Write it as"),
        ({"max_guess": float("nan")}, "max_guess must be a number .* not nan"),
        ({"starts": 0}, "starts"),
        ({"forgets": "no"}, "forgets must be true or false"),
        ({"multigs": 3}, "multigs"),
        ({"multigs": "template"}, "needs the column 'template'"),
        ({"multigs": True}, "no problem or step column"),
        ({"multilearn": True, "multipair": True}, "Choose one"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(bt.InputError, match=message):
        bt.BKT(**options).fit(log_of([[0, 1]]))


def two_workspaces():
    """Large enough for threads; `order` starts again in each workspace."""
    parts = [simulate(2500, 12, kc=kc, seed=seed) for seed, kc in enumerate("ABCD")]
    return pl.concat(
        pl.concat([first, second.with_columns(pl.col("order") + 12)])
        .sort("student", "order")
        .with_columns(workspace=pl.lit(name))
        for name, first, second in (("w", *parts[:2]), ("v", *parts[2:]))
    )


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"starts": 16}, {"multigs": True}])
def test_neither_threads_nor_file_order_nor_other_kcs_change_a_fit(options):
    log, random_state = two_workspaces().with_row_index("row"), np.random.get_state()[1].copy()  # noqa: NPY002
    log = log.with_columns(pl.col("row").cast(pl.Int64))
    model = bt.BKT(jobs=1, **options).fit(log)
    expected = model.predict(log)
    orders = (log, log.sample(fraction=1, shuffle=True, seed=0), log.reverse())
    for other in (*orders, pl.concat([log[12:], log[:12]])):
        again = bt.BKT(jobs=4, **options).fit(other)
        assert_frame_equal(again.params, model.params, check_exact=True)
        assert_frame_equal(again.predict(other).sort("row"), expected, check_exact=True)
    alone = [bt.BKT(**options).fit(log.filter(workspace=name)).params for name in "vw"]
    assert_frame_equal(pl.concat(alone), model.params, check_exact=True)
    assert (np.random.get_state()[1] == random_state).all()  # noqa: NPY002


def test_shared_kcs_carry_knowledge_across_workspaces():
    log = simulate(600, 8)
    parted = log.with_columns(workspace=(pl.col("order") // 4).cast(pl.String))
    assert bt.BKT().fit(parted).params.height == 2
    assert rates_of(bt.BKT(share_kcs=True).fit(parted)) == rates_of(bt.BKT().fit(log))


def test_a_refit_keeps_nothing_of_the_fit_before():
    model, log = bt.BKT(forgets=True, multigs=True).fit(made_up_log(8)), simulate(100, 6)
    model.forgets = model.multigs = False
    assert model.fit(log).params.equals(bt.BKT().fit(log).params)
    assert model.class_params.is_empty()


@pytest.mark.parametrize("options", [{}, {"multigs": True}, {"ability": True}])
def test_one_very_long_sequence_fits(options):
    log = simulate(1, 20_000, learn=0.001, prior=0)
    model = bt.BKT(**options).fit(log)
    assert model.params["log_likelihood"][0] == pytest.approx(model.log_likelihood(log))
    assert model.params["slip"][0] == pytest.approx(0.1, abs=0.02)


def test_a_log_with_no_kcs_at_all_predicts_its_share_right():
    log = log_of([[1, 1, 1, 0]] * 50).with_columns(kcs=pl.lit([], pl.List(pl.String)))
    for options in ({}, {"ability": True}, {"multiprior": True}):
        predicted = bt.BKT(**options).fit(log).predict(log)
        assert predicted["p_correct"].to_numpy() == pytest.approx(0.75, abs=0.01)


def test_a_script_without_a_main_guard_gives_the_same_fit_under_spawn(tmp_path):
    log, script = two_workspaces(), tmp_path / "script.py"
    log.write_parquet(tmp_path / "log.parquet")
    script.write_text(
        "import multiprocessing; multiprocessing.set_start_method('spawn')\n"
        "import beadtrace as bt\n"
        "bt.BKT(jobs=4).fit('log.parquet').params.write_parquet('params.parquet')\n"
    )
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)
    assert pl.read_parquet(tmp_path / "params.parquet").equals(bt.BKT(jobs=1).fit(log).params)


@pytest.mark.parametrize("options", [{}, {"multigs": "step"}, {"ability": True}], ids=str)
def test_a_warm_start_needs_few_iterations_and_a_new_kc_gets_the_usual_starts(options):
    log = made_up_log(students=150)
    cold = bt.BKT(**options).fit(log)
    hasty = bt.BKT(max_iterations=2, **options)
    assert hasty.fit(log).log_likelihood(log) < cold.log_likelihood(log) - 0.1
    assert hasty.fit(log, start=cold).log_likelihood(log) > cold.log_likelihood(log) - 0.1
    warm = bt.BKT(**options).fit(log, start={"abc": CHECK})
    if not options:
        others = pl.col("kc") != "abc"
        assert_frame_equal(warm.params.filter(others), cold.params.filter(others))


def test_a_rate_can_be_fixed_for_one_class():
    log = made_up_log().filter(workspace="first")
    free = bt.BKT(multigs="problem").fit(log)
    model = bt.BKT(multigs="problem", fixed={"slip": {"abc": {0: 0, 1: 0.9}}}).fit(log)
    own = model.class_params.filter(kc="abc").pivot("parameter", index="class", values="value")
    assert own["slip"].to_list()[:2] == [0, 0.9] and 0 < own["slip"][2] < 0.5
    assert own["guess"][1] <= 0.05 + 1e-9
    assert model.parameter_count == free.parameter_count - 2
    with pytest.raises(bt.InputError, match="class '9' of 'abc'"):
        bt.BKT(multigs="problem", fixed={"slip": {"abc": {9: 0.1}}}).fit(log)


def test_a_failed_fit_leaves_the_model_and_students_as_classes_are_said():
    model = bt.BKT(multilearn="student").fit(made_up_log(students=5))
    before = model.params
    with pytest.raises(bt.InputError, match="fitted BKT"):
        model.fit(made_up_log(), start=bt.PFA())
    assert model.params.equals(before) and "hold their ids" in model.warnings[-1]


def test_a_log_without_kcs_is_said():
    with pytest.warns(FitWarning, match="No attempt had a KC"):
        bt.BKT().fit(made_up_log(3).drop("kcs"))
