"""From rows to first attempts: all that depends on a row's neighbours.

No step here looks beyond a student's rows in one workspace, so a log can be settled a few
workspaces at a time. Only the meaning of tied orders is judged over the whole log.
"""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import reduce
from operator import xor

import numpy as np
import polars as pl

from beadtrace.logs.events import ATTEMPT, IS_HINT, POSITION, SOURCE, VIEW
from beadtrace.logs.overlaps import without_overlaps

_VISIT = ["student", "workspace"]
_STRAY_SHARE = 0.02  # Of copies, the share that may be two answers in one tick of the clock.
_RESTARTING_SHARE = 0.9  # Dropped rows can take the first answer from some sequences.


@dataclass(frozen=True)
class Rule:
    """What the format says of its rows."""

    actions: bool = False
    order_is_id: bool = False
    counted: bool = True  # The order is the log's own numbering.
    can_tie: bool = True


class Meaning(Enum):
    """Why rows of one student share an order."""

    COINCIDENCE = auto()
    COPIES = auto()  # One answer was exported once for each of its KCs.
    ORDER_BY_KC = auto()  # Each KC counts its own opportunities.


@dataclass(frozen=True)
class Ties:
    """The evidence for a `Meaning`. It adds up over workspaces."""

    across_kcs: int = 0  # Sets of rows with one order and item but several KCs.
    disagreeing: int = 0  # Those with both outcomes, which copies cannot have.
    sequences: int = 0  # A student's rows on one KC, where that student has ties.
    restarting: int = 0  # Those numbered afresh, with no number used twice.

    def __add__(self, other: "Ties") -> "Ties":
        return Ties(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def meaning(self) -> Meaning:
        if self.across_kcs and self.disagreeing <= _STRAY_SHARE * self.across_kcs:
            return Meaning.COPIES
        if self.sequences and self.restarting >= _RESTARTING_SHARE * self.sequences:
            return Meaning.ORDER_BY_KC
        return Meaning.COINCIDENCE

    def settle_alike(self, whole: "Ties") -> bool:
        """Whether rows judged by this evidence alone came out as the whole log's would have it."""
        by_kc = Meaning.ORDER_BY_KC in (self.meaning, whole.meaning)
        return self.meaning is whole.meaning or not (by_kc or self.across_kcs)


@dataclass
class Settled:
    attempts: pl.DataFrame
    dropped: Counter[str] = field(default_factory=Counter)
    ties: Ties = field(default_factory=Ties)
    unordered: int = 0  # Rows that had no order of their own.


def settle(events: pl.DataFrame, rule: Rule, meaning: Meaning | None = None) -> Settled:
    """`meaning` is the whole log's; by default these rows are taken as the whole log."""
    dropped = Counter[str]()
    if SOURCE in events and (moment := "order" if rule.can_tie else "time") in events:
        kept = without_overlaps(events, moment)
        dropped["also in another file"], events = events.height - kept.height, kept
    unordered = events["order"].null_count()
    if rule.actions:
        attempts = _first_attempts(_with_every_order(events))
        dropped["not a first attempt"], events = events.height - attempts.height, attempts
    tied = _tied(events, rule)
    groups = _groups(tied)
    ties = Ties() if rule.order_is_id or tied.is_empty() else _evidence(events, tied, groups, rule)
    meaning = meaning or ties.meaning
    if meaning is Meaning.ORDER_BY_KC and "time" in events:  # The clock orders the KCs after all.
        timed = events.with_columns(order=pl.col("time").to_physical())
        again = settle(timed, Rule(counted=False), Meaning.COINCIDENCE)
        return Settled(again.attempts, dropped + again.dropped, ties, again.unordered)
    if meaning is Meaning.ORDER_BY_KC:
        events = events.with_columns(ordered_by_kc=pl.lit(True))
    elif tied.height:
        attempts = _merged(events, _copies(groups, tied, rule, meaning))
        dropped["a copy of another row's answer"] = events.height - attempts.height
        events = attempts
    return Settled(_with_every_order(events), +dropped, ties, unordered)


def _with_every_order(events: pl.DataFrame) -> pl.DataFrame:
    """A row without an order stays beside its neighbour in the file."""
    if not events["order"].has_nulls():
        return events
    beside = pl.col("order").forward_fill().backward_fill().over(_VISIT)
    clock = [pl.col("time").to_physical()] if "time" in events else []
    return events.with_columns(order=pl.coalesce(beside, *clock, POSITION))


def _first_attempts(events: pl.DataFrame) -> pl.DataFrame:
    """Each encounter's first action, with the hints, errors and seconds of all its actions."""
    step = [name for name in (*_VISIT, "problem", "step", VIEW) if name in events]
    numbered = ATTEMPT in events and not events[ATTEMPT].is_null().all()
    actions = events.select(
        pl.struct(step).hash().alias("key"),
        "order",
        *([ATTEMPT] if numbered else []),
        pl.int_range(pl.len(), dtype=pl.UInt32).alias("at"),
        hints=pl.col(IS_HINT),
        errors=~pl.col("correct") & ~pl.col(IS_HINT),
        seconds=pl.col("seconds") if "seconds" in events else pl.lit(None, pl.Float64),
    )
    actions = actions.sort(actions.columns[: 4 if numbered else 3], nulls_last=True)
    new_step = pl.col("key").ne_missing(pl.col("key").shift())
    opens = pl.col(ATTEMPT).eq_missing(1) if numbered else new_step
    totals = (
        actions.with_columns(opens=opens, encounter=(opens | new_step).cum_sum())
        .group_by("encounter")
        .agg(
            pl.col("at", "opens").first(),
            pl.col("hints", "errors").sum().cast(pl.Int32),
            seconds=pl.when(pl.col("seconds").count() > 0).then(pl.col("seconds").sum()),
        )
        .filter("opens")
        .sort("at")
    )
    counted = [totals[name] for name in ("hints", "errors") if name not in events]
    timed = [totals["seconds"]] if "seconds" in events else []
    return (
        events[totals["at"]]
        .drop(IS_HINT, VIEW, ATTEMPT, strict=False)
        .with_columns(*timed, *counted)
    )


def _item(events: pl.DataFrame) -> list[str]:
    return [name for name in ("problem", "step", "time") if name in events]


def _is_ordered_by_kc(events: pl.DataFrame) -> bool:
    return "ordered_by_kc" in events and events["ordered_by_kc"].any()


def tie_keys(events: pl.DataFrame, rule: Rule) -> pl.Series:
    """A hash of each row that is the same for rows that may be one answer."""
    # A coarse clock ties many rows, but few on one step.
    step = [name for name in ("step", "problem") if name in events][:1]
    keys = [*_VISIT, "order"] if rule.counted else ["student", "order", *step]
    hashes = reduce(xor, (pl.col(key).hash(seed) for seed, key in enumerate(keys)))
    rows = events.clear() if _is_ordered_by_kc(events) else events
    return rows.lazy().select(hashes).collect().to_series()


def repeated(hashes: pl.Series) -> pl.Series:
    ranked = np.sort(hashes.to_numpy())
    return pl.Series(ranked[1:][ranked[1:] == ranked[:-1]])


def _tied(events: pl.DataFrame, rule: Rule) -> pl.DataFrame:
    """The rows that share an order with another, numbered by `at`."""
    if not rule.can_tie:
        events = _numbered_by_item(events)
    hashes = tie_keys(events, rule)
    shared = repeated(hashes)
    if shared.is_empty():
        return events.clear()
    at = (hashes.is_in(shared.implode()) & events["order"].is_not_null()).arg_true()
    rows = events.select(*_VISIT, "order", *_item(events), "correct", "kcs")[at]
    return rows.with_columns(at=at, tag=rows["kcs"].hash())


def _numbered_by_item(events: pl.DataFrame) -> pl.DataFrame:
    """Where only the file gives an order, copies are neighbours that name the same item."""
    if not _item(events):
        return events.clear()
    same = (pl.col(name).eq_missing(pl.col(name).shift()) for name in (*_VISIT, *_item(events)))
    follows = pl.all_horizontal(same) & pl.col(POSITION).diff().eq_missing(1)
    return events.with_columns(order=(~follows).cum_sum())


def _groups(tied: pl.DataFrame) -> pl.DataFrame:
    if tied.is_empty():
        return tied
    named = pl.col("step").is_not_null().first() if "step" in tied else pl.lit(False)
    return (
        tied.group_by(pl.struct(*_VISIT, "order", *_item(tied)).hash().alias("group"))
        .agg(
            pl.col("at"),
            rows=pl.len(),
            tags=pl.col("tag").n_unique(),
            agree=pl.col("correct").min() == pl.col("correct").max(),
            named=named,
        )
        .filter(pl.col("rows") > 1)
    )


def _evidence(events: pl.DataFrame, tied: pl.DataFrame, groups: pl.DataFrame, rule: Rule) -> Ties:
    across = groups.filter(pl.col("tags") > 1)
    ties = Ties(across.height, across.height - int(across["agree"].sum()))
    if not rule.counted:
        return ties
    visits = events.select(_VISIT).hash_rows()
    rows = pl.DataFrame({"visit": visits, "tag": events["kcs"].hash(), "order": events["order"]})
    sequences = (
        rows.filter(visits.is_in(visits[tied["at"]].unique().implode()))
        .group_by("visit", "tag")
        .agg(
            restarts=pl.col("order").min().is_in([0, 1]) & (pl.col("order").n_unique() == pl.len())
        )
    )
    return ties + Ties(0, 0, sequences.height, int(sequences["restarts"].sum()))


def _copies(groups: pl.DataFrame, tied: pl.DataFrame, rule: Rule, meaning: Meaning) -> pl.Series:
    """For each answer that was exported several times, the list of its rows."""
    once_per_kc = pl.col("agree") & (pl.col("tags") == pl.col("rows"))
    # One step at one moment is one answer, whatever the rest of the log is like.
    certain = pl.col("named") | pl.lit(meaning is Meaning.COPIES)
    return groups.filter(pl.col("agree") if rule.order_is_id else once_per_kc & certain)["at"]


def _merged(events: pl.DataFrame, copies: pl.Series) -> pl.DataFrame:
    if copies.is_empty():
        return events
    rows = pl.DataFrame({"first": copies.list.min(), "at": copies}).explode("at")
    every = pl.col("kcs").explode(empty_as_null=False).unique().sort()
    unions = rows.with_columns(events["kcs"][rows["at"]]).group_by("first").agg(every)
    source = np.arange(events.height)
    source[unions["first"].to_numpy()] = events.height + np.arange(unions.height)
    kept = np.ones(events.height, dtype=bool)
    kept[rows.filter(pl.col("at") != pl.col("first"))["at"].to_numpy()] = False
    kcs = pl.concat([events["kcs"], unions["kcs"]], rechunk=True).gather(source[kept])
    return events.filter(pl.Series(kept)).with_columns(kcs)


def may_hold_copies(attempts: pl.DataFrame) -> bool:
    """A glance at neighbouring rows, where exports put an answer's copies."""
    if _is_ordered_by_kc(attempts):
        return False
    order = attempts["order"]
    at = (order.slice(1) == order.head(-1)).arg_true()
    for name in ("correct", *_item(attempts), *_VISIT):
        if at.is_empty():
            return False
        at = at.filter(attempts[name][at].eq_missing(attempts[name][at + 1]))
    return bool(len(at)) and (attempts["kcs"][at] != attempts["kcs"][at + 1]).any()
