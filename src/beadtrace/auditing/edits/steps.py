"""The distinct steps of a workspace, and the difficulty factors that describe them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from beadtrace.logs.schema import KC_SEPARATOR
from beadtrace.models.histories import Histories, Ints, encode, offsets
from beadtrace.models.logistic.solver import Matrix

STEP_NAME, STEP_WORD = "step name", "word in step name"


class Level(NamedTuple):
    factor: str
    name: str
    steps: Ints


class Steps:
    """A step here is one combination of problem, step name, KCs and factor values."""

    def __init__(self, histories: Histories, factors: Sequence[str]) -> None:
        self.factors = factors
        keys = dict.fromkeys([*step_keys(histories.columns), *factors])
        described = histories.attempts.select(
            *(pl.col(key).cast(pl.String) for key in keys), pl.col("kcs").list.join(KC_SEPARATOR)
        )
        ids, self.table = encode(described)
        self.of_row = ids  # In the caller's order.
        first_rows = np.empty(len(self), np.intp)
        first_rows[ids] = np.arange(len(ids))
        self.kcs = histories.attempts["kcs"].gather(first_rows)

    def __len__(self) -> int:
        return self.table.height

    def kc_steps(self) -> dict[str, Ints]:
        """The steps of each KC in the log's own model."""
        return {level.name: level.steps for level in self._levels("kc", pl.lit(self.kcs))}

    def tagged(self, kc_steps: Mapping[str, Ints]) -> pl.Series:
        """Each step's list of KCs under a model."""
        kcs: list[list[str]] = [[] for _ in range(len(self))]
        for name in sorted(kc_steps):
            for step in kc_steps[name].tolist():
                kcs[step].append(name)
        return pl.Series("kcs", kcs, pl.List(pl.String))

    @cached_property
    def levels(self) -> list[Level]:
        """Each value of each factor, then each step name and each word of one."""
        named = {name: pl.col(name).str.split(KC_SEPARATOR) for name in self.factors}
        if "step" in self.table:
            named[STEP_WORD] = pl.col("step").str.extract_all(r"[\p{L}\p{N}]+").list.unique()
            named[STEP_NAME] = pl.concat_list("step")
        return [level for factor, lists in named.items() for level in self._levels(factor, lists)]

    @cached_property
    def membership(self) -> Matrix:
        """Sparse, (steps, levels): 1 where the step has the level."""
        steps = [level.steps for level in self.levels]
        flat = np.concatenate([np.zeros(0, int), *steps])
        starts = offsets(np.array([len(each) for each in steps], int))
        return sparse.csc_array((np.ones(len(flat)), flat, starts), (len(self), len(steps))).tocsr()

    @cached_property
    def groupings(self) -> list[Ints]:
        """Numberings within which evidence is pooled: by step name, by problem, and not at all."""
        by_name = [encode(self.table.select(key)).ids for key in step_keys(self.table.columns)]
        return [*reversed(by_name), np.arange(len(self))]

    def topics(self, steps: Ints) -> set[int]:
        """What people say that most of these steps are about, as numbers to compare."""
        counts = Counter(topic for step in steps.tolist() for topic in self._topics[step])
        return {topic for topic, count in counts.items() if 2 * count > len(steps)}

    @cached_property
    def _topics(self) -> list[list[int]]:
        """Each step's KCs, the words in their names and its factor levels.

        A word or level that over a third of all steps share says nothing.
        """
        words = pl.col("kcs").str.to_lowercase().str.extract_all(r"\p{L}{3,}")
        levels = [level for level in self.levels if level.factor in self.factors]
        levels += self._levels("word in KC name", words)
        telling = [level.steps for level in levels if 3 * len(level.steps) <= len(self)]
        topics: list[list[int]] = [[] for _ in range(len(self))]
        for topic, steps in enumerate([*telling, *self.kc_steps().values()]):
            for step in steps.tolist():
                topics[step].append(topic)
        return topics

    def _levels(self, factor: str, lists: pl.Expr) -> list[Level]:
        grouped = (
            self.table.with_columns(_level=lists)
            .select("_level", _step=pl.int_range(pl.len()))
            .explode("_level")
            .drop_nulls()
            .group_by("_level")
            .agg(pl.col("_step").unique().sort())
            .sort("_level")
        )
        return [Level(factor, name, np.array(steps)) for name, steps in grouped.iter_rows()]


def step_keys(columns: Sequence[str]) -> list[str]:
    return [key for key in ("problem", "step") if key in columns]
