"""Which workspaces to look at first."""

import polars as pl

from beadtrace.auditing.detectors.effect import Kind
from beadtrace.auditing.evidence.gap import MIN_STUDENTS
from beadtrace.auditing.selection.tables import FINDINGS
from beadtrace.auditing.tables import FailureStatus, Row
from beadtrace.evaluation.intervals import FEWEST_STUDENTS


def priority_terms() -> dict[str, pl.Expr]:
    """Return expressions for the four metrics that add up to a workspace's priority, by name.

    They are the failure rate, quit rate, AUC gap and excess error rate. Each is at the low end of
    its interval, or null where it cannot be judged.
    """
    supported = pl.col("failure_status").is_in([FailureStatus.MEASURED, FailureStatus.NO_CAP])
    ended = pl.col("students") - pl.col("at_work")
    # Without the parts that no edit to the KCs would remove. AUC spans only half of the scale.
    explained = pl.sum_horizontal(pl.col("position_gap", "ability_gap").clip(0))
    gap = 2 * (pl.col("gap_low") - explained).clip(0) * pl.col("bkt_beats_chance")
    return {
        "failure": pl.when(supported).then("failure_low"),
        "quit": pl.when(ended >= MIN_STUDENTS).then("quit_low"),
        "gap": gap,
        "errors": pl.when(pl.col("students") >= FEWEST_STUDENTS).then("excess_error_low"),
    }


def is_judged(metric: str) -> pl.Expr:
    """Return an expression for whether each ranked workspace can be judged on a metric.

    metric: a key of `priority_terms`, such as "quit". A quit rate of 0 has no rank, but is judged.
    """
    return pl.coalesce(f"{metric}_rank", priority_terms()[metric]).is_not_null()


def judged_rates() -> list[pl.Expr]:
    """Return expressions for the failure and quit rates, each null where it cannot be judged."""
    return [pl.when(is_judged(name)).then(f"{name}_rate") for name in ("failure", "quit")]


def rank(measured: pl.DataFrame, findings: list[Row]) -> pl.DataFrame:
    """Rank the workspaces, and return their table with the one to look at first on top.

    It fills in each one's avoidable errors, its rank on each metric, and its overall `priority`.
    That goes by the sum of `priority_terms`, times the square root of the number of students.

    findings: those from `select`. Errors that several of them have in common count once.
    """
    # Failing students' errors are other findings' too, or else no fault of any content.
    causes = [row for row in findings if not row["cause"] and row["kind"] != Kind.LOW_MASTERY]
    errors = pl.col("avoidable_errors", "avoidable_errors_low") * pl.col("own_share")
    table = pl.DataFrame(causes, FINDINGS | {"own_share": pl.Float64})
    totals = table.group_by("workspace").agg(errors.sum().name.prefix("all_"))
    terms, known = priority_terms(), pl.col("students").is_not_null()
    score = pl.sum_horizontal(terms.values()) * pl.col("students").sqrt()
    return (
        measured.join(totals, "workspace", "left")
        .with_columns(
            avoidable_errors=pl.when(known).then(pl.col("all_avoidable_errors").fill_null(0)),
            excess_error_low=pl.max_horizontal(
                "excess_error_low", pl.col("all_avoidable_errors_low") / pl.col("attempts")
            ),
        )
        .drop("all_avoidable_errors", "all_avoidable_errors_low")
        # Ties go to the workspace with more students, then by name.
        .sort("students", "workspace", descending=[True, False], nulls_last=True)
        .with_columns(priority_score=pl.when(pl.coalesce(terms.values()).is_not_null()).then(score))
        .with_columns(
            failure_rank=_place(terms["failure"]),
            quit_rank=_place(terms["quit"].replace(0, None)),
            gap_rank=_place(pl.col("gap_low")),
            priority=_place(pl.col("priority_score")),
        )
        .sort("priority", nulls_last=True, maintain_order=True)
    )


def _place(value: pl.Expr) -> pl.Expr:
    return value.rank("ordinal", descending=True).cast(pl.Int64)
