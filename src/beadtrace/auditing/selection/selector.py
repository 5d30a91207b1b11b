"""From every workspace's candidates to its findings: beyond chance, causes first, and ranked."""

from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from beadtrace.auditing.selection.kinds import FALSIFY_MARKS, SEARCHED
from beadtrace.auditing.selection.tables import HIGH, LOW, MEDIUM
from beadtrace.auditing.tables import Row
from beadtrace.evaluation.groups import q_values
from beadtrace.evaluation.intervals import SIGNIFICANCE, STRICT_SIGNIFICANCE

HIGH_SCORE = 3  # Also how many times a high finding's cost counts in the ranking.


def select(candidates: pl.DataFrame, overlaps: pl.DataFrame, tests: pl.DataFrame) -> list[Row]:
    """Choose which candidate effects to report, and return them as findings in rank order.

    It keeps those that pass the false discovery rate, and marks each that another explains with
    that one as its `cause`. One that a wrong key or a never right step explains is dropped. Each
    finding is a dict, which also gets `q_value`, `severity`, `impact` and `own_share`: the share of
    its avoidable errors that no earlier finding counts.
    """
    tested = candidates.with_columns(q_value=_q_values(candidates, tests))
    discoveries = tested.filter(pl.col("q_value") <= SIGNIFICANCE)
    # Other students would often not show a finding that is less sure, so it stays low.
    discoveries = discoveries.with_columns(is_sure=pl.col("q_value") <= STRICT_SIGNIFICANCE)
    found = {(row["workspace"], row["finding"]): row for row in discoveries.to_dicts()}
    shares = defaultdict(list)
    for workspace, finding, cause, share, common in overlaps.iter_rows():
        shares[workspace, finding].append((share, common, (workspace, cause)))
    # Candidates are numbered so that each comes after whatever may explain it.
    for name in sorted(found):
        finding = found[name]
        earlier = [(share, common, found[at]) for share, common, at in shares[name] if at in found]
        causes = [(share, other) for share, _, other in earlier if _may_explain(other, finding)]
        counted = sum(common for _, common, other in earlier if not other["cause"])
        finding |= {"cause": None, "own_share": max(1 - counted, 0)}
        if sum(share for share, _ in causes) >= 0.5:
            cause = max(causes, key=lambda each: each[0])[1]
            finding["cause"] = cause["finding"]
            # A cause is as bad, and as sure to matter, as what it does.
            cause["score"] = max(cause["score"], finding["score"])
            cause["is_sure"] |= finding["is_sure"]
            if cause["kind"] in FALSIFY_MARKS:
                del found[name]
    return sorted((row | graded(row) for row in found.values()), key=rank_order)


def _may_explain(cause: Row, finding: Row) -> bool:
    """Return whether `finding` may be counted as a side effect of `cause`."""
    if cause["cause"]:
        return False
    if cause["kind"] in SEARCHED:  # A search also finds slight faults, which merely go with others.
        return bool(graded(cause)["severity"] != LOW)
    # An edit to the KC model stands on its own test, unless the marks that it rests on are false.
    return finding["held_out_gain"] is None or cause["kind"] in FALSIFY_MARKS


def graded(finding: Row) -> Row:
    """Return a dict of a finding's `severity` (high, medium or low) and its `impact`.

    The impact is its cost, tripled if the severity is high. The severity comes from its `score`,
    but is always low for a side effect, or where the evidence is not strong.
    """
    score = 0 if finding["cause"] or not finding["is_sure"] else finding["score"]
    severity = HIGH if score >= HIGH_SCORE else MEDIUM if score >= 1 else LOW
    weight = HIGH_SCORE if severity == HIGH else 1
    return {"severity": severity, "impact": finding["cost"] * weight}


def rank_order(finding: Row) -> tuple[Any, ...]:
    """Return a finding's sort key: causes before side effects, low severity last, then impact."""
    return (
        finding["cause"] is not None,
        finding["severity"] == LOW,
        -finding["impact"],
        -finding["score"],
        finding["workspace"],
        finding["finding"],
    )


def _q_values(candidates: pl.DataFrame, tests: pl.DataFrame) -> pl.Series:
    """Return each candidate's q-value, among all tests of its kind in the portfolio."""
    found, p_values = np.ones(candidates.height), candidates["p_value"].to_numpy()
    for kind, total in tests.group_by("kind").agg(pl.sum("tests")).iter_rows():
        own = np.flatnonzero((candidates["measured_as"] == kind).to_numpy())
        found[own] = q_values(p_values[own], total)
    return pl.Series(found)
