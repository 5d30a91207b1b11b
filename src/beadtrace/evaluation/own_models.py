"""Scoring a model that the user wrote.

It needs `fit(attempts)` and `predict(attempts)`. Both get a Polars attempts table without lessons,
each student in order. `predict` gives each row's chance of a right answer from earlier rows
alone: as numbers, or as a frame with `p_correct`.
"""

from copy import deepcopy
from dataclasses import dataclass
from inspect import signature
from typing import Any, Protocol

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from beadtrace.errors import InputError
from beadtrace.models.histories import Bools, Floats, Histories

PEEKS = (
    "its predictions follow the very answers that they predict, or later ones. Predict each row "
    "from earlier rows alone; its own `correct`, `score`, `hints` and `errors` are not yet known."
)
_SIGNIFICANT = 4.0  # Standard errors.
_SUSPECTS, _TOSSES = 4, 24  # A random model follows this many coins about once in 300,000 tries.
_ROUNDING = 1e-6


class Predictor(Protocol):
    """A user's own model. For `evaluate` it also needs `fit(attempts)`."""

    def predict(self, attempts: pl.DataFrame, /) -> ArrayLike | pl.DataFrame: ...


@dataclass
class OwnModel:
    """Wraps a user's model so that it can be scored as the built-in ones are."""

    model: Any

    @property
    def name(self) -> str:
        return type(self.model).__name__

    def require(self, *methods: str) -> None:
        """Refuse an object that lacks any of these methods, each taking a table of attempts."""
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
        """Fit a copy of the user's model, and return that copy wrapped in a new `OwnModel`."""
        copy = deepcopy(self.model)
        copy.fit(histories.attempts[histories.rows[histories.answered]])
        return OwnModel(copy)

    def p_correct(self, histories: Histories) -> Floats:
        """Return each attempt's prediction in the order of `histories`, or NaN for a lesson."""
        chances, answered = np.full(len(histories), np.nan), histories.answered
        chances[answered] = self._predicted(histories.attempts[histories.rows[answered]])
        return chances

    def peeks(self, histories: Histories, seed: int) -> bool:
        """Return whether predictions depend on answers that the student has not yet given.

        From a random attempt on, each student's outcomes are set by a coin, and then by its other
        side. An honest prediction of that attempt does not follow the coin, even from a model that
        is random or that learns from other students as it goes. Other students' coins can drown a
        student's own, so those whose predictions moved most are then tossed for one at a time.
        """
        histories = histories.of_attempts(histories.answered)
        rng, starts = np.random.default_rng(seed), histories.sequence_starts
        cuts, lengths = rng.integers(starts[:-1], starts[1:]), np.diff(starts)
        coins, attempts = rng.random(len(cuts)) < 0.5, histories.attempts[histories.rows]
        later, owners = np.arange(len(histories)) >= cuts.repeat(lengths), np.arange(len(cuts))

        def predicted(right: Bools, only: int | None = None) -> Floats:
            outcome = pl.Series(right.repeat(lengths))
            unknown = pl.Series(later if only is None else later & (owners == only).repeat(lengths))
            columns = {"correct": outcome, "score": outcome, "hints": ~outcome, "errors": ~outcome}
            changed = (
                values.cast(attempts[name].dtype).zip_with(unknown, attempts[name]).alias(name)
                for name, values in columns.items()
                if name in attempts
            )
            return self._predicted(attempts.with_columns(changed))[cuts]

        def follows_alone(suspect: int) -> bool:
            sides: tuple[list[float], ...] = [], []
            for right in rng.random((_TOSSES, len(cuts))) < 0.5:
                sides[int(right[suspect])].append(predicted(right, suspect)[suspect])
                if all(sides) and max(map(min, sides)) - min(map(max, sides)) < _ROUNDING:
                    return False
            return all(sides)

        moves = (predicted(coins) - predicted(~coins)) * (2 * coins - 1)
        moved = np.argsort(-abs(moves))[: np.count_nonzero(abs(moves) >= _ROUNDING)]
        together = abs(np.sign(moves[moved]).sum()) >= _SIGNIFICANT * np.sqrt(max(len(moved), 1))
        return bool(together) or any(map(follows_alone, moved[:_SUSPECTS]))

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
