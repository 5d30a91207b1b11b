"""Refining a whole log, workspace by workspace."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from beadtrace.auditing.edits.editor import workspace_rows
from beadtrace.auditing.edits.patch import step_keys, step_mapping
from beadtrace.auditing.edits.refining import Refined, Row, refine_workspace
from beadtrace.auditing.edits.result import (
    CHANGED_STEPS,
    CHANGES,
    FACTORS,
    WORKSPACES,
    Refinement,
    kc_table,
)
from beadtrace.errors import InputError, Option, did_you_mean
from beadtrace.logs.schema import ALWAYS, KC_SEPARATOR, OPTIONAL
from beadtrace.models.histories import Histories
from beadtrace.models.logistic import AFM
from beadtrace.parallel import thread_map
from beadtrace.progress import Progress


class _Fit(NamedTuple):
    figures: dict[str, float]
    curves: pl.DataFrame


def refine(
    attempts: pl.DataFrame,
    factors: list[str],
    *,
    unnamed: bool,
    validate: bool,
    seed: int,
    progress: Progress,
) -> Refinement:
    _check_factors(attempts, factors)
    if not attempts["kcs"].list.len().sum():
        raise InputError(
            "The log has no KCs to refine. Choose its KC model with ",
            Option("kc_model", "NAME"),
            ", or name the KC column with ",
            Option("columns", {"kc": "NAME"}, flag="--column"),
            ".",
        )
    kept = {*ALWAYS, *step_keys(attempts.columns), "ordered_by_kc", *factors}
    needed = attempts.select(column for column in attempts.columns if column in kept)

    names, rows = workspace_rows(needed)
    results: dict[str, Refined] = {}

    def refined(own_rows: pl.Series) -> Refined:
        return refine_workspace(needed[own_rows], factors, unnamed, seed if validate else None)

    progress("Refining workspaces", 0, len(names))
    for name, result in zip(names, thread_map(refined, rows, pl.thread_pool_size()), strict=True):
        results[name] = result
        progress("Refining workspaces", len(results), len(names))
    kcs = pl.concat(each.kcs for each in results.values()).gather(rows.explode().arg_sort())
    scored = (needed["kcs"].list.len() > 0) | (kcs.list.len() > 0)
    before = after = _fit_afm(needed, scored)
    if any(each.changes for each in results.values()):
        after = _fit_afm(needed.with_columns(kcs), scored)

    def table(schema: pl.Schema, rows_of: Callable[[Refined], list[Row]]) -> pl.DataFrame:
        listed = [{"workspace": name, **row} for name in results for row in rows_of(results[name])]
        return pl.DataFrame(listed, schema)

    return Refinement(
        before.figures,
        after.figures,
        table(CHANGES, lambda refined: refined.changes),
        table(CHANGED_STEPS, lambda refined: refined.steps),
        kc_table(needed, kcs, after.curves),
        table(FACTORS, lambda refined: refined.factors),
        table(WORKSPACES, lambda refined: [refined.summary]),
        attempts.with_columns(kcs),
        *step_mapping(needed, kcs),
        patch=pl.concat([each.patch for each in results.values()], how="diagonal"),
        settings={"factors": factors, "unnamed": unnamed, "seed": seed},
    )


def _check_factors(attempts: pl.DataFrame, factors: list[str]) -> None:
    for name in factors:
        if name in {*ALWAYS, *OPTIONAL} - {"problem", "step"}:
            raise InputError(
                f"{name!r} cannot be a factor. Name a column that describes the step, "
                "not the student or the answer."
            )
        if name not in attempts:
            raise InputError(
                f"The log has no column {name!r} to use as a factor."
                f"{did_you_mean(name, attempts.columns)}"
            )
        if attempts[name].n_unique() < 2:
            level = attempts[name][0]
            raise InputError(
                f"The factor {name!r} has one level ({'blank' if level is None else repr(level)}), "
                "so it cannot tell steps apart. Leave it out, or name another."
            )


def _fit_afm(attempts: pl.DataFrame, scored: pl.Series) -> _Fit:
    """AFM skips attempts without a KC. Those `scored` share a stand-in, so fits compare."""
    lacking = pl.lit(scored) & (pl.col("kcs").list.len() == 0)
    kcs = pl.when(lacking).then(pl.lit([KC_SEPARATOR])).otherwise("kcs")
    histories = Histories(attempts.with_columns(kcs=kcs))
    afm = AFM().fit(histories)
    curves = afm.params.filter(pl.col("kc") != KC_SEPARATOR)
    return _Fit({**afm.fit_statistics(histories), "kcs": curves.height}, curves)
