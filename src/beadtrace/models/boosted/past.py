"""Ways to look back from each attempt at the same student's earlier ones."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beadtrace.models.boosted.effects import Keys, combine, name_keys
from beadtrace.models.histories import Floats, Histories, Ints, encode
from beadtrace.models.traces import tags_on_every_attempt, traces

Features = Iterator[tuple[str, NDArray[Any]]]

BEHAVIOURS = ("seconds", "hints", "errors")
OPTIONAL_COLUMNS = ("problem", "step", "time", *BEHAVIOURS)
SESSION_BREAK_SECONDS = 1800


class Group(NamedTuple):
    """A way to tell which attempts are alike."""

    ids: Ints  # From 0, for this log.
    keys: Keys  # The same in every log.


class Past:
    def __init__(self, histories: Histories, columns: Sequence[str]) -> None:
        """columns: the optional ones that the training log had."""
        self.histories, self.columns = histories, columns
        self.correct, self.starts = histories.correct, histories.sequence_starts
        self.first_rows = np.repeat(self.starts[:-1], np.diff(self.starts))
        self.position = np.arange(len(histories)) - self.first_rows

        self.tag_starts, tag_ids = tags_on_every_attempt(histories)
        self.tag_rows = np.repeat(np.arange(len(histories)), np.diff(self.tag_starts))
        self.tags = Group(tag_ids, np.append(name_keys(histories.kcs.names), np.uint64(0))[tag_ids])
        set_keys = np.add.reduceat(self.tags.keys, self.tag_starts[:-1])
        self.groups = {  # Coarse to fine.
            "anything": Group(np.zeros(len(histories), np.int32), np.zeros_like(set_keys)),
            "kcs": Group(np.unique(set_keys, return_inverse=True)[1].astype(np.int32), set_keys),
        }
        if "problem" in columns and "step" in columns:
            self.groups["step"] = self._items_by("workspace", "step")
            self.groups["problem"] = self._items_by("workspace", "problem")
        if "problem" in columns or "step" in columns:
            self.groups["item"] = self._items_by("workspace", "problem", "step")
        self.finest = "item" if "item" in self.groups else "kcs"

    @cached_property
    def earlier(self) -> dict[str, Ints]:
        """Per group, the row of the last earlier attempt in it, or -1."""
        found = {}
        for name, (ids, _) in self.groups.items():
            place = traces(ids, self.position[:, None] + 1, self.starts, (0.0,))[:, 0].astype(int)
            found[name] = np.where(place > 0, self.first_rows + place - 1, -1)
        return found

    @cached_property
    def time(self) -> Floats:
        return self.numbers("time") / 1e6

    @cached_property
    def pause(self) -> Floats:
        return self.since("anything", self.time, self.time)

    @cached_property
    def now(self) -> Floats:
        """The time as known before the answer: the last attempt's, unless a break came between.

        Many logs stamp an attempt when it is answered, so a short pause is its own answer time.
        """
        return np.where(self.pause <= SESSION_BREAK_SECONDS, np.roll(self.time, 1), self.time)

    @cached_property
    def behaviours(self) -> dict[str, Floats]:
        """How each attempt went, which only later attempts may use."""
        amounts = {name: self.numbers(name) for name in BEHAVIOURS if name in self.columns}
        if "time" in self.columns:
            amounts["pause"] = self.pause.clip(0, SESSION_BREAK_SECONDS)
        return {name: np.log1p(each.clip(0), dtype=np.float32) for name, each in amounts.items()}

    @cached_property
    def situations(self) -> dict[str, Keys]:
        """Keys that attempts share when both their item or KCs and their recent past match."""
        kcs, finest = self.groups["kcs"], self.groups[self.finest]
        attempts = traces(kcs.ids, np.ones((len(kcs.ids), 1)), self.starts, (1.0,))[:, 0]
        opportunity = combine(kcs.keys, attempts)
        keys = {
            "kcs by stage": combine(kcs.keys, 3 * np.log1p(attempts)),
            "kcs by opportunity": opportunity,
            "opportunity by last answer": combine(opportunity, self.pattern("kcs", 1)),
            "kcs by route": combine(self._route(1), self._route(2)),
            "kcs by pattern": combine(kcs.keys, self.pattern("kcs", 3)),
            "kcs after kcs": self._after("kcs", 1),
            f"{self.finest} by last answers": combine(finest.keys, self.pattern("anything", 2)),
        }
        if "item" in self.groups:
            keys["item by pattern"] = combine(finest.keys, self.pattern("item", 2))
            keys["item by kcs pattern"] = combine(finest.keys, self.pattern("kcs", 1))
            keys |= {f"item after item {lag}": self._after("item", lag) for lag in (1, 2, 3)}
        if "step" in self.groups:
            keys["step after step"] = self._after("step", 1)
        return keys

    def numbers(self, column: str) -> Floats:
        if column not in self.histories.columns:
            return np.full(len(self.histories), np.nan)
        return self.histories.column(column).cast(pl.Float64).to_numpy()

    def pool(self, by_tag: NDArray[Any], extreme: np.ufunc | None = None) -> NDArray[Any]:
        """The mean, or an extreme, over each attempt's KCs."""
        if len(by_tag) == len(self.correct):
            return by_tag
        pooled: NDArray[Any] = (extreme or np.add).reduceat(by_tag, self.tag_starts[:-1])
        return pooled if extreme else np.divide(pooled, np.diff(self.tag_starts), dtype=np.float32)

    def lag(self, values: Floats, steps: int) -> Floats:
        return np.where(self.position >= steps, np.roll(values, steps), np.nan)

    def since(self, group: str, then: NDArray[Any], now: NDArray[Any]) -> Floats:
        """`now` at this attempt less `then` at the last earlier one in its group."""
        earlier = self.earlier[group]
        return np.where(earlier < 0, np.nan, now - then[earlier])

    def pattern(self, group: str, length: int) -> Ints:
        """The group's last outcomes as base-3 digits, latest first: wrong, none, right."""
        earlier, digits = np.append(self.earlier[group], -1), np.append(2 * self.correct, 1)
        pattern, rows = np.zeros(len(self.correct), np.int64), earlier[:-1]
        for _ in range(length):
            pattern, rows = 3 * pattern + digits[rows], earlier[rows]
        return pattern

    def _after(self, group: str, steps: int) -> Keys:
        """Keys for this attempt's group, an earlier attempt's group and that one's outcome."""
        keys = self.groups[group].keys
        return combine(keys, np.roll(combine(keys, self.correct), steps) * (self.position >= steps))

    def _route(self, steps: int) -> Keys:
        keys = self.groups["kcs"].keys
        return combine(keys, np.roll(keys, steps) * (self.position >= steps))

    def _items_by(self, *columns: str) -> Group:
        ids, names = self.histories.items
        coarser, kept = encode(names.select(name for name in columns if name in names))
        return Group(coarser[ids], name_keys(kept)[coarser][ids])
