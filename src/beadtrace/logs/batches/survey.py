"""Settling a log a batch at a time, and a chunk at a time where rows need nothing of each other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import call
from typing import Generic, TypeVar

import polars as pl

from beadtrace.files import StrPath
from beadtrace.logs.batches.in_place import in_place
from beadtrace.logs.batches.parts import Batch, Chunk
from beadtrace.logs.batches.spilling import spilled
from beadtrace.logs.events import SOURCE, Remarks
from beadtrace.logs.pipeline import Reading
from beadtrace.logs.settling import Meaning, Settled, Ties, repeated, settle, tie_keys
from beadtrace.logs.summary import Summary, Tally
from beadtrace.logs.tabular.flow import ahead

Item = TypeVar("Item")


def survey(
    reading: Reading,
    scratch: StrPath,
    work: Callable[[Iterator[Chunk]], Item],
    may_stay_in_place: bool = True,
) -> tuple[Summary, list[Item]]:
    """Call `work` on the attempts of each batch. It may be called again, to replace a result."""
    batches = (may_stay_in_place and in_place(reading)) or spilled(reading, scratch)
    visitor = _Visitor(reading, work, hopeful=reading.rule.can_tie and not reading.rule.actions)
    visits: list[_Visit[Item]] = []
    # Streamed batches are light enough to take several at once.
    for batch, streamed in zip(batches, ahead(visitor.streamed, batches), strict=True):
        visits.append(streamed or visitor.whole(batch))
        reading.progress("Checking workspaces", len(visits), len(batches))
    ties = sum((visit.tally.ties for visit in visits), Ties())
    for index, visit in enumerate(visits):
        if not visit.tally.ties.settle_alike(ties):
            visits[index] = visitor.whole(batches[index], ties.meaning)
    reading.remarks += [remarks for visit in visits for remarks in visit.remarks]
    return reading.summary([visit.tally for visit in visits]), [visit.item for visit in visits]


class _UnsettledError(Exception):
    """A row depends on others, so its batch must be seen whole."""


@dataclass
class _Visit(Generic[Item]):
    item: Item
    tally: Tally
    remarks: list[Remarks]


@dataclass
class _Visitor(Generic[Item]):
    reading: Reading
    work: Callable[[Iterator[Chunk]], Item]
    hopeful: bool  # No batch so far has needed settling.

    def streamed(self, batch: Batch) -> _Visit[Item] | None:
        try:
            return self._streamed(batch) if self.hopeful else None
        except _UnsettledError:
            self.hopeful = False
            return None

    def whole(self, batch: Batch, meaning: Meaning | None = None) -> _Visit[Item]:
        chunks = list(ahead(call, batch))
        remarks = [chunk.remarks for chunk in chunks if chunk.remarks]
        events = self.reading.joined([chunk.rows for chunk in chunks])
        settled = settle(events, self.reading.rule, meaning)
        if settled.attempts is not events:
            chunks = [Chunk(settled.attempts)]
        del events
        return _Visit(self.work(iter(chunks)), Tally.of(settled), remarks)

    def _streamed(self, batch: Batch) -> _Visit[Item]:
        tallies, remarks = list[Tally](), list[Remarks]()

        def chunks() -> Iterator[Chunk]:
            keys = []
            for chunk in map(call, batch):
                # Ties reveal overlapping files, except where the order counts within each KC.
                may_overlap = SOURCE in chunk.rows and "ordered_by_kc" in chunk.rows
                if may_overlap or chunk.rows["order"].has_nulls():
                    raise _UnsettledError
                tallies.append(Tally.of(Settled(chunk.rows)))
                remarks.extend([chunk.remarks] if chunk.remarks else [])
                keys.append(tie_keys(chunk.rows, self.reading.rule))
                yield chunk
            if not repeated(pl.concat(keys)).is_empty():
                raise _UnsettledError

        stream = chunks()
        item = self.work(stream)
        for _ in stream:  # Whatever `work` had no use for still counts.
            pass
        return _Visit(item, Tally.total(tallies), remarks)
