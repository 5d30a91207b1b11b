"""One student's counts and ability under a logistic model, updated an answer at a time."""

import math
from array import array
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from beadtrace.errors import InputError
from beadtrace.models.attempt import Attempt
from beadtrace.models.keys import cached_name_key
from beadtrace.models.logistic import ability, design
from beadtrace.models.logistic.design import DISCRIMINATION, MAX_LOGIT, CountScope, Per, Term
from beadtrace.models.memory import Memory, Records, keep, pack, unpack

Key = tuple[str | None, ...]
_KEYS = {"kc": ("workspace", "kc"), "item": ("workspace", "problem", "step"), "all": ("of",)}

# A tally is a row of doubles: the attempts, wins and lessons so far, and then a mark for each
# attempt that a time window may still hold. A mark is its time and the attempts and wins before.
_BLANK = bytes(24)
_MOST_MARKS = 2500  # In a state.


class Weights:
    """A fitted logistic model's weights as dictionaries, for quick look-up by its tracers."""

    def __init__(
        self, terms: Sequence[Term], tables: Mapping[str, pl.DataFrame], unmapped: float | None
    ) -> None:
        self.unmapped_logit = unmapped  # For a step with no KC, if the fit left those out.
        self.terms = {term.per: [each for each in terms if each.per == term.per] for term in terms}
        self.typical: dict[Per, list[float]] = {}
        self.by_key: dict[Per, dict[Key, Sequence[float]]] = {}
        for per, own in self.terms.items():
            keys, weights = tables[per][_KEYS[per]], tables[per][[term.name for term in own]]
            self.by_key[per] = dict(zip(keys.rows(), weights.rows(), strict=True))
            self.typical[per] = [design.typical(weights, name) for name in weights.columns]
        self.slopes: dict[Key, float] = {}
        if DISCRIMINATION in (items := tables.get("item", pl.DataFrame())):
            self.slopes = dict(zip(items[_KEYS["item"]].rows(), items[DISCRIMINATION], strict=True))
        self.typical_slope = design.typical(items, DISCRIMINATION) if self.slopes else 1.0
        counted = [term.counted for term in terms if term.counted]
        self.counted_on = sorted({each.on for each in counted}, key=["all", "kc", "item"].index)
        self.longest_window = max((each.within or 0 for each in counted), default=0)


class Tallies(Memory):
    """A student's counts on each KC, on each item and overall, and a belief about their ability."""

    def __init__(self, weights: Weights, has_ability: bool, predicts_scores: bool) -> None:
        self._weights, self._has_ability = weights, has_ability
        self._predicts_scores = predicts_scores
        self._tallies: dict[str, Records] = {on: {} for on in weights.counted_on}
        self._ability = ability.AT_FIRST
        self._latest = design.BEFORE_ANY_TIME

    def p_correct(self, attempts: Sequence[Attempt]) -> list[float]:
        logits = (max(min(self._logit(each), MAX_LOGIT), -MAX_LOGIT) for each in attempts)
        return [1 / (1 + math.exp(-logit)) for logit in logits]

    def falls_back(self, attempt: Attempt) -> bool:
        if not attempt.kcs and self._weights.unmapped_logit is not None:
            return True
        known = self._weights.by_key
        return any(key not in known[per] for per in known for key in _keys(attempt, per))

    def update(self, attempt: Attempt, score: float) -> None:
        now, keys = self._now(attempt), [(on, _keys(attempt, on)) for on in self._tallies]
        if self._has_ability:
            outcome = score if self._predicts_scores else score // 1
            self._ability = ability.updated(
                self._logit(attempt), self._slope(attempt), *self._ability, outcome
            )
        self._latest, window = now, self._weights.longest_window
        for on, own in keys:
            for key in map(cached_name_key, own):
                tally = array("d", self._tallies[on].get(key, _BLANK))
                if math.isnan(score):
                    tally[2] += 1
                else:
                    if window:
                        del tally[3 : 3 + 3 * bisect_right(memoryview(tally)[3::3], now - window)]
                        tally.extend((now, tally[0], tally[1]))
                    tally[0], tally[1] = tally[0] + 1, tally[1] + score
                keep(self._tallies[on], key, tally.tobytes())

    def state(self) -> dict[str, Any]:
        window, tables = self._weights.longest_window, self._tallies
        if window:
            tables = {on: self._thinned(table) for on, table in tables.items()}
        return {
            "ability": list(self._ability),
            "latest": self._latest if window else None,
            "window": window,
            "counts": pack(tables),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        mean, variance = map(float, state["ability"])
        if state["window"] < self._weights.longest_window:
            raise ValueError("its time windows are shorter")
        if not (math.isfinite(mean) and 0 <= variance <= 1):
            raise ValueError("its ability is impossible")
        self._ability = mean, variance
        self._latest = design.BEFORE_ANY_TIME if state["latest"] is None else int(state["latest"])
        read = _from_format_2 if state["format"] == 2 else unpack
        self._tallies = {on: read(state["counts"][on]) for on in self._tallies}

    def _thinned(self, table: Records) -> Records:
        """Copy a table with its longest lists of attempt times cut to fit the state's limit.

        The times dropped are those closest to their neighbours, relative to their age. Such an
        attempt then leaves each time window a little early.
        """
        marks = np.fromiter(map(len, table.values()), int, len(table)) // 24 - 1
        most, thinned = int(marks.max(initial=0)), dict(table)
        while most > 2 and np.minimum(marks, most).sum() > _MOST_MARKS / len(self._tallies):
            most = most * 7 // 8
        for key in np.fromiter(table, np.uint64, len(table))[marks > most].tolist():
            rows = np.frombuffer(table[key]).reshape(-1, 3)
            while (excess := len(rows) - 1 - most) > 0:
                times = rows[1:, 0]
                spans = (times[2:] - times[:-2])[::2] / (self._latest - times[1:-1:2] + 1)
                rows = np.delete(
                    rows, 2 + 2 * np.argsort(spans)[: min(excess, len(spans) // 2 + 1)], 0
                )
            thinned[key] = rows.tobytes()
        return thinned

    def _now(self, attempt: Attempt) -> int:
        """Return the attempt's time in microseconds, or an earlier attempt's if that is later.

        A model without time windows ignores the attempt's time. One with them raises `InputError`
        if the attempt has no `time` column.
        """
        if not self._weights.longest_window:
            return self._latest
        if "time" not in attempt.columns:
            raise InputError("This model has time windows. Pass the attempt's time, as time=.")
        time = attempt.microseconds()
        return self._latest if time is None else max(time, self._latest)

    def _logit(self, attempt: Attempt) -> float:
        """Return the log odds that this student gets the attempt right.

        They come from the student's counts so far and, if the model has it, their estimated
        ability.
        """
        weights, now = self._weights, self._now(attempt)
        logit = 0.0 if attempt.kcs else weights.unmapped_logit or 0.0
        keys = {per: _keys(attempt, per) for per in {*weights.terms, *weights.counted_on}}
        tallies = {
            (on, key): memoryview(table.get(cached_name_key(key), _BLANK)).cast("d")
            for on, table in self._tallies.items()
            for key in keys[on]  # type: ignore[index]
        }
        for per, terms in weights.terms.items():
            for key in keys[per]:
                own = weights.by_key[per].get(key) or weights.typical[per]
                for term, weight in zip(terms, own, strict=True):
                    if not callable(term.value):
                        logit += weight * term.value
                    elif scope := term.counted:
                        tally = tallies[scope.on, key if scope.on == per else keys[scope.on][0]]
                        logit += weight * term.value(*_counts(tally, scope, now))
        if self._has_ability:
            logit = ability.adjusted(logit, self._slope(attempt), *self._ability)
        return logit

    def _slope(self, attempt: Attempt) -> float:
        return self._weights.slopes.get(attempt.item(), self._weights.typical_slope)


def _counts(tally: Sequence[float], scope: CountScope, now: int) -> tuple[float, float]:
    """Return the pair (attempts, wins) that `scope` selects from a student's tally.

    They are the totals so far, or those within a time window before `now`. A scope of lessons gives
    (lessons, 0).
    """
    if scope.lessons:
        return tally[2], 0
    if scope.within is None:
        return tally[0], tally[1]
    mark = 3 + 3 * bisect_right(tally[3::3], now - scope.within)
    return (tally[0] - tally[mark + 1], tally[1] - tally[mark + 2]) if mark < len(tally) else (0, 0)


def _from_format_2(rows: Sequence[Any]) -> Records:
    """Convert the counts in a tracer state of the old format 2 to the present `Records`."""
    table = {}
    for name, attempts, wins, *times in rows:
        if not 0 <= wins <= attempts:
            raise ValueError("its counts are impossible")
        tried, won = times or ((), ())
        before = (
            attempts - np.arange(len(tried), 0, -1),
            wins - len(won) + np.searchsorted(won, tried),
        )
        tally = np.vstack([[attempts, wins, 0], np.column_stack([tried, *before])])
        table[cached_name_key(tuple(name))] = tally.astype(float).tobytes()
    return table


def _keys(attempt: Attempt, per: str) -> list[Key]:
    """Return the keys under which the weights of the attempt's KCs, item or "all" are stored."""
    if per == "kc":
        return [(attempt.workspace, kc) for kc in attempt.kcs]
    return [("all",) if per == "all" else attempt.item()]
