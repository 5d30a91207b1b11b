"""Sorting, numbering and summing in NumPy arrays. A *run* is a stretch of equal values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def hash_counts(numbers: Array) -> Array:
    """Turn whole numbers into 64-bit keys that can be added to other hashes."""
    return (numbers.astype(np.uint64) + np.uint64(1)) * _MIXER


def repeats_last(values: Array) -> Array:
    """Return a mask of the values that equal the one before. The first value is never marked."""
    repeats = np.zeros(len(values), bool)
    np.equal(values[1:], values[:-1], out=repeats[1:])
    return repeats


def opens_run(keys: Array) -> Array:
    """Return a mask of the first row, and of each row whose key differs from the one before."""
    return ~repeats_last(keys)


def run_start(keys: Array) -> Array:
    """Return, for each row, the index at which its stretch of consecutive equal keys begins."""
    return np.maximum.accumulate(np.arange(len(keys)) * opens_run(keys))


def place_in_run(keys: Array) -> Array:
    """Number the rows 0, 1, 2 and so on, starting again from 0 whenever the key changes."""
    return np.arange(len(keys)) - run_start(keys)


def sum_before(values: Array, place: Array) -> Array:
    """Return, for each row, the sum of the earlier values in its group of consecutive rows.

    place: each row's position in its group, from 0, as `place_in_run` gives it.
    """
    before: Array = np.cumsum(values) - values
    return before - before.take(np.arange(len(place)) - place)


def recent_sum(values: Array, place: Array, decay: float) -> Array:
    """Return, for each row, a weighted sum of up to eight values before it in its group.

    place: each row's position in its group of consecutive rows, from 0.
    decay: the weight of each value relative to the one after it. The latest has a weight of 1.
    """
    recent = np.roll(values, 1).astype(np.float64) * (place > 0)
    for reach in (1, 2, 4):
        recent[reach:] += decay**reach * recent[:-reach] * (place[reach:] > reach)
    return recent


def pairs_within(keys: Array, reach: int) -> tuple[Array, Array]:
    """Find every pair of rows at most `reach` apart within a stretch of equal keys.

    Returns the earlier row of each pair, and the later row, as two arrays.
    """
    place = place_in_run(keys)
    later = [np.flatnonzero(place >= lag) for lag in range(1, reach + 1)]
    earlier = [rows - lag for lag, rows in enumerate(later, 1)]
    return np.concatenate(earlier), np.concatenate(later)


def renumbered(ids: Array) -> Array:
    """Return each id's rank among the distinct ids, from 0, so that [7, 2, 7] gives [1, 0, 1]."""
    if ids.max(initial=0) > 8 * len(ids):
        return np.unique(ids, return_inverse=True)[1]
    return (np.cumsum(np.bincount(ids) > 0) - 1)[ids]


def run_bounds(values: Array) -> Array:
    """Return an array of the index at which each run of equal values starts, then `len(values)`."""
    return np.append(np.flatnonzero(opens_run(values)), len(values))


def sort_keys(keys: Array) -> tuple[Array, Array]:
    """Sort 64-bit keys stably. Returns the sorting order, as `argsort` does, and the sorted keys.

    NumPy's `sort` is several times faster than its `argsort`. So each key's last bits are replaced
    by its index before sorting, and the few keys that then collide are sorted again.
    """
    last_bits = np.uint64(2 ** len(keys).bit_length() - 1)
    packed = keys & ~last_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    places = np.bitwise_and(packed, last_bits, out=packed).view(np.int64)
    ranked = keys[places]
    if len(clashes := ranked[1:][ranked[1:] < ranked[:-1]]):
        mixed = np.flatnonzero(np.isin(ranked & ~last_bits, clashes & ~last_bits))
        moves = mixed[np.argsort(ranked[mixed], kind="stable")]
        places[mixed], ranked[mixed] = places[moves], ranked[moves]
    return places, ranked


def sort_groups(keys: Array, order: Array) -> tuple[Array, Array]:
    """Sort rows stably by their 64-bit keys, and then by their values in `order`.

    Returns the sorting permutation, as `argsort` does, and the sorted keys.
    """
    places, ranked = sort_keys(keys)
    if not (((own := order.take(places))[1:] < own[:-1]) & repeats_last(ranked)[1:]).any():
        return places, ranked  # As in most logs, each group's rows were already in order.
    places, ranked = sort_keys(keys.take(by_order := np.argsort(order, kind="stable")))
    return by_order.take(places), ranked
