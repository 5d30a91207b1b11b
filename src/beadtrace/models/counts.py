"""Running counts of what a student did before each attempt."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beadtrace.compiled import kernel
from beadtrace.models.histories import Bools, Histories, Ints


class Counts(NamedTuple):
    """Earlier events only: a student's first attempt has 0 of both."""

    attempts: Ints
    wins: Ints


def kc_counts(histories: Histories) -> Counts:
    """Counts on the same KC, one for each tag in `histories.kcs.ids`."""
    tags = histories.kcs
    correct = np.repeat(histories.correct, np.diff(tags.starts))
    return running_counts(tags.ids, correct, tags.starts[histories.sequence_starts])


def recent_counts(
    ids: Ints, correct: Bools, starts: Ints, times: Ints, windows: Sequence[int]
) -> list[Counts]:
    """`running_counts` of the events less than each window ago. Times never fall within a run."""
    runs = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    groups = runs * (int(ids.max(initial=0)) + 1) + ids
    order, counts = (
        np.argsort(groups, kind="stable"),
        np.empty((len(windows), 2, len(ids)), np.int32),
    )
    for window, into in zip(windows, counts, strict=True):
        _count_recent(order, groups[order], correct[order], times[order], window, into)
    return [Counts(*each) for each in counts]


def running_counts(ids: Ints, correct: Bools, starts: Ints) -> Counts:
    """Count earlier events with the same id, afresh in each run starts[i]:starts[i + 1].

    ids: (n_events,) from 0. correct: (n_events,). starts: (n_runs + 1,).
    """
    counts = np.empty((2, len(ids)), np.int32)
    _count(
        np.require(ids, np.int32, ["C", "W"]),
        np.require(correct, np.bool_, ["C", "W"]),
        np.require(starts, np.int64, ["C", "W"]),
        np.zeros((2, int(ids.max(initial=0)) + 1), np.int32),
        counts,
    )
    return Counts(*counts)


@kernel
def _count(ids: Ints, correct: Bools, starts: Ints, tally: Ints, counts: Ints) -> None:
    for run in range(len(starts) - 1):
        for t in range(starts[run], starts[run + 1]):
            counts[0, t] = tally[0, ids[t]]
            counts[1, t] = tally[1, ids[t]]
            tally[0, ids[t]] += 1
            tally[1, ids[t]] += correct[t]
        for t in range(starts[run], starts[run + 1]):
            tally[0, ids[t]] = 0
            tally[1, ids[t]] = 0


@kernel
def _count_recent(
    places: Ints, groups: Ints, correct: Bools, times: Ints, window: int, counts: Ints
) -> None:
    first = wins = 0
    for t in range(len(groups)):
        while groups[first] != groups[t] or times[t] - times[first] >= window:
            wins -= correct[first]
            first += 1
        counts[0, places[t]], counts[1, places[t]] = t - first, wins
        wins += correct[t]
