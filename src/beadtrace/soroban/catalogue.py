"""A fixed stock of products and quotients, from which to pick one that uses given skills.

Unlike a sum, a product cannot be built a term at a time, since one digit changes several facts.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from beadtrace.soroban.abacus import problem_mask
from beadtrace.soroban.calculations import Calculation, Product, Quotient
from beadtrace.soroban.search import Ints

# The digits in a multiplicand and its multiplier, or in a quotient and its divisor.
Shape = tuple[int, int]
_SHAPES = ((1, 1), (2, 1), (3, 1), (2, 2), (3, 2), (3, 3), (4, 3))
_OF_A_SHAPE, _OF_A_LONG_SHAPE = 1000, 250  # Enough for every problem of two digits by one.
SHORT = 4


class Catalogue(NamedTuple):
    """A stock of products and quotients, with each one's skills (a bit mask), size and answer.

    The size is the number of digits in both factors, or in the quotient and divisor together, which
    is how the exams measure a problem.
    """

    calculations: list[Calculation]
    masks: Ints
    sizes: Ints
    answers: Ints


def draw(
    kind: type[Calculation], shape: Shape, count: int, rng: np.random.Generator
) -> list[Calculation]:
    """Draw `count` different products or quotients at random, or all if there are fewer.

    shape: the number of digits in each factor, or in the quotient and in the divisor.
    """
    firsts, seconds = (range(max(2, 10 ** (digits - 1)), 10**digits) for digits in shape)
    every = len(firsts) * len(seconds)
    drawn = (divmod(n, len(seconds)) for n in rng.choice(every, min(count, every), False).tolist())
    pairs = ((firsts[first], seconds[second]) for first, second in drawn)
    return [kind((a * b if kind is Quotient else a, b)) for a, b in pairs]


@cache
def catalogue() -> Catalogue:
    """Build the `Catalogue`: a fixed stock of products and quotients, with each one's skills.

    This takes about half a second, and is done only once.
    """
    rng = np.random.default_rng(0)
    stock: list[tuple[Calculation, int]] = []
    for kind, shapes in ((Product, _SHAPES), (Quotient, ((1, 2), *_SHAPES[:-1]))):
        for shape in shapes:
            count = _OF_A_SHAPE if sum(shape) <= SHORT else _OF_A_LONG_SHAPE
            stock += [(found, sum(shape)) for found in draw(kind, shape, count, rng)]
    figures = np.array([(problem_mask(found), size, found.answer) for found, size in stock])
    return Catalogue([found for found, _ in stock], *figures.T.copy())


def pick(
    allowed: int, needs: Sequence[int], size: int, rng: np.random.Generator, avoid: Sequence[int]
) -> Calculation | None:
    """Pick a product or quotient from the stock at random; None if none fits.

    It uses only `allowed` skills, and one skill of each of `needs` (all bit masks). Its number of
    digits is the nearest there is to `size`, and its answer is not in `avoid`.
    """
    stock = catalogue()
    found = np.flatnonzero(stock.masks & ~allowed == 0)
    for need in needs:
        found = found[stock.masks[found] & need != 0]
    avoided = np.array([answer for answer in avoid if answer < 2**63], np.int64)
    found = found[(stock.answers[found, None] != avoided).all(axis=1)]
    if not len(found):
        return None
    distance = abs(stock.sizes[found] - size + 0.25)  # Of two as near, the shorter.
    return stock.calculations[int(rng.choice(found[distance == distance.min()]))]
