"""Every check, run on one workspace."""

import polars as pl

from beadtrace.auditing.detectors.baseline import Baseline
from beadtrace.auditing.detectors.bystanders import find_bystanders
from beadtrace.auditing.detectors.casebook import Casebook, listed
from beadtrace.auditing.detectors.curves import MIN_POINT_STUDENTS, Curve, learning_curves
from beadtrace.auditing.detectors.degeneracy import check_degenerate_fits
from beadtrace.auditing.detectors.dependence import check_predictable_steps
from beadtrace.auditing.detectors.duplicates import check_duplicate_kcs
from beadtrace.auditing.detectors.gaming import check_gaming
from beadtrace.auditing.detectors.gap import explain_gap
from beadtrace.auditing.detectors.learning import check_curves
from beadtrace.auditing.detectors.mapping import check_double_credit, check_unmapped_steps
from beadtrace.auditing.detectors.over_practice import check_over_practice
from beadtrace.auditing.detectors.sample import MIN_STUDENTS, Sample, choose_students
from beadtrace.auditing.detectors.splits import check_merged_kcs
from beadtrace.auditing.detectors.tables import CURVE_KINDS, KINDS
from beadtrace.auditing.detectors.wheel_spinning import check_wheel_spinning
from beadtrace.auditing.fitted import FittedWorkspace
from beadtrace.auditing.stopping.blockers import find_blockers
from beadtrace.auditing.stopping.scenarios import weigh_scenarios

# An effect that matters shows in this many attempts, so larger workspaces are sampled.
_ATTEMPTS_A_KC, _FEWEST_ATTEMPTS, _MOST_ATTEMPTS = 12_000, 80_000, 250_000
_MOST_CURVES = 40
_STATISTICAL = [kind for kind in KINDS if kind not in ("unmapped_steps", "double_credit")]


def diagnose(workspace: FittedWorkspace) -> dict[str, pl.DataFrame]:
    """The tables of `tables.DETAILS`. They depend on nothing but the workspace and its seed."""
    histories, seed = workspace.histories, workspace.settings.seed
    casebook = Casebook(workspace.name)
    wanted = min(max(_ATTEMPTS_A_KC * histories.kcs.names.height, _FEWEST_ATTEMPTS), _MOST_ATTEMPTS)
    sample = Sample(histories, choose_students(histories, wanted, seed))

    check_unmapped_steps(sample, casebook)
    check_double_credit(sample, casebook)
    curves = {curve.kc: curve for curve in learning_curves(histories, workspace.bkt)}
    if sample.testable_kcs:
        _check_kcs(workspace, sample, curves, casebook)
    else:
        casebook.cannot_assess(_STATISTICAL, f"No KC was practised by {MIN_STUDENTS} students.")
    find_blockers(workspace, casebook)
    explain_gap(workspace.held_out, seed, casebook)
    weigh_scenarios(workspace, sample, casebook)

    flagged = {found.kc for found in casebook.candidates}
    charted = {found.kc for found in casebook.candidates if found.kind in CURVE_KINDS}
    by_interest = sorted(
        curves, key=lambda kc: (kc not in charted, kc not in flagged, -curves[kc].students.sum())
    )
    drawable = [kc for kc in by_interest if curves[kc].students[0] >= MIN_POINT_STUDENTS]
    for kc in sorted(drawable[:_MOST_CURVES]):
        casebook.record("curves", curves[kc].rows())
    return casebook.tables()


def _check_kcs(
    workspace: FittedWorkspace, sample: Sample, curves: dict[str, Curve], casebook: Casebook
) -> None:
    if rare := sorted(curves.keys() - {kc.name for kc in sample.testable_kcs}):
        casebook.cannot_assess(["kcs"], f"Too few students practised {listed(rare)} to judge.")
    baseline = Baseline(sample, workspace.bkt)
    check_merged_kcs(baseline, casebook)
    check_duplicate_kcs(baseline, casebook)
    check_predictable_steps(baseline, casebook)
    gamers = check_gaming(sample, casebook)
    bystanders = find_bystanders(sample, casebook)
    check_curves(sample, curves, bystanders, casebook)
    check_wheel_spinning(sample, gamers, bystanders, casebook)
    check_over_practice(workspace, baseline, casebook)
    check_degenerate_fits(workspace, baseline, casebook)
