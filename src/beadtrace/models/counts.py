"""Running counts of what a student did before each attempt."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beadtrace.compiled import kernel
from beadtrace.models.histories import Floats, Histories, Ints


class Counts(NamedTuple):
    """For each attempt, the student's earlier attempts and their total score. Both start at 0."""

    attempts: Ints
    wins: Floats  # The sum of their scores.


def kc_counts(histories: Histories) -> Counts:
    """For each KC of each attempt, count the student's earlier attempts on it, and their score."""
    starts, ids, _ = histories.kcs
    scores = histories.per_tag(histories.scores)
    return running_counts(ids, scores, starts[histories.sequence_starts])


def running_counts(ids: Ints, scores: Floats, starts: Ints) -> Counts:
    """For each event, count the student's earlier events with the same id, and sum their scores.

    ids: (events,) from 0, such as each attempt's KC. scores: (events,), NaN for one that is not
    counted. starts: where each student's events start, and the last student's end.
    """
    counts = Counts(np.empty(len(ids), np.int32), np.empty(len(ids)))
    tally = np.zeros((int(ids.max(initial=0)) + 1, 2))
    _count(np.array(ids, np.int32), np.array(scores, float), starts.astype(int), tally, *counts)
    return counts


def recent_counts(
    ids: Ints, scores: Floats, starts: Ints, times: Ints, windows: Sequence[int]
) -> list[Counts]:
    """Like `running_counts`, but count only recent events, and return one result for each window.

    times: each event's time, which must not fall within a student's events. windows: how far back
    to count, in the same unit.
    """
    runs = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    groups = runs * (int(ids.max(initial=0)) + 1) + ids
    order = np.argsort(groups, kind="stable")
    events = groups[order], scores[order].astype(float), times[order]
    found = [Counts(np.empty(len(ids), np.int32), np.empty(len(ids))) for _ in windows]
    for window, counts in zip(windows, found, strict=True):
        _count_recent(order, *events, window, counts)
    return found


@kernel
def _count(
    ids: Ints, scores: Floats, starts: Ints, tally: Floats, attempts: Ints, wins: Floats
) -> None:
    """For each event, write the count and total score of the student's earlier ones with its id.

    The results go in `attempts` and `wins`. `tally` is zeroed working space, with a row an id.
    """
    for run in range(len(starts) - 1):
        for t in range(starts[run], starts[run + 1]):
            attempts[t], wins[t] = tally[ids[t], 0], tally[ids[t], 1]
            if scores[t] >= 0:
                tally[ids[t], 0] += 1
                tally[ids[t], 1] += scores[t]
        for t in range(starts[run], starts[run + 1]):
            tally[ids[t], 0] = tally[ids[t], 1] = 0


@kernel
def _count_recent(
    places: Ints, groups: Ints, scores: Floats, times: Ints, window: int, counts: Counts
) -> None:
    """For each event, count its group's events in the time `window` before it, and their scores.

    The events are sorted by group and then by time. `places` says where in `counts` each one's
    result goes.
    """
    attempts, wins = counts
    first, tried, won = 0, 0, 0.0
    for t in range(len(groups)):
        while groups[first] != groups[t] or times[t] - times[first] >= window:
            if scores[first] >= 0:
                tried, won = tried - 1, won - scores[first] if tried > 1 else 0.0
            first += 1
        attempts[places[t]], wins[places[t]] = tried, won
        if scores[t] >= 0:
            tried, won = tried + 1, won + scores[t]
