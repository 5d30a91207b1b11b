"""Stable 64-bit hashes of names, and a hash table in which to look them up."""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beadtrace.compiled import kernel
from beadtrace.models.histories import Ints

Keys = NDArray[np.uint64]

_MIXER, _FOLD = np.uint64(0xBF58476D1CE4E5B9), np.uint64(29)


def name_key(parts: Iterable[str | None]) -> int:
    """Hash a tuple of names to 64 bits. Unlike Polars' hash, it is the same in every release."""
    text = "\x1f".join(part or "" for part in parts)
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little")


cached_name_key = lru_cache(4096)(name_key)


def name_keys(names: pl.DataFrame) -> Keys:
    """Hash each row of a table of names to a 64-bit key."""
    return np.fromiter(map(name_key, names.iter_rows()), np.uint64, names.height)


def combine(keys: Keys, other: NDArray[Any]) -> Keys:
    """Mix two arrays, element by element, into one array of 64-bit keys."""
    return (keys ^ (keys >> _FOLD)) * _MIXER + other.astype(np.uint64)


class Index:
    """A hash table from 64-bit keys to their positions, fast for one look-up and for millions."""

    def __init__(self, keys: Keys) -> None:
        self.keys = np.array(keys, np.uint64)
        self._slots = np.full(4 << len(keys).bit_length(), len(keys), np.int32)
        _find(self.keys, self._slots, self.keys, True, np.empty(len(keys), np.int32))

    def __reduce__(self) -> tuple[type[Self], tuple[Keys]]:
        """Pickle only the keys, and rebuild the hash table, which joblib would make read-only."""
        return type(self), (self.keys,)

    @classmethod
    def of_distinct(cls, keys: Keys) -> Self:
        """Build a hash table of these keys, after sorting them and dropping repeats."""
        return cls(pl.Series(keys).unique().sort().to_numpy())

    def find(self, keys: Keys) -> Ints:
        """Return each key's index in `self.keys`, or `len(self.keys)` for one that is absent."""
        places = np.empty(len(keys), np.int32)
        _find(self.keys, self._slots, keys, False, places)
        return places


@kernel
def _find(known: Keys, slots: Ints, keys: Keys, adding: bool, places: Ints) -> None:
    """Write each key's position in `known` to `places`, by way of the hash table `slots`.

    An absent key gets `len(known)`. With `adding`, the keys are inserted into the table first.
    """
    for n, key in enumerate(keys):
        slot = np.int64((key * _MIXER) >> _FOLD) & (len(slots) - 1)
        while slots[slot] < len(known) and known[slots[slot]] != key:
            slot = (slot + 1) & (len(slots) - 1)
        if adding:
            slots[slot] = n
        places[n] = slots[slot]
