"""Scores for changing a few KCs while the rest of a fitted AFM stays as it is."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from beadtrace.auditing.detectors.runs import place_in_run
from beadtrace.auditing.detectors.statistics import Effect
from beadtrace.auditing.edits.curve import curve_scores
from beadtrace.models.base import log_probabilities
from beadtrace.models.histories import Bools, Floats, Histories, Ints
from beadtrace.models.logistic import AFM
from beadtrace.models.logistic.ability import with_running_ability
from beadtrace.models.logistic.solver import probability, solve

_LEAST_ERRORS = 5


@dataclass(frozen=True, eq=False)
class Kc:
    name: str
    steps: Ints
    rows: Ints  # Its attempts, in the order of the histories.


class Judge:
    """Refitting only the learning curves that change is quick, and can only understate a gain."""

    def __init__(self, histories: Histories, folds: Ints) -> None:
        """folds: each attempt's fold, the same for all of a student's attempts."""
        self.correct, self.student, self.folds = histories.correct, histories.students.ids, folds
        afm = AFM().fit(histories)
        self._curves = {kc: curve for kc, *curve in afm.params["kc", "intercept", "slope"].rows()}
        self._fitted = afm.fitted_logits(histories)
        # Ability comes from each student's earlier answers here, as it would in a tutor.
        self._predicted = with_running_ability(afm.logits(histories), histories)
        chance = probability(self._fitted)
        self.surprise, self.variance = self.correct - chance, chance * (1 - chance)
        self._scores = log_probabilities(self.correct, chance)
        self._share = cache(self._share_of)
        self._removed = np.zeros(len(histories))

    def gain(self, old: list[Kc], new: list[Ints]) -> float:
        """The rise in log-likelihood if KCs on these sets of rows replace `old`."""
        return sum(
            float((self._refitted(rows, old, held_out=False) - self._scores[rows]).sum())
            for rows in new
        )

    def held_out_gain(self, old: list[Kc], new_by_fold: list[list[Ints]]) -> float:
        """The same, with each student scored by curves that were fitted to the other students.

        new_by_fold: the new KCs' rows as found without each fold, or once if no answers chose them.
        """
        total = 0.0
        for fold, new in enumerate(new_by_fold):
            for rows in new:
                scores = self._refitted(rows, old, held_out=True)
                if not old:
                    scores -= log_probabilities(
                        self.correct[rows], probability(self._predicted[rows])
                    )
                total += scores[(self.folds[rows] == fold) | (len(new_by_fold) == 1)].sum()
        return float(total - sum(self._refitted(kc.rows, old, held_out=True).sum() for kc in old))

    def is_constant(self, rows: Ints) -> bool:
        return bool(self.correct[rows].all() or not self.correct[rows].any())

    def is_estimable(self, rows: Ints) -> bool:
        """Whether a curve on these rows is pinned down by both outcomes.

        With hardly an error after the first opportunity its slope runs away, and it then bets
        everything against the next student who errs.
        """
        correct, student = self.correct[rows], self.student[rows]
        later = correct[1:][student[1:] == student[:-1]]
        errors = ~(later if len(later) else correct)
        return bool(errors.sum() >= _LEAST_ERRORS and correct.any())

    def difficulty(self, rows: Ints, marked: Bools) -> Effect:
        """How much harder the marked rows are, in logits, at equal practice and ability."""
        practice = np.log1p(place_in_run(self.student[rows]))
        design = np.stack([marked, np.ones(len(rows)), practice]).T
        fit = solve(design, self.correct[rows], np.full(3, 0.1), offset=self._predicted[rows])
        return Effect(-fit.weights[0], np.sqrt(np.linalg.inv(fit.hessian)[0, 0]))

    def _refitted(self, rows: Ints, old: list[Kc], *, held_out: bool) -> Floats:
        """Each row's log-probability, with one new curve in place of those of `old`."""
        for kc in old:
            self._removed[kc.rows] += self._share(kc)
        offset = (self._predicted if held_out else self._fitted)[rows] - self._removed[rows]
        for kc in old:
            self._removed[kc.rows] = 0
        return curve_scores(self.correct[rows], self.student[rows], offset, held_out=held_out)

    def _share_of(self, kc: Kc) -> Floats:
        """What a KC adds to the logits of its rows."""
        intercept, slope = self._curves.get(kc.name, (0.0, 0.0))
        return np.asarray(intercept + slope * place_in_run(self.student[kc.rows]))
