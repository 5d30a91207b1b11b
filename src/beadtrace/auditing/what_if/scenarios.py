"""Forecasts of a workspace under other stopping rules, as tables with a recommendation."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from beadtrace.auditing.evidence.fitted import FittedWorkspace, fit_log
from beadtrace.auditing.evidence.gap import MIN_STUDENTS
from beadtrace.auditing.evidence.rates import failure_status
from beadtrace.auditing.pages import wording
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.stopping.rule import ParameterSource, RuleKind, StoppingRule, Streak
from beadtrace.auditing.tables import WHAT_IF, FailureStatus, Row, Tables
from beadtrace.auditing.what_if.forecast import FURTHEST_CAP, Forecast, Prediction
from beadtrace.errors import InputError, Option
from beadtrace.models.bkt import BKT

_YOURS = "Your settings"

PRESENT = "Present settings"
_LEAST_WORTH = 0.015
_MANY_FAIL = 0.25
_KEEP = "Keep the present settings: no change tried here gains enough to be worth its cost."
_LOOK_AT_CONTENT = "No setting tried here helps enough, though {:.0%} fail. Look at the content."


def what_if(
    attempts: pl.DataFrame,
    current: Settings,
    current_params: pl.DataFrame | None,
    proposed: Settings,
    params: pl.DataFrame | None,
) -> pl.DataFrame:
    """Forecast every workspace under its present rule and a proposed one, in two rows each.

    Returns a table with the columns of `WHAT_IF`. A workspace that cannot be forecast has one row,
    whose `note` says why. If none can be, it raises `InputError`.
    """
    if proposed.in_a_row and (proposed.threshold_stated or params is not None):
        raise InputError("Try ", Option("in_a_row"), ", or a threshold and parameters; not both.")
    rows: list[Row] = []
    for workspace in fit_log(attempts, current, current_params):
        if note := _why_not(workspace):
            rows.append({"workspace": workspace.name, "note": note})
            continue
        now = workspace.rule
        present = now.bkt or workspace.bkt
        bkt = None if params is None else BKT.from_params(params, otherwise=present)
        rule, cap = _changed(now, proposed, bkt), now.max_problems
        if cap and (rule.max_problems or 0) > FURTHEST_CAP * cap:
            note = f"No forecast: a cap over {FURTHEST_CAP} times the present {cap} is too far off."
        elif proposed.threshold_stated and rule.bkt is None:
            note = "No forecast: this tutor counts right answers in a row, and has no threshold."
        rows += _rows(Forecast(workspace), {} if note else {_YOURS: rule})
        rows += [_described(workspace, _YOURS, rule) | {"note": note}] if note else []
    if not any("scenario" in row for row in rows):
        name, note = rows[0].values()
        raise InputError(f"No workspace in this log can be forecast. {name}: {note}")
    return pl.DataFrame(rows, WHAT_IF)


def forecast_tables(workspace: FittedWorkspace) -> Tables:
    """Forecast a workspace under the audit's standard scenarios, and return a dict of one table.

    The table is `what_if`, with a row for each scenario. If the workspace cannot be forecast, it is
    `not_assessed`, with one row that gives the reason.
    """
    if reason := _why_not(workspace):
        row = {"workspace": workspace.name, "check": "what_if", "reason": reason}
        return {"not_assessed": pl.DataFrame([row])}
    forecast = Forecast(workspace)
    rules = dict(_scenarios(workspace, forecast.unknown_share is not None))
    return {"what_if": pl.DataFrame(_rows(forecast, rules), WHAT_IF)}


def _why_not(workspace: FittedWorkspace) -> str | None:
    """Explain in a sentence why other stopping rules cannot be simulated for this workspace.

    Reasons include having no mastery rule, or too few students who finished. Returns None if there
    is no such obstacle.
    """
    if (status := failure_status(workspace)) is FailureStatus.RULES_DISAGREE:
        return wording.FAILURE_STATUSES[status]
    if workspace.inference.contradicted:
        return wording.CONTRADICTED
    if len(workspace.problems) >= MIN_STUDENTS and not workspace.rule.has_mastery:
        return "No mastery rule predicts where students stop, so there is no rule to change."
    if {each.in_a_row or 0 for each, _ in workspace.inference.others} - {workspace.rule.in_a_row}:
        return "Students follow different rules here. Select one group, and forecast it alone."
    if not workspace.histories.kcs.names.height or workspace.completed.sum() < MIN_STUDENTS:
        return f"A forecast needs KCs and {MIN_STUDENTS} students who finished the workspace."
    return None


def _changed(rule: StoppingRule, new: Settings, bkt: BKT | None) -> StoppingRule:
    """Return a copy of a stopping rule with the user's proposed changes made to it.

    new: may give another cap on problems, number right in a row, or mastery threshold.
    bkt: if given, the rule tests mastery with this model.
    """
    rule = replace(rule, max_problems=new.max_problems or rule.max_problems)
    if bkt:
        rule = replace(rule, kind=RuleKind.BKT, bkt=bkt, in_a_row=None, streak=None)
    if new.in_a_row:
        streak = rule.streak or Streak.EACH_KC
        rule = replace(rule, kind=RuleKind.IN_A_ROW, bkt=None, in_a_row=new.in_a_row, streak=streak)
    return replace(rule, threshold=new.threshold) if new.threshold_stated else rule


def _scenarios(workspace: FittedWorkspace, is_sound: bool) -> Iterator[tuple[str, StoppingRule]]:
    """Yield named variants of the workspace's stopping rule to forecast, such as a higher cap.

    is_sound: whether the fit to the answers can say what another test of mastery does for learning.
    """
    now, unit = workspace.rule, wording.plural(workspace.rule.unit)
    if now.min_problems > 1:
        yield f"No minimum of {unit}", replace(now, min_problems=1)
    for cap in (int((now.max_problems or 0) * factor) for factor in (0.8, 1.2, FURTHEST_CAP)):
        if now.min_problems <= cap != now.max_problems:
            yield f"A cap of {cap} {unit}", replace(now, max_problems=cap)
    if is_sound and now.in_a_row:
        for length in filter(None, (now.in_a_row - 1, now.in_a_row + 1)):
            yield f"{length} right in a row", replace(now, in_a_row=length)
    elif is_sound:
        for bar in (max(2 * now.threshold - 1, now.threshold / 2), 1 - 0.4 * (1 - now.threshold)):
            yield f"A threshold of {bar:.4g}", replace(now, threshold=round(bar, 4))
        if now.parameters is not ParameterSource.FITTED_TO_ANSWERS:
            yield "The fitted parameters", replace(now, bkt=workspace.bkt)


def _rows(forecast: Forecast, changes: dict[str, StoppingRule]) -> Iterator[Row]:
    """Yield a row of forecasts for the present rule and each changed one, marking the best."""
    rules = {PRESENT: forecast.workspace.rule} | changes
    choice, advice = recommend(outcomes := {name: forecast.under(rules[name]) for name in rules})
    for name, rule in rules.items():
        row = _described(forecast.workspace, name, rule) | outcomes[name]._asdict()
        yield row | {"recommended": name == choice, "recommendation": {choice: advice}.get(name)}


def _described(workspace: FittedWorkspace, scenario: str, rule: StoppingRule) -> Row:
    """Return the columns of `what_if` that name a scenario and its rule."""
    row = {"workspace": workspace.name, "scenario": scenario, "unit": wording.plural(rule.unit)}
    limits = {"in_a_row": rule.in_a_row, "max_problems": rule.max_problems}
    return row | limits | {"threshold": None if rule.bkt is None else rule.threshold}


def recommend(outcomes: dict[str, Prediction]) -> tuple[str, str]:
    """Choose which forecast scenario to recommend. Returns its name and a sentence of advice.

    It is the present settings unless another scenario gains enough in the utility of `_changes`.
    Where many students fail, only a scenario in which fewer would fail can be chosen.
    """
    failing = (now := outcomes[PRESENT]).failure_rate or 0
    # Where many fail, giving up on them sooner saves time, but it is no remedy.
    most = failing - 0.01 if failing >= _MANY_FAIL else 1
    allowed = (name for name, then in outcomes.items() if (then.failure_rate or 0) <= most)
    options = {name: _changes(now, outcomes[name]) for name in allowed}
    worth = {name: sum(value for value, _ in changes) for name, changes in options.items()}
    best = max(worth, key=lambda name: worth[name], default=PRESENT)
    if worth.get(best, 0) < _LEAST_WORTH:
        return PRESENT, _LOOK_AT_CONTENT.format(failing) if failing >= _MANY_FAIL else _KEEP
    gains = [words for value, words in options[best] if value > 0]
    costs = [words for value, words in options[best] if value < 0]
    price = f" In return, {', and '.join(costs)}." if costs else ""
    return best, f"Try {best[0].lower() + best[1:]}: {'; '.join(gains)}.{price}"


def _changes(now: Prediction, then: Prediction) -> list[tuple[float, str]]:
    """List how a forecast differs from the present, as (utility, phrase), the best change first.

    Very small differences are left out. In the utility, one percentage point of KCs left unlearned
    weighs as much as two points of failing or quitting, or 5% more practice.
    """
    changes, old, new = [], now.failure_rate or 0, then.failure_rate or 0
    if abs(old - new) >= 0.01:
        changes.append(((old - new) / 2, f"{new:.0%} would fail, not {old:.0%}"))
    # The quit rate itself is not quoted, since the other workspaces may show that more have quit.
    if abs(kept := (now.quit_rate or 0) - (then.quit_rate or 0)) >= 0.01:
        verb = "stay" if kept > 0 else "quit"
        changes.append((kept / 2, f"a further {abs(kept):.0%} would {verb}"))
    if abs(saved := 1 - then.attempts / now.attempts) >= 0.01:
        verb = "fall" if saved > 0 else "rise"
        changes.append((saved / 5, f"practice would {verb} by {abs(saved):.0%}"))
    old, new = now.unknown_share or 0, then.unknown_share or 0
    if abs(old - new) >= 0.002:
        changes.append((old - new, f"{new:.1%} of KCs would be left unknown, not {old:.1%}"))
    return sorted(changes, reverse=True)
