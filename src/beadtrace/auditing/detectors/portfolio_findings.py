"""The same fault in many workspaces is one finding."""

from collections import Counter, defaultdict
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from beadtrace.auditing.detectors.finding import Gain
from beadtrace.auditing.detectors.phrases import listed
from beadtrace.auditing.detectors.records import GAIN_COLUMNS, gain_columns, gain_in_words
from beadtrace.auditing.detectors.registry import DETECTORS
from beadtrace.auditing.detectors.sample import MIN_STUDENTS
from beadtrace.auditing.detectors.selection import by_gain, gravest_first, select_findings
from beadtrace.auditing.detectors.tables import FINDINGS, LOW
from beadtrace.evaluation.intervals import Estimate

# A fault on a KC recurs if this many workspaces have it, and this share of those with the KC. The
# share keeps names such as "KC 1" from joining faults that have nothing in common.
FEWEST_ON_A_KC, SHARE_ON_A_KC = 3, 0.5
# A kind's low findings, and those with one fix that name no KC, say one thing about the portfolio
# if this many workspaces have them, and this share of all.
FEWEST_GENERAL, SHARE_GENERAL = 5, 0.25

Row = dict[str, Any]


def conclude(details: dict[str, pl.DataFrame]) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
    """The audit's findings, one a cause, and its finished details. From all workspaces' tables."""
    own, key = select_findings(details), ["workspace", "finding"]
    rows = own.to_dicts()
    groups = _recurring([row for row in rows if row["cause"] is None], details)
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


def _recurring(findings: list[Row], details: dict[str, pl.DataFrame]) -> list[list[Row]]:
    """Groups of findings, each with the one that gains most first."""
    practised = details["curves"].filter(pl.col("students") >= MIN_STUDENTS, opportunity=1)
    on_kcs = _linked(findings, _on_shared_kcs(findings, Counter(practised["kc"])))
    pervasive = max(FEWEST_GENERAL, SHARE_GENERAL * details["tests"]["workspace"].n_unique())
    groups, general = [], defaultdict[str, list[list[Row]]](list)
    for group in on_kcs:
        unplaced = group[0]["kc"] is None and DETECTORS[group[0]["kind"]].one_fix
        if unplaced or all(finding["severity"] == LOW for finding in group):
            general[group[0]["kind"]].append(group)
        else:
            groups.append(group)
    for parts in general.values():
        whole = list(chain(*parts))
        groups += [whole] if _workspaces(whole) >= pervasive else parts
    ranked = (sorted(group, key=gravest_first) for group in groups)
    return sorted(
        (group for group in ranked if group[1:]), key=lambda group: gravest_first(group[0])
    )


def _on_shared_kcs(findings: list[Row], having: Counter[str]) -> list[tuple[int, int]]:
    """Pairs of findings that one change to a KC would mend. `having`: each KC's workspaces."""
    alike = defaultdict(list)
    for number, finding in enumerate(findings):
        if DETECTORS[finding["kind"]].one_fix:
            for kc in filter(None, (finding["kc"], finding["related_kc"])):
                alike[finding["kind"], kc].append(number)
    return [
        (numbers[0], number)
        for (_, kc), numbers in alike.items()
        if _workspaces([findings[number] for number in numbers])
        >= max(FEWEST_ON_A_KC, SHARE_ON_A_KC * having[kc])
        for number in numbers
    ]


def _linked(findings: list[Row], pairs: list[tuple[int, int]]) -> list[list[Row]]:
    if not pairs:
        return [[finding] for finding in findings]
    from scipy.cluster.hierarchy import DisjointSet  # Slow to import.

    groups = DisjointSet(range(len(findings)))
    for pair in pairs:
        groups.merge(*pair)
    return [[findings[number] for number in sorted(group)] for group in groups.subsets()]


def _workspaces(findings: list[Row]) -> int:
    return len({finding["workspace"] for finding in findings})


def _joined(group: list[Row]) -> Row:
    """The finding of the workspace that gains most, with the gains of all."""
    first, workspaces = group[0], list(dict.fromkeys(row["workspace"] for row in group))
    gain = Gain(*(_total(group, name) for name in GAIN_COLUMNS))
    words = gain_in_words(gain)
    return first | {
        **gain_columns(gain),
        "workspaces": len(workspaces),
        "steps": sum(row["steps"] for row in group),
        "evidence": f"Found in {len(workspaces):,} workspaces: {listed(workspaces, most=12)}. "
        f"In “{first['workspace']}”: {first['evidence']}",
        "gain": f"In all: {words[0].lower()}{words[1:]}" if words else first["gain"],
    }


def _total(group: list[Row], name: str) -> Estimate | None:
    """The ends are added too, which holds however the workspaces' errors are related."""
    parts = [[row[name + end] for end in ("", "_low", "_high")] for row in group]
    known = [part for part in parts if part[0] is not None]
    if not known:
        return None
    value, low, high = np.sum(known, axis=0)
    return Estimate(value, low, high, se=np.nan)
