"""The likelihood of where students stop, given when each was due to. See docs/stopping.md.

A student is due to stop when a rule has passed them, or else at the cap. Until then they may quit,
with a hazard of each problem's own. When due they stop, or else go on for a geometric number of
problems. Every one of these chances has a beta prior, and is integrated out.

A *mixture* is a set of one or more stopping rules, of which each student follows one.
"""

import math
from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, logit, softmax, xlogy

from beadtrace.models.histories import Bools, Floats, Ints

STRONG = math.log(20)  # Strong evidence, in nats: odds of 20 to 1.
# The prior of a problem's quitting hazard is that of the earlier problems, and weighs as much as
# this many students.
_PRIOR_STUDENTS = 20
SETTLED_NATS = 0.1  # An iterative fit ends when a step would gain less.
_NO_CAP = np.iinfo(np.int32).max


class Fit(NamedTuple):
    """How well a set of stopping rules, with one cap on problems, explains where students stop.

    Each student is taken to follow one rule of the set.
    """

    row: int  # Its place among those that were fitted together.
    cap: int | None
    score: float  # The log marginal likelihood, plus the log prior of the cap and the shares.
    on_time: float  # The share of students who stop when due, after a pass or at the cap.
    overran: float  # The share who go on after a pass.
    late: float  # The same, as a share of those who were passed.
    membership: Floats  # (rules, students): the chance that the student follows the rule.


class _Counts(NamedTuple):
    """Counts of students who quit, stop when due or go on, with a row for each set of rules."""

    reached: Floats  # By problem: finished it and were not yet due to stop,
    left: Floats  # and of those, stopped there.
    due: Floats  # For a pass and for the cap: were due to stop,
    late: Floats  # and of those, went on,
    extra: Floats  # for this many problems in all.


def penalty(choices: int) -> float:
    """Return the penalty, in log prior odds, for a rule's setting with so many possible values."""
    return STRONG + math.log(choices)


def fit_no_rule(done: Ints, caps: Mapping[int, float] | None = None) -> Fit:
    """Fit the numbers of problems that students did, assuming no mastery rule, only quitting.

    Returns the best `Fit`. It has a cap on problems if many students stop at one number, and
    otherwise its `cap` is None. `caps` gives any that were stated or are usual, each with its
    penalty in log prior.
    """
    nobody = np.zeros((1, 1, len(done)), int)
    return max(fit_mixtures(done, nobody, nobody[..., :1], caps or {}), key=lambda fit: fit.score)


def fit_mixtures(
    done: Ints, passed_at: Ints, tails: Ints, known: Mapping[int, float], pile_up: int | None = None
) -> list[Fit]:
    """Score how well each of several sets of stopping rules explains where students stopped.

    A set is called a mixture, and each student follows one of its rules. Returns a `Fit` for each
    mixture with no cap on problems, and one for each likely cap.

    done: the number of problems that each student did.
    passed_at: (mixtures, rules, students), the problem after which each is passed, or 0.
    tails: (mixtures, rules, 1), the problems that follow a pass.
    known: the caps that were stated or are usual, each with what it costs in log prior.
    pile_up: the cap that shows without any rule.
    """
    fits, counts = _fit(done, passed_at, tails, np.full(len(passed_at), _NO_CAP))
    # The likeliest cap is the largest pile of unpassed students at which most of them stop.
    piles = np.argmax(counts.left * (2 * counts.left > counts.reached), axis=1).tolist()
    if pairs := [(n, cap) for n, own in enumerate(piles) for cap in {own, pile_up, *known} if cap]:
        rows, caps = np.transpose(pairs)
        capped, counts = _fit(done, passed_at[rows], tails[rows], caps)
        binds = (2 * counts.late[:, 1] <= counts.due[:, 1]) | (caps == pile_up)
        for row, fit in compress(zip(rows, capped, strict=True), binds):
            cost = known.get(fit.cap or 0, penalty(done.max()))
            fits.append(fit._replace(row=row, score=fit.score - cost))
    return fits


def _fit(done: Ints, passed_at: Ints, tails: Ints, caps: Ints) -> tuple[list[Fit], _Counts]:
    """Fit several sets of stopping rules, each with its own cap, to where students stopped.

    EM estimates which rule of a set each student follows. The score is a lower bound on the log
    marginal likelihood, and exact for a single rule. Returns a `Fit` for each set, and the counts
    of students behind them.
    """
    by_cap = (passed_at == 0) | (passed_at > caps[:, None, None])
    lateness = done - np.where(by_cap, caps[:, None, None], passed_at + tails)
    # The number of problems after which the student could have quit.
    at_risk = done - np.maximum(lateness + 1, 0)
    rules, best = passed_at.shape[1], np.full(len(caps), -np.inf)
    membership = softmax(STRONG * (lateness == 0), axis=1) if rules > 1 else np.ones(by_cap.shape)
    while True:
        counts = _count(membership, at_risk, lateness, by_cap)
        earlier_left = counts.left.cumsum(axis=1) - counts.left
        earlier = counts.reached.cumsum(axis=1) - counts.reached + 1
        weight = np.minimum(earlier, _PRIOR_STUDENTS)
        prior = weight * (earlier_left + 0.5) / earlier
        score = _evidence(counts.left, counts.reached, prior, weight - prior)
        score += _evidence(counts.late, counts.due) + _evidence(counts.late, counts.extra)
        if rules == 1:
            break
        shares = membership.mean(axis=2, keepdims=True)
        score += (xlogy(membership, shares) - xlogy(membership, membership)).sum(axis=(1, 2))
        score -= (rules - 1) * math.log(len(done)) / 2
        if (score < best + SETTLED_NATS).all():
            break
        likelihoods = _log_likelihoods(counts, at_risk, lateness, by_cap)
        best, membership = np.maximum(score, best), softmax(np.log(shares) + likelihoods, axis=1)
    on_time, overran = (counts.due - counts.late).sum(axis=1), counts.late[:, 0]
    shares = on_time / len(done), overran / len(done), overran / np.maximum(counts.due[:, 0], 1)
    named = [None if cap == _NO_CAP else cap for cap in caps.tolist()]
    return list(map(Fit, range(len(caps)), named, score.tolist(), *shares, membership)), counts


def _count(membership: Floats, at_risk: Ints, lateness: Ints, by_cap: Bools) -> _Counts:
    """Count the students who quit at each problem, and who stop when due or go on past that.

    Each student counts under each rule by `membership`, their chance of following it.
    """

    def tally(columns: Ints | Bools, kinds: Ints, weights: Floats) -> Floats:
        """Sum the weights into (kinds of student, mixtures, columns)."""
        shape = 3, len(columns), max(int(columns.max()), 1) + 1
        cells = (kinds * shape[1] + np.arange(shape[1])[:, None, None]) * shape[2] + columns
        return np.bincount(cells.ravel(), weights.ravel(), math.prod(shape)).reshape(shape) * 1.0

    timing = np.sign(lateness) + 1  # Early, on time or late.
    by_problem = tally(at_risk, timing, membership)
    reached = by_problem.sum(axis=0)[:, ::-1].cumsum(axis=1)[:, ::-1]
    reached[:, 0] = 0
    _, on_time, late = tally(by_cap, timing, membership)
    extra = tally(by_cap, timing, membership * lateness)[2]
    return _Counts(reached, by_problem[0], on_time + late, late, extra)


def _evidence(hits: Floats, trials: Floats, a: Floats | int = 1, b: Floats | int = 1) -> Floats:
    """Return the beta-binomial log likelihood of `hits` in `trials`, summed along each row.

    Each cell has a chance of its own, with a Beta(a, b) prior.
    """
    return np.asarray((betaln(a + hits, b + trials - hits) - betaln(a, b)).sum(axis=1))


def _log_likelihoods(counts: _Counts, at_risk: Ints, lateness: Ints, by_cap: Bools) -> Floats:
    """Return the log probability that each student would stop where they did, under each rule.

    The result is (sets of rules, rules, students). One chance of quitting serves for all problems.
    Otherwise a single student who went on far longer than the rest would make quitting look likely
    at their last problem.
    """
    quits = (counts.left.sum(axis=1) + 1 / _PRIOR_STUDENTS) / (counts.reached.sum(axis=1) + 1)
    quits, cell = quits[:, None, None], (np.arange(len(quits))[:, None, None], by_cap.view(np.int8))
    goes_on, ends = (((counts.late + 1) / (each + 2))[cell] for each in (counts.due, counts.extra))
    late = np.log(goes_on * ends) + (lateness - 1) * np.log1p(-ends)
    stop = np.where(lateness < 0, logit(quits), np.where(lateness > 0, late, np.log1p(-goes_on)))
    return np.asarray(at_risk * np.log1p(-quits) + stop)
