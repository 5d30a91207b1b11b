"""The portfolio as a whole: totals, quartiles, correlations and what to keep in mind."""

from typing import Any

import numpy as np
import polars as pl

from beadtrace.auditing.gap import MIN_STUDENTS
from beadtrace.auditing.ranking import RANKED_FAILURE_RATE, RULES, UNSUPPORTED_NOTE
from beadtrace.auditing.stopping.mastery import REPLAYED, UNCAPPED_NOTE
from beadtrace.auditing.tables import noted
from beadtrace.auditing.workspace import FAILED_NOTE, LACKING_NOTE, UNORDERED_NOTE

_QUANTILES = {"min": 0, "q1": 0.25, "median": 0.5, "q3": 0.75, "max": 1}
_SPREADS = ("kcs", "completions", "attempts", "failure_rate", "dkt_auc", "bkt_auc", "auc_gap")


def summarise(workspaces: pl.DataFrame, students: int, own_params: bool) -> dict[str, Any]:
    judged = workspaces.with_columns(failure_rate=RANKED_FAILURE_RATE)
    return {
        "totals": {
            "workspaces": workspaces.height,
            "students": students,
            "attempts": workspaces["attempts"].sum(),
            "kcs": workspaces["kcs"].sum(),
            "ranked": workspaces["priority"].count(),
        },
        "quartiles": {name: _quartiles(judged[name]) for name in _SPREADS},
        "correlations": {
            f"gap_{name}": _correlation(judged.select("auc_gap", name))
            for name in ("failure_rate", "attempts")
        },
        "rules": RULES,
        "caveats": _caveats(workspaces, own_params),
    }


def _quartiles(values: pl.Series) -> dict[str, float | None] | None:
    if not values.count():
        return None
    return {name: values.quantile(share, "linear") for name, share in _QUANTILES.items()}


def _correlation(pairs: pl.DataFrame) -> dict[str, float] | None:
    """Pearson's r, with Fisher's 95% interval."""
    pairs = pairs.drop_nulls()
    if pairs.height < 4 or any(column.n_unique() == 1 for column in pairs):
        return None
    r = float(np.corrcoef(pairs.to_numpy().T)[0, 1])
    centre = np.arctanh(np.clip(r, -1 + 1e-12, 1 - 1e-12))
    low, high = np.tanh(centre + np.array([-1.96, 1.96]) / np.sqrt(pairs.height - 3)).tolist()
    return {"r": r, "low": low, "high": high, "workspaces": pairs.height}


def _caveats(workspaces: pl.DataFrame, own_params: bool) -> list[str]:
    def where(condition: pl.Expr, sentence: str) -> list[str]:
        count, total = workspaces.filter(condition).height, workspaces.height
        scope = "" if count == total else f" This applies to {count:,} of {total:,} workspaces."
        return [sentence + scope] if count else []

    replayed_with = (
        "the parameters given"
        if own_params
        else "fitted parameters; the tutor's own (--bkt-params) may give other rates"
    )
    return [
        *where(noted(FAILED_NOTE), "An error stopped the analysis; the note names it."),
        *where(
            (pl.col("failure_source") == REPLAYED) & ~noted(UNSUPPORTED_NOTE),
            f"The log has no mastery status, so failure rates are replayed with {replayed_with}.",
        ),
        *where(
            noted(UNCAPPED_NOTE),
            f"{UNCAPPED_NOTE} Read those rates as upper bounds, or give --max-problems.",
        ),
        *where(noted(LACKING_NOTE), LACKING_NOTE),
        *where(noted(UNSUPPORTED_NOTE), UNSUPPORTED_NOTE),
        *where(noted(UNORDERED_NOTE), UNORDERED_NOTE),
        *where(
            noted("Too small"),
            f"A metric needs {MIN_STUDENTS} students, with both right and wrong answers. Where "
            "there are too few it is not judged, and priority leaves it out.",
        ),
        *where(
            pl.col("failure_rank").is_null() & ~noted(UNSUPPORTED_NOTE) & ~noted("Too small"),
            "The failure rate cannot be judged, so priority leaves it out; the note says why.",
        ),
        *where(
            pl.col("gap_rank").is_null() & ~noted("Too small"),
            "The gap cannot be judged, so priority leaves it out; the note says why.",
        ),
    ]
