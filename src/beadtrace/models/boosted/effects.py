"""What training students show of each KC, item or situation: its mean residual and its factors.

The shrunken mean residuals are known as target encodings. The latent factors are skills that no KC
names, found from which items the same students get right or wrong.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse

from beadtrace.compiled import kernel
from beadtrace.models.boosted.past import TAGS
from beadtrace.models.histories import Bools, Floats, Ints
from beadtrace.models.keys import Index, Keys

Residuals = Callable[[], tuple[Floats, Floats]]
"""Gives each event's residual and weight. Only learning asks for them."""

FACTORS = 8
_POWER_ITERATIONS = 6
_FACTOR_SHRINKAGE = 1.5  # Of a student's ability on one item.
_FEW_STUDENTS = 0.1  # Keeps the loadings of a rare item small.


class EffectTable(NamedTuple):
    """The learned numbers for each key of one kind, such as each item."""

    keys: Index
    columns: Floats  # (columns, keys + 1). The last, for unknown keys, is zero.

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Self:
        values = np.pad(frame.drop("key").to_numpy().T.astype(np.float32), ((0, 0), (0, 1)))
        return cls(Index(frame["key"].to_numpy()), np.ascontiguousarray(values))

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame(self.columns[:, :-1], orient="col").with_columns(key=self.keys.keys)


class Effects:
    """A trained model's tables of mean residuals for KCs, items and situations."""

    def __init__(self, tables: dict[str, EffectTable]) -> None:
        self.tables = tables

    def of(
        self, name: str, keys: Keys, evidence: Residuals, shrinkage: float, rows: Ints | None = None
    ) -> Floats:
        """Look up how much better than expected training students did on each key, such as an item.

        Returns two rows: each key's effect, and the weight of evidence for it. An effect is
        sum(residuals) / (sum(weights) + shrinkage) over the key's events in training.
        name: the table to use. rows: the attempt of each event, where the two differ.
        """
        return self.found(name, keys)

    def loadings(self, name: str, keys: Keys, evidence: Residuals, starts: Ints) -> Floats:
        """Return each attempt's loadings on the latent factors, as (factors, attempts)."""
        return self.found(name, keys)

    @cached_property
    def learned(self) -> dict[str, set[int]]:
        """The keys that training saw, as a dict of sets under "kc" and, if it had items, "item"."""
        named = {name: self.tables[name] for name in (TAGS, "item") if name in self.tables}
        return {name: set(table.keys.keys.tolist()) for name, table in named.items()}

    def found(self, name: str, keys: Keys) -> Floats:
        """Return the named table's numbers as (columns, keys), with zeros for an unknown key."""
        index, columns = self.tables[name]
        return columns.take(index.find(keys), axis=1)


class LearningEffects(Effects):
    """Learns the tables of mean residuals from training attempts, as each one is asked for."""

    def __init__(self, training: Bools, coded: dict[int, tuple[Index, Ints]]) -> None:
        """Start with no tables. `training` marks the attempts to learn from; `coded` is a cache."""
        super().__init__({})
        self._training, self._coded = training, coded

    def of(
        self, name: str, keys: Keys, evidence: Residuals, shrinkage: float, rows: Ints | None = None
    ) -> Floats:
        """Estimate each key's shrunken mean residual from the training attempts, and store them.

        Returns two rows, with a column for each of `keys`: its effect, and the weight of evidence.
        """
        index, ids = self._code(keys)
        sums = np.zeros((2, len(index.keys) + 1))
        _add_up(ids, self._training if rows is None else self._training[rows], *evidence(), sums)
        columns = sums.astype(np.float32)
        columns[0] /= columns[1] + np.float32(shrinkage)
        self.tables[name] = EffectTable(index, columns)
        return columns.take(ids, axis=1)

    def loadings(self, name: str, keys: Keys, evidence: Residuals, starts: Ints) -> Floats:
        """Estimate and store how much each item or KC draws on each latent skill.

        The array returned is empty, because nothing reads it while the tables are being learned.
        """
        index, ids = self._code(keys)
        residuals, weights = (each * self._training for each in evidence())
        found = np.pad(_factor_loadings(ids, starts, residuals, weights), ((0, 1), (0, 0)))
        self.tables[name] = EffectTable(index, np.ascontiguousarray(found.T))
        return found.T[:, :0]

    def _code(self, keys: Keys) -> tuple[Index, Ints]:
        """Return an index of the distinct keys and each key's place in it, cached across folds."""
        if id(keys) not in self._coded:
            index = Index.of_distinct(keys)
            self._coded[id(keys)] = index, index.find(keys)
        return self._coded[id(keys)]


@kernel
def _add_up(ids: Ints, counted: Bools, residuals: Floats, weights: Floats, sums: Floats) -> None:
    """Add each counted event's residual and weight to its id's column of `sums`."""
    for t in range(len(ids)):
        if counted[t]:
            sums[0, ids[t]] += residuals[t]
            sums[1, ids[t]] += weights[t]


def _factor_loadings(ids: Ints, starts: Ints, residuals: Floats, weights: Floats) -> Floats:
    """Find latent skills from students' residuals, and return each item's or KC's loadings on them.

    The loadings, as (ids, FACTORS) in logits, are the leading eigenvectors of the ids' covariance
    over students. Its diagonal is left out, since it is mostly noise.
    """
    abilities, reliability = (
        sparse.csr_array((values.astype(np.float64), ids.copy(), starts.copy()))
        for values in (residuals, weights)
    )
    abilities.sum_duplicates()
    reliability.sum_duplicates()
    abilities.data /= reliability.data + _FACTOR_SHRINKAGE
    reliability.data /= reliability.data + _FACTOR_SHRINKAGE
    evidence = reliability.power(2).sum(axis=0) + _FEW_STUDENTS
    abilities.data /= np.sqrt(evidence)[abilities.indices]
    diagonal = abilities.power(2).sum(axis=0)[:, None]

    def covariance_times(vectors: Floats) -> Floats:
        return np.asarray(abilities.T @ (abilities @ vectors) - diagonal * vectors)

    basis: Floats = np.random.default_rng(0).normal(size=(len(diagonal), FACTORS))
    for _ in range(_POWER_ITERATIONS):
        basis = covariance_times(basis)
        lengths, axes = _eigen(basis, basis)
        basis = basis @ axes / np.sqrt(lengths.clip(0) + 1e-9)
    variances, axes = _eigen(basis, covariance_times(basis))
    return np.asarray(basis @ axes * np.sqrt(variances.clip(0)), np.float32)


def _eigen(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    return np.linalg.eigh(np.einsum("ki,kj->ij", left, right))  # BLAS would sum by thread.
