"""Which workspaces to look at first, and why."""

from typing import Any

import polars as pl

from beadtrace.auditing.gap import MIN_STUDENTS
from beadtrace.auditing.stopping.mastery import UNCAPPED_NOTE
from beadtrace.auditing.tables import noted

RULES = {
    "failure_rank": (
        "The failure rank orders workspaces by the low end of the failure rate's 95% interval, so "
        "a small workspace cannot lead by luck."
    ),
    "gap_rank": "The gap rank orders them by the low end of the gap's 95% interval.",
    "priority": (
        "Priority orders them by (failure rate + 2 \N{MULTIPLICATION SIGN} gap) "
        "\N{MULTIPLICATION SIGN} \N{SQUARE ROOT}students, with each metric at the low end of its "
        "interval, and at 0 where that is negative or cannot be judged. The gap is doubled because "
        "AUC spans only 0.5 to 1; the square root lets reach count without drowning severity."
    ),
}

UNSUPPORTED_NOTE = (
    "This log cannot support a failure rate. It has no mastery status and shows no problem cap, "
    "and a replay leaves most students unmastered, so the tutor passed them by another rule. "
    "The replayed rate is only an upper bound, and nothing is ranked on it. Give --bkt-params and "
    "--max-problems to change that."
)

RANKED_FAILURE_RATE = pl.when(pl.col("failure_rank").is_not_null()).then("failure_rate")

_NOTABLE_FAILURE_RATE, _NOTABLE_GAP = 0.05, 0.02


def rank(measured: pl.DataFrame) -> pl.DataFrame:
    """Fill in the ranks, the priority and its reason, and sort by priority."""
    uncapped = noted(UNCAPPED_NOTE)
    # One workspace may well fail most of its students, but a tutor does not do so in most.
    if measured.select((pl.col("failure_rate") > 0.5).filter(uncapped).mean() > 0.5).item():
        measured = measured.with_columns(
            pl.col("note").str.replace(UNCAPPED_NOTE, UNSUPPORTED_NOTE, literal=True),
            failure_low=pl.when(uncapped).then(0.0).otherwise("failure_low"),
        )
    supported = (pl.col("completions") >= MIN_STUDENTS) & ~noted(UNSUPPORTED_NOTE)
    failure = pl.when(supported).then("failure_low")
    gap = pl.col("gap_low")
    severity = failure.fill_null(0) + 2 * gap.clip(lower_bound=0).fill_null(0)
    judged = failure.is_not_null() | gap.is_not_null()
    # Ties go to the workspace with more students, then by name.
    ranked = (
        measured.sort("students", "workspace", descending=[True, False], nulls_last=True)
        .with_columns(priority_score=pl.when(judged).then(severity * pl.col("students").sqrt()))
        .with_columns(
            failure_rank=_place(failure),
            gap_rank=_place(gap),
            priority=_place(pl.col("priority_score")),
        )
        .sort("priority", nulls_last=True, maintain_order=True)
    )
    reasons = [_reason(row) for row in ranked.iter_rows(named=True)]
    return ranked.with_columns(reason=pl.Series(reasons, dtype=pl.String))


def _place(value: pl.Expr) -> pl.Expr:
    return value.rank("ordinal", descending=True).cast(pl.Int64)


def _reason(row: dict[str, Any]) -> str | None:
    if row["priority"] is None:
        return None
    weighed = []
    if row["failure_rank"] and row["failure_low"] >= _NOTABLE_FAILURE_RATE:
        sentence = (
            f"{row['failures']:,} of the {row['completions']:,} students who completed it "
            f"({row['failure_rate']:.0%}) left with a KC unmastered."
        )
        weighed.append((row["failure_low"], sentence))
    if row["gap_rank"] and row["gap_low"] >= _NOTABLE_GAP:
        sentence = (
            f"DKT predicts its answers better than BKT by {row['auc_gap']:.3f} AUC, so its KC "
            "model misses something."
        )
        weighed.append((2 * row["gap_low"], sentence))
    sentences = [sentence for _, sentence in sorted(weighed, reverse=True)]
    return " ".join(sentences) or "No metric that could be judged is high enough to stand out."
