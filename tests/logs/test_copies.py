"""However a log is laid out, it gives the same attempts or is refused by name."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from beadtrace import InputError
from beadtrace.logs import read, read_with_summary

NAMED = r"copies='keep'|columns=\{'order': ''\}"
COLUMNS = [
    ["order", "time", "problem", "step"],
    ["order", "time"],
    ["order", "problem"],
    ["order"],
    ["time", "problem", "step"],
    ["time"],
    ["day", "problem"],
    ["problem", "step"],
    [],
]


def coin_flips(students=60, answers=40, seed=0):
    random, rows = np.random.default_rng(seed), students * answers
    order = np.tile(np.arange(answers), students)
    return pl.DataFrame(
        {
            "student": np.repeat(np.arange(students), answers).astype(str),
            "kc": random.choice(["i", "i~~j", "j~~k", "k"], rows),
            "correct": random.random(rows) < 0.5,
            "order": order,
            "time": 1_700_000_001 + 20 * order,
            "day": 1_700_006_400 + 86_400 * (order // 10),
            "problem": (order // 2).astype(str),
            "step": (order % 2).astype(str),
        }
    ).with_columns(problem=pl.col("problem") + pl.col("step"))


def only(log, columns):
    return log.select("student", "kc", "correct", *columns).rename({"day": "time"}, strict=False)


def repeated(log, share, seed):
    times = 1 + (np.random.default_rng(seed).random(log.height) < share)
    return log[np.repeat(np.arange(log.height), times)]


def by_kc(log):
    return log.with_columns(pl.col("kc").str.split("~~")).explode("kc")


def renumbered(log):
    return log.with_columns(order=pl.int_range(pl.len())) if "order" in log else log


def histories(attempts):
    listed = attempts.sort("student", "order", maintain_order=True)
    return listed.drop("order").rows()


def read_in_files(log, files):
    with tempfile.TemporaryDirectory() as folder:
        for number, part in enumerate(log.iter_slices(-(-log.height // files))):
            part.write_csv(Path(folder, f"{number}.csv"))
        return read(folder)


@settings(max_examples=120)
@given(
    columns=st.sampled_from(COLUMNS),
    share=st.sampled_from([0, 0.01, 0.2, 1]),
    changes=st.sets(st.sampled_from(["by kc", "twice", "reversed", "row ids"])),
    files=st.sampled_from([1, 1, 3, 7]),
    seed=st.integers(0, 9),
)
def test_no_layout_changes_the_attempts_or_lets_coin_flips_be_predicted(
    columns, share, changes, files, seed
):
    log = clean = only(coin_flips(seed=seed), columns)
    log = repeated(by_kc(log) if "by kc" in changes else log, share, seed)
    is_timed = bool({"time", "day"} & set(columns))
    # With neither times nor an order, nothing shows that a file runs backwards.
    if "reversed" in changes and (is_timed or ("order" in columns and "row ids" not in changes)):
        log = log.reverse()
    if "twice" in changes and (is_timed or "row ids" not in changes):
        log = pl.concat([log, log])
    log = renumbered(log) if "row ids" in changes else log
    try:
        attempts = read_in_files(log, files)
    except InputError as refusal:
        assert pytest.RaisesExc(InputError, match=NAMED).matches(refusal)
        assert "time" not in columns
        return
    # A few copies cannot be told from chance where rows have nothing else in common.
    if set(columns) - {"order"} or ("order" in columns and "row ids" not in changes) or not share:
        assert histories(attempts) == histories(read(clean))
    listed = attempts.sort("student", "order", maintain_order=True)
    for group in (["student"], ["student", "kcs"]):
        last = listed.select(pl.col("correct").shift().over(group).cast(float).fill_null(0.5))
        assert roc_auc_score(listed["correct"], last.to_series()) < 0.55


def test_more_disagreement_leads_through_a_refusal_and_never_off_a_cliff():
    twice = coin_flips().with_columns(kc=pl.lit("j~~k")).pipe(by_kc).pipe(only, ["order"])
    chosen, seen = np.random.default_rng(0).permutation(twice.height // 2) * 2, []
    for count in (0, 47, 48, 49, 100, 200, 400, 800, 1200):
        flipped = pl.col("correct") ^ pl.int_range(pl.len()).is_in(chosen[:count].tolist())
        try:
            seen.append(read(twice.with_columns(flipped)).height - count)
        except InputError:
            seen.append(None)
    assert seen == [2400] * 5 + [None] * 3 + [3600]


def test_the_flag_settles_a_doubt_and_stays_settled():
    clean = only(coin_flips(), ["problem"])
    retried = clean.with_columns(problem=pl.col("problem").str.head(-1))
    mixed = repeated(retried.with_columns(kc=pl.lit("k")), 0.6, 0)
    with pytest.raises(InputError, match=r"copies='merge'.*copies='keep'"):
        read(mixed)
    assert read(mixed, copies="merge").height < clean.height
    exact = repeated(only(coin_flips(), COLUMNS[0]), 1, 0)
    kept = read(exact, copies="keep")
    assert (kept.height, read(kept).height) == (exact.height, exact.height)


@pytest.mark.parametrize("students", [5, 1000])
def test_a_table_that_was_read_and_then_doubled_is_seen_through(students):
    attempts = read(only(coin_flips(students), COLUMNS[0]))
    assert read(pl.concat([attempts, attempts])).equals(attempts)
    backwards = attempts.with_columns(-pl.col("order"))
    assert histories(read(backwards)) == histories(attempts)


def test_learning_and_retrying_are_not_copies():
    random = np.random.default_rng(0)
    knows = np.arange(12) >= random.geometric(0.25, (800, 1)) - 1
    learning = random.random(knows.shape) < np.where(knows, 0.97, 0.05)
    retrying = [np.arange(n) == n - 1 for n in random.geometric(0.5, 3000)]
    for sequences in (learning, knows, retrying, [np.arange(30) % 5 < 3] * 200):
        log = pl.DataFrame({"correct": [list(map(bool, s)) for s in sequences], "kc": "k"})
        log = log.with_row_index("student").explode("correct")
        assert read(log).height == log.height


@pytest.mark.parametrize("columns", [["order"], ["order", "problem"]])
def test_answers_on_one_kc_may_agree_more_than_others_do(columns):
    random, log = np.random.default_rng(0), coin_flips(students=400)
    knows = pl.struct("student", "kc").hash() % 2 == 0
    chance = pl.when(knows).then(0.92).otherwise(0.1)
    log = log.with_columns(correct=chance > random.random(log.height), problem=pl.col("order") // 8)
    assert read(only(log, columns)).height == log.height


@pytest.mark.parametrize("columns", [["problem"], ["order", "problem", "step"]])
def test_a_row_for_each_kc_is_noticed_in_a_file_sorted_by_kc(columns):
    log = by_kc(only(coin_flips(), columns)).sort("kc", maintain_order=True).pipe(renumbered)
    with pytest.raises(InputError, match="under several KCs"):
        read(log)
    graded_apart = log.with_columns(pl.col("correct").shuffle(0))
    assert read(graded_apart).height == log.height


def test_a_file_sorted_by_kc_gives_no_model_an_order_across_kcs():
    """Without items its copies cannot be found, but then they cannot predict each other either."""
    log = only(coin_flips(), [])
    assert read(by_kc(log).sort("kc", maintain_order=True))["ordered_by_kc"].all()
    assert "ordered_by_kc" not in read(log)


def test_files_that_each_count_from_zero_are_added_up_only_on_request(save):
    months = [only(coin_flips(5, seed=seed), ["order"]) for seed in (0, 1)]
    paths = [save(month.write_csv(), f"{n}.csv") for n, month in enumerate(months)]
    with pytest.raises(InputError, match="each counts from its own start"):
        read(paths)
    joined = pl.concat(months)
    expected = histories(read(joined.drop("order")))
    assert histories(read(paths, copies="keep").drop("copies_kept")) == expected
    with pytest.raises(InputError, match="order starts again"):
        read(joined)


def test_times_overrule_an_order_that_goes_against_them():
    log = only(coin_flips(5), ["order", "time"])
    attempts, summary = read_with_summary(log.with_columns(pl.col("order") % 7))
    assert histories(attempts) == histories(read(log))
    assert "goes against the times" in summary.notes[0]
