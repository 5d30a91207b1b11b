"""Choosing a KC's best split: a part that is learned separately, or is named and much harder."""

from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from beadtrace.arrays import place_in_run, renumbered
from beadtrace.auditing.edits.clusters import clusters
from beadtrace.auditing.edits.held_out import Conclusion, Scorer, Verdict
from beadtrace.auditing.edits.history import WORTH_TESTING, rough_split_gains
from beadtrace.auditing.edits.limits import FEW, MUCH_HARDER
from beadtrace.auditing.edits.parts import Basis, KcAttempts, Part, StepFacts, distinct, log_odds
from beadtrace.evaluation.intervals import FEWEST_STUDENTS, SIGNIFICANCE
from beadtrace.models.histories import Bools, Floats, Ints

_FROM_ANSWERS = (Basis.LEARNING, Basis.DIFFICULTY)
_FROM_CONTEXT = (Basis.POSITION, Basis.NEIGHBOUR, Basis.TOGETHER, Basis.ONE_STEP, Basis.PERIOD)
# Of parts that do about as well, the one with the plainest name wins. Evidence counts this much
# less at each step from factors (0) to words (1), on to context, and on to the answers.
_NAMING_DISCOUNT = 0.8
_OBSCURITY = {Basis.FACTOR: 0} | dict.fromkeys(_FROM_CONTEXT, 2) | dict.fromkeys(_FROM_ANSWERS, 3)


def difficulties(kc: KcAttempts, parts: list[Part], by: Ints | None = None) -> tuple[Floats, ...]:
    """Return how much harder each subset of a KC's steps is than the rest, with standard errors.

    They are two arrays in logits, with one value for each of `parts`. Each side's log odds are
    compared with those expected from its students' ability, and then adjusted to equal practice, as
    in an analysis of covariance. The learning curve is fitted within the two sides. One fitted to
    the whole KC would take a hard part that comes early for learning, and a hard part that comes
    late for a lack of it.

    by: a stratum for each of the workspace's attempts. Differences between strata are set aside.
    """
    correct = kc.answers.correct[kc.rows]
    logits = _log_odds_in(kc.step * 0 if by is None else renumbered(by[kc.rows]), correct)
    chance, x = expit(logits + kc.answers.ability[kc.rows]), np.log1p(place_in_run(kc.student))
    weight = chance * (1 - chance)
    terms = None, correct, chance, weight, weight * x
    by_step = np.array([np.bincount(kc.step, each) for each in terms])
    inside = np.array([part.rows[kc.examples] for part in parts]).T
    attempts, rights, expected, weights, sums = np.stack([by_step @ ~inside, by_step @ inside], 1)
    means = sums / weights  # Of log practice, as (sides, parts).
    information = weight @ x**2 - (sums * means).sum(axis=0) + 1
    slope = (x @ (correct - chance) - (means * (rights - expected)).sum(axis=0)) / information
    lead = (means[1] - means[0]) * (slope > 0)  # Practice is not taken to do harm.
    rest, part = log_odds(rights, attempts) - log_odds(expected, attempts)
    variance = (1 / (rights + 0.5) + 1 / (attempts - rights + 0.5)).sum(axis=0)
    return rest - part + slope * lead, np.sqrt(variance + lead**2 / information)


class StepSpread:
    """The variance of difficulty among the steps of one KC, estimated over a workspace.

    Among steps that vary, some grouping is always much harder than the rest. The spread says how
    large a difference any grouping would show by chance.
    """

    def __init__(self, scorer: Scorer, facts: StepFacts) -> None:
        self._scorer, self.groupings, names = scorer, [facts.step], facts.step_names
        if names is not None and 2 * names.max() < len(names):  # Names recur across problems.
            self.groupings.append(names[facts.step])

    def variance(self, kc: KcAttempts, part: Bools) -> float:
        """Return the variance that uneven steps alone would give a split's gap in difficulty.

        `part` marks the KC's attempts on one side. The variance among steps is taken as the mean of
        the workspace's and of that within the two sides.
        """
        contrast = np.where(part, 1 / part.sum(), -1 / (~part).sum())
        variances = []
        for grouping, usual in zip(self.groupings, self._usual, strict=True):
            unit = renumbered(grouping[kc.rows])
            own = _variance_among(unit, part * 1, kc.answers.correct[kc.rows])
            variances.append((usual + own) / 2 * np.square(np.bincount(unit, contrast)).sum())
        return float(max(variances))

    @cached_property
    def _usual(self) -> list[float]:
        strata, correct = self._scorer.combination, self._scorer.answers.correct
        return [_variance_among(grouping, strata, correct) for grouping in self.groupings]


def _variance_among(unit: Ints, strata: Ints, correct: Bools) -> float:
    """Estimate how much true difficulty varies among steps, as a variance of log odds.

    `unit` numbers each attempt's step or step name. Only differences within `strata` count. The
    estimator is DerSimonian and Laird's.
    """
    chance, count = expit(_log_odds_in(strata, correct)), strata.max() + 1
    cell, variance = renumbered(unit * count + strata), chance * (1 - chance)
    squares = np.bincount(cell, correct - chance) ** 2 / np.bincount(cell, variance)
    share = np.bincount(cell)[cell] / np.bincount(strata)[strata]
    return float(max(squares.sum() - len(squares) + count, 0) / (variance @ (1 - share) + 1))


def _log_odds_in(strata: Ints, correct: Bools) -> Floats:
    """Return, for each attempt, the log odds of a right answer in its stratum."""
    return log_odds(np.bincount(strata, correct), np.bincount(strata))[strata]


class Split(NamedTuple):
    """A tested way to split a KC: the part to split off, its held-out verdict and its p-value."""

    part: Part
    verdict: Verdict
    p_value: float  # With allowance for every part that was considered.
    harder: float | None = None  # In logits, where that is stronger evidence than the verdict.


def best_split(scorer: Scorer, spread: StepSpread, kc: KcAttempts) -> Split | None:
    """Screen the candidate splits of a KC, test the best few, and return the most significant.

    The result is a `Split`, or None if none is significant. A split can pass by predicting held-out
    students better, or because a named part differs much in difficulty.
    """
    parts = distinct([*kc.named(kc.facts.labels), *clusters(kc)])
    if not parts:
        return None
    rough = rough_split_gains(kc.answers, kc.rows, np.array([part.tested for part in parts]))
    rough -= np.log([part.choices for part in parts])  # The price of choosing from the answers.
    harder, se = difficulties(kc, parts, scorer.combination)
    named = cache(lambda: [_can_rest_on_difficulty(kc, part, spread) for part in parts])
    # Like `rough`, this is a log-likelihood ratio in nats.
    for_difficulty = (harder / se) ** 2 / 2 * (np.abs(harder) >= MUCH_HARDER)
    price = np.log(len(kc.answers))  # What BIC charges, in nats, for a KC's two weights.

    def p_for_difficulty(number: int, gain: float) -> float:
        """Return the p-value that a part differs in difficulty, adding any held-out gain."""
        part, nats = parts[number], for_difficulty[number]
        if not (nats and (part.factor or nats + gain > price) and named()[number]):
            return 1.0
        if part.basis in _FROM_CONTEXT and nats < for_difficulty.max() / 2:
            return 1.0  # A context that explains little of the steps' difficulty does not name it.
        if not _is_authored(part):
            nats /= 1 + spread.variance(kc, part.rows) / se[number] ** 2
        return float(2 * sum(named()) * ndtr(-np.sqrt(2 * (nats + gain))))

    expected_gain, splits = rough.clip(0), []
    # Clear evidence of separate learning marks a part more exactly than difficulty does.
    evidence = expected_gain + for_difficulty * (rough.max() < price)
    merit = evidence * [_NAMING_DISCOUNT ** _OBSCURITY.get(part.basis, 1) for part in parts]
    worth_testing = (
        number
        for number in np.argsort(-merit, kind="stable").tolist()
        if rough[number] >= max(WORTH_TESTING, rough.max() / 2)
        or p_for_difficulty(number, expected_gain[number] + WORTH_TESTING / 2) < SIGNIFICANCE
    )
    for number in islice(worth_testing, FEW):
        part, verdict = parts[number], _verdict(scorer, kc, parts[number])
        if verdict.gain is None:
            continue
        by_learning = verdict.p_value(len(parts) * part.choices)
        by_difficulty = p_for_difficulty(number, max(verdict.gain - verdict.margin, 0))
        sure = SIGNIFICANCE / len(scorer.kcs)  # Whatever the other KCs show.
        rests_on = float(harder[number]) if by_learning > max(sure, by_difficulty) else None
        splits.append(Split(part, verdict, min(by_learning, by_difficulty), rests_on))
        if splits[-1].p_value < sure:
            break
    passed = (split for split in splits if split.p_value < SIGNIFICANCE)
    return min(passed, key=lambda split: split.p_value, default=None)


def further_split(scorer: Scorer, kc: KcAttempts, name: str, factor: str) -> Split | None:
    """After a KC was split by one level of a factor, look for another level to split off.

    The test is more lenient, since the factor is known to matter: the level must differ in
    difficulty, and the split must not predict clearly worse. (The held-out test gives no credit for
    difficulty, so the sign of a small gain is luck.) Returns a `Split` for the level that differs
    most clearly, or None if that level fails.
    """
    levels = kc.named([labels for labels in kc.facts.by_factor if labels.factor == factor])
    # Of two levels that divide it alike, the one that says something new names the new KC.
    if parts := distinct(sorted(levels, key=lambda part: part.name.casefold() in name.casefold())):
        harder, se = difficulties(kc, parts, scorer.combination)
        best = int(np.argmax(np.abs(harder) / se))
        p_value = float(2 * len(parts) * ndtr(-abs(harder[best]) / se[best]))
        verdict = _verdict(scorer, kc, parts[best])
        if p_value < SIGNIFICANCE and (verdict.high or 0) > 0:
            return Split(parts[best], verdict, p_value, float(harder[best]))
    return None


def _verdict(scorer: Scorer, kc: KcAttempts, part: Part) -> Verdict:
    """Test on held-out students whether splitting a subset of steps off a KC predicts better.

    The verdict is TOO_FEW_STUDENTS unless both sides have enough.
    """
    sides = [kc.rows[part.tested], kc.rows[~part.tested]]
    if (students := min(map(kc.answers.students, sides))) < FEWEST_STUDENTS:
        return Verdict(Conclusion.TOO_FEW_STUDENTS, len(kc.rows), students)
    return scorer.verdict([kc.rows], sides)


def _can_rest_on_difficulty(kc: KcAttempts, part: Part, spread: StepSpread) -> bool:
    """Return whether a difference in difficulty alone may justify splitting off this part.

    It may if both sides have several steps, and the part was not chosen from the answers. A step
    name that recurs across problems counts as one step, unless the part is marked by a word. A part
    that is marked by context needs common steps, since a rare step's context may depend on its
    outcome.
    """
    is_rare = part.basis in _FROM_CONTEXT and len(kc.rows) < FEWEST_STUDENTS * len(kc.items)
    if is_rare or part.basis in _FROM_ANSWERS or not kc.answers.names_steps:
        return False
    step = spread.groupings[0 if _is_authored(part) else -1][kc.rows[kc.examples]]
    inside = part.rows[kc.examples]
    return all(side.any() and np.ptp(step[side]) for side in (inside, ~inside))


def _is_authored(part: Part) -> bool:
    """Return whether a candidate split follows an author's label: a factor, or a word in a name."""
    is_word = part.name.isalpha() and len(part.name) >= FEW
    return bool(part.factor) or (is_word and part.basis in (Basis.STEP_WORD, Basis.PROBLEM))
