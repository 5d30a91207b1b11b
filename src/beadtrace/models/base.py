"""What every model offers: fit, predict, score and save."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from inspect import signature
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beadtrace.errors import InputError
from beadtrace.files import StrPath
from beadtrace.models.attempt import as_name
from beadtrace.models.display import as_html
from beadtrace.models.histories import Bools, Floats, Histories
from beadtrace.models.tracer import Memory, Tracer, Workspaces

State = dict[str, Any]
"""What a model stores. Each value is a NumPy array, a Polars frame or plain JSON data."""


def as_histories(log: Any, extras: Sequence[str] = ()) -> Histories:
    """Take anything that `beadtrace.read` takes. extras: further columns to keep."""
    if isinstance(log, Histories):
        return log
    from beadtrace.logs import read

    return Histories(read(log, extras=extras))


def log_probabilities(correct: Bools, p_correct: Floats) -> Floats:
    """The log of the probability given to each outcome; finite even where that was zero."""
    given = np.where(correct, p_correct, 1 - p_correct)
    return np.asarray(np.log(np.maximum(given, 1e-15)))


class Model(ABC):
    """A subclass is a dataclass whose fields are its options, `seed` among them."""

    name: ClassVar[str]
    reading: Mapping[str, Any] = MappingProxyType({})
    """The options that `beadtrace fit` read the training log with; saved with the model."""
    _is_fitted = False
    _tracer_class: ClassVar[type[Tracer[Any]]] = Tracer
    _workspaces: Workspaces | None = None

    def fit(self, log: Any) -> Self:
        histories = as_histories(log)
        if not len(histories):
            raise InputError("The log has no attempts to fit. Check its filters.")
        self._is_fitted, self._workspaces = False, None
        self._fit(histories)
        self._is_fitted = True
        return self

    def predict(self, log: Any) -> pl.DataFrame:
        """The log's rows in their order, plus `p_correct` from each student's earlier rows.

        `fallback` marks the rows whose KC or item the model was not trained on.
        """
        self._require_fitted()
        histories = as_histories(log)
        columns = self._columns(histories)
        return histories.attempts.with_columns(
            pl.Series(name, histories.in_caller_order(values)) for name, values in columns.items()
        )

    def tracer(
        self, state: Mapping[str, Any] | None = None, *, log: Any = None, student: Any = None
    ) -> Any:
        """A `Tracer`, which follows one student answer by answer.

        state: what `Tracer.state` gave; by default the student is new.
        log: answers to take in first. student: whose, if the log has several students'.
        """
        self._require_fitted()
        self._workspaces = self._workspaces or Workspaces(self._trained_on())
        tracer = self._tracer_class(self.name, self._memory(), self._workspaces)
        if state is not None:
            tracer._resume(state)
        if log is not None:
            attempts = as_histories(log, self.class_columns).attempts
            if student is not None:
                attempts = attempts.filter(student=as_name(student, "student"))
            tracer._replay(Histories(attempts))
        return tracer

    def p_correct(self, histories: Histories) -> Floats:
        """Predictions in the order of `histories`."""
        self._require_fitted()
        return self._p_correct(histories)

    def log_likelihood(self, log: Any) -> float:
        histories = as_histories(log)
        return float(log_probabilities(histories.correct, self.p_correct(histories)).sum())

    def fitted_log_likelihood(self, histories: Histories) -> tuple[float, int]:
        """Given the training log: the log-likelihood that AIC and BIC use, and its row count."""
        return self.log_likelihood(histories), len(histories)

    def fit_statistics(self, log: Any) -> dict[str, Any]:
        """Given the training log: its log-likelihood, and AIC and BIC where they are defined."""
        log_likelihood, attempts = self.fitted_log_likelihood(as_histories(log))
        count = self.parameter_count
        return {
            "attempts": attempts,
            "log_likelihood": log_likelihood,
            "parameters": count,
            "aic": None if count is None else 2 * count - 2 * log_likelihood,
            "bic": None if count is None else count * np.log(max(attempts, 1)) - 2 * log_likelihood,
        }

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that would make this model anew, unfitted."""
        return {name: getattr(self, name) for name in signature(type(self)).parameters}

    @property
    def class_columns(self) -> list[str]:
        """The further columns of a log that the options name."""
        return []

    @property
    def warnings(self) -> list[str]:
        """Reasons to doubt the fit, as sentences."""
        return []

    @property
    def parameter_count(self) -> int | None:
        """What AIC and BIC charge for, where that is defined."""
        return None

    def save(self, path: StrPath) -> None:
        from beadtrace.models.storage import save

        save(self, path)

    def _repr_html_(self) -> str:
        changed = (
            f"{name}={getattr(self, name)!r}"
            for name, option in signature(type(self)).parameters.items()
            if getattr(self, name) != option.default
        )
        call = f"{type(self).__name__}({', '.join(changed)})"
        if not self._is_fitted:
            return as_html(call, None, ["Not fitted."])
        return as_html(call, self._overview(), self.warnings)

    def _overview(self) -> pl.DataFrame | None:
        """The table that a notebook shows."""
        return getattr(self, "params", None)

    def _require_fitted(self) -> None:
        if not self._is_fitted:
            raise InputError(f"This {type(self).__name__} is not fitted. Call fit(log) first.")

    def _columns(self, histories: Histories) -> dict[str, NDArray[Any]]:
        """What `predict` adds, in the order of `histories`."""
        return {"p_correct": self._p_correct(histories), "fallback": self._fallback(histories)}

    def _fallback(self, histories: Histories) -> Bools:
        return np.zeros(len(histories), np.bool_)

    def _memory(self) -> Memory:
        """The memory of a new student."""
        raise NotImplementedError

    def _trained_on(self) -> pl.DataFrame:
        """The `workspace`, and the `kc` if the model reads KCs, of what it learned."""
        raise NotImplementedError

    @abstractmethod
    def _fit(self, histories: Histories) -> None: ...

    @abstractmethod
    def _p_correct(self, histories: Histories) -> Floats: ...

    @abstractmethod
    def _state(self) -> State: ...

    @abstractmethod
    def _restore(self, state: State) -> None: ...


def class_columns(models: Iterable[Model]) -> list[str]:
    return list(dict.fromkeys(name for model in models for name in model.class_columns))
