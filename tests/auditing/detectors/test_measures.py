"""Each measure against a slow route that shares no code with it."""

import numpy as np
import polars as pl
import pytest
from benchmarks.findings_logs import Style, planted_log
from hypothesis import given
from hypothesis import strategies as st

from beadtrace.auditing.detectors import diagnose
from beadtrace.auditing.detectors.statistics import FOLDS, from_other_students
from beadtrace.auditing.runs import pairs_within, place_in_run, recent_sum, sum_before
from beadtrace.auditing.simulation import Design, simulate_workspace
from benchmarks.findings import fitted

rows = st.lists(st.tuples(st.integers(0, 2), st.floats(-1, 1)), min_size=1, max_size=40)


@given(rows)
def test_sums_along_runs(rows):
    keys, values = map(np.array, zip(*sorted(rows, key=lambda row: row[0]), strict=True))
    place = place_in_run(keys)
    before = [values[:t][keys[:t] == keys[t]] for t in range(len(keys))]
    assert sum_before(values, place) == pytest.approx([b.sum() for b in before], abs=1e-9)
    recent = [sum(0.7**lag * v for lag, v in enumerate(b[::-1][:8])) for b in before]
    assert recent_sum(values, place, 0.7) == pytest.approx(recent, abs=1e-9)
    near = {(s, t) for t in range(len(keys)) for s in range(max(t - 3, 0), t) if keys[s] == keys[t]}
    assert set(zip(*pairs_within(keys, 3), strict=True)) == near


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


def test_curves_count_what_the_log_holds():
    log = planted_log(Style(students=200), "double_credit")
    wrong = ~pl.col("correct")
    counted = (
        numbered(log)
        .with_columns(first=wrong.first().over("student", "kc"))
        .group_by("kc", "opportunity")
        .agg(students=pl.len(), error=wrong.mean(), first_error=pl.mean("first"))
        .filter(pl.col("students") >= 10, pl.col("opportunity") <= 20)
        .sort("kc", "opportunity")
    )
    curves = diagnose(fitted(log))["curves"]
    for name in ("students", "error", "first_error"):
        assert curves[name].to_numpy() == pytest.approx(counted[name].to_numpy(), abs=1e-4)
    assert (curves["low"] <= curves["error"]).all() and (curves["error"] <= curves["high"]).all()


def test_the_adjusted_curve_recovers_the_one_that_attrition_hides():
    whole = planted_log(Style(stops_at_mastery=False, students=4000, kcs=2, ability=0.3))
    streak = (pl.col("correct").cast(pl.Int8).rolling_sum(3) == 3).fill_null(False)
    done = streak.cum_max().shift(fill_value=False).over("student", "kc")
    stopped = whole.join(numbered(whole).filter(~done), on="order", how="semi")
    truth, seen = (
        diagnose(fitted(log))["curves"].filter(pl.col("opportunity") <= 9)
        for log in (whole, stopped)
    )
    assert (seen["error"] - truth["error"]).max() > 0.12
    assert (seen["adjusted"] - truth["error"]).abs().max() < 0.035
    assert truth["adjusted"].head(5).to_numpy() == pytest.approx(truth["error"][:5], abs=0.005)


def test_wheel_spinning_follows_its_definition():
    log = planted_log(Style(students=300), "wheel_spinning", strength=1)
    answers = numbered(log).filter(kc="k0").group_by("student").agg("correct")["correct"]
    words = ["".join("01"[right] for right in row) for row in answers.to_list()]
    spinning = np.mean([len(word) >= 10 and "111" not in word[:10] for word in words])
    shares = diagnose(fitted(log))["evidence"].filter(label="Wheel-spinning")["value"]
    assert shares.max() == pytest.approx(spinning)


def test_the_kc_that_blocks_mastery_comes_first():
    simulated = simulate_workspace(Design(students=600, fault="wheel_spinning", strength=1))
    workspace = fitted(simulated.log, simulated.bkt_params)
    first, second = diagnose(workspace)["blockers"].head(2).to_dicts()
    assert first["kc"] == simulated.truth["kc"][0]
    assert first["share"] > 0.85 > 0.4 > second["share"]
    assert first["students"] == round(first["share"] * workspace.failed.sum())
    assert 0.5 < first["sole_share"] <= first["share"]
