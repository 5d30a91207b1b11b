"""Faults of the KC model, as the search for edits in `edits/` finds them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from beadtrace.arrays import renumbered
from beadtrace.auditing.detectors.effect import Details, Effect, Kind, Lack, Results, Skipped, Tests
from beadtrace.auditing.detectors.practice import saving_by_waiving
from beadtrace.auditing.detectors.shares import largest, p_of_at_least, right_of, share_se
from beadtrace.auditing.edits.copies import Copy
from beadtrace.auditing.edits.dependence import Dependence, find_dependence
from beadtrace.auditing.edits.edit import Edit, Operation, steps_in
from beadtrace.auditing.edits.held_out import Scorer, Verdict
from beadtrace.auditing.edits.parts import StepFacts, shape_of
from beadtrace.auditing.edits.search import Search, Suggestion
from beadtrace.auditing.evidence.evidence import Evidence
from beadtrace.auditing.evidence.step_name import StepName
from beadtrace.auditing.stopping.replay import Saving
from beadtrace.evaluation.intervals import Estimate, normal
from beadtrace.logs.schema import SURVEY
from beadtrace.models.histories import Bools, Ints

_INSEPARABLE = 0.95  # Of the attempts at either of two KCs, those that credit both.
_KEYS = list(StepName._fields)


def edit_search(evidence: Evidence) -> Search:
    """Return a `Search` for edits to the workspace's KC model, such as splits and merges.

    Detectors get it through `evidence.shared`, so that the search runs once.
    """
    answers = evidence.practice
    return Search(Scorer(answers, answers.kcs), StepFacts(answers, (), evidence.content))


def merged_kc(evidence: Evidence) -> Results:
    """Check for KCs that are really two skills, and should be split.

    Yields an `Effect` for each split that the search finds: its gain in log-likelihood on held-out
    students, in nats a student. It also yields the number of `Tests` made, and `Skipped` if the log
    names no steps. A test with at most one KC is not checked.
    """
    if evidence.baseline.is_one_test:
        return
    search = evidence.shared(edit_search)

    def details(split: Suggestion) -> Details:
        rows = search.kcs[split.edit.kcs[0]]
        parts = [split.rows, np.setdiff1d(rows, split.rows, assume_unique=True)]
        rights = [evidence.practice.score[part].mean() for part in parts]
        facts = {
            "detail": split.detail,
            "harder": split.harder,
            "part": [rights[0] * len(parts[0]), len(parts[0])],
            "rest": [rights[1] * len(parts[1]), len(parts[1])],
            "examples": _commonest_steps(evidence, split.rows),
        }
        harder = parts[int(np.argmin(rights))]
        # Each step gains alike, so the split does not account for one that is far harder still.
        step = renumbered(evidence.practice.item[harder])
        of_step = np.bincount(step, evidence.practice.score[harder]) / np.bincount(step)
        mended = (of_step[step] + max(rights) - min(rights)).clip(max=1)
        return _edit_details(evidence, split, harder, facts, mended=mended)

    if not search.answers.names_steps:
        yield Skipped([Kind.MERGED_KC], Lack.STEPS)
    yield from _searched(Kind.MERGED_KC, search.splits, len(search.splittable), details)


def duplicate_kc(evidence: Evidence) -> Results:
    """Check for pairs of KCs that are really one skill, and should be merged.

    Yields an `Effect` for each merge that the search finds: its gain in log-likelihood on held-out
    students, in nats a student. It then yields the number of `Tests` made. It yields only `Skipped`
    if the log has no order across KCs.
    """
    search = evidence.shared(edit_search)

    def details(merge: Suggestion) -> Details:
        second, correct = merge.edit.kcs[1], search.answers.correct[merge.rows]
        crosses = np.diff(np.isin(merge.rows, search.kcs[second], assume_unique=True))
        follows = crosses & (np.diff(search.answers.student[merge.rows]) == 0)
        facts = _after_each(correct[:-1][follows], correct[1:][follows])
        saving = saving_by_waiving(evidence, second)
        return _edit_details(evidence, merge, merge.rows, facts, saving=saving)

    if search.answers.histories.ordered_by_kc:
        yield Skipped([Kind.DUPLICATE_KC, Kind.PREDICTABLE_STEP], Lack.ORDER)
    else:
        yield from _searched(Kind.DUPLICATE_KC, search.merges, len(search.paired), details)


def predictable_step(evidence: Evidence) -> Results:
    """Check for KCs whose answers mostly repeat the outcome of an earlier step.

    Yields an `Effect` for each such KC: how much better the earlier outcome predicts its answers
    than the student's history on the KC does, as held-out log-likelihood in nats a student. It then
    yields the number of `Tests` made. It yields nothing if the log has no order across KCs.
    """
    search = evidence.shared(edit_search)
    if search.answers.histories.ordered_by_kc:
        return
    found, examined = find_dependence(search.scorer, search.facts)
    names, copied = [*search.kcs, None], {copy.kc for copy in search.copies}
    found = [each for each in found if names[each.kc] not in copied]

    def details(each: Dependence) -> Details:
        correct, needless = search.answers.correct, np.zeros(len(search.answers), bool)
        facts = _after_each(correct[each.earlier], correct[each.later]) | {
            "earlier": _commonest_steps(evidence, each.earlier),
            "examples": _commonest_steps(evidence, each.later),
        }
        needless[each.later] = True
        rows = evidence.practice_rows[each.later]
        return Details(
            # Repeated answers distort whatever else is traced on their KC.
            rows=evidence.practice_rows[search.answers.first_kc == each.kc],
            facts=facts,
            saving=Saving(np.zeros(len(evidence.outcomes), bool), needless),
            steps=np.unique(evidence.baseline.step[rows]),
            nats=_nats(evidence, each.verdict),
        )

    candidates = examined / max(len(search.practised), 1)
    for each in found:
        gain, p_value = _per_student(each.verdict), each.verdict.p_value(candidates)
        yield Effect(Kind.PREDICTABLE_STEP, *gain, partial(details, each), p_value, names[each.kc])
    yield Tests(Kind.PREDICTABLE_STEP, len(search.practised))


def double_credit(evidence: Evidence) -> Results:
    """Check for pairs of KCs that are both credited for the same answers.

    Yields an `Effect` for each pair: the share of the redundant KC's attempts that only repeat the
    other's. `kc` is the one to keep on those steps, and `related_kc` the one to take off.
    """
    search = evidence.shared(edit_search)

    def effect(
        kc: str,
        extra: str,
        rows: Ints,
        p_value: float,
        edit: Edit | None = None,
        nats: Estimate | None = None,
        sureness: float = np.inf,
        **facts: Any,
    ) -> Effect:
        whole = len(search.kcs[extra])

        def details() -> Details:
            everywhere, steps = _in_whole_workspace(evidence, edit)
            return Details(
                rows=evidence.practice_rows[search.kcs[extra]],
                facts={"shared": [len(rows), whole], **facts},
                saving=saving_by_waiving(evidence, extra) if len(rows) == whole else None,
                edit=everywhere,
                steps=steps,
                nats=nats,
            )

        share = len(rows) / whole
        se = max(share_se(share, whole), share / max(sureness, 1))
        p_value *= len(search.practised)
        return Effect(Kind.DOUBLE_CREDIT, share, se, details, p_value, kc, extra)

    twins = [each for each in search.overlaps if each.both >= _INSEPARABLE * each.either]
    for kc, twin, both, either in twins:
        p_value = p_of_at_least(both, either, 0.5)
        yield effect(kc, twin, search.kcs[twin], p_value, edit=Edit.merge((kc, twin), kc))
    told = {frozenset(overlap[:2]) for overlap in twins}
    for each in search.removals:
        if {*each.edit.kcs, each.detail} not in told:
            nats = _nats(evidence, each.verdict)
            yield effect(each.detail, each.edit.kcs[0], each.rows, each.p_value, each.edit, nats)
    for copy in search.copies:
        if (sureness := _sureness(search, copy)) <= 0:
            continue
        p_value = len(search.kcs) * p_of_at_least(copy.same, copy.pairs, copy.by_chance)
        facts: dict[str, Any] = {"same": [copy.same, copy.pairs], "by_chance": copy.by_chance}
        facts |= {"period": copy.period, "phase": copy.phase}
        yield effect(copy.source, copy.kc, copy.rows, p_value, sureness=sureness, **facts)


def _sureness(search: Search, copy: Copy) -> float:
    """Return the z score of the held-out gain from splitting duplicated answers off their KC.

    Which answers are duplicates is guessed from their places in the KC's sequence, and this says
    how sure the guess is. It is infinite where no such guess was needed.
    """
    rows = search.kcs[copy.kc]
    if len(copy.rows) == len(rows) or not copy.period:
        return np.inf
    rest = np.setdiff1d(rows, copy.rows, assume_unique=True)
    verdict = search.scorer.verdict([rows], [copy.rows, rest])
    return verdict.gain / verdict.se if verdict.gain else 0


def unmapped_steps(evidence: Evidence) -> Results:
    """Check whether many errors are made on steps that have no KC, which the tutor cannot trace.

    Yields one `Effect`: those errors' share of all the workspace's errors. Yields nothing if there
    are no KCs or no errors at all.
    """
    search = evidence.shared(edit_search)
    answers, untagged = search.answers, np.flatnonzero(search.scorer.tags == 0)
    errors = (1 - answers.score).sum()
    if not search.kcs or not errors:  # A workspace with no KCs is meant to be untraced.
        return
    share = (1 - answers.score[untagged]).sum() / errors

    def details() -> Details:
        best = min(search.additions, key=lambda each: each.p_value, default=None)
        facts = {
            "attempts": [len(untagged), len(answers)],
            "errors": [share * errors, errors],
            "examples": _commonest_steps(evidence, best.rows if best else untagged),
            "tag": best.edit.new_kc if best and best.edit.new_kc in search.kcs else None,
        }
        rows = evidence.practice_rows[untagged]
        return Details(
            rows=rows,
            facts=facts,
            mended=evidence.sound[rows],
            steps=np.flatnonzero(evidence.baseline.steps["kcs"].list.len() == 0),
            edit=_in_whole_workspace(evidence, best.edit if best else None)[0],
            nats=_nats(evidence, best.verdict) if best else None,
        )

    yield Effect(Kind.UNMAPPED_STEPS, share, share_se(share, errors), details)


def _searched(
    kind: Kind, found: list[Suggestion], examined: int, details: Callable[[Suggestion], Details]
) -> Results:
    """Yield an `Effect` for each suggested edit in `found`, and then the number of `Tests` made.

    Each estimate is the edit's gain in log-likelihood on held-out students, in nats a student.

    examined: how many KCs the search tried, all of which count towards false discovery control.
    """
    for each in found:
        kc, related_kc, *_ = *each.edit.kcs, None
        gain = _per_student(each.verdict)
        yield Effect(kind, *gain, partial(details, each), each.p_value, kc, related_kc)
    yield Tests(kind, max(examined, len(found)))


def _after_each(earlier: Bools, later: Bools) -> dict[str, Any]:
    """Count how students did in `later` after a right answer in `earlier`, and after a wrong one.

    Returns a dict with [right answers, attempts] under `after_right` and under `after_wrong`.
    """
    return {"after_right": right_of(later[earlier]), "after_wrong": right_of(later[~earlier])}


def _per_student(verdict: Verdict) -> tuple[float, float]:
    """Return a held-out gain and its standard error, in nats a student."""
    return (verdict.gain or 0) / verdict.students, verdict.se / verdict.students


def _nats(evidence: Evidence, verdict: Verdict) -> Estimate | None:
    """Return a held-out gain as an `Estimate`, scaled from the sample to the whole workspace.

    The result is None if the verdict has no gain.
    """
    scale = evidence.baseline.scale
    return None if verdict.gain is None else normal(verdict.gain * scale, verdict.se * scale)


def _edit_details(
    evidence: Evidence, found: Suggestion, rows: Ints, facts: dict[str, Any], **more: Any
) -> Details:
    """Build the `Details` of a suggested edit, with its steps and gain for the whole workspace."""
    edit, steps = _in_whole_workspace(evidence, found.edit)
    rows, nats = evidence.practice_rows[rows], _nats(evidence, found.verdict)
    return Details(rows=rows, facts=facts, edit=edit, steps=steps, nats=nats, **more)


def _commonest_steps(evidence: Evidence, rows: Ints) -> list[StepName]:
    """Return the names of up to three steps on which most of these practice attempts were made."""
    answers = evidence.practice
    if not answers.names_steps:
        return []
    return list(answers.steps_at(largest(np.bincount(answers.item[rows]), 3)))


def _in_whole_workspace(evidence: Evidence, edit: Edit | None) -> tuple[Edit | None, Ints | None]:
    """Extend an edit that was found on a sample of students to the steps that the sample missed.

    Returns the extended edit, and the rows in the steps table of the steps that it changes. Both
    are None if there is no edit, or if it needs steps and the log names none.
    """
    if edit is None or not (edit.steps or edit.operation is Operation.MERGE):
        return None, None
    concerned = [pl.col("kcs").list.contains(kc) for kc in edit.kcs]
    steps = evidence.baseline.steps.with_row_index().filter(
        pl.any_horizontal(concerned or [pl.col("kcs").list.len() == 0]), pl.col("role") != SURVEY
    )
    if edit.operation is not Operation.MERGE:
        steps = _like_the_chosen(evidence, steps, edit.steps)
        edit = replace(edit, steps=steps_in(steps))
    return edit, steps["index"].to_numpy()


def _like_the_chosen(
    evidence: Evidence, steps: pl.DataFrame, chosen: tuple[StepName, ...]
) -> pl.DataFrame:
    """Return the rows of `steps` that were `chosen` in the sample, and unsampled ones like them.

    A step that the sample missed goes with most of the steps that share its name, or else the
    shape of its name, or else its problem.
    """
    seen = evidence.practice.histories.named_items.names.select(_KEYS).cast(pl.String)
    picked = pl.DataFrame(chosen, dict.fromkeys(_KEYS, pl.String), orient="row")
    marks = pl.concat([picked.with_columns(side=1.0), seen.with_columns(side=0.0)])
    side, shape = pl.col("side"), shape_of(pl.col("step"))
    alike = (side.mean().over(key) for key in ("step", shape, "problem"))
    return steps.join(
        marks.unique(_KEYS, keep="first"), _KEYS, "left", nulls_equal=True, maintain_order="left"
    ).filter(pl.coalesce(side, *alike) > 0.5)
