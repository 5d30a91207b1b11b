"""A workspace's answers as arrays, and their chances given step difficulty and student ability."""

from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import expit, logit

from beadtrace.arrays import opens_run, place_in_run
from beadtrace.auditing.evidence.step_name import StepName
from beadtrace.auditing.evidence.steps import LONGEST_STEP
from beadtrace.auditing.stopping.problems import problem_numbers
from beadtrace.compiled import kernel
from beadtrace.models.coding import ranges
from beadtrace.models.histories import Bools, Floats, Histories, Ints, encode, first_kcs
from beadtrace.models.logistic.ability import running_ability

KcRows = dict[str, Ints]
"""A KC model: each KC's attempts, ascending."""

ABILITY_SPREAD = 0.7  # Of the prior on a student's ability, in logits.
LAST_COUNTED = 60  # Later opportunities, or places in a problem, are taken as one.


class Answers:
    """A workspace's attempts as arrays, with each step's ease and each student's ability.

    Arrays have one entry for each attempt, in the order of `histories`.
    """

    def __init__(self, histories: Histories) -> None:
        self.histories = histories
        self.correct = np.array(histories.correct)
        self.score = histories.scores  # The share of full marks: 0 or 1 without partial credit.
        self.has = histories.has
        self.student = histories.students.ids.astype(np.intp)
        given = (key for key in StepName._fields if key in histories.columns)
        self.named_by = [key for key in given if histories.items.names[key].count()]
        self.names_steps = bool(self.named_by)

    def __len__(self) -> int:
        return len(self.correct)

    def numbers(self, name: str) -> Floats:
        """Return a column as numbers, with NaN where it has no value. Times are in seconds."""
        column = self.histories.column(name)
        if column.dtype == pl.Datetime:
            return (column.dt.epoch("ms") / 1000).to_numpy()
        return column.cast(pl.Float64).to_numpy()

    @cached_property
    def days(self) -> Floats:
        """Each attempt's date, in days since 1970; NaN where the log has no time."""
        if not self.has("time"):
            return np.full(len(self), np.nan)
        return self.histories.column("time").dt.epoch("d").cast(pl.Float64).to_numpy()

    @cached_property
    def place(self) -> Ints:
        """For each attempt, how many of the same student's attempts are known to come before it."""
        return ranges(0, np.diff(self.histories.sequence_starts))

    @cached_property
    def opportunity(self) -> Ints:
        """For each attempt, how often the student has met its first KC before.

        Steps without a KC are counted together, as if they were one more KC.
        """
        opportunity, untagged = np.zeros(len(self), np.intp), self.first_kc == len(self.kcs)
        opportunity[untagged] = place_in_run(self.student[untagged])
        for number, rows in enumerate(self.kcs.values()):
            own = self.first_kc[rows] == number
            opportunity[rows[own]] = place_in_run(self.student[rows])[own]
        return opportunity

    @cached_property
    def visit(self) -> Ints:
        """The number of each attempt's visit: one stay of one student in one problem.

        Where the log does not name problems, each attempt is a visit.
        """
        if "problem" in self.named_by and not self.histories.ordered_by_kc:
            opens = opens_run(problem_numbers(self.histories)) | (self.place == 0)
            if opens.sum() >= 2 * (self.student[-1] + 1):  # Else it names something larger.
                return np.cumsum(opens, dtype=np.intp) - 1
        return np.arange(len(self))

    @cached_property
    def seconds(self) -> Floats | None:
        """Each attempt's duration, as logged or else until the next one; NaN where unknown.

        The result is None if half of the attempts or more have no believable duration above zero.
        """
        if self.has("seconds"):
            seconds = self.numbers("seconds")
        elif self.has("time") and not self.histories.ordered_by_kc:
            pauses = np.diff(self.numbers("time"), prepend=0)
            seconds = np.roll(np.where(self.place > 0, pauses, np.nan), -1)
        else:
            return None
        believable = (seconds >= 0) & (seconds <= LONGEST_STEP)
        is_timed = (believable & (seconds > 0)).mean() > 0.5
        return np.where(believable, seconds, np.nan) if is_timed else None

    @cached_property
    def kcs(self) -> KcRows:
        """The log's own KC model: each KC's name, and the rows of its attempts."""
        tags = self.histories.kcs
        rows = members(tags.ids, tags.names.height)
        attempts = self.histories.tag_rows.astype(np.intp)
        return {kc: attempts[own] for kc, own in zip(tags.names["kc"], rows, strict=True)}

    @cached_property
    def first_kc(self) -> Ints:
        """The number of each attempt's first KC. With no KC, it is one past the last KC's."""
        first = first_kcs(self.histories.kcs).astype(np.intp)
        return np.where(first < 0, len(self.kcs), first)

    @cached_property
    def item(self) -> Ints:
        """The number of each attempt's item, which is the step that was attempted.

        In a log that names no steps, an item is one opportunity at one KC, such as everyone's
        third.
        """
        if self.names_steps:
            return self.histories.items.ids.astype(np.intp)
        opportunity = self.opportunity.clip(max=LAST_COUNTED - 1)
        return np.asarray(self.first_kc * LAST_COUNTED + opportunity)

    def students(self, rows: Ints) -> int:
        """Count the students who made these attempts, whose rows must be in ascending order."""
        return int(np.count_nonzero(opens_run(self.student[rows])))

    def steps_at(self, items: Ints) -> tuple[StepName, ...]:
        """Return the problem and step name of each of these items. The log must name steps."""
        names = self.histories.named_items.names[items]
        return tuple(map(StepName, names["problem"], names["step"]))

    def name_ids(self, column: str) -> Ints:
        """Return a number for each item's name in `column`, which is "problem" or "step".

        Names are numbered in sorted order, and a missing name counts as "".
        """
        return encode(self.histories.items.names.select(column).fill_null("")).ids.astype(np.intp)

    @cached_property
    def step_ids(self) -> dict[StepName, int]:
        """A map from each step's name to its item number, as `item` gives it."""
        items = np.arange(self.histories.items.names.height)
        return dict(zip(self.steps_at(items), items.tolist(), strict=True))

    @cached_property
    def ease(self) -> Floats:
        """For each attempt, the log odds that other students answer its step correctly.

        The estimate is shrunk towards that of the step's KC.
        """
        overall = (self.correct.sum() + 1) / (len(self) + 2)
        attempts, rights = self._among_others(self.first_kc)
        of_kc = (rights + 2 * overall) / (attempts + 2)
        attempts, rights = self._among_others(self.item)
        spread = _item_variance(self.item, self.correct, of_kc)
        weight = 1 / (spread * of_kc * (1 - of_kc)).clip(0.03)
        return np.asarray(logit((rights + weight * of_kc) / (attempts + weight)))

    @cached_property
    def item_attempts(self) -> Ints:
        """For each attempt, how many attempts all students together made at the same step."""
        return np.bincount(self.item)[self.item]

    def _among_others(self, group: Ints) -> Floats:
        """Count, for each attempt, what the other students did in its group, such as its KC.

        Returns two rows: their number of attempts, and their number of right answers.
        """
        totals = np.array([np.bincount(group), np.bincount(group, self.correct)], np.float64)
        others = np.empty((2, len(self)))
        _leave_out(group, self.histories.student_starts, self.correct, totals, others[0], others[1])
        return others

    @cached_property
    def ability(self) -> Floats:
        """The student's ability before each attempt, in logits, from their earlier answers."""
        return running_ability(self.ease, self.histories, ABILITY_SPREAD)[1]

    @cached_property
    def chance(self) -> Floats:
        """Each attempt's chance of being right, from its item's ease and its student's ability."""
        return np.asarray(expit(self.ease + self.ability))

    @cached_property
    def variance(self) -> Floats:
        """The variance of each attempt's outcome, p(1 - p), where p is its predicted `chance`."""
        return self.chance * (1 - self.chance)

    @cached_property
    def surprise(self) -> Floats:
        """Each attempt's residual: 1 if right or 0 if wrong, minus its predicted `chance`."""
        return self.correct - self.chance


def _item_variance(item: Ints, correct: Bools, chance: Floats) -> float:
    """Estimate how much steps of one KC differ in difficulty, as a variance of log odds.

    It uses the products of residuals from pairs of answers to one item.
    """
    products, expected = (
        np.square(np.bincount(item, terms)).sum() - terms @ terms
        for terms in (correct - chance, chance * (1 - chance))
    )
    return float(np.clip((products + 1) / (expected + 2), 0.2, 1.5))


def members(groups: Ints, count: int) -> list[Ints]:
    """Given each row's group number, list the rows of each of `count` groups, ascending."""
    order = np.argsort(groups.astype(np.min_scalar_type(count)), kind="stable")
    ends = np.cumsum(np.bincount(groups, minlength=count)).tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def union(sets: list[Ints]) -> Ints:
    """Return the union of some ascending arrays of row numbers, in about linear time."""
    rows = np.sort(np.concatenate([np.zeros(0, np.intp), *sets]), kind="stable")
    return rows[opens_run(rows)]


@kernel
def _leave_out(
    group: Ints, starts: Ints, correct: Bools, totals: Floats, attempts: Floats, rights: Floats
) -> None:
    """For each attempt, count the other students' attempts and right answers in its group.

    The counts are written into `attempts` and `rights`. `totals` has the same two counts for each
    group over all students, and `starts` says where each student's rows begin.
    """
    for student in range(len(starts) - 1):
        rows = range(starts[student], starts[student + 1])
        for row in rows:
            totals[0, group[row]] -= 1
            totals[1, group[row]] -= correct[row]
        for row in rows:
            attempts[row], rights[row] = totals[0, group[row]], totals[1, group[row]]
        for row in rows:
            totals[0, group[row]] += 1
            totals[1, group[row]] += correct[row]
