"""The same fault in many workspaces is one finding."""

from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from beadtrace.auditing.detectors.finding import Gain
from beadtrace.auditing.detectors.records import GAIN_COLUMNS, gain_columns, gain_in_words
from beadtrace.auditing.detectors.registry import DETECTORS
from beadtrace.auditing.detectors.selection import by_gain, select_findings
from beadtrace.auditing.detectors.tables import FINDINGS, LOW
from beadtrace.evaluation.intervals import Estimate
from beadtrace.logs.schema import KC_SEPARATOR

# A fault on a KC recurs if this many workspaces have it, and this share of those with the KC. The
# share keeps names such as "KC 1" from joining faults that have nothing in common.
FEWEST_ON_A_KC, SHARE_ON_A_KC = 3, 0.5
# Low findings of one kind say one thing about the portfolio, if this many workspaces have them.
FEWEST_LOW, SHARE_LOW = 5, 0.25

Row = dict[str, Any]


def conclude(details: dict[str, pl.DataFrame]) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
    """The audit's findings, one a cause, and its finished details. From all workspaces' tables."""
    own, key = select_findings(details), ["workspace", "finding"]
    rows = own.to_dicts()
    groups = _recurring([row for row in rows if row["cause"] is None], details["steps"])
    for number, group in enumerate(groups, start=1):
        for row in group:
            row["portfolio_finding"] = number
    roots = [row for row in rows if row["cause"] is None and row["portfolio_finding"] is None]
    roots += map(_joined, groups)
    shown = {(row["workspace"], row["finding"]) for row in roots}
    effects = [row for row in rows if (row["workspace"], row["cause"]) in shown]
    steps = details["finding_steps"].join(own, on=key, how="semi", maintain_order="left")
    finished = {"workspace_findings": pl.DataFrame(rows, schema=FINDINGS), "finding_steps": steps}
    return by_gain(pl.DataFrame(roots + effects, schema=FINDINGS)), details | finished


def _recurring(findings: list[Row], steps: pl.DataFrame) -> list[list[Row]]:
    """Groups of findings, each with the one that gains most first."""
    kcs = (
        steps.select("workspace", "kcs")
        .unique()
        .with_columns(pl.col("kcs").str.split(KC_SEPARATOR))
    )
    having = dict(kcs.explode("kcs", empty_as_null=True).unique()["kcs"].value_counts().iter_rows())
    on_kc, low = defaultdict(list), defaultdict(list)
    for number, finding in enumerate(findings):
        if DETECTORS[finding["kind"]].one_fix:
            for kc in filter(None, (finding["kc"], finding["related_kc"])):
                on_kc[finding["kind"], kc].append(number)
        if finding["severity"] == LOW:
            low[finding["kind"]].append(number)

    def workspaces(numbers: list[int]) -> int:
        return len({findings[number]["workspace"] for number in numbers})

    alike = [
        numbers
        for (_, kc), numbers in on_kc.items()
        if workspaces(numbers) >= max(FEWEST_ON_A_KC, SHARE_ON_A_KC * having.get(kc, 0))
    ]
    pervasive = max(FEWEST_LOW, SHARE_LOW * steps["workspace"].n_unique())
    joined = {number for numbers in alike for number in numbers}
    for numbers in low.values():
        if workspaces(numbers) >= pervasive:
            serious = {
                n
                for each in alike
                if any(findings[n]["severity"] != LOW for n in each)
                for n in each
            }
            alike.append([number for number in numbers if number not in joined & serious])
    links = np.array([(numbers[0], number) for numbers in alike for number in numbers])
    if not len(links):
        return []
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(findings),) * 2)
    groups = defaultdict(list)
    for finding, group in zip(findings, connected_components(graph)[1], strict=True):
        groups[group].append(finding)
    ranked = (
        sorted(group, key=lambda row: (-row["score"], row["q_value"])) for group in groups.values()
    )
    return sorted((group for group in ranked if group[1:]), key=lambda group: -group[0]["score"])


def _joined(group: list[Row]) -> Row:
    """The finding of the workspace that gains most, with the gains of all."""
    first, workspaces = group[0], len({row["workspace"] for row in group})
    gain = Gain(*(_total(group, name) for name in GAIN_COLUMNS))
    words = gain_in_words(gain)
    return first | {
        **gain_columns(gain),
        "workspaces": workspaces,
        "steps": sum(row["steps"] for row in group),
        "evidence": f"Found in {workspaces:,} workspaces, which workspace_findings.csv lists. "
        f"In “{first['workspace']}”: {first['evidence']}",
        "gain": f"In all: {words[0].lower()}{words[1:]}" if words else first["gain"],
    }


def _total(group: list[Row], name: str) -> Estimate | None:
    """The ends are added too, which holds however the workspaces' errors are related."""
    parts = [[row[name + end] for end in ("", "_low", "_high")] for row in group]
    known = [part for part in parts if part[0] is not None]
    value, low, high = np.sum(known, axis=0) if known else (None,) * 3
    return Estimate(value, low, high, np.nan) if known else None
