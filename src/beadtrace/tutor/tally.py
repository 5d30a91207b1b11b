"""Plain counts for each skill, which every policy shares."""

from typing import NamedTuple

import numpy as np

from beadtrace.compiled import kernel
from beadtrace.soroban.skills import SKILLS
from beadtrace.tutor.history import DAY, Floats, Rows, Time, timestamp


class Tally(NamedTuple):
    """Each field has one value for each of the 34 skills."""

    attempts: Floats
    right: Floats
    unaided: Floats  # Seen to work with no more than a hint.
    alone: Floats  # Problems with no other skill.
    streak: Floats
    problems_since: Floats
    days_since: Floats  # NaN where the skill has no timed attempt.

    @property
    def accuracy(self) -> Floats:
        return np.where(self.attempts > 0, self.right / np.maximum(self.attempts, 1), 0.5)

    @property
    def confidence(self) -> Floats:
        certainty = 1 - np.exp(-self.attempts / 20) + 0.4 * abs(self.accuracy - 0.5)
        return np.where(certainty < 1, certainty, 1.0)


def tally(rows: Rows, now: Time | None = None) -> Tally:
    attempts, right, unaided, alone, streak, since = _count(rows, len(SKILLS))
    times = np.append(rows["time"], np.nan)
    times[np.isinf(times)] = np.nan
    last = np.where(attempts > 0, len(rows) - 1 - since, -1).astype(int)
    present = times[len(rows) - 1] if now is None else timestamp(now)
    days = np.maximum(present - times[last], 0) / DAY
    return Tally(attempts, right, unaided, alone, streak, since, days)


@kernel
def _count(rows: Rows, n_skills: int) -> Floats:
    counts = np.zeros((6, n_skills))
    for row in rows:
        shown = (row["credited"] | row["judged"] * row["correct"]) * (row["help"] < 2)
        for skill in range(n_skills):
            counts[5, skill] += 1
            if row["skills"] >> skill & 1:
                counts[0, skill] += 1
                counts[1, skill] += row["correct"]
                counts[2, skill] += shown >> skill & 1
                counts[3, skill] += row["skills"] == 1 << skill
                counts[4, skill] = (counts[4, skill] + 1) * row["correct"]
                counts[5, skill] = 0
    return counts
