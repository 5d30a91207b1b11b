"""Who mastered a workspace, who failed it, who quit and who is still at work."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, logit

from beadtrace.auditing.stopping.inference import Inference
from beadtrace.auditing.stopping.problems import Counted
from beadtrace.auditing.stopping.replay import Decisions, Replay
from beadtrace.auditing.stopping.rule import Outcome, ParameterSource, RuleKind
from beadtrace.auditing.stopping.stop_model import RequiredAnswers, StopModel
from beadtrace.logs.schema import INCOMPLETE, PROMOTED
from beadtrace.models.histories import Bools, Floats, Histories, Ints

# A tutor whose odds of passing a student are this much higher or lower, in logits, is plausible.
_DOUBT = 2.0
_NEAR_THE_LONGEST = 0.8
_PAUSE_QUANTILE = 0.98
_SHARE_OF_SPAN, _LONGEST_GRACE = 0.02, timedelta(days=7)


class Verdicts(NamedTuple):
    """Each student's `Outcome`: the best guess, then under the extremes of plausible rules."""

    best: Ints
    lenient: Ints
    strict: Ints
    capped: Ints  # If there is a cap that too few reached for it to show.

    def replacing(self, old: Outcome, new: Outcome, among: Bools | bool = True) -> "Verdicts":
        return Verdicts(*(np.where((each == old) & among, np.int8(new), each) for each in self))


class Activity(NamedTuple):
    """When a workspace's log ends, and who may yet come back."""

    end: datetime
    grace: timedelta  # How long a student can be away without having left.
    recent: Bools  # Per student: last seen within that time of the end.


def logged_outcomes(histories: Histories) -> Verdicts:
    """A student who came back is judged by the last visit that they finished."""
    status = histories.column("status")
    finished = (status != INCOMPLETE).fill_null(False).to_numpy()
    position = np.where(finished, np.arange(len(histories), dtype=np.int32), -1)
    last = np.maximum.reduceat(position, histories.student_starts[:-1])
    promoted = (status.gather(last) == PROMOTED).fill_null(False).to_numpy()
    return _certain(_outcomes((last >= 0) & ~promoted, last >= 0))


def inferred_outcomes(decisions: Decisions, inference: Inference) -> Verdicts:
    rule, done = inference.rule, decisions.done
    at_cap = done >= (rule.max_problems or np.inf)
    if inference.contradicted or rule.kind is RuleKind.UNKNOWN:
        return _certain(np.full(len(done), Outcome.UNKNOWN, np.int8))
    if rule.kind is RuleKind.FIXED_LENGTH:
        return _certain(np.where(at_cap, Outcome.UNKNOWN, Outcome.QUIT).astype(np.int8))
    if inference.model is not None:
        log_odds = _log_odds_of_a_pass(decisions, inference.model, rule.max_problems, at_cap)
        chances = (expit(log_odds + shift) for shift in (0, _DOUBT, -_DOUBT))
        best, lenient, strict = (_likeliest(chance, at_cap) for chance in chances)
    if rule.parameters is not ParameterSource.FITTED_TO_STOPS:
        passed_at = Replay(decisions.histories, rule, decisions=decisions).passed_at
        # A student who leaves during the tail has not finished, as a logged status would say.
        best = (passed_at > 0) & (at_cap | (done >= passed_at + rule.tail))
    if inference.model is None:
        lenient = strict = best
    elif decisions.histories.ordered_by_kc and rule.unit.counted is Counted.KC:
        # The order of the answers is a guess, so it may be that every early stop was a pass.
        lenient, strict = lenient | ~at_cap, strict & ~at_cap
    near_the_end = at_cap if rule.max_problems else done >= _NEAR_THE_LONGEST * done.max()
    capped = _outcomes(np.where(near_the_end, strict, lenient), near_the_end)
    guess, most, fewest = (_outcomes(each, at_cap) for each in (best, lenient, strict))
    return Verdicts(guess, most, fewest, capped)


def activity(histories: Histories) -> Activity | None:
    """None where the log has no times, or only one."""
    if "time" not in histories.columns:
        return None
    times = histories.column("time")
    start, end = times.min(), times.max()
    if not (isinstance(start, datetime) and isinstance(end, datetime) and start < end):
        return None
    clock = times.fill_null(strategy="forward").fill_null(start).to_physical().to_numpy()
    firsts = histories.student_starts[:-1]
    pauses = np.diff(clock, prepend=0)
    pauses[firsts] = 0
    longest = np.quantile(np.maximum.reduceat(pauses, firsts), _PAUSE_QUANTILE, method="lower")
    # Few students pause for longer than this and return, unless the log is too short to show it.
    grace = min(
        max(timedelta(microseconds=int(longest)), _SHARE_OF_SPAN * (end - start)), _LONGEST_GRACE
    )
    last_seen = pl.Series(np.maximum.reduceat(clock, firsts)).cast(times.dtype)
    return Activity(end, grace, (last_seen >= end - grace).to_numpy())


def _outcomes(passed: Bools, at_cap: Bools) -> Ints:
    unpassed = np.where(at_cap, Outcome.FAILED, Outcome.QUIT)
    return np.where(passed, Outcome.MASTERED, unpassed).astype(np.int8)


def _certain(outcomes: Ints) -> Verdicts:
    return Verdicts(outcomes, outcomes, outcomes, outcomes)


def _likeliest(chance: Floats, at_cap: Bools) -> Bools:
    """As many students as the chances add up to, at the cap and before it: the likeliest ones."""
    passed = np.zeros(len(chance), bool)
    for group in (np.flatnonzero(at_cap), np.flatnonzero(~at_cap)):
        ranked = group[np.argsort(-chance[group], kind="stable")]
        passed[ranked[: round(chance[group].sum())]] = True
    return passed


def _log_odds_of_a_pass(
    decisions: Decisions, model: StopModel, cap: int | None, at_cap: Bools
) -> Floats:
    """Per student, given their answers and that they stopped where they did."""
    last = np.where(at_cap, cap or 0, decisions.done)
    passing = RequiredAnswers(decisions, model.form.required).passing(model)[
        decisions.starts[:-1] + last - 1
    ]
    # Before the cap, stopping is itself evidence of a pass, since few quit.
    stopping = np.where(at_cap, 0, np.log(model.lets_go / model.quit_hazard(last)))
    log_odds: Floats = logit(passing) + stopping
    return log_odds
