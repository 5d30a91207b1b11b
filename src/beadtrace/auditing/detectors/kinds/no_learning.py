"""A KC whose errors do not fall with practice."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from beadtrace.auditing.detectors.chance import p_below
from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Chart, Detector, Results
from beadtrace.auditing.detectors.finding import Finding, Gain, NotAssessed, Tested
from beadtrace.auditing.detectors.gains import gain_of_mending
from beadtrace.auditing.detectors.growth import measure_growth
from beadtrace.auditing.detectors.phrases import listed
from beadtrace.auditing.detectors.sample import MIN_STUDENTS, KcRows, Sample
from beadtrace.auditing.detectors.shared_errors import kcs_with_errors_of_their_own
from beadtrace.models.histories import Floats, Ints

_FLAT = "Rework the hints and feedback on these steps: more of the same practice does not help."
_UNNAMED = " The log names no steps, so see first whether later ones are simply harder."
_RISING = (
    "Errors rise with practice: look for later steps that are harder or need another skill, and "
    "teach those."
)


class Thresholds(NamedTuple):
    fewest_opportunities: int = 4
    most_opportunities: int = 20
    remaining: float = 0.2  # Of the students, at the last opportunity used.
    error: float = 0.18  # Below this there is little to learn.
    flat_rate: float = 0.04  # Logits an opportunity, up to `flat_fall` in all.
    flat_fall: float = 0.4
    flat_ratio: float = 0.85  # Of the last error rate to the first.
    sound_rate: float = 0.08  # What a curve must be shown to fall short of, up to `sound_fall`.
    sound_fall: float = 0.7
    # Past either of these, the curve shows which steps were served and not what was learned.
    jumps: float = 0.3  # Logits about the trend, beyond sampling error.
    order_fixed: float = 0.5  # How much of the variance in opportunity the step explains.


def find(context: Context, limit: Thresholds) -> Results:
    sample, confounded = context.sample, []
    for kc in context.shared(kcs_with_errors_of_their_own):
        reached, errors = kc.curve
        enough = reached >= max(MIN_STUDENTS, limit.remaining * kc.students)
        length = min(int(enough.sum()), limit.most_opportunities)
        if length < limit.fewest_opportunities:
            continue
        yield Tested(1)
        reached, errors = reached[:length], errors[:length]
        odds = logit((errors + 0.5) / (reached + 1))
        # Leaving mostly flattens a curve, so one that falls as it stands needs no closer look.
        falls = odds[0] - odds[length // 2 :].mean() > limit.sound_fall
        if falls or errors.sum() < limit.error * reached.sum():
            continue
        first, last, fall = measure_growth(kc, length)
        flat = min(limit.flat_rate * (length - 1), limit.flat_fall)
        if fall.value > flat or last < max(limit.flat_ratio * first, limit.error):
            continue
        if _jumps(odds, reached, errors) > limit.jumps or (
            _order_fixed(sample, kc, length) > limit.order_fixed
        ):
            confounded.append(kc.name)
            continue
        later = kc.attempts[kc.opportunity >= 2]
        # Harder later steps would give the same curve, so a gain is claimed only without them.
        sure = sample.names_steps and fall.high >= 0
        gain = gain_of_mending(context, later) if sure else Gain()
        yield Finding(
            kc=kc.name,
            p_value=p_below(fall, min(limit.sound_rate * (length - 1), limit.sound_fall)),
            evidence=f"The error rate's trend runs from {first:.0%} at the first opportunity to "
            f"{last:.0%} at opportunity {length}, allowing for ability and for students who had "
            f"left by then ({reached[-1] / kc.students:.0%} remain).",
            action=_RISING if fall.high < 0 else _FLAT + _UNNAMED * (not sample.names_steps),
            gain=gain,
            supposing="that errors halve from the third opportunity on",
            benefit=f"Students now spend {sample.time_of(later)} on it after their second try.",
        )
    if confounded:
        yield NotAssessed(
            f"The curve is flat for {listed(confounded)}, but different steps come at different "
            "opportunities, so it does not show what is learned."
        )


def _jumps(odds: Floats, reached: Ints, errors: Ints) -> float:
    """The standard deviation of a curve's points about its trend, less that of sampling."""
    weights = (errors + 0.5) * (reached - errors + 0.5) / (reached + 1)
    practice = np.log1p(np.arange(len(odds)))
    trend = np.polyval(np.polyfit(practice, odds, 1, w=np.sqrt(weights)), practice)
    excess = weights @ (odds - trend) ** 2 - (len(odds) - 2)
    return float(np.sqrt(max(excess, 0) / weights.sum()))


def _order_fixed(sample: Sample, kc: KcRows, length: int) -> float:
    """The adjusted R² of the opportunity on the step: 1 where everyone meets steps in one order."""
    if not sample.names_steps:
        return 0.0
    used = kc.opportunity < length
    _, step = np.unique(sample.histories.items.ids[kc.attempts[used]], return_inverse=True)
    opportunity, counts = kc.opportunity[used], np.bincount(step)
    within = opportunity - (np.bincount(step, opportunity) / counts)[step]
    spare = len(step) - len(counts)
    return float(1 - within @ within / spare / opportunity.var()) if spare >= MIN_STUDENTS else 0.0


DETECTOR = Detector(
    kind="no_learning",
    title="Practice barely helps",
    needs=(PRACTISED_KCS,),
    thresholds=Thresholds(),
    find=find,
    chart=Chart.CURVE,
    causes=("wheel_spinning", "degenerate_fit"),
    holds_students_back=True,
)
