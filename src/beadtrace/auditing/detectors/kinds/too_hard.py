"""A KC that most students get wrong time after time, or a hard one that makes most failures."""

from typing import NamedTuple

import numpy as np

from beadtrace.auditing.detectors.blockers import unmastered_by_failures
from beadtrace.auditing.detectors.chance import p_of_at_least
from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Chart, Detector, Results
from beadtrace.auditing.detectors.finding import Finding, Tested
from beadtrace.auditing.detectors.gains import gain_of_mending
from beadtrace.auditing.detectors.sample import MIN_STUDENTS, KcRows
from beadtrace.auditing.detectors.shared_errors import kcs_with_errors_of_their_own
from beadtrace.auditing.detectors.spinning import spinning_on


class Thresholds(NamedTuple):
    fewest_opportunities: int = 4
    most_opportunities: int = 10
    # Of students, wrong on two of their last three answers. A shorter curve ends before an
    # ordinary KC is learned, so each opportunity that it lacks raises the bar.
    struggling: float = 0.45
    rise: float = 0.025
    steep_error: float = 0.67  # Over the first few opportunities, where most students have them.
    # For a KC that blocks mastery: its errors over the first few opportunities, the share of all
    # students who fail with it unmastered, and their share of those who fail.
    early_error: float = 0.5
    blocked: float = 0.08
    of_failures: float = 0.6
    # A KC is not too hard if at most this share spin, and stay stuck for this long after ten.
    only_some: float = 0.55
    stuck_for: float = 5
    margin: float = 0.75  # Chance must be ruled out against this share of a bar.


def find(context: Context, limit: Thresholds) -> Results:
    kcs = context.shared(kcs_with_errors_of_their_own)
    yield Tested(3 * len(kcs))
    for kc in kcs:
        seen = _blocks(context, kc, limit), _stays_hard(kc, limit), _starts_hard(kc, limit)
        signs = [sign for sign in seen if sign]
        if not signs or _only_some_are_stuck(context, kc, limit):
            continue
        wrong = context.sample.time_of(kc.attempts[~kc.correct])
        yield Finding(
            kc=kc.name,
            p_value=min(p_value for p_value, _ in signs),
            evidence=f"The error rate is {kc.curve[1][0] / kc.students:.0%} at the first "
            f"opportunity and {1 - kc.correct.mean():.0%} overall. "
            + " ".join(words for _, words in signs[:2]),
            action="Teach this before testing it, with a worked example or easier first problems. "
            "If errors stay high, break the step into smaller ones.",
            gain=gain_of_mending(context, kc.attempts),
            supposing="that its errors halve",
            benefit=f"Students now get it wrong in {wrong}.",
        )


def _only_some_are_stuck(context: Context, kc: KcRows, limit: Thresholds) -> bool:
    """Then the others learn it well enough, and the fault is wheel-spinning."""
    spinning = spinning_on(context, kc)
    long_stuck = spinning.stuck and spinning.further >= limit.stuck_for * spinning.spinners
    return long_stuck and spinning.spinners <= limit.only_some * kc.students


def _stays_hard(kc: KcRows, limit: Thresholds) -> tuple[float, str] | None:
    """Each student's own last answers are used, so who left early cannot bias the share."""
    lengths = kc.lengths.clip(max=limit.most_opportunities)
    judged = lengths >= 3
    typical = int(np.median(lengths))
    if typical < limit.fewest_opportunities or judged.sum() < MIN_STUDENTS:
        return None
    last = (kc.starts + lengths - 1)[judged]
    struggling = int((kc.correct[last[:, None] - np.arange(3)].sum(axis=1) <= 1).sum())
    bar = limit.struggling + limit.rise * (limit.most_opportunities - typical)
    if struggling < bar * len(last):
        return None
    return p_of_at_least(struggling, len(last), limit.margin * bar), (
        f"By opportunity {limit.most_opportunities}, or when they stop, "
        f"{struggling / len(last):.0%} of students still get two of their last three wrong."
    )


def _starts_hard(kc: KcRows, limit: Thresholds) -> tuple[float, str] | None:
    """Leavers count as right, so that they cannot make it look harder."""
    few = limit.fewest_opportunities
    error = kc.curve[1][:few].sum() / (few * kc.students)
    if error < limit.steep_error:
        return None
    p_value = p_of_at_least(
        round(error * kc.students), kc.students, limit.margin * limit.steep_error
    )
    return p_value, f"At least {error:.0%} of the first {few} tries are wrong."


def _blocks(context: Context, kc: KcRows, limit: Thresholds) -> tuple[float, str] | None:
    reached, errors = (counts[: limit.fewest_opportunities].sum() for counts in kc.curve)
    if errors < limit.early_error * reached:
        return None
    unmastered = context.shared(unmastered_by_failures)[:, kc.id]
    blocked, students = int(unmastered.sum()), context.sample.students
    if blocked < max(limit.blocked * students, limit.of_failures * len(unmastered)):
        return None
    return p_of_at_least(blocked, students, limit.margin * limit.blocked), (
        f"By the tutor's rule, {unmastered.mean():.0%} of the students who fail the workspace have "
        "not mastered this KC."
    )


DETECTOR = Detector(
    kind="too_hard",
    title="Too hard",
    needs=(PRACTISED_KCS,),
    thresholds=Thresholds(),
    find=find,
    chart=Chart.CURVE,
    causes=("no_learning", "wheel_spinning", "degenerate_fit", "common_error"),
    holds_students_back=True,
    one_fix=True,
)
