"""Wheel-spinning (Beck & Gong, 2013): no three right answers in a row within ten opportunities."""

from typing import NamedTuple

import numpy as np

from beadtrace.auditing.detectors.casebook import Candidate, Casebook, severity, share_bar
from beadtrace.auditing.detectors.sample import MIN_STUDENTS, KcRows, Sample
from beadtrace.auditing.detectors.statistics import proportion
from beadtrace.models.histories import Bools, Floats, Ints

_PATIENCE = 10
_LEAST_SHARE, _LEAST_SHARE_IF_STUCK, _LEAST_SHARE_IF_UNUSUAL = 0.35, 0.1, 0.2
_STUCK = 0.06  # The chance an opportunity of getting out afterwards.
_MOST_ESCAPING = 0.8  # Where more get there in the end, they were slow to start and no worse.


class Progress(NamedTuple):
    """One entry for each student who met a KC."""

    practised: Ints
    needed: Floats  # Opportunities until three right in a row; infinite if that never came.
    counted: Bools

    @property
    def mastered(self) -> Bools:
        return self.counted & (self.needed <= _PATIENCE)

    @property
    def spinning(self) -> Bools:
        return self.counted & (self.needed > _PATIENCE) & (self.practised >= _PATIENCE)

    @property
    def share(self) -> float:
        return float(self.spinning.sum() / self.counted.sum())


def check_wheel_spinning(
    sample: Sample, gamers: Bools, bystanders: set[str], casebook: Casebook
) -> None:
    """Students who game are left out: they fail on every KC, and for another reason."""
    long_enough = [kc for kc in sample.testable_kcs if kc.opportunity.max() >= _PATIENCE - 1]
    if not long_enough:
        reason = f"No student has {_PATIENCE} opportunities at a KC."
        casebook.cannot_assess(["wheel_spinning"], reason)
    measured = [(kc, _progress(kc, gamers)) for kc in long_enough if kc.name not in bystanders]
    measured = [(kc, found) for kc, found in measured if found.counted.sum() >= MIN_STUDENTS]
    shares = np.array([found.share for _, found in measured])
    for number, (kc, found) in enumerate(measured):
        casebook.tests["wheel_spinning"] += 1
        usual = np.median(np.delete(shares, number)) if len(shares) > 1 else 1.0
        if candidate := _examine(sample, kc, found, unusual=found.share >= 2 * usual + 0.05):
            casebook.add(candidate)


def _progress(kc: KcRows, gamers: Bools) -> Progress:
    starts = np.flatnonzero(kc.opportunity == 0)
    streak = kc.correct & np.roll(kc.correct, 1) & np.roll(kc.correct, 2) & (kc.opportunity >= 2)
    needed = np.minimum.reduceat(np.where(streak, kc.opportunity + 1, np.inf), starts)
    return Progress(np.diff(starts, append=len(kc.correct)), needed, ~gamers[kc.student[starts]])


def _examine(sample: Sample, kc: KcRows, progress: Progress, unusual: bool) -> Candidate | None:
    practised, needed, counted = progress
    students, spinners, masters = counted.sum(), progress.spinning.sum(), progress.mastered.sum()
    share = proportion(spinners, students)

    # Slow learners get out at the usual rate later on; students who lack something do not.
    further = (np.minimum(needed, practised) - _PATIENCE)[progress.spinning].sum()
    escapes = np.isfinite(needed[progress.spinning]).sum()
    escape = proportion(escapes, further)
    followed = further >= 2 * spinners
    stuck = followed and escape.value <= _STUCK and escape.high <= 1.5 * _STUCK
    least = _LEAST_SHARE_IF_STUCK if stuck else _LEAST_SHARE
    if unusual and not followed:
        least = _LEAST_SHARE_IF_UNUSUAL
    if share.value < least or escapes >= _MOST_ESCAPING * spinners:
        return None
    afterwards = (
        f" They go on for {further / spinners:.0f} more on average, and "
        f"{escapes / spinners:.0%} of them get there."
        if followed
        else ""
    )
    who = "students" if counted.all() else "the students who do not game"
    spent = kc.attempts[progress.spinning.repeat(practised) & (kc.opportunity >= 3)]
    return Candidate(
        kind="wheel_spinning",
        kc=kc.name,
        severity=severity(
            high=share.low >= 0.3 and stuck and escape.high <= _STUCK / 2,
            medium=share.value >= (0.2 if stuck else 0.5),
        ),
        p_value=share.p_above(least * 0.8),
        evidence=f"{share.value:.0%} of {who} have not had three right answers in a row after "
        f"{_PATIENCE} opportunities (up to {1 - masters / students:.0%} with those who stopped "
        f"sooner).{afterwards}",
        action=f"After {_PATIENCE} opportunities without success, stop serving more of the same. "
        "Check the prerequisites, show a worked example or call the teacher.",
        gain="These students' time could go to something that works: they spend "
        f"{sample.time_of(spent)} on this KC after their first three.",
        measure="Share of students",
        bars=[
            share_bar("Wheel-spinning", spinners, students, flagged=True),
            share_bar("Stopped too soon to tell", students - spinners - masters, students),
            share_bar("Three in a row within ten", masters, students),
        ],
    )
