"""Simulated students follow BKT on hidden skills, and the log's KCs may be wrong about those."""

import numpy as np
import polars as pl
import pytest
from scipy.special import logit

import beadtrace as bt
from beadtrace.auditing.simulation import Design, simulate_workspace
from beadtrace.logs import apply_kc_mapping, read_kc_mapping
from benchmarks.refine import WORLDS, in_one_order, several_kcs


def refine(log, *factors):
    return bt.refine(log, factors, validate=False)


def groups(found):
    """The steps of each KC in the new model."""
    steps = found.mapping.explode("kcs").drop_nulls().sort("step").group_by("kcs").agg("step")
    return sorted("".join(each) for each in steps["step"].to_list())


@pytest.mark.parametrize("seed", range(3))
def test_skills_of_equal_difficulty_are_not_merged(practice, seed):
    found = refine(practice("aabbcc", "aabbcc", seed=seed))
    assert found.changes.is_empty()
    assert found.after == found.before


@pytest.mark.parametrize("students", [200, 2000])
@pytest.mark.parametrize("harder", [[0, 0.3, 0.6, 0.9, 0, 0.7], [0, 2.2, 0, 2.2, 0, 0]])
def test_a_harder_step_is_not_a_different_skill(practice, students, harder):
    log = practice("aaaabb", "aaaabb", harder=harder, students=students)
    assert refine(log).changes.is_empty()


def test_a_part_with_a_name_that_is_much_harder_gets_a_kc_though_it_is_one_skill(practice):
    log = practice("aaaabb", "aaaabb", harder=[0, 2.2, 0, 2.2, 0, 0])
    word = (
        pl.when(pl.col("step").is_in(["1", "3"])).then(pl.lit("backwards ")).otherwise(pl.lit(""))
    )
    log = log.with_columns(step=word + pl.col("step"))
    found = refine(log)
    (change,) = found.changes.to_dicts()
    assert (change["new_kc"], change["reason"]) == ("a - backwards", "difficulty")
    assert change["difficulty"] > 1 and change["held_out_gain"] < 0
    assert refine(found.attempts).changes.is_empty()  # It is not merged back.
    one_step = log.filter(pl.col("step") != "backwards 3")
    assert refine(one_step).changes.is_empty()


@pytest.mark.parametrize(("skills", "kcs"), [("aaaaccdd", 3), ("aabbccdd", 4)])
def test_a_factor_merges_two_kcs_unless_the_answers_object(practice, skills, kcs):
    log = practice("aabbccdd", skills, students=200 if kcs == 4 else 12, seed=2)
    log = log.with_columns(book=pl.col("kcs").list.first().replace({"a": "area", "b": "area"}))
    assert refine(log).changes.is_empty()
    found = refine(log, "book")
    assert found.after["kcs"] == kcs
    assert found.changes["new_kc", "reason"].rows() == [("area", "simplicity")] * (4 - kcs)


@pytest.mark.slow
@pytest.mark.parametrize("each", [2, 3])
def test_true_tags_stay_on_steps_that_have_several(each):
    logs = [several_kcs(world, each, 150, seed=seed) for world in WORLDS for seed in range(5)]
    assert sum(bool(bt.Editor(log).suggestions()) for log in logs) <= 1


@pytest.mark.parametrize("seed", [1, 7, 9, 11])
def test_steps_that_come_in_one_order_are_not_split_into_early_and_late(seed):
    assert refine(in_one_order("additive", 300, 0.1, seed=seed)).changes.is_empty()


@pytest.mark.parametrize("key", ["step", "problem"])
def test_steps_that_the_search_never_saw_follow_their_merged_kc(practice, tmp_path, key):
    later = practice("aabbccddab", "aaaaccddaa").rename({"step": key})
    log = later.filter(pl.col(key) < "8")
    found = refine(log)
    found.write(tmp_path)
    patch = read_kc_mapping(tmp_path / "patch.csv")
    assert apply_kc_mapping(log, patch)["kcs"].equals(found.attempts["kcs"])
    steps = (
        bt.read(later, kc_model=tmp_path / "patch.csv").group_by("kcs").agg(pl.col(key).unique())
    )
    assert sorted("".join(sorted(each)) for each in steps[key]) == ["012389", "45", "67"]


def test_two_names_for_one_skill_are_merged(practice):
    found = refine(practice("aabbccdd", "aaaaccdd"))
    assert groups(found) == ["0123", "45", "67"]
    assert found.changes["transfer_z"][0] > 3
    merged = found.kcs.row(0, named=True)
    assert sorted(merged["old_kcs"].split("; ")) == ["a", "b"]
    assert found.kcs["attempts"].sum() == found.attempts.height


@pytest.mark.parametrize(
    ("skills", "merged"), [("aabbccddeeff", []), ("aaaaccddeeff", ["area-a and b"])]
)
def test_alike_names_do_not_make_one_skill_of_two(practice, skills, merged):
    names = [["area-a"], ["area-b"], ["c"], ["d"], ["e"], ["f"]]
    log = practice([name for name in names for _ in range(2)], skills, students=100)
    assert [name.replace("b and a", "a and b") for name in refine(log).changes["new_kc"]] == merged


def test_hidden_skills_of_equal_difficulty_are_told_apart(practice):
    found = refine(practice("aaaaaabb", "xyyxyxbb", students=800))
    assert groups(found) == ["035", "124", "67"]


def test_a_mislabelled_step_ends_with_its_own_skill_under_a_new_name(practice):
    found = refine(practice("aaabbcc", "aabbbcc", students=800))
    assert groups(found) == ["01", "234", "56"]
    assert "b" not in found.kcs["kc"]


def test_kcs_that_are_always_credited_together_become_one(practice):
    found = refine(practice(["ax", "ax", "b", "b"], "aabb"))
    assert groups(found) == ["01", "23"]
    assert found.after["log_likelihood"] == pytest.approx(found.before["log_likelihood"], abs=0.01)


@pytest.mark.parametrize("fault", ["merged_kc", "duplicate_kc"])
def test_a_planted_fault_is_repaired_under_mastery_learning(fault):
    simulated = simulate_workspace(Design(students=1000, fault=fault, shared_step_names=False))
    truth = set(simulated.truth["kc", "other_kc"].row(0)) - {None}
    assert [set(old.split("~~")) for old in refine(simulated.log).changes["old_kcs"]] == [truth]


def test_the_order_of_rows_and_the_other_workspaces_change_nothing(practice):
    faulty = practice("aabbccdd", "aaaaccdd")
    healthy = practice("aabb", "aabb").with_columns(workspace=pl.lit("other"))
    mixed = pl.concat([faulty, healthy]).sample(fraction=1, shuffle=True, seed=0)
    found = refine(mixed)
    assert found.changes["change"].equals(refine(faulty).changes["change"])
    assert found.attempts[mixed.columns].drop("kcs").equals(mixed.drop("kcs"))
    assert apply_kc_mapping(mixed, found.mapping).equals(found.attempts[mixed.columns])


def test_a_log_without_steps_can_still_be_merged(practice, tmp_path):
    found = refine(practice("aabbccdd", "aaaaccdd").drop("step"))
    (written,) = found.write(tmp_path)
    assert pl.read_parquet(written)["kcs"].explode().n_unique() == 3


def test_a_step_whose_kcs_vary_is_left_out_of_the_mapping(practice):
    log = practice("aabbcc", "aabbcc").with_columns(pl.col("step").replace("2", "0"))
    found = refine(log)
    assert "0" not in found.mapping["step"]
    assert found.unwritten == 0


def test_too_few_students_are_said_to_be_so(practice):
    assert "has 6" in refine(practice("aabb", "aaaa", students=6)).workspaces["note"][0]


@pytest.mark.parametrize(
    ("factor", "message"), [("form", "'form' has one level"), ("correct", "correct"), ("f", "'f'")]
)
def test_a_useless_factor_is_refused_by_name(practice, factor, message):
    with pytest.raises(bt.InputError, match=message):
        refine(practice("ab", "ab", students=12).with_columns(form=pl.lit("same")), factor)


def test_kcs_without_errors_show_no_transfer(practice):
    assert refine(practice("aabbcc", "aabbcc").with_columns(correct=True)).changes.is_empty()


def test_a_log_without_kcs_is_refused(practice):
    with pytest.raises(bt.InputError, match="no KCs"):
        refine(practice("ab", "ab", students=12).drop("kcs"))


def test_the_repeated_search_helps_students_that_it_never_saw(practice):
    found = bt.refine(practice("aa", "xy", harder=[0, 1.5], students=500))
    assert found.workspaces["refined_bkt_auc"][0] > found.workspaces["bkt_auc"][0]


def test_a_factor_names_its_split_and_the_regression_measures_it(practice):
    log = practice("aaaabb", "xyxybb", harder=[0, 2, 0, 2, 0, 0])
    log = log.with_columns(form=pl.when(pl.col("step").is_in(["1", "3"])).then(pl.lit("words")))
    found = refine(log, "form")
    assert found.changes["basis", "new_kc"].rows() == [("form", "a - words")]
    assert found.changed_steps["step"].to_list() == ["1", "3"]
    (effect,) = found.factors.filter(factor="form").to_dicts()
    rates = log.filter(pl.col("step") < "4").group_by("form").agg(pl.mean("correct")).sort("form")
    plain, words = logit(rates["correct"].to_numpy())
    assert effect["low"] < effect["difficulty"] < effect["high"]
    assert effect["difficulty"] == pytest.approx(plain - words, rel=0.2)


def test_a_second_tag_that_does_not_belong_is_removed(practice):
    found = refine(practice(["a", "a", "ab", "ab", "b", "b"], "aaaabb", students=600))
    assert groups(found) == ["0123", "45"]


def test_an_untagged_step_gets_the_kc_that_it_needs(practice):
    found = refine(practice(["a", "a", "", "b", "b"], "aaabb"))
    assert found.changes["operation", "new_kc"].rows() == [("add_tag", "a")]
    assert groups(found) == ["012", "34"]
    assert found.before["attempts"] == found.after["attempts"] and found.before["kcs"] == 2
    assert found.after["bic"] < found.before["bic"]


@pytest.mark.parametrize("mark", ["shape of step name", "word in step name"])
def test_names_split_steps_that_are_each_met_once(practice, mark):
    log = practice("aabb", "xybb")
    forms = ("{}x=4", "x/{}=4") if "shape" in mark else ("area {}", "side {}")
    first, second = (pl.format(form, "order") for form in forms)
    log = log.with_columns(skill="step", step=pl.when(step="1").then(second).otherwise(first))
    found = refine(log)
    assert found.attempts.group_by("skill").agg(pl.col("kcs").n_unique())["kcs"].max() == 1
    assert found.after["kcs"] == 3


def test_neighbours_split_steps_whose_names_say_nothing(practice):
    pairs = practice("aa", "xy").with_columns(pl.col("order") * 2)
    cues = pairs.with_columns(kcs=pl.concat_list("step"), order=pl.col("order") - 1, step=None)
    cues = cues.with_columns(pl.col("correct").shuffle(0), pl.col("step").cast(pl.String))
    log = pl.concat([pairs, cues]).select(pl.exclude("step"), problem=pl.col("order").hash())
    log = log.with_columns(pl.col("problem").cast(pl.String))
    found = refine(log).changes.filter(old_kcs="a")
    assert found["basis"].to_list() == ["neighbouring KC"]
    assert found["steps"][0] in pairs["step"].value_counts()["count"]


def test_a_group_that_only_the_answers_mark_is_made_on_request(practice):
    log = practice("aa", "xy", harder=[0, 1.2], students=1500)
    opaque = (pl.col("order").hash(1) % 300 * 2 + pl.col("step").cast(pl.UInt64)).hash()
    log = log.with_columns(step=opaque.cast(pl.String))
    cautious = refine(log)
    assert cautious.changes.is_empty() and "Not made" in cautious.workspaces["note"][0]
    made = bt.refine(log, validate=False, unnamed=True).changes
    assert made["basis"][0] == "difficulty in the answers"


def test_new_names_suit_datashop(practice):
    long = 'ALT:"' + "long name " * 7
    found = refine(practice([[long + kc] for kc in "aabbcc"], "aaaaxy"))
    assert found.changes.height == 2
    assert found.changes["new_kc"].str.contains(r"^[\w -]{1,50}$").all()
    assert found.kcs["kc"].n_unique() == 3


def test_geometry_area_gets_the_published_split_and_predicts_unseen_students_better(real_log):
    factors = ["Textbook", "Decompose", "DecompArithDiam"]
    found = bt.refine(real_log("ds76_step.txt.gz"), factors, kc_model="Original")
    assert found.before["bic"] == pytest.approx(5738.9, abs=0.1)
    was = bt.read(real_log("ds76_step.txt.gz"), kc_model="Original")["kcs"].list.first()
    parts = found.attempts.filter(was == "ALT:COMPOSE-BY-ADDITION")["kcs", "DecompArithDiam"]
    # The new KCs are the three published skills.
    assert parts.n_unique() == parts["kcs"].n_unique() == parts["DecompArithDiam"].n_unique() == 3
    assert found.after["bic"] < 5532.5  # That model's.
    assert not found.changes["basis"].str.contains("answers").any()
    assert set(found.changes["reason"]) == {"learning", "difficulty", "simplicity"}
    kept = found.attempts.filter(pl.col("kcs").list.contains("ALT:CIRCLE-AREA"))
    assert kept.height <= (was == "ALT:CIRCLE-AREA").sum()
    (scores,) = found.workspaces.to_dicts()
    assert scores["refined_afm_log_loss"] < scores["afm_log_loss"] - 0.005
    assert scores["auc_gain_low"] > 0


def test_steps_that_only_share_a_problem_are_not_merged(practice):
    first = practice("a", "a").with_columns(problem=(pl.col("order") // 300).cast(pl.String))
    second = practice("b", "b", seed=1)
    echoes = np.random.default_rng(0).random(first.height) < 0.6
    second = second.with_columns(
        first["problem"],
        step=pl.lit("1"),
        correct=np.where(echoes, first["correct"], second["correct"]),
    )
    log = pl.concat([first, second]).with_columns(pl.col("order") * 2 + pl.col("step").cast(int))
    assert bt.try_edit(log, bt.Edit.merge("ab", "x")).verdict.outcome == "better"
    assert refine(log).changes.is_empty()


def test_a_kc_that_few_students_met_is_not_merged_on_their_word(practice):
    log = practice("aabb", "aaaa")
    rare = (pl.col("student").cast(int) >= 8) & pl.col("kcs").list.contains("b")
    assert bt.Editor(log.filter(~rare)).search.paired == ["a"]
