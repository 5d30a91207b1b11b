"""Holding back some training students, to tell a model when to stop training."""

import numpy as np

from beadtrace.models.histories import Bools, Histories

_ONE_IN = 10
_ENOUGH_STUDENTS = 20  # Fewer judge too noisily, however long their histories.


def validation_students(
    histories: Histories, most_attempts: int, rng: np.random.Generator
) -> Bools:
    """Choose a random tenth of the students for early stopping, and return them as a mask.

    A large log gives fewer, with about `most_attempts` between them, but at least 20 students. A
    log of under ten students gives none.
    """
    attempts = np.diff(histories.student_starts)
    drawn = rng.permutation(len(attempts))[: len(attempts) // _ONE_IN]
    enough = int(np.searchsorted(np.cumsum(attempts[drawn]), most_attempts))
    held_back = np.zeros(len(attempts), np.bool_)
    held_back[drawn[: max(enough, _ENOUGH_STUDENTS)]] = True
    return held_back


def unvalidated(model: str) -> str:
    """Return the text that warns that a model had too few students to hold any for validation."""
    return (
        f"{model} had fewer than {_ONE_IN} students, too few to hold any back for validation, "
        "so it may be under- or over-trained."
    )
