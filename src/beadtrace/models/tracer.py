"""Following one student answer by answer, for a live tutor."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import polars as pl

from beadtrace.arguments import is_pandas
from beadtrace.errors import InputError, did_you_mean
from beadtrace.logs.schema import ALWAYS, DEFAULT_WORKSPACE, OPTIONAL, SURVEY
from beadtrace.models.attempt import Attempt, Kcs, as_kcs, as_name, as_score
from beadtrace.models.full_marks import FullMarks
from beadtrace.models.histories import Histories
from beadtrace.models.mastery_rule import MASTERY
from beadtrace.models.memory import Memory
from beadtrace.models.options import check_chance

STATE_FORMAT = 3
_NOT_GIVEN: Any = object()
_KEYWORDS = frozenset(["kc", *ALWAYS, *OPTIONAL])


class FitWarning(UserWarning):
    """A warning that some of a model's parameters or predictions are not to be trusted."""


class Workspaces:
    """Finds the workspace of an attempt when the caller does not say."""

    def __init__(self, trained_on: pl.DataFrame) -> None:
        """Take a table of `workspace`, null for every workspace, and `kc` if the model has KCs."""
        named = trained_on.drop_nulls("workspace")
        self._all = named["workspace"].unique(maintain_order=True).to_list()
        self._by_kc = None
        if "kc" in trained_on:
            self._by_kc = dict(trained_on.group_by("kc").agg("workspace").iter_rows())

    def homes(self, kc: str) -> list[str]:
        """Return every named workspace in which the model knows this KC."""
        return list(filter(None, (self._by_kc or {}).get(kc, ())))

    def lacking(self, attempt: Attempt) -> list[str]:
        """Return the attempt's KCs that the model was not trained on in the attempt's workspace.

        The list is empty if the model does not use KCs.
        """
        known, places = self._by_kc, {None, attempt.workspace}
        return [kc for kc in attempt.kcs if known and places.isdisjoint(known.get(kc, ()))]

    def of(self, kcs: Sequence[str]) -> str:
        """Infer an attempt's workspace from its KCs, or raise `InputError` if several would fit.

        If none fits, it returns the default workspace's name.
        """
        homes = self._all
        if len(homes) > 1 and self._by_kc is not None:
            known = list(filter(None, map(self.homes, kcs)))
            homes = [home for each in known for home in each]
            homes = [home for home in homes if all(home in each for each in known)] or homes
        if len(set(homes)) > 1:
            what = f"The KC {_listed(kcs)} is in" if self._by_kc else "The model knows"
            raise InputError(f"{what} several workspaces. Say which, as in workspace={homes[0]!r}.")
        return homes[0] if homes else DEFAULT_WORKSPACE


class Tracer:
    """Follows one student under a fitted model, predicting and updating one answer at a time.

    Get one from `model.tracer()`. Its predictions equal those of the model's `predict`.
    `kc` is what a log's cell may hold: a name, a number, "a~~b", a list, or None for no KC.
    Keywords are the attempt's other columns, such as `workspace`, `problem`, `step` and `time`.
    A keyword that is no column of the attempts table is named in a warning or an error, unless
    `student` is given too, which marks a whole row of a log.
    """

    def __init__(
        self,
        model: str,
        fit: str,
        memory: Memory,
        workspaces: Workspaces,
        full_marks: FullMarks,
        classes: Sequence[str],
    ) -> None:
        self._model, self._fit, self._memory, self._workspaces = model, fit, memory, workspaces
        self._full_marks, self._keywords = full_marks, _KEYWORDS.union(classes)

    def __repr__(self) -> str:
        return f"<Tracer of one student under {self._model}>"

    def p_correct(self, kc: Kcs = _NOT_GIVEN, /, **columns: Any) -> float:
        """Return the chance that the student gets this step right, if it comes next.

        A KC or item that the model was not trained on gives a `FitWarning`.
        """
        attempt = self._attempt(kc, columns)
        self._warn_of_fallback(attempt)
        return self._chances([attempt])[0]

    def p_known(self, kc: Kcs, /, **columns: Any) -> float:
        """Return BKT's chance that the student knows the KC or, of several, the least known."""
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

    def mastered(self, kc: Kcs, /, threshold: float = MASTERY, **columns: Any) -> bool:
        """Return whether BKT's P(known) has reached the threshold, on every KC given.

        A fitted model also asks that most of the last three answers on each KC were right.
        """
        check_chance(threshold=threshold)
        is_known = self.p_known(kc, **columns) >= threshold
        return is_known and self._memory.shows_mastery(self._attempt(kc, columns))

    def falls_back(self, kc: Kcs = _NOT_GIVEN, /, **columns: Any) -> bool:
        """Return whether this step has a KC, item or class that the model did not learn."""
        return bool(self._memory.falls_back(self._attempt(kc, columns)))

    def predict(self, candidates: pl.DataFrame | Iterable[Any], /, **columns: Any) -> pl.DataFrame:
        """Return a table of `p_correct` and `fallback` for each candidate next step, in order.

        candidates: a frame, or a list of KCs or of mappings such as {"kc": "a", "problem": 7}.
        Keywords hold for every candidate.
        """
        attempts = [self._attempt(_NOT_GIVEN, columns | row) for row in _rows(candidates)]
        chances = self._chances(attempts) if attempts else []
        fallbacks = [bool(self._memory.falls_back(attempt)) for attempt in attempts]
        return pl.DataFrame(
            [chances, fallbacks], {"p_correct": float, "fallback": bool}, orient="col"
        )

    def update(
        self, kc: Kcs = _NOT_GIVEN, correct: float | None = _NOT_GIVEN, /, **columns: Any
    ) -> dict[str, float]:
        """Record an answer, and return a dict of its KCs' new P(known), empty except under BKT.

        correct: True, False, a share of full marks from 0 to 1, or None for a lesson, which is a
        chance to learn without an answer. A row whose `role` is `survey` changes nothing.
        """
        answer = columns.get("correct", _NOT_GIVEN) if correct is _NOT_GIVEN else correct
        if answer is _NOT_GIVEN and "score" not in columns:
            raise InputError("Give the answer: True if it was right, else False.")
        share = columns.get("score")
        score = as_score(share if answer is _NOT_GIVEN else answer)
        # As in a log, a `score` that disagrees with the answer means something else.
        if isinstance(share, Real) and 0 <= float(share) < 1 and score == 0:
            score = float(share)
        attempt = self._attempt(kc, columns)
        if attempt.name("role") != SURVEY:
            self._warn_of_fallback(attempt)
            self._memory.update(attempt, score)
        return self._memory.p_known(attempt)

    def state(self) -> dict[str, Any]:
        """Return the student's state as JSON data, from which `model.tracer(state)` carries on."""
        about = {"format": STATE_FORMAT, "model": self._model, "fit": self._fit}
        return about | self._memory.state()

    def _chances(self, attempts: list[Attempt]) -> list[float]:
        return list(map(self._full_marks.chance, self._memory.p_correct(attempts), attempts))

    def _resume(self, state: Mapping[str, Any]) -> None:
        """Load a saved state, or refuse one that is damaged or of another model or fit."""
        try:
            if not isinstance(state, Mapping):
                raise TypeError(f"it is a {type(state).__name__}, not a dict; JSON needs parsing")
            if not 1 <= state["format"] <= STATE_FORMAT:
                raise ValueError(f"its format is {state['format']}; upgrade beadtrace")
            made_by = "bkt" if state["format"] == 1 else state["model"]
            if made_by != self._model:
                raise ValueError(f"it is of {made_by}, not {self._model}")
            if state.get("fit", self._fit) != self._fit:  # Formats 1 and 2 name no fit.
                raise ValueError("it is of another fit, under which its numbers meant other things")
            self._memory.restore(state)
        except (LookupError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"This is not a tracer state for this model ({cause}). Pass what Tracer.state() "
                "gave, or rebuild it from the student's answers: model.tracer(log=log, student=ID)."
            ) from error

    def _replay(self, histories: Histories) -> None:
        if (students := histories.students.names.height) > 1:
            raise InputError(
                f"A tracer follows one student, and this log has {students:,}. "
                "Say which, as in tracer(log=log, student='ID')."
            )
        self._memory.replay(histories.attempts[histories.rows])

    def _attempt(self, kc: Any, columns: Mapping[str, Any]) -> Attempt:
        """Build an `Attempt` from a caller's arguments. Warn of, or refuse, an unknown keyword."""
        kcs = as_kcs(columns.get("kcs", columns.get("kc")) if kc is _NOT_GIVEN else kc)
        workspace = as_name(columns.get("workspace"), "workspace")
        attempt = Attempt(workspace or self._workspaces.of(kcs), kcs, columns)
        if "student" not in columns and (unknown := columns.keys() - self._keywords):
            name = min(unknown)
            doubt = (
                f"A tracer has no keyword {name!r}.{did_you_mean(name, self._keywords)} "
                "It reads an item from `problem` and `step`."
            )
            # The keyword is harmless unless it may hold what the model then has to guess at.
            if self._memory.falls_back(attempt) and not self._workspaces.lacking(attempt):
                raise InputError(doubt)
            warnings.warn(doubt, FitWarning, stacklevel=3)
        return attempt

    def _warn_of_fallback(self, attempt: Attempt) -> None:
        # Items go unnamed, because Python keeps every distinct warning for good.
        if self._memory.falls_back(attempt):
            lack = "step's item or class was not learned, or a column that it needs is not given"
            if lacking := self._workspaces.lacking(attempt):
                lack = f"model has no KC {_listed(lacking)} here"
            elif not attempt.kcs:
                lack = "step has no KC, or its item was not learned"
            warnings.warn(f"The {lack}, so typical values fill in.", FitWarning, stacklevel=3)


def _listed(kcs: Iterable[str]) -> str:
    return " or ".join(map(repr, kcs))


def _rows(candidates: Any) -> Iterator[dict[str, Any]]:
    """Return an iterator over the candidates for the next step, each as a dict of its columns."""
    if isinstance(candidates, pl.DataFrame):
        return candidates.iter_rows(named=True)
    if is_pandas(candidates):
        return iter(list[dict[str, Any]](candidates.to_dict("records")))
    if isinstance(candidates, str | Mapping) or not isinstance(candidates, Iterable):
        raise InputError(
            f"The candidates are {candidates!r}. Give a frame, or a list such as "
            "['area', 'volume'] or [{'kc': 'area', 'problem': 7}]."
        )
    return (dict(each) if isinstance(each, Mapping) else {"kc": each} for each in candidates)
