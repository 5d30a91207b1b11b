"""Seeded splits of students. Students are numbered by sorted id, so file order plays no part."""

import numpy as np
import polars as pl

from beadtrace.errors import InputError
from beadtrace.models.histories import Bools, Histories, Ints

_FEWEST_SAMPLED, _ENOUGH_STUDENTS = 30, 200


def held_out(students: int, share: float = 0.2, seed: int = 0) -> Bools:
    """Mark the test students, leaving at least one student on each side."""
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
    """Each student's fold. Fold sizes differ by at most one."""
    if folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {folds}.")
    if students < folds:
        raise InputError(
            f"{folds} folds need at least {folds} students and the log has {students}. "
            "Ask for fewer folds, or give a separate test log."
        )
    return np.random.default_rng(seed).permutation(students) % folds


def split(histories: Histories, share: float = 0.2, seed: int = 0) -> tuple[Histories, Histories]:
    """The training students' histories and the test students'."""
    tested = held_out(histories.students.names.height, share, seed)
    return histories.of_students(~tested), histories.of_students(tested)


def sample_students(histories: Histories, attempts: int, most: int) -> Bools:
    """Students with about this many attempts between them, chosen by a hash of the id.

    A student who joins or leaves the log therefore changes the sample by one at most.
    """
    students = histories.students.names.height
    fitting = students * attempts // len(histories)
    # Long histories may take five times the attempts, since it is students that are the evidence.
    wanted = min(max(fitting, min(5 * fitting, _ENOUGH_STUDENTS), _FEWEST_SAMPLED), most)
    hashes = histories.students.names["student"].hash(0)
    return (hashes.rank("ordinal") <= wanted).to_numpy()


def order_by_answers(histories: Histories) -> Ints:
    """Each student's place in an order that their answers and KCs decide, and their ids do not."""
    starts = histories.student_starts
    place = np.arange(len(histories)) - np.repeat(starts[:-1], np.diff(starts))
    kcs = np.bincount(histories.tag_rows, histories.kcs.ids + 1, len(histories)).astype(np.int64)
    rows = pl.DataFrame({"place": place, "correct": histories.correct, "kcs": kcs})
    # KCs only break ties, so that another KC model is tested on the same split.
    keys = (
        np.add.reduceat(t.hash_rows().to_numpy(), starts[:-1]) for t in (rows, rows.drop("kcs"))
    )
    return np.lexsort(tuple(keys)).argsort()
