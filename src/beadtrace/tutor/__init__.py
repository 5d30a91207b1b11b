"""History -> mastery -> next problems. Pure: no database and no clock."""

from beadtrace.soroban.problems import Problem
from beadtrace.tutor.attention import Engagement, engagement
from beadtrace.tutor.curriculum import (
    PHASE_SKILL,
    PLACEMENT_LENGTH,
    Curriculum,
    Placement,
    phase_of,
    placement,
)
from beadtrace.tutor.engine import POLICIES, POLICY_DESCRIPTIONS, Explanation, Tutor
from beadtrace.tutor.fitting import PriorsFit, fit_priors
from beadtrace.tutor.history import History, Result
from beadtrace.tutor.mastery import Mastery, zone_of
from beadtrace.tutor.priors import Priors
from beadtrace.tutor.published import Targeting
from beadtrace.tutor.sessions import PARTS, session_length
from beadtrace.tutor.trials import assign_arms, probes

__all__ = [
    "PARTS",
    "PHASE_SKILL",
    "PLACEMENT_LENGTH",
    "POLICIES",
    "POLICY_DESCRIPTIONS",
    "Curriculum",
    "Engagement",
    "Explanation",
    "History",
    "Mastery",
    "Placement",
    "Priors",
    "PriorsFit",
    "Problem",
    "Result",
    "Targeting",
    "Tutor",
    "assign_arms",
    "engagement",
    "fit_priors",
    "phase_of",
    "placement",
    "probes",
    "session_length",
    "zone_of",
]
