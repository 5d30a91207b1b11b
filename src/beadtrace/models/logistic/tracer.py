"""One student's counts and ability, updated an answer at a time."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from beadtrace.errors import InputError
from beadtrace.logs.schema import KC_SEPARATOR
from beadtrace.models.attempt import Attempt
from beadtrace.models.logistic import ability
from beadtrace.models.logistic.design import BEFORE_ANY_TIME, MAX_LOGIT, Per, Term
from beadtrace.models.tracer import Memory

Key = tuple[str | None, ...]
_KEYS = {"kc": ("workspace", "kc"), "item": ("workspace", "problem", "step"), "all": ("of",)}


class Weights:
    """A fitted model in dictionaries, which all its tracers share."""

    def __init__(
        self,
        terms: Sequence[Term],
        tables: Mapping[str, pl.DataFrame],
        typical: Sequence[float],
        unmapped_logit: float | None,
        ability: bool,
    ) -> None:
        self.unmapped_logit, self.ability = unmapped_logit, ability
        self.terms: dict[Per, list[Term]] = {}
        self.typical: dict[Per, list[float]] = {}
        for term, weight in zip(terms, typical, strict=True):
            self.terms.setdefault(term.per, []).append(term)
            self.typical.setdefault(term.per, []).append(weight)
        self.by_key: dict[Per, dict[Key, Sequence[float]]] = {}
        for per, own in self.terms.items():
            keys, weights = tables[per][_KEYS[per]], tables[per][[term.name for term in own]]
            self.by_key[per] = dict(zip(keys.rows(), weights.rows(), strict=True))
        counted = [term.counted for term in terms if term.counted]
        self.counted_on = sorted({each.on for each in counted})
        self.longest_window = max((each.within or 0 for each in counted), default=0)


@dataclass(slots=True)
class _Tally:
    attempts: int = 0
    wins: int = 0
    times: Sequence[list[int]] = ()  # Of the attempts and the wins that a window may still hold.

    def counts(self, now: int, within: int | None) -> tuple[int, int]:
        if within is None or not self.times:
            return self.attempts, self.wins
        attempts, wins = self.times
        since = now - within
        return len(attempts) - bisect_right(attempts, since), len(wins) - bisect_right(wins, since)

    def add(self, correct: bool, now: int, longest_window: int) -> None:
        self.attempts, self.wins = self.attempts + 1, self.wins + correct
        if longest_window:
            self.times = self.times or ([], [])
            for times in self.times[: 1 + correct]:
                del times[: bisect_right(times, now - longest_window)]
                times.append(now)


_NOTHING_YET = _Tally()


class Tallies(Memory):
    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._tallies: dict[str, dict[Key, _Tally]] = {on: {} for on in weights.counted_on}
        self._ability = ability.AT_FIRST
        self._latest = BEFORE_ANY_TIME

    def p_correct(self, attempts: Sequence[Attempt]) -> list[float]:
        logits = (max(min(self._logit(each), MAX_LOGIT), -MAX_LOGIT) for each in attempts)
        return [1 / (1 + math.exp(-logit)) for logit in logits]

    def falls_back(self, attempt: Attempt) -> bool:
        if not attempt.kcs and self._weights.unmapped_logit is not None:
            return True
        known = self._weights.by_key
        return any(key not in known[per] for per in known for key in _keys(attempt, per))

    def update(self, attempt: Attempt, correct: bool) -> None:
        now, keys = self._now(attempt), [(on, _keys(attempt, on)) for on in self._tallies]
        if self._weights.ability:
            self._ability = ability.updated(self._logit(attempt), *self._ability, correct)
        self._latest = now
        for on, own in keys:
            for key in own:
                tally = self._tallies[on].get(key) or self._tallies[on].setdefault(key, _Tally())
                tally.add(correct, now, self._weights.longest_window)

    def state(self) -> dict[str, Any]:
        tallies = {
            on: [
                [list(key), each.attempts, each.wins, *map(list, each.times)]
                for key, each in by_key.items()
            ]
            for on, by_key in self._tallies.items()
        }
        window = self._weights.longest_window
        return {
            "ability": list(self._ability),
            "latest": self._latest if window else None,
            "window": window,
            "counts": tallies,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        mean, variance = map(float, state["ability"])
        if state["window"] < self._weights.longest_window:
            raise ValueError("its time windows are shorter")
        if not (math.isfinite(mean) and 0 <= variance <= 1):
            raise ValueError("its ability is impossible")
        self._ability = mean, variance
        self._latest = BEFORE_ANY_TIME if state["latest"] is None else int(state["latest"])
        for on, by_key in self._tallies.items():
            for key, attempts, wins, *times in state["counts"][on]:
                if not 0 <= wins <= attempts or len(times) != 2 * bool(state["window"]):
                    raise ValueError("its counts are impossible")
                kept = [list(map(int, each)) for each in times if self._weights.longest_window]
                by_key[tuple(key)] = _Tally(int(attempts), int(wins), kept or ())

    def _now(self, attempt: Attempt) -> int:
        if not self._weights.longest_window:
            return self._latest
        if "time" not in attempt.columns:
            raise InputError("This model has time windows. Pass the attempt's time, as time=.")
        time = attempt.microseconds()
        return self._latest if time is None else max(time, self._latest)

    def _logit(self, attempt: Attempt) -> float:
        weights, now = self._weights, self._now(attempt)
        logit = 0.0 if attempt.kcs else weights.unmapped_logit or 0.0
        keys = {per: _keys(attempt, per) for per in {*weights.terms, *weights.counted_on}}
        for per, terms in weights.terms.items():
            for key in keys[per]:
                own = weights.by_key[per].get(key) or weights.typical[per]
                for term, weight in zip(terms, own, strict=True):
                    if not callable(term.value):
                        logit += weight * term.value
                    elif term.counted:
                        on, within = term.counted
                        tally = self._tallies[on].get(key if on == per else keys[on][0])
                        logit += weight * term.value(*(tally or _NOTHING_YET).counts(now, within))
        return ability.adjusted(logit, *self._ability) if weights.ability else logit


def _keys(attempt: Attempt, per: str) -> list[Key]:
    """The attempt's names, as `design.members` has them."""
    if per == "kc":
        return [(attempt.workspace, kc) for kc in attempt.kcs]
    if per == "all":
        return [("all",)]
    if "problem" in attempt.columns or "step" in attempt.columns:
        return [(attempt.workspace, attempt.name("problem"), attempt.name("step"))]
    return [(attempt.workspace, None, KC_SEPARATOR.join(attempt.kcs))]
