"""abaci.one's three published policies, which aim a fixed share of problems at weak skills."""

from dataclasses import dataclass, replace

import numpy as np

from beadtrace.soroban.aiming import aim
from beadtrace.soroban.generator import Budget
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import SKILLS, mask_of
from beadtrace.tutor import conjunctive, mastery
from beadtrace.tutor.history import History, Rows, Time, flags_of
from beadtrace.tutor.mastery import Estimates, Mastery, Trail, is_weak, report
from beadtrace.tutor.sessions import PART_RULES, Session, generator_for, slots
from beadtrace.tutor.tally import SkillCounts, tally

_MOST_RETRIES = 2


@dataclass(frozen=True)
class Targeting:
    """The settings by which a published policy aims problems at a child's weak skills.

    A skill is weak if its P(known) is under `weak_below`, with at least this `confidence`.
    strength: the share of the "focus" and "reinforce" problems that are aimed at weak skills.
    """

    weak_below: float = mastery.WEAK_BELOW
    confidence: float = mastery.WEAK_CONFIDENCE
    strength: float = 1.0


@dataclass(frozen=True)
class PublishedPolicy:
    """The policy behind `classic`, `adaptive-fluency` and `adaptive-bkt`.

    bkt_costs: limit a problem's difficulty by the BKT estimates, instead of by fluency.
    """

    skills: tuple[str, ...]
    assigned: tuple[str, ...]
    seed: int
    blame: str
    targeting: Targeting
    bkt_costs: bool

    def mastery(self, history: History, now: Time | None, threshold: float) -> dict[str, Mastery]:
        return self._mastery(history.rows, now, threshold)

    def chance(self, history: History, problem: Problem) -> float:
        chances = conjunctive.chance(conjunctive.replay(history.rows, self.blame)[0])
        return float(chances[flags_of(mask_of(problem.skills))].prod())

    def trail(self, rows: Rows, quickly: bool) -> Trail:
        known = conjunctive.replay(rows, self.blame, keep_trail=True)
        chances, used = conjunctive.chance(known), flags_of(rows["skills"])
        doubt = (1 - known[:-1]) * used * (1 - rows["correct"][:, None])
        return Trail(np.where(used, chances[:-1], 1), np.where(used, chances[1:], 1), doubt)

    def problems(self, history: History, session: Session, which: slice) -> list[Problem]:
        return self._fill(history.rows, session, which, history.answers if which.start else [])

    def next_in_session(self, history: History, session: Session) -> Problem | None:
        """Give the next problem of a session, or None when it is over.

        The session is planned from the history at its start. A missed problem is set again at the
        end of its part of the session, at most twice.
        """
        answered = session.answered
        before = history.rows[: max(len(history) - len(answered), 0)]
        started = (answered[0].time if answered else None) or session.now
        queue = self._fill(before, session._replace(now=started), slice(None), [])
        for place, result in enumerate(answered):
            if place < len(queue) and not result.correct and queue[place].retry < _MOST_RETRIES:
                missed = queue[place]
                end = max(i for i, problem in enumerate(queue) if problem.part == missed.part)
                again = replace(missed, terms=result.terms, purpose="retry", retry=missed.retry + 1)
                queue.insert(end + 1, again)
        return queue[len(answered)] if len(answered) < len(queue) else None

    def _mastery(self, rows: Rows, now: Time | None, threshold: float) -> dict[str, Mastery]:
        known = conjunctive.replay(rows, self.blame)[0]
        counts = SkillCounts(*(count[: len(known)] for count in tally(rows, now)))
        margin = 0.3 * (1 - counts.confidence)
        low, high = np.maximum(known - margin, 0), np.minimum(known + margin, 1)
        by_bkt = conjunctive.bkt_multiplier(known, counts)
        multiplier = by_bkt if self.bkt_costs else conjunctive.fluency_multiplier(counts)
        estimates = Estimates(known, conjunctive.chance(known), low, high, multiplier)
        return report(self.skills, estimates, None, counts, threshold)

    def _fill(
        self, rows: Rows, session: Session, which: slice, answers: list[int]
    ) -> list[Problem]:
        """Build the problems at the positions `which` of a session, for a child with these results.

        They avoid repeating the earlier `answers`, to which their own answers are added.
        """
        empty = slots(session.length, session.parts, SKILLS[self.skills[-1]].cost > 0)[which]
        estimates = self._mastery(rows, session.now, mastery.CONFIDENCE_THRESHOLD).values()
        rng, aims = generator_for(self.seed, rows), self.targeting
        bars = aims.weak_below, aims.confidence
        weak = mask_of(k.skill for k in estimates if is_weak(k.p_known, k.confidence, *bars))
        stale = [known.skill for known in estimates if (known.days_since or 0) > 7]
        multipliers = {known.skill: known.multiplier for known in estimates}
        dearest = max(SKILLS[skill].cost * multiplier for skill, multiplier in multipliers.items())
        allowed, problems = mask_of(self.skills), []
        for part, purpose in empty:
            most = PART_RULES[part].budget
            budget = Budget(multipliers, max(most, dearest) if part == "visualization" else most)
            if purpose == "challenge":
                wanted, budget = 0, Budget(multipliers, least=1)
            elif purpose == "review":
                wanted = mask_of([stale[rng.integers(len(stale))]]) if stale else 0
            else:
                wanted = mask_of(self.assigned) | (weak if rng.random() < aims.strength else 0)
            problem = aim(allowed, wanted, PART_RULES[part].terms, rng, budget, 2, answers)
            answers.append(problem.answer)
            problems.append(replace(problem, purpose=purpose, part=part))
        return problems
