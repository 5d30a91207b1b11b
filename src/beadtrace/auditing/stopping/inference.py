"""Which rule the tutor follows: the one that best predicts where held-out students stop."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from beadtrace.auditing.settings import Settings
from beadtrace.auditing.stopping.hazard import (
    find_cap,
    find_minimum,
    held_out_log_likelihood,
    is_fixed_length,
    stop_counts,
)
from beadtrace.auditing.stopping.problems import Unit, choose_unit
from beadtrace.auditing.stopping.replay import Decisions, Replay
from beadtrace.auditing.stopping.rule import Parameters, RuleKind, StoppingRule, Streak
from beadtrace.auditing.stopping.stop_model import (
    CONVENTIONAL,
    MOST_KCS,
    NEVER_IN_THE_WAY,
    Beliefs,
    StopModel,
    fit_stops,
)
from beadtrace.evaluation.splits import sample_students
from beadtrace.models.bkt import BKT
from beadtrace.models.histories import Bools, Floats, Histories, Ints

_SAMPLE_ATTEMPTS, _SAMPLE_STUDENTS = 120_000, (200, 1_000)
_CLEAR_NATS = 10.0  # What a rule must gain over the problem number alone.
_EXPECTED_NATS = 1.0  # The same, for one that is given or usual in the portfolio.
# A rule replaces a simpler one if it gains these nats, and this share of what that one gains
# or misses, whichever is less.
_BETTER_NATS, _BETTER_SHARE = 4.0, 0.08
_LEAST_EXPLAINED = 0.2  # Of the uncertainty that the problem number leaves.
_LONGEST_STREAK, _LONGEST_TAIL = 10, 12
_WARM_UPS = (1, 2)
_TAIL_SLACK = 2  # A pre-test or a stray problem shifts a student's stop by up to this many.
_THRESHOLDS = (0.8, 0.85, 0.9, 0.98, 0.99)
_CHANCE_BINS = (0.02, 0.1, 0.3, 0.6, 0.9)
_SHARP = 3.0
_FEWEST_TO_FIT = 20  # Students.


class Inference(NamedTuple):
    rule: StoppingRule  # The best that the log supports, whatever was stated.
    gain: float | None = None  # Nats over the problem number alone.
    explained: float | None = None  # The same, as a share of all that there was to gain.
    contradicted: bool = False  # Whether the log is against the rule or cap that was stated.
    borrowed: bool = False  # Whether it took other workspaces' evidence to settle it.
    # Wherever a BKT rule's parameters are not given: those fitted to the stops, with their doubt.
    estimated: tuple[StoppingRule, StopModel] | None = None


@dataclass(frozen=True)
class _Candidate:
    rule: StoppingRule
    nats: float
    passing: Floats  # Per decision: the chance that the student has been passed.
    model: StopModel | None = None
    beliefs: Beliefs | None = None


def infer_rule(
    histories: Histories, settings: Settings, given: BKT | None = None, fitted: BKT | None = None
) -> tuple[Inference, Decisions]:
    """The rule of one workspace, and every student's problems as that rule counts them."""
    chosen = sample_students(histories, _SAMPLE_ATTEMPTS, *_SAMPLE_STUDENTS)
    sample = histories if chosen.all() else histories.of_students(chosen)
    unit = choose_unit(sample, settings.max_problems)
    everyone = Decisions(histories, unit)
    sampled = everyone if chosen.all() else Decisions(sample, unit)
    contest = _Contest(sampled, unit, everyone.done, settings)
    streaks = list(contest.streaks())
    fixed = list(contest.fixed_parameters(given, fitted))
    # In order of preference: what the user gave, then the simpler before the more flexible.
    assumed = [each for each in fixed if each.rule.parameters is not Parameters.GIVEN]
    estimated = list(contest.fitted_to_stops())
    groups = [
        [each for each in fixed if each.rule.parameters is Parameters.GIVEN],
        [each for each in streaks if not each.rule.warm_up],
        [*assumed, *estimated, *(each for each in streaks if each.rule.warm_up)],
    ]
    stated = [[each for each in group if _as_stated(each.rule, settings)] for group in groups]
    found = contest.conclude(contest.choose([*stated, *groups]))
    if estimated and found.rule.parameters not in (None, Parameters.GIVEN):
        cap = found.rule.max_problems
        rule, model = replace(estimated[0].rule, max_problems=cap), estimated[0].model
        found = found._replace(estimated=model and (rule, model))
    return found, everyone


def _as_stated(rule: StoppingRule, settings: Settings) -> bool:
    if settings.in_a_row:
        return rule.in_a_row == settings.in_a_row
    return rule.kind is settings.rule


class _Contest:
    def __init__(
        self, decisions: Decisions, unit: Unit, everyone: Ints, settings: Settings
    ) -> None:
        self._decisions, self._unit, self._settings = decisions, unit, settings
        self._histories, self._stops = decisions.histories, decisions.stops.astype(float)
        self._counts = stop_counts(everyone)
        self._pile_up = find_cap(*self._counts)
        self._minimums = [1, *filter(None, [find_minimum(*self._counts)])]
        self._blind = self._nats(np.zeros(len(decisions), np.intp))

    def streaks(self) -> Iterator[_Candidate]:
        histories, stated = self._histories, self._settings.in_a_row
        several_kcs = histories.kcs.names.height > 1
        possible = {
            Streak.ANSWERS: not (histories.ordered_by_kc and several_kcs),
            Streak.PROBLEMS: len(self._decisions) < len(histories) and not histories.ordered_by_kc,
            Streak.EACH_KC: several_kcs,
        }
        for streak in filter(possible.get, possible):
            rule = StoppingRule(kind=RuleKind.IN_A_ROW, unit=self._unit, streak=streak)
            if stated:
                yield self._replayed(replace(rule, in_a_row=stated))
            tried: list[_Candidate] = []
            for length in range(1, _LONGEST_STREAK + 1):
                tried.append(self._replayed(replace(rule, in_a_row=length)))
                few = tried[-1].passing[self._decisions.stops].mean() < 0.05
                if few or (length > 2 and tried[-1].nats < max(e.nats for e in tried[:-2]) - 5):
                    break  # A longer streak would only do worse.
            yield from tried
            best = self._simplest(tried)
            if streak is not Streak.EACH_KC and best.nats > self._blind + _CLEAR_NATS:
                # Opening questions that nearly all get right make a streak look longer.
                longest = best.rule.in_a_row or 1
                for warm_up, length in product(_WARM_UPS, {longest, max(longest - 1, 1)}):
                    later = self._replayed(replace(rule, in_a_row=length, warm_up=warm_up))
                    yield replace(later, nats=later.nats - _BETTER_NATS)

    def fixed_parameters(self, given: BKT | None, fitted: BKT | None) -> Iterator[_Candidate]:
        if not self._histories.kcs.names.height:
            return
        rates = np.tile(list(CONVENTIONAL.values()), (self._histories.kcs.names.height, 1))
        sources = {
            Parameters.GIVEN: given,
            Parameters.CONVENTIONAL: self._bkt(rates),
            Parameters.FITTED_TO_ANSWERS: fitted,
        }
        for source, bkt in sources.items():
            if bkt is not None:
                yield self._replayed(rule := self._bkt_rule(bkt, source))
            if bkt is not None and source is Parameters.GIVEN:
                yield self._replayed(replace(rule, keeps_mastery=True))
                for threshold in () if self._settings.threshold_stated else _THRESHOLDS:
                    yield self._replayed(replace(rule, threshold=threshold))

    def fitted_to_stops(self) -> Iterator[_Candidate]:
        decisions, threshold = self._decisions, self._settings.threshold
        any_rule = StoppingRule(in_a_row=1, streak=Streak.EACH_KC)
        required = Replay(self._histories, any_rule, decisions=decisions).required
        if len(decisions.done) < _FEWEST_TO_FIT or not 0 < required.sum() <= MOST_KCS:
            return
        beliefs = cache(lambda keeps: Beliefs(decisions, required, keeps))

        def fitted(fewest: int, keeps: bool) -> _Candidate:
            # One pile-up may be a minimum or a cap, but it is not both.
            cap = self._pile_up if (self._pile_up or 0) > fewest else None
            model, passing, optimism = fit_stops(decisions, beliefs(keeps), threshold, fewest, cap)
            rates = np.tile(NEVER_IN_THE_WAY, (len(required), 1))
            rates[required] = model.rates
            rule = self._bkt_rule(self._bkt(rates), Parameters.FITTED_TO_STOPS)
            rule = replace(rule, min_problems=fewest, keeps_mastery=keeps)
            nats = self._nats(np.digitize(passing, _CHANCE_BINS)) - optimism
            return _Candidate(rule, nats, passing, model, beliefs(keeps))

        best = self._simplest([fitted(fewest, False) for fewest in self._minimums])
        if best.model and best.beliefs and required.sum() > 1:
            # Fit the other kind of tutor only if it does better with these same rates.
            kept = beliefs(True).passing(best.model, self._histories.correct, threshold)
            kept *= decisions.problem >= best.rule.min_problems
            if self._nats(np.digitize(kept, _CHANCE_BINS)) > best.nats:
                best = self._simplest([best, fitted(best.rule.min_problems, True)])
        yield best
        if best.model and best.model.sharpness > _SHARP:
            # Replayed exactly, it also shows who straggles on after a pass.
            exact = self._replayed(best.rule)
            optimism = self._nats(np.digitize(best.passing, _CHANCE_BINS)) - best.nats
            yield replace(best, nats=exact.nats - optimism)

    def choose(self, groups: list[list[_Candidate]]) -> _Candidate | None:
        """The best of the earliest group, unless that of a later one is clearly better."""
        best = None
        for group in filter(None, groups):
            rival = self._simplest(group)
            if best is None or self._clearly_better(rival, best):
                best = rival
        return best

    def conclude(self, best: _Candidate | None) -> Inference:
        settings, found = self._settings, None
        if best is not None:
            found = self._if_it_predicts(best, trusted=_as_stated(best.rule, settings))
        if found is None:
            length = self._pile_up
            everyone_alike = length is not None and is_fixed_length(*self._counts, length)
            everyone_alike &= best is None or best.nats < self._blind + _CLEAR_NATS
            kind = RuleKind.FIXED_LENGTH if everyone_alike else RuleKind.UNKNOWN
            cap = length if everyone_alike else None
            found = Inference(StoppingRule(kind=kind, unit=self._unit, max_problems=cap))
        wrong_rule = bool(settings.in_a_row or settings.rule) and not _as_stated(
            found.rule, settings
        )
        return found._replace(contradicted=found.contradicted or wrong_rule)

    def _if_it_predicts(self, best: _Candidate, trusted: bool) -> Inference | None:
        gain, usual = best.nats - self._blind, self._settings.usual
        explained = gain / -self._blind
        # A rule that does as well on other students' answers is only counting their steps.
        real = gain >= _CLEAR_NATS and best.nats - self._on_other_answers(best) >= max(
            _CLEAR_NATS, gain / 4
        )
        clear = real and explained >= _LEAST_EXPLAINED
        trusted |= best.rule.parameters is Parameters.GIVEN
        borrowed = (
            usual.includes(best.rule.kind, best.rule.in_a_row)
            and gain >= _EXPECTED_NATS
            and explained >= _LEAST_EXPLAINED / 2
            and (real or gain < _CLEAR_NATS or best.model is None)
        )
        if not (clear or trusted or borrowed):
            return None
        cap, contradicted = self._cap(best.passing)
        passed_at = self._decisions.first(best.passing > 0.5)
        seen = (passed_at > 0) & (passed_at < (cap or np.inf))
        further = (self._decisions.done - passed_at)[seen]
        # Late stops under assumed parameters show that they are wrong, not that a tail follows.
        tail = _tail(further) if real and best.rule.parameters in (None, Parameters.GIVEN) else 0
        on_time = (further >= tail) & (further <= tail + _TAIL_SLACK * real)
        if on_time.sum() < len(further) / 2 or not (len(further) or trusted):
            return None
        if cap and tail and self._tail_follows_the_cap(passed_at, cap, tail):
            cap -= tail
        rule = replace(best.rule, max_problems=cap, tail=tail)
        return Inference(rule, gain, explained, contradicted, not (clear or trusted))

    def _cap(self, passing: Floats) -> tuple[int | None, bool]:
        """Where students stop although unpassed, and whether they run past the cap stated."""
        problem, stated = self._decisions.problem, self._settings.max_problems
        size = max(len(self._counts[0]), (stated or 0) + 1)
        reached = np.bincount(problem, 1 - passing, size)
        stopped = np.bincount(problem, (1 - passing) * self._stops, size)
        cap = find_cap(reached, stopped, self._settings.usual.caps)
        if cap is None and self._pile_up and stopped[self._pile_up] > reached[self._pile_up] / 2:
            cap = self._pile_up if reached[self._pile_up] > 0.5 else None
        if stated is None or (cap and cap <= stated):
            return cap, False
        beyond = reached[stated] - stopped[stated]
        return (cap, True) if beyond > max(2, reached[stated] / 2) else (stated, False)

    def _tail_follows_the_cap(self, passed_at: Ints, end: int, tail: int) -> bool:
        """Whether a streak made in the last problems comes too late to earn its own tail."""
        done = self._decisions.done[(passed_at > end - tail) & (passed_at <= end)]
        return end > tail and (done == end).sum() > len(done) / 2

    def _replayed(self, rule: StoppingRule, correct: Bools | None = None) -> _Candidate:
        decisions = self._decisions
        passes = Replay(self._histories, rule, correct, decisions).passes()

        def from_problem(fewest: int) -> _Candidate:
            passed_at = decisions.first(passes & (decisions.problem >= fewest))[decisions.student]
            since = np.where(passed_at > 0, decisions.problem - passed_at + 1, 0)
            nats = self._nats(since.clip(0, _LONGEST_TAIL + _TAIL_SLACK + 1))
            return _Candidate(replace(rule, min_problems=fewest), nats, (since > 0) * 1.0)

        return self._simplest([from_problem(fewest) for fewest in self._minimums])

    def _on_other_answers(self, candidate: _Candidate) -> float:
        others = self._histories.correct[::-1]
        if candidate.model is None or candidate.beliefs is None:
            return self._replayed(candidate.rule, others).nats
        passing = candidate.beliefs.passing(candidate.model, others, candidate.rule.threshold)
        return self._nats(np.digitize(passing, _CHANCE_BINS))

    def _simplest(self, candidates: list[_Candidate]) -> _Candidate:
        """The first that comes near the best, or else one that is usual in the portfolio."""
        bar = max(each.nats for each in candidates) - 2
        near, usual = [each for each in candidates if each.nats >= bar], self._settings.usual
        return max(near, key=lambda each: usual.includes(each.rule.kind, each.rule.in_a_row))

    def _clearly_better(self, rival: _Candidate, best: _Candidate) -> bool:
        stake = min(-best.nats, max(best.nats - self._blind, 0))
        stake *= 2 if self._settings.usual.includes(best.rule.kind, best.rule.in_a_row) else 1
        return rival.nats - best.nats > _BETTER_NATS + _BETTER_SHARE * stake

    def _nats(self, state: Ints) -> float:
        return held_out_log_likelihood(self._decisions.problem, state, self._stops)

    def _bkt(self, rates: Floats) -> BKT:
        table = pl.DataFrame(rates, schema=list(CONVENTIONAL), orient="row")
        return BKT.from_params(self._histories.kcs.names.hstack(table), max_guess_plus_slip=2)

    def _bkt_rule(self, bkt: BKT, source: Parameters) -> StoppingRule:
        threshold = self._settings.threshold
        return StoppingRule(
            kind=RuleKind.BKT, unit=self._unit, bkt=bkt, parameters=source, threshold=threshold
        )


def _tail(further: Ints) -> int:
    """The fewest problems after mastery at which a good share of students stop."""
    counts = np.bincount(further, minlength=1)[: _LONGEST_TAIL + 1]
    return int(np.argmax(counts >= counts.max() / 3))
