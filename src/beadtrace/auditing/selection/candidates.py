"""One workspace's effects as tables, with details for those that are large enough to matter."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse

from beadtrace.auditing.detectors.effect import Details, Effect, Kind, Skipped, Tests
from beadtrace.auditing.detectors.registry import DETECTORS
from beadtrace.auditing.edits.edit import Edit
from beadtrace.auditing.evidence.evidence import Evidence
from beadtrace.auditing.evidence.steps import with_kcs_as_text
from beadtrace.auditing.grouping import grouped
from beadtrace.auditing.selection.currency import costs, excess_errors
from beadtrace.auditing.selection.keys import fault_key, kc_pair
from beadtrace.auditing.selection.kinds import SCALES, SEARCHED, pooled
from beadtrace.auditing.selection.tables import DETAILS, EFFECTS, INTERIM
from beadtrace.auditing.tables import SHORT_LIST, Row, Tables
from beadtrace.evaluation.intervals import SIGNIFICANCE
from beadtrace.models.histories import Floats, Ints

_ERRORS_AN_ATTEMPT = 0.25  # What an avoidable attempt is worth beside an avoidable error.
_AS_COLUMNS = "kc", "related_kc", "estimate", "se"  # The tables copy these from an `Effect`.


@dataclass(frozen=True)
class Candidate:
    """A measured effect that is large enough to become a finding.

    It is dropped later if it may be due to chance, and counts as a side effect if another finding
    explains it.
    """

    effect: Effect  # One on a step also names the step's first KC.
    family: tuple[str | None, ...]  # Effects of one family are one fault.
    details: Details
    numbers: tuple[int, ...]  # Its rows in the table `effects`.

    @property
    def kind(self) -> Kind:
        return self.details.kind or self.effect.kind

    @property
    def score(self) -> float:
        return SCALES[self.kind].score(self.effect.estimate, self.effect.se)


def measure(evidence: Evidence) -> list[Effect | Skipped | Tests]:
    """Run every detector on a workspace, and list all that they yield."""
    return [result for detector in DETECTORS for result in detector(evidence)]


def effects_table(evidence: Evidence, effects: list[Effect]) -> pl.DataFrame:
    """Return a table with each effect's kind, subject, estimate and standard error.

    Its `finding` column is left null.
    """
    steps = pl.Series([each.step for each in effects], dtype=pl.Int64)
    columns = {
        "workspace": [evidence.workspace.name] * len(effects),
        **{name: [getattr(each, name) for each in effects] for name in ("kind", *_AS_COLUMNS)},
        **{name: evidence.baseline.steps[name].gather(steps) for name in ("problem", "step")},
        "finding": [None] * len(effects),
    }
    return pl.DataFrame(columns, EFFECTS).fill_nan(None)


def candidate_tables(evidence: Evidence) -> Tables:
    """Run the detectors on a workspace, and return the tables from which findings are chosen.

    `effects` has every measurement, and `candidates` those large enough to report, with their
    costs. `finding_steps` has each candidate's steps, `overlaps` how far one explains another,
    `tests` the number of tests made, and `skipped` the checks that the log did not allow.
    """
    results = measure(evidence)
    effects = [each for each in results if isinstance(each, Effect)]
    skipped = [each for each in results if isinstance(each, Skipped)]
    tests = dict(Counter(each.kind for each in effects))
    tests |= {each.kind: each.number for each in results if isinstance(each, Tests)}
    candidates = _pooled(_screened(evidence, effects))
    excesses = [excess_errors(evidence, each.details) for each in candidates]
    totals = [0 if excess is None else -excess.sum() for excess in excesses]
    is_replayed = np.argsort(np.argsort(totals, kind="stable")) < SHORT_LIST
    steps = [_steps_of(evidence, each) for each in candidates]
    rows: dict[str, Iterable[Row]] = {
        "candidates": (
            _row(evidence, *each) | {"finding": number + 1, "steps": len(steps[number])}
            for number, each in enumerate(zip(candidates, excesses, is_replayed, strict=True))
        ),
        "overlaps": _overlaps(candidates, excesses, len(evidence.sample)),
        "tests": ({"kind": kind, "tests": count} for kind, count in tests.items()),
        "skipped": ({"check": kind, "lack": each.lack} for each in skipped for kind in each.kinds),
    }
    named = {"workspace": evidence.workspace.name}
    tables = {
        name: pl.DataFrame([row | named for row in own], INTERIM[name])
        for name, own in rows.items()
    }
    finding_of = {at: number for number, each in enumerate(candidates, 1) for at in each.numbers}
    finding = pl.Series(map(finding_of.get, range(len(effects))), dtype=pl.Int64)
    return tables | {
        "effects": effects_table(evidence, effects).with_columns(finding=finding),
        "finding_steps": _finding_steps(evidence, candidates, steps),
    }


def _screened(evidence: Evidence, effects: list[Effect]) -> Iterator[Candidate]:
    """Make a `Candidate` of each effect that is large enough for its kind and has p <= 0.05."""
    for number, each in enumerate(effects):
        if each.estimate >= SCALES[each.kind].least and each.p_value <= SIGNIFICANCE:
            # The p-value is fixed here, since pooling changes the estimate that it comes from.
            effect, details = each._replace(exact_p=each.p_value), each.details()
            family: tuple[str | None, ...] = tuple(kc_pair(each.kc, each.related_kc))
            if each.step is not None:
                step = evidence.shared(_step_families).row(int(each.step), named=True)
                effect, family = effect._replace(kc=step["kc"]), (step["family"], step["step"])
                details = replace(details, steps=np.array([each.step], np.intp))
            yield Candidate(effect, family, details, (number,))


def _step_families(evidence: Evidence) -> pl.DataFrame:
    """Return each step with its first KC and a `family`, for joining faults on the same content.

    Steps with the same name and family count as one piece of content. The family is usually the
    problem. It is null, so that all problems count together, where the step's name always has the
    same KC and the workspace has several KCs.
    """
    kc = pl.col("kc")
    is_template = (kc.n_unique().over("step") == 1) & (kc.n_unique() > 1)
    return evidence.baseline.steps.select(
        "problem", "step", kc=pl.col("kcs").list.first()
    ).with_columns(family=pl.when(~is_template | pl.col("step").is_null()).then("problem"))


def _pooled(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Merge the candidates of one kind that are about the same content, and sort causes first.

    A merged candidate keeps the subject and facts of the member with the lowest p-value. For a
    fault on steps, it also takes all members' attempts and their mean estimate.
    """
    surest_first = sorted(candidates, key=lambda each: each.effect.p_value)
    families = grouped(surest_first, lambda each: (each.effect.kind, each.family))
    merged = []
    for members in families.values():
        lead, parts = members[0], [each.details for each in members]
        if len(members) > 1 and lead.details.steps is not None and lead.details.mended is not None:
            details = replace(
                lead.details,
                rows=np.concatenate([part.rows for part in parts]),
                mended=np.concatenate([np.full(len(p.rows), p.mended) for p in parts]),
                steps=np.concatenate([part.steps for part in parts]),
            )
            estimate, se = pooled([(each.effect.estimate, each.effect.se) for each in members])
            effect = lead.effect._replace(estimate=estimate, se=se)
            lead = Candidate(effect, lead.family, details, tuple(m.numbers[0] for m in members))
        merged.append(lead)
    # Of two KCs that are tagged on the same steps, the surer one accounts for more of the errors.
    return sorted(merged, key=lambda each: (_precedence(each), each.effect.p_value, -each.score))


def _precedence(candidate: Candidate) -> float:
    """Return a number to sort candidates by, which is lower for a cause than for its symptoms."""
    before = candidate.details.precedes
    return list(Kind).index(before or candidate.kind) - (before is not None) / 2


def _row(evidence: Evidence, each: Candidate, excess: Floats | None, replayed: bool) -> Row:
    """Return a candidate's row of the table `candidates` as a dict, with what its fault costs."""
    effect, details = each.effect, each.details
    figures = costs(evidence, details, excess, replayed)
    cost = figures["avoidable_errors"].low * details.recurs
    if details.saving is not None:
        cost += _ERRORS_AN_ATTEMPT * figures["attempts_saved"].low
    sampled = np.count_nonzero(np.bincount(evidence.sample.student[details.rows]))
    students = round(sampled * evidence.baseline.student_scale)
    if details.steps is not None and len(details.steps) == 1:
        students = evidence.baseline.steps["students"][int(details.steps[0])]
    facts = details.facts | {"is_sampled": evidence.baseline.scale > 1}
    step = {} if effect.step is None else evidence.baseline.steps.row(int(effect.step), named=True)
    return {
        **{name: step.get(name) for name in ("problem", "step")},
        **{name: getattr(effect, name) for name in (*_AS_COLUMNS, "p_value")},
        **{
            name + end: float(value)
            for name, estimate in figures.items()
            for end, value in zip(("", "_low", "_high"), estimate, strict=False)
        },
        "kind": each.kind,
        "measured_as": effect.kind,
        "score": each.score,
        "key": fault_key(effect.kind, evidence.workspace.name, *each.family),
        "students": students,
        "cost": cost,
        "workspaces": 1,
        "edit": details.edit and json.dumps(details.edit.to_dict()),
        "facts": json.dumps(facts, default=lambda number: number.item()),
    }


def _overlaps(candidates: list[Candidate], excesses: list[Floats | None], size: int) -> list[Row]:
    """Return how much of each candidate is accounted for by each earlier one.

    The result has a dict for each pair that overlaps, with `finding`, `cause`, `share` and
    `common`. `share` is the share of its avoidable errors that mending the other would remove or,
    where it has none or is a fault of the KC model, the share of its attempts that the other
    concerns too. `common` is the share of its avoidable errors that both count: on the attempts
    that they have in common, the lesser of what the two fixes would save.
    """
    if len(candidates) < 2:
        return []
    rows = [each.details.rows for each in candidates]
    lengths = np.array([len(each) for each in rows])
    layout = np.concatenate(rows), np.append(0, lengths.cumsum())
    errors = [
        np.zeros(n) if each is None else each for n, each in zip(lengths, excesses, strict=True)
    ]
    marks, mends = (
        sparse.csr_array((values, *layout), (len(rows), size))
        for values in (np.ones(lengths.sum()), np.concatenate(errors))
    )
    totals, mended = mends.sum(axis=1), marks @ mends.T
    effect, cause, attempts = sparse.find(sparse.tril(marks @ marks.T, -1))
    if not len(effect):
        return []
    by_cause, by_effect = mended[effect, cause], mended[cause, effect]
    has_errors = (totals > 0) & [each.kind not in SEARCHED for each in candidates]
    own = np.where(totals > 0, totals, np.inf)[effect]
    share = np.where(has_errors[effect], by_cause / own, attempts / lengths[effect])
    common = np.minimum(by_cause, by_effect).clip(0) / own
    pairs = pl.DataFrame({"finding": effect + 1, "cause": cause + 1})
    return pairs.with_columns(share=share, common=common).filter(share > 0).to_dicts()


def _steps_of(evidence: Evidence, candidate: Candidate) -> Ints:
    """Return the row numbers, in the steps table, of the steps that a candidate concerns."""
    if candidate.details.steps is not None:
        return candidate.details.steps
    by_kc = evidence.shared(_steps_by_kc)
    kcs = kc_pair(candidate.effect.kc, candidate.effect.related_kc)
    return np.unique(np.concatenate([np.zeros(0, np.intp), *(by_kc[kc] for kc in kcs)]))


def _steps_by_kc(evidence: Evidence) -> dict[str, Ints]:
    tags = evidence.baseline.steps.select("kcs").with_row_index().explode("kcs").drop_nulls()
    return {kc: np.array(own, np.intp) for kc, own in tags.group_by("kcs").agg("index").iter_rows()}


def _finding_steps(
    evidence: Evidence, candidates: list[Candidate], steps: list[Ints]
) -> pl.DataFrame:
    """Return a row for each step of each candidate, with its KCs before and after any edit."""
    finding = np.repeat(np.arange(len(steps)) + 1, [len(each) for each in steps])
    table = evidence.baseline.steps[np.concatenate([np.zeros(0, np.intp), *steps])].with_columns(
        finding=pl.Series(finding, dtype=pl.Int64)
    )
    edits = {n: each.details.edit for n, each in enumerate(candidates, 1) if each.details.edit}
    new_kcs = [
        _after(edits[number], kcs) if number in edits else None
        for number, kcs in (table.select("finding", "kcs").iter_rows() if edits else ())
    ]
    new = pl.Series(new_kcs, dtype=pl.List(pl.String)) if edits else None
    table = table.with_columns(new_kcs=pl.lit(new, pl.List(pl.String)))
    return with_kcs_as_text(table).select(DETAILS["finding_steps"].names())


def _after(edit: Edit, kcs: list[str]) -> list[str]:
    """Return a step's KCs once the edit is made."""
    return [kc for kc in kcs if kc not in edit.kcs] + ([edit.new_kc] if edit.new_kc else [])
