"""The record of earlier audits into the same folder, and of what changed since the last one."""

from datetime import date

import polars as pl

from beadtrace.auditing.selection.changes import finding_changes
from beadtrace.auditing.selection.tables import DETAILS, HIGH, MEDIUM
from beadtrace.auditing.tables import AuditTables, Tables


def history_tables(audit: AuditTables, earlier: AuditTables | None) -> Tables:
    """Return the tables `history` and `changes`, which compare an audit with the one it replaces.

    `history` has a row of totals for each audit into the folder, with this one last. `changes` says
    which findings are new or fixed. Auditing the same files again replaces the last row. A log that
    shares no workspace with the earlier one starts a new history.
    """
    names = audit.workspaces["workspace"].implode()
    if earlier is None or not earlier.workspaces["workspace"].is_in(names).any():
        history, changes = DETAILS["history"].to_frame(), finding_changes(None, audit)
    elif earlier.summary["inputs"] and earlier.summary["inputs"] == audit.summary["inputs"]:
        history = earlier.details["history"].head(-1)
        changes = earlier.details["changes"] if history.height else finding_changes(None, audit)
    else:
        history, changes = earlier.details["history"], finding_changes(earlier, audit)
    causes, workspaces = audit.findings.filter(pl.col("cause").is_null()), audit.workspaces
    # A workspace whose audit failed has no error rate, so its attempts are left out of the mean.
    rated = workspaces.drop_nulls("error_rate")
    row = {
        "run": history.height + 1,
        "audited": date.today(),
        "log_end": audit.log_end,
        "students": audit.summary["totals"]["students"],
        "attempts": audit.summary["totals"]["attempts"],
        **{level: causes.filter(severity=level).height for level in (HIGH, MEDIUM)},
        "error_rate": rated.select(pl.col("error_rate").dot("attempts") / pl.sum("attempts"))[0, 0],
        "avoidable_errors": workspaces["avoidable_errors"].sum(),
    }
    return {"history": history.vstack(pl.DataFrame([row], DETAILS["history"])), "changes": changes}
