"""The skills in teaching order: 34 for sums, then 16 for products and quotients.

A set of skills is often held as a bit mask.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from beadtrace.errors import InputError, did_you_mean

CASCADING_CARRY, CASCADING_BORROW = "advanced.cascadingCarry", "advanced.cascadingBorrow"
PRODUCT_ROD, ONE_DIGIT_FACT = "multiplication.rod", "multiplication.oneDigitFact"
FACTOR_ZERO, LONG_MULTIPLIER = "multiplication.zero", "multiplication.longMultiplier"
QUOTIENT_ROD, QUOTIENT_ZERO = "division.rod", "division.zero"
ESTIMATING, REVISING = "division.estimating", "division.revising"


@dataclass(frozen=True)
class Skill:
    """One abacus skill that is taught and tracked, such as adding 4 with the five complement.

    label: its short form, for a grid. cost: how hard it is, from 0 to 3.
    phase: the part of the curriculum that teaches it. rule: how it is done, in a child's words.
    """

    id: str
    name: str
    label: str
    cost: int
    phase: str
    rule: str

    @property
    def category(self) -> str:
        return self.id.partition(".")[0]


def direct_id(amount: int) -> str:
    """Give the id of the skill of adding or subtracting a digit directly, with no complement."""
    names = (
        ("directAddition", "heavenBead", "simpleCombinations")
        if amount > 0
        else ("directSubtraction", "heavenBeadSubtraction", "simpleCombinationsSub")
    )
    return f"basic.{names[(abs(amount) >= 5) + (abs(amount) > 5)]}"


def five_id(amount: int) -> str:
    """Give the id of the skill of adding or subtracting `amount` by way of 5, as in 4 = 5 - 1."""
    if amount > 0:
        return f"fiveComplements.{amount}=5-{5 - amount}"
    return f"fiveComplementsSub.{amount}=-5+{5 + amount}"


def ten_id(amount: int) -> str:
    """Give the id of the skill of adding or subtracting `amount` by way of 10, as in 9 = 10 - 1."""
    if amount > 0:
        return f"tenComplements.{amount}=10-{10 - amount}"
    return f"tenComplementsSub.{amount}=+{10 + amount}-10"


def table_id(table: int) -> str:
    return f"timesTables.{table}"


def _direct_skills(sign: int) -> Iterator[Skill]:
    verb, way, mark = ("Add", "to", "+") if sign > 0 else ("Subtract", "away from", "-")
    for digit, digits, beads in (
        (1, "1..4", "that many earth beads"),
        (5, "5", "the heaven bead"),
        (6, "6..9", "the heaven bead for 5, and earth beads for the rest,"),
    ):
        spoken = digits.replace("..", " to ")
        yield Skill(
            direct_id(sign * digit),
            name=f"{verb} {spoken} directly",
            label=mark + digits,
            cost=0,
            phase=f"L1.{verb[:3].lower()}.{mark}{digits}.direct",
            rule=f"To {verb.lower()} {spoken}, move {beads} {way} the bar.",
        )


def _complement_skills(sign: int, base: int) -> Iterator[Skill]:
    verb, undo = ("add", "take away") if sign > 0 else ("subtract", "give back")
    word, make_id = ("five", five_id) if base == 5 else ("ten", ten_id)
    level = 1 if base == 5 else 2 if sign > 0 else 3
    for digit in range(base - 1, 0, -1):
        skill_id = make_id(sign * digit)
        yield Skill(
            skill_id,
            name=f"{verb.title()} {digit} with the {word} complement",
            label=("+" if sign > 0 else "") + skill_id.partition(".")[2],
            cost=base // 5,
            phase=f"L{level}.{verb[:3]}.{sign * digit:+}.{word}",
            rule=f"{digit} and {base - digit} make {base}. When the beads for {digit} are not "
            f"free, {verb} {base} and {undo} {base - digit}.",
        )


def _table_skill(table: int) -> Skill:
    multiples = ", ".join(str(table * digit) for digit in range(1, 10))
    rule = f"The {table} times table goes {multiples}. Put each answer on a pair of rods."
    label = f"\N{MULTIPLICATION SIGN}{table}"
    return Skill(table_id(table), f"The {table} times table", label, 1, f"L4.table.{table}", rule)


# Each method skill's name, label and rule.
_METHODS = {
    PRODUCT_ROD: (
        "Put each product on its rods",
        "\N{MULTIPLICATION SIGN} rod",
        "Multiply the last digit first. Each digit further left has its answer one rod further "
        "left. Add it to what is there.",
    ),
    ONE_DIGIT_FACT: (
        "Products under ten",
        "\N{MULTIPLICATION SIGN} 06",
        "Every answer takes a pair of rods. 3 times 2 is zero six, so leave the first rod alone.",
    ),
    FACTOR_ZERO: (
        "Multiply past a zero",
        "\N{MULTIPLICATION SIGN} zero",
        "A zero adds nothing, but it keeps its rod. Move over one more rod for each zero.",
    ),
    QUOTIENT_ROD: (
        "Divide by one digit",
        "\N{DIVISION SIGN} rod",
        "If the divisor fits into the start of the number, set the answer two rods to its left. "
        "If not, set it one rod to the left. Then multiply, and take that away.",
    ),
    QUOTIENT_ZERO: (
        "A zero in the quotient",
        "\N{DIVISION SIGN} zero",
        "When the divisor does not fit, the next rod of the answer stays empty. That is a zero.",
    ),
    LONG_MULTIPLIER: (
        "Multiply by two digits or more",
        "\N{MULTIPLICATION SIGN} long",
        "Multiply a digit by each digit of the multiplier, from the left. Each answer goes one rod "
        "to the right of the one before.",
    ),
    ESTIMATING: (
        "Estimate a quotient digit",
        "\N{DIVISION SIGN} guess",
        "Guess with the divisor's first digit. Multiply your guess by each of its digits, and take "
        "each answer away, moving right.",
    ),
    REVISING: (
        "Revise a quotient digit",
        "\N{DIVISION SIGN} revise",
        "If you cannot take a product away, make your guess 1 smaller. Give back each digit of the "
        "divisor that you have used, and go on.",
    ),
}


def _product_and_quotient_skills() -> list[Skill]:
    methods = [
        Skill(skill, name, label, 2, f"L4.{skill}", rule)
        for skill, (name, label, rule) in _METHODS.items()
    ]
    twos, *tables = map(_table_skill, range(2, 10))
    return [twos, *methods[:2], *tables, *methods[2:]]


SKILLS = {
    skill.id: skill
    for skill in (
        *_direct_skills(+1),
        *_direct_skills(-1),
        *(s for base in (5, 10) for sign in (+1, -1) for s in _complement_skills(sign, base)),
        Skill(
            CASCADING_CARRY,
            name="Carry across a 9",
            label="99+1",
            cost=3,
            phase="L3.add.cascade",
            rule="When a carry meets a rod that shows 9, clear that rod and carry on to the left.",
        ),
        Skill(
            CASCADING_BORROW,
            name="Borrow across a 0",
            label="100-1",
            cost=3,
            phase="L3.sub.cascade",
            rule="When a borrow meets an empty rod, borrow further left and set that rod to 9.",
        ),
        *_product_and_quotient_skills(),
    )
}
SKILL_IDS = tuple(SKILLS)
INDEX = {skill: index for index, skill in enumerate(SKILLS)}
SUM_SKILLS = SKILL_IDS[: INDEX[CASCADING_BORROW] + 1]
SUMS = (1 << len(SUM_SKILLS)) - 1  # As a mask.
DIRECT = sum(1 << INDEX[skill] for skill in SKILLS if not SKILLS[skill].cost)


def check_skills(skills: Iterable[str]) -> tuple[str, ...]:
    """Give the distinct skill ids as a tuple in teaching order.

    An unknown id raises `InputError`.
    """
    return skills_in(mask_of(skills))


def mask_of(skills: Iterable[str]) -> int:
    """Pack skill ids into a mask, in which bit i stands for the i-th skill in teaching order."""
    if isinstance(skills, str):
        raise InputError(f"Expected a list of skill ids, not one string. Write [{skills!r}].")
    mask = 0
    for skill in skills:
        if skill not in INDEX:
            hint = did_you_mean(str(skill), SKILLS) or " Ids look like 'fiveComplements.4=5-1'."
            raise InputError(f"Unknown skill {skill!r}.{hint}")
        mask |= 1 << INDEX[skill]
    return mask


def operation_of(masks: NDArray[np.int64]) -> NDArray[np.int64]:
    """Classify problems by their bit masks of skills: sum (0), product (1) or quotient (2)."""
    return (masks > SUMS) + (masks >> INDEX[QUOTIENT_ROD] & 1)


@lru_cache(maxsize=2**14)
def skills_in(mask: int) -> tuple[str, ...]:
    """Unpack a mask into skill ids, in teaching order."""
    return tuple(skill for skill, index in INDEX.items() if mask >> index & 1)
