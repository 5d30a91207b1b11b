"""Ways to look back from each attempt at the same student's earlier ones.

Everything goes through `trace` and `previous`, so the same features serve a whole log and a live
student, whose past is only what those two have kept.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beadtrace.compiled import kernel
from beadtrace.models.histories import Bools, Floats, Histories, Ints, item_columns
from beadtrace.models.keys import Index, Keys, combine, name_keys
from beadtrace.parallel import cached_property

Features = Iterator[tuple[str, NDArray[Any]]]

BEHAVIOURS = ("seconds", "hints", "errors")
NUMBER_COLUMNS = ("time", *BEHAVIOURS)
OPTIONAL_COLUMNS = ("problem", "step", *NUMBER_COLUMNS)
SESSION_BREAK_SECONDS = 1800
TAGS = "kc"  # The one group that has an event for each of an attempt's KCs, not one in all.


class KeyGroup(NamedTuple):
    """A grouping of attempts, such as by item or by KC, as an id and a stable hash for each."""

    ids: Ints  # From 0, for these events.
    keys: Keys  # The same in every log.
    size: int  # The number of ids.

    @classmethod
    def of(cls, keys: Keys) -> Self:
        index = Index.of_distinct(keys)
        return cls(index.find(keys), keys, len(index.keys))


def item_groups(columns: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Return a dict from each grouping of attempts that a log allows to its key columns.

    "item" needs a problem or a step column, and "step" and "problem" need both. With neither, the
    dict is empty.
    """
    groups: dict[str, tuple[str, ...]] = {}
    if "problem" in columns and "step" in columns:
        groups = {"step": ("workspace", "step"), "problem": ("workspace", "problem")}
    if named := item_columns(columns):
        groups["item"] = ("workspace", *named)
    return groups


class Past:
    """Some students' attempts, with ways to summarise what came before each one."""

    def __init__(
        self,
        correct: Bools,
        answered: Bools,
        starts: Ints,
        tag_starts: Ints,
        groups: Mapping[str, KeyGroup],
        numbers: Mapping[str, Floats],
    ) -> None:
        """Store some attempts. Those not marked `answered` get features, but affect no later one.

        groups: the groupings of the attempts: by KC, and then from coarse to fine. numbers: the
        numeric columns, such as `time`, that the training log had.
        """
        self.correct, self.starts, self.numbers = correct, starts, numbers
        self.tag_starts, self.tags = tag_starts, groups[TAGS]
        self._tag_counts = np.diff(tag_starts)
        self.tag_rows = np.repeat(np.arange(len(correct)), self._tag_counts)
        self.groups = {name: group for name, group in groups.items() if name != TAGS}
        self.finest = "item" if "item" in groups else "kcs"
        self._events = dict.fromkeys(groups, starts) | {TAGS: tag_starts[starts]}
        self._answered = dict.fromkeys(groups, answered) | {TAGS: answered[self.tag_rows]}
        self._all_groups = groups
        self._counts: dict[str, Floats] = {}
        self._answers: dict[str, list[Ints]] = {}

    @staticmethod
    def of(histories: Histories, columns: Sequence[str]) -> "Past":
        """Build the `Past` of a whole log, from which each attempt's features are computed.

        columns: the optional ones, such as `problem` and `time`, that the training log had.
        """
        tag_starts, tag_ids = histories.tags_on_every_attempt()
        kc_keys = np.append(name_keys(histories.tags.names), np.uint64(0))
        groups = {
            TAGS: KeyGroup(tag_ids, kc_keys[tag_ids], len(kc_keys)),
            "anything": KeyGroup.of(np.zeros(len(histories), np.uint64)),
            "kcs": KeyGroup.of(np.add.reduceat(kc_keys[tag_ids], tag_starts[:-1])),
        }
        for group, named_by in item_groups(columns).items():
            ids, names = histories.items_by(named_by)
            groups[group] = KeyGroup(ids, name_keys(names)[ids], names.height)
        numbers = {
            name: histories.column(name).cast(pl.Float64).to_numpy()
            if name in histories.columns
            else np.full(len(histories), np.nan)
            for name in NUMBER_COLUMNS
            if name in columns
        }
        outcomes = histories.correct, histories.answered
        return Past(*outcomes, histories.sequence_starts, tag_starts, groups, numbers)

    def trace(
        self, group: str, values: Floats, decays: tuple[float, ...], floor: float = -np.inf
    ) -> Floats:
        """For each event, return decaying sums of the student's earlier values in the same group.

        No sum sinks below `floor`. Each event multiplies the sum so far by the decay, so 0 keeps
        the last value and 1 the total.
        values: (events, kinds). Returns (events, kinds * decays), by kind.
        """
        summed = np.empty((len(values), values.shape[1] * len(decays)), np.float32)
        memory, column = self._memory(group, summed.shape[1])
        values, ids = np.ascontiguousarray(values, np.float32), self._all_groups[group].ids
        starts, answered, rates = self._events[group], self._answered[group], _as_array(decays)
        _trace(ids, starts, answered, memory, column, values, rates, float(floor), summed)
        return summed

    def previous(
        self, group: str, values: NDArray[Any], fill: float, when: Bools | None = None
    ) -> NDArray[Any]:
        """For each attempt, return the value at the student's previous attempt in the same group.

        when: a mask of the attempts that count.
        fill: the result where there is no such attempt.
        """
        found = np.empty(len(values), np.int64)
        memory, column = self._memory(group, 1)
        kept = self._answered[group] if when is None else self._answered[group] & when
        events = self._all_groups[group].ids, self.starts, kept
        bits = values.view(np.int64), _bits(fill, values.dtype)
        _previous(*events, memory.view(np.int64), column, *bits, found)
        return found.view(values.dtype)

    def _memory(self, group: str, width: int) -> tuple[Floats, int]:
        """Return a table of zeros for running sums, and the first of its columns to use.

        The table has a row for each id of a group, such as each item, and `width` columns. The
        first column is 0 here, but a subclass may hand out parts of one shared table.
        """
        return np.zeros((self._all_groups[group].size, width)), 0

    def counts(self, group: str) -> Floats:
        """Return the student's earlier attempts and wins in each attempt's group, as two rows."""
        if group not in self._counts:
            correct = self.correct[self.tag_rows] if group == TAGS else self.correct
            events = np.ones((len(correct), 2), np.float32)
            events[:, 1] = correct
            self._counts[group] = self.trace(group, events, (1.0,)).T
        return self._counts[group]

    @cached_property
    def position(self) -> Floats:
        """The number of the student's earlier attempts."""
        return np.asarray(self.counts("anything")[0], np.float64)

    @cached_property
    def time(self) -> Floats:
        """Each attempt's timestamp, in seconds."""
        return self.numbers["time"] / 1e6

    @cached_property
    def pause(self) -> Floats:
        """The seconds since the student's previous attempt, or NaN at their first."""
        return self.since("anything", self.time, self.time)

    @cached_property
    def now(self) -> Floats:
        """Each attempt's time in seconds, as far as it is known before the answer is given.

        That is the previous attempt's time, except after a long break. Many logs stamp an attempt
        when it is answered, so a short pause would give away its own answer time.
        """
        return np.where(self.pause <= SESSION_BREAK_SECONDS, self.lag(self.time), self.time)

    @cached_property
    def behaviours(self) -> dict[str, Floats]:
        """By name, log(1 + x) of each attempt's seconds, hints, errors and the pause before it.

        They give away the attempt's outcome, so only later attempts' features may use them.
        """
        amounts = {name: self.numbers[name] for name in BEHAVIOURS if name in self.numbers}
        if "time" in self.numbers:
            amounts["pause"] = np.minimum(self.pause, SESSION_BREAK_SECONDS)
        return {
            name: np.log1p(np.maximum(each, 0), dtype=np.float32) for name, each in amounts.items()
        }

    @cached_property
    def situations(self) -> dict[str, Keys]:
        """Hashes of each attempt's context, such as its item together with the last two outcomes.

        The dict has an array for each kind of context. The model learns how students do in each.
        """
        kcs, finest = self.groups["kcs"].keys, self.groups[self.finest].keys
        attempts = self.counts("kcs")[0]
        opportunity = combine(kcs, attempts)
        keys = {
            "kcs by stage": combine(kcs, 3 * np.log1p(attempts)),
            "kcs by opportunity": opportunity,
            "opportunity by last answer": combine(opportunity, self.pattern("kcs", 1)),
            "kcs by route": combine(*self._beside_earlier(kcs, kcs, 2)),
            "kcs by pattern": combine(kcs, self.pattern("kcs", 3)),
            "kcs after kcs": self._after("kcs", 1)[0],
            f"{self.finest} by last answers": combine(finest, self.pattern("anything", 2)),
        }
        if "item" in self.groups:
            keys["item by pattern"] = combine(finest, self.pattern("item", 2))
            keys["item by kcs pattern"] = combine(finest, self.pattern("kcs", 1))
            for lag, after in enumerate(self._after("item", 3), 1):
                keys[f"item after item {lag}"] = after
        if "step" in self.groups:
            keys["step after step"] = self._after("step", 1)[0]
        return keys

    def pool(self, by_tag: NDArray[Any], extreme: np.ufunc | None = None) -> NDArray[Any]:
        """Reduce values for each KC of each attempt to one an attempt, and return that array.

        extreme: a ufunc such as `np.minimum`, or None for the mean over the attempt's KCs.
        """
        if len(by_tag) == len(self.correct):
            return by_tag
        pooled: NDArray[Any] = (extreme or np.add).reduceat(by_tag, self.tag_starts[:-1])
        return pooled if extreme else np.divide(pooled, self._tag_counts, dtype=np.float32)

    def lag(self, values: Floats) -> Floats:
        """For each attempt, return the value at the student's previous one, or NaN if none."""
        return self.previous("anything", values.astype(np.float64), np.nan)

    def since(self, group: str, then: Floats, now: Floats) -> Floats:
        """Return how much time, or how many attempts, passed since the last one in the same group.

        That is each attempt's `now` minus the `then` of the student's previous attempt in its
        group, such as on its item. It is NaN if there was none.
        """
        return np.asarray(now - self.previous(group, then, np.nan))

    def at_opening(self, group: str, values: Floats, opens: Bools) -> Floats:
        """For each attempt, return the value from the start of its stretch, such as its session.

        That is the student's latest attempt in the same group that `opens` marks, which may be the
        attempt itself.
        """
        earlier = self.previous(group, values.astype(np.float64), np.nan, opens)
        return np.where(opens, values, earlier)

    def pattern(self, group: str, length: int) -> Ints:
        """Encode the student's last `length` outcomes in each attempt's group as one integer.

        Each is a base-3 digit, latest first: 0 for wrong, 1 for no attempt and 2 for right.
        """
        digits = self._answers.setdefault(group, [2 * self.correct.astype(np.int64)])
        while len(digits) <= length:
            digits.append(self.previous(group, digits[-1], 1))
        pattern = digits[1]
        for digit in digits[2 : length + 1]:
            pattern = 3 * pattern + digit
        return pattern

    def _after(self, group: str, lags: int) -> list[Keys]:
        """Hash each attempt's item or KCs together with an earlier attempt's and its outcome.

        Returns an array of hashes for each distance back, from 1 to `lags` attempts.
        """
        keys = self.groups[group].keys
        return self._beside_earlier(keys, combine(keys, self.correct), lags)

    def _beside_earlier(self, keys: Keys, earlier: Keys, lags: int) -> list[Keys]:
        """Hash each attempt's key together with the value of `earlier` at an earlier attempt.

        Returns an array of hashes for each distance back, from 1 to `lags` attempts.
        """
        found = []
        for _ in range(lags):
            earlier = self.previous("anything", earlier, 0)
            found.append(combine(keys, earlier))
        return found


@cache
def _bits(number: float, dtype: np.dtype[Any]) -> int:
    """Return a number's 64 bits in this type as an integer, which is how `previous` keeps it."""
    return int(np.array(number, dtype).view(np.int64))


@cache
def _as_array(decays: tuple[float, ...]) -> Floats:
    return np.array(decays, np.float64)


@kernel
def _trace(
    ids: Ints,
    starts: Ints,
    answered: Bools,
    memory: Floats,
    first: int,
    values: Floats,
    decays: Floats,
    floor: float,
    summed: Floats,
) -> None:
    """For each event, sum the student's earlier values with the same id, with older ones faded.

    An id is an item or KC, say, and `starts` bounds each student's events. `summed` gets a column
    for each column of `values` and each decay, by which a sum is multiplied at every answer. No sum
    sinks below `floor`. The running sums are kept in `memory`, from column `first`.
    """
    for run in range(len(starts) - 1):
        for t in range(starts[max(run - 1, 0)], starts[run]):
            memory[ids[t], first : first + summed.shape[1]] = 0
        for t in range(starts[run], starts[run + 1]):
            column = 0
            for kind in range(values.shape[1]):
                for decay in decays:
                    held = memory[ids[t], first + column]
                    summed[t, column] = held
                    if answered[t]:
                        memory[ids[t], first + column] = max(held * decay + values[t, kind], floor)
                    column += 1


@kernel
def _previous(
    ids: Ints,
    starts: Ints,
    kept: Bools,
    memory: Ints,
    column: int,
    bits: Ints,
    fill: int,
    found: Ints,
) -> None:
    """For each attempt, write to `found` the value at the student's previous one with the same id.

    Only attempts that `kept` marks count, and `fill` is written where there is none. `starts`
    bounds each student's attempts. The values, `bits`, are stored in a column of `memory` XOR
    `fill`, so that zeroed memory reads as `fill`.
    """
    for run in range(len(starts) - 1):
        for t in range(starts[max(run - 1, 0)], starts[run]):
            memory[ids[t], column] = 0
        for t in range(starts[run], starts[run + 1]):
            found[t] = memory[ids[t], column] ^ fill
            if kept[t]:
                memory[ids[t], column] = bits[t] ^ fill
