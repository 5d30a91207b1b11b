"""The BKT parameters of a tutor, estimated from where it lets students go.

The tutor is taken to pass a student with a chance that is the product, over KCs, of a logistic
step at the threshold. The steps come out sharp where the tutor is an exact BKT, and soft where
the log shows its decisions only roughly. A student whom it has not passed may quit.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from beadtrace.auditing.stopping.replay import Decisions
from beadtrace.compiled import kernel
from beadtrace.models.histories import Bools, Floats, Ints, offsets

CONVENTIONAL = {"prior": 0.25, "learn": 0.2, "guess": 0.2, "slip": 0.1}
MOST_KCS = 32

# The terms fitted are each KC's rates as logits, then the log of `sharpness`, the logit of
# `lets_go` and the two of `quitting`. They have normal priors.
_RATE_SPREAD = np.array([1.5, 1.0, 0.8, 0.8])
_SHARED_MEAN, _SHARED_SPREAD = np.array([0.5, 3.0, -4.5, 0.0]), np.array([0.5, 1.5, 2.0, 0.5])
_MOST_TRIALS, _SETTLED_NATS = 60, 0.02
_FAR = 10.0  # A step this many logits from its middle is taken to be complete.


class Form(NamedTuple):
    """What a fit takes as given."""

    required: tuple[str, ...]  # The KCs to master.
    threshold: float
    min_problems: int = 1
    keeps_mastery: bool = False


class StopModel(NamedTuple):
    form: Form
    rates: Floats  # (required KCs, 4): prior, learn, guess and slip.
    sharpness: float  # Of the step, per unit of log odds.
    lets_go: float  # The chance that a passed student stops at once.
    quitting: tuple[float, float]  # The logit of its hazard at problem 1, and by log problem.

    def quit_hazard(self, problem: Ints) -> Floats:
        hazard: Floats = expit(self.quitting[0] + self.quitting[1] * np.log(problem))
        return hazard


class RequiredAnswers:
    """The answers on the required KCs, in the order in which the tutor's decisions met them."""

    def __init__(self, decisions: Decisions, required: tuple[str, ...]) -> None:
        histories, self.decisions = decisions.histories, decisions
        numbers = {name: number for number, name in enumerate(required)}
        renumbered = np.array([numbers.get(kc, -1) for kc in histories.kcs.names["kc"]], np.int8)
        kc = renumbered[histories.kcs.ids]
        tags = np.flatnonzero(kc >= 0)
        if histories.ordered_by_kc:
            tags = tags[np.argsort(decisions.of_tag[tags], kind="stable")]
        self._kc, self._attempts = kc[tags], histories.tag_rows[tags]
        self._correct = histories.correct[self._attempts]
        self._starts = offsets(np.bincount(decisions.of_tag[tags], minlength=len(decisions)))

    def passing(self, model: StopModel, correct: Bools | None = None) -> Floats:
        """Per decision: the chance that the tutor has passed the student."""
        return self.follow(model, np.empty((0, 1)), correct)

    def follow(self, model: StopModel, slopes: Floats, correct: Bools | None = None) -> Floats:
        """`slopes` gets a row for each chance above 0, if it has rows: see `_follow_odds`."""
        passing, form = np.zeros(len(self.decisions)), model.form
        _follow_odds(
            self.decisions.problem,
            self._starts,
            self._kc,
            self._correct if correct is None else correct[self._attempts],
            model.rates,
            form.threshold / (1 - form.threshold),
            model.sharpness,
            form.min_problems,
            form.keeps_mastery,
            np.empty((2, len(model.rates), 5)),
            passing,
            slopes,
        )
        return passing


class _Trial(NamedTuple):
    terms: Floats
    log_posterior: float
    passing: Floats  # Per decision, like the next two.
    quits: Floats
    hazard: Floats


def fit_stops(
    answers: RequiredAnswers, form: Form, cap: int | None, first_sharpness: float
) -> tuple[StopModel, float]:
    """By damped Fisher scoring on the decisions before the cap.

    Also gives the nats by which the fit flatters itself, against its score on students left out.
    """
    decisions, kcs = answers.decisions, len(form.required)
    used, stops = decisions.problem < (cap or np.inf), decisions.stops
    problems = np.arange(1, decisions.done.max() + 1)
    centre = np.append(np.tile(logit(list(CONVENTIONAL.values())), kcs), _SHARED_MEAN)
    precision = np.append(np.tile(_RATE_SPREAD, kcs), _SHARED_SPREAD) ** -2
    log_problem, rows = np.log(decisions.problem), np.empty((len(decisions), 4 * kcs + 2))

    def evaluate(terms: Floats) -> _Trial:
        model = _model(form, terms)
        passing = answers.follow(model, rows)
        quits = model.quit_hazard(problems)[decisions.problem - 1]
        hazard = (quits + (model.lets_go - quits) * passing).clip(1e-9, 1 - 1e-9)
        fit = np.log(np.where(stops, hazard, 1 - hazard)) @ used
        return _Trial(terms, fit - precision @ (terms - centre) ** 2 / 2, passing, quits, hazard)

    def linearise(at: _Trial) -> tuple[Floats, Floats, Floats]:
        """The gradient, the information, and each gradient of a decision that may be a pass.

        `at` must be the last that was evaluated.
        """
        near, lets_go = np.flatnonzero(at.passing), expit(at.terms[-3])
        weight = used / np.sqrt(at.hazard * (1 - at.hazard))
        residual = (stops - at.hazard) * weight
        slope = rows[: len(near)] * ((lets_go - at.quits) * at.passing * weight)[near, None]
        slope[:, -1] = (at.passing * weight)[near] * lets_go * (1 - lets_go)
        leaving = (1 - at.passing) * at.quits * (1 - at.quits) * weight
        leaving = np.stack([leaving, leaving * log_problem])
        gradient = np.append(residual[near] @ slope, leaving @ residual)
        information = np.diag(precision)
        information[:-2, :-2] += slope.T @ slope
        information[-2:, -2:] += leaving @ leaving.T
        information[-2:, :-2] = leaving[:, near] @ slope
        information[:-2, -2:] = information[-2:, :-2].T
        return gradient - precision * (at.terms - centre), information, slope * residual[near, None]

    best = evaluate(np.concatenate([centre[:-4], [np.log(first_sharpness)], centre[-3:]]))
    (gradient, information, pulls), damping = linearise(best), 1.0
    for _ in range(_MOST_TRIALS):
        step = np.linalg.solve(information + damping * np.diag(precision), gradient)
        if step @ gradient < _SETTLED_NATS:
            break
        trial = evaluate(best.terms + step / max(1, np.abs(step).max()))
        if trial.log_posterior > best.log_posterior:
            best, damping, (gradient, information, pulls) = trial, damping / 3, linearise(trial)
        else:
            damping = max(8 * damping, 1)

    # Leaving a student out would move the terms by about information⁻¹ times their own gradient.
    student = decisions.student[best.passing > 0]
    own = np.add.reduceat(pulls, np.flatnonzero(np.diff(student, prepend=-1)), axis=0)
    optimism = np.trace(np.linalg.solve(information[:-2, :-2], own.T @ own))
    return _model(form, best.terms), float(optimism)


def _model(form: Form, terms: Floats) -> StopModel:
    log_sharpness, lets_go, level, trend = terms[-4:].tolist()
    rates = expit(terms[:-4].reshape(-1, 4))
    return StopModel(form, rates, math.exp(log_sharpness), float(expit(lets_go)), (level, trend))


@kernel
def _follow_odds(
    problems: Ints,
    starts: Ints,
    kcs: Ints,
    correct: Bools,
    rates: Floats,
    needed: float,
    sharpness: float,
    min_problems: int,
    keeps: bool,
    state: Floats,
    passing: Floats,
    slopes: Floats,
) -> None:
    """BKT as odds, in which an update is linear, so that its slopes are too.

    state[0]: per KC, the odds and their slope in the logit of each rate. state[1]: the same as the
    tutor judges them. slopes: those of log `passing`, in each logit and then in log sharpness.
    """
    now, judged, row = state[0], state[1], 0
    hopeless, certain = needed * math.exp(-_FAR / sharpness), needed * math.exp(_FAR / sharpness)
    for decision in range(len(problems)):
        for kc in range(len(rates) if problems[decision] == 1 else 0):
            for column in range(5):
                odds = rates[kc, 0] / (1 - rates[kc, 0]) if column < 2 else 0.0
                now[kc, column] = judged[kc, column] = odds
        for tag in range(starts[decision], starts[decision + 1]):
            kc = kcs[tag]
            learn, guess, slip = rates[kc, 1], rates[kc, 2], rates[kc, 3]
            if correct[tag]:
                ratio, by_guess, by_slip = (1 - slip) / guess, guess - 1, -slip
            else:
                ratio, by_guess, by_slip = slip / (1 - guess), guess, 1 - slip
            growth = ratio / (1 - learn) if now[kc, 0] < 1e100 else 1.0
            carried, learned = now[kc, 0] * growth, learn / (1 - learn)
            now[kc, 0], now[kc, 1] = carried + learned, now[kc, 1] * growth
            now[kc, 2] = now[kc, 2] * growth + carried * learn + learned
            now[kc, 3] = now[kc, 3] * growth + carried * by_guess
            now[kc, 4] = now[kc, 4] * growth + carried * by_slip
            for column in range(5 if not keeps or now[kc, 0] > judged[kc, 0] else 0):
                judged[kc, column] = now[kc, column]

        possible = problems[decision] >= min_problems
        for kc in range(len(rates)):
            possible &= judged[kc, 0] > hopeless
        if not possible:
            continue
        chance, by_sharpness = 1.0, 0.0
        for kc in range(len(rates)):
            short = 0.0
            if judged[kc, 0] < certain:
                margin = sharpness * math.log(judged[kc, 0] / needed)
                short = 1 / (1 + math.exp(margin))
                chance, by_sharpness = chance * (1 - short), by_sharpness + short * margin
            for column in range(4 if len(slopes) else 0):
                slope = short * sharpness * judged[kc, column + 1] / judged[kc, 0]
                slopes[row, 4 * kc + column] = slope
        passing[decision] = chance
        if len(slopes):
            slopes[row, -2], slopes[row, -1], row = by_sharpness, 0.0, row + 1
