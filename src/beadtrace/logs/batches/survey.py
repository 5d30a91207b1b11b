"""Resolving a log a batch at a time, and a chunk at a time where no row depends on another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import call
from typing import Generic, TypeVar

import polars as pl

from beadtrace.files import StrPath
from beadtrace.logs.attempts import Evidence, LogVerdict, Resolved, resolve
from beadtrace.logs.batches.in_place import in_place
from beadtrace.logs.batches.parts import Batch, Chunk
from beadtrace.logs.batches.spilling import spilled
from beadtrace.logs.copies import CopyEvidence
from beadtrace.logs.doubts import refuse_doubts
from beadtrace.logs.events import Remarks
from beadtrace.logs.order import VISIT, OrderSource, Visits, clock_direction, hashed
from beadtrace.logs.pipeline import Reading
from beadtrace.logs.summary import Summary, Tally
from beadtrace.logs.tabular.prefetch import prefetched

Item = TypeVar("Item")

_MOST_ROUNDS = 3  # The verdict on files can change that on order, and that the one on copies.


def survey(
    reading: Reading,
    scratch: StrPath,
    work: Callable[[Iterator[Chunk]], Item],
    may_stay_in_place: bool = True,
) -> tuple[Summary, list[Item]]:
    """Call `work` on the attempts of each batch. It may be called again, to replace a result."""
    batches = (may_stay_in_place and in_place(reading)) or spilled(reading, scratch)
    rule = reading.rule
    is_plain = rule.source is not OrderSource.FILE and not (
        rule.actions or rule.where or rule.copies
    )
    visitor = _Visitor(reading, work, hopeful=is_plain and "time" in reading.empty)
    done: list[_Done[Item]] = []
    # Small and streamed batches are light enough to take several at once.
    for batch, light in zip(batches, prefetched(visitor.light, batches), strict=True):
        done.append(light or visitor.whole(batch))
        reading.progress("Checking workspaces", len(done), len(batches))
    for _ in range(_MOST_ROUNDS):
        evidence = sum((one.tally.evidence for one in done), Evidence())
        verdict = evidence.verdict(rule)
        for index, one in enumerate(done):
            own = one.tally.evidence
            if own.relevant(one.verdict or own.verdict(rule)) != own.relevant(verdict):
                done[index] = visitor.whole(batches[index], verdict)
    refuse_doubts(sum((one.tally.evidence for one in done), Evidence()), rule, reading.log.name)
    reading.remarks += [remarks for one in done for remarks in one.remarks]
    return reading.summary([one.tally for one in done]), [one.item for one in done]


class _DependentRowsError(Exception):
    """A row depends on others, so its batch must be seen whole."""


@dataclass
class _Done(Generic[Item]):
    item: Item
    tally: Tally
    remarks: list[Remarks]
    verdict: LogVerdict | None = None  # None where the batch went by its own evidence.


@dataclass
class _Visitor(Generic[Item]):
    reading: Reading
    work: Callable[[Iterator[Chunk]], Item]
    hopeful: bool  # No batch so far has had to be seen whole.

    def light(self, batch: Batch) -> _Done[Item] | None:
        if len(batch) <= 2:
            return self.whole(batch)
        try:
            return self._streamed(batch) if self.hopeful else None
        except _DependentRowsError:
            self.hopeful = False
            return None

    def whole(self, batch: Batch, verdict: LogVerdict | None = None) -> _Done[Item]:
        chunks = list(map(call, batch))
        remarks = [chunk.remarks for chunk in chunks if chunk.remarks]
        events = self.reading.joined([chunk.rows for chunk in chunks])
        found = resolve(events, self.reading.rule, verdict)
        if found.attempts is not events:
            chunks = [Chunk(found.attempts)]
        del events
        return _Done(self.work(iter(chunks)), Tally.of(found), remarks, verdict)

    def _streamed(self, batch: Batch) -> _Done[Item]:
        """Holds only the numbers that show whether each of a student's rows has its own time."""
        tallies, remarks, keys = list[Tally](), list[Remarks](), list[pl.DataFrame]()

        def chunks() -> Iterator[Chunk]:
            for chunk in map(call, batch):
                rows = chunk.rows
                if "ordered_by_kc" in rows or rows["order"].has_nulls() or rows["time"].has_nulls():
                    raise _DependentRowsError
                tallies.append(Tally.of(Resolved(rows)))
                remarks.extend([chunk.remarks] if chunk.remarks else [])
                keys.append(rows.select("order", "time", visit=hashed(rows, VISIT)))
                yield chunk

        stream = chunks()
        item = self.work(stream)
        for _ in stream:  # Whatever `work` had no use for still counts.
            pass
        every = pl.concat(keys, rechunk=True)
        visits = Visits.in_order(every, every["visit"].to_numpy())
        clock = clock_direction(visits, self.reading.rule.source)
        if clock.stays or visits.direction("order").stays:
            raise _DependentRowsError
        tally = Tally.total(tallies)
        evidence = Evidence(clock=clock, copies=CopyEvidence(rows=tally.attempts))
        return _Done(item, replace(tally, evidence=evidence), remarks, LogVerdict())
