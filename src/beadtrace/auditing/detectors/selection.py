"""From every workspace's candidates to its findings: beyond chance, and causes before effects."""

from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from beadtrace.auditing.detectors.registry import DETECTORS
from beadtrace.auditing.detectors.tables import FINDINGS, LOW, SEVERITIES

FALSE_DISCOVERY_RATE = 0.05
# A finding that only just clears that bar would often be missed among other students, and its gain
# is likely overstated. It stays low unless it clears this one.
SURE = 1e-4

Row = dict[str, Any]


def select_findings(details: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Each workspace's findings, causes first and by their gain."""
    discoveries = _with_q_values(details["candidates"], details["tests"]).filter(
        pl.col("q_value") <= FALSE_DISCOVERY_RATE
    )
    discoveries = discoveries.with_columns(
        pl.when(pl.col("q_value") <= SURE).then("severity").otherwise(pl.lit(LOW))
    )
    findings = [
        settled
        for workspace in discoveries.partition_by("workspace")
        for settled in _name_causes(_without_illusions(workspace.to_dicts()))
    ]
    return by_gain(pl.DataFrame(findings, schema=FINDINGS)).sort("workspace", maintain_order=True)


def by_gain(findings: pl.DataFrame) -> pl.DataFrame:
    return findings.sort(
        pl.col("cause").is_not_null(),
        pl.col("severity").cast(pl.Enum(SEVERITIES)),
        -pl.col("score"),
        "q_value",
        "workspace",
        "finding",
    )


def gravest_first(finding: Row) -> tuple[int, float, float]:
    return SEVERITIES.index(finding["severity"]), -finding["score"], finding["q_value"]


def _with_q_values(candidates: pl.DataFrame, tests: pl.DataFrame) -> pl.DataFrame:
    """Benjamini and Hochberg's, for each kind. An effect too small to matter counts as p = 1."""
    q_values = np.ones(candidates.height)
    p_values = candidates["p_value"].fill_nan(1).clip(0, 1).to_numpy()
    for kind, total in tests.group_by("kind").agg(pl.sum("tests")).iter_rows():
        if len(own := np.flatnonzero((candidates["kind"] == kind).to_numpy())):
            from scipy.stats import false_discovery_control  # Slow to import.

            # Padding with the untold p = 1 would only scale the q-values by this much.
            q_values[own] = false_discovery_control(p_values[own]) * max(total / len(own), 1)
    return candidates.with_columns(q_value=q_values.clip(max=1))


def _without_illusions(findings: list[Row]) -> list[Row]:
    """Drop what another fault only makes a KC look like; of two mutual ones, the lesser."""
    findings = sorted(findings, key=gravest_first)
    about, kept = _by_kc(findings), []
    retired = {f["related_kc"] for f in findings if DETECTORS[f["kind"]].retires_related_kc}
    for place, finding in enumerate(findings):
        detector = DETECTORS[finding["kind"]]
        illusory = any(
            finding["kind"] in DETECTORS[other["kind"]].imitates
            and (other["kind"] not in detector.imitates or other in findings[:place])
            for kc in _kcs(finding)
            for other in about[kc]
        )
        if not illusory and (detector.retires_related_kc or retired.isdisjoint(_kcs(finding))):
            kept.append(finding)
    return kept


def _name_causes(findings: list[Row]) -> list[Row]:
    """A finding that an equally severe one explains is lowered, and names that root cause.

    `findings` come by their gain, the greatest first.
    """
    about = _by_kc(findings)
    everywhere = [finding for finding in findings if finding["kc"] is None and finding["score"]]
    causes: dict[int, Row] = {}

    def root(finding: Row) -> Row:
        while finding["finding"] in causes:
            finding = causes[finding["finding"]]
        return finding

    # The least first, so that of two which can each cause the other, the greater is the cause.
    for effect in reversed(findings):
        nearby = [other for kc in _kcs(effect) for other in about[kc]] + everywhere
        for cause in nearby if effect["kc"] else findings:
            explains = effect["kind"] in DETECTORS[cause["kind"]].causes
            as_severe = SEVERITIES.index(cause["severity"]) <= SEVERITIES.index(effect["severity"])
            if explains and as_severe and root(cause) is not effect:
                causes[effect["finding"]] = cause
                break

    settled: dict[object, Row] = {}
    for finding in findings:
        if (cause := root(finding)) is finding:
            settled[finding["finding"]] = finding
            continue
        first = f"Fix the {cause['kind']} finding first: this may follow from it."
        lowered = {
            "severity": LOW,
            "action": f"{first} {finding['action']}",
            "cause": cause["finding"],
        }
        # A cause that drags on every KC is shown by the greatest of its effects of each kind.
        settled.setdefault((cause["finding"], finding["kind"]), finding | lowered)
    return list(settled.values())


def _kcs(finding: Row) -> list[str]:
    return [kc for kc in (finding["kc"], finding["related_kc"]) if kc is not None]


def _by_kc(findings: list[Row]) -> defaultdict[str, list[Row]]:
    about = defaultdict(list)
    for finding in findings:
        for kc in _kcs(finding):
            about[kc].append(finding)
    return about
