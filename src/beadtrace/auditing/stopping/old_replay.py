"""A mastery-learning tutor's decisions, replayed from the answers."""

import numpy as np
import polars as pl

from beadtrace.models.histories import Bools, Floats, Histories, Ints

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

    def __init__(
        self, histories: Histories, before: Floats, after: Floats, decides: Bools, counted: Bools
    ) -> None:
        """P(known) `before` and `after` each KC tag; and, for each attempt, whether the tutor
        `decides` after it and whether it is `counted`, being within the cap.
        """
        self._histories, self._before, self._after = histories, before, after
        self._decides, self._counted = decides, counted
        firsts = student_tags(histories).with_row_index().unique(["student", "kc"], keep="first")
        self._first_tags, self._student, self._kc = firsts.to_numpy().T
        self._required = np.bincount(self._kc) >= _REQUIRED_SHARE * histories.students.names.height
        self._last = histories.student_starts[1:] - 1

    def mastered(self, threshold: float) -> Bools:
        starts = self._histories.student_starts[:-1]
        ever: Bools = np.logical_or.reduceat(self.passes(threshold), starts)
        return ever

    def stops_at(self, threshold: float) -> bool:
        """Whether most students reach the threshold, and practise little after it."""
        starts = self._histories.student_starts
        first = np.where(self.passes(threshold), np.arange(starts[-1]), starts[-1])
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
            passes = self.passes(level) & watched
            at_end = passes[self._last].sum()
            return int(
                passes.sum() - at_end + _ODDS_AGAINST_LEAVING * (short_of_cap.sum() - at_end)
            )

        level = min([threshold, *(level for level in _LEVELS if level < threshold)], key=errors)
        passed: Bools = self.passes(level)[self._last] & short_of_cap
        return passed

    def passes(self, threshold: float, starts: Ints | None = None) -> Bools:
        """Per attempt: whether the tutor decides after it, and finds every KC mastered.

        `starts` bounds the runs of attempts that are judged together: by default, students.
        """
        histories = self._histories
        starts = histories.student_starts if starts is None else starts
        owed = self._first_tags[self._before[self._first_tags] < threshold]
        required = self._required & np.bincount(
            histories.kcs.ids[owed], minlength=len(self._required)
        ).astype(bool)
        met_all = (self._per_student(required) == required.sum())[histories.students.ids]
        run = np.searchsorted(starts, histories.tag_rows[owed], side="right") - 1
        to_master = np.bincount(run, minlength=len(starts) - 1)

        crossings = (self._after >= threshold).astype(np.int8) - (self._before >= threshold)
        gained = np.bincount(histories.tag_rows, crossings, len(histories)) * self._counted
        running = np.cumsum(gained)
        needed = np.repeat((running - gained)[starts[:-1]] + to_master, np.diff(starts))
        passes: Bools = self._decides & met_all & (running >= needed)
        return passes

    def _per_student(self, marked_kcs: Bools) -> Ints:
        """How many of the marked KCs each student met."""
        return np.bincount(self._student[marked_kcs[self._kc]], minlength=len(self._last))
