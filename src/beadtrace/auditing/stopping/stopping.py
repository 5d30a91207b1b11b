"""The log as it would be had each student stopped once a given BKT called every KC mastered."""

from typing import NamedTuple

import numpy as np

from beadtrace.auditing.detectors.runs import opens_run, sum_before
from beadtrace.auditing.detectors.sample import Sample
from beadtrace.auditing.stopping.old_replay import Replay
from beadtrace.models.histories import Bools, Floats


class Stopping(NamedTuple):
    served: Bools  # Per attempt: whether it comes before the stop.
    mastered: Bools  # Per student: whether they reach it.


def stop_at_mastery(sample: Sample, before: Floats, after: Floats, threshold: float) -> Stopping:
    """From the beliefs at each KC tag. KCs whose answers are listed apart each stop alone."""
    histories, starts = sample.histories, sample.histories.sequence_starts
    ends_problem = np.roll(opens_run(sample.visit), -1)
    replay = Replay(histories, before, after, ends_problem, np.ones(len(sample), bool))
    passes = replay.passes(threshold, starts)
    unfinished = ~np.logical_or.reduceat(passes, starts[:-1])
    return Stopping(
        served=sum_before(passes * 1.0, sample.place) == 0,
        mastered=np.bincount(sample.student[starts[:-1]], unfinished, sample.students) == 0,
    )
