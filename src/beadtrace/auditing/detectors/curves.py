"""Learning curves of every student, as seen and as they would be had nobody left."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from beadtrace.evaluation.intervals import wilson
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.step import p_correct
from beadtrace.models.counts import kc_counts, running_counts
from beadtrace.models.histories import Floats, Histories, Ints

MOST_POINTS = 20
MIN_POINT_STUDENTS = 10


@dataclass(frozen=True)
class Curve:
    """One entry an opportunity, for as long as enough students remain."""

    kc: str
    students: Ints
    error: Floats
    fitted: Floats
    first_error: Floats
    adjusted: Floats

    def rows(self) -> list[dict[str, Any]]:
        low, high = wilson(self.error * self.students, self.students)
        columns = vars(self) | {"low": low, "high": high}
        numbers = {
            name: values.round(4).tolist() for name, values in columns.items() if name != "kc"
        }
        return [
            {"kc": self.kc, "opportunity": n + 1} | {name: numbers[name][n] for name in numbers}
            for n in range(len(self.students))
        ]


def learning_curves(histories: Histories, bkt: BKT) -> list[Curve]:
    tags = histories.kcs
    if not len(tags.ids) or histories.students.names.height < MIN_POINT_STUDENTS:
        return []
    trace = bkt.trace(histories)
    opportunity, wrong = kc_counts(histories).attempts, ~histories.per_tag(histories.correct)
    wrong_at_first = wrong & (opportunity == 0)
    starts = tags.starts[histories.sequence_starts]
    began_wrong = wrong_at_first | (running_counts(tags.ids, wrong_at_first, starts).wins > 0)
    shape = (tags.names.height, MOST_POINTS + 1)  # The last column gathers all later ones.
    point = (tags.ids * shape[1] + np.minimum(opportunity, MOST_POINTS)).astype(np.intp)

    def total(chosen: Ints, weights: Floats | None = None) -> Any:
        return np.bincount(chosen, weights, shape[0] * shape[1]).reshape(shape)[:, :-1]

    students, errors = total(point), total(point[wrong])
    first_errors = total(point[began_wrong])
    known_before, known_after = total(point, trace.before), total(point, trace.after)
    learn, guess, slip = bkt.params_for(histories).select("learn", "guess", "slip").to_numpy().T

    # Students who left go on learning at the fitted rate from the state in which they left.
    gone = students[:, :1] - students
    known_gone = np.zeros(students.shape)
    for n in range(1, MOST_POINTS):
        carried = known_gone[:, n - 1] + learn * (gone[:, n - 1] - known_gone[:, n - 1])
        known_gone[:, n] = carried + known_after[:, n - 1] - known_before[:, n]
    guess, slip = guess[:, None], slip[:, None]
    errors_gone = gone - p_correct(known_gone, gone - known_gone, guess, slip)
    fitted = students - p_correct(known_before, students - known_before, guess, slip)
    adjusted = (errors + errors_gone) / students[:, :1]

    curves = []
    for kc, name in enumerate(tags.names["kc"]):
        shown = kc, slice(max(1, np.count_nonzero(students[kc] >= MIN_POINT_STUDENTS)))
        shares = (counts[shown] / students[shown] for counts in (errors, fitted, first_errors))
        curves.append(Curve(name, students[shown], *shares, adjusted[shown]))  # type: ignore
    return curves
