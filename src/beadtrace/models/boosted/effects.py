"""What other students' answers say about a KC, an item or a situation."""

from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beadtrace.models.boosted.factors import loadings
from beadtrace.models.histories import Floats, Ints

Keys = NDArray[np.uint64]


def name_keys(names: pl.DataFrame) -> Keys:
    """A 64-bit key for each row. Polars' own hash changes between releases; saved keys must not."""
    texts = names.select(pl.concat_str(pl.all().fill_null(""), separator="\x1f")).to_series()
    digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8")


def combine(keys: Keys, other: NDArray[Any]) -> Keys:
    """One key for each pair of a key and another key or a whole number."""
    mixed = (keys ^ (keys >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return mixed + other.astype(np.uint64)


class Effect(NamedTuple):
    value: Floats  # sum(residuals) / (sum(weights) + shrinkage) over the events with one key.
    weight: Floats  # 0 for a key that training never saw.


class Effects:
    """Shrunken mean residuals by key, as training left them."""

    def __init__(self, tables: dict[str, pl.DataFrame]) -> None:
        self.tables = tables

    def of(
        self,
        name: str,
        keys: Keys,
        residuals: Floats,
        weights: Floats,
        shrinkage: float,
        rows: Ints | slice = slice(None),
    ) -> Effect:
        """Each event's effect. rows: the attempt of each event, where the two differ."""
        return Effect(*(column.to_numpy() for column in self._found(name, keys)))

    def loadings(
        self, name: str, keys: Keys, residuals: Floats, weights: Floats, starts: Ints
    ) -> Floats:
        """(attempts, factors): how much each attempt draws on each hidden skill."""
        return self._found(name, keys).to_numpy(order="c")

    def _found(self, name: str, keys: Keys) -> pl.DataFrame:
        found = pl.DataFrame({"key": keys}).join(
            self.tables[name], on="key", how="left", maintain_order="left"
        )
        return found.drop("key").fill_null(0)


class LearningEffects(Effects):
    """Fills the tables from the attempts marked in `teaching`, anew on each call."""

    def __init__(self, attempts: int) -> None:
        super().__init__({})
        self.teaching = np.ones(attempts, np.bool_)
        self._coded: dict[str, tuple[Keys, Ints]] = {}

    def of(
        self,
        name: str,
        keys: Keys,
        residuals: Floats,
        weights: Floats,
        shrinkage: float,
        rows: Ints | slice = slice(None),
    ) -> Effect:
        distinct, ids = self._code(name, keys)
        total, weight = (
            np.bincount(ids, values * self.teaching[rows]).astype(np.float32)
            for values in (residuals, weights)
        )
        value = total / (weight + np.float32(shrinkage))
        self.tables[name] = pl.DataFrame({"key": distinct, "value": value, "weight": weight})
        return Effect(value.take(ids), weight.take(ids))

    def loadings(
        self, name: str, keys: Keys, residuals: Floats, weights: Floats, starts: Ints
    ) -> Floats:
        distinct, ids = self._code(name, keys)
        found = loadings(ids, starts, residuals * self.teaching, weights * self.teaching)
        self.tables[name] = pl.DataFrame(found, orient="row").with_columns(key=distinct)
        return found.take(ids, axis=0)

    def _code(self, name: str, keys: Keys) -> tuple[Keys, Ints]:
        if name not in self._coded:
            self._coded[name] = np.unique(keys, return_inverse=True)
        return self._coded[name]
