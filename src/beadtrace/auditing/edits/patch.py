"""Tables of steps and their KCs: a whole KC model, or a patch of the steps that an edit changed."""

import polars as pl

from beadtrace.logs.schema import KC_SEPARATOR
from beadtrace.models.histories import item_columns


def step_mapping(attempts: pl.DataFrame, kcs: pl.Series) -> tuple[pl.DataFrame | None, int]:
    """Turn each attempt's new `kcs` into a table with one list of KCs for each step.

    Returns that table, or None if the log names no steps, and the number of attempts whose new KCs
    it cannot express. A step whose KCs vary between attempts is left out, unless they changed, in
    which case it gets its commonest new list.
    """
    keys = ["workspace", *item_columns(attempts.columns)]
    old, new = (lists.list.sort().list.join(KC_SEPARATOR) for lists in (pl.col("kcs"), pl.lit(kcs)))
    uses = attempts.select(*keys, new=new, changed=old != new)
    if len(keys) == 1:
        return None, int(uses["changed"].sum())
    counts = uses.group_by(*keys, "new").agg(pl.len(), pl.sum("changed")).sort(*keys, "len", "new")
    kept = counts.filter(((pl.sum("changed") > 0) | (pl.len() == 1)).over(keys))
    commonest = kept.unique(keys, keep="last", maintain_order=True)
    lists = pl.col("new").str.split(KC_SEPARATOR).list.filter(pl.element() != "")
    return commonest.select(*keys, kcs=lists), int(kept["len"].sum()) - int(commonest["len"].sum())


def step_patch(attempts: pl.DataFrame, kcs: pl.Series) -> pl.DataFrame:
    """Return a table of these attempts' steps with their new `kcs`, to apply to a log as a patch.

    A step whose new KCs vary between attempts gets a row for each of its old KCs, under `kc`.
    """
    keys = ["workspace", *item_columns(attempts.columns)]
    uses = attempts.select(*keys, kc="kcs", kcs=pl.lit(kcs).list.sort())
    uses = uses.unique(maintain_order=True).sort(keys)
    varies = pl.col("kcs").n_unique().over(keys) > 1
    plain = uses.filter(~varies).unique(keys, maintain_order=True).drop("kc")
    # An old KC stands for the new ones that all its attempts at the step have.
    by_kc = (
        uses.filter(varies)
        .explode("kc", empty_as_null=True)
        .with_columns(uses=pl.len().over(*keys, "kc"))
        .explode("kcs", empty_as_null=True)
        .with_columns(kcs=pl.when(pl.len().over(*keys, "kc", "kcs") == pl.col("uses")).then("kcs"))
        .group_by(*keys, "kc", maintain_order=True)
        .agg(pl.col("kcs").drop_nulls().unique(maintain_order=True))
    )
    if by_kc.is_empty():
        return plain
    return pl.concat([by_kc, plain], how="diagonal").sort(*keys, "kc")
