"""Held-out predictions, and the tables of scores drawn from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from beadtrace.evaluation.calibration import bins_of, calibration_table
from beadtrace.evaluation.intervals import UNDEFINED, Estimate, auc_interval, mean_interval
from beadtrace.files import OutputFolder, StrPath, write_csv
from beadtrace.logs import write_native
from beadtrace.models.base import log_probabilities
from beadtrace.models.display import as_html
from beadtrace.models.histories import Bools, Coded, Floats, Histories, Ints

_TABLES = ("scores", "by_fold", "by_workspace", "by_kc", "calibration", "set_aside")
HEADINGS = {
    "auc": "AUC",
    "rmse": "RMSE",
    "log_loss": "log loss",
    "accuracy": "accuracy",
    "calibration_error": "calib. error",
}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Every model's predictions for the same attempts, and tables of their scores.

    A score that is undefined is null. `set_aside` lists the leaks that were not scored.
    """

    tested: Histories
    p_correct: Mapping[str, Floats]  # By model, in the order of `tested`.
    split: str
    warnings: list[str]
    seed: int
    folds: Coded  # Each tested attempt's.
    set_aside: pl.DataFrame  # The `row`, `student` and `reason` of each answer that was a leak.

    @property
    def has_folds(self) -> bool:
        """Whether the split has more than one fold."""
        return self.folds.names.height > 1

    @cached_property
    def scores(self) -> pl.DataFrame:
        """A table of each model's scores over all tested attempts, with 95% intervals.

        `auc_gap` is its AUC minus the first model's.
        """
        correct, students = self.tested.correct, self.tested.students.ids
        first = next(iter(self.p_correct.values()))
        rows = []
        for model, p_correct in self.p_correct.items():
            found = UNDEFINED
            if p_correct is not first:
                found = auc_interval(correct, p_correct, students, self.seed, minus=first)
            gap = {"auc_gap": found.value, "gap_low": found.low, "gap_high": found.high}
            rows.append({"model": model} | _scores(correct, p_correct, students, self.seed) | gap)
        return pl.DataFrame(rows).fill_nan(None)

    @cached_property
    def by_fold(self) -> pl.DataFrame:
        """A table of each model's scores in each fold. A split without folds has the one fold 0."""
        return self._by(self.folds, np.arange(len(self.tested)))

    @cached_property
    def by_workspace(self) -> pl.DataFrame:
        """A table of each model's scores in each workspace."""
        return self._by(self.tested.workspaces, np.arange(len(self.tested)))

    @cached_property
    def by_kc(self) -> pl.DataFrame:
        """A table of each model's scores on each KC. An attempt counts under each of its KCs."""
        return self._by(self.tested.tags, self.tested.tag_rows)

    @cached_property
    def calibration(self) -> pl.DataFrame:
        """A table that compares predicted with observed accuracy, in ten bins for each model."""
        correct, students = self.tested.correct, self.tested.students.ids
        return pl.concat(
            calibration_table(correct, p_correct, students, self.seed).select(
                pl.lit(model).alias("model"), pl.all()
            )
            for model, p_correct in self.p_correct.items()
        )

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """A table of the tested attempts in input order, with the predictions as `p_<model>`.

        `row` is the attempt's position in the log. There is a `fold` if the split has several.
        """
        folds = self.folds.names[self.folds.ids] if self.has_folds else ()
        chances = (pl.Series(f"p_{model}", each) for model, each in self.p_correct.items())
        return self.tested.attempts[self.tested.rows].with_columns(*folds, *chances).sort("row")

    @property
    def summary(self) -> pl.DataFrame:
        """The `scores` table formatted as text for display, with each value above its interval."""
        rows = self.scores.to_dicts()
        table = {"model": list(self.p_correct)}
        for name, heading in HEADINGS.items():
            table[heading] = [_shown(r[name], r[f"{name}_low"], r[f"{name}_high"]) for r in rows]
        if len(rows) > 1:
            gaps = [_shown(r["auc_gap"], r["gap_low"], r["gap_high"], "+") for r in rows[1:]]
            table[f"AUC - {rows[0]['model']}"] = ["", *gaps]
        return pl.DataFrame(table)

    @property
    def caption(self) -> str:
        """Two lines of text on the attempts, students and split scored, and on the intervals."""
        return (
            f"Pooled over {len(self.tested):,} first attempts by "
            f"{self.tested.students.names.height:,} students ({self.split}).\n"
            "Ranges are 95% intervals, from resampling students."
        )

    def __repr__(self) -> str:
        with pl.Config(
            tbl_hide_dataframe_shape=True,
            tbl_hide_column_data_types=True,
            tbl_rows=-1,
            tbl_width_chars=140,
        ):
            return "\n".join([str(self.summary), self.caption, *self.warnings])

    def _repr_html_(self) -> str:
        return as_html("Scores", self.summary, [self.caption, *self.warnings])

    def write(self, folder: StrPath | OutputFolder) -> None:
        """Write the tables of scores to a folder as CSV files, and the predictions as Parquet.

        It replaces only an earlier evaluation's unchanged files.
        """
        out = folder if isinstance(folder, OutputFolder) else output_folder(folder)
        with out.writing() as staging:
            wanted = {"by_fold": self.has_folds, "set_aside": self.set_aside.height}
            for name in _TABLES:
                if wanted.get(name, True):
                    write_csv(getattr(self, name), staging / f"{name}.csv")
            write_native(self.predictions, staging / "predictions.parquet")

    def _by(self, grouping: Coded, attempts: Ints) -> pl.DataFrame:
        """Return a table of each model's scores in each group, such as each fold or KC.

        Attempt number `attempts[i]` belongs to the group `grouping.ids[i]`.
        """
        (ids, names), rows = grouping, []
        groups = pl.DataFrame({"id": ids, "attempt": attempts}).group_by("id").all().sort("id")
        for number, members in zip(*groups, strict=True):
            chosen = members.to_numpy()
            students = np.unique(self.tested.students.ids[chosen], return_inverse=True)[1]
            rows += [
                names.row(number, named=True)
                | {"model": model}
                | _scores(self.tested.correct[chosen], p_correct[chosen], students, None)
                for model, p_correct in self.p_correct.items()
            ]
        return pl.DataFrame(rows).fill_nan(None) if rows else names


def output_folder(folder: StrPath, inputs: object = ()) -> OutputFolder:
    """Return an `OutputFolder` for an evaluation's files, which may not replace any `inputs`."""
    names = [*(f"{name}.csv" for name in _TABLES), "predictions.parquet"]
    return OutputFolder(folder, "evaluate", names, inputs)


def _scores(correct: Bools, p_correct: Floats, students: Ints, seed: int | None) -> dict[str, Any]:
    """Return a dict of one model's AUC, RMSE, log loss, accuracy and calibration error.

    It also has the ends of each one's 95% interval, and the counts of attempts and students.
    """
    errors, bins = correct - p_correct, bins_of(p_correct)
    per_attempt = (
        np.square(errors),
        -log_probabilities(correct, p_correct),
        ((p_correct >= 0.5) == correct).astype(float),
        errors * np.sign(np.bincount(bins, errors))[bins],  # Averages to each bin's absolute miss.
    )
    squared, log_loss, accuracy, miss = (mean_interval(v, students, seed) for v in per_attempt)
    return (
        {"attempts": len(correct), "students": int(students.max()) + 1}
        | _columns("auc", auc_interval(correct, p_correct, students, seed), 1.0)
        | {name: np.sqrt(value) for name, value in _columns("rmse", squared, 1.0).items()}
        | _columns("log_loss", log_loss, np.inf)
        | _columns("accuracy", accuracy, 1.0)
        | _columns("calibration_error", miss, 1.0)
    )


def _columns(name: str, estimate: Estimate, most: float) -> dict[str, float]:
    """Return a dict of `name`, `name_low` and `name_high`, each clipped to between 0 and `most`."""
    value, low, high = np.clip(estimate[:3], 0, most)
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def _shown(value: float | None, low: float | None, high: float | None, sign: str = "") -> str:
    """Format a score above its interval, for the summary table."""
    if value is None:
        return "undefined"
    interval = "" if low is None else f"\n{low:{sign}.3f} to {high:{sign}.3f}"
    return f"{value:{sign}.4f}{interval}"
