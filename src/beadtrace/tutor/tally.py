"""Plain counts for each skill, which every policy shares."""

from typing import NamedTuple

import numpy as np

from beadtrace.compiled import kernel
from beadtrace.soroban.skills import SKILLS
from beadtrace.tutor.history import DAY, Floats, Rows, Time, timestamp
from beadtrace.tutor.support import WORKED_SHARE


class SkillCounts(NamedTuple):
    """Each field has one value for each of the 34 skills."""

    attempts: Floats
    right: Floats
    tested: Floats  # Attempts with no more than a hint.
    own_work: Floats  # Seen to work with no more than a hint.
    unaided: Floats  # Seen to work with no help at all.
    alone: Floats  # Tested with no other skill.
    streak: Floats
    problems_since: Floats
    managed_with: Floats  # The help behind the last answer, if it was right; else infinite.
    days_since: Floats  # NaN where the skill has no timed attempt.

    @property
    def practice(self) -> Floats:
        """Attempts, where one with worked help counts for less."""
        return self.tested + WORKED_SHARE * (self.attempts - self.tested)

    @property
    def accuracy(self) -> Floats:
        return np.where(self.attempts > 0, self.right / np.maximum(self.attempts, 1), 0.5)

    @property
    def confidence(self) -> Floats:
        certainty = 1 - np.exp(-self.attempts / 20) + 0.4 * abs(self.accuracy - 0.5)
        return np.where(certainty < 1, certainty, 1.0)


def tally(rows: Rows, now: Time | None = None) -> SkillCounts:
    counts = SkillCounts(*_count(rows, len(SKILLS)))
    times = np.append(rows["time"], np.nan)
    times[np.isinf(times)] = np.nan
    last = np.where(counts.attempts > 0, len(rows) - 1 - counts.problems_since, -1).astype(int)
    present = times[len(rows) - 1] if now is None else timestamp(now)
    return counts._replace(days_since=np.maximum(present - times[last], 0) / DAY)


@kernel
def _count(rows: Rows, n_skills: int) -> Floats:
    counts = np.zeros((10, n_skills))
    attempts, right, tested, own_work = counts[0], counts[1], counts[2], counts[3]
    unaided, alone, streak, since = counts[4], counts[5], counts[6], counts[7]
    managed_with = counts[8]
    for skill in range(n_skills):
        managed_with[skill] = np.inf
    for row in rows:
        worked = row["credited"] | row["judged"] * row["correct"]
        for skill in range(n_skills):
            since[skill] += 1
            if row["skills"] >> skill & 1:
                attempts[skill] += 1
                right[skill] += row["correct"]
                tested[skill] += row["help"] < 2
                own_work[skill] += (worked >> skill & 1) * (row["help"] < 2)
                unaided[skill] += (worked >> skill & 1) * (row["help"] == 0)
                alone[skill] += row["skills"] == 1 << skill and row["help"] < 2
                streak[skill] = (streak[skill] + 1) * row["correct"]
                since[skill] = 0
                managed_with[skill] = row["help"] if row["correct"] else np.inf
    return counts
