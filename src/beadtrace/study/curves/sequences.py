"""Each student's answers on each KC, as the arrays that the curve families are fitted to."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from beadtrace.models.counts import kc_counts
from beadtrace.models.histories import Bools, Histories, Ints, offsets

OPPORTUNITIES = 100  # Later ones say little about shape, and their products would underflow.
MOST_KCS, MOST_ANSWERS = 150, 300_000


@dataclass(frozen=True)
class PracticeSequences:
    """Answers in flat arrays, grouped into one sequence for each student and KC.

    Sequence s has the answers starts[s]:starts[s + 1]. A cell is one opportunity of one KC, such as
    its third, whoever had it. Students and KCs are numbered from 0.
    """

    correct: Bools  # (answers,)
    cell: Ints  # (answers,)
    starts: Ints  # (sequences + 1,)
    student: Ints  # (sequences,)
    cell_kc: Ints  # (cells,)
    cell_practice: Ints  # (cells,) How many opportunities came before it.

    @property
    def kc(self) -> Ints:
        return self.cell_kc[self.cell[self.starts[:-1]]]

    @property
    def kcs(self) -> int:
        return int(self.cell_kc.max(initial=-1)) + 1

    @property
    def students(self) -> int:
        return int(self.student.max(initial=-1)) + 1


def sequences_of(histories: Histories, seed: int) -> PracticeSequences:
    """Group a log's answers into `PracticeSequences`, one for each student and KC.

    Only the first `OPPORTUNITIES` on a KC count, and a sequence of one answer is left out. A step
    with several KCs counts as an opportunity for each, but its outcome goes only to the hardest. A
    large log is cut to its most practised KCs and a sample of its students.
    """
    columns = {
        "attempt": histories.tag_rows,
        "student": histories.per_tag(histories.students.ids),
        "kc": histories.kcs.ids,
        "practice": kc_counts(histories).attempts,
        "correct": histories.per_tag(histories.correct),
    }
    answers = (
        pl.DataFrame(columns)
        .with_columns(ease=pl.col("correct").mean().over("kc"))
        .sort("attempt", "ease", "kc")
        .filter(pl.col("attempt").is_first_distinct(), pl.col("practice") < OPPORTUNITIES)
        .filter(pl.len().over("student", "kc") > 1)
    )
    answers = of_commonest_kcs(answers, MOST_KCS)
    if answers.height > MOST_ANSWERS:
        draws = np.random.default_rng(seed).random(histories.students.names.height)
        answers = answers.filter(draws[answers["student"]] < MOST_ANSWERS / answers.height)

    numbered = pl.col("student", "kc").rank("dense").cast(pl.Int64) - 1
    answers = answers.with_columns(numbered).sort("kc", "student", "practice")
    runs = answers.group_by("kc", "student", maintain_order=True).len()
    keys = (answers["kc"] * OPPORTUNITIES + answers["practice"]).to_numpy()
    cells, cell = np.unique(keys, return_inverse=True)
    return PracticeSequences(
        answers["correct"].to_numpy(writable=True),
        cell,
        offsets(runs["len"].to_numpy()),
        runs["student"].to_numpy(writable=True),
        *np.divmod(cells, OPPORTUNITIES),
    )


def of_commonest_kcs(table: pl.DataFrame, count: int) -> pl.DataFrame:
    """Keep the rows of the `count` KCs that have the most rows."""
    commonest = table["kc"].value_counts().sort("count", "kc", descending=True)["kc"][:count]
    return table.filter(pl.col("kc").is_in(commonest.implode()))
