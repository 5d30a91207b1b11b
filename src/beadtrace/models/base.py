"""What every model offers: fit, predict, score and save."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from beadtrace.errors import InputError
from beadtrace.files import StrPath
from beadtrace.models.histories import Floats, Histories

State = dict[str, Any]
"""What a model stores. Each value is a NumPy array, a Polars frame or plain JSON data."""


def as_histories(log: Any) -> Histories:
    """Take anything that `beadtrace.read` takes."""
    if isinstance(log, Histories):
        return log
    from beadtrace.logs import read

    return Histories(read(log))


class Model(ABC):
    """A subclass is a dataclass whose fields are its options, `seed` among them."""

    name: ClassVar[str]
    _is_fitted = False

    def fit(self, log: Any) -> Self:
        self._fit(as_histories(log))
        self._is_fitted = True
        return self

    def predict(self, log: Any) -> pl.DataFrame:
        """The log's rows in their order, plus `p_correct` from each student's earlier rows."""
        histories = as_histories(log)
        return histories.attempts.with_columns(
            p_correct=histories.in_caller_order(self.p_correct(histories))
        )

    def p_correct(self, histories: Histories) -> Floats:
        """Predictions in the order of `histories`."""
        if not self._is_fitted:
            raise InputError(f"This {type(self).__name__} is not fitted. Call fit(log) first.")
        return self._p_correct(histories)

    def log_likelihood(self, log: Any) -> float:
        histories = as_histories(log)
        p_correct = self.p_correct(histories)
        return float(np.log(np.where(histories.correct, p_correct, 1 - p_correct)).sum())

    @property
    def parameter_count(self) -> int | None:
        """What AIC and BIC charge for, where that is defined."""
        return None

    def save(self, path: StrPath) -> None:
        from beadtrace.models.storage import save

        save(self, path)

    @abstractmethod
    def _fit(self, histories: Histories) -> None: ...

    @abstractmethod
    def _p_correct(self, histories: Histories) -> Floats: ...

    @abstractmethod
    def _state(self) -> State: ...

    @abstractmethod
    def _restore(self, state: State) -> None: ...
