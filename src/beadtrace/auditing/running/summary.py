"""What summary.json holds: the inputs and settings, totals, quartiles, correlations and caveats."""

from typing import Any

import numpy as np
import polars as pl

import beadtrace
from beadtrace.auditing.evidence.evidence import typical_error_rate
from beadtrace.auditing.evidence.gap_sources import SMALLEST_GAP
from beadtrace.auditing.pages import wording
from beadtrace.auditing.pages.reasons import RULES
from beadtrace.auditing.running.portfolio import Given
from beadtrace.auditing.selection.ranking import judged_rates
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.tables import FORMAT_VERSION, REPLAYED, flagged, is_simulated
from beadtrace.evaluation.intervals import Z
from beadtrace.logs import Partitioned

_QUANTILES = {"min": 0, "q1": 0.25, "median": 0.5, "q3": 0.75, "max": 1}
_SPREADS = (
    *("kcs", "completions", "attempts", "failure_rate", "quit_rate"),
    *("dkt_auc", "bkt_auc", "auc_gap"),
)
_INFERRED = (
    "The log has no mastery status, so failing and quitting are judged by the stopping rule that "
    "best predicts where students stop."
)


def provenance(log: Partitioned, settings: Settings, given: Given) -> dict[str, Any]:
    """Return a dict of what summary.json says of the software, the settings and the input."""
    smallest = min(log.pieces, key=lambda piece: piece.rows)
    stated = "threshold", "max_problems", "in_a_row", "by", "seed"
    return {
        "format_version": FORMAT_VERSION,
        "package_version": beadtrace.__version__,
        "seed": settings.seed,
        "simulated": is_simulated(smallest.load_coded()["student"]),
        "settings": {name: getattr(settings, name) for name in stated}
        | {"models": list(settings.models)}
        | {"bkt_params": given.bkt_params is not None, "remap": given.remap is not None},
        "typical_error_rate": typical_error_rate(log.summary.mean_score),
        "inputs": [{"name": name, "digest": digest} for name, digest in log.digests.items()],
        "reading": log.summary.as_json() | {"remarks": log.summary.remarks()},
    }


def summarise(workspaces: pl.DataFrame, students: int) -> dict[str, Any]:
    """Return a dict of summary.json's totals, quartiles, correlations and caveats.

    They cover all the workspaces. It also holds the `rules` by which those are ranked, in words.
    """
    judged = workspaces.with_columns(judged_rates())
    return {
        "totals": {
            "workspaces": workspaces.height,
            "students": students,
            "attempts": workspaces["attempts"].sum(),
            "kcs": workspaces["kcs"].sum(),
            "ranked": workspaces["priority"].count(),
        },
        "quartiles": {name: _quartiles(judged[name]) for name in _SPREADS},
        # Negligible gaps tie, since they grow with a workspace only as DKT learns from more data.
        "correlations": {
            f"gap_{name}": _correlation(judged.select(pl.col("auc_gap").clip(SMALLEST_GAP), name))
            for name in ("failure_rate", "attempts")
        },
        "rules": RULES,
        "caveats": _caveats(workspaces),
    }


def _quartiles(values: pl.Series) -> dict[str, float | None] | None:
    if not values.count():
        return None
    return {name: values.quantile(share, "linear") for name, share in _QUANTILES.items()}


def _correlation(pairs: pl.DataFrame) -> dict[str, float] | None:
    """Return Spearman's correlation between two columns, with Fisher's 95% interval.

    The result is a dict of `r`, `low`, `high` and `workspaces`, the number of complete rows. It is
    None with fewer than four of those, or if a column is constant.
    """
    ranks = pairs.drop_nulls().select(pl.all().rank())
    if (count := ranks.height) < 4 or any(column.n_unique() == 1 for column in ranks):
        return None
    r, half_swap = np.corrcoef(ranks.to_numpy().T)[0, 1], 6 / (count**3 - count)
    # A few rows fall in perfect order by chance, and the interval about an r of 1 has no width.
    centre, reach = np.arctanh(r.clip(half_swap - 1, 1 - half_swap)), Z / np.sqrt(count - 3)
    low, high = min(r, np.tanh(centre - reach)), max(r, np.tanh(centre + reach))
    return {"r": float(r), "low": float(low), "high": float(high), "workspaces": count}


def _caveats(workspaces: pl.DataFrame) -> list[str]:
    """Return a sentence for each status or flag that occurs, with how many workspaces have it."""
    conditions = [
        (pl.col("failure_source") == REPLAYED, _INFERRED),
        *((pl.col("failure_status") == code, s) for code, s in wording.FAILURE_STATUSES.items()),
        *((pl.col("gap_status") == code, s) for code, s in wording.GAP_STATUSES.items()),
        *((flagged(flag), sentence) for flag, sentence in wording.FLAGS.items()),
    ]
    caveats, total = [], workspaces.height
    for condition, sentence in conditions:
        if sentence and (count := workspaces.filter(condition).height):
            scope = "" if count == total else f" This applies to {count:,} of {total:,} workspaces."
            caveats.append(sentence + scope)
    return caveats
