"""Everything that the audit knows about one workspace, gathered for its brief."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

import polars as pl

from beadtrace.auditing.detectors.effect import Kind
from beadtrace.auditing.evidence.gap import MIN_STUDENTS
from beadtrace.auditing.evidence.gap_sources import SMALLEST_GAP
from beadtrace.auditing.grouping import costliest, grouped
from beadtrace.auditing.pages import wording
from beadtrace.auditing.pages.figures import Curve, Stops, stops_chart
from beadtrace.auditing.pages.findings import Findings
from beadtrace.auditing.pages.names import Names
from beadtrace.auditing.selection.decisions import OFF_THE_LIST
from beadtrace.auditing.selection.kinds import HOLD_STUDENTS_BACK
from beadtrace.auditing.selection.tables import IS_NAMED, LOW
from beadtrace.auditing.tables import A_FEW, SHORT_LIST, AuditTables, FailureStatus, Row, auc_column
from beadtrace.evaluation.intervals import SIGNIFICANCE
from beadtrace.logs.schema import PRACTICE
from beadtrace.pages.words import upper_first

IS_CLEAR = pl.col("q_value") <= SIGNIFICANCE
_CHECKS = {
    "gap": "sources of the gap",
    "blockers": "blocking KCs",
    "what_if": "other settings",
    "kcs": "rare KCs",
}
_SHOWN_BY_CURVE = Kind.TOO_HARD, Kind.NO_LEARNING, Kind.TOO_EASY


@dataclass(frozen=True)
class Brief:
    """All that the audit found about one workspace, ready for the templates of its page."""

    row: Row  # Of the workspaces table.
    aucs: dict[str, float | None]  # By label.
    attributes: dict[str, str]
    # Root causes, the greatest gain first. Each has its `title`, `bars`, `step_rows` and `effects`.
    findings: list[Row]
    kcs: list[Row]
    curves: list[Curve]
    kc_ranking: list[Row]
    set_aside: dict[str, str]  # The steps of each role but practice, in words.
    costliest_steps: list[Row]  # Those with the most errors.
    gap_sources: list[Row]
    gap_places: list[Row]
    blockers: list[Row]
    what_if: list[Row]
    slices: list[Row]
    rule: Row | None
    stops: pl.DataFrame | None
    not_assessed: dict[str, list[str]]  # The checks that each reason ruled out.

    @property
    def name(self) -> str:
        return str(self.row["workspace"])

    @property
    def anchor(self) -> str:
        return f"workspace-{slug(self.name)}"

    @property
    def file(self) -> str:
        return f"briefs/{slug(self.name)}.html"

    @property
    def leading(self) -> list[Row]:
        return self.findings[:A_FEW]

    @property
    def further(self) -> list[Row]:
        return self.findings[A_FEW:]

    @property
    def faults(self) -> list[Row]:
        """The workspace's top finding of each kind, without those that were dismissed or done."""
        listed = (f for f in self.findings if f["standing"] not in OFF_THE_LIST)
        return [alike[0] for alike in grouped(listed, lambda f: f["kind"]).values()]

    @property
    def keywords(self) -> str:
        """The text that the report's search box looks through, with a phrase on each line."""
        kinds = (finding[key] for finding in self.faults for key in ("kind", "title"))
        kcs = (kc["kc"] for kc in self.kcs)
        return "\n".join([self.name, *self.attributes.values(), *kcs, *kinds])

    @property
    def rule_in_words(self) -> str | None:
        return wording.rule_in_words(self.rule) if self.rule else None

    @cached_property
    def stops_chart(self) -> Stops | None:
        if self.rule is None or self.stops is None:
            return None
        unit = wording.plural(wording.unit_of(self.rule))
        return stops_chart(self.stops, unit, self.rule["max_problems"])

    def curve_behind(self, finding: Row) -> Curve | None:
        """Return the learning curve that shows a finding, if it is of a kind that a curve shows."""
        of_its_kc = (curve for curve in self.curves if curve.kc == finding["kc"])
        return next(of_its_kc, None) if finding["kind"] in _SHOWN_BY_CURVE else None

    @property
    def too_small(self) -> bool:
        return bool((self.row["students"] or 0) < MIN_STUDENTS)

    @property
    def holds_students_back(self) -> bool:
        serious = (finding for finding in self.findings if finding["severity"] != LOW)
        return any(finding["kind"] in HOLD_STUDENTS_BACK for finding in serious)

    @property
    def first_fault(self) -> Row | None:
        """The finding to act on first, or None.

        It is also None if the top finding is of low severity and other mastery settings are
        advised.
        """
        urgent = (f for f in self.faults[:1] if f["severity"] != LOW or not self.better_settings)
        return next(urgent, None)

    @property
    def first_change(self) -> str | None:
        """The one change to make first, in a sentence."""
        if (gravest := self.first_fault) is None:
            return self.better_settings
        action, subject = _first_sentence(gravest["action"]), gravest["subject"]
        return action if subject in action else f"{upper_first(subject)}: {action}"

    @property
    def better_settings(self) -> str | None:
        """The advice on mastery settings, unless it is to keep the present ones."""
        return next((row["recommendation"] for row in self.what_if[1:] if row["recommended"]), None)

    @property
    def has_gap(self) -> bool:
        """Whether DKT's lead over BKT in AUC is large enough to be worth explaining."""
        return bool((self.row["auc_gap"] or 0) >= SMALLEST_GAP)


def slug(name: str) -> str:
    """Turn a workspace's name into lower-case ASCII with a short hash, for URLs and file names.

    It depends on no other name and on no rank, so links survive a new audit.
    """
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    readable = "-".join(re.findall(r"[a-z0-9]+", plain))[-48:].lstrip("-")
    return f"{readable}-{sha256(name.encode()).hexdigest()[:8]}".lstrip("-")


def auc_columns(tables: AuditTables) -> dict[str, str]:
    """Return the AUC column of each model in the audit, by the heading to show it under."""
    further = {f"{model} AUC": auc_column(model) for model in tables.summary["settings"]["models"]}
    return {"BKT AUC": "bkt_auc", "DKT AUC": "dkt_auc"} | further


def write_briefs(tables: AuditTables, shown: Findings | None = None) -> list[Brief]:
    """Gather each workspace's results into a `Brief`, in the order of the workspaces table.

    No file is written.
    """
    details, aucs = tables.details, auc_columns(tables)
    shown = shown or Findings(tables)
    findings = grouped(shown.described(details["workspace_findings"]), lambda f: f["workspace"])
    kc_names = details["content"].select("workspace", "kc", "name")
    ranking = details["kc_ranking"].join(
        kc_names, ["workspace", "kc"], "left", maintain_order="left"
    )
    errors = pl.col("attempts") * pl.col("error_rate")
    # The fields of a brief that are simply the workspace's rows of a table.
    listed = {name: details[name] for name in ("gap_sources", "gap_places", "blockers", "what_if")}
    listed |= {
        "kcs": tables.kcs,
        "kc_ranking": ranking,
        "costliest_steps": costliest(shown.marked_steps, errors, SHORT_LIST),
        "slices": details["slices"].with_columns(clear=IS_CLEAR),
    }
    rows = {field: _by_workspace(table) for field, table in listed.items()}
    set_aside = _by_workspace(details["steps"].filter(IS_NAMED, pl.col("role") != PRACTICE))
    points = details["curves"].fill_nan(None).group_by("workspace", "kc", maintain_order=True)
    curves = _by_workspace(points.all())
    info, skipped = _by_workspace(tables.workspace_info), _by_workspace(details["not_assessed"])
    rules = {rule["workspace"]: rule for rule in details["rules"].to_dicts()}
    stops = details["stops"].sort("problems").partition_by("workspace", as_dict=True)

    def brief(row: Row) -> Brief:
        name = row["workspace"]
        own = {field: by_workspace[name] for field, by_workspace in rows.items()}
        if row["failure_status"] == FailureStatus.NO_RULE:  # A version 1 audit has figures even so.
            row |= dict.fromkeys(("failure_rate", "failure_low", "failure_high"))
            own |= {"blockers": [], "what_if": []}
        causes = _root_causes(findings[name])
        gravest = {finding["kc"]: place for place, finding in reversed(list(enumerate(causes)))}
        curves[name].sort(key=lambda curve: gravest.get(curve["kc"], len(causes)))
        return Brief(
            row=row,
            aucs={label: row[column] for label, column in aucs.items()},
            attributes={
                attribute.replace("_", " "): value
                for known in info[name]
                for attribute, value in known.items()
                if attribute != "workspace" and value is not None
            },
            findings=causes,
            curves=list(_curves(curves[name], own["kcs"], own["kc_ranking"])),
            set_aside=dict(_set_aside(set_aside[name], shown.names)),
            rule=rules.get(name),
            stops=stops.get((name,)),
            not_assessed=_by_reason(skipped[name]),
            **own,
        )

    return list(map(brief, tables.workspaces.fill_nan(None).to_dicts()))


def _first_sentence(text: str) -> str:
    """Return a text's first sentence. A full stop inside a quoted name does not end it."""
    return re.split(r"(?<=\.) (?![^“]*”)", text, maxsplit=1)[0]


def _root_causes(findings: list[Row]) -> list[Row]:
    """Return the findings that no other explains, each with those that it explains as `effects`.

    Findings that were dismissed or done come last.
    """
    effects = grouped(findings, lambda finding: finding["cause"])
    for cause in effects[None]:
        cause["effects"] = effects[cause["finding"]]
    return sorted(effects[None], key=lambda cause: cause["standing"] in OFF_THE_LIST)


def _by_workspace(table: pl.DataFrame) -> defaultdict[str, list[Row]]:
    return grouped(table.fill_nan(None).to_dicts(), lambda row: row["workspace"])


def _set_aside(steps: list[Row], names: Names) -> Iterator[tuple[str, str]]:
    """Yield each role of a workspace's steps that are not practice, and its first few in words."""
    for role, own in grouped(steps, lambda step: step["role"]).items():
        first = [(step["problem"], step["step"]) for step in own[:SHORT_LIST]]
        more = f", and {len(own) - SHORT_LIST:,} more" * (len(own) > SHORT_LIST)
        yield role, names.steps(own[0]["workspace"], first) + more


def _curves(rows: list[Row], kcs: list[Row], ranking: list[Row]) -> Iterator[Curve]:
    """Yield a workspace's learning curves, from rows that each hold one KC's points as lists."""
    categories = {row["kc"]: row["category"] for row in ranking}
    drawn = (y for row in rows for y in row["high"] + row["fitted"] + row["adjusted"])
    ceiling, attempts = max(filter(None, drawn), default=1), {k["kc"]: k["attempts"] for k in kcs}
    for row in rows:
        later = row["later_attempts"][-1]  # Version 1 did not count them, and pooled no points.
        yield Curve(
            first=row["opportunity"],
            last=row["last_opportunity"],
            **{n: row[n] for n in ("kc", "students", "error", "low", "high", "fitted", "adjusted")},
            ceiling=ceiling,
            category=categories.get(row["kc"]),
            first_error_of_last=row["first_error"][-1],
            undrawn=attempts[row["kc"]] - sum(row["students"]) if later is None else later,
        )


def _by_reason(skipped: list[Row]) -> dict[str, list[str]]:
    """Group the checks that could not be made by the reason, with each check's name in words."""
    checks = defaultdict(list)
    for row in skipped:
        plain = row["check"].replace("_kc", " KC").replace("_", " ")
        checks[row["reason"]].append(_CHECKS.get(row["check"], plain))
    return checks
