"""A workspace's failure and quit rates, stopping rule and stopping points, as rows of tables."""

from typing import Any

import numpy as np
import polars as pl

from beadtrace.auditing.evidence.fitted import FittedWorkspace
from beadtrace.auditing.evidence.gap import MIN_STUDENTS
from beadtrace.auditing.stopping.outcomes import Verdicts
from beadtrace.auditing.stopping.roles import all_roles, recognised_prompts
from beadtrace.auditing.stopping.rule import Outcome, ParameterSource, RuleKind
from beadtrace.auditing.tables import LOGGED, REPLAYED, RULES, STOPS, FailureStatus, Flag
from beadtrace.evaluation.intervals import wilson
from beadtrace.models.histories import Ints

# There is no rate if a plausible rule halves or doubles it, and moves it by more than this.
_LEEWAY = 0.1


def failure_status(workspace: FittedWorkspace) -> FailureStatus:
    """Return a `FailureStatus`: that the workspace's failure rate was measured, or else why not."""
    rule, inferred = workspace.rule, not workspace.logged
    if inferred and workspace.inference.contradicted:
        return FailureStatus.CONTRADICTED
    if inferred and rule.kind is RuleKind.FIXED_LENGTH:
        return FailureStatus.FIXED_LENGTH
    if not workspace.has_endings and len(workspace.problems) >= MIN_STUDENTS:
        return FailureStatus.NO_RULE
    if workspace.completed.sum() < MIN_STUDENTS:
        return FailureStatus.TOO_FEW_STUDENTS
    if not _failure_figures(workspace):
        return FailureStatus.RULES_DISAGREE
    capped = rule.max_problems or workspace.failed.any()
    return FailureStatus.MEASURED if capped else FailureStatus.NO_CAP


def stopping_figures(workspace: FittedWorkspace) -> dict[str, Any]:
    """Return a dict of a workspace's number of students, stopping rule, and failure and quit rates.

    The keys are columns of the `workspaces` table. A rate that cannot be measured is left out.
    """
    rule = workspace.rule
    return {
        "students": len(workspace.problems) + len(workspace.verdicts.unstarted),
        "rule": LOGGED if workspace.logged else rule.kind,
        "in_a_row": rule.in_a_row,
        "max_problems": rule.max_problems,
        "failure_status": failure_status(workspace),
        **(quit_figures(workspace.verdicts) if workspace.has_endings else {}),
        **_failure_figures(workspace),
    }


def quit_figures(verdicts: Verdicts) -> dict[str, Any]:
    """Return a dict of the count and rate of students who quit, its interval, and `at_work`.

    `at_work` counts the students still at work. It is the only key if the plausible stopping rules
    disagree on the rate, or cannot show whether anyone quit.
    """
    counts = _counts(verdicts)
    quits, at_work = counts[Outcome.QUIT], int(counts[Outcome.AT_WORK, 0])
    low, high = wilson(quits, started := counts.sum(axis=0) - at_work)
    rate = _rate("quit", quits, started) if quits.min() or low.max() < high.min() else {}
    return rate | {"at_work": at_work}


def stopping_flags(workspace: FittedWorkspace, named_kcs: set[str] | None) -> list[Flag]:
    """List each `Flag` that applies to a workspace's stopping rule, such as `RULE_CONTRADICTED`.

    named_kcs: the KCs for which the user gave BKT parameters, or None if none were given.
    """
    rule, settings, inference = workspace.rule, workspace.settings, workspace.inference
    used, kcs = rule.parameters is ParameterSource.GIVEN, workspace.histories.kcs.names["kc"]
    applies = {
        Flag.RULE_CONTRADICTED: workspace.logged and inference.contradicted,
        Flag.RULE_BORROWED: inference.borrowed and not workspace.logged,
        Flag.QUITTING_UNCLEAR: workspace.has_endings and "quits" not in stopping_figures(workspace),
        Flag.PROMPTS_RECOGNISED: recognised_prompts(all_roles(workspace.histories)).any(),
        Flag.LOWER_CAP: (rule.max_problems or np.inf) < (settings.max_problems or 0),
        Flag.PARAMETERS_LACKING: named_kcs is not None and not named_kcs >= set(kcs),
        Flag.PARAMETERS_REJECTED: workspace.given is not None and not used,
    }
    return [flag for flag, holds in applies.items() if holds]


def rule_row(workspace: FittedWorkspace) -> dict[str, Any]:
    """Return a dict that describes a workspace's inferred stopping rule, and how well it fits.

    It is the workspace's row of the table `rules`.
    """
    rules = [(rule := workspace.inference.rule, None), *workspace.inference.others]
    main, *others = ({n: vars(each).get(n) for n in RULES} | {"share": s} for each, s in rules)
    return main | {
        "workspace": workspace.name,
        "threshold": None if rule.bkt is None else rule.threshold,
        "counted": rule.unit.counted,
        "counting_kc": rule.unit.kc,
        "unit_attempts": rule.unit.attempts,
        **{name: getattr(workspace.inference, name) for name in ("gain", "explained")},
        "stated": workspace.settings.includes(rule),
        "others": others,
    }


def stops_table(workspace: FittedWorkspace) -> pl.DataFrame:
    """Return a table of how many students stopped after each number of problems.

    It has a row for each number of problems, and a column for each outcome, such as `mastered`.
    """
    unstarted = workspace.verdicts.unstarted
    done = np.append(workspace.problems, np.zeros_like(unstarted))
    problems, row = np.unique(done, return_inverse=True)
    counts = np.zeros((len(Outcome), len(problems)), int)
    np.add.at(counts, (np.append(workspace.outcomes, unstarted), row), 1)
    return pl.DataFrame([[workspace.name] * len(problems), problems, *counts], STOPS, orient="col")


def _failure_figures(workspace: FittedWorkspace) -> dict[str, Any]:
    """Return the count and rate of students who failed, among those who mastered or failed.

    The result is a dict, which also has the rate's interval and its source. It is empty if no
    student got that far, or if the plausible stopping rules disagree on the rate.
    """
    mastered, failed, quits, *_ = _counts(workspace.verdicts)
    source = LOGGED if workspace.logged else REPLAYED
    rate = _rate("failure", failed, completed := failed + mastered)
    if rate and not (workspace.logged or workspace.rule.max_problems):
        # Two of those who seem to have quit could have met a cap without its showing.
        _, high = wilson(unseen := min(quits[0], 2), completed[0] + unseen)
        rate["failure_high"] = max(rate["failure_high"], float(high))
    return rate and rate | {"completions": int(completed[0]), "failure_source": source}


def _counts(verdicts: Verdicts) -> Ints:
    """Count the students with each outcome, such as mastered or quit, with a row per outcome.

    The three columns are for the best guess, and for the most lenient and the strictest rule.
    """
    everyone = (np.append(each, verdicts.unstarted) for each in verdicts[:-1])
    return np.transpose([np.bincount(each, minlength=len(Outcome)) for each in everyone])


def _rate(name: str, hits: Ints, students: Ints) -> dict[str, Any]:
    """Return a rate with its count and interval, under keys such as `quit_rate` and `quits`.

    `hits` and `students` hold the counts under each plausible stopping rule, the best guess first.
    The rate is the best guess's, and the interval spans those of all the rules. The result is empty
    if there are no students, or if the rules disagree too much.
    """
    rates = hits / students.clip(1)
    if not students[0] or any(abs(rates - rates[0]) > rates.clip(0, rates[0]).clip(_LEEWAY)):
        return {}
    low, high = wilson(hits, students)
    rate = {"_rate": rates[0], "_low": low.min(), "_high": high.max(), "s": hits[0]}
    return {name + suffix: value.item() for suffix, value in rate.items()}
