"""What the planner reads from a belief: which skills need work, and how much a test is worth."""

import numpy as np

from beadtrace.tutor.growth import KINDS, LEVELS
from beadtrace.tutor.history import Floats
from beadtrace.tutor.joint import Belief
from beadtrace.tutor.mastery import AUTOMATED, PRACTICE_CAP
from beadtrace.tutor.tally import SkillCounts

OPEN_GAP = 0.4  # A skill with more need than this is being worked on.
LEAST_CURIOSITY = 20.0

# A gap is a skill that began under about 37%. It stays the goal until it passes about 93%.
_BEGAN_WEAK = 1 / (1 + np.exp((LEVELS - 0.37) / 0.056))
_UNFINISHED = 1 / (1 + np.exp((LEVELS - 0.93) / 0.03))
_SHORTFALL = 0.15 * np.maximum(0.9 - LEVELS, 0)
_UNEVENNESS = {"gaps": 0.25, "uneven": 0.7, "mixed": 1.0, "beginner": 0.25, "shaky": 1.0}
_UNEVEN = np.array([*(_UNEVENNESS.get(kind, 0.0) for kind in KINDS), 0.5])
_FAIR_RUN, _LONGER_REST_EVERY = 80, 55


def need(belief: Belief) -> Floats:
    """How much each skill stands to gain from one more problem, from 0 to about 1."""
    gap = (belief.first.sum(axis=1) @ _BEGAN_WEAK) * (belief.levels @ _UNFINISHED)
    standing_still = belief.now[:, 0].sum(axis=1)
    needs: Floats = (gap + belief.levels @ _SHORTFALL) * (1 - 0.6 * standing_still**2)
    return needs


def stalled(belief: Belief, counts: SkillCounts) -> Floats:
    """1 for a skill that has had a fair run of practice and is not improving."""
    flat = belief.now[:, [0, -1]].sum(axis=(1, 2)) > 0.7
    levelled_off = (counts.practice >= _FAIR_RUN) & flat & (belief.mean < 0.7)
    capped = (counts.practice >= PRACTICE_CAP) & (belief.mean < AUTOMATED)
    return np.where(levelled_off | capped, 1.0, 0.0)


def rest(counts: SkillCounts, widest_gap: float) -> Floats:
    """How many problems must pass before a stalled skill returns.

    It gives way at once to any other gap. With none it tapers off, since insight can come late.
    """
    problems: Floats = counts.practice // _LONGER_REST_EVERY - 1 + 2 * (widest_gap > OPEN_GAP)
    return problems


def curiosity(belief: Belief, answers: int, skills: int) -> float:
    """The worth of information against practice.

    With clear gaps, closing them matters most. With skills at every level, the order of work
    depends on knowing them all. The longer a child has practised, the less a test costs them.
    Direct addition is in most problems, so while it is weak, no other estimate can be trusted.
    """
    uneven = belief.learner.sum(axis=0) @ _UNEVEN
    patience = min((answers + 5) / 75, 1.7) ** 2.5 * min(12 / skills, 1)
    confounded = max(0.75 - belief.mean[0], 0) * min(answers / 60, 1)
    return float(LEAST_CURIOSITY + (10 + 14_000 * uneven**3) * patience + 3000 * confounded)
