"""A mastery-learning tutor's decisions, replayed from the answers."""

import numpy as np
import polars as pl

from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Bools, Histories, Ints

# A KC that this share of students met is taken to be required of everyone.
_REQUIRED_SHARE = 0.8
_LEVELS = (0.9, 0.8, 0.7, 0.6, 0.45, 0.3, 0.15)
# Where more than one student in four stops after a problem, the tutor is passing them.
_ODDS_AGAINST_LEAVING = 3
_OVERRUN = 0.25  # The share of a student's practice that may follow mastery by a fitted model.


def student_tags(histories: Histories) -> pl.DataFrame:
    student = histories.students.ids[histories.tag_rows]
    return pl.DataFrame({"student": student, "kc": histories.kcs.ids})


class Replay:
    """The tutor's view of each student, at each point where it decides whether they go on."""

    def __init__(self, histories: Histories, bkt: BKT, decides: Bools, counted: Bools) -> None:
        """Per attempt: whether the tutor `decides` after it, and whether it is within the cap."""
        self._histories, self._decides, self._counted = histories, decides, counted
        self._student, self._kc = student_tags(histories).unique().to_numpy().T
        self._required = np.bincount(self._kc) >= _REQUIRED_SHARE * histories.students.names.height
        self._prior = bkt.params_for(histories)["prior"].to_numpy()
        self._before, self._after, _ = bkt.trace(histories)
        self._last = histories.student_starts[1:] - 1

    def mastered(self, threshold: float) -> Bools:
        starts = self._histories.student_starts[:-1]
        ever: Bools = np.logical_or.reduceat(self._passes(threshold), starts)
        return ever

    def stops_at(self, threshold: float) -> bool:
        """Whether most students reach the threshold, and practise little after it."""
        starts = self._histories.student_starts
        first = np.where(self._passes(threshold), np.arange(starts[-1]), starts[-1])
        left = (self._last - np.minimum.reduceat(first, starts[:-1])) / np.diff(starts)
        return bool(np.mean((left >= 0) & (left <= _OVERRUN)) > 0.5)

    def met_required(self) -> Bools:
        met: Bools = self._per_student(self._required) == self._required.sum()
        return met

    def let_go(self, threshold: float, short_of_cap: Bools) -> Bools:
        """Who the real tutor passed, as far as fitted parameters can tell.

        They are not its own, so it passes some students whom they put below the threshold. Take
        the level that best predicts where students stopped; those who stopped below it left.
        """
        watched = np.repeat(short_of_cap, np.diff(self._histories.student_starts))

        def errors(level: float) -> int:
            passes = self._passes(level) & watched
            at_end = passes[self._last].sum()
            return int(
                passes.sum() - at_end + _ODDS_AGAINST_LEAVING * (short_of_cap.sum() - at_end)
            )

        level = min([threshold, *(level for level in _LEVELS if level < threshold)], key=errors)
        passed: Bools = self._passes(level)[self._last] & short_of_cap
        return passed

    def _passes(self, threshold: float) -> Bools:
        """Per attempt: whether the tutor decides after it, and finds every KC mastered."""
        histories, starts = self._histories, self._histories.student_starts
        unmastered = self._prior < threshold
        to_master = np.sum(self._required & unmastered) + self._per_student(
            ~self._required & unmastered
        )
        crossings = (self._after >= threshold).astype(np.int8) - (self._before >= threshold)
        gained = np.bincount(histories.tag_rows, crossings, len(histories)) * self._counted
        running = np.cumsum(gained)
        needed = np.repeat((running - gained)[starts[:-1]] + to_master, np.diff(starts))
        passes: Bools = self._decides & (running >= needed)
        return passes

    def _per_student(self, marked_kcs: Bools) -> Ints:
        """How many of the marked KCs each student met."""
        return np.bincount(self._student[marked_kcs[self._kc]], minlength=len(self._last))
