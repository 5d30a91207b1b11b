"""The two-parameter item response model, fitted by marginal likelihood.

    logit P(right) = intercept + discrimination * ability + learning * practice

Ability is standard normal, so the typical discrimination is the spread of ability in logits. Each
item's three parameters are normal about its group's, and each group's about the whole's, so an item
with few answers takes its group's values and a wide standard error.

Ability is integrated out by expectation propagation (Minka, 2001). That gives, for every answer,
the student's ability as their other answers show it. The parameters then take a Fisher scoring step
on the likelihood of the answers given those abilities, and the two steps alternate.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from beadtrace.compiled import kernel
from beadtrace.models.histories import Floats, Ints
from beadtrace.models.logistic.ability import FLATTENING, adjusted, flattening

INTERCEPT, DISCRIMINATION, LEARNING = range(3)
"""The rows of every array of parameters."""

_MOST_ROUNDS = 200
_DAMPING = 0.7
_LONGEST_STEP = 1.5
_LEAST_SPREAD = 0.1  # Of ability. At zero the answers could not tell its sign.
_CENTRE, _CENTRE_SPREAD = np.array([[0.0], [1.0], [0.0]]), np.array([10.0, 1.0, 1.0])
_MOST_RELATIVE_SLOPE, _UNLIMITED = 1.2, (-math.inf, math.inf)
_PRIOR_MEMBERS = 2.0  # The starting spreads count as this many items or groups.


class Spreads(NamedTuple):
    """The prior standard deviations of (intercept, discrimination, learning) at each level.

    A zero means that the parameter does not vary at that level.
    """

    items: tuple[float, float, float]  # About their group.
    groups: tuple[float, float, float] = (0.0, 0.0, 0.0)  # About the whole.
    estimated: tuple[bool, bool, bool] = (True, True, True)  # Which are only starting values.


class Level(NamedTuple):
    """The posterior of each item's, or each group's, intercept, discrimination and learning rate.

    A group is a set of items, such as a KC's. Each array is (3, items or groups) unless it says.
    """

    mean: Floats
    covariance: Floats  # (3, 3, members).
    # The gradient and information of a member's answers about the level above it.
    score: Floats
    information: Floats
    variances: Floats  # (3, 1): of the members about the level above.

    @property
    def se(self) -> Floats:
        return np.asarray(np.sqrt(np.einsum("iin->in", self.covariance)))

    def own_deviation(self, row: int) -> tuple[Floats, Floats]:
        """Return two arrays: each item's parameter minus its group's, and its standard error.

        The estimate uses the item's own answers, without shrinkage. For groups, it is the distance
        from the overall value. row: `INTERCEPT`, `DISCRIMINATION` or `LEARNING`.
        """
        variance = 1 / self.information[row].clip(np.finfo(float).eps)
        return self.score[row] * variance, np.sqrt((variance - self.variances[row]).clip(0))


class ItemResponseFit(NamedTuple):
    """The fitted parameters at each level of the hierarchy, and the students' abilities."""

    items: Level
    groups: Level
    centre: Floats  # (3,): the parameters of a typical item.
    ability: Floats  # Per student.
    rest_ability: Floats  # Per answer: the student's ability by their other answers alone.
    rest_variance: Floats
    converged: bool


def chance_of_right(
    intercept: Floats | float, discrimination: Floats | float, mean: Floats, variance: Floats
) -> Floats:
    """Return the chance of a right answer, averaged over a normal belief about ability."""
    return np.asarray(expit(adjusted(intercept, discrimination, mean, variance)))


def fit_item_response(
    student: Ints,
    item: Ints,
    score: Floats,
    spreads: Spreads,
    *,
    group: Ints | None = None,
    practice: Floats | None = None,
    robust: bool = False,
    tolerance: float = 0.01,
) -> ItemResponseFit:
    """Fit the hierarchical two-parameter item response model, and return an `ItemResponseFit`.

    The fit is by marginal likelihood, with ability integrated out by expectation propagation.
    student, item: (answers,) numbers from 0. score: (answers,) from 0 for wrong to 1 for right.
    group: (items,) each item's group, such as its KC. practice: (answers,) what `learning`
    multiplies. robust: whether to limit how much an item says of ability, to between nothing and a
    little more than a typical item. Faulty items, or those of one skill, then cannot define it.
    tolerance: the fit stops when no parameter moves by this many standard errors.
    """
    student, item = student.astype(np.intp), item.astype(np.intp)
    score, attempts = np.array(score, np.float64), np.bincount(item)
    group = np.zeros(len(attempts), np.intp) if group is None else group
    practice = np.zeros(len(item)) if practice is None else np.array(practice, np.float64)
    starting = np.square([spreads.items, spreads.groups])
    variances = starting.copy()

    parameters = np.repeat(_CENTRE, len(attempts), axis=1)
    overall = (score.sum() + 1) / (len(score) + 2)
    parameters[INTERCEPT] = logit((np.bincount(item, score) + 4 * overall) / (attempts + 4))
    # Beliefs are held as precision and precision times mean, in which evidence adds up.
    beliefs, evidence = np.zeros((2, student.max() + 1)), np.zeros((2, len(item)))
    beliefs[0] = 1
    rest = np.empty((2, len(item)))

    def sweep() -> Floats:
        sums = np.zeros((len(attempts), 3, 4))
        answers = student, item, score, practice
        most = _MOST_RELATIVE_SLOPE * parameters[DISCRIMINATION].mean()
        limits = (0.0, float(most)) if robust else _UNLIMITED
        _propagate(*answers, parameters, limits, beliefs, evidence, rest, sums)
        return np.ascontiguousarray(sums.transpose(1, 2, 0))

    sweep()
    converged, last_step, damping = False, np.zeros_like(parameters), 1.0
    for _ in range(_MOST_ROUNDS):
        system = sweep()
        system[:, 3] += np.einsum("ijn,jn->in", system[:, :3], parameters)
        items, groups, centre = _posterior(system, group, variances)
        previous, step = parameters, (items.mean - parameters).clip(-_LONGEST_STEP, _LONGEST_STEP)
        # Where answers say little of ability, full steps would swing back and forth.
        damping *= _DAMPING if np.vdot(step, last_step) < 0 else 1
        parameters, last_step = previous + damping * step, step
        # Answers fix ability's origin and unit only through its prior, which is slow to act.
        # Standardising it in each round is parameter expansion (Liu, Rubin and Wu, 1998).
        mean = beliefs[1] / beliefs[0]
        shift, scale = mean.mean(), np.sqrt(mean.var() + np.mean(1 / beliefs[0]))
        parameters[INTERCEPT] += shift * parameters[DISCRIMINATION]
        parameters[DISCRIMINATION] *= scale
        evidence[1] = (evidence[1] - shift * evidence[0]) * scale
        evidence[0] *= scale**2
        beliefs[:] = 1 + np.bincount(student, evidence[0]), np.bincount(student, evidence[1])
        for variance, start, level in zip(variances, starting, (items, groups), strict=True):
            # MacKay's update: the squared deviations over their effective number.
            squares = np.square(variance[:, None] * level.score).sum(axis=1)
            members = variance * level.information.sum(axis=1)
            updated = (squares + _PRIOR_MEMBERS * start) / (members + _PRIOR_MEMBERS)
            variance[:] = np.where(spreads.estimated, updated, start)
        if converged := bool((np.abs(parameters - previous) / items.se).max() < tolerance):
            break
    ability = beliefs[1] / beliefs[0]
    items = items._replace(mean=parameters)
    return ItemResponseFit(items, groups, centre, ability, rest[0], rest[1], converged)


def abilities(
    student: Ints, intercept: Floats, discrimination: Floats, score: Floats
) -> tuple[Floats, Floats]:
    """Estimate each student's ability, and return its posterior mean and standard deviation.

    Each argument has a value for every answer: its student, its item's two parameters, its score.
    """
    answers, none = np.arange(len(student)), np.zeros(len(student))
    parameters = np.array([intercept, discrimination, none])
    beliefs, (evidence, rest) = np.zeros((2, student.max() + 1)), np.zeros((2, 2, len(student)))
    beliefs[0] = 1
    arrays = student.astype(np.intp), answers, np.array(score, np.float64), none, parameters
    for _ in range(5):  # With the items known, the beliefs settle within a few passes.
        _propagate(*arrays, _UNLIMITED, beliefs, evidence, rest, np.zeros((len(student), 3, 4)))
    return beliefs[1] / beliefs[0], beliefs[0] ** -0.5


def _posterior(system: Floats, group: Ints, variances: Floats) -> tuple[Level, Level, Floats]:
    """Return the normal posteriors of items and of groups, each a `Level`, and the overall mean.

    It solves the hierarchy's normal equations exactly, in one pass up and one down.
    system: (3, 4, items), each item's information matrix with its right-hand side as a last column.
    """
    of_items = _marginalised(system, variances[0])
    summed = np.array([[np.bincount(group, entry) for entry in row] for row in of_items])
    of_groups = _marginalised(summed, variances[1])
    total, prior = of_groups.sum(axis=2), np.diag(_CENTRE_SPREAD**-2)
    covariance = np.linalg.inv(total[:, :3] + prior)
    centre = covariance @ (total[:, 3:] + prior @ _CENTRE)
    along = covariance[:, [DISCRIMINATION]] / covariance[DISCRIMINATION, DISCRIMINATION]
    centre += along * max(_LEAST_SPREAD - centre[DISCRIMINATION, 0], 0)
    groups = _lower_level(of_groups, variances[1], centre, covariance[:, :, None])
    above = groups.mean[:, group], groups.covariance[:, :, group]
    items = _lower_level(of_items, variances[0], *above)
    return items, groups, centre[:, 0]


def _marginalised(system: Floats, variances: Floats) -> Floats:
    """Integrate out each item's or group's own deviation from its normal equations.

    What is left is its information about the level above it in the hierarchy.
    """
    for row in np.flatnonzero(variances):
        weight = system[:, row] / (1 / variances[row] + system[row, row])
        system = system - weight[:, None] * system[row]
    return system


def _lower_level(system: Floats, variances: Floats, mean: Floats, covariance: Floats) -> Level:
    """Return the posterior of the items or groups, given that of the level above them."""
    information, spread = system[:, :3], variances[:, None]
    score = system[:, 3] - (information * mean).sum(axis=1)
    kept = np.eye(3)[:, :, None] - spread[:, :, None] * information
    inherited = np.einsum("ijn,jkn->ikn", kept, np.broadcast_to(covariance, kept.shape))
    covariance = np.einsum("ikn,lkn->iln", inherited, kept) + kept * spread
    return Level(
        mean + spread * score, covariance, score, np.einsum("iin->in", information), spread.copy()
    )


@kernel
def _propagate(
    student: Ints,
    item: Ints,
    score: Floats,
    practice: Floats,
    parameters: Floats,
    limits: tuple[float, float],
    beliefs: Floats,
    evidence: Floats,
    rest: Floats,
    sums: Floats,
) -> None:
    """Update the beliefs about students' abilities by one pass of expectation propagation.

    `rest` gets, for each answer, the mean and variance of ability from the student's other answers.
    Each item's information matrix and gradient are added to `sums`.
    """
    # A student's answers must wait for each other, so the rows of four students take turns.
    quarter = (len(item) + 3) // 4
    for turn in range(4 * quarter):
        row = turn % 4 * quarter + turn // 4
        if row >= len(item):
            continue
        who, what = student[row], item[row]
        precision = beliefs[0, who] - evidence[0, row]
        variance = 1 / precision
        mean = (beliefs[1, who] - evidence[1, row]) * variance
        rest[0, row], rest[1, row] = mean, variance

        slope = parameters[DISCRIMINATION, what]
        flattened = flattening(slope, variance)
        log_odds = parameters[INTERCEPT, what] + parameters[LEARNING, what] * practice[row]
        log_odds = adjusted(log_odds, slope, mean, variance)
        chance = 1 / (1 + math.exp(-log_odds))
        residual, weight = score[row] - chance, chance * (1 - chance)

        clipped = flattened * min(max(slope, limits[0]), limits[1])
        curvature = clipped * clipped * weight
        gained = curvature / (1 - variance * curvature)
        moved = (mean + variance * clipped * residual) * (precision + gained)
        evidence[0, row], evidence[1, row] = gained, moved - mean * precision
        beliefs[0, who], beliefs[1, who] = precision + gained, moved

        by_slope = flattened * (mean - FLATTENING * slope * variance * flattened * log_odds)
        gradient = flattened, by_slope, flattened * practice[row]
        for i in range(3):
            sums[what, i, 3] += residual * gradient[i]
            for j in range(3):
                sums[what, i, j] += weight * gradient[i] * gradient[j]
