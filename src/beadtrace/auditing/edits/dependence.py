"""Finding steps whose outcome is almost determined by the outcome of an earlier step."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beadtrace.arrays import pairs_within, place_in_run, renumbered
from beadtrace.auditing.edits import limits
from beadtrace.auditing.edits.held_out import Scorer, Verdict, verdict_on
from beadtrace.auditing.edits.parts import StepFacts
from beadtrace.auditing.evidence.answers import members
from beadtrace.evaluation.intervals import FEWEST_STUDENTS
from beadtrace.models.histories import Floats, Ints

_LEAST_CORRELATION = 0.55  # Between the two outcomes.
_LEAST_GAIN = 0.05  # Nats an attempt, over the KC's own history.


class Dependence(NamedTuple):
    """One KC's attempts whose outcomes nearly repeat earlier attempts', with the test of that."""

    kc: int  # As in `Answers.first_kc`.
    earlier: Ints
    later: Ints  # Each attempt once.
    share: float  # Of the KC's attempts.
    verdict: Verdict  # On predicting `later` from `earlier`, in place of the KC's own history.


def find_dependence(scorer: Scorer, facts: StepFacts) -> tuple[list[Dependence], int]:
    """Find the KCs whose answers are largely given away by an earlier step's outcome.

    Returns a `Dependence` for each, and the number of hypotheses examined. So strong an effect
    shows in a small sample, so the whole log is searched only if its first students show one.
    """
    answers = scorer.answers
    screened = limits.FIRST_SCREENED * max(limits.LONGEST_PROBLEM, len(answers.kcs))
    for attempts in sorted({min(screened, len(answers)), len(answers)}):
        later, earlier, examined = _predictable_attempts(facts, attempts)
        sizes, found = np.bincount(answers.first_kc[:attempts]), []
        for kc, own in enumerate(members(answers.first_kc[later], len(sizes))):
            if len(own) >= max(limits.LEAST_ATTEMPTS, limits.LEAST_SHARE * sizes[kc]):
                verdict = _verdict(scorer, earlier[own], later[own])
                if (verdict.gain or 0) >= _LEAST_GAIN * len(own):
                    share = len(own) / sizes[kc]
                    found.append(Dependence(kc, earlier[own], later[own], share, verdict))
        if not found:
            break
    return found, examined


def _predictable_attempts(facts: StepFacts, attempts: int) -> tuple[Ints, Ints, int]:
    """Find the attempts whose outcome is strongly correlated with that of a nearby earlier attempt.

    Only the log's first `attempts` rows are searched.

    Returns those attempts, the earlier attempt for each, and the number of correlations examined.
    """
    earlier, later = _pairs(facts, attempts)
    cells = 2 * facts.answers.correct[earlier] + facts.answers.correct[later]
    examined, strength, source = 0, np.zeros(attempts), np.zeros(attempts, np.intp)
    for keys in _kinds_of_pair(facts, earlier, later):
        kind = renumbered(keys)
        correlation = _correlations(kind, cells)
        examined += int(np.count_nonzero(correlation))
        if correlation.max(initial=0) >= _LEAST_CORRELATION:
            found = correlation[kind]
            chosen = np.flatnonzero((found >= _LEAST_CORRELATION) & (found > strength[later]))
            chosen = chosen[np.argsort(found[chosen], kind="stable")]  # The strongest comes last.
            strength[later[chosen]], source[later[chosen]] = found[chosen], earlier[chosen]
    decided = np.flatnonzero(strength)
    return decided, source[decided], examined


def _pairs(facts: StepFacts, attempts: int) -> tuple[Ints, Ints]:
    """Pair a student's nearby attempts on different steps, within one problem if possible."""
    if facts.answers.visit[-1] < (1 - limits.LEAST_SHARE) * len(facts.answers.visit):
        earlier, later = pairs_within(facts.answers.visit[:attempts], limits.LONGEST_PROBLEM)
    else:
        earlier, later = pairs_within(facts.answers.student[:attempts], limits.FEW)
    # To remember a step that is served again is learning.
    differ = facts.step[earlier] != facts.step[later]
    return earlier[differ], later[differ]


def _kinds_of_pair(facts: StepFacts, earlier: Ints, later: Ints) -> Iterator[Ints]:
    """Yield several ways to group pairs of attempts: by their KCs, positions or step names."""
    answers, lag, lags = facts.answers, later - earlier, limits.LONGEST_PROBLEM + 1
    kc, kcs = answers.first_kc, len(answers.kcs) + 1
    yield kc[later] * kcs + kc[earlier]
    place = place_in_run(facts.answers.visit)[later].clip(max=limits.MOST_COLUMNS)
    yield (place * kcs + kc[later]) * lags + lag
    if facts.step_names is not None:
        name = facts.step_names
        yield name[answers.item[later]] * (name.max() + 1) + name[answers.item[earlier]]
    if answers.names_steps:
        yield answers.item[later] * lags + lag


def _correlations(kind: Ints, cells: Ints) -> Floats:
    """Return the phi correlation of two outcomes within each group of pairs, or 0 with too few."""
    counts = np.bincount(4 * kind + cells, minlength=4 * (kind.max(initial=0) + 1))
    wrong_wrong, wrong_right, right_wrong, right_right = counts.reshape(-1, 4).T.astype(float)
    after_wrong, after_right = wrong_wrong + wrong_right, right_wrong + right_right
    spread = after_wrong * after_right * (wrong_wrong + right_wrong) * (wrong_right + right_right)
    together = wrong_wrong * right_right - wrong_right * right_wrong
    enough = np.minimum(after_wrong, after_right) >= FEWEST_STUDENTS
    return np.asarray(enough * together / np.sqrt(spread.clip(1)))


def _verdict(scorer: Scorer, earlier: Ints, later: Ints) -> Verdict:
    """Test on held-out students whether an earlier outcome predicts better than a KC's history."""
    own = scorer.histories[:, later] / scorer.tags[later].clip(1)
    copied = np.vstack([np.zeros_like(own), 4 * scorer.answers.correct[earlier] - 2])
    one_group = np.zeros(len(later), np.intp)
    before, after = (scorer.log_likelihoods(later, each, one_group) for each in (own, copied))
    return verdict_on(after - before, scorer.answers.student[later])
