"""What an audit produces."""

from dataclasses import dataclass
from typing import Any

import polars as pl

FORMAT_VERSION = 1

WORKSPACES = pl.Schema(
    {
        "workspace": pl.String(),
        "priority": pl.Int64(),  # 1 = look here first; null where neither metric can be judged.
        "students": pl.Int64(),
        "completions": pl.Int64(),
        "attempts": pl.Int64(),
        "kcs": pl.Int64(),
        "failures": pl.Int64(),
        "failure_rate": pl.Float64(),
        "failure_low": pl.Float64(),
        "failure_high": pl.Float64(),
        "failure_source": pl.String(),
        "bkt_auc": pl.Float64(),
        "dkt_auc": pl.Float64(),
        "auc_gap": pl.Float64(),
        "gap_low": pl.Float64(),
        "gap_high": pl.Float64(),
        "failure_rank": pl.Int64(),
        "gap_rank": pl.Int64(),
        "priority_score": pl.Float64(),
        "reason": pl.String(),  # Why it has this priority, in plain words.
        "note": pl.String(),  # What could not be judged, and why.
    }
)


@dataclass(frozen=True)
class AuditTables:
    workspaces: pl.DataFrame  # WORKSPACES, then `<model>_auc` for each further model.
    kcs: pl.DataFrame  # BKT's parameter table.
    findings: pl.DataFrame
    details: dict[str, pl.DataFrame]  # The diagnosis tables, each with a `workspace` column.
    workspace_info: pl.DataFrame  # `workspace`, then text attributes to group by.
    summary: dict[str, Any]  # What summary.json holds.
