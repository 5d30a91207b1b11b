"""Positions and sums within runs. A run is a stretch of consecutive rows with the same key."""

import numpy as np

from beadtrace.arrays import repeats_last
from beadtrace.models.histories import Bools, Floats, Ints


def opens_run(keys: Ints) -> Bools:
    """Mark the first row, and each row whose key differs from that of the row before."""
    return ~repeats_last(keys)


def run_start(keys: Ints) -> Ints:
    """Return, for each row, the index at which its stretch of consecutive equal keys begins."""
    return np.maximum.accumulate(np.arange(len(keys)) * opens_run(keys))


def place_in_run(keys: Ints) -> Ints:
    """Number the rows 0, 1, 2 and so on, starting again from 0 whenever the key changes."""
    return np.arange(len(keys)) - run_start(keys)


def sum_before(values: Floats, place: Ints) -> Floats:
    """Return, for each row, the sum of the earlier values in its group of consecutive rows.

    place: each row's position in its group, from 0, as `place_in_run` gives it.
    """
    before: Floats = np.cumsum(values) - values
    return before - before.take(np.arange(len(place)) - place)


def recent_sum(values: Floats | Bools, place: Ints, decay: float) -> Floats:
    """Return, for each row, a weighted sum of up to eight values before it in its group.

    place: each row's position in its group of consecutive rows, from 0.
    decay: the weight of each value relative to the one after it. The latest has a weight of 1.
    """
    recent = np.roll(values, 1).astype(np.float64) * (place > 0)
    for reach in (1, 2, 4):
        recent[reach:] += decay**reach * recent[:-reach] * (place[reach:] > reach)
    return recent


def pairs_within(keys: Ints, reach: int) -> tuple[Ints, Ints]:
    """Find every pair of rows at most `reach` apart within a stretch of equal keys.

    Returns the earlier row of each pair, and the later row, as two arrays.
    """
    place = place_in_run(keys)
    later = [np.flatnonzero(place >= lag) for lag in range(1, reach + 1)]
    earlier = [rows - lag for lag, rows in enumerate(later, 1)]
    return np.concatenate(earlier), np.concatenate(later)
