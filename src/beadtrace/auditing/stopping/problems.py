"""Counting each student's problems, even in a log that does not name them."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from beadtrace.arrays import opens_run
from beadtrace.auditing.stopping.likelihood import fit_no_rule
from beadtrace.models.coding import ranges
from beadtrace.models.histories import Bools, Histories, Ints

NEARLY_ALL = 0.9
# A KC that comes with every problem tracks a student's attempts at least this closely.
_LEAST_CORRELATION = 0.8


class Counted(StrEnum):
    """What is counted to tell how many problems a student has done."""

    PROBLEMS = "problems"  # As the log names them.
    KC = "kc"  # The occurrences of a KC that each problem has once.
    ATTEMPTS = "attempts"
    OPPORTUNITIES = "opportunities"  # At the most practised KC, where KCs are listed apart.


@dataclass(frozen=True)
class Unit:
    """How a log's attempts are grouped into problems: by name, by a recurring KC, or by count."""

    counted: Counted = Counted.ATTEMPTS
    kc: str | None = None
    # With ATTEMPTS, how many make a problem. With KC, how many follow it in its problem.
    attempts: int = 1
    repeats: bool = True  # With PROBLEMS: whether its opening step, met again, starts it anew.


def choose_unit(histories: Histories, max_problems: int | None = None) -> Unit:
    """Return the `Unit` that groups a log's attempts into the problems that a stopping rule counts.

    Logged problem names are used if possible. Among several ways, it prefers the one in which
    students stop at `max_problems`, or most clearly at some other limit.
    """
    lengths, counts = np.diff(histories.student_starts), dict[Unit, Ints]()
    if "problem" in histories.columns and not histories.ordered_by_kc:
        units = Unit(Counted.PROBLEMS), Unit(Counted.PROBLEMS, repeats=False)
        named, once = (problems_done(histories, unit) for unit in units)
        # Unless most students have several, the column names something larger than a problem.
        if 2 * np.sum(named > 1) >= np.sum(lengths > 1) and histories.has("problem"):
            counts = dict(zip(units[: 1 + any(named != once)], (named, once), strict=False))
    for unit in [] if counts else _stand_ins(histories, lengths):
        counts[unit] = problems_done(histories, unit)
    # Where most students gave the same number of answers, that is what the tutor counted.
    alike = max(len(lengths) // 2, *(np.bincount(done).max() for done in counts.values()))
    if np.bincount(lengths).max() > alike and not histories.ordered_by_kc:
        return Unit()

    def sharpness(unit: Unit) -> tuple[bool, ...]:
        cap = fit_no_rule(done := counts[unit]).cap or 0
        return cap == max_problems, np.mean(done[done >= cap] == cap) >= NEARLY_ALL, cap > 0

    return max(counts, key=sharpness) if len(counts) > 1 else next(iter(counts))


def _stand_ins(histories: Histories, lengths: Ints) -> list[Unit]:
    """Return ways to count problems in a log that names none, the likeliest first.

    Examples are a fixed number of attempts, or a KC that comes once in each problem. `lengths` has
    each student's number of attempts.
    """
    steps = _steps_a_problem(lengths)
    if histories.kcs.names.height < 2 or (steps > 1 and not histories.ordered_by_kc):
        return [Unit(attempts=steps)]
    by_kc = _once_a_problem(histories, lengths)
    return (by_kc or [Unit(Counted.OPPORTUNITIES)]) if histories.ordered_by_kc else [Unit(), *by_kc]


def number_problems(histories: Histories, unit: Unit) -> Ints:
    """Return each attempt's problem, counted from 1 within its student."""
    if unit.counted is Counted.PROBLEMS:
        return problem_numbers(histories, unit.repeats)
    place = ranges(0, np.diff(starts := histories.sequence_starts))
    if unit.counted is not Counted.KC:
        return place // unit.attempts + 1
    on_kc = (histories.kcs.names["kc"] == unit.kc).to_numpy()[histories.kcs.ids]
    marked = np.bincount(histories.tag_rows, on_kc, len(histories)) > 0
    totals = np.bincount(histories.students.ids, marked).astype(np.intp).clip(1)
    total = totals[histories.students.ids]
    if histories.ordered_by_kc:
        # With no order across KCs, each KC's attempts are spread evenly over the problems.
        return np.asarray(-(-(place + 1) * total // np.repeat(np.diff(starts), np.diff(starts))))
    opens = (place == 0) | (np.roll(marked, unit.attempts + 1) & (place > unit.attempts))
    return np.asarray(np.minimum(_count_from_one(opens, starts), total))


def problems_done(histories: Histories, unit: Unit) -> Ints:
    """Return the number of problems that each student did."""
    return np.maximum.reduceat(number_problems(histories, unit), histories.student_starts[:-1])


def problem_numbers(histories: Histories, repeats: bool = True) -> Ints:
    """Return each attempt's problem, counted from 1 within its student, by the logged names."""
    item, names = histories.items
    problem = names["problem"].rle_id().to_numpy()[item]  # The names are sorted.
    opens: Bools = opens_run(problem)
    opens[histories.student_starts[:-1]] = True
    if repeats and "step" in names and names["step"].count():
        # A problem served twice running shows as its opening step met again.
        openings = np.flatnonzero(opens)
        opens |= item == np.repeat(item[openings], np.diff(openings, append=len(item)))
    return _count_from_one(opens, histories.student_starts)


def _count_from_one(marked: Bools, starts: Ints) -> Ints:
    """Number the problem of each attempt, starting again from 1 for each student.

    marked: whether each attempt opens a new problem.
    starts: the row at which each student's attempts start, followed by the total.
    """
    running = np.cumsum(marked, dtype=np.int32)
    return running - np.repeat(running[starts[:-1]] - 1, np.diff(starts))


def _steps_a_problem(lengths: Ints) -> int:
    """Guess how many steps every problem has, from each student's total number of attempts.

    It is the largest number that divides nearly all the totals, if they vary, and otherwise 1.
    """
    # The commonest total is left out: on a worksheet, each of its divisors would pass.
    others = lengths[lengths != (commonest := np.bincount(lengths).argmax())]
    for steps in np.flatnonzero(commonest % np.arange(1, commonest + 1) == 0)[::-1] + 1:
        whole = others[others % steps == 0]
        if len(set(whole)) > 2 and len(whole) >= NEARLY_ALL * len(others):
            return int(steps)
    return 1


def _once_a_problem(histories: Histories, lengths: Ints) -> list[Unit]:
    """Look for a KC that comes once in every problem, so that its attempts can count problems.

    Returns a list with that `Unit`, or an empty one. It picks a rare KC whose count closely follows
    each student's total attempts, `lengths`.
    """
    tags, student, costs = histories.kcs, histories.per_tag(histories.students.ids), {}
    for kc in np.flatnonzero(np.bincount(tags.ids) >= NEARLY_ALL * len(lengths)).tolist():
        counts = np.bincount(student[tags.ids == kc], minlength=len(lengths))
        varies = np.mean(counts > 0) >= NEARLY_ALL and np.ptp(counts) and np.ptp(lengths)
        if varies and (correlation := np.corrcoef(counts, lengths)[0, 1]) >= _LEAST_CORRELATION:
            # One that some problems lack is rarer still, but follows the attempts less well.
            costs[kc] = counts.mean() ** 3 * max(1 - correlation**2, 0.02)
    if not costs:
        return []
    kc, last = min(costs, key=costs.__getitem__), np.full(len(lengths), -1)
    np.maximum.at(last, student[tags.ids == kc], histories.tag_rows[tags.ids == kc])
    after = (histories.student_starts[1:] - 1 - last)[last >= 0] * (not histories.ordered_by_kc)
    return [Unit(Counted.KC, tags.names["kc"][kc], int(np.median(after)))]
