"""What a KC's learning curve says: too easy, too hard, or no learning."""

import numpy as np
from scipy.special import logit

from beadtrace.auditing.detectors.casebook import Candidate, Casebook, listed, severity
from beadtrace.auditing.detectors.curves import Curve
from beadtrace.auditing.detectors.growth import measure_growth
from beadtrace.auditing.detectors.sample import MIN_STUDENTS, KcRows, Sample
from beadtrace.auditing.detectors.statistics import proportion

_LOW_ERROR = 0.2  # DataShop's "low and flat".
_HIGH_ERROR = 0.4  # DataShop's "still high".
_FLAT_RATE, _FLAT_FALL = 0.04, 0.4  # Logits an opportunity, and over the whole curve.
_FLAT_RATIO = 0.78  # Of the last error rate to the first.
_SOUND_RATE, _SOUND_FALL = 0.08, 0.7  # What a curve must be shown to fall short of.


def check_curves(
    sample: Sample, curves: dict[str, Curve], bystanders: set[str], casebook: Casebook
) -> None:
    short = []
    for kc in sample.testable_kcs:
        curve = curves[kc.name]
        # Past this point the adjusted curve would be mostly the model's word.
        length = int(np.sum(curve.students >= max(MIN_STUDENTS, curve.students[0] / 5)))
        found = [_too_easy(sample, kc, curve, length)]
        casebook.tests["too_easy"] += 1
        if length >= 4 and kc.name not in bystanders:
            found += [_no_learning(sample, kc, curve, length), _too_hard(sample, kc, curve, length)]
            casebook.tests.update(["no_learning", "too_hard"])
        elif length < 4 and not found[0]:
            short.append(kc.name)
        for candidate in filter(None, found):
            casebook.add(candidate)
    if short:
        reason = f"Too few students reach a fourth opportunity at {listed(short)}."
        casebook.cannot_assess(["no_learning", "too_hard"], reason)


def _too_easy(sample: Sample, kc: KcRows, curve: Curve, length: int) -> Candidate | None:
    first = proportion(curve.error[0] * curve.students[0], curve.students[0])
    overall = 1 - kc.correct.mean()
    if max(first.value, overall, *curve.adjusted[:length]) >= _LOW_ERROR:
        return None
    extra = kc.attempts[kc.opportunity > 0]
    each = len(kc.attempts) / kc.students
    if each < 2:  # One check of something easy wastes nothing.
        return None
    return Candidate(
        kind="too_easy",
        kc=kc.name,
        severity=severity(
            high=first.high <= 0.06
            and overall <= 0.05
            and each >= 5
            and len(extra) >= 0.03 * len(sample),
            medium=first.value <= 0.1 and overall <= 0.1,
        ),
        p_value=first.p_below(_LOW_ERROR),
        evidence=f"The error rate is {first.value:.0%} at the first opportunity and {overall:.0%} "
        f"overall, yet its {curve.students[0]:,} students get {each:.1f} opportunities each.",
        action="Raise this KC's prior so that one or two right answers settle it, or make its "
        "steps demand more.",
        gain=f"Up to {sample.time_of(extra)} after the first opportunity could be saved.",
    )


def _too_hard(sample: Sample, kc: KcRows, curve: Curve, length: int) -> Candidate | None:
    length = min(length, 10)
    late = slice(length - max(2, length // 3), length)
    students = curve.students[length - 1]
    error = proportion(curve.adjusted[late].mean() * students, students)
    # A short curve ends before an ordinary KC has been learned, so it has to end higher.
    bar = _HIGH_ERROR + 0.025 * (10 - length)
    if error.value < bar:
        return None
    return Candidate(
        kind="too_hard",
        kc=kc.name,
        severity=severity(high=error.low >= bar + 0.2, medium=error.value >= bar + 0.1),
        p_value=error.p_above(bar - 0.05),
        evidence=f"The error rate starts at {curve.error[0]:.0%} and is {error.value:.0%} "
        f"over opportunities {late.start + 1} to {length}, allowing for students who had left by "
        f"then ({students:,} of {curve.students[0]:,} remain).",
        action="Teach this before testing it, with a worked example or easier first problems. "
        "If errors stay high, break the step into smaller ones.",
        gain=f"Halving its errors would turn {sample.time_of(kc.attempts[~kc.correct][::2])} from "
        "wrong to right.",
    )


def _no_learning(sample: Sample, kc: KcRows, curve: Curve, length: int) -> Candidate | None:
    error, students = curve.adjusted[:length], curve.students[:length]
    plainly_falls = logit(error[0]) - logit(error[length // 2 :].mean()) > 1
    if plainly_falls or error.mean() < 0.9 * _LOW_ERROR:
        return None
    first, last, fall = measure_growth(kc, length)
    flat = min(_FLAT_RATE * (length - 1), _FLAT_FALL)
    if fall.value > flat or last < _FLAT_RATIO * first:
        return None
    return Candidate(
        kind="no_learning",
        kc=kc.name,
        severity=severity(
            high=fall.high <= flat / 2 and last >= 0.3 and length >= 8,
            medium=fall.high <= flat and last >= _LOW_ERROR,
        ),
        p_value=fall.p_below(min(_SOUND_RATE * (length - 1), _SOUND_FALL)),
        evidence=f"The error rate's trend runs from {first:.0%} at the first opportunity to "
        f"{last:.0%} at opportunity {length}, allowing for ability and for students who had left "
        f"by then ({students[-1]:,} of {students[0]:,} remain).",
        action="Errors rise with practice: look for later steps that are harder or need another "
        "skill, and give those a KC and instruction of their own."
        if fall.high < -_FLAT_FALL / 2
        else "Rework the hints and feedback on these steps, and check that they share a skill: "
        "more of the same practice will not help.",
        gain=f"Students now spend {sample.time_of(kc.attempts[kc.opportunity > 0])} after their "
        "first try, with little to show for it.",
    )
