"""Comparing two audits of one tutor, such as those of one release and the next."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from beadtrace.auditing.pages.briefs import IS_CLEAR
from beadtrace.auditing.pages.names import Names
from beadtrace.auditing.selection.changes import Fate, finding_changes
from beadtrace.auditing.selection.ranking import is_judged
from beadtrace.auditing.tables import AuditTables
from beadtrace.errors import InputError
from beadtrace.evaluation.groups import Interval, independent_difference, p_value, q_values
from beadtrace.files import OutputFolder, StrPath, write_csv
from beadtrace.pages.page import render_page

_METRICS = {"failure_rate": "failure", "quit_rate": "quit", "auc_gap": "gap"}
_FILES = ("changes.html", "metric_changes.csv", "finding_changes.csv")


@dataclass(frozen=True)
class AuditChanges:
    """What changed between two audits.

    `metrics` has a row for each workspace and metric. `findings` gives each finding's `status`.
    """

    metrics: pl.DataFrame
    findings: pl.DataFrame
    caveats: list[str]
    summaries: tuple[dict[str, Any], dict[str, Any]]
    content: pl.DataFrame  # What the later audit's content file says of its steps and KCs.

    @property
    def counts(self) -> dict[str, int]:
        return {str(fate): self.findings.filter(status=fate.value).height for fate in Fate}

    def write(self, folder: StrPath) -> Path:
        """Write the comparison to a folder as a page and two CSVs, and return the page's path."""
        page = render_page(
            "auditing/pages/templates/changes.html",
            title="What changed between two audits",
            metrics=self.metrics.with_columns(clear=IS_CLEAR).to_dicts(),
            findings=list(map(Names(self.content).titled, self.findings.to_dicts())),
            limits=self.caveats,
            summaries=self.summaries,
        )
        output = OutputFolder(folder, "compare-audits", names=_FILES)
        with output.writing() as new:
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
        finding_changes(before, after),
        list(_caveats(before.summary, after.summary, len(names[0] ^ names[1]))),
        (before.summary, after.summary),
        after.details["content"],
    )


def _metrics(before: AuditTables, after: AuditTables) -> pl.DataFrame:
    """Return a table of how each workspace's failure rate, quit rate and AUC gap changed.

    Each row has one change with its interval and q-value, and the clearest comes first.
    """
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
        q_value=pl.Series(q_values(p_value(change)), dtype=pl.Float64),
    )
    return table.sort("q_value", -pl.col("change").abs(), "workspace", "metric")


def _long(audit: AuditTables) -> pl.DataFrame:
    """Return a table with a row for each workspace's failure rate, quit rate and AUC gap.

    Each has its interval. A metric that the audit could not judge is left out, but a rate of 0 is
    kept.
    """
    tables = []
    for metric, short in _METRICS.items():
        figures = {"value": metric, "low": f"{short}_low", "high": f"{short}_high"}
        judged = audit.workspaces.filter(is_judged(short))
        tables.append(judged.select("workspace", "students", metric=pl.lit(metric), **figures))
    return pl.concat(tables).fill_nan(None).drop_nulls()


def _caveats(old: dict[str, Any], new: dict[str, Any], unshared: int) -> Iterator[str]:
    """Yield a sentence on each thing that makes two audits less comparable.

    old, new: the audits' summaries.
    unshared: the number of workspaces that only one of them has.
    """
    if unshared:
        yield f"Workspaces that only one audit has are not compared: {unshared:,}."
    if {file["digest"] for file in old["inputs"]} & {file["digest"] for file in new["inputs"]}:
        yield (
            "Both audits read the same file. The intervals suppose different students, and are too "
            "wide where they are the same."
        )
    settings = ("threshold", "max_problems", "in_a_row", "bkt_params")
    if any(old["settings"].get(name) != new["settings"].get(name) for name in settings):
        yield "The audits were told different stopping rules, which alone can move the rates."
    if any(old.get(name) != new.get(name) for name in ("package_version", "migrated_from")):
        yield (
            "Different versions of beadtrace made these audits. Audit the earlier log again, so "
            "that only the tutor differs."
        )
