import numpy as np
import polars as pl
import pytest

import beadtrace as bt
from tests.models.bkt.oracles import RATES, probability_over_all_paths, rates_of, simulate


def by_problem(*values):
    return lambda problem, previous, group: np.array(values)[problem]


def class_values(model, rate):
    rows = model.class_params.filter(parameter=rate).drop_nulls("class")
    return rows.sort("class", "previous")["value"].to_numpy()


def test_guess_and_slip_by_item_are_recovered():
    guess, slip = (0.05, 0.3, 0.5), (0.2, 0.1, 0.03)
    log = simulate(4000, 12, guess=by_problem(*guess), slip=by_problem(*slip))
    model = bt.BKT(multigs=True).fit(log)
    assert class_values(model, "guess") == pytest.approx(guess, abs=0.025)
    assert class_values(model, "slip") == pytest.approx(slip, abs=0.015)
    assert model.class_params["class"].unique().sort().to_list() == ["0", "1", "2"]
    assert model.parameter_count == 8


def test_learning_and_forgetting_by_resource_are_recovered():
    learn, forget = (0.05, 0.2, 0.5), (0.15, 0.02, 0.05)
    log = simulate(5000, 15, learn=by_problem(*learn), forget=by_problem(*forget))
    model = bt.BKT(multilearn="problem", forgets=True).fit(log)
    assert class_values(model, "learn") == pytest.approx(learn, abs=0.03)
    assert class_values(model, "forget") == pytest.approx(forget, abs=0.02)


def test_pair_effects_are_recovered():
    def learn(problem, previous, group):
        return 0.1 if previous is None else np.where((previous == 0) & (problem == 2), 0.6, 0.1)

    model = bt.BKT(multipair="problem").fit(simulate(5000, 10, learn=learn))
    assert class_values(model, "learn") == pytest.approx([0.1] * 6 + [0.6, 0.1, 0.1], abs=0.05)


def test_priors_by_group_are_recovered_from_a_file_and_labelled_priors(tmp_path):
    log = simulate(4000, 6, prior=lambda problem, previous, group: 0.1 + 0.35 * group)
    log.with_columns(kc=pl.lit("A")).drop("kcs").write_csv(tmp_path / "log.csv")
    model = bt.BKT(multiprior="group").fit(tmp_path / "log.csv")
    assert set(model.class_params["parameter"]) == {"prior"}
    assert class_values(model, "prior") == pytest.approx([0.1, 0.45, 0.8], abs=0.05)


def test_a_prior_by_first_answer_does_not_see_that_answer_before_predicting_it():
    log = simulate(3000, 8)
    model = bt.BKT(multiprior=True).fit(log)
    firsts = model.predict(log).filter(order=0)
    assert firsts["p_correct"].n_unique() == 1
    # Students who follow BKT have, after a right or a wrong first answer, BKT's posterior.
    assert class_values(model, "prior") == pytest.approx([0.6585, 0.0508], abs=0.04)


@pytest.mark.parametrize("spread", [0, 0.8])
def test_the_spread_of_ability_is_recovered(spread):
    parts = [simulate(1200, 40, spread=spread, learn=0.06)]
    model = bt.BKT(ability=True).fit(pl.concat(parts))
    assert model.ability_spread == pytest.approx(spread, abs=0.15)
    assert rates_of(model) == pytest.approx((0.3, 0.06, 0.2, 0.1, 0), abs=0.04)


def test_a_variants_likelihood_is_the_sum_over_hidden_paths():
    model = bt.BKT(multigs="problem", multilearn="problem", multiprior="group", forgets=True)
    log = simulate(40, 6)
    values = model.fit(log).class_params.select("parameter", "class", "value").rows()
    rates = {(rate, label): value for rate, label, value in values}
    expected = sum(
        np.log(
            probability_over_all_paths(
                rows["correct"],
                rates["prior", rows["group"][0]],
                *([rates[rate, problem] for problem in rows["problem"]] for rate in RATES[1:]),
            )
        )
        for rows in log.partition_by("student")
    )
    assert model.log_likelihood(log) == pytest.approx(expected)
    assert model.params["log_likelihood"][0] == pytest.approx(expected)


@pytest.mark.parametrize("variant", ["multigs", "multilearn", "multipair", "multiprior", "ability"])
@pytest.mark.parametrize("slip", [0, 0.1])
def test_variants_keep_to_fixed_rates_and_caps(variant, slip):
    log = simulate(200, 8, guess=0.45)
    model = bt.BKT(fixed={"slip": slip}, max_guess=0.3, **{variant: True}).fit(log)
    assert model.params["slip"][0] == slip
    assert "slip" not in model.class_params["parameter"]
    assert max(model.params["guess"][0], *class_values(model, "guess"), 0) <= 0.3
    assert np.isfinite(model.params["log_likelihood"][0])


def test_no_class_is_degenerate():
    log = simulate(1500, 8, guess=by_problem(0.9, 0.1, 0.1), slip=by_problem(0.45, 0.1, 0.1))
    model = bt.BKT(multigs=True).fit(log)
    assert max(class_values(model, "guess") + class_values(model, "slip")) == pytest.approx(0.95)


def test_standard_errors_of_any_variant_agree_with_those_of_the_plain_fit():
    log = simulate(3000, 10)
    plain = bt.BKT().fit(log)
    expected = plain.params.select(f"{rate}_se" for rate in RATES[:4]).row(0)
    assert plain.standard_errors(log)["se"].to_list() == pytest.approx(expected, rel=0.05)
    slips = bt.BKT(multigs=True).fit(log).standard_errors(log).filter(parameter="slip")
    assert slips["se"].to_numpy() == pytest.approx(expected[3] * 3**0.5, rel=0.2)
    ability = bt.BKT(ability=True).fit(log).standard_errors(log)
    assert ability["se"].to_list()[:4] == pytest.approx(expected, rel=0.2)
