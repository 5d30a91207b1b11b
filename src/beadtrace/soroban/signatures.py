"""Error signatures: the typical slips that explain a wrong answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain

from beadtrace.soroban import skills as ids
from beadtrace.soroban.abacus import work_digit
from beadtrace.soroban.calculations import Calculation, Entry, Sum, check_terms, digits_of

_TEXTS = {
    "lost_carry": "It looks as if a carry was lost. When you add with ten, add 1 to the next rod.",
    "lost_borrow": "It looks as if a borrow was lost. When you borrow, take 1 from the next rod.",
    "wrong_complement": "Check your complements: which number makes 5 or 10, and which way?",
    "heaven_bead": "One rod is out by 5. Check your heaven beads.",
    "skipped_term": "It looks as if one number was left out. Keep your place in the list.",
    "wrong_sign": "It looks as if a plus and a minus were mixed up. Check each sign.",
    "wrong_fact": "It looks as if a times-table fact was mixed up with the one next to it.",
    "wrong_rod": "It looks as if a number went on the wrong rod. Keep a finger on your place.",
    "not_revised": "It looks as if a guess was too big. Make it 1 smaller, and give back.",
}
Slip = tuple[int, str, int]  # The error that it leaves, its kind, and the mask of its skill.


@dataclass(frozen=True)
class Signature:
    """A typical slip that would leave a wrong answer.

    kind: the likeliest slip, such as "lost_carry". text: what to tell the child.
    skills: every skill whose failure would give this answer.
    weight: from 0 to 1, how far the match is more than coincidence; see `signature_weight`.
    """

    kind: str
    skills: tuple[str, ...]
    text: str
    weight: float


def error_signature(terms: Iterable[int], given: int) -> Signature | None:
    """Give the `Signature` of the slip that turns the right answer to `terms` into `given`.

    Returns None if `given` is right, or if no known slip explains it.
    """
    checked = check_terms(terms)
    error, kind, suspects = given - checked.answer, "", 0
    for size, slip, mask in slips_in(checked):
        if size == error:
            kind, suspects = kind or slip, suspects | mask
    if error and not suspects and isinstance(checked, Sum):
        kind = "skipped_term" if -error in checked else ""
        # A child who has only been adding has no two signs to mix up.
        if not kind and min(checked, default=0) < 0 and error in [-2 * term for term in checked]:
            kind = "wrong_sign"
    if not kind:
        return None
    return Signature(kind, ids.skills_in(suspects), _TEXTS[kind], signature_weight(error))


def signature_weight(error: int) -> float:
    """Give the chance that an answer off by `error` is due to a typical slip that matches it.

    The other possibility is that the match is a coincidence. The result is d / (d + 1), where d is
    the size of the error without its trailing zeros.

    Children who have never used an abacus also miss by 1 or 10 very often. Their errors follow
    Zipf's law: one of d, 10d or 100d is d times rarer than one of 1. A failing skill leaves each of
    its typical slips about as often as chance leaves an error of 1. So the odds are d to 1.
    """
    digits = int(str(abs(error)).rstrip("0") or 0)
    return digits / (digits + 1)


def slips_in(terms: Calculation) -> list[Slip]:
    """List the typical mistakes in working a problem.

    Each is (how far off it leaves the answer, its kind, the bit mask of the skill that failed).
    """
    amounts, unit = terms.amounts, terms.unit
    on_beads = chain.from_iterable(map(slips, accumulate(amounts, initial=0), amounts))
    if isinstance(terms, Sum):
        return list(on_beads)
    entries, answer = terms.entries, terms.answer
    if unit > 1:  # A slip in what is left of the dividend shows in no regular way.
        on_beads, entries = chain(), [e for e in entries[:0:-1] if e.amount % unit == 0]
    shifted = Entry(answer * unit, (ids.QUOTIENT_ROD if unit > 1 else ids.PRODUCT_ROD,))
    found = chain(*map(method_slips, [*entries, shifted]), on_beads)
    return [(error // unit, kind, mask) for error, kind, mask in found if error % unit == 0]


def method_slips(entry: Entry) -> list[Slip]:
    """List the typical mistakes in one part of a product or quotient, such as a wrong rod.

    Each is (how far off it leaves the abacus, its kind, the bit mask of the skill that failed).
    """
    amount, found = entry.amount, []
    for skill in entry.skills:
        if skill == ids.REVISING:
            kind, errors = "not_revised", [-amount]
        elif skill == ids.ESTIMATING or ids.SKILLS[skill].category == "timesTables":
            kind, errors = "wrong_fact", [way * size for size in entry.near for way in (1, -1)]
        else:
            kind, errors = "wrong_rod", [9 * amount] + [amount // 10 - amount] * (amount % 10 == 0)
        found += [(error, kind, ids.mask_of([skill])) for error in errors if error]
    return found


@lru_cache(maxsize=2**14)
def slips(total: int, term: int) -> tuple[Slip, ...]:
    """List the typical mistakes of moving beads in adding `term` to `total`.

    Each is (how far off it leaves the abacus, its kind, the bit mask of the skill that failed).
    """
    found = []
    for place, digit in digits_of(term):
        unit = 10**place
        skills, gestures = work_digit(total // unit, digit)
        for skill in skills:
            errors = _errors(skill, digit, gestures)
            found += [(error * unit, kind, ids.mask_of([skill])) for error, kind in errors]
        total += digit * unit
    return tuple(found)


def _errors(skill: str, digit: int, gestures: list[tuple[int, int]]) -> list[tuple[int, str]]:
    """List how far off the abacus can be left when `skill` fails in adding `digit`.

    Each error is counted from the ones rod, and comes with the name of its kind of mistake.
    """
    sign = 1 if digit > 0 else -1
    lost = "lost_carry" if digit > 0 else "lost_borrow"
    top = max(place for place, _ in gestures)
    if skill.startswith("advanced"):  # The ripple stops short, or the rods it passes stay put.
        return [(-sign * 10**top, lost), (-sign * 10, lost), (sign * (10**top - 10), lost)]
    if skill.startswith("basic"):
        return [(-5 * sign, "heaven_bead")] if abs(digit) >= 5 else []
    if skill.startswith("ten"):
        return [(-10 * sign, lost), *_complement_errors(digit, 10 * sign)]
    amount = int(skill.partition(".")[2].partition("=")[0])
    base = 5 if amount > 0 else -5
    unit = 10**top if base == 5 * sign else 1  # A nested five runs against the term.
    errors = [(-base, "heaven_bead"), *_complement_errors(amount, base)]
    return [(error * unit, kind) for error, kind in errors]


def _complement_errors(amount: int, base: int) -> list[tuple[int, str]]:
    """List how far off the abacus is left by mistakes in adding `amount` by way of 5 or 10.

    The complement, `base - amount`, may be left out, moved the wrong way or swapped for `amount`.
    """
    complement = base - amount
    errors = (complement, 2 * complement, complement - amount)
    return [(error, "wrong_complement") for error in errors if error]
