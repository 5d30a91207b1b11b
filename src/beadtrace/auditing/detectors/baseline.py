"""What to expect of each attempt if the KC model were sound, given the student's ability.

Every figure uses earlier outcomes only. A tutor's decision to stop uses nothing else, so who is
still practising cannot bias the differences between outcomes and these expectations.
"""

from functools import cached_property

import numpy as np
from scipy.special import logit

from beadtrace.auditing.detectors.runs import sum_before
from beadtrace.auditing.detectors.sample import Sample
from beadtrace.auditing.detectors.statistics import from_other_students
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.step import p_correct
from beadtrace.models.histories import Bools, Floats
from beadtrace.models.logistic.solver import probability, solve

_ABILITY_PRECISION = 2.0  # Of the prior on a student's ability, in logits.


def fitted_chances(features: list[Floats], correct: Bools) -> Floats:
    """P(correct) by logistic regression with an intercept."""
    design = np.stack([np.ones(len(correct)), *features]).T
    return probability(solve(design, correct, np.full(design.shape[1], 0.1)).logits)


def running_ability(sample: Sample, expected: Floats) -> Floats:
    """How far above `expected` the student did before the present problem, in logits."""
    surprise = sum_before(sample.correct - expected, sample.place)
    information = sum_before(expected * (1 - expected), sample.place)
    return (surprise / (information + _ABILITY_PRECISION))[sample.visit_start]


def item_ease(sample: Sample, expected: Floats) -> Floats:
    """How much easier than `expected` other students found the item, in logits."""
    items, variance = sample.histories.items.ids.astype(np.intp), expected * (1 - expected)
    return from_other_students(items, sample.student, sample.correct - expected, variance)


class Baseline:
    def __init__(self, sample: Sample, bkt: BKT) -> None:
        self.sample = sample
        self.rates = bkt.params_for(sample.histories)
        self.trace = bkt.trace(sample.histories)

    @cached_property
    def typical(self) -> Floats:
        """P(correct) for a student of whom only the number of opportunities is known."""
        typical = np.full(len(self.sample), self.sample.correct.mean())
        rates = self.rates.select("prior", "learn", "guess", "slip").iter_rows()
        for kc, (prior, learn, guess, slip) in zip(self.sample.kcs, rates, strict=True):
            unknown = (1 - prior) * (1 - learn) ** np.arange(kc.opportunity.max() + 1)
            typical[kc.attempts] = p_correct(1 - unknown, unknown, guess, slip)[kc.opportunity]
        return typical

    @cached_property
    def ability(self) -> Floats:
        return running_ability(self.sample, self.typical)

    @cached_property
    def ease(self) -> Floats:
        return item_ease(self.sample, self.typical)

    @cached_property
    def expected(self) -> Floats:
        """BKT's P(correct), corrected on each KC for ability and for the shape of its curve."""
        expected = self.typical.copy()
        for kc in self.sample.testable_kcs:
            features = [
                logit(self.trace.p_correct[kc.tags]),
                np.log1p(kc.opportunity),
                self.ability[kc.attempts],
            ]
            expected[kc.attempts] = fitted_chances(features, kc.correct)
        return expected
