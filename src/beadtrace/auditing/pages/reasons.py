"""Why a workspace has its priority, in words."""

from typing import Any

import polars as pl

from beadtrace.auditing.evidence.steps import IS_ASSESSED
from beadtrace.auditing.grouping import costliest
from beadtrace.auditing.pages.names import Names
from beadtrace.auditing.selection.ranking import priority_terms
from beadtrace.auditing.selection.tables import IS_NAMED
from beadtrace.auditing.tables import Row
from beadtrace.pages.words import listed, roughly

RULES = {
    "failure_rank": (
        "The failure rank orders workspaces by the low end of the failure rate's 95% interval, so "
        "a small workspace cannot lead by luck."
    ),
    "quit_rank": "The quit rank orders them by the low end of the quit rate's 95% interval.",
    "gap_rank": "The gap rank orders them by the low end of the gap's 95% interval.",
    "priority": (
        "Priority orders workspaces by (failure rate + quit rate + excess error rate + 2 "
        "\N{MULTIPLICATION SIGN} gap) \N{MULTIPLICATION SIGN} \N{SQUARE ROOT}students, with each "
        "metric at the low end of its interval, and at 0 where that is negative or cannot be "
        "judged. The gap leaves out the parts that student ability and a step's position explain, "
        "since no edit to the KCs would remove them, and counts only where BKT predicts better "
        "than chance."
    ),
}

_NOTABLE = 0.04  # Of a term of priority.


def reasons(workspaces: pl.DataFrame, details: dict[str, pl.DataFrame], names: Names) -> pl.Series:
    """Return a series of each workspace's reason for its priority, or null if it has no priority.

    A reason is a few sentences on the metrics that stand out, and the KCs and steps that cost most.
    """
    terms = workspaces.select(**priority_terms()).fill_null(0).to_dicts()
    blockers = _leaders(details["blockers"], pl.col("share"), "kc")
    errors = pl.col("attempts") * pl.col("error_rate")
    kcs = _leaders(details["kc_ranking"], errors + pl.col("avoidable_errors"), "kc")
    named = details["steps"].filter(IS_NAMED, IS_ASSESSED)
    steps = _leaders(named, errors * pl.col("error_rate"), "problem", "step")
    found: list[str | None] = []
    for row, own in zip(workspaces.to_dicts(), terms, strict=True):
        name = row["workspace"]
        notable = sorted((term for term in own if own[term] >= _NOTABLE), key=lambda t: -own[t])
        sentences = [_metric(term, row) for term in notable]
        stopped = listed([names.kc(name, kc) for (kc,) in blockers.get(name, [])])
        on_kcs = listed([names.kc(name, kc) for (kc,) in kcs.get(name, []) if row["kcs"] > 1])
        on_steps = names.steps(name, steps.get(name, []))
        if stopped and "failure" in notable:
            sentences.append(f"Those who fail most often lack {stopped}.")
        elif on_kcs:
            sentences.append(f"The KCs to look at first are {on_kcs}.")
        if on_steps:
            sentences.append(f"The steps to look at first are {on_steps}.")
        plain = ["No metric that could be judged is high enough to stand out."] * (not notable)
        found.append(None if row["priority"] is None else " ".join(plain + sentences))
    return pl.Series("reason", found, pl.String)


def _leaders(table: pl.DataFrame, size: pl.Expr, *columns: str) -> dict[str, list[Any]]:
    """Return, by workspace, the `columns` of its two rows with the largest `size`, as tuples."""
    return costliest(table, size, 2).select("workspace", *columns).rows_by_key("workspace")


def _metric(term: str, row: Row) -> str:
    """Write a sentence on one `term` of a workspace's priority, such as "failure" or "gap"."""
    if term == "failure":
        return (
            f"{row['failures']:,} of the {row['completions']:,} students who completed it "
            f"({row['failure_rate']:.0%}) reached the cap without mastery."
        )
    if term == "quit":
        return (
            f"{row['quits']:,} of the {row['students'] - row['at_work']:,} students who started "
            f"({row['quit_rate']:.0%}) quit before finishing."
        )
    if term == "gap":
        return (
            f"DKT predicts its answers better than BKT by {row['auc_gap']:.3f} AUC, and student "
            "ability does not explain that, so its KC model misses something."
        )
    avoidable = row["avoidable_errors"]
    more = f", and about {roughly(avoidable)} errors could be avoided" * bool(avoidable)
    return f"{row['error_rate']:.0%} of its first attempts are wrong{more}."
