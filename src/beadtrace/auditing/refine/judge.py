"""Scores for changing a few KCs while the rest of a fitted AFM stays as it is."""

from dataclasses import dataclass

import numpy as np

from beadtrace.auditing.diagnosis.runs import place_in_run
from beadtrace.auditing.diagnosis.statistics import Effect
from beadtrace.models.histories import Bools, Floats, Histories, Ints
from beadtrace.models.logistic import AFM
from beadtrace.models.logistic.ability import with_running_ability
from beadtrace.models.logistic.estimators import WEAK_PENALTY
from beadtrace.models.logistic.solver import log_likelihood, probability, solve

_PENALTY = np.full(2, WEAK_PENALTY)
_NONNEGATIVE = np.array([False, True])


@dataclass(frozen=True, eq=False)
class Kc:
    name: str
    steps: Ints
    rows: Ints  # Its attempts, in the order of the histories.


class Judge:
    """Refitting one learning curve takes a millisecond, and can only understate a gain."""

    def __init__(self, histories: Histories, folds: Ints) -> None:
        """folds: each attempt's fold, the same for all of a student's attempts."""
        self.correct, self.student, self.folds = histories.correct, histories.students.ids, folds
        afm = AFM().fit(histories)
        logits = afm.logits(histories)
        self.curves = {kc: curve for kc, *curve in afm.params["kc", "intercept", "slope"].rows()}
        self.fitted = afm.fitted_logits(histories)
        self.predicted = with_running_ability(logits, histories)
        chance = probability(self.fitted)
        self.surprise, self.variance = self.correct - chance, chance * (1 - chance)

    def gain(self, old: list[Kc], new: list[Ints]) -> float:
        """The rise in log-likelihood if KCs on these sets of rows replace `old`."""
        rise = 0.0
        for rows in new:
            design, offset = self._curve(rows, self.fitted, old)
            correct = self.correct[rows]
            fit = solve(design, correct, _PENALTY, offset=offset, nonnegative=_NONNEGATIVE)
            rise += fit.log_likelihood - log_likelihood(self.fitted[rows], correct)
        return rise

    def held_out(self, old: list[Kc], new: list[Ints], fold: int) -> float:
        """One fold's log-likelihood on these rows, with their curves fitted to the other folds.

        Ability comes from each student's earlier answers, as it would in a tutor.
        """
        total = 0.0
        for rows in new:
            design, offset = self._curve(rows, self.predicted, old)
            correct, test = self.correct[rows], self.folds[rows] == fold
            weights = solve(
                design[~test],
                correct[~test],
                _PENALTY,
                offset=offset[~test],
                nonnegative=_NONNEGATIVE,
            ).weights
            total += log_likelihood(design[test] @ weights + offset[test], correct[test])
        return total

    def difficulty(self, rows: Ints, marked: Bools) -> Effect:
        """How much harder the marked rows are, in logits, at equal practice and ability."""
        practice = np.log1p(place_in_run(self.student[rows]))
        design = np.stack([marked, np.ones(len(rows)), practice]).T
        fit = solve(design, self.correct[rows], np.full(3, 0.1), offset=self.predicted[rows])
        return Effect(-fit.weights[0], np.sqrt(np.linalg.inv(fit.hessian)[0, 0]))

    def _curve(self, rows: Ints, logits: Floats, without: list[Kc]) -> tuple[Floats, Floats]:
        """The design of a KC on these rows, and their logits less the parts of `without`."""
        offset = logits[rows]
        for kc in without:
            intercept, slope = self.curves.get(kc.name, (0.0, 0.0))
            own = intercept + slope * place_in_run(self.student[kc.rows])
            at = np.minimum(np.searchsorted(kc.rows, rows), len(kc.rows) - 1)
            offset -= own[at] * (kc.rows[at] == rows)
        return np.stack([np.ones(len(rows)), place_in_run(self.student[rows])]).T, offset
