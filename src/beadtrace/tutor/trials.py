"""What a fair comparison of policies needs: random arms, and one assessment for all."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from beadtrace.errors import InputError
from beadtrace.soroban.aiming import isolate
from beadtrace.soroban.generator import answers_of
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import INDEX, SKILL_IDS, check_skills

Child = TypeVar("Child", bound=Hashable)


def assign_arms(
    levels: Mapping[Child, int],
    arms: Sequence[str],
    seed: int,
    existing: Mapping[Child, str] | None = None,
) -> dict[Child, str]:
    """Assign children at random to a trial's `arms`, so that the arms are alike in level and size.

    Returns a dict with the arm of each child in `levels`. The children are ranked by level, and
    each block of neighbours is dealt across the arms. Children in `existing` keep their arm, and
    newcomers first even out the arms' sizes.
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
    """List the problems of a trial's assessment, for children who began the trial with `skills`.

    They take turns among the six newest skills and the next two, where there is room to improve.
    `number` says which assessment it is, and seeds it, so all such children get the same problems.
    """
    skills = check_skills(skills)
    if not skills or not 1 <= problems <= 100 or number < 0:
        raise InputError("A probe needs at least one skill, 1 to 100 problems and a number from 0.")
    ahead = SKILL_IDS[INDEX[skills[-1]] + 1 :][:2]
    targets, rng = (*skills[-6:], *ahead)[::-1], np.random.default_rng(number)
    chosen: list[Problem] = []
    for turn in range(problems):
        problem = isolate(targets[turn % len(targets)], (3, 3), rng, answers_of(chosen))
        chosen.append(replace(problem, purpose="probe"))
    return chosen
