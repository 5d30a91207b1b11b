"""What-if: a workspace under other thresholds, caps and parameters, and which to choose."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beadtrace.auditing.detectors.casebook import Casebook
from beadtrace.auditing.detectors.sample import MIN_STUDENTS, Sample, choose_students
from beadtrace.auditing.fitted import FittedWorkspace
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.stopping.forecast import Forecast, Outcome, Rule
from beadtrace.auditing.stopping.mastery import judge_mastery
from beadtrace.errors import InputError
from beadtrace.models.base import as_histories
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.step import MASTERY
from beadtrace.models.histories import Histories

PRESENT, _STOPPING = "Present settings", "Stopping at mastery"
_MOST_ATTEMPTS = 100_000
_LEAST_WORTH = 0.015
_MANY_FAIL = 0.25
_TOO_FEW = f"It needs KCs and at least {MIN_STUDENTS} students who finished the workspace."


def what_if(
    log: Any,
    *,
    threshold: float | None = None,
    max_problems: int | None = None,
    bkt: BKT | None = None,
    current_threshold: float = MASTERY,
    current_max_problems: int | None = None,
    current_bkt: BKT | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """Each workspace's failure rate and practice time now, and under the settings given.

    A setting left out stays as it is now. The tutor's parameters, new (`bkt`) or present
    (`current_bkt`), default to those fitted to the log, as do any KCs that they lack.
    """
    for value in (threshold, current_threshold):
        if value is not None and not 0 < value < 1:
            raise InputError(f"A threshold of {value} is not a chance. Give one like 0.95.")
    for value in (max_problems, current_max_problems):
        if value is not None and value < 1:
            raise InputError(f"A cap of {value} allows no problems. Give 1 or more.")
    settings = Settings(threshold=current_threshold, max_problems=current_max_problems, seed=seed)
    tables = []
    for attempts in as_histories(log).attempts.partition_by("workspace"):
        histories, casebook = Histories(attempts), Casebook(attempts["workspace"][0])
        if not len(histories.kcs.ids):
            continue
        fitted = BKT(seed=seed).fit(histories)
        now, new = (
            given and BKT.from_params(given.params, otherwise=fitted)
            for given in (current_bkt, bkt)
        )
        mastery = judge_mastery(histories, now or fitted, settings, own_params=now is not None)
        sample = Sample(histories, choose_students(histories, _MOST_ATTEMPTS, seed))
        if mastery.completed[sample.chosen].sum() < MIN_STUDENTS:
            continue
        present = Rule(current_threshold, mastery.max_problems, now or fitted)
        proposed = Rule(
            threshold or present.threshold, max_problems or present.max_problems, new or present.bkt
        )
        forecast = Forecast(sample, fitted, present, mastery.completed, mastery.failed, seed)
        _record(forecast, {PRESENT: present, "Your settings": proposed}, casebook)
        tables.append(casebook.tables()["what_if"])
    if not tables:
        raise InputError(f"No workspace in this log can be forecast. {_TOO_FEW}")
    return pl.concat(tables).sort("workspace", maintain_order=True)


def weigh_scenarios(workspace: FittedWorkspace, sample: Sample, casebook: Casebook) -> None:
    if not sample.kcs or workspace.completed[sample.chosen].sum() < MIN_STUDENTS:
        casebook.cannot_assess(["what_if"], _TOO_FEW)
        return
    present = Rule(workspace.settings.threshold, workspace.max_problems, workspace.tutor_bkt)
    rules = {PRESENT: present}
    doubt = 1 - present.threshold
    for threshold in (max(1 - 2 * doubt, present.threshold / 2), 1 - 0.4 * doubt):
        rules[f"A threshold of {threshold:.4g}"] = replace(present, threshold=round(threshold, 4))
    if present.max_problems:
        for factor in (0.8, 1.2, 1.6):
            cap = int(np.ceil(present.max_problems * factor))
            if cap != present.max_problems:
                rules[f"A cap of {cap} problems"] = replace(present, max_problems=cap)
    if workspace.tutor_bkt is not workspace.bkt:
        rules["The fitted parameters"] = replace(present, bkt=workspace.bkt)
    ending = workspace.completed, workspace.failed
    forecast = Forecast(sample, workspace.bkt, present, *ending, workspace.settings.seed)
    _record(forecast, rules, casebook)


def _record(forecast: Forecast, rules: dict[str, Rule], casebook: Casebook) -> None:
    if not forecast.stops_at_mastery:
        others = {f"{_STOPPING} with {_in_text(name)}": rules[name] for name in list(rules)[1:]}
        rules = dict.fromkeys((PRESENT, _STOPPING), rules[PRESENT]) | others
    outcomes = {name: forecast.outcome(rule) for name, rule in rules.items()}
    if not forecast.stops_at_mastery:
        outcomes[PRESENT] = forecast.as_logged
    choice, advice = recommend(outcomes)
    casebook.record(
        "what_if",
        (
            {
                "scenario": name,
                "threshold": rule.threshold,
                "max_problems": rule.max_problems,
                "recommended": name == choice,
                "recommendation": advice if name == choice else None,
            }
            | outcomes[name]._asdict()
            for name, rule in rules.items()
        ),
    )


def _in_text(scenario: str) -> str:
    return scenario[0].lower() + scenario[1:]


class _Change(NamedTuple):
    worth: float  # A point of KCs left unknown is worth 2 of failure rate, or 5% more practice.
    words: str


def _changes(now: Outcome, then: Outcome) -> list[_Change]:
    """Those large enough to show in the figures as they are printed, best first."""
    changes = []
    failed, would_fail = now.failure_rate or 0, then.failure_rate or 0
    if abs(failed - would_fail) >= 0.01:
        words = f"{would_fail:.0%} would fail, not {failed:.0%}"
        changes.append(_Change((failed - would_fail) / 2, words))
    if abs(saved := 1 - then.attempts / now.attempts) >= 0.01:
        words = f"practice would {'fall' if saved > 0 else 'rise'} by {abs(saved):.0%}"
        changes.append(_Change(saved / 5, words))
    if abs(learned := now.unknown_share - then.unknown_share) >= 0.002:
        words = (
            f"{then.unknown_share:.1%} of KCs would be left unknown, not {now.unknown_share:.1%}"
        )
        changes.append(_Change(learned, words))
    return sorted(changes, reverse=True)


def recommend(outcomes: dict[str, Outcome]) -> tuple[str, str]:
    """The best scenario, and advice whose first sentence is the gain that it rests on."""
    now = outcomes[PRESENT]
    many_fail = (now.failure_rate or 0) >= _MANY_FAIL
    options = {
        name: _changes(now, then)
        for name, then in outcomes.items()
        # Giving up sooner on students who fail saves time, but it is no remedy.
        if not many_fail or (then.failure_rate or 0) <= (now.failure_rate or 0) - 0.01
    }
    worth = {name: sum(change.worth for change in changes) for name, changes in options.items()}
    best = max(worth, key=lambda name: worth[name], default=PRESENT)
    if worth.get(best, 0) < _LEAST_WORTH:
        return PRESENT, (
            f"No setting tried here helps enough, though {now.failure_rate:.0%} fail. Look at the "
            "content, and at what those students had not mastered."
            if many_fail
            else "Keep the present settings: no change tried here gains enough in mastery or time "
            "to be worth its cost."
        )
    gains = [change.words for change in options[best] if change.worth > 0]
    costs = [change.words for change in options[best] if change.worth < 0]
    price = f" In return, {', and '.join(costs)}." if costs else ""
    return best, f"Try {_in_text(best)}: {'; '.join(gains)}.{price}"
