"""The tutor: history in, mastery and problems out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from beadtrace.errors import InputError, did_you_mean
from beadtrace.soroban.abacus import skills_for
from beadtrace.soroban.aiming import aim, prerequisites
from beadtrace.soroban.generator import answers_of, check_shape, explain_failure
from beadtrace.soroban.guidance import SOLUTION
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import INDEX, SKILLS, check_skills, mask_of, skills_in
from beadtrace.tutor import conjunctive, joint, needs, published
from beadtrace.tutor.history import Floats, History, Result, Results, Rows, Time, as_history
from beadtrace.tutor.mastery import (
    AUTOMATED,
    CONFIDENCE_THRESHOLD,
    PRACTICE_CAP,
    Estimates,
    Mastery,
    report,
)
from beadtrace.tutor.planner import Planner
from beadtrace.tutor.priors import Priors, PriorTables, prior_tables
from beadtrace.tutor.published import Targeting
from beadtrace.tutor.sessions import PARTS, SESSION_LENGTH, part_of_each, slots
from beadtrace.tutor.success import MIN_SUCCESS, SuccessBudget
from beadtrace.tutor.tally import tally

POLICY_DESCRIPTIONS = {
    "classic": "A mix of all the open skills, the same for every child.",
    "adaptive-fluency": "Mostly a child's weak skills. Problems stay easy until it is fluent.",
    "adaptive-bkt": "Mostly a child's weak skills. Problems grow as a skill's estimate rises.",
    "planner": "Finds the weak move, shows it, then helps less and less, so that a child gets "
    "at least three answers in four right.",
}
POLICIES = tuple(POLICY_DESCRIPTIONS)


@dataclass(frozen=True)
class Explanation:
    """What one result did to its skills' `p_correct`, and how a miss was shared among them."""

    predicted: float
    before: dict[str, float]
    after: dict[str, float]
    blame: dict[str, float]


class Tutor:
    """Estimates mastery and sets problems from the unlocked `skills`. It keeps no state.

    assigned: skills that the teacher wants practised. priors: the planner's, from `fit_priors`.
    min_success: the share of answers that the planner keeps right, by support and easy problems.
    max_support: the most support that it may plan; 0 for a caller that cannot show any.
    blame ("heuristic" or "exact") and targeting: settings of the three published policies.
    """

    def __init__(
        self,
        skills: Iterable[str] = tuple(SKILLS),
        policy: str = "planner",
        seed: int = 0,
        assigned: Iterable[str] = (),
        priors: Priors | None = None,
        min_success: float = MIN_SUCCESS,
        blame: str = "heuristic",
        targeting: Targeting | None = None,
        max_support: int = SOLUTION,
    ) -> None:
        for name, value, choices in (
            ("policy", policy, POLICIES),
            ("blame", blame, conjunctive.BLAMES),
        ):
            if value not in choices:
                raise InputError(
                    f"Unknown {name} {value!r}.{did_you_mean(str(value), choices)} "
                    f"Choose from {', '.join(choices)}."
                )
        self.skills = check_skills(skills)
        if not self.skills:
            raise InputError("A tutor needs at least one skill. Start with basic.directAddition.")
        if not isinstance(seed, int | np.integer):
            raise InputError(f"The seed must be a whole number, not {seed!r}.")
        if not 0 <= min_success <= 0.9:
            raise InputError(f"min_success is a share from 0 to 0.9, not {min_success}.")
        if max_support not in range(SOLUTION + 1):
            raise InputError(f"max_support must be 0 (none), 1, 2 or 3, not {max_support!r}.")
        self.min_success, self.max_support = min_success, int(max_support)
        self.policy, self.seed, self.blame = policy, int(seed), blame
        self._requested = check_skills(assigned)
        self.assigned = tuple(skill for skill in self._requested if skill in self.skills)
        self.priors = priors or Priors()
        self.targeting = Targeting(strength=0) if policy == "classic" else targeting or Targeting()

    def mastery(
        self,
        history: Results,
        now: Time | None = None,
        confidence_threshold: float = CONFIDENCE_THRESHOLD,
    ) -> dict[str, Mastery]:
        """Each unlocked skill. `now`, by default the last result's time, affects only staleness."""
        if not 0 <= confidence_threshold <= 1:
            raise InputError(f"The confidence threshold is 0 to 1, not {confidence_threshold}.")
        history = as_history(history)
        if self.policy != "planner":
            return self._published_mastery(history.rows, now, confidence_threshold)
        belief, counts = self._belief(history), tally(history.rows, now)
        mean = belief.mean
        multiplier = conjunctive.bkt_multiplier(mean, counts)
        stalled = needs.stalled(belief, counts)
        estimates = Estimates(mean, mean, *belief.interval(), multiplier, stalled)
        return report(self.skills, estimates, joint.INTERVAL_LEVEL, counts, confidence_threshold)

    def next_problem(self, history: Results, now: Time | None = None) -> Problem:
        """The next problem of an endless run of sessions."""
        history = as_history(history)
        position = len(history) % SESSION_LENGTH
        return self._problems(history, SESSION_LENGTH, PARTS, now, slice(position, position + 1))[0]

    def plan(
        self, history: Results, problems: int = SESSION_LENGTH, now: Time | None = None
    ) -> list[Problem]:
        """A whole session, set before any of it is answered."""
        return self._problems(as_history(history), problems, PARTS, now, slice(None))

    def next_in_session(
        self,
        history: Results,
        answered: Sequence[Result],
        problems: int = SESSION_LENGTH,
        parts: Sequence[str] = PARTS,
        now: Time | None = None,
    ) -> Problem | None:
        """What follows `answered`, the session so far and the end of `history`; None when done."""
        history, done = as_history(history), len(answered)
        if self.policy == "planner":
            return next(
                iter(self._problems(history, problems, parts, now, slice(done, done + 1))), None
            )
        before = history.rows[: max(len(history) - done, 0)]
        started = (answered[0].time if answered else None) or now
        planned = self._fill(before, self._slots(problems, parts), started, ())
        return published.next_with_retries(planned, answered)

    def worksheet(
        self,
        history: Results,
        problems: int = SESSION_LENGTH,
        terms: tuple[int, int] = (3, 5),
        digits: int = 2,
    ) -> list[Problem]:
        """Problems for paper that take turns among the assigned skills or the three weakest."""
        check_shape(terms, digits)
        for skill in self._requested:
            needed = {skill, *prerequisites(skill, self.skills)}
            if missing := check_skills(needed - set(self.skills)):
                names = " and ".join(f'"{SKILLS[other].name}"' for other in missing)
                raise InputError(
                    f'No problem can practise "{SKILLS[skill].name}" yet. Unlock {names} first.'
                )
        history = as_history(history)
        ranked = sorted(self.mastery(history).values(), key=lambda known: known.p_known)
        reachable = [known for known in ranked if not prerequisites(known.skill, self.skills)]
        weak = [known for known in reachable if known.weak] or reachable or ranked
        targets = self.assigned or [known.skill for known in weak[:3]]
        allowed, rng = mask_of(self.skills), self._rng(history.rows)
        sheet: list[Problem] = []
        for target in islice(cycle(targets), len(part_of_each(problems))):
            wanted, answers = mask_of([target]), answers_of(sheet)
            problem = aim(allowed, wanted, terms, rng, None, digits, answers)
            if self.assigned and problem.note:
                raise InputError(explain_failure(allowed, [wanted], terms, digits))
            sheet.append(problem)
        return sheet

    def predict(self, history: Results, terms: Iterable[int]) -> float:
        """The chance of a right answer to this problem, without help."""
        history = as_history(history)
        if self.policy == "planner":
            chances = self._belief(history).mean
        else:
            chances = conjunctive.chance(conjunctive.replay(history.rows, self.blame))
        return float(joint.answer_chance(chances[[INDEX[s] for s in skills_for(terms)]].prod()))

    def predictions(self, history: Results) -> Floats:
        """Each result's chance of being right unaided, from earlier results alone.

        It is `explain`'s figure for whole exports: several times quicker, and a little rougher.
        """
        rows = as_history(history).rows
        if self.policy == "planner":
            before = joint.trail(rows, self._tables(), spacing=3)[0]
        else:
            before = conjunctive.chance(conjunctive.trail(rows, self.blame)[:-1])
        chances: Floats = joint.answer_chance(before.prod(axis=1, where=joint.uses(rows)))
        return chances

    def explain(self, history: Results) -> list[Explanation]:
        """One explanation for each result, in time order, using no later result."""
        rows = as_history(history).rows
        suspected = rows["skills"] * (1 - rows["correct"])
        if self.policy == "planner":
            known, after = joint.trail(rows, self._tables())
            missed = np.where(rows["suspects"], rows["suspects"], rows["judged"] & suspected)
            before, suspected = known, rows["blamed"] | missed
        else:
            known = conjunctive.trail(rows, self.blame)
            before, after = conjunctive.chance(known[:-1]), conjunctive.chance(known[1:])
        explanations = []
        for index, (used, suspects) in enumerate(zip(rows["skills"], suspected, strict=True)):
            chances, doubts = _pick(before[index], used), _pick(1 - known[index], suspects)
            explanations.append(
                Explanation(
                    predicted=float(joint.answer_chance(np.prod(list(chances.values())))),
                    before=chances,
                    after=_pick(after[index], used),
                    blame={skill: doubt / sum(doubts.values()) for skill, doubt in doubts.items()},
                )
            )
        return explanations

    def trajectories(self, history: Results) -> dict[str, list[tuple[int, float]]]:
        """For each skill, the position of each result that used it and `p_correct` afterwards."""
        paths: dict[str, list[tuple[int, float]]] = {skill: [] for skill in self.skills}
        for position, explanation in enumerate(self.explain(history)):
            for skill in explanation.after.keys() & paths.keys():
                paths[skill].append((position, explanation.after[skill]))
        return paths

    def _problems(
        self, history: History, length: int, parts: Sequence[str], now: Time | None, which: slice
    ) -> list[Problem]:
        if self.policy != "planner":
            earlier = history.answers if which.start else ()
            return self._fill(history.rows, self._slots(length, parts)[which], now, earlier)
        where = part_of_each(length, parts)[which]
        belief, counts = self._belief(history), tally(history.rows, now)
        rng = self._rng(history.rows)
        budget = SuccessBudget(history, self.min_success, self.max_support)
        run = Planner(self.skills, self.assigned, history, belief, counts, budget, rng)
        return [
            replace(p, part=part) for part, p in zip(where, islice(run, len(where)), strict=True)
        ]

    def _slots(self, length: int, parts: Sequence[str]) -> list[tuple[str, str]]:
        return slots(length, parts, with_challenge=SKILLS[self.skills[-1]].cost > 0)

    def _fill(
        self, rows: Rows, empty: list[tuple[str, str]], now: Time | None, answers: Sequence[int]
    ) -> list[Problem]:
        mastery = self._published_mastery(rows, now, CONFIDENCE_THRESHOLD)
        rng = self._rng(rows)
        return published.fill_slots(empty, mastery, self.targeting, self.assigned, rng, answers)

    def _published_mastery(
        self, rows: Rows, now: Time | None, threshold: float
    ) -> dict[str, Mastery]:
        known, counts = conjunctive.replay(rows, self.blame), tally(rows, now)
        margin = 0.3 * (1 - counts.confidence)
        estimates = Estimates(
            known,
            conjunctive.chance(known),
            low=np.maximum(known - margin, 0),
            high=np.minimum(known + margin, 1),
            multiplier=conjunctive.bkt_multiplier(known, counts)
            if self.policy == "adaptive-bkt"
            else conjunctive.fluency_multiplier(counts),
            stalled=np.where((counts.attempts >= PRACTICE_CAP) & (known < AUTOMATED), 1.0, 0.0),
        )
        return report(self.skills, estimates, None, counts, threshold)

    def _belief(self, history: History) -> joint.Belief:
        key = (self.priors, self.skills[-1])
        return history.remember(key, lambda rows: joint.replay(rows, self._tables()))

    def _tables(self) -> PriorTables:
        return prior_tables(self.priors, INDEX[self.skills[-1]])

    def _rng(self, rows: Rows) -> np.random.Generator:
        return np.random.default_rng([self.seed % 2**64, len(rows)])


def _pick(values: Floats, mask: int) -> dict[str, float]:
    return {skill: values.item(INDEX[skill]) for skill in skills_in(int(mask))}
