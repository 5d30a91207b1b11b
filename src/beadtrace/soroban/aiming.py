"""Build problems that practise chosen skills, and find which problems a set of skills allows."""

from collections.abc import Container, Iterable, Sequence
from functools import cache, lru_cache

import numpy as np

from beadtrace.errors import InputError
from beadtrace.soroban import abacus, generator
from beadtrace.soroban.calculations import Calculation, Sum
from beadtrace.soroban.catalogue import SHORT, catalogue
from beadtrace.soroban.generator import DIFFERENT_ANSWERS, Budget, Spec, build, build_varied
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.search import Ints, transitions
from beadtrace.soroban.skills import DIRECT, INDEX, SKILL_IDS, SUMS, mask_of, skills_in

_DRAWS = 16


def aim(
    allowed: int,
    wanted: int,
    lengths: tuple[int, int],
    rng: np.random.Generator,
    budget: Budget | None = None,
    digits: int = 2,
    answers: Sequence[int] = (),
) -> Problem:
    """Build a `Problem` from the `allowed` skills that uses one of those `wanted` (bit masks).

    Its `target` is the wanted skill that it uses; with `wanted` 0, any problem will do. If none can
    use a wanted skill, the result is another problem, whose `note` says so. It is made shorter than
    `lengths` asks rather than repeat one of the latest `answers`.
    """
    shapes, needed = (lengths, (min(2, lengths[0]), lengths[0])), wanted
    # Where products or quotients are open, a skill drawn at random decides the operation.
    if (choices := wanted or allowed) & ~SUMS:
        drawn = mask_of([str(rng.choice(skills_in(choices)))])
        needed = wanted & SUMS if drawn & SUMS else drawn
    for shape in shapes if needed else ():
        if terms := build_varied(Spec(allowed, [needed], shape, digits), rng, answers, budget):
            targets = skills_in(abacus.problem_mask(terms) & wanted)
            return Problem(terms, target=targets[-1] if targets else None)
    unreachable = " or ".join(skills_in(wanted))
    note = f"The unlocked skills cannot reach {unreachable}." if wanted else ""
    for shape in shapes:
        if terms := build_varied(Spec(allowed, [], shape, digits), rng, answers, budget):
            return Problem(terms, note=note)
    # These skills have only a few answers, so the best that can be done is to take turns.
    for gap in range(min(len(answers), DIFFERENT_ANSWERS - 1), -1, -1):
        for shape in (*shapes, (1, 1)):
            if terms := build(Spec(allowed, [], shape, digits), rng, budget, _last(answers, gap)):
                return Problem(terms, note=note)
    raise InputError(generator.explain_failure(Spec(allowed, [], lengths, digits)))


def first_steps(
    allowed: int,
    skill: str,
    rng: np.random.Generator,
    answers: Sequence[int],
    earlier: Container[tuple[int, ...]] = (),
) -> Calculation:
    """Build a beginner's sum of two or three one-digit terms that uses `skill`.

    It keeps within the bit mask `allowed`, and differs from the `earlier` problems; the sum is
    empty if no such one is found. It avoids as many of the latest `answers` as it can. One rod has
    few answers, so as few as three may take turns, or two at the first level, where only 1 + 1
    makes 2.
    """
    spec = Spec(allowed, [mask_of([skill])], (2, 3), 1)
    for gap in range(DIFFERENT_ANSWERS - 1, allowed.bit_count() > 1, -1):
        for _ in range(_DRAWS):
            if not (terms := build(spec, rng, None, _last(answers, gap))):
                break
            if terms not in earlier:
                return terms
    return Sum()


def isolate(
    skill: str, lengths: tuple[int, int], rng: np.random.Generator, answers: Sequence[int] = ()
) -> Problem:
    """Build a problem that tests `skill`, and otherwise needs only skills taught before it.

    A sum uses only direct moves beside `skill`, where those are enough.
    """
    wanted, earlier = mask_of([skill]), SKILL_IDS[: INDEX[skill]]
    problem = aim(mask_of(earlier) & DIRECT | wanted, wanted, lengths, rng, answers=answers)
    if problem.target and wanted & SUMS:
        return problem
    # A cascade needs a ten complement, and a lone times-table fact shows little of the abacus.
    return aim(mask_of(earlier) | wanted, wanted, lengths, rng, answers=answers)


@lru_cache(maxsize=1024)
def is_guessable(allowed: int) -> bool:
    """Say whether sums from the `allowed` skills have so few answers that guessing would work."""
    return not generator.has_enough_answers(Spec(allowed, [], (2, 4), 2))


def prerequisites(skill: str, skills: Iterable[str]) -> tuple[str, ...]:
    """List what must be unlocked, beside `skills`, before a short problem can use `skill`.

    The result is a tuple of skill ids, which is empty if nothing is missing. Adding 5 with the ten
    complement needs a 5 on the rod, so it needs a way to put one there.
    """
    wanted = mask_of([skill])
    return skills_in(_missing(wanted, mask_of(skills) | wanted))


@lru_cache(maxsize=1024)
def _missing(wanted: int, allowed: int) -> int:
    """Find the skills to add to `allowed` so that varied problems can use `wanted` (bit masks).

    It starts from every skill, and drops each that is not needed, the latest taught first.
    """

    def is_enough(extra: int) -> bool:
        return generator.has_enough_answers(Spec(allowed | extra, [wanted], (2, 5), 2))

    extra = 0 if is_enough(0) else mask_of(SKILL_IDS) & ~allowed
    for skill in reversed(skills_in(extra)):
        if is_enough(fewer := extra & ~mask_of([skill])):
            extra = fewer
    return extra


def _last(answers: Sequence[int], count: int) -> Sequence[int]:
    return answers[max(len(answers) - count, 0) :]


MOST_SKILLS = 4
_TOTAL_BITS = 10


@lru_cache(maxsize=128)
def skill_sets(allowed: int) -> Ints:
    """List the combinations of `allowed` skills that make a short problem, each as a bit mask.

    Together they cover every skill that six terms of two digits can reach. Sums come first.
    """
    every = _short_problem_sets()
    found: Ints = every[every & ~allowed == 0]
    rng = np.random.default_rng(0)
    for skill in skills_in(allowed & SUMS & ~int(np.bitwise_or.reduce(found))):
        for length in range(1, 7):
            if terms := build(Spec(allowed, [mask_of([skill])], (length, length), 2), rng):
                found = np.append(found, abacus.problem_mask(terms))
                break
    if allowed > SUMS:
        stock = catalogue()
        fits = (stock.masks & ~allowed == 0) & (stock.sizes <= SHORT)
        found = np.append(found, np.unique(stock.masks[fits]))
    return found


@cache
def _short_problem_sets() -> Ints:
    """List, as bit masks, each set of up to `MOST_SKILLS` skills that makes a short sum.

    A short sum has two or three terms of up to two digits.
    """
    terms, masks = transitions(2, 1000)
    states, found = np.zeros(1, np.int64), []  # A state packs a mask above a total.
    for length in (1, 2, 3):
        totals = states & (1 << _TOTAL_BITS) - 1
        used = masks[totals] | (states >> _TOTAL_BITS)[:, None]
        after = totals[:, None] + terms
        # Ending on zero is left out, since that may take a term which undoes the one before.
        usable = (np.bitwise_count(used) <= MOST_SKILLS) & (used <= SUMS) & (after > 0)
        if length > 1:
            found.append(used[usable])
        if length < 3:
            states = np.unique(used[usable] << _TOTAL_BITS | after[usable])
    return np.unique(np.concatenate(found))
