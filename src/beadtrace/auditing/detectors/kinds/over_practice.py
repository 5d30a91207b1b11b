"""Problems served to students who had shown mastery, and who then indeed got them right."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beadtrace.auditing.detectors.bars import share_bar
from beadtrace.auditing.detectors.blockers import judges_each_kc
from beadtrace.auditing.detectors.chance import p_above
from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import PRACTISED_KCS, Detector, Need, Results
from beadtrace.auditing.detectors.finding import Finding, Gain, Tested
from beadtrace.auditing.detectors.gains import gain_of
from beadtrace.auditing.stopping.replay import Replay, Saving
from beadtrace.auditing.stopping.rule import Outcome, RuleKind, StoppingRule, Streak
from beadtrace.evaluation.intervals import mean_interval


class Thresholds(NamedTuple):
    in_a_row: int = 3  # On every KC: the yardstick where the tutor has none, or too strict a one.
    share: float = 0.2  # Of all attempts.
    # A fixed set always outlasts its quicker students, so a saving is claimed only from this share.
    share_if_fixed: float = 0.4
    students: float = 0.3  # Who have any. A few who practise on by choice are no fault.
    error: float = 0.18  # On those attempts. With more, the practice is not wasted.
    margin: float = 0.8  # Chance must be ruled out against this part of `share`.


def find(context: Context, limit: Thresholds) -> Results:
    rule, streak = context.workspace.rule, f"{limit.in_a_row} right in a row on every KC"
    yardstick = StoppingRule(
        kind=RuleKind.IN_A_ROW,
        in_a_row=limit.in_a_row,
        streak=Streak.EACH_KC,
        unit=rule.unit,
        tail=rule.tail,  # A fixed run after mastery, such as a post-test, is there on purpose.
    )
    if not rule.has_mastery:
        readings = [(yardstick, streak, "Stop at mastery, in place of a fixed number of problems.")]
    else:
        lower = (
            f"Ask for {limit.in_a_row} in a row, not {rule.in_a_row}"
            if rule.bkt is None
            else "Refit the BKT parameters"
        )
        readings = [(yardstick, streak, f"{lower}: the tutor keeps students who know the KCs.")]
        # A streak that runs across several KCs shows mastery of none of them.
        if rule.min_problems > 1 and (judges_each_kc(rule) or len(context.sample.kc_names) == 1):
            action = f"Drop or lower the minimum of {rule.min_problems} problems."
            readings.insert(0, (replace(rule, min_problems=1), "mastery by its own rule", action))
    yield Tested(len(readings))
    findings = (_examine(context, *reading, limit) for reading in readings)
    if first := next(filter(None, findings), None):
        yield first


def _examine(
    context: Context, sooner: StoppingRule, mastery: str, action: str, limit: Thresholds
) -> Finding | None:
    sample, saving = context.sample, _saving(context, sooner)
    needless = saving.needless
    mapped = needless & (sample.tags_per_attempt > 0)
    students = len(np.unique(sample.student[needless])) / sample.students
    if needless.mean() < limit.share or students < limit.students or not mapped.any():
        return None
    right = sample.correct[mapped].mean()
    if right < 1 - limit.error:
        return None
    failing = f" {saving.rescued.mean():.0%} of students get that far and still fail or quit."
    share = mean_interval(needless * 1.0, sample.student, seed=None)
    before = ~needless & (sample.tags_per_attempt > 0)
    claimed = context.workspace.rule.has_mastery or share.value >= limit.share_if_fixed
    return Finding(
        kc=None,
        p_value=p_above(share, limit.margin * limit.share),
        evidence=f"{share.value:.0%} of the practice is in problems that the tutor serves after "
        f"{mastery}, and {right:.0%} of those answers are right."
        + failing
        * bool(saving.rescued.mean() >= 0.01),
        action=action,
        gain=gain_of(context, saving) if claimed else Gain(),
        benefit="" if claimed else f"Those problems take {sample.time_of(needless)}.",
        measure="Error rate",
        bars=[
            share_bar("After mastery", (mapped & ~sample.correct).sum(), mapped.sum(), True),
            share_bar("Before", (before & ~sample.correct).sum(), before.sum()),
        ],
    )


def _saving(context: Context, sooner: StoppingRule) -> Saving:
    """Only practice that the tutor's own rule asks for counts, not what students add to it."""
    if context.replay:
        return context.replay.saving(context.outcomes, rule=sooner)
    replay = Replay(context.sample.histories, sooner)
    ready = replay.passed_at[context.sample.student]
    most = context.workspace.rule.max_problems or np.inf
    return Saving(
        rescued=(replay.passed_at > 0) & (context.outcomes == Outcome.QUIT),
        needless=(ready > 0) & (replay.problem > ready) & (replay.problem <= most),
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
