"""Content on which students make more errors than they should: KCs, steps and workspaces."""

from functools import partial

import numpy as np

from beadtrace.auditing.detectors.effect import Details, Effect, Kind, Lack, Results, Skipped
from beadtrace.auditing.detectors.shares import NEARLY_NONE, largest, share_se
from beadtrace.auditing.evidence.baseline import Totals
from beadtrace.auditing.evidence.evidence import Evidence
from beadtrace.auditing.stopping.rule import Outcome
from beadtrace.evaluation.intervals import FEWEST_STUDENTS
from beadtrace.models.histories import Floats, Ints


def kc_errors(evidence: Evidence) -> tuple[Totals, Floats]:
    """Return the `Totals` of errors on each KC, and an array of each KC's expected error rate.

    The expected rate is what the KC's students would have on content of typical difficulty. A
    workspace with no KCs counts as one KC.
    """
    kcs = evidence.kcs_or_whole
    rows = np.concatenate([kc.rows for kc in kcs])
    group = np.repeat(np.arange(len(kcs)), [len(kc.rows) for kc in kcs])
    errors = evidence.baseline.totals(1 - evidence.sample.score, rows, group, len(kcs))
    return errors, 1 - np.bincount(group, evidence.sound[rows], len(kcs)) / errors.attempts


def too_hard(evidence: Evidence) -> Results:
    """Check for KCs on which students make too many errors.

    Yields an `Effect` for each KC with enough students: its error rate minus the rate that the same
    students would have on content of typical difficulty.
    """
    errors, sound = evidence.shared(kc_errors)
    excess, se = errors.mean - sound, _cautious_se(errors, sound)

    def details(at: int) -> Details:
        kc, unmastered = evidence.kcs_or_whole[at], evidence.unmastered[:, at : at + 1]
        facts = _error_facts(evidence, kc.rows, sound[at]) | {
            "first_error": kc.first_error,
            "blocks": unmastered.mean() if len(unmastered) >= FEWEST_STUDENTS else None,
        }
        mended = evidence.sound[kc.rows]
        return Details(rows=kc.rows, facts=facts, mended=mended, kind=_name(errors.mean[at]))

    for at in np.flatnonzero(errors.students >= FEWEST_STUDENTS).tolist():
        name = evidence.kcs_or_whole[at].name or None
        yield Effect(Kind.TOO_HARD, excess[at], se[at], partial(details, at), kc=name)


def hard_step(evidence: Evidence) -> Results:
    """Check for steps that are much harder than the other steps of their KC.

    Yields an `Effect` for each step with enough students: its error rate minus that of the KC's
    other steps, at equal ability and practice. Steps without a KC are compared with each other.
    Yields `Skipped` if the log names no steps.
    """
    baseline, sample = evidence.baseline, evidence.sample
    if not sample.names_steps:
        yield Skipped([Kind.HARD_STEP], Lack.STEPS)
        return
    item, kc, everything = baseline.item, baseline.kc_of_item, np.arange(len(sample))
    errors = baseline.totals(1 - sample.score, everything, item, len(kc))
    excess = np.bincount(item, baseline.expected_of_kc - sample.score)
    others = np.bincount(kc, errors.attempts)[kc] - errors.attempts
    others_excess = (np.bincount(kc, excess)[kc] - excess) / others.clip(1)
    estimate = excess / errors.attempts - others_excess
    sound = (errors.mean - estimate).clip(0, 1)
    se = np.hypot(_cautious_se(errors, sound), share_se(sound, others))
    step = baseline.step_of_item
    has_enough = np.minimum(errors.students, others) >= FEWEST_STUDENTS

    def details(at: int) -> Details:
        rows = np.flatnonzero(item == at)
        known = baseline.steps["role", "common_error", "common_error_share"]
        return Details(
            rows=rows,
            facts=_error_facts(evidence, rows, sound[at]) | known.row(int(step[at]), named=True),
            mended=baseline.expected_of_kc[rows] - others_excess[at],
            kind=_name(errors.mean[at]),
        )

    for at in np.flatnonzero(has_enough & baseline.is_assessed[step]).tolist():
        yield Effect(Kind.HARD_STEP, estimate[at], se[at], partial(details, at), step=step[at])


def low_mastery(evidence: Evidence) -> Results:
    """Check whether many students leave the workspace without mastering it.

    Yields one `Effect`: the share of students who fail or quit, by the most lenient stopping rule
    that fits the log. Yields nothing if the log shows neither a mastery rule nor how students
    ended, or if fewer than ten students mastered, failed or quit.
    """
    workspace, unfinished = evidence.workspace, (Outcome.FAILED, Outcome.QUIT)
    ended = np.isin(workspace.outcomes, (Outcome.MASTERED, *unfinished))
    if not (workspace.logged or workspace.rule.has_mastery) or ended.sum() < FEWEST_STUDENTS:
        return  # The workspace's own note says why it has no rates.
    share = np.isin(workspace.verdicts.lenient[ended], unfinished).mean()

    def details() -> Details:
        theirs = np.isin(evidence.outcomes, unfinished)[evidence.practice.student]
        rows = evidence.practice_rows[theirs]
        errors = np.zeros(len(evidence.sample))
        errors[rows] = 1 - evidence.sample.score[rows]
        by_kc = evidence.unmastered.sum(axis=0)
        if not by_kc.any():
            by_kc = np.array([errors[kc.rows].sum() for kc in evidence.kcs])
        by_step = np.bincount(evidence.sample.item, errors) * evidence.sample.names_steps
        worst_steps = largest(by_step, 2)
        facts = {
            "kcs": [evidence.kcs[kc].name for kc in largest(by_kc, 2)],
            "examples": evidence.sample.steps_at(worst_steps) if len(worst_steps) else [],
            "students": ended.sum(),
            "failed": workspace.failed.sum(),
            "quit": workspace.quit.sum(),
        }
        return Details(rows=rows, facts=facts, mended=1 - evidence.typical_error)

    yield Effect(Kind.LOW_MASTERY, share, share_se(share, ended.sum()), details)


def _cautious_se(errors: Totals, sound: Floats) -> Floats:
    """Return each error rate's standard error, raised to at least the binomial one at rate `sound`.

    A few students who all err show no spread, which would pass for certainty.
    """
    return np.asarray(np.maximum(errors.se, share_se(sound, errors.attempts)))


def _name(error_rate: float) -> Kind | None:
    """Return `Kind.NEVER_RIGHT` if nearly every answer is wrong, and otherwise None."""
    return Kind.NEVER_RIGHT if error_rate >= 1 - NEARLY_NONE else None


def _error_facts(evidence: Evidence, rows: Ints, sound: float) -> dict[str, float | None]:
    """Return a dict of the `attempts` and `errors` in `rows`, for a finding's text.

    It also holds `sound`, the error rate that was expected of them.
    """
    errors = (1 - evidence.sample.score[rows]).sum()
    return {"attempts": len(rows), "errors": errors, "sound": sound}
