import numpy as np
import pytest
from scipy.special import expit

from beadtrace.auditing.edits.curve import curve_scores
from beadtrace.models.base import log_probabilities
from beadtrace.models.logistic.solver import solve


def answers(seed, slope, students=40):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 12, students)
    student = np.repeat(np.arange(students, dtype=np.int32), lengths)
    practice = np.concatenate([np.arange(length) for length in lengths])
    offset = rng.normal(size=students)[student]
    correct = rng.random(len(student)) < expit(offset + slope * practice)
    return correct, student, offset, np.column_stack([np.ones(len(student)), practice])


def scores_by_the_solver(correct, offset, design, trained):
    bounded = np.array([False, True])
    fit = solve(
        design[trained],
        correct[trained],
        np.full(2, 0.01),
        offset=offset[trained],
        nonnegative=bounded,
    )
    return log_probabilities(correct, expit(design @ fit.weights + offset))


@pytest.mark.parametrize("slope", [-0.3, 0, 0.3, 50])
def test_the_curve_is_the_general_solvers(slope):
    correct, student, offset, design = answers(0, slope)
    expected = scores_by_the_solver(correct, offset, design, student >= 0)
    assert curve_scores(correct, student, offset, held_out=False) == pytest.approx(
        expected, abs=5e-3
    )


@pytest.mark.parametrize("slope", [-0.3, 0.3])
def test_held_out_scores_are_those_of_refitting_without_each_student(slope):
    correct, student, offset, design = answers(1, slope)
    refitted = sum(
        scores_by_the_solver(correct, offset, design, student != one)[student == one].sum()
        for one in np.unique(student)
    )
    fitted, held_out = (
        curve_scores(correct, student, offset, held_out=flag).sum() for flag in (False, True)
    )
    assert held_out - fitted == pytest.approx(refitted - fitted, rel=0.05)
