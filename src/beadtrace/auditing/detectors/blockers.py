"""Which KCs stand between the students who fail and mastery, by the tutor's own rule."""

from typing import Any

import numpy as np

from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.sample import MIN_STUDENTS
from beadtrace.auditing.stopping.rule import Outcome, StoppingRule, Streak
from beadtrace.models.histories import Bools

_MOST_ROWS = 6


def judges_each_kc(rule: StoppingRule) -> bool:
    return rule.bkt is not None or rule.streak is Streak.EACH_KC


def unmastered_by_failures(context: Context) -> Bools:
    """(students of the sample who failed, KCs). Empty unless the rule judges each KC."""
    sample, replay, failed = context.sample, context.replay, context.outcomes == Outcome.FAILED
    kcs = len(sample.kc_names)
    if replay is None or not judges_each_kc(replay.rule) or not failed.any():
        return np.zeros((0, kcs), bool)
    student, kc = replay.unmastered()
    theirs = failed[student]
    blocked = np.zeros((failed.sum(), kcs), bool)
    blocked[np.cumsum(failed)[student[theirs]] - 1, kc[theirs]] = True
    return blocked


def blocker_rows(context: Context) -> list[dict[str, Any]]:
    workspace, sample = context.workspace, context.sample
    blocked = context.shared(unmastered_by_failures)
    if not blocked.any() or workspace.completed.sum() < MIN_STUDENTS:
        return []
    shares, alone = blocked.mean(axis=0), blocked.sum(axis=1) == 1
    failed = np.flatnonzero(context.outcomes == Outcome.FAILED)
    return [
        {
            "kc": sample.kc_names[kc],
            "students": round(shares[kc] * workspace.failed.sum()),
            "share": shares[kc],
            "sole_share": (blocked[:, kc] & alone).mean(),
            "opportunities": np.median(np.bincount(sample.kcs[kc].student)[failed[blocked[:, kc]]]),
        }
        for kc in np.argsort(-shares, kind="stable")[:_MOST_ROWS]
        if shares[kc]
    ]
