"""A KC that students have before they practise it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from beadtrace.auditing.detectors.chance import p_of_at_least
from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Chart, Detector, Results
from beadtrace.auditing.detectors.finding import Finding, Gain, Tested
from beadtrace.auditing.detectors.gains import gain_of_rule, gain_of_waiving
from beadtrace.auditing.detectors.phrases import listed
from beadtrace.auditing.detectors.sample import KcRows


class Thresholds(NamedTuple):
    error: float = (
        0.2  # DataShop's "low and flat": at the first opportunity, and at the later ones.
    )
    opportunities: float = 2  # A student. One check of something easy wastes nothing.
    known: float = 0.1  # With more errors than this, less practice would have a cost.
    saving: float = 0.01  # Of the workspace's attempts. Less counts as none.
    named_apart: int = 3  # More easy KCs than this that save nothing make one finding.


def find(context: Context, limit: Thresholds) -> Results:
    sample = context.sample
    yield Tested(len(sample.testable_kcs))
    harmless = []
    for kc in sample.testable_kcs:
        if len(kc.attempts) < limit.opportunities * kc.students:
            continue
        reached, errors = kc.curve
        later = errors[1:].sum() / reached[1:].sum()
        # Leavers count as right, since the weakest stay longest and would hide an easy KC.
        if max(later, *errors / kc.students) >= limit.error:
            continue
        action, gain = _quicker(context, kc, limit)
        if gain.attempts and gain.attempts.value >= limit.saving * len(context.workspace.histories):
            yield _finding(context, [kc], limit, action, gain)
        else:
            harmless.append(kc)
    groups = [harmless] if len(harmless) > limit.named_apart else [[kc] for kc in harmless]
    action = "Make these steps demand more, or fill them in for students who get the first right."
    yield from (_finding(context, kcs, limit, action, Gain()) for kcs in groups)


def _quicker(context: Context, kc: KcRows, limit: Thresholds) -> tuple[str, Gain]:
    """How the tutor's rule could settle this KC sooner, and what that saves."""
    rule, alone = context.workspace.rule, len(context.sample.kc_names) == 1
    if 1 - kc.correct.mean() > limit.known:
        return "", Gain()
    if alone and rule.in_a_row:
        fewer = replace(rule, in_a_row=max(rule.in_a_row - 1, 1))
        action = f"Ask for {fewer.in_a_row} right in a row here, or let students test out."
        return action, gain_of_rule(context, fewer)
    action = "Let one right answer settle this KC, by a higher prior, or let students test out."
    return action, gain_of_waiving(context, [kc.name])


def _finding(
    context: Context, kcs: list[KcRows], limit: Thresholds, action: str, gain: Gain
) -> Finding:
    sample, names = context.sample, [kc.name for kc in kcs]
    firsts, first_errors = (sum(int(kc.curve[part][0]) for kc in kcs) for part in (0, 1))
    attempts, errors = (sum(int(kc.curve[part].sum()) for kc in kcs) for part in (0, 1))
    early, early_errors = (sum(int(kc.curve[part][:2].sum()) for kc in kcs) for part in (0, 1))
    which = f"On {len(kcs)} KCs, {listed(names)}, the" if kcs[1:] else "The"
    repeats = np.concatenate([kc.attempts[kc.opportunity > 0] for kc in kcs])
    benefit = f"Students spend {sample.time_of(repeats)} on these steps after their first."
    if context.replay and not gain.attempts and errors <= limit.known * attempts:
        benefit += " The tutor waits longer for other KCs, so a higher prior saves nothing."
    return Finding(
        kc=None if kcs[1:] else names[0],
        p_value=p_of_at_least(early - early_errors, early, 1 - limit.error),
        evidence=f"{which} error rate is {first_errors / firsts:.0%} at the first opportunity and "
        f"{errors / attempts:.0%} overall, yet students get {attempts / firsts:.1f} opportunities "
        "each.",
        action=action,
        gain=gain,
        benefit=benefit,
        steps=context.steps.filter(pl.col("kcs").list.eval(pl.element().is_in(names)).list.any()),
    )


DETECTOR = Detector(
    kind="too_easy",
    title="Too easy",
    needs=(PRACTISED_KCS,),
    thresholds=Thresholds(),
    find=find,
    chart=Chart.CURVE,
    one_fix=True,
)
