"""One workspace with its models fitted: what the diagnosis starts from."""

from dataclasses import dataclass

from beadtrace.auditing.settings import Settings
from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Bools, Floats, Histories


@dataclass(frozen=True)
class HeldOut:
    """Both models' predictions for students that neither was trained on."""

    train: Histories
    test: Histories
    bkt: Floats  # In the order of `test`, like the next two.
    dkt: Floats
    scored: Bools  # Attempts with a KC: the AUCs use only these.
    dkt_undertrained: bool = False


@dataclass(frozen=True)
class FittedWorkspace:
    name: str
    settings: Settings
    histories: Histories  # Every attempt, unmapped steps included.
    bkt: BKT  # Fitted on every student.
    tutor_bkt: BKT  # The tutor's own parameters where they were given, else `bkt`.
    held_out: HeldOut | None  # None where the workspace is too small to split.
    completed: Bools  # Per student, in the order of `histories.students.names`.
    failed: Bools  # Per student: completed without mastering every KC.
    max_problems: int | None  # The cap, as given or as the log shows it.
