"""Who completed a workspace, and who of those failed to master it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from beadtrace.auditing.settings import Settings
from beadtrace.auditing.stopping.replay import Replay, student_tags
from beadtrace.logs.schema import INCOMPLETE, PROMOTED
from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Bools, Histories, Ints, encode

LOGGED, REPLAYED = "logged", "replayed"
UNCAPPED_NOTE = "No problem cap is known, so students who stopped partway may count as failures."

_LONGEST_NOTE = (
    "No problem cap shows, but practice stops at mastery, so only students still unmastered after "
    "the longest practice count as failures."
)
_NEAR_THE_LONGEST = 0.75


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
    numbers, problems, stand_in = _progress(histories, settings.max_problems)
    if _has(histories, "status"):
        completed, failed = _logged_endings(histories)
        cap = settings.max_problems or (int(np.median(problems[failed])) if failed.any() else None)
        return Mastery(completed, failed, problems, LOGGED, cap)
    if not len(histories.kcs.ids):
        nobody = np.zeros(len(problems), dtype=bool)
        return Mastery(nobody, nobody, problems, None, settings.max_problems)

    cap, origin = settings.max_problems, ""
    shown = _progress(histories, None) if cap else _Progress(numbers, problems, stand_in)
    evident = _evident_cap(shown.reached)
    # Caps differ among workspaces, and what stands in for problems can miscount them.
    if evident and (cap is None or np.median(problems[shown.reached == evident]) < cap):
        origin = f"The log shows a cap of {evident}"
        origin += f", which students reach before the {cap} problems given." if cap else "."
        cap, (numbers, problems, stand_in) = evident, shown

    before, after, _ = tutor_bkt.trace(histories)
    counted = numbers <= (cap or numbers.max())
    replay = Replay(histories, before, after, _decisions(histories), counted)
    mastered, note = replay.mastered(settings.threshold), f"{origin} {stand_in}".strip()
    if cap is not None:
        at_cap = problems >= cap
    elif not histories.ordered_by_kc and replay.stops_at(settings.threshold):
        practice = problems if _names_problems(histories) else np.diff(histories.student_starts)
        at_cap, note = practice >= _NEAR_THE_LONGEST * np.quantile(practice, 0.995), _LONGEST_NOTE
    else:
        failed = ~mastered & replay.met_required()
        return Mastery(mastered | failed, failed, problems, REPLAYED, None, UNCAPPED_NOTE)
    if not own_params:
        mastered |= replay.let_go(settings.threshold, ~at_cap)
    return Mastery(mastered | at_cap, at_cap & ~mastered, problems, REPLAYED, cap, note or None)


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


def _decisions(histories: Histories) -> Bools:
    """The tutor decides between problems. With no order across KCs, only the end can be judged."""
    decides = np.full(len(histories), not histories.ordered_by_kc)
    if _names_problems(histories):
        decides = np.append(_opens_problem(histories)[1:], True)
    decides[histories.student_starts[1:] - 1] = True
    return decides


class _Progress(NamedTuple):
    numbers: Ints  # How far towards the cap each attempt lies.
    reached: Ints  # How far each student got.
    stand_in: str  # What was counted in place of problems, if anything.


def _progress(histories: Histories, cap: int | None) -> _Progress:
    def counting(numbers: Ints, stand_in: str = "") -> _Progress:
        reached = np.maximum.reduceat(numbers, histories.student_starts[:-1])
        return _Progress(numbers, reached, stand_in)

    if _names_problems(histories):
        return counting(problem_numbers(histories))
    attempts = _count_from_one(np.ones(len(histories), dtype=bool), histories.sequence_starts)
    by_kc = "The log names no problems, so the cap applies to opportunities on one KC."
    if histories.ordered_by_kc:
        return counting(attempts, by_kc)
    most = np.diff(histories.student_starts)
    if most.max() <= (cap or _evident_cap(most) or 0):
        return counting(attempts, "The log names no problems, so each attempt counts as one.")
    tags = student_tags(histories).select(pl.col("kc").cum_count().over("student", "kc"))
    opportunity = np.zeros(len(histories), dtype=np.int32)
    np.maximum.at(opportunity, histories.tag_rows, tags["kc"].cast(pl.Int32).to_numpy())
    so_far = pl.DataFrame({"student": histories.students.ids, "opportunity": opportunity})
    furthest = so_far.select(pl.col("opportunity").cum_max().over("student"))
    return counting(furthest.to_numpy()[:, 0], by_kc)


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
