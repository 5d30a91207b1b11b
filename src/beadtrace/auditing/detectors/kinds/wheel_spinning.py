"""A KC on which some students practise on and on without getting anywhere."""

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
from beadtrace.auditing.detectors.spinning import PATIENCE, Spinning, spinning_on, streak_needed


class Thresholds(NamedTuple):
    share: float = 0.35  # Of students.
    # Lower bars for a KC with this much more than the workspace's typical one: where they stay
    # stuck, and where practice ends too soon to tell.
    excess: float = 0.1
    share_if_stuck: float = 0.15
    share_if_cut_short: float = 0.2
    followed: float = 2  # Further opportunities each, below which practice ends too soon.
    get_there: float = 0.8  # Where more do in the end, they were slow to start and no worse.
    margin: float = 0.8  # Chance must be ruled out against this share of a bar.


def find(context: Context, limit: Thresholds) -> Results:
    kcs = context.shared(kcs_with_errors_of_their_own)
    measured = [(kc, spinning_on(context, kc)) for kc in kcs if kc.lengths.max() >= PATIENCE]
    if not measured:
        yield NotAssessed(f"No student has {PATIENCE} opportunities at a KC.")
    yield Tested(len(measured))
    shares = np.array([spinning.who.mean() for _, spinning in measured])
    for number in np.flatnonzero(shares >= limit.share_if_stuck):
        usual = np.median(np.delete(shares, number)) if len(shares) > 1 else 0.0
        yield from _examine(context, *measured[number], shares[number] - usual, limit)


def _examine(
    context: Context, kc: KcRows, spinning: Spinning, excess: float, limit: Thresholds
) -> Results:
    spinners, (_, masters, further, escapes) = spinning.spinners, spinning
    followed, least = further >= limit.followed * spinners, limit.share
    if excess >= limit.excess and not followed:
        least = limit.share_if_cut_short
    elif excess >= limit.excess and spinning.stuck:
        least = limit.share_if_stuck
    if spinners < least * kc.students or escapes >= limit.get_there * spinners:
        return
    streak = f"{streak_needed(context)} right in a row"
    afterwards = (
        f" They go on for {further / spinners:.0f} more on average, and "
        f"{escapes / spinners:.0%} of them get there."
    )
    # Help that comes after the third opportunity, to those who turn out to need it.
    spent = kc.attempts[spinning.who.repeat(kc.lengths) & (kc.opportunity >= 3)]
    gain = gain_of_mending(context, spent)
    yield Finding(
        kc=kc.name,
        p_value=p_of_at_least(spinners, kc.students, limit.margin * least),
        evidence=f"{spinners / kc.students:.0%} of students have not had {streak} "
        f"after {PATIENCE} opportunities (up to {1 - masters / kc.students:.0%} with "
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
            share_bar(f"{streak} within ten", masters, kc.students),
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
