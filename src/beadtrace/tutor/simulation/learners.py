"""Simulated children. A tutor sees only the `Result` of each problem, never the state inside."""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Literal, NamedTuple

from beadtrace.errors import check_names
from beadtrace.soroban.abacus import problem_mask, steps_for
from beadtrace.soroban.calculations import Calculation, check_terms
from beadtrace.soroban.signatures import slips_in
from beadtrace.soroban.skills import SKILLS, SUM_SKILLS, check_skills, mask_of, skills_in
from beadtrace.tutor.history import Result, Time


class Profile(NamedTuple):
    """How quickly a simulated child learns, asks for help and answers."""

    half_way: float  # K: the practice that takes a skill of difficulty 1 to 50%.
    steepness: float  # n
    known_practice: float
    help_chance: float
    help_bonus: float
    seconds: float
    spread: float


PROFILES = {
    "fast": Profile(25, 2.0, 75, 0.30, 0.05, 4.0, 0.25),
    "average": Profile(40, 2.5, 120, 0.45, 0.06, 5.5, 0.35),
    "slow": Profile(60, 3.0, 150, 0.60, 0.08, 7.0, 0.40),
    "benchmark": Profile(10, 2.0, 25, 0.30, 0.25, 5.0, 0.30),
}
_TENS = (1.6, 1.7, 1.7, 1.8, 1.8, 1.8, 1.9, 1.9, 2.0)
_IN_ORDER = [0.8, 0.9, 1.0] * 2 + [1.2] * 4 + [1.3] * 4 + [*_TENS, *(k + 0.1 for k in _TENS), 1, 1]
# The published simulator has no products. Their skills are taken to be as hard as five complements.
DIFFICULTY = dict.fromkeys(SKILLS, 1.2) | dict(zip(SUM_SKILLS, _IN_ORDER, strict=True))


class SupportEffect(NamedTuple):
    """What planned support does for a child. Nobody has measured this, so it is a range.

    lifts: for a hint, the decomposition and the solution, the share of misses that it prevents.
    teaches: what a supported problem teaches, as a share of an unaided one.
    acts_on: "problem" rescues the whole answer. "skill" must rescue each failing skill. With
    "odds" it multiplies the odds, so it does least for a child who knows nothing yet.
    careless: the share of all answers that are wrong, whatever the child knows or is shown.
    """

    lifts: tuple[float, float, float] = (0.3, 0.6, 0.9)
    teaches: float = 0.8
    acts_on: Literal["problem", "skill", "odds"] = "problem"
    careless: float = 0.0

    def chance(self, levels: Sequence[float], support: int) -> float:
        """Give the chance of a right answer, for skills at these true levels."""
        lift = self.lifts[support - 1] if support else 0.0
        if self.acts_on == "skill":
            chance = math.prod(level + (1 - level) * lift for level in levels)
        elif self.acts_on == "odds" and support:
            # Scaled to match "problem" for a child who is right one time in ten.
            alone = max(math.prod(levels), 0.02)
            helped = alone * (1 + 9 * lift) / (1 - lift)
            chance = helped / (helped + 1 - alone)
        else:
            chance = lift + (1 - lift) * math.prod(levels)
        return chance * (1 - self.careless)


SUPPORT_EFFECTS = {
    "helps well, teaches 60%": SupportEffect(teaches=0.6),
    "helps well, teaches 80%": SupportEffect(),
    "helps well, teaches 100%": SupportEffect(teaches=1.0),
    "helps greatly": SupportEffect((0.5, 0.8, 0.97), 0.6),
    "helps each skill apart": SupportEffect((0.35, 0.65, 0.9), 0.7, "skill"),
    "helps those who half know": SupportEffect((0.3, 0.6, 0.9), 0.7, "odds"),
    "careless child": SupportEffect(careless=0.08),
    "helps somewhat": SupportEffect((0.15, 0.3, 0.6)),
    "helps little": SupportEffect((0.05, 0.12, 0.3)),
    "does nothing": SupportEffect((0.0, 0.0, 0.0), 1.0),
}


class Learner:
    """A simulated child, who answers problems and gets better with practice.

    Each skill's chance of working follows an S-shaped (Hill) curve. An answer needs all its skills.
    """

    def __init__(
        self,
        profile: Profile,
        known: Iterable[str],
        weak: Iterable[str],
        seed: int,
        difficulty: Mapping[str, float],
    ) -> None:
        self.profile, self.weak, self.fatigue = profile, check_skills(weak), 0.0
        self.effect = SupportEffect()
        self.practice = dict.fromkeys(SKILLS, 0.0)
        self.practice.update(dict.fromkeys(set(known) - set(self.weak), profile.known_practice))
        self.half_way = {
            skill: profile.half_way * usual * difficulty.get(skill, 1)
            for skill, usual in DIFFICULTY.items()
        }
        self._random = random.Random(seed)
        # Drawn once, so that the same seed gives the same child under every policy.
        self._luck = dict(zip(SKILLS, cycle([self._random.random() for _ in SUM_SKILLS])))

    def p(self, skill: str) -> float:
        """The true chance that this skill works."""
        grown: float = (self.practice[skill] / self.half_way[skill]) ** self.profile.steepness
        return grown / (1 + grown)

    def answer(
        self, terms: Iterable[int], time: Time | None = None, teach: bool = True, support: int = 0
    ) -> Result:
        """Simulate the child's answer to one problem, and give its `Result`.

        Answering also gives the child practice in the problem's skills, and adds to their fatigue.
        With `teach` false it is an assessment: no help, and no practice. A child who is given
        `support` asks for no more.
        """
        terms, profile, draw = check_terms(terms), self.profile, self._random.random
        skills = skills_in(problem_mask(terms))
        if teach:
            self.fatigue += sum(_effort(self.p(skill)) for skill in skills)
            self._practise(skills, self.effect.teaches if support else 1.0)
        helped = draw() < profile.help_chance and teach and not support
        chance = self.effect.chance([self.p(skill) for skill in skills], support)
        chance += helped * profile.help_bonus
        correct = draw() < (min(max(chance, 0.02), 0.98) if skills else 0.95)
        practice = sum(self.practice[skill] for skill in skills) / max(len(skills), 1)
        seconds = profile.seconds * (2 - min(1, practice / (2 * profile.half_way)))
        seconds *= (1.25 if helped else 1) * (1 if correct else 0.7 if draw() < 0.5 else 1.4)
        seconds *= 1 + profile.spread * (draw() - 0.5)
        given = terms.answer + (0 if correct else self._error(terms, skills))
        return Result(terms, correct, seconds, int(helped), time, given, support=support)

    def assess(self, skill: str, trials: int = 20) -> float:
        """Test one skill `trials` times, without teaching it, and give the share that succeed."""
        return sum(self._random.random() < self.p(skill) for _ in range(trials)) / trials

    def _practise(self, skills: tuple[str, ...], amount: float) -> None:
        for skill in skills:
            self.practice[skill] += amount

    def _error(self, terms: Calculation, skills: tuple[str, ...]) -> int:
        """Draw how far off a wrong answer is: half the time by a typical slip, else by up to 20."""
        failed = mask_of(skill for skill in skills if self._random.random() > self.p(skill))
        weights = [1.001 - self.p(skill) for skill in skills]
        failed = failed or mask_of(self._random.choices(skills, weights) if skills else ())
        typical = self._slips(terms, failed)
        if typical and self._random.random() < 0.5:
            return self._random.choice(typical)
        return self._random.choice([e for e in range(-20, 21) if e and terms.answer + e >= 0])

    def _slips(self, terms: Calculation, failed: int) -> list[int]:
        return [e for e, _, mask in slips_in(terms) if mask & failed and terms.answer + e >= 0]


class AllOrNone(Learner):
    """A simulated child whose skills each jump from 5% to 92% at a random moment of insight."""

    def p(self, skill: str) -> float:
        wait = -math.log(1 - self._luck[skill]) * self.half_way[skill]
        began_known = skill not in self.weak and self.practice[skill] >= self.profile.known_practice
        return 0.92 if began_known or self.practice[skill] > wait else 0.05


class Forgetting(Learner):
    """A simulated child who loses 0.2% of a skill's practice with each problem that lacks it."""

    def _practise(self, skills: tuple[str, ...], amount: float) -> None:
        for skill in SKILLS:
            self.practice[skill] += amount if skill in skills else -0.002 * self.practice[skill]


class Plateau(Learner):
    """A simulated child whose weak skills stall at 30% before they grow again.

    The stall lasts as long as the skill would otherwise take to reach 50%.
    """

    def p(self, skill: str) -> float:
        if skill not in self.weak:
            return super().p(skill)
        steepness, practice = self.profile.steepness, self.practice[skill] / self.half_way[skill]
        stalls_at = (0.3 / 0.7) ** (1 / steepness)
        grown: float = max(min(practice, stalls_at), practice - 1) ** steepness
        return grown / (1 + grown)


class Misconception(Learner):
    """A simulated child whose weak skills always go wrong in one way, until practised enough."""

    def p(self, skill: str) -> float:
        in_habit = skill in self.weak and self.practice[skill] < self.half_way[skill]
        return 0.0 if in_habit else super().p(skill)

    def _error(self, terms: Calculation, skills: tuple[str, ...]) -> int:
        habits = self._slips(terms, mask_of(skill for skill in skills if not self.p(skill)))
        return habits[0] if habits else super()._error(terms, skills)


class Unchanging(Learner):
    """A simulated child whose weak skills never improve, each at a level from 5% to 97%."""

    lowest, span = 0.05, 0.92

    def p(self, skill: str) -> float:
        level = self.lowest + self.span * self._luck[skill]
        return level if skill in self.weak else super().p(skill)


class Shaky(Unchanging):
    """A simulated child whose weak skills never improve, each at a level from 10% to 70%."""

    lowest, span = 0.1, 0.6


MODELS = {
    "hill": Learner,
    "all-or-none": AllOrNone,
    "forgetting": Forgetting,
    "plateau": Plateau,
    "misconception": Misconception,
    "several-weak": Learner,
}
POPULATIONS = ("four shaky", "part-practised", "patchy", "unchanging complements", "all unchanging")


def make_learner(
    skills: Iterable[str] = SUM_SKILLS,
    model: str = "hill",
    profile: str = "average",
    weak: Iterable[str] = (),
    seed: int = 0,
    difficulty: Mapping[str, float] | None = None,
    effect: SupportEffect | None = None,
) -> Learner:
    """Make a simulated child, a `Learner`, who knows `skills` except for those in `weak`.

    model: how they learn, from `MODELS`; "several-weak" adds two more weak skills at random.
    difficulty: for some skills, how many times the usual practice they take.
    """
    check_names("learner model", [model], MODELS)
    check_names("learner profile", [profile], PROFILES)
    known, weak = check_skills(skills), check_skills(weak)
    check_skills(difficulty or ())
    if model == "several-weak":
        others = [skill for skill in known if skill not in weak]
        weak += tuple(random.Random(seed).sample(others, min(2, len(others))))
    learner = MODELS[model](PROFILES[profile], known, weak, seed, difficulty or {})
    learner.effect = effect or SupportEffect()
    return learner


def make_uneven_learner(skills: Iterable[str], population: str, profile: str, seed: int) -> Learner:
    """Make a `Learner` of one of the `POPULATIONS`, with some or all skills at random levels."""
    rates, draw = PROFILES[profile], random.Random(-1 - seed)
    if population == "four shaky":
        skills = check_skills(skills)
        return Shaky(rates, skills, draw.sample(skills, 4), seed, {})
    if "unchanging" in population:
        fixed = [skill for skill in SKILLS if SKILLS[skill].cost or population == "all unchanging"]
        return Unchanging(rates, skills, fixed, seed, {})
    learner = Learner(rates, (), (), seed, {})
    for skill in skills:
        patchy = draw.choice([0, 1 / 3, 1, 1, 5 / 3])
        share = patchy if population == "patchy" else draw.random()
        learner.practice[skill] = share * rates.known_practice
    return learner


def taught_moves(terms: Iterable[int]) -> list[int]:
    """List what the abacus shows after each gesture of the worked solution."""
    return [move.total for step in steps_for(terms) for move in step.moves]


def _effort(p: float) -> float:
    """Give the fatigue from using a skill that works with chance `p`."""
    return 1 if p >= 0.9 else 1.5 if p >= 0.7 else 2 if p >= 0.5 else 3 if p >= 0.3 else 4
