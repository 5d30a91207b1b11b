"""Following one student answer by answer, for a live tutor."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Number
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from beadtrace.errors import InputError
from beadtrace.logs.schema import DEFAULT_WORKSPACE
from beadtrace.models.attempt import Attempt, as_kcs, as_name
from beadtrace.models.histories import Histories
from beadtrace.models.mastery_rule import MASTERY
from beadtrace.models.options import check_chance

STATE_FORMAT = 2
_NOT_GIVEN: Any = object()


class FitWarning(UserWarning):
    """Some of a model's parameters or predictions should not be read as findings."""


class Memory(ABC):
    """What one kind of model keeps of one student: all that a model adds to `Tracer`."""

    has_mastery: ClassVar[bool] = False  # Whether it gives `p_known`.

    @abstractmethod
    def p_correct(self, attempts: Sequence[Attempt]) -> Sequence[float]:
        """Each attempt's chance, were it to come next. Changes nothing."""

    @abstractmethod
    def falls_back(self, attempt: Attempt) -> bool:
        """What `predict` would put in `fallback`."""

    @abstractmethod
    def update(self, attempt: Attempt, correct: bool) -> None:
        """Take in an answer. If the attempt is refused, nothing has changed."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """JSON data that shares nothing with this object. `format` and `model` are taken."""

    @abstractmethod
    def restore(self, state: Mapping[str, Any]) -> None:
        """Carry on from `state`. A LookupError, TypeError or ValueError refuses it."""

    def p_known(self, attempt: Attempt) -> dict[str, float]:
        """Of each of the attempt's KCs, from a model that has such a thing."""
        return {}

    def has_kcs(self, attempt: Attempt) -> bool:
        """Whether `p_known` rests on what the model learned of these KCs."""
        return False

    def replay(self, attempts: pl.DataFrame) -> Self:
        """Take in rows of an attempts table, in the order given."""
        for row in attempts.iter_rows(named=True):
            kcs = tuple(dict.fromkeys(filter(None, row["kcs"])))
            self.update(Attempt(row["workspace"], kcs, row), row["correct"])
        return self


class Workspaces:
    """Where an attempt belongs when the caller does not say."""

    def __init__(self, trained_on: pl.DataFrame) -> None:
        """trained_on: `workspace`, null for every workspace, and `kc` if the model has KCs."""
        named = trained_on.drop_nulls("workspace")
        self._all = named["workspace"].unique(maintain_order=True).to_list()
        self._by_kc = None
        if "kc" in named:
            self._by_kc = dict(named.group_by("kc").agg("workspace").iter_rows())

    def homes(self, kc: str) -> list[str]:
        """Every workspace in which the model knows this KC."""
        return list((self._by_kc or {}).get(kc, ()))

    def of(self, kcs: Sequence[str]) -> str:
        homes = self._all
        if len(homes) > 1 and self._by_kc is not None:
            known = [self._by_kc[kc] for kc in kcs if kc in self._by_kc]
            homes = [home for each in known for home in each]
            homes = [home for home in homes if all(home in each for each in known)] or homes
        if len(set(homes)) > 1:
            what = f"The KC {_listed(kcs)} is in" if self._by_kc else "The model knows"
            raise InputError(f"{what} several workspaces. Say which, as in workspace={homes[0]!r}.")
        return homes[0] if homes else DEFAULT_WORKSPACE


class Tracer:
    """One student under one model. It gives what the model's `predict` gives for the same answers.

    `kc` is what a log's cell may hold: a name, a number, "a~~b", a list, or None for no KC.
    Keywords are the attempt's other columns, such as `workspace`, `problem`, `step` and `time`;
    those that the model does not read are ignored.
    """

    def __init__(self, model: str, memory: Memory, workspaces: Workspaces) -> None:
        self._model, self._memory, self._workspaces = model, memory, workspaces

    def __repr__(self) -> str:
        return f"<Tracer of one student under {self._model}>"

    def p_correct(self, kc: Any = _NOT_GIVEN, /, **columns: Any) -> float:
        """The chance of a right answer, were this step next. A fallback gives a `FitWarning`."""
        attempt = self._attempt(kc, columns)
        self._warn_of_fallback(attempt)
        return float(self._memory.p_correct([attempt])[0])

    def p_known(self, kc: Any, /, **columns: Any) -> float:
        """From BKT: the chance that the student knows the KC; of several, the least known."""
        if not self._memory.has_mastery:
            raise InputError(
                f"{self._model} has no notion of knowing a KC. Ask for p_correct, or use BKT."
            )
        attempt = self._attempt(kc, columns)
        if not attempt.kcs:
            raise InputError(f"`kc` is {kc!r}. Name the KC whose mastery you want.")
        if not self._memory.has_kcs(attempt):
            self._warn_of_fallback(attempt)
        return min(self._memory.p_known(attempt).values())

    def mastered(self, kc: Any, /, threshold: float = MASTERY, **columns: Any) -> bool:
        check_chance(threshold=threshold)
        return self.p_known(kc, **columns) >= threshold

    def falls_back(self, kc: Any = _NOT_GIVEN, /, **columns: Any) -> bool:
        """Whether this step has a KC, item or class that the model did not learn."""
        return bool(self._memory.falls_back(self._attempt(kc, columns)))

    def predict(self, candidates: Any, /, **columns: Any) -> pl.DataFrame:
        """`p_correct` and `fallback` of each candidate for the next step, in the order given.

        candidates: a frame, or a list of KCs or of mappings such as {"kc": "a", "problem": 7}.
        Keywords hold for every candidate.
        """
        attempts = [self._attempt(_NOT_GIVEN, columns | row) for row in _rows(candidates)]
        chances = self._memory.p_correct(attempts) if attempts else []
        fallbacks = [bool(self._memory.falls_back(attempt)) for attempt in attempts]
        return pl.DataFrame(
            [
                pl.Series("p_correct", chances, pl.Float64),
                pl.Series("fallback", fallbacks, pl.Boolean),
            ]
        )

    def update(
        self, kc: Any = _NOT_GIVEN, correct: Any = _NOT_GIVEN, /, **columns: Any
    ) -> dict[str, float]:
        """Take in an answer. Returns each KC's P(known) after it, from a model that has one."""
        answer = columns.get("correct") if correct is _NOT_GIVEN else correct
        if not (isinstance(answer, Number | np.bool_) and answer in (0, 1)):
            raise InputError(
                f"The answer is {answer!r:.60}. Give True if it was right, else False."
            )
        attempt = self._attempt(kc, columns)
        self._warn_of_fallback(attempt)
        self._memory.update(attempt, bool(answer))
        return self._memory.p_known(attempt)

    def state(self) -> dict[str, Any]:
        """Plain JSON data, from which `model.tracer(state)` carries on."""
        return {"format": STATE_FORMAT, "model": self._model, **self._memory.state()}

    def _resume(self, state: Any) -> None:
        try:
            if not isinstance(state, Mapping):
                raise TypeError(f"it is a {type(state).__name__}, not a dict; JSON needs parsing")
            if not 1 <= state["format"] <= STATE_FORMAT:
                raise ValueError(f"its format is {state['format']}; upgrade beadtrace")
            made_by = "bkt" if state["format"] == 1 else state["model"]
            if made_by != self._model:
                raise ValueError(f"it is of {made_by}, not {self._model}")
            self._memory.restore(state)
        except (LookupError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"This is not a tracer state for this model ({cause}). "
                "Pass what Tracer.state() gave, or start from the student's answers with log=."
            ) from error

    def _replay(self, histories: Histories) -> None:
        if (students := histories.students.names.height) > 1:
            raise InputError(
                f"A tracer follows one student, and this log has {students:,}. "
                "Say which, as in tracer(log=log, student='ID')."
            )
        self._memory.replay(histories.attempts[histories.rows])

    def _attempt(self, kc: Any, columns: Mapping[str, Any]) -> Attempt:
        kcs = as_kcs(columns.get("kcs", columns.get("kc")) if kc is _NOT_GIVEN else kc)
        workspace = as_name(columns.get("workspace"), "workspace")
        return Attempt(workspace or self._workspaces.of(kcs), kcs, columns)

    def _warn_of_fallback(self, attempt: Attempt) -> None:
        # Items go unnamed, because Python keeps every distinct warning for good.
        if self._memory.falls_back(attempt):
            lack = (
                f"model has no KC {_listed(attempt.kcs)} here" if attempt.kcs else "step has no KC"
            )
            doubt = f"The {lack}, or its item or class was not learned, so typical values fill in."
            warnings.warn(doubt, FitWarning, stacklevel=3)


def _listed(kcs: Iterable[str]) -> str:
    return " or ".join(map(repr, kcs))


def _rows(candidates: Any) -> Iterator[dict[str, Any]]:
    if isinstance(candidates, pl.DataFrame):
        return candidates.iter_rows(named=True)
    if hasattr(candidates, "iloc") and hasattr(candidates, "columns"):
        return iter(list[dict[str, Any]](candidates.to_dict("records")))
    if isinstance(candidates, str | Mapping) or not isinstance(candidates, Iterable):
        raise InputError(
            f"The candidates are {candidates!r}. Give a frame, or a list such as "
            "['area', 'volume'] or [{'kc': 'area', 'problem': 7}]."
        )
    return (dict(each) if isinstance(each, Mapping) else {"kc": each} for each in candidates)
