"""The planner's estimator."""

from datetime import UTC, datetime, timedelta
from math import prod

import numpy as np
import pytest

from beadtrace.soroban import SKILLS, SUM_SKILLS, Product, Technique, check_technique, generate
from beadtrace.tutor import Result, Tutor, growth, joint
from beadtrace.tutor.factors import IN_HEAD, N_FACTORS
from beadtrace.tutor.history import History
from beadtrace.tutor.priors import PriorTables
from benchmarks.tutor_pupils import held_out_scores, read_groups

ALL = list(SUM_SKILLS)
DIRECT, FIVE, TEN = ALL[0], "fiveComplements.4=5-1", "tenComplements.9=10-1"


def transition_matrix():
    stay, one, two, leap = growth.TRANSITIONS
    moves = np.diag(stay) + np.diag(one[:-1], 1) + np.diag(two[:-2], 2)
    return moves + np.outer(leap, growth.LANDING)


def tables_of(pace, start):
    each = (N_FACTORS, 1, 1)
    return PriorTables(np.ones((1, 1)), np.tile(pace, each), np.tile(start, each))


def without_ability(rows):
    rows["judged"] &= rows["skills"]
    return rows


def exact_and_found(history):
    """Mean levels of DIRECT and FIVE, by filtering their full joint table and by `replay`."""
    pace, start = np.full(growth.N_PACES, 1 / growth.N_PACES), growth.ANYWHERE
    tables = tables_of(pace, start)
    prior, level = np.outer(pace, start).ravel(), np.tile(growth.LEVELS, growth.N_PACES)
    table, moves = np.outer(prior, prior), transition_matrix()
    for result in history:
        both = result.terms == (3, 4)
        table = moves.T @ table @ moves if both else moves.T @ table
        right = 0.02 + 0.97 * (np.outer(level, level) if both else level[:, None])
        table = table * (right if result.correct else 1 - right)
        table /= table.sum()
    found = joint.replay(without_ability(History(history).rows), tables).mean[[0, ALL.index(FIVE)]]
    return [table.sum(axis=1) @ level, table.sum(axis=0) @ level], found


def test_every_state_moves_somewhere():
    assert growth.TRANSITIONS.min() >= 0
    np.testing.assert_allclose(transition_matrix().sum(axis=1), 1)


@pytest.mark.parametrize("length", [30, joint.WINDOW + 40])
def test_one_skill_alone_is_filtered_exactly(length):
    outcomes = np.random.default_rng(0).random(length) < 0.6
    exact, found = exact_and_found([Result((1, 2), right) for right in outcomes])
    np.testing.assert_allclose(found, exact, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_two_skills_come_close_to_their_exact_joint_posterior(seed):
    rng = np.random.default_rng(seed)
    history = [
        Result((3, 4), rng.random() < 0.35)
        if rng.random() < 0.6
        else Result((1, 2), rng.random() < 0.8)
        for _ in range(40)
    ]
    exact, found = exact_and_found(history)
    np.testing.assert_allclose(found, exact, atol=0.04)


def test_ability_alone_is_filtered_exactly_at_each_load():
    rng, pace = np.random.default_rng(0), np.full(growth.N_PACES, 1 / growth.N_PACES)
    history = [
        Result((11,) * rng.integers(2, 9), rng.random() < 0.6, mental=True) for _ in range(30)
    ]
    state, level = np.outer(pace, growth.ANYWHERE).ravel(), np.tile(growth.LEVELS, growth.N_PACES)
    for result in history:  # No sum of up to eight 11s carries, so each term has a load of 4.
        right = 0.02 + 0.97 * level ** ((4 * len(result.terms) - 6) / 19)
        state = state @ transition_matrix() * (right if result.correct else 1 - right)
    rows = History(history).rows
    rows["judged"] &= ~rows["skills"]
    belief = joint.replay(rows, tables_of(pace, growth.ANYWHERE))
    assert belief.keeps_track(IN_HEAD, 44) == pytest.approx(
        state @ level**2 / state.sum(), abs=1e-4
    )


def test_misses_on_long_sums_in_the_head_blame_neither_the_skills_nor_work_on_the_beads():
    short, long = (26, 17), (26, 17, 38, 45, 99, 64, 72, 58)
    history = [Result(terms, terms == short, mental=True) for terms in (short, long)] * 10
    tutor = Tutor(ALL)
    history += [Result(long, True)] * 10
    assert tutor.predict(history, long, mental=True) < 0.35 < 0.8 < tutor.predict(history, long)
    assert tutor.predict(history, short, mental=True) > 0.7
    assert not any(known.weak for known in tutor.mastery(history).values())


def test_the_start_suits_a_beginner_and_an_expert():
    assert Tutor(ALL).predict([], (26, 17, 38)) > 0.6
    assert Tutor(ALL[:18]).predict([], (26, 17, 38)) < 0.4
    missed = [Result(terms, False) for terms in ((3, 4), (2, 3), (1, 9), (1, 2))]
    assert Tutor(ALL).predict(missed, (26, 17, 38)) < 0.2


def test_an_error_that_chance_often_leaves_is_weaker_evidence():
    # A lost carry leaves an error of 10, and the complement of 6 the wrong way round one of 8.
    ten, terms = "tenComplements.6=10-4", (3, 4, 2, 6)
    common, rare = (Tutor(ALL[:20]).mastery([Result(terms, False, given=g)] * 2) for g in (5, 23))
    assert rare[ten].p_correct < common[ten].p_correct
    assert rare[FIVE].p_correct > common[FIVE].p_correct


def test_a_wrong_number_set_in_one_gesture_counts_as_a_miss():
    jumped = Result((3, 4), False, technique=check_technique((3, 4), [9]))
    assert jumped.technique.bypass == "set_directly"
    assert Tutor(ALL).mastery([jumped] * 5) == Tutor(ALL).mastery([Result((3, 4), False)] * 5)


def test_later_successes_move_the_blame_for_earlier_misses():
    misses = [Result((3, 4, 9), False)] * 6
    mastery = Tutor(ALL).mastery(misses + [Result((3, 4), True)] * 6)
    assert mastery[FIVE].p_correct > 0.8
    assert mastery[TEN].p_correct < 0.3


def test_the_typed_answer_points_to_the_skill():
    for given, culprit, other in ((6, TEN, FIVE), (11, FIVE, TEN)):
        history = [Result((3, 4, 9), False, given=given)] * 4
        mastery = Tutor(ALL).mastery(history)
        assert mastery[culprit].p_correct < 0.35 < mastery[other].p_correct
        assert Tutor(ALL).explain(history)[0].blame == {culprit: 1}


def test_a_right_answer_by_counting_blames_the_skill_that_was_dodged():
    counted = check_technique((3, 4), [3, 4, 9, 5, 6, 7])
    mastery = Tutor(ALL).mastery([Result((3, 4), True, technique=counted)] * 10)
    assert (mastery[DIRECT].zone, mastery[FIVE].zone) == ("automated", "struggling")


@pytest.mark.parametrize("how", [{"help": 3}, {"technique": Technique(bypass="set_directly")}])
def test_copied_answers_never_add_up_to_mastery(how):
    copied = Tutor(ALL).mastery([Result((3, 4), True, **how)] * 200)[FIVE]
    assert (copied.mastered, copied.zone) == (False, "learning")
    assert Tutor(ALL).mastery([Result((3, 4), True)] * 12)[FIVE].mastered


@pytest.mark.parametrize("mental", [True, False])
def test_held_out_real_pupils_are_predicted_nearly_as_well_as_by_a_regression(mental, real_log):
    groups = read_groups(real_log("abacus_children.csv.gz"), mental)
    assert len(groups) == 3
    for scores in map(held_out_scores, groups.values()):
        assert scores.log_loss < min(
            scores.regression + (0.01 if mental else 0.02), scores.constant
        )
        assert abs(scores.expected - scores.right) < 0.03


def test_a_growing_history_gives_the_estimates_of_a_new_one():
    rng, start = np.random.default_rng(0), datetime(2026, 1, 1, tzinfo=UTC)
    problems = [(1, 2), (3, 4), (6, 9), Product((47, 6))]
    minutes = [*range(joint.WINDOW + 30), 3, 500]  # The last but one arrives late.
    results = [
        Result(problems[rng.integers(4)], rng.random() < 0.7, time=start + timedelta(minutes=n))
        for n in minutes
    ]
    tutor, growing = Tutor(SKILLS), History(results[: joint.WINDOW])
    for count in range(joint.WINDOW + 1, len(results) + 1):
        growing.append(results[count - 1])
        assert tutor.predict(growing, (3, 4)) == tutor.predict(results[:count], (3, 4))


@pytest.mark.parametrize("seed", range(3))
def test_estimates_past_the_window_agree_with_those_from_the_whole_history(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    levels = dict(zip(ALL, [0.97] * 6 + list(rng.uniform(0.3, 1, len(ALL) - 6)), strict=True))
    problems = [generate(ALL, terms=(2, 4), seed=n) for n in range(joint.WINDOW + 64)]
    history = [Result(p.terms, rng.random() < prod(map(levels.get, p.skills))) for p in problems]
    windowed = Tutor(ALL).mastery(history)
    monkeypatch.setattr(joint, "WINDOW", len(history))
    whole = Tutor(ALL).mastery(history)
    assert np.mean([abs(windowed[s].p_correct - whole[s].p_correct) for s in ALL]) < 0.05
