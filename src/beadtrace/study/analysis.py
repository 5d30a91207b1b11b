"""The function `study`, which reads a classroom's log and runs each analysis of the tutor."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from beadtrace.arguments import checked
from beadtrace.auditing.tables import is_simulated
from beadtrace.evaluation.arms import CLASS_COLUMNS, with_class
from beadtrace.files import StrPath
from beadtrace.logs import ReadOptions, read
from beadtrace.logs.schema import DEFAULT_WORKSPACE, PRACTICE, SCAFFOLD
from beadtrace.logs.tabular import TRUTH, Cells
from beadtrace.models.histories import Histories
from beadtrace.progress import Progress, silent
from beadtrace.study import misfit
from beadtrace.study.curves.comparison import CurveComparison, compare_families
from beadtrace.study.ratings import RatingAgreement, measure_agreement, read_ratings
from beadtrace.study.trial import TrialResult, analyse_trials

FORMAT_VERSION = 1

EXTRA_COLUMNS: dict[str, pl.DataType] = {
    "arm": pl.String(),
    "class_trial": pl.Float64(),
    "trial_status": pl.String(),
    "class": pl.String(),
    "probe": pl.Boolean(),
    "probe_round": pl.Float64(),
    "predicted": pl.Float64(),
    "signature": pl.String(),
    "bypassed": pl.Boolean(),
}
EXTRAS = tuple(dict.fromkeys([*EXTRA_COLUMNS, *CLASS_COLUMNS]))


@dataclass(frozen=True)
class Study:
    """The results of `study`. A result that the log cannot give has None for its figures.

    simulated: whether any student is a simulated one.
    curves: which family of learning curves predicts the students best.
    trial: how each arm compares with the control.
    agreement: how well the tutor's estimates agree with teachers' ratings.
    calibration: whether students do as well as the model predicts.
    error_patterns: how many wrong answers fit a typical slip.
    cascades: where a weak start on one skill foretells trouble with a later one.
    bypasses: how many right answers were reached without the taught bead moves.
    earlier_trials: where classes ran several trials, those before `trial`, the latest.
    """

    students: int
    attempts: int
    simulated: bool
    curves: CurveComparison
    trial: TrialResult
    agreement: RatingAgreement
    calibration: misfit.Calibration
    error_patterns: misfit.Frequency
    cascades: misfit.Cascades
    bypasses: misfit.Frequency
    earlier_trials: tuple[TrialResult, ...] = ()

    def figures(self) -> dict[str, Any]:
        """Return every result as plain data, as it is written to `study.json`."""
        return {"format_version": FORMAT_VERSION, **asdict(self)}


@checked
def study(
    log: Any,
    ratings: StrPath | pl.DataFrame | list[Path] | None = None,
    *,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[ReadOptions],
) -> Study:
    """Study a log: the shape of learning, any trial's result, and where the model fails.

    log: anything that `read` takes. Each of `EXTRA_COLUMNS` that it has opens a further question.
    ratings: teachers' ratings, as tables with the columns student, kc, rating and estimate.
    seed: for the folds and intervals. progress: called as the curves are fitted.
    reading: the options of `read`.

    Returns the answers, whose `figures()` are plain data.
    """
    attempts = read(log, **(reading | {"extras": [*EXTRAS, *reading.get("extras", ())]}))
    attempts = _with_extra_columns(with_class(attempts))
    sources = ratings if isinstance(ratings, list) else [] if ratings is None else [ratings]
    agreement = measure_agreement(read_ratings(sources), seed)
    practice = practice_histories(attempts)
    answers = misfit.with_predictions(practice, seed)
    source = "tutor" if attempts["predicted"].is_not_null().any() else "bkt"
    # A supported problem takes a child's time like any other, so a trial counts it as practice.
    all_work = attempts.with_columns(pl.col("^role$").replace(SCAFFOLD, PRACTICE))
    *earlier, latest = analyse_trials(all_work)
    return Study(
        students=attempts["student"].n_unique(),
        attempts=attempts.height,
        simulated=is_simulated(attempts["student"]),
        curves=compare_families(practice, seed, progress),
        trial=latest,
        agreement=agreement,
        calibration=misfit.calibrate(answers, source, seed),
        error_patterns=misfit.error_patterns(answers, seed),
        cascades=misfit.Cascades() if practice.ordered_by_kc else misfit.find_cascades(answers),
        bypasses=misfit.bypasses(answers, seed),
        earlier_trials=tuple(earlier),
    )


def practice_histories(attempts: pl.DataFrame) -> Histories:
    """Return students' `Histories` of practice, without test probes and scaffolded steps.

    Workspaces are pooled, so that practice on a KC is counted across them. They stay apart in a log
    that orders its rows only within each KC.
    """
    if "role" in attempts:
        attempts = attempts.filter(pl.col("role") != SCAFFOLD)
    attempts = attempts.filter(~pl.col("probe"))
    if Histories(attempts).ordered_by_kc:
        return Histories(attempts)
    return Histories(attempts.with_columns(workspace=pl.lit(DEFAULT_WORKSPACE)))


def _with_extra_columns(attempts: pl.DataFrame) -> pl.DataFrame:
    """Parse the optional columns that a study reads, and add as nulls any that the log lacks."""
    for name, dtype in {**EXTRA_COLUMNS, "hints": pl.Int32(), "status": pl.String()}.items():
        if name not in attempts:
            attempts = attempts.with_columns(pl.lit(None, dtype).alias(name))
        elif name in EXTRA_COLUMNS:
            attempts = attempts.with_columns(_parse_column(attempts[name], dtype).alias(name))
    return attempts.with_columns(pl.col("probe").fill_null(False))


def _parse_column(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Return one of `EXTRA_COLUMNS` parsed as `dtype`, or raise an `InputError` for a bad cell."""
    numbers = pl.int_range(1, len(column) + 1, eager=True)
    cells = Cells(column, numbers, "the log", column.name, unit="attempt")
    otherwise = "or leave the cell empty. Rename the column if it means something else."
    if dtype == pl.String:
        return cells.names()
    if dtype == pl.Boolean:
        return cells.coded(TRUTH.__getitem__, dtype, f"Write true or false, {otherwise}")
    most, typed = 1 if column.name == "predicted" else 10_000, cells.numbers()
    cells.refuse(~typed.is_between(0, most), f"Write a number from 0 to {most:,}, {otherwise}")
    return typed
