"""Everything that the detectors know about one workspace."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl

from beadtrace.arrays import place_in_run
from beadtrace.auditing.evidence.answers import Answers
from beadtrace.auditing.evidence.baseline import Baseline
from beadtrace.auditing.evidence.curves import HIGH_ERROR, LOW_ERROR
from beadtrace.auditing.evidence.fitted import FittedWorkspace
from beadtrace.auditing.stopping.replay import Replay
from beadtrace.auditing.stopping.rule import Outcome
from beadtrace.models.histories import Bools, Floats, Ints

Result = TypeVar("Result")


def typical_error_rate(mean_score: float | None) -> float:
    """Return the error rate to expect of content with no fault, given the log's mean score.

    It is the whole log's error rate, kept between 0.2 and 0.4. It is rounded, so that a few more
    answers elsewhere do not refit every workspace.
    """
    return float(np.clip(round(50 * (1 - (mean_score or 0))) / 50, LOW_ERROR, HIGH_ERROR))


class KcPractice:
    """The sampled students' practice attempts on one KC, as arrays ordered by student."""

    def __init__(self, name: str, rows: Ints, student: Ints, score: Floats) -> None:
        """`rows` are the attempts' places in the baseline's sample."""
        self.name, self.rows, self.student, self.score = name, rows, student, score
        self.opportunity = place_in_run(student)  # From 0.
        self.starts = np.flatnonzero(self.opportunity == 0)  # Of each student's attempts.
        self.lengths = np.diff(self.starts, append=len(rows))  # How many attempts each made.
        self.students = len(self.starts)
        self.first_error = 1 - score[self.starts].mean()  # The error rate at the first opportunity.

    def attempts_to_streak(self, length: int) -> Floats:
        """Return how many attempts each student took to get this many right in a row, or inf.

        With partial credit, an answer with more than half marks counts as right.
        """
        earlier = [np.roll(self.score > 0.5, back) for back in range(length)]
        streak = np.logical_and.reduce(earlier) & (self.opportunity >= length - 1)
        return np.minimum.reduceat(np.where(streak, self.opportunity + 1, np.inf), self.starts)


class Evidence:
    """What the detectors read: a workspace's sampled answers, fitted models and stopping rule.

    The models are BKT and the item response model `baseline`.

    `sample` holds attempts of every role, and `practice` those among them that are practice. Rows
    are numbered as in `sample`, unless they are said to be of `practice`.
    """

    def __init__(
        self,
        workspace: FittedWorkspace,
        baseline: Baseline,
        typical_error: float,
        content: pl.DataFrame | None = None,
    ):
        self.content = content  # What the user's content file says of the steps and KCs.
        self.workspace, self.baseline, self.typical_error = workspace, baseline, typical_error
        self.sample = self.practice = baseline.sample
        self.practice_rows: Ints = np.arange(len(self.sample))
        self._chosen = baseline.chosen
        if len(workspace.histories) < len(baseline.histories):
            roles = workspace.histories.column("role").unique().implode()
            is_practice = self.sample.histories.column("role").is_in(roles)
            self.practice_rows = np.flatnonzero(is_practice.to_numpy())
            names = self.sample.histories.students.names["student"].implode()
            self._chosen = workspace.histories.students.names["student"].is_in(names).to_numpy()
            self.practice = Answers(workspace.histories.of_students(self._chosen))
        self._shared: dict[Callable[[Evidence], Any], Any] = {}

    def shared(self, work: Callable[["Evidence"], Result]) -> Result:
        """Return `work(self)`, which is done once however many detectors ask."""
        if work not in self._shared:
            self._shared[work] = work(self)
        result: Result = self._shared[work]
        return result

    @cached_property
    def sound(self) -> Floats:
        """Each attempt's chance of being right, had its student met content with no fault.

        That is content on which these students' mean error rate would be `typical_error`.
        """
        return self.baseline.expected_at_error_rate(self.typical_error)

    @cached_property
    def kcs(self) -> list[KcPractice]:
        """A list with the practice attempts on each KC, in the order of `practice.kcs`."""
        return [self._practice_on(name, rows) for name, rows in self.practice.kcs.items()]

    @cached_property
    def kcs_or_whole(self) -> list[KcPractice]:
        """The practice attempts on each KC or, if there are no KCs, all as one KC named ""."""
        return self.kcs or [self._practice_on("", np.arange(len(self.practice)))]

    def _practice_on(self, name: str, practice_rows: Ints) -> KcPractice:
        rows, student = self.practice_rows[practice_rows], self.practice.student[practice_rows]
        return KcPractice(name, rows, student, self.sample.score[rows])

    @cached_property
    def bkt_rates(self) -> dict[str, dict[str, Any]]:
        """The BKT parameters fitted to each KC's answers, by the KC's name."""
        return {row["kc"]: row for row in self.workspace.bkt.params.iter_rows(named=True)}

    @cached_property
    def replay(self) -> Replay | None:
        """The tutor's stopping rule replayed on `practice`; None without a test of mastery."""
        rule = self.workspace.rule
        return Replay(self.practice.histories, rule) if rule.has_mastery else None

    @cached_property
    def outcomes(self) -> Ints:
        """How each student of `practice` ended: an `Outcome`, such as mastered or quit."""
        return self.workspace.outcomes[self._chosen]

    @property
    def failed(self) -> Bools:
        """Whether each student of `practice` reached the limit of problems without mastery."""
        return np.equal(self.outcomes, Outcome.FAILED)

    @cached_property
    def unmastered(self) -> Bools:
        """Which KCs each student who failed had not mastered, as a (students, KCs) mask.

        It has no rows unless the stopping rule judges each KC apart.
        """
        failed = self.failed
        if self.replay is None or not self.replay.by_kc or not failed.any():
            return np.zeros((0, len(self.kcs)), bool)
        student, kc = self.replay.unmastered()
        theirs = failed[student]
        blocked = np.zeros((failed.sum(), len(self.kcs)), bool)
        blocked[np.cumsum(failed)[student[theirs]] - 1, kc[theirs]] = True
        return blocked
