"""Everything that the audit knows about one workspace, gathered for its brief."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from beadtrace.auditing.detectors.sample import MIN_STUDENTS
from beadtrace.auditing.detectors.tables import CURVE_KINDS, LOW
from beadtrace.auditing.tables import AuditTables

Row = dict[str, Any]

FAULTS = {
    "merged_kc": "One KC hides different skills",
    "duplicate_kc": "Two KCs are one skill",
    "double_credit": "Two KCs take credit for the same steps",
    "unmapped_steps": "Steps count toward no KC",
    "predictable_step": "An earlier step gives the answer away",
    "gaming": "Students game the system",
    "too_easy": "Too easy",
    "too_hard": "Too hard",
    "no_learning": "Practice barely helps",
    "wheel_spinning": "Students get stuck",
    "over_practice": "Practice goes on after mastery",
    "degenerate_fit": "The fitted parameters are not credible",
}
_CHECKS = {
    "gap": "sources of the gap",
    "blockers": "blocking KCs",
    "what_if": "other settings",
    "kcs": "rare KCs",
}
_HOLD_BACK = ("gaming", "too_hard", "no_learning", "wheel_spinning")  # No setting cures these.
_SMALLEST_GAP = 0.01  # Students who follow BKT exactly give gaps up to this.
_DRAWN = ("opportunity", "students", "error", "low", "high", "fitted", "adjusted")


@dataclass(frozen=True)
class Curve:
    kc: str
    columns: dict[str, list[float]]
    first_error_of_last: float  # How the students at the last point did at the first.


@dataclass(frozen=True)
class Brief:
    anchor: str
    row: Row  # Of the workspaces table.
    attributes: dict[str, str]
    findings: list[Row]  # Root causes, gravest first, each with its `bars` and its `effects`.
    kcs: list[Row]
    curves: list[Curve]
    gap_sources: list[Row]
    gap_places: list[Row]
    blockers: list[Row]
    what_if: list[Row]
    not_assessed: dict[str, list[str]]  # The checks that each reason ruled out.

    @property
    def name(self) -> str:
        return str(self.row["workspace"])

    @cached_property
    def by_kind(self) -> list[list[Row]]:
        kinds = defaultdict(list)
        for finding in self.findings:
            kinds[finding["kind"]].append(finding)
        return list(kinds.values())

    @property
    def faults(self) -> list[Row]:
        """The gravest finding of each kind."""
        return [findings[0] for findings in self.by_kind]

    def curve_behind(self, finding: Row) -> Curve | None:
        of_its_kc = (curve for curve in self.curves if curve.kc == finding["kc"])
        return next(of_its_kc, None) if finding["kind"] in CURVE_KINDS else None

    @property
    def too_small(self) -> bool:
        return bool(self.row["students"] < MIN_STUDENTS)

    @property
    def holds_students_back(self) -> bool:
        return any(f["kind"] in _HOLD_BACK and f["severity"] != LOW for f in self.findings)

    @property
    def first_change(self) -> str | None:
        """Advice on a serious fault, else on the settings, else on a slight fault."""
        gravest = self.findings[0] if self.findings else None
        if self.better_settings and (not gravest or gravest["severity"] == LOW):
            return self.better_settings
        if not gravest:
            return None
        action, kc = _first_sentence(gravest["action"]), gravest["kc"]
        return action if kc is None or f"“{kc}”" in action else f"{kc}: {action}"

    @property
    def better_settings(self) -> str | None:
        """The advice on mastery settings, unless it is to keep the present ones."""
        return next((row["recommendation"] for row in self.what_if[1:] if row["recommended"]), None)

    @property
    def has_gap(self) -> bool:
        """Whether the gap is large enough to be worth explaining."""
        return bool((self.row["auc_gap"] or 0) >= _SMALLEST_GAP)

    @cached_property
    def error_ceiling(self) -> float:
        """One top for all the curves' axes, so that they can be compared by eye."""
        highest = max(
            value
            for curve in self.curves
            for name in ("high", "fitted", "adjusted")
            for value in curve.columns[name]
            if value is not None
        )
        return max(1, math.ceil(5 * highest)) / 5


def write_briefs(tables: AuditTables) -> list[Brief]:
    """One brief for each row of the workspaces table, in its order."""
    details = tables.details
    findings = _by_workspace(_with_bars(tables.findings, details["evidence"]))
    kcs, curves = _by_workspace(tables.kcs), _by_workspace(_one_row_a_kc(details["curves"]))
    info, skipped = _by_workspace(tables.workspace_info), _by_workspace(details["not_assessed"])
    as_they_are = {
        name: _by_workspace(details[name])
        for name in ("gap_sources", "gap_places", "blockers", "what_if")
    }
    briefs = []
    for number, row in enumerate(_plain(tables.workspaces), start=1):
        name = row["workspace"]
        if row["failure_rank"] is None:  # Its note says why the rate cannot be believed.
            row |= dict.fromkeys(("failure_rate", "failure_low", "failure_high"))
            as_they_are["blockers"][name] = []
        if row["failure_status"] == "no_rule":
            for scenario in as_they_are["what_if"][name]:
                scenario |= {"recommended": False, "recommendation": None}
        causes = _root_causes(findings[name])
        gravest = {finding["kc"]: place for place, finding in reversed(list(enumerate(causes)))}
        curves[name].sort(key=lambda curve: gravest.get(curve["kc"], len(causes)))
        briefs.append(
            Brief(
                anchor=f"workspace-{number}",
                row=row,
                attributes={
                    attribute.replace("_", " "): value
                    for known in info[name]
                    for attribute, value in known.items()
                    if attribute != "workspace" and value is not None
                },
                findings=causes,
                kcs=kcs[name],
                curves=[
                    Curve(kc["kc"], {drawn: kc[drawn] for drawn in _DRAWN}, kc["first_error"][-1])
                    for kc in curves[name]
                ],
                not_assessed=_by_reason(skipped[name]),
                **{table: rows[name] for table, rows in as_they_are.items()},
            )
        )
    return briefs


def _first_sentence(text: str) -> str:
    """A full stop inside a quoted name ends nothing."""
    return re.split(r"(?<=\.) (?![^“]*”)", text, maxsplit=1)[0]


def _root_causes(findings: list[Row]) -> list[Row]:
    effects = defaultdict(list)
    for finding in findings:
        effects[finding["cause"]].append(finding)
    return [cause | {"effects": effects[cause["finding"]]} for cause in effects[None]]


def _plain(table: pl.DataFrame) -> list[Row]:
    return table.fill_nan(None).to_dicts()


def _by_workspace(table: pl.DataFrame) -> defaultdict[str, list[Row]]:
    grouped = defaultdict(list)
    for row in _plain(table):
        grouped[row["workspace"]].append(row)
    return grouped


def _with_bars(findings: pl.DataFrame, evidence: pl.DataFrame) -> pl.DataFrame:
    key = ["workspace", "finding"]
    bars = evidence.fill_nan(None).group_by(key).agg(bars=pl.struct(pl.exclude(key)))
    return findings.join(bars, on=key, how="left", maintain_order="left")


def _one_row_a_kc(curves: pl.DataFrame) -> pl.DataFrame:
    rounded = curves.fill_nan(None).with_columns(pl.col(pl.Float64).round(3))
    return rounded.group_by("workspace", "kc", maintain_order=True).all()


def _by_reason(skipped: list[Row]) -> dict[str, list[str]]:
    checks = defaultdict(list)
    for row in skipped:
        checks[row["reason"]].append(
            _CHECKS.get(row["check"], row["check"].replace("_kc", " KC").replace("_", " "))
        )
    return checks
