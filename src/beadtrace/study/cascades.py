"""Failures that spread from a basic skill to a later one, beyond what the model predicts."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from beadtrace.evaluation.difference import difference
from beadtrace.evaluation.intervals import FEWEST_STUDENTS
from beadtrace.models.histories import Floats

WINDOW = 8  # Opportunities: those that show a weak start, and those of the later skill after it.
MOST_KCS, MOST_LISTED = 40, 8
SHORTFALL_THAT_MATTERS = 0.1


@dataclass(frozen=True)
class Cascade:
    basic: str
    later: str
    weak_students: int
    other_students: int
    shortfall: float  # In accuracy on the later skill, of the weak against the others.
    low: float
    high: float


@dataclass(frozen=True)
class Cascades:
    pairs_judged: int = 0
    found: list[Cascade] = field(default_factory=list)  # The largest shortfall first.


def find_cascades(answers: pl.DataFrame) -> Cascades:
    """Compare those who began a skill weakly with the rest, on each skill that they began later.

    answers: in order, with `student` numbered. What is compared is accuracy beyond the model's
    prediction, less what the student's other answers foretell, since some are weak all round.
    """
    answers = answers.drop_nulls("predicted").with_row_index("position")
    answers = answers.with_columns(surprise=pl.col("correct") - pl.col("predicted"))
    starts = _starts(answers)
    names = starts["kc"].unique().sort().to_list()
    totals = answers.group_by("student").agg(total=pl.sum("surprise"), count=pl.len())
    starts = starts.join(totals, on="student").sort("student")
    _, student = np.unique(starts["student"], return_inverse=True)
    kc = np.searchsorted(names, starts["kc"].to_numpy())

    def by_kc(column: str) -> Floats:
        """(KCs, students), NaN where a student has no full window."""
        table = np.full((len(names), student.max(initial=-1) + 1), np.nan)
        table[kc, student] = starts[column]
        return table

    first, last, right, surprise, total, count = map(
        by_kc, ("first", "last", "right", "surprise", "total", "count")
    )
    judged = []
    for basic, later in np.ndindex(len(names), len(names)):
        in_turn = (last[basic] < first[later]) & (count[basic] > 3 * WINDOW)
        if in_turn.sum() < 2 * FEWEST_STUDENTS:
            continue
        early, outcome = right[basic, in_turn], surprise[later, in_turn] / WINDOW
        weak = early < np.median(early)
        if min(weak.sum(), (~weak).sum()) < FEWEST_STUDENTS:
            continue
        elsewhere = (total[basic] - surprise[basic] - surprise[later]) / (count[basic] - 2 * WINDOW)
        design = np.column_stack([elsewhere[in_turn], weak, ~weak])
        outcome -= np.linalg.lstsq(design, outcome)[0][0] * elsewhere[in_turn]
        judged.append((basic, later, weak, difference(outcome, ~weak)))

    found = [
        Cascade(names[basic], names[later], int(weak.sum()), int((~weak).sum()), *gap[2:5])
        for basic, later, weak, gap in judged
        if gap.difference >= SHORTFALL_THAT_MATTERS and gap.p_value * len(judged) < 0.05
    ]
    return Cascades(len(judged), sorted(found, key=lambda one: -one.shortfall)[:MOST_LISTED])


def _starts(answers: pl.DataFrame) -> pl.DataFrame:
    """Each student's first `WINDOW` answers on each of the most widely practised KCs."""
    position = pl.col("position")
    starts = (
        answers.select("student", position, "correct", "surprise", kc="kcs")
        .explode("kc")
        .drop_nulls("kc")
        .filter(pl.int_range(pl.len()).over("student", "kc") < WINDOW)
        .group_by("student", "kc")
        .agg(
            pl.len(),
            pl.sum("surprise"),
            right=pl.sum("correct"),
            first=position.min(),
            last=position.max(),
        )
        .filter(len=WINDOW)
    )
    widest = starts["kc"].value_counts().sort("count", "kc", descending=True)["kc"][:MOST_KCS]
    return starts.filter(pl.col("kc").is_in(widest.implode()))
