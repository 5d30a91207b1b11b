"""The same fault in many workspaces is one finding."""

import polars as pl

from beadtrace.auditing.detectors.selection import select_findings


def conclude(details: dict[str, pl.DataFrame]) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
    """The audit's findings and its finished details, from all workspaces' tables stacked."""
    findings, key = select_findings(details), ["workspace", "finding"]
    steps = details["finding_steps"].join(findings, on=key, how="semi", maintain_order="left")
    return findings, details | {"workspace_findings": findings, "finding_steps": steps}
