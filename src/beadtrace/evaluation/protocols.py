"""Which attempts a model is trained on, and which it is scored on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from beadtrace.errors import InputError, Option
from beadtrace.evaluation.splits import fold_numbers, held_out
from beadtrace.models.attempt import as_microseconds
from beadtrace.models.histories import Bools, Coded, Histories, Ints, encode

MOST_FOLDS = 1000
_NEVER_TESTED = -1


class Round(NamedTuple):
    """One fit, and the attempts that it is scored on."""

    train: Histories
    test: Histories  # Whole histories, since each prediction draws on all that came before.
    scored: Bools | slice  # Within `test`.
    places: Bools | slice  # Of those within the protocol's `tested`.


@dataclass(frozen=True)
class Protocol:
    description: str
    tested: Histories
    input_rows: Ints  # Each tested attempt's row in the log that it came from.
    rounds: Iterable[Round]
    folds: Coded | None = None  # Each tested attempt's, where there are several.
    warnings: list[str] = field(default_factory=list)

    @property
    def round_count(self) -> int:
        return self.folds.names.height if self.folds else 1


def other_log(train: Histories, test: Histories) -> Protocol:
    if not len(test):
        raise InputError("The test log has no attempts. Check its filters.")
    warnings = []
    if shared := train.students.names.join(test.students.names, on="student").height:
        warnings.append(
            f"{shared:,} of the test log's student ids are in both logs. If they are the same "
            "people, the scores may be better than new students would give."
        )
    rounds = [Round(train, test, slice(None), slice(None))]
    return Protocol("the given test log", test, test.rows, rounds, None, warnings)


def whole_log(histories: Histories) -> Protocol:
    """For models that are not fitted again."""
    if not len(histories):
        raise InputError("The log has no attempts to score. Check its filters.")
    rounds = [Round(histories, histories, slice(None), slice(None))]
    return Protocol("the whole log, with no refitting", histories, histories.rows, rounds)


def share_of_students(histories: Histories, share: float, seed: int) -> Protocol:
    held = held_out(histories.students.names.height, share, seed)
    description = f"{held.sum():,} of {len(held):,} students held out, seed {seed}"
    return _once(description, histories, held[histories.students.ids])


def folds_of_students(histories: Histories, count: int, seed: int) -> Protocol:
    ids, names = histories.students
    folds = Coded(
        fold_numbers(names.height, count, seed)[ids], pl.DataFrame({"fold": range(count)})
    )
    return _in_folds(f"{count} folds of students, seed {seed}", histories, folds, [])


def folds_from_column(histories: Histories, column: str) -> Protocol:
    """Attempts with a blank fold are always trained on."""
    if column not in histories.columns:
        raise InputError(
            Option("folds"),
            f" is a number or a column's name, and the log has no column {column!r}.",
        )
    labels = histories.column(column).alias("fold")
    count = labels.drop_nulls().n_unique()
    if not 1 + (not labels.has_nulls()) <= count <= MOST_FOLDS:
        raise InputError(
            f"The column {column!r} has {count:,} different values. Folds need from 2 to "
            f"{MOST_FOLDS:,}, or one beside blanks, which are always trained on."
        )
    ids, names = encode(labels.to_frame())
    ids = ids - int(labels.has_nulls())  # Null sorts first.
    pairs = pl.DataFrame({"student": histories.students.ids, "fold": ids}).unique()
    warnings = []
    if divided := pairs.filter(pl.col("student").is_duplicated())["student"].n_unique():
        warnings.append(
            f"{divided:,} students have attempts in more than one fold, so models are trained on "
            "other answers, perhaps later ones, of the students whom they are scored on."
        )
    description = f"{count} folds from the column {column!r}"
    return _in_folds(description, histories, Coded(ids, names.drop_nulls()), warnings)


def from_time(histories: Histories, start: date | str) -> Protocol:
    times, cut = _times(histories), as_microseconds(start, Option("test_from"))
    return _by_time(histories, times, cut or 0)


def latest_share(histories: Histories, share: float) -> Protocol:
    if not 0 < share < 1:
        raise InputError(Option("test_latest"), f" must lie between 0 and 1, not {share}.")
    times = _times(histories)
    cut = times.quantile(1 - share, "higher")
    return _by_time(histories, times, int(cut or 0))


def _times(histories: Histories) -> pl.Series:
    if "time" not in histories.columns or histories.column("time").is_null().all():
        raise InputError(
            "A split by time needs the time of each attempt. Name its column with ",
            Option("columns", {"time": "NAME"}, "--column"),
            ".",
        )
    return histories.latest_times


def _by_time(histories: Histories, times: pl.Series, cut: int) -> Protocol:
    later = (times >= cut).fill_null(False).to_numpy()
    first, start, last = pl.Series([times.min(), cut, times.max()]).cast(pl.Datetime("us"))
    if later.all() or not later.any():
        raise InputError(
            f"A split at {start} leaves nothing to {'train on' if later.all() else 'score'}: "
            f"the log runs from {first} to {last}."
        )
    return _once(f"those from {start} on; trained on those before", histories, later)


def _once(description: str, histories: Histories, held: Bools) -> Protocol:
    rounds = _rounds(histories, np.where(held, 0, _NEVER_TESTED), 1)
    return Protocol(description, histories.of_attempts(held), histories.rows[held], rounds)


def _in_folds(
    description: str, histories: Histories, folds: Coded, warnings: list[str]
) -> Protocol:
    held, rounds = folds.ids != _NEVER_TESTED, _rounds(histories, folds.ids, folds.names.height)
    tested, own = histories.of_attempts(held), Coded(folds.ids[held], folds.names)
    return Protocol(description, tested, histories.rows[held], rounds, own, warnings)


def _rounds(histories: Histories, folds: Ints, count: int) -> Iterator[Round]:
    ids, names = histories.students
    for fold in range(count):
        own = folds == fold
        involved = np.bincount(ids[own], minlength=names.height) > 0
        train, test = histories.of_attempts(~own), histories.of_students(involved)
        yield Round(train, test, own[involved[ids]], own[folds != _NEVER_TESTED])
