"""One student's state under a model: its interface, its packing, and the mastery that it shows.

A state's numbers for each KC and item are `Records`, which pack into JSON of bounded size.
"""

import math
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any, ClassVar, Self
from zlib import crc32

import numpy as np
import polars as pl

from beadtrace.models.attempt import Attempt
from beadtrace.models.coding import offsets
from beadtrace.models.histories import Histories

Records = dict[int, bytes]
"""A row of numbers for each 64-bit key, from the least recently used to the most."""

_MOST_BYTES = 66_000  # Of all of a state's records. As text they take a third more.
_MOST_ROWS = 4000  # No more than this could fit.
_MOST_SHARE = 0.75  # Of the bytes that are left, for a table that later ones must share them with.

_KEY = ["student", "workspace", "kc"]
_SCHEMA = pl.Schema(
    dict.fromkeys(_KEY, str)
    | {"attempts": int, "p_correct": float, "p_known": float, "mastered": bool}
)


class Memory(ABC):
    """One student's state under a model, through which `Tracer` predicts and updates."""

    has_mastery: ClassVar[bool] = False  # Whether the model gives `p_known`.

    @abstractmethod
    def p_correct(self, attempts: Sequence[Attempt]) -> Sequence[float]:
        """Return each attempt's chance of a right answer if it came next, and change nothing."""

    @abstractmethod
    def falls_back(self, attempt: Attempt) -> bool:
        """Return whether the attempt has a KC or item that the model was not trained on."""

    @abstractmethod
    def update(self, attempt: Attempt, score: float) -> None:
        """Update the student's state with one attempt. `score` is from 0 to 1, or NaN for a lesson.

        If the attempt is refused as bad input, the state has not changed.
        """

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Return this student's state as fresh JSON data, to which `Tracer` adds its own keys."""

    @abstractmethod
    def restore(self, state: Mapping[str, Any]) -> None:
        """Load what `state` returned, in this release or an earlier one.

        A bad state raises LookupError, TypeError or ValueError.
        """

    def p_known(self, attempt: Attempt) -> dict[str, float]:
        """Return a dict of P(known) for each of the attempt's KCs. It is empty except under BKT."""
        return {}

    def has_kcs(self, attempt: Attempt) -> bool:
        """Return whether the model was trained on all of the attempt's KCs.

        A model without mastery always returns False.
        """
        return False

    def shows_mastery(self, attempt: Attempt) -> bool:
        """Return whether the student's recent answers on the attempt's KCs allow mastery.

        A model without mastery always returns False.
        """
        return False

    def replay(self, attempts: pl.DataFrame) -> Self:
        """Update this state with each row of an attempts table in turn, and return it."""
        for row in attempts.iter_rows(named=True):
            kcs = tuple(dict.fromkeys(filter(None, row["kcs"])))
            score = math.nan if row["correct"] is None else row.get("score", float(row["correct"]))
            self.update(Attempt(row["workspace"], kcs, row), score)
        return self


def keep(records: Records, key: int, row: bytes) -> None:
    """Store a row under a key, and mark it as the most recently used."""
    records.pop(key, None)
    records[key] = row


def pack(tables: Mapping[str, Records]) -> dict[str, list[str]]:
    """Encode a student's tables of numbers as text for JSON, within a limit on the total size.

    Returns a dict with, for each table, a list of four base64 strings and their checksum.

    The least recently used rows that do not fit are left out. Earlier tables have the first claim
    on the space. Most bytes of these numbers are zero, so only the others are written, beside a bit
    for each byte. That is many times quicker than zlib.
    """
    rows, costs = {}, {}
    for name, records in tables.items():
        newest = list(islice(reversed(records.values()), _MOST_ROWS))
        lengths = np.fromiter(map(len, newest), "<u2", len(newest))
        flat, ends = np.frombuffer(b"".join(newest), np.uint8), offsets(lengths)
        written = np.add.reduceat(flat != 0, ends[:-1], dtype=np.int32)
        rows[name], costs[name] = (lengths, flat, ends), np.cumsum(written + lengths / 8 + 10)
    packed, room = {}, float(_MOST_BYTES)
    for name, (lengths, flat, ends) in rows.items():
        cost = costs.pop(name)
        later = sum(each.max(initial=0) for each in costs.values())
        count = int(np.searchsorted(cost, max(room - later, _MOST_SHARE * room)))
        room -= cost[:count].max(initial=0)
        keys, flat = np.fromiter(reversed(tables[name]), "<u8", count), flat[: ends[count]]
        parts = keys, lengths[:count], np.packbits(flat != 0), flat[np.flatnonzero(flat != 0)]
        texts = [b64encode(part.tobytes()).decode() for part in parts]
        packed[name] = [*texts, _checksum(texts)]
    return packed


def unpack(packed: Sequence[str]) -> Records:
    """Decode one table that `pack` encoded, as a dict from each key to its row's bytes.

    It raises ValueError if the checksum is wrong.
    """
    if _checksum(packed[:-1]) != packed[-1]:
        raise ValueError("it is damaged")
    kinds = "<u8", "<u2", "u1", "u1"
    keys, lengths, bits, written = map(np.frombuffer, map(b64decode, packed), kinds)
    flat = np.unpackbits(bits)
    flat[np.flatnonzero(flat.view(np.bool_))] = written
    whole = flat.tobytes()
    rows = [whole[first:end] for first, end in pairwise(offsets(lengths).tolist())]
    return dict(zip(keys[::-1].tolist(), reversed(rows), strict=True))


def _checksum(texts: Sequence[str]) -> str:
    return f"{crc32(' '.join(texts).encode()):08x}"


def mastery_table(
    histories: Histories,
    memories: Iterable[Memory],
    new: Callable[[], Memory],
    full_marks: Callable[[float, Attempt], float],
    columns: dict[str, Any],
    students: Sequence[str] | None,
    kcs: Sequence[tuple[str, str]] | None,
) -> pl.DataFrame:
    """Build the table of each student's attempts, chance of success and P(known) on each KC.

    memories: one for each sequence of `histories`. new: gives the memory of a new student.
    full_marks: turns a memory's expected score into the chance of a right answer.
    columns: those of the imagined next attempt. The result's `mastered` says only whether the
    student's answers allow mastery; the caller holds `p_known` to its threshold.

    students, kcs: if either is given, the table has just those students and (workspace, KC) pairs,
    whether practised or not. The one that is None stands for all of the log's.
    """
    names = histories.kcs.names.rows()
    wanted = None if students is None and kcs is None else names if kcs is None else kcs

    def rows(student: str, memory: Memory, counts: dict[tuple[str, str], int]) -> Iterator[Any]:
        attempts = [Attempt(workspace, (kc,), columns) for workspace, kc in counts]
        chances = memory.p_correct(attempts) if attempts else []
        for (key, count), attempt, chance in zip(counts.items(), attempts, chances, strict=True):
            known = memory.p_known(attempt).get(key[1]), memory.shows_mastery(attempt)
            yield student, *key, count, full_marks(chance, attempt), *known

    found: list[Any] = []
    unpractised = dict.fromkeys(wanted or (), 0)
    ids, bounds = histories.kcs.ids, histories.first_tags(histories.sequence_starts)
    answered = histories.per_tag(histories.answered)
    owners = histories.column("student").gather(histories.sequence_starts[:-1])
    for student, memory, first, last in zip(owners, memories, bounds[:-1], bounds[1:], strict=True):
        practised, places = np.unique(ids[first:last], return_inverse=True)
        counts = np.bincount(places[answered[first:last]], minlength=len(practised))
        own = dict(zip([names[kc] for kc in practised], counts.tolist(), strict=True))
        # Where a log has no order across KCs, one sequence tells nothing of another KC.
        found += rows(student, memory, own if histories.ordered_by_kc else unpractised | own)
    table = pl.DataFrame(found, _SCHEMA, orient="row").unique(_KEY, keep="last")
    if wanted is not None:
        fresh = pl.DataFrame(list(rows("", new(), unpractised)), _SCHEMA, orient="row")
        listed = pl.Series("student", owners if students is None else students, pl.String)
        grid = listed.unique().to_frame().join(fresh.drop("student"), how="cross")
        table = grid.update(table, on=_KEY)
    return table.sort(_KEY)
