"""The planner's measures of which skills need work, and of how much it is worth testing one."""

import numpy as np

from beadtrace.tutor.growth import KINDS, LEVELS
from beadtrace.tutor.history import Floats
from beadtrace.tutor.joint import Belief
from beadtrace.tutor.tally import SkillCounts

OPEN_GAP = 0.4  # A skill with more need than this is being worked on.
LEAST_CURIOSITY = 20.0

# A gap is a skill that began under about 37%. It stays the goal until it passes about 93%.
_BEGAN_WEAK = 1 / (1 + np.exp((LEVELS - 0.37) / 0.056))
_UNFINISHED = 1 / (1 + np.exp((LEVELS - 0.93) / 0.03))
_SHORTFALL = 0.15 * np.maximum(0.9 - LEVELS, 0)
_UNEVENNESS = {"gaps": 0.25, "uneven": 0.7, "mixed": 1.0, "beginner": 0.25, "shaky": 1.0}
_UNEVEN = np.array([*(_UNEVENNESS.get(kind, 0.0) for kind in KINDS), 0.5])
_LONGER_REST_EVERY = 60


def need(belief: Belief) -> Floats:
    """Give how much each skill stands to gain from one more problem, from 0 to about 1."""
    gap = (belief.first.sum(axis=1) @ _BEGAN_WEAK) * (belief.levels @ _UNFINISHED)
    standing_still = belief.now[:, 0].sum(axis=1)
    needs: Floats = (gap + belief.levels @ _SHORTFALL) * (1 - 0.6 * standing_still**2)
    return needs


def rest(belief: Belief, counts: SkillCounts, widest_gap: float, new_move: bool) -> Floats:
    """Give, for each skill, how many problems it should be left out of if the child is stuck on it.

    It gives way to a `new_move` that is being taught, for longer with each miss in a row. If it
    seems to stand still, it also gives way to any other weak skill (`widest_gap` is the greatest
    `need`), and tapers off slowly, since insight can come late. With nothing else to learn, a
    longer wait would only hold back a slow learner.
    """
    is_flat = belief.now[:, [0, -1]].sum(axis=(1, 2)) > 0.7
    taper = counts.attempts // _LONGER_REST_EVERY - 1 + 2 * (widest_gap > OPEN_GAP)
    return np.asarray(np.maximum(is_flat * taper, new_move * np.maximum(counts.failures, 3)))


def curiosity(belief: Belief, answers: int, skills: int) -> float:
    """Give the weight that the planner puts on finding out about a child, against practice.

    With clear gaps, closing them matters most. With skills at every level, the order of work
    depends on knowing them all. The longer a child has practised, the less a test costs them.
    """
    uneven = belief.learner.sum(axis=0) @ _UNEVEN
    patience = min((answers + 5) / 75, 1.7) ** 2.5 * min(12 / skills, 1)
    return float(LEAST_CURIOSITY + (10 + 28_000 * uneven**3) * patience)
