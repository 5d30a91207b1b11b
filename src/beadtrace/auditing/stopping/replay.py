"""Applying a mastery rule to logged answers, to find when it would have let each student go."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beadtrace.arrays import opens_run
from beadtrace.auditing.stopping.problems import Unit, number_problems
from beadtrace.auditing.stopping.rule import Outcome, StoppingRule, Streak
from beadtrace.compiled import kernel
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.compiled_step import update
from beadtrace.models.bkt.rates import RATES
from beadtrace.models.coding import ranges
from beadtrace.models.histories import Bools, Floats, Histories, Ints, offsets


class Decisions:
    """The points at which a tutor decides whether a student goes on: the end of each problem.

    They are listed student by student. `done` has the number of problems that each student did,
    and `ends_right` whether their last answer was right.
    """

    def __init__(self, histories: Histories, unit: Unit) -> None:
        self.histories, self.unit = histories, unit
        self.attempt_problem = number_problems(histories, unit)
        self.done = np.maximum.reduceat(self.attempt_problem, histories.student_starts[:-1])
        self.starts = offsets(self.done)
        self.ends_right = histories.correct[histories.student_starts[1:] - 1]
        self.order_is_guessed = histories.ordered_by_kc and histories.kcs.names.height > 1

    def __len__(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def of_attempt(self) -> Ints:
        """For each attempt, the index of the decision made at the end of its problem."""
        return self.starts[self.histories.students.ids] + self.attempt_problem - 1

    @cached_property
    def problem(self) -> Ints:
        """The number of problems that the student has done at each decision."""
        return ranges(1, self.done)

    @cached_property
    def tags(self) -> tuple[Ints | slice, Ints, Ints]:
        """The KC tags (one for each KC of each attempt), in the order of the problems they are in.

        Three arrays give the tags' places in `Histories.kcs.ids`, their KCs, and where the tags of
        each decision start.
        """
        histories, decision = self.histories, self.histories.per_tag(self.of_attempt)
        rows = np.argsort(decision, kind="stable") if histories.ordered_by_kc else slice(None)
        starts = offsets(np.bincount(decision, minlength=len(self)))
        return rows, np.array(histories.kcs.ids[rows], np.int32), starts

    @cached_property
    def required(self) -> Bools:
        """For each KC, whether every student must master it, or only those who meet it.

        Every student must if at least half of them meet it.
        """
        kcs, pairs = self.histories.kcs.names.height, np.sort(_student_and_kc(self.histories))
        met = pairs[opens_run(pairs)] % max(kcs, 1)
        return 2 * np.bincount(met, minlength=kcs) >= len(self.done)


class Saving(NamedTuple):
    """The students whom a change would get to mastery, and the attempts that it would spare."""

    rescued: Bools  # Per student: failed or quit, and would now have passed.
    needless: Bools  # Per attempt: would no longer have been served.


class Replay:
    """A mastery rule run over some students' answers, to find when it passes each.

    correct: other answers to use in place of the students' own.
    decisions, rates: the `Decisions`, and `rates_of` the rule's BKT, if they are at hand.
    """

    def __init__(
        self,
        histories: Histories,
        rule: StoppingRule,
        correct: Bools | None = None,
        decisions: Decisions | None = None,
        rates: Floats | None = None,
    ) -> None:
        self.histories, self.rule = histories, rule
        self.decisions = decisions or Decisions(histories, rule.unit)
        self.problem = self.decisions.attempt_problem
        self._correct = histories.correct if correct is None else correct
        self._rates = rates_of(rule.bkt, histories) if rates is None and rule.bkt else rates
        # Whether the rule tests mastery of each KC apart.
        self.by_kc = self._rates is not None or rule.streak is Streak.EACH_KC

    @cached_property
    def passed_at(self) -> Ints:
        """The problem after which the rule passes each student, or 0 if it does not by the cap."""
        return self._passed_at(())

    def unmastered(self) -> tuple[Ints, Ints]:
        """Return paired arrays of students and the KCs that they practised but did not master.

        Mastery is judged at the student's last answer within the rule's cap on problems. If the
        rule does not test each KC apart, a student who was not passed has mastered none.
        """
        student, kc, tag = self.last_tags()
        short = self.passed_at[student] == 0
        if self.by_kc:
            levels = self.follow([self.rule.bar])[1]
            levels[self.decisions.tags[0]] = levels.copy()
            short = levels[tag] < self.rule.bar
        return student[short], kc[short]

    def last_tags(self) -> tuple[Ints, Ints, Ints]:
        """Find each student's last attempt at each KC, within the rule's cap on problems.

        Returns three parallel arrays: the student, the KC, and that attempt's place in
        `Histories.kcs.ids`.
        """
        histories = self.histories
        within = histories.per_tag(self.problem) <= (self.rule.max_problems or np.inf)
        tags = np.flatnonzero(within)[::-1]
        last = tags[np.unique(_student_and_kc(histories)[tags], return_index=True)[1]]
        return histories.per_tag(histories.students.ids)[last], histories.kcs.ids[last], last

    def saving(
        self,
        outcomes: Ints,
        *,
        waived: Sequence[int] = (),
        correct: Bools | None = None,
        rule: StoppingRule | None = None,
    ) -> Saving:
        """Return a `Saving`: masks of the students whom a change would pass, and attempts spared.

        outcomes: how each student really ended.
        waived: KCs that would no longer have to be mastered.
        correct, rule: other answers, or another rule, to use instead.

        Only the difference from this replay counts, so the replay's own errors save nothing.
        """
        rates = None if rule else self._rates
        other = Replay(self.histories, rule or self.rule, correct, self.decisions, rates)
        now, then = self.passed_at, other._passed_at(waived)
        end = np.where(now > 0, now + self.rule.tail, self.decisions.done)
        new_end = np.where(then > 0, then + other.rule.tail, end)
        student = self.histories.students.ids
        rescued = np.isin(outcomes, (Outcome.FAILED, Outcome.QUIT)) & (then > 0) & (now == 0)
        return Saving(rescued, (self.problem > new_end[student]) & (self.problem <= end[student]))

    def _passed_at(self, waived: Sequence[int]) -> Ints:
        """Return the problem after which each student passes without the `waived` KCs, or 0."""
        (first,), _ = self.follow([self.rule.bar], waived)
        return np.where(first <= (self.rule.max_problems or np.inf), first, 0)

    def follow(self, bars: Sequence[float], waived: Sequence[int] = ()) -> tuple[Ints, Floats]:
        """Find when each student would pass, with no cap, at each of several standards of mastery.

        bars: ascending lengths of streak, or thresholds of P(known).
        waived: KCs that need not be mastered.

        Returns the problem after which each student passes, or 0, as (bars, students); and the
        streak or P(known) after each answer that counts.
        """
        decisions, rule, correct = self.decisions, self.rule, self._correct
        correct = correct & (self.problem > rule.warm_up) if rule.warm_up else correct
        # A streak across KCs is followed as one on a single KC, whose events are all the answers.
        kcs: Ints = np.zeros(len(correct), np.int32)
        owed = np.ones(1, np.int8)
        if self.by_kc:
            (rows, kcs, starts), owed = decisions.tags, decisions.required.astype(np.int8)
            correct, owed[list(waived)] = self.histories.per_tag(correct)[rows], -1
        elif rule.streak is Streak.PROBLEMS:
            correct = np.bincount(decisions.of_attempt, ~correct, len(decisions)) == 0
            starts = np.arange(len(correct) + 1)
        else:
            starts = offsets(np.bincount(decisions.of_attempt, minlength=len(decisions)))
        events = decisions.starts, starts, kcs, correct.copy()
        rates = np.zeros((len(owed), 5)) if self._rates is None else self._rates
        form = self._rates is None, self._rates is None or rule.keeps_mastery, rule.min_problems
        found = np.zeros((len(bars), len(decisions.done)), np.int32), np.empty(len(correct))
        _follow_mastery(events, rates, form, owed, np.array(bars, float), rates.copy(), *found)
        return found


def rates_of(bkt: BKT, histories: Histories) -> Floats:
    """Return a (KCs, 5) array of BKT's prior, learn, guess, slip and forget.

    Its rows are in the order of `histories.kcs.names`.
    """
    return np.array(bkt.params_for(histories).select(RATES).to_numpy(), np.float64, order="C")


def _student_and_kc(histories: Histories) -> Ints:
    """Return, for each KC of each attempt, one integer that identifies its student and that KC."""
    student = histories.per_tag(histories.students.ids).astype(np.int64)
    return student * histories.kcs.names.height + histories.kcs.ids


@kernel
def _follow_mastery(
    events: tuple[Ints, Ints, Ints, Bools],
    rates: Floats,
    form: tuple[bool, bool, int],
    owed: Ints,
    bars: Floats,
    state: Floats,
    passed_at: Ints,
    levels: Floats,
) -> None:
    """Find the first problem after which each student has mastered every KC that they must.

    That is done for each of `bars`, the ascending streaks or values of P(known) that count as
    mastery. An event is one answer on one KC, and a decision is the end of a problem.

    events: each student's first decision, each decision's first event; each event's KC and outcome.
    form: whether the rule is a streak, whether it keeps mastery, and its fewest problems.
    owed: 1 for a KC that is required, 0 for one that is owed once met, and -1 for one waived.
    state: room for each KC's P(known) or streak, its P(unknown) and its level. The level is the
    first of those, or its highest so far if mastery is kept. It is infinite for a KC not yet owed.
    passed_at: gets the result, as (bars, students). levels: gets its KC's level after each event.
    """
    (students, starts, kcs, correct), (is_streak, keeps_mastery, min_problems) = events, form
    for student in range(len(students) - 1):
        for kc in range(len(rates)):
            state[kc, 0], state[kc, 1] = rates[kc, 0], 1 - rates[kc, 0]
            state[kc, 2] = rates[kc, 0] if owed[kc] > 0 else np.inf
        bar = lagging = 0
        for decision in range(students[student], students[student + 1]):
            for event in range(starts[decision], starts[decision + 1]):
                kc, right = kcs[event], 1.0 if correct[event] else 0.0
                known, unknown, learn = state[kc, 0], state[kc, 1], rates[kc, 1]
                guess, slip, forget = rates[kc, 2], rates[kc, 3], rates[kc, 4]
                if not is_streak:
                    known, unknown = update(known, unknown, right, learn, guess, slip, forget)
                state[kc, 0], state[kc, 1] = (known + 1) * right if is_streak else known, unknown
                if not (keeps_mastery and state[kc, 0] < state[kc, 2] < np.inf):
                    state[kc, 2] = state[kc, 0]
                levels[event] = state[kc, 2]
            # The search starts at the KC that lagged last time, which most often lags still.
            problem, cleared = decision - students[student] + 1, 0
            while bar < len(bars) and problem >= min_problems:
                if cleared == len(rates):
                    passed_at[bar, student], bar, cleared = problem, bar + 1, 0
                elif owed[lagging] >= 0 and state[lagging, 2] < bars[bar]:
                    break
                else:
                    lagging, cleared = (lagging + 1) % len(rates), cleared + 1
