"""The planner's estimator."""

import numpy as np
import pytest

from beadtrace.soroban import SKILLS, Technique, check_technique
from beadtrace.tutor import Result, Tutor, growth, joint
from beadtrace.tutor.history import History
from beadtrace.tutor.priors import PriorTables

ALL = list(SKILLS)
DIRECT, FIVE, TEN = ALL[0], "fiveComplements.4=5-1", "tenComplements.9=10-1"


def transition_matrix():
    stay, one, two, leap = growth.MOVES
    moves = np.diag(stay) + np.diag(one[:-1], 1) + np.diag(two[:-2], 2)
    return moves + np.outer(leap, growth.LANDING)


def exact_and_found(history):
    """Mean levels of DIRECT and FIVE, by filtering their full joint table and by `replay`."""
    pace, start = np.full(growth.N_PACES, 1 / growth.N_PACES), growth.ANYWHERE
    tables = PriorTables(np.ones((1, 1)), np.tile(pace, (34, 1, 1)), np.tile(start, (34, 1, 1)))
    prior, level = np.outer(pace, start).ravel(), np.tile(growth.LEVELS, growth.N_PACES)
    table, moves = np.outer(prior, prior), transition_matrix()
    for result in history:
        both = result.terms == (3, 4)
        table = moves.T @ table @ moves if both else moves.T @ table
        right = 0.02 + 0.97 * (np.outer(level, level) if both else level[:, None])
        table = table * (right if result.correct else 1 - right)
        table /= table.sum()
    found = joint.replay(History(history).rows, tables).mean[[0, ALL.index(FIVE)]]
    return [table.sum(axis=1) @ level, table.sum(axis=0) @ level], found


def test_every_state_moves_somewhere():
    assert growth.MOVES.min() >= 0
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
