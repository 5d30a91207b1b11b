"""The chart of a finding."""

from typing import Any, NamedTuple

from beadtrace.evaluation.intervals import wilson


class Bar(NamedTuple):
    """One bar of a finding's chart: a share from 0 to 1."""

    label: str
    value: float
    low: float | None = None
    high: float | None = None
    flagged: bool = False  # True for the fault, false for what it is compared with.


def share_bar(label: str, hits: Any, trials: Any, flagged: bool = False) -> Bar:
    low, high = wilson(hits, trials)
    return Bar(label, float(hits / max(trials, 1)), float(low), float(high), flagged)
