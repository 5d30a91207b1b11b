"""Features of a student's earlier attempts at a KC, and quick screening tests that use them.

A *surprise* is a residual: the outcome (1 or 0) minus its chance given step difficulty and ability.
"""

import numpy as np
from scipy import sparse

from beadtrace.auditing.edits.limits import FIRST_SCREENED
from beadtrace.auditing.evidence.answers import Answers
from beadtrace.compiled import kernel
from beadtrace.models.histories import Bools, Floats, Ints

FAST = 0.6  # How much of a surprise is left after one more opportunity, in each of two sums.
SLOW = 0.93
# Counts stop here, or the one student who makes a thousand attempts would be extrapolated to.
_LOG_COUNTS = np.log1p(np.arange(64))
WORTH_TESTING = 4.0  # In nats of rough gain. A part that falls as far below zero is dropped.


def history(student: Ints, surprise: Floats) -> Floats:
    """Compute four features of the student's earlier attempts, for each attempt at one KC.

    The attempts must be sorted by student. Returns (4, attempts): a fast- and a slow-decaying sum
    of the earlier residuals, the log of one more than their count, and whether there are none.
    """
    features = np.empty((4, len(student)))
    _trace(student, surprise, features)
    return features


def rough_split_gains(answers: Answers, rows: Ints, parts: Bools, sign: int = 1) -> Floats:
    """Quickly estimate the log-likelihood gained by splitting off each candidate part of a KC.

    The estimate is half a score statistic, in sample, so it only chooses what to test. Most
    parts plainly lose on the first few students, and are dropped with that loss as their figure.

    parts: (candidates, rows).
    sign: -1 gives the gain of joining each part to the rest.

    Returns an array with one gain for each candidate, in nats.
    """
    gains, attempts = np.zeros(len(parts)), FIRST_SCREENED
    while (kept := gains > -WORTH_TESTING).any():
        gains[kept] = sign * _scores(answers, rows[:attempts], parts[kept, :attempts])
        if attempts >= len(rows):
            break
        attempts *= 4
    return gains


def transfer_scores(answers: Answers, kcs: list[Ints]) -> Floats:
    """Return a matrix of z scores for the correlation of a student's residuals on each pair of KCs.

    A high score suggests that two KCs are one skill. `kcs` has each KC's attempts. Residuals are
    summed within stretches of a student's history.
    """
    rows = np.concatenate(kcs)
    place = rows - answers.histories.student_starts[answers.student[rows]]
    stretch = rows - place % len(_LOG_COUNTS)
    kc = np.repeat(np.arange(len(kcs)), list(map(len, kcs)))
    sums = sparse.csr_array((answers.surprise[rows], (kc, stretch)), (len(kcs), len(answers)))
    products, squares = ((each @ each.T).toarray() for each in (sums, sums * sums))
    return np.asarray(products / np.sqrt(squares + 1) * (1 - np.eye(len(kcs))))


def _scores(answers: Answers, rows: Ints, parts: Bools) -> Floats:
    """Approximate the log-likelihood gained by giving each candidate part of a KC its own history.

    It is half the rise in the score statistic of the `history` features. `parts` is a mask of
    (candidates, rows).
    """
    terms = np.array([answers.surprise[rows], answers.variance[rows]])
    inside = parts @ terms.T
    totals = np.stack([terms.sum(axis=1) - inside, inside], axis=1)
    shifts = totals[..., 0] / (totals[..., 1] + 1)  # Each side gets its own intercept.
    sums, states = np.zeros((len(parts), 3, 5, 6)), np.zeros((3, 3))
    student, parts = answers.student[rows], np.ascontiguousarray(parts)
    _add_up(student, terms, parts, shifts, states, sums)
    information, score = sums[..., :5], sums[..., 5:]
    information += information.swapaxes(2, 3) * (1 - np.eye(5)) + 4 * np.eye(5)
    statistics = (score * np.linalg.solve(information, score)).sum(axis=(2, 3))
    return np.asarray(statistics @ [1, 1, -1] / 2)


@kernel
def _trace(student: Ints, surprise: Floats, features: Floats) -> None:
    """Fill `features` with two fading sums of each student's earlier residuals, and their count.

    The count is given twice: as log(1 + count), and as whether it is zero.
    """
    fast, slow, count = 0.0, 0.0, 0
    for row in range(len(student)):
        if student[row] != student[row - 1]:
            fast, slow, count = 0.0, 0.0, 0
        features[0, row], features[1, row] = fast, slow
        features[2, row], features[3, row] = _LOG_COUNTS[count], count == 0
        fast, slow = FAST * fast + surprise[row], SLOW * slow + surprise[row]
        count += count + 1 < len(_LOG_COUNTS)


@kernel
def _add_up(
    student: Ints, terms: Floats, parts: Bools, shifts: Floats, states: Floats, sums: Floats
) -> None:
    """Add into `sums` the Fisher information and score of the `history` features, for each split.

    That is done three times: for the rest of the KC (side 0), the candidate part (1) and the whole
    KC (2). `states` is room for each side's two fading sums of residuals and its count of attempts.
    """
    for number in range(len(parts)):
        for row in range(parts.shape[1]):
            if row == 0 or student[row] != student[row - 1]:
                for i in range(3):
                    states[0, i] = states[1, i] = states[2, i] = 0.0
            own, variance = np.intp(parts[number, row]), terms[1, row]
            surprise = terms[0, row] - shifts[number, own] * variance
            for side in range(own, 3, 2 - own):
                fast, slow, count = states[side, 0], states[side, 1], np.intp(states[side, 2])
                features = 1.0, fast, slow, _LOG_COUNTS[count], 1.0 * (count == 0)
                for i in range(5):
                    for j in range(i, 5):
                        sums[number, side, i, j] += variance * features[i] * features[j]
                    sums[number, side, i, 5] += surprise * features[i]
                states[side, 0], states[side, 1] = FAST * fast + surprise, SLOW * slow + surprise
                states[side, 2] += count + 1 < len(_LOG_COUNTS)
