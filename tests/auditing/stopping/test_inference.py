from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import beadtrace as bt
from beadtrace.auditing.evidence.rates import rule_row, stopping_figures
from beadtrace.auditing.pages.wording import rule_in_words
from beadtrace.auditing.simulation import Design, simulate_workspace
from beadtrace.auditing.stopping.likelihood import fit_mixtures, fit_no_rule
from beadtrace.auditing.stopping.problems import Counted
from beadtrace.auditing.stopping.rule import Outcome, ParameterSource, RuleKind, UsualRule
from beadtrace.auditing.what_if.scenarios import forecast_tables
from benchmarks.simulated_tutors import TutorDesign, simulate_tutor
from benchmarks.stopping import draw_design

STREAK = TutorDesign(kind=RuleKind.IN_A_ROW, stragglers=0.03)
BKT = TutorDesign(kind=RuleKind.BKT, kcs=4, steps=2, max_problems=18, stragglers=0.03, seed=1)
WORKSHEET = TutorDesign(kind=RuleKind.FIXED_LENGTH, max_problems=20, quitting=0)


@pytest.mark.parametrize(
    "design",
    [
        STREAK,
        replace(STREAK, in_a_row=2, tail=4),
        replace(STREAK, tail=3, max_problems=8),
        replace(STREAK, in_a_row=5, max_problems=12),
        replace(STREAK, kcs=3, steps=2, max_problems=14),
        BKT,
        replace(BKT, threshold=0.8, max_problems=None),
        replace(BKT, keeps_mastery=True, steps=4, max_problems=8),
        replace(BKT, min_problems=15),
    ],
)
def test_the_rule_is_named_and_the_rates_are_true(judge, design):
    run = simulate_tutor(design)
    workspace = judge(run.log)
    rule, found = workspace.rule, stopping_figures(workspace)
    assert (rule.kind, rule.max_problems) == (design.kind, design.max_problems)
    assert (rule.tail, rule.min_problems) == (design.tail, design.min_problems)
    assert rule.in_a_row == (design.in_a_row if design.kind is RuleKind.IN_A_ROW else None)
    for name, truth in (("failure", run.failure_rate), ("quit", run.quit_rate)):
        assert found[f"{name}_rate"] == pytest.approx(truth, abs=0.025)
        assert found[f"{name}_low"] <= truth <= found[f"{name}_high"]


@pytest.mark.parametrize("fault", [None, "too_hard", "double_credit", "unmapped_steps"])
def test_given_parameters_agree_with_the_tutor_student_by_student(judge, fault):
    simulated = simulate_workspace(Design(students=600, max_problems=18, fault=fault, seed=3))
    status = simulated.log.unique("student").sort("student")["status"].to_numpy()
    workspace = judge(simulated.log.sample(fraction=1, shuffle=True, seed=0), simulated.bkt_params)
    assert (workspace.rule.parameters, workspace.rule.max_problems) == (ParameterSource.GIVEN, 18)
    np.testing.assert_array_equal(workspace.failed, status == "promoted")
    np.testing.assert_array_equal(workspace.completed, status != "incomplete")


def test_the_threshold_of_given_parameters_is_found_and_wrong_ones_are_set_aside(judge):
    run = simulate_tutor(replace(BKT, threshold=0.85))
    rule = judge(run.log, run.bkt_params).rule
    assert (rule.parameters, rule.threshold) == (ParameterSource.GIVEN, 0.85)
    wrong = judge(run.log, run.bkt_params.with_columns(guess=0.02, prior=0.9))
    assert wrong.rule.parameters is ParameterSource.FITTED_TO_STOPS


@pytest.mark.parametrize(
    "design",
    [WORKSHEET, replace(WORKSHEET, stragglers=0.005), replace(WORKSHEET, quitting=0.02, kcs=3)],
)
def test_a_worksheet_has_no_failure_rate(judge, design):
    found = stopping_figures(judge(simulate_tutor(design).log))
    assert (found["rule"], found["max_problems"]) == ("fixed_length", 20)
    assert "failure_rate" not in found


def test_a_step_that_recurs_within_problems_does_not_hide_their_number(judge):
    log = simulate_tutor(replace(WORKSHEET, kcs=3, steps=3)).log
    rule = judge(log.with_columns(step=np.random.default_rng(0).integers(4, size=log.height))).rule
    assert (rule.kind, rule.max_problems) == (RuleKind.FIXED_LENGTH, 20)


def test_a_few_alike_are_no_worksheet_where_many_go_further(judge, answers):
    log = answers(a="0101", b="0101", c="0101", d="0101010", e="0101010101")
    assert judge(log).rule.kind is RuleKind.UNKNOWN


def test_quitting_after_errors_is_no_mastery_rule(judge):
    design = replace(WORKSHEET, max_problems=None, quitting=0.08)
    found = stopping_figures(judge(simulate_tutor(design).log))
    assert found["failure_status"] == "no_rule"
    assert not {"failure_rate", "quit_rate"} & set(found)


@pytest.mark.parametrize("design", [replace(STREAK, max_problems=9), BKT])
def test_one_row_more_or_fewer_moves_one_student_at_most(judge, design):
    log = simulate_tutor(design).log
    before = judge(log)
    last = log.filter(pl.col("order") == pl.max("order").over("student")).sort("order", "student")
    for row in last[[0, 150, -15, -1]].iter_slices(1):
        more = pl.concat([log, row.with_columns(pl.col("order") + 9, problem=pl.lit("extra"))])
        for changed in (more, log.join(row, ["student", "order"], "anti")):
            after = judge(changed)
            assert abs(int(after.failed.sum()) - before.failed.sum()) <= 1
            assert abs(int(after.quit.sum()) - before.quit.sum()) <= 1


@pytest.mark.parametrize(
    ("stated", "status"),
    [
        ({"in_a_row": 3}, "measured"),
        ({"in_a_row": 2}, "contradicted"),
        ({"in_a_row": 4}, "contradicted"),
        ({"max_problems": 6}, "contradicted"),
        ({"max_problems": 30}, "measured"),
        ({"rule": RuleKind.FIXED_LENGTH}, "contradicted"),
    ],
)
def test_a_stated_rule_is_used_only_if_the_log_bears_it_out(judge, stated, status):
    workspace = judge(simulate_tutor(replace(STREAK, max_problems=10)).log, **stated)
    found = stopping_figures(workspace)
    assert (found["failure_status"], "failure_rate" in found) == (status, status == "measured")
    assert (workspace.inference.rule.in_a_row, workspace.inference.rule.max_problems) == (3, 10)


@pytest.mark.parametrize(("length", "quitting"), [(5, 0), (12, 0.02), (40, 0.01)])
def test_no_stated_rule_gives_a_worksheet_a_failure_rate(judge, length, quitting):
    run = simulate_tutor(replace(WORKSHEET, max_problems=length, quitting=quitting))
    assert judge(run.log, in_a_row=3).inference.contradicted
    assert judge(run.log, run.bkt_params).rule.kind is RuleKind.FIXED_LENGTH


def test_a_small_workspace_takes_the_usual_rule_only_if_it_fits(judge):
    usual = UsualRule(RuleKind.IN_A_ROW, 3)
    small = simulate_tutor(replace(STREAK, students=6)).log
    assert judge(small).rule.kind is RuleKind.UNKNOWN
    assert judge(small, usual=usual).rule.in_a_row == 3
    assert not judge(
        simulate_tutor(replace(WORKSHEET, students=6)).log, usual=usual
    ).rule.has_mastery


@pytest.mark.parametrize("ordered", [True, False])
def test_unnamed_problems_are_counted_by_the_kc_that_each_has_once(judge, ordered):
    run = simulate_tutor(replace(STREAK, max_problems=9, stragglers=0))
    # Each problem opens with the KC that decides, and goes on with 2 to 4 steps of another.
    steps = np.random.default_rng(0).integers(2, 5, run.log.height)
    others = run.log[np.repeat(np.arange(run.log.height), steps)].with_columns(
        kc=pl.lit("easy"), correct=True, order=pl.col("order") + 0.5
    )
    log = pl.concat([run.log, others], how="vertical_relaxed").sort("student", "order")
    log = bt.read(log.drop("problem", "step", "order", "status"))
    if not ordered:
        log = log.with_columns(
            order=pl.int_range(pl.len()).over("student", "kcs"), ordered_by_kc=True
        )
    workspace = judge(log)
    assert (workspace.rule.unit.counted, workspace.rule.unit.kc) == (Counted.KC, "skill-01")
    assert workspace.rule.max_problems == 9
    assert stopping_figures(workspace)["failure_rate"] == pytest.approx(run.failure_rate, abs=0.01)


def test_a_cap_is_a_jump_in_the_hazard_and_not_the_maximum():
    thinning = np.random.default_rng(0).geometric(0.15, 500)
    assert fit_no_rule(thinning).cap is None
    assert fit_no_rule(np.append(thinning.clip(max=12), [13, 14, 30])).cap == 12


def test_the_marginal_likelihood_is_that_of_predicting_each_decision_from_the_earlier_ones():
    rng, cap, tail = np.random.default_rng(0), 7, 1
    passed_at = rng.integers(0, 9, 80)
    due = np.where((passed_at > 0) & (passed_at <= cap), passed_at + tail, cap)
    done = np.maximum(due + rng.choice([-4, -2, 0, 0, 0, 0, 0, 1, 3], 80), 1)
    passed_at[passed_at > done] = 0
    by_cap = (passed_at == 0) | (passed_at > cap)
    due = np.where(by_cap, cap, passed_at + tail)

    def urn(stops, a=1.0, b=1.0):
        total = 0.0
        for stop in stops:
            total += np.log((a if stop else b) / (a + b))
            a, b = a + stop, b + (not stop)
        return total

    expected, left, reached = 0.0, 0.5, 1
    for problem in range(1, done.max() + 1):
        stops = done[(done >= problem) & (due > problem)] == problem
        weight = min(reached, 20)
        expected += urn(stops, weight * left / reached, weight * (1 - left / reached))
        left, reached = left + stops.sum(), reached + len(stops)
    for late in ((done - due)[each & (done >= due)] for each in (by_cap, ~by_cap)):
        expected += urn(late == 0) + urn([n == each - 1 for each in late for n in range(each)])
    fits = fit_mixtures(done, passed_at[None, None], np.array([[[tail]]]), {cap: 0})
    assert next(fit.score for fit in fits if fit.cap == cap) == pytest.approx(expected)


def arms(*designs):
    runs = [simulate_tutor(design, arm) for arm, design in enumerate(designs)]
    logs = [run.log.with_columns(pl.col("student") + str(n)) for n, run in enumerate(runs)]
    return replace(runs[0], log=pl.concat(logs))


@pytest.mark.parametrize("quitting", [0, 0.01])
@pytest.mark.parametrize(
    ("lengths", "shared"),
    [((3, 5), {"max_problems": 14}), ((4, 2), {"tail": 3}), ((3, 3, 2, 4, 5), {"stragglers": 0})],
)
def test_arms_with_different_streaks_are_a_mixture(judge, lengths, shared, quitting):
    run = arms(*(replace(STREAK, in_a_row=n, quitting=quitting, **shared) for n in lengths))
    workspace = judge(run.log)
    found, others = stopping_figures(workspace), workspace.inference.others
    assert {workspace.rule.in_a_row, *(rule.in_a_row for rule, _ in others)} == set(lengths)
    assert [share for _, share in others] == pytest.approx(
        [1 / len(lengths)] * len(others), abs=0.06
    )
    for name, truth in (("failure", run.failure_rate), ("quit", run.quit_rate)):
        assert found[f"{name}_rate"] == pytest.approx(truth, abs=0.03)
        assert found[f"{name}_low"] <= truth <= found[f"{name}_high"]
    assert "different rules" in forecast_tables(workspace)["not_assessed"]["reason"].item()


@pytest.mark.parametrize(
    ("first", "other"),
    [
        (draw_design("BKT, cap", 9), {"threshold": 0.98}),
        (draw_design("BKT, cap", 27), {"threshold": 0.98}),
        (draw_design("in a row", 9), {"kind": RuleKind.BKT}),
    ],
)
def test_a_mixture_with_an_unknown_bkt_does_not_take_its_passes_for_quitting(judge, first, other):
    first = replace(first, students=500, quitting=0.01)
    run = arms(first, replace(first, **other))
    found = stopping_figures(judge(run.log))
    assert found["quit_rate"] == pytest.approx(run.quit_rate, abs=0.03)
    assert found["quit_low"] <= run.quit_rate <= found["quit_high"]


@pytest.mark.parametrize("seed", [118, 143, 148])
def test_a_student_who_goes_on_after_a_pass_and_then_errs_has_not_quit(judge, seed):
    run = simulate_tutor(replace(draw_design("BKT", seed), students=1000, quitting=0))
    assert not stopping_figures(judge(run.log)).get("quits")  # None, or no rate is given.


@pytest.mark.parametrize("design", [replace(STREAK, kcs=3, steps=2), BKT])
def test_quitting_that_grows_with_time_is_not_taken_for_passing(judge, design):
    run = simulate_tutor(replace(design, students=600, quitting=0, fatigue=0.005))
    assert stopping_figures(judge(run.log))["quit_rate"] == pytest.approx(run.quit_rate, abs=0.02)


def test_students_who_are_set_a_workspace_twice_follow_no_stricter_rule(judge):
    first, again = (simulate_tutor(replace(STREAK, quitting=0), n).log for n in (0, 1))
    again = again.filter(pl.col("student").rank("dense") <= 90).with_columns(
        pl.col("order") + 1000, pl.col("problem") + " again"
    )
    inference = judge(pl.concat([first, again])).inference
    assert (inference.rule.in_a_row, inference.others) == (3, ())


@pytest.mark.parametrize("design", [STREAK, BKT, replace(BKT, kcs=6, max_problems=None)])
def test_where_nobody_quits_no_quitting_is_reported(judge, design):
    workspace = judge(simulate_tutor(replace(design, quitting=0)).log)
    assert not workspace.quit.any() and stopping_figures(workspace).get("quit_rate", 0) == 0


@pytest.mark.parametrize("columns", [["kc"], ["kc", "problem"], ["problem", "step"]])
def test_students_who_all_gave_a_hundred_answers_did_not_quit(judge, columns):
    rng = np.random.default_rng(0)
    log = pl.DataFrame({"student": np.arange(20_000) // 100, "correct": rng.random(20_000) < 0.7})
    found = stopping_figures(
        judge(log.with_columns(**{n: rng.integers(5, size=20_000) for n in columns}))
    )
    assert (found["rule"], found["max_problems"], found["quits"]) == ("fixed_length", 100, 0)


def test_a_missed_weekly_quiz_is_not_quitting_but_leaving_the_course_is(judge):
    rng, (student, question) = np.random.default_rng(0), np.divmod(np.arange(200 * 40), 40)
    log = pl.DataFrame({"student": student, "problem": question, "correct": rng.random(8000) < 0.7})
    for missed in (0.01, 0.05):
        attended = (rng.random((200, 8)) > missed)[student, question // 5]
        assert not judge(log.filter(attended)).quit.any()
    left = stopping_figures(judge(log.filter((student >= 40) | (question <= student))))
    assert left["quits"] == 39


@pytest.mark.parametrize("design", [STREAK, BKT])
@pytest.mark.parametrize("students", [11, 15])
def test_one_class_gets_no_rule_or_rate_unless_the_rule_is_stated(judge, design, students):
    run = simulate_tutor(replace(design, students=students))
    found = stopping_figures(judge(run.log, usual=UsualRule(RuleKind.BKT)))
    assert found["rule"] == "unknown" and not {"failure_rate", "quit_rate"} & set(found)
    stated = judge(run.log, run.bkt_params) if design is BKT else judge(run.log, in_a_row=3)
    assert stated.rule.kind is design.kind


def test_rules_that_disagree_give_no_rate(judge):
    workspace = judge(simulate_tutor(replace(STREAK, max_problems=8)).log)
    lenient = np.where(workspace.failed, Outcome.MASTERED, workspace.outcomes)
    doubted = replace(workspace, verdicts=workspace.verdicts._replace(lenient=lenient))
    assert stopping_figures(workspace)["failure_rate"] > 0.1
    found = stopping_figures(doubted)
    assert found["failure_status"] == "rules_disagree" and "failure_rate" not in found


def test_a_rule_is_worded_as_inferred_unless_it_was_stated(judge):
    log = simulate_tutor(replace(STREAK, tail=2)).log
    words = rule_in_words(rule_row(judge(log)))
    assert words.startswith("Students appear to pass after 3 right in a row, and then to do 2")
    assert rule_in_words(rule_row(judge(log, in_a_row=3))).startswith("As was stated")
    mixed = rule_in_words(rule_row(judge(arms(STREAK, replace(STREAK, in_a_row=5)).log)))
    assert "3 right in a row" in mixed and "5 right in a row" in mixed and "% of students" in mixed


def test_a_stated_rule_that_nobody_meets_does_not_make_quitters_of_everyone(judge):
    log = simulate_tutor(replace(WORKSHEET, max_problems=None, quitting=0.1)).log
    assert judge(log, in_a_row=200).inference.contradicted


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(30))
def test_any_log_is_judged_and_its_rates_lie_in_their_intervals(judge, seed):
    rng = np.random.default_rng(seed)
    student = np.repeat(
        np.arange(n := rng.choice([1, 2, 25])), rng.integers(1, rng.choice([2, 4, 30]), n)
    )
    kcs = [
        list(map(str, rng.permutation(3)[:k]))
        for k in rng.integers(seed % 2, 1 + seed % 3 + seed % 2, len(student))
    ]
    log = pl.DataFrame(
        {
            "student": student,
            "kcs": pl.Series(kcs, dtype=pl.List(pl.String)),
            "correct": rng.random(len(student)) < rng.choice([0, 0.7, 1]),
        }
    )
    if seed % 5 < 2:
        log = log.with_columns(problem=rng.integers(1 + 3 * (seed % 5), size=len(student)))
    stated = [{}, {"in_a_row": 2}, {"max_problems": 3, "rule": RuleKind.BKT}][rng.integers(3)]
    found = stopping_figures(judge(log, **stated))
    for name in ("failure", "quit"):
        low, rate, high = (found.get(f"{name}_{end}", 0) for end in ("low", "rate", "high"))
        assert 0 <= low <= rate <= high <= 1
