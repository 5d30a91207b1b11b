"""A child's chance of passing a graded exam, and what stands in the way.

Each draw from the learner model's posterior is one child that this one might be. That child has a
chance on each problem and a pace, which give a chance of reaching the pass mark in time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from beadtrace.soroban.abacus import load_of, problem_mask
from beadtrace.soroban.drills import Exam
from beadtrace.soroban.skills import SKILL_IDS, mask_of, operation_of, skills_in
from beadtrace.tutor.factors import BIT_OF, N_FACTORS, N_SKILLS, ON_BEADS, factors_of
from beadtrace.tutor.growth import KINDS, LEVELS, LEVELS_AT_LOAD, PRACTISED, UNLEARNED
from beadtrace.tutor.history import MAX_LOAD, Bools, Floats, Rows
from beadtrace.tutor.joint import INTERVAL_LEVEL, WINDOW, answer_chance, replay, uses
from beadtrace.tutor.priors import PriorTables

_DRAWS, _PAPERS = 200, 6
_READING = 6  # Reading a problem and writing its answer usually take as long as this much load.
_PACE_DOUBT = 0.15  # The spread of an exam's log pace around that of practice. Assumed.
_LEAST_TIMED, _LONGEST_PAUSE = 5, 3  # An answer counts as at most so many times the median pace.
_COSTLY = 0.04  # A skill stands in the way if it costs this share of the paper's points.


@dataclass(frozen=True)
class Readiness:
    """The forecast of one `exam`, sat today on an abacus without help.

    chance, low, high: the chance of passing, with a 95% interval.
    points: the expected score. minutes: how long the whole paper would take; None if unknown.
    locked: the skills that the paper needs and that are not open.
    costly: the open skills that lose the most points, worst first, each with the points lost.
    """

    exam: Exam
    chance: float
    low: float
    high: float
    points: float
    minutes: float | None
    locked: tuple[str, ...]
    costly: dict[str, float]

    @property
    def too_slow(self) -> bool:
        return 60 * (self.minutes or 0) > (self.exam.time_limit or 0)


def readiness(exam: Exam, tables: PriorTables, rows: Rows, skills: Sequence[str]) -> Readiness:
    """Forecast a child's score, time and chance of passing `exam`, and which skills cost points.

    Returns a `Readiness`.
    tables: the learner model's prior. rows: the child's results. skills: those open to them.
    """
    masks, loads, points = _papers(exam)
    locked, quantiles = mask_of(exam.skills) & ~mask_of(skills), _quantiles()
    is_skill, tried = np.arange(N_FACTORS) < N_SKILLS, uses(rows[-WINDOW:]).any(axis=0)
    belief = replay(rows, _with_practised_kinds(tables, is_skill & tried))
    shares = np.where((factors_of(locked) & is_skill & ~tried)[:, None], UNLEARNED, belief.levels)
    drawn = (shares.cumsum(axis=1)[:, :-1] < quantiles[:, :N_FACTORS, None]).sum(axis=2)
    levels, used = LEVELS[drawn], factors_of(masks).astype(float)
    all_work = np.exp(used @ np.log(levels).T) * LEVELS_AT_LOAD[loads][..., drawn[:, ON_BEADS]]
    right = answer_chance(all_work).mean(axis=0)  # (n_problems, n_draws)

    seconds = _seconds(rows, operation_of(masks[0]), loads.mean(axis=0))
    finished = seconds.cumsum()[:, None] * np.exp(_PACE_DOUBT * ndtri(quantiles[:, -1]))
    earns = right * (finished <= (exam.time_limit or 0))
    mean, spread = points @ earns, np.sqrt(points**2 @ (earns * (1 - earns)) + 1e-9)
    passes = ndtr((mean - (exam.pass_mark or 0) + points.min() / 2) / spread)
    chance, tail = float(passes.mean()), (1 - INTERVAL_LEVEL) / 2
    low, high = np.quantile(passes, [tail, 1 - tail]).tolist()

    at_stake = (points[:, None] * all_work).mean(axis=2)
    lost = np.tensordot(at_stake, used) / _PAPERS * (1 / levels.mean(axis=0) - 1)
    lost = np.bincount(BIT_OF, lost)[:N_SKILLS]
    costly = {
        SKILL_IDS[index]: float(lost[index])
        for index in np.argsort(-lost)
        if lost[index] >= _COSTLY * points.sum() and SKILL_IDS[index] in skills
    }
    interval, minutes = (min(low, chance), max(high, chance)), float(seconds.sum() / 60) or None
    score = float(mean.mean())
    return Readiness(exam, chance, *interval, score, minutes, skills_in(locked), costly)


def _with_practised_kinds(tables: PriorTables, tried: Bools) -> PriorTables:
    """Give new `PriorTables` with extra kinds of learner, whose skills all fail now and then.

    Each is as likely as the expert. Choosing a problem needs only the weak skills. But an exam's
    problem multiplies ten levels or more, so it matters whether the rest work 99% of the time or
    90%. Without these kinds, a child at 90% passes for an expert who loses track. Only the `tried`
    skills are taken to be practised.
    """
    fluent, expert = KINDS.index("fluent"), KINDS.index("expert")
    starts = np.where(tried[:, None, None], PRACTISED, tables.starts[:, [fluent]])
    weights = np.hstack([tables.weights, tables.weights[:, [expert] * len(PRACTISED)]])
    return PriorTables(weights, tables.paces, np.hstack([tables.starts, starts]))


@cache
def _papers(exam: Exam) -> tuple[NDArray[np.int64], NDArray[np.int64], Floats]:
    """Generate six sample papers of `exam`, and describe their problems.

    Returns their bit masks of skills and their lengths (`load_of`), each as (n_papers, n_problems),
    and the points for each problem of a paper.
    """
    papers = [[problem.terms for problem in exam.generate(seed=seed)] for seed in range(_PAPERS)]
    masks, loads = (np.array([[*map(f, p)] for p in papers]) for f in (problem_mask, load_of))
    return masks, np.minimum(loads, MAX_LOAD), np.array([*map(exam.points, papers[0])], float)


@cache
def _quantiles() -> Floats:
    """Give the fixed quantiles at which a forecast samples each skill, ability and the speed.

    They are a Latin hypercube, and always the same, so that a forecast does not flicker.
    """
    evenly = np.tile((np.arange(_DRAWS)[:, None] + 0.5) / _DRAWS, N_FACTORS + 1)
    return np.random.default_rng(0).permuted(evenly, axis=0)


def _seconds(rows: Rows, operations: NDArray[np.int64], loads: Floats) -> Floats:
    """Predict the time that each problem of a paper takes, from recent unaided answers.

    Time is a fixed part, for reading and writing, plus a part for each unit of length (`load_of`).
    An exam's problems are longer than most practice, so the two are fitted apart, by a ridge
    regression that shrinks towards one pace for all. With too few timed answers, every time is 0.
    """
    rows = rows[-WINDOW:]
    rows = rows[(rows["help"] == 0) & (rows["seconds"] > 0)]
    if len(rows) < _LEAST_TIMED:
        return np.zeros(len(loads))
    work, timed = np.append(rows["load"], loads) + _READING, slice(len(rows))
    pace = rows["seconds"] / work[timed]
    pace = np.minimum(pace, _LONGEST_PAUSE * np.median(pace))
    each_operation = np.eye(3)[np.append(operation_of(rows["skills"]), operations)]
    # The fixed part's share of the work is doubled, to span 0 to 1 or so, like the others.
    design = np.column_stack([each_operation, 2 * _READING / work])
    design -= design[timed].mean(axis=0)
    effects = np.linalg.solve(design[timed].T @ design[timed] + np.eye(4), pace @ design[timed])
    return np.asarray(np.maximum(pace.mean() + design @ effects, pace.min()) * work)[len(rows) :]
