"""What the network reads: each attempt's symbols, and summaries of the attempts before it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from beadtrace.models.histories import Bools, Floats, Histories, Ints, offsets
from beadtrace.models.traces import ranges, tags_on_every_attempt, traces
from beadtrace.models.vocabulary import lookup

UNSEEN_KC, NO_KC, OTHER_ITEM, FIRST_KC = range(4)
FEWEST_ITEM_ATTEMPTS = 10
MOST_ITEMS = 5000

KC_DECAYS = (0.0, 0.5, 0.8, 1.0)
ITEM_DECAYS = (0.0, 1.0)
OVERALL_DECAYS = (0.95, 1.0)
LEAD_RATES = (-1.0, -0.35)
STAGES = 40  # Opportunities on a KC that are told apart.


@dataclass(frozen=True)
class Vocabulary:
    """The KCs and items that have weights of their own."""

    kcs: pl.DataFrame
    items: pl.DataFrame | None

    @classmethod
    def of(cls, histories: Histories, items: bool) -> Self:
        if not items or not {"problem", "step"} & set(histories.columns):
            return cls(histories.kcs.names, None)
        counts = np.bincount(histories.items.ids)
        commonest = np.argsort(-counts, kind="stable")[:MOST_ITEMS]
        kept = np.sort(commonest[counts[commonest] >= FEWEST_ITEM_ATTEMPTS])
        return cls(histories.kcs.names, histories.items.names[kept])

    def __len__(self) -> int:
        return FIRST_KC + self.kcs.height + (0 if self.items is None else self.items.height)

    @property
    def summaries(self) -> int:
        item_decays = () if self.items is None else ITEM_DECAYS
        return 2 * len(KC_DECAYS + OVERALL_DECAYS + item_decays) + len(LEAD_RATES)

    @property
    def stages(self) -> int:
        return (FIRST_KC + self.kcs.height) * STAGES


class Sequences(NamedTuple):
    """Sequences end to end. Attempt t has the KC symbols kcs[kc_starts[t]:kc_starts[t + 1]]."""

    starts: Ints
    rows: Ints  # Each attempt's place in the histories.
    correct: Bools
    kc_starts: Ints
    kcs: Ints
    items: Ints | None
    summaries: Floats  # (attempts, summaries)
    stages: Ints  # Beside `kcs`: one number for each KC and count of earlier attempts at it.


class Encoder:
    """Encodes a few sequences at a time, so that cost follows what is used, not the log."""

    def __init__(self, histories: Histories, vocabulary: Vocabulary, summaries: bool) -> None:
        self.histories, self.summaries = histories, summaries
        self.lengths = np.diff(histories.sequence_starts)
        self.tag_starts, self.tags = tags_on_every_attempt(histories)
        known = lookup(histories.kcs.names, vocabulary.kcs)
        self.kc_symbols = np.append(np.where(known < 0, UNSEEN_KC, FIRST_KC + known), NO_KC)
        self.item_symbols = None
        if vocabulary.items is not None:
            known = lookup(histories.items.names, vocabulary.items)
            first_item = FIRST_KC + vocabulary.kcs.height
            self.item_symbols = np.where(known < 0, OTHER_ITEM, first_item + known).astype(np.int64)

    def fallback(self) -> Bools:
        """Attempts with a KC or an item that has no weights of its own."""
        unseen = np.logical_or.reduceat(
            self.kc_symbols[self.tags] == UNSEEN_KC, self.tag_starts[:-1]
        )
        if self.item_symbols is not None:
            unseen |= self.item_symbols[self.histories.items.ids] == OTHER_ITEM
        return unseen

    def take(self, chosen: Ints) -> Sequences:
        """Encode the sequences with these numbers."""
        starts = offsets(self.lengths[chosen])
        rows = ranges(self.histories.sequence_starts[chosen], self.lengths[chosen])
        correct = self.histories.correct[rows]
        first_tags = self.tag_starts[rows]
        tag_counts = self.tag_starts[rows + 1] - first_tags
        tag_starts = offsets(tag_counts)
        one_each = tag_starts[-1] == len(rows)
        tags = self.tags[first_tags if one_each else ranges(first_tags, tag_counts)]
        items = None if self.item_symbols is None else self.histories.items.ids[rows]

        kcs = self.kc_symbols[tags]
        summaries, stages = np.empty((len(rows), 0), np.float32), kcs[:0]
        if self.summaries:
            earlier = traces(tags, np.ones((len(tags), 1), np.float32), tag_starts[starts], (1.0,))
            stages = kcs * STAGES + np.minimum(earlier[:, 0], STAGES - 1).astype(np.int64)
            if one_each:
                by_kc = _kc_summaries(tags, correct, starts)
            else:
                by_tag = _kc_summaries(tags, correct.repeat(tag_counts), tag_starts[starts])
                by_kc = np.add.reduceat(by_tag, tag_starts[:-1])
                by_kc /= tag_counts[:, None]
            parts = [by_kc, _log_counts(np.zeros_like(rows), correct, starts, OVERALL_DECAYS)]
            if items is not None:
                parts.append(_log_counts(items, correct, starts, ITEM_DECAYS))
            summaries = np.concatenate(parts, axis=1)

        item_symbols = None if self.item_symbols is None else self.item_symbols[items]
        return Sequences(starts, rows, correct, tag_starts, kcs, item_symbols, summaries, stages)


def _log_counts(ids: Ints, correct: Bools, starts: Ints, decays: tuple[float, ...]) -> Floats:
    """Fading counts of earlier right and wrong answers with the same id, as log(1 + count)."""
    counts = traces(ids, np.stack([correct, ~correct], axis=1), starts, decays)
    counts += 1
    return np.log(counts, out=counts)


def _kc_summaries(kcs: Ints, correct: Bools, starts: Ints) -> Floats:
    # The best lead of right answers over wrong in any run up to now: evidence of having learned.
    lead = traces(kcs, np.where(correct, 1.0, -1.0)[:, None], starts, (1.0,), floor=0)
    doubt = np.exp(lead * np.array(LEAD_RATES, np.float32))
    return np.concatenate([_log_counts(kcs, correct, starts, KC_DECAYS), doubt], axis=1)
