"""Steps whose outcome an earlier outcome all but decides."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beadtrace.auditing.edits.answers import members, renumbered
from beadtrace.auditing.edits.held_out import Scorer, Verdict, verdict_on
from beadtrace.auditing.edits.parts import StepFacts
from beadtrace.auditing.runs import place_in_run
from beadtrace.models.histories import Floats, Ints

_REACH_IN_PROBLEM, _REACH_OTHERWISE = 8, 3
_PAIRS_A_KC, _FEWEST_PAIRS = 4_000, 40_000  # That are screened.
_LEAST_OF_EACH = 10  # Pairs after a right answer, and after a wrong one.


class Dependence(NamedTuple):
    kc: int  # As in `Answers.first_kc`.
    earlier: Ints
    later: Ints  # Each attempt once.
    share: float  # Of the KC's attempts.
    verdict: Verdict  # On predicting `later` from `earlier`, in place of the KC's own history.


def find_dependence(
    scorer: Scorer, facts: StepFacts, least_correlation: float
) -> tuple[list[Dependence], int]:
    """One for each KC that has such steps, and the number of kinds of pair examined."""
    answers = scorer.answers
    budget = max(_FEWEST_PAIRS, _PAIRS_A_KC * len(answers.kcs))
    earlier, later = _pairs(facts)
    screened = later < len(answers) * budget // max(len(later), 1)
    examined, strength, source = 0, np.zeros(len(answers)), np.zeros(len(answers), np.intp)
    first, second = earlier[screened], later[screened]
    cells = 2 * answers.correct[first] + answers.correct[second]
    for way, keys in enumerate(_kinds_of_pair(facts, first, second)):
        kind = renumbered(keys)
        correlation = _correlations(kind, cells)
        examined += int(np.count_nonzero(correlation))
        if correlation.max(initial=0) < least_correlation:
            continue
        by_kind = np.zeros(len(correlation), np.int64)
        by_kind[kind] = keys
        every = next(k for n, k in enumerate(_kinds_of_pair(facts, earlier, later)) if n == way)
        at = np.searchsorted(by_kind, every).clip(max=len(by_kind) - 1)
        found = correlation[at] * (by_kind[at] == every)
        chosen = np.flatnonzero((found >= least_correlation) & (found > strength[later]))
        chosen = chosen[np.argsort(found[chosen], kind="stable")]  # The strongest is written last.
        strength[later[chosen]], source[later[chosen]] = found[chosen], earlier[chosen]

    flagged, sizes = np.flatnonzero(strength), np.bincount(answers.first_kc)
    dependences = []
    for kc, own in enumerate(members(answers.first_kc[flagged], len(sizes))):
        if len(rows := flagged[own]) >= 2 * _LEAST_OF_EACH:
            verdict = _verdict(scorer, source[rows], rows)
            dependences.append(Dependence(kc, source[rows], rows, len(rows) / sizes[kc], verdict))
    return dependences, examined


def _pairs(facts: StepFacts) -> tuple[Ints, Ints]:
    """Attempts near each other in one problem, or in one history where problems have no steps."""
    in_problems = facts.visit[-1] < 0.9 * len(facts.visit)
    place = facts.place_in_problem if in_problems else place_in_run(facts.answers.student)
    lags = range(1, (_REACH_IN_PROBLEM if in_problems else _REACH_OTHERWISE) + 1)
    later = [np.flatnonzero(place >= lag) for lag in lags]
    earlier = [rows - lag for lag, rows in zip(lags, later, strict=True)]
    return np.concatenate(earlier), np.concatenate(later)


def _kinds_of_pair(facts: StepFacts, earlier: Ints, later: Ints) -> Iterator[Ints]:
    """Keys that gather like pairs. A step is known by its KC, its place, its name, or itself."""
    answers, lag, lags = facts.answers, later - earlier, _REACH_IN_PROBLEM + 1
    kc, kcs = answers.first_kc, len(answers.kcs) + 1
    yield kc[later] * kcs + kc[earlier]
    place = facts.place_in_problem[later].clip(max=63)
    yield (place * kcs + kc[later]) * lags + lag
    if facts.step_names is not None:
        name = facts.step_names.astype(np.intp)
        yield name[answers.item[later]] * (name.max() + 1) + name[answers.item[earlier]]
    if answers.names_steps:
        yield answers.item[later] * lags + lag


def _correlations(kind: Ints, cells: Ints) -> Floats:
    """Between the two outcomes of each kind of pair; 0 where it is too rare to tell."""
    counts = np.bincount(4 * kind + cells, minlength=4 * (kind.max(initial=0) + 1))
    wrong_wrong, wrong_right, right_wrong, right_right = counts.reshape(-1, 4).T.astype(float)
    after_wrong, after_right = wrong_wrong + wrong_right, right_wrong + right_right
    spread = after_wrong * after_right * (wrong_wrong + right_wrong) * (wrong_right + right_right)
    together = wrong_wrong * right_right - wrong_right * right_wrong
    enough = np.minimum(after_wrong, after_right) >= _LEAST_OF_EACH
    return np.asarray(enough * together / np.sqrt(spread.clip(1)))


def _verdict(scorer: Scorer, earlier: Ints, later: Ints) -> Verdict:
    """A hard problem makes all its steps go wrong, so both sides are given item difficulty."""
    own = scorer.histories[later] / scorer.tags[later].clip(1)[:, None]
    copied = np.zeros((len(later), 5))
    copied[:, 4] = 4 * scorer.answers.correct[earlier] - 2
    one_group = np.zeros(len(later), np.intp)
    before, after = (scorer.log_likelihoods(later, each, one_group) for each in (own, copied))
    return verdict_on(after - before, scorer.answers.student[later])
