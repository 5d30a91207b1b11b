"""Who completed a workspace, and who of those failed to master it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from beadtrace.auditing.settings import Settings
from beadtrace.logs.schema import INCOMPLETE, PROMOTED
from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Bools, Histories, Ints, encode

LOGGED, REPLAYED = "logged", "replayed"
UNCAPPED_NOTE = "No problem cap is known, so students who stopped partway may count as failures."

# A KC that this share of students met is taken to be required of everyone.
_REQUIRED_SHARE = 0.8
_LEVELS = (0.9, 0.8, 0.7, 0.6, 0.45, 0.3, 0.15)
# Where more than one student in four stops after a problem, the tutor is passing them.
_ODDS_AGAINST_LEAVING = 3


class Mastery(NamedTuple):
    """Each array has one entry a student, in the order of `histories.students.names`."""

    completed: Bools
    failed: Bools
    problems: Ints
    source: str | None  # None where the log has neither a status nor KCs.
    max_problems: int | None
    note: str | None = None


def judge_mastery(
    histories: Histories, tutor_bkt: BKT, settings: Settings, *, own_params: bool = False
) -> Mastery:
    """From the logged status where there is one, and otherwise by replaying the tutor's BKT.

    `own_params` says that `tutor_bkt` holds the tutor's own parameters, not fitted ones.
    """
    numbers, stand_in = _progress(histories, settings.max_problems)
    problems = np.maximum.reduceat(numbers, histories.student_starts[:-1])

    if _has(histories, "status"):
        completed, failed = _logged_endings(histories)
        cap = settings.max_problems or (int(np.median(problems[failed])) if failed.any() else None)
        return Mastery(completed, failed, problems, LOGGED, cap)
    if not len(histories.kcs.ids):
        nobody = np.zeros(len(problems), dtype=bool)
        return Mastery(nobody, nobody, problems, None, settings.max_problems)

    cap = settings.max_problems or _evident_cap(problems)
    counted = numbers <= (cap or numbers.max())
    replay = _Replay(histories, tutor_bkt, counted)
    mastered = replay.mastered(settings.threshold)
    if cap is None:
        failed = ~mastered & replay.met_required()
        note = UNCAPPED_NOTE
    else:
        failed = ~mastered & (problems >= cap)
        if not own_params:
            mastered |= replay.let_go(settings.threshold, problems < cap)
        origin = "" if settings.max_problems else f"The log shows a cap of {cap} problems."
        note = f"{origin} {stand_in}".strip()
    return Mastery(mastered | failed, failed, problems, REPLAYED, cap, note or None)


def problem_numbers(histories: Histories) -> Ints:
    """Each attempt's problem, counted from 1 within its student."""
    return _count_from_one(_opens_problem(histories), histories.student_starts)


def _has(histories: Histories, column: str) -> bool:
    return column in histories.attempts and histories.attempts[column].count() > 0


def _count_from_one(marked: Bools, starts: Ints) -> Ints:
    """A running count of marks that restarts with each group, whose first entry is marked."""
    running = np.cumsum(marked, dtype=np.int32)
    return running - np.repeat(running[starts[:-1]] - 1, np.diff(starts))


def _opens_problem(histories: Histories) -> Bools:
    item, names = histories.items
    problem = encode(names.select("problem")).ids[item]
    opens: Bools = np.append(True, problem[1:] != problem[:-1])
    opens[histories.student_starts[:-1]] = True
    if _has(histories, "step"):
        # A problem served twice running shows as its opening step met again.
        openings = np.flatnonzero(opens)
        opens |= item == np.repeat(item[openings], np.diff(openings, append=len(item)))
    return opens


def _names_problems(histories: Histories) -> bool:
    return _has(histories, "problem") and not histories.ordered_by_kc


def _progress(histories: Histories, cap: int | None) -> tuple[Ints, str]:
    """How far towards the cap each attempt lies, and what stood in for problems, if anything."""
    if _names_problems(histories):
        return problem_numbers(histories), ""
    attempts = _count_from_one(np.ones(len(histories), dtype=bool), histories.sequence_starts)
    by_kc = "The log names no problems, so the cap applies to opportunities on one KC."
    if histories.ordered_by_kc:
        return attempts, by_kc
    most = np.diff(histories.student_starts)
    if most.max() <= (cap or _evident_cap(most) or 0):
        return attempts, "The log names no problems, so each attempt counts as one."
    tags = _tags(histories).select(pl.col("kc").cum_count().over("student", "kc")).to_series()
    opportunity = np.zeros(len(histories), dtype=np.int32)
    np.maximum.at(opportunity, histories.tag_rows, tags.cast(pl.Int32).to_numpy())
    so_far = pl.DataFrame({"student": histories.students.ids, "opportunity": opportunity})
    return so_far.select(pl.col("opportunity").cum_max().over("student")).to_numpy()[:, 0], by_kc


def _tags(histories: Histories) -> pl.DataFrame:
    student = histories.students.ids[histories.tag_rows]
    return pl.DataFrame({"student": student, "kc": histories.kcs.ids})


def _logged_endings(histories: Histories) -> tuple[Bools, Bools]:
    """A student who came back is judged by the last visit that they finished."""
    status = histories.attempts["status"]
    finished = (status != INCOMPLETE).fill_null(False).to_numpy()[histories.rows]
    position = np.where(finished, np.arange(len(histories), dtype=np.int32), -1)
    last = np.maximum.reduceat(position, histories.student_starts[:-1])
    promoted = (status.gather(histories.rows[last]) == PROMOTED).fill_null(False).to_numpy()
    return last >= 0, (last >= 0) & promoted


def _evident_cap(problems: Ints) -> int | None:
    """Without a cap the counts thin out towards their maximum; with one they pile up on it."""
    most = int(problems.max())
    at_most, just_short = np.sum(problems == most), np.sum(problems >= most - 3)
    return most if most > 3 and at_most >= 5 and at_most > 0.4 * just_short else None


class _Replay:
    """The tutor's view of each student, at each point where it decides whether they go on."""

    def __init__(self, histories: Histories, bkt: BKT, counted: Bools) -> None:
        self._histories, self._counted = histories, counted
        self._student, self._kc = _tags(histories).unique().to_numpy().T
        self._required = np.bincount(self._kc) >= _REQUIRED_SHARE * histories.students.names.height
        self._prior = bkt.params_for(histories)["prior"].to_numpy()
        self._before, self._after, _ = bkt.trace(histories)
        self._last = histories.student_starts[1:] - 1
        # The tutor decides between problems. With no order across KCs, only the end can be judged.
        self._decides = np.full(len(histories), not histories.ordered_by_kc)
        if _names_problems(histories):
            self._decides = np.append(_opens_problem(histories)[1:], True)
        self._decides[self._last] = True

    def mastered(self, threshold: float) -> Bools:
        starts = self._histories.student_starts[:-1]
        ever: Bools = np.logical_or.reduceat(self._passes(threshold), starts)
        return ever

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
