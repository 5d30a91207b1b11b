"""Refining a log: in each workspace, making the edits that pass the test and searching again."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from beadtrace.arrays import place_in_run
from beadtrace.auditing.edits.edit import Operation
from beadtrace.auditing.edits.editor import ROW, Editor, workspace_rows
from beadtrace.auditing.edits.limits import FEW, LEAST_ATTEMPTS
from beadtrace.auditing.edits.parts import KcAttempts, distinct
from beadtrace.auditing.edits.patch import step_mapping
from beadtrace.auditing.edits.result import SCHEMAS, Refinement, kc_table
from beadtrace.auditing.edits.search import Search, Suggestion
from beadtrace.auditing.edits.splits import difficulties, further_split
from beadtrace.auditing.edits.text import suggest_tags
from beadtrace.auditing.evidence.answers import union
from beadtrace.auditing.evidence.gap import CannotJudge, gap_of, held_out_folds
from beadtrace.auditing.tables import Row, Tables, unmatched_notes
from beadtrace.errors import InputError, Option
from beadtrace.evaluation.intervals import FEWEST_STUDENTS, Z
from beadtrace.logs import apply_kc_mapping
from beadtrace.logs.content import unmatched_content
from beadtrace.logs.options import column_option
from beadtrace.logs.schema import ALWAYS, KC_SEPARATOR, OPTIONAL
from beadtrace.models.base import log_probabilities
from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Histories, Ints
from beadtrace.models.logistic import AFM
from beadtrace.models.logistic.solver import solve
from beadtrace.parallel import thread_map
from beadtrace.progress import Progress


class Change(NamedTuple):
    """An edit that was made, with the attempts of the KCs that it took away and put in."""

    suggestion: Suggestion
    old: list[Ints]
    new: list[Ints]


def refine(
    attempts: pl.DataFrame,
    factors: list[str],
    content: pl.DataFrame | None,
    *,
    unnamed: bool,
    validate: bool,
    seed: int,
    progress: Progress,
) -> Refinement:
    """Improve the KC model of every workspace of a log, and return a `Refinement`.

    It has the edits that passed the held-out test, the log under the new KCs, and AFM's fit before
    and after. `beadtrace.refine` describes the options.
    """
    _check_factors(attempts, factors)
    if not attempts["kcs"].list.len().sum():
        model, column = Option("kc_model", "NAME"), column_option(kc="NAME")
        advice = "Choose its KC model with ", model, ", or name the KC column with ", column, "."
        raise InputError("The log has no KCs to refine. ", advice)
    rows, results = workspace_rows(attempts)[1], list[Tables]()

    def refined(own_rows: pl.Series) -> Tables:
        editor = Editor(attempts[own_rows], factors, content)
        return refine_workspace(editor, unnamed, seed if validate else None)

    progress("Refining workspaces", 0, len(rows))
    for result in thread_map(refined, rows):
        results.append(result)
        progress("Refining workspaces", len(results), len(rows))
    tables = {name: pl.concat((r[name] for r in results), how="diagonal") for name in results[0]}
    kcs, is_practice = tables.pop("labels")[rows.explode().arg_sort()]
    practice, new = attempts.filter(is_practice), kcs.filter(is_practice)
    scored = (practice["kcs"].list.len() > 0) | (new.list.len() > 0)
    before, curves = after, _ = _fit_afm(practice, scored)
    if tables["changes"].height:
        after, curves = _fit_afm(practice.with_columns(new), scored)
    mapping, unwritten = step_mapping(attempts, kcs)
    return Refinement(
        before,
        after,
        **tables,
        kcs=kc_table(practice, new, curves),
        suggested_tags=suggest_tags(content, practice),
        attempts=attempts.with_columns(kcs),
        mapping=mapping,
        unwritten=unwritten,
        settings={"factors": factors, "unnamed": unnamed, "seed": seed},
        notes=[] if content is None else unmatched_notes(unmatched_content(attempts, content)),
    )


def refine_workspace(start: Editor, unnamed: bool, seed: int | None) -> Tables:
    """Improve one workspace's KC model, and return the new model with tables of its changes.

    unnamed: also make splits whose steps only the answers mark out.
    seed: chooses the students for the test of the whole search. None skips that test.

    Returns a dict of tables by name: the workspace's rows of those of a `Refinement`, and `labels`,
    which has each attempt's new KCs and whether it is practice.
    """
    obstacle = _why_not_refinable(start)
    editor, changes, notes = (start, [], [obstacle]) if obstacle else improve(start, unnamed)
    summary: Row = {"kcs": len(start.kcs), "refined_kcs": len(editor.kcs), "changes": len(changes)}
    if changes and seed is not None:
        try:
            summary |= _on_unseen_students(start, unnamed, seed, notes)
        except CannotJudge:
            notes.append("Too few students or answers to search on some and score on others.")
    summary["note"] = " ".join(notes[:FEW]) or (None if changes else "No change passed the test.")
    steps = ((str(found.edit), start.search.steps(found.rows)) for found, *_ in changes)
    rows = {
        "workspaces": [summary],
        "changes": [_describe(start, change) for change in changes],
        "changed_steps": [{"change": edit, **s._asdict()} for edit, own in steps for s in own],
        "factors": [] if obstacle else list(_factor_effects(start)),
    }
    named = {"workspace": start.workspace}
    tables = {name: pl.DataFrame([named | r for r in rows[name]], SCHEMAS[name]) for name in rows}
    labels = editor.attempts().select("kcs", pl.row_index().is_in(start.practice[ROW].implode()))
    return tables | {"patch": editor.patch(other_steps=True), "labels": labels}


def improve(editor: Editor, unnamed: bool) -> tuple[Editor, list[Change], list[str]]:
    """Improve a KC model: search for edits and make them, until none helps on held-out students.

    unnamed: also make splits whose steps share no name, word or factor.

    Returns an editor with the final KC model, the changes made, and notes on edits passed over.
    """
    changes, passed_over, settled = list[Change](), dict[tuple[str, ...], str](), set[str]()
    replaced = set[int]()  # No edit may bring a KC back, so the search cannot go round in circles.
    while True:
        start, touched = editor, np.zeros(len(editor.answers), bool)
        found = Search(editor.scorer, editor.facts, settled).suggestions()
        settled = set(editor.kcs)
        for suggestion in found:
            edit = suggestion.edit
            if not (suggestion.nameable or (unnamed and edit.steps)):
                why = "nothing in the log names its steps" if edit.steps else "it needs step names"
                passed_over[edit.kcs] = f"Not made, since {why}: {edit}."
                continue
            # Edits to different attempts do not bear on each other. The rest wait a round.
            concerned = [kc for kc in (*edit.kcs, edit.new_kc) if kc in start.scorer.kcs]
            rows = union([suggestion.rows, *(start.scorer.kcs[kc] for kc in concerned)])
            settled.difference_update(concerned)
            if touched[rows].any() or (edit.new_kc in editor.kcs and edit.new_kc not in concerned):
                continue
            for change, after in _with_further_splits(editor, suggestion):
                old, new = ({hash(kc.tobytes()) for kc in kcs} for kcs in change[1:])
                if new - old and new - old <= replaced:
                    break
                replaced |= old
                touched[rows], editor = True, after
                changes.append(change)
        if editor is start:
            return editor, changes, list(passed_over.values())


def _with_further_splits(editor: Editor, found: Suggestion) -> Iterator[tuple[Change, Editor]]:
    """Make a suggested edit and any that follow. Yield each `Change` with the editor after it.

    After a split by a factor, go on to split off that factor's other levels.
    """
    edit, after = found.edit, editor.edited(found.edit)
    models, names = (editor.scorer.kcs, after.scorer.kcs), {*edit.kcs, edit.new_kc or ""}
    yield Change(found, *([kcs[kc] for kc in sorted(names) if kc in kcs] for kcs in models)), after
    if found.factor and edit.operation is Operation.SPLIT:
        rest = KcAttempts(after.facts, after.scorer.kcs[edit.kcs[0]])
        if split := further_split(after.scorer, rest, edit.kcs[0], found.factor):
            yield from _with_further_splits(after, after.search.as_suggestion(edit.kcs[0], split))


def _why_not_refinable(editor: Editor) -> str | None:
    """Return a sentence on why a workspace cannot be refined, such as its size, or else None."""
    students, kcs = editor.answers.histories.students.names.height, editor.scorer.kcs
    if not kcs:
        return "No step has a KC."
    if students < FEWEST_STUDENTS:
        return f"Too small to test: it needs {FEWEST_STUDENTS} students and has {students}."
    if max(map(len, kcs.values())) < LEAST_ATTEMPTS:
        return f"Too small to test: no KC has {LEAST_ATTEMPTS} attempts."
    if editor.answers.histories.ordered_by_kc:
        return "The log has no order across KCs, so transfer between them cannot be tested."
    return None


def _factor_effects(editor: Editor) -> Iterator[Row]:
    """Yield table rows on how much harder a KC's steps are with each factor level or name word."""
    sources = editor.facts.labels[: len(editor.factors) + 1]
    for name in sorted(editor.search.splittable):
        kc = KcAttempts(editor.facts, editor.scorer.kcs[name])
        if parts := distinct(kc.named(sources)):
            for part, harder, se in zip(parts, *difficulties(kc, parts), strict=True):
                named = name, part.factor or part.basis, part.name, int(part.rows.sum())
                figures = harder, harder - Z * se, harder + Z * se
                yield dict(zip(list(SCHEMAS["factors"])[1:], (*named, *figures), strict=True))


def _on_unseen_students(editor: Editor, unnamed: bool, seed: int, notes: list[str]) -> Row:
    """Validate the search: rerun it on training students, and score its KC model on the others.

    Returns a dict with AFM's log loss and BKT's AUC, before and after, DKT's AUC, and the share of
    DKT's lead that was closed. Caveats are added to `notes`.
    """
    folds = held_out_folds(editor.answers.histories, seed)
    refined, losses = [], []
    for fold in folds:
        last = improve(Editor(fold.train, editor.factors, editor.facts.content), unnamed)[0]
        train, patch = Histories(last.attempts()), last.patch(other_steps=True)
        test = Histories(apply_kc_mapping(fold.test.attempts, patch, strict=False))
        # In DKT's place, so that its lead over the old BKT is measured as the gap is.
        refined.append(replace(fold, dkt=BKT(seed=seed, jobs=1).fit(train).p_correct(test)))
        predicted = (AFM().fit(a).p_correct(b) for a, b in ((fold.train, fold.test), (train, test)))
        losses.append([-log_probabilities(test.correct, p)[fold.scored] for p in predicted])
    gap, gain = gap_of(folds), gap_of(tuple(refined))
    before, after = np.hstack(losses).mean(axis=1)
    if after >= before and gain.auc_gap <= 0:
        notes.insert(0, "Unseen students are predicted no better: treat the changes with care.")
    if gap.gap_low <= 0:
        notes.append("DKT has no clear lead here, so there is no gap to close.")
    return {
        "afm_log_loss": before,
        "refined_afm_log_loss": after,
        "dkt_auc": gap.dkt_auc,
        "bkt_auc": gap.bkt_auc,
        "refined_bkt_auc": gain.dkt_auc,
        "auc_gain_low": gain.gap_low,
        "auc_gain_high": gain.gap_high,
        "gap_closed": gain.auc_gap / gap.auc_gap if gap.gap_low > 0 else None,
    }


def _describe(start: Editor, change: Change) -> Row:
    """Return a row of the table `changes` for one edit: what it did, why, and what it gained."""
    found, verdict, edit = change.suggestion, change.suggestion.verdict, change.suggestion.edit
    steps = start.search.steps(found.rows)
    gain, se = verdict.gain or 0, verdict.se
    rows = union([*change.old, *change.new])
    return {
        "operation": edit.operation,
        "change": str(edit),
        "old_kcs": KC_SEPARATOR.join(edit.kcs),
        "new_kc": edit.new_kc,
        "steps": len(steps),
        "examples": "; ".join(map(str, steps[:FEW])),
        "basis": found.factor or found.basis,
        "reason": found.reason,
        "bic_change": _bic(start, rows, change.new) - _bic(start, rows, change.old),
        "held_out_gain": gain,
        "held_out_gain_low": verdict.low,
        "held_out_gain_high": verdict.high,
        "difficulty": found.harder,
        "transfer_z": (gain if edit.new_kc and len(edit.kcs) != 1 else -gain) / se if se else None,
    }


def _bic(editor: Editor, rows: Ints, kcs: list[Ints]) -> float:
    """Return the BIC of an AFM with these KCs, fitted to `rows` with ability held fixed."""
    answers, design = editor.answers, np.zeros((1 + 2 * len(kcs), len(rows)))
    design[0] = 1
    for number, own in enumerate(kcs, 1):
        at = np.searchsorted(rows, own)
        design[2 * number - 1, at], design[2 * number, at] = 1, place_in_run(answers.student[own])
    ridge = np.full(len(design), AFM.penalty)
    fit = solve(design.T, answers.correct[rows], ridge, offset=answers.ability[rows])
    return float(2 * len(kcs) * np.log(len(answers)) - 2 * fit.log_likelihood)


def _check_factors(attempts: pl.DataFrame, factors: list[str]) -> None:
    """Raise `InputError` for a factor that is constant, or not about the step."""
    for name in factors:
        if name in {*ALWAYS, *OPTIONAL} - {"problem", "step"}:
            raise InputError(
                f"{name!r} cannot be a factor. Name a column that describes the step, "
                "not the student or the answer."
            )
        if attempts[name].n_unique() < 2:
            level = attempts[name][0]
            raise InputError(
                f"The factor {name!r} has one level ({'blank' if level is None else repr(level)}), "
                "so it cannot tell steps apart. Leave it out, or name another."
            )


def _fit_afm(attempts: pl.DataFrame, scored: pl.Series) -> tuple[dict[str, float], pl.DataFrame]:
    """Fit AFM, and return a dict of fit statistics and a table of KCs' intercepts and slopes.

    AFM skips attempts without a KC. Those that are `scored` share a stand-in, so that the fits
    before and after cover the same attempts.
    """
    lacking = pl.lit(scored) & (pl.col("kcs").list.len() == 0)
    kcs = pl.when(lacking).then(pl.lit([KC_SEPARATOR])).otherwise("kcs")
    histories = Histories(attempts.with_columns(kcs=kcs))
    afm = AFM().fit(histories)
    curves = afm.params.filter(pl.col("kc") != KC_SEPARATOR)
    return {**afm.fit_statistics(histories), "kcs": curves.height}, curves
