"""A tutor's decisions, replayed from the answers."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beadtrace.auditing.stopping.problems import Unit, number_problems, problems_done
from beadtrace.auditing.stopping.rule import Outcome, StoppingRule, Streak
from beadtrace.compiled import kernel
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.compiled_step import update
from beadtrace.models.histories import Bools, Floats, Histories, Ints, offsets

# A KC that this share of students met is required of everyone; any other, of those who meet it.
_REQUIRED_SHARE = 0.5


class Decisions:
    """The points at which a tutor decides whether a student goes on: the end of each problem.

    They are listed student by student.
    """

    def __init__(self, histories: Histories, unit: Unit) -> None:
        self.histories = histories
        self.attempt_problem = number_problems(histories, unit)
        self.done = problems_done(histories, self.attempt_problem)  # Per student.
        self.starts = offsets(self.done)

    def __len__(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def of_attempt(self) -> Ints:
        return self.starts[self.histories.students.ids] + self.attempt_problem - 1

    @cached_property
    def of_tag(self) -> Ints:
        return self.histories.per_tag(self.of_attempt)

    @cached_property
    def tag_starts(self) -> Ints:
        return self.histories.first_tags(self.histories.student_starts)

    @cached_property
    def student(self) -> Ints:
        return np.repeat(np.arange(len(self.done)), self.done)

    @cached_property
    def problem(self) -> Ints:
        return np.arange(1, len(self) + 1) - self.starts[self.student]

    @cached_property
    def stops(self) -> Bools:
        stops: Bools = self.problem == self.done[self.student]
        return stops

    def running_sum(self, changes: Ints) -> Ints:
        """Within each student."""
        total = np.cumsum(changes)
        return total - np.repeat((total - changes)[self.starts[:-1]], self.done)

    def first(self, marked: Bools) -> Ints:
        """Each student's first marked problem, or 0."""
        never = np.iinfo(np.int32).max
        first = np.minimum.reduceat(np.where(marked, self.problem, never), self.starts[:-1])
        return np.where(first < never, first, 0)


class Saving(NamedTuple):
    rescued: Bools  # Per student: failed or quit, and would now have passed.
    needless: Bools  # Per attempt: would no longer have been served.


class _Mastered(NamedTuple):
    """One entry a KC tag."""

    before: Bools
    after: Bools
    first: Bools  # Whether it is the student's first on that KC.


class Replay:
    """What a rule that `has_mastery` makes of some students' answers."""

    def __init__(
        self,
        histories: Histories,
        rule: StoppingRule,
        correct: Bools | None = None,
        decisions: Decisions | None = None,
        rates: Floats | None = None,
    ) -> None:
        """`correct` replaces the answers. `decisions` and `rates` save working them out again."""
        self.histories, self.rule = histories, rule
        self.decisions = decisions or Decisions(histories, rule.unit)
        self.problem = self.decisions.attempt_problem
        self._correct = histories.correct if correct is None else correct
        if rule.warm_up:
            self._correct = self._correct & (self.problem > rule.warm_up)
        self._rates = rates_of(rule.bkt, histories) if rates is None and rule.bkt else rates
        self._by_kc = self._rates is not None or rule.streak is Streak.EACH_KC

    @cached_property
    def required(self) -> Bools:
        """Per KC."""
        kcs = self.histories.kcs
        students = np.bincount(kcs.ids[self._tags.first], minlength=kcs.names.height)
        return students >= _REQUIRED_SHARE * len(self.decisions.done)

    def passes(self, waived: Sequence[int] = ()) -> Bools:
        """Per decision: whether every KC but those `waived` is mastered, whatever the limits."""
        if not self._by_kc:
            return self._streak_made
        decisions, tags, kc = self.decisions, self._tags, self.histories.kcs.ids
        counts = ~np.isin(np.arange(len(self.required)), waived)
        unmet = np.ones(len(counts), bool)
        unmet[kc[tags.first]] = ~tags.before[tags.first]
        change = tags.before.view(np.int8) - tags.after.view(np.int8)
        change += tags.first & (unmet & ~self.required)[kc]
        owed = decisions.running_sum(
            np.bincount(decisions.of_tag, change * counts[kc], len(decisions))
        )
        passes: Bools = owed + np.count_nonzero(unmet & self.required & counts) <= 0
        return passes

    @cached_property
    def passed_at(self) -> Ints:
        """Per student: the problem after which the rule passes them, or 0."""
        return self._passed_at(())

    def unmastered(self) -> tuple[Ints, Ints]:
        """Each student and KC that was practised but unmastered at the student's end or cap."""
        student, kc, tag = self.last_tags(self.decisions.done)
        short = ~self._tags.after[tag]
        return student[short], kc[short]

    def last_mastered(self) -> Ints:
        """Per student: the KC whose mastery passed them, or -1."""
        student, kc, _ = self._latest(self._tags.after & ~self._tags.before, self.passed_at)
        last = np.full(len(self.passed_at), -1)
        last[student] = kc
        return last

    def last_tags(self, until: Ints) -> tuple[Ints, Ints, Ints]:
        """Each student, KC and the last tag of the two, up to a problem and within the cap."""
        until = until.clip(max=self.rule.max_problems) if self.rule.max_problems else until
        student, kc = self.histories.per_tag(self.histories.students.ids), self.histories.kcs.ids
        tags = np.flatnonzero(self.histories.per_tag(self.problem) <= until[student])[::-1]
        pair = student[tags].astype(np.int64) * self.histories.kcs.names.height + kc[tags]
        last = tags[np.unique(pair, return_index=True)[1]]
        return student[last], kc[last], last

    def saving(
        self,
        outcomes: Ints,
        *,
        waived: Sequence[int] = (),
        correct: Bools | None = None,
        rule: StoppingRule | None = None,
    ) -> Saving:
        """What it would save to waive some KCs, to have other answers, or to use another rule.

        Only the difference from this replay counts, so the replay's own errors save nothing.
        """
        other = self
        if correct is not None or rule is not None:
            other = Replay(self.histories, rule or self.rule, correct, self.decisions)
        now, then = self.passed_at, other._passed_at(waived)
        end = np.where(now > 0, now + self.rule.tail, self.decisions.done)
        new_end = np.where(then > 0, then + other.rule.tail, end)
        student = self.histories.students.ids
        return Saving(
            rescued=np.isin(outcomes, (Outcome.FAILED, Outcome.QUIT)) & (then > 0) & (now == 0),
            needless=(self.problem > new_end[student]) & (self.problem <= end[student]),
        )

    def _passed_at(self, waived: Sequence[int]) -> Ints:
        problem, rule = self.decisions.problem, self.rule
        allowed = (problem >= rule.min_problems) & (problem <= (rule.max_problems or np.inf))
        return self.decisions.first(self.passes(waived) & allowed)

    def _latest(self, marked: Bools, until: Ints) -> tuple[Ints, Ints, Ints]:
        student = self.histories.per_tag(self.histories.students.ids)
        tags = np.flatnonzero(marked & (self.histories.per_tag(self.problem) <= until[student]))
        tags = tags[np.argsort(self.decisions.of_tag[tags], kind="stable")][::-1]
        last = tags[np.unique(student[tags], return_index=True)[1]]
        return student[last], self.histories.kcs.ids[last], last

    @cached_property
    def _tags(self) -> _Mastered:
        histories, decisions = self.histories, self.decisions
        correct, kcs = histories.per_tag(self._correct), histories.kcs
        tags = self._follow(decisions.tag_starts, kcs.ids, correct, kcs.names.height)
        if self._by_kc:
            return tags
        made = self._streak_made
        earlier = np.roll(made, 1) & (decisions.problem > 1)
        return tags._replace(before=earlier[decisions.of_tag], after=made[decisions.of_tag])

    @cached_property
    def _streak_made(self) -> Bools:
        decisions, correct = self.decisions, self._correct
        if self.rule.streak is Streak.PROBLEMS:
            right = np.bincount(decisions.of_attempt, ~correct, len(decisions)) == 0
            return self._follow(decisions.starts, np.zeros(len(right)), right, 1).after
        made = self._follow(self.histories.student_starts, np.zeros(len(correct)), correct, 1).after
        return decisions.running_sum(np.bincount(decisions.of_attempt, made, len(decisions))) > 0

    def _follow(self, starts: Ints, kc: Ints | Floats, correct: Bools, kcs: int) -> _Mastered:
        rule, found = self.rule, np.empty((3, len(correct)), bool)
        _follow_mastery(
            starts.astype(np.int64),
            kc.astype(np.int32),
            np.array(correct),
            np.zeros((kcs, 5)) if self._rates is None else self._rates,
            rule.in_a_row or 0,
            float(rule.in_a_row or rule.threshold),
            rule.keeps_mastery or self._rates is None,
            np.empty((kcs, 3)),
            np.full(kcs, -1),
            found,
        )
        return _Mastered(*found)


def rates_of(bkt: BKT, histories: Histories) -> Floats:
    """(KCs, 5): the prior, learn, guess, slip and forget of each of `histories.kcs.names`."""
    rates = bkt.params_for(histories).select("prior", "learn", "guess", "slip", "forget")
    return np.array(rates.to_numpy(), np.float64, order="C")


@kernel
def _follow_mastery(
    starts: Ints,
    kcs: Ints,
    correct: Bools,
    rates: Floats,
    in_a_row: int,
    needed: float,
    keeps: bool,
    state: Floats,
    owner: Ints,
    found: Bools,
) -> None:
    """Fill `found` with the rows of `_Mastered`.

    state: per KC, its P(known) or its streak, its P(unknown), and whether it is mastered.
    """
    for student in range(len(starts) - 1):
        for tag in range(starts[student], starts[student + 1]):
            kc, right = kcs[tag], 1.0 if correct[tag] else 0.0
            found[2, tag] = owner[kc] != student
            if owner[kc] != student:
                owner[kc], prior = student, rates[kc, 0]
                state[kc, 0], state[kc, 1], state[kc, 2] = prior, 1 - prior, prior >= needed
            if in_a_row:
                state[kc, 0] = (state[kc, 0] + 1) * right
            else:
                learn, guess, slip, forget = rates[kc, 1], rates[kc, 2], rates[kc, 3], rates[kc, 4]
                state[kc, 0], state[kc, 1] = update(
                    state[kc, 0], state[kc, 1], right, learn, guess, slip, forget
                )
            found[0, tag] = state[kc, 2] > 0
            found[1, tag] = state[kc, 0] >= needed or (keeps and found[0, tag])
            state[kc, 2] = found[1, tag]
