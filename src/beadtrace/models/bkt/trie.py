"""Each KC's answer sequences, and the prefix trie that computes a shared opening only once."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from beadtrace.compiled import kernel
from beadtrace.models.coding import Ints, offsets
from beadtrace.parallel import map_ranges, threads_for

LESSON = 2  # The symbol of a row with no answer, beside 0 for a wrong answer and 1 for a right one.


class KcSequences(NamedTuple):
    """Each student's coded answers on each KC, as one sequence each, sorted by KC."""

    symbols: Ints
    starts: Ints  # Sequence s is symbols[starts[s]:starts[s + 1]].
    runs: Ints  # The run, usually a student, that each sequence came from.
    kc_starts: Ints  # KC k has the sequences kc_starts[k]:kc_starts[k + 1].

    @property
    def first_tags(self) -> Ints:
        """Where each KC starts in `symbols`."""
        return self.starts[self.kc_starts]


class Tries(NamedTuple):
    """A prefix trie of each KC's answer sequences, as arrays of nodes in depth-first order.

    A root is node 0, and holds no answer.
    """

    starts: Ints  # The kth KC has the nodes starts[k]:starts[k + 1].
    symbols: Ints
    counts: Ints  # Sequences that pass through.
    parents: Ints
    slots: Ints  # A node's state may be kept here: no node reuses it until its children are done.
    ends: Ints  # The last node of each sequence.


def sequences_by_kc(
    symbols: Ints, kcs: Ints, kc_count: int, run_starts: Ints, jobs: int | None = 1
) -> KcSequences:
    """Regroup a log's coded answers into `KcSequences`: a sequence per KC and student, by KC.

    symbols, kcs: each answer's code and KC. run_starts: where each student's answers start.
    """
    threads = threads_for(len(kcs), jobs)
    cuts = np.searchsorted(run_starts[:-1], np.linspace(0, len(kcs) + 1, threads + 1).astype(int))
    shares = list(pairwise(cuts))

    # Each thread counts its own runs' tags and sequences, and then fills places of its own.
    def count(first: int, last: int) -> None:
        for thread in range(first, last):
            _count(kcs, run_starts, *shares[thread], np.full(kc_count, -1), *counts[thread])

    def fill(first: int, last: int) -> None:
        for thread in range(first, last):
            places = np.stack([next_tags[thread:-1:threads], next_sequences[thread:-1:threads]])
            _fill(symbols, kcs, run_starts, *shares[thread], np.full(kc_count, -1), places, grouped)

    counts = [np.zeros((2, kc_count), np.int64) for _ in range(threads)]
    map_ranges(count, run_starts[cuts], jobs)
    next_tags, next_sequences = (offsets(part.ravel()) for part in np.stack(counts, axis=2))
    grouped = KcSequences(
        np.empty_like(symbols),
        np.full(next_sequences[-1] + 1, len(symbols)),
        np.empty(next_sequences[-1], np.int32),
        next_sequences[::threads].copy(),
    )
    map_ranges(fill, run_starts[cuts], jobs)
    return grouped


def build_tries(sequences: KcSequences, first: int, last: int) -> Tries:
    """Return `Tries`: a prefix trie of answer sequences for each KC in range(first, last)."""
    kc_starts = sequences.kc_starts[first : last + 1]
    starts = sequences.starts[kc_starts[0] : kc_starts[-1] + 1]
    room, count = starts[-1] - starts[0] + last - first, len(starts) - 1
    symbols, nodes = np.empty(room, sequences.symbols.dtype), np.empty((3, room), np.int32)
    roots, ends = np.zeros(len(kc_starts), np.int64), np.empty(count, np.int32)
    work = np.arange(count), np.empty(count, np.int64), np.empty((count + 1, 4), np.int64)
    own = sequences._replace(starts=starts, kc_starts=kc_starts - kc_starts[0])
    _grow(own, *work, Tries(roots, symbols, nodes[0], nodes[1], nodes[2], ends))
    counts, parents, slots = nodes[:, : roots[-1]]
    return Tries(roots, symbols[: roots[-1]], counts, parents, slots, ends)


@kernel
def _count(
    kcs: Ints, run_starts: Ints, first: int, last: int, last_run: Ints, tags: Ints, sequences: Ints
) -> None:
    """Count each KC's attempts and students, among the students from `first` up to `last`."""
    for run in range(first, last):
        for tag in range(np.uint64(run_starts[run]), np.uint64(run_starts[run + 1])):
            kc = np.uint32(kcs[tag])  # Unsigned indices skip the test for a negative one.
            tags[kc] += 1
            sequences[kc] += last_run[kc] != run
            last_run[kc] = run


@kernel
def _fill(
    symbols: Ints,
    kcs: Ints,
    run_starts: Ints,
    first: int,
    last: int,
    last_run: Ints,
    places: Ints,
    grouped: KcSequences,
) -> None:
    """Copy the coded answers of the students from `first` up to `last` into `grouped`, by KC.

    It also records where each sequence starts, and its student. `places` holds each KC's next free
    position and next sequence number.
    """
    for run in range(first, last):
        for tag in range(np.uint64(run_starts[run]), np.uint64(run_starts[run + 1])):
            kc = np.uint32(kcs[tag])
            position = places[0, kc]
            if last_run[kc] != run:
                last_run[kc] = run
                grouped.starts[places[1, kc]] = position
                grouped.runs[places[1, kc]] = run
                places[1, kc] += 1
            grouped.symbols[np.uint64(position)] = symbols[tag]
            places[0, kc] = position + 1


@kernel
def _grow(sequences: KcSequences, members: Ints, keys: Ints, pending: Ints, tries: Tries) -> None:
    """Fill `tries` with a prefix trie of each KC's answer sequences, by a multikey quicksort.

    Sequences that begin alike share nodes. No symbol may be negative. `members` holds the
    sequences' numbers, which are sorted in place; `keys` and `pending` are working space.
    """
    flat, starts, _, kc_starts = sequences
    roots, symbols, counts, parents, slots, ends = tries
    kc = root = size = height = 0
    while height or kc < len(kc_starts) - 1:
        if not height:
            low, high, root = kc_starts[kc], kc_starts[kc + 1], size
            symbols[root], counts[root], parents[root], slots[root] = 0, high - low, 0, 0
            pending[0, 0], pending[0, 1], pending[0, 2], pending[0, 3] = low, high, 0, 0
            kc, size, height = kc + 1, size + 1, 1
        height -= 1
        low, high = pending[height, 0], pending[height, 1]
        depth, parent = pending[height, 2], pending[height, 3]
        while high - low > 1:
            least = most = -1
            kept = low
            for index in range(np.uint64(low), np.uint64(high)):
                member = members[index]
                position = starts[np.uint64(member)] + depth
                if position == starts[np.uint64(member + 1)]:
                    ends[member] = parent
                    continue
                key = int(flat[np.uint64(position)])
                members[np.uint64(kept)], keys[np.uint64(kept)] = member, key
                least = key if kept == low else min(least, key)
                most = max(most, key)
                kept += 1
            high = kept
            if least < most:
                middle, split = (least + most) // 2, np.uint64(low)
                for index in range(np.uint64(low), np.uint64(high)):
                    member, goes_left = members[index], keys[index] <= middle
                    members[index] = members[split]
                    members[split] = member
                    split += np.uint64(goes_left)
                pending[height, 0], pending[height, 1] = split, high
                pending[height, 2], pending[height, 3] = depth, parent
                height += 1
                high = np.int64(split)
            elif high > low:
                symbols[size], counts[size] = least, high - low
                parents[size], slots[size] = parent, height
                parent, size, depth = size - root, size + 1, depth + 1
        if high > low:
            member = members[low]
            for position in range(starts[member] + depth, starts[member + 1]):
                symbols[size], counts[size] = flat[position], 1
                parents[size], slots[size] = parent, height
                parent, size = size - root, size + 1
            ends[member] = parent
        roots[kc] = size
