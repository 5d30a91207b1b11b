"""What an audit produces."""

from dataclasses import dataclass
from typing import Any

import polars as pl

FORMAT_VERSION = 1

# Student ids that start with this mark a log, and so its report, as simulated.
SIMULATED_PREFIX = "simulated-"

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

REMAP_COLUMNS = ("kcs", "bkt_auc", "dkt_auc", "auc_gap", "gap_low", "gap_high")


def noted(words: str) -> pl.Expr:
    """Whether a workspace's note holds these words."""
    return pl.col("note").str.contains(words, literal=True).fill_null(False)


def auc_column(model: str) -> str:
    return f"{model.replace('-', '_')}_auc"


def measured_schema(models: tuple[str, ...], remap: bool) -> pl.Schema:
    """WORKSPACES, with the columns that further models and a new KC mapping add."""
    further = {auc_column(model): pl.Float64() for model in models}
    remapped = {f"remap_{name}": WORKSPACES[name] for name in REMAP_COLUMNS if remap}
    return pl.Schema({**WORKSPACES, **further, **remapped})


@dataclass(frozen=True)
class AuditTables:
    workspaces: pl.DataFrame  # See `measured_schema`.
    kcs: pl.DataFrame  # BKT's parameter table.
    findings: pl.DataFrame
    details: dict[str, pl.DataFrame]  # The diagnosis tables, each with a `workspace` column.
    workspace_info: pl.DataFrame  # `workspace`, then text attributes to group by.
    summary: dict[str, Any]  # What summary.json holds.
