"""Build problems for given skills."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from beadtrace.errors import InputError
from beadtrace.soroban.abacus import digits_of, problem_mask, term_mask
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.search import find_terms, transitions
from beadtrace.soroban.skills import SKILLS, direct_id, mask_of, skills_in

MAX_LENGTH, MAX_DIGITS, MAX_TARGETS = 30, 8, 6
Seed = int | np.random.Generator


@dataclass(frozen=True)
class Budget:
    """Limits on one term's cost: the sum of base cost times multiplier over its skills.

    A target's own cost never counts against `most`, and the budget gives way where nothing else
    would reach the target. `least` is a preference.
    """

    multipliers: Mapping[str, float]
    most: float = np.inf
    least: float = 0.0

    def cost(self, skills: Iterable[str]) -> float:
        return sum(SKILLS[skill].cost * self.multipliers.get(skill, 1) for skill in skills)


def generate(
    skills: Iterable[str],
    targets: Iterable[str] = (),
    *,
    terms: int | tuple[int, int] = (3, 6),
    digits: int = 2,
    budget: Budget | None = None,
    seed: Seed = 0,
) -> Problem:
    """A problem that uses every skill in `targets` and none outside `skills`."""
    allowed, wanted = mask_of(skills), skills_in(mask_of(targets))
    lengths = (terms, terms) if isinstance(terms, int) else terms
    check_shape(lengths, digits)
    if len(wanted) > MAX_TARGETS:
        raise InputError(f"A problem has at most {MAX_TARGETS} targets, not {len(wanted)}.")
    if locked := skills_in(mask_of(wanted) & ~allowed):
        raise InputError(f"The target {locked[0]} is not among the unlocked skills. Unlock it.")
    needs = [mask_of([skill]) for skill in wanted]
    found = build(allowed, needs, lengths, digits, np.random.default_rng(seed), budget)
    if not found:
        raise InputError(explain_failure(allowed, needs, lengths, digits))
    return Problem(found, target=wanted[-1] if wanted else None)


def check_shape(lengths: tuple[int, int], digits: int) -> None:
    if not 1 <= lengths[0] <= lengths[1] <= MAX_LENGTH:
        raise InputError(f"Ask for 1 to {MAX_LENGTH} terms, not {lengths[0]} to {lengths[1]}.")
    if not 1 <= digits <= MAX_DIGITS:
        raise InputError(f"Ask for 1 to {MAX_DIGITS} digits, not {digits}.")


def build(
    allowed: int,
    needs: Sequence[int],
    lengths: tuple[int, int],
    digits: int,
    rng: np.random.Generator,
    budget: Budget | None = None,
) -> tuple[int, ...]:
    """Terms within the mask `allowed` that use a skill of each mask in `needs`; empty if none."""
    table = transitions(min(digits, 3), 1000 * (1 + lengths[1] // 10))
    for limits in (budget, None) if budget else (None,):
        costs = np.array([limits.cost([skill]) for skill in SKILLS] if limits else [], float)
        least, most = (float(limits.least), float(limits.most)) if limits else (0.0, np.inf)
        for length in rng.permutation(np.arange(lengths[0], lengths[1] + 1)):
            seed = int(rng.integers(2**63))
            needed = np.array(needs, np.int64)
            found = find_terms(*table, allowed, needed, length, costs, least, most, seed).tolist()
            if found:
                return _widen(found, allowed, needs, digits, rng, limits)
    return ()


def explain_failure(
    allowed: int, needs: Sequence[int], lengths: tuple[int, int], digits: int
) -> str:
    """Why `build` found nothing, and the smallest change that would help."""
    rng = np.random.default_rng(0)
    if not allowed & mask_of(direct_id(digit) for digit in (1, 5, 6)):
        return "No problem can start without a basic addition skill. Unlock basic.directAddition."
    names = " and ".join(" or ".join(skills_in(need)) for need in needs)
    count = f"{lengths[0]}" if lengths[0] == lengths[1] else f"{lengths[0]} to {lengths[1]}"
    failure = f"No problem of {count} terms and {digits} digits uses "
    failure += f"{names} with only the unlocked skills." if needs else "only the unlocked skills."
    for length in sorted(range(1, 10), key=lambda length: abs(length - lengths[1])):
        if build(allowed, needs, (length, length), digits, rng):
            return f"{failure} One of {length} terms does."
    if digits < 3 and build(allowed, needs, lengths, digits + 1, rng):
        return f"{failure} One of {digits + 1} digits does."
    for skill in skills_in(~allowed):
        if build(allowed | mask_of([skill]), needs, lengths, min(digits, 3), rng):
            return f"{failure} Unlock {skill} too."
    return f"{failure} Unlock the earlier skills, or ask for fewer targets."


def _widen(
    terms: list[int],
    allowed: int,
    needs: Sequence[int],
    digits: int,
    rng: np.random.Generator,
    budget: Budget | None,
) -> tuple[int, ...]:
    """Fill in each higher place of each term, keeping only digits that leave the problem valid."""
    wanted = mask_of(skill for need in needs for skill in skills_in(need)) if budget else 0

    def is_valid(terms: list[int]) -> bool:
        total = 0
        for before, term in zip([0, *terms], terms, strict=False):
            if total + term < 0 or term == -before:
                return False
            if budget and budget.cost(skills_in(term_mask(total, term) & ~wanted)) > budget.most:
                return False
            total += term
        used = problem_mask(terms)
        return not used & ~allowed and all(used & need for need in needs)

    for place in range(2, digits):
        for index, term in enumerate(terms):
            if place in dict(digits_of(term)):
                continue
            for digit in rng.permutation(9).tolist():
                terms[index] = term + (digit + 1) * 10**place * (1 if term > 0 else -1)
                if is_valid(terms):
                    break
            else:
                terms[index] = term
    return tuple(terms)
