"""Choose each problem's skills for what they will teach and what they will reveal."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from beadtrace.soroban.abacus import problem_mask
from beadtrace.soroban.aiming import aim
from beadtrace.soroban.combinations import skill_sets
from beadtrace.soroban.generator import build
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import INDEX, SKILL_IDS, mask_of, skills_in
from beadtrace.tutor.attention import engagement
from beadtrace.tutor.growth import KINDS, LEVELS
from beadtrace.tutor.history import Floats, History
from beadtrace.tutor.joint import Belief
from beadtrace.tutor.mastery import AUTOMATED, PRACTICE_CAP
from beadtrace.tutor.tally import Tally

# A gap is a skill that began under about 28%. It stays the goal until it passes about 90%.
_BEGAN_WEAK = 1 / (1 + np.exp((LEVELS - 0.28) / 0.056))
_UNFINISHED = 1 / (1 + np.exp((LEVELS - 0.9) / 0.03))
_SHORTFALL = 0.3 * np.maximum(0.9 - LEVELS, 0)
_SEVERAL_WEAK = [list(KINDS).index(kind) for kind in ("patchy", "mixed", "beginner")]
_FAIR_RUN, _LONGER_REST_EVERY = 80, 40
_MISSES_BEFORE_EASING, _SURE_MISS, _RECENT = 6, 0.07, 4
_EASY_CURIOSITY, _EASY_COMFORT = 400.0, 3.0
_STALE_DAYS = 7
_NOISE = 0.02  # Guesses and slips of the pen add this much variance to any answer.


def stalled(belief: Belief, counts: Tally) -> Floats:
    """1 for a skill that has had a fair run of practice and is not improving."""
    flat = belief.now[:, [0, -1]].sum(axis=(1, 2)) > 0.7
    levelled_off = (counts.attempts >= _FAIR_RUN) & flat & (belief.mean < 0.7)
    capped = (counts.attempts >= PRACTICE_CAP) & (belief.mean < AUTOMATED)
    return np.where(levelled_off | capped, 1.0, 0.0)


def plan_problems(
    skills: Sequence[str],
    history: History,
    belief: Belief,
    counts: Tally,
    assigned: Sequence[str],
    min_success: float,
    rng: np.random.Generator,
) -> Iterator[Problem]:
    """An endless run of problems, each allowing for what those before it should achieve."""
    allowed, position = mask_of(skills), len(history)
    masks, members = _candidates(allowed)
    while not len(masks):  # Only single numbers can be set, or nothing, which `aim` explains.
        yield aim(allowed, 0, (2, 4), rng)

    mean, variance = belief.mean, belief.variance
    need, curiosity = _need(belief), _curiosity(belief, position, len(skills))
    is_assigned = np.isin(np.arange(len(need)), [INDEX[skill] for skill in assigned])
    stale = np.where(counts.days_since >= _STALE_DAYS, counts.days_since, 0)
    review = np.minimum(0.3 * stale / _STALE_DAYS, 0.9)
    rest = stalled(belief, counts) * (1 + (counts.attempts - _FAIR_RUN) // _LONGER_REST_EVERY)
    since, alone = counts.problems_since.copy(), counts.alone.copy()
    # A skill that opens many problems is confounded with them all until it is tried alone.
    anchoring = 3 * counts.attempts / max(position, 1)
    effort = (0.004 + 6e-5 * curiosity) * (1 + 3 * (1 - mean))
    seen = {result.terms for result in history.recent}
    successes = np.flatnonzero(history.rows["correct"])
    misses = position - 1 - successes[-1] if len(successes) else position
    outcomes = deque(history.rows["correct"][-_RECENT:].tolist(), _RECENT)
    tired = engagement(history).ease_off

    while True:
        easing = (misses and misses % _MISSES_BEFORE_EASING == 0) or (tired and position % 3 == 0)
        easing = easing or sum(outcomes) < min_success * len(outcomes)
        gain = np.minimum(need + review, 1) * rng.uniform(0.97, 1, len(need))
        # An assigned or overdue skill outranks any wish to know more; a resting one is left out.
        pull = (1 + curiosity / 100) * (review + is_assigned * (since >= 1) - 9 * (since < rest))
        solo = anchoring * mean * (1 - mean) / (5 + alone) ** 2
        weights = (0.0, _EASY_CURIOSITY, _EASY_COMFORT) if easing else (1.0, curiosity, 0.0)
        best = _best_set(members, mean, variance, solo, gain, pull - effort, *weights)
        terms = _realise(int(masks[best]), seen, rng)
        used = [INDEX[skill] for skill in skills_in(problem_mask(terms))]
        target = max(used, key=lambda skill: gain[skill] + pull[skill] + variance[skill])
        purpose = "focus" if need[target] > 0.4 or is_assigned[target] else "diagnose"
        purpose = "ease" if easing else "review" if review[target] else purpose
        yield Problem(terms, SKILL_IDS[target], purpose)

        success = mean[used].prod()
        revealed = (variance[used] * success / mean[used]) ** 2 / (success * (1 - success) + _NOISE)
        variance[used] -= np.minimum(revealed, 0.7 * variance[used])
        need[used] *= 0.98
        alone[used] += len(used) == 1
        since += 1
        since[used] = review[used] = 0
        seen.add(terms)
        outcomes.append(success)
        misses, position = misses + 1 if success < _SURE_MISS and not easing else 0, position + 1


def _need(belief: Belief) -> Floats:
    """How much each skill stands to gain from one more problem, from 0 to about 1."""
    gap = (belief.first.sum(axis=1) @ _BEGAN_WEAK) * (belief.levels @ _UNFINISHED)
    standing_still = belief.now[:, 0].sum(axis=1)
    need: Floats = (gap + belief.levels @ _SHORTFALL) * (1 - standing_still**2)
    return need


def _curiosity(belief: Belief, answers: int, skills: int) -> float:
    """The worth of information against practice.

    With one gap, closing it matters most. With several, the order of work depends on knowing them
    all. Either way, the longer a child has practised, the less a few test problems set them back.
    """
    several = belief.learner[:, _SEVERAL_WEAK].sum()
    patience = min(0.1 + answers / 100, 1.8) ** 2 * min(12 / skills, 1)
    return float(15 + (130 + 7000 * several**2.5) * patience)


@lru_cache(maxsize=128)
def _candidates(allowed: int) -> tuple[NDArray[np.int64], NDArray[np.int8]]:
    """Each set of skills that can make a problem: its mask, and its skills followed by -1."""
    masks = skill_sets(allowed)
    has = masks[:, None] >> np.arange(len(SKILL_IDS)) & 1
    width = int(has.sum(axis=1).max(initial=2))
    members = np.sort(np.where(has, np.arange(len(SKILL_IDS)), -1), axis=1)[:, ::-1][:, :width]
    return masks, members.astype(np.int8, order="C")


def _realise(
    mask: int, seen: Collection[tuple[int, ...]], rng: np.random.Generator
) -> tuple[int, ...]:
    """Terms that use exactly these skills, and were not set lately if that can be helped."""
    needs = [mask_of([skill]) for skill in skills_in(mask)]
    for _ in range(5):
        shapes = (build(mask, needs, lengths, 2, rng) for lengths in ((3, 4), (2, 2), (1, 6)))
        terms = next(filter(None, shapes))
        if terms not in seen:
            break
    return terms


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _best_set(
    members: NDArray[np.int8],
    mean: Floats,
    variance: Floats,
    solo: Floats,
    gain: Floats,
    extra: Floats,
    drive: float,
    curiosity: float,
    comfort: float,
) -> int:
    """The row of `members` with the best mix of practice, information and success.

    Gains combine like chances: several suspects add up, but a second known gap adds nothing.
    """
    doubt = (variance / mean) ** 2
    best, best_score = 0, -np.inf
    for row in range(len(members)):
        success, idle, extras, doubts = 1.0, 1.0, 0.0, 0.0
        for column in range(members.shape[1]):
            skill = members[row, column]
            if skill >= 0:
                success *= mean[skill]
                idle *= 1 - gain[skill]
                extras += extra[skill]
                doubts += doubt[skill]
        # The variance that one right-or-wrong answer is expected to remove from these skills.
        information = doubts * success**2 / (success * (1 - success) + _NOISE)
        if members[row, 1] < 0:
            information = max(information, solo[members[row, 0]])
        score = drive * (1 - idle + extras) + curiosity * information + comfort * success
        if score > best_score:
            best, best_score = row, score
    return best
