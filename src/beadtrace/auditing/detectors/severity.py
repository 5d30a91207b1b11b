"""A finding's severity is its gain, for the size of its workspace, at the cautious end."""

from beadtrace.auditing.detectors.finding import Gain
from beadtrace.auditing.detectors.tables import HIGH, LOW, MEDIUM

# Each of these gains is worth a score of 1, where `medium` begins. `high` then saves as many
# students as fail in a typical workspace: 4.3% (Fancsali, Li, Sandbothe & Ritter, 2021).
SHARE_OF_STUDENTS, SHARE_OF_ATTEMPTS, NATS_A_STUDENT = 0.015, 0.05, 0.1
HIGH_SCORE = 3


def score(gain: Gain, students: int, attempts: int) -> float:
    units = (
        (gain.students, SHARE_OF_STUDENTS * students),
        (gain.attempts, SHARE_OF_ATTEMPTS * attempts),
        (gain.nats, NATS_A_STUDENT * students),
    )
    return max((saved.low / unit for saved, unit in units if saved and saved.low > 0), default=0)


def severity(score: float) -> str:
    return HIGH if score >= HIGH_SCORE else MEDIUM if score >= 1 else LOW
