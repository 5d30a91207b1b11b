"""Support that fades, the success rate, and problems that cannot be guessed."""

from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from scipy import integrate, stats

from beadtrace.soroban import SUM_SKILLS
from beadtrace.tutor import POLICIES, History, Result, Tutor, engagement, probes, support
from beadtrace.tutor.simulation.experiments import TWELVE_SKILLS
from beadtrace.tutor.simulation.learners import SUPPORT_EFFECTS, make_learner, make_uneven_learner

ALL = list(SUM_SKILLS)
FIVE = "fiveComplements.4=5-1"


def practise(tutor, learner, count, shows_support=True):
    """As a caller that records support only as help."""
    history, problems = History(), []
    for _ in range(count):
        problems.append(problem := tutor.next_problem(history))
        result = learner.answer(problem.terms, support=problem.support * shows_support)
        history.append(Result(result.terms, result.correct, help=result.help))
        assert not engagement(history).leaning_on_help
    return history, problems


def test_a_new_move_is_shown_cued_hinted_then_done_alone_and_one_rod_comes_first():
    tutor, history, problems = Tutor(ALL[:1]), History(), []
    for _ in range(20):
        problems.append(problem := tutor.next_problem(history))
        history.append(Result(problem.terms, True, help=problem.support))
    assert [problem.support for problem in problems[:3]] == [3, 2, 1]
    assert {problem.support for problem in problems[6:]} == {0}
    assert [problem.rods for problem in problems[:8]] == [1] * 7 + [2]


def test_support_falls_with_each_right_answer_and_rises_only_after_a_miss():
    tutor, levels = Tutor(ALL[:1]), []
    history = History([Result((1, 2), False, skipped=True)] * 3)  # The warm-up.
    for correct in [True] * 4 + [False] * 2 + [True] * 14:
        problem = tutor.next_problem(history)
        history.append(Result(problem.terms, correct, support=problem.support))
        levels.append(problem.support)
    assert levels[:5] == [3, 2, 1, 0, 0] and levels[6] > 0
    assert levels[6:] == sorted(levels[6:], reverse=True) and levels[-1] == 0


@pytest.mark.parametrize(
    ("move", "is_assigned"), [(FIVE, True), ("timesTables.7", True), ("timesTables.7", False)]
)
def test_a_move_from_the_teacher_is_shown_first_and_help_returns_after_a_miss(move, is_assigned):
    tutor = Tutor([*ALL[:12], move], assigned=[move] * is_assigned, newest=ALL[11])
    history, levels = History([Result((1, 2), True)] * 10), []
    while len(levels) < 4:
        problem = tutor.next_problem(history)
        levels += [problem.support] * (move in problem.skills)
        correct = move not in problem.skills or problem.support >= 2
        history.append(Result(problem.terms, correct, support=problem.support))
        assert len(history) < 100
    assert levels[:3] == [3, 2, 1] and levels[3] >= 2


def test_support_fades_as_the_skill_grows_and_ends_in_mastery():
    thirds = []
    for seed in range(4):  # One child's lucky answers can end their support early.
        tutor, learner = Tutor(ALL[:7]), make_learner(weak=[FIVE], profile="fast", seed=seed)
        history, problems = practise(tutor, learner, 200)
        levels = [problem.support for problem in problems if FIVE in problem.skills]
        thirds.append([part.mean() for part in np.array_split(levels, 3)])
        assert tutor.mastery(history)[FIVE].mastered
    early, middle, late = np.mean(thirds, axis=0)
    assert early > 1.5 and early > middle > late and late < 0.3


@pytest.mark.parametrize("effect", ["helps greatly", "careless child", "helps little"])
def test_three_answers_in_four_are_right_however_much_support_helps(effect):
    learner = make_learner(weak=[FIVE], profile="slow", effect=SUPPORT_EFFECTS[effect])
    correct = practise(Tutor(ALL[:7]), learner, 120)[0].rows["correct"]
    assert correct.mean() >= 0.75 and learner.practice[FIVE] >= 10
    assert max(len(list(run)) for right, run in groupby(correct) if not right) <= 4


@pytest.mark.parametrize("seed", [18, 31, 34])
def test_three_answers_in_four_are_right_when_even_the_easiest_skills_are_stuck(seed):
    learner = make_uneven_learner(TWELVE_SKILLS, "all unchanging", "average", seed)
    tutor, history = Tutor(TWELVE_SKILLS, seed=seed), History()
    for _ in range(200):
        problem = tutor.next_problem(history)
        history.append(learner.answer(problem.terms, support=problem.support))
    assert history.rows["correct"].mean() >= 0.75


@pytest.mark.parametrize("max_support", [0, 3])
def test_a_caller_that_shows_no_support_still_gets_the_success_rate(max_support):
    tutor, learner = Tutor(ALL[:7], max_support=max_support), make_learner(weak=[FIVE])
    history, problems = practise(tutor, learner, 120, shows_support=False)
    assert history.rows["correct"].mean() >= 0.75
    assert max(problem.support for problem in problems) == max_support


def test_more_help_is_weaker_evidence_and_mastery_needs_unaided_answers():
    def after(count, level):
        return Tutor(ALL[:7]).mastery([Result((3, 4), True, support=level)] * count)[FIVE]

    levels = [after(4, level).p_correct for level in range(4)]
    assert levels == sorted(levels, reverse=True)
    assert [after(60, level).mastered for level in range(4)] == [True, False, False, False]


def test_a_child_who_always_asks_is_flagged_on_the_newest_move_though_later_ones_are_open():
    tutor, history = Tutor(ALL[:20], newest=FIVE), History()
    for _ in range(60):
        problem = tutor.next_problem(history)
        history.append(Result(problem.terms, True, help=3, support=problem.support))
    assert tutor.mastery(history)[FIVE].stuck


def test_only_help_that_was_asked_for_is_leaning():
    assert not engagement([Result((3, 4), True, support=3)] * 6).leaning_on_help
    assert engagement([Result((3, 4), True, help=3, support=1)] * 6).leaning_on_help


def test_the_effect_of_help_is_its_posterior_mean():
    rng = np.random.default_rng(0)
    all_work = rng.random(40) / 2
    right = rng.random(40) < 0.7 + 0.29 * all_work
    rows = History(Result((3, 4), each, help=2) for each in right).rows

    def density(floor):
        chance = floor + (0.99 - floor) * all_work
        return stats.beta.pdf(floor, 2.5, 2.5) * np.where(right, chance, 1 - chance).prod()

    mass, moment = (integrate.quad(lambda f, n=n: f**n * density(f), 0, 1)[0] for n in (0, 1))
    assert support.floors_from(rows, all_work)[2] == pytest.approx(moment / mass, abs=0.002)


def commonest(problems):
    return max(Counter(problem.answer for problem in problems).values()) / len(problems)


@pytest.mark.parametrize("unlocked", range(1, 35))
def test_no_one_answer_is_right_for_more_than_three_problems_in_ten(unlocked):
    skills = ALL[:unlocked]
    sheets = [Tutor(skills).worksheet([]), probes(skills)]
    sheets += [Tutor(skills, policy).plan([], size) for policy in POLICIES for size in (10, 20)]
    assert max(map(commonest, sheets)) <= 0.3


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("guess", [4, 44])
def test_always_typing_the_same_answer_gets_a_beginner_nowhere(policy, guess):
    tutor, history, problems = Tutor(ALL[:1], policy), History(), []
    for _ in range(60):
        problems.append(problem := tutor.next_problem(history))
        history.append(Result(problem.terms, problem.answer == guess, help=problem.support))
    assert all(commonest(problems[start : start + 20]) <= 0.3 for start in (0, 20, 40))
    assert not tutor.mastery(history)[ALL[0]].mastered


def test_skills_with_too_few_answers_earn_no_mastery():
    history = [Result((5, 50), True)] * 30
    assert not Tutor(ALL[1:2]).mastery(history)[ALL[1]].mastered
    assert Tutor(ALL[:2]).mastery(history)[ALL[1]].mastered
