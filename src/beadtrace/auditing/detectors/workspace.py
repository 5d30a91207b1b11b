"""Every detector, run on one workspace."""

import polars as pl

from beadtrace.auditing.detectors.casebook import Casebook
from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.curves import MIN_POINT_STUDENTS
from beadtrace.auditing.detectors.gap import explain_gap
from beadtrace.auditing.detectors.records import as_tables
from beadtrace.auditing.detectors.registry import DETECTORS
from beadtrace.auditing.detectors.unported import curves
from beadtrace.auditing.fitted import FittedWorkspace
from beadtrace.auditing.steps import with_kcs_as_text
from beadtrace.auditing.stopping.blockers import find_blockers
from beadtrace.auditing.stopping.scenarios import weigh_scenarios


def diagnose(workspace: FittedWorkspace) -> dict[str, pl.DataFrame]:
    """The tables of `tables.DETAILS`. They depend on nothing but the workspace and its seed."""
    context, casebook = Context(workspace), Casebook(workspace.name)
    found = as_tables(context, {kind: each.run(context) for kind, each in DETECTORS.items()})
    find_blockers(workspace, casebook)
    explain_gap(workspace.held_out, workspace.settings.seed, casebook)
    weigh_scenarios(workspace, context.sample, casebook)
    for curve in list(context.shared(curves).values())[:40]:
        if curve.students[0] >= MIN_POINT_STUDENTS:
            casebook.record("curves", curve.rows())
    rest = casebook.tables()
    skipped = pl.concat([found["not_assessed"], rest["not_assessed"]])
    return rest | found | {"not_assessed": skipped, "steps": with_kcs_as_text(context.steps)}
