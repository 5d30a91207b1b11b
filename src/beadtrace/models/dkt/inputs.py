"""What the network reads: each attempt's symbols, and summaries of the attempts before it.

A saved model's weights mean nothing under other inputs. So summaries are only ever added, under a
new format version of saved models, and a model reads the first so many that it was trained with.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from beadtrace.compiled import helper, kernel
from beadtrace.models.coding import lookup, ranges
from beadtrace.models.dkt.matrices import TILE, add_tile, aligned_zeros
from beadtrace.models.histories import Bools, Floats, Histories, Ints, item_columns, offsets
from beadtrace.models.simd import WIDTH, exp, larger, load, load_at, log, store, store_at

Name = tuple[str | None, ...]

UNSEEN_KC, NO_KC, OTHER_ITEM, FIRST_KC = range(4)
FEWEST_ITEM_ATTEMPTS = 10
MOST_ITEMS = 5000
STAGES = 40  # Opportunities on a KC that are told apart.

# The summaries' columns. Each count of right answers, then of wrong ones, fades by its own decay.
_KC_DECAYS, _OVERALL_DECAYS, _ITEM_DECAYS = (0.0, 0.5, 0.8, 1.0), (0.95, 1.0), (0.0, 1.0)
# The best lead of right answers over wrong in any run up to now is evidence of having learned.
_LEAD_RATES = (-1.0, -0.35)
_KC_COUNTS, _LEADS, _OVERALL_COUNTS = slice(0, 8), slice(8, 10), slice(10, 14)
_KC_RIGHTS, _KC_WRONGS = 3, 7  # The counts that never fade.
CONSTANT = 14  # Always 1, so that its weights are the biases.
_LESSONS = 15  # The lessons so far on the KC. Only a model whose training log had lessons reads it.
# A second vector has the item's counts, then the KC's last answers, each 1, -1 or else 0 for none.
# An LSTM is slow to find that an answer echoes the one a whole problem earlier.
_ITEM_COUNTS = slice(0, 4)
_LATEST = WIDTH + _ITEM_COUNTS.stop
SUMMARY_COLUMNS = np.r_[:CONSTANT, WIDTH : 2 * WIDTH, _LESSONS]
COUNT_SUMMARIES = CONSTANT + _ITEM_COUNTS.stop  # The first so many summaries are counts.
KC_WIDTH = _LATEST + WIDTH + 1  # Of a KC's row of counts, with room to shift its answers.


def _update_rule(columns: slice, decays: tuple[float, ...]) -> Floats:
    """Return the constants by which an answer updates DKT's fading counts of rights and wrongs.

    The three rows are what a wrong answer adds, what a right one adds, and each count's decay.
    """
    rule = np.zeros((3, WIDTH), np.float32)
    rule[:, columns] = np.repeat([0, 1], len(decays)), np.repeat([1, 0], len(decays)), decays * 2
    return rule


_KC_RULE = _update_rule(_KC_COUNTS, _KC_DECAYS)
_KC_RULE[:, _LEADS], _KC_RULE[2, _LESSONS] = [[-1], [1], [1]], 1
_OVERALL_RULE = _update_rule(_OVERALL_COUNTS, _OVERALL_DECAYS)
_ITEM_RULE = _update_rule(_ITEM_COUNTS, _ITEM_DECAYS)
# Rows: which columns are log(1 + x), which are exp(rate * x), and the rates.
_SCALES = np.zeros((3, WIDTH), np.float32)
_SCALES[0, _KC_COUNTS] = _SCALES[0, _OVERALL_COUNTS] = _SCALES[1, _LEADS] = _SCALES[1, CONSTANT] = 1
_SCALES[2, _LEADS], _SCALES[0, _LESSONS] = _LEAD_RATES, 1


@dataclass(frozen=True)
class Vocabulary:
    """The KCs and items for which DKT learns embeddings. Each has a number, called its symbol."""

    kcs: pl.DataFrame
    items: pl.DataFrame | None

    @classmethod
    def of(cls, histories: Histories, items: bool) -> Self:
        """Return the vocabulary of every KC in the log and, with `items`, its commonest items.

        Those are at most 5,000 items, each with at least 10 attempts.
        """
        if not items or not item_columns(histories.columns):
            return cls(histories.tags.names, None)
        counts = np.bincount(histories.items.ids)
        commonest = np.argsort(-counts, kind="stable")[:MOST_ITEMS]
        kept = np.sort(commonest[counts[commonest] >= FEWEST_ITEM_ATTEMPTS])
        return cls(histories.tags.names, histories.items.names[kept])

    def __len__(self) -> int:
        return self.first_item + (0 if self.items is None else self.items.height)

    @property
    def first_item(self) -> int:
        """The number of the first item's embedding. Items are numbered after all the KCs."""
        return FIRST_KC + self.kcs.height

    @cached_property
    def symbols(self) -> tuple[dict[Name, int], dict[Name, int]]:
        """Two dictionaries, for KCs and for items, from each name to its embedding's number."""
        items = [] if self.items is None else self.items.rows()
        return (
            {name: symbol for symbol, name in enumerate(self.kcs.rows(), FIRST_KC)},
            {name: symbol for symbol, name in enumerate(items, self.first_item)},
        )

    @property
    def stages(self) -> int:
        """The number of DKT's biases for practice: one for each KC and count of attempts on it."""
        return self.first_item * STAGES


class Attempts(NamedTuple):
    """Some students' scores, KCs and items in flat arrays, ready to be encoded for DKT."""

    starts: Ints  # Any attempts before the first start are encoded, but change no counts.
    scores: Floats  # NaN for a lesson.
    kc_starts: Ints  # Attempt t has the KCs kcs[kc_starts[t]:kc_starts[t + 1]], at least one.
    kcs: Ints
    items: Ints  # Empty where the model reads none.
    kc_symbols: Ints
    item_symbols: Ints


class RunningCounts(NamedTuple):
    """A student's running counts: a row for each KC, for each item, and for all attempts."""

    kcs: Floats
    items: Floats
    overall: Floats

    @classmethod
    def blank(cls, attempts: Attempts) -> Self:
        """Return the counts of a new student."""
        kcs, items = len(attempts.kc_symbols), len(attempts.item_symbols)
        shapes = (kcs, KC_WIDTH), (items, WIDTH), (1, WIDTH)
        return cls(*(np.zeros(shape, np.float32) for shape in shapes))


class EncodedAttempts(NamedTuple):
    """Attempts as DKT's network reads them: outcomes, embedding numbers and summaries of the past.

    Attempt t's input is the sum of the embedding of symbols[j] times shares[j], for j from
    bounds[t] up to bounds[t + 1].
    """

    starts: Ints
    correct: Bools
    answered: Floats  # 0 for a lesson, which has no outcome to read or predict, and otherwise 1.
    bounds: Ints
    symbols: Ints
    shares: Floats  # An attempt's KCs share 1, and its item has 1.
    stages: Ints  # One number for each KC and count of earlier attempts at it; -1 for an item.
    summaries: Floats  # (attempts, a whole number of vectors)


class Encoder:
    """Turns a log into DKT's inputs a few students at a time, so that unused ones cost nothing."""

    def __init__(self, histories: Histories, vocabulary: Vocabulary) -> None:
        self.histories = histories
        self.lengths = np.diff(histories.sequence_starts)
        self.tag_starts, self.tags = histories.tags_on_every_attempt()
        known = lookup(histories.tags.names, vocabulary.kcs)
        self.kc_symbols = np.append(np.where(known < 0, UNSEEN_KC, FIRST_KC + known), NO_KC)
        self.item_symbols = self.kc_symbols[:0]
        if vocabulary.items is not None:
            self.items, names = histories.items_by(vocabulary.items.columns)
            known = lookup(names, vocabulary.items).astype(np.int64)
            self.item_symbols = np.where(known < 0, OTHER_ITEM, vocabulary.first_item + known)

    def fallback(self) -> Bools:
        """Mark the attempts with a KC or an item that has no weights of its own."""
        is_new_kc = self.kc_symbols[self.tags] == UNSEEN_KC
        unseen = np.logical_or.reduceat(is_new_kc, self.tag_starts[:-1])
        if len(self.item_symbols):
            unseen |= self.item_symbols[self.items] == OTHER_ITEM
        return unseen

    def take(self, chosen: Ints, whitening: Floats) -> EncodedAttempts:
        """Return `EncodedAttempts` for the sequences (usually students) numbered in `chosen`.

        whitening: the matrix that centres and decorrelates the summaries of earlier answers.
        """
        rows = tags = ranges(self.histories.sequence_starts[chosen], self.lengths[chosen])
        kc_starts: Ints = np.arange(len(rows) + 1)
        if len(self.tags) > len(self.histories):
            kc_starts = offsets(self.tag_starts[rows + 1] - self.tag_starts[rows])
            tags = ranges(self.tag_starts[rows], np.diff(kc_starts))
        # Where answers are only right or wrong, scores for the whole log would waste memory.
        scores = self.histories.correct if self.histories.is_binary else self.histories.scores
        attempts = Attempts(
            offsets(self.lengths[chosen]),
            scores[rows].astype(np.float32),
            kc_starts,
            self.tags.take(tags),
            self.items.take(rows) if len(self.item_symbols) else self.tags[:0].copy(),
            self.kc_symbols,
            self.item_symbols,
        )
        return encode(attempts, RunningCounts.blank(attempts), whitening)


def encode(attempts: Attempts, counts: RunningCounts, whitening: Floats) -> EncodedAttempts:
    """Turn attempts into `EncodedAttempts`: embedding numbers and summaries of earlier answers.

    counts: the running counts from which the first student goes on. They are changed in place, and
    end as the last student's.
    """
    rows, symbols = len(attempts.scores), len(attempts.kcs) + len(attempts.items)
    sequences = EncodedAttempts(
        attempts.starts,
        attempts.scores == 1,
        (attempts.scores >= 0).astype(np.float32),
        np.zeros(rows + 1, np.int64),
        np.empty(symbols, np.int32),
        np.empty(symbols, np.float32),
        np.empty(symbols, np.int32),
        aligned_zeros(rows + TILE, len(whitening))[:rows],  # The last tile may reach past the end.
    )
    _encode(attempts, counts, whitening, aligned_zeros(TILE, 2 * WIDTH), sequences)
    return sequences


@helper
def _updated(counts: Any, rule: Floats, score: float) -> Any:
    """Return a student's running counts after one more answer: decayed, with its score added."""
    return counts * load(rule, 2) + (load(rule, 0) * (1 - score) + load(rule, 1) * score)


@kernel
def _encode(
    attempts: Attempts, counts: RunningCounts, whitening: Floats, raw: Floats, out: EncodedAttempts
) -> None:
    """Fill `out` with each attempt's embedding numbers and its summaries of earlier answers.

    The summaries come from the running `counts`, times `whitening`. Each answer is added to the
    counts only after its own summaries have been taken from them.
    """
    starts, scores, kc_starts, kcs, items, kc_symbols, item_symbols = attempts
    by_kc, by_item, overall = counts
    _, _, _, bounds, symbols, shares, stages, summaries = out
    written = 0
    for sequence in range(len(starts) - 1):
        if sequence:
            store_at(overall, 0, 0, 0)
            for tag in range(kc_starts[starts[sequence - 1]], kc_starts[starts[sequence]]):
                store_at(by_kc, kcs[tag], 0, 0)
                store_at(by_kc, kcs[tag], WIDTH, 0)
            for t in range(starts[sequence - 1], min(starts[sequence], len(items))):
                store_at(by_item, items[t], 0, 0)
        for t in range(starts[sequence] if sequence else 0, starts[sequence + 1]):
            score, share = scores[t], 1 / (kc_starts[t + 1] - kc_starts[t])
            everywhere, is_answer = load(overall, 0), score >= 0 and t >= starts[0]
            if is_answer:
                store(overall, 0, _updated(everywhere, _OVERALL_RULE, score))
            n = t % TILE
            store_at(raw, n, 0, 0)
            store_at(raw, n, WIDTH, 0)
            for tag in range(kc_starts[t], kc_starts[t + 1]):
                kc = kcs[tag]
                earlier = abs(int(by_kc[kc, _KC_RIGHTS] + by_kc[kc, _KC_WRONGS] + 0.5))
                symbols[written], shares[written] = kc_symbols[kc], share
                stages[written] = kc_symbols[kc] * STAGES + min(earlier, STAGES - 1)
                written += 1
                store_at(raw, n, WIDTH, load_at(raw, n, WIDTH) + load_at(by_kc, kc, WIDTH) * share)
                held = load_at(by_kc, kc, 0)
                if is_answer:
                    store_at(by_kc, kc, _LATEST + 1, load_at(by_kc, kc, _LATEST))
                    by_kc[kc, _LATEST] = 2 * score - 1
                    store_at(by_kc, kc, 0, larger(_updated(held, _KC_RULE, score), 0))
                else:
                    by_kc[kc, _LESSONS] += 1
                held += everywhere
                scaled = log(held + 1) * load(_SCALES, 0)
                scaled += exp(held * load(_SCALES, 2)) * load(_SCALES, 1)
                store_at(raw, n, 0, load_at(raw, n, 0) + scaled * share)
            if len(items):
                symbols[written], shares[written], stages[written] = item_symbols[items[t]], 1, -1
                written += 1
                held = load(by_item, items[t])
                if is_answer:
                    store(by_item, items[t], _updated(held, _ITEM_RULE, score))
                store_at(raw, n, WIDTH, load_at(raw, n, WIDTH) + log(held + 1))
            bounds[t + 1] = written
            # Summaries are whitened four attempts at a time, which keeps the processor busy.
            if n == TILE - 1 or t == len(scores) - 1:
                add_tile(summaries[t - n :], raw, whitening, 0)
