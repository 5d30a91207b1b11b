"""A workspace's answers, and what item difficulty and ability alone expect of them."""

from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from beadtrace.auditing.edits.edit import Step
from beadtrace.compiled import kernel
from beadtrace.models.histories import Bools, Floats, Histories, Ints

KcRows = dict[str, Ints]
"""A KC model: each KC's attempts, ascending."""

FAST, SLOW = 0.6, 0.93  # How much of a surprise is left after one more opportunity.
_ABILITY_PRECISION = 2.0  # Of the prior on a student's ability, in logits.
_ITEM_PRECISION = 1.5  # Of the prior on an item's ease around its KC's.
_MOST_OPPORTUNITIES = 60


class Answers:
    """Arrays have one entry an attempt, in the order of `histories`."""

    def __init__(self, histories: Histories) -> None:
        self.histories = histories
        self.correct = np.array(histories.correct)
        self.student = histories.students.ids.astype(np.intp)
        self.names_steps = "problem" in histories.columns or "step" in histories.columns

    def __len__(self) -> int:
        return len(self.correct)

    @cached_property
    def kcs(self) -> KcRows:
        """The log's own KC model."""
        tags = self.histories.kcs
        rows = members(tags.ids, tags.names.height)
        attempts = self.histories.tag_rows.astype(np.intp)
        return {kc: attempts[own] for kc, own in zip(tags.names["kc"], rows, strict=True)}

    @cached_property
    def first_kc(self) -> Ints:
        """An attempt without a KC gets the number after the last KC's."""
        tags, untagged = self.histories.kcs, len(self.kcs)
        first = np.append(tags.ids, untagged)[tags.starts[:-1]]
        return np.where(np.diff(tags.starts) > 0, first, untagged).astype(np.intp)

    @cached_property
    def item(self) -> Ints:
        """Numbers the steps; in a log that names none, each opportunity at each KC."""
        if self.names_steps:
            return self.histories.items.ids.astype(np.intp)
        opportunity = np.zeros(len(self), np.intp)
        for rows in self.kcs.values():
            opportunity[rows] = places(self.student[rows])
        return self.first_kc * _MOST_OPPORTUNITIES + opportunity.clip(max=_MOST_OPPORTUNITIES - 1)

    @cached_property
    def steps(self) -> list[Step]:
        """The name of each `item`, in a log that names steps."""
        names = self.histories.items.names
        columns = (names[key] if key in names else [None] * len(names) for key in Step._fields)
        return list(map(Step, *map(list, columns)))

    @cached_property
    def step_ids(self) -> dict[Step, int]:
        return {step: number for number, step in enumerate(self.steps)}

    @cached_property
    def ease(self) -> Floats:
        """The item's log odds among the other students, shrunk towards its KC's."""
        chance = np.full(len(self), (self.correct.sum() + 1) / (len(self) + 2))
        for group, weight in (self.first_kc, None), (self.item, _ITEM_PRECISION):
            others, rights = np.zeros((2, len(self)))
            totals = np.zeros((2, group.max() + 1))
            _among_others(
                group, self.histories.student_starts, self.correct, totals, others, rights
            )
            pseudo = 2.0 if weight is None else weight / (chance * (1 - chance)).clip(0.1)
            chance = (rights + pseudo * chance) / (others + pseudo)
        return np.asarray(logit(chance))

    @cached_property
    def ability(self) -> Floats:
        """In logits, from the student's earlier answers alone."""
        ability = np.empty(len(self))
        _running_ability(self.histories.sequence_starts, self.correct, self.ease, ability)
        return ability

    @cached_property
    def chance(self) -> Floats:
        return np.asarray(expit(self.ease + self.ability))

    @cached_property
    def surprise(self) -> Floats:
        return self.correct - self.chance


def places(runs: Ints) -> Ints:
    """How many rows with the same key come just before each one."""
    rows, opens = np.arange(len(runs)), np.diff(runs, prepend=-1) != 0
    return rows - np.maximum.accumulate(rows * opens)


def members(groups: Ints, count: int) -> list[Ints]:
    """The rows of each group, ascending."""
    order = np.argsort(groups.astype(np.min_scalar_type(count)), kind="stable")
    ends = np.cumsum(np.bincount(groups, minlength=count)).tolist()
    return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def history(student: Ints, surprise: Floats) -> Floats:
    """(rows, 4): what a student's earlier attempts at one KC say before each attempt.

    Fast and slow fading sums of surprises, the log of the count, and whether there are none.
    """
    features = np.empty((len(student), 4))
    _trace(student, surprise, features)
    return features


@kernel
def _trace(student: Ints, surprise: Floats, features: Floats) -> None:
    fast = slow = count = 0.0
    for row in range(len(student)):
        if row and student[row] != student[row - 1]:
            fast = slow = count = 0.0
        features[row, 0], features[row, 1] = fast, slow
        features[row, 2], features[row, 3] = np.log(1 + count), count == 0
        fast, slow, count = FAST * fast + surprise[row], SLOW * slow + surprise[row], count + 1


@kernel
def _among_others(
    group: Ints, starts: Ints, correct: Bools, totals: Floats, attempts: Floats, rights: Floats
) -> None:
    """For each row, the attempts and right answers of the other students in its group."""
    for row in range(len(group)):
        totals[0, group[row]] += 1
        totals[1, group[row]] += correct[row]
    for student in range(len(starts) - 1):
        for sign in (-1, 1):
            for row in range(starts[student], starts[student + 1]):
                if sign > 0:
                    totals[0, group[row]] += 1
                    totals[1, group[row]] += correct[row]
                else:
                    totals[0, group[row]] -= 1
                    totals[1, group[row]] -= correct[row]
            if sign < 0:
                for row in range(starts[student], starts[student + 1]):
                    attempts[row], rights[row] = totals[0, group[row]], totals[1, group[row]]


@kernel
def _running_ability(starts: Ints, correct: Bools, ease: Floats, abilities: Floats) -> None:
    for sequence in range(len(starts) - 1):
        ability, precision = 0.0, _ABILITY_PRECISION
        for row in range(starts[sequence], starts[sequence + 1]):
            abilities[row] = ability
            chance = 1 / (1 + np.exp(-ease[row] - ability))
            precision += chance * (1 - chance)
            ability += (correct[row] - chance) / precision
