"""Splits, merges, tags and names from the text of steps."""

import numpy as np
import polars as pl
import pytest

import beadtrace as bt
from beadtrace.auditing.edits.text import Texts
from benchmarks.refine import authors_tags_found

TOPICS = {"x": "Find the circle's radius", "y": "Simplify this fraction", "b": "Solve for time"}


def with_many_steps(log, skills):
    """Give each skill 40 steps with names that say nothing, and return the log and their text."""
    variant = np.random.default_rng(0).integers(40, size=log.height)
    log = log.with_columns(skill=pl.col("step").replace(list("0123")[: len(skills)], list(skills)))
    log = log.with_columns(step=(pl.col("step") + pl.lit(variant).cast(str)).hash(0).cast(str))
    text = pl.format("{}: {}", pl.col("skill").replace(TOPICS), pl.col("step").str.tail(2))
    return log, log.select("step", "skill", text=text).unique("step").sort("step")


def skills_in_each_kc(found):
    kcs = found.attempts.group_by(pl.col("kcs").list.join("+")).agg(pl.col("skill").unique().sort())
    return {kc: "".join(skills) for kc, skills in kcs.rows()}


def test_vectors_are_tf_idf_of_words_and_pairs():
    texts = Texts(pl.DataFrame({"name": [None, "A", None], "text": ["a b", "c", None]}))
    rare, common = 1 + np.log(4 / 2), 1 + np.log(4 / 3)  # Each has a, and two terms of its own.
    cosine = common**2 / (common**2 + 2 * rare**2)
    expected = [[1, cosine, 0], [cosine, 1, 0], [0, 0, 0]]
    assert (texts.vectors @ texts.vectors.T).toarray() == pytest.approx(np.array(expected))


def test_text_splits_a_kc_and_names_the_part(practice):
    log, content = with_many_steps(practice("aab", "xyb", students=100), "xyb")
    assert bt.refine(log, validate=False).changes.is_empty()
    found = bt.refine(log, content=content.drop("skill"), validate=False)
    assert found.changes["basis", "reason"].rows() == [("text", "learning")]
    kcs, name = skills_in_each_kc(found), found.changes["new_kc"].item()
    assert sorted(kcs.values()) == ["b", "x", "y"]
    assert all(word in TOPICS[kcs[name]].lower() for word in name.removeprefix("a - ").split())


def test_text_alone_makes_no_edit_that_the_answers_do_not_bear_out(practice):
    log, content = with_many_steps(practice("aab", "aab"), "xyx")
    assert bt.refine(log, content=content.drop("skill"), validate=False).changes.is_empty()


def test_embeddings_take_the_place_of_words(practice):
    log, content = with_many_steps(practice("aab", "xyb", students=100), "xyb")
    rng = np.random.default_rng(0)
    centres = {skill: rng.normal(size=200) for skill in TOPICS}
    vectors = [str((centres[skill] + rng.normal(size=200)).tolist()) for skill in content["skill"]]
    content = content.select("step", embedding=pl.Series(vectors))
    found = bt.refine(log, content=content, validate=False)
    assert sorted(skills_in_each_kc(found).values()) == ["b", "x", "y"]


@pytest.mark.parametrize("described", ["steps", "KCs"])
def test_text_proposes_a_merge(practice, described):
    log, content = with_many_steps(practice("acb", "xxb"), "xxb")
    if described == "KCs":
        content = pl.DataFrame({"kc": list("acb"), "name": [TOPICS[each] for each in "xxb"]})
    found = bt.refine(log, content=content.drop("skill", strict=False), validate=False)
    assert found.changes["operation", "basis"].rows() == [("merge", "text")]


def test_untagged_steps_get_the_kc_that_they_read_like(practice, cli, tmp_path):
    log, content = with_many_steps(practice("xyb", "xyb"), "xyb")
    hidden = pl.col("step").is_in(content["step"].gather_every(5).implode())
    log.with_columns(kcs=pl.when(hidden).then([]).otherwise("kcs")).drop("skill").write_parquet(
        tmp_path / "log.parquet"
    )
    content.drop("skill").write_csv(tmp_path / "content.csv")
    options = "--content", tmp_path / "content.csv", "--no-validate", "--out", tmp_path / "out"
    assert "suggested_tags.csv" in cli("refine", tmp_path / "log.parquet", *options).out
    suggested = pl.read_csv(tmp_path / "out" / "suggested_tags.csv", infer_schema=False)
    assert suggested["step", "kc"].rows() == content.filter(hidden)["step", "skill"].rows()
    refined = bt.read(tmp_path / "log.parquet", kc_model=tmp_path / "out" / "kc_model.txt")
    assert refined["kcs"].equals(log["kcs"])


def test_content_without_text_or_for_other_steps_changes_nothing(practice):
    log = practice("aabbccdd", "aaaaccdd")
    plain = bt.refine(log, validate=False).changes
    for content in {"step": ["0"], "url": ["https://a.example"]}, {"step": ["z"], "text": ["b"]}:
        for own in log, log.drop("step"):
            found = bt.refine(own, content=pl.DataFrame(content), validate=False)
            assert found.changes["change"].equals(plain["change"])
            assert found.suggested_tags.is_empty()
    assert bt.suggest_tags(pl.DataFrame({"step": ["a", "b"], "kc": ["k", None]})).is_empty()


def test_cloze_gains_what_its_sentences_give_from_text_alone(real_log):
    log, content = bt.read(real_log("cloze.csv.gz")), pl.read_csv(real_log("cloze_content.csv"))
    found = bt.refine(log, content=content.drop("sentence"), validate=False)
    by_sentence = content.select("problem", kcs=pl.concat_list("sentence"))
    assert bt.try_edit(log, by_sentence).verdict.gain == pytest.approx(2220, abs=10)
    assert bt.try_edit(log, found.patch).verdict.gain > 4900
    steps = found.changed_steps.join(content, "problem").group_by("change").agg("text")
    for name, texts in (
        found.changes.filter(operation="split").join(steps, "change")["new_kc", "text"].rows()
    ):
        assert name.split()[2] in " ".join(texts).lower()


def test_oatutors_hidden_tags_are_suggested(real_log):
    assert authors_tags_found(pl.read_csv(real_log("oatutor_content.csv.gz")), "step") > 0.9
