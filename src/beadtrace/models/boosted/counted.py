"""Features that need no training: counts, patterns and times of the student's earlier attempts."""

import numpy as np

from beadtrace.models.boosted.past import SESSION_BREAK_SECONDS, Features, Past
from beadtrace.models.counts import running_counts
from beadtrace.models.histories import Bools, Ints
from beadtrace.models.traces import traces


def counted_features(past: Past) -> Features:
    yield from _counts(past)
    if "time" in past.columns:
        yield from _times(past)
    for name, amounts in past.behaviours.items():
        yield f"previous {name}", past.lag(amounts, 1)


def _counts(past: Past) -> Features:
    yield "kc count", np.diff(past.histories.kcs.starts)
    attempts, wins = running_counts(
        past.tags.ids, past.correct[past.tag_rows], past.tag_starts[past.starts]
    )
    yield "kc wins", past.pool(wins)
    yield "least kc attempts", past.pool(attempts, np.minimum)
    yield "most kc failures", past.pool(attempts - wins, np.maximum)

    # An answer adds one to its own outcome's streak and sinks the other's to the floor.
    streak_steps = np.where(np.stack([past.correct, ~past.correct], axis=1), 1, -np.inf)
    for name, (ids, _) in past.groups.items():
        attempts, wins = running_counts(ids, past.correct, past.starts)
        right, wrong = traces(ids, streak_steps, past.starts, (1.0,), floor=0).T
        yield f"{name} attempts", attempts
        yield f"{name} rate", (wins + 0.7) / (attempts + 1)
        yield f"{name} pattern", past.pattern(name, 4)
        yield f"{name} streak", right - wrong
        if name != "anything":
            yield f"attempts since {name}", past.since(name, past.position, past.position)
        if name in ("kcs", "problem"):
            yield from _within(f"{name} run", _runs(past, ids != np.roll(ids, 1)), past)


def _times(past: Past) -> Features:
    for name in past.groups:
        yield f"seconds since {name}", past.since(name, past.time, past.now)
    yield "seconds since start", past.now - past.time[past.first_rows]
    session = _runs(past, past.pause > SESSION_BREAK_SECONDS)
    yield from _within("session", session, past)
    kcs = past.groups["kcs"].ids
    pairs = np.unique(session * (int(kcs.max()) + 1) + kcs, return_inverse=True)[1]
    yield from _within("session kcs", pairs, past)


def _runs(past: Past, breaks: Bools) -> Ints:
    return np.cumsum(breaks | (past.position == 0), dtype=np.int64)


def _within(name: str, ids: Ints, past: Past) -> Features:
    attempts, wins = running_counts(ids, past.correct, past.starts)
    yield f"{name} attempts", attempts
    yield f"{name} failures", attempts - wins
