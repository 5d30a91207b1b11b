import json

import numpy as np
import pytest

from beadtrace.tutor.simulation.experiments import TWELVE_SKILLS, run_studies
from beadtrace.tutor.simulation.journeys import Scenario, Setting, run_journey
from beadtrace.tutor.simulation.learners import MODELS, make_learner

WEAK = "tenComplements.9=10-1"


def test_a_skill_follows_its_hill_curve_and_assessment_does_not_teach():
    learner = make_learner(profile="benchmark", weak=[WEAK])
    for _ in range(16):  # K = 10, and this skill's difficulty is 1.6.
        learner.answer((1, 9))
    fatigue = learner.fatigue
    right = [learner.answer((1, 9), teach=False).correct for _ in range(2000)]
    assert learner.assess(WEAK, trials=2000) == pytest.approx(0.5, abs=0.04)
    assert np.mean(right) == pytest.approx(0.5 * 41**2 / (41**2 + 8**2), abs=0.04)
    assert (learner.p(WEAK), learner.fatigue) == (pytest.approx(0.5), fatigue)


def test_fatigue_counts_each_skill_by_its_level():
    learner = make_learner(profile="benchmark", weak=[WEAK])
    learner.answer((1, 9))
    assert learner.fatigue == 1 + 4


def test_the_oracle_needs_just_the_practice_that_the_curve_asks_for():
    journey = run_journey(Scenario(TWELVE_SKILLS, WEAK), Setting("oracle"))
    assert (journey.to_50, journey.to_80) == (16, 32)


@pytest.mark.parametrize("model", MODELS)
def test_the_planner_beats_adaptive_bkt_on_each_learner_model(model):
    scenarios = [
        Scenario(TWELVE_SKILLS, skill, "fast", model, seed)
        for seed, skill in enumerate(TWELVE_SKILLS[4::2])
    ]
    planner, published, oracle = (
        sum(run_journey(scenario, Setting(policy)).to_80 for scenario in scenarios)
        for policy in ("planner", "adaptive-bkt", "oracle")
    )
    assert oracle <= planner < published
    if model == "hill":
        assert planner < min(0.5 * published, 1.3 * oracle)


def test_estimates_track_the_truth_and_intervals_cover_it():
    planner = run_studies(["estimates"], seeds=4)["estimates"].filter(setting="planner")
    assert planner["correlation"].mean() > 0.8
    assert planner["coverage"].mean() == pytest.approx(0.95, abs=0.05)


def test_the_command_prints_json_and_writes_the_page(cli, tmp_path):
    studies = [word for study in ("policies", "published", "sweep") for word in ("--only", study)]
    page = tmp_path / "journeys.html"
    figures = json.loads(
        cli("simulate", "journeys", "--seeds", 2, *studies, "--json", "--out", page).out
    )
    overall = {row["setting"]: row for row in figures["policies"] if row["group"] == "all"}
    assert overall["oracle"]["to_80"] <= overall["planner"]["to_80"] < overall["classic"]["to_80"]
    assert figures["simulated"]
    assert page.read_text(encoding="utf-8").count("<img") == 7


def test_an_unknown_study_is_bad_input(cli):
    ran = cli("simulate", "journeys", "--only", "polices")
    assert (ran.code, "Did you mean 'policies'" in ran.err) == (2, True)
