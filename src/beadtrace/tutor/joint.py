"""The planner's learner model: a joint likelihood over the factors of each problem.

    P(right) = floor + (ceiling - floor) * P(keeps track at this load) * product of skills' levels

The floor depends on the help given (`support`), and each factor's level grows with practice
(`growth`). A hierarchical prior over kinds of learner ties a child's factors together (`priors`).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from beadtrace.tutor import growth
from beadtrace.tutor.factors import N_FACTORS, factors_of
from beadtrace.tutor.forward_backward import PAD, Singles, backward, forward
from beadtrace.tutor.growth import LEVELS, N_LEVELS, N_PACES, N_STATES
from beadtrace.tutor.history import MAX_LOAD, Bools, Floats, Rows
from beadtrace.tutor.priors import PriorTables
from beadtrace.tutor.support import FLOORS, chance_right, floors_from

INTERVAL_LEVEL = 0.95
# Posteriors kept skill by skill are a little too sure, most of all where a skill stands still.
_INTERVAL_MASS = 0.96
WINDOW = 256  # Answers this recent are explained again in the light of later ones.
FIRST_ANSWERS = 30  # By then the kind of learner is mostly clear.
_SWEEPS = 2
_MOVES = (growth.TRANSITIONS, growth.TRANSITIONS_WITH_WORKED_HELP)
_MODEL = np.array([[*moves, growth.LANDING] for moves in _MOVES], np.float32)
_MODEL = np.pad(_MODEL, ((0, 0), (0, 0), (PAD, 0)))
_LEVELS = np.pad(np.tile(growth.LEVELS_AT_LOAD, N_PACES), ((0, 0), (PAD, 0))).astype(np.float32)
_NOTHING = np.empty((0, 0), np.float32)
_NO_EVIDENCE = np.ones((N_FACTORS, N_PACES, N_LEVELS))


@dataclass(frozen=True)
class Belief:
    """What the planner's model believes of one child, as posterior distributions.

    `now` and `first` are over the pace of learning and the level of each factor (a skill or
    ability): (n_factors, n_paces, n_levels). `learner` is over the kind of learner that they are.
    """

    now: Floats
    first: Floats  # Before the window's first answer.
    learner: Floats  # (n_families, n_kinds)
    floors: Floats  # What each level of help does for this child.

    @cached_property
    def levels(self) -> Floats:
        levels: Floats = self.now.sum(axis=1)
        return levels

    @cached_property
    def mean(self) -> Floats:
        """The posterior mean of each skill's or ability's chance of working."""
        mean: Floats = self.levels @ LEVELS
        return mean

    @property
    def variance(self) -> Floats:
        variance: Floats = self.levels @ LEVELS**2 - self.mean**2
        return variance

    def keeps_track(self, ability: int, load: int) -> float:
        """Give the chance that the child keeps track of a problem whose length is `load`.

        ability: the index of the ability in question, on the beads or in the head.
        """
        return float(self.now[ability].sum(axis=0) @ growth.LEVELS_AT_LOAD[min(load, MAX_LOAD)])

    def interval(self) -> tuple[Floats, Floats]:
        """Give the two ends of each skill's or ability's shortest 95% credible interval."""
        # Shifting each skill's distribution by its index lets one call interpolate them all.
        shift = 2.0 * np.arange(N_FACTORS)[:, None]
        below = np.zeros((N_FACTORS, N_LEVELS + 1))
        np.cumsum(self.levels, axis=1, out=below[:, 1:])
        tails = np.linspace(0, 1 - _INTERVAL_MASS, 11)
        ends = np.concatenate([tails, tails + _INTERVAL_MASS]) + shift
        found = np.interp(ends, (below + shift).ravel(), np.tile(growth.EDGES, N_FACTORS))
        lows, highs = found[:, : len(tails)], found[:, len(tails) :]
        best = np.arange(N_FACTORS), (highs - lows).argmin(axis=1)
        low, high = np.minimum(lows[best], self.mean), np.maximum(highs[best], self.mean)
        return np.maximum(low, 1e-6), np.minimum(high, 1 - 1e-6)


class Filter:
    """The forward pass over the results before the window, which goes on from where it stopped.

    A filter cannot revise its prior. So it starts from the prior for the kind of learner that the
    first `WINDOW` results show: the population's would take most advanced children for experts.
    """

    _reached: tuple[int, Singles, Floats, Floats] | None = None

    def after(self, rows: Rows, tables: PriorTables) -> tuple[Floats, PriorTables]:
        """Give the evidence of the `rows` before the window, and the prior with which to pool it.

        A factor that they use brings its own level. In place of a prior over its levels, it has the
        likelihood of each kind of learner. Later calls may only add rows.
        """
        if self._reached is None:
            _, prior, evidence = _smooth(rows[:WINDOW], tables, _NO_EVIDENCE)
            kinds = tables.starts @ (prior.sum(axis=2)[:, None] @ evidence).mT
            self._reached = 0, _padded(prior), prior, kinds
        done, start, prior, kinds = self._reached
        beliefs = start.copy()  # Another thread may be reading from the same place.
        forward(rows[done:-WINDOW], beliefs, _NOTHING, _MODEL, _LEVELS, FLOORS, _NOTHING, _NOTHING)
        self._reached = len(rows) - WINDOW, beliefs, prior, kinds
        begun = (beliefs != _padded(prior)).any(axis=1)[:, None, None]
        carried = np.where(begun, _unpadded(beliefs) / prior.sum(axis=2, keepdims=True), 1.0)
        return carried, tables._replace(starts=np.where(begun, kinds, tables.starts))


def replay(rows: Rows, tables: PriorTables, earlier: Filter | None = None) -> Belief:
    """Infer a child's present level in every skill and ability from all their results, `rows`.

    Returns the posterior distributions as a `Belief`.
    earlier: the filter that was given when `rows` were fewer. It saves time, and changes no result.
    """
    carried = _NO_EVIDENCE
    if len(rows) > WINDOW:
        carried, tables = (earlier or Filter()).after(rows, tables)
    return _smooth(rows[-WINDOW:], tables, carried)[0]


def _smooth(rows: Rows, tables: PriorTables, carried: Floats) -> tuple[Belief, Floats, Floats]:
    """Explain each of the results `rows` in the light of all the others.

    carried: the evidence on each factor's state from before them.
    Returns the belief, each factor's prior given the other factors, and the evidence on its start.
    """
    entries = np.count_nonzero(uses(rows))
    messages = np.empty((entries, 2), np.float32)
    future = np.empty((entries, N_STATES), np.float32)
    now, all_work = _advance(rows, _pool(tables, carried)[0] * carried, _NOTHING, FLOORS, messages)
    for _ in range(_SWEEPS):
        later = backward(rows, future, _MODEL, _LEVELS, messages).reshape(carried.shape)
        prior, learner = _pool(tables, evidence := carried * later)
        floors = floors_from(rows, all_work)
        now, all_work = _advance(rows, prior * carried, future, floors, messages)
    return Belief(now, _normalised(prior * evidence), learner, floors), prior, evidence


def trail(rows: Rows, tables: PriorTables, quickly: bool = False) -> tuple[Floats, Floats]:
    """Estimate each skill's and ability's chance of working before and after each result.

    No estimate uses a later result. Both arrays are (n_rows, n_factors), with 1 for a factor that
    the row does not use. A full `replay` for every row would cost too much, so this filters on
    between full replays, which grow further apart, and soon much further if `quickly`.
    """
    used = uses(rows)
    entries = np.concatenate([[0], used.sum(axis=1).cumsum()])
    levels, start, earlier = np.empty((entries[-1], 2), np.float32), 0, Filter()
    while start < len(rows):
        spacing = 3 if quickly and start >= FIRST_ANSWERS else 1.3
        end = min(max(start + 1, int(start * spacing)), len(rows))
        belief = replay(rows[:start], tables, earlier)
        beliefs, these = _padded(belief.now), levels[entries[start] : entries[end]]
        forward(rows[start:end], beliefs, _NOTHING, _MODEL, _LEVELS, belief.floors, _NOTHING, these)
        start = end
    before, after = np.ones((2, *used.shape))
    before[used], after[used] = levels.T
    return before, after


def uses(rows: Rows) -> Bools:
    """Flag the skills and abilities (factors) that each result draws on: (n_rows, n_factors)."""
    return factors_of(rows["skills"] | 1 << rows["ability"].astype(np.int64))


def _pool(tables: PriorTables, evidence: Floats) -> tuple[Floats, Floats]:
    """Share the evidence on each skill with the others, through the kind of learner it suggests.

    Returns each skill's or ability's prior given the evidence on all the others, and the posterior
    over the kinds of learner and their usual paces.
    """
    fits = tables.paces @ evidence @ tables.starts.transpose(0, 2, 1)
    fits /= fits.max(axis=(1, 2), keepdims=True)
    learner = tables.weights * fits.prod(axis=0)
    learner /= learner.sum()
    prior = tables.paces.transpose(0, 2, 1) @ (learner / fits) @ tables.starts
    return _normalised(prior), learner


def _advance(
    rows: Rows, first: Floats, future: Singles, floors: Floats, messages: Singles
) -> tuple[Floats, Floats]:
    """Update the beliefs `first` with the results `rows`, by the hidden Markov forward pass.

    Returns the beliefs afterwards, and for each row the chance that all that it needs works.
    """
    beliefs = _padded(first)
    all_work = forward(rows, beliefs, future, _MODEL, _LEVELS, floors, messages, _NOTHING)
    return _unpadded(beliefs), all_work


def _padded(states: Floats) -> Singles:
    beliefs = np.zeros((N_FACTORS, PAD + N_STATES), np.float32)
    beliefs[:, PAD:] = states.reshape(N_FACTORS, N_STATES)
    return beliefs


def _unpadded(beliefs: Singles) -> Floats:
    return _normalised(beliefs[:, PAD:].astype(float).reshape(N_FACTORS, N_PACES, N_LEVELS))


def _normalised(states: Floats) -> Floats:
    shares: Floats = states / states.sum(axis=(1, 2), keepdims=True)
    return shares


def answer_chance(all_work: Any) -> Any:
    """Give the chance of an unaided right answer, from the chance that all its skills work.

    It allows for lucky guesses and careless slips.
    """
    return np.asarray(chance_right(FLOORS[0], all_work))
