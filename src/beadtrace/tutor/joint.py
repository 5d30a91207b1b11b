"""The planner's estimator: one joint likelihood over the skills of each problem, with learning."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beadtrace.soroban.skills import SKILLS
from beadtrace.tutor.forward_backward import PAD, Singles, backward, forward
from beadtrace.tutor.growth import (
    EDGES,
    LANDING,
    LEVELS,
    MOVES,
    MOVES_WITH_WORKED_HELP,
    N_LEVELS,
    N_PACES,
    N_STATES,
)
from beadtrace.tutor.history import Floats, Rows
from beadtrace.tutor.priors import PriorTables
from beadtrace.tutor.support import FLOORS, chance_right, floors_from

INTERVAL_LEVEL = 0.95
# Posteriors kept skill by skill are a little too sure, most of all where a skill stands still.
_INTERVAL_MASS = 0.96
WINDOW = 256  # Answers this recent are explained again in the light of later ones.
_SWEEPS = 2
_N_SKILLS = len(SKILLS)
_MODEL = np.pad(
    [[*moves, LANDING, np.tile(LEVELS, N_PACES)] for moves in (MOVES, MOVES_WITH_WORKED_HELP)],
    ((0, 0), (0, 0), (PAD, 0)),
).astype(np.float32)
_NOTHING = np.empty((0, 0), np.float32)


@dataclass(frozen=True)
class Belief:
    """Posteriors over each skill's state, (n_skills, n_paces, n_levels), and over the learner."""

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
        mean: Floats = self.levels @ LEVELS
        return mean

    @property
    def variance(self) -> Floats:
        variance: Floats = self.levels @ LEVELS**2 - self.mean**2
        return variance

    def interval(self) -> tuple[Floats, Floats]:
        """The shortest interval that holds the level with chance `INTERVAL_LEVEL`."""
        # Shifting each skill's distribution by its index lets one call interpolate them all.
        shift = 2.0 * np.arange(_N_SKILLS)[:, None]
        below = np.zeros((_N_SKILLS, N_LEVELS + 1))
        np.cumsum(self.levels, axis=1, out=below[:, 1:])
        tails = np.linspace(0, 1 - _INTERVAL_MASS, 11)
        ends = np.concatenate([tails, tails + _INTERVAL_MASS]) + shift
        found = np.interp(ends, (below + shift).ravel(), np.tile(EDGES, _N_SKILLS))
        lows, highs = found[:, : len(tails)], found[:, len(tails) :]
        best = np.arange(_N_SKILLS), (highs - lows).argmin(axis=1)
        low, high = np.minimum(lows[best], self.mean), np.maximum(highs[best], self.mean)
        return np.maximum(low, 1e-6), np.minimum(high, 1 - 1e-6)


def replay(rows: Rows, tables: PriorTables) -> Belief:
    older, rows = rows[:-WINDOW], rows[-WINDOW:]
    carried = np.ones((_N_SKILLS, N_PACES, N_LEVELS))
    first, learner = _pool(tables, carried)
    if len(older):
        # A skill begun before the window brings its own level, and is pooled only by its pace.
        begun = np.bitwise_or.reduce(older["skills"]) >> np.arange(_N_SKILLS) & 1 > 0
        filtered = _advance(older, first, _NOTHING, FLOORS, _NOTHING)[0]
        carried[begun] = (filtered / first.sum(axis=2, keepdims=True))[begun]
        tables = tables._replace(starts=np.where(begun[:, None, None], 1.0, tables.starts))
        first = _pool(tables, carried)[0] * carried

    entries = int(np.bitwise_count(rows["skills"]).sum())
    messages = np.empty((entries, 2), np.float32)
    hindsight = np.empty((entries, N_STATES), np.float32)
    now, all_work = _advance(rows, first, _NOTHING, FLOORS, messages)
    for _ in range(_SWEEPS):
        later = backward(rows, _N_SKILLS, hindsight, _MODEL, messages).reshape(carried.shape)
        prior, learner = _pool(tables, carried * later)
        floors = floors_from(rows, all_work)
        now, all_work = _advance(rows, prior * carried, hindsight, floors, messages)
    return Belief(now, _normalised(prior * carried * later), learner, floors)


def trail(rows: Rows, tables: PriorTables, spacing: float = 1.3) -> tuple[Floats, Floats]:
    """Mean levels before and after each row, (n_rows, n_skills), from earlier rows alone.

    A skill that the row does not use has 1. A full replay for every row would cost too much, so
    it filters on from ones that are each `spacing` times further along.
    """
    used = uses(rows)
    entries = np.concatenate([[0], used.sum(axis=1).cumsum()])
    levels, start = np.empty((entries[-1], 2), np.float32), 0
    while start < len(rows):
        end = min(max(start + 1, int(start * spacing)), len(rows))
        belief, these = replay(rows[:start], tables), levels[entries[start] : entries[end]]
        beliefs = _padded(belief.now)
        forward(rows[start:end], beliefs, _NOTHING, _MODEL, belief.floors, _NOTHING, these)
        start = end
    before, after = np.ones((2, *used.shape))
    before[used], after[used] = levels.T
    return before, after


def uses(rows: Rows) -> NDArray[np.bool_]:
    """Whether each row uses each skill."""
    used: NDArray[np.bool_] = rows["skills"][:, None] >> np.arange(_N_SKILLS) & 1 > 0
    return used


def _pool(tables: PriorTables, evidence: Floats) -> tuple[Floats, Floats]:
    """Each skill's prior given the evidence on all the others, and the learner's posterior."""
    fits = tables.paces @ evidence @ tables.starts.transpose(0, 2, 1)
    fits /= fits.max(axis=(1, 2), keepdims=True)
    learner = tables.weights * fits.prod(axis=0)
    learner /= learner.sum()
    prior = tables.paces.transpose(0, 2, 1) @ (learner / fits) @ tables.starts
    return _normalised(prior), learner


def _advance(
    rows: Rows, first: Floats, hindsight: Singles, floors: Floats, messages: Singles
) -> tuple[Floats, Floats]:
    beliefs = _padded(first)
    all_work = forward(rows, beliefs, hindsight, _MODEL, floors, messages, _NOTHING)
    return _normalised(beliefs[:, PAD:].astype(float).reshape(first.shape)), all_work


def _padded(states: Floats) -> Singles:
    beliefs = np.zeros((_N_SKILLS, PAD + N_STATES), np.float32)
    beliefs[:, PAD:] = states.reshape(_N_SKILLS, N_STATES)
    return beliefs


def _normalised(states: Floats) -> Floats:
    shares: Floats = states / states.sum(axis=(1, 2), keepdims=True)
    return shares


def answer_chance(all_work: Any) -> Any:
    """Guesses and slips of the pen keep an unaided answer from being certain either way."""
    return chance_right(FLOORS[0], all_work)
