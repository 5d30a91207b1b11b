"""Which KCs stand between the students who fail and mastery."""

import numpy as np

from beadtrace.auditing.detectors.casebook import Casebook
from beadtrace.auditing.detectors.sample import MIN_STUDENTS, choose_students
from beadtrace.auditing.fitted import FittedWorkspace

_MOST_ATTEMPTS = 300_000
_MOST_ROWS = 6


def find_blockers(workspace: FittedWorkspace, casebook: Casebook) -> None:
    histories, failed = workspace.histories, workspace.failed
    if not failed.any() or workspace.completed.sum() < MIN_STUDENTS:
        return
    theirs = np.diff(histories.student_starts)[failed].sum()
    attempts = _MOST_ATTEMPTS * len(histories) // theirs
    chosen = failed & choose_students(histories, attempts, workspace.settings.seed)
    histories = histories.of_students(chosen)
    tags, shape = histories.kcs, (np.count_nonzero(chosen), histories.kcs.names.height)
    if not len(tags.ids):
        return
    pair = histories.per_tag(histories.students.ids).astype(np.intp) * shape[1] + tags.ids
    last = np.full(shape[0] * shape[1], -1)
    np.maximum.at(last, pair, np.arange(len(pair)))
    known = workspace.tutor_bkt.trace(histories).after[last]
    blocked = ((last >= 0) & (known < workspace.settings.threshold)).reshape(shape)
    opportunities = np.bincount(pair, minlength=blocked.size).reshape(shape)
    shares, alone = blocked.mean(axis=0), blocked.sum(axis=1) == 1
    if not blocked.any():
        reason = (
            "By the parameters in use, the students who failed had mastered every KC that they "
            "met. Give the tutor's own with --bkt-params."
        )
        casebook.cannot_assess(["blockers"], reason)
    casebook.record(
        "blockers",
        (
            {
                "kc": tags.names["kc"][int(kc)],
                "students": round(shares[kc] * failed.sum()),
                "share": shares[kc],
                "sole_share": (blocked[:, kc] & alone).mean(),
                "opportunities": np.median(opportunities[blocked[:, kc], kc]),
            }
            for kc in np.argsort(-shares, kind="stable")[:_MOST_ROWS]
            if shares[kc]
        ),
    )
