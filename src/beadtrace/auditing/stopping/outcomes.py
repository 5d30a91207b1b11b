"""Who mastered a workspace, who failed it, who quit and who is still at work."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtri

from beadtrace.arrays import sum_before
from beadtrace.auditing.stopping.candidates import Candidate, first_common
from beadtrace.auditing.stopping.inference import Inference
from beadtrace.auditing.stopping.replay import Decisions, Replay
from beadtrace.auditing.stopping.roles import all_roles
from beadtrace.auditing.stopping.rule import Outcome, ParameterSource, RuleKind, StoppingRule
from beadtrace.auditing.stopping.stop_model import CONVENTIONAL
from beadtrace.evaluation.intervals import STRICT_SIGNIFICANCE
from beadtrace.logs.schema import MASTERED, POSTTEST, PROMOTED, SURVEY
from beadtrace.models.histories import Bools, Floats, Histories, Ints

# A tutor whose odds of passing a student are this much higher or lower, in logits, is plausible.
# Half as much is allowed where only a student's rule is in doubt, and not its parameters.
_DOUBT = 2.0
# Levels of P(known), from 0.27 to 0.999 and half a logit apart.
_LEVELS = expit(np.linspace(-1, 7, 17)).tolist()
_RARE_PAUSE = 0.02  # The share of students who pause for longer than the grace, and then return.
_LONGEST_GRACE = timedelta(weeks=1)


class Verdicts(NamedTuple):
    """How each student ended (mastered, failed, quit and so on), in three versions.

    They are the best guess, and the most lenient and the strictest that any plausible stopping rule
    gives.
    """

    best: Ints
    lenient: Ints
    strict: Ints
    # The outcomes of further students, who met only prompts and so have no practice to judge.
    unstarted: Ints = np.zeros(0, int)

    def replacing(self, old: Outcome, new: Outcome, among: Bools | bool = True) -> "Verdicts":
        """Return a copy with the outcome `old` replaced by `new`, in all three versions.

        `among` is a mask of the students to change. If it is given, `unstarted` is left as it is.
        """
        pairs = zip(self, (among, among, among, among is True), strict=True)
        return Verdicts(*(np.where((each == old) & some, new, each) for each, some in pairs))


class Activity(NamedTuple):
    """When a workspace's log ends, and who may yet come back."""

    end: datetime
    grace: timedelta  # How long a student can be away without having left.
    recent: Bools  # Per student: last seen within that time of the end.


def logged_outcomes(histories: Histories) -> Verdicts:
    """Return `Verdicts` on who mastered, failed or quit, by the log's own `status` column.

    The last status of mastered or promoted decides, and promoted counts as failed. A student with
    neither has quit. The three versions are the same.
    """
    mastered, promoted = (histories.equals("status", status) for status in (MASTERED, PROMOTED))
    position = np.where(mastered | promoted, np.arange(len(histories), dtype=np.int32), -1)
    last = np.maximum.reduceat(position, histories.student_starts[:-1])
    return Verdicts(*[_outcomes((last >= 0) & mastered[last], last >= 0)] * 3)


def inferred_outcomes(decisions: Decisions, inference: Inference) -> Verdicts:
    """Return `Verdicts` on who mastered, failed or quit, by the inferred stopping rules.

    Outcomes are unknown if no rule was found, or if the log contradicts the stated one. A rule of
    fixed length shows only who quit. The best guess has quitters only if even the most lenient
    reading does. A post-test that only finishers take is used as further evidence.
    """
    if inference.contradicted or inference.rule.kind is RuleKind.UNKNOWN:
        return Verdicts(*[np.full(len(decisions.done), Outcome.UNKNOWN)] * 3)
    judge = _by_mastery if inference.rule.has_mastery else _by_length
    best, lenient, strict, _ = verdicts = judge(decisions, inference)
    if Outcome.QUIT not in lenient:
        verdicts = Verdicts(np.where(best == Outcome.QUIT, lenient, best), lenient, strict)
    if (whole := all_roles(practice := decisions.histories)) is practice:
        return verdicts
    # A post-test that the tutor withholds from unfinished students shows who finished: one who
    # leaves during it has quit, and one who completes it was moved on.
    taken = np.bincount(whole.students.ids, whole.equals("role", POSTTEST)).astype(int)
    taken = taken[whole.students.names["student"].is_in(practice.column("student").implode())]
    if not taken.any() or 2 * np.sum(best[taken == 0] == Outcome.QUIT) <= np.sum(taken == 0):
        return verdicts
    finished = taken >= first_common(taken[taken > 0])
    verdicts = verdicts.replacing(Outcome.QUIT, Outcome.UNKNOWN, finished)
    return verdicts.replacing(Outcome.MASTERED, Outcome.QUIT, ~finished)


def unstarted_outcomes(whole: Histories, since: datetime | None) -> Ints:
    """Return an `Outcome` for each student who answered only survey prompts, and no problem.

    Those seen at or after `since` are still at work, and the others have quit.
    """
    recent = (pl.max("time") >= since).fill_null(False) if since else pl.lit(False)
    students = whole.attempts.group_by("student").agg(pl.col("role").eq(SURVEY).all(), at=recent)
    return np.where(students.filter("role")["at"].sort(), Outcome.AT_WORK, Outcome.QUIT)


def activity(histories: Histories) -> Activity | None:
    """Work out when the log ends, how long students pause, and who was seen too lately to be gone.

    Returns an `Activity`, or None if the log has fewer than two distinct times.
    """
    times = histories.column("time") if "time" in histories.columns else pl.Series()
    start, end, firsts = times.min(), times.max(), histories.student_starts[:-1]
    if not (isinstance(start, datetime) and isinstance(end, datetime) and start < end):
        return None
    clock = times.fill_null(strategy="forward").fill_null(start).to_physical().to_numpy()
    pauses = np.diff(clock, prepend=0)
    pauses[firsts] = 0
    longest = np.quantile(np.maximum.reduceat(pauses, firsts), 1 - _RARE_PAUSE, method="lower")
    # Few students pause for longer than this and return, unless the log is too short to show it.
    grace = max(timedelta(microseconds=int(longest)), _RARE_PAUSE * (end - start))
    grace, last_seen = min(grace, _LONGEST_GRACE), pl.Series(np.maximum.reduceat(clock, firsts))
    return Activity(end, grace, (last_seen.cast(times.dtype) >= end - grace).to_numpy())


def _outcomes(passed: Bools, at_cap: Bools) -> Ints:
    """Return each student's `Outcome`: mastered if passed, else failed at the cap, or else quit."""
    return np.where(passed, Outcome.MASTERED, np.where(at_cap, Outcome.FAILED, Outcome.QUIT))


def _by_mastery(decisions: Decisions, inference: Inference) -> Verdicts:
    """Return `Verdicts` on who mastered, failed or quit, where the tutor tests for mastery.

    Students are judged by their odds of having passed under each plausible rule, which gives a best
    guess and two extremes.
    """
    rule, done, judged = inference.rule, decisions.done, []
    is_blurred = inference.model and rule.parameters is ParameterSource.FITTED_TO_STOPS
    for candidates, fit, _ in () if is_blurred else inference.plausible:
        cap, passes = fit.cap or np.inf, np.array([each.passed_at for each in candidates])
        # A student who leaves during a tail has not finished, as a logged status would say.
        ends = np.minimum(passes + [[each.rule.tail] for each in candidates], cap)
        chance = (fit.membership * ((passes > 0) & (passes <= cap) & (done >= ends))).sum(axis=0)
        judged += _likeliest(logit(chance.round(9)), done >= cap, _DOUBT / 2)
    if model := inference.model:
        at_cap = done >= (rule.max_problems or np.inf)
        last = decisions.starts[:-1] + np.where(at_cap, rule.max_problems or 0, done) - 1
        # Before the cap, stopping is itself evidence of a pass, since few quit.
        stopping = ~at_cap * np.log(expit(model.terms[-2]) / expit(model.terms[-1]))
        judged += _likeliest(logit(model.passing(decisions)[last]) + stopping, at_cap, _DOUBT)
    readings = np.array([judged[0], np.min(judged, axis=0), np.max(judged, axis=0)])
    quits = judged[0] == Outcome.QUIT
    if decisions.order_is_guessed and rule.is_estimated:  # Then any stop may have been a pass.
        readings[1, quits] = Outcome.MASTERED
    elif quits.any():
        readings[_missed_passes(decisions, inference, quits)] = Outcome.MASTERED
    return Verdicts(*readings)


def _missed_passes(decisions: Decisions, inference: Inference, quits: Bools) -> Bools:
    """Find the students who seem to have quit, but whom the tutor had probably passed.

    A rule that is only close to the tutor's misses some passes, and each looks like quitting. Those
    stops come near mastery, while quitting comes anywhere. So the hazard far from mastery says how
    many quitters to expect near it, and the stops in excess of that are passes.

    Returns a mask of (3, students): the best guess, and the most and the fewest that are plausible.
    """
    (candidates, fit, _), done, problem = inference.plausible[0], decisions.done, decisions.problem
    # A student can be seen to quit only where no rule and no cap would have let them go.
    at_risk = problem < np.repeat(np.minimum(done + quits, fit.cap or np.inf), done)
    at_risk &= (problem != np.repeat([each.due for each in candidates], done, axis=1)).all(axis=0)
    levels = _nearness(decisions, candidates)
    # A pass is earned by a problem with a right answer, and may be followed by a tail of others.
    right = np.bincount(decisions.of_attempt, decisions.histories.correct, len(decisions)) > 0
    nearness = at_risk * np.roll(levels * right, tail := inference.rule.tail) * (problem > tail)
    stops, risk = np.zeros((2, len(_LEVELS) + 1, done.max() + 1))
    np.add.at(stops, (last := nearness[decisions.starts[1:] - 1], done), quits * 1.0)
    np.add.at(risk, (nearness, problem), at_risk * 1.0)
    stops, expected, is_clear = excess_stops(stops, risk)
    # Near mastery students may quit half or twice as often as they do far from it.
    excess = (stops - np.c_[[1, 1 / 2, 2]] * expected).max(axis=1, initial=0)
    if not is_clear:
        excess *= [0, any(each.rule.is_estimated for each in candidates), 0]
    passed = (last > 0) & _highest(last, excess)
    # As many as went on after a pass may have gone on after one that the rule missed, and erred.
    peak = levels[decisions.starts[1:] - 1] * quits
    passed[1] |= (peak > 0) & _highest(peak, np.array([fit.overran * len(done)]))[0]
    return np.asarray(passed)


def excess_stops(stops: Floats, risk: Floats) -> tuple[Floats, Floats, bool]:
    """Compare the hazard of stopping near mastery with that far from it, problem by problem.

    stops, risk: (levels of nearness, problems), the students who stopped and those who could have.

    Each level is tried as the border between near and far, if most of the risk lies below it.
    Returns the stops above each border, and those that the hazard below it would give, by Mantel
    and Haenszel's risk difference; and whether any log-rank test shows an excess. Since students
    are compared at the same problem, quitting that grows with time shows none.
    """
    stops, risk = (each[::-1].cumsum(axis=0) for each in (stops, risk))
    near = 2 * risk.sum(axis=1) < risk[-1].sum()
    share, observed = risk[near] / risk[-1].clip(1), stops[near].sum(axis=1)
    surplus, spread = observed - share @ stops[-1], share * (1 - share)
    excess = surplus * risk[near].sum(axis=1) / (spread @ risk[-1]).clip(1)
    is_clear = any(surplus > -ndtri(STRICT_SIGNIFICANCE) * np.sqrt(spread @ stops[-1]))
    return observed, (observed - excess).clip(0), is_clear


def _nearness(decisions: Decisions, candidates: list[Candidate]) -> Ints:
    """Return how near mastery the student is by each decision.

    That is the number of `_LEVELS` that their weakest KC has reached, under the rule's BKT or else
    the conventional one.
    """
    histories, starts = decisions.histories, decisions.starts[:-1]
    conventional = StoppingRule(), np.tile([*CONVENTIONAL, 0], (histories.kcs.names.height, 1))
    rule, rates = next(((c.rule, c.rates) for c in candidates if c.rule.parameters), conventional)
    passes, _ = Replay(histories, rule, None, decisions, rates).follow(_LEVELS)
    rises = np.bincount((starts + passes - 1)[passes > 0], minlength=len(decisions))
    return np.asarray(sum_before(rises, decisions.problem - 1) + rises)


def _likeliest(log_odds: Floats, at_cap: Bools, doubt: float) -> list[Ints]:
    """Turn students' log odds of having passed into three arrays of `Outcome`.

    The first takes the odds as they are, the second adds `doubt`, and the third subtracts it. In
    each, the likeliest students pass, as many as the chances add up to. That is done apart for
    those at the cap and those before it.
    """
    passed = np.zeros((3, len(log_odds)), bool)
    for group in (at_cap, ~at_cap):
        expected = expit(log_odds[group] + np.c_[[0, doubt, -doubt]]).sum(axis=1)
        passed[:, group] = _highest(log_odds[group], expected)
    return list(_outcomes(passed, at_cap))


def _highest(values: Floats | Ints, counts: Floats) -> Bools:
    """Mark about as many of the highest values as each of `counts`, as (counts, values).

    Equal values are marked alike, by their middle rank, so that students' ids decide nothing.
    """
    _, group, sizes = np.unique(-values, return_inverse=True, return_counts=True)
    return np.asarray((sizes.cumsum() - sizes / 2)[group] <= counts[:, None])


def _by_length(decisions: Decisions, inference: Inference) -> Verdicts:
    """Return `Verdicts` of quit or unknown, where everyone was set the same number of problems.

    A student whose last problem comes later for everyone who finished has skipped some, as when a
    weekly quiz is missed, and has not quit. As many again may have skipped only the last ones.
    """
    histories, done, length = decisions.histories, decisions.done, inference.rule.max_problems or 0
    (item, names), finished = histories.items, (done >= length)[histories.students.ids]
    earliest = np.full(names.height, length + 1)
    np.minimum.at(earliest, item[finished], decisions.attempt_problem[finished])
    last = earliest[item[histories.student_starts[1:] - 1]]
    skipped = (done < last) & (last <= length)
    best = np.where((done < length) & ~skipped, Outcome.QUIT, Outcome.UNKNOWN)
    may_have_skipped = np.cumsum(best == Outcome.QUIT) <= skipped.sum()
    return Verdicts(best, np.where(may_have_skipped, Outcome.UNKNOWN, best), best)
