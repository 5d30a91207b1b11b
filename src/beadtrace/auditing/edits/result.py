"""What `refine` returns, and the folder that it writes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from beadtrace import __version__
from beadtrace.auditing.edits.patch import step_mapping
from beadtrace.errors import InputError, Option
from beadtrace.files import OutputFolder, StrPath, scratch_folder, write_csv
from beadtrace.logs import write_kc_model, write_kc_patch, write_native
from beadtrace.logs.schema import KC_SEPARATOR

FORMAT_VERSION = 1
_SUMMARY, _MODEL = "refinement.json", "kc_model.txt"
_PATCH, _LOG = "patch.csv", "refined_log.parquet"
_TABLES = ("changes", "changed_steps", "kcs", "factors", "workspaces", "suggested_tags")


def _columns(kind: type[pl.DataType], names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), kind)


SCHEMAS = {
    "changes": _columns(pl.String, "workspace operation change old_kcs new_kc")
    | _columns(pl.Int64, "steps")
    | _columns(pl.String, "examples basis reason")
    | _columns(pl.Float64, "bic_change held_out_gain held_out_gain_low held_out_gain_high")
    | _columns(pl.Float64, "difficulty transfer_z"),
    "changed_steps": _columns(pl.String, "workspace change problem step"),
    "factors": _columns(pl.String, "workspace kc factor level")
    | _columns(pl.Int64, "attempts")
    | _columns(pl.Float64, "difficulty low high"),
    "workspaces": _columns(pl.String, "workspace")
    | _columns(pl.Int64, "kcs refined_kcs changes")
    | _columns(pl.Float64, "afm_log_loss refined_afm_log_loss dkt_auc bkt_auc refined_bkt_auc")
    | _columns(pl.Float64, "auc_gain_low auc_gain_high gap_closed")
    | _columns(pl.String, "note"),
}
"""The columns of the tables to which each workspace adds rows."""


@dataclass(frozen=True)
class Refinement:
    """A refined KC model, with the changes that led to it and their evidence."""

    before: dict[str, float]  # AFM's log_likelihood, aic, bic, kcs and parameters.
    after: dict[str, float]
    changes: pl.DataFrame
    changed_steps: pl.DataFrame  # Every step of every change.
    kcs: pl.DataFrame  # The new model's.
    factors: pl.DataFrame  # The difficulty-factor regression, on the log's own KCs.
    workspaces: pl.DataFrame
    suggested_tags: pl.DataFrame  # For each step that the log left untagged, by text alone.
    attempts: pl.DataFrame  # The log under the new model.
    mapping: pl.DataFrame | None  # Each step's new KCs; None where the log names no steps.
    unwritten: int  # Attempts whose new KCs the mapping cannot give.
    patch: pl.DataFrame  # The changed steps, and the merged KCs, which steps in other logs follow.
    settings: dict[str, Any]
    notes: list[str]  # On the content's rows that match nothing in the log.
    inputs: object = None  # What was read, which `write` will not replace.

    def figures(self) -> dict[str, Any]:
        """Return a dict for JSON: AFM's fit `before` and `after`, `changes` and `workspaces`."""
        tables = {"changes": self.changes.to_dicts(), "workspaces": self.workspaces.to_dicts()}
        return {"before": self.before, "after": self.after} | tables

    def write(
        self, folder: StrPath, *, name: str = "refined", template: StrPath | None = None
    ) -> list[Path]:
        """Write the refined KC model, its patch and its tables to a folder.

        name: the new KC model's name in DataShop.
        template: a KC model exported from DataShop, which knows the steps by their ids.

        Returns a list of only those paths that hold the new model: the KC model file if the log
        names steps, and the refined log if that file cannot express every change.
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
            versions = {"format_version": FORMAT_VERSION, "package_version": __version__}
            fits = {"before": self.before, "after": self.after}
            summary = {**versions, "settings": self.settings, **fits, "model_files": models}
            (staging / _SUMMARY).write_text(json.dumps(summary, indent=2), encoding="utf-8")
            for table in _TABLES:
                write_csv(getattr(self, table), staging / f"{table}.csv")
        return [out.path / file for file in models]


def output_folder(folder: StrPath, inputs: object) -> OutputFolder:
    """Return the `OutputFolder` for `refine`'s files, which may not replace any of `inputs`."""
    names = [_SUMMARY, _MODEL, _PATCH, _LOG, *(f"{table}.csv" for table in _TABLES)]
    return OutputFolder(folder, "refine", names, inputs)


def check_template(template: StrPath, attempts: pl.DataFrame) -> None:
    """Raise `InputError`, before the search starts, if the template lacks the log's steps."""
    mapping, _ = step_mapping(attempts, attempts["kcs"])
    if mapping is None:
        raise InputError(f"{template}: the log names no steps. Omit ", Option("template"), ".")
    with scratch_folder() as scratch:
        write_kc_model(mapping, scratch / "trial.txt", "trial", template)


def kc_table(attempts: pl.DataFrame, kcs: pl.Series, curves: pl.DataFrame) -> pl.DataFrame:
    """Return a table of the refined KCs: old KCs, share right, and AFM intercept and slope."""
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
