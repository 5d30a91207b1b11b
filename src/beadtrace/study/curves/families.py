"""The families of learning curves, and their maximum-likelihood fit.

In every family a student starts a KC at some accuracy and ends at a ceiling, unless they knew it
all along. Only the path between the two differs. Students differ in ability and in speed, and
the likelihood sums over both, so a family gains nothing by imitating those differences. It is
the likelihood of each answer given the earlier ones, so stopping at mastery does not bias it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from beadtrace.compiled import allocating_kernel
from beadtrace.models.histories import Bools, Floats, Ints
from beadtrace.study.curves.sequences import PracticeSequences


class Remaining(NamedTuple):
    """How much of a student's learning is still to come at each opportunity, from 1 down to 0.

    It also holds that share's derivatives by the log of the rate and by the steepness.
    """

    remaining: Floats
    by_log_rate: Floats
    by_steepness: Floats | float = 0.0


def _hill(practice: Floats, rate: Floats, steepness: float) -> Remaining:
    """Return the share of learning still to come on a Hill curve: 1 / (1 + (r (n + 1))^s).

    n is the number of earlier opportunities, r the rate and s the steepness. The result is a
    `Remaining`, which also holds the share's derivatives.
    """
    exposure = np.log(rate * (practice + 1))
    remaining = 1 / (1 + np.exp(steepness * exposure))
    slope = remaining * (remaining - 1)
    return Remaining(remaining, slope * steepness, slope * exposure)


def _power(practice: Floats, rate: Floats, steepness: float) -> Remaining:
    """Return the `Remaining` share of learning after n opportunities at rate r: (n + 1)^-r."""
    return _exponential(np.log1p(practice), rate, steepness)


def _exponential(practice: Floats, rate: Floats, steepness: float) -> Remaining:
    """Return the `Remaining` share of learning after n opportunities at rate r: e^(-rn)."""
    decay = -rate * practice
    remaining = np.exp(decay)
    return Remaining(remaining, remaining * decay)


def _flat(practice: Floats, rate: Floats, steepness: float) -> Remaining:
    """Return a `Remaining` share of learning that is always 1, for a student who never improves."""
    return Remaining(np.ones_like(rate), np.zeros_like(rate))


class Family(NamedTuple):
    """A shape of learning curve. `path` takes the earlier opportunities, rate and steepness."""

    path: Callable[[Floats, Floats, float], Remaining]
    first_rate: float  # The rate from which the fit starts.
    sudden: bool = False  # Whether the path is the chance of one jump, not a gradual climb.


FLAT = Family(_flat, 1.0)
FAMILIES = {
    "hill": Family(_hill, 0.12),
    "power": Family(_power, 0.4),
    "exponential": Family(_exponential, 0.12),
    "all-or-none": Family(_exponential, 0.12, sudden=True),
}

# Sixteen kinds of student: four Gauss-Hermite nodes of ability by four of speed.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(4)
_ABILITY, _SPEED = np.repeat(_NODES, 4), np.tile(_NODES, 4)
_SHARES = np.outer(_WEIGHTS, _WEIGHTS).ravel() / _WEIGHTS.sum() ** 2

_LEAST_CHANCE = 0.002  # Neither a right nor a wrong answer is ever less likely than this.
# The standard deviations of the normal priors on how KCs differ in start, rate and prior knowledge.
_KC_SPREAD = np.array([[1.5], [1.0], [2.0]])
# The parameters that all KCs share, each with its starting value and bounds. A Hill curve with a
# steepness under 1.5 is hardly S-shaped, and could not be told from a power law.
_SHARED = {
    "start_by_ability": (0.4, -3, 3),
    "rate_by_ability": (0.2, -2, 2),
    "prior_by_ability": (0.4, -4, 4),
    "rate_by_speed": (0.3, -2, 2),
    "ceiling": (2.5, -2, 8),
    "ceiling_by_ability": (0.3, -3, 3),
    "steepness": (2.0, 1.5, 5),
}


def log_likelihoods(
    family: Family, parameters: Floats, sequences: PracticeSequences, chosen: Ints
) -> tuple[Floats, Floats]:
    """Compute how likely some students' answers are under one family of learning curves.

    parameters: `_SHARED`, then each KC's start (logit), rate (log) and prior knowledge (logit).
    chosen: the numbers of the sequences to use. A sequence is one student's answers on one KC.

    Returns each one's log-likelihood, and the gradient of their sum. Below, `by_x` is the
    derivative with respect to x.
    """
    shared, own = np.split(parameters, [len(_SHARED)])
    rate_by_speed, ceiling_level, ceiling_by_ability, steepness = shared[3:]
    levels = own.reshape(3, -1, 1) + shared[:3, None, None] * _ABILITY  # (3, kcs, kinds)
    start, prior = expit(levels[0])[sequences.cell_kc], expit(levels[2])[sequences.cell_kc]
    rate = np.exp(levels[1] + rate_by_speed * _SPEED)[sequences.cell_kc]
    ceiling = expit(ceiling_level + ceiling_by_ability * _ABILITY)
    path = family.path(sequences.cell_practice[:, None].astype(float), rate, steepness)
    waiting, climbing = (path.remaining, 1.0) if family.sudden else (1.0, path.remaining)

    tables = np.empty((3, *start.shape))
    tables[0] = (1 - prior) * waiting
    tables[1] = ceiling + (start - ceiling) * climbing
    tables[2] = ceiling
    tables[1:] = _LEAST_CHANCE + (1 - 2 * _LEAST_CHANCE) * tables[1:]
    by_table = np.zeros_like(tables)
    values = sequence_likelihoods(
        sequences.correct, sequences.cell, sequences.starts, chosen, tables, _SHARES, by_table
    )

    by_table[1:] *= 1 - 2 * _LEAST_CHANCE
    by_learner, by_learner_right, by_finished_right = by_table
    by_path = by_learner * (1 - prior) if family.sudden else by_learner_right * (start - ceiling)
    by_cell = (
        by_learner_right * climbing * start * (1 - start),
        by_path * path.by_log_rate,
        by_learner * waiting * prior * (prior - 1),
    )
    first_cells = np.searchsorted(sequences.cell_kc, np.arange(sequences.kcs))
    by_level = np.stack([np.add.reduceat(table, first_cells) for table in by_cell])
    by_ceiling = (by_finished_right + by_learner_right * (1 - climbing)).sum(axis=0)
    by_ceiling *= ceiling * (1 - ceiling)
    by_kind = by_level.sum(axis=1)
    by_shared = [
        *(by_kind @ _ABILITY),
        by_kind[1] @ _SPEED,
        by_ceiling.sum(),
        by_ceiling @ _ABILITY,
        (by_path * path.by_steepness).sum(),
    ]
    return values, np.concatenate([by_shared, by_level.sum(axis=2).ravel()])


def typical_curve(family: Family, parameters: Floats, opportunities: int) -> Floats:
    """Give the accuracy at each opportunity of an average student who is new to a median KC."""
    shared, own = np.split(parameters, [len(_SHARED)])
    start, rate, _ = np.median(own.reshape(3, -1), axis=1)
    ceiling, _, steepness = shared[4:]
    practice = np.arange(opportunities, dtype=float)
    remaining = family.path(practice, np.full(opportunities, np.exp(rate)), steepness).remaining
    climbing = remaining > 0.5 if family.sudden else remaining
    return np.asarray(expit(ceiling) + (expit(start) - expit(ceiling)) * climbing)


def fit(family: Family, sequences: PracticeSequences, chosen: Ints) -> Floats:
    """Fit a family of learning curves to the chosen sequences of answers, by penalised likelihood.

    Each KC's parameters are shrunk towards the mean. Returns the parameters in the order that
    `log_likelihoods` takes.
    """
    kcs = sequences.kcs
    own = [(-0.5, -7, 7), (np.log(family.first_rate), -8, 2), (-2.0, -9, 5)]
    first, least, most = np.vstack([list(_SHARED.values()), np.repeat(own, kcs, axis=0)]).T
    # Scaling each parameter by its rough standard error lets one step size suit them all.
    seen = np.bincount(sequences.kc[chosen], minlength=kcs)
    information = np.concatenate([np.full(len(_SHARED), len(chosen)), seen, seen, seen / 5])
    unit = 1 / np.sqrt(1 + information / 2)

    def cost(scaled: Floats) -> tuple[float, Floats]:
        parameters = scaled * unit
        values, gradient = log_likelihoods(family, parameters, sequences, chosen)
        levels = parameters[len(_SHARED) :].reshape(3, kcs)
        deviations = (levels - levels.mean(axis=1, keepdims=True)) / _KC_SPREAD
        gradient[len(_SHARED) :] -= (deviations / _KC_SPREAD).ravel()
        return (deviations**2).sum() / 2 - values.sum(), -gradient * unit

    bounds = np.column_stack([least / unit, most / unit])
    limits = {"ftol": 1e-6, "gtol": 0.03, "maxiter": 150, "maxcor": 20}
    found = minimize(cost, first / unit, jac=True, method="L-BFGS-B", bounds=bounds, options=limits)
    return np.asarray(found.x * unit)


@partial(allocating_kernel, fastmath={"contract", "reassoc"})
def sequence_likelihoods(
    correct: Bools,
    cell: Ints,
    starts: Ints,
    chosen: Ints,
    tables: Floats,
    shares: Floats,
    gradient: Floats,
) -> Floats:
    """Return the log-likelihood of each chosen sequence, summed over the kinds of student.

    A student is either still learning a KC or has finished learning it for good.

    correct, cell, starts: as in `PracticeSequences`. chosen: the numbers of some sequences.
    tables: (3, cells, kinds). It holds the chance of still learning, the chance of a right answer
        while learning, and the chance of a right answer once finished.
    shares: (kinds,), each kind's share of the students.
    gradient: shaped like `tables`. The derivative of the results' sum is added to it.
    """
    kinds = len(shares)
    learner, learner_right, finished_right = tables[0], tables[1], tables[2]
    longest = (starts[1:] - starts[:-1]).max()
    # Row i of each holds the chance of the first i answers: given that the student is still
    # learning, and jointly with their having finished by the last of those answers.
    if_learner, and_finished = np.ones((longest + 1, kinds)), np.zeros((longest + 1, kinds))
    back_learner, back_finished = np.empty(kinds), np.empty(kinds)
    results = np.empty(len(chosen))

    for number, s in enumerate(chosen):
        first, length = starts[s], starts[s + 1] - starts[s]
        for i in range(length):
            here, before = cell[first + i], cell[first + max(i - 1, 0)]
            base, sign = (0.0, 1.0) if correct[first + i] else (1.0, -1.0)
            for k in range(kinds):
                finishing = (learner[before, k] if i else 1.0) - learner[here, k]
                finished = and_finished[i, k] + finishing * if_learner[i, k]
                and_finished[i + 1, k] = finished * (base + sign * finished_right[here, k])
                if_learner[i + 1, k] = if_learner[i, k] * (base + sign * learner_right[here, k])

        last, total = cell[first + length - 1], 0.0
        for k in range(kinds):
            still_learning = learner[last, k] * if_learner[length, k]
            total += shares[k] * (and_finished[length, k] + still_learning)
        results[number] = np.log(total)

        for k in range(kinds):
            back_finished[k] = shares[k] / total
            back_learner[k] = back_finished[k] * learner[last, k]
            gradient[0, last, k] += back_finished[k] * if_learner[length, k]
        for i in range(length - 1, -1, -1):
            here, before = cell[first + i], cell[first + max(i - 1, 0)]
            base, sign = (0.0, 1.0) if correct[first + i] else (1.0, -1.0)
            for k in range(kinds):
                finishing = (learner[before, k] if i else 1.0) - learner[here, k]
                finished = and_finished[i, k] + finishing * if_learner[i, k]
                gradient[2, here, k] += sign * back_finished[k] * finished
                gradient[1, here, k] += sign * back_learner[k] * if_learner[i, k]
                back_finished[k] *= base + sign * finished_right[here, k]
                back_learner[k] *= base + sign * learner_right[here, k]
                back_learner[k] += back_finished[k] * finishing
                gradient[0, here, k] -= back_finished[k] * if_learner[i, k]
            if i:
                for k in range(kinds):
                    gradient[0, before, k] += back_finished[k] * if_learner[i, k]
    return results
