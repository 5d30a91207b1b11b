"""Simulated students follow BKT on hidden skills, and the log's KCs may be wrong about those."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

import beadtrace as bt
from beadtrace.auditing.simulation import Design, simulate_workspace
from beadtrace.logs import apply_kc_mapping


def practice(kcs, skills, *, harder=None, students=300, seed=0):
    """Step n is tagged kcs[n] (a letter a KC) and really needs skills[n]; all skills are alike."""
    rng = np.random.default_rng(seed)
    skill = np.unique(list(skills), return_inverse=True)[1]
    ability = rng.normal(0, 0.5, students)
    knows, everyone = rng.random((students, skill.max() + 1)) < 0.25, np.arange(students)
    steps, outcomes = rng.integers(len(kcs), size=(10 * (skill.max() + 1), students)), []
    for step in steps:
        chance = np.where(knows[everyone, skill[step]], 0.92, 0.2)
        hardness = np.zeros(len(kcs)) if harder is None else np.array(harder)
        outcomes.append(rng.random(students) < expit(logit(chance) + ability - hardness[step]))
        knows[everyone, skill[step]] |= rng.random(students) < 0.15
    return pl.DataFrame(
        {
            "student": np.tile(everyone, len(steps)).astype(str),
            "correct": np.ravel(outcomes),
            "kcs": pl.Series([list(names) for names in kcs]).gather(steps.ravel()),
            "workspace": "w",
            "order": np.arange(steps.size),
            "step": steps.ravel().astype(str),
        }
    )


def refine(log, *factors):
    return bt.refine(log, factors, validate=False)


def groups(found):
    """The steps of each KC in the new model."""
    steps = found.mapping.explode("kcs").drop_nulls().sort("step").group_by("kcs").agg("step")
    return sorted("".join(each) for each in steps["step"].to_list())


@pytest.mark.parametrize("seed", range(3))
def test_skills_of_equal_difficulty_are_not_merged(seed):
    found = refine(practice("aabbcc", "aabbcc", seed=seed))
    assert found.changes.is_empty()
    assert found.after == found.before


def test_steps_of_one_skill_may_differ_somewhat():
    log = practice("aaaabb", "aaaabb", harder=[0, 0.3, 0.6, 0.9, 0, 0.7], students=2000)
    assert refine(log).changes.is_empty()


def test_two_names_for_one_skill_are_merged():
    found = refine(practice("aabbccdd", "aaaaccdd"))
    assert groups(found) == ["0123", "45", "67"]
    assert found.changes["transfer_z"][0] > 3
    merged = found.kcs.row(0, named=True)
    assert sorted(merged["old_kcs"].split("; ")) == ["a", "b"]
    assert found.kcs["attempts"].sum() == found.attempts.height


@pytest.mark.parametrize(
    ("skills", "merged"), [("aabbccddeeff", []), ("aaaaccddeeff", ["area-a+b"])]
)
def test_alike_names_do_not_make_one_skill_of_two(skills, merged):
    names = [["area-a"], ["area-b"], ["c"], ["d"], ["e"], ["f"]]
    log = practice([name for name in names for _ in range(2)], skills, students=100)
    assert [name.replace("b+a", "a+b") for name in refine(log).changes["new_kc"]] == merged


def test_a_much_harder_step_is_split_off():
    found = refine(practice("aaaabb", "aaaabb", harder=[0, 2.2, 0, 2.2, 0, 0]))
    assert groups(found) == ["02", "13", "45"]
    assert found.after["bic"] < found.before["bic"] - 100


def test_a_step_with_hardly_an_error_gets_no_curve_of_its_own():
    log = practice("aaaabb", "aaaabb")
    first_try = pl.col("step").is_first_distinct().over("student")
    log = log.with_columns(correct=pl.col("correct") | (~first_try & (pl.col("step") == "0")))
    assert "0" not in groups(refine(log))


def test_hidden_skills_of_equal_difficulty_are_told_apart():
    found = refine(practice("aaaaaabb", "xyyxyxbb", students=800))
    assert groups(found) == ["035", "124", "67"]


def test_a_mislabelled_step_ends_with_its_own_skill():
    assert groups(refine(practice("aaabbcc", "aabbbcc", students=800))) == ["01", "234", "56"]


def test_kcs_that_are_always_credited_together_become_one():
    found = refine(practice(["ax", "ax", "b", "b"], "aabb"))
    assert groups(found) == ["01", "23"]
    assert found.after["log_likelihood"] == pytest.approx(found.before["log_likelihood"], abs=0.01)


def test_a_factor_names_its_split_and_the_regression_measures_it():
    log = practice("aaaabb", "aaaabb", harder=[0, 2, 0, 2, 0, 0])
    log = log.with_columns(form=pl.when(pl.col("step").is_in(["1", "3"])).then(pl.lit("words")))
    found = refine(log, "form")
    assert found.changes["basis", "new_kc"].rows() == [("form", "a*words")]
    (effect,) = found.factors.filter(factor="form").to_dicts()
    assert 1 < effect["low"] < effect["difficulty"] < effect["high"] < 2.2


def test_a_difficulty_too_thin_to_split_any_kc_is_added_across_them():
    kcs = "".join(2 * letter for letter in "abcdefghijkl")
    log = practice(kcs, kcs, harder=[0, 1.5] * 12, students=14)
    found = refine(log.with_columns(form=(pl.col("step").cast(int) % 2).cast(str)), "form")
    assert found.changes.filter(operation="add")["new_kc"].to_list() == ["1"]


@pytest.mark.parametrize("fault", ["merged_kc", "duplicate_kc"])
def test_a_planted_fault_is_repaired_under_mastery_learning(fault):
    simulated = simulate_workspace(Design(students=1000, fault=fault, shared_step_names=False))
    truth = set(simulated.truth["kc", "other_kc"].row(0)) - {None}
    assert [set(old.split("~~")) for old in refine(simulated.log).changes["old_kcs"]] == [truth]


def test_the_order_of_rows_and_the_other_workspaces_change_nothing():
    faulty = practice("aabbccdd", "aaaaccdd")
    healthy = practice("aabb", "aabb").with_columns(workspace=pl.lit("other"))
    mixed = pl.concat([faulty, healthy]).sample(fraction=1, shuffle=True, seed=0)
    found = refine(mixed)
    assert found.changes["change"].equals(refine(faulty).changes["change"])
    assert found.attempts.drop("kcs").equals(mixed.drop("kcs"))
    assert apply_kc_mapping(mixed, found.mapping).equals(found.attempts)


def test_a_log_without_steps_can_still_be_merged(tmp_path):
    found = refine(practice("aabbccdd", "aaaaccdd").drop("step"))
    (written,) = found.write(tmp_path)
    assert bt.read(written)["kcs"].explode().n_unique() == 3


def test_a_step_whose_kcs_vary_is_left_out_of_the_mapping():
    log = practice("aabbcc", "aabbcc").with_columns(pl.col("step").replace("2", "0"))
    found = refine(log)
    assert "0" not in found.mapping["step"]
    assert found.unwritten == 0


def test_too_few_students_are_said_to_be_so():
    assert "has 6" in refine(practice("aabb", "aaaa", students=6)).workspaces["note"][0]


@pytest.mark.parametrize(
    ("factor", "message"), [("form", "'form' has one level"), ("correct", "correct"), ("f", "'f'")]
)
def test_a_useless_factor_is_refused_by_name(factor, message):
    with pytest.raises(bt.InputError, match=message):
        refine(practice("ab", "ab", students=12).with_columns(form=pl.lit("same")), factor)


def test_geometry_area_beats_a_greedy_search(real_log):
    factors = ["Textbook", "Decompose", "DecompArithDiam"]
    found = bt.refine(real_log("ds76_step.txt.gz"), factors, kc_model="Original", validate=False)
    assert found.before["bic"] == pytest.approx(5738.9, abs=0.1)
    assert found.after["bic"] < 5450
    assert found.changes["old_kcs"][0] == "ALT:COMPOSE-BY-ADDITION"


def test_kcs_without_errors_show_no_transfer():
    assert refine(practice("aabbcc", "aabbcc").with_columns(correct=True)).changes.is_empty()


def test_a_log_without_kcs_is_refused():
    with pytest.raises(bt.InputError, match="no KCs"):
        refine(practice("ab", "ab", students=12).drop("kcs"))


def test_a_large_workspaces_sample_is_not_its_test_students():
    found = bt.refine(practice("aa", "xy", harder=[0, 1.5], students=4000))
    assert found.workspaces["refined_bkt_auc"][0] > found.workspaces["bkt_auc"][0]
