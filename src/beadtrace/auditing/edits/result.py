"""What `refine` returns, and the folder that it writes."""

import json
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from beadtrace import __version__
from beadtrace.auditing.edits.patch import step_mapping
from beadtrace.errors import InputError, Option
from beadtrace.files import OutputFolder, StrPath, write_csv
from beadtrace.logs import write_kc_model, write_kc_patch, write_native
from beadtrace.logs.schema import KC_SEPARATOR

FORMAT_VERSION = 1
_SUMMARY, _MODEL, _PATCH, _LOG = (
    "refinement.json",
    "kc_model.txt",
    "patch.csv",
    "refined_log.parquet",
)
_TABLES = ("changes", "changed_steps", "kcs", "factors", "workspaces")

CHANGES = pl.Schema(
    {
        "workspace": pl.String(),
        "operation": pl.String(),
        "change": pl.String(),  # In words.
        "old_kcs": pl.String(),
        "new_kc": pl.String(),
        "steps": pl.Int64(),
        "examples": pl.String(),
        "basis": pl.String(),
        "bic_change": pl.Float64(),
        "held_out_gain": pl.Float64(),
        "held_out_gain_low": pl.Float64(),
        "held_out_gain_high": pl.Float64(),
        "difficulty": pl.Float64(),
        "transfer_z": pl.Float64(),
    }
)

CHANGED_STEPS = pl.Schema(
    {"workspace": pl.String(), "change": pl.String(), "problem": pl.String(), "step": pl.String()}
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
    changed_steps: pl.DataFrame  # Every step of every change.
    kcs: pl.DataFrame  # The new model's.
    factors: pl.DataFrame  # The difficulty-factor regression, on the log's own KCs.
    workspaces: pl.DataFrame
    attempts: pl.DataFrame  # The log under the new model.
    mapping: pl.DataFrame | None  # Each step's new KCs; None where the log names no steps.
    unwritten: int  # Attempts whose new KCs the mapping cannot give.
    patch: pl.DataFrame  # The changed steps alone; the changed KCs where the log names no steps.
    settings: dict[str, Any]
    inputs: object = None  # What was read, which `write` will not replace.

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
        out, models = output_folder(folder, [self.inputs, template]), []
        with out.writing() as staging:
            if self.mapping is not None:
                log = self.attempts if template else None  # A template lists every step.
                write_kc_model(self.mapping, staging / _MODEL, name, template, log=log)
                models.append(_MODEL)
            if self.unwritten:
                write_native(self.attempts, staging / _LOG)
                models.append(_LOG)
            if self.patch.height:
                write_kc_patch(self.patch, staging / _PATCH)
            summary = {
                "format_version": FORMAT_VERSION,
                "package_version": __version__,
                "settings": self.settings,
                "before": self.before,
                "after": self.after,
                "model_files": models,
            }
            (staging / _SUMMARY).write_text(json.dumps(summary, indent=2), encoding="utf-8")
            for table in _TABLES:
                write_csv(getattr(self, table), staging / f"{table}.csv")
        return [out.path / file for file in models]


def output_folder(folder: StrPath, inputs: object) -> OutputFolder:
    names = [_SUMMARY, _MODEL, _PATCH, _LOG, *(f"{table}.csv" for table in _TABLES)]
    return OutputFolder(folder, "refine", names, inputs)


def check_template(template: StrPath, attempts: pl.DataFrame) -> None:
    """Refuse a template that does not fit the log, before a search is spent on it."""
    mapping, _ = step_mapping(attempts, attempts["kcs"])
    if mapping is None:
        raise InputError(
            f"{template}: the log names no steps, so ", Option("template"), " cannot be used."
        )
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
