"""Build problems for given skills."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beadtrace.errors import InputError
from beadtrace.soroban import catalogue, search
from beadtrace.soroban.abacus import beads_mask, term_mask
from beadtrace.soroban.calculations import Calculation, Sum, digits_of
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import SKILLS, SUM_SKILLS, SUMS, direct_id, mask_of, skills_in

MAX_LENGTH, MAX_DIGITS, MAX_TARGETS = 30, 8, 6
# An answer that differs from the five before it is right for at most 30% of any four or more
# problems running. Where the skills allow, it differs from more.
DIFFERENT_ANSWERS = 6
_PREFERRED_GAP = 12
Seed = int | np.random.Generator


@dataclass(frozen=True)
class Budget:
    """Limits on how hard one term of a sum may be for a child.

    A term's cost is the sum, over its skills, of the skill's base cost times its entry in
    `multipliers`. A target's own cost never counts against `most`, and the budget gives way where
    nothing else would reach the target. `least` is a preference.
    """

    multipliers: Mapping[str, float]
    most: float = np.inf
    least: float = 0.0

    def cost(self, skills: Iterable[str]) -> float:
        return sum(SKILLS[skill].cost * self.multipliers.get(skill, 1) for skill in skills)


class Spec(NamedTuple):
    """What a problem must be like.

    allowed: the mask of the skills that it may use. needs: masks, of each of which it uses a skill.
    lengths: its fewest and most terms. digits: the most digits in a term.
    """

    allowed: int
    needs: Sequence[int]
    lengths: tuple[int, int]
    digits: int

    @property
    def is_sum(self) -> bool:
        """Whether a sum can meet every need. If not, it takes a product or a quotient."""
        return all(need & SUMS for need in self.needs)


def generate(
    skills: Iterable[str],
    targets: Iterable[str] = (),
    *,
    terms: int | tuple[int, int] = (3, 6),
    digits: int = 2,
    budget: Budget | None = None,
    seed: Seed = 0,
    after: Sequence[Problem] = (),
) -> Problem:
    """Build a `Problem` that uses every skill in `targets` and none outside `skills`.

    It is a sum unless a target is a skill of multiplying or dividing. Then `terms` and `budget` do
    not apply, and the factors, or the divisor and quotient, have about `digits` + 1 digits in all.
    If there is no such problem, `InputError` is raised with a change that would help.
    after: the problems set before it, whose latest answers it must not repeat.
    """
    allowed, wanted = mask_of(skills), skills_in(mask_of(targets))
    lengths = (terms, terms) if isinstance(terms, int) else terms
    check_shape(lengths, digits)
    if len(wanted) > MAX_TARGETS:
        raise InputError(f"A problem has at most {MAX_TARGETS} targets, not {len(wanted)}.")
    if locked := skills_in(mask_of(wanted) & ~allowed):
        raise InputError(f"The target {locked[0]} is not among the unlocked skills. Unlock it.")
    spec = Spec(allowed, [mask_of([skill]) for skill in wanted], lengths, digits)
    rng, answers = np.random.default_rng(seed), answers_of(after)
    found = build_varied(spec, rng, answers, budget)
    if not found:
        raise InputError(explain_failure(spec))
    return Problem(found, target=wanted[-1] if wanted else None)


def answers_of(problems: Sequence[Problem]) -> list[int]:
    """List the answers of the last twelve `problems`, which the next one should not repeat."""
    return [problem.answer for problem in problems[-_PREFERRED_GAP:]]


def check_shape(lengths: tuple[int, int], digits: int) -> None:
    if not 1 <= lengths[0] <= lengths[1] <= MAX_LENGTH:
        raise InputError(f"Ask for 1 to {MAX_LENGTH} terms, not {lengths[0]} to {lengths[1]}.")
    if not 1 <= digits <= MAX_DIGITS:
        raise InputError(f"Ask for 1 to {MAX_DIGITS} digits, not {digits}.")


def build_varied(
    spec: Spec, rng: np.random.Generator, answers: Sequence[int], budget: Budget | None = None
) -> Calculation:
    """Build a calculation that meets `spec` and repeats none of the latest `answers`.

    It avoids the last twelve if it can, or else the last five. Failing that, it is an empty sum.
    """
    preferred, required = answers[-_PREFERRED_GAP:], answers[1 - DIFFERENT_ANSWERS :]
    return build(spec, rng, budget, preferred) or build(spec, rng, budget, required)


def has_enough_answers(spec: Spec) -> bool:
    """Say whether problems that meet `spec` have at least six different answers.

    With that many, `build_varied` can always avoid the last five.
    """
    rng = np.random.default_rng(0)
    answers: list[int] = []
    while len(answers) < DIFFERENT_ANSWERS:
        if not (terms := _search(spec, rng, None, answers)):
            return False
        answers.append(terms.answer)
    return True


def build(
    spec: Spec, rng: np.random.Generator, budget: Budget | None = None, avoid: Sequence[int] = ()
) -> Calculation:
    """Build a calculation that meets `spec`, or an empty sum if there is none.

    A sum's answer differs, in its last two digits, from each answer in `avoid`. The `budget` is
    ignored if nothing can be found within it.
    """
    for limits in (budget, None) if budget else (None,):
        if found := _search(spec, rng, limits, avoid):
            return _widen(list(found), spec, rng, limits) if spec.is_sum else found
    return Sum()


def _search(
    spec: Spec, rng: np.random.Generator, budget: Budget | None, avoid: Sequence[int]
) -> Calculation:
    """Search for a calculation that meets `spec`; an empty sum if there is none.

    A sum's terms may have too few digits, until `_widen` adds the rest.
    """
    allowed, needs, lengths, digits = spec
    if not spec.is_sum:
        return catalogue.pick(allowed, needs, digits + 1, rng, avoid) or Sum()
    table = search.transitions(min(digits, 3), 1000 * (1 + lengths[1] // 10))
    costs = np.array([budget.cost([skill]) for skill in SUM_SKILLS] if budget else [], float)
    limits = (float(budget.least), float(budget.most)) if budget else (0.0, np.inf)
    needed, avoided = np.array(needs, np.int64), np.zeros(100, bool)
    avoided[[answer % 100 for answer in avoid]] = True
    for length in rng.permutation(np.arange(lengths[0], lengths[1] + 1)):
        seed = int(rng.integers(2**63))
        found = search.find_terms(*table, allowed, needed, length, avoided, costs, *limits, seed)
        if len(found):
            return Sum(found)
    return Sum()


def explain_failure(spec: Spec) -> str:
    """Write a message on why no varied problems meet `spec`, with a change that would help."""
    allowed, needs, lengths, digits = spec
    if not allowed & mask_of(direct_id(digit) for digit in (1, 5, 6)):
        return "No problem can start without a basic addition skill. Unlock basic.directAddition."
    names = " and ".join(" or ".join(skills_in(need)) for need in needs)
    count = f"{lengths[0]}" if lengths[0] == lengths[1] else f"{lengths[0]} to {lengths[1]}"
    shape = f"{count} terms and {digits} digit{'s' * (digits > 1)}"
    if not spec.is_sum:
        shape = "multiplying or dividing"
    uses = f"{names} with only the unlocked skills" if needs else "only the unlocked skills"
    if _search(spec, np.random.default_rng(0), None, ()):
        failure = f"Problems of {shape} that use {uses} have so few answers that guessing works."
        remedy = "{} would give more."
    else:
        failure, remedy = f"No problem of {shape} uses {uses}.", "One of {} does."
    for length in sorted(range(2, 10), key=lambda length: abs(length - lengths[1])):
        if has_enough_answers(spec._replace(lengths=(length, length))):
            return f"{failure} {remedy.format(f'{length} terms')}"
    if digits < 3 and has_enough_answers(spec._replace(digits=digits + 1)):
        return f"{failure} {remedy.format(f'{digits + 1} digits')}"
    for skill in skills_in(~allowed):
        if has_enough_answers(spec._replace(allowed=allowed | mask_of([skill]))):
            return f"{failure} Unlock {skill} too."
    return f"{failure} Unlock the earlier skills, or ask for fewer targets."


def _widen(terms: list[int], spec: Spec, rng: np.random.Generator, budget: Budget | None) -> Sum:
    """Lengthen a sum's terms to `spec.digits` digits, with random digits from the hundreds up.

    A digit is kept only if the sum still meets `spec` and `budget`.
    """
    wanted = mask_of(skill for need in spec.needs for skill in skills_in(need)) if budget else 0

    def is_valid(terms: list[int]) -> bool:
        total = 0
        for before, term in zip([0, *terms], terms, strict=False):
            if total + term < 0 or term == -before:
                return False
            if budget and budget.cost(skills_in(term_mask(total, term) & ~wanted)) > budget.most:
                return False
            total += term
        used = beads_mask(terms)
        return not used & ~spec.allowed and all(used & need for need in spec.needs)

    for place in range(2, spec.digits):
        for index, term in enumerate(terms):
            if place in dict(digits_of(term)):
                continue
            for digit in rng.permutation(9).tolist():
                terms[index] = term + (digit + 1) * 10**place * (1 if term > 0 else -1)
                if is_valid(terms):
                    break
            else:
                terms[index] = term
    return Sum(terms)
