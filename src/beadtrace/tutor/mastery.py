"""What is reported about each skill, whichever learner model gave the figures."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from beadtrace.soroban.aiming import is_guessable
from beadtrace.soroban.skills import INDEX, mask_of
from beadtrace.tutor.factors import COMPLEMENTS, FIRST_TRANSFER
from beadtrace.tutor.history import Bools, Floats
from beadtrace.tutor.tally import SkillCounts

WEAK_BELOW, WEAK_CONFIDENCE = 0.5, 0.3
AUTOMATED = 0.8
CONFIDENCE_THRESHOLD = 0.5
OWN_WORK_FOR_MASTERY, _UNAIDED_FOR_MASTERY = 8, 4
# A skill is stuck when its estimate is under a bar that rises with the problems spent on it.
_STUCK_AFTER, _STUCK_BELOW = (54, 240), (0.25, AUTOMATED)
STUCK_FAILURES = 8
_TO_TELL = 3  # The attempts inside products that can set a complement apart there.


class Estimates(NamedTuple):
    """A learner model's estimates, as arrays with one value for each skill; see `Mastery`."""

    p_known: Floats
    p_correct: Floats
    low: Floats
    high: Floats
    multiplier: Floats


class Trail(NamedTuple):
    """A learner model's estimates around each of a child's results: (n_rows, n_skills or more).

    Each row uses only the results up to its own. A factor is a skill or an ability.
    before, after: each factor's chance of working, or 1 where the row does not use it.
    doubt: how much of a miss each skill would take, up to a constant.
    """

    before: Floats
    after: Floats
    doubt: Floats


class Mastery(NamedTuple):
    """What the tutor knows of one skill of one child.

    p_correct: the chance that the skill works unaided. p_known: BKT's P(known) under a published
        policy, and the same as `p_correct` under the planner.
    low, high, level: bounds on `p_known`, and the chance that the truth lies between them; None
        where they are only a display range.
    confidence: from 0 to 1, growing with `attempts`. zone: see `zone_of`.
    multiplier: how much a published policy inflates the skill's cost.
    mastered: it is automated, and has been seen to work without help.
    stuck: practice has not helped, so the teacher should look, and the child moves on.
    in_products: the figures are those of this complement inside products and quotients, where it is
        clearly worse than in sums.
    """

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
    in_products: bool = False

    @property
    def weak(self) -> bool:
        return bool(is_weak(self.p_known, self.confidence))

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
        """The skill's state, in the words of the attempts table's `status` column."""
        return "mastered" if self.mastered else "promoted" if self.stuck else "incomplete"


def zone_of(p_known: float, confidence: float, threshold: float = CONFIDENCE_THRESHOLD) -> str:
    """Classify a skill's estimate as "struggling" (under 0.5), "automated" (0.8 up) or "learning".

    With a `confidence` under `threshold`, it is always "learning".
    """
    if confidence < threshold or WEAK_BELOW <= p_known < AUTOMATED:
        return "learning"
    return "struggling" if p_known < WEAK_BELOW else "automated"


def mastered_skills(skills: Sequence[str], known: Floats, counts: SkillCounts) -> Bools:
    """Flag each skill that is mastered: confidently at 0.8 or more, and seen to work unaided.

    The result is a Boolean array aligned with `known`. `skills` are the open skills: if their sums
    have so few answers that guessing would work, nothing counts as mastered.
    """
    automated = (known >= AUTOMATED) & (counts.confidence >= CONFIDENCE_THRESHOLD)
    return automated & _is_proven(skills, counts)


def stuck_skills(known: Floats, counts: SkillCounts) -> Bools:
    """Flag each skill on which the child is stuck, so that more practice is not helping.

    That is so if, after 54 problems or more spent on it, its estimate is still low or it has hardly
    ever worked unaided. Only problems of its own operation count for the latter: a child who cannot
    divide has no chance to show the subtraction inside a quotient. A low skill is stuck sooner if
    it fails eight times in a row.
    """
    behind = known < np.interp(counts.spent, _STUCK_AFTER, _STUCK_BELOW)
    had_its_run = (counts.spent >= _STUCK_AFTER[0]) | (counts.failures >= STUCK_FAILURES)
    unproven = (counts.spent_at_home >= _STUCK_AFTER[0]) & (counts.unaided < _UNAIDED_FOR_MASTERY)
    stuck: Bools = (behind & had_its_run) | unproven
    return stuck


def _is_proven(skills: Sequence[str], counts: SkillCounts) -> Bools:
    """Say of each skill whether it has been seen to work without help often enough.

    The result is a Boolean array aligned with `counts`. It is all false if sums of the open
    `skills` have so few answers that guessing would work.
    """
    proof = (counts.own_work >= OWN_WORK_FOR_MASTERY) & (counts.unaided >= _UNAIDED_FOR_MASTERY)
    return proof & (not is_guessable(mask_of(skills)))


def report(
    skills: Sequence[str],
    estimates: Estimates,
    level: float | None,
    counts: SkillCounts,
    threshold: float,
) -> dict[str, Mastery]:
    """Combine a model's estimates and a child's counts into a `Mastery` for each of `skills`.

    Returns them in a dict by skill id. A complement that is clearly worse inside products and
    quotients than in sums is reported with its figures from there.
    level: the coverage of the estimates' intervals, if they have one.
    threshold: the confidence under which a skill's zone is "learning".
    """
    flags = (
        _is_proven(skills, counts),
        mastered_skills(skills, estimates.p_known, counts),
        stuck_skills(estimates.p_known, counts),
    )
    figures = (counts.confidence, counts.accuracy, counts.attempts, counts.days_since)
    table = list(zip(*(column.tolist() for column in (*estimates, *figures, *flags)), strict=True))
    levels, masteries = estimates.p_known, {}
    worse = {
        int(own): transfer
        for transfer, own in zip(range(FIRST_TRANSFER, len(levels)), COMPLEMENTS, strict=False)
        if levels[transfer] < min(levels[own], AUTOMATED) and counts.attempts[transfer] >= _TO_TELL
    }
    for skill in skills:
        index = INDEX[skill]
        known, correct, low, high, multiplier, *rest = table[worse.get(index, index)]
        confidence, accuracy, attempts, days, proven, mastered, stuck = rest
        zone = zone_of(known, confidence, threshold)
        # The planner expects practice to teach, even copied work, so it asks for proof as well.
        if level is not None and zone == "automated" and not proven:
            zone = "learning"
        masteries[skill] = Mastery(
            *(skill, known, correct, low, high, level, confidence, zone, int(attempts), accuracy),
            *(None if math.isnan(days) else days, multiplier, mastered, stuck, index in worse),
        )
    return masteries


def is_weak(
    p_known: Any, confidence: Any, below: float = WEAK_BELOW, sure: float = WEAK_CONFIDENCE
) -> Any:
    """Say whether `p_known` is under `below`, with a `confidence` of at least `sure`.

    Given arrays, it returns an array with a flag for each skill.
    """
    return (confidence >= sure) & (p_known < below)
