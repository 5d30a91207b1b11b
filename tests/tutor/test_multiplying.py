"""Products, quotients and exams in the learner model and the planner, on simulated children."""

from statistics import fmean

import pytest

from beadtrace.soroban import (
    SKILLS,
    SUM_SKILLS,
    Problem,
    Product,
    Quotient,
    Sum,
    generate,
    kyu_exam,
)
from beadtrace.tutor import POLICIES, Curriculum, History, Result, Tutor, probes
from benchmarks.tutor_products import WEAKNESSES, Child, forecast, practise, search

ALL, CARRY = tuple(SKILLS), "tenComplements.6=10-4"


def test_a_tutor_sets_only_sums_unless_it_is_given_other_skills():
    assert {type(problem.terms) for problem in Tutor().plan([], 40)} == {Sum}


def test_a_wrong_product_shares_its_blame_until_the_answer_tells_more():
    def blame(given):
        return Tutor(ALL).explain([Result(Product((89, 7)), False, given=given)])[0].blame

    assert all(blame(None)[skill] > 0.1 for skill in ("timesTables.7", "multiplication.rod", CARRY))
    assert sum(blame(None).values()) == pytest.approx(1)
    assert blame(63 + 56) == {"multiplication.rod": 1}
    assert blame(623 - 7) == {"timesTables.7": 1}


def test_a_complement_that_fails_only_in_products_is_told_apart_and_practised_there():
    history, tutor = History(), Tutor(ALL)
    for seed in range(12):
        history.append(Result(generate(SUM_SKILLS, [CARRY], seed=seed).terms, True))
        for targets in ([CARRY, "multiplication.rod"], ["multiplication.rod"]):
            problem = generate(ALL, targets, seed=seed, digits=3)
            history.append(Result(problem.terms, CARRY not in problem.skills))
    known = tutor.mastery(history)
    assert [skill for skill in ALL if known[skill].weak] == [CARRY]
    assert known[CARRY].in_products
    assert tutor.predict(history, (6, 6)) > 0.8 > 0.3 > tutor.predict(history, Product((89, 7)))
    for problem in tutor.worksheet(history, 8):
        assert CARRY in problem.skills and not isinstance(problem.terms, Sum)


def test_a_complement_that_fails_in_sums_is_expected_to_fail_in_products():
    sums = (generate(SUM_SKILLS, [CARRY] * (n % 2), terms=2, seed=n) for n in range(40))
    history, tutor = [Result(p.terms, CARRY not in p.skills) for p in sums], Tutor(ALL)
    assert tutor.predict(history, Product((89, 7))) < 0.3 * tutor.predict(history, Product((82, 7)))


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_mixes_the_three_operations_within_the_open_skills(policy):
    skills = kyu_exam(8).skills
    problems = Tutor(skills, policy).plan([], 120)
    assert {type(problem.terms) for problem in problems} == {Sum, Product, Quotient}
    assert all(problem.skills <= set(skills) for problem in problems)


@pytest.mark.parametrize("terms", ["5 x 0", "0 / 5", "999999999999 x 999999999999"])
def test_a_session_can_follow_a_product_that_is_nothing_or_huge(terms):
    assert len(Tutor(ALL).plan([Result(terms, True, seconds=3)], 6)) == 6


def test_old_sums_keep_coming_while_a_table_is_new():
    curriculum, child = Curriculum(ALL.index("timesTables.7") + 1), Child(dict.fromkeys(ALL, 1), 0)
    tutor = Tutor(curriculum.skills, newest=curriculum.newest)
    problems = [Problem(result.terms) for result in practise(child, tutor, History(), 20)]
    assert sum(curriculum.newest in problem.skills for problem in problems) >= 7
    kinds = [type(problem.terms) for problem in problems]
    assert all(Sum in kinds[first : first + 6] for first in range(15))


def test_multiplication_opens_after_the_last_sum_is_mastered():
    curriculum, history = Curriculum(len(SUM_SKILLS)), History()
    tutor = Tutor(curriculum.skills, newest=curriculum.newest)
    assert curriculum.advanced(tutor.mastery(history)) == curriculum
    list(practise(Child(dict.fromkeys(ALL, 1), 0), tutor, history, 40))
    assert curriculum.advanced(tutor.mastery(history)).newest == "timesTables.2"


def test_a_trial_probes_products_for_children_who_have_reached_them():
    assert {type(problem.terms) for problem in probes(ALL[:45])} == {Product, Quotient}


@pytest.mark.parametrize("support", [0, 2])
def test_a_child_who_cannot_divide_alone_is_not_stuck_on_the_subtraction_inside(support):
    history = []
    for _ in range(30):
        history += [Result((1, 2), True), Result((2, 2), True)]
        history.append(Result(Quotient((64, 2)), support > 0, support=support))
    known = Tutor(ALL[:46]).mastery(history)
    assert known["basic.directSubtraction"].attempts == known["timesTables.2"].attempts == 30
    assert [skill for skill in known if known[skill].stuck] == ["division.rod"]


def sat(right, seconds, papers=3):
    exam = kyu_exam(8)
    problems = (problem for seed in range(papers) for problem in exam.generate(seed=seed + 50))
    return Tutor(exam.skills).readiness([Result(p.terms, right(p), seconds) for p in problems], 8)


def test_the_forecast_says_what_stands_in_the_way():
    ready = sat(lambda problem: True, 20)
    assert ready.low > 0.95 and not (ready.too_slow or ready.costly or ready.locked)
    assert ready.minutes == pytest.approx(10, rel=0.1)
    slow = sat(lambda problem: True, 240)
    assert slow.too_slow and slow.high < 0.05
    no_division = sat(lambda problem: "division.rod" not in problem.skills, None)
    assert next(iter(no_division.costly)) == "division.rod" and no_division.minutes is None
    assert 130 < no_division.points < 150  # Without quotients, 150 is a perfect score.
    beginner = Tutor(ALL[:8]).readiness([], 8)
    assert beginner.chance < 0.01 and beginner.locked == kyu_exam(8).skills[8:]


@pytest.mark.parametrize("seed", range(3))
def test_a_child_whose_every_skill_fails_now_and_then_is_not_flattered(seed):
    exam, child = kyu_exam(8), Child(dict.fromkeys(ALL, 0.88), seed)
    tutor, history = Tutor(exam.skills, seed=seed), History()
    list(practise(child, tutor, history, 300))
    paper = exam.generate()
    points = sum(child.chance(problem) * exam.points(problem.terms) for problem in paper)
    assert tutor.readiness(history, 8).points < points + 20


@pytest.mark.parametrize(("fixed", "per_load"), [(0, 2.0), (3, 1.0), (20, 0.2)])
def test_the_time_for_a_paper_is_forecast_from_much_shorter_problems(fixed, per_load):
    exam = kyu_exam(7)
    problems = [problem for seed in range(4) for problem in Tutor(ALL, seed=seed).plan([], 60)]
    history = [Result(p.terms, True, fixed + per_load * p.load) for p in problems]
    seconds = sum(fixed + per_load * problem.load for problem in exam.generate())
    assert 60 * Tutor(ALL).readiness(history, 7).minutes == pytest.approx(seconds, rel=0.1)


@pytest.mark.slow
def test_a_hidden_weakness_is_named_within_60_problems():
    runs = [search(kind, seed) for kind in WEAKNESSES for seed in range(10)]
    assert fmean(weak in named for weak, named, _ in runs) >= 0.85
    assert fmean(right for *_, right in runs) >= 0.75


@pytest.mark.slow
def test_the_forecast_is_near_the_share_that_pass():
    runs = [forecast(seed, problems=200, sittings=40) for seed in range(14)]
    assert fmean(abs(ready.chance - share) for ready, share in runs) <= 0.1
