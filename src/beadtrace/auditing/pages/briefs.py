"""Everything that the audit knows about one workspace, gathered for its brief."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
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
from beadtrace.auditing.selection.ranking import judged_rates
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


class Brief:
    """All that the audit found about one workspace, ready for the templates of its page."""

    def __init__(self, row: Row, own: dict[str, list[Row]], shown: Findings) -> None:
        """Take a row of the workspaces table, and that workspace's `own` rows of other tables."""
        if row["failure_status"] == FailureStatus.NO_RULE:  # A version 1 audit has figures even so.
            row |= dict.fromkeys(("failure_rate", "failure_low", "failure_high"))
            own |= {"blockers": [], "what_if": []}
        self.row, self.name = row, str(row["workspace"])
        self.anchor, self.file = f"workspace-{slug(self.name)}", f"briefs/{slug(self.name)}.html"
        self.too_small = (row["students"] or 0) < MIN_STUDENTS
        self.has_gap = (row["auc_gap"] or 0) >= SMALLEST_GAP  # Large enough to be worth explaining.
        self.aucs = {label: row[column] for label, column in auc_columns(shown.tables).items()}
        info = (
            pair for known in own["workspace_info"] for pair in known.items() if None not in pair
        )
        self.attributes = {k.replace("_", " "): v for k, v in info if k != "workspace"}

        # Root causes, the greatest gain first. Each has its `title`, `step_rows` and `effects`.
        self.findings = _root_causes(own["findings"])
        self.leading, self.further = self.findings[:A_FEW], self.findings[A_FEW:]
        listed = (f for f in self.findings if f["standing"] not in OFF_THE_LIST)
        # The top finding of each kind, without those that were dismissed or done.
        self.faults = [first for first, *_ in grouped(listed, lambda f: f["kind"]).values()]

        self.kcs, self.kc_ranking = own["kcs"], own["kc_ranking"]
        gravest = {f["kc"]: place for place, f in reversed(list(enumerate(self.findings)))}
        own["curves"].sort(key=lambda curve: gravest.get(curve["kc"], len(self.findings)))
        self.curves = list(_curves(own["curves"], self.kcs, self.kc_ranking))
        self.costliest_steps = own["costliest_steps"]  # Those with the most errors.
        self.set_aside = dict(_set_aside(own["set_aside"], shown.names))
        self.gap_sources, self.gap_places = own["gap_sources"], own["gap_places"]
        self.slices, self.not_assessed = own["slices"], _by_reason(own["not_assessed"])

        self.rule, self._stops = next(iter(own["rules"]), None), own["stops"]
        self.rule_in_words = self.rule and wording.rule_in_words(self.rule)
        self.blockers, self.what_if = own["blockers"], own["what_if"]
        # The first scenario is the present one, and advice to keep it is no change.
        advice = (each["recommendation"] for each in self.what_if[1:] if each["recommended"])
        self.better_settings: str | None = next(advice, None)
        serious = {finding["kind"] for finding in self.findings if finding["severity"] != LOW}
        self.holds_students_back = not serious.isdisjoint(HOLD_STUDENTS_BACK)
        # The finding to act on first. Better settings come before one of low severity.
        urgent = (f for f in self.faults[:1] if f["severity"] != LOW or not self.better_settings)
        self.first_fault = next(urgent, None)

    @property
    def keywords(self) -> str:
        """The text that the report's search box looks through, with a phrase on each line."""
        kinds = (finding[key] for finding in self.faults for key in ("kind", "title"))
        kcs = (kc["kc"] for kc in self.kcs)
        return "\n".join([self.name, *self.attributes.values(), *kcs, *kinds])

    @cached_property
    def stops_chart(self) -> Stops | None:
        if self.rule is None or not self._stops:
            return None
        unit = wording.plural(wording.unit_of(self.rule))
        return stops_chart(pl.DataFrame(self._stops), unit, self.rule["max_problems"])

    def curve_behind(self, finding: Row) -> Curve | None:
        """Return the `Curve` of a finding's KC, or None if no learning curve shows that fault."""
        of_its_kc = (curve for curve in self.curves if curve.kc == finding["kc"])
        return next(of_its_kc, None) if finding["kind"] in _SHOWN_BY_CURVE else None

    @property
    def first_change(self) -> str | None:
        """A sentence on how to mend the worst fault, or else on better settings, or else None."""
        if (gravest := self.first_fault) is None:
            return self.better_settings
        action, subject = _first_sentence(gravest["action"]), gravest["subject"]
        return action if subject in action else f"{upper_first(subject)}: {action}"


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
    details, shown = tables.details, shown or Findings(tables)
    named, kc = details["content"].select("workspace", "kc", "name"), ["workspace", "kc"]
    errors = pl.col("attempts") * pl.col("error_rate")
    as_stored = "gap_sources", "gap_places", "blockers", "what_if", "rules", "not_assessed"
    listed = {name: details[name] for name in as_stored} | {
        "kcs": tables.kcs,
        "workspace_info": tables.workspace_info,
        "kc_ranking": details["kc_ranking"].join(named, kc, "left", maintain_order="left"),
        "curves": details["curves"].fill_nan(None).group_by(kc, maintain_order=True).all(),
        "costliest_steps": costliest(shown.marked_steps, errors, SHORT_LIST),
        "set_aside": details["steps"].filter(IS_NAMED, pl.col("role") != PRACTICE),
        "slices": details["slices"].with_columns(clear=IS_CLEAR),
        "stops": details["stops"].sort("problems"),
    }
    rows = {name: table.fill_nan(None).to_dicts() for name, table in listed.items()}
    rows["findings"] = shown.described(details["workspace_findings"])
    by_workspace = {name: grouped(own, lambda row: row["workspace"]) for name, own in rows.items()}
    judged = (rate.name.prefix("judged_") for rate in judged_rates())
    return [
        Brief(row, {name: own[row["workspace"]] for name, own in by_workspace.items()}, shown)
        for row in tables.workspaces.with_columns(judged).fill_nan(None).to_dicts()
    ]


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
