"""The rules that a tutor may follow, each replayed on a workspace's students, with its prior."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beadtrace.auditing.stopping.likelihood import STRONG, penalty
from beadtrace.auditing.stopping.replay import Decisions, Replay, rates_of
from beadtrace.auditing.stopping.rule import (
    KnownRule,
    ParameterSource,
    RuleKind,
    StoppingRule,
    Streak,
)
from beadtrace.auditing.stopping.stop_model import CONVENTIONAL, StopModel
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.parameters import Parameters
from beadtrace.models.bkt.rates import RATES
from beadtrace.models.bkt.report import complete
from beadtrace.models.histories import Bools, Floats, Histories, Ints

_LONGEST_STREAK = 10
_THRESHOLDS = (0.8, 0.85, 0.9, 0.95, 0.98, 0.99)
RULE_PENALTY = penalty(_LONGEST_STREAK * len(Streak) + len(_THRESHOLDS))


class Candidate(NamedTuple):
    """A possible stopping rule, with its prior cost and when it passes each student."""

    rule: StoppingRule  # As yet without its cap, and without a BKT that is costly to build.
    passed_at: Ints  # The problem after which it passes each student, or 0.
    penalty: float  # Minus the log of its prior odds against there being no rule.
    rates: Floats | None = None  # For BKT, as `rates_of` gives them.
    model: StopModel | None = None  # Where those are fitted to the stops.

    @property
    def due(self) -> Ints:
        """The problem after which the rule lets each student go, with its tail, or 0."""
        passed_at, tail = self.passed_at, self.rule.tail
        return passed_at + tail * (passed_at > 0) if tail else passed_at

    def on(self, decisions: Decisions, correct: Bools | None = None) -> "Candidate":
        """Return the same rule, replayed on other students or with other answers."""
        replay = Replay(decisions.histories, self.rule, correct, decisions, self.rates)
        return self._replace(passed_at=replay.passed_at)

    def with_bkt(self, histories: Histories) -> "Candidate":
        """Return this candidate with its array of rates turned into a `BKT` model on its rule.

        histories: gives the names of the KCs that the rates belong to.
        """
        if self.rates is None or self.rule.bkt:
            return self._replace(rates=None)
        rates = pl.DataFrame(self.rates, schema=list(RATES), orient="row")
        bkt = BKT.from_params(Parameters(complete(histories.kcs.names.hstack(rates))))
        return self._replace(rule=replace(self.rule, bkt=bkt), rates=None)


def first_common(counts: Ints) -> int:
    """Return the lowest number that occurs at least a third as often as the commonest does."""
    tally = np.bincount(counts)
    return int(np.argmax(3 * tally >= tally.max()))


class Candidates:
    """Makes the candidate stopping rules, each replayed on one workspace's students."""

    def __init__(self, decisions: Decisions, known: KnownRule) -> None:
        self._decisions, self._known, done = decisions, known, decisions.done
        # A minimum shows as a first pile-up that is larger than all the quitting before it.
        self._first_pile = first = first_common(done)
        self._minimum = first if np.sum(done == first) > np.sum(done < first) else 1

    def streaks(self) -> Iterator[Candidate]:
        """Yield rules of N right in a row, of answers, problems or each KC, as the log allows."""
        histories, problems = self._decisions.histories, len(self._decisions)
        if not histories.ordered_by_kc:
            yield from self._in_a_row(Streak.ANSWERS)
            yield from self._in_a_row(Streak.PROBLEMS) if problems < len(histories) else ()
        if histories.kcs.names.height > (not histories.ordered_by_kc):
            yield from self._in_a_row(Streak.EACH_KC)

    def after_warm_ups(self, streak: Streak) -> Iterator[Candidate]:
        """Yield rules of N right in a row that ignore the first problems, such as a pre-test."""
        for warm_up in range(1, min(self._first_pile, _LONGEST_STREAK)):
            yield from self._in_a_row(streak, warm_up)

    def given(self, bkt: BKT) -> Iterator[Candidate]:
        """Yield BKT mastery rules with the user's parameters, at stated or common thresholds."""
        rates, own = rates_of(bkt, self._decisions.histories), _bkt(ParameterSource.GIVEN, bkt)
        return self._replayed(own, () if self._known.threshold_stated else _THRESHOLDS, rates)

    def assumed(self, fitted: BKT | None) -> Iterator[Candidate]:
        """Yield BKT mastery rules with conventional parameters, and with the `fitted` model's."""
        if kcs := self._decisions.histories.kcs.names.height:
            rates = np.tile([*CONVENTIONAL, 0], (kcs, 1))
            yield from self._replayed(_bkt(ParameterSource.CONVENTIONAL), (), rates)
        if kcs and fitted:
            rule = _bkt(ParameterSource.FITTED_TO_ANSWERS, fitted)
            yield from self._replayed(rule, (), rates_of(fitted, self._decisions.histories))

    def fitted(self, model: StopModel, cost: float) -> Iterator[Candidate]:
        """Yield BKT mastery rules whose rates were estimated from where students stop.

        cost: the penalty for having fitted those rates, which is added to each rule's own.
        """
        rates = model.rates(self._decisions.required)
        for each in self._replayed(_bkt(ParameterSource.FITTED_TO_STOPS), _THRESHOLDS, rates):
            yield each._replace(penalty=each.penalty + cost, model=model)

    def _in_a_row(self, streak: Streak, warm_up: int = 0) -> Iterator[Candidate]:
        """Yield rules of 1 to 10 right in a row, which ignore the first `warm_up` problems."""
        rule = StoppingRule(kind=RuleKind.IN_A_ROW, streak=streak, warm_up=warm_up)
        return self._replayed(rule, range(1, _LONGEST_STREAK + 1), None)

    def _replayed(self, rule: StoppingRule, bars: Iterable[Any], rates: Any) -> Iterator[Candidate]:
        """Yield variants of a rule, each with the problem after which it passes each student.

        There is one for each length of streak or threshold in `bars`. Where likely, further
        variants have a minimum of problems, extra problems after mastery, or mastery that is never
        lost.
        """
        decisions, done = self._decisions, self._decisions.done
        name = "in_a_row" if rates is None else "threshold"
        bars = sorted({*bars, getattr(self._known, name) or 1})
        is_own = rule.parameters in (ParameterSource.GIVEN, ParameterSource.FITTED_TO_STOPS)
        for minimum, keeps in product({1, 1 if rule.warm_up else self._minimum}, {False, is_own}):
            rule = replace(rule, unit=decisions.unit, min_problems=minimum, keeps_mastery=keeps)
            passes, _ = Replay(decisions.histories, rule, None, decisions, rates).follow(bars)
            # A minimum that holds nobody back changes nothing.
            differs = (passes == minimum).any(axis=1) | (minimum == 1)
            for bar, passed_at in compress(zip(bars, passes, strict=True), differs):
                # A tail is likely if over a third of those passed do that many more problems. Late
                # stops under estimated parameters show that they are wrong, and not a tail.
                extra = np.bincount((done - passed_at)[passed_at > 0])
                tails = (3 * extra > extra.sum()).nonzero()[0]
                for tail in [0] if minimum > 1 or rule.is_estimated else {0, *tails}:
                    each = replace(rule, tail=int(tail), **{name: bar})
                    yield Candidate(each, passed_at, self._penalty(each, passed_at), rates)

    def _penalty(self, rule: StoppingRule, passed_at: Ints) -> float:
        """Return how unlikely a rule is beforehand, as minus its log prior odds against no rule.

        Each extra setting, such as a minimum of problems, adds to the penalty. A rule that the user
        stated, or that is usual in other workspaces, pays less.
        """
        known, done, is_plain = self._known, self._decisions.done, rule.min_problems == 1
        refined = (not is_plain, rule.tail, rule.warm_up, rule.keeps_mastery)
        other_threshold = rule.kind is RuleKind.BKT and rule.threshold != known.threshold
        cost = penalty(_LONGEST_STREAK) * sum(map(bool, (*refined, other_threshold)))
        # With a minimum at its length, any streak fits a worksheet, so there it earns no trust.
        if known.includes(rule) and (is_plain or rule.parameters is ParameterSource.GIVEN):
            # A stated rule is trusted if it ends most students' work, as a tutor's rule does.
            ended = (passed_at > 0) | (done >= (known.max_problems or np.inf))
            return cost - 2 * STRONG * bool(2 * ended.sum() >= len(done))
        is_hinted = known.threshold_stated and rule.kind is RuleKind.BKT
        return cost + RULE_PENALTY * (not (is_hinted or known.usual.includes(rule)))


def _bkt(source: ParameterSource, bkt: BKT | None = None) -> StoppingRule:
    return StoppingRule(kind=RuleKind.BKT, parameters=source, bkt=bkt)
