"""Which skills a child practises: placement, unlocking by mastery and the teacher's overrides."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from beadtrace.errors import InputError
from beadtrace.soroban.aiming import first_steps, isolate
from beadtrace.soroban.guidance import DECOMPOSITION
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import INDEX, SKILL_IDS, SKILLS, check_skills, mask_of
from beadtrace.tutor.history import Results, as_history
from beadtrace.tutor.mastery import Mastery
from beadtrace.tutor.sessions import generator_for

PLACEMENT_LENGTH = 12
_IF_KNOWN, _IF_UNKNOWN = 0.78, 0.08
_SURE, _CLIMB = 0.8, 6


@dataclass(frozen=True)
class Curriculum:
    """The skills that are open to a child.

    They are the first `reached` in teaching order, plus those that the teacher has `unlocked`, less
    those `locked`.
    """

    reached: int = 1
    unlocked: tuple[str, ...] = ()
    locked: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 1 <= self.reached <= len(SKILLS):
            raise InputError(f"reached counts 1 to {len(SKILLS)} skills, not {self.reached}.")
        object.__setattr__(self, "unlocked", check_skills(self.unlocked))
        object.__setattr__(self, "locked", check_skills(self.locked))
        if not set(self.skills) & set(SKILL_IDS[:3]):
            raise InputError("Every problem starts with a direct addition, so leave one unlocked.")

    @property
    def skills(self) -> tuple[str, ...]:
        return check_skills({*SKILL_IDS[: self.reached], *self.unlocked} - set(self.locked))

    @property
    def newest(self) -> str:
        """The skill being taught: the latest one reached that is not locked."""
        taught = [skill for skill in self.skills if INDEX[skill] < self.reached]
        return (taught or self.skills)[-1]

    def advanced(self, mastery: Mapping[str, Mastery]) -> "Curriculum":
        """Give this curriculum with one more skill, if the newest is mastered and no other is weak.

        Otherwise, or with no skill left to open, the curriculum is returned unchanged. A stuck
        skill holds nothing back: it is flagged for the teacher, and the child moves on.
        """
        newest = mastery[self.newest]
        held = any(mastery[skill].weak and not mastery[skill].stuck for skill in self.skills)
        ahead = [skill for skill in SKILL_IDS[self.reached :] if skill not in self.locked]
        if held or not ahead or not (newest.mastered or newest.stuck):
            return self
        return replace(self, reached=INDEX[ahead[0]] + 1)


@dataclass(frozen=True)
class Placement:
    """The placement test's next problem (None once it is over), and its result so far.

    reached: how many skills, in teaching order, the child would start with.
    """

    problem: Problem | None
    reached: int


def placement(history: Results, seed: int = 0) -> Placement:
    """Give a `Placement`: the test's next problem and the child's level, from its answers so far.

    The problem is None once the test is over: after 12 answers, or sooner if the level is clear.

    The test searches for the first skill not yet known, by a bisection that allows for slips and
    luck. Where the beads were watched, a skill counts only if its move was made. It starts with the
    first skill and climbs, so that a beginner is spared the hard problems.
    """
    history = as_history(history)
    known = np.arange(len(SKILLS) + 1)
    belief = 0.95**known  # Most children who sit the test are near the start.
    highest = 0
    for row in history.rows[["skills", "judged", "credited", "correct", "help"]].tolist():
        skills, judged, credited, correct, helped = row
        tested, worked = skills.bit_length(), credited | judged * correct
        passed = (skills & worked).bit_length() == tested and helped < DECOMPOSITION
        chance = np.where(known >= tested, _IF_KNOWN, _IF_UNKNOWN)
        belief = belief * (chance if passed else 1 - chance)
        belief /= belief.sum()
        highest = max(highest, tested * passed)
    below = np.cumsum(belief) / belief.sum()
    # Starting too low costs a few easy problems; starting too high skips lessons.
    reached = min(int(np.searchsorted(below, 0.3)) + 1, len(SKILLS))
    if len(history) >= PLACEMENT_LENGTH or belief.max() > _SURE * belief.sum():
        return Placement(None, reached)
    target = SKILL_IDS[min(abs(below[:-1] - 0.45).argmin(), _CLIMB * highest)]
    rng = generator_for(seed, history.rows)
    if not highest and (terms := first_steps(mask_of([target]), target, rng, history.answers)):
        return Placement(Problem(terms, target, "placement"), reached)
    problem = isolate(target, (2, 3), rng, history.answers)
    return Placement(replace(problem, purpose="placement"), reached)
