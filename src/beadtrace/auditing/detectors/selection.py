"""From every workspace's candidates to the portfolio's findings."""

from collections import defaultdict
from typing import Any

import polars as pl

from beadtrace.auditing.detectors.tables import FINDINGS, KINDS, LOW, SEVERITIES

FALSE_DISCOVERY_RATE = 0.05

Finding = dict[str, Any]

_ON_CURVES = ("no_learning", "too_hard", "wheel_spinning")

# What each fault makes a sound KC look like. Such a reading is false, so it is dropped.
_ILLUSIONS = {
    "predictable_step": ("merged_kc", "degenerate_fit", *_ON_CURVES),
    "too_easy": ("no_learning",),
}
# What each fault brings about. That is true, so it stays, as a low finding that names its cause.
_CONSEQUENCES = {
    "merged_kc": ("degenerate_fit", *_ON_CURVES),
    "gaming": ("degenerate_fit", *_ON_CURVES),
    "no_learning": ("too_hard", "wheel_spinning", "degenerate_fit"),
    "too_hard": ("wheel_spinning", "degenerate_fit"),
    "wheel_spinning": ("too_hard",),
    "predictable_step": ("duplicate_kc",),
    "duplicate_kc": ("predictable_step",),
    "too_easy": ("degenerate_fit",),
}


def select_findings(details: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Keep the candidates that chance does not explain, and put causes before their effects."""
    discoveries = _with_q_values(details["candidates"], details["tests"]).filter(
        pl.col("q_value") <= FALSE_DISCOVERY_RATE
    )
    findings = [
        settled
        for workspace in discoveries.partition_by("workspace")
        for settled in _settle_causes(workspace.to_dicts())
    ]
    return pl.DataFrame(findings, schema=FINDINGS).sort(
        "workspace",
        pl.col("severity").cast(pl.Enum(SEVERITIES)),
        pl.col("cause").is_not_null(),
        pl.col("kind").cast(pl.Enum(KINDS)),
        "q_value",
        "finding",
    )


def _with_q_values(candidates: pl.DataFrame, tests: pl.DataFrame) -> pl.DataFrame:
    """Benjamini and Hochberg's, for each kind. An effect too small to matter counts as p = 1."""
    totals = tests.group_by("kind").agg(pl.col("tests").sum())
    scaled = pl.col("p_value") * pl.col("tests") / pl.int_range(1, pl.len() + 1)
    return (
        candidates.join(totals, on="kind")
        .sort("p_value", "workspace", "finding")
        .with_columns(q_value=scaled.cum_min(reverse=True).over("kind"))
    )


def _settle_causes(findings: list[Finding]) -> list[Finding]:
    findings.sort(key=lambda f: (SEVERITIES.index(f["severity"]), KINDS.index(f["kind"])))
    about: dict[str | None, list[Finding]] = defaultdict(list)
    for finding in findings:
        for kc in _kcs(finding):
            about[kc].append(finding)
    everywhere = [f for f in findings if f["kind"] == "gaming" and f["kc"] is None]
    twins = {f["related_kc"]: f["kc"] for f in findings if f["kind"] == "double_credit"}
    reported = {(finding["kind"], finding["kc"]) for finding in findings}

    kept: dict[int, Finding] = {}
    causes: dict[int, Finding] = {}
    for finding in findings:
        kind, twin = finding["kind"], twins.get(finding["kc"])
        nearby = [*everywhere, *(other for kc in _kcs(finding) for other in about[kc])]
        rivals = [other for other in nearby if _can_explain(other, finding)]
        illusory = any(kind in _ILLUSIONS.get(rival["kind"], ()) for rival in rivals)
        if illusory or (twin and (kind, twin) in reported):
            continue
        kept[finding["finding"]] = finding
        if cause := next((r for r in rivals if kind in _CONSEQUENCES.get(r["kind"], ())), None):
            causes[finding["finding"]] = cause

    settled: dict[object, Finding] = {}
    for number, finding in kept.items():
        root = _root(finding, causes, kept)
        if root is finding:
            settled[number] = finding
            continue
        first = f"Fix the {root['kind']} finding first: this may follow from it."
        effect = {
            "severity": LOW,
            "action": f"{first} {finding['action']}",
            "cause": root["finding"],
        }
        # A cause that drags on every KC is shown by the gravest of its effects of each kind.
        settled.setdefault((root["finding"], finding["kind"]), finding | effect)
    return list(settled.values())


def _kcs(finding: Finding) -> list[str]:
    return [kc for kc in (finding["kc"], finding["related_kc"]) if kc is not None]


def _root(finding: Finding, causes: dict[int, Finding], kept: dict[int, Finding]) -> Finding:
    while (cause := causes.get(finding["finding"])) and cause["finding"] in kept:
        finding = cause
    return finding


def _can_explain(cause: Finding, effect: Finding) -> bool:
    """Whether it is strong enough to be the reason."""
    weaker_by = SEVERITIES.index(cause["severity"]) - SEVERITIES.index(effect["severity"])
    if cause["kind"] in _CONSEQUENCES.get(effect["kind"], ()):
        # Each can cause the other, so the more severe is taken as the cause.
        return weaker_by < (cause["kind"] in ("too_hard", "predictable_step"))
    return bool(weaker_by <= 0 or (cause["severity"] != LOW and cause["kind"] != "gaming"))
