import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beadtrace as bt
from beadtrace import Edit, Editor
from beadtrace.logs import read_kc_mapping, write_kc_patch


def steps(*names):
    return [(None, name) for name in names]


def model(editor):
    return {step: "".join(kcs) for step, kcs in editor.steps()["step", "kcs"].rows()}


@pytest.fixture(scope="module")
def log(practice):
    return practice(["a", "a", "ab", "b", ""], "aabbc", students=30)


@pytest.mark.parametrize(
    ("edit", "kcs"),
    [
        (Edit.split("a", steps("1", "2", "3"), "x"), ["a", "x", "bx", "b", ""]),
        (Edit.merge("ab", "x"), ["x", "x", "x", "x", ""]),
        (Edit.remove_tag("b", steps("2", "3")), ["a", "a", "a", "", ""]),
        (Edit.add_tag("b", steps("0", "4")), ["ab", "a", "ab", "b", "b"]),
        (Edit.retag(steps("2", "4"), "x"), ["a", "a", "x", "b", "x"]),
        (Edit.rename("a", "x"), ["x", "x", "bx", "b", ""]),
    ],
)
def test_each_edit_changes_just_its_steps(log, edit, kcs):
    editor = Editor(log)
    before, after = model(editor), editor.edited(edit)
    assert list(model(after).values()) == kcs
    assert model(editor) == before
    changed = [step for step in before if before[step] != kcs[int(step)]]
    assert after.patch()["step"].to_list() == changed
    assert Edit.from_dict(json.loads(json.dumps(edit.to_dict()))) == edit


@pytest.mark.parametrize("key", ["step", "problem"])
def test_a_step_split_off_a_merged_kc_does_not_follow_it(log, tmp_path, key):
    start = Editor(log.rename({"step": key}))
    first = [(None, "0") if key == "step" else ("0", None)]
    editor = start.edited(Edit.merge("ab", "x"), Edit.split("x", first, "y"))
    write_kc_patch(editor.patch(other_steps=True), tmp_path / "patch.csv")
    again = start.patched(read_kc_mapping(tmp_path / "patch.csv"))
    assert again.attempts()["kcs"].equals(editor.attempts()["kcs"])


some_steps = st.lists(st.sampled_from("0124"), min_size=1).map(lambda names: steps(*names))
old, new = st.sampled_from("abx"), st.sampled_from("abxy")
edits = st.one_of(
    st.builds(Edit.split, old, some_steps, new),
    st.builds(Edit.merge, st.sampled_from(["ab", "ax"]), new),
    st.builds(Edit.remove_tag, old, some_steps),
    st.builds(Edit.add_tag, new, some_steps),
    st.builds(Edit.retag, some_steps, new),
    st.builds(Edit.rename, old, new),
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(edits, min_size=1, max_size=4), st.sampled_from(["0", "4", "no steps"]))
def test_a_patch_reads_back_as_the_edits_that_made_it(log, tmp_path_factory, edits, third):
    """Step 3 takes another's name, so that the KCs of one step vary."""
    log = log.with_columns(pl.col("step").replace("3", third)).sample(
        fraction=1, shuffle=True, seed=0
    )
    start = editor = Editor(log.drop("step") if third == "no steps" else log)
    for edit in edits:
        try:
            editor = editor.edited(edit)
        except bt.InputError:
            continue
    if editor.patch().is_empty():
        assert start.verdict(editor).outcome == "same"
        return
    path = tmp_path_factory.mktemp("patch") / "patch.csv"
    write_kc_patch(editor.patch(), path)
    again = start.patched(read_kc_mapping(path))
    assert again.attempts()["kcs"].equals(editor.attempts()["kcs"])
    assert start.verdict(again) == start.verdict(editor)


def test_curves_equal_a_plain_count(log):
    tried = bt.try_edit(log, Edit.split("a", steps("1"), "x"))
    counted = (
        log.filter(step="1")
        .group_by(opportunity=pl.int_range(1, pl.len() + 1).over("student"))
        .agg(students=pl.len(), error_rate=1 - pl.mean("correct"))
        .sort("opportunity")
    )
    drawn = tried.after.filter(kc="x").select(counted.columns)
    assert drawn.to_numpy() == pytest.approx(counted.to_numpy())
    assert set(tried.before["kc"]) == {"a"}


def test_what_cannot_be_tested_says_why(log):
    def outcome(log, edit):
        return bt.try_edit(log, edit).verdict.outcome

    assert outcome(log, Edit.rename("a", "x")) == "same"
    few = log.filter(pl.col("student").cast(int) < 5)
    assert outcome(few, Edit.merge("ab", "x")) == "too_few_students"
    unordered = log.filter(pl.col("kcs").list.len() == 1).with_columns(ordered_by_kc=True)
    assert outcome(unordered, Edit.merge("ab", "x")) == "no_order"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Edit.split("aa", steps("0"), "x"), "no KC 'aa'"),
        (lambda: Edit.split("a", steps("9"), "x"), "no step '9'"),
        (lambda: Edit.split("a", steps("3"), "x"), "None of the steps"),
        (lambda: Edit.split("a", [], "x"), "at least one step"),
        (lambda: Edit.split("a", ["10"], "x"), "pair"),
        (lambda: Edit.split("a", steps("0"), "x~~y"), "cannot name a KC"),
        (lambda: Edit.rename("a", "b"), "merge them"),
        (lambda: Edit.merge("a", "x"), "two KCs"),
        (lambda: Edit.from_dict({"operation": "splt"}), "split"),
    ],
)
def test_a_bad_edit_is_refused_by_name(log, make, message):
    with pytest.raises(bt.InputError, match=message):
        bt.try_edit(log, make())


def test_a_patch_over_two_workspaces_adds_up_their_gains(practice):
    logs = [practice("aabb", "xybb", seed=n).with_columns(workspace=pl.lit(str(n))) for n in (0, 1)]
    log = pl.concat(logs)
    tried = bt.try_edit(log, pl.DataFrame({"step": ["1"], "kcs": [["x"]]}))
    assert tried.verdict.gain == pytest.approx(tried.workspaces["gain"].sum())
    assert tried.verdict.students == 300
    with pytest.raises(bt.InputError, match="any of 2 workspaces"):
        bt.try_edit(log, Edit.rename("a", "x"))


def test_the_true_kc_model_ranks_first_and_a_renamed_one_ties(practice):
    models = {"one": "aaaaaa", "true": "aabbcc", "each": "abcdef", "renamed": "xxyyzz"}
    log = practice("aaabbb", "aabbcc").with_columns(
        pl.col("step").replace(list("012345"), list(kcs)).alias(name)
        for name, kcs in models.items()
    )
    ranking = bt.rank_kc_models(log, list(models))
    assert ranking["kc_model", "rank", "as_good_as_best"].rows()[:2] == [
        ("renamed", 1, True),
        ("true", 1, True),
    ]
    assert (ranking["behind_low"][2:] > 0).all()
    behind = (ranking["log_loss"] - ranking["log_loss"][0]) * log.height
    assert ranking["behind"].to_numpy() == pytest.approx(behind.to_numpy(), abs=1e-6)


def test_steps_are_listed_by_kc_where_every_step_name_is_blank():
    rows = {"student": ["a", "a", "b", "b"], "correct": [0, 1, 1, 1], "kc": ["x", "y"] * 2}
    log = bt.read(pl.DataFrame(rows)).with_columns(step=pl.lit(None, pl.String))
    assert bt.Editor(log).steps()["kcs", "error_rate"].rows() == [(["x"], 0.5), (["y"], 0)]
