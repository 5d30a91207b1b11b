import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from beadtrace.logs.schema import ALWAYS
from beadtrace.models.counts import kc_counts, running_counts
from beadtrace.models.histories import Histories

attempt = st.fixed_dictionaries(
    {
        "student": st.sampled_from("xyz"),
        "correct": st.booleans(),
        "kcs": st.lists(st.sampled_from("abc"), unique=True).map(sorted),
        "step": st.sampled_from("123"),
    }
)


def by_looking_back(events):
    """events: (what must match, correct), in order."""
    earlier = [[won for k, won in events[:t] if k == key] for t, (key, _) in enumerate(events)]
    return [[len(seen) for seen in earlier], [sum(seen) for seen in earlier]]


@given(st.lists(attempt, min_size=1, max_size=30))
def test_counts_equal_a_look_back_over_earlier_rows(rows):
    rows = [{**row, "workspace": "w", "order": n} for n, row in enumerate(rows)]
    histories = Histories(pl.DataFrame(rows, schema={**ALWAYS, "step": pl.String}))
    rows.sort(key=lambda row: row["student"])
    events = [((row["student"], kc), row["correct"]) for row in rows for kc in row["kcs"]]
    assert [part.tolist() for part in kc_counts(histories)] == by_looking_back(events)


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans(), st.integers(0, 4)), min_size=2))
def test_recent_counts_equal_a_look_back_within_the_window(events):
    ids, correct, pauses = map(np.array, zip(*events, strict=True))
    times, second = pauses.cumsum(), len(events) // 2
    starts = np.array([0, second, len(ids)])
    found = [running_counts(ids, correct, starts, times, window) for window in (1, 5)]
    for window, (attempts, wins) in zip([1, 5], found, strict=True):
        for t in range(len(ids)):
            earlier = range(second * (t >= second), t)
            seen = [
                correct[e] for e in earlier if ids[e] == ids[t] and times[t] - times[e] < window
            ]
            assert (attempts[t], wins[t]) == (len(seen), sum(seen))
