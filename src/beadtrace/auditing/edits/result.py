"""What `refine` returns, and the folder that it writes."""

import json
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from beadtrace import __version__
from beadtrace.auditing.edits.steps import step_keys
from beadtrace.errors import InputError
from beadtrace.files import StrPath, keep_others_files, replacing, write_csv
from beadtrace.logs import write_kc_model, write_native
from beadtrace.logs.schema import KC_SEPARATOR

FORMAT_VERSION = 1
_SUMMARY, _TABLES = "refinement.json", ("changes", "kcs", "factors", "workspaces")

CHANGES = pl.Schema(
    {
        "workspace": pl.String(),
        "operation": pl.String(),  # split, merge, move or add
        "change": pl.String(),  # In words.
        "old_kcs": pl.String(),
        "new_kc": pl.String(),
        "steps": pl.Int64(),
        "examples": pl.String(),
        "basis": pl.String(),
        "bic_change": pl.Float64(),
        "held_out_gain": pl.Float64(),
        "difficulty": pl.Float64(),
        "transfer_z": pl.Float64(),
    }
)

FACTORS = pl.Schema(
    {
        "workspace": pl.String(),
        "kc": pl.String(),
        "factor": pl.String(),
        "level": pl.String(),
        "attempts": pl.Int64(),
        "difficulty": pl.Float64(),
        "low": pl.Float64(),
        "high": pl.Float64(),
    }
)

WORKSPACES = pl.Schema(
    {
        "workspace": pl.String(),
        "kcs": pl.Int64(),
        "refined_kcs": pl.Int64(),
        "changes": pl.Int64(),
        "afm_log_loss": pl.Float64(),
        "refined_afm_log_loss": pl.Float64(),
        "dkt_auc": pl.Float64(),
        "bkt_auc": pl.Float64(),
        "refined_bkt_auc": pl.Float64(),
        "auc_gain_low": pl.Float64(),
        "auc_gain_high": pl.Float64(),
        "gap_closed": pl.Float64(),
        "note": pl.String(),
    }
)


@dataclass(frozen=True)
class Refinement:
    before: dict[str, float]  # AFM's log_likelihood, aic, bic, kcs and parameters.
    after: dict[str, float]
    changes: pl.DataFrame
    kcs: pl.DataFrame  # The new model's.
    factors: pl.DataFrame  # The difficulty-factor regression, on the log's own KCs.
    workspaces: pl.DataFrame
    attempts: pl.DataFrame  # The log under the new model.
    mapping: pl.DataFrame | None  # Each step's new KCs; None where the log names no steps.
    unwritten: int  # Attempts whose new KCs the mapping cannot give.
    settings: dict[str, Any]

    def figures(self) -> dict[str, Any]:
        return {
            "before": self.before,
            "after": self.after,
            "changes": self.changes.to_dicts(),
            "workspaces": self.workspaces.to_dicts(),
        }

    def write(
        self, folder: StrPath, *, name: str = "refined", template: StrPath | None = None
    ) -> list[Path]:
        """Write the tables, and return the files that hold the new model.

        template: a KC model exported from DataShop, which knows the steps by their ids.
        """
        folder = Path(folder)
        check_folder(folder)
        model, log = folder / "kc_model.txt", folder / "refined_log.parquet"
        written = []
        if self.mapping is not None:
            write_kc_model(self.mapping, model, name, template)
            written.append(model)
        if self.unwritten:
            write_native(self.attempts, log)
            written.append(log)
        summary = {
            "format_version": FORMAT_VERSION,
            "package_version": __version__,
            "settings": self.settings,
            "before": self.before,
            "after": self.after,
            "model_files": [path.name for path in written],
        }
        with replacing(folder / _SUMMARY) as scratch:
            scratch.write_text(json.dumps(summary, indent=2), encoding="utf-8")
        for table in _TABLES:
            write_csv(getattr(self, table), folder / f"{table}.csv")
        return written


def check_folder(folder: StrPath) -> None:
    """An audit's folder has tables of the same names."""
    keep_others_files(folder, (f"{table}.csv" for table in _TABLES), ours_if=_SUMMARY)


def check_template(template: StrPath, attempts: pl.DataFrame) -> None:
    """Refuse a template that does not fit the log, before a search is spent on it."""
    mapping, _ = step_mapping(attempts, attempts["kcs"])
    if mapping is None:
        raise InputError(f"{template}: the log names no steps, so --template cannot be used.")
    with TemporaryDirectory() as scratch:
        write_kc_model(mapping, Path(scratch, "trial.txt"), "trial", template)


def kc_table(attempts: pl.DataFrame, kcs: pl.Series, curves: pl.DataFrame) -> pl.DataFrame:
    """Each new KC with where it came from and its AFM curve."""
    keys = ["workspace", "kc"]
    return (
        attempts.select("workspace", "correct", kc=kcs, old_kcs="kcs")
        .explode("kc")
        .group_by(*keys, pl.col("old_kcs").list.join(KC_SEPARATOR))
        .agg(pl.len(), pl.sum("correct"))
        .sort("len", "old_kcs", descending=[True, False])
        .group_by(keys)
        .agg(pl.col("old_kcs").str.join("; "), correct_rate=pl.sum("correct") / pl.sum("len"))
        .join(curves, on=keys)
        .select(*keys, "old_kcs", "attempts", "correct_rate", "intercept", "slope")
        .sort(keys)
    )


def step_mapping(attempts: pl.DataFrame, kcs: pl.Series) -> tuple[pl.DataFrame | None, int]:
    """One list of KCs for each step, and how many attempts that gives other KCs than `kcs`.

    A step whose KCs vary between attempts is left out, and so left alone, unless they changed.
    """
    keys = ["workspace", *step_keys(attempts.columns)]
    old, new = (lists.list.sort().list.join(KC_SEPARATOR) for lists in (pl.col("kcs"), pl.lit(kcs)))
    uses = attempts.select(*keys, new=new, changed=old != new)
    if len(keys) == 1:
        return None, int(uses["changed"].sum())
    steps = (
        uses.group_by(*keys, "new")
        .agg(pl.len(), pl.col("changed").any())
        .sort(*keys, "len", "new")
        .group_by(keys, maintain_order=True)
        .agg(
            pl.col("new").last(),
            pl.col("changed").any(),
            others=pl.col("len").sum() - pl.col("len").last(),
        )
        .filter(pl.col("changed") | (pl.col("others") == 0))
    )
    lists = pl.col("new").str.split(KC_SEPARATOR).list.filter(pl.element() != "")
    return steps.select(*keys, kcs=lists), int(steps["others"].sum())
