"""`Tutor`, the engine's front door: it checks its arguments and hands the work to a policy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np

from beadtrace.errors import InputError, check_names
from beadtrace.soroban import SKILLS, SUM_SKILLS, calculations, check_skills, drills, guidance
from beadtrace.soroban.aiming import aim, prerequisites
from beadtrace.soroban.generator import Spec, answers_of, build_varied, check_shape, explain_failure
from beadtrace.soroban.problems import Problem as Problem
from beadtrace.soroban.skills import INDEX, SUMS, mask_of, skills_in
from beadtrace.tutor import conjunctive, joint, success
from beadtrace.tutor.history import Floats, Result, Results, Time, as_history
from beadtrace.tutor.mastery import CONFIDENCE_THRESHOLD, Mastery
from beadtrace.tutor.planner import PlannerPolicy
from beadtrace.tutor.priors import Priors
from beadtrace.tutor.published import PublishedPolicy, Targeting
from beadtrace.tutor.readiness import Readiness, readiness
from beadtrace.tutor.sessions import PARTS, SESSION_LENGTH, Session, generator_for, part_of_each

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
    """How one answer changed the tutor's estimates.

    predicted: the chance of a right answer, as judged beforehand.
    before, after: the chance of working (`p_correct`) of each skill that the problem used.
    blame: each skill's share of a miss.
    """

    predicted: float
    before: dict[str, float]
    after: dict[str, float]
    blame: dict[str, float]


class Tutor:
    """Estimates a child's mastery and sets their problems. It keeps no state.

    Each method takes the child's `history`: a list of `Result`, or a `History`.

    skills: the ids of the unlocked skills. Problems use no others. By default, those of sums.
    policy: one of `POLICIES`. seed: the same seed and history give the same problems.
    assigned: skills that the teacher wants practised.
    priors: the planner's, from `fit_priors`.
    min_success: the share of answers that the planner keeps right, by support and easy problems.
    blame ("heuristic" or "exact") and targeting: settings of the three published policies.
    max_support: the most support that the planner may give; 0 for a caller that cannot show any.
    newest: the skill that a curriculum is teaching, to which the planner gives a third of each
        session. Without it, the last of `skills` is introduced, but has no fixed share.
    """

    def __init__(
        self,
        skills: Iterable[str] = SUM_SKILLS,
        policy: str = "planner",
        seed: int = 0,
        assigned: Iterable[str] = (),
        priors: Priors | None = None,
        min_success: float = success.MIN_SUCCESS,
        blame: str = "heuristic",
        targeting: Targeting | None = None,
        max_support: int = guidance.SOLUTION,
        newest: str | None = None,
    ) -> None:
        check_names("policy", [policy], POLICIES)
        check_names("blame", [blame], conjunctive.BLAMES)
        self.skills = check_skills(skills)
        if not self.skills:
            raise InputError("A tutor needs at least one skill. Start with basic.directAddition.")
        if not isinstance(seed, int | np.integer):
            raise InputError(f"The seed must be a whole number, not {seed!r}.")
        if not 0 <= min_success <= 0.9:
            raise InputError(f"min_success is a share from 0 to 0.9, not {min_success}.")
        if max_support not in range(guidance.SOLUTION + 1):
            raise InputError(f"max_support must be 0 (none), 1, 2 or 3, not {max_support!r}.")
        if newest is not None and newest not in self.skills:
            raise InputError(f"The newest skill must be among the unlocked ones, not {newest!r}.")
        self.policy, self.seed, self._requested = policy, int(seed), check_skills(assigned)
        self.assigned = tuple(skill for skill in self._requested if skill in self.skills)
        goals = (self.skills, newest, self.assigned, min_success, int(max_support))
        self._planner = PlannerPolicy(*goals, self.seed, priors or Priors())
        self._policy: PlannerPolicy | PublishedPolicy = self._planner
        if policy != "planner":
            aims = Targeting(strength=0) if policy == "classic" else targeting or Targeting()
            self._policy = PublishedPolicy(
                self.skills, self.assigned, self.seed, blame, aims, policy == "adaptive-bkt"
            )

    def mastery(
        self,
        history: Results,
        now: Time | None = None,
        confidence_threshold: float = CONFIDENCE_THRESHOLD,
    ) -> dict[str, Mastery]:
        """Estimate each unlocked skill, and return a dict from skill id to `Mastery`.

        now: by default the last result's time. It affects only staleness.
        confidence_threshold: under this confidence, a skill's zone is "learning".
        """
        if not 0 <= confidence_threshold <= 1:
            raise InputError(f"The confidence threshold is 0 to 1, not {confidence_threshold}.")
        return self._policy.mastery(as_history(history), now, confidence_threshold)

    def next_problem(self, history: Results, now: Time | None = None) -> Problem:
        """Choose the next problem. `now` decides which skills are due for review."""
        history = as_history(history)
        position = len(history) % SESSION_LENGTH
        which = slice(position, position + 1)
        return self._policy.problems(history, Session(SESSION_LENGTH, PARTS, now), which)[0]

    def plan(
        self, history: Results, problems: int = SESSION_LENGTH, now: Time | None = None
    ) -> list[Problem]:
        """Choose a whole session's list of so many `problems`, before any of it is answered."""
        session = Session(problems, PARTS, now)
        return self._policy.problems(as_history(history), session, slice(None))

    def next_in_session(
        self,
        history: Results,
        answered: Sequence[Result],
        problems: int = SESSION_LENGTH,
        parts: Sequence[str] = PARTS,
        now: Time | None = None,
    ) -> Problem | None:
        """Choose the next problem of a session, or return None when the session is over.

        answered: the session's results so far, which are also the end of `history`.
        problems: the session's length. parts: which of `PARTS` it has.
        """
        session = Session(problems, parts, now, answered)
        return self._policy.next_in_session(as_history(history), session)

    def worksheet(
        self,
        history: Results,
        problems: int = SESSION_LENGTH,
        terms: tuple[int, int] = (3, 5),
        digits: int = 2,
    ) -> list[Problem]:
        """Build a list of so many `problems` for a worksheet, each aimed at one skill.

        The assigned skills take turns or, if there are none, up to three of the weakest.
        An assigned skill that no such problem can practise raises `InputError`.
        terms: the fewest and the most numbers in a problem. digits: the most digits in a number.
        """
        check_shape(terms, digits)
        for skill in self._requested:
            needed = {skill, *prerequisites(skill, self.skills)}
            if missing := check_skills(needed - set(self.skills)):
                names = " and ".join(f'"{SKILLS[other].name}"' for other in missing)
                raise InputError(
                    f'No problem can practise "{SKILLS[skill].name}" yet. Unlock {names} first.'
                )
        history = as_history(history)
        mastery = self.mastery(history)
        ranked = sorted(mastery.values(), key=lambda known: known.p_known)
        reachable = [known for known in ranked if not prerequisites(known.skill, self.skills)]
        weak = [known for known in reachable if known.weak] or reachable or ranked
        targets = self.assigned or [known.skill for known in weak[:3]]
        allowed, rng = mask_of(self.skills), generator_for(self.seed, history.rows)
        sheet: list[Problem] = []
        for target in islice(cycle(targets), len(part_of_each(problems))):
            wanted, answers = mask_of([target]), answers_of(sheet)
            problem = aim(allowed, wanted, terms, rng, None, digits, answers)
            if mastery[target].in_products:
                inside = build_varied(Spec(allowed, [wanted, ~SUMS], terms, digits), rng, answers)
                problem = Problem(inside, target) if inside else problem
            if self.assigned and problem.note:
                raise InputError(explain_failure(Spec(allowed, [wanted], terms, digits)))
            sheet.append(problem)
        return sheet

    def predict(self, history: Results, terms: Iterable[int], mental: bool = False) -> float:
        """Give the chance of a right answer to `terms` without help; in the head, if `mental`."""
        problem = Problem(calculations.check_terms(terms), part="linear" if mental else "abacus")
        return float(joint.answer_chance(self._policy.chance(as_history(history), problem)))

    def readiness(self, history: Results, grade: int) -> Readiness:
        """Forecast the exam of this kyu `grade`, as a `Readiness`: pass chance, score and time.

        The planner's learner model is used, whichever policy the tutor has.
        """
        history, exam = as_history(history), drills.kyu_exam(grade)
        return history.remember(
            (exam, self._planner.priors, self.skills),
            lambda rows: readiness(exam, self._planner.tables, rows, self.skills),
        )

    def predictions(self, history: Results) -> Floats:
        """Give an array of each result's chance of being right unaided, from earlier ones alone.

        These are the `predicted` figures of `explain`, several times quicker and a little rougher.
        """
        before = self._policy.trail(as_history(history).rows, quickly=True).before
        chances: Floats = joint.answer_chance(before.prod(axis=1))
        return chances

    def explain(self, history: Results) -> list[Explanation]:
        """List an `Explanation` for each result in time order: how it changed the estimates.

        Each explanation uses only the results up to its own.
        """
        rows = as_history(history).rows
        before, after, doubt = self._policy.trail(rows, quickly=False)
        predicted = joint.answer_chance(before.prod(axis=1)).tolist()
        blame = doubt / np.maximum(doubt.sum(axis=1, keepdims=True), 1e-300)
        return [
            Explanation(
                predicted[row],
                _pick(before[row], used),
                _pick(after[row], used),
                blame={skill: share for skill, share in _pick(blame[row], used).items() if share},
            )
            for row, used in enumerate(rows["skills"])
        ]

    def trajectories(self, history: Results) -> dict[str, list[tuple[int, float]]]:
        """Give each skill's estimate over time, as (position in the history, `p_correct` after it).

        The result maps each unlocked skill's id to a list with a pair for each result that used it.
        """
        paths: dict[str, list[tuple[int, float]]] = {skill: [] for skill in self.skills}
        for position, explanation in enumerate(self.explain(history)):
            for skill in explanation.after.keys() & paths.keys():
                paths[skill].append((position, explanation.after[skill]))
        return paths


def _pick(values: Floats, mask: int) -> dict[str, float]:
    return {skill: values.item(INDEX[skill]) for skill in skills_in(int(mask))}
