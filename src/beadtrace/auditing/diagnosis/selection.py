"""From every workspace's candidates to the portfolio's findings."""

from typing import Any

import polars as pl

from beadtrace.auditing.diagnosis.tables import FINDINGS, KINDS, LOW, SEVERITIES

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
        pl.col("kind").cast(pl.Enum(KINDS)),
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
    findings.sort(key=lambda finding: KINDS.index(finding["kind"]))
    twins = {f["related_kc"]: f["kc"] for f in findings if f["kind"] == "double_credit"}
    reported = {(finding["kind"], finding["kc"]) for finding in findings}
    settled = []
    for finding in findings:
        kind, twin = finding["kind"], twins.get(finding["kc"])
        rivals = [other["kind"] for other in findings if _bears_on(other, finding)]
        causes = [rival for rival in rivals if kind in _CONSEQUENCES.get(rival, ())]
        illusory = any(kind in _ILLUSIONS.get(rival, ()) for rival in rivals)
        slight = "gaming" in causes and finding["severity"] == LOW  # Gaming drags on every KC.
        if illusory or slight or (twin and (kind, twin) in reported):
            continue
        if causes:
            first = f"Fix the {causes[0]} finding first: this may follow from it."
            finding = finding | {"severity": LOW, "action": f"{first} {finding['action']}"}
        settled.append(finding)
    return settled


def _bears_on(cause: Finding, effect: Finding) -> bool:
    """Whether it is on the same KC, and strong enough to be the reason."""
    everywhere = cause["kind"] == "gaming" and cause["kc"] is None
    shared = {cause["kc"], cause["related_kc"]} & {effect["kc"], effect["related_kc"]} - {None}
    if not (everywhere or shared):
        return False
    weaker_by = SEVERITIES.index(cause["severity"]) - SEVERITIES.index(effect["severity"])
    if cause["kind"] in _CONSEQUENCES.get(effect["kind"], ()):
        # Each can cause the other, so the more severe is taken as the cause.
        return weaker_by < (cause["kind"] in ("too_hard", "predictable_step"))
    return bool(cause["severity"] != LOW or weaker_by <= 0)
