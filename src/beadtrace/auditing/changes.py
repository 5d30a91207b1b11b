"""Two audits side by side, as of one release and the next."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import polars as pl

from beadtrace.auditing.tables import AuditTables, FailureStatus
from beadtrace.errors import InputError
from beadtrace.evaluation.groups import Interval, independent_difference, p_value
from beadtrace.files import OutputFolder, StrPath, write_csv

_METRICS = {"failure_rate": "failure", "quit_rate": "quit", "auc_gap": "gap"}
_FILES = ("changes.html", "metric_changes.csv", "finding_changes.csv")


class Fate(StrEnum):
    FIXED = "fixed"
    NEW = "new"
    PERSISTING = "persisting"
    UNCHECKED = "unchecked"  # The other audit lacks the workspace, or could not make the check.


@dataclass(frozen=True)
class AuditChanges:
    """`metrics`: a row for each workspace and metric. `findings`: each with its `status`."""

    metrics: pl.DataFrame
    findings: pl.DataFrame
    caveats: list[str]
    summaries: tuple[dict[str, Any], dict[str, Any]]

    @property
    def counts(self) -> dict[str, int]:
        return {str(fate): self.findings.filter(status=fate.value).height for fate in Fate}

    def write(self, folder: StrPath) -> Path:
        """Write a page and both tables, and return the page's path."""
        from beadtrace.auditing.pages.changes import render_changes

        output = OutputFolder(folder, "compare-audits", names=_FILES)
        with output.writing() as new:
            page = render_changes(self.metrics, self.findings, self.caveats, self.summaries)
            (new / _FILES[0]).write_text(page, encoding="utf-8")
            write_csv(self.metrics, new / _FILES[1])
            write_csv(self.findings, new / _FILES[2])
        return output.path / _FILES[0]

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {fate}" for fate, count in self.counts.items())
        return f"Findings: {counts}. The clearest changes:\n{self.metrics.head(5)}"


def compare_audits(before: AuditTables, after: AuditTables) -> AuditChanges:
    names = [set(audit.workspaces["workspace"]) for audit in (before, after)]
    if not names[0] & names[1]:
        raise InputError(
            f"The two audits share no workspace: the first has {min(names[0])!r} and the second "
            f"{min(names[1])!r}. Give audits of the same tutor, with workspaces named alike."
        )
    return AuditChanges(
        _metrics(before, after),
        _findings(before, after),
        _caveats(before, after, len(names[0] ^ names[1])),
        (before.summary, after.summary),
    )


def _metrics(before: AuditTables, after: AuditTables) -> pl.DataFrame:
    from scipy.stats import false_discovery_control

    both = _long(before).join(_long(after), on=("workspace", "metric"), suffix="_after")
    old, new = (
        Interval(*(both[name + suffix].to_numpy() for name in Interval._fields))
        for suffix in ("", "_after")
    )
    change = independent_difference(new, old)
    table = both.select(
        "workspace",
        "metric",
        students_before="students",
        students_after="students_after",
        before="value",
        after="value_after",
        **dict(zip(("change", "low", "high"), map(pl.Series, change), strict=True)),
        q_value=pl.Series(false_discovery_control(p_value(change)), dtype=pl.Float64),
    )
    return table.sort("q_value", -pl.col("change").abs(), "workspace", "metric")


def _long(audit: AuditTables) -> pl.DataFrame:
    """The figures that the audit ranks on, and failure rates that are zero for want of a cap."""
    uncapped = pl.col("failure_status") == FailureStatus.NO_CAP
    return (
        pl.concat(
            audit.workspaces.filter(
                pl.col(f"{short}_rank").is_not_null() | (uncapped & (short == "failure"))
            ).select(
                "workspace",
                "students",
                metric=pl.lit(metric),
                value=metric,
                low=f"{short}_low",
                high=f"{short}_high",
            )
            for metric, short in _METRICS.items()
        )
        .fill_nan(None)
        .drop_nulls()
    )


def _findings(before: AuditTables, after: AuditTables) -> pl.DataFrame:
    """A finding is the same one if it is of the same kind, on the same KCs, in either order."""
    pair = pl.concat_list("kc", "related_kc").list.drop_nulls().list.sort().list.join("\n")
    key, told = ["workspace", "kind", "kcs"], ["kc", "related_kc", "evidence", "action"]
    old, new = (
        audit.details["workspace_findings"]
        .select("workspace", "kind", "severity", *told, kcs=pair)
        .unique(key, keep="first", maintain_order=True)
        for audit in (before, after)
    )
    both = new.join(old, on=key, how="full", coalesce=True, suffix="_before")
    was, still = (pl.col(name).is_not_null() for name in ("severity_before", "severity"))
    status = (
        pl.when(was & still)
        .then(pl.lit(Fate.PERSISTING.value))
        .when(was & _was_checked(both, after))
        .then(pl.lit(Fate.FIXED.value))
        .when(still & _was_checked(both, before))
        .then(pl.lit(Fate.NEW.value))
        .otherwise(pl.lit(Fate.UNCHECKED.value))
    )
    return both.select(
        status.alias("status"),
        "workspace",
        "kind",
        "severity_before",
        pl.col("severity").alias("severity_after"),
        *(pl.when(still).then(name).otherwise(f"{name}_before") for name in told),
    ).sort(pl.col("status").cast(pl.Enum(Fate)), "workspace", "kind", "kc", "related_kc")


def _was_checked(findings: pl.DataFrame, audit: AuditTables) -> pl.Series:
    audited = set(audit.workspaces.drop_nulls("students")["workspace"])
    skipped = set(audit.details["not_assessed"].select("workspace", "check").rows())
    checks = findings.select("workspace", "kind").rows()
    return pl.Series([c[0] in audited and c not in skipped for c in checks], dtype=pl.Boolean)


def _caveats(before: AuditTables, after: AuditTables, unshared: int) -> list[str]:
    old, new = before.summary, after.summary
    digests = [{file["digest"] for file in summary["inputs"]} for summary in (old, new)]
    settings = ("threshold", "max_problems", "in_a_row", "bkt_params")
    return [
        sentence
        for applies, sentence in (
            (unshared, f"Workspaces that only one audit has are not compared: {unshared:,}."),
            (
                digests[0] & digests[1],
                "Both audits read the same file. The intervals suppose different students, and "
                "are too wide where they are the same.",
            ),
            (
                new["totals"]["students"] < old["totals"]["students"] / 2,
                "The later audit has under half the students, so a finding may be gone only for "
                "want of evidence.",
            ),
            (
                any(old["settings"].get(name) != new["settings"].get(name) for name in settings),
                "The audits were told different stopping rules, which alone can move the rates.",
            ),
            (
                (old["package_version"], old.get("migrated_from"))
                != (new["package_version"], new.get("migrated_from")),
                "Different versions of beadtrace made these audits. Audit the earlier log again, "
                "so that only the tutor differs.",
            ),
        )
        if applies
    ]
