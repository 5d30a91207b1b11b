"""Running counts of what a student did before each attempt."""

from typing import NamedTuple

import numpy as np

from beadtrace.compiled import kernel
from beadtrace.models.histories import Floats, Histories, Ints


class Counts(NamedTuple):
    """For each attempt, the student's earlier attempts and their total score. Both start at 0."""

    attempts: Ints
    wins: Floats  # The sum of their scores.


def kc_counts(histories: Histories) -> Counts:
    """For each KC of each attempt, count the student's earlier attempts on it, and their score.

    Returns `Counts`, whose arrays `attempts` and `wins` align with `histories.kcs.ids`.
    """
    starts, ids, _ = histories.kcs
    scores = histories.per_tag(histories.scores)
    return running_counts(ids, scores, starts[histories.sequence_starts])


def running_counts(
    ids: Ints, scores: Floats, starts: Ints, times: Ints | None = None, window: int = 0
) -> Counts:
    """For each event, count the student's earlier events with the same id, and sum their scores.

    ids: (events,) from 0, such as each attempt's KC. scores: (events,), NaN for one that is not
    counted. starts: where each student's events start, and the last student's end.
    times: each event's time, which must not fall within a student's events. If they are given, only
    events less than `window` earlier count.

    Returns `Counts`, with each event's count in `attempts` and its sum in `wins`.
    """
    counts = Counts(np.empty(len(ids), np.int32), np.empty(len(ids)))
    tally = np.zeros((int(ids.max(initial=0)) + 1, 2))
    clock = np.array([] if times is None else times, np.int64)
    events = np.array(ids, np.int32), np.array(scores, float), starts.astype(int), clock
    _count(*events, window, tally, counts)
    return counts


@kernel
def _count(
    ids: Ints, scores: Floats, starts: Ints, times: Ints, window: int, tally: Floats, counts: Counts
) -> None:
    """Fill in `counts` as `running_counts` describes. `times` is empty where there is no window.

    `tally` is zeroed working space, with the count and the total score of each id.
    """
    attempts, wins = counts
    for run in range(len(starts) - 1):
        oldest = starts[run]
        for t in range(starts[run], starts[run + 1]):
            while len(times) and oldest < t and times[t] - times[oldest] >= window:
                if scores[oldest] >= 0:
                    tally[ids[oldest], 0] -= 1
                    tally[ids[oldest], 1] -= scores[oldest]
                oldest += 1
            # Subtracting partial credit can leave a rounding error where no event is left.
            attempts[t], wins[t] = tally[ids[t], 0], tally[ids[t], 1] * (tally[ids[t], 0] > 0)
            if scores[t] >= 0:
                tally[ids[t], 0], tally[ids[t], 1] = attempts[t] + 1, wins[t] + scores[t]
        for t in range(oldest, starts[run + 1]):
            tally[ids[t], 0] = tally[ids[t], 1] = 0
