"""The BKT parameters of a tutor, estimated from where it lets students go.

The tutor is taken to pass a student with a chance that is the product, over KCs, of a logistic
step at the threshold. The steps come out sharp where the tutor is an exact BKT, and soft where
the log shows its decisions only roughly. A student whom it has not passed may quit.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from beadtrace.auditing.stopping.likelihood import SETTLED_NATS
from beadtrace.auditing.stopping.replay import Decisions
from beadtrace.auditing.stopping.rule import StoppingRule
from beadtrace.compiled import kernel
from beadtrace.models.histories import Bools, Floats, Ints

CONVENTIONAL = (0.25, 0.2, 0.2, 0.1)  # Prior, learn, guess and slip.
MOST_KCS = 40  # That are fitted here, or simulated for a forecast.
# The terms have normal priors. Here are the standard deviations of each KC's four; then the means
# and the standard deviations of the last three.
_PRIORS = (1.5, 1.0, 0.8, 0.8), (0.5, 3.0, -4.5), (0.5, 1.5, 2.0)
_FAR = 10.0  # A step this many logits from its middle is taken to be complete.


class StopModel(NamedTuple):
    """A model of where students stop: BKT with a soft threshold, and a chance of quitting."""

    rule: StoppingRule  # Its threshold, minimum and `keeps_mastery` are taken as given.
    # The logits of each required KC's prior, learn, guess and slip; the log of the steps'
    # sharpness; and the logits of the chances of stopping with and without a pass.
    terms: Floats

    def rates(self, required: Bools) -> Floats:
        """Return the model's prior, learn, guess, slip and forget, in a row for each KC.

        A KC that is not `required` for mastery gets rates under which it is always known.
        """
        rates = np.tile([0.9999, 0.2, 0.45, 0.45, 0], (len(required), 1))
        rates[required, :4] = expit(self.terms[:-3].reshape(-1, 4))
        return rates

    def passing(self, decisions: Decisions, slopes: Floats | None = None) -> Floats:
        """Return the chance, after each problem of each student, that the tutor has passed them.

        slopes: gets a row for each chance above 0, with the gradient of its log in the terms.
        """
        rule, required, (rows, kcs, starts) = self.rule, decisions.required, decisions.tags
        correct = decisions.histories.per_tag(decisions.histories.correct)[rows]
        answers = decisions.problem, starts, kcs, correct.copy()
        step = rule.threshold / (1 - rule.threshold), math.exp(self.terms[-3])
        rates = required.cumsum() * required - 1, expit(self.terms[:-3].reshape(-1, 4))
        found = np.zeros(len(decisions)), np.empty((0, 1)) if slopes is None else slopes
        state = np.empty((2, required.sum(), 5))
        _follow_odds(answers, *rates, *step, rule.min_problems, rule.keeps_mastery, state, *found)
        return found[0]


def fit_to_stops(decisions: Decisions, rule: StoppingRule, who: Bools) -> tuple[StopModel, float]:
    """Estimate the tutor's BKT rates from the problems after which students stop or go on.

    The fit is by damped Fisher scoring, on the problems before the rule's cap, of the students whom
    `who` marks. Returns the model, and the penalty for its free rates in log marginal likelihood,
    by Laplace's method.
    """
    kcs, used = decisions.required.sum(), np.repeat(who, decisions.done)
    used &= decisions.problem < (rule.max_problems or np.inf)
    stops = np.append(decisions.problem[1:] == 1, True) & used
    centre = np.append(np.tile(logit(CONVENTIONAL), kcs), _PRIORS[1])
    precision = np.append(np.tile(_PRIORS[0], kcs), _PRIORS[2]) ** -2
    slopes = np.zeros((len(decisions) + 1, len(centre)))

    def evaluate(terms: Floats) -> tuple[float, Floats, Floats]:
        """Return the log posterior, its gradient and the information."""
        passing = StopModel(rule, terms).passing(decisions, slopes)
        near, (passed, quits) = np.flatnonzero(passing), expit(terms[-2:])
        # The decisions at which a pass is out of reach are all alike, and share the last row.
        made, stopped = (np.append(x[near], x.sum() - x[near].sum()) for x in (used, stops))
        chance = np.append(passing[near], 0)
        hazard = quits + (passed - quits) * chance
        # Each row is scaled by the root of its weight, so that the information is a plain product.
        root, shrinkage = np.sqrt(made / (hazard * (1 - hazard))), precision * (terms - centre)
        slope = slopes[: len(chance)] * ((passed - quits) * chance * root)[:, None]
        slope[:, -2] = root * chance * passed * (1 - passed)
        slope[:, -1] = root * (1 - chance) * quits * (1 - quits)
        fit = stopped @ np.log(hazard) + (made - stopped) @ np.log1p(-hazard)
        gradient = root * (stopped / made.clip(1) - hazard) @ slope - shrinkage
        return (
            fit - shrinkage @ (terms - centre) / 2,
            gradient,
            slope.T @ slope + np.diag(precision),
        )

    # The fit starts with blunt steps, so that every KC steers its first moves.
    terms, damping = np.concatenate([centre[:-3], [-1], centre[-2:]]), 1.0
    best, gradient, information = evaluate(terms)
    while (
        step := np.linalg.solve(information + damping * np.diag(precision), gradient)
    ) @ gradient > SETTLED_NATS:
        trial = evaluate(moved := terms + step / max(1, np.abs(step).max()))
        damping = damping / 3 if trial[0] > best else max(8 * damping, 1)
        if trial[0] > best:
            terms, (best, gradient, information) = moved, trial
    narrowing = np.linalg.slogdet((information / precision)[:-3, :-3])[1]
    return StopModel(rule, terms), (narrowing + (precision * (terms - centre) ** 2)[:-3].sum()) / 2


@kernel
def _follow_odds(
    answers: tuple[Ints, Ints, Ints, Bools],
    places: Ints,
    rates: Floats,
    needed: float,
    sharpness: float,
    min_problems: int,
    keeps_mastery: bool,
    state: Floats,
    passing: Floats,
    slopes: Floats,
) -> None:
    """Fill in each decision's chance of a pass under BKT, and its gradient in the rates.

    BKT is followed as odds, in which an update is linear, so that its derivatives are too.

    answers: each decision's problem and first tag; and each tag's KC and outcome.
    places: each KC's row of `rates`, or -1 if it is not required.
    state: room for each KC's odds and their slopes in the logits of its rates, first as they are
    and then as the tutor judges them.
    """
    (problems, starts, kcs, correct), now, judged, row = answers, state[0], state[1], 0
    hopeless, certain = needed * math.exp(-_FAR / sharpness), needed * math.exp(_FAR / sharpness)
    for decision in range(len(problems)):
        for kc in range(len(rates) if problems[decision] == 1 else 0):
            for column in range(5):
                odds = rates[kc, 0] / (1 - rates[kc, 0]) if column < 2 else 0.0
                now[kc, column] = judged[kc, column] = odds
        for tag in range(starts[decision], starts[decision + 1]):
            kc = places[kcs[tag]]
            if kc < 0:
                continue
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
            for column in range(5 if not keeps_mastery or now[kc, 0] > judged[kc, 0] else 0):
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
            slopes[row, -3], row = by_sharpness, row + 1
