"""Each measure against a slow route that shares no code with it."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beadtrace.arrays import place_in_run, recent_sum, sum_before
from beadtrace.auditing.detectors.effect import Details
from beadtrace.auditing.evidence.gap import FOLDS
from beadtrace.auditing.evidence.gap_sources import from_other_students
from beadtrace.auditing.running.workspace import Job
from beadtrace.auditing.selection.currency import costs, excess_errors
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.simulation import Design, simulate_workspace
from beadtrace.models.histories import Histories
from benchmarks.varied_logs import Style, planted_log

rows = st.lists(st.tuples(st.integers(0, 2), st.floats(-1, 1)), min_size=1, max_size=40)


@given(rows)
def test_sums_along_runs(rows):
    keys, values = map(np.array, zip(*sorted(rows, key=lambda row: row[0]), strict=True))
    place = place_in_run(keys)
    before = [values[:t][keys[:t] == keys[t]] for t in range(len(keys))]
    assert sum_before(values, place) == pytest.approx([b.sum() for b in before], abs=1e-9)
    recent = [sum(0.7**lag * v for lag, v in enumerate(b[::-1][:8])) for b in before]
    assert recent_sum(values, place, 0.7) == pytest.approx(recent, abs=1e-9)


@given(rows)
def test_group_effects_leave_out_the_students_own_fold(rows):
    groups, values = map(np.array, zip(*rows, strict=True))
    students = np.arange(len(groups)) // 2
    others = (groups[:, None] == groups) & (students[:, None] % FOLDS != students % FOLDS)
    effects = from_other_students(groups, students, values, np.ones(len(values)))
    assert effects == pytest.approx(others @ values / (others.sum(axis=1) + 1), abs=1e-9)


def numbered(log):
    return (
        log.sort("student", "order")
        .explode("kcs")
        .rename({"kcs": "kc"})
        .with_columns(opportunity=pl.int_range(1, pl.len() + 1).over("student", "kc"))
    )


def test_curves_count_what_the_log_holds(tables_of):
    log = planted_log(Style(students=200), "double_credit")
    wrong = ~pl.col("correct")
    counted = (
        numbered(log)
        .with_columns(first=wrong.first().over("student", "kc"))
        .group_by("kc", "opportunity")
        .agg(students=pl.len(), error=wrong.mean(), first_error=pl.mean("first"))
        .filter(pl.col("students") >= 10, pl.col("opportunity") <= 50)
        .sort("kc", "opportunity")
    )
    curves = tables_of(log)["curves"]
    for name in ("students", "error", "first_error"):
        assert curves[name].to_numpy() == pytest.approx(counted[name].to_numpy(), abs=1e-4)
    assert (curves["low"] <= curves["error"]).all() and (curves["error"] <= curves["high"]).all()


def test_a_long_curve_accounts_for_every_attempt(tables_of):
    lengths = np.array([130] * 12 + [400] * 2)
    student = np.repeat(np.arange(len(lengths)), lengths)
    log = pl.DataFrame({"student": student.astype(str)}).with_columns(
        order=pl.int_range(pl.len()),
        correct=pl.int_range(1, pl.len() + 1).over("student") <= 100,
        kcs=pl.lit(["k"]),
        workspace=pl.lit("w"),
    )
    curve = tables_of(log)["curves"]
    first, last = curve["opportunity"], curve["last_opportunity"]
    assert (first[1:] == last[:-1] + 1).all()
    assert curve.filter(first > 100)["error"].unique().to_list() == [1]
    assert curve["later_attempts"].to_list() == [0] * (len(curve) - 1) + [2 * (400 - last[-1])]


def test_a_gain_is_what_replaying_three_in_a_row_by_hand_gives():
    rng, words = np.random.default_rng(0), []
    for _ in range(300):
        word = "".join(rng.choice(["0", "1"], 12))
        words.append(word[: word.index("111") + 3] if "111" in word else word)
    log = pl.DataFrame(
        [(f"{n:03}", mark == "1") for n, word in enumerate(words) for mark in word],
        ["student", "correct"],
        orient="row",
    ).with_columns(order=pl.int_range(pl.len()), kcs=pl.lit(["k"]), workspace=pl.lit("w"))
    evidence = Job(None, Settings(in_a_row=3, max_problems=12), None, None, 0.4).evidence(
        Histories(log)
    )
    fault = Details(rows=np.flatnonzero(evidence.sample.place == 1), facts={}, mended=1.0)
    gain = costs(evidence, fault, excess_errors(evidence, fault), replayed=True)
    assert gain["avoidable_errors"].value == sum(word[1] == "0" for word in words)
    mended = [word[0] + "1" + word[2:] for word in words]
    saved = [len(word) - word.index("111") - 3 if "111" in word else 0 for word in mended]
    rescued = sum("111" in new and "111" not in old for old, new in zip(words, mended, strict=True))
    assert gain["students_saved"].value == pytest.approx(rescued) != 0
    assert gain["attempts_saved"].value == pytest.approx(sum(saved))
    assert gain["attempts_saved"].se == pytest.approx(np.std(saved) * np.sqrt(300))


def test_the_adjusted_curve_recovers_the_one_that_attrition_hides(tables_of):
    whole = planted_log(Style(stops_at_mastery=False, students=2500, kcs=2, ability=0.3))
    streak = (pl.col("correct").cast(pl.Int8).rolling_sum(3) == 3).fill_null(False)
    done = streak.cum_max().shift(fill_value=False).over("student", "kc")
    stopped = whole.join(numbered(whole).filter(~done), on="order", how="semi")
    truth, seen = (
        tables_of(log)["curves"].filter(pl.col("opportunity") <= 9) for log in (whole, stopped)
    )
    assert (seen["error"] - truth["error"]).max() > 0.12
    assert (seen["adjusted"] - truth["error"]).abs().max() < 0.035
    assert truth["adjusted"].head(5).to_numpy() == pytest.approx(truth["error"][:5], abs=0.005)


def test_wheel_spinning_follows_its_definition(tables_of):
    log = planted_log(Style(students=300), "wheel_spinning", strength=1)
    answers = numbered(log).filter(kc="k0").group_by("student").agg("correct")["correct"]
    words = ["".join("01"[right] for right in row) for row in answers.to_list()]
    spinning = np.mean([len(word) >= 10 and "111" not in word[:10] for word in words])
    shares = tables_of(log)["evidence"].filter(label="Wheel-spinning")["value"]
    assert shares.max() == pytest.approx(spinning)


def test_the_kc_that_blocks_mastery_comes_first(tables_of):
    simulated = simulate_workspace(Design(students=600, fault="wheel_spinning", strength=1))
    first, second = tables_of(simulated.log, simulated.bkt_params)["blockers"].head(2).to_dicts()
    assert first["kc"] == simulated.truth["kc"][0]
    assert first["share"] > 0.85 > 0.4 > second["share"]
    assert first["students"] == round(
        first["share"] * simulated.log.filter(status="promoted")["student"].n_unique()
    )
    assert 0.5 < first["sole_share"] <= first["share"]
