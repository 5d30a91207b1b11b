"""Problems served to students who had shown mastery, and who then indeed got them right."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beadtrace.auditing.detectors.bars import share_bar
from beadtrace.auditing.detectors.chance import p_above
from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Detector, Need, Results
from beadtrace.auditing.detectors.finding import Finding, Tested
from beadtrace.auditing.detectors.gains import gain_of
from beadtrace.auditing.stopping.replay import Replay, Saving
from beadtrace.auditing.stopping.rule import Outcome, RuleKind, StoppingRule, Streak
from beadtrace.evaluation.intervals import mean_interval


class Thresholds(NamedTuple):
    in_a_row: int = 3  # On every KC: the yardstick where the tutor has none, or too strict a one.
    share: float = 0.2  # Of all attempts.
    error: float = 0.18  # On those attempts. With more, the practice is not wasted.
    margin: float = 0.8  # Chance must be ruled out against this part of `share`.


def find(context: Context, limit: Thresholds) -> Results:
    rule, streak = context.workspace.rule, f"{limit.in_a_row} right in a row on every KC"
    yardstick = StoppingRule(
        kind=RuleKind.IN_A_ROW, unit=rule.unit, in_a_row=limit.in_a_row, streak=Streak.EACH_KC
    )
    if not rule.has_mastery:
        readings = [(yardstick, streak, "Stop at mastery, in place of a fixed number of problems.")]
    else:
        lower = "Lower the tutor's bar" if rule.bkt is None else "Refit the tutor's BKT parameters"
        readings = [(yardstick, streak, f"{lower}: it keeps students who know the KCs.")]
        if rule.min_problems > 1:
            action = f"Drop or lower the minimum of {rule.min_problems} problems."
            readings.insert(0, (replace(rule, min_problems=1), "mastery by its own rule", action))
    yield Tested(len(readings))
    findings = (_examine(context, *reading, limit) for reading in readings)
    if first := next(filter(None, findings), None):
        yield first


def _examine(
    context: Context, sooner: StoppingRule, mastery: str, action: str, limit: Thresholds
) -> Finding | None:
    sample, own = context.sample, context.replay
    replay = Replay(sample.histories, sooner, decisions=own and own.decisions)
    # A fixed run after mastery, such as a post-test, is there on purpose.
    last = replay.decisions.done - context.workspace.rule.tail
    ready, problem = replay.passed_at[sample.student], replay.problem
    needless = (ready > 0) & (problem > ready) & (problem <= last[sample.student])
    mapped = needless & (sample.tags_per_attempt > 0)
    if needless.mean() < limit.share or not mapped.any():
        return None
    right = sample.correct[mapped].mean()
    if right < 1 - limit.error:
        return None
    rescued = (replay.passed_at > 0) & np.isin(context.outcomes, (Outcome.FAILED, Outcome.QUIT))
    failing = f" {rescued.mean():.0%} of students get that far and still fail or quit."
    share = mean_interval(needless * 1.0, sample.student, seed=None)
    before = ~needless & (sample.tags_per_attempt > 0)
    return Finding(
        kc=None,
        p_value=p_above(share, limit.margin * limit.share),
        evidence=f"{share.value:.0%} of the practice is in problems that the tutor serves after "
        f"{mastery}, and {right:.0%} of those answers are right."
        + failing
        * bool(rescued.mean() >= 0.01),
        action=action,
        gain=gain_of(context, Saving(rescued, needless)),
        measure="Error rate",
        bars=[
            share_bar("After mastery", (mapped & ~sample.correct).sum(), mapped.sum(), True),
            share_bar("Before", (before & ~sample.correct).sum(), before.sum()),
        ],
    )


DETECTOR = Detector(
    kind="over_practice",
    title="Practice goes on after mastery",
    needs=(
        PRACTISED_KCS,
        Need(
            lambda context: context.workspace.rule.kind is not RuleKind.UNKNOWN,
            "The log does not show the tutor's rule for stopping.",
        ),
    ),
    thresholds=Thresholds(),
    find=find,
)
