"""What the report opens with, as plain text for a terminal or a notebook."""

from textwrap import fill, indent

from beadtrace.auditing.pages.findings import SINCE, Findings
from beadtrace.auditing.pages.names import quoted
from beadtrace.auditing.pages.tickets import heading
from beadtrace.auditing.tables import AuditTables, Row
from beadtrace.pages.words import percent, plural, upper_first

_WIDTH = 96


def opening(tables: AuditTables) -> str:
    """Return a plain-text summary of an audit, for a terminal or a notebook.

    It gives the log's size, what changed since the last audit, and the findings to fix first. For a
    small log, or one with no findings, it also lists the hardest steps.
    """
    shown, totals = Findings(tables), tables.summary["totals"]
    data = "simulated attempt" if tables.summary["simulated"] else "attempt"
    where = plural(tables.workspaces.height, "workspace")
    lines = [f"Audit of {plural(totals['attempts'], data)} in {where}."]
    since, first = shown.since_last_run(), shown.first_to_fix()
    for name, label in SINCE.items():
        lines += [f"{label}: {heading(finding)}" for finding in since[name]]
    if (shown.is_small or not first) and (hardest := shown.hardest_steps()):
        lines += ["", "The hardest steps, with 95% intervals"]
        for number, step in enumerate(hardest, 1):
            place = f" (in {step['workspace']})" * (tables.workspaces.height > 1)
            lines.append(f"{number:2}. {_hard_step(step, shown)}{place}")
    lines += ["", "Fix these first" if first else "No fault was clear and large enough to report."]
    for number, finding in enumerate(first, 1):
        lines.append(f"{number:2}. [{finding['severity']}] {heading(finding)}")
        words = filter(None, (finding["evidence"], finding["action"]))
        lines += [indent(fill(each, _WIDTH), "    ") for each in words]
    return "\n".join([*lines, ""])


def _hard_step(step: Row, shown: Findings) -> str:
    name = shown.names.step(step["workspace"], (step["problem"], step["step"] or None))
    if step["problem"] is None and step["step"] is None:
        name = quoted(step["kcs"] or "no KC")
    rate, low, high = (percent(step[column]) for column in ("error_rate", "low", "high"))
    answer = f", most often {quoted(step['common_error'])}" if step["common_error"] else ""
    return f"{upper_first(name)}: {rate} wrong ({low} to {high}){answer}"
