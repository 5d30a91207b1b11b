"""Refining a whole log, workspace by workspace."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import polars as pl

from beadtrace.auditing.edits.result import (
    CHANGES,
    FACTORS,
    WORKSPACES,
    Refinement,
    kc_table,
    step_mapping,
)
from beadtrace.auditing.edits.steps import step_keys
from beadtrace.auditing.edits.workspace import Refined, Row, refine_workspace
from beadtrace.auditing.workers import workers
from beadtrace.errors import InputError, did_you_mean
from beadtrace.logs import read
from beadtrace.logs.schema import ALWAYS, OPTIONAL
from beadtrace.models.histories import Histories
from beadtrace.models.logistic import AFM
from beadtrace.progress import Progress, silent


class _Fit(NamedTuple):
    figures: dict[str, float]
    curves: pl.DataFrame


def refine(
    log: Any,
    factors: str | Sequence[str] = (),
    *,
    validate: bool = True,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Any,
) -> Refinement:
    """Search for a KC model that fits better and predicts held-out students better.

    factors: columns or other KC models that describe steps. Step names and the answers themselves
    are always used. validate: score each changed workspace on students whom a repeat of the search
    never saw, beside BKT and DKT. Further options are those of `beadtrace.read`.
    """
    factors = [factors] if isinstance(factors, str) else list(dict.fromkeys(factors))
    attempts = read(log, factors=factors, **reading)
    _check_factors(attempts, factors)
    if not attempts["kcs"].list.len().sum():
        raise InputError(
            "The log has no KCs to refine. Choose its KC model with --kc-model NAME, "
            "or name the KC column with --column kc=NAME."
        )
    kept = {*ALWAYS, *step_keys(attempts.columns), "ordered_by_kc", *factors}
    needed = attempts.select(column for column in attempts.columns if column in kept)

    groups = needed.select("workspace").with_row_index().group_by("workspace").all()
    names, rows = groups.sort("workspace")
    results: dict[str, Refined] = {}
    with workers(None, None) as (pool, _):
        before = after = _fit_afm(needed)
        kc_price = 2 * math.log(before.figures["attempts"])

        def refined(own_rows: pl.Series) -> Refined:
            return refine_workspace(needed[own_rows], factors, kc_price, seed, validate)

        progress("Refining workspaces", 0, len(names))
        for name, result in zip(names, pool.map(refined, rows), strict=True):
            results[name] = result
            progress("Refining workspaces", len(results), len(names))
        kcs = pl.concat(each.kcs for each in results.values()).gather(rows.explode().arg_sort())
        if any(each.changes for each in results.values()):
            after = _fit_afm(needed.with_columns(kcs))

    def table(schema: pl.Schema, rows_of: Callable[[Refined], list[Row]]) -> pl.DataFrame:
        listed = [{"workspace": name, **row} for name in results for row in rows_of(results[name])]
        return pl.DataFrame(listed, schema)

    return Refinement(
        before.figures,
        after.figures,
        table(CHANGES, lambda refined: refined.changes),
        kc_table(needed, kcs, after.curves),
        table(FACTORS, lambda refined: refined.factors),
        table(WORKSPACES, lambda refined: [refined.summary]),
        attempts.with_columns(kcs),
        *step_mapping(needed, kcs),
        settings={"factors": factors, "seed": seed},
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


def _fit_afm(attempts: pl.DataFrame) -> _Fit:
    histories = Histories(attempts)
    afm = AFM().fit(histories)
    return _Fit({**afm.fit_statistics(histories), "kcs": afm.params.height}, afm.params)
