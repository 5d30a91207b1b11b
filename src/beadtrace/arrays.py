"""Finding and sorting equal values in NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def hash_counts(numbers: Array) -> Array:
    """Turn whole numbers into 64-bit keys that can be added to other hashes."""
    return (numbers.astype(np.uint64) + np.uint64(1)) * _MIXER


def repeats_last(values: Array) -> Array:
    """Mark each value that equals the one before it."""
    repeats = np.zeros(len(values), bool)
    np.equal(values[1:], values[:-1], out=repeats[1:])
    return repeats


def run_bounds(values: Array) -> Array:
    """Return where each run of equal values starts, and where the last one ends."""
    return np.append(np.flatnonzero(~repeats_last(values)), len(values))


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
