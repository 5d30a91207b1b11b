"""Rows that repeat an answer: sent twice, or exported once for each of its KCs.

A copy predicts itself. Rows can be copies only if the log gives them the same student, workspace,
item and time, and copies always agree on the outcome. Separate answers disagree with the row before
about as often as with the row before that. So the two counts show what such neighbours are.
"""

from dataclasses import dataclass
from enum import Enum, auto
from operator import add

import numpy as np
import polars as pl

from beadtrace.logs.order import (
    Additive,
    Bools,
    Ints,
    OrderSource,
    Visits,
    gathered,
    has_repeats,
    hashed,
)
from beadtrace.logs.schema import VIEW

STRAY_SHARE = 0.1  # Of copies, the share that may be two answers in one tick of the clock.
_SURE = 4  # Expected slips. With fewer, real answers often agree throughout by chance.
_SIGNIFICANT = 3.5  # Standard errors.
LEAK_THAT_MATTERS = 0.03  # As a share of all rows; it adds about half as much to an AUC.
# Real answers are most like the very last one, the more so the more they persist. On real logs
# stripped to their outcomes, up to a fifth of neighbours look like copies.
_NATURAL_SHARE, _PER_PERSISTENCE, _MOST_NATURAL = 0.07, 2.5, 0.3
_NEVER_NATURAL = 0.85  # Even against a row of other KCs.
_IRREGULAR = 4  # Lengths of streak. With fewer, the answers are a made-up pattern, not chance.


class PairKind(Enum):
    """Neighbours that may be copies. The log gives firm ones the same order, step or instant."""

    SAME_KCS_FIRM = auto()
    OTHER_KCS_FIRM = auto()
    SAME_KCS = auto()
    OTHER_KCS = auto()
    BARE_SAME_KCS = auto()  # The log has no item, time or shared order to go by.
    BARE_OTHER_KCS = auto()


FIRM = (PairKind.SAME_KCS_FIRM, PairKind.OTHER_KCS_FIRM)
BARE = (PairKind.BARE_SAME_KCS, PairKind.BARE_OTHER_KCS)


@dataclass(frozen=True)
class PairCounts(Additive):
    """A slip is a wrong answer after a right one, which learning alone never gives."""

    pairs: int = 0
    disagreeing: int = 0
    slips: int = 0  # This and the rest count pairs that have a row before them.
    expected_slips: int = 0  # From that earlier row.
    recoveries: int = 0  # Right after wrong.
    expected_recoveries: int = 0
    one_or_other: int = 0
    triples: int = 0
    wrong: int = 0
    right_earlier: int = 0

    @property
    def is_complete(self) -> bool:
        return self.pairs > 0 and self.disagreeing <= STRAY_SHARE * 2 * self.expected_slips

    @property
    def copied_share(self) -> float:
        """The share missing of the changes that real answers would show; 0 if it may be chance."""
        missing = self.expected_slips + self.expected_recoveries - self.slips - self.recoveries
        is_thin = min(self.expected_slips, self.expected_recoveries) < _SURE
        if is_thin or missing <= _SIGNIFICANT * self.one_or_other**0.5:
            return 0
        # Retrying until right also hides slips, but not recoveries.
        return 1 - max(self.slips / self.expected_slips, self.recoveries / self.expected_recoveries)

    @property
    def natural_share(self) -> float:
        by_chance = self.wrong * self.right_earlier / max(self.triples, 1)
        persistence = 1 - self.expected_slips / by_chance if by_chance >= 4 * _SURE else 1
        return _NATURAL_SHARE + _PER_PERSISTENCE * max(persistence, 0)


@dataclass(frozen=True)
class CopyEvidence(Additive):
    agreements: tuple[PairCounts, ...] = (PairCounts(),) * len(PairKind)
    # Answers on one KC agree more than others do. So a loose pair on one KC counts here only if
    # the earlier row is on that KC too.
    matched: tuple[PairCounts, ...] = (PairCounts(),) * len(PairKind)
    rows: int = 0
    streaks: frozenset[int] = frozenset()

    def __add__(self, other: "CopyEvidence") -> "CopyEvidence":
        return CopyEvidence(
            tuple(map(add, self.agreements, other.agreements)),
            tuple(map(add, self.matched, other.matched)),
            self.rows + other.rows,
            self.streaks | other.streaks,
        )

    def leak(self, kind: PairKind) -> float:
        """The number of copies among these pairs, or 0 where real answers could look so."""
        every, matched = self.of(kind), self.matched[kind.value - 1]
        for counted, most in ((matched, _MOST_NATURAL), (every, _NEVER_NATURAL)):
            if counted.copied_share > min(matched.natural_share, most):
                return counted.copied_share * every.pairs
        return 0

    def of(self, kind: PairKind) -> PairCounts:
        return self.agreements[kind.value - 1]

    def copies(self) -> frozenset[PairKind]:
        judged = {kind: self.of(kind) for kind in PairKind}
        # Where rows of one KC disagree under one order, that order does not name an answer.
        judged[PairKind.OTHER_KCS_FIRM] += PairCounts(0, judged[PairKind.SAME_KCS_FIRM].disagreeing)
        agreeing = {kind for kind in PairKind if kind not in BARE and judged[kind].is_complete}
        is_sure = sum(judged[kind].expected_slips for kind in agreeing) >= _SURE
        return frozenset(agreeing if is_sure else agreeing & set(FIRM))

    def doubtful(self) -> dict[PairKind, float]:
        """The kinds that hold both copies and real answers, if the copies would matter."""
        judged = (k for k in PairKind if k not in BARE or len(self.streaks) >= _IRREGULAR)
        leaks = {k: n for k in judged if k not in self.copies() and (n := self.leak(k))}
        return leaks if sum(leaks.values()) > LEAK_THAT_MATTERS * self.rows else {}


@dataclass(frozen=True)
class Neighbours:
    """The pairs of rows that may be copies."""

    visits: Visits
    pairs: Ints
    kinds: Ints
    matched: Bools
    certain: Bools  # One step at one moment with one outcome is one answer, whatever the log.
    correct: Bools  # Of every listed row.

    @classmethod
    def of(cls, visits: Visits, source: OrderSource, order_is_id: bool) -> "Neighbours":
        rows, counted = visits.rows, source is OrderSource.COLUMN
        item, timed = item_columns(rows), "time" in rows
        alike = visits.linked & visits.same("time") if timed else visits.linked
        same_order = alike & visits.same("order") if counted else np.zeros_like(alike)
        visits = _with_like_rows_together(visits, alike if timed else same_order, same_order)
        if counted and alike.any():
            same_order = alike & visits.same("order")
        for name in item[::-1]:
            alike = alike & visits.same(name) if alike.any() else alike
        pairs = np.flatnonzero(alike | (same_order & order_is_id))
        if not len(pairs):
            return cls(visits, pairs, pairs, *[np.zeros(0, bool)] * 3)

        def of_pairs(column: pl.Series, offset: int) -> pl.Series:
            return gathered(column, visits.places(np.maximum(pairs + offset, 0)))

        def holds(column: pl.Series) -> Bools:
            return column.fill_null(False).to_numpy()[visits.places(pairs + 1)]

        nowhere = np.zeros(len(pairs), bool)
        correct = visits.listed(rows["correct"]).to_numpy()
        if len(pairs) > rows.height / 3:
            tags = visits.listed(tag_hashes(rows["kcs"])).to_numpy()
            earlier, before, after = (tags[pairs + n] for n in (-1, 0, 1))
        else:
            lists = (of_pairs(rows["kcs"], n) for n in (-1, 0, 1))
            earlier, before, after = np.split(tag_hashes(pl.concat(lists)).to_numpy(), 3)
        other = before != after
        same_order = same_order[pairs]
        has_time = holds(rows["time"].is_not_null()) if timed else nowhere
        sharp = holds(rows["time"].to_physical() % 60_000_000 != 0) if timed else nowhere
        stepped = holds(rows["step"].is_not_null()) if "step" in rows else nowhere
        named = stepped | (holds(rows["problem"].is_not_null()) if "problem" in rows else nowhere)
        # An export that gives each KC a row may number those rows too.
        unnumbered = same_order | (not counted)
        firm = same_order | np.where(
            other,
            sharp | stepped | (named & (has_time | unnumbered)),
            (sharp & stepped) | (unnumbered & (sharp | (named & has_time))),
        )
        kinds = 1 + other + np.where(firm, 0, np.where(named | has_time, 2, 4))
        certain = (same_order & order_is_id) | (stepped & firm & (same_order | sharp))
        matched = firm | other | (earlier == after)
        certain &= correct[pairs] == correct[pairs + 1]
        return cls(visits, pairs, kinds, matched, certain, correct)

    def evidence(self) -> CopyEvidence:
        if not len(self.pairs):
            return CopyEvidence(rows=self.visits.rows.height)
        pairs, correct, linked = self.pairs, self.correct, self.visits.linked
        earlier, before, after = (correct[pairs + offset] for offset in (-1, 0, 1))
        triple = linked[pairs - 1] & (pairs > 0)
        # One pass counts the patterns of each kind.
        pattern = (self.kinds * ~self.certain).astype(np.uint8)
        for bit in (self.matched, triple, earlier, before, after):
            pattern = 2 * pattern + bit
        tables = np.bincount(pattern, minlength=32 * (len(PairKind) + 1)).reshape(-1, *[2] * 5)
        agreements = tuple(_agreement(tables[kind.value].sum(axis=0)) for kind in PairKind)
        matched = tuple(_agreement(tables[kind.value, 1]) for kind in PairKind)
        changes = np.flatnonzero((correct[1:] != correct[:-1]) | ~linked)
        inside = linked[changes[1:]] & linked[changes[:-1]] & correct[changes[1:]]
        streaks = np.flatnonzero(np.bincount(np.diff(changes)[inside]))
        return CopyEvidence(agreements, matched, len(correct), frozenset(streaks.tolist()))

    def merged(self, copies: frozenset[PairKind]) -> pl.DataFrame:
        """The rows with each answer once, at the place of its first row and with all its KCs."""
        pairs, rows = self.pairs, self.visits.rows
        if not (self.certain.any() or (copies and len(pairs))):
            return rows
        chosen = pairs[self.certain | np.isin(self.kinds, [kind.value for kind in copies])]
        chosen = chosen[self.correct[chosen] == self.correct[chosen + 1]]
        if not len(chosen):
            return rows
        follows = np.zeros(rows.height + 1, bool)
        follows[chosen + 1] = True
        members = np.flatnonzero(follows[:-1] | follows[1:])
        at = self.visits.places(members)
        answers = pl.DataFrame({"answer": np.cumsum(~follows[members]), "at": at})
        # Rows that repeat the same list leave it as it is.
        every = pl.col("kcs").explode(empty_as_null=False).unique(maintain_order=True)
        answers = (
            answers.with_columns(rows["kcs"][at], rows["order"][at])
            .group_by("answer")
            .agg(
                pl.col("at").min(),
                pl.col("order").min(),
                every,
                most=pl.col("kcs").list.len().min(),
            )
            .with_columns(
                pl.when(pl.col("kcs").list.len() > pl.col("most"))
                .then(pl.col("kcs").list.sort())
                .otherwise("kcs")
            )
        )
        source, kept = np.arange(rows.height), np.ones(rows.height, bool)
        first = answers["at"].to_numpy()
        kept[at], kept[first], source[first] = False, True, rows.height + np.arange(len(first))
        replaced = pl.concat([rows["kcs", "order"], answers["kcs", "order"]], rechunk=True)
        return rows.filter(pl.Series(kept)).with_columns(replaced[source[kept]])


def _agreement(table: Ints) -> PairCounts:
    """From counts by whether there is an earlier row, and by the three rows' outcomes."""
    triples = table[1]
    return PairCounts(
        pairs=int(table.sum()),
        disagreeing=int(table[..., 0, 1].sum() + table[..., 1, 0].sum()),
        slips=int(triples[:, 1, 0].sum()),
        expected_slips=int(triples[1, :, 0].sum()),
        recoveries=int(triples[:, 0, 1].sum()),
        expected_recoveries=int(triples[0, :, 1].sum()),
        one_or_other=int(triples[0, 1].sum() + triples[1, 0].sum()),
        triples=int(triples.sum()),
        wrong=int(triples[..., 0].sum()),
        right_earlier=int(triples[1].sum()),
    )


def item_columns(rows: pl.DataFrame) -> list[str]:
    return [name for name in (VIEW, "problem", "step") if name in rows]


def tag_hashes(kcs: pl.Series) -> pl.Series:
    """A number for each list of KCs. Polars hashes text five times faster than lists of it."""
    if kcs.dtype == pl.List and kcs.list.len().max() == 1:
        return kcs.explode(empty_as_null=True).hash()
    return kcs.hash()


def _repeats_kcs(visits: Visits, same_order: Bools) -> bool:
    keys = visits.listed(tag_hashes(visits.rows["kcs"])).to_numpy()
    return has_repeats(keys + np.cumsum(np.r_[False, ~same_order], dtype=np.uint64))


def _with_like_rows_together(visits: Visits, tied: Bools, same_order: Bools) -> Visits:
    """Among rows of one moment, put those of one item together, and so those of one order."""
    rows, item = visits.rows, item_columns(visits.rows)
    if not (tied.any() if item else same_order.any()):
        return visits
    if not item and not _repeats_kcs(visits, same_order):
        return visits
    follows = np.r_[False, tied, False]
    members = np.flatnonzero(follows[:-1] | follows[1:])
    places = visits.places(members)
    moment = np.cumsum(~follows[members]).astype(np.uint64)
    keys: dict[str, Ints] = {"moment": moment}
    if item:
        keys["item"] = hashed(rows.select(item)[places], item)
        if not has_repeats(keys["item"] + moment):
            return visits
    if same_order.any():
        keys["order"] = rows["order"].gather(places).to_numpy()
        keys["kcs"] = tag_hashes(rows["kcs"].gather(places)).to_numpy()
    moves = pl.DataFrame(keys).select(pl.arg_sort_by(list(keys), maintain_order=True))
    at = visits.places(np.arange(rows.height)).copy()
    at[members] = places[moves.to_series().to_numpy()]
    return Visits(rows, at, visits.linked)
