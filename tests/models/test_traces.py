from itertools import pairwise

import numpy as np
import pytest

from beadtrace.models.traces import ranges, traces


def test_ranges_join_runs_and_skip_empty_ones():
    assert ranges(np.array([5, 9, 2]), np.array([2, 0, 3])).tolist() == [5, 6, 2, 3, 4]


def test_traces_are_decayed_sums_of_earlier_events_with_the_same_id():
    rng = np.random.default_rng(0)
    ids, values, starts = (
        rng.integers(3, size=40),
        rng.normal(size=(40, 2)),
        np.array([0, 1, 25, 40]),
    )
    decays = (0.0, 0.7, 1.0)
    found = traces(ids, values, starts, decays)
    for start, end in pairwise(starts):
        for t in range(start, end):
            earlier = values[start:t][ids[start:t] == ids[t]][::-1]
            expected = [
                sum(value * decay**age for age, value in enumerate(earlier[:, kind]))
                for kind in range(2)
                for decay in decays
            ]
            assert found[t] == pytest.approx(expected, abs=1e-5)


def test_a_floor_stops_a_sum_from_sinking():
    values = np.array([[-1], [1], [1], [-5], [1], [0]])
    found = traces(np.zeros(6, int), values, np.array([0, 6]), (1.0,), floor=0)
    assert found[:, 0].tolist() == [0, 0, 1, 2, 0, 1]
