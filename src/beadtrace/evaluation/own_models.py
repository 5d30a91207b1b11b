"""Scoring a model that the user wrote.

It needs `fit(attempts)` and `predict(attempts)`. Both get a Polars attempts table, student by
student, each in order. `predict` gives each row's chance of a right answer from earlier rows
alone: as numbers, or as a frame with `p_correct`.
"""

from copy import deepcopy
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

import numpy as np
import polars as pl

from beadtrace.errors import InputError
from beadtrace.models.histories import Floats, Histories


@dataclass
class OwnModel:
    model: Any
    warnings: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return type(self.model).__name__

    def require(self, *methods: str) -> None:
        for method in methods:
            try:
                signature(getattr(self.model, method)).bind("attempts")
            except (AttributeError, TypeError):
                raise InputError(
                    f"This {self.name} is no model: it has no {method}(attempts). Give a model's "
                    "name, a model such as BKT(), or an object of your own with fit(attempts) "
                    "and predict(attempts)."
                ) from None

    def fitted(self, histories: Histories) -> "OwnModel":
        copy = deepcopy(self.model)
        copy.fit(histories.attempts[histories.rows])
        return OwnModel(copy)

    def p_correct(self, histories: Histories) -> Floats:
        attempts = histories.attempts[histories.rows]
        chances = self._predicted(attempts)
        # Nothing follows a student's last answer, so no honest prediction depends on it.
        last = pl.col("student").is_last_distinct()
        flipped = self._predicted(attempts.with_columns(pl.col("correct") ^ last))
        if not np.allclose(chances, flipped, atol=1e-4):
            self.warnings.append(
                "its predictions change when only each student's last answer is flipped. Unless "
                "it is random, it sees the answers that it predicts, and its scores mean nothing."
            )
        return chances

    def _predicted(self, attempts: pl.DataFrame) -> Floats:
        given = self.model.predict(attempts)
        if "p_correct" in getattr(given, "columns", ()):
            given = given["p_correct"]
        try:
            chances = np.asarray(given, float)
        except (TypeError, ValueError):
            chances = np.array(np.nan)
        if chances.shape != (attempts.height,) or not ((chances >= 0) & (chances <= 1)).all():
            raise InputError(
                f"{self.name}.predict must give a number from 0 to 1 for each of the "
                f"{attempts.height:,} rows, or a frame with them as `p_correct`. It gave "
                f"{np.array2string(chances, threshold=6)}, of shape {chances.shape}."
            )
        return chances
