"""The audit of one workspace. Every worker runs this."""

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from operator import itemgetter

import numpy as np
import polars as pl

from beadtrace.auditing.evidence import gap, rates
from beadtrace.auditing.evidence.baseline import Baseline, without_stray_scaffolds
from beadtrace.auditing.evidence.curves import LOW_ERROR
from beadtrace.auditing.evidence.evidence import Evidence
from beadtrace.auditing.evidence.fitted import FittedWorkspace, fit_workspace, last_time
from beadtrace.auditing.evidence.gap_sources import explain_gap
from beadtrace.auditing.evidence.slices import slice_tables
from beadtrace.auditing.pages.wording import GAP_STATUSES
from beadtrace.auditing.running.diagnosis import diagnose, recheck
from beadtrace.auditing.selection.keys import subject_of
from beadtrace.auditing.selection.tables import DETAILS
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.stopping.roles import practice_of, with_roles
from beadtrace.auditing.stopping.rule import Outcome
from beadtrace.auditing.tables import WORKSPACES, FailureStatus, Flag, Row, Tables, auc_column
from beadtrace.auditing.what_if.scenarios import forecast_tables
from beadtrace.errors import InputError
from beadtrace.evaluation.intervals import Z, mean_interval
from beadtrace.evaluation.metrics import auc
from beadtrace.logs import Piece, apply_kc_mapping
from beadtrace.models.catalog import create
from beadtrace.models.histories import Histories
from beadtrace.parallel import run_all

_REMAP_COLUMNS = ("kcs", "bkt_auc", "dkt_auc", "auc_gap", "gap_low", "gap_high")


@dataclass(frozen=True)
class Job:
    """The task of auditing one workspace: its stored attempts, and all that affects the result."""

    piece: Piece
    settings: Settings
    bkt_params: pl.DataFrame | None
    remap: pl.DataFrame | None
    typical_error: float = LOW_ERROR  # The error rate of sound content, from the whole log.
    done: tuple[tuple[datetime, str], ...] = ()  # When each finding, by key, was marked done.
    content: pl.DataFrame | None = None
    threaded: bool = False  # Whether cores are free for threads. The result does not depend on it.

    def evidence(self, histories: Histories) -> Evidence:
        """Fit BKT, the stopping rule and an item response model to some of the attempts.

        Returns the `Evidence` that the detectors read.
        """
        histories = without_stray_scaffolds(histories)
        workspace = fit_workspace(practice_of(histories), self.settings, self.bkt_params)
        return Evidence(workspace, Baseline(histories), self.typical_error, self.content)

    def row(self, figures: Row, errors: list[str]) -> pl.DataFrame:
        """Return the workspace's row of `workspaces`, as a one-row table made from `figures`.

        `note` holds only the messages in `errors`; `gather` adds the rest.
        """
        named = {"workspace": self.piece.name, "attempts": self.piece.rows, **figures}
        schema = WORKSPACES | {auc_column(model): pl.Float64() for model in self.settings.models}
        if self.remap is not None:
            schema |= {f"remap_{name}": WORKSPACES[name] for name in _REMAP_COLUMNS}
        return pl.DataFrame([named | {"note": " ".join(errors) or None}], schema=schema)

    def failed(self, error: BaseException) -> Tables:
        """Return the tables of a workspace whose audit ended in an error, by name.

        The only one is `workspaces`, with one row that has the error as its `note`.
        """
        statuses = {"failure_status": FailureStatus.ERROR, "gap_status": gap.GapStatus.ERROR}
        return {"workspaces": self.row(statuses, [f"{type(error).__name__}: {error}"])}


def audit_workspace(job: Job) -> Tables:
    """Audit one workspace, and return its rows of each of the audit's tables, by table name.

    If its data cannot be audited, the result is one row of `workspaces` with the reason as its
    note. An `InputError` from here means that its attempts cannot be loaded, which stops the audit.
    """
    attempts = job.piece.load_coded()
    try:
        return _audit(job, with_roles(Histories(attempts)))
    except InputError as error:
        return job.failed(error)


def _audit(job: Job, everything: Histories) -> Tables:
    evidence = job.evidence(everything)
    workspace, histories = evidence.workspace, evidence.workspace.histories
    named = None if job.bkt_params is None else set(job.bkt_params["kc"])
    flags = rates.stopping_flags(workspace, named)
    figures = {
        "kcs": histories.kcs.names.height,
        "last_attempt": last_time(everything.coded),
        **_error_figures(evidence),
        **rates.stopping_figures(workspace),
    }
    tasks = [
        lambda: _with_gap(job, workspace, figures, flags),
        lambda: _with_rechecks(job, evidence, diagnose(evidence)) | forecast_tables(workspace),
    ]
    of_gap, of_faults = run_all(tasks, job.threaded)
    tables = {"stops": rates.stops_table(workspace)} | _ending(workspace) | of_faults | of_gap
    tables["rules"] = pl.DataFrame([rates.rule_row(workspace)], DETAILS["rules"])
    # In a small workspace half of the tables are empty, and each costs time to send and store.
    return {"kcs": workspace.bkt.params} | {n: table for n, table in tables.items() if table.height}


def _with_gap(job: Job, workspace: FittedWorkspace, figures: Row, flags: list[Flag]) -> Tables:
    """Measure DKT's lead in AUC over BKT in a workspace, and return the tables that need it.

    They are the workspace's own row, the gap's sources and places, and any comparison of groups of
    students. `figures` and `flags` hold the rest of that row, and are added to in place.
    """
    tables, errors = dict[str, pl.DataFrame](), list[str]()
    try:
        folds = gap.held_out_folds(workspace.histories, job.settings.seed, job.threaded)
    except gap.CannotJudge as reason:
        figures["gap_status"] = reason.status
    else:
        workspace = replace(workspace, folds=folds, gap=(found := gap.gap_of(folds)))
        figures |= found._asdict() | {"gap_status": gap.GapStatus.MEASURED}
        figures["bkt_beats_chance"] = found.bkt_auc > 2 / 3 or gap.bkt_beats_chance(folds)
        figures |= _further_scores(job, workspace, figures, errors)
        flags += [Flag.UNORDERED] * workspace.histories.ordered_by_kc
        flags += [Flag.DKT_UNDERTRAINED] * any(fold.dkt_undertrained for fold in folds)
    if sources := explain_gap(workspace):
        figures |= {"position_gap": sources.position_gap, "ability_gap": sources.ability_gap}
        for name, rows in {"gap_sources": sources.sources, "gap_places": sources.places}.items():
            named_rows = [row | {"workspace": workspace.name} for row in rows]
            tables[name] = pl.DataFrame(named_rows, DETAILS[name])
    row = job.row(figures | {"flags": " ".join(flags) or None}, errors)
    return {"workspaces": row, **slice_tables(workspace), **tables}


def _error_figures(evidence: Evidence) -> Row:
    """Return a workspace's error rate, its excess error rate and, for a test, its reliability.

    The result is a dict. The excess is how far the low end of the rate's 95% interval lies above
    the log's typical rate, or else 0.
    """
    histories, practice = evidence.workspace.histories, evidence.practice
    rate = 1 - histories.scores.mean()
    reach = Z * np.nan_to_num(mean_interval(practice.score, practice.student, seed=None).se, nan=1)
    return {
        "error_rate": rate,
        "excess_error_low": max(rate - reach - evidence.typical_error, 0),
        "reliability": evidence.baseline.reliability(),
    }


def _with_rechecks(job: Job, evidence: Evidence, found: Tables) -> Tables:
    """Return the tables `found`, with a table `rechecks` on the findings that were marked done.

    It measures each one's effect again, on the answers given since then, and is absent if there are
    none. Other faults of the same steps or KCs are measured again too, as the fix may have mended
    them.
    """
    histories, tables = evidence.baseline.histories, []
    for since, done in groupby(job.done if "time" in histories.columns else (), itemgetter(0)):
        is_recent = (histories.column("time") > since).fill_null(False).to_numpy()
        if is_recent.any():
            keys = {key for _, key in done}
            subjects = set(map(subject_of, keys))
            keys |= {key for key in found["candidates"]["key"] if subject_of(key) in subjects}
            recent = job.evidence(histories.of_attempts(is_recent))
            tables.append(recheck(evidence, recent, since, sorted(keys)))
    return found | ({"rechecks": pl.concat(tables)} if tables else {})


def _ending(workspace: FittedWorkspace) -> Tables:
    """Return a dict with the one-row table `ending`, or an empty dict if the log spans no time.

    The row has the time of the workspace's last attempt. It also says by when its unfinished
    students would count as having quit, and what the quit rate would then be. `gather` applies that
    if the whole log goes on so long. The job cannot be told when the whole log ends, or every new
    attempt would refit it.
    """
    if not (active := workspace.activity):
        return {}
    row = {"workspace": workspace.name, "end": active.end, "all_gone_by": active.end + active.grace}
    if Outcome.AT_WORK in workspace.outcomes:
        row |= rates.quit_figures(workspace.verdicts.replacing(Outcome.AT_WORK, Outcome.QUIT))
    return {"ending": pl.DataFrame([row])}


def _further_scores(job: Job, workspace: FittedWorkspace, measured: Row, errors: list[str]) -> Row:
    """Return the held-out AUC of each extra model asked for, and the gap under the `remap` KCs.

    The result is a dict by column of `workspaces`, such as `remap_auc_gap`. What cannot be scored
    adds a message to `errors`.
    """
    seed, histories, folds = job.settings.seed, workspace.histories, workspace.folds
    figures: Row = {}
    for name in job.settings.models:
        threads = {"jobs": 1} if "jobs" in create(name).options else {}
        try:
            models = [create(name, seed=seed, **threads).fit(fold.train) for fold in folds]
            figures[auc_column(name)] = gap.fold_shares(folds) @ [
                auc(fold.test.correct[fold.scored], model.p_correct(fold.test)[fold.scored])
                for model, fold in zip(models, folds, strict=True)
            ]
        except InputError as error:
            errors.append(f"No score for {name}: {error}")
    if job.remap is not None:
        remapped = Histories(apply_kc_mapping(histories.attempts, job.remap, strict=False))
        again = measured | {"kcs": remapped.kcs.names.height}
        try:
            if not remapped.attempts["kcs"].equals(histories.attempts["kcs"]):
                again |= gap.gap_of(gap.held_out_folds(remapped, seed, job.threaded))._asdict()
        except gap.CannotJudge as reason:
            errors.append(f"Under the new mapping: {GAP_STATUSES[reason.status]}")
        else:
            figures |= {f"remap_{name}": again[name] for name in _REMAP_COLUMNS}
    return figures
