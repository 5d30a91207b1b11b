"""The log as it would be had each student stopped once a given BKT called every KC mastered."""

from typing import NamedTuple

import numpy as np

from beadtrace.auditing.diagnosis.runs import opens_run, sum_before
from beadtrace.auditing.diagnosis.sample import Sample
from beadtrace.models.histories import Bools, Floats

_COMMON = 0.8  # Whoever never met a KC that this share of students did is not done.


class Stopping(NamedTuple):
    served: Bools  # Per attempt: whether it comes before the stop.
    mastered: Bools  # Per student: whether they reach it.


def stop_at_mastery(sample: Sample, before: Floats, after: Floats, threshold: float) -> Stopping:
    """From the beliefs at each KC tag. KCs whose answers are listed apart each stop alone."""
    histories, starts = sample.histories, sample.histories.sequence_starts
    owed, lacks = np.zeros(len(sample)), np.zeros(sample.students, bool)
    for kc in sample.kcs:
        opening = kc.opportunity == 0
        owed[kc.attempts[opening]] += before[kc.tags[opening]] < threshold
        if kc.students >= _COMMON * sample.students and before[kc.tags[0]] < threshold:
            lacks |= np.bincount(kc.student, minlength=sample.students) == 0
    crossings = (after >= threshold).astype(np.int8) - (before >= threshold)
    gained = np.bincount(histories.tag_rows, crossings, len(sample)).astype(float)
    needed = np.repeat(np.add.reduceat(owed, starts[:-1]), np.diff(starts))
    ends_problem = np.roll(opens_run(sample.visit), -1)
    passes = ends_problem & (sum_before(gained, sample.place) + gained >= needed)
    passes &= ~lacks[sample.student]
    unfinished = ~np.logical_or.reduceat(passes, starts[:-1])
    return Stopping(
        served=sum_before(passes * 1.0, sample.place) == 0,
        mastered=np.bincount(sample.student[starts[:-1]], unfinished, sample.students) == 0,
    )
