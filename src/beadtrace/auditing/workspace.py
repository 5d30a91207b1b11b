"""The audit of one workspace. Threads and cluster workers both run this."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from beadtrace.auditing.detectors import diagnose
from beadtrace.auditing.fitted import FittedWorkspace, HeldOut
from beadtrace.auditing.gap import MIN_STUDENTS, CannotJudge, hold_out, measure_gap
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.stopping.mastery import REPLAYED, Mastery, judge_mastery
from beadtrace.auditing.tables import REMAP_COLUMNS, auc_column, measured_schema
from beadtrace.errors import InputError
from beadtrace.evaluation.intervals import wilson
from beadtrace.evaluation.metrics import auc
from beadtrace.logs import Piece, apply_kc_mapping
from beadtrace.models.bkt import BKT
from beadtrace.models.catalog import create
from beadtrace.models.histories import Histories

Tables = dict[str, pl.DataFrame]
"""`workspaces` (one row), `kcs`, and the diagnosis tables."""

FAILED_NOTE = "Its audit failed"
LACKING_NOTE = "The parameters given lack some KCs, so fitted ones stand in for those."
UNORDERED_NOTE = "The log has no order across KCs, so both models saw each KC's sequence alone."


@dataclass(frozen=True)
class Job:
    """Everything that one workspace's result depends on."""

    piece: Piece
    settings: Settings
    bkt_params: pl.DataFrame | None
    remap: pl.DataFrame | None

    def row(self, figures: dict[str, Any], notes: list[str]) -> pl.DataFrame:
        named = {"workspace": self.piece.name, "attempts": self.piece.rows, **figures}
        schema = measured_schema(self.settings.models, self.remap is not None)
        return pl.DataFrame([named | {"note": " ".join(notes) or None}], schema=schema)

    def failed(self, error: BaseException) -> Tables:
        return {"workspaces": self.row({}, [f"{FAILED_NOTE} ({type(error).__name__}: {error})."])}


def audit_workspace(job: Job) -> Tables:
    """An `InputError` from here means that the log is out of reach, which stops the audit."""
    attempts = job.piece.load()
    try:
        return _audit(job, Histories(attempts))
    except InputError as error:
        return job.failed(error)


def _audit(job: Job, histories: Histories) -> Tables:
    settings, notes = job.settings, list[str]()
    bkt = BKT(seed=settings.seed, jobs=1).fit(histories)
    tutor_bkt = bkt if job.bkt_params is None else BKT.from_params(job.bkt_params, otherwise=bkt)
    given = set() if job.bkt_params is None else set(job.bkt_params["kc"])
    own_params = bool(given) and given >= set(histories.kcs.names["kc"])
    mastery = judge_mastery(histories, tutor_bkt, settings, own_params=own_params)
    figures = {
        "students": histories.students.names.height,
        "kcs": histories.kcs.names.height,
        **_failure_figures(job, mastery, own_params, notes),
    }

    held_out = None
    try:
        held_out = hold_out(histories, settings.seed)
    except CannotJudge as reason:
        notes.append(str(reason))
    else:
        figures |= _gap_figures(job, histories, held_out, notes)

    fitted = FittedWorkspace(
        name=job.piece.name,
        settings=settings,
        histories=histories,
        bkt=bkt,
        tutor_bkt=tutor_bkt,
        held_out=held_out,
        completed=mastery.completed,
        failed=mastery.failed,
        max_problems=mastery.max_problems,
    )
    return {"workspaces": job.row(figures, notes), "kcs": bkt.params, **diagnose(fitted)}


def _failure_figures(
    job: Job, mastery: Mastery, own_params: bool, notes: list[str]
) -> dict[str, Any]:
    if mastery.source is None:
        notes.append("With no status and no KCs there is no failure rate.")
        return {}
    if mastery.source == REPLAYED and not own_params:
        if len(mastery.completed) < MIN_STUDENTS:
            notes.append(
                f"Too small to judge the failure rate: fitting BKT to replay mastery needs "
                f"{MIN_STUDENTS} students and has {len(mastery.completed)}."
            )
            return {}
        if job.bkt_params is not None:
            notes.append(LACKING_NOTE)
    notes += filter(None, [mastery.note])

    completions, failures = int(mastery.completed.sum()), int(mastery.failed.sum())
    figures = {"completions": completions, "failures": failures, "failure_source": mastery.source}
    if completions < MIN_STUDENTS:
        notes.append(
            f"Too small to rank on the failure rate: it needs {MIN_STUDENTS} completions and has "
            f"{completions}."
        )
    if not completions:
        return figures
    low, high = wilson(failures, completions)
    if mastery.source == REPLAYED and not own_params:
        # By its own parameters the tutor may have passed all who left, or failed all whom it kept.
        low, _ = wilson(failures, len(mastery.completed))
        _, high = wilson(max(failures, _kept_to_the_cap(mastery)), completions)
    return figures | {
        "failure_rate": failures / completions,
        "failure_low": low,
        "failure_high": high,
    }


def _kept_to_the_cap(mastery: Mastery) -> int:
    """Zero where everyone is: fixed-length practice says nothing of mastery."""
    if mastery.max_problems is None:
        return 0
    kept = mastery.problems[mastery.completed] >= mastery.max_problems
    return 0 if kept.all() else int(kept.sum())


def _gap_figures(
    job: Job, histories: Histories, held_out: HeldOut, notes: list[str]
) -> dict[str, Any]:
    seed, test, scored = job.settings.seed, held_out.test, held_out.scored
    figures: dict[str, Any] = measure_gap(held_out, seed)._asdict()
    if histories.ordered_by_kc:
        notes.append(UNORDERED_NOTE)
    if held_out.dkt_undertrained:
        notes.append("DKT was still improving when it stopped, so the gap may be understated.")
    for name in job.settings.models:
        threads = {"jobs": 1} if "jobs" in create(name).options else {}
        try:
            predicted = create(name, seed=seed, **threads).fit(held_out.train).p_correct(test)
        except InputError as error:
            notes.append(f"No score for {name}: {error}")
        else:
            figures[auc_column(name)] = auc(test.correct[scored], predicted[scored])
    if job.remap is not None:
        remapped = Histories(apply_kc_mapping(histories.attempts, job.remap, strict=False))
        again = figures | {"kcs": remapped.kcs.names.height}
        try:
            if not remapped.attempts["kcs"].equals(histories.attempts["kcs"]):
                again |= measure_gap(hold_out(remapped, seed), seed)._asdict()
        except CannotJudge as reason:
            notes.append(f"Under the new mapping: {reason}")
        else:
            figures |= {f"remap_{name}": again[name] for name in REMAP_COLUMNS}
    return figures
