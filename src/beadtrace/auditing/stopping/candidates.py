"""The rules that a tutor may follow, each scored by how well it predicts where students stop."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from beadtrace.auditing.stopping.hazard import (
    find_cap,
    find_minimum,
    held_out_log_likelihood,
    stop_counts,
)
from beadtrace.auditing.stopping.problems import Unit
from beadtrace.auditing.stopping.replay import Decisions, Replay, rates_of
from beadtrace.auditing.stopping.rule import (
    KnownRule,
    ParameterSource,
    RuleKind,
    StoppingRule,
    Streak,
)
from beadtrace.auditing.stopping.stop_model import (
    CONVENTIONAL,
    MOST_KCS,
    Form,
    RequiredAnswers,
    StopModel,
    fit_stops,
)
from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Bools, Floats, Ints

LONGEST_TAIL = 12
CLEAR_NATS = 10.0  # What a rule must gain over the problem number alone.
# A rule replaces a simpler one if it gains these nats more, and this share of what that one gains
# or misses, whichever is less.
_BETTER_NATS, _BETTER_SHARE = 4.0, 0.08
_TIED_NATS = 2.0
_PLAINLY_BY_KC = 0.4  # If a rule on each KC explains this share, no streak across KCs is tried.
_LONGEST_STREAK, _WARM_UPS = 10, (1, 2)
_THRESHOLDS = (0.8, 0.85, 0.9, 0.98, 0.99)
_CHANCE_BINS = (0.02, 0.1, 0.3, 0.6, 0.9)
FEWEST_TO_FIT = 20  # Students.
# A fit starts blunt, so that every KC steers its first steps. Where few pass, that can lose them.
_BLUNT, _SHARP = 0.4, 2.0
_NEVER_IN_THE_WAY = (0.9999, 0.2, 0.45, 0.45, 0)  # The rates of a KC that is not required.


@dataclass(frozen=True)
class Candidate:
    rule: StoppingRule  # As yet without its cap and tail, and a BKT that is costly to build.
    nats: float  # The held-out log likelihood of the stopping decisions.
    passing: Floats  # Per decision: the chance that the student has been passed.
    rates: Floats | None = None  # For BKT, as `rates_of` gives them.
    model: StopModel | None = None  # Where those are fitted to the stops.


class RuleContest:
    """Makes and compares candidates, on a sample of one workspace's students."""

    def __init__(self, decisions: Decisions, unit: Unit, everyone: Ints, known: KnownRule) -> None:
        """`everyone` has the problems that each student did, in the sample or not."""
        self.decisions, self.unit, self.known = decisions, unit, known
        self.counts = stop_counts(everyone)
        self.pile_up = find_cap(*self.counts)
        self._histories, self._stops = decisions.histories, decisions.stops.astype(float)
        self._minimums = [1, *filter(None, [find_minimum(*self.counts)])]
        self.blind = self._nats(np.zeros(len(decisions), np.intp))  # By problem number alone.

    def groups(self, given: BKT | None, fitted: BKT | None) -> list[list[Candidate]]:
        """In order of preference: what the user gave, then the simpler before the more flexible."""
        assumed = list(self._assumed_parameters(fitted))
        by_kc = any(each.nats > (1 - _PLAINLY_BY_KC) * self.blind for each in assumed)
        streaks = list(self._streaks(by_kc and not self.known.in_a_row))
        to_beat = max(each.nats for each in (*streaks, *assumed))
        bkt = [*assumed, *self._fitted_to_stops(to_beat)]
        # Few tutors count a streak on several KCs, so there BKT wins a tie.
        likelier = self._histories.kcs.names.height > 1 and any(
            each.nats > to_beat - _BETTER_NATS for each in assumed
        )
        return [
            list(self._given_parameters(given)) if given else [],
            bkt if self.known.threshold_stated or likelier else [],
            [each for each in streaks if not each.rule.warm_up and self._is_usual(each)],
            [each for each in streaks if not each.rule.warm_up],
            [*bkt, *(each for each in streaks if each.rule.warm_up)],
        ]

    def choose(self, groups: list[list[Candidate]]) -> Candidate:
        """The best of the earliest group, unless that of a later one is clearly better."""
        best, *rivals = map(self._first_of_the_best, filter(None, groups))
        for rival in rivals:
            stake = min(-best.nats, max(best.nats - self.blind, 0))
            stake *= 2 if self._is_usual(best) > self._is_usual(rival) else 1
            if rival.nats - best.nats > _BETTER_NATS + _BETTER_SHARE * stake:
                best = rival
        return best

    def on_other_answers(self, candidate: Candidate) -> float:
        """Its score when each student is given other students' answers."""
        others = self._histories.correct[::-1]
        if candidate.model is None:
            return self._replayed(candidate.rule, candidate.rates, others).nats
        return self._soft_nats(self._answers.passing(candidate.model, others))

    def _streaks(self, by_kc: bool) -> Iterator[Candidate]:
        histories, several_kcs = self._histories, self._histories.kcs.names.height > 1
        possible = {
            Streak.ANSWERS: not (histories.ordered_by_kc and several_kcs),
            Streak.PROBLEMS: len(self.decisions) < len(histories) and not histories.ordered_by_kc,
            Streak.EACH_KC: several_kcs,
        }
        for streak in [Streak.EACH_KC] if by_kc and several_kcs else filter(possible.get, possible):
            rule = StoppingRule(kind=RuleKind.IN_A_ROW, unit=self.unit, streak=streak)
            if stated := self.known.in_a_row:
                yield self._replayed(replace(rule, in_a_row=stated))
            tried: list[Candidate] = []
            for length in range(1, _LONGEST_STREAK + 1):
                tried.append(last := self._replayed(replace(rule, in_a_row=length)))
                few_get_there = last.passing[self.decisions.stops].mean() < 0.05
                if few_get_there or last.nats < max(each.nats for each in tried) - 2 * CLEAR_NATS:
                    break
            yield from tried
            best = self._first_of_the_best(tried)
            if streak is not Streak.EACH_KC and best.nats > 0.8 * self.blind:
                # Opening questions that nearly all get right make a streak look longer.
                longest = best.rule.in_a_row or 1
                for warm_up, length in product(_WARM_UPS, {longest, max(longest - 1, 1)}):
                    later = self._replayed(replace(rule, in_a_row=length, warm_up=warm_up))
                    yield replace(later, nats=later.nats - _BETTER_NATS)

    def _given_parameters(self, given: BKT) -> Iterator[Candidate]:
        rule = replace(self._bkt_rule(ParameterSource.GIVEN), bkt=given)
        rates = rates_of(given, self._histories)
        yield self._replayed(rule, rates)
        yield self._replayed(replace(rule, keeps_mastery=True), rates)
        for threshold in () if self.known.threshold_stated else _THRESHOLDS:
            yield self._replayed(replace(rule, threshold=threshold), rates)

    def _assumed_parameters(self, fitted: BKT | None) -> Iterator[Candidate]:
        if kcs := self._histories.kcs.names.height:
            rates = np.tile([*CONVENTIONAL.values(), 0], (kcs, 1))
            yield self._replayed(self._bkt_rule(ParameterSource.CONVENTIONAL), rates)
        if kcs and fitted:
            rule = replace(self._bkt_rule(ParameterSource.FITTED_TO_ANSWERS), bkt=fitted)
            yield self._replayed(rule, rates_of(fitted, self._histories))

    def _fitted_to_stops(self, to_beat: float) -> Iterator[Candidate]:
        if len(self.decisions.done) < FEWEST_TO_FIT or not 0 < len(self._required) <= MOST_KCS:
            return
        yield (plain := self._best_fit(1, to_beat))
        for fewest in self._minimums[1:]:
            # Students who are right from the start pile up too, with no minimum to hold them.
            piled = self.decisions.stops & (self.decisions.problem == fewest)
            early = plain.passing[(self.decisions.problem < fewest) & ~self.decisions.stops].sum()
            if plain.passing[piled].sum() - early < 0.8 * piled.sum():
                yield self.choose([[plain], [self._best_fit(fewest, to_beat)]])

    def _best_fit(self, min_problems: int, to_beat: float) -> Candidate:
        form = Form(self._required, self.known.threshold, min_problems)
        fit = self._fitted(form, _BLUNT)
        if (
            fit.nats < to_beat - CLEAR_NATS
        ):  # BKT can imitate most rules, so this may be a poor optimum.
            fit = max(fit, self._fitted(form, _SHARP), key=lambda each: each.nats)
        # Fit a tutor that keeps mastery only if it does better with these same rates.
        if fit.model and len(self._required) > 1:
            keeping = form._replace(keeps_mastery=True)
            kept = self._answers.passing(fit.model._replace(form=keeping))
            if self._soft_nats(kept) > self._soft_nats(fit.passing) + _TIED_NATS:
                fit = self._first_of_the_best([fit, self._fitted(keeping, _BLUNT)])
        return fit

    def _fitted(self, form: Form, first_sharpness: float) -> Candidate:
        cap = find_cap(*self.counts, after=form.min_problems)
        model, optimism = fit_stops(self._answers, form, cap, first_sharpness)
        names = self._histories.kcs.names["kc"]
        rates = np.tile(_NEVER_IN_THE_WAY, (len(names), 1))
        rates[names.is_in(form.required).to_numpy(), :4] = model.rates
        rule = replace(
            self._bkt_rule(ParameterSource.FITTED_TO_STOPS),
            min_problems=form.min_problems,
            keeps_mastery=form.keeps_mastery,
        )
        passing = self._answers.passing(model)
        # Replayed exactly, it also accounts for those who straggle on after a pass.
        exact = self._from_passes(rule, passing > 0.5, rates).nats
        return Candidate(
            rule, max(self._soft_nats(passing), exact) - optimism, passing, rates, model
        )

    @cached_property
    def _required(self) -> tuple[str, ...]:
        any_rule = StoppingRule(in_a_row=1, streak=Streak.EACH_KC)
        required = Replay(self._histories, any_rule, decisions=self.decisions).required
        return tuple(self._histories.kcs.names["kc"].filter(required))

    @cached_property
    def _answers(self) -> RequiredAnswers:
        return RequiredAnswers(self.decisions, self._required)

    def _replayed(
        self, rule: StoppingRule, rates: Floats | None = None, correct: Bools | None = None
    ) -> Candidate:
        passes = Replay(self._histories, rule, correct, self.decisions, rates).passes()
        rules = (replace(rule, min_problems=fewest) for fewest in self._minimums)
        return self.choose([[self._from_passes(each, passes, rates)] for each in rules])

    def _from_passes(self, rule: StoppingRule, passes: Bools, rates: Floats | None) -> Candidate:
        problem = self.decisions.problem
        first = self.decisions.first(passes & (problem >= rule.min_problems))
        passed_at = np.repeat(np.where(first > 0, first, len(problem) + 1), self.decisions.done)
        since = (problem - passed_at + 1).clip(0, LONGEST_TAIL + 2)
        return Candidate(rule, self._nats(since), (since > 0) * 1.0, rates)

    def _first_of_the_best(self, candidates: list[Candidate]) -> Candidate:
        """Of those that tie: one that is usual in the portfolio, or else the first."""
        bar = max(each.nats for each in candidates) - _TIED_NATS
        return max((each for each in candidates if each.nats >= bar), key=self._is_usual)

    def _is_usual(self, candidate: Candidate) -> bool:
        return self.known.usual.includes(candidate.rule.kind, candidate.rule.in_a_row)

    def _soft_nats(self, passing: Floats) -> float:
        return self._nats(np.digitize(passing, _CHANCE_BINS))

    def _nats(self, state: Ints) -> float:
        return held_out_log_likelihood(self.decisions.problem, state, self._stops)

    def _bkt_rule(self, source: ParameterSource) -> StoppingRule:
        threshold = self.known.threshold
        return StoppingRule(
            kind=RuleKind.BKT, unit=self.unit, parameters=source, threshold=threshold
        )
