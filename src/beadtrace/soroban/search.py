"""Search the rod transitions for a list of terms.

The search is exhaustive, so luck plays no part in whether it finds one.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from beadtrace.compiled import allocating_kernel
from beadtrace.soroban.abacus import digit_mask

Ints = NDArray[np.int64]

_BELOW_ZERO = 1 << 62  # A skill that nobody has.
_DEAD = 9999


@cache
def transitions(digits: int, totals: int) -> tuple[Ints, Ints]:
    """Tabulate which skills it takes to add each possible term to each running total.

    Returns the signed terms of up to `digits` digits, and bit masks of skills as (totals, n_terms).
    Terms past two digits are only the round hundreds, which is enough to reach every skill.
    """
    sizes = np.arange(1, min(10**digits, 100))
    if digits > 2:
        sizes = np.concatenate([sizes, np.arange(100, 1000, 100)])
    terms = np.concatenate([sizes, -sizes])
    by_digit = np.array(
        [
            [digit_mask(total, d) if d and total + d >= 0 else 0 for d in range(-9, 10)]
            for total in range(totals + 100)
        ]
    )
    running = np.arange(totals)[:, None]
    masks = np.where(running + terms < 0, _BELOW_ZERO, 0)
    for unit in (100, 10, 1):
        digit = np.sign(terms) * (abs(terms) // unit % 10)
        masks |= by_digit[(running // unit).clip(0, totals + 99), digit + 9]
        running = running + digit * unit
    return terms, masks


@allocating_kernel
def find_terms(
    terms: Ints,
    masks: Ints,
    allowed: int,
    needs: Ints,
    length: int,
    avoided: NDArray[np.bool_],
    costs: NDArray[np.float64],
    least_cost: float,
    most_cost: float,
    seed: int,
) -> Ints:
    """Search for a sum of `length` terms that uses the right skills; empty if there is none.

    It uses only `allowed` skills, and one skill of each of `needs` (all bit masks). `terms` and
    `masks` come from `transitions`.
    It goes depth first, in a random order that favours meeting a need or reaching `least_cost`.
    No term undoes the one before, or costs over `most_cost` without the skills needed.
    avoided: for each ending from 00 to 99, whether the answer must not have it.
    """
    wanted = 0
    for need in needs:
        wanted |= need
    totals = len(masks)
    # A state bars the term that undoes the way in, so it is dead only once two ways in have failed.
    failed_from = np.zeros((length, 1 << len(needs), totals), np.int16)
    merit = np.zeros((length, len(terms)))
    chosen = np.zeros(length, np.int64)
    total, unmet = np.zeros(length + 1, np.int64), np.zeros(length + 1, np.int64)
    unmet[0] = (1 << len(needs)) - 1
    state = np.uint64(seed)
    depth, fresh = 0, True
    while depth >= 0:
        if depth == length:
            return chosen
        if fresh:
            for option in range(len(terms)):
                mask, term = masks[total[depth], option], terms[option]
                merit[depth, option] = -1
                undoes = depth > 0 and term == -chosen[depth - 1]
                if mask & ~allowed or undoes or total[depth] + term >= totals:
                    continue
                cost = unneeded = 0.0
                for skill in range(len(costs)):
                    cost += costs[skill] * (mask >> skill & 1)
                    unneeded += costs[skill] * ((mask & ~wanted) >> skill & 1)
                if unneeded > most_cost:
                    continue
                state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                favoured = (mask & wanted != 0 and depth < length - 1) or 0 < least_cost <= cost
                merit[depth, option] = (state >> np.uint64(11)) / 2.0**53 + favoured
        fresh = False
        while not fresh:
            best = merit[depth].argmax()
            if merit[depth, best] < 0:
                break
            merit[depth, best] = -1
            after, left = total[depth] + terms[best], unmet[depth]
            for need in range(len(needs)):
                if masks[total[depth], best] & needs[need]:
                    left &= ~(1 << need)
            if depth == length - 1:
                fresh = left == 0 and not avoided[after % len(avoided)]
            else:
                failed = failed_from[depth + 1, left, after]
                fresh = failed != _DEAD and failed != terms[best]
            chosen[depth], total[depth + 1], unmet[depth + 1] = terms[best], after, left
        if fresh:
            depth += 1
        else:
            place = (depth, unmet[depth], total[depth])
            failed_from[place] = _DEAD if failed_from[place] else chosen[depth - 1]
            depth -= 1
    return chosen[:0]
