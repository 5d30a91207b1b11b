"""The held-out test of a change to a KC model: does it predict other students' answers better?

A KC model says which of a student's earlier answers bear on the next. The old model and the new are
both given each step's difficulty, the student's ability and practice, and an intercept for each
part, so a part that is merely harder, or merely later, gains nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit

from beadtrace.arrays import opens_run, place_in_run, renumbered
from beadtrace.auditing.edits.history import history
from beadtrace.auditing.edits.limits import MOST_LABELS
from beadtrace.auditing.evidence.answers import LAST_COUNTED, Answers, KcRows, members, union
from beadtrace.evaluation.intervals import FEWEST_STUDENTS, Z, mean_interval
from beadtrace.models.histories import Bools, Floats, Ints
from beadtrace.models.logistic.solver import solve

# Means and precisions of the weights: a constant, ability, and the four of `history`.
_PRIOR = np.array([[0, 1, 0.4, 0.1, 0, 0], [1, 8, 6, 25, 8, 4]], float)
_FURTHER_PRIOR = (0.0, 1.0)
_LEAST_Z = 1.28  # Standard errors over students, by which a gain must exceed zero.
# No one knows how a step's several KCs combine. Averaging them errs by up to about this many nats
# an attempt, which an edit could win back though the KCs were right.
_MARGIN = 0.005


class Conclusion(StrEnum):
    """What the held-out test says of a change."""

    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "unclear"
    SAME = "same"  # Only names changed.
    TOO_FEW_STUDENTS = "too_few_students"
    NO_ORDER = "no_order"


_GAIN = (
    "{gain:+,.1f} nats (95% interval {low:+,.1f} to {high:+,.1f}) on {attempts:,} attempts, "
    "beyond item difficulty and ability"
)
_WORDING = {
    Conclusion.BETTER: f"Predicts held-out students better: {_GAIN}.",
    Conclusion.WORSE: f"Predicts held-out students worse: {_GAIN}.",
    Conclusion.UNCLEAR: f"Makes no clear difference to held-out students: {_GAIN}.",
    Conclusion.SAME: "Changes no prediction.",
    Conclusion.TOO_FEW_STUDENTS: f"Cannot be tested on fewer than {FEWEST_STUDENTS} students.",
    Conclusion.NO_ORDER: "Cannot be tested: the log has no order across KCs.",
}


@dataclass(frozen=True)
class Verdict:
    """The result of testing a change to a KC model: a gain in log-likelihood, with an interval."""

    outcome: Conclusion
    attempts: int  # Those whose prediction the change reaches.
    students: int
    gain: float | None = None  # In nats of held-out log-likelihood, over all those attempts.
    low: float | None = None  # Of a 95% interval over students.
    high: float | None = None
    margin: float = 0.0  # The gain that counts for nothing, on attempts that have several KCs.

    @property
    def se(self) -> float:
        """The standard error of the gain over students, or 0 if the change could not be tested."""
        return ((self.gain or 0) - (self.low or 0)) / Z

    def p_value(self, candidates: float = 1) -> float:
        """Return the gain's one-sided p-value, allowing for picking the best of `candidates`.

        A log-likelihood ratio against a sound model is about normal, with a mean of minus half its
        variance, so a gain of g lies at least sqrt(2g) deviations out. That takes answers as
        independent, so the gain must also be shared widely among the students. If it is not, or
        there is no gain, the result is 1.
        """
        gain = (self.gain or 0) - self.margin
        if gain <= _LEAST_Z * self.se:
            return 1.0
        return min(1.0, candidates * math.erfc(math.sqrt(gain)) / 2)

    def __str__(self) -> str:
        return _WORDING[self.outcome].format_map(vars(self))


def verdict_on(gains: Floats, student: Ints, margin: float = 0.0) -> Verdict:
    """Total the attempts' gains in log-likelihood into a `Verdict`, with an interval over students.

    The attempts must be sorted by student.
    """
    attempts, students = len(gains), int(np.count_nonzero(place_in_run(student) == 0))
    if not attempts or np.abs(gains).max() < 1e-9:
        return Verdict(Conclusion.SAME, attempts, students, 0.0, 0.0, 0.0)
    if students < FEWEST_STUDENTS:
        return Verdict(Conclusion.TOO_FEW_STUDENTS, attempts, students)
    gain, low, high, _ = (attempts * each for each in mean_interval(gains, student, seed=None))
    outcome = Conclusion.BETTER if low > 0 else Conclusion.WORSE if high < 0 else Conclusion.UNCLEAR
    return Verdict(outcome, attempts, students, gain, low, high, margin)


class Scorer:
    """Tests changes to one KC model on held-out students. It refits only the KCs that change."""

    def __init__(self, answers: Answers, kcs: KcRows) -> None:
        self.answers, self.kcs = answers, kcs

    @cached_property
    def tags(self) -> Ints:
        """The number of KCs that each attempt has."""
        return _counts(list(self.kcs.values()), len(self.answers))

    @cached_property
    def combination(self) -> Ints:
        """An id for each attempt, which is the same for attempts that have the same set of KCs."""
        return _groups(list(self.kcs.values()), len(self.answers))

    @cached_property
    def histories(self) -> Floats:
        """The four `history` features of each attempt, summed over its KCs, as (4, attempts)."""
        return _summed(list(self.kcs.values()), self.answers.student, self.answers.surprise)

    def verdict(self, old: list[Ints], new: list[Ints]) -> Verdict:
        """Test replacing the KCs `old` by the KCs `new` on held-out students. Return a `Verdict`.

        Each KC is given as an array of its attempts' numbers.
        """
        return self.verdict_on(*self.gains(old, new))

    def verdict_on(self, rows: Ints, gains: Floats) -> Verdict:
        """Sum the log-likelihood gains of the attempts `rows` into a `Verdict` with an interval."""
        margin = _MARGIN * np.count_nonzero(self.tags[rows] > 1)
        return verdict_on(gains, self.answers.student[rows], float(margin))

    def gains(self, old: list[Ints], new: list[Ints]) -> tuple[Ints, Floats]:
        """Return the attempts that replacing KCs `old` by `new` affects, and their held-out gains.

        A gain is the attempt's log-likelihood under the new KCs minus that under the old.
        """
        answers, rows = self.answers, union([*old, *new])
        if not len(rows):
            return rows, np.zeros(0)
        before, after = ([np.searchsorted(rows, kc) for kc in kcs] for kcs in (old, new))
        student, parts = answers.student[rows], _groups([*before, *after], len(rows))
        # Else a part that is merely harder would pass for surprising, where its steps are rare.
        surprise, variance = answers.surprise[rows], answers.variance[rows]
        shift = np.bincount(parts, surprise) / (np.bincount(parts, variance) + 1)
        centred = surprise - shift[parts] * variance
        # Where steps come in nearly one order, a step's ease holds the practice that is usual
        # there. Both models are told how far ahead of that the student is. Else a split would gain
        # by its two learning curves, which can bend to make up for counting practice twice.
        # The lead is a share of the longest run of practice, so that one prior suits every KC.
        count, step = place_in_run(student).clip(max=LAST_COUNTED), renumbered(answers.item[rows])
        ahead = (count - (np.bincount(step, count) / np.bincount(step))[step]) / (count.max() + 1)

        kept_tags = self.tags[rows] - _counts(before, len(rows))
        kept: Floats = np.zeros((0, len(rows)))  # The history on the KCs that are left alone.
        if shared := kept_tags.any():
            kept = self.histories.take(rows, axis=1) - _summed(before, student, surprise)
        # A part's intercept stands in for step difficulty, so far as steps are too rare to show it.
        room = np.sqrt(np.mean(1 / answers.item_attempts[rows]) / 2)
        scores = []
        for kcs in before, after:
            tags = (kept_tags + _counts(kcs, len(rows))).clip(1)
            mean = (_summed(kcs, student, centred) + (kept if shared else 0)) / tags
            # Beside other KCs both models get the same free weights, or fewer tags would win.
            groups = parts if shared else _groups(kcs, len(rows))
            features = [mean, kept / tags, ahead, room * _intercepts(parts, groups)]
            scores.append(self.log_likelihoods(rows, np.vstack(features), groups))
        return rows, scores[1] - scores[0]

    def all_log_likelihoods(self) -> Floats:
        """Return every attempt's held-out log-likelihood under this KC model."""
        mean = self.histories / self.tags.clip(1)
        return self.log_likelihoods(np.arange(len(self.answers)), mean, self.combination)

    def log_likelihoods(self, rows: Ints, features: Floats, groups: Ints) -> Floats:
        """Return these attempts' held-out log-likelihoods, by logistic regression in each group.

        features: (features, rows), beginning with the four of `history`.
        """
        answers, logits = self.answers, np.empty(len(rows))
        design = np.vstack([np.ones(len(rows)), answers.ability[rows], features])
        prior = np.column_stack([_PRIOR, *[_FURTHER_PRIOR] * (len(design) - _PRIOR.shape[1])])
        for own in members(groups, groups.max() + 1):
            at, own_design = rows[own], design.take(own, axis=1)
            given = answers.ease[at], answers.correct[at], answers.student[at]
            used = own_design.any(axis=1)
            logits[own] = held_out_logits(own_design[used], *given, prior[:, used])
        return np.asarray(log_expit(np.where(answers.correct[rows], logits, -logits)))


def _summed(kcs: Sequence[Ints], student: Ints, surprise: Floats) -> Floats:
    """Return the `history` features of each attempt, summed over the KCs that it has."""
    total = np.zeros((4, len(student)))
    for rows in kcs:
        for feature, own in zip(total, history(student[rows], surprise[rows]), strict=True):
            feature[rows] += own
    return total


def _intercepts(parts: Ints, groups: Ints) -> Floats:
    """Return 0/1 features that give each subset of attempts its own intercept within its group.

    `parts` and `groups` number each attempt's subset and group. A group's largest subset is the
    reference, and gets no feature.
    """
    sizes, group_of = np.bincount(parts), np.zeros(parts.max() + 1, np.intp)
    group_of[parts] = groups
    order, rank = np.lexsort((-sizes, group_of)), np.empty_like(group_of)
    rank[order] = place_in_run(group_of[order])
    return np.asarray(np.arange(1, min(rank.max(), MOST_LABELS) + 1)[:, None] == rank[parts])


def _counts(sets: Sequence[Ints], size: int) -> Ints:
    """Count how many of the sets each of `size` rows belongs to. There may be no sets."""
    return np.bincount(np.concatenate([np.zeros(0, np.intp), *sets]), minlength=size)


def _groups(sets: Sequence[Ints], size: int) -> Ints:
    """Give each of `size` rows an id from 0, equal for rows that belong to just the same sets."""
    groups, count = np.zeros(size, np.intp), 1
    for rows in sets:
        groups[rows] = count + (parts := renumbered(groups[rows]))
        count += parts.max(initial=-1) + 1
    return renumbered(groups)


def held_out_logits(
    features: Floats, offset: Floats, correct: Bools, student: Ints, prior: Floats
) -> Floats:
    """Fit a logistic regression, and return each attempt's log odds with its student left out.

    One Newton step takes a student out of the fit to everyone (Pregibon, 1981). Its direction
    comes from everyone's Hessian, and its length allows for the student's own leverage.

    features: (weights, attempts), with the attempts student by student.
    offset: a fixed part of each attempt's log odds.
    prior: (2, weights), the mean and the precision of each weight's normal prior.
    """
    means, precisions = prior
    offset = offset + means @ features
    fit = solve(features.T, correct, precisions, offset=offset, tolerance=1 / len(correct))
    chance, starts = expit(fit.logits), np.flatnonzero(opens_run(student))
    lengths = np.diff(starts, append=len(student))
    gradients = np.add.reduceat(features * (correct - chance), starts, axis=1)
    steps = np.linalg.inv(fit.hessian) @ gradients
    shifts = np.einsum("wa,wa->a", features, np.repeat(steps, lengths, axis=1))
    own = np.add.reduceat(shifts**2 * chance * (1 - chance), starts)
    leverage = own / ((steps * gradients).sum(axis=0) + 1e-12)
    return np.asarray(fit.logits - shifts / np.repeat(1 - leverage, lengths))
