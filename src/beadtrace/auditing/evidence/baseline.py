"""One sample of a workspace's students, and the item response model fitted to their answers."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import logit

from beadtrace.arrays import renumbered
from beadtrace.auditing.evidence.answers import Answers
from beadtrace.auditing.evidence.steps import IS_ASSESSED, shared_answers, step_table
from beadtrace.evaluation.splits import sample_students
from beadtrace.logs.schema import PRACTICE, SCAFFOLD
from beadtrace.models.histories import Bools, Floats, Histories, Ints
from beadtrace.models.logistic import item_response
from beadtrace.models.logistic.item_response import DISCRIMINATION, INTERCEPT, LEARNING

# An effect that matters shows in this many attempts, so larger workspaces are sampled.
_ATTEMPTS_A_KC = 6_000
_SAMPLED_ATTEMPTS = 60_000, 200_000  # The fewest and the most.
# KCs share one discrimination. With its own, a much practised KC would come to define ability.
_SPREADS = item_response.Spreads(items=(0.7, 0.3, 0.0), groups=(1.0, 0.0, 0.3))
_TOLERANCE = 0.1  # In standard errors.
_fit_robustly = partial(item_response.fit_item_response, robust=True, tolerance=_TOLERANCE)
_NEARLY_ALL = 0.8


class Totals(NamedTuple):
    """The size, mean value and standard error of each group of attempts, such as a step's."""

    attempts: Floats
    students: Floats
    mean: Floats
    se: Floats  # It counts students, whose own attempts are not independent, as the evidence.


class Baseline:
    """An item response model of one workspace, fitted to a sample of its students.

    It estimates each student's ability, each step's difficulty and discrimination, and each KC's
    learning rate. Arrays have one entry for each attempt of `sample`, unless they say otherwise.
    """

    def __init__(self, histories: Histories) -> None:
        """Draw the sample of students from all of a workspace's attempts, practice or not."""
        self.histories = histories
        wanted = int(np.clip(_ATTEMPTS_A_KC * histories.kcs.names.height, *_SAMPLED_ATTEMPTS))
        self.chosen = sample_students(histories, wanted, len(histories))
        if "role" in histories.columns:  # However rare practice is, the sample needs some.
            practised = histories.equals("role", PRACTICE).argmax()
            self.chosen = self.chosen.copy()
            self.chosen[histories.students.ids[practised]] = True
        sampled = histories if self.chosen.all() else histories.of_students(self.chosen)
        self.sample = Answers(sampled)
        self.scale = len(histories) / len(sampled)  # From the sample's totals to the workspace's.
        self.student_scale = len(self.chosen) / self.chosen.sum()
        self.answers = shared_answers(histories)
        self.steps = step_table(histories, self.answers)  # Of every student.
        in_sample = np.repeat(self.chosen, np.diff(histories.student_starts))
        self.step: Ints = histories.items.ids[in_sample].astype(np.intp)  # Its row in `steps`.

    @cached_property
    def is_assessed(self) -> Bools:
        """For each step, whether it tests the student: false for survey prompts and scaffolds."""
        return self.steps.select(IS_ASSESSED).to_series().to_numpy()

    @cached_property
    def item(self) -> Ints:
        """Each attempt's item (its step) in the model, numbered from 0 with no number unused."""
        return renumbered(self.sample.item)

    @cached_property
    def step_of_item(self) -> Ints:
        """Each item's row in `steps`."""
        step = np.empty(self.item.max() + 1, np.intp)
        step[self.item] = self.step
        return step

    @cached_property
    def kc_of_item(self) -> Ints:
        """The number of each item's first KC.

        After the KCs come two more numbers: for untagged items, and for prompts and scaffolds.
        """
        untagged = len(self.sample.kcs)
        kc = np.empty(self.item.max() + 1, np.intp)
        kc[self.item] = np.where(self.is_assessed[self.step], self.sample.first_kc, untagged + 1)
        return kc

    @cached_property
    def kc(self) -> Ints:
        """The number of the first KC of each attempt's step.

        Untagged steps share one further number, and survey prompts and scaffolds another.
        """
        return self.kc_of_item[self.item]

    def group_of(self, rows: Ints) -> np.intp:
        """Return the fitted KC, as numbered in `kc`, that most of these attempts count under."""
        return np.bincount(self.kc[rows]).argmax()

    @cached_property
    def practice(self) -> Floats:
        """For each attempt, log(1 + the student's earlier attempts at its KC).

        The model multiplies this by the KC's learning rate. It is 0 throughout if `is_one_test`.
        """
        return np.log1p(self.sample.opportunity) * (not self.is_one_test)

    @property
    def is_one_test(self) -> bool:
        """Whether the workspace is a test with at most one KC, so that no learning is modelled."""
        return self.is_test and len(self.sample.kcs) <= 1

    @cached_property
    def is_test(self) -> bool:
        """Whether the workspace looks like a test: nearly every student meets each step, once."""
        marked = self.is_assessed[self.step]
        cells = np.count_nonzero(np.bincount(self.step[marked])) * self.chosen.sum()
        met = np.sum(marked & self.first_meeting)
        return bool(self.sample.names_steps and met > _NEARLY_ALL * max(cells, marked.sum()))

    @cached_property
    def fit(self) -> item_response.ItemResponseFit:
        """The item response model, fitted to the whole sample."""
        return self.fit_to(np.arange(len(self.sample)), self.sample.student, self.item)

    def fit_to(self, rows: Ints, student: Ints, item: Ints) -> item_response.ItemResponseFit:
        """Fit the item response model to some rows of the sample, and return the fit.

        `student` and `item` number each of those rows' student and item, from 0.
        """
        group = np.empty(item.max() + 1, np.intp)
        group[item] = self.kc[rows]
        score, practice = self.sample.score[rows], self.practice[rows]
        return _fit_robustly(student, item, score, _SPREADS, group=group, practice=practice)

    @property
    def ability(self) -> Floats:
        """For each attempt, its student's ability as estimated from all their other answers.

        The unit is the standard deviation among students.
        """
        return self.fit.rest_ability

    def chance(self, parameters: Floats) -> Floats:
        """Return each attempt's chance of being right, given its student's ability and practice.

        parameters: an intercept, discrimination and learning rate for each attempt, as three rows.
        """
        level = parameters[INTERCEPT] + parameters[LEARNING] * self.practice
        return self.chance_at(level, parameters[DISCRIMINATION])

    def chance_at(self, level: Floats | float, discrimination: Floats | float) -> Floats:
        """Return each attempt's chance of being right, given its student's ability.

        level: the log odds of a right answer from a student of average ability.
        discrimination: how much those log odds rise with each standard deviation of ability.
        """
        variance = self.fit.rest_variance
        return item_response.chance_of_right(level, discrimination, self.ability, variance)

    @cached_property
    def expected(self) -> Floats:
        """The chance of a right answer that the fitted model gives each attempt."""
        return self.chance(self.fit.items.mean[:, self.item])

    @cached_property
    def expected_of_kc(self) -> Floats:
        """Each attempt's chance of being right, had its step been typical of its KC."""
        return self.chance(self.fit.groups.mean[:, self.kc])

    def expected_at_error_rate(self, error_rate: float) -> Floats:
        """Return each attempt's chance of being right, had all steps been equally difficult.

        That difficulty is chosen so that these students' mean error rate would be `error_rate`.
        """
        level = logit(1 - error_rate)
        for _ in range(4):
            chance = self.chance_at(level, self.fit.centre[DISCRIMINATION])
            level += (1 - error_rate - chance.mean()) / np.mean(chance * (1 - chance))
        return chance

    def totals(self, values: Floats, rows: Ints, group: Ints, groups: int) -> Totals:
        """Return `Totals`: each group's attempts, students, mean of `values` and standard error.

        values: a number for each attempt of the sample.
        rows, group: the attempts to use, and the group number of each.
        groups: how many groups there are.
        """
        shape = groups, int(self.sample.student[-1]) + 1
        # One complex number carries a student's sum and count through one sparse addition.
        cells = sparse.csr_array((values[rows] + 1j, (group, self.sample.student[rows])), shape)
        students = np.diff(cells.indptr)
        owner = np.repeat(np.arange(groups), students)
        attempts = np.bincount(group, minlength=groups).astype(np.float64)
        mean = np.bincount(group, values[rows], groups) / attempts.clip(1)
        deviations = cells.data.real - mean[owner] * cells.data.imag
        se = np.sqrt(np.bincount(owner, deviations**2, groups)) / attempts.clip(1)
        return Totals(attempts, students.astype(np.float64), mean, se)

    def by_step(self, values: Floats) -> Floats:
        """Average a value of each attempt by step. A step that the sample lacks gets NaN."""
        attempts = np.bincount(self.step, minlength=self.steps.height)
        return np.bincount(self.step, values, len(attempts)) / np.where(attempts, attempts, np.nan)

    @cached_property
    def first_meeting(self) -> Bools:
        """Whether each attempt is the student's first at its step. Those are independent."""
        pair = self.sample.student.astype(np.int64) * self.steps.height + self.step
        return pl.Series(pair).is_first_distinct().to_numpy()

    def step_parameters(self) -> pl.DataFrame:
        """Return a table of each step's fitted `difficulty` and `discrimination`.

        Both come with standard errors. The rows match those of `steps`, and are null for a step
        that the sample lacks. Difficulty is taken at the mean amount of practice that students have
        when they meet the step.
        """
        items, weights = self.fit.items, np.zeros_like(self.fit.items.mean)
        weights[INTERCEPT] = 1
        weights[LEARNING] = np.bincount(self.item, self.practice) / np.bincount(self.item)
        columns = {
            "difficulty": -(weights * items.mean).sum(axis=0),
            "difficulty_se": np.sqrt(np.einsum("in,ijn,jn->n", weights, items.covariance, weights)),
            "discrimination": items.mean[DISCRIMINATION],
            "discrimination_se": items.se[DISCRIMINATION],
        }
        means = {name: self.by_step(each[self.item]).round(4) for name, each in columns.items()}
        return pl.DataFrame(means, nan_to_null=True)

    @cached_property
    def choosers(self) -> pl.DataFrame:
        """A table of the common answers to each step, with the ability of those who gave them.

        It is `answers` with two more columns: `sampled`, how many sampled students gave the answer
        when they first met the step, and `ability`, their mean ability.
        """
        if self.answers.is_empty():
            return self.answers.with_columns(sampled=pl.lit(0), ability=pl.lit(None, pl.Float64))
        key = ["item", "answer", "correct"]
        firsts = self.given.filter(self.first_meeting)
        means = firsts.group_by(key).agg(sampled=pl.len(), ability=pl.col("ability").sort().mean())
        return self.answers.join(means, key, "left", maintain_order="left")

    @cached_property
    def given(self) -> pl.DataFrame:
        """A table of what each sampled attempt answered, and how able its student is.

        The columns are `item` (the step's row in `steps`), `correct`, `answer` and `ability`.
        """
        columns = {"item": self.step.astype(np.int32), "correct": self.sample.correct}
        answer = self.sample.histories.column("answer") if self.sample.has("answer") else None
        table = pl.DataFrame(columns)
        return table.with_columns(answer=pl.lit(answer, pl.String), ability=self.ability)

    def reliability(self) -> float | None:
        """Return Cronbach's alpha if the workspace is a test and alpha is defined, or else None."""
        if not self.is_test:
            return None
        rows = np.flatnonzero(self.first_meeting & self.is_assessed[self.step])
        student, step = self.sample.student[rows], renumbered(self.step[rows])
        steps = step.max() + 1
        score, takers = self.sample.score[rows], np.bincount(step)
        deviation = score - (np.bincount(step, score) / takers)[step]
        of_totals = np.square(np.bincount(student, deviation)).sum()
        if steps < 2 or not of_totals:
            return None
        return float(steps / (steps - 1) * (1 - deviation @ deviation / of_totals))


def without_stray_scaffolds(histories: Histories) -> Histories:
    """Return the attempts without scaffolded (helped) answers to steps also answered unaided.

    Such answers would distort the difficulty of those steps.
    """
    if "role" not in histories.columns:
        return histories
    helped, items = histories.equals("role", SCAFFOLD), histories.items.ids
    stray = helped & (np.bincount(items, ~helped) > 0)[items]
    return histories.of_attempts(~stray) if stray.any() else histories
