"""The tables of findings and their evidence. None holds a student id."""

import polars as pl

from beadtrace.auditing.evidence.profiles import PROFILES
from beadtrace.auditing.evidence.steps import STEPS
from beadtrace.auditing.tables import COUNT, NUMBER, RULES, SLICES, STOPS, TEXT, WHAT_IF, schema

SEVERITIES = HIGH, MEDIUM, LOW = ("high", "medium", "low")


FINDING_KEY = ["workspace", "finding"]
STEP_KEY = ["workspace", "problem", "step"]
IS_NAMED = pl.any_horizontal(pl.col("problem", "step").is_not_null())  # Of a row about a step.


def _estimated(name: str) -> dict[str, pl.DataType]:
    """Return the schema of three number columns: `name`, and its interval's `_low` and `_high`."""
    return dict.fromkeys((name, f"{name}_low", f"{name}_high"), NUMBER)


FINDINGS = schema(
    workspace=TEXT,
    kc=TEXT,  # Null for a finding on the whole workspace or on steps without a KC.
    kind=TEXT,
    severity=TEXT,
    evidence=TEXT,
    action=TEXT,
    gain=TEXT,  # What the action is expected to bring.
    related_kc=TEXT,  # The other KC of a pair.
    q_value=NUMBER,  # The lowest false discovery rate at which it would be reported.
    finding=COUNT,  # With `workspace`, the key into the other tables of this audit.
    cause=COUNT,  # The finding of the same workspace from which this one may follow.
    # What the action is expected to bring, each with a 95% interval.
    **_estimated("students_saved"),  # From failing or quitting.
    **_estimated("attempts_saved"),
    **_estimated("hours_saved"),
    **_estimated("held_out_gain"),  # In nats, for an edit to the KC model.
    score=NUMBER,  # The effect on the scale of severity: medium from 1, high from 3.
    steps=COUNT,  # Its rows in the table `finding_steps`.
    workspaces=COUNT,  # Above 1 for a portfolio finding.
    portfolio_finding=COUNT,  # The same for all the workspaces that share the fault.
    edit=TEXT,  # For an edit to the KC model, as JSON for `Edit.from_dict`.
    key=TEXT,  # The same for one fault from audit to audit.
    problem=TEXT,  # With `step`, the step that a finding on steps is mainly about.
    step=TEXT,
    students=COUNT,  # Who meet the fault.
    **_estimated("avoidable_errors"),
    estimate=NUMBER,  # The effect, in its kind's own unit.
    se=NUMBER,
    impact=NUMBER,  # What findings are ranked by.
    check=TEXT,  # How to tell that the change worked.
    # From the team's decisions. `standing` is a `Standing`: what the answers say of each.
    **dict.fromkeys(("decision", "owner", "note", "standing"), TEXT),
)
_WORDS = "evidence", "action", "gain", "check"
_SETTLED_LATER = "q_value", "cause", "severity", "impact", "decision", "owner", "note", "standing"

SUBJECT = "workspace", "kind", "kc", "related_kc", "problem", "step"
EFFECTS = schema(**dict.fromkeys(SUBJECT, TEXT), estimate=NUMBER, se=NUMBER, finding=COUNT)

# Tables that only pass from the workers to the selector.
INTERIM = {
    # Effects large enough to matter, before false discoveries are controlled.
    "candidates": pl.Schema(
        {name: kind for name, kind in FINDINGS.items() if name not in _WORDS + _SETTLED_LATER}
        | {"p_value": NUMBER, "measured_as": TEXT, "facts": TEXT}
        | {"cost": NUMBER}  # In avoidable errors, at the low end.
    ),
    # The `share` of a candidate that an earlier one accounts for, and the share of its avoidable
    # errors that are `common` to both.
    "overlaps": schema(workspace=TEXT, finding=COUNT, cause=COUNT, share=NUMBER, common=NUMBER),
    # How many hypotheses of each kind were examined, candidates or not.
    "tests": schema(workspace=TEXT, kind=TEXT, tests=COUNT),
    "skipped": schema(workspace=TEXT, check=TEXT, lack=TEXT),
    # Effects on the answers given since a finding was marked done.
    "rechecks": schema(key=TEXT, attempts=COUNT, **EFFECTS),
}

DETAILS = {
    # Every effect that was measured, reported or not, so that two audits can be compared.
    "effects": EFFECTS,
    # Each workspace's own findings, before those that recur are joined into portfolio findings.
    "workspace_findings": FINDINGS,
    # Every step that a finding concerns.
    "finding_steps": schema(
        workspace=TEXT,
        finding=COUNT,
        problem=TEXT,
        step=TEXT,
        kcs=TEXT,
        new_kcs=TEXT,  # Null unless the finding is an edit that changes this step.
    ),
    "steps": pl.Schema(
        {**STEPS}
        | dict.fromkeys(("difficulty", "difficulty_se"), NUMBER)  # In logits.
        | dict.fromkeys(("discrimination", "discrimination_se"), NUMBER)
    ),
    # A row for each answer that three students gave. `ability` is their mean, in deviations.
    "answers": pl.Schema(
        dict.fromkeys((*STEP_KEY, "answer"), TEXT)
        | {"students": COUNT, "correct": pl.Boolean(), "ability": NUMBER}
    ),
    "step_profiles": PROFILES,
    # Every KC, the one with the most avoidable errors first.
    "kc_ranking": pl.Schema(
        {"workspace": TEXT, "kc": TEXT, "students": COUNT, "attempts": COUNT}
        | dict.fromkeys(("error_rate", "avoidable_errors", "learning_rate"), NUMBER)
        | {"category": TEXT}  # A `CurveCategory`.
    ),
    # A finding's chart: labelled shares from 0 to 1, in drawing order.
    "evidence": schema(
        workspace=TEXT,
        finding=COUNT,
        measure=TEXT,  # The axis title; one per finding.
        label=TEXT,
        value=NUMBER,
        low=NUMBER,  # A 95% interval; null for a model's figure.
        high=NUMBER,
        flagged=pl.Boolean(),  # True for the fault, false for what it is compared with.
    ),
    "curves": schema(
        workspace=TEXT,
        kc=TEXT,
        opportunity=COUNT,  # From 1.
        last_opportunity=COUNT,  # Later than `opportunity` where a point pools several.
        students=COUNT,
        error=NUMBER,
        low=NUMBER,
        high=NUMBER,
        fitted=NUMBER,  # BKT's predicted error on the same attempts.
        first_error=NUMBER,  # How the students still here did at opportunity 1.
        adjusted=NUMBER,  # The error had nobody left, by the fitted model.
        later_attempts=COUNT,  # On the last point: those after it, of too few students.
    ),
    # The AUC gap in parts that add up to it; the last is what remains.
    "gap_sources": schema(workspace=TEXT, source=TEXT, auc=NUMBER, meaning=TEXT),
    # The KCs and steps on which DKT gains most.
    "gap_places": schema(
        workspace=TEXT,
        level=TEXT,  # "kc" or "step".
        name=TEXT,
        attempts=COUNT,
        attempt_share=NUMBER,
        auc=NUMBER,  # Its part of the gap. The parts of one level add up to the gap.
    ),
    # What the students who failed had not mastered.
    "blockers": schema(
        workspace=TEXT,
        kc=TEXT,
        students=COUNT,
        share=NUMBER,  # Of the students who failed.
        sole_share=NUMBER,  # Of those, with every other KC mastered.
        opportunities=NUMBER,  # The median number that the blocked students had.
    ),
    # What the content file says of each step, and of each KC.
    "content": pl.Schema(dict.fromkeys((*STEP_KEY, "kc", "name", "text", "url"), TEXT)),
    # The team's decisions, each with what it was about and its effect then and since.
    "decisions": pl.Schema(
        dict.fromkeys(("key", "decision", "owner", "note", "standing", *SUBJECT), TEXT)
        | {"steps": COUNT, "as_of": pl.Datetime("us")}
        | dict.fromkeys(("estimate", "se", "estimate_since", "se_since"), NUMBER)
    ),
    # Each finding of this run or the one before. `status` is a `Fate`.
    "changes": pl.Schema(
        dict.fromkeys(("status", "workspace", "kind", "severity_before", "severity_after"), TEXT)
        | dict.fromkeys(("kc", "related_kc", "evidence", "action", "key", "problem", "step"), TEXT)
        | {"estimate_before": NUMBER, "estimate_after": NUMBER, "cause": COUNT}
        | {"standing_before": TEXT}
    ),
    # Each run into the same folder, the latest last.
    "history": pl.Schema(
        {"run": COUNT, "audited": pl.Date(), "log_end": pl.Datetime("us")}
        | dict.fromkeys(("students", "attempts", "high", "medium"), COUNT)
        | dict.fromkeys(("error_rate", "avoidable_errors"), NUMBER)
    ),
    "not_assessed": schema(workspace=TEXT, check=TEXT, reason=TEXT),
    # The evidence behind the workspaces' own metrics.
    **{"rules": RULES, "stops": STOPS, "what_if": WHAT_IF, "slices": SLICES},
}
