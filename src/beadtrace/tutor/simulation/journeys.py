"""One simulated child practising under one policy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from beadtrace.soroban import aiming, guidance
from beadtrace.soroban.generator import Spec, build, generate
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import INDEX, SKILL_IDS, mask_of, skills_in
from beadtrace.tutor import History, Result, Targeting, Tutor, sessions
from beadtrace.tutor.history import DAY, flags_of
from beadtrace.tutor.simulation.learners import Learner, SupportEffect, make_learner
from beadtrace.tutor.success import MIN_SUCCESS

ORACLE = "oracle"
LIMIT = 2000
HORIZON = 12 * sessions.SESSION_LENGTH


@dataclass(frozen=True)
class Scenario:
    """The description of a simulated child, who knows all of `skills` but the `deficient` one."""

    skills: tuple[str, ...]
    deficient: str
    profile: str = "benchmark"
    model: str = "hill"
    seed: int = 0
    effect: SupportEffect | None = None


@dataclass(frozen=True)
class Setting:
    """A teaching policy and its options, as one of the alternatives that a simulation compares.

    live: choose each problem after the last answer, where the default plans whole sessions.
    typed: show the tutor the answer given, where the default shows only right or wrong.
    """

    policy: str
    blame: str = "heuristic"
    targeting: Targeting | None = None
    min_success: float = MIN_SUCCESS
    max_support: int = guidance.SOLUTION
    live: bool = False
    typed: bool = False

    def tutor(self, skills: tuple[str, ...], seed: int) -> Tutor:
        """Make the tutor, whose options are all the fields but `live` and `typed`."""
        options = {name: v for name, v in vars(self).items() if name not in ("live", "typed")}
        return Tutor(skills, seed=seed, **options)


class Journey(NamedTuple):
    """How one child's practice went.

    Counts are problems, and stop at `LIMIT`. The fields from `fatigue` to `supported` cover the
    practice until the weak skills reached 80%.
    """

    to_50: int
    to_80: int
    reached: bool
    fatigue: float
    accuracy: float
    longest_misses: int
    supported: float
    curve: list[float]  # The weakest gap's true level, at the start and after each session.
    assessed: float  # The deficient skill's score on 20 trials when the journey ends.


def run_journey(scenario: Scenario, setting: Setting, at_least: int = 0) -> Journey:
    """Simulate one child's practice under one policy, and summarise it as a `Journey`.

    It lasts until every weak skill works 80% of the time or `LIMIT` problems are done, but never
    for fewer than `at_least` problems.
    """
    skills, deficient, profile, model, seed, effect = vars(scenario).values()
    learner = make_learner(skills, model, profile, [deficient], seed, effect=effect)
    results = practise(learner, skills, setting, seed, History())
    curve, to_50, at_goal = [min(map(learner.p, learner.weak))], LIMIT, None
    count = right = supported = misses = longest = 0
    while at_goal is None or count < at_least:
        result = next(results)
        count, right = count + 1, right + result.correct
        supported += result.support > 0
        misses = 0 if result.correct else misses + 1
        longest, level = max(longest, misses), min(map(learner.p, learner.weak))
        if count % sessions.SESSION_LENGTH == 0 and count <= at_least:
            curve.append(level)
        if _has_reached(level, 0.5):
            to_50 = min(to_50, count)
        if at_goal is None and (_has_reached(level) or count == LIMIT):
            along_the_way = (learner.fatigue, right / count, longest, supported / count)
            at_goal = (count, _has_reached(level), *along_the_way)
    return Journey(to_50, *at_goal, curve, learner.assess(scenario.deficient))


def practise(
    learner: Learner, skills: tuple[str, ...], setting: Setting, seed: int, history: History
) -> Iterator[Result]:
    """Have a simulated child answer the tutor's problems without end, and yield each result.

    They do a session a day, and each result is added to `history`. The tutor sees only that
    history. The "oracle" policy alone sees the child's true skills.
    """
    tutor = None if setting.policy == ORACLE else setting.tutor(skills, seed)
    rng = np.random.default_rng(seed)
    while True:
        if tutor is None:
            problems = [_oracle_problem(learner, skills, rng)]
        else:
            problems = [tutor.next_problem(history)] if setting.live else tutor.plan(history)
        for problem in problems:
            day, minute = divmod(len(history), sessions.SESSION_LENGTH)
            result = learner.answer(problem.terms, day * DAY + 60 * minute, support=problem.support)
            history.append(result if setting.typed else replace(result, given=None))
            yield result


def _oracle_problem(learner: Learner, skills: tuple[str, ...], rng: np.random.Generator) -> Problem:
    """Choose the best problem for a simulated child, with sight of their true skills.

    It uses as many of their weak skills under 80% as it can. If that is only one, it is the problem
    on that skill that the child is likeliest to get right.
    """
    unfinished = [skill for skill in learner.weak if not _has_reached(learner.p(skill))]
    targets = sorted(unfinished, key=learner.p) or [min(skills, key=learner.p)]
    for count in range(len(targets), 1, -1):
        needs = [mask_of([skill]) for skill in targets[:count]]
        if terms := build(Spec(mask_of(skills), needs, (2, 6), 2), rng):
            return Problem(terms)
    masks = aiming.skill_sets(mask_of(skills))
    masks = masks[masks >> INDEX[targets[0]] & 1 > 0]
    levels = np.array([max(learner.p(skill), 1e-3) for skill in SKILL_IDS])
    success = flags_of(masks) @ np.log(levels)
    return generate(skills_in(int(masks[success.argmax()])), targets[:1], terms=(2, 6), seed=rng)


def _has_reached(level: float, goal: float = 0.8) -> bool:
    return round(level, 2) >= goal
