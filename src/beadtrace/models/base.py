"""What every model offers: fit, predict, trace, score and save."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from types import MappingProxyType
from typing import Any, ClassVar, Self, Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beadtrace.arguments import checked
from beadtrace.errors import InputError, Option
from beadtrace.files import StrPath
from beadtrace.logs.options import ReadOptions
from beadtrace.logs.schema import DEFAULT_WORKSPACE
from beadtrace.models import storage
from beadtrace.models.attempt import as_name, as_names
from beadtrace.models.display import as_html
from beadtrace.models.estimator import Estimator
from beadtrace.models.histories import Bools, Floats, Histories
from beadtrace.models.mastery import mastery_table
from beadtrace.models.mastery_rule import MASTERY
from beadtrace.models.options import check_chance, declared
from beadtrace.models.reading import as_histories as as_histories
from beadtrace.models.reading import with_index, worth_saving
from beadtrace.models.tracer import Memory, Tracer, Workspaces

State = dict[str, Any]
"""What a model stores. Each value is a NumPy array, a Polars frame or plain JSON data."""


def log_probabilities(correct: Bools, p_correct: Floats) -> Floats:
    """The log of the probability given to each outcome; finite even where that was zero."""
    given = np.where(correct, p_correct, 1 - p_correct)
    return np.asarray(np.log(np.maximum(given, 1e-15)))


class Model(Estimator, ABC):
    """A subclass is a dataclass whose fields are its options, `seed` among them.

    `log` and `reading` are what `beadtrace.read` takes. Once fitted, a model reads files with the
    options that its training log was read with, unless others are given.
    """

    name: ClassVar[str]
    reading: Mapping[str, Any] = MappingProxyType({})

    @checked
    def fit(
        self, log: Any, y: Any = None, *, start: Any = None, **reading: Unpack[ReadOptions]
    ) -> Self:
        """start: a fitted model of this kind to begin the search from, this one included.

        y is there for scikit-learn, and is ignored: the answers are in the log.
        """
        histories = as_histories(log, self.class_columns, reading)
        if not len(histories):
            raise InputError("The log has no attempts to fit. Check its filters.")
        fresh = type(self)(**self.options)  # A fit that fails leaves this model as it was.
        if start is None:
            fresh._fit(histories)
        else:
            fresh._fit_from(histories, self._as_start(start))
        fresh.reading, fresh._is_fitted = worth_saving(reading), True
        self._become(fresh)
        return self

    @checked
    def predict(self, log: Any, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
        """The log's rows in their order, plus `p_correct` from each student's earlier rows.

        `fallback` marks the rows whose KC or item the model was not trained on. BKT adds
        `p_known_before` and `p_known_after`. A pandas frame's labels come back as `index`.
        """
        histories = self._read(with_index(log), reading)
        return histories.attempts.with_columns(
            pl.Series(name, histories.in_caller_order(values), nan_to_null=True)
            for name, values in self._columns(histories).items()
        )

    def predict_proba(self, log: Any) -> Floats:
        """For scikit-learn: each row's chance of a wrong answer and of a right one."""
        chances = self.predict(log)["p_correct"].to_numpy()
        if hasattr(log, "shape") and len(chances) != len(log):
            raise InputError(
                f"These {len(log):,} rows hold {len(chances):,} first attempts, and scikit-learn "
                "needs a prediction a row. Give it what beadtrace.read(log) returns."
            )
        return np.column_stack([1 - chances, chances])

    def score(self, log: Any, y: Any = None) -> float:
        """For scikit-learn, to which more is better: minus the log loss."""
        histories = self._read(log, {})
        return float(log_probabilities(histories.correct, self._p_correct(histories)).mean())

    @checked
    def tracer(
        self,
        state: Any = None,
        *,
        log: Any = None,
        student: Any = None,
        **reading: Unpack[ReadOptions],
    ) -> Tracer:
        """Follow one student answer by answer.

        state: what `Tracer.state` gave; by default the student is new.
        log: answers to take in first. student: whose, if the log has several students'.
        """
        self._require_fitted()
        tracer = Tracer(self.name, self._memory(), self._known_workspaces)
        if state is not None:
            tracer._resume(state)
        if log is not None:
            attempts = as_histories(log, self.class_columns, reading, self.reading).attempts
            if student is not None:
                attempts = _of_student(attempts, as_name(student, "student"))
            tracer._replay(Histories(attempts))
        elif student is not None:
            raise InputError("`student` chooses rows of `log`. Give a log too, or leave it out.")
        return tracer

    @checked
    def mastery(
        self,
        log: Any,
        *,
        threshold: float = MASTERY,
        students: Sequence[Any] | None = None,
        kcs: Sequence[Any] | None = None,
        **reading: Unpack[ReadOptions],
    ) -> pl.DataFrame:
        """Where each student stands on each KC after the log's last answer.

        The columns are student, workspace, kc, attempts, and `p_correct` on a new item. BKT adds
        `p_known` and `mastered`. With `students` or `kcs`, pairs without practice get a row too.
        """
        check_chance(threshold=threshold)
        self._require_fitted()
        histories = as_histories(log, self.class_columns, reading, self.reading)
        table = mastery_table(
            histories,
            self._memories(histories),
            self._memory,
            dict.fromkeys(["problem", "step", "time", *self.class_columns]),
            None if students is None else as_names(students, "students"),
            None if kcs is None else self._placed(as_names(kcs, "kcs"), histories),
        )
        if not self._memory().has_mastery:
            return table.drop("p_known")
        return table.with_columns(mastered=pl.col("p_known") >= threshold)

    def p_correct(self, histories: Histories) -> Floats:
        """Predictions in the order of `histories`."""
        self._require_fitted()
        return self._p_correct(histories)

    @checked
    def log_likelihood(self, log: Any, **reading: Unpack[ReadOptions]) -> float:
        histories = self._read(log, reading)
        return float(log_probabilities(histories.correct, self._p_correct(histories)).sum())

    def fitted_log_likelihood(self, histories: Histories) -> tuple[float, int]:
        """Given the training log: the log-likelihood that AIC and BIC use, and its row count."""
        return self.log_likelihood(histories), len(histories)

    @checked
    def fit_statistics(self, log: Any, **reading: Unpack[ReadOptions]) -> dict[str, Any]:
        """Given the training log: its log-likelihood, and AIC and BIC where they are defined."""
        log_likelihood, attempts = self.fitted_log_likelihood(self._read(log, reading))
        count = self.parameter_count
        return {
            "attempts": attempts,
            "log_likelihood": log_likelihood,
            "parameters": count,
            "aic": None if count is None else 2 * count - 2 * log_likelihood,
            "bic": None if count is None else count * np.log(max(attempts, 1)) - 2 * log_likelihood,
        }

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

    @property
    def has_given_parameters(self) -> bool:
        """Whether its parameters were supplied, so that a fit would discard them."""
        return False

    @checked
    def save(self, path: StrPath) -> None:
        self._require_fitted()
        stored = storage.Stored(self.name, self.options, self._state(), worth_saving(self.reading))
        storage.write(stored, path)

    def _repr_html_(self) -> str:
        changed = (
            f"{name}={getattr(self, name)!r}"
            for name, option in declared(type(self)).items()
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

    def _read(self, log: Any, reading: Mapping[str, Any]) -> Histories:
        self._require_fitted()
        return as_histories(log, self.class_columns, reading, self.reading)

    def _prediction_warnings(self) -> list[str]:
        """Those of `warnings` that matter where only predictions are used."""
        return self.warnings

    def _as_start(self, start: Any) -> Self:
        if not (isinstance(start, type(self)) and start._is_fitted):
            raise InputError(Option("start"), f" must be a fitted {type(self).__name__}.")
        return start

    def _fit_from(self, histories: Histories, start: Self) -> None:
        raise InputError(
            f"{type(self).__name__} has no warm start. Leave out ", Option("start"), "."
        )

    @cached_property
    def _known_workspaces(self) -> Workspaces:
        return Workspaces(self._trained_on())

    def _placed(self, kcs: Iterable[str], histories: Histories) -> list[tuple[str, str]]:
        """Each KC in each workspace that has it: the log's, or else the model's."""
        logged, known = Workspaces(histories.kcs.names), self._known_workspaces
        anywhere = histories.workspaces.names["workspace"].to_list() or [DEFAULT_WORKSPACE]
        return [(at, kc) for kc in kcs for at in logged.homes(kc) or known.homes(kc) or anywhere]

    def _memories(self, histories: Histories) -> Iterator[Memory]:
        """The memory at the end of each sequence."""
        attempts = histories.attempts[histories.rows]
        for first, last in pairwise(histories.sequence_starts):
            yield self._memory().replay(attempts[first:last])

    def _columns(self, histories: Histories) -> dict[str, NDArray[Any]]:
        """What `predict` adds, in the order of `histories`."""
        return {"p_correct": self._p_correct(histories), "fallback": self._fallback(histories)}

    def _fallback(self, histories: Histories) -> Bools:
        return np.zeros(len(histories), np.bool_)

    @abstractmethod
    def _memory(self) -> Memory:
        """The memory of a new student."""

    @abstractmethod
    def _trained_on(self) -> pl.DataFrame:
        """The `workspace`, and the `kc` if the model reads KCs, of what it learned."""

    @abstractmethod
    def _fit(self, histories: Histories) -> None: ...

    @abstractmethod
    def _p_correct(self, histories: Histories) -> Floats: ...

    @abstractmethod
    def _state(self) -> State: ...

    @abstractmethod
    def _restore(self, state: State) -> None: ...


def _of_student(attempts: pl.DataFrame, student: str | None) -> pl.DataFrame:
    own = attempts.filter(pl.col("student") == pl.lit(student, pl.String))
    if own.is_empty():
        raise InputError(
            f"The log has no student {student!r}. For a new student, call tracer() with no log."
        )
    return own
