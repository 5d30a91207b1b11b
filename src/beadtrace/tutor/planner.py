"""The default policy, `planner`: the joint learner model, with problems chosen by `Planner`.

It chooses each problem with its support: to teach, to reveal, and to keep the child succeeding.
Every option, a set of skills with a level of support, is scored for practice and information, less
the price of a miss. Four rules come before the score:

- After two misses running, the next problem is a sure one.
- The move that a curriculum is teaching, the *focus*, is in at least a third of each session.
- Support on a new, assigned or weak move rises after a miss, and only then.
- Sums, products and quotients, where open, each come up at least once in six problems.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from beadtrace.soroban.aiming import aim, is_guessable
from beadtrace.soroban.calculations import Calculation, Sum
from beadtrace.soroban.guidance import DECOMPOSITION, SOLUTION
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import INDEX, SKILL_IDS, SUM_SKILLS, mask_of, operation_of
from beadtrace.tutor import attention, conjunctive, factors, joint, mastery, needs
from beadtrace.tutor.factors import COMPLEMENTS, FIRST_TRANSFER, N_SKILLS, ability_for, factors_of
from beadtrace.tutor.history import Floats, History, Rows, Time, flags_of
from beadtrace.tutor.mastery import OWN_WORK_FOR_MASTERY, WEAK_BELOW, Estimates, Mastery, Trail
from beadtrace.tutor.needs import OPEN_GAP
from beadtrace.tutor.options import SkillValues, answer_variance, candidates, score_options
from beadtrace.tutor.priors import Priors, PriorTables, prior_tables
from beadtrace.tutor.sessions import Session, generator_for, part_of_each
from beadtrace.tutor.sizing import Sizer
from beadtrace.tutor.success import SuccessBudget
from beadtrace.tutor.support import CEILING, chance_right
from beadtrace.tutor.tally import FOCUS_EVERY, tally

_SEARCH = 0.22  # One lucky answer can hide a gap, so little-tried skills get a bonus.
_SURVEY_LENGTH = 240
_STALE_DAYS, _TURN = 7, 15
_BLIND_CAUTION, _LIKELY = 0.3, 0.75
_ENOUGH, _SURE = 0.72, 0.95  # Support stops at this chance: usually, and when a miss must not come.
_SURE_PRICE, _NEAR_TIE, _RULE = 20.0, 0.02, 1e9
# While new, a move has one-digit terms. That ends before their few answers could earn mastery.
_NEW_FOR_RIGHT, _NEW_AT_MOST = OWN_WORK_FOR_MASTERY - 1, 15
# The newest move stays in focus this long, and so through the session that settles it.
_ATTEMPTS_IN_FOCUS, _SPENT_IN_FOCUS = 25, 75
_FIRST_TRIES, _SETS_TRIED, _OPERATION_TURN = 14, 12, 6


def _factors_in(problem: Problem) -> list[int]:
    return np.flatnonzero(factors_of(mask_of(problem.skills))).tolist()


class Planner:
    """Chooses a child's next problems one by one, supposing that each goes as expected.

    done: how many of the session's problems come before the first that it chooses.
    """

    def __init__(
        self, policy: PlannerPolicy, history: History, session: Session, done: int
    ) -> None:
        belief, counts = policy.belief(history), tally(history.rows, session.now)
        self._rng = rng = generator_for(policy.seed, history.rows)
        self._allowed, self._n_skills = mask_of(policy.skills), len(policy.skills)
        self._belief, self._newest = belief, INDEX[policy.newest or policy.skills[-1]]
        self._budget = SuccessBudget(history, policy.min_success, policy.max_support)
        self._assigned = factors_of(mask_of(policy.assigned))
        # A teacher may assign any move, and open ones that the curriculum has not yet reached.
        new = self._allowed >> self._newest << self._newest | mask_of(policy.assigned)
        self._new = factors_of(new) & (np.arange(factors.N_FACTORS) < N_SKILLS)
        self._position, self._tired = len(history), attention.engagement(history).ease_off
        self._counts = counts
        self._level, self._variance = belief.mean.copy(), belief.variance

        mean, spread, is_open = belief.mean, np.sqrt(belief.variance), factors_of(self._allowed)
        mastered = mastery.mastered_skills(policy.skills, mean, counts)
        stuck = mastery.stuck_skills(mean, counts)
        self._sizer = Sizer(history, session, belief, self._allowed, mastered & is_open, rng)
        self._weak = is_open & mastery.is_weak(mean, counts.confidence)
        # In focus is what holds the curriculum back: the newest skill, and the weakest weak one.
        holding = np.where(self._weak & ~stuck, mean, 1)
        self._focus = (np.arange(len(mean)) == holding.argmin()) & (holding < 1)
        unsettled = ~mastered & (~stuck | (counts.spent < _SPENT_IN_FOCUS))
        unsettled |= counts.attempts < _ATTEMPTS_IN_FOCUS
        self._focus[self._newest] = unsettled[self._newest]
        self._learning = self._weak | (self._new & unsettled)
        self._has_quota = self._focus & (policy.newest is not None)  # Only under a curriculum.
        self._done, self._operations = done, operation_of(history.rows["skills"][-_OPERATION_TURN:])
        self._in_session = factors_of(history.rows["skills"][::-1][:done]).sum(axis=0)

        self._low_level = np.maximum(mean - spread, 0.01)
        # Nobody should be shown what they may well know, so an untried skill counts as a good one.
        self._benefit_of_doubt = spread * 2 / (1 + counts.attempts)
        self._need = needs.need(belief) * is_open
        self._unproven = self._focus & ~stuck & (counts.own_work < OWN_WORK_FOR_MASTERY)
        widest_gap, new_move = (self._need * ~stuck).max(), self._unproven[self._newest]
        self._has_work = widest_gap > OPEN_GAP or new_move or self._budget.in_debt
        self._search = _SEARCH * max(1 - widest_gap, 0)
        self._rest = needs.rest(belief, counts, widest_gap, new_move) * stuck
        self._curiosity = needs.curiosity(belief, len(history), self._n_skills)
        stale = np.where(counts.days_since >= _STALE_DAYS, counts.days_since, 0)
        self._review = np.minimum(0.3 * stale / _STALE_DAYS, 0.9)
        # A skill that opens many problems is confounded with them all until it is tried alone.
        self._anchoring = 3 * counts.attempts / max(len(history), 1) * mean * (1 - mean)

    def next_problem(self, part: str) -> Problem:
        """Choose a problem for this part of the session, and suppose that it goes as expected."""
        problem = None if is_guessable(self._allowed) else self._best_problem(part != "abacus")
        problem = problem or aim(self._allowed, 0, (2, 4), self._rng, answers=self._sizer.answers)
        self._expect(problem)
        return replace(problem, part=part)

    def _best_problem(self, mental: bool) -> Problem | None:
        masks, members = candidates(self._allowed)
        failing, in_debt = self._budget.is_failing, self._budget.in_debt
        sure = failing or (self._tired and self._position % 3 == 0)
        size = self._sizer.size_for(mental, _SURE if sure else _ENOUGH)
        values, curiosity = self._values(failing)
        floors = self._belief.floors[: self._budget.most_support + 1]
        enough = _SURE if sure or in_debt else _ENOUGH
        worth, chance = score_options(members, values, floors, size.keeps_track, enough, curiosity)
        price = _SURE_PRICE if sure else self._budget.price_of_a_miss(chance.max())
        # If every option has a resting skill, all worths lie far below 0. A miss must still count.
        most_worth = max(abs(worth.max()), 0.1)
        scores = worth + price * most_worth * chance
        best_of_set = scores.max(axis=0)
        is_behind = FOCUS_EVERY * self._in_session <= self._done
        is_due = self._has_quota & (is_behind | (self._counts.problems_since >= FOCUS_EVERY - 1))
        for skill in np.flatnonzero(is_due).tolist():
            # Where a miss cannot be afforded, a focus past its first tries only breaks ties.
            yields = sure or (in_debt and self._counts.attempts[skill] >= _FIRST_TRIES)
            claim = _NEAR_TIE * price * most_worth if yields else _RULE
            best_of_set += claim * (1 + (skill == self._newest)) * factors_of(masks, skill)[:, 0]
        operations = operation_of(masks)
        if operations[-1] and not sure:
            is_overdue = ~np.isin(range(3), self._operations[1 - _OPERATION_TURN :])
            best_of_set += _RULE / 2 * is_overdue[operations]
        may_lengthen = not sure and not self._has_work  # Misses are kept for what needs practice.
        # Some sets make very few problems: the heaven bead alone has only 5 + 50 and 50 + 5.
        for _ in range(min(_SETS_TRIED, len(masks))):
            row = best_of_set.argmax()
            mask, support = int(masks[row]), int(scores[:, row].argmax())
            lengthen = may_lengthen and not support
            if terms := self._first_steps(mask) or self._sizer.terms(mask, size, lengthen):
                purpose = "ease" if sure or worth[support, row] < most_worth / 2 else "diagnose"
                return self._labelled(Problem(terms, None, purpose, support=support), values, sure)
            best_of_set[row] = -np.inf
        return None

    def _values(self, failing: bool) -> tuple[SkillValues, float]:
        """Work out how useful each skill would be in the next problem, and its limits on help.

        Returns those figures, and the weight of finding out about the child against that of
        practice.
        failing: the last two answers were both wrong.
        """
        counts, need, mean = self._counts, self._need, self._belief.mean
        since, turn = counts.problems_since, _TURN + self._n_skills
        # However uneven the child, measuring must not crowd out practice for long.
        surveyed = self._position >= _SURVEY_LENGTH and self._position % 3 and need.max() > OPEN_GAP
        curiosity = needs.LEAST_CURIOSITY if surveyed else self._curiosity
        # Every skill takes its turn, in case its estimate is too hopeful; sooner with no gap open.
        review = np.maximum(self._review, (since >= turn) * self._search * since / turn)
        wanted = np.minimum(need + review + self._search / (1 + counts.tested), 1)
        # A clear gap gains from any practice. A doubtful one needs a check, which support spoils.
        practice = np.maximum(np.minimum(need, 1) ** 2, self._unproven)
        # An assigned or overdue skill, or the widest gap as it waits, outranks any wish to know
        # more. A resting one is left out.
        waited = np.where(need >= max(need.max(), OPEN_GAP), since / turn, 0)
        pull = review + waited + self._assigned * (since >= 1) - 9 * (since < self._rest)
        pull *= 1 + curiosity / 100
        # Gaps that are always practised together cannot be told apart, so now and then they part.
        tangled = np.flatnonzero((need > OPEN_GAP) & (mean > 0.2) & (counts.attempts >= 20))
        if self._position % 3 == 0:
            pull[self._rng.permutation(tangled)[1:]] -= 1
        effort = (0.005 + 1.3e-4 * curiosity) * (1 + 3 * (1 - mean))
        jitter = np.resize(self._rng.uniform(0.97, 1, len(SUM_SKILLS)), len(need))
        least, most = self._support_limits()
        if failing:
            least, most = np.where(mean < WEAK_BELOW, SOLUTION, 0.0), np.full_like(most, SOLUTION)
        values = SkillValues(
            level=self._level,
            standing=self._level + self._benefit_of_doubt,
            least_support=np.minimum(least, self._budget.most_support),
            most_support=most,
            doubt=(self._variance / mean) ** 2,
            solo=self._anchoring / (5 + counts.alone) ** 2,
            practice=practice * jitter,
            check=np.maximum(wanted - practice, 0) * jitter,
            extra=pull - effort,
        )
        return values, curiosity

    def _support_limits(self) -> tuple[Floats, Floats]:
        """Give the least and the most support that each skill may have.

        Support rises only after a miss, and must rise then on a skill that is being learned. A new
        or assigned move is shown first and, until it is missed, each right answer takes a level
        away: the estimate cannot tell a quick learner until they have been let try.
        """
        counts = self._counts
        worked = (counts.failures == 0) & (counts.last_help >= 0)
        least = (counts.last_help + 1) * (counts.failures > 0) * self._learning
        most = np.where(worked, counts.last_help, SOLUTION)
        fading = self._new & (counts.relapses == 0) & (worked | (counts.right == 0))
        least[fading] = most[fading] = np.maximum(most - worked, 0)[fading]
        return least, most

    def _first_steps(self, mask: int) -> Calculation:
        """Build a sum of one-digit terms on the newest skill, if `mask` has it and it is still new.

        Otherwise the sum is empty. It is also empty if `mask` has another skill that is assigned.
        """
        newest, counts = self._newest, self._counts
        is_new = counts.right[newest] < _NEW_FOR_RIGHT and counts.attempts[newest] < _NEW_AT_MOST
        is_for_another = np.delete(self._assigned & factors_of(mask), newest).any()
        if is_for_another or not (is_new and mask >> newest & 1):
            return Sum()
        # The first term may need a plain move that the set does not have.
        return self._sizer.first_steps(mask | self._allowed & 1, SKILL_IDS[newest])

    def _labelled(self, problem: Problem, values: SkillValues, sure: bool) -> Problem:
        """Give `problem` with its `target` skill and its `purpose`, such as "review", filled in.

        If it comes with support, the target is the skill that most needs the support.
        """
        if problem.support:
            claims = values.least_support + self._assigned - self._level
        else:
            claims = values.practice + values.check + values.extra + self._variance
        target = max(_factors_in(problem), key=claims.item)
        is_focus = self._need[target] > OPEN_GAP or (self._assigned | self._focus)[target]
        aimed = "review" if self._review[target] else "focus" if is_focus else problem.purpose
        skill = SKILL_IDS[factors.BIT_OF[target]]
        return replace(problem, target=skill, purpose="ease" if sure else aimed)

    def _expect(self, problem: Problem) -> None:
        """Update the planner's counts and estimates as if `problem` had gone as expected."""
        used, counts, mean = _factors_in(problem), self._counts, self._belief.mean
        all_work, floor = mean[used].prod(), self._belief.floors[problem.support]
        right = float(chance_right(floor, all_work))
        covariance = self._variance[used] * (CEILING - floor) * all_work / mean[used]
        revealed = covariance**2 / answer_variance(right)
        self._variance[used] -= np.minimum(revealed, 0.5 * self._variance[used])
        # Problems set blind share any error in the estimate, so each leans on it a little less.
        self._level[used] += (self._low_level - self._level)[used] * _BLIND_CAUTION * (1 - floor)
        counts.last_help[used] = problem.support if right > _LIKELY else -1
        counts.relapses[used] += right <= _LIKELY
        counts.attempts[used] += 1
        counts.right[used] += 1
        counts.own_work[used] += problem.support < DECOMPOSITION
        self._unproven &= counts.own_work < OWN_WORK_FOR_MASTERY
        counts.tested[used] += problem.support < DECOMPOSITION
        counts.alone[used] += len(used) == 1 and problem.support < DECOMPOSITION
        counts.problems_since[:] += 1
        counts.problems_since[used] = counts.failures[used] = self._review[used] = 0
        self._budget.expect(right, problem.support)
        self._sizer.earlier.append(problem.terms)
        self._in_session[used] += 1
        operation = operation_of(np.array(mask_of(problem.skills)))
        self._operations = np.append(self._operations, operation)
        self._position, self._done = self._position + 1, self._done + 1


@dataclass(frozen=True)
class PlannerPolicy:
    """The default teaching policy, which chooses each problem and the help that comes with it.

    It has the same methods as `PublishedPolicy`, and `Tutor` calls one or the other. `chance` is
    that of everything in a problem working, and `problems` sets the slice `which` of a session.
    `Tutor` describes the fields.
    """

    skills: tuple[str, ...]
    newest: str | None
    assigned: tuple[str, ...]
    min_success: float
    max_support: int
    seed: int
    priors: Priors

    def mastery(self, history: History, now: Time | None, threshold: float) -> dict[str, Mastery]:
        belief, counts = self.belief(history), tally(history.rows, now)
        multiplier = conjunctive.bkt_multiplier(belief.mean, counts)
        estimates = Estimates(belief.mean, belief.mean, *belief.interval(), multiplier)
        return mastery.report(self.skills, estimates, joint.INTERVAL_LEVEL, counts, threshold)

    def chance(self, history: History, problem: Problem) -> float:
        belief = self.belief(history)
        keeps_track = belief.keeps_track(ability_for(problem.mental), problem.load)
        return float(belief.mean[factors_of(mask_of(problem.skills))].prod() * keeps_track)

    def trail(self, rows: Rows, quickly: bool) -> Trail:
        before, after = joint.trail(rows, self.tables, quickly)
        for chances in (before, after):  # A complement is shown together with its transfer.
            chances[:, COMPLEMENTS] *= chances[:, FIRST_TRANSFER:]
            chances[:, FIRST_TRANSFER:] = 1
        failed = rows["judged"] * (1 - rows["correct"])
        missed = np.where(rows["suspects"], rows["suspects"], failed)
        return Trail(before, after, (1 - before[:, :N_SKILLS]) * flags_of(rows["blamed"] | missed))

    def problems(self, history: History, session: Session, which: slice) -> list[Problem]:
        planner = Planner(self, history, session, done=which.start or 0)
        return list(map(planner.next_problem, part_of_each(session.length, session.parts)[which]))

    def next_in_session(self, history: History, session: Session) -> Problem | None:
        done = len(session.answered)
        return next(iter(self.problems(history, session, slice(done, done + 1))), None)

    def belief(self, history: History) -> joint.Belief:
        key = (self.priors, self.skills[-1])
        earlier = history.kept(key, joint.Filter)
        return history.remember(key, lambda rows: joint.replay(rows, self.tables, earlier))

    @property
    def tables(self) -> PriorTables:
        return prior_tables(self.priors, INDEX[self.skills[-1]])
