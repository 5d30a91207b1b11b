"""A KC or step that nobody gets right: a fault of grading or logging, not of teaching."""

from typing import NamedTuple

import numpy as np
import polars as pl

from beadtrace.auditing.detectors.bars import share_bar
from beadtrace.auditing.detectors.chance import p_of_at_least
from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.detector import Detector, Results
from beadtrace.auditing.detectors.finding import Finding, Tested
from beadtrace.auditing.detectors.gains import gain_of_mending
from beadtrace.auditing.detectors.phrases import step_names


class Thresholds(NamedTuple):
    students: int = 10
    right: float = 0.01
    hardest: float = 0.15  # The share right on a step that is merely very hard: the null.
    of_errors: float = 0.25  # Steps with this share of their KC's errors explain its other faults.


def find(context: Context, limit: Thresholds) -> Results:
    steps = context.steps.with_row_index("item").with_columns(
        errors=(pl.col("error_rate") * pl.col("attempts")).round().cast(pl.Int64)
    )
    # Fewer attempts could never rule out chance, so they are no test.
    fewest = np.log(0.05) / np.log(1 - limit.hardest)
    yield Tested(len(context.sample.kc_names) + int((steps["attempts"] >= fewest).sum()))
    for kc, broken in _groups(steps, limit):
        students = context.students_at(broken["item"].to_numpy())
        if students >= limit.students:
            yield _finding(context, kc, broken, students, steps, limit)


def _groups(steps: pl.DataFrame, limit: Thresholds) -> list[tuple[str | None, pl.DataFrame]]:
    """Each KC that nobody gets right; then such steps of the other KCs, by their first KC."""
    if not (steps["error_rate"] >= 1 - limit.right).any():
        return []
    tags = steps.with_columns(kc="kcs").explode("kc", empty_as_null=False)
    whole = tags.filter((pl.sum("errors") >= (1 - limit.right) * pl.sum("attempts")).over("kc"))
    single = steps.filter(
        pl.col("error_rate") >= 1 - limit.right,
        pl.col("students") >= limit.students,
        ~pl.col("item").is_in(whole["item"].implode()),
    ).with_columns(kc=pl.col("kcs").list.first())
    parts = pl.concat([whole, single]).sort("kc", "item").partition_by("kc")
    return [(part["kc"][0], part) for part in parts]


def _finding(
    context: Context,
    kc: str | None,
    broken: pl.DataFrame,
    students: int,
    steps: pl.DataFrame,
    limit: Thresholds,
) -> Finding:
    attempts, errors = int(broken["attempts"].sum()), int(broken["errors"].sum())
    others = int(steps["attempts"].sum()) - attempts
    others_right = others - (int(steps["errors"].sum()) - errors)
    of_kc = steps.filter(pl.col("kcs").list.contains(kc)) if kc else steps
    if broken.height == of_kc.height:
        where = "this KC" if kc else "this workspace"
    else:
        where = step_names(broken.sort("attempts", descending=True, maintain_order=True))
    rows = context.attempts_at(broken["item"].to_numpy())
    gain = gain_of_mending(context, rows, others_right / max(others, 1))
    elsewhere = f" Elsewhere {others_right / others:.0%} are right." if others else ""
    bars = [share_bar("Here", attempts - errors, attempts, flagged=True)]
    return Finding(
        kc=kc if errors >= limit.of_errors * int(of_kc["errors"].sum()) else None,
        # A student's tries at one broken step are alike, so only a few of each count.
        p_value=p_of_at_least(
            round(min(attempts, 3 * students) * errors / attempts),
            min(attempts, 3 * students),
            1 - limit.hardest,
        ),
        evidence=f"{attempts - errors:,} of {attempts:,} first attempts at {where} are right, from "
        f"{students:,} students." + elsewhere,
        action="Check the answer key, and that right answers are logged here: this is a fault of "
        "grading or logging, which teaching will not mend.",
        gain=gain,
        supposing="that they become as easy as the other steps",
        benefit="Students would stop being marked wrong whatever they do.",
        steps=broken,
        measure="Share right",
        bars=[*bars, share_bar("Other steps", others_right, others)] if others else bars,
    )


DETECTOR = Detector(
    kind="never_right",
    title="Nobody gets it right",
    thresholds=Thresholds(),
    find=find,
    imitates=(
        *("too_hard", "no_learning", "wheel_spinning", "degenerate_fit"),
        *("merged_kc", "duplicate_kc", "common_error"),
    ),
    holds_students_back=True,
    one_fix=True,
)
