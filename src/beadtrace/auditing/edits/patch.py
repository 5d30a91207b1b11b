"""A KC model as a table of steps, and a patch: the rows of it that an edit changed."""

from collections.abc import Sequence

import polars as pl

from beadtrace.logs.schema import KC_SEPARATOR


def step_keys(columns: Sequence[str]) -> list[str]:
    return [key for key in ("problem", "step") if key in columns]


def step_mapping(attempts: pl.DataFrame, kcs: pl.Series) -> tuple[pl.DataFrame | None, int]:
    """One list of KCs for each step, and how many attempts that gives other KCs than `kcs`.

    A step whose KCs vary between attempts is left out, and so left alone, unless they changed.
    """
    steps = _by_step(attempts, kcs)
    if not step_keys(attempts.columns):
        return None, int(steps["changed"].sum())
    steps = steps.filter((pl.col("changed") > 0) | (pl.col("others") == 0))
    return steps.drop("changed", "others"), int(steps["others"].sum())


def step_patch(attempts: pl.DataFrame, kcs: pl.Series) -> pl.DataFrame:
    """The steps whose KCs `kcs` changes, with their new ones."""
    return _by_step(attempts, kcs).filter(pl.col("changed") > 0).drop("changed", "others")


def _by_step(attempts: pl.DataFrame, kcs: pl.Series) -> pl.DataFrame:
    """Each step's commonest new KCs, its attempts that changed, and those with other new KCs."""
    keys = ["workspace", *step_keys(attempts.columns)]
    old, new = (lists.list.sort().list.join(KC_SEPARATOR) for lists in (pl.col("kcs"), pl.lit(kcs)))
    return (
        attempts.select(*keys, new=new, changed=old != new)
        .group_by(*keys, "new")
        .agg(pl.len(), pl.sum("changed"))
        .sort(*keys, "len", "new")
        .group_by(keys, maintain_order=True)
        .agg(
            kcs=pl.col("new").last().str.split(KC_SEPARATOR).list.filter(pl.element() != ""),
            changed=pl.sum("changed"),
            others=pl.sum("len") - pl.last("len"),
        )
    )
