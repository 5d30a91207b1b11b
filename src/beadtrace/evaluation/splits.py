"""Which attempts a model is trained on, and which it is tested on.

Students are numbered by sorted id, so the order of a file plays no part in a split.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from beadtrace.errors import InputError, Option
from beadtrace.logs.options import column_option
from beadtrace.logs.schema import SURVEY
from beadtrace.models.attempt import as_microseconds
from beadtrace.models.coding import ranges
from beadtrace.models.histories import Bools, Coded, Histories, Ints, encode
from beadtrace.models.leaks import Fingerprints, Leak, copied_answers, copied_students, set_aside
from beadtrace.models.reading import Reader

MOST_FOLDS = 1000
_FEWEST_SAMPLED, _ENOUGH_STUDENTS = 30, 200
_ONE_FOLD = pl.DataFrame({"fold": [0]})


class Split(NamedTuple):
    """A division of a log's attempts into folds, each of which is the test set in turn."""

    description: str
    histories: Histories
    folds: Coded  # Each attempt's fold, or -1 for one that is never tested.
    training: Histories | None = None  # Another log. By default, the attempts outside the fold.
    shares_students: bool = False  # Whether students are meant to be on both sides.

    def rounds(self) -> Iterator[tuple[Histories, Bools]]:
        """For each fold, yield the histories to train on, and a mask of the attempts to test on."""
        for fold in range(self.folds.names.height):
            tested = self.folds.ids == fold
            yield self.training or self.histories.of_attempts(~tested), tested

    def leaks(self) -> dict[Leak, Bools]:
        """Return a dict from each `Leak`, a way that test data repeat other data, to a mask.

        The ways are a copied answer, a copy of a training student, and a student on both sides.
        """
        found = {leak: np.zeros(len(self.histories), np.bool_) for leak in Leak}
        found[Leak.COPIED_ANSWER] = copied_answers(self.histories)
        for train, tested in self.rounds():
            test = self.histories.of_attempts(tested)
            found[Leak.COPIED_STUDENT][tested] = copied_students(test, Fingerprints.of(train))
            shared = test.students.names["student"].is_in(train.students.names["student"].implode())
            if not self.shares_students:
                found[Leak.BOTH_SIDES][tested] = shared.to_numpy()[test.students.ids]
        return found


@dataclass
class StudentFolds:
    """A scikit-learn splitter that keeps each student's answers together, and needs no `groups`.

    n_splits: the number of folds.
    seed: chooses each student's fold, as in `evaluate`.
    keep_leaks: whether to test copied students and answers too. By default they are left out of the
        test rows, as lessons and surveys always are.
    """

    n_splits: int = 5
    seed: int = 0
    keep_leaks: bool = False

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(
        self, X: pl.DataFrame, y: ArrayLike | None = None, groups: Any = None
    ) -> Iterator[tuple[Ints, Ints]]:
        """For each fold, yield the numbers of X's training rows and of its test rows."""
        histories = Histories(Reader().labelled(X, y))
        folds, fair = folds_of_students(histories, self.n_splits, self.seed), histories.answered
        if "role" in histories.columns:
            fair = fair & (histories.column("role") != SURVEY).to_numpy()
        if not self.keep_leaks:
            fair = set_aside(folds.leaks(), fair, histories, warn="and are not tested")[0]
        for fold in range(self.n_splits):
            tested = folds.folds.ids == fold
            yield np.sort(histories.rows[~tested]), np.sort(histories.rows[tested & fair])


def other_log(train: Histories | None, test: Histories) -> Split:
    """Return a `Split` that tests on the whole of `test`, with `train`, if given, to train on."""
    description = "the whole log, with no refitting" if train is None else "the given test log"
    return Split(description, test, Coded(np.zeros(len(test), np.int8), _ONE_FOLD), train)


def share_of_students(histories: Histories, share: float, seed: int) -> Split:
    """Return a split that holds out a random share of the students."""
    held = held_out(histories.students.names.height, share, seed)
    description = f"{held.sum():,} of {len(held):,} students held out, seed {seed}"
    return Split(description, histories, Coded(held[histories.students.ids] - 1, _ONE_FOLD))


def folds_of_students(histories: Histories, count: int, seed: int) -> Split:
    """Return a cross-validation split, which deals the students into random folds."""
    ids, names = histories.students
    folds = fold_numbers(names.height, count, seed)[ids], pl.DataFrame({"fold": range(count)})
    return Split(f"{count} folds of students, seed {seed}", histories, Coded(*folds))


def folds_from_column(histories: Histories, column: str) -> Split:
    """Return a split whose folds are a column's values. Blank rows are always trained on."""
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
    folds = Coded(ids - int(labels.has_nulls()), names.drop_nulls())  # Null sorts first.
    students, description = histories.students.ids, f"{count} folds from the column {column!r}"
    # Folds of items or of terms divide most students on purpose. A few divided students are a leak.
    changes = (np.diff(students) == 0) & (np.diff(ids) != 0)
    if divides := 2 * len(np.unique(students[1:][changes])) > histories.students.names.height:
        description += ", with most students on both sides"
    return Split(description, histories, folds, shares_students=divides)


def by_time(histories: Histories, start: date | str | None, share: float | None) -> Split:
    """Return a split that tests on the attempts from a time on, or on the latest share of them."""
    if "time" not in histories.columns or histories.column("time").is_null().all():
        advice = "Name its column with ", column_option(time="NAME"), "."
        raise InputError("A split by time needs the time of each attempt. ", advice)
    times, cut = histories.latest_times, as_microseconds(start, Option("test_from"))
    if share is not None:
        if not 0 < share < 1:
            raise InputError(Option("test_latest"), f" must lie between 0 and 1, not {share}.")
        cut = int(times.quantile(1 - share, "higher") or 0)
    later = (times >= cut).fill_null(False).to_numpy()
    first, middle, last = pl.Series([times.min(), cut, times.max()]).cast(pl.Datetime("us"))
    if later.all() or not later.any():
        raise InputError(
            f"A split at {middle} leaves nothing to {'train on' if later.all() else 'score'}: "
            f"the log runs from {first} to {last}."
        )
    description = f"those from {middle} on; trained on those before"
    return Split(description, histories, Coded(later - 1, _ONE_FOLD), shares_students=True)


def held_out(students: int, share: float = 0.2, seed: int = 0) -> Bools:
    """Return a random mask of test students, which leaves at least one student on each side."""
    if not 0 < share < 1:
        raise InputError(f"The test share must lie between 0 and 1, not {share}.")
    if students < 2:
        raise InputError(
            f"A split needs at least 2 students and the log has {students}. "
            "Add students, or give a separate test log."
        )
    count = min(max(round(students * share), 1), students - 1)
    return np.random.default_rng(seed).permutation(students) < count


def fold_numbers(students: int, folds: int, seed: int = 0) -> Ints:
    """Return each student's fold, at random. The folds' sizes differ by at most one."""
    if folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {folds}.")
    if students < folds:
        raise InputError(
            f"{folds} folds need at least {folds} students and the log has {students}. "
            "Ask for fewer folds, or give a separate test log."
        )
    return np.random.default_rng(seed).permutation(students) % folds


def sample_students(histories: Histories, attempts: int, most: int) -> Bools:
    """Return a mask for a sample of at most `most` students, with about `attempts` attempts in all.

    Long histories may take up to five times the attempts, to reach 200 students, and at least 30
    are taken where `most` allows. They are chosen by a hash of their ids, so a student who joins or
    leaves the log changes the sample by one at most.
    """
    students = histories.students.names.height
    fitting = students * attempts // len(histories)
    # Long histories may take five times the attempts, since it is students that are the evidence.
    wanted = min(max(fitting, min(5 * fitting, _ENOUGH_STUDENTS), _FEWEST_SAMPLED), most)
    if wanted >= students:
        return np.ones(students, np.bool_)
    hashes = histories.students.names["student"].hash(0)
    return (hashes.rank("ordinal") <= wanted).to_numpy()


def order_by_answers(histories: Histories) -> Ints:
    """Shuffle the students by a hash of their answers, and return each one's place in that order.

    Student ids play no part, so renaming students changes nothing.
    """
    starts = histories.student_starts
    place = ranges(0, np.diff(starts))
    kcs = np.bincount(histories.tag_rows, histories.kcs.ids + 1, len(histories)).astype(np.int64)
    rows = pl.DataFrame({"place": place, "correct": histories.correct, "kcs": kcs})
    # KCs only break ties, so that another KC model is tested on the same split.
    keys = (
        np.add.reduceat(t.hash_rows().to_numpy(), starts[:-1]) for t in (rows, rows.drop("kcs"))
    )
    return np.lexsort(tuple(keys)).argsort()
