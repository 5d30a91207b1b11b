"""Over-practice (Cen, Koedinger & Junker, 2007): practice of what the fitted model calls known."""

import numpy as np

from beadtrace.auditing.detectors.baseline import Baseline
from beadtrace.auditing.detectors.casebook import Candidate, Casebook, listed, severity, share_bar
from beadtrace.auditing.detectors.held_back import find_held_back
from beadtrace.auditing.detectors.statistics import student_mean
from beadtrace.auditing.detectors.tables import LOW
from beadtrace.auditing.fitted import FittedWorkspace

_MOST_ERROR = 0.18  # Where "mastered" students err more often, the practice is not wasted.
_LEAST_SHARE = 0.25  # Of attempts, in problems that could have been skipped whole.
_LEAST_STEP_SHARE = 0.5  # Where the log does not show which steps come together.
_LEAST_RIDING_SHARE = 0.75  # For a KC that comes along in problems served for others.


def check_over_practice(workspace: FittedWorkspace, baseline: Baseline, casebook: Casebook) -> None:
    sample, threshold = baseline.sample, workspace.settings.threshold
    casebook.tests["over_practice"] += 1
    if held := find_held_back(workspace, baseline):
        casebook.add(held)
        return
    mapped = sample.tags_per_attempt > 0
    mastered = baseline.trace.before >= threshold
    for kc in sample.kcs:
        after = mastered[kc.tags]
        if (after & ~kc.correct).sum() > _MOST_ERROR * after.sum():
            mastered[kc.tags] = False
    unmastered = sample.histories.tag_rows[~mastered]
    known = mapped & (np.bincount(unmastered, minlength=len(sample)) == 0)
    needed = np.bincount(sample.visit[unmastered], minlength=sample.visit[-1] + 1) > 0
    skippable = known & ~needed[sample.visit]
    least = _LEAST_SHARE if sample.has("problem") else _LEAST_STEP_SHARE

    # Where the curve is flat there is no moment of mastery, and the KC has a finding of its own.
    flat = {
        found.kc
        for found in casebook.candidates
        if found.kind == "no_learning" or (found.kind == "too_easy" and found.severity != LOW)
    }
    kcs = [kc for kc in sample.testable_kcs if kc.name not in flat]
    casebook.tests["over_practice"] += len(kcs)
    p_values, worst = [], []
    for kc in sorted(kcs, key=lambda kc: -known[kc.attempts].sum()):
        for wasted, bar, each in ((skippable, least, 2), (known, _LEAST_RIDING_SHARE, 10)):
            share = student_mean(wasted[kc.attempts], kc.student)
            if share.value >= bar and wasted[kc.attempts].sum() >= each * kc.students:
                p_values.append(share.p_above(0.8 * bar))
                worst.append(kc)
                break
    if not worst:
        return
    overall = student_mean(skippable[mapped], sample.student[mapped])
    whole = (
        f", and {overall.value:.0%} in problems that needed nothing else"
        if sample.has_problems
        else ""
    )
    names = listed([kc.name for kc in worst])
    casebook.add(
        Candidate(
            kind="over_practice",
            kc=worst[0].name if len(worst) == 1 else None,
            severity=severity(
                high=overall.low >= 0.85 and sample.has("problem"),
                medium=overall.value >= (0.35 if sample.has("problem") else 0.75),
            ),
            p_value=min(p_values),
            evidence=f"{known[worst[0].attempts].mean():.0%} of the practice on “{worst[0].name}” "
            f"comes after the fitted model puts it above {threshold:g}. Over the whole workspace "
            f"it is {known[mapped].mean():.0%}{whole}: {sample.time_of(known)}, of which "
            f"{sample.correct[known].mean():.0%} are right.",
            action=f"Once {names} {'is' if len(worst) == 1 else 'are'} mastered, skip those "
            "problems or fill in those steps. If the tutor means to do so, refit its parameters.",
            gain=f"Skipping mastered steps would cut practice by {known.mean():.0%}.",
            measure="Share of practice that comes after mastery",
            bars=[
                *(
                    share_bar(kc.name, known[kc.attempts].sum(), len(kc.attempts), flagged=True)
                    for kc in worst[:6]
                ),
                share_bar("The whole workspace", known.sum(), mapped.sum()),
            ],
        )
    )
