"""The BKT parameters of a tutor, estimated from where it lets students go.

The tutor is taken to pass a student with a chance that is the product, over KCs, of a logistic
step at the threshold. The steps come out sharp where the tutor is an exact BKT, and soft where
the log shows its decisions only roughly. A student whom it has not passed may quit.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit

from beadtrace.auditing.stopping.replay import Decisions
from beadtrace.compiled import kernel
from beadtrace.models.histories import Bools, Floats, Ints

CONVENTIONAL = {"prior": 0.25, "learn": 0.2, "guess": 0.2, "slip": 0.1}
NEVER_IN_THE_WAY = (0.9999, 0.2, 0.45, 0.45)  # The rates of a KC that is not required.
MOST_KCS = 32

# Normal priors: on each rate's logit, then on the four shared terms of `StopModel`.
_RATE_SPREAD = np.array([1.5, 1.0, 0.8, 0.8])
_SHARED_MEAN, _SHARED_SPREAD = np.array([0.5, 3.0, -4.5, 0.0]), np.array([0.5, 1.5, 2.0, 0.5])
_FIRST_LOG_SHARPNESS = -1.0  # Blunt, so that every KC and decision steers the first steps.
_MOST_STEPS, _SETTLED_NATS = 60, 0.002
_NEGLIGIBLE = 1e-4  # A decision with less chance of a pass says nothing of the rates.


class StopModel(NamedTuple):
    rates: Floats  # (required KCs, 4): prior, learn, guess and slip.
    sharpness: float  # Of the step, per unit of log odds.
    lets_go: float  # The chance that a passed student stops at once.
    quitting: tuple[float, float]  # The logit of its hazard at problem 1, and by log problem.

    def quit_hazard(self, problem: Ints) -> Floats:
        hazard: Floats = expit(self.quitting[0] + self.quitting[1] * np.log(problem))
        return hazard


class StopFit(NamedTuple):
    model: StopModel
    passing: Floats  # Per decision: the chance that the tutor has passed the student.
    optimism: float  # The nats by which the fit flatters itself, against students left out.


class Beliefs:
    """The tutor's log odds on each required KC at each decision, under any rates."""

    def __init__(self, decisions: Decisions, required: Bools, keeps_mastery: bool) -> None:
        histories = decisions.histories
        tags = np.flatnonzero(required[histories.kcs.ids])
        self.kcs, self._keeps = int(required.sum()), keeps_mastery
        self._kc = (np.cumsum(required) - 1)[histories.kcs.ids[tags]]
        self._attempts = histories.tag_rows[tags]
        self._starts = np.searchsorted(tags, decisions.tag_starts)
        # Rows of the table of states: each KC's prior, then the state after each tag.
        latest = np.full((len(decisions), self.kcs), -1)
        latest[decisions.of_tag[tags], self._kc] = np.arange(len(tags))
        latest = np.maximum.accumulate(latest, axis=0)
        own = latest >= self._starts[decisions.student][:, None]
        self.rows = np.where(own, latest + self.kcs, np.arange(self.kcs))

    def states(self, rates: Floats, correct: Bools, threshold: float) -> Floats:
        """(rows, 5): the margin over the threshold in log odds, and its slope in each logit."""
        table = np.zeros((self.kcs + len(self._kc), 5))
        table[: self.kcs, 0] = table[: self.kcs, 1] = rates[:, 0] / (1 - rates[:, 0])
        best = table.copy()
        current = np.empty(self.kcs, np.int64)
        right = correct[self._attempts]
        _follow_odds(
            self._starts, self._kc, right, np.ascontiguousarray(rates), current, table, best
        )
        table = best if self._keeps else table
        table[:, 1:] /= table[:, :1]
        table[:, 0] = np.log(table[:, 0]) - logit(threshold)
        return table

    def passing(self, model: StopModel, correct: Bools, threshold: float) -> Floats:
        margin = self.states(model.rates, correct, threshold)[:, 0]
        chance: Floats = np.exp(log_expit(model.sharpness * margin)[self.rows].sum(axis=1))
        return chance


def fit_stops(
    decisions: Decisions, beliefs: Beliefs, threshold: float, fewest: int, cap: int | None
) -> StopFit:
    """By Fisher scoring on the decisions before the cap. Nobody passes in `fewest` - 1 problems."""
    correct, used = decisions.histories.correct, decisions.problem < (cap or np.inf)
    rows, stops, student = beliefs.rows[used], decisions.stops[used], decisions.student[used]
    log_problem, allowed = np.log(decisions.problem[used]), decisions.problem[used] >= fewest
    centre = np.append(np.tile(logit(list(CONVENTIONAL.values())), beliefs.kcs), _SHARED_MEAN)
    precision = np.append(np.tile(_RATE_SPREAD, beliefs.kcs), _SHARED_SPREAD) ** -2

    def evaluate(terms: Floats) -> tuple[float, tuple[Floats, ...]]:
        model = _model(terms)
        states = beliefs.states(model.rates, correct, threshold)
        steps = log_expit(model.sharpness * states[:, 0])
        passing = np.exp(steps[rows].sum(axis=1)) * allowed
        quits = expit(model.quitting[0] + model.quitting[1] * log_problem)
        hazard = (quits + (model.lets_go - quits) * passing).clip(1e-9, 1 - 1e-9)
        fit = np.log(np.where(stops, hazard, 1 - hazard)).sum()
        fit -= precision @ (terms - centre) ** 2 / 2
        return float(fit), (states, steps, passing, quits, hazard)

    def slopes(terms: Floats, parts: tuple[Floats, ...]) -> tuple[Floats, Floats, Ints]:
        """Each telling decision's slope of the hazard and its residual, both in standard errors."""
        model, (states, steps, passing, quits, hazard) = _model(terms), parts
        # Unpassed students bear only on quitting, so theirs are the only columns filled in.
        near = np.flatnonzero(passing > _NEGLIGIBLE)
        pull = (model.lets_go - quits[near]) * passing[near]
        by_kc = (states * (-np.expm1(steps) * model.sharpness)[:, None])[rows[near]]
        error = np.sqrt(hazard * (1 - hazard))
        slope = np.empty((len(near), len(terms) - 2))
        slope[:, :-2] = by_kc[:, :, 1:].reshape(len(near), 4 * beliefs.kcs) * pull[:, None]
        slope[:, -2] = by_kc[:, :, 0].sum(axis=1) * pull
        slope[:, -1] = passing[near] * model.lets_go * (1 - model.lets_go)
        leaving = (1 - passing) * quits * (1 - quits) / error
        return slope / error[near, None], np.stack([leaving, leaving * log_problem], 1), near

    terms, damping = centre.copy(), 1.0
    terms[-4] = _FIRST_LOG_SHARPNESS
    fit, parts = evaluate(terms)
    for _ in range(_MOST_STEPS):
        slope, leaving, near = slopes(terms, parts)
        residual = (stops - parts[-1]) / np.sqrt(parts[-1] * (1 - parts[-1]))
        gradient = np.append(residual[near] @ slope, residual @ leaving)
        gradient -= precision * (terms - centre)
        cross = slope.T @ leaving[near]
        information = np.block([[slope.T @ slope, cross], [cross.T, leaving.T @ leaving]])
        information += np.diag(precision)
        gained = -1.0
        while gained < 0 and damping < 1e7:
            step = np.linalg.solve(information + damping * np.diag(precision), gradient)
            trial = terms + step / max(1, np.abs(step).max())
            trial_fit, trial_parts = evaluate(trial)
            gained = trial_fit - fit
            damping = damping / 4 if gained >= 0 else max(8 * damping, 1)
        if gained < _SETTLED_NATS:
            break
        terms, fit, parts = trial, trial_fit, trial_parts

    # Leaving a student out would move the terms by about information⁻¹ times their own gradient.
    own = np.zeros((len(decisions.done), slope.shape[1]))
    np.add.at(own, student[near], slope * residual[near, None])
    optimism = np.trace(np.linalg.solve(information[:-2, :-2], own.T @ own))
    model = _model(terms)
    passing = beliefs.passing(model, correct, threshold) * (decisions.problem >= fewest)
    return StopFit(model, passing, float(optimism))


def _model(terms: Floats) -> StopModel:
    log_sharpness, lets_go, *quitting = terms[-4:].tolist()
    rates = expit(terms[:-4].reshape(-1, 4))
    return StopModel(rates, np.exp(log_sharpness), expit(lets_go), (quitting[0], quitting[1]))


@kernel
def _follow_odds(
    starts: Ints,
    kcs: Ints,
    correct: Bools,
    rates: Floats,
    current: Ints,
    odds: Floats,
    best: Floats,
) -> None:
    """BKT as odds, in which an update is linear, with their slopes in the logit of each rate.

    `best` gets the row with the highest odds so far.
    """
    for student in range(len(starts) - 1):
        for kc in range(len(rates)):
            current[kc] = kc
        for tag in range(starts[student], starts[student + 1]):
            kc = kcs[tag]
            old, new = current[kc], len(rates) + tag
            learn, guess, slip = rates[kc, 1], rates[kc, 2], rates[kc, 3]
            if correct[tag]:
                ratio, by_guess, by_slip = (1 - slip) / guess, guess - 1, -slip
            else:
                ratio, by_guess, by_slip = slip / (1 - guess), guess, 1 - slip
            growth = ratio / (1 - learn) if odds[old, 0] < 1e100 else 1.0
            carried = odds[old, 0] * growth
            odds[new, 0] = carried + learn / (1 - learn)
            odds[new, 1] = odds[old, 1] * growth
            odds[new, 2] = odds[old, 2] * growth + carried * learn + learn / (1 - learn)
            odds[new, 3] = odds[old, 3] * growth + carried * by_guess
            odds[new, 4] = odds[old, 4] * growth + carried * by_slip
            for column in range(5):
                higher = odds[new, 0] > best[old, 0]
                best[new, column] = odds[new, column] if higher else best[old, column]
            current[kc] = new
