"""One simulated child practising under one policy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from beadtrace.simulate.learners import Learner, make_learner
from beadtrace.soroban import generate
from beadtrace.soroban.combinations import skill_sets
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import INDEX, SKILL_IDS, mask_of, skills_in
from beadtrace.tutor import History, Result, Targeting, Tutor
from beadtrace.tutor.sessions import SESSION_LENGTH

ORACLE = "oracle"
LIMIT = 2000
HORIZON = 12 * SESSION_LENGTH
_GOAL = 0.8


@dataclass(frozen=True)
class Scenario:
    """A child who knows all of `skills` but the `deficient` one."""

    skills: tuple[str, ...]
    deficient: str
    profile: str = "benchmark"
    model: str = "hill"
    seed: int = 0


@dataclass(frozen=True)
class Setting:
    """live: choose each problem after the last answer, where the default plans whole sessions.
    typed: show the tutor the answer given, where the default shows only right or wrong.
    """

    policy: str
    blame: str = "heuristic"
    targeting: Targeting | None = None
    min_success: float = 0.0
    live: bool = False
    typed: bool = False

    def tutor(self, skills: tuple[str, ...], seed: int) -> Tutor:
        return Tutor(
            skills, self.policy, seed, (), None, self.min_success, self.blame, self.targeting
        )


class Journey(NamedTuple):
    """Counts are problems, and stop at `LIMIT`. Fatigue and accuracy are up to 80%."""

    to_50: int
    to_80: int
    reached: bool
    fatigue: float
    accuracy: float
    curve: list[float]  # The deficient skill's true level, at the start and after each session.
    assessed: float  # Its score on 20 trials when the journey ends.


def run_journey(scenario: Scenario, setting: Setting, at_least: int = 0) -> Journey:
    """Practise until the deficient skill reaches 80%, and for `at_least` so many problems."""
    skills, skill, seed = scenario.skills, scenario.deficient, scenario.seed
    learner = make_learner(skills, scenario.model, scenario.profile, [skill], seed)
    curve, right, to_50 = [learner.p(skill)], 0, LIMIT
    at_goal = None
    for count, result in enumerate(practise(learner, skills, setting, seed, History(), skill), 1):
        level = round(learner.p(skill), 2)
        right += result.correct
        if count % SESSION_LENGTH == 0 and count <= at_least:
            curve.append(learner.p(skill))
        if level >= 0.5:
            to_50 = min(to_50, count)
        if at_goal is None and (level >= _GOAL or count == LIMIT):
            at_goal = (count, level >= _GOAL, learner.fatigue, right / count)
        if at_goal and count >= at_least:
            return Journey(to_50, *at_goal, curve, learner.assess(skill))
    raise AssertionError("Practice is endless.")


def practise(
    learner: Learner,
    skills: tuple[str, ...],
    setting: Setting,
    seed: int,
    history: History,
    goal: str = SKILL_IDS[0],
) -> Iterator[Result]:
    """Answer problems without end, one a minute, adding each result to `history`.

    Only the oracle is shown the learner, and the `goal` skill. A tutor is shown the history.
    """
    tutor = None if setting.policy == ORACLE else setting.tutor(skills, seed)
    while True:
        if tutor is None:
            problems = [_oracle_problem(learner, skills, goal, seed + len(history))]
        else:
            problems = [tutor.next_problem(history)] if setting.live else tutor.plan(history)
        for problem in problems:
            result = learner.answer(problem.terms, 60.0 * len(history))
            history.append(result if setting.typed else replace(result, given=None))
            yield result


def _oracle_problem(learner: Learner, skills: tuple[str, ...], goal: str, seed: int) -> Problem:
    """The easiest problem with the goal skill, or once that is reached, with the weakest."""
    target = goal if learner.p(goal) < _GOAL else min(skills, key=learner.p)
    masks = skill_sets(mask_of(skills))
    masks = masks[masks >> INDEX[target] & 1 > 0]
    levels = np.array([max(learner.p(skill), 1e-3) for skill in SKILL_IDS])
    success = (masks[:, None] >> np.arange(len(levels)) & 1) @ np.log(levels)
    return generate(skills_in(int(masks[success.argmax()])), [target], terms=(2, 6), seed=seed)
