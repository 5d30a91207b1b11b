"""Every detector on simulated logs, with and without its fault."""

import numpy as np
import polars as pl
import pytest

from beadtrace.auditing.detectors.effect import Effect
from beadtrace.auditing.detectors.registry import DETECTORS
from beadtrace.auditing.running.workspace import Job
from beadtrace.auditing.selection.tables import DETAILS, FINDINGS
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.simulation import Design
from beadtrace.auditing.simulation.design import FAULTS
from beadtrace.models.histories import Histories
from benchmarks import varied_logs
from benchmarks.answer_faults import ANSWER_FAULTS, simulate_workspace
from benchmarks.varied_logs import Style, planted_log

pytestmark = pytest.mark.slow

ON_K0 = pl.col("kcs").list.first() == "k0"


def simulated(**design):
    return simulate_workspace(Design(**{"students": 400, "kcs": 4, "ability": 0.3} | design))


def until_streak(length, right, students=200):
    """The log of a tutor that lets students go after so many right in a row."""
    rng, streak = np.random.default_rng(0), "1" * length
    words = ("".join(rng.choice(["0", "1"], 300, p=[1 - right, right])) for _ in range(students))
    rows = [
        (str(student), mark == "1")
        for student, word in enumerate(words)
        for mark in word[: word.index(streak) + length]
    ]
    return pl.DataFrame(rows, ["student", "correct"], orient="row").with_columns(
        order=pl.int_range(pl.len()), kcs=pl.lit(["k"]), workspace=pl.lit("w")
    )


@pytest.mark.parametrize("fault", [*FAULTS, *ANSWER_FAULTS])
def test_each_kind_has_a_planted_fault_that_is_found_as_a_root_cause(findings_of, fault):
    planted = simulated(students=600, fault=fault, strength=0.7)
    roots = findings_of(planted.log).filter(pl.col("cause").is_null())
    found = roots.filter(kind=fault).row(0, named=True)
    assert planted.truth["kc"][0] in (found["kc"], found["related_kc"])
    if fault not in ("too_easy", "degenerate_fit"):  # These cost nothing, so they rank last.
        assert roots["kind"][0] == fault


@pytest.mark.parametrize("fault", varied_logs.FAULTS)
def test_faults_are_found_in_another_simulators_logs(findings_of, fault):
    findings = findings_of(planted_log(Style(), fault, strength=0.8)).filter(kind=fault)
    assert findings["kc"].fill_null("k0").to_list() == ["k0"]


@pytest.mark.parametrize("learner", ["bkt", "afm"])
@pytest.mark.parametrize("stops", [True, False])
def test_ability_and_attrition_do_not_pass_for_faults(findings_of, learner, stops):
    findings = findings_of(planted_log(Style(learner, stops, kcs=3, students=900, ability=1.3)))
    findings = findings.filter(pl.col("kind") != "low_mastery")  # That is the log's own status.
    assert set(findings["kind"]) <= {"wheel_spinning", "degenerate_fit", "over_practice"}
    assert "high" not in findings["severity"]


def test_detectors_give_the_same_alone_as_after_all_the_others():
    histories = Histories(simulated(students=200, fault="too_hard").log)

    def measured(detector, evidence):
        found = detector(evidence)
        return [each.estimate if isinstance(each, Effect) else each for each in found]

    job = Job(None, Settings(), None, None, typical_error=0.3)
    shared = job.evidence(histories)
    together = {each: measured(each, shared) for each in reversed(DETECTORS)}
    alone = {each: measured(each, job.evidence(histories)) for each in DETECTORS}
    assert together == alone


def test_a_finding_lists_every_step_of_its_kc(tables_of):
    planted = simulated(fault="too_hard")
    tables, kc = tables_of(planted.log), planted.truth["kc"][0]
    finding = tables["findings"].filter(kind="too_hard").row(0, named=True)
    listed = tables["finding_steps"].filter(finding=finding["finding"]).select("problem", "step")
    expected = planted.log.filter(pl.col("kcs").list.contains(kc)).select("problem", "step")
    assert sorted(listed.rows()) == sorted(expected.unique().rows())
    assert finding["steps"] == listed.height


def test_an_easy_kc_saves_practice_only_where_the_tutor_waits_for_it(findings_of):
    planted = simulated(fault="too_easy", strength=1)
    harmless = (
        findings_of(planted.log, planted.bkt_params).filter(kind="too_easy").row(0, named=True)
    )
    assert (harmless["severity"], harmless["attempts_saved"]) == ("low", None)
    assert "saves nothing" in harmless["evidence"]

    log = until_streak(3, right=0.95)
    finding = findings_of(log).row(0, named=True)
    assert (finding["kind"], finding["severity"]) == ("too_easy", "medium")
    assert 200 <= finding["attempts_saved"] <= 250


def test_students_whom_the_tutor_passes_at_two_in_a_row_are_not_stuck(findings_of):
    assert "wheel_spinning" not in findings_of(until_streak(2, right=0.4))["kind"]


def test_no_practice_is_saved_where_answers_do_not_decide_when_students_stop(findings_of):
    log = planted_log(Style(stops_at_mastery=False, columns="bare"), "too_hard")
    finding = findings_of(log).filter(kind="too_hard")
    assert finding.select("severity", "attempts_saved").rows() == [("high", None)]


def test_one_broken_step_is_named_and_its_kc_is_not_called_hard(tables_of):
    planted = simulated(fault="never_right", strength=0)
    tables = tables_of(planted.log)
    finding = tables["findings"].row(0, named=True)
    assert tables["findings"]["kind"].to_list() == ["never_right"]
    assert finding["students_saved_low"] > 0
    assert set(tables["finding_steps"]["step"]) == {planted.truth["steps"][0]}


def test_a_workspace_in_which_nothing_is_right_is_not_called_hard(findings_of):
    log = planted_log(Style(students=40)).with_columns(correct=False)
    assert set(findings_of(log)["kind"]) == {"never_right"}


def answering(answers, right):
    """One step, with a student for each answer."""
    table = pl.DataFrame({"answer": answers, "correct": right}).with_row_index("order")
    return table.with_columns(
        pl.col("order").cast(pl.Int64),
        student=pl.col("order").cast(pl.String),
        kcs=pl.lit(["k"]),
        workspace=pl.lit("w"),
        step=pl.lit("s"),
    )


@pytest.mark.parametrize(
    ("wrong", "kinds"),
    [
        (["7"] * 30 + list("123456"), ["common_error"]),
        (["1/2"] * 30, ["marked_wrong"]),
        ([" .50"] * 30, ["marked_wrong"]),
        (["0.5"] * 30 + ["7"], ["marked_wrong"]),
        (["0.5"] * 30, []),  # One text on every row is a placeholder.
        (list("ABC") * 20, []),  # The other choices of four.
        (["false"] * 40, []),  # The other choice of two.
        (["false"] * 40 + [None] * 5, []),  # And some hints.
        (["false"] * 90, ["common_error"]),
        (["1/0", "9" * 5000] * 10, []),
    ],
)
def test_shared_wrong_answers(findings_of, wrong, kinds):
    log = answering(["0.5"] * 60 + wrong, [True] * 60 + [False] * len(wrong))
    assert findings_of(log).filter(pl.col("cause").is_null())["kind"].to_list() == kinds


def test_a_step_whose_numbers_vary_has_no_one_right_answer(findings_of):
    log = answering(list("1234") * 15 + list("1234") * 8, [True] * 60 + [False] * 32)
    assert findings_of(log).is_empty()


def test_gaming_on_one_kc_names_it(findings_of):
    log = planted_log(Style(), "gaming", strength=1)
    log = log.with_columns(seconds=pl.when(ON_K0).then("seconds").otherwise(pl.col("seconds") + 20))
    assert findings_of(log).filter(kind="gaming")["kc"].to_list() == ["k0"]


def test_what_gaming_does_to_every_kc_is_laid_at_its_door(findings_of):
    findings = findings_of(simulated(fault="gaming", strength=1).log)
    assert findings.filter(pl.col("cause").is_null())["kind"].to_list() == ["gaming"]


@pytest.mark.parametrize(
    "seconds",
    [
        pl.when("correct").then(4.5).otherwise(2.8) * (1 + pl.col("order") % 7 / 20),
        pl.col("seconds") / 8,
    ],
    ids=["somewhat quicker errors", "a quick drill"],
)
def test_ordinary_speed_is_not_gaming(findings_of, seconds):
    log = planted_log(Style(students=200)).with_columns(
        seconds=seconds, errors=(~pl.col("correct")).cast(pl.Int32), hints=0
    )
    assert "gaming" not in findings_of(log)["kind"]


def test_many_hints_without_durations_are_not_called_gaming(tables_of):
    tables = tables_of(planted_log(Style(students=100), "gaming", 1).drop("seconds"))
    assert "gaming" not in tables["effects"]["kind"]
    assert "Counts of hints" in tables["not_assessed"].filter(check="gaming")["reason"].item()


def test_errors_that_rise_with_practice_are_not_blamed_on_the_hints(findings_of):
    log = planted_log(Style(stops_at_mastery=False, ability=0.3, students=300))
    findings = findings_of(log.with_columns(correct=pl.col("correct") ^ ON_K0))
    assert "Errors rise" in findings.filter(kind="no_learning")["action"].item()


def test_a_flat_curve_says_nothing_where_each_opportunity_has_a_step_of_its_own(tables_of):
    log = planted_log(Style(stops_at_mastery=False, students=400), "no_learning").sort("order")
    turn = pl.int_range(pl.len()).over("student", pl.col("kcs").list.first())
    tables = tables_of(log.drop("problem").with_columns(step=pl.format("{}-{}", ON_K0, turn)))
    assert "no_learning" not in tables["findings"]["kind"]
    assert tables["effects"].filter(kind="no_learning", kc="k0")["se"].item() > 0.1


def test_a_kc_that_only_shares_its_steps_with_a_hard_one_is_not_blamed(tables_of):
    log = planted_log(Style(students=300), "too_hard", strength=1)
    rides = (ON_K0 & (pl.col("order") % 2 == 0)) | (pl.col("order") % 40 == 0)
    log = log.with_columns(
        kcs=pl.when(rides).then(pl.col("kcs").list.concat(pl.lit("rider"))).otherwise("kcs")
    )
    assert tables_of(log)["findings"].filter(pl.col("cause").is_null(), kind="too_hard")[
        "kc"
    ].to_list() == ["k0"]


@pytest.mark.parametrize(
    ("rates", "words"),
    [
        ((0.3, 0.2, 0.7, 0.6), "no evidence of knowing"),
        ((0.3, 0.2, 0.6, 0.1), "right more often than not"),
        ((0.01, 0.001, 0.45, 0.45), "ten right answers"),
    ],
)
def test_a_tutors_degenerate_parameters_are_found(findings_of, rates, words):
    given = pl.DataFrame([("k1", *rates)], ["kc", "prior", "learn", "guess", "slip"], orient="row")
    finding = findings_of(planted_log(Style(students=100)), given).filter(kind="degenerate_fit")
    assert words in finding.filter(kc="k1")["evidence"].item()


@pytest.mark.parametrize("fault", [None, "too_hard", "gaming"])
def test_students_who_fail_for_want_of_the_skill_are_not_blamed_on_the_tutor(findings_of, fault):
    log = simulated(kcs=6, max_problems=10, fault=fault).log
    assert (log["status"] == "promoted").mean() > 0.4
    assert "over_practice" not in findings_of(log)["kind"]


def guessable(guesses, students=400):
    """Eight answers on each KC, from students who follow BKT exactly."""
    rng = np.random.default_rng(1)
    shape = students, len(guesses)
    learned_after = rng.geometric(0.2, shape) * (rng.random(shape) > 0.3)
    student, turn, kc = np.indices((students, 8, len(guesses))).reshape(3, -1)
    chance = np.where(turn >= learned_after[student, kc], 0.95, np.array(guesses)[kc])
    log = pl.DataFrame({"student": student, "kc": kc, "correct": rng.random(len(kc)) < chance})
    return log.with_row_index("order").select(
        "correct",
        "order",
        student=pl.col("student").cast(pl.String),
        kcs=pl.concat_list(pl.format("k{}", "kc")),
        workspace=pl.lit("w"),
    )


def test_a_guess_that_is_high_throughout_a_workspace_singles_out_no_kc(findings_of):
    one, every = (findings_of(guessable(each, 800)) for each in ([0.2, 0.67, 0.2], [0.67] * 3))
    assert one.filter(kind="degenerate_fit")["kc"].to_list() == ["k1"]
    assert "degenerate_fit" not in every["kind"]


def test_tables_are_repeatable_fit_their_schemas_and_name_no_student(tables_of):
    log = simulated(students=1500, kcs=6, fault="gaming").log
    tables, shuffled = tables_of(log), tables_of(log.sample(fraction=1, shuffle=True, seed=1))
    for name, table in tables.items():
        assert table.schema == (DETAILS | {"findings": FINDINGS}).get(name, table.schema)
        assert table.equals(shuffled[name])
        assert "simulated-" not in table.write_ndjson()


ODD_LOGS = {
    "one attempt": lambda log: log.head(1),
    "one student": lambda log: log.filter(student="0"),
    "one attempt each": lambda log: log.unique("student", keep="first"),
    "all right": lambda log: log.with_columns(correct=True),
    "all wrong": lambda log: log.with_columns(correct=False),
    "no KCs": lambda log: log.with_columns(pl.col("kcs").list.head(0)),
    "one problem": lambda log: log.with_columns(problem=pl.lit("p")),
    "no step column": lambda log: log.drop("step"),
    "no problem column": lambda log: log.drop("problem"),
    "holes": lambda log: log.with_columns(
        pl.when(pl.col("order") % 3 > 0).then(name)
        for name in ("step", "problem", "seconds", "hints")
    ),
    "empty columns": lambda log: log.with_columns(
        pl.when(False).then(name) for name in ("step", "problem", "seconds", "status")
    ),
    "no answers": lambda log: log.with_columns(answer=pl.lit(None, pl.String)),
    "one answer": lambda log: log.with_columns(answer=pl.lit("1")),
    "zero durations": lambda log: log.with_columns(seconds=0.0),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ODD_LOGS)
def test_odd_logs_give_tables_without_nan(tables_of, name):
    for table in tables_of(ODD_LOGS[name](planted_log(Style(students=80)))).values():
        text = table.select(~pl.selectors.nested()).write_csv()
        assert not {"nan", "inf"} & set(text.lower().replace(",", " ").split())
