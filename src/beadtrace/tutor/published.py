"""abaci.one's three policies: fixed shares of slots, some aimed at the weak skills."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from beadtrace.soroban.aiming import aim
from beadtrace.soroban.generator import Budget
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import SKILLS, mask_of
from beadtrace.tutor.history import Result
from beadtrace.tutor.mastery import WEAK_BELOW, WEAK_CONFIDENCE, Mastery
from beadtrace.tutor.sessions import PART_RULES

_MOST_RETRIES = 2


@dataclass(frozen=True)
class Targeting:
    """Which skills count as weak, and the share of focus and reinforce slots aimed at them."""

    weak_below: float = WEAK_BELOW
    confidence: float = WEAK_CONFIDENCE
    strength: float = 1.0


def fill_slots(
    slots: Sequence[tuple[str, str]],
    mastery: Mapping[str, Mastery],
    targeting: Targeting,
    assigned: Sequence[str],
    rng: np.random.Generator,
    answers: Sequence[int],
) -> list[Problem]:
    """`answers` are those of the session's earlier slots."""
    answers = list(answers)
    weak = mask_of(
        skill
        for skill, known in mastery.items()
        if known.confidence >= targeting.confidence and known.p_known < targeting.weak_below
    )
    stale = [skill for skill, known in mastery.items() if (known.days_since or 0) > 7]
    multipliers = {skill: known.multiplier for skill, known in mastery.items()}
    dearest = max(SKILLS[skill].cost * multiplier for skill, multiplier in multipliers.items())
    problems = []
    for part, purpose in slots:
        most = PART_RULES[part].budget
        budget = Budget(multipliers, max(most, dearest) if part == "visualization" else most)
        if purpose == "challenge":
            wanted, budget = 0, Budget(multipliers, least=1)
        elif purpose == "review":
            wanted = mask_of([stale[rng.integers(len(stale))]]) if stale else 0
        else:
            wanted = mask_of(assigned) | (weak if rng.random() < targeting.strength else 0)
        problem = aim(mask_of(mastery), wanted, PART_RULES[part].terms, rng, budget, 2, answers)
        answers.append(problem.answer)
        problems.append(replace(problem, purpose=purpose, part=part))
    return problems


def next_with_retries(planned: Sequence[Problem], answered: Sequence[Result]) -> Problem | None:
    """What follows `answered`, when a missed problem returns at the end of its part."""
    queue = list(planned)
    for position, result in enumerate(answered):
        if position < len(queue) and not result.correct and queue[position].retry < _MOST_RETRIES:
            missed = queue[position]
            end = max(i for i, problem in enumerate(queue) if problem.part == missed.part)
            again = replace(missed, terms=result.terms, purpose="retry", retry=missed.retry + 1)
            queue.insert(end + 1, again)
    return queue[len(answered)] if len(answered) < len(queue) else None
