"""Upgrading the tables of older audit folders to the present format, as they are read."""

from typing import Any

import polars as pl

from beadtrace.auditing.evidence.gap import MIN_STUDENTS, GapStatus
from beadtrace.auditing.pages.reasons import RULES
from beadtrace.auditing.selection.keys import fault_key, kc_pair
from beadtrace.auditing.selection.tables import DETAILS, FINDINGS
from beadtrace.auditing.stopping.rule import RuleKind
from beadtrace.auditing.tables import FORMAT_VERSION, LOGGED, WORKSPACES, FailureStatus, Tables


def migrated(tables: Tables, summary: dict[str, Any]) -> tuple[Tables, dict[str, Any]]:
    """Upgrade a stored audit's tables and summary to the present format version.

    Returns the tables by name, and the summary. Every stored value is kept. What an earlier
    version did not measure is left empty.
    """
    if (version := summary["format_version"]) == 1:
        tables, summary = _from_version_1(tables), _summary_from_version_1(summary)
    if version < FORMAT_VERSION:
        tables |= {name: _with_keys(tables[name]) for name in ("findings", "workspace_findings")}
        summary = {"migrated_from": version} | summary | {"format_version": FORMAT_VERSION}
    schemas = {"workspaces": WORKSPACES, "findings": FINDINGS, **DETAILS}
    filled = {name: _filled(tables.get(name), each) for name, each in schemas.items()}
    return tables | filled, summary


def _filled(table: pl.DataFrame | None, schema: pl.Schema) -> pl.DataFrame:
    """Give a stored table the columns that it lacks, empty. Columns beyond the schema stay."""
    if table is None:
        return schema.to_frame()
    absent = [pl.lit(None, kind).alias(name) for name, kind in schema.items() if name not in table]
    return table.with_columns(absent).select(*schema, pl.exclude(*schema))


def _with_keys(findings: pl.DataFrame) -> pl.DataFrame:
    """Add `key` to findings stored before version 3, from their kind, workspace and KCs."""
    named = findings.select("kind", "workspace", "kc", "related_kc").iter_rows()
    keys = [fault_key(kind, workspace, *kc_pair(*kcs)) for kind, workspace, *kcs in named]
    return findings.with_columns(key=pl.Series(keys, dtype=pl.String))


def _from_version_1(tables: Tables) -> Tables:
    """Add to the tables of a version 1 audit the columns that later versions need."""

    def code(*cases: tuple[pl.Expr, str], otherwise: str) -> pl.Expr:
        coded = [pl.when(condition).then(pl.lit(str(value))) for condition, value in cases]
        return pl.coalesce(*coded, pl.lit(str(otherwise)))

    error, ranked = pl.col("students").is_null(), pl.col("failure_rank").is_not_null()
    small = pl.col("students") < MIN_STUDENTS
    workspaces = tables["workspaces"].with_columns(
        rule=code(
            (pl.col("failure_source") == LOGGED, LOGGED),
            (ranked, RuleKind.BKT),
            otherwise=RuleKind.UNKNOWN,
        ),
        failure_status=code(
            (error, FailureStatus.ERROR),
            (ranked, FailureStatus.MEASURED),
            (small | (pl.col("completions") < MIN_STUDENTS), FailureStatus.TOO_FEW_STUDENTS),
            otherwise=FailureStatus.NO_RULE,
        ),
        gap_status=code(
            (error, GapStatus.ERROR),
            (pl.col("auc_gap").is_not_null(), GapStatus.MEASURED),
            (pl.col("kcs") == 0, GapStatus.NO_KCS),
            (small, GapStatus.TOO_FEW_STUDENTS),
            otherwise=GapStatus.TOO_FEW_ANSWERS,
        ),
    )
    findings = tables["findings"].with_columns(workspaces=pl.lit(1, pl.Int64))
    return tables | {
        "workspaces": workspaces,
        "findings": findings,
        "workspace_findings": findings,
        "curves": tables["curves"].with_columns(last_opportunity="opportunity"),
        "what_if": tables["what_if"].with_columns(unit=pl.lit("problems")),
    }


def _summary_from_version_1(summary: dict[str, Any]) -> dict[str, Any]:
    return summary | {
        "settings": {"in_a_row": None, "by": None} | summary["settings"],
        "quartiles": {"quit_rate": None} | summary["quartiles"],
        "rules": {"quit_rank": RULES["quit_rank"]} | summary["rules"],
    }
