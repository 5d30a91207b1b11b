"""One workspace's evidence as tables: its effects, steps, answers, KCs and learning curves."""

from datetime import datetime

import numpy as np
import polars as pl

from beadtrace.auditing.detectors.difficulty import kc_errors
from beadtrace.auditing.detectors.effect import Effect, Kind
from beadtrace.auditing.detectors.items import changed_step
from beadtrace.auditing.detectors.shares import largest
from beadtrace.auditing.evidence.curves import curve_category, learning_curves
from beadtrace.auditing.evidence.evidence import Evidence
from beadtrace.auditing.evidence.gap import MIN_STUDENTS
from beadtrace.auditing.evidence.profiles import step_profiles
from beadtrace.auditing.evidence.steps import with_kcs_as_text
from beadtrace.auditing.selection.candidates import candidate_tables, effects_table, measure
from beadtrace.auditing.selection.keys import kind_of
from beadtrace.auditing.selection.tables import DETAILS, INTERIM, IS_NAMED
from beadtrace.auditing.tables import LONG_LIST, SHORT_LIST, Tables
from beadtrace.models.logistic.item_response import LEARNING


def diagnose(evidence: Evidence) -> Tables:
    """Run the detectors on a workspace, and return their results and its other tables by name.

    The others describe its steps, answers, KCs and learning curves. All depend only on `evidence`.
    """
    baseline, tables = evidence.baseline, candidate_tables(evidence)
    candidates = tables["candidates"].sort("cost", descending=True, maintain_order=True)
    names = baseline.steps.select("workspace", "problem", "step")
    answers = names[baseline.choosers["item"]].hstack(
        baseline.choosers.select("answer", "students", "correct", pl.col("ability").round(3))
    )
    on_steps = candidates.filter(IS_NAMED)
    profiled = names.with_row_index().join(
        on_steps.head(2 * SHORT_LIST), ["problem", "step"], "semi", nulls_equal=True
    )
    return tables | {
        "steps": with_kcs_as_text(baseline.steps).hstack(baseline.step_parameters()),
        "answers": answers,
        "step_profiles": step_profiles(baseline, profiled["index"].sort()),
        **_kc_tables(evidence, candidates["kc"]),
    }


def _kc_tables(evidence: Evidence, flagged: pl.Series) -> Tables:
    """Return the tables on a workspace's KCs by name, or none if it has no KCs.

    `kc_ranking` orders the KCs by avoidable errors. `curves` has the learning curves of the
    `flagged` KCs and then the top-ranked. `blockers` has the KCs that failing students did not
    master.
    """
    workspace, baseline = evidence.workspace, evidence.baseline
    if not evidence.kcs:
        return {}
    curves = learning_curves(workspace.histories, evidence.bkt_rates).cast(DETAILS["curves"])
    errors, sound = evidence.shared(kc_errors)
    groups = [baseline.group_of(kc.rows) for kc in evidence.kcs]
    names, rates = [kc.name for kc in evidence.kcs], baseline.fit.groups.mean[LEARNING, groups]
    points = dict(curves.group_by("kc").agg("error").iter_rows())
    figures = {
        "workspace": workspace.name,
        "kc": names,
        "students": np.rint(errors.students * baseline.student_scale).astype(np.int64),
        "attempts": np.rint(errors.attempts * baseline.scale).astype(np.int64),
        "error_rate": errors.mean,
        "avoidable_errors": (errors.mean - sound).clip(0) * errors.attempts * baseline.scale,
        "learning_rate": rates,
        "category": [curve_category(points.get(kc, []), rates[n]) for n, kc in enumerate(names)],
    }
    ranking = pl.DataFrame(figures, DETAILS["kc_ranking"])
    ranking = ranking.sort("avoidable_errors", "error_rate", descending=True, maintain_order=True)
    drawn = list(dict.fromkeys([*flagged.drop_nulls(), *ranking["kc"]]))[:LONG_LIST]
    return {
        "kc_ranking": ranking,
        "curves": curves.filter(pl.col("kc").is_in(drawn)),
        "blockers": _blockers(evidence),
    }


def _blockers(evidence: Evidence) -> pl.DataFrame:
    """Return the KCs that the students who failed had most often not mastered."""
    workspace, blocked = evidence.workspace, evidence.unmastered
    if not blocked.any() or workspace.completed.sum() < MIN_STUDENTS:
        return DETAILS["blockers"].to_frame()
    shares, alone = blocked.mean(axis=0), blocked.sum(axis=1) == 1
    failed = np.flatnonzero(evidence.failed)
    practice = evidence.practice
    rows = [
        {
            "workspace": workspace.name,
            "kc": (name := evidence.kcs[kc].name),
            "students": round(shares[kc] * workspace.failed.sum()),
            "share": shares[kc],
            "sole_share": (blocked[:, kc] & alone).mean(),
            "opportunities": np.median(
                np.bincount(practice.student[practice.kcs[name]])[failed[blocked[:, kc]]]
            ),
        }
        for kc in largest(shares, SHORT_LIST // 2)
    ]
    return pl.DataFrame(rows, DETAILS["blockers"])


def recheck(whole: Evidence, recent: Evidence, since: datetime, keys: list[str]) -> pl.DataFrame:
    """Measure a workspace again on its answers since a time, to see whether findings were fixed.

    whole, recent: the evidence from all the answers, and from only those after `since`.
    keys: the keys of the findings that the team marked as done.

    Returns, for each key, every measurement of the same kind of fault. The recent answers cannot
    show a change that came before them, so a changed step is measured by how far they fall short of
    the step's level before it changed.
    """
    measured = [each for each in measure(recent) if isinstance(each, Effect)]
    changes = [each for each in changed_step(whole, since) if isinstance(each, Effect)]
    effects = effects_table(recent, measured).filter(pl.col("kind") != Kind.CHANGED_STEP)
    effects = effects.vstack(effects_table(whole, changes))
    wanted = pl.DataFrame({"key": keys, "kind": list(map(kind_of, keys))})
    return (
        wanted.join(effects, "kind", "left", maintain_order="left_right")
        .with_columns(
            workspace=pl.lit(whole.workspace.name),
            attempts=pl.lit(len(recent.baseline.histories), pl.Int64),
        )
        .select(INTERIM["rechecks"].names())
    )
