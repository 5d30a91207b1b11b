from collections import Counter
from itertools import accumulate, pairwise, product

import pytest

from beadtrace import InputError
from beadtrace.soroban import (
    SUM_SKILLS,
    Budget,
    dictation,
    flash_anzan,
    generate,
    kyu_test,
    skills_for,
    speakable,
    spoken,
    steps_for,
)

ALL = list(SUM_SKILLS)


@pytest.mark.parametrize("index", range(34))
def test_each_skill_can_be_targeted_with_only_the_skills_before_it(index):
    unlocked = ALL[: index + 1]
    problems = [generate(unlocked, [ALL[index]], seed=seed) for seed in range(20)]
    for problem in problems:
        assert ALL[index] in problem.skills <= set(unlocked)
        assert 3 <= len(problem.terms) <= 6
        assert all(0 < abs(term) < 100 for term in problem.terms)
        assert all(a != -b for a, b in pairwise(problem.terms))
    assert len({problem.terms for problem in problems}) >= 18


@pytest.mark.parametrize("unlocked", [ALL[:2] + ALL[4:5] + ALL[6:15], ALL[:1] + ALL[3::3]])
def test_a_request_fails_exactly_when_brute_force_finds_no_problem(unlocked):
    possible = [
        used
        for terms in product([*range(-9, 0), *range(1, 10)], repeat=3)
        if min(accumulate(terms)) >= 0 and all(a != -b for a, b in pairwise(terms))
        if (used := skills_for(terms)) <= set(unlocked)
    ]
    for targets in pairwise(unlocked):
        if any(set(targets) <= used for used in possible):
            assert set(targets) <= generate(unlocked, targets, terms=3, digits=1).skills
        else:
            with pytest.raises(InputError, match="No problem"):
                generate(unlocked, targets, terms=3, digits=1)


@pytest.mark.parametrize(
    ("skills", "targets", "options", "message"),
    [
        (ALL[:1] + ALL[4:5], ALL[4:5], {}, "Unlock basic.heavenBead too"),
        (ALL, ALL[-1:], {"terms": 2}, "One of 3 terms does"),
        (ALL[3:], [], {}, "basic addition"),
        (ALL[:3], ALL[5:6], {}, "not among the unlocked"),
        (ALL, [], {"digits": 9}, "1 to 8 digits"),
    ],
)
def test_an_impossible_request_is_explained(skills, targets, options, message):
    with pytest.raises(InputError, match=message):
        generate(skills, targets, **options)


def test_the_budget_limits_other_skills_but_never_shuts_out_the_target():
    target, budget = "tenComplements.9=10-1", Budget(dict.fromkeys(ALL, 4.0), most=7)
    for seed in range(20):
        steps = steps_for(generate(ALL, [target], budget=budget, seed=seed).terms)
        assert any(target in step.skills for step in steps)
        for term in {step.term for step in steps}:
            used = {skill for step in steps if step.term == term for skill in step.skills}
            assert budget.cost(used - {target}) <= 7
    assert ALL[-2] in generate(ALL, ALL[-2:-1], budget=budget).skills


@pytest.mark.parametrize("drill", [flash_anzan(), dictation(), kyu_test(10), kyu_test(4)])
def test_drills_have_their_stated_shape(drill):
    problems = drill.generate(ALL[:23], seed=1)
    assert len(problems) == drill.problems
    for problem in problems:
        assert len(problem.terms) == drill.terms
        assert max(len(str(abs(term))) for term in problem.terms) == drill.digits
        assert problem.skills <= set(ALL[:23])


@pytest.mark.parametrize("drill", [flash_anzan(), kyu_test(10), kyu_test(1), dictation(15, 8)])
@pytest.mark.parametrize("unlocked", [1, 2])
def test_a_drill_that_the_open_skills_cannot_fill_is_not_offered(drill, unlocked):
    assert not drill.fits(ALL[:unlocked])
    with pytest.raises(InputError, match="needs"):
        drill.generate(ALL[:unlocked])


@pytest.mark.parametrize("unlocked", [1, 2, 3, 4, 6, 14, 23, 34])
def test_every_drill_on_offer_is_whole_and_has_no_winning_guess(unlocked):
    drills = [flash_anzan(), flash_anzan(2, 2), dictation(), *map(kyu_test, range(1, 11))]
    offered = [drill for drill in drills if drill.fits(ALL[:unlocked])]
    assert offered and (offered == drills) == (unlocked == 34)
    for drill in offered:
        problems = drill.generate(ALL[:unlocked], seed=unlocked)
        assert {len(problem.terms) for problem in problems} == {drill.terms}
        assert max(Counter(problem.answer for problem in problems).values()) <= 2


def test_a_graded_test_needs_the_pass_mark():
    assert [kyu_test(10).passed(points) for points in (6, 7)] == [False, True]


def test_dictation_names_each_sign():
    assert spoken([12, -3, 4]) == ["12", "minus 3", "plus 4"]
    assert speakable("-4 = -5 + 1 on the ten-thousands rod") == (
        "minus 4 is minus 5 plus 1 on the ten-thousands rod"
    )
