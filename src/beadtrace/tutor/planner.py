"""Choose each problem's skills for what they will teach and what they will reveal."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from beadtrace.compiled import kernel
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

# A gap is a skill that began under about 37%. It stays the goal until it passes about 93%.
_BEGAN_WEAK = 1 / (1 + np.exp((LEVELS - 0.37) / 0.056))
_UNFINISHED = 1 / (1 + np.exp((LEVELS - 0.93) / 0.03))
_SHORTFALL = 0.15 * np.maximum(0.9 - LEVELS, 0)
_OPEN_GAP = 0.4
_SEARCH = 0.22  # One lucky answer can hide a gap, so little-tried skills get a bonus.
_OVERLAP = 0.3  # A second gap in a problem adds this much less than the first.
_APART_EVERY = 3
_UNEVENNESS = {"gaps": 0.25, "uneven": 0.7, "mixed": 1.0, "beginner": 0.25}
_UNEVEN = np.array([*(_UNEVENNESS.get(kind, 0.0) for kind in KINDS), 0.5])
_LEAST_CURIOSITY, _SURVEY_LENGTH = 5.0, 240
_FAIR_RUN, _LONGER_REST_EVERY = 80, 55
_MISSES_BEFORE_EASING, _SURE_MISS, _RECENT = 6, 0.07, 4
_EASY_CURIOSITY, _EASY_COMFORT, _EASY_FROM = 400.0, 3.0, 0.7
_STALE_DAYS, _TURN = 7, 15
_SETS_TRIED, _DRAWS, _REPEAT_AFTER, _LATELY = 4, 5, 6, 200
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
    need, wish_to_know = _need(belief) * _flags(skills), _curiosity(belief, position, len(skills))
    is_assigned, stuck = _flags(assigned), stalled(belief, counts)
    widest_gap = (need * (1 - stuck)).max()  # Of those that practice may still close.
    search, rest = _SEARCH * max(1 - widest_gap, 0), _rest(counts, widest_gap) * stuck
    stale = np.where(counts.days_since >= _STALE_DAYS, counts.days_since, 0)
    review = np.minimum(0.3 * stale / _STALE_DAYS, 0.9)
    easy = (mean > _EASY_FROM) * _flags(skills_in(int(np.bitwise_or.reduce(masks))))
    since, alone, tried = counts.problems_since.copy(), counts.alone.copy(), counts.attempts.copy()
    # A skill that opens many problems is confounded with them all until it is tried alone.
    anchoring = 3 * counts.attempts / max(position, 1) * mean * (1 - mean)
    # Likewise gaps that are always practised together, once both work often enough to measure.
    tangled = np.flatnonzero((need > _OPEN_GAP) & (mean > 0.2) & (counts.attempts >= 20))
    seen, morale = [result.terms for result in history.recent], _Morale(history, min_success)

    while True:
        easing = morale.needs_lifting(position)
        # However uneven the child, measuring must not crowd out practice for long.
        must_practise = position >= _SURVEY_LENGTH and position % 3 and need.max() > _OPEN_GAP
        curiosity = _LEAST_CURIOSITY if must_practise else wish_to_know
        # With no gap open, every skill takes its turn, in case its estimate is too hopeful.
        review[(since >= _TURN + len(skills)) & (review == 0)] = search * (search > _SEARCH / 2)
        gain = np.minimum(need + review + search / (1 + tried), 1) * rng.uniform(0.97, 1, len(need))
        # An assigned or overdue skill outranks any wish to know more; a resting one is left out.
        pull = (1 + curiosity / 100) * (review + is_assigned * (since >= 1) - 9 * (since < rest))
        if position % _APART_EVERY == 0 and len(tangled) > 1:
            pull[rng.permutation(tangled)[1:]] -= 1
        effort = (0.005 + 1.3e-4 * curiosity) * (1 + 3 * (1 - mean))
        aims = (gain, pull - effort, curiosity, 0.0)
        if easing:
            # Easy problems take the strong skills in turn, which shows up a second, hidden gap.
            turn = easy * (np.arange(len(easy)) == (easy * (1 + since)).argmax())
            aims = (np.zeros_like(gain), turn, _EASY_CURIOSITY, _EASY_COMFORT)
        solo = anchoring / (5 + alone) ** 2
        scores = _score_sets(members, mean, variance, solo, *aims)
        terms = _fresh_terms(masks, scores, seen, rng)
        used = [INDEX[skill] for skill in skills_in(problem_mask(terms))]
        target = max(used, key=lambda skill: gain[skill] + pull[skill] + variance[skill])
        purpose = "focus" if need[target] > _OPEN_GAP or is_assigned[target] else "diagnose"
        purpose = "ease" if easing else "review" if review[target] else purpose
        support = int((mean[used].min() < np.array([0.2, 0.4, 0.6])).sum())
        yield Problem(terms, SKILL_IDS[target], purpose, support=support)

        success = mean[used].prod()
        revealed = (variance[used] * success / mean[used]) ** 2 / (success * (1 - success) + _NOISE)
        variance[used] -= np.minimum(revealed, 0.5 * variance[used])
        tried[used] += 1
        alone[used] += len(used) == 1
        since += 1
        since[used] = review[used] = 0
        seen.append(terms)
        morale.expect(success, easing)
        position += 1


class _Morale:
    """How the last few problems went, or are expected to go."""

    def __init__(self, history: History, min_success: float) -> None:
        correct = history.rows["correct"]
        successes = np.flatnonzero(correct)
        self.misses = len(correct) - 1 - int(successes[-1]) if len(successes) else len(correct)
        self.outcomes = deque(correct[-_RECENT:].tolist(), _RECENT)
        self.min_success, self.tired = min_success, engagement(history).ease_off

    def needs_lifting(self, position: int) -> bool:
        return (
            (self.misses > 0 and self.misses % _MISSES_BEFORE_EASING == 0)
            or (self.tired and position % 3 == 0)
            or sum(self.outcomes) < self.min_success * len(self.outcomes)
        )

    def expect(self, success: float, eased: bool) -> None:
        self.outcomes.append(success)
        self.misses = self.misses + 1 if success < _SURE_MISS and not eased else 0


def _flags(skills: Sequence[str]) -> Floats:
    flags: Floats = 1.0 * (mask_of(skills) >> np.arange(len(SKILL_IDS)) & 1)
    return flags


def _need(belief: Belief) -> Floats:
    """How much each skill stands to gain from one more problem, from 0 to about 1."""
    gap = (belief.first.sum(axis=1) @ _BEGAN_WEAK) * (belief.levels @ _UNFINISHED)
    standing_still = belief.now[:, 0].sum(axis=1)
    need: Floats = (gap + belief.levels @ _SHORTFALL) * (1 - 0.6 * standing_still**2)
    return need


def _rest(counts: Tally, widest_gap: float) -> Floats:
    """How many problems must pass before a stalled skill returns.

    It gives way at once to any other gap. With none it tapers off, since insight can come late.
    """
    rest: Floats = counts.attempts // _LONGER_REST_EVERY - 1 + 2 * (widest_gap > _OPEN_GAP)
    return rest


def _curiosity(belief: Belief, answers: int, skills: int) -> float:
    """The worth of information against practice.

    With clear gaps, closing them matters most. With skills at every level, the order of work
    depends on knowing them all. The longer a child has practised, the less a test costs them.
    """
    uneven = belief.learner.sum(axis=0) @ _UNEVEN
    patience = min((answers + 5) / 75, 1.7) ** 2.5 * min(12 / skills, 1)
    return float(_LEAST_CURIOSITY + (10 + 14_000 * uneven**3) * patience)


@lru_cache(maxsize=128)
def _candidates(allowed: int) -> tuple[NDArray[np.int64], NDArray[np.int8]]:
    """Each set of skills that can make a problem: its mask, and its skills followed by -1."""
    masks = skill_sets(allowed)
    has = masks[:, None] >> np.arange(len(SKILL_IDS)) & 1
    width = int(has.sum(axis=1).max(initial=2))
    members = np.sort(np.where(has, np.arange(len(SKILL_IDS)), -1), axis=1)[:, ::-1][:, :width]
    return masks, members.astype(np.int8, order="C")


def _fresh_terms(
    masks: NDArray[np.int64],
    scores: Floats,
    seen: Sequence[tuple[int, ...]],
    rng: np.random.Generator,
) -> tuple[int, ...]:
    """Terms with exactly the best set of skills or, rather than repeat one just set, the next best.

    Some sets make very few problems: the heaven bead alone has only 5 + 50 and 50 + 5.
    """
    repeats, lately = [], set(seen[-_LATELY:])
    for _ in range(min(_SETS_TRIED, len(masks))):
        best = scores.argmax()
        mask, scores[best] = int(masks[best]), -np.inf
        needs = [mask_of([skill]) for skill in skills_in(mask)]
        for _ in range(_DRAWS):
            shapes = (build(mask, needs, lengths, 2, rng) for lengths in ((3, 4), (2, 2), (1, 6)))
            terms = next(filter(None, shapes))
            if terms not in lately:
                return terms
            repeats.append(terms)
        for terms in repeats:
            if terms not in seen[-_REPEAT_AFTER:]:
                return terms
    return repeats[0]


@kernel
def _score_sets(
    members: NDArray[np.int8],
    mean: Floats,
    variance: Floats,
    solo: Floats,
    gain: Floats,
    extra: Floats,
    curiosity: float,
    comfort: float,
) -> Floats:
    """For each row of `members`, its mix of practice, information and success."""
    doubt = (variance / mean) ** 2
    scores = np.empty(len(members))
    for row in range(len(members)):
        success, idle, extras, doubts = 1.0, 1.0, 0.0, 0.0
        for column in range(members.shape[1]):
            skill = members[row, column]
            if skill >= 0:
                success *= mean[skill]
                idle *= 1 - _OVERLAP * gain[skill]
                extras += extra[skill]
                doubts += doubt[skill]
        # The variance that one right-or-wrong answer is expected to remove from these skills.
        information = doubts * success**2 / (success * (1 - success) + _NOISE)
        if members[row, 1] < 0:
            information = max(information, solo[members[row, 0]])
        scores[row] = (1 - idle) / _OVERLAP + extras + curiosity * information + comfort * success
    return scores
