from itertools import groupby, pairwise

import numpy as np
import polars as pl
import pytest

from beadtrace.logs import order
from beadtrace.logs.first_attempts import RepeatedSteps


@pytest.mark.parametrize("seed", range(60))
def test_sequences_are_found_whatever_the_blocks(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(order, "_BLOCK_ROWS", int(rng.integers(1, 12)))
    pairs = [(str(student), workspace) for student in range(3) for workspace in "ab"]
    rows = [(*pair, at // 2) for pair in pairs for at in range(rng.integers(1, 7))]
    for _ in range(seed % 3):
        one, other = rng.integers(len(rows), size=2)
        rows[one], rows[other] = rows[other], rows[one]
    table = pl.DataFrame(rows, ["student", "workspace", "order"], orient="row")

    runs = [list(run) for _, run in groupby(range(len(rows)), lambda at: rows[at][:2])]
    in_order = all(rows[a][2] <= rows[b][2] for run in runs for a, b in pairwise(run))
    starts = order.unmoved_starts(table)
    if in_order and len(runs) == len(pairs):
        assert starts.tolist() == [run[0] for run in runs]
    else:
        assert starts is None

    sequences = order.Sequences.of(table)
    found = [
        own.tolist() for own in np.split(sequences.at(), np.flatnonzero(~sequences.linked)[1:])
    ]
    by_order = sorted(range(len(rows)), key=lambda at: rows[at][2])
    assert sorted(found) == sorted([at for at in by_order if rows[at][:2] == p] for p in pairs)


@pytest.mark.parametrize("seed", range(20))
def test_retries_and_returns_are_counted_whatever_the_blocks(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(order, "_BLOCK_ROWS", int(rng.integers(1, 30)))
    sizes = {"student": 4, "problem": 2, "step": 2, "correct": 2}
    table = pl.DataFrame({name: rng.integers(size, size=80) for name, size in sizes.items()})
    retries, returns, firsts, last, met, in_visit = 0, 0, [], {}, set(), {}
    for at, (student, problem, step, _) in enumerate(table.rows()):
        if last.get(student) != problem:
            last[student], in_visit[student] = problem, set()
        is_retry = step in in_visit[student]
        retries += is_retry
        returns += not is_retry and (student, problem, step) in met
        firsts += [at] * (not is_retry)
        in_visit[student].add(step)
        met.add((student, problem, step))

    table = table.cast({"correct": pl.Boolean}).with_columns(order=np.arange(80), kcs=pl.lit(["k"]))
    found = RepeatedSteps.find(order.Sequences.of(table.with_columns(workspace=0)), actions=False)
    assert (found.evidence.retries, found.evidence.returns) == (retries, returns)
    assert found.first_attempts(is_drill=False)["order"].to_list() == firsts
