"""Trials with a roster, an outcome and covariates. The made-up trials here are simulated."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from scipy.optimize import linprog

import beadtrace as bt


def made_up_trial(arms=("Control", "Treatment"), workspaces="ab", size=120, gain=0.0, seed=0):
    """A log and a roster. Each workspace has its own students, of whom a tenth never begin."""
    rng, count = np.random.default_rng(seed), size * len(workspaces)
    ability, arm = rng.normal(size=count), rng.integers(len(arms), size=count)
    roster = pl.DataFrame(
        {
            "student": [f"simulated-{number}" for number in range(count)],
            "workspace": np.repeat(list(workspaces), size),
            "arm": np.array(arms)[arm],
            "class": rng.integers(8, size=count),
            "prior": ability + rng.normal(0, 0.5, count),
            "school": rng.choice(["north", "south", "west"], count),
            "exam": 50 + 10 * (ability + gain * (arm > 0) + rng.normal(0, 0.5, count)),
        }
    )
    began = roster.with_columns(ability=ability).filter(rng.random(count) > 0.1)
    log = began.join(pl.DataFrame({"order": range(6)}), how="cross")
    return log.select(
        "student",
        "workspace",
        "order",
        problem=pl.format("p{}", "order"),
        kc=pl.lit("k"),
        correct=pl.col("ability") + rng.logistic(size=log.height) > 0,
        status=pl.lit("mastered"),
    ), roster


LOG, ROSTER = made_up_trial(gain=0.5)


def compared(log=LOG, roster=ROSTER, **options):
    return bt.compare(log, roster=roster, gap=False, **options)


def row(table, measure, workspace="a", **others):
    (found,) = table.filter(measure=measure, workspace=workspace, **others).to_dicts()
    return found


def by_statsmodels(formula, students, arm="Treatment"):
    """The effect and its HC2 standard error."""
    frame = pd.DataFrame(students.with_columns(treated=1 * (pl.col("arm") == arm)).to_dicts())
    fit = smf.ols(formula, frame).fit(cov_type="HC2")
    return pytest.approx((fit.params["treated"], fit.bse["treated"]))


def test_everyone_assigned_counts_and_those_who_never_began_quit():
    table = compared()
    control = ROSTER.filter(workspace="a", arm="Control")
    absent = control.join(LOG, "student", "anti").height
    assert absent > 0
    for measure in ("quit_rate", "no_practice"):
        found = row(table, measure)
        assert (found["before_students"], found["before"]) == (len(control), absent / len(control))
    errors = row(table, "error_rate")
    assert errors["before_assigned"] - errors["before_students"] == absent


def test_the_adjusted_effect_equals_statsmodels_and_the_means_stay_raw():
    table = compared(outcome="Exam", covariate=["prior", "school"])
    students, found = ROSTER.filter(workspace="a"), row(table, "exam")
    expected = by_statsmodels("exam ~ treated + prior + school", students)
    assert (found["difference"], found["se"]) == expected
    assert found["before"] == pytest.approx(students.filter(arm="Control")["exam"].mean())
    assert (found["kind"], found["verdict"]) == ("primary", "higher")
    assert row(table, "exam", "(all)")["se"] < found["se"]


def test_a_student_without_a_covariate_stays_in_and_one_without_an_outcome_is_attrition():
    number = pl.int_range(pl.len())
    lost = (pl.col("arm") == "Treatment") & (number % 2 == 0)
    roster = ROSTER.with_columns(pl.when(number % 7 > 0).then("prior"), pl.when(~lost).then("exam"))
    table = compared(roster=roster, outcome="exam", covariate="prior")
    students = roster.filter(workspace="a").drop_nulls("exam")
    filled = students.with_columns(pl.col("prior").fill_null(0), gap=pl.col("prior").is_null())
    found = row(table, "exam")
    assert (found["difference"], found["se"]) == by_statsmodels(
        "exam ~ treated + prior + gap", filled
    )
    assert row(table, "no_exam")["verdict"] == "higher"


def test_balance_is_the_standardised_difference():
    roster = ROSTER.with_columns(pl.col("prior") + (pl.col("arm") == "Treatment"))
    found = row(compared(roster=roster, covariate="prior"), "prior")
    old, new = (roster.filter(workspace="a", arm=arm)["prior"] for arm in ("Control", "Treatment"))
    variance = ((len(old) - 1) * old.var() + (len(new) - 1) * new.var()) / (len(old) + len(new) - 2)
    assert found["effect_size"] == pytest.approx((new.mean() - old.mean()) / variance**0.5)
    assert (found["kind"], found["verdict"]) == ("balance", "higher")


def test_each_of_three_arms_meets_the_control_and_pays_for_the_other():
    log, roster = made_up_trial(("hints", "control", "video"), "a", 300)
    table = compared(log, roster, outcome="exam", covariate="prior").filter(measure="exam")
    assert table["before_arm", "after_arm"].rows() == [("control", "hints"), ("control", "video")]
    for found in table.to_dicts():
        pair = roster.filter(pl.col("arm").is_in(["control", found["after_arm"]]))
        expected = by_statsmodels("exam ~ treated + prior", pair, found["after_arm"])
        assert (found["difference"], found["se"]) == expected
    assert table["q_value"].min() > table["p_value"].min()


@pytest.mark.parametrize(
    ("labels", "control", "arms"),
    [
        (["Control 1", "Control 2", "Treatment 1", "Not Assigned"], None, ["Control", "Treatment"]),
        (["Control 1", "Control 2", "Video"], "Control 2", ["Control 2", "Control 1", "Video"]),
        (
            ["Control", "Treatment 1", "Treatment 2"],
            None,
            ["Control", "Treatment 1", "Treatment 2"],
        ),
        (["Arm 1", "Arm 2", ""], None, ["Arm 1", "Arm 2"]),
        (["control", "Control ", "adaptive"], None, ["control", "adaptive"]),
        (["0", "1"], None, ["0", "1"]),
    ],
)
def test_labels_are_read_as_arms(labels, control, arms):
    table = compared(*made_up_trial(labels, "a"), control=control)
    assert [table["before_arm"][0], *table["after_arm"].unique(maintain_order=True)] == arms


def retyped(label):
    """The roster, with one treated student's arm typed as `label`."""
    first = pl.col("arm").is_first_distinct() & (pl.col("arm") == "Treatment")
    return ROSTER.with_columns(arm=pl.when(first).then(pl.lit(label)).otherwise("arm"))


@pytest.mark.parametrize("label", ["TREATMENT", "treatment", " Treatment\xa0", "Treat ment"])
def test_an_arm_in_other_case_or_with_a_stray_space_gives_the_clean_result(label):
    assert compared(roster=retyped(label)).drop("note").equals(compared().drop("note"))


def test_a_misspelt_arm_of_one_student_is_refused_however_many_their_workspaces():
    roster = retyped("Treatmnet")
    roster = pl.concat([roster, roster.with_columns(pl.col("workspace") + "2")])
    with pytest.raises(bt.InputError, match=r"one student is in 'Treatmnet'.*mean 'Treatment'"):
        compared(roster=roster)


@pytest.mark.parametrize("losing", ["Control", "Treatment"])
def test_lees_bounds_are_the_extremes_over_every_choice_of_students_to_trim(losing):
    lost = (
        np.random.default_rng(0).random(len(ROSTER))
        < 0.1 + 0.2 * (ROSTER["arm"] == losing).to_numpy()
    )
    roster = ROSTER.with_columns(pl.when(~pl.Series(lost)).then("exam"))
    table, sizes, bounds = compared(roster=roster, outcome="exam", covariate="prior"), [], []
    for name in "ab":
        arms = [roster.filter(workspace=name, arm=arm)["exam"] for arm in ("Control", "Treatment")]
        share = min(arm.count() / len(arm) for arm in arms)

        def extreme(arm, sign, share=share):
            marks, kept = arm.drop_nulls().to_numpy(), share * len(arm)
            chosen = linprog(sign * marks, A_eq=[[1] * len(marks)], b_eq=[kept], bounds=(0, 1))
            return chosen.x @ marks / kept

        bounds.append([extreme(arms[1], sign) - extreme(arms[0], -sign) for sign in (1, -1)])
        sizes.append(1 / sum(1 / arm.count() for arm in arms))
    found = table.filter(measure="exam")["lee_low", "lee_high"].to_numpy()
    assert found[:2] == pytest.approx(np.array(bounds))
    assert found[2] == pytest.approx(np.average(bounds, axis=0, weights=sizes), abs=0.2)
    assert row(table, "attempts_to_mastery")["lee_low"] is None


def test_classes_count_where_they_were_assigned_whole_or_are_named():
    by_class = pl.when(pl.col("class") < 4).then(pl.lit("Control")).otherwise(pl.lit("Treatment"))
    roster = ROSTER.with_columns(arm=by_class, exam=pl.col("exam") + 30 * (pl.col("class") % 5))
    ignored = row(compared(roster=roster.drop("class"), outcome="exam"), "exam")
    counted = row(compared(roster=roster, outcome="exam"), "exam")
    assert counted["se"] > 3 * ignored["se"]
    in_log = LOG.join(roster.select("student", pl.col("class").cast(str)), "student")
    assert (
        row(compared(in_log, roster.drop("class"), outcome="exam"), "exam")["se"]
        > 3 * ignored["se"]
    )
    assert "count together" in row(compared(classes="class"), "error_rate")["note"]
    assert "one by one" in row(compared(), "error_rate")["note"]


def test_a_roster_without_workspaces_has_one_outcome_a_student():
    log = pl.concat([LOG, LOG.with_columns(workspace=pl.lit("c"))])
    table = compared(log, ROSTER.drop("workspace"), outcome="exam", covariate="prior")
    (found,) = table.filter(measure="exam").to_dicts()
    assert (found["workspace"], found["before_assigned"] + found["after_assigned"]) == (
        "(all)",
        240,
    )
    assert (found["difference"], found["se"]) == by_statsmodels("exam ~ treated + prior", ROSTER)
    assert table.filter(measure="error_rate")["workspace"].to_list() == ["a", "b", "c", "(all)"]


def test_tests_in_the_log_are_the_outcome_and_the_covariate_and_not_practice():
    order = pl.col("order")
    role = order.replace_strict({0: "pretest", 4: "posttest", 5: "posttest"}, default="practice")
    half_marks = pl.when("correct").then(1).when(order == 5).then(0.5).otherwise(0)
    log = LOG.with_columns(role=role, score=half_marks)
    table = compared(log, outcome="posttest", covariate="pretest")
    scores = log.filter(workspace="a").pivot(
        "role", index="student", values="score", aggregate_function="mean"
    )
    found = row(table, "posttest")
    expected = by_statsmodels("posttest ~ treated + pretest", scores.join(ROSTER, "student"))
    assert (found["difference"], found["se"]) == expected
    assert row(table, "attempts_to_mastery")["before"] == 3


def test_steps_that_one_arm_met_do_not_count_as_errors():
    treated = LOG.join(ROSTER.filter(arm="Treatment"), "student", "semi").filter(order=0)
    stray = LOG.join(ROSTER.filter(arm="Control").head(1), "student", "semi").filter(order=0)
    extra = pl.concat([treated, stray]).with_columns(order=9, problem=pl.lit("x"), correct=False)
    log = pl.concat([LOG, extra], how="vertical_relaxed")
    before, after = (compared(each).filter(measure="error_rate") for each in (LOG, log))
    assert stray.height == 1
    assert "steps of its own" in after["note"][0] and "steps of its own" not in before["note"][0]
    assert after["difference"].to_list() == pytest.approx(before["difference"].to_list())


def test_arms_with_no_step_in_common_get_no_error_rate():
    log = LOG.join(ROSTER["student", "arm"], "student")
    log = log.with_columns(problem=pl.col("arm") + pl.col("problem"))
    found = row(compared(log), "error_rate")
    assert found["difference"] is None and "steps of its own" in found["note"]


def test_a_roster_saved_by_a_spreadsheet_gives_the_same_table(tmp_path):
    roster = ROSTER.with_columns(finished=pl.col("exam") > 40)
    saved = roster.with_columns(pl.col("finished").replace_strict({True: "Yes", False: "no"}))
    saved = saved.rename({"student": "Student ID", "arm": "Condition", "prior": "Prior"})
    text = pl.concat([saved, saved.head(2)]).write_csv(separator=";", decimal_comma=True)
    (path := tmp_path / "roster.csv").write_text(f"Spring trial\n\n{text}\n", encoding="utf-8-sig")
    options = {"outcome": "exam", "covariate": "prior"}
    table, expected = (compared(roster=each, **options) for each in (path, roster))
    assert table["difference"].to_list() == pytest.approx(expected["difference"].to_list())
    assert "finished" in table["measure"] and "quit_rate" not in table["measure"]


@pytest.mark.parametrize(
    ("roster", "options", "message"),
    [
        (ROSTER.drop("arm"), {}, "no column named 'arm'"),
        (ROSTER, {"outcome": "mark"}, "mark.*'exam'"),
        (ROSTER, {"outcome": "posttest"}, "posttest.*'exam'"),
        (ROSTER, {"outcome": "school"}, "row .*'school'.*number"),
        (ROSTER, {"outcome": "exam", "covariate": "exam"}, "covariate='exam'"),
        (ROSTER, {"covariate": "error_rate"}, "covariate='error_rate'"),
        (ROSTER, {"classes": "room"}, "'room'"),
        (ROSTER, {"control": "Placebo"}, "'Placebo'"),
        (ROSTER.with_columns(pl.col("student") + "x"), {}, "nobody in it is in the log"),
        (pl.concat([ROSTER, ROSTER.head(1).with_columns(arm=pl.lit("x"))]), {}, "earlier row"),
        (ROSTER.with_columns(pl.col("workspace").replace("b", None)), {}, "'workspace'.*Fill"),
        (ROSTER.with_columns(finished=pl.lit("nearly")), {}, "'nearly'"),
    ],
)
def test_a_roster_that_cannot_answer_is_refused(roster, options, message):
    with pytest.raises(bt.InputError, match=message):
        compared(roster=roster, **options)


def test_a_covariate_that_names_each_student_is_refused():
    log, roster = made_up_trial(size=600)
    with pytest.raises(bt.InputError, match="over 1,000 categories"):
        compared(log, roster.with_columns(name="student"), covariate="name")


def test_a_roster_works_where_two_of_its_arms_have_no_answers():
    log, roster = made_up_trial(("control", "paper", "tutor"), "a")
    log = log.join(roster.filter(arm="tutor"), "student", "semi")
    assert compared(log, roster, outcome="exam").filter(measure="exam")["se"].count() == 2


@pytest.fixture(scope="module")
def experiments(real_log):
    path = real_log("experiments_roster.csv.gz")
    options = {"outcome": "posttest_correct", "covariate": "prior_correct"}
    roster = pl.read_csv(path, infer_schema_length=None)
    return compared(real_log("experiments.csv.gz"), path, **options), roster


def test_the_real_experiments_counts_and_completion(experiments):
    finished = experiments[0].filter(pl.col("workspace") != "(all)", measure="finished")
    columns = (
        "before_students",
        pl.col("before").round(3),
        "after_students",
        pl.col("after").round(3),
    )
    assert finished.select("workspace", *columns).rows() == [
        ("PSA98J7", 1242, 0.722, 1248, 0.729),
        ("PSARZX2", 197, 0.975, 215, 0.967),
        ("PSATZEJ", 1058, 0.940, 1061, 0.946),
        ("PSAU4JD", 275, 0.964, 279, 0.971),
    ]


def test_the_real_experiments_prompts_pass_for_no_effect(experiments):
    assert set(experiments[0]["verdict"].drop_nulls()) == {"no clear difference"}


def test_the_real_experiments_effects_equal_statsmodels(experiments):
    table, roster = experiments
    prior = pl.col("prior_correct")
    roster = roster.filter(pl.col("arm") != "Not Assigned").with_columns(
        prior.fill_null(0), gap=prior.is_null(), arm=pl.col("arm").str.head(-2)
    )
    rows = table.filter(pl.col("measure").is_in(["finished", "posttest_correct"]))
    rows = rows.filter(pl.col("workspace") != "(all)").to_dicts()
    assert len(rows) == 5
    for found in rows:
        students = roster.filter(workspace=found["workspace"]).drop_nulls(found["measure"])
        expected = by_statsmodels(f"{found['measure']} ~ treated + prior_correct + gap", students)
        assert (found["difference"], found["se"]) == expected


def test_the_arms_are_in_the_likeliest_column_or_the_one_named():
    roster = ROSTER.rename({"arm": "treatment"}).with_columns(group=pl.col("class") % 2)
    assert compared(roster=roster).equals(compared())
    assert compared(roster=roster, arm="treatment").equals(compared())
    assert compared(roster=roster, arm="group")["after_arm"].unique().to_list() == ["1"]


def test_a_rosters_posttest_is_the_outcome_unless_another_is_named():
    found = row(compared(roster=ROSTER.rename({"exam": "posttest"})), "posttest")
    assert found["kind"] == "primary"
    assert found["difference"] == row(compared(outcome="exam"), "exam")["difference"]


def test_the_error_rate_counts_partial_credit():
    arms = LOG.join(ROSTER["student", "arm"], "student").drop("status", strict=False)
    marks = pl.when(pl.col("arm") == "Control").then(0.4).otherwise(0.9)
    found = row(compared(arms.with_columns(correct=marks).drop("arm")), "error_rate")
    assert (found["before"], found["after"]) == pytest.approx((0.6, 0.1))


def test_a_covariate_of_a_few_numbers_and_a_word_is_categories():
    grade = pl.col("school").replace({"north": "K", "south": "1", "west": "2"})
    tables = (
        compared(roster=roster, outcome="exam", covariate="school")
        for roster in (ROSTER, ROSTER.with_columns(grade))
    )
    by_name, by_grade = (row(table, "exam")["difference"] for table in tables)
    assert by_grade == pytest.approx(by_name)


@pytest.mark.parametrize("option", ["factors", "extras"])
def test_keeping_another_column_does_not_lose_the_arms(tmp_path, option):
    LOG.join(ROSTER.select("student", "school", group="arm"), "student").write_csv(
        path := tmp_path / "log.csv"
    )
    for name, arm in (("group", "group"), ("arm", None)):
        pl.read_csv(path).rename({"group": name}).write_csv(renamed := tmp_path / "renamed.csv")
        plain = compared(renamed, None, arm=arm)
        assert compared(renamed, None, arm=arm, **{option: ["school"]}).equals(plain)
