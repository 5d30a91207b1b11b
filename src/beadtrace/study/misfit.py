"""Where the model fails: wrong predictions, errors with a pattern, and technique it cannot see."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtr

from beadtrace.evaluation.calibration import calibration_table
from beadtrace.evaluation.intervals import FEWEST_STUDENTS, mean_interval, share_interval
from beadtrace.evaluation.splits import fold_numbers
from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Histories

Row = dict[str, Any]

FOLDS, MOST_LISTED = 3, 8
BIAS_THAT_MATTERS = 0.05
FEWEST_ANSWERS = 30


@dataclass(frozen=True)
class Calibration:
    source: str  # "tutor" for the log's own predictions, else "bkt".
    answers: int = 0
    students: int = 0
    bias: Row | None = None  # Observed minus predicted accuracy; None with too little data.
    bands: list[Row] = field(default_factory=list)  # By predicted accuracy.
    misjudged: list[Row] = field(default_factory=list)  # KCs, the largest bias first.
    kcs_judged: int = 0
    kcs_misjudged: int = 0


@dataclass(frozen=True)
class Habit:
    """How often something was seen among the answers that could show it."""

    answers: int = 0
    students: int = 0
    overall: Row | None = None  # None with too little data.
    kinds: list[Row] = field(default_factory=list)  # The commonest first.


def answers_of(histories: Histories, seed: int) -> pl.DataFrame:
    """The attempts in order, with students numbered and `predicted` wherever it can be judged."""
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
    answers = answers.drop_nulls("predicted").select(
        "student", "kcs", "correct", "predicted", surprise=pl.col("correct") - pl.col("predicted")
    )
    size = answers.height, answers["student"].n_unique()
    if not _is_enough(answers):
        return Calibration(source, *size)
    correct, predicted, student = (
        answers[c].to_numpy() for c in ("correct", "predicted", "student")
    )
    table = calibration_table(correct, predicted, student, seed)
    bands = (
        table.filter(pl.col("attempts") >= FEWEST_ANSWERS, pl.col("students") >= FEWEST_STUDENTS)
        .select(
            "predicted",
            answers="attempts",
            share="observed",
            low="observed_low",
            high="observed_high",
        )
        .to_dicts()
    )
    tagged = _by_kc(answers)
    judged = _kc_biases(tagged)
    # Bonferroni's rule keeps the chance of naming any well-predicted KC at 5%.
    clear = 2 * stdtr(judged["students"] - 1, -judged["t"].abs()) * judged.height < 0.05
    worst = judged.filter(pl.Series(clear), pl.col("bias").abs() >= BIAS_THAT_MATTERS)
    misjudged = [
        {"kc": kc} | _bias(tagged.filter(kc=kc), seed)
        for kc in worst.sort(-pl.col("bias").abs(), "kc")["kc"][:MOST_LISTED]
    ]
    return Calibration(
        source, *size, _bias(answers, seed), bands, misjudged, judged.height, worst.height
    )


def error_patterns(answers: pl.DataFrame, seed: int) -> Habit:
    """The share of wrong answers that bear each signature, and the KC it comes with most."""
    if answers["signature"].is_null().all():
        return Habit()
    wrong = answers.filter(~pl.col("correct"))
    size = wrong.height, wrong["student"].n_unique()
    if not _is_enough(wrong):
        return Habit(*size)
    kinds, tagged = [], _by_kc(wrong)
    seen = wrong["signature"].drop_nulls().value_counts()
    for name in seen.sort(-pl.col("count").cast(pl.Int64), "signature")["signature"][:MOST_LISTED]:
        bears = pl.col("signature").eq_missing(name)
        # By excess over chance, or the KC that is in every problem would always be named.
        excess = (
            tagged.with_columns(excess=bears - bears.mean()).group_by("kc").agg(pl.sum("excess"))
        )
        kinds.append(
            {"name": name, "kc": excess.sort(-pl.col("excess"), "kc")["kc"].first()}
            | _share(wrong["signature"].eq_missing(name), wrong["student"], seed)
        )
    return Habit(*size, _share(wrong["signature"].is_not_null(), wrong["student"], seed), kinds)


def bypasses(answers: pl.DataFrame, seed: int) -> Habit:
    """The share of right answers, among those whose moves were seen, made without the technique."""
    watched = answers.filter("correct").drop_nulls("bypassed")
    size = watched.height, watched["student"].n_unique()
    if not _is_enough(watched):
        return Habit(*size)
    kinds = [
        {"name": kc} | _share(rows["bypassed"], rows["student"], seed)
        for (kc,), rows in sorted(_by_kc(watched).partition_by("kc", as_dict=True).items())
        if _is_enough(rows) and rows["bypassed"].any()
    ]
    kinds.sort(key=lambda kind: -kind["share"])
    return Habit(*size, _share(watched["bypassed"], watched["student"], seed), kinds[:MOST_LISTED])


def _is_enough(answers: pl.DataFrame) -> bool:
    return answers.height >= FEWEST_ANSWERS and answers["student"].n_unique() >= FEWEST_STUDENTS


def _by_kc(answers: pl.DataFrame) -> pl.DataFrame:
    return answers.rename({"kcs": "kc"}).explode("kc").drop_nulls("kc")


def _bias(answers: pl.DataFrame, seed: int) -> Row:
    bias = mean_interval(answers["surprise"].to_numpy(), answers["student"].to_numpy(), seed)
    return {
        "answers": answers.height,
        "predicted": answers["predicted"].mean(),
        "observed": answers["correct"].mean(),
        "bias": bias.value,
        "low": bias.low,
        "high": bias.high,
    }


def _kc_biases(tagged: pl.DataFrame) -> pl.DataFrame:
    """Each KC's mean surprise, and its t statistic with students as the units."""
    rows = []
    for (kc,), own in (
        tagged.select("kc", "student", "surprise").partition_by("kc", as_dict=True).items()
    ):
        if (students := own["student"].n_unique()) >= FEWEST_STUDENTS:
            bias = mean_interval(own["surprise"].to_numpy(), own["student"].to_numpy(), seed=None)
            rows.append((kc, students, bias.value, bias.se * np.sqrt(students / (students - 1))))
    schema = {"kc": str, "students": int, "bias": float, "se": float}
    return pl.DataFrame(rows, schema, orient="row").with_columns(t=pl.col("bias") / pl.col("se"))


def _share(flags: pl.Series, students: pl.Series, seed: int) -> Row:
    found = share_interval(flags.to_numpy(), students.to_numpy(), seed)
    return {"share": found.value, "low": found.low, "high": found.high}
