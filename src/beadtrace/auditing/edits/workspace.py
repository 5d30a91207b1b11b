"""Refining one workspace, and testing the result on students that the search never saw."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beadtrace.auditing.edits.evidence import FOLDS, LEAST_ATTEMPTS, Evidence
from beadtrace.auditing.edits.search import Change, Search
from beadtrace.auditing.edits.steps import Steps, step_keys
from beadtrace.auditing.gap import CannotJudge, hold_out, measure_gap
from beadtrace.evaluation.intervals import auc_gap
from beadtrace.evaluation.metrics import log_loss
from beadtrace.logs.schema import KC_SEPARATOR
from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Bools, Histories
from beadtrace.models.logistic import AFM

Row = dict[str, Any]

MIN_STUDENTS = 2 * FOLDS
_EXAMPLES = 3


class Refined(NamedTuple):
    kcs: pl.Series  # For each attempt, in the caller's order.
    summary: Row
    changes: list[Row]
    factors: list[Row]


def refine_workspace(
    attempts: pl.DataFrame, factors: Sequence[str], kc_price: float, seed: int, validate: bool
) -> Refined:
    histories = Histories(attempts)
    kcs = histories.kcs.names.height
    summary: Row = {"kcs": kcs, "refined_kcs": kcs, "changes": 0}
    if note := _obstacle(histories):
        return Refined(attempts["kcs"], {**summary, "note": note}, [], [])

    steps = Steps(histories, factors)
    everyone = np.ones(histories.students.names.height, bool)
    search = Search(Evidence(histories, steps, everyone, seed), kc_price)
    effects = list(_factor_effects(search))
    search.run()
    if not search.changes:
        note = "No change passed the tests."
        if not factors and not step_keys(attempts.columns):
            note += " The log names no steps, so no KC could be split."
        return Refined(attempts["kcs"], {**summary, "note": note}, [], effects)

    summary |= {"refined_kcs": len(search.kcs), "changes": len(search.changes)}
    if validate:
        try:
            summary |= _on_unseen_students(histories, steps, kc_price, seed)
        except CannotJudge as reason:
            summary["note"] = str(reason)
    changes = [_describe(change, steps) for change in search.changes]
    return Refined(search.step_kcs().gather(steps.of_row), summary, changes, effects)


def _obstacle(histories: Histories) -> str | None:
    students = len(np.unique(histories.students.ids[histories.tag_rows]))
    if not students:
        return "No step has a KC."
    if students < MIN_STUDENTS:
        return f"Too small to test a change: it needs {MIN_STUDENTS} students and has {students}."
    if np.bincount(histories.kcs.ids).max() < LEAST_ATTEMPTS:
        return f"Too small to test a change: no KC has {LEAST_ATTEMPTS} attempts."
    if histories.ordered_by_kc:
        return "The log has no order across KCs, so transfer between them cannot be tested."
    return None


def _factor_effects(search: Search) -> Iterator[Row]:
    evidence = search.evidence
    for kc in search.kcs.values():
        for level in evidence.levels_within(kc):
            marked = np.isin(evidence.step[kc.rows], level.steps)
            effect = evidence.judge.difficulty(kc.rows, marked)
            yield {
                "kc": kc.name,
                "factor": level.factor,
                "level": level.name,
                "attempts": int(marked.sum()),
                "difficulty": effect.value,
                "low": effect.low,
                "high": effect.high,
            }


def _on_unseen_students(histories: Histories, steps: Steps, kc_price: float, seed: int) -> Row:
    """Repeat the whole search on the audit's training students, and score its test students."""
    held_out = hold_out(histories, seed)
    gap, scored = measure_gap(held_out, seed), held_out.scored
    students = histories.students.names["student"]
    training: Bools = students.is_in(held_out.train.students.names["student"].implode()).to_numpy()
    search = Search(Evidence(histories, steps, training, seed), kc_price)
    search.run()
    refined = Histories(histories.attempts.with_columns(search.step_kcs().gather(steps.of_row)))
    train, test = refined.of_students(training), refined.of_students(~training)

    correct = test.correct[scored]
    before, after = (
        log_loss(correct, AFM().fit(fitted_on).p_correct(tested_on)[scored])
        for fitted_on, tested_on in ((held_out.train, held_out.test), (train, test))
    )
    bkt = BKT(seed=seed, jobs=1).fit(train).p_correct(test)[scored]
    gain = auc_gap(correct, bkt, held_out.bkt[scored], test.students.ids[scored], seed)
    notes = [
        "The search predicts unseen students no better: treat these changes with care."
        * (after >= before and gain.value <= 0),
        "DKT has no clear lead here, so there is no gap to close." * (gap.gap_low <= 0),
    ]
    return {
        "afm_log_loss": before,
        "refined_afm_log_loss": after,
        "dkt_auc": gap.dkt_auc,
        "bkt_auc": gap.bkt_auc,
        "refined_bkt_auc": gain.first_auc,
        "auc_gain_low": gain.low,
        "auc_gain_high": gain.high,
        "gap_closed": gain.value / gap.auc_gap if gap.gap_low > 0 else None,
        "note": " ".join(filter(None, notes)) or None,
    }


def _describe(change: Change, steps: Steps) -> Row:
    old, new = [kc.name for kc in change.old], change.new[-1].name
    counted = f"{len(change.steps)} step{'s' * (len(change.steps) > 1)}"
    wording = {
        "split": "Split {steps} of “{first}” off as “{new}”",
        "merge": "Merge “{first}” and “{last}”",
        "move": "Move {steps} from “{first}” to “{new}”",
        "add": "Add “{new}” to {steps}",
    }[change.operation]
    first, last = (old[0], old[-1]) if old else ("", "")
    named = steps.table.select(step_keys(steps.table.columns) or "kcs")[change.steps[:_EXAMPLES]]
    return {
        **{name: getattr(change, name) for name in ("operation", *Change._fields[4:])},
        "change": wording.format(steps=counted, first=first, last=last, new=new),
        "old_kcs": KC_SEPARATOR.join(old),
        "new_kc": new,
        "steps": len(change.steps),
        "examples": "; ".join(": ".join(filter(None, names)) for names in named.iter_rows()),
    }
