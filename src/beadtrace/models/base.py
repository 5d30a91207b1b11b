"""The base class of every model, with the methods to fit, predict, trace, score and save."""

import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from itertools import pairwise
from types import MappingProxyType
from typing import Any, ClassVar, Self, Unpack

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from beadtrace.arguments import checked
from beadtrace.errors import InputError, Option, check_names
from beadtrace.files import StrPath
from beadtrace.logs.options import ReadOptions
from beadtrace.logs.schema import DEFAULT_WORKSPACE, SURVEY
from beadtrace.models import storage
from beadtrace.models.attempt import Id, as_name, as_names
from beadtrace.models.display import as_html
from beadtrace.models.full_marks import FullMarks
from beadtrace.models.histories import Bools, Floats, Histories, item_columns
from beadtrace.models.leaks import Training, ends_of, leaks_of_fitted, set_aside
from beadtrace.models.mastery_rule import MASTERY
from beadtrace.models.memory import Memory, mastery_table
from beadtrace.models.options import check_chance, check_whole, chosen, declared
from beadtrace.models.reading import Log, Reader, with_index, without_surveys, worth_saving
from beadtrace.models.tracer import FitWarning, Tracer, Workspaces

State = dict[str, Any]
"""What a model stores. Each value is a NumPy array, a Polars frame or plain JSON data."""


def log_probabilities(correct: Bools | bool, p_correct: Floats) -> Floats:
    """Return the log of the probability that was predicted for each actual outcome.

    A probability of zero is raised to 1e-15.
    """
    given = np.where(correct, p_correct, 1 - p_correct)
    return np.asarray(np.log(np.maximum(given, 1e-15)))


def log_likelihood(logits: Floats, correct: Bools) -> float:
    """Return the total log-likelihood of these outcomes, given the log odds of a right answer."""
    margin = np.where(correct, logits, -logits)
    softplus = np.abs(margin)  # Worked in place: fresh arrays of this size cost more than the sums.
    np.log1p(np.exp(np.negative(softplus, out=softplus), out=softplus), out=softplus)
    return float(np.minimum(margin, 0, out=margin).sum() - softplus.sum())


class Model(ABC):
    """A knowledge-tracing model. Each subclass is a dataclass whose fields are its options.

    In every method, `log` and `reading` are what `beadtrace.read` takes. Once fitted, a model reads
    files with the options that its training log was read with, unless others are given.
    """

    name: ClassVar[str]
    _is_fitted = False
    _labels: NDArray[Any] | None = None  # Wrong and right in the type of `y`, if `fit` had one.
    _reading: Mapping[str, Any] = MappingProxyType({})
    # Whether the fit uses partial scores whole, so that `_p_correct` is an expected score.
    _predicts_scores = False
    _has_warm_start: ClassVar[bool] = False  # Whether `_fit` can begin from another fit.
    _warns_on_fit: ClassVar[bool] = False  # Whether `fit` issues `warnings` as `FitWarning`s.
    _full_marks = FullMarks()
    _training = Training()

    def __post_init__(self) -> None:
        """Check what all models share: `seed`, `jobs` and the options that are true or false."""
        options = self.options
        check_whole(0, seed=options.get("seed", 0))
        check_whole(1, **chosen(jobs=options.get("jobs")))
        for name, option in declared(type(self)).items():
            if option.annotation is bool and options[name] not in (False, True):
                raise InputError(f"{name} must be true or false, not {options[name]!r}.")

    @checked
    def fit(
        self,
        log: Log,
        y: ArrayLike | None = None,
        *,
        start: "Model | Log | Mapping[Any, Any] | None" = None,
        **reading: Unpack[ReadOptions],
    ) -> Self:
        """Fit the model to a log, and return it.

        y: for scikit-learn, each row's outcome, which replaces any in the log. A model that is
        given `y` is a scikit-learn classifier, whose `predict` returns labels.
        start: a fitted model of this kind to begin the search from, this one included. BKT also
        takes what `from_params` does, and fits each KC that the start has from that point alone.
        """
        if y is None:
            histories = Reader(reading, self.class_columns).histories(log)
        else:
            histories = Reader().histories(Reader(reading, self.class_columns).labelled(log, y))
        if not histories.answered.any():
            raise InputError("The log has no attempts to fit. Check its filters.")
        fresh = type(self)(**self.options)  # A fit that fails leaves this model as it was.
        arranged = fresh._arranged(histories)
        fresh._fit(arranged, None if start is None else self._as_start(start))
        fresh._reading, fresh._is_fitted = worth_saving(reading), True
        fresh._full_marks = FullMarks.of(histories) if fresh._predicts_scores else FullMarks()
        fresh._training, fresh._labels = Training(), None
        if y is not None:
            fresh._labels = np.array([0, 1], bool if (kind := np.asarray(y).dtype) == "O" else kind)
        if not isinstance(log, Histories):  # Pipelines pass `Histories`, and split by student.
            fresh._training = Training.of(histories, fresh.parameter_count, ends_of(arranged))
        self._become(fresh)
        if self._warns_on_fit and not isinstance(log, Histories):  # Pipelines read the flags.
            for doubt in self.warnings:
                warnings.warn(doubt, FitWarning, stacklevel=3)
        return self

    @checked
    def predict(self, log: Log, **reading: Unpack[ReadOptions]) -> pl.DataFrame | NDArray[Any]:
        """Predict each attempt, and return the table of `predict_table`.

        A model that was fitted with scikit-learn's `y` returns an array of predicted labels
        instead.
        """
        if self._labels is None:
            return self.predict_table(log, **reading)
        return np.asarray(self._labels[self.predict_proba(log, **reading).argmax(axis=1)])

    @checked
    def predict_table(self, log: Log, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
        """Predict each attempt from the same student's earlier ones, and return a Polars table.

        It has the log's rows in their order, with `p_correct`, and with `fallback` marking those
        whose KC or item the model was not trained on. BKT adds `p_known_before` and
        `p_known_after`, and `expected_score` if it was fitted to partial credit. All are null in a
        `survey` row. A pandas frame's labels come back as `index`.
        """
        attempts = self._reader(reading).attempts(with_index(log))
        histories = self._arranged(Histories(without_surveys(attempts)))
        columns = self._columns(histories)
        if self._full_marks.shares:
            columns["expected_score"] = columns["p_correct"]
            columns["p_correct"] = self._full_marks.chances(columns["p_correct"], histories)
        found = pl.DataFrame(
            # Only a step without a KC has a NaN, and looking for one takes time.
            pl.Series(
                name, histories.in_caller_order(values), nan_to_null=not histories.one_kc_each
            )
            for name, values in columns.items()
        )
        if found.height < attempts.height:
            used = attempts["role"] != SURVEY
            found = found.select(pl.all().gather((used.cum_sum() - 1).set(~used, None)))
        return attempts.with_columns(found)

    @checked
    def predict_proba(self, log: Log, **reading: Unpack[ReadOptions]) -> Floats:
        """For scikit-learn: return a (rows, 2) array of the chances of a wrong and a right answer.

        The rows must be whole histories, so a split by rows is refused.
        """
        attempts = self._reader(reading).labelled(log, None)
        histories = Histories(without_surveys(attempts))
        if len(histories) < attempts.height:
            raise InputError("A `survey` row has no chance of being right. Leave those rows out.")
        if not histories.answered.any():
            doubt = "X has no `correct`, so no prediction draws on the student's earlier answers."
            warnings.warn(doubt, FitWarning, stacklevel=3)
        self._fair_rows(histories, "so a score on them flatters. Split with bt.StudentFolds()")
        chances = histories.in_caller_order(self.p_correct(histories))
        return np.column_stack([1 - chances, chances])

    def score(self, log: Log, y: ArrayLike | None = None) -> float:
        """For scikit-learn: return minus the mean log loss on a log, so that more is better.

        y: each row's outcome, which replaces any in the log. Answers that look like copies of
        earlier answers, or of training students', are left out with a warning.
        """
        if y is not None:
            log = self._reader({}).labelled(log, y)
        histories = self._reader({}).histories(log)
        fair = self._fair_rows(histories, "and were not scored")
        return float(log_probabilities(histories.correct, self.p_correct(histories))[fair].mean())

    def tracer(
        self,
        state: Mapping[str, Any] | None = None,
        *,
        log: Log | None = None,
        student: Id | None = None,
        **reading: Unpack[ReadOptions],
    ) -> Tracer:
        """Return a `Tracer`, which follows one student answer by answer.

        state: what `Tracer.state` gave under this same fit. By default the student is new.
        log: answers to take in first. student: whose, if the log has several students'.
        """
        self._require_fitted()
        about = self._workspaces, self._full_marks, self.class_columns
        tracer = Tracer(self.name, self._fit_id, self._memory(), *about)
        if state is not None:
            tracer._resume(state)
        if log is not None:
            attempts = self._reader(reading).histories(log).attempts
            if student is not None:
                attempts = _of_student(attempts, as_name(student, "student"))
            tracer._replay(Histories(attempts))
        elif unused := [*reading, *["student"] * (student is not None)]:
            raise InputError(
                f"`{unused[0]}` is for reading `log`. Give a log too, or leave it out."
            )
        return tracer

    @checked
    def mastery(
        self,
        log: Log,
        *,
        threshold: float = MASTERY,
        students: Sequence[Id] | None = None,
        kcs: Sequence[Id] | None = None,
        **reading: Unpack[ReadOptions],
    ) -> pl.DataFrame:
        """Return a table of each student's current standing on each KC, after their last answer.

        threshold: the P(known) that mastery needs. A fitted BKT also asks that most of the
        student's last three answers on the KC were right.
        students, kcs: with either, pairs without practice get a row too.

        The columns are student, workspace, kc, attempts, and `p_correct` on a new item. BKT adds
        `p_known` and `mastered`.
        """
        check_chance(threshold=threshold)
        histories = self._reader(reading).histories(log)
        table = mastery_table(
            histories,
            self._memories(histories),
            self._memory,
            self._full_marks.chance,
            dict.fromkeys([*item_columns(histories.columns), "time", *self.class_columns]),
            None if students is None else as_names(students, "students"),
            None if kcs is None else self._placed(as_names(kcs, "kcs"), histories),
        )
        if not self._memory().has_mastery:
            return table.drop("p_known", "mastered")
        return table.with_columns(pl.col("mastered") & (pl.col("p_known") >= threshold))

    def p_correct(self, histories: Histories) -> Floats:
        """Return the chance that each attempt is right, in the order of `histories`."""
        self._require_fitted()
        return self._full_marks.chances(self._p_correct(histories), histories)

    @checked
    def log_likelihood(self, log: Log, **reading: Unpack[ReadOptions]) -> float:
        """Return the sum, over the log's answers, of the log of the chance given to each."""
        histories = self._arranged(self._reader(reading).histories(log))
        logs = log_probabilities(histories.correct, self.p_correct(histories))
        return float(logs.sum(where=histories.answered))

    def fitted_log_likelihood(self, histories: Histories) -> tuple[float, int]:
        """Return the training log's log-likelihood as AIC and BIC use it, and its answer count."""
        return self.log_likelihood(histories), int(histories.answered.sum())

    @checked
    def fit_statistics(self, log: Log, **reading: Unpack[ReadOptions]) -> dict[str, Any]:
        """Measure how well the model fits `log`, which should be its training log.

        Returns a dict of `attempts`, `log_likelihood`, `parameters`, `aic` and `bic`. The last
        three are None for a model that has no count of parameters.
        """
        histories = self._arranged(self._reader(reading).histories(log))
        log_likelihood, attempts = self.fitted_log_likelihood(histories)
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
        """A dict of the constructor's arguments, from which an unfitted copy can be made."""
        return {name: getattr(self, name) for name in declared(type(self))}

    @property
    def reading(self) -> Mapping[str, Any]:
        """The options, such as `format` and `columns`, with which the training log was read."""
        return self._reading

    @property
    def class_columns(self) -> list[str]:
        """The extra columns of a log that this model needs, because its options name them."""
        return []

    @property
    def warnings(self) -> list[str]:
        """A list of reasons to doubt the fit, as sentences. It is empty if there are none."""
        return []

    @property
    def parameter_count(self) -> int | None:
        """The number of parameters that AIC and BIC charge for, or None if that is not defined."""
        return None

    @property
    def has_given_parameters(self) -> bool:
        """Whether the model's parameters were supplied, so that a fit would discard them."""
        return False

    @checked
    def save(self, path: StrPath) -> None:
        """Write the fitted model to a file, which `beadtrace.load` opens."""
        self._require_fitted()
        fingerprints, extent, _ = self._training
        training = (fingerprints._asdict() if fingerprints else {}) | {"extent": extent}
        training["full_marks"] = [[*item, share] for item, share in self._full_marks.shares.items()]
        about = worth_saving(self._reading), training, self._fit_id
        storage.write(storage.Stored(self.name, self.options, self._state(), *about), path)

    # What scikit-learn expects of an estimator. That library is never imported first.

    @property
    def classes_(self) -> NDArray[Any]:
        """For scikit-learn: the labels of a wrong answer and of a right one."""
        return np.array([False, True]) if self._labels is None else self._labels

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """For scikit-learn: return a dict of the constructor's arguments. `deep` is ignored."""
        return self.options

    def set_params(self, **options: Any) -> Self:
        """Change some options, and return the model, which must then be fitted again."""
        check_names(f"{type(self).__name__} option", options, self.options)
        if options:
            self._become(type(self)(**self.options | options))
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(**deepcopy(self.options))

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=False),
            classifier_tags=ClassifierTags(multi_class=False),
            input_tags=InputTags(two_d_array=False, string=True, allow_nan=True),
        )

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
        """Return the table of parameters that is shown for this model, or None if it has none."""
        return getattr(self, "params", None)

    def _become(self, other: Self) -> None:
        """Take another model's options and fitted state, and keep any other attributes."""
        for name in [*vars(self)]:
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)
        vars(self).update(vars(other), _is_fitted=other._is_fitted)

    def _require_fitted(self) -> None:
        if not self._is_fitted:
            # scikit-learn's callers expect its own exception, and ours expect InputError.
            theirs = sys.modules.get("sklearn.exceptions")
            kind = theirs and type("NotFittedError", (InputError, theirs.NotFittedError), {})
            raise (kind or InputError)(
                f"This {type(self).__name__} is not fitted. Call fit(log) first."
            )

    def _reader(self, reading: Mapping[str, Any]) -> Reader:
        """Return a `Reader` with the training log's options, except where `reading` has others."""
        self._require_fitted()
        return Reader(reading, self.class_columns, self._reading)

    def _arranged(self, histories: Histories) -> Histories:
        """Return the histories in the order that is fastest for this model; by default, as is."""
        return histories

    def _fair_rows(self, histories: Histories, consequence: str) -> Bools:
        """Return a mask of the answers that are a fair test of the model, and warn of the others.

        An answer is unfair if it copies an earlier one, or is a training student's. If all are
        unfair, as on the training log itself, all are kept and there is no warning. A student whose
        history is split between training and test raises `InputError`.
        consequence: the words with which the warning ends.
        """
        if not len(histories):
            raise InputError("The log has no attempts to predict. Check its filters.")
        leaks, doubts = leaks_of_fitted([self._training], histories, whole=True)
        for doubt in doubts:
            warnings.warn(doubt, FitWarning, stacklevel=3)
        return set_aside(leaks, histories.answered, histories, warn=consequence)[0]

    def _prediction_warnings(self) -> list[str]:
        """Return those of `warnings` that matter to predictions alone; by default, all of them."""
        return self.warnings

    def _as_start(self, start: Any) -> Self:
        """Return `start` if it is a fitted model of this kind, from which a fit can begin.

        Raises `InputError` if it is not, or if this kind of model has no warm start.
        """
        kind = type(self).__name__
        if not (isinstance(start, type(self)) and start._is_fitted):
            raise InputError(Option("start"), f" must be a fitted {kind}.")
        if not self._has_warm_start:
            raise InputError(f"{kind} has no warm start. Leave out ", Option("start"), ".")
        return start

    @cached_property
    def _fit_id(self) -> str:
        """A hash of the fitted parameters, which shows whether a tracer's state is of this fit."""
        return storage.digest(self._state())

    @cached_property
    def _workspaces(self) -> Workspaces:
        return Workspaces(self._trained_on())

    def _placed(self, kcs: Iterable[str], histories: Histories) -> list[tuple[str, str]]:
        """Find the workspaces of KCs that were given by name alone, as (workspace, KC) pairs.

        They are the log's workspaces that have the KC, or else the model's, or else all the log's.
        """
        logged, known = Workspaces(histories.kcs.names), self._workspaces
        anywhere = histories.workspaces.names["workspace"].to_list() or [DEFAULT_WORKSPACE]
        return [(at, kc) for kc in kcs for at in logged.homes(kc) or known.homes(kc) or anywhere]

    def _memories(self, histories: Histories) -> Iterator[Memory]:
        """Yield each student's `Memory` after all their answers in the log."""
        attempts = histories.attempts[histories.rows]
        for first, last in pairwise(histories.sequence_starts):
            yield self._memory().replay(attempts[first:last])

    def _columns(self, histories: Histories) -> dict[str, NDArray[Any]]:
        """Return a dict of the columns that `predict` adds, as arrays in the order of `histories`.

        By default they are `p_correct` and `fallback`.
        """
        return {"p_correct": self._p_correct(histories), "fallback": self._fallback(histories)}

    @abstractmethod
    def _fallback(self, histories: Histories) -> Bools:
        """Mark the attempts that have a KC or an item which the model did not learn."""

    @abstractmethod
    def _memory(self) -> Memory:
        """Return the tracer state of a new student, who has given no answers yet."""

    @abstractmethod
    def _trained_on(self) -> pl.DataFrame:
        """Return a table of the training log's workspaces, and its KCs if the model uses them."""

    @abstractmethod
    def _fit(self, histories: Histories, start: Self | None) -> None:
        """Estimate the parameters. `start` is None unless the model has a warm start."""

    @abstractmethod
    def _p_correct(self, histories: Histories) -> Floats:
        """Return each attempt's chance of a right answer, or its expected score."""

    @abstractmethod
    def _state(self) -> State:
        """Return a dict of the fitted arrays, tables and JSON data that `save` stores."""

    @abstractmethod
    def _restore(self, state: State) -> None:
        """Take back a fit from what `_state` gave, in this release or an earlier one."""


def _of_student(attempts: pl.DataFrame, student: str | None) -> pl.DataFrame:
    """Return one student's attempts, or refuse a student whom the log lacks."""
    own = attempts.filter(pl.col("student") == pl.lit(student, pl.String))
    if own.is_empty():
        raise InputError(
            f"The log has no student {student!r}. For a new student, call tracer() with no log."
        )
    return own
