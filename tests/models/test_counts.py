import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from beadtrace.logs.schema import ALWAYS
from beadtrace.models.counts import item_counts, kc_counts, overall_counts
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
    for count, events in (
        (kc_counts, [((r["student"], kc), r["correct"]) for r in rows for kc in r["kcs"]]),
        (item_counts, [((r["student"], r["step"]), r["correct"]) for r in rows]),
        (overall_counts, [(r["student"], r["correct"]) for r in rows]),
    ):
        assert [part.tolist() for part in count(histories)] == by_looking_back(events)
