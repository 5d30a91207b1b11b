"""Plain counts for each skill, which every policy shares."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beadtrace.compiled import allocating_kernel
from beadtrace.soroban.guidance import DECOMPOSITION
from beadtrace.soroban.skills import SKILLS, SUM_SKILLS, operation_of
from beadtrace.tutor.factors import BIT_OF, N_FACTORS, uses_factor
from beadtrace.tutor.history import DAY, Floats, Rows, Time, timestamp

FOCUS_EVERY = 3  # The move that a child is learning is in at least one problem in this many.
_SOUND_RUN = 6
_OPERATION = np.array([(s not in SUM_SKILLS) + (SKILLS[s].category == "division") for s in SKILLS])


class SkillCounts(NamedTuple):
    """Counts of a child's attempts and successes, each as an array with a value for each skill.

    The arrays cover all the learner model's factors, but those of an ability are never counted.
    """

    attempts: Floats
    right: Floats
    tested: Floats  # Attempts with no more than a hint.
    own_work: Floats  # Seen to work with no more than a hint.
    unaided: Floats  # Seen to work with no help at all.
    alone: Floats  # Tested with no other skill.
    streak: Floats  # Right answers running.
    problems_since: Floats
    # The problems spent on it since it last worked unaided `_SOUND_RUN` times running. Each attempt
    # counts with the easier problems that came before it, up to `FOCUS_EVERY` in all.
    spent: Floats
    spent_at_home: Floats  # All such problems of its own operation: sums, products or quotients.
    failures: Floats  # Times running that it failed or was dodged.
    relapses: Floats  # All such times since the child was first helped with it.
    last_help: Floats  # The help that it last worked or failed with; -1 if it has done neither.
    days_since: Floats  # NaN where the skill has no timed attempt.

    @property
    def accuracy(self) -> Floats:
        return np.where(self.attempts > 0, self.right / np.maximum(self.attempts, 1), 0.5)

    @property
    def confidence(self) -> Floats:
        certainty = 1 - np.exp(-self.attempts / 20) + 0.4 * abs(self.accuracy - 0.5)
        return np.where(certainty < 1, certainty, 1.0)


def tally(rows: Rows, now: Time | None = None) -> SkillCounts:
    """Count a child's attempts, right answers, streaks and so on in each skill.

    Returns a `SkillCounts`, which has an array for each count. `now`, by default the last result's
    time, sets `days_since`.
    """
    operations = operation_of(rows["skills"])
    counts = SkillCounts(*_count(rows, operations, len(SkillCounts._fields), N_FACTORS))
    times = np.append(rows["time"], np.nan)
    times[np.isinf(times)] = np.nan
    last = np.where(counts.attempts > 0, len(rows) - 1 - counts.problems_since, -1).astype(int)
    present = times[len(rows) - 1] if now is None else timestamp(now)
    return counts._replace(days_since=np.maximum(present - times[last], 0) / DAY)


@allocating_kernel
def _count(rows: Rows, operations: NDArray[np.int64], n_fields: int, n_skills: int) -> Floats:
    counts, (was_helped, run) = np.zeros((n_fields, n_skills)), np.zeros((2, n_skills))
    attempts, right, tested, own_work = counts[0], counts[1], counts[2], counts[3]
    unaided, alone, streak, since = counts[4], counts[5], counts[6], counts[7]
    spent, at_home, failures = counts[8], counts[9], counts[10]
    relapses, last_help = counts[11], counts[12]
    last_help -= 1
    for number, row in enumerate(rows):
        worked = row["credited"] | row["judged"] * row["correct"]
        # A miss that was seen to lie with another skill says nothing of this one.
        failed = row["skills"] & ~worked if row["correct"] else row["judged"]
        operation = operations[number]
        for skill in range(n_skills):
            since[skill] += 1
            bit = BIT_OF[skill]
            if uses_factor(row["skills"], skill):
                attempts[skill] += 1
                right[skill] += row["correct"]
                tested[skill] += row["help"] < DECOMPOSITION
                own_work[skill] += (worked >> bit & 1) * (row["help"] < DECOMPOSITION)
                unaided[skill] += (worked >> bit & 1) * (row["help"] == 0)
                alone[skill] += row["skills"] == 1 << bit and row["help"] < DECOMPOSITION
                streak[skill] = (streak[skill] + 1) * row["correct"]
                spent[skill] += min(since[skill], FOCUS_EVERY)
                at_home[skill] += min(since[skill], FOCUS_EVERY) * (operation == _OPERATION[bit])
                since[skill] = 0
                was_helped[skill] += row["help"]
                if (worked | failed) >> bit & 1:
                    failures[skill] = (failures[skill] + 1) * (failed >> bit & 1)
                    relapses[skill] += failures[skill] > 0 and was_helped[skill] > 0
                    last_help[skill] = row["help"]
                    run[skill] = (run[skill] + 1) * (failures[skill] + row["help"] == 0)
                    spent[skill] *= run[skill] < _SOUND_RUN
    return counts
