"""What is reported about each skill, whichever estimator gave the figures."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from beadtrace.soroban.aiming import is_guessable
from beadtrace.soroban.skills import INDEX, mask_of
from beadtrace.tutor.history import Floats
from beadtrace.tutor.tally import SkillCounts

WEAK_BELOW, WEAK_CONFIDENCE = 0.5, 0.3
AUTOMATED = 0.8
CONFIDENCE_THRESHOLD = 0.5
PRACTICE_CAP = 240
OWN_WORK_FOR_MASTERY, _UNAIDED_FOR_MASTERY = 8, 4


class Estimates(NamedTuple):
    """One value for each of the 34 skills."""

    p_known: Floats
    p_correct: Floats
    low: Floats
    high: Floats
    multiplier: Floats
    stalled: Floats  # 1 where practice has stopped helping.


class Mastery(NamedTuple):
    """`level` is the chance that the truth lies in [low, high]; None for a display range."""

    skill: str
    p_known: float
    p_correct: float
    low: float
    high: float
    level: float | None
    confidence: float
    zone: str
    attempts: int
    accuracy: float
    days_since: float | None
    multiplier: float
    mastered: bool
    stuck: bool

    @property
    def weak(self) -> bool:
        return self.confidence >= WEAK_CONFIDENCE and self.p_known < WEAK_BELOW

    @property
    def confidence_label(self) -> str:
        if self.confidence > 0.7:
            return "confident"
        return "moderate" if self.confidence > 0.4 else "uncertain"

    @property
    def staleness(self) -> str | None:
        if self.days_since is None or self.days_since < 7:
            return None
        if self.days_since < 14:
            return "not recent"
        return "rusty" if self.days_since < 30 else "very stale"

    @property
    def status(self) -> str:
        """As the attempts table records it."""
        return "mastered" if self.mastered else "promoted" if self.stuck else "incomplete"


def zone_of(p_known: float, confidence: float, threshold: float = CONFIDENCE_THRESHOLD) -> str:
    if confidence < threshold or WEAK_BELOW <= p_known < AUTOMATED:
        return "learning"
    return "struggling" if p_known < WEAK_BELOW else "automated"


def report(
    skills: Sequence[str],
    estimates: Estimates,
    level: float | None,
    counts: SkillCounts,
    threshold: float,
) -> dict[str, Mastery]:
    proof = (counts.own_work >= OWN_WORK_FOR_MASTERY) & (counts.unaided >= _UNAIDED_FOR_MASTERY)
    proof &= not is_guessable(mask_of(skills))
    columns = (*estimates, counts.confidence, counts.accuracy, counts.attempts, proof)
    table = list(zip(*(column.tolist() for column in (*columns, counts.days_since)), strict=True))
    masteries = {}
    for skill in skills:
        *figures, multiplier, stalled, confidence, accuracy, attempts, proven, days = table[
            INDEX[skill]
        ]
        known, correct, low, high = figures
        mastered = proven and zone_of(known, confidence) == "automated"
        zone = zone_of(known, confidence, threshold)
        # The planner expects practice to teach, even copied work, so it asks for proof as well.
        if level is not None and zone == "automated" and not proven:
            zone = "learning"
        masteries[skill] = Mastery(
            *(skill, known, correct, low, high, level, confidence),
            zone=zone,
            attempts=int(attempts),
            accuracy=accuracy,
            days_since=None if math.isnan(days) else days,
            multiplier=multiplier,
            mastered=mastered,
            stuck=not mastered and bool(stalled),
        )
    return masteries
