"""Measure where the model fails: bias, systematic errors, skipped technique and cascades."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy.special import stdtrit

from beadtrace.auditing.tables import Row
from beadtrace.evaluation.calibration import calibration_table
from beadtrace.evaluation.difference import difference
from beadtrace.evaluation.intervals import (
    FEWEST_STUDENTS,
    SIGNIFICANCE,
    mean_interval,
    share_interval,
)
from beadtrace.evaluation.splits import fold_numbers
from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Floats, Histories
from beadtrace.study.curves.sequences import of_commonest_kcs

FOLDS, MOST_LISTED = 3, 8
BIAS_THAT_MATTERS = 0.05
FEWEST_ANSWERS = 30

WINDOW = 8  # A student's start on a skill is this many of their first answers on it.
MOST_KCS = 40  # That are searched for cascades.
SHORTFALL_THAT_MATTERS = 0.1


@dataclass(frozen=True)
class Calibration:
    """How the students' accuracy compares with the model's predictions."""

    source: str  # "tutor" for the log's own predictions, else "bkt".
    answers: int = 0
    students: int = 0
    bias: Row | None = None  # Observed minus predicted accuracy; None with too little data.
    bands: list[Row] = field(default_factory=list)  # By predicted accuracy.
    misjudged: list[Row] = field(default_factory=list)  # KCs, the largest bias first.
    kcs_judged: int = 0
    kcs_misjudged: int = 0


@dataclass(frozen=True)
class Frequency:
    """How often answers have some trait, such as fitting a known error pattern.

    answers, students: the size of the sample in which the trait could be seen.
    overall: its `share` of those answers, with `low` and `high`; None with too little data.
    kinds: the same figures for each named pattern or KC, the commonest first.
    """

    answers: int = 0
    students: int = 0
    overall: Row | None = None
    kinds: list[Row] = field(default_factory=list)


def with_predictions(histories: Histories, seed: int) -> pl.DataFrame:
    """Return a table of the attempts in order, with students numbered and `predicted` chances.

    The log's own predictions are used if it has any, but are made null where the student had help.
    Otherwise BKT is cross-fitted over folds of students; with too few students, all are null.
    """
    answers = histories.attempts[histories.rows].with_columns(student=histories.students.ids)
    if answers["predicted"].is_not_null().any():
        # A helped answer is logged as wrong, but was predicted as though it might be right.
        unhelped = pl.col("hints").fill_null(0) == 0
        return answers.with_columns(predicted=pl.when(unhelped).then("predicted"))
    students = answers["student"].n_unique()
    if students < FEWEST_STUDENTS:
        return answers
    folds, predicted = fold_numbers(students, FOLDS, seed), np.empty(len(histories))
    for fold in range(FOLDS):
        model = BKT(seed=seed).fit(histories.of_students(folds != fold))
        tested = folds == fold
        predicted[tested[histories.students.ids]] = model.p_correct(histories.of_students(tested))
    return answers.with_columns(predicted=predicted)


def calibrate(answers: pl.DataFrame, source: str, seed: int) -> Calibration:
    """Compare observed with predicted accuracy: overall, by band of prediction, and by KC.

    answers: the table from `with_predictions`. source: whose predictions it holds.

    Returns a `Calibration`, which with too little data has only the source and the sample's size.
    """
    answers = _with_residuals(answers)
    size = answers.height, answers["student"].n_unique()
    if not _has_enough_data(answers):
        return Calibration(source, *size)
    correct, predicted, student = map(np.asarray, answers["correct", "predicted", "student"])
    table = calibration_table(correct, predicted, student, seed)
    enough = pl.col("attempts") >= FEWEST_ANSWERS, pl.col("students") >= FEWEST_STUDENTS
    shares = {"share": "observed", "low": "observed_low", "high": "observed_high"}
    bands = table.filter(enough).select("predicted", answers="attempts", **shares).to_dicts()
    by_kc = _one_row_per_kc(answers).group_by("kc")
    judged = {kc: own for (kc,), own in by_kc if own["student"].n_unique() >= FEWEST_STUDENTS}
    # Bonferroni's rule keeps the chance of naming any well-predicted KC at 5%.
    sizes = {kc: _clear_bias(own, SIGNIFICANCE / len(judged)) for kc, own in judged.items()}
    worst = sorted((-size, kc) for kc, size in sizes.items() if size >= BIAS_THAT_MATTERS)
    misjudged = [{"kc": kc} | _bias(judged[kc], seed) for _, kc in worst[:MOST_LISTED]]
    bias = _bias(answers, seed)
    return Calibration(source, *size, bias, bands, misjudged, len(judged), len(worst))


def error_patterns(answers: pl.DataFrame, seed: int) -> Frequency:
    """Measure what share of wrong answers fit a known kind of slip, as the `signature` column says.

    Returns a `Frequency` with the share overall and for each common slip, with the KC that is most
    linked to it. It has no shares if the log has no signatures or too few wrong answers.
    """
    if answers["signature"].is_null().all():
        return Frequency()
    wrong = answers.filter(~pl.col("correct"))
    size = wrong.height, wrong["student"].n_unique()
    if not _has_enough_data(wrong):
        return Frequency(*size)
    kinds, tagged = [], _one_row_per_kc(wrong)
    seen = wrong["signature"].drop_nulls().value_counts()
    for name in seen.sort(-pl.col("count").cast(pl.Int64), "signature")["signature"][:MOST_LISTED]:
        matches = pl.col("signature").eq_missing(name)
        # KCs are ranked by their excess over chance. A count would name one that is always there.
        by_kc = tagged.with_columns(excess=matches - matches.mean()).group_by("kc")
        linked = by_kc.agg(pl.sum("excess")).sort(-pl.col("excess"), "kc")["kc"].first()
        kinds.append({"name": name, "kc": linked} | _share(wrong, matches, seed))
    return Frequency(*size, _share(wrong, pl.col("signature").is_not_null(), seed), kinds)


def bypasses(answers: pl.DataFrame, seed: int) -> Frequency:
    """Measure what share of right answers were reached without the taught bead moves.

    Returns a `Frequency` with the share overall and for the KCs where it is highest, among the
    answers whose moves were recorded. It has no shares if those are too few.
    """
    watched = answers.filter("correct").drop_nulls("bypassed")
    size = watched.height, watched["student"].n_unique()
    if not _has_enough_data(watched):
        return Frequency(*size)
    kinds = [
        {"name": kc} | _share(rows, pl.col("bypassed"), seed)
        for (kc,), rows in _one_row_per_kc(watched).group_by("kc")
        if _has_enough_data(rows) and rows["bypassed"].any()
    ]
    kinds.sort(key=lambda kind: (-kind["share"], kind["name"]))
    return Frequency(*size, _share(watched, pl.col("bypassed"), seed), kinds[:MOST_LISTED])


def _has_enough_data(answers: pl.DataFrame) -> bool:
    return answers.height >= FEWEST_ANSWERS and answers["student"].n_unique() >= FEWEST_STUDENTS


def _with_residuals(answers: pl.DataFrame) -> pl.DataFrame:
    """Keep the answers that have a prediction, and add the outcome minus it as `residual`."""
    predicted = answers.select("student", "kcs", "correct", "predicted").drop_nulls("predicted")
    return predicted.with_columns(residual=pl.col("correct") - pl.col("predicted"))


def _one_row_per_kc(answers: pl.DataFrame) -> pl.DataFrame:
    """Repeat each answer once for each of its KCs, which goes in the column `kc`."""
    return answers.rename({"kcs": "kc"}).explode("kc").drop_nulls("kc")


def _bias(answers: pl.DataFrame, seed: int) -> Row:
    """Give a dict of the `bias` (observed minus predicted accuracy) and its interval over students.

    It also has both accuracies and the number of answers.
    """
    bias = mean_interval(answers["residual"].to_numpy(), answers["student"].to_numpy(), seed)
    return {
        "answers": answers.height,
        "predicted": answers["predicted"].mean(),
        "observed": answers["correct"].mean(),
        "bias": bias.value,
        "low": bias.low,
        "high": bias.high,
    }


def _clear_bias(answers: pl.DataFrame, level: float) -> float:
    """Give the absolute mean residual, or 0 if a t test over students at `level` finds no bias."""
    students = answers["student"].n_unique()
    bias = mean_interval(answers["residual"].to_numpy(), answers["student"].to_numpy(), seed=None)
    margin = stdtrit(students - 1, 1 - level / 2) * bias.se * np.sqrt(students / (students - 1))
    return abs(bias.value) if abs(bias.value) > margin else 0.0


def _share(answers: pl.DataFrame, trait: pl.Expr, seed: int) -> Row:
    """Give a dict of the `share` of answers with a trait, and its interval (`low`, `high`).

    The interval is taken over students.
    """
    flags, students = map(np.asarray, answers.select(trait, "student"))
    found = share_interval(flags, students, seed)
    return {"share": found.value, "low": found.low, "high": found.high}


@dataclass(frozen=True)
class Cascade:
    """Students who started weakly on the skill `basic` then did worse than others on `later`.

    shortfall: how much lower their accuracy on `later` was, beyond what the model predicted.
    low, high: the ends of the shortfall's 95% interval.
    """

    basic: str
    later: str
    weak_students: int
    other_students: int
    shortfall: float
    low: float
    high: float


@dataclass(frozen=True)
class Cascades:
    """The pairs of skills where a weak start on one clearly foretold trouble with the other.

    `pairs_judged` is the number of pairs that had enough students to test.
    """

    pairs_judged: int = 0
    found: list[Cascade] = field(default_factory=list)  # The largest shortfall first.


def find_cascades(answers: pl.DataFrame) -> Cascades:
    """Find pairs of skills where a weak start on the first foretells trouble with a later one.

    answers: the table from `misfit.with_predictions`.

    Students who started below the median are compared with the rest on their residuals, the outcome
    minus the prediction. Some students are weak at everything, so each one's mean residual on all
    other answers is regressed out first. Bonferroni's rule allows for the number of pairs.

    Returns `Cascades`: the number of pairs tested, and the clear ones with the largest shortfalls.
    """
    answers = _with_residuals(answers).with_row_index("position")
    starts = _first_answers(answers)
    names = starts["kc"].unique().sort().to_list()
    totals = answers.group_by("student").agg(total=pl.sum("residual"), count=pl.len())
    starts = starts.join(totals, on="student").sort("student")
    _, student = np.unique(starts["student"], return_inverse=True)
    kc = np.searchsorted(names, starts["kc"].to_numpy())

    def by_kc(column: str) -> Floats:
        """Spread a column to (KCs, students), with NaN where a student has too few answers."""
        table = np.full((len(names), student.max(initial=-1) + 1), np.nan)
        table[kc, student] = starts[column]
        return table

    first, last, total, count = map(by_kc, ("first", "last", "total", "count"))
    right, residual = by_kc("right"), by_kc("residual")
    judged = []
    for basic, later in np.ndindex(len(names), len(names)):
        in_turn = (last[basic] < first[later]) & (count[basic] > 3 * WINDOW)
        if in_turn.sum() < 2 * FEWEST_STUDENTS:
            continue
        early, outcome = right[basic, in_turn], residual[later, in_turn] / WINDOW
        weak = early < np.median(early)
        if min(weak.sum(), (~weak).sum()) < FEWEST_STUDENTS:
            continue
        elsewhere = (total[basic] - residual[basic] - residual[later]) / (count[basic] - 2 * WINDOW)
        design = np.column_stack([elsewhere[in_turn], weak, ~weak])
        outcome -= np.linalg.lstsq(design, outcome)[0][0] * elsewhere[in_turn]
        judged.append((basic, later, weak, difference(outcome, ~weak)))

    found = [
        Cascade(names[basic], names[later], int(weak.sum()), int((~weak).sum()), *gap[2:5])
        for basic, later, weak, gap in judged
        if gap.difference >= SHORTFALL_THAT_MATTERS and gap.p_value * len(judged) < SIGNIFICANCE
    ]
    return Cascades(len(judged), sorted(found, key=lambda one: -one.shortfall)[:MOST_LISTED])


def _first_answers(answers: pl.DataFrame) -> pl.DataFrame:
    """Total each student's first `WINDOW` answers on each of the most widely practised KCs.

    Returns a row for each student and KC, with the number `right`, the summed `residual`, and the
    positions of the `first` and `last` of those answers. A student with fewer answers on a KC has
    no row.
    """
    starts = (
        _one_row_per_kc(answers)
        .filter(pl.int_range(pl.len()).over("student", "kc") < WINDOW)
        .with_columns(right="correct", first="position", last="position")
        .group_by("student", "kc")
        .agg(pl.len(), pl.sum("residual", "right"), pl.min("first"), pl.max("last"))
        .filter(len=WINDOW)
    )
    return of_commonest_kcs(starts, MOST_KCS)
