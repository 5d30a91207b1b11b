"""What a fair comparison of policies needs: random arms, and one assessment for all."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from beadtrace.errors import InputError
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import SKILL_IDS, check_skills, mask_of
from beadtrace.tutor.published import aim

Child = TypeVar("Child", bound=Hashable)


def assign_arms(
    levels: Mapping[Child, int],
    arms: Sequence[str],
    seed: int,
    existing: Mapping[Child, str] | None = None,
) -> dict[Child, str]:
    """Rank the children by level, and deal each run of neighbours at random across the arms.

    Children in `existing` keep their arm, and newcomers first even out the arms' sizes.
    """
    if len(arms) < 2 or len(set(arms)) < len(arms):
        raise InputError(f"A trial needs two or more different arms, not {list(arms)}.")
    rng = np.random.default_rng(seed % 2**64)
    assigned = {child: arm for child, arm in (existing or {}).items() if child in levels}
    sizes = Counter(assigned.values())
    waiting = [child for child in levels if child not in assigned]
    for child in sorted(waiting, key=lambda child: (levels[child], rng.random())):
        assigned[child] = min(arms, key=lambda arm: (sizes[arm], rng.random()))
        sizes[assigned[child]] += 1
    return assigned


def probes(skills: Iterable[str], number: int = 0, problems: int = 8) -> list[Problem]:
    """Assessment `number`: short problems spread evenly over `skills`, the same for everybody."""
    skills = check_skills(skills)
    if not skills or not 1 <= problems <= 100 or number < 0:
        raise InputError("A probe needs at least one skill, 1 to 100 problems and a number from 0.")
    rng = np.random.default_rng(number)
    every, basic = mask_of(skills), mask_of(SKILL_IDS[:6])
    chosen = []
    for position in range(problems):
        step = position * max(len(skills), problems) // problems + number
        wanted = mask_of([skills[-1 - step % len(skills)]])
        problem = aim(every & basic | wanted, wanted, (3, 3), rng)
        if problem.target is None:
            problem = aim(every, wanted, (3, 3), rng)
        chosen.append(replace(problem, purpose="probe"))
    return chosen
