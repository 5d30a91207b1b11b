"""Fitting BKT and a stopping rule to a workspace, and deciding who mastered, failed or quit.

The audit, what-if forecasts and trials all start from this.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import polars as pl

from beadtrace.auditing.evidence.gap import Gap, HeldOut
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.stopping import outcomes as judge
from beadtrace.auditing.stopping.inference import Inference, infer_rule
from beadtrace.auditing.stopping.roles import all_roles, practice_of, with_roles
from beadtrace.auditing.stopping.rule import (
    FEWEST_STUDENTS,
    MOST_ROWS_HELPED,
    KnownRule,
    Outcome,
    RuleKind,
    StoppingRule,
    UsualRule,
)
from beadtrace.auditing.workspace_info import by_workspace
from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Bools, Histories, Ints

_WITNESSES = 7


@dataclass(frozen=True)
class FittedWorkspace:
    """A workspace's practice, with its fitted BKT, stopping rule and AUC gap.

    Arrays have one entry for each student, in the order of `histories.students.names`.
    """

    name: str
    settings: Settings
    histories: Histories  # Every attempt at practice, unmapped steps included.
    bkt: BKT  # Fitted to every student's answers.
    given: BKT | None  # The parameters that the user gave, with fitted ones for any lacking.
    inference: Inference
    logged: bool  # Whether the outcomes are the log's own statuses.
    verdicts: judge.Verdicts
    problems: Ints  # As `rule.unit` counts them.
    activity: judge.Activity | None
    folds: tuple[HeldOut, ...] = ()  # Empty where the gap was not measured.
    gap: Gap | None = None

    @property
    def rule(self) -> StoppingRule:
        """The tutor's stopping rule, which is inferred even where the log has a status.

        It is unknown where the log contradicts the rule that the user stated.
        """
        found = self.inference.rule
        return StoppingRule(unit=found.unit) if self.inference.contradicted else found

    @property
    def outcomes(self) -> Ints:
        """The best guess at how each student ended: an `Outcome`, such as mastered or quit."""
        return self.verdicts.best

    @property
    def failed(self) -> Bools:
        return np.equal(self.outcomes, Outcome.FAILED)

    @property
    def quit(self) -> Bools:
        return np.equal(self.outcomes, Outcome.QUIT)

    @property
    def completed(self) -> Bools:
        """Whether each student mastered or failed, and so worked to the end."""
        return np.isin(self.outcomes, (Outcome.MASTERED, Outcome.FAILED))

    @property
    def has_endings(self) -> bool:
        """Whether it can be told who mastered, failed or quit, by a status or a stopping rule.

        A rule that only serves a fixed number of problems counts only with enough students to show
        it.
        """
        enough = self.rule.has_mastery or len(self.problems) >= FEWEST_STUDENTS
        return self.logged or (enough and self.rule.kind is not RuleKind.UNKNOWN)


def fit_workspace(
    histories: Histories,
    settings: Settings | None = None,
    bkt_params: pl.DataFrame | None = None,
    log_end: datetime | None = None,
) -> FittedWorkspace:
    """Fit BKT to a workspace, infer its stopping rule, and decide who mastered, failed or quit.

    Returns a `FittedWorkspace`, whose AUC gap is not yet measured. Outcomes are the log's own
    statuses where it has them.

    histories: the attempts to judge, as `practice_of` gives them.
    settings, bkt_params: what the user stated of the rule, and the tutor's own parameters.
    log_end: the last time in the whole log, by default the workspace's own.
    """
    settings = settings or Settings()
    bkt = BKT(seed=settings.seed, jobs=1).fit(histories)
    named = bkt_params is not None and set(bkt_params["kc"]) & set(histories.kcs.names["kc"])
    given = BKT.from_params(bkt_params, otherwise=bkt) if bkt_params is not None and named else None
    inference, decisions = infer_rule(histories, settings, given, bkt)
    if logged := histories.has("status"):
        verdicts = judge.logged_outcomes(histories)
        promoted_at = decisions.done[verdicts.best == Outcome.FAILED]
        inference = _with_logged_cap(inference, promoted_at, settings)
    else:
        verdicts = judge.inferred_outcomes(decisions, inference)
    active, since = judge.activity(histories), None
    if active and (log_end is None or log_end <= active.end + active.grace):
        since = active.end - active.grace
        verdicts = verdicts.replacing(Outcome.QUIT, Outcome.AT_WORK, active.recent)
    if (whole := all_roles(histories)) is not histories and verdicts.strict.min() < Outcome.UNKNOWN:
        verdicts = verdicts._replace(unstarted=judge.unstarted_outcomes(whole, since))
    fits = histories.workspaces.names.item(0, 0), settings, histories, bkt, given, inference
    return FittedWorkspace(*fits, logged, verdicts, decisions.done, active)


def fit_log(
    attempts: pl.DataFrame, settings: Settings, bkt_params: pl.DataFrame | None = None
) -> Iterator[FittedWorkspace]:
    """Yield each workspace of an attempts table, in name order, as `fit_workspace` fits it.

    Each has its BKT, stopping rule and students' outcomes, found just as the audit finds them.
    """
    parts = {key[0]: part for key, part in attempts.partition_by("workspace", as_dict=True).items()}
    usual = usual_rule({name: len(part) for name, part in parts.items()}, parts.__getitem__)
    params_for, end = by_workspace(bkt_params), last_time(attempts)
    for name in sorted(parts):
        practice, rows = practice_of(with_roles(Histories(parts[name]))), len(parts[name])
        yield fit_workspace(practice, settings.helped_by(usual, rows), params_for(name), end)


def last_time(attempts: pl.DataFrame) -> datetime | None:
    """Return the latest time in a log, or None if it has no times."""
    end: datetime | None = attempts.select(pl.max("time")).item() if "time" in attempts else None
    return end


def _with_logged_cap(inference: Inference, promoted_at: Ints, settings: Settings) -> Inference:
    """Return `inference`, with its rule's limit of problems checked against the logged statuses.

    promoted_at: how many problems each student had done who was moved on without mastery.

    If there are such students and the rule has no limit, it gets the number that most of them
    share, if any. If there are none, a rule with a test of mastery keeps only a limit that the user
    stated.
    """
    rule, promoted = inference.rule, np.bincount(promoted_at)
    cap = settings.max_problems if rule.has_mastery else rule.max_problems
    if promoted.any():
        piled = promoted.max() > promoted.sum() / 2
        cap = rule.max_problems or (int(promoted.argmax()) if piled else None)
    return inference._replace(rule=replace(rule, max_problems=cap))


def usual_rule(rows: Mapping[str, int], load: Callable[[str], pl.DataFrame]) -> UsualRule:
    """Find the stopping rule that is usual in a log, for its small workspaces to fall back on.

    It infers the rules of up to seven workspaces, the largest of those that may fall back on it. It
    returns a `UsualRule` with the test of mastery that most of them share, if any, and the limits
    of problems that recur. That has neither for a log of fewer than three workspaces.

    rows: each workspace's number of attempts, by name.
    load: a function that returns a workspace's attempts, given its name.
    """
    helped = sorted((-size, name) for name, size in rows.items() if size <= MOST_ROWS_HELPED)
    kinds, caps = Counter[UsualRule](), Counter[int]()
    for _, name in helped[: _WITNESSES * (len(rows) > 2)]:
        if 2 * max(kinds.values(), default=0) < _WITNESSES:  # Until a majority is certain.
            rule = infer_rule(practice_of(with_roles(Histories(load(name)))), KnownRule())[0].rule
            kinds[UsualRule(rule.kind, rule.in_a_row)] += rule.has_mastery
            caps[rule.max_problems or 0] += rule.has_mastery
    usual = next((kind for kind in kinds if kinds[kind] > max(1, kinds.total() / 2)), UsualRule())
    return replace(usual, caps=tuple(sorted(cap for cap in caps if cap and caps[cap] > 1)))
