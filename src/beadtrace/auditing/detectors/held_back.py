"""The gravest over-practice: the tutor keeps, and then fails, students who know every KC."""

import numpy as np

from beadtrace.auditing.detectors.baseline import Baseline
from beadtrace.auditing.detectors.casebook import Candidate, severity, share_bar
from beadtrace.auditing.detectors.runs import opens_run
from beadtrace.auditing.detectors.sample import MIN_STUDENTS, KcRows
from beadtrace.auditing.detectors.statistics import proportion
from beadtrace.auditing.fitted import FittedWorkspace
from beadtrace.auditing.stopping.stopping import stop_at_mastery
from beadtrace.models.histories import Bools

# Of the students who finished. Sound parameters that are not the fitted ones account for a few.
_LEAST_SHARE, _GRAVE_SHARE = 0.15, 0.25
_MOST_ERROR = 0.25  # After the supposed mastery. With more, the tutor is right to doubt it.


def find_held_back(workspace: FittedWorkspace, baseline: Baseline) -> Candidate | None:
    sample, threshold = baseline.sample, workspace.settings.threshold
    completed, failed = workspace.completed[sample.chosen], workspace.failed[sample.chosen]
    if completed.sum() < MIN_STUDENTS:
        return None
    before, after, _ = baseline.trace
    served, mastered = stop_at_mastery(sample, before, after, threshold)
    held = failed & mastered
    needless = held[sample.student] & ~served & (sample.tags_per_attempt > 0)
    share = proportion(held.sum(), completed.sum())
    if share.value < _LEAST_SHARE or not needless.any():
        return None
    right = sample.correct[needless].mean()
    if right < 1 - _MOST_ERROR:
        return None

    culprit = _culprit(workspace, baseline, held)
    where = f", first those of “{culprit}”" if culprit else ""
    return Candidate(
        kind="over_practice",
        kc=culprit,
        severity=severity(high=share.low >= _GRAVE_SHARE, medium=True),
        p_value=share.p_above(0.8 * _LEAST_SHARE),
        evidence=f"{failed.sum() / completed.sum():.0%} of students fail, yet by the fitted model "
        f"{held.sum() / failed.sum():.0%} of those had every KC above {threshold:g}. The tutor "
        f"kept them for {sample.time_of(needless)} more, of which {right:.0%} are right.",
        action=f"Refit the tutor's BKT parameters{where}: it fails students who know the KCs. "
        "kcs.csv has the values that fit this log. If the tutor has those already, check its "
        "threshold and its rule for stopping.",
        gain=f"About {(failed & ~held).sum() / completed.sum():.0%} would fail, with "
        f"{needless.mean():.0%} less practice.",
        measure="Share of the students who finished",
        bars=[
            share_bar("Failed after mastering every KC", held.sum(), completed.sum(), flagged=True),
            share_bar("Failed without", (failed & ~held).sum(), completed.sum()),
        ],
    )


def _culprit(workspace: FittedWorkspace, baseline: Baseline, held: Bools) -> str | None:
    """The one KC that the tutor's own parameters, if given, leave unmastered for most of them."""
    if workspace.tutor_bkt is workspace.bkt:
        return None
    sample = baseline.sample
    doubted = workspace.tutor_bkt.trace(sample.histories).after < workspace.settings.threshold

    def blocks(kc: KcRows) -> bool:
        last = np.roll(opens_run(kc.student), -1)
        return bool((last & held[kc.student] & doubted[kc.tags]).sum() > held.sum() / 2)

    blocking = [kc.name for kc in sample.kcs if blocks(kc)]
    return blocking[0] if len(blocking) == 1 else None
