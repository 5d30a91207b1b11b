"""Choose each problem with its support: to teach, to reveal, and to keep the child succeeding."""

from collections.abc import Iterator, Sequence

import numpy as np

from beadtrace.soroban.abacus import problem_mask
from beadtrace.soroban.aiming import aim, first_steps, is_guessable
from beadtrace.soroban.generator import build_varied
from beadtrace.soroban.guidance import DECOMPOSITION, SOLUTION
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import INDEX, SKILL_IDS, mask_of, skills_in
from beadtrace.tutor import needs
from beadtrace.tutor.attention import engagement
from beadtrace.tutor.history import Floats, History
from beadtrace.tutor.joint import Belief
from beadtrace.tutor.mastery import AUTOMATED, OWN_WORK_FOR_MASTERY
from beadtrace.tutor.needs import OPEN_GAP
from beadtrace.tutor.options import NOISE, SkillValues, candidates, score_options
from beadtrace.tutor.success import SuccessBudget
from beadtrace.tutor.support import CEILING, chance_right
from beadtrace.tutor.tally import SkillCounts

_SEARCH = 0.22  # One lucky answer can hide a gap, so little-tried skills get a bonus.
_ROTATION = 0.1  # Easy problems take the strong skills in turn, which shows up a hidden gap.
_APART_EVERY, _SURVEY_LENGTH = 3, 240
_STALE_DAYS, _TURN = 7, 15
_BLIND_CAUTION, _LIKELY = 0.3, 0.75
_TIRED_PRICE = 20.0
# While new, a move has one-digit terms. That ends before their few answers could earn mastery.
_NEW_FOR_RIGHT, _NEW_AT_MOST = OWN_WORK_FOR_MASTERY - 1, 15
_SETS_TRIED, _DRAWS, _LATELY = 12, 4, 40
_LENGTHS = ((3, 4), (2, 2), (5, 6))


class Planner:
    """An endless run of problems, each allowing for what those before it should achieve."""

    def __init__(
        self,
        skills: Sequence[str],
        assigned: Sequence[str],
        history: History,
        belief: Belief,
        counts: SkillCounts,
        budget: SuccessBudget,
        rng: np.random.Generator,
    ) -> None:
        self._allowed, self._newest, self._n_skills = mask_of(skills), skills[-1], len(skills)
        self._belief, self._budget, self._rng = belief, budget, rng
        self._assigned = _flags(assigned)
        self._position, self._tired = len(history), engagement(history).ease_off
        self._set = [result.terms for result in history.recent]
        self._counts = SkillCounts(*(count.copy() for count in counts))
        self._level, self._variance = belief.mean.copy(), belief.variance

        mean, spread = belief.mean, np.sqrt(belief.variance)
        self._low_level = np.maximum(mean - spread, 0.01)
        # Nobody should be shown what they may well know, so an untried skill counts as a good one.
        self._benefit_of_doubt = spread * 2 / (1 + counts.attempts)
        self._need, stuck = needs.need(belief) * _flags(skills), needs.stalled(belief, counts)
        widest_gap = (self._need * (1 - stuck)).max()  # Of those that practice may still close.
        self._search = _SEARCH * max(1 - widest_gap, 0)
        self._rest = needs.rest(counts, widest_gap) * stuck
        self._curiosity = needs.curiosity(belief, len(history), len(skills))
        stale = np.where(counts.days_since >= _STALE_DAYS, counts.days_since, 0)
        self._review = np.minimum(0.3 * stale / _STALE_DAYS, 0.9)
        # A skill that opens many problems is confounded with them all until it is tried alone.
        self._anchoring = 3 * counts.attempts / max(len(history), 1) * mean * (1 - mean)
        # Likewise gaps that are always practised together, once both work often enough to measure.
        is_tangled = (self._need > OPEN_GAP) & (mean > 0.2) & (counts.attempts >= 20)
        self._tangled = np.flatnonzero(is_tangled)

    def __iter__(self) -> Iterator[Problem]:
        while True:
            problem = self._any_problem() if is_guessable(self._allowed) else self._best_problem()
            yield problem
            self._expect(problem)

    def _best_problem(self) -> Problem:
        masks, members = candidates(self._allowed)
        values, curiosity = self._values()
        worth, chance = score_options(members, values, self._belief.floors, curiosity)
        resting = self._tired and self._position % 3 == 0
        price = _TIRED_PRICE if resting else self._budget.price_of_a_miss(chance)
        worth, chance = (table[: self._budget.most_support + 1] for table in (worth, chance))
        most_worth = max(worth.max(), 0.1)
        scores = worth + price * most_worth * chance
        best_of_set = scores.max(axis=0)
        # Some sets make very few problems: the heaven bead alone has only 5 + 50 and 50 + 5.
        for _ in range(min(_SETS_TRIED, len(masks))):
            row = best_of_set.argmax()
            if terms := self._fresh_terms(int(masks[row])):
                support = int(scores[:, row].argmax())
                easy = resting or worth[support, row] < most_worth / 2
                return self._labelled(terms, self._introduced(terms, support), values, easy)
            best_of_set[row] = -np.inf
        return self._any_problem()

    def _any_problem(self) -> Problem:
        return aim(self._allowed, 0, (2, 4), self._rng, answers=self._answers())

    def _values(self) -> tuple[SkillValues, float]:
        """What each skill is worth in the next problem, and how much information counts."""
        counts, need, review, mean = self._counts, self._need, self._review, self._belief.mean
        since, turn = counts.problems_since, _TURN + self._n_skills
        # However uneven the child, measuring must not crowd out practice for long.
        surveyed = self._position >= _SURVEY_LENGTH and self._position % 3 and need.max() > OPEN_GAP
        curiosity = needs.LEAST_CURIOSITY if surveyed else self._curiosity
        # With no gap open, every skill takes its turn, in case its estimate is too hopeful.
        review[(since >= turn) & (review == 0)] = self._search * (self._search > _SEARCH / 2)
        rotation = _ROTATION * (mean > AUTOMATED) * np.minimum(since / turn, 2)
        wanted = np.minimum(need + review + rotation + self._search / (1 + counts.tested), 1)
        # A clear gap gains from any practice. A doubtful one needs a check, which support spoils.
        practice = np.minimum(need, 1) ** 2
        # An assigned or overdue skill outranks any wish to know more; a resting one is left out.
        pull = review + self._assigned * (since >= 1) - 9 * (since < self._rest)
        pull *= 1 + curiosity / 100
        if self._position % _APART_EVERY == 0 and len(self._tangled) > 1:
            pull[self._rng.permutation(self._tangled)[1:]] -= 1
        effort = (0.005 + 1.3e-4 * curiosity) * (1 + 3 * (1 - mean))
        jitter = self._rng.uniform(0.97, 1, len(need))
        values = SkillValues(
            level=self._level,
            standing=self._level + self._benefit_of_doubt,
            most_support=counts.managed_with,  # Support rises only after a miss.
            doubt=(self._variance / mean) ** 2,
            solo=self._anchoring / (5 + counts.alone) ** 2,
            practice=practice * jitter,
            check=(wanted - practice) * jitter,
            extra=pull - effort,
        )
        return values, curiosity

    def _fresh_terms(self, mask: int) -> tuple[int, ...]:
        """Terms with these skills and a fresh answer; empty if there are none."""
        answers = self._answers()
        if self._has_new_move(mask):
            # The first term may need a plain move that the set does not have.
            plain = mask | self._allowed & mask_of(SKILL_IDS[:1])
            if terms := first_steps(plain, self._newest, self._rng, answers):
                return terms
        every = [mask_of([skill]) for skill in skills_in(mask)]
        for _ in range(_DRAWS):
            found = (build_varied(mask, every, size, 2, self._rng, answers) for size in _LENGTHS)
            terms = next(filter(None, found), ())
            if terms not in self._set[-_LATELY:]:
                break
        return terms

    def _has_new_move(self, mask: int) -> bool:
        newest, counts = INDEX[self._newest], self._counts
        is_new = counts.right[newest] < _NEW_FOR_RIGHT and counts.attempts[newest] < _NEW_AT_MOST
        return bool(is_new and mask >> newest & 1)

    def _introduced(self, terms: tuple[int, ...], support: int) -> int:
        """A new move is shown first, and each right answer takes a level of support away.

        The estimate cannot tell a quick learner until they have been let try.
        """
        newest, counts = INDEX[self._newest], self._counts
        if not self._has_new_move(problem_mask(terms)):
            return support
        if counts.managed_with[newest] <= SOLUTION:
            support = max(int(counts.managed_with[newest]) - 1, 0)
        elif counts.attempts[newest] == counts.tested[newest] and not counts.right[newest]:
            support = SOLUTION
        return min(support, self._budget.most_support)

    def _labelled(
        self, terms: tuple[int, ...], support: int, values: SkillValues, easy: bool
    ) -> Problem:
        """Support is about the target, so a supported problem's target is its weakest skill."""
        worth = values.practice + values.check + values.extra + self._variance
        claims = self._assigned - self._level if support else worth
        target = max(_used(terms), key=claims.item)
        if self._review[target]:
            purpose = "review"
        elif self._need[target] > OPEN_GAP or self._assigned[target]:
            purpose = "focus"
        else:
            purpose = "ease" if easy else "diagnose"
        return Problem(terms, SKILL_IDS[target], purpose, support=support)

    def _expect(self, problem: Problem) -> None:
        used, counts, mean = _used(problem.terms), self._counts, self._belief.mean
        all_work, floor = mean[used].prod(), self._belief.floors[problem.support]
        right = float(chance_right(floor, all_work))
        covariance = self._variance[used] * (CEILING - floor) * all_work / mean[used]
        revealed = covariance**2 / (right * (1 - right) + NOISE)
        self._variance[used] -= np.minimum(revealed, 0.5 * self._variance[used])
        # Problems set blind share any error in the estimate, so each leans on it a little less.
        self._level[used] += (self._low_level - self._level)[used] * _BLIND_CAUTION * (1 - floor)
        counts.managed_with[used] = problem.support if right > _LIKELY else np.inf
        counts.attempts[used] += 1
        counts.right[used] += 1
        counts.tested[used] += problem.support < DECOMPOSITION
        counts.alone[used] += len(used) == 1 and problem.support < DECOMPOSITION
        counts.problems_since[:] += 1
        counts.problems_since[used] = self._review[used] = 0
        self._budget.expect(right, problem.support)
        self._set.append(problem.terms)
        self._position += 1

    def _answers(self) -> list[int]:
        return [sum(terms) for terms in self._set[-_LATELY:]]


def _used(terms: tuple[int, ...]) -> list[int]:
    return [INDEX[skill] for skill in skills_in(problem_mask(terms))]


def _flags(skills: Sequence[str]) -> Floats:
    flags: Floats = 1.0 * (mask_of(skills) >> np.arange(len(SKILL_IDS)) & 1)
    return flags
