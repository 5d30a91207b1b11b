"""The ways in which published benchmarks prepare a log and limit what a model may see."""

from typing import NamedTuple

import numpy as np
import polars as pl

from beadtrace.errors import look_up
from beadtrace.evaluation.own_models import OwnModel
from beadtrace.evaluation.splits import held_out
from beadtrace.logs.schema import ALWAYS, DEFAULT_WORKSPACE
from beadtrace.models.base import Model
from beadtrace.models.coding import ranges
from beadtrace.models.histories import Floats, Histories, Ints, offsets

_WINDOWS_AT_ONCE = 5000


class Protocol(NamedTuple):
    """How a published benchmark filters and splits a log, and limits histories.

    The defaults change nothing.
    """

    name: str = ""
    columns: tuple[str, ...] = ()  # The optional columns that its models may read.
    fewest_answers: int = 1  # Students with fewer are left out.
    folds: int | None = None  # Its usual split; None holds out a fifth of the students.
    validation_share: float = 0.0  # Of the training students, who are then not trained on.
    window: int | None = None  # Histories are cut into pieces of this many answers.
    slides: bool = False  # Whether each test answer has a window of its own, which it ends.
    scores_first: bool = True  # Whether each student's first answer is scored.

    def prepared(self, attempts: pl.DataFrame, extras: list[str]) -> pl.DataFrame:
        """Filter a log as the published benchmark does, and put all its rows in one workspace.

        It keeps wholly right or wrong answers that have a KC, from students with enough of them.
        Columns that the benchmark's models may not read are dropped, except for `extras`.
        The default protocol, which has no name, returns the table unchanged.
        """
        if not self.name:
            return attempts
        is_whole = pl.col("score").is_in([0.0, 1.0]) if "score" in attempts else True
        kept = attempts.filter(
            pl.col("correct").is_not_null(), pl.col("kcs").list.len() > 0, is_whole
        )
        wanted = {*ALWAYS, "problem", "step", "ordered_by_kc", *self.columns, *extras}
        return (
            kept.filter(pl.len().over("student") >= self.fewest_answers)
            .select(name for name in attempts.columns if name in wanted)
            .with_columns(workspace=pl.lit(DEFAULT_WORKSPACE))
        )

    def for_training(self, histories: Histories, seed: int | None) -> Histories:
        """Return the training histories, cut into the benchmark's windows if it has any.

        Each window becomes a student of its own. Given a seed, this first leaves out the
        benchmark's share of validation students.
        """
        if self.validation_share and seed is not None:
            students = histories.students.names.height
            histories = histories.of_students(~held_out(students, self.validation_share, seed))
        if not self.window:
            return histories
        firsts = np.unique(self._replace(slides=False)._window_starts(histories))
        return _as_students(histories, firsts, np.diff(firsts, append=len(histories)))

    def p_correct(self, model: Model | OwnModel, histories: Histories) -> Floats:
        """Return a model's chance of a right answer for each attempt, as the benchmark does.

        If the benchmark has a window, the model sees only the earlier attempts in that window.
        """
        if not self.window:
            return model.p_correct(histories)
        firsts, counts = np.unique(self._window_starts(histories), return_counts=True)
        lengths, found = counts.cumsum() - firsts, []
        for at in range(0, len(firsts), _WINDOWS_AT_ONCE):
            some = slice(at, at + _WINDOWS_AT_ONCE)
            first, length, count = firsts[some], lengths[some], counts[some]
            chances = model.p_correct(_as_students(histories, first, length))
            found.append(chances[ranges(offsets(length)[1:] - count, count)])
        return np.concatenate(found)

    def _window_starts(self, histories: Histories) -> Ints:
        """Return where the window that holds each attempt begins."""
        starts, attempts = histories.sequence_starts, np.arange(len(histories))
        place, size = ranges(0, np.diff(starts)), self.window or len(histories)
        return np.asarray(attempts - (np.minimum(place, size - 1) if self.slides else place % size))


PROTOCOLS = (
    # Gervet, Koedinger, Schneider and Mitchell (2020).
    Protocol("gervet", ("time",), fewest_answers=10),
    # Ghosh, Heffernan and Lan (2020).
    Protocol("akt", folds=5, validation_share=0.25, window=200),
    # Liu et al. (2022).
    Protocol("pykt", (), 3, validation_share=0.2, window=200, slides=True, scores_first=False),
)


def protocol_named(name: str | None) -> Protocol:
    """Return the `Protocol` "gervet", "akt" or "pykt" or, for None, one that changes nothing."""
    known = {protocol.name: protocol for protocol in PROTOCOLS}
    return Protocol() if name is None else look_up("protocol", name, known)


def _as_students(histories: Histories, firsts: Ints, lengths: Ints) -> Histories:
    """Cut stretches out of histories, and return one `Histories` in which each is its own student.

    `firsts` and `lengths` give each stretch's first attempt and its size.
    """
    names = pl.int_range(len(firsts), eager=True).cast(pl.String).str.zfill(10)
    attempts = histories.attempts[histories.rows_of(ranges(firsts, lengths))]
    owners = names.gather(np.arange(len(firsts)).repeat(lengths))
    return Histories(attempts.with_columns(student=owners, order=pl.int_range(pl.len())))
