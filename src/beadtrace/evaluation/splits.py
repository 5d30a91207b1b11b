"""Seeded splits of students. Students are numbered by sorted id, so file order plays no part."""

import numpy as np

from beadtrace.errors import InputError
from beadtrace.models.histories import Bools, Histories, Ints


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
