"""Practice that nobody needs: on a KC that students have already, or after mastery."""

from dataclasses import replace
from functools import partial

import numpy as np

from beadtrace.auditing.detectors.effect import Details, Effect, Kind, Lack, Results, Skipped
from beadtrace.auditing.detectors.learning import STREAK
from beadtrace.auditing.detectors.shares import NEARLY_NONE, p_of_at_least, right_of
from beadtrace.auditing.evidence.curves import LOW_ERROR
from beadtrace.auditing.evidence.evidence import Evidence, KcPractice
from beadtrace.auditing.stopping.replay import Replay, Saving
from beadtrace.auditing.stopping.rule import Outcome, RuleKind, StoppingRule, Streak
from beadtrace.evaluation.intervals import FEWEST_STUDENTS, Estimate, mean_interval

_SURPLUS_OF_A_FIXED_SET = 0.2  # Any fixed set of problems outlasts its quicker students.


def too_easy(evidence: Evidence) -> Results:
    """Check for KCs that students know already, so that practising them wastes time.

    Yields an `Effect` for each KC with enough practice: the share of the workspace's practice that
    asking less of it would save. The p-value tests whether errors at its first two opportunities
    are under DataShop's bound for a low learning curve.
    """
    for kc in evidence.kcs:
        if kc.students < FEWEST_STUDENTS or len(kc.rows) < 2 * kc.students:
            continue
        early = kc.score[kc.opportunity < 2]
        # Leavers count as right, since the weakest stay longest and would hide an easy KC.
        worst = np.bincount(kc.opportunity, 1 - kc.score).max() / kc.students
        is_low = max(worst, 1 - kc.score.mean()) < LOW_ERROR
        p_value = p_of_at_least(early.sum(), len(early), 1 - LOW_ERROR) if is_low else 1
        # With more errors than half that bound, less practice would have a cost.
        saving = _settled_sooner(evidence, kc) if kc.score.mean() > 1 - LOW_ERROR / 2 else None
        share = _needless_share(evidence, saving)
        details = partial(_easy, evidence, kc, saving, share.value)
        yield Effect(Kind.TOO_EASY, share.value, share.se, details, p_value, kc=kc.name)


def _easy(evidence: Evidence, kc: KcPractice, saving: Saving | None, share: float) -> Details:
    """Return the `Details` of a KC with few errors, which wastes this share of the practice."""
    rule, saves = evidence.workspace.rule, share >= NEARLY_NONE
    facts = {
        "first_error": kc.first_error,
        "error": 1 - kc.score.mean(),
        "opportunities": len(kc.rows) / kc.students,
        "in_a_row": rule.in_a_row if len(evidence.kcs) == 1 else None,
        "waits_for_others": bool(evidence.replay and saving and not saves),
    }
    return Details(rows=kc.rows, facts=facts, saving=saving if saves else None)


def _settled_sooner(evidence: Evidence, kc: KcPractice) -> Saving:
    """Return the `Saving` in attempts and students if the tutor required less of an easy KC.

    Where it is the only KC and the tutor wants N right in a row, N is lowered by one. Otherwise the
    tutor stops requiring the KC.
    """
    rule = evidence.workspace.rule
    if evidence.replay and rule.in_a_row and len(evidence.kcs) == 1:
        fewer = replace(rule, in_a_row=max(rule.in_a_row - 1, 1))
        return evidence.replay.saving(evidence.outcomes, rule=fewer)
    return saving_by_waiving(evidence, kc.name)


def saving_by_waiving(evidence: Evidence, name: str) -> Saving:
    """Return the `Saving` if the KC called `name` no longer had to be mastered.

    It marks the attempts that would be spared, and the students who would now pass. Where the log
    shows no mastery rule, the attempts spared are those on this KC alone that come after the
    student got three right in a row.
    """
    number = list(evidence.practice.kcs).index(name)
    if evidence.replay:
        return evidence.replay.saving(evidence.outcomes, waived=[number])
    kc, needless = evidence.kcs[number], np.zeros(len(evidence.practice), bool)
    after_a_streak = kc.opportunity >= kc.attempts_to_streak(STREAK).repeat(kc.lengths)
    needless[evidence.practice.kcs[name]] = after_a_streak
    alone = np.diff(evidence.practice.histories.kcs.starts) == 1
    return Saving(rescued=np.zeros(len(evidence.outcomes), bool), needless=needless & alone)


def over_practice(evidence: Evidence) -> Results:
    """Check whether the tutor keeps serving problems to students who have shown mastery.

    Yields one `Effect`: the share of all practice that comes after mastery, less an allowance where
    everyone gets a fixed set of problems. It counts only if students do get that practice right.
    Yields `Skipped` if the stopping rule is unknown or there are no KCs.
    """
    rule = evidence.workspace.rule
    if rule.kind is RuleKind.UNKNOWN or not evidence.kcs:
        yield Skipped([Kind.OVER_PRACTICE], Lack.RULE if evidence.kcs else Lack.PRACTISED_KCS)
        return
    if evidence.baseline.is_test and len(evidence.kcs) == 1:
        return  # A test asks everyone everything on purpose.
    # A fixed run after mastery, such as a post-test, is there on purpose too.
    yardstick = StoppingRule(
        kind=RuleKind.IN_A_ROW,
        in_a_row=STREAK,
        streak=Streak.EACH_KC,
        unit=rule.unit,
        tail=rule.tail,
    )
    sooner = [yardstick]
    # A streak that runs across several KCs shows mastery of none of them.
    by_kc = evidence.replay is not None and evidence.replay.by_kc
    if rule.min_problems > 1 and (by_kc or len(evidence.kcs) == 1):
        sooner.insert(0, replace(rule, min_problems=1))
    tagged = np.diff(evidence.practice.histories.kcs.starts) > 0
    for other in sooner:
        saving = _saving_under(evidence, other)
        after = evidence.practice.score[saving.needless & tagged]
        share = _needless_share(evidence, saving)
        if is_wasted := share.value > _SURPLUS_OF_A_FIXED_SET / 2 and after.mean() > 1 - LOW_ERROR:
            break

    def details() -> Details:
        before = evidence.practice.score[~saving.needless & tagged]
        facts = {
            "share": share.value,
            "after": right_of(after),
            "before": right_of(before),
            "rule": rule.kind,
            "in_a_row": rule.in_a_row,
            "min_problems": None if other is yardstick else rule.min_problems,
        }
        return Details(rows=evidence.practice_rows[saving.needless], facts=facts, saving=saving)

    excess = share.value - _SURPLUS_OF_A_FIXED_SET * (not rule.has_mastery)
    yield Effect(Kind.OVER_PRACTICE, excess * is_wasted, share.se, details)


def _saving_under(evidence: Evidence, sooner: StoppingRule) -> Saving:
    """Return the `Saving` in attempts and students under a rule that passes students sooner.

    Only practice that the tutor's own rule asks for counts, and not what students add to it.
    """
    if evidence.replay:
        return evidence.replay.saving(evidence.outcomes, rule=sooner)
    replay = Replay(evidence.practice.histories, sooner)
    ready = replay.passed_at[evidence.practice.student]
    most = evidence.workspace.rule.max_problems or np.inf
    return Saving(
        rescued=(replay.passed_at > 0) & (evidence.outcomes == Outcome.QUIT),
        needless=(ready > 0) & (replay.problem > ready) & (replay.problem <= most),
    )


def _needless_share(evidence: Evidence, saving: Saving | None) -> Estimate:
    """Return the share of practice that a saving spares, as an `Estimate`. It is 0 for None."""
    if saving is None:
        return Estimate(0, 0, 0, 0)
    return mean_interval(saving.needless * 1.0, evidence.practice.student, seed=None)
