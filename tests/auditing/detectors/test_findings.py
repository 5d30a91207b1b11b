from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from beadtrace.auditing.detectors import diagnose, select_findings
from beadtrace.auditing.detectors.tables import DETAILS, FINDINGS, KINDS
from beadtrace.auditing.simulation import Design, simulate_workspace
from benchmarks.findings import fitted
from benchmarks.findings_logs import Style, planted_log


def findings_of(log, tutor_params=None):
    return select_findings(diagnose(fitted(log, tutor_params)))


@pytest.mark.parametrize("fault", KINDS)
def test_one_fault_gives_one_serious_finding_of_its_kind(fault):
    simulated = simulate_workspace(Design(students=800, fault=fault, strength=0.9, ability=0.3))
    findings = findings_of(simulated.log).filter(pl.col("severity") != "low")
    assert findings["kind"].to_list() == [fault]
    assert simulated.truth["kc"][0] in (findings["kc"][0], findings["related_kc"][0])


@pytest.mark.parametrize("fault", KINDS)
def test_faults_are_found_in_another_simulators_logs(fault):
    findings = findings_of(planted_log(Style(shared_step_names=False), fault, strength=0.7))
    assert findings.filter(kind=fault)["kc"].fill_null("k0").to_list() == ["k0"]


@pytest.mark.parametrize("learner", ["bkt", "afm"])
@pytest.mark.parametrize("stops", [True, False])
@pytest.mark.parametrize("kcs", [2, 5])
def test_ability_and_attrition_do_not_pass_for_faults(learner, stops, kcs):
    style = Style(learner, stops, kcs=kcs, students=1500, ability=1.3)
    findings = findings_of(planted_log(style, seed=kcs))
    assert not {"merged_kc", "duplicate_kc", "predictable_step", "no_learning", "gaming"} & set(
        findings["kind"]
    )
    assert "high" not in findings["severity"]


def test_a_merged_kc_names_the_step_to_split_off():
    finding = findings_of(planted_log(Style(), "merged_kc")).filter(kind="merged_kc")
    assert "Give step “s1” a separate KC" in finding["action"].item()


def test_without_step_names_a_sawtooth_curve_names_the_hard_opportunities():
    log = planted_log(Style(stops_at_mastery=False, columns="bare")).sort("order")
    opportunity = pl.int_range(1, pl.len() + 1).over("student", pl.col("kcs").list.first())
    spike = (pl.col("kcs").list.first() == "k0") & opportunity.is_in([4, 8])
    log = log.with_columns(correct=pl.col("correct") & ~(spike & (pl.col("order") % 4 > 0)))
    finding = findings_of(log).filter(kind="merged_kc")
    assert finding["kc"].to_list() == ["k0"]
    assert "opportunities 4 and 8" in finding["evidence"].item()


def test_two_skills_of_equal_difficulty_under_one_kc_are_found():
    log = planted_log(Style(stops_at_mastery=False, students=1000), seed=3)
    twin = planted_log(Style(stops_at_mastery=False, students=1000), seed=3).with_columns(
        pl.col("student").cast(pl.Int64).add(1).mod(1000).cast(pl.String),
        step="other " + pl.col("step"),
        problem="other " + pl.col("problem"),
    )
    both = pl.concat([log, twin]).filter(pl.col("kcs").list.first() == "k0")
    both = both.with_columns(order=pl.int_range(pl.len()).over("student", "step"))
    finding = findings_of(both).filter(kind="merged_kc")
    assert "does little for the other" in finding["evidence"].item()
    assert finding["action"].item().count("other s") in (0, 2)


def test_hard_problems_do_not_pass_for_a_predictable_step():
    log = planted_log(Style(students=1500, bank=20))
    # Every step of half the problems is failed by nearly everyone.
    hard = pl.col("problem").str.slice(1).cast(pl.Int64) % 2 == 0
    log = log.with_columns(
        correct=pl.when(hard).then(pl.col("order") % 9 == 0).otherwise("correct")
    )
    assert "predictable_step" not in findings_of(log)["kind"]


def test_a_predictable_step_is_found_without_problems_or_steps():
    log = planted_log(Style(steps_a_problem=5, columns="bare"), "predictable_step", strength=1)
    assert findings_of(log).filter(kind="predictable_step")["kc"].to_list() == ["k0"]


def test_a_large_workspace_gives_the_whole_share_and_the_names_of_its_predictable_steps():
    simulated = simulate_workspace(Design(students=600, kcs=10, fault="predictable_step"))
    finding = findings_of(simulated.log).filter(kind="predictable_step").row(0, named=True)
    assert "100% of the attempts at this KC" in finding["evidence"]
    assert finding["action"].split("“")[1].split("”")[0] in simulated.truth["steps"][0]


def test_gaming_on_one_kc_names_it():
    log = planted_log(Style(), "gaming", strength=1)
    on_k2 = pl.col("kcs").list.first() == "k2"
    log = log.with_columns(seconds=pl.when(on_k2).then("seconds").otherwise(pl.col("seconds") + 20))
    assert findings_of(log).filter(kind="gaming")["kc"].to_list() == ["k2"]


def test_students_who_game_are_not_counted_as_wheel_spinning():
    log = simulate_workspace(Design(students=600, kcs=12, fault="gaming", strength=1)).log
    assert "wheel_spinning" not in diagnose(fitted(log))["candidates"]["kind"]


def test_errors_that_rise_with_practice_show_the_inverted_fit_that_they_ask_for():
    log = planted_log(Style(stops_at_mastery=False, ability=0.3))
    on_k0 = pl.col("kcs").list.first() == "k0"
    findings = findings_of(log.with_columns(correct=pl.col("correct") ^ on_k0)).filter(kc="k0")
    assert "Errors rise" in findings.filter(kind="no_learning")["action"].item()
    assert "evidence against" in findings.filter(kind="degenerate_fit")["evidence"].item()


def test_wrong_answers_that_are_only_somewhat_quicker_are_not_gaming():
    spread = 1 + pl.col("order") % 7 / 20
    log = planted_log(Style()).with_columns(
        seconds=pl.when("correct").then(4.5).otherwise(2.8) * spread,
        errors=(~pl.col("correct")).cast(pl.Int32),
        hints=0,
    )
    assert "gaming" not in findings_of(log)["kind"]


def test_a_kc_that_only_shares_its_steps_with_a_hard_one_is_not_blamed():
    log = planted_log(Style(), "too_hard", strength=1)
    rides = (pl.col("kcs").list.first() == "k0") & (pl.col("order") % 2 == 0)
    rides |= pl.col("order") % 40 == 0
    log = log.with_columns(
        kcs=pl.when(rides).then(pl.col("kcs").list.concat(pl.lit("rider"))).otherwise("kcs")
    )
    assert findings_of(log).filter(kind="too_hard")["kc"].to_list() == ["k0"]


def test_a_quick_drill_is_not_gaming():
    log = planted_log(Style()).with_columns(pl.col("seconds") / 8)
    assert "gaming" not in findings_of(log)["kind"]


@pytest.mark.parametrize(
    ("rates", "words"),
    [
        ((0.3, 0.2, 0.7, 0.6), "no evidence of knowing"),
        ((0.3, 0.2, 0.6, 0.1), "right more often than not"),
        ((0.01, 0.001, 0.45, 0.45), "ten right answers"),
    ],
)
def test_a_tutors_degenerate_parameters_are_a_high_finding(rates, words):
    given = pl.DataFrame([("k1", *rates)], ["kc", "prior", "learn", "guess", "slip"], orient="row")
    finding = findings_of(planted_log(Style(students=100)), given).filter(severity="high")
    assert finding.select("kind", "kc").rows() == [("degenerate_fit", "k1")]
    assert words in finding["evidence"].item()


def failing_everyone():
    return planted_log(Style(), "over_practice").with_columns(status=pl.lit("promoted"))


def test_failing_students_who_know_the_kcs_is_a_high_finding_on_the_tutors_parameters():
    finding = findings_of(failing_everyone()).filter(severity="high")
    assert finding["kind"].to_list() == ["over_practice"]
    assert finding["action"].item().startswith("Refit the tutor's BKT parameters")


def test_the_tutors_own_parameters_show_which_kc_holds_students_back():
    never = {"kc": "k2", "prior": 0.001, "learn": 0.0001, "guess": 0.49, "slip": 0.4}
    findings = findings_of(failing_everyone(), pl.DataFrame([never]))
    assert findings.filter(kind="over_practice").select("kc", "severity").rows() == [("k2", "high")]


@pytest.mark.parametrize("fault", [None, "too_hard", "gaming"])
def test_students_who_fail_for_want_of_the_skill_are_not_blamed_on_the_tutor(fault):
    log = simulate_workspace(Design(students=600, max_problems=10, fault=fault)).log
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


def test_one_guessable_kc_is_found_among_many_sound_ones_in_a_portfolio():
    details = diagnose(fitted(guessable([0.2, 0.67, 0.2, 0.2], students=150)))
    details["tests"] = details["tests"].with_columns(tests=1000)
    assert select_findings(details).filter(kind="degenerate_fit")["kc"].to_list() == ["k1"]


def test_a_guess_that_is_high_throughout_a_workspace_singles_out_no_kc():
    workspace = fitted(guessable([0.67] * 4, students=1500))
    assert (workspace.bkt.params["guess"] > 0.5).all()
    assert "degenerate_fit" not in diagnose(workspace)["candidates"]["kind"]


def crediting(**where):
    """A log in which each further KC is credited on the attempts that its condition picks."""
    names = [pl.when(condition).then(pl.lit(name)) for name, condition in where.items()]
    log = planted_log(Style(students=100))
    log = log.with_columns(kcs=pl.concat_list("kcs", *names).list.drop_nulls())
    return findings_of(log).filter(kind="double_credit").select("kc", "related_kc").rows()


def test_double_credit_needs_more_overlap_than_being_common_gives():
    order = pl.col("order")
    assert not crediting(always=order >= 0, mostly=order % 10 > 0, often=order % 7 > 0)
    assert not crediting(rare=order < 4, also_rare=order < 4)
    assert crediting(wide=order % 2 == 0, twin=(order % 2 == 0) & (order % 20 > 0)) == [
        ("wide", "twin")
    ]
    assert len(crediting(always=order >= 0, also_always=order >= 0)) == 1


def test_many_hints_without_durations_are_not_called_gaming():
    details = diagnose(fitted(planted_log(Style(students=100), "gaming", 1).drop("seconds")))
    assert "gaming" not in details["candidates"]["kind"]
    assert "Counts of hints" in details["not_assessed"].filter(check="gaming")["reason"].item()


def test_a_bare_log_says_what_it_cannot_support():
    details = diagnose(fitted(planted_log(Style(columns="bare"), "too_easy")))
    assert set(details["not_assessed"]["check"]) == {"merged_kc", "gaming", "gap"}
    assert "too_easy" in select_findings(details)["kind"]


def test_no_order_across_kcs_is_invented():
    log = planted_log(Style(columns="bare"), "duplicate_kc").with_columns(ordered_by_kc=True)
    details = diagnose(fitted(log))
    assert {"duplicate_kc", "predictable_step"} <= set(details["not_assessed"]["check"])
    assert "duplicate_kc" not in details["candidates"]["kind"]


def test_tables_are_repeatable_fit_their_schemas_and_name_no_student():
    log = simulate_workspace(Design(students=3000, fault="gaming")).log
    workspace = fitted(log)
    details = diagnose(workspace)
    shuffled = diagnose(fitted(log.sample(fraction=1, shuffle=True, seed=1)))
    for name, table in details.items():
        assert table.schema == DETAILS[name]
        assert table.equals(shuffled[name])
        assert "simulated-" not in table.write_csv()
    assert select_findings(details).schema == FINDINGS
    reseeded = diagnose(replace(workspace, settings=replace(workspace.settings, seed=1)))
    assert reseeded["curves"].equals(details["curves"])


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
    "zero durations": lambda log: log.with_columns(seconds=0.0),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ODD_LOGS)
def test_odd_logs_give_tables_without_nan(name):
    details = diagnose(fitted(ODD_LOGS[name](planted_log(Style(students=80)))))
    for table in (*details.values(), select_findings(details)):
        assert not {"nan", "inf"} & set(table.write_csv().lower().replace(",", " ").split())


def test_the_known_fault_of_dataset_76_is_found(real_log):
    from beadtrace.logs import read

    log = read(real_log("ds76_step.txt.gz"), kc_model="Original").with_columns(
        workspace=pl.lit("a")
    )
    merged = findings_of(log).filter(kind="merged_kc")
    assert "ALT:COMPOSE-BY-ADDITION" in merged["kc"]


def test_shared_steps_are_inferred_where_each_kcs_answers_are_listed_apart():
    log = planted_log(Style(columns="bare"), "double_credit").explode("kcs")
    log = log.with_columns(pl.concat_list("kcs"), ordered_by_kc=True)
    twins = findings_of(log).filter(kind="double_credit")
    assert twins.select("kc", "related_kc", "severity").rows() == [("k0", "twin", "high")]
