"""Choose each problem's skills for what they will teach and what they will reveal."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from beadtrace.soroban.abacus import problem_mask
from beadtrace.soroban.combinations import skill_sets
from beadtrace.soroban.generator import build
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import INDEX, SKILL_IDS, mask_of, skills_in
from beadtrace.tutor.attention import engagement
from beadtrace.tutor.growth import LEVELS
from beadtrace.tutor.history import Floats, History
from beadtrace.tutor.joint import Belief
from beadtrace.tutor.mastery import PRACTICE_CAP
from beadtrace.tutor.published import aim
from beadtrace.tutor.tally import Tally

T = dict(  # noqa: C408
    gap=0.3,
    goal=0.86,
    deficit=0.15,
    info=30.0,
    info2=60.0,
    effort=0.02,
    second=0.4,
    misses=6,
    grace=80,
    still=0.8,
    rest=4,
    plan=1.0,
    ease=3.0,
    power=1.0,
)


def stalled(belief: Belief, counts: Tally) -> Floats:
    """1 for a skill that has had a fair run of practice and is not improving."""
    still = belief.now[:, 0].sum(axis=1) > T["still"]
    spent = ((counts.attempts >= T["grace"]) & still) | (counts.attempts >= PRACTICE_CAP)
    return (spent & (belief.mean < 0.7)).astype(float)


def plan_problems(
    skills: Sequence[str],
    history: History,
    belief: Belief,
    counts: Tally,
    assigned: Sequence[str],
    rng: np.random.Generator,
) -> Iterator[Problem]:
    """An endless run of problems, each allowing for what those before it should achieve."""
    allowed = mask_of(skills)
    masks, members = _candidates(allowed)
    mean, variance = belief.mean, belief.variance
    began_weak = belief.first.sum(axis=1) @ _soft(T["gap"], 0.06)
    gap = began_weak ** T["power"] * (belief.levels @ _soft(T["goal"], 0.03))
    need = gap + T["deficit"] * (belief.levels @ np.maximum(0.9 - LEVELS, 0))
    need[[INDEX[skill] for skill in assigned]] += 1
    review = np.nan_to_num(counts.days_since / 7).clip(0, 3) * (counts.days_since >= 7) * 0.3
    resting, since = stalled(belief, counts) > 0, counts.problems_since.copy()
    curiosity = T["info"] + T["info2"] * belief.learner[:, 2:].sum()
    effort = T["effort"] * (1 + 3 * (1 - mean))
    seen = {result.terms for result in history.recent}
    misses = next((i for i, r in enumerate(reversed(history.recent)) if r.correct), len(history))
    tired, position = engagement(history).ease_off, len(history)
    while True:
        if not len(masks):
            yield aim(allowed, 0, (2, 4), rng)
            continue
        easing = (misses > 0 and misses % T["misses"] == 0) or (tired and position % 3 == 0)
        gain = np.where(resting & (since < T["rest"]), -1.0, need) + review
        gain = gain * rng.uniform(0.95, 1.05, len(gain))
        weights = (0.0, T["info"], T["ease"]) if easing else (1.0, curiosity, 0.0)
        best = _best_set(
            members, mean, variance, weights[0] * gain, effort, weights[1], weights[2], T["second"]
        )
        terms = _realise(int(masks[best]), seen, rng)
        used = [INDEX[skill] for skill in skills_in(problem_mask(terms))]
        success = mean[used].prod()
        target = max(used, key=lambda skill: gain[skill] + curiosity * variance[skill] / 10)
        purpose = "review" if review[target] else "focus" if need[target] > 0.4 else "diagnose"
        yield Problem(terms, SKILL_IDS[target], "ease" if easing else purpose)

        variance = variance.copy()
        learned = (variance[used] * success / mean[used]) ** 2 / (success * (1 - success) + 0.02)
        variance[used] -= np.minimum(T["plan"] * learned, 0.7 * variance[used])
        need[used] *= 0.99
        review[used] = 0
        since += 1
        since[used] = 0
        seen.add(terms)
        misses, position = misses + 1 if success < 0.2 and not easing else 0, position + 1


def _soft(threshold: float, width: float) -> Floats:
    """For each level, 1 well below the threshold and 0 well above it."""
    below: Floats = 1 / (1 + np.exp((LEVELS - threshold) / width))
    return below


@lru_cache(maxsize=128)
def _candidates(allowed: int) -> tuple[NDArray[np.int64], NDArray[np.int8]]:
    """Each set of skills that can make a problem: its mask, and its skills followed by -1."""
    masks = skill_sets(allowed)
    has = masks[:, None] >> np.arange(len(SKILL_IDS)) & 1
    width = int(has.sum(axis=1).max(initial=0))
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
    gain: Floats,
    effort: Floats,
    curiosity: float,
    comfort: float,
    second: float,
) -> int:
    """The row of `members` with the best mix of practice, information, success and effort."""
    doubt = (variance / mean) ** 2
    best, best_score = 0, -np.inf
    for row in range(len(members)):
        success, top, score, doubts = 1.0, 0.0, 0.0, 0.0
        for column in range(members.shape[1]):
            skill = members[row, column]
            if skill >= 0:
                success *= mean[skill]
                top = max(top, gain[skill])
                score += second * gain[skill] - effort[skill]
                doubts += doubt[skill]
        # The variance that one right-or-wrong answer is expected to remove, over these skills.
        information = doubts * success**2 / (success * (1 - success) + 0.02)
        score += (1 - second) * top + curiosity * information + comfort * success
        if score > best_score:
            best, best_score = row, score
    return best
