"""`Calculation`: a sum, a product or a quotient, as the numbers that it puts on the rods.

Products and quotients follow the standard Japanese method. The factors and the divisor stay on the
page, so the rods hold only the product, or the quotient beside what is left of the dividend.
"""

import operator
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import lru_cache
from itertools import accumulate, takewhile
from typing import ClassVar, NamedTuple, Self

from beadtrace.errors import InputError
from beadtrace.soroban import skills
from beadtrace.soroban.skills import table_id

MAX_TERMS, MAX_TERM, MAX_OPERAND = 1000, 10**30, 10**15
TIMES, DIVIDED_BY, MINUS = "\N{MULTIPLICATION SIGN}", "\N{DIVISION SIGN}", "\N{MINUS SIGN}"


class Entry(NamedTuple):
    """One signed number to put on the rods: a term, a times-table fact or a quotient digit.

    skills: what it takes to choose this number and its rods, apart from moving the beads.
    reason: why it is put there, as in "7 times 6 = 42".
    near: how far off it would be if a neighbouring fact were recalled instead.
    """

    amount: int
    skills: tuple[str, ...] = ()
    reason: str = ""
    near: tuple[int, ...] = ()


class Calculation(tuple[int, ...]):
    """The numbers of a problem, checked, with the operation that joins them.

    Build a `Sum`, a `Product` or a `Quotient`, or read any of them with `parse_terms`.
    """

    __slots__ = ()
    sign: ClassVar[str]

    def __new__(cls, numbers: Iterable[int] = ()) -> Self:
        try:
            calculation = super().__new__(cls, map(operator.index, numbers))
        except TypeError:
            raise InputError(f"Terms must be a list of whole numbers, not {numbers!r}.") from None
        calculation._check()
        return calculation

    def _check(self) -> None:
        raise NotImplementedError

    @property
    def answer(self) -> int:
        return sum(self.amounts) // self.unit

    @property
    def entries(self) -> Sequence[Entry]:
        """What is put on a cleared abacus, in the order that is taught."""
        raise NotImplementedError

    def as_worked(self, shown: Set[int]) -> Sequence[Entry]:
        """Give the numbers put on the rods by the correct method that the child seems to have used.

        shown: the values that appeared on their abacus. A sum has only one method.
        """
        return self.entries

    @property
    def amounts(self) -> Sequence[int]:
        return [entry.amount for entry in self.entries]

    @property
    def unit(self) -> int:
        """The place value of the rod on which the answer ends, counting the rightmost rod as 1."""
        return 1

    @property
    def text(self) -> str:
        """The compact form for storing, which `parse_terms` reads."""
        return self.sign.join(map(str, self))

    def to_json(self) -> list[int] | str:
        """Give a sum as a list and anything else as text. `check_terms` reads both."""
        return list(self) if isinstance(self, Sum) else str(self)


class Sum(Calculation):
    """Signed terms to add in order. It equals the plain tuple of its terms."""

    __slots__ = ()
    sign = " "

    def _check(self) -> None:
        if len(self) > MAX_TERMS:
            raise InputError(f"A problem has at most {MAX_TERMS} terms; this has {len(self)}.")
        total = 0
        for position, term in enumerate(self, 1):
            total += term
            if abs(term) >= MAX_TERM:
                raise InputError(f"Term {position} is too long: a term has at most 30 digits.")
            if total < 0:
                raise InputError(
                    f"Term {position} ({term}) takes the running total to {total}, and an abacus "
                    "cannot show a negative number. Reorder the terms or subtract less."
                )

    @property
    def entries(self) -> Sequence[Entry]:
        return [Entry(term) for term in self]

    @property
    def amounts(self) -> Sequence[int]:
        return self

    def __str__(self) -> str:
        signed = (f"{MINUS} {-term}" if term < 0 else f"+ {term}" for term in self)
        return " ".join(signed).removeprefix("+ ")


class _TwoNumbers(Calculation):
    """The base of `Product` and `Quotient`: two numbers that equal only the same operation."""

    __slots__ = ()

    def _check(self) -> None:
        if len(self) != 2 or not all(0 <= number < MAX_OPERAND for number in self):
            raise InputError(f"{self.sign} takes two numbers of at most 15 digits, with no sign.")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.sign, *self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({super().__repr__()})"

    def __str__(self) -> str:
        return f"{self[0]} {self.sign} {self[1]}"


class Product(_TwoNumbers):
    """A multiplicand and a multiplier, as in `Product((47, 6))`.

    Each digit of the multiplicand, from its last, meets each digit of the multiplier, from its
    first. A fact belongs to the table of the multiplier's digit.
    """

    __slots__ = ()
    sign = TIMES

    @property
    def entries(self) -> Sequence[Entry]:
        return list(_facts(*self).values())

    def as_worked(self, shown: Set[int]) -> Sequence[Entry]:
        def followed(entries: Sequence[Entry]) -> int:
            return len(list(takewhile(shown.__contains__, accumulate(e.amount for e in entries))))

        # Many schools start from the highest digits, taking either factor's digits in turn.
        facts, keys = _facts(*self), (operator.itemgetter(0, 1), operator.itemgetter(1, 0))
        others = ([facts[at] for at in sorted(facts, key=key, reverse=True)] for key in keys)
        return max(self.entries, *others, key=followed)


class Quotient(_TwoNumbers):
    """A dividend and a divisor that goes into it exactly, as in `Quotient((252, 6))`.

    The dividend is set at the right end, and the quotient grows to its left.
    """

    __slots__ = ()
    sign = DIVIDED_BY

    def _check(self) -> None:
        super()._check()
        if not self[1] or self[0] % self[1]:
            raise InputError(f"{self} has no whole answer. Remainders are not taught yet.")

    @property
    def entries(self) -> Sequence[Entry]:
        return _taught_division(self[0], self[1])

    def as_worked(self, shown: Set[int]) -> Sequence[Entry]:
        return _long_division(self[0], self[1], shown)

    @property
    def unit(self) -> int:
        return int(10 ** (len(str(self[1])) + 1))


def check_terms(terms: Iterable[int] | str) -> Calculation:
    """Give the calculation that `terms` stand for. Plain numbers are a sum, and text is parsed."""
    if isinstance(terms, Calculation):
        return terms
    return parse_terms(terms) if isinstance(terms, str) else Sum(terms)


def parse_terms(text: str) -> Calculation:
    """Read a problem written as `7 + 4 - 2`, `7 4 -2`, `7, 4, -2`, `47 x 6` or `252 / 6`.

    Returns a `Sum`, a `Product` or a `Quotient`. Other text raises `InputError`, as does a sum that
    goes below zero or a division with a remainder.
    """
    plain = re.sub(f"[{MINUS}\N{EN DASH}]", "-", text).strip().rstrip("= ")
    if pair := re.fullmatch(rf"(\d{{1,99}})\s*([xX*{TIMES}/{DIVIDED_BY}])\s*(\d{{1,99}})", plain):
        return (Quotient if pair[2] in f"/{DIVIDED_BY}" else Product)(map(int, pair.group(1, 3)))
    # A comma needs a space after it, or 1,000 would pass for two terms.
    if not re.fullmatch(r"[+-]?\s*\d{1,99}(?:(?:,\s|\s|(?=[+-]))\s*+(?:[+-]\s*)?\d{1,99})*", plain):
        raise InputError(
            f"Cannot read {text[:60]!r}. Write whole numbers, as in 7 + 4 - 2, 47 x 6 or 252 / 6."
        )
    return Sum(int(sign + size) for sign, size in re.findall(r"([+-]?)\s*(\d+)", plain))


def from_text(text: str) -> Calculation:
    """Read a calculation's stored `text`, several times quicker than `parse_terms` for a sum."""
    is_sum = TIMES not in text and DIVIDED_BY not in text
    return Sum(map(int, text.split())) if is_sum else parse_terms(text)


def digits_of(term: int) -> Iterator[tuple[int, int]]:
    """Yield each non-zero digit's place and signed value, highest place first."""
    text = str(abs(term))
    for position, character in enumerate(text, 1):
        if character != "0":
            yield len(text) - position, int(character) * (1 if term > 0 else -1)


@lru_cache(maxsize=2**12)
def _facts(multiplicand: int, multiplier: int) -> dict[tuple[int, int], Entry]:
    """Give a dict with an `Entry` for each times-table fact of a product, in the taught order.

    The key is the places of the fact's digits in the multiplicand and the multiplier. A zero digit
    has no facts.
    """
    facts = {}
    for i, digit in reversed(list(digits_of(multiplicand))):
        for j, table in digits_of(multiplier):
            needs = {
                skills.PRODUCT_ROD: i + j > 0,
                skills.ONE_DIGIT_FACT: i + j > 0 and digit * table < 10,
                skills.FACTOR_ZERO: _precedes_zero(multiplicand, i) | _precedes_zero(multiplier, j),
                skills.LONG_MULTIPLIER: j > 0,
            }
            facts[i, j] = _fact(digit, table, 10 ** (i + j), *filter(needs.get, needs))
    return facts


def _long_division(dividend: int, divisor: int, shown: Set[int] = frozenset()) -> list[Entry]:
    """List an `Entry` for each number put on or taken off the rods in a long division.

    Each quotient digit is estimated from the divisor's first digit, and lowered if it is too big.
    shown: the values on a child's abacus. Where they show a nearer estimate, it is used instead.
    """
    parts, width, quotient = list(digits_of(divisor)), len(str(divisor)), dividend // divisor
    head, left = parts[0][1], dividend
    entries = [Entry(dividend, (), f"Set {dividend} at the right end")]
    for place, right in digits_of(quotient):
        rod, leading = 10 ** (place + width + 1), left // 10 ** (place + width - 1)
        # Each 1 of an estimate adds this much, once its first product has been taken away.
        total, gain = sum(e.amount for e in entries), rod - head * 10 ** (place + width - 1)
        guesses = range(min(leading // head, 9), right - 1, -1)
        digit = next((guess for guess in guesses if total + guess * gain in shown), guesses[0])
        needs = {
            skills.QUOTIENT_ROD: True,
            skills.QUOTIENT_ZERO: _precedes_zero(quotient, place),
            skills.ESTIMATING: width > 1,
        }
        used = (*_table(digit, head), *filter(needs.get, needs))
        reason = f"{leading} {DIVIDED_BY} {head}: {'try' if width > 1 else 'set'} {digit}"
        entries.append(Entry(digit * rod, used, reason, (rod,)))
        for done, (shift, table) in enumerate(parts):
            while digit * table * 10 ** (place + shift) > left:
                reason = f"{digit} {TIMES} {table} is too much, so make it {digit - 1}"
                entries.append(Entry(-rod, (skills.REVISING,), reason))
                digit -= 1
                for earlier, taken in parts[:done]:
                    amount = taken * 10 ** (place + earlier)
                    entries.append(Entry(amount, (skills.REVISING,), f"Give back {taken}"))
                    left += amount
            entries.append(_fact(digit, table, -(10 ** (place + shift))))
            left += entries[-1].amount
    return entries


_taught_division = lru_cache(maxsize=2**12)(_long_division)


def _fact(digit: int, table: int, unit: int, *others: str) -> Entry:
    """Give the entry for `digit` times `table` on the rod worth `unit`, negative to take away."""
    reason = f"{'Take away ' * (unit < 0)}{digit} {TIMES} {table} = {digit * table:02}"
    used = (*_table(digit, table), *others)
    return Entry(digit * table * unit, used, reason, (digit * unit, table * unit))


def _table(digit: int, table: int) -> tuple[str, ...]:
    """Give the id of the times-table skill that a fact needs, in a tuple; empty for a factor 1."""
    return (table_id(table),) if min(digit, table) > 1 else ()


def _precedes_zero(number: int, place: int) -> bool:
    """Say whether the digit to the right of this place is a zero."""
    return bool(place > 0 and number // 10 ** (place - 1) % 10 == 0)
