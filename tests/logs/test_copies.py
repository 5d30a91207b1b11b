"""Retries and copies: however a log is laid out and handed over, it gives the same attempts."""

import io
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from beadtrace import InputError
from beadtrace.arrays import sort_keys
from beadtrace.logs import convert, partition, read, read_with_summary

pytestmark = pytest.mark.slow

ALL = ["order", "time", "problem", "step"]
# What a log must have for a row to be known as another's copy.
COLUMNS = [
    ALL,
    ["order", "time"],
    ["order", "problem"],
    ["order"],
    ["time", "problem", "step"],
    ["time", "problem"],
    ["time"],
    ["day", "problem"],
    ["problem", "step"],
    ["problem"],
]


def coin_flips(students=60, answers=40, seed=0):
    """Each problem has one step or two, and comes round again after 12 others."""
    random, rows = np.random.default_rng(seed), students * answers
    order = np.tile(np.arange(answers), students)
    return pl.DataFrame(
        {
            "student": np.repeat(np.arange(students), answers).astype(str),
            "workspace": np.repeat(np.arange(students) % 3, answers).astype(str),
            "kc": random.choice(["i", "i~~j", "j~~k", "k"], rows),
            "correct": random.random(rows) < 0.5,
            "order": order,
            "time": 1_700_000_001 + 20 * order,
            "day": 1_700_006_400 + 86_400 * (order // 10),
            "problem": (order // 2 % 13).astype(str),
            "step": (order % 2).astype(str),
        }
    )


def only(log, columns):
    log = log if "step" in columns else log.with_columns(pl.col("problem") + pl.col("step"))
    kept = log.select("student", "workspace", "kc", "correct", *columns)
    return kept.rename({"day": "time"}, strict=False)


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


def with_retries_and_copies(log, seed):
    """Retries of either outcome a few seconds on, and copies of any row at once or a second on."""
    random = np.random.default_rng(seed)

    def some(rows, share, seconds):
        return rows.filter(random.random(rows.height) < share).with_columns(
            pl.col("time") + seconds
        )

    retries = [some(log, 0.3, 5), some(log, 0.1, 9)]
    rows = pl.concat([log, *(r.with_columns(pl.col("correct").shuffle(seed)) for r in retries)])
    rows = pl.concat([rows, some(rows, 0.2, 0), some(rows, 0.2, 1)])
    return rows.sort("time", maintain_order=True)


@pytest.mark.parametrize(("rows", "examples"), [(1000, 12), (200_000, 2)])
def test_a_frame_a_file_many_files_and_a_stream_give_one_table(monkeypatch, rows, examples):
    monkeypatch.setattr("beadtrace.logs.batches.HELD_ROWS", rows // 4)
    monkeypatch.setattr("beadtrace.logs.batches.BATCH_ROWS", rows // 4)
    monkeypatch.setattr("beadtrace.logs.batches.TASK_BYTES", rows * 10)

    @settings(max_examples=examples, phases=[Phase.generate])
    @given(
        columns=st.sampled_from([["time", "problem", "step"], ALL, ["time", "problem"]]),
        files=st.integers(2, 7),
        seed=st.integers(0, 99),
    )
    def check(columns, files, seed):
        clean = only(coin_flips(rows // 40, seed=seed), columns).sort("time", maintain_order=True)
        log, expected = with_retries_and_copies(clean, seed), read(clean)
        assert (expected.height, log.height > 1.5 * rows) == (rows, True)
        # The same rows, as a table that has been read already.
        typed = log.with_columns(
            time=(pl.col("time") * 10**6).cast(pl.Datetime("us")), kcs=pl.col("kc").str.split("~~")
        )
        typed = typed.with_columns(order="order" if "order" in log else pl.col("time").cast(int))
        with tempfile.TemporaryDirectory() as folder:
            whole, parts, out = (Path(folder, name) for name in ("log.csv", "parts", "out.parquet"))
            log.write_csv(whole)
            parts.mkdir()
            for number, part in enumerate(log.iter_slices(-(-log.height // files))):
                part.write_csv(parts / f"{number}.csv")
            stream = io.BytesIO(whole.read_bytes())
            for source in (log, typed.select(expected.columns), whole, parts, stream):
                assert read(source).equals(expected)
            for source in (whole, parts):
                convert(source, out)
                assert pl.read_parquet(out).equals(expected)
                for piece in partition(source, Path(folder, "scratch")).pieces:
                    assert piece.load().equals(expected.filter(workspace=piece.name))

    check()


@settings(max_examples=120)
@given(
    columns=st.sampled_from(COLUMNS),
    share=st.sampled_from([0, 0.01, 0.2, 1]),
    changes=st.sets(st.sampled_from(["by kc", "twice", "reversed", "row ids"])),
    seed=st.integers(0, 9),
)
def test_no_layout_of_copies_changes_the_attempts(columns, share, changes, seed):
    log = clean = only(coin_flips(12, seed=seed), columns)
    log = repeated(by_kc(log) if "by kc" in changes else log, share, seed)
    # Once the rows are numbered afresh, only a time shows which came first or were one answer.
    has_ids = "row ids" in changes and columns != ["order"]
    if {"time", "day"} & set(columns) or ("order" in columns and not has_ids):
        log = log.reverse() if "reversed" in changes else log
        log = pl.concat([log, log]) if "twice" in changes else log
    assert histories(read(renumbered(log) if has_ids else log)) == histories(read(clean))
    assert read(clean).height == clean.height


VISITS = {
    "retries": ("p,s,0,0 p,s,30,0 p,s,60,1 q,s,90,1", "01"),
    "another step between": ("p,s,0,0 p,t,10,1 p,s,20,1", "01"),
    "another problem between": ("p,s,0,0 q,s,10,1 p,s,20,1", "011"),
    "a copy that comes late": ("p,s,10,0 q,s,10,1 p,s,11,0 q,s,11,1", "01"),
    "the next day": ("p,s,0,0 p,s,86400,1", "01"),
}


@pytest.mark.parametrize("name", VISITS)
def test_a_first_attempt_is_the_first_row_on_a_step_in_a_visit(load, name):
    rows, expected = VISITS[name]
    log = load("student,problem,step,time,correct\n" + "".join(f"a,{r}\n" for r in rows.split()))
    assert "".join(map(str, log["correct"].cast(int))) == expected


def test_a_view_says_what_a_visit_is_and_the_table_remembers(load):
    log = load("student,problem,view,correct\na,p,1,0\na,p,2,1\na,q,1,1\na,p,2,0\n")
    assert log["problem", "correct", "revisit"].rows() == [
        ("p", False, 0),
        ("p", True, 1),
        ("q", True, 0),
    ]
    assert read(again := log.clone()) is again
    assert read(repeated(log, 1, 0)).equals(log)


def test_a_problems_rows_on_other_kcs_are_other_steps(load):
    text = "student,problem,kc,correct\na,p,x,0\na,p,y,1\na,p,x,1\n"
    assert load(text)["kcs", "correct"].rows() == [(["x"], False), (["y"], True)]


def test_a_prepared_layout_keeps_its_rows_and_says_how_many_repeat(save):
    path = save("user_id,item_id,skill_id,correct\n1,5,0,0\n1,5,0,1\n1,6,0,1\n")
    log, summary = read_with_summary(path)
    assert (log.height, read(log.clone()).height, read(path, copies="merge").height) == (3, 3, 2)
    assert "1 rows repeat the step before them" in str(summary.notes)


@pytest.mark.parametrize("cards", [3, 30])
def test_a_drill_that_sets_a_card_twice_running_by_chance_has_no_retries(cards):
    log = only(coin_flips(answers=200), ["time", "problem"]).with_columns(kc=pl.lit("k"))
    log = log.with_columns(problem=np.random.default_rng(0).integers(cards, size=log.height))
    attempts, summary = read_with_summary(log)
    assert (attempts.height, "This is a drill" in str(summary.notes)) == (log.height, True)
    assert read(again := attempts.clone()) is again
    assert read(pl.concat([log, log.with_columns(pl.col("time") + 1)])).equals(attempts)
    runs = log.select(pl.struct("student", "problem").rle_id().n_unique()).item()
    assert read(log, copies="merge").height == runs < log.height


def test_a_real_log_with_each_answer_sent_again_a_second_later(real_log):
    log = read(real_log("ds76_step.txt.gz"))
    later = log.with_columns(pl.col("time") + pl.duration(seconds=1), pl.col("order") + 10**6)
    assert read(pl.concat([log, later])).equals(log)


def test_rows_that_share_a_moment_are_joined_asked_about_or_left():
    twice = coin_flips().with_columns(kc=pl.lit("j~~k")).pipe(by_kc).pipe(only, ["time"])
    chosen = np.random.default_rng(0).permutation(twice.height // 2) * 2

    def flipped(count):
        return twice.with_columns(pl.col("correct") ^ pl.int_range(pl.len()).is_in(chosen[:count]))

    assert (read(flipped(0)).height, read(flipped(1200)).height) == (2400, 4800)
    with pytest.raises(InputError, match=r"all but 50 they agree.*copies='merge'.*copies='keep'"):
        read(flipped(50))
    merged, kept = (read(flipped(50), copies=choice) for choice in ("merge", "keep"))
    assert (merged.height, read(merged[:]).height, read(kept[:]).height) == (2450, 2450, 4800)


@pytest.mark.parametrize("students", [5, 1000])
def test_a_table_that_was_read_and_then_changed_is_seen_through(students):
    attempts = read(only(coin_flips(students), ALL))
    assert read(pl.concat([attempts, attempts])).equals(attempts)
    assert read(pl.concat([attempts, attempts.slice(123, 1)])).equals(attempts)
    assert read(attempts.clone().extend(attempts)).equals(attempts)
    assert histories(read(attempts.with_columns(-pl.col("order")))) == histories(attempts)


def test_bare_outcomes_are_never_taken_for_copies():
    log = repeated(only(coin_flips(), []), 1, 0)
    assert read(log).height == read(log, copies="merge").height == log.height


def test_a_file_sorted_by_kc_gives_no_model_an_order_across_kcs():
    """Its copies cannot be found, but then they cannot predict each other either."""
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


def test_files_with_no_order_that_share_a_student_need_a_choice(save):
    paths = [
        save("student,kc,correct\na,k,0\n" + more, f"{len(more)}.csv") for more in ("", "a,k,1\n")
    ]
    with pytest.raises(InputError, match="no order or time to place it"):
        read(paths)
    assert [read(paths, copies=choice).height for choice in ("merge", "keep")] == [2, 3]


def test_times_overrule_an_order_that_goes_against_them():
    log = only(coin_flips(5), ["order", "time"])
    attempts, summary = read_with_summary(log.with_columns(pl.col("order") % 7))
    assert histories(attempts) == histories(read(log))
    assert "goes against the times" in summary.notes[0]


def test_a_student_and_a_problem_may_have_each_others_names(load):
    assert load("student,problem,view,correct\n1,2,1,1\n2,1,1,1\n").height == 2


@given(st.lists(st.sampled_from([0, 1, 2, 2**40, 2**40 + 1, 2**63]), min_size=1))
def test_grouping_agrees_with_a_stable_sort_where_keys_differ_only_in_their_last_bits(keys):
    keys = np.array(keys, np.uint64)
    assert sort_keys(keys)[0].tolist() == np.argsort(keys, kind="stable").tolist()
