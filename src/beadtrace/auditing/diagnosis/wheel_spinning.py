"""Wheel-spinning (Beck & Gong, 2013): no three right answers in a row within ten opportunities."""

import numpy as np

from beadtrace.auditing.diagnosis.casebook import Candidate, Casebook, severity, share_bar
from beadtrace.auditing.diagnosis.sample import KcRows, Sample
from beadtrace.auditing.diagnosis.statistics import proportion

_PATIENCE = 10
_LEAST_SHARE, _LEAST_SHARE_IF_STUCK = 0.35, 0.1
_STUCK = 0.06  # The chance an opportunity of getting out afterwards.


def check_wheel_spinning(sample: Sample, casebook: Casebook) -> None:
    long_enough = [kc for kc in sample.testable_kcs if kc.opportunity.max() >= _PATIENCE - 1]
    if not long_enough:
        reason = f"No student has {_PATIENCE} opportunities at a KC."
        casebook.cannot_assess(["wheel_spinning"], reason)
    for kc in long_enough:
        casebook.tests["wheel_spinning"] += 1
        if candidate := _examine(sample, kc):
            casebook.add(candidate)


def _examine(sample: Sample, kc: KcRows) -> Candidate | None:
    starts = np.flatnonzero(kc.opportunity == 0)
    practised = np.diff(starts, append=len(kc.correct))
    streak = kc.correct & np.roll(kc.correct, 1) & np.roll(kc.correct, 2) & (kc.opportunity >= 2)
    needed = np.minimum.reduceat(np.where(streak, kc.opportunity + 1, np.inf), starts)
    mastered = needed <= _PATIENCE
    spinning = ~mastered & (practised >= _PATIENCE)
    unsure = ~mastered & ~spinning
    share = proportion(spinning.sum(), kc.students)

    # Slow learners get out at the usual rate later on; students who lack something do not.
    further = (np.minimum(needed, practised) - _PATIENCE)[spinning].sum()
    escapes = np.isfinite(needed[spinning]).sum()
    escape = proportion(escapes, further)
    followed = further >= 2 * spinning.sum()
    stuck = followed and escape.value <= _STUCK and escape.high <= 1.5 * _STUCK
    least = _LEAST_SHARE_IF_STUCK if stuck else _LEAST_SHARE
    if share.value < least:
        return None
    afterwards = (
        f" They go on for {further / spinning.sum():.0f} more on average, and "
        f"{escapes / spinning.sum():.0%} of them get there."
        if followed
        else ""
    )
    return Candidate(
        kind="wheel_spinning",
        kc=kc.name,
        severity=severity(
            high=share.low >= 0.3 and stuck and escape.high <= _STUCK / 2,
            medium=share.value >= (0.2 if stuck else 0.5),
        ),
        p_value=share.p_above(least * 0.8),
        evidence=f"{share.value:.0%} of students have not had three right answers in a row after "
        f"{_PATIENCE} opportunities (up to {1 - mastered.mean():.0%} with those who stopped "
        f"sooner).{afterwards}",
        action=f"After {_PATIENCE} opportunities without success, stop serving more of the same: "
        "check the prerequisites, show a worked example or call the teacher.",
        gain="These students' time could go to something that works: they spend "
        f"{sample.time_of(kc.attempts[spinning.repeat(practised) & (kc.opportunity >= 3)])} on "
        "this KC after their first three.",
        measure="Share of students",
        bars=[
            share_bar("Wheel-spinning", spinning.sum(), kc.students, flagged=True),
            share_bar("Stopped too soon to tell", unsure.sum(), kc.students),
            share_bar("Three in a row within ten", mastered.sum(), kc.students),
        ],
    )
