"""Work a problem on the rods, bead by bead.

A problem's list of skills, its hints and its worked solution all come from this one simulation.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from string import ascii_uppercase

from beadtrace.soroban import skills as ids
from beadtrace.soroban.calculations import Entry, Sum, check_terms, digits_of

_RODS = ("ones", "tens", "hundreds", "thousands", "ten-thousands", "hundred-thousands", "millions")


@dataclass(frozen=True)
class Move:
    """One gesture on one rod: the heaven bead (worth 5), or a group of earth beads (1 each).

    place: the rod, with 0 for the rightmost. change: the signed change in that rod's digit.
    total: the number on the abacus afterwards. text: the instruction for the child.
    """

    place: int
    change: int
    total: int
    text: str


@dataclass(frozen=True)
class Step:
    """The bead moves that put one digit on the abacus, with its carry or borrow.

    An entry is one number that is added or taken away; see `Entry`.
    term: the position of the entry, which in a sum is the term's.
    skills: the main bead skill, any others, and then those that chose the entry.
    reason: why the entry is made; empty in a sum.
    """

    term: int
    place: int
    amount: int
    before: int
    after: int
    skills: tuple[str, ...]
    formula: str
    moves: tuple[Move, ...]
    reason: str = ""

    @property
    def text(self) -> str:
        """What to say of the step: its reason, if it has one, and then its formula.

        The formula is left out of a step that has a reason and takes no complement.
        """
        if self.reason and not ids.SKILLS[self.skills[0]].cost:
            return self.reason
        return f"{self.reason}. {self.formula}".removeprefix(". ")


def skills_for(terms: Iterable[int]) -> set[str]:
    """Give the ids of the skills needed to work `terms` on a cleared abacus."""
    return set(ids.skills_in(problem_mask(terms)))


def steps_for(terms: Iterable[int]) -> list[Step]:
    """Give the worked solution, as a list with a `Step` for each non-zero digit put on the rods."""
    terms = check_terms(terms)
    return steps_through(terms.entries, lettered=terms.unit > 1)


def steps_through(entries: Iterable[Entry], lettered: bool = False) -> list[Step]:
    """List the steps that put `entries` on a cleared abacus, each from its highest digit down.

    lettered: name the rods by letter, since their usual place values do not hold in a division.
    """
    steps, total = [], 0
    for index, entry in enumerate(entries):
        for place, digit in digits_of(entry.amount):
            steps.append(_step(index, entry, total, place, digit, lettered))
            total = steps[-1].after
    return steps


def problem_mask(terms: Iterable[int]) -> int:
    """Give the skills that a problem needs, as a bit mask with one bit for each skill."""
    terms = check_terms(terms)
    if isinstance(terms, Sum):
        return beads_mask(terms)
    return beads_mask(terms.amounts) | ids.mask_of(
        s for entry in terms.entries for s in entry.skills
    )


def beads_mask(amounts: Iterable[int]) -> int:
    """Give, as a bit mask, the skills of moving beads that add up `amounts` from zero."""
    mask = total = 0
    for amount in amounts:
        mask |= term_mask(total, amount)
        total += amount
    return mask


@lru_cache(maxsize=2**16)
def term_mask(total: int, term: int) -> int:
    """Give, as a bit mask, the skills of moving beads that add a signed `term` to `total`."""
    mask = 0
    for place, digit in digits_of(term):
        mask |= digit_mask(total // 10**place, digit)
        total += digit * 10**place
    return mask


def load_of(terms: Iterable[int]) -> int:
    """Measure how much there is to keep track of in working a problem.

    Each non-zero digit of each entry counts 2, or 3 if it carries or borrows. Of the measures
    tried, this one predicted real abacus pupils best.
    """
    amounts = check_terms(terms).amounts
    return sum(map(_term_load, accumulate(amounts, initial=0), amounts))


@lru_cache(maxsize=2**16)
def _term_load(total: int, term: int) -> int:
    digits = digits_of(term)
    return sum(2 if 0 <= total // 10**place % 10 + digit <= 9 else 3 for place, digit in digits)


@lru_cache(maxsize=2**15)
def digit_mask(total: int, digit: int) -> int:
    """Give, as a bit mask, the skills that add a signed `digit` to the ones rod of `total`."""
    return ids.mask_of(work_digit(total, digit)[0])


def work_digit(total: int, digit: int) -> tuple[list[str], list[tuple[int, int]]]:
    """Work out the bead moves that add a signed `digit` to an abacus that shows `total`.

    Returns the ids of the skills used, and each gesture as (rod, change), with 0 for the ones rod.
    """
    if 0 <= total % 10 + digit <= 9:
        five, changes = _change_rod(total % 10, digit)
        return five or [ids.direct_id(digit)], [(0, change) for change in changes]

    sign = 1 if digit > 0 else -1
    nested, changes = _change_rod(total % 10, digit - 10 * sign)
    skills, here = [ids.ten_id(digit), *nested], [(0, change) for change in changes]
    place, rippled = 1, []
    while not 0 <= total // 10**place % 10 + sign <= 9:
        rippled += [(place, -5 * sign), (place, -4 * sign)]
        place += 1
    if rippled:
        skills.append(ids.CASCADING_CARRY if sign > 0 else ids.CASCADING_BORROW)
    landing, changes = _change_rod(total // 10**place % 10, sign)
    left = [(place, change) for change in changes]
    # A carry clears rods on its way left; a borrow must be taken before it can be spent.
    gestures = here + rippled + left if sign > 0 else left + rippled[::-1] + here
    return list(dict.fromkeys(skills + landing)), gestures


def rod_name(place: int, lettered: bool = False) -> str:
    """Name a rod by its place value, or by a letter, with A for the rightmost."""
    if lettered and place < len(ascii_uppercase):
        return f"rod {ascii_uppercase[place]}"
    return f"the {_RODS[place]} rod" if place < len(_RODS) else f"rod {place + 1} from the right"


def _change_rod(shown: int, amount: int) -> tuple[list[str], list[int]]:
    """Work out how to change a rod that shows the digit `shown` by `amount`, with no carry.

    Returns a list with the five-complement skill, if one is needed, and a list of the changes made
    by the heaven bead and by the earth beads.
    """
    heaven = 5 * ((shown + amount) // 5 - shown // 5)
    earth = amount - heaven
    five = [ids.five_id(amount)] if heaven * earth < 0 else []
    return five, [change for change in (heaven, earth) if change]


def _step(term: int, entry: Entry, before: int, place: int, digit: int, lettered: bool) -> Step:
    """Build the `Step` that puts one signed digit of an entry on an abacus showing `before`."""
    unit = 10**place
    skills, gestures = work_digit(before // unit, digit)
    moves, total = [], before
    for offset, change in gestures:
        rod = place + offset
        total += change * 10**rod
        count = abs(change)
        beads = "the heaven bead" if count == 5 else f"{count} earth bead{'s' * (count > 1)}"
        way = "to" if change > 0 else "away from"
        text = f"On {rod_name(rod, lettered)}, move {beads} {way} the bar."
        moves.append(Move(rod, change, total, text))
    amount, used = digit * unit, (*skills, *entry.skills)
    formula = _formula(amount, place, moves, unit if lettered else 1)
    return Step(term, place, amount, before, total, used, formula, tuple(moves), entry.reason)


def _formula(amount: int, place: int, moves: list[Move], one: int) -> str:
    """Write a step as in '+6 = +10 - 4 = +10 - 5 + 1': the ten complement, then its beads.

    one: the place value that is written as 1.
    """
    beads = sorted((move.change * 10**move.place for move in moves), key=lambda value: -abs(value))
    ten = (10 if amount > 0 else -10) * 10**place
    carries = any(move.place > place for move in moves)
    forms = [[amount], *([[ten, amount - ten]] if carries else []), beads]
    written = (
        f"{first // one:+}" + "".join(f" {'+' if n > 0 else '-'} {abs(n) // one}" for n in rest)
        for first, *rest in forms
    )
    return " = ".join(dict.fromkeys(written))
