"""Which rule the tutor follows: the one that best predicts where held-out students stop."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from beadtrace.auditing.stopping.candidates import (
    CLEAR_NATS,
    FEWEST_TO_FIT,
    LONGEST_TAIL,
    Candidate,
    RuleContest,
)
from beadtrace.auditing.stopping.hazard import find_cap, is_fixed_length, start_of_pile_up
from beadtrace.auditing.stopping.problems import choose_unit
from beadtrace.auditing.stopping.replay import Decisions
from beadtrace.auditing.stopping.rule import (
    MOST_ROWS_HELPED,
    KnownRule,
    ParameterSource,
    RuleKind,
    StoppingRule,
)
from beadtrace.auditing.stopping.stop_model import StopModel
from beadtrace.evaluation.splits import sample_students
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.parameters import Parameters
from beadtrace.models.bkt.rates import RATES
from beadtrace.models.bkt.report import complete
from beadtrace.models.histories import Floats, Histories, Ints

_SAMPLE_ATTEMPTS, _SAMPLE_STUDENTS = 120_000, 700
_USUAL_NATS = 1.0  # What a rule that is usual in the portfolio must gain.
# A rule must remove this share of the uncertainty that the problem number leaves. Where few pass,
# quitting is most of that, so it is also enough that this share of those who pass stop on time.
_LEAST_EXPLAINED, _PUNCTUAL = 0.2, 0.9
_PLAIN_HAZARD, _PLAIN_SHARE = 0.75, 0.025
_SLACK = 2  # A pre-test or a stray problem shifts a student's stop by up to this many.


class Inference(NamedTuple):
    rule: StoppingRule  # The best that the log supports, whatever was stated.
    gain: float | None = None  # Nats over the problem number alone.
    explained: float | None = None  # The same, as a share of all that there was to gain.
    contradicted: bool = False  # Whether the log is against the rule or cap that was stated.
    borrowed: bool = False  # Whether it took other workspaces' evidence to settle it.
    # Wherever a BKT rule's parameters are not given: those fitted to the stops, with their doubt.
    model: StopModel | None = None


def infer_rule(
    histories: Histories, known: KnownRule, given: BKT | None = None, fitted: BKT | None = None
) -> tuple[Inference, Decisions]:
    """The rule of one workspace, and every student's problems as that rule counts them."""
    # Where a status is logged the rates do not rest on the rule, so a rougher one will do.
    rough = has_status(histories) and len(histories) > MOST_ROWS_HELPED
    chosen = sample_students(histories, _SAMPLE_ATTEMPTS, _SAMPLE_STUDENTS // (1 + rough))
    sample = histories if chosen.all() else histories.of_students(chosen)
    unit = choose_unit(sample, known.max_problems)
    everyone = Decisions(histories, unit)
    sampled = everyone if chosen.all() else Decisions(sample, unit)
    contest = RuleContest(sampled, unit, everyone.done, known)
    found = _mastery_rule(contest, contest.groups(given, fitted))
    if (known.in_a_row or known.rule) and not _as_stated(found.rule, known):
        found = found._replace(contradicted=True)
    return found, everyone


def has_status(histories: Histories) -> bool:
    return "status" in histories.columns and histories.attempts["status"].count() > 0


def _mastery_rule(contest: RuleContest, groups: list[list[Candidate]]) -> Inference:
    """A minimum is the boldest assumption, so if the best has one and fails, try without."""
    stated = [[each for each in group if _as_stated(each.rule, contest.known)] for group in groups]
    best = leader = contest.choose([*stated, *groups])
    found = _if_it_predicts(contest, best)
    plain = [
        [each for each in group if each.rule.min_problems == 1] for group in (*stated, *groups)
    ]
    if found is None and best.rule.min_problems > 1 and any(plain):
        found = _if_it_predicts(contest, best := contest.choose(plain))
    if found is None:
        length = contest.pile_up
        answers_matter = leader.nats >= contest.blind + CLEAR_NATS
        if length and not answers_matter and is_fixed_length(*contest.counts, length):
            kind = RuleKind.FIXED_LENGTH
            return Inference(StoppingRule(kind=kind, unit=contest.unit, max_problems=length))
        return Inference(StoppingRule(unit=contest.unit))
    if best.rates is None or best.rule.parameters is ParameterSource.GIVEN:
        return found
    alike = (
        e.model for e in groups[-1] if e.model and e.rule.min_problems <= best.rule.min_problems
    )
    bkt = best.rule.bkt or _as_bkt(contest.decisions.histories, best.rates)
    return found._replace(rule=replace(found.rule, bkt=bkt), model=best.model or [None, *alike][-1])


def _as_stated(rule: StoppingRule, known: KnownRule) -> bool:
    if known.in_a_row:
        return rule.in_a_row == known.in_a_row
    return rule.kind is known.rule


def _if_it_predicts(contest: RuleContest, best: Candidate) -> Inference | None:
    decisions, rule = contest.decisions, best.rule
    gain = best.nats - contest.blind
    explained = gain / -contest.blind
    # A rule that does as well on other students' answers is only counting their steps.
    real = gain >= CLEAR_NATS and best.nats - contest.on_other_answers(best) >= max(
        CLEAR_NATS, gain / 4
    )
    cap, contradicted = _cap(contest, best.passing)
    passed_at = decisions.first(best.passing > 0.5)
    further = (decisions.done - passed_at)[(passed_at > 0) & (passed_at < (cap or np.inf))]
    # Late stops under assumed parameters show that they are wrong, not that a tail follows.
    tail = _tail(further) if real and rule.parameters in (None, ParameterSource.GIVEN) else 0
    late = further - tail

    clear = real and (explained >= _LEAST_EXPLAINED or np.sum(late == 0) > _PUNCTUAL * len(late))
    trusted = rule.parameters is ParameterSource.GIVEN or _as_stated(rule, contest.known)
    # What the user gave needs no proof, but it must leave few of a sizeable group unaccounted for.
    accounted_for = (passed_at > 0) | (decisions.done >= (cap or np.inf))
    trusted &= accounted_for.mean() >= 0.5 or len(passed_at) < FEWEST_TO_FIT
    borrowed = (
        contest.known.usual.includes(rule.kind, rule.in_a_row)
        and gain >= _USUAL_NATS
        and explained >= _LEAST_EXPLAINED / 2
        and (real or gain < CLEAR_NATS or best.model is None)
    )
    most_stop = 2 * np.sum((late >= 0) & (late <= _SLACK * real)) >= len(late)
    if rule.min_problems > 1:
        # With a minimum at its length, any rule fits a worksheet, and decides nothing.
        unpassed = decisions.done[(passed_at == 0) | (passed_at > rule.min_problems)]
        held_back = np.sum(unpassed > rule.min_problems) >= np.sum(unpassed == rule.min_problems)
        most_stop &= held_back and (real or rule.parameters is ParameterSource.GIVEN)
    if not (most_stop and (trusted or (len(late) and (clear or borrowed)))):
        return None
    if cap and tail and cap != contest.known.max_problems:
        cap = cap if _is_plain(decisions.done[passed_at == 0], cap, len(passed_at)) else None
    if cap and tail and _tail_follows_the_cap(decisions.done, passed_at, cap, tail):
        cap -= tail
    rule = replace(rule, max_problems=cap, tail=tail)
    return Inference(rule, gain, explained, contradicted, not (clear or trusted))


def _cap(contest: RuleContest, passing: Floats) -> tuple[int | None, bool]:
    """Where students stop although unpassed, and whether they run past the cap stated."""
    decisions, stated, pile_up = contest.decisions, contest.known.max_problems, contest.pile_up
    size = len(contest.counts[0])
    reached = np.bincount(decisions.problem, 1 - passing, size).astype(float)
    stopped = np.bincount(decisions.problem, (1 - passing) * decisions.stops, size).astype(float)
    cap = find_cap(reached, stopped, contest.known.usual.caps)
    if cap is None and pile_up and stopped[pile_up] > max(reached[pile_up] / 2, 0.5):
        cap = pile_up  # Too few of the sample get there, but all the students show it.
    cap = cap and start_of_pile_up(reached, stopped, cap)
    if stated is None or (cap and cap <= stated):
        return cap, False
    if stated < size and reached[stated] - stopped[stated] > max(2, reached[stated] / 2):
        return cap, True
    return stated, False


def _tail(further: Ints) -> int:
    """The fewest problems after mastery at which a good share of students stop."""
    counts = np.bincount(further, minlength=1)[: LONGEST_TAIL + 1]
    return int(np.argmax(counts >= counts.max() / 3))


def _is_plain(unpassed: Ints, cap: int, students: int) -> bool:
    """Beside a tail, others work on past a cap, so only a sharp and sizeable pile-up shows one."""
    piled = np.sum(unpassed == cap)
    return bool(
        piled >= _PLAIN_HAZARD * np.sum(unpassed >= cap) and piled >= _PLAIN_SHARE * students
    )


def _tail_follows_the_cap(done: Ints, passed_at: Ints, end: int, tail: int) -> bool:
    """Whether a streak made in the last problems comes too late to earn its own tail."""
    theirs = done[(passed_at > end - tail) & (passed_at <= end)]
    return bool(end > tail and np.sum(theirs == end) > len(theirs) / 2)


def _as_bkt(histories: Histories, rates: Floats) -> BKT:
    table = pl.DataFrame(rates, schema=list(RATES), orient="row")
    return BKT.from_params(Parameters(complete(histories.kcs.names.hstack(table))))
