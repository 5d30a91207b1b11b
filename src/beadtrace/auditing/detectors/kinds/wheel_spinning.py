"""Wheel-spinning (Beck & Gong, 2013): no three right answers in a row within ten opportunities."""

from typing import NamedTuple

import numpy as np

from beadtrace.auditing.detectors.bars import share_bar
from beadtrace.auditing.detectors.chance import p_of_at_least
from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Detector, Results
from beadtrace.auditing.detectors.finding import Finding, NotAssessed, Tested
from beadtrace.auditing.detectors.gains import gain_of_mending
from beadtrace.auditing.detectors.sample import KcRows
from beadtrace.auditing.detectors.shared_errors import kcs_with_errors_of_their_own
from beadtrace.evaluation.intervals import wilson
from beadtrace.models.histories import Bools, Floats


class Thresholds(NamedTuple):
    patience: int = 10
    share: float = 0.35  # Of students.
    share_if_stuck: float = 0.1  # Where they then get out at under `escape` an opportunity.
    escape: float = 0.06
    share_if_unusual: float = 0.2  # Where practice ends there, and other KCs have half as many.
    get_there: float = 0.8  # Where more do in the end, they were slow to start and no worse.
    margin: float = 0.8  # Chance must be ruled out against this share of a bar.


class _Progress(NamedTuple):
    """One entry for each student who met a KC."""

    needed: Floats  # Opportunities until three right in a row; infinite if that never came.
    spinning: Bools


def find(context: Context, limit: Thresholds) -> Results:
    kcs = context.shared(kcs_with_errors_of_their_own)
    measured = [(kc, _progress(kc, limit)) for kc in kcs if kc.lengths.max() >= limit.patience]
    if not measured:
        yield NotAssessed(f"No student has {limit.patience} opportunities at a KC.")
    yield Tested(len(measured))
    shares = np.array([progress.spinning.mean() for _, progress in measured])
    for number in np.flatnonzero(shares >= limit.share_if_stuck):
        usual = np.median(np.delete(shares, number)) if len(shares) > 1 else 1.0
        yield from _examine(context, *measured[number], shares[number] >= 2 * usual + 0.05, limit)


def _progress(kc: KcRows, limit: Thresholds) -> _Progress:
    streak = kc.correct & np.roll(kc.correct, 1) & np.roll(kc.correct, 2) & (kc.opportunity >= 2)
    needed = np.minimum.reduceat(np.where(streak, kc.opportunity + 1, np.inf), kc.starts)
    return _Progress(needed, (needed > limit.patience) & (kc.lengths >= limit.patience))


def _examine(
    context: Context, kc: KcRows, progress: _Progress, unusual: bool, limit: Thresholds
) -> Results:
    needed, spinning = progress
    spinners, masters = int(spinning.sum()), int((needed <= limit.patience).sum())
    # Slow learners get out at the usual rate later on; students who lack something do not.
    further = (np.minimum(needed, kc.lengths) - limit.patience)[spinning].sum()
    escapes = np.isfinite(needed[spinning]).sum()
    followed = further >= 2 * spinners
    if followed:
        stuck = (
            escapes <= limit.escape * further and wilson(escapes, further)[1] <= 1.5 * limit.escape
        )
        least = limit.share_if_stuck if stuck else limit.share
    else:
        least = limit.share_if_unusual if unusual else limit.share
    if spinners < least * kc.students or escapes >= limit.get_there * spinners:
        return
    afterwards = (
        f" They go on for {further / spinners:.0f} more on average, and "
        f"{escapes / spinners:.0%} of them get there."
    )
    # Help that comes after the third opportunity, to those who turn out to need it.
    spent = kc.attempts[spinning.repeat(kc.lengths) & (kc.opportunity >= 3)]
    gain = gain_of_mending(context, spent)
    yield Finding(
        kc=kc.name,
        p_value=p_of_at_least(spinners, kc.students, limit.margin * least),
        evidence=f"{spinners / kc.students:.0%} of students have not had three right answers in a "
        f"row after {limit.patience} opportunities (up to {1 - masters / kc.students:.0%} with "
        f"those who stopped sooner).{afterwards if followed else ''}",
        action="When a student keeps erring here, stop serving more of the same. Check the "
        "prerequisites, show a worked example or call the teacher.",
        gain=gain,
        supposing="that these students' errors halve after their third try",
        benefit=f"These students spend {context.sample.time_of(spent)} on it after the third.",
        measure="Share of students",
        bars=[
            share_bar("Wheel-spinning", spinners, kc.students, flagged=True),
            share_bar("Stopped too soon to tell", kc.students - spinners - masters, kc.students),
            share_bar("Three in a row within ten", masters, kc.students),
        ],
    )


DETECTOR = Detector(
    kind="wheel_spinning",
    title="Students get stuck",
    needs=(PRACTISED_KCS,),
    thresholds=Thresholds(),
    find=find,
    causes=("degenerate_fit",),
    holds_students_back=True,
)
