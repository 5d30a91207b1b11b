"""The description of a simulated workspace, and the faults that can be planted in it.

Each fault is a function, named after the finding that it should cause. It changes the content in
place, on KC 0, with a `strength` from 0 (mild) to 1 (severe).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from beadtrace.errors import check_names


class Rates(NamedTuple):
    """The four BKT parameters of one simulated skill."""

    prior: float
    learn: float
    guess: float
    slip: float


@dataclass(frozen=True)
class Design:
    """The settings of one simulated workspace, such as its students, KCs and planted fault.

    With `ability` and `step_spread` at 0 and no fault, students follow BKT exactly.
    """

    name: str = "sim"
    students: int = 2000
    kcs: int = 6
    fault: str | None = None
    strength: float = 0.5  # Of the fault: 0 is mild, 1 is severe.
    ability: float = 0.5  # Standard deviation among students, in logits.
    step_spread: float = 0.1  # Standard deviation of difficulty among one KC's steps, in logits.
    max_problems: int = 25
    shared_step_names: bool = True  # Whether a step keeps its name from problem to problem.
    seed: int = 0
    position: int = 0  # In the course; it sets the dates.
    population: int = 0  # The students of the whole portfolio, from whom these are drawn.
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass
class SimulatedStep:
    """One kind of step in a simulated workspace: the skill it needs, and how the tutor marks it."""

    skill: int  # What the student really needs.
    kcs: list[int]  # What the tutor credits.
    follows: int | None = None  # An earlier step whose outcome this one tends to repeat.
    refused: float = 0.0  # The share of right answers that the tutor marks wrong.


@dataclass
class Content:
    """A simulated workspace's skills and steps, with the tutor's KCs and its students' habits."""

    skills: list[Rates]  # How students really learn.
    kcs: list[Rates]  # What the tutor believes.
    steps: list[SimulatedStep]  # Each problem uses some of these, in this order.
    repeat_chance: float = 0.0
    gaming_share: float = 0.0
    blocked_share: float = 0.0  # Students who lack a prerequisite, and never learn skill 0.
    min_problems: int = 1


def healthy_content(kcs: int, rng: np.random.Generator) -> Content:
    """Return random `Content` for a workspace with this many KCs and no fault.

    Each KC is one real skill with two kinds of step, and the tutor knows its true BKT parameters.
    """
    pace = rng.uniform(0.13, 0.3)
    skills = [
        Rates(
            prior=rng.uniform(0.2, 0.55),
            learn=pace * rng.uniform(0.8, 1.3),
            guess=rng.uniform(0.12, 0.28),
            slip=rng.uniform(0.05, 0.13),
        )
        for _ in range(kcs)
    ]
    order = rng.permutation(np.repeat(np.arange(kcs), 2)).tolist()
    return Content(skills, list(skills), [SimulatedStep(kc, [kc]) for kc in order])


@dataclass(frozen=True)
class Planted:
    """The KCs and steps on which a fault was planted. A whole workspace's fault has neither."""

    kcs: list[int] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)


def between(mild: float, severe: float, strength: float) -> float:
    """Interpolate from a fault's `mild` value, at strength 0, to its `severe` one at 1."""
    return mild + (severe - mild) * strength


def steps_of_first_kc(content: Content) -> list[int]:
    """Return the indices of the steps that are tagged with KC 0 alone, where faults are planted."""
    return [number for number, step in enumerate(content.steps) if step.kcs == [0]]


def merged_kc(content: Content, strength: float) -> Planted:
    """Plant a merged KC: make one of the KC's two steps need a separate, harder skill.

    Changes `content` in place, and returns a `Planted` with the KC and that step.
    """
    hidden = steps_of_first_kc(content)[1]
    content.skills[0] = content.skills[0]._replace(prior=between(0.5, 0.8, strength))
    content.skills.append(
        Rates(
            prior=between(0.2, 0.05, strength),
            learn=content.skills[0].learn * between(0.9, 0.6, strength),
            guess=between(0.18, 0.1, strength),
            slip=between(0.12, 0.2, strength),
        )
    )
    content.steps[hidden].skill = len(content.skills) - 1
    return Planted([0], [hidden])


def duplicate_kc(content: Content, strength: float) -> Planted:
    """Plant a duplicate KC: make two of the tutor's KCs depend on one real skill.

    Changes `content` in place, and returns a `Planted` with the two KCs.
    """
    prior, learn = between(0.45, 0.15, strength), between(0.2, 0.1, strength)
    shared = content.skills[0]._replace(prior=prior, learn=learn)
    content.skills[0] = content.kcs[0] = content.kcs[1] = shared
    for step in content.steps:
        if step.skill == 1:
            step.skill = 0
    return Planted([0, 1])


def double_credit(content: Content, strength: float) -> Planted:
    """Plant double credit: tag all of one KC's steps, and no others, with a second KC too.

    Changes `content` in place, and returns a `Planted` with the two KCs. `strength` is ignored.
    """
    content.kcs.append(content.kcs[0])
    twin = len(content.kcs) - 1
    for number in steps_of_first_kc(content):
        content.steps[number].kcs.append(twin)
    return Planted([0, twin])


def unmapped_steps(content: Content, strength: float) -> Planted:
    """Plant unmapped steps: add steps that need a skill but have no KC.

    Changes `content` in place, and returns a `Planted` with the new steps.
    """
    mapped = len(content.steps)
    content.skills.append(content.skills[0])
    extra = max(1, round(mapped * between(0.25, 0.8, strength)))
    content.steps += [SimulatedStep(len(content.skills) - 1, []) for _ in range(extra)]
    return Planted(steps=list(range(mapped, mapped + extra)))


def predictable_step(content: Content, strength: float) -> Planted:
    """Plant predictable steps: make one KC's steps mostly repeat the previous step's outcome.

    Changes `content` in place, and returns a `Planted` with the KC and its steps.
    """
    others = [step for step in content.steps if step.kcs != [0]]
    copied = max(1, round(len(others) * between(0.25, 0.6, strength)))
    content.steps = []
    for number, step in enumerate(others):
        content.steps.append(step)
        if number < copied:
            content.steps.append(SimulatedStep(0, [0], follows=len(content.steps) - 1))
    content.repeat_chance = between(0.88, 0.99, strength)
    return Planted([0], steps_of_first_kc(content))


def gaming(content: Content, strength: float) -> Planted:
    """Plant gaming: make some students rush through hints and guesses.

    Changes `content` in place, and returns an empty `Planted`, as no one KC is at fault.
    """
    content.gaming_share = between(0.12, 0.4, strength)
    return Planted()


def too_easy(content: Content, strength: float) -> Planted:
    """Plant an easy KC, which nearly everyone knows from the start.

    Changes `content` in place, and returns a `Planted` with the KC.
    """
    prior, slip = between(0.95, 0.995, strength), between(0.04, 0.01, strength)
    content.skills[0] = content.skills[0]._replace(prior=prior, slip=slip)
    return Planted([0])


def too_hard(content: Content, strength: float) -> Planted:
    """Plant a hard KC, which few know at first and which is slow to learn.

    Changes `content` in place, and returns a `Planted` with the KC.
    """
    content.skills[0] = Rates(
        prior=0.03,
        learn=between(0.05, 0.025, strength),
        guess=between(0.12, 0.06, strength),
        slip=between(0.25, 0.35, strength),
    )
    return Planted([0])


def no_learning(content: Content, strength: float) -> Planted:
    """Plant a KC with no learning: practice never changes the chance of success.

    Changes `content` in place, and returns a `Planted` with the KC.
    """
    success = between(0.74, 0.62, strength)
    content.skills[0] = Rates(prior=0.5, learn=0.0, guess=success, slip=1 - success)
    return Planted([0])


def wheel_spinning(content: Content, strength: float) -> Planted:
    """Plant wheel-spinning: make some students unable ever to learn one KC.

    Changes `content` in place, and returns a `Planted` with the KC.
    """
    content.blocked_share = between(0.2, 0.45, strength)
    return Planted([0])


def over_practice(content: Content, strength: float) -> Planted:
    """Plant over-practice: make the skills quick to learn, but set a high minimum of problems.

    Changes `content` in place, and returns an empty `Planted`, as no one KC is at fault.
    """
    content.skills = [rates._replace(learn=rates.learn + 0.12) for rates in content.skills]
    content.kcs = list(content.skills)
    content.min_problems = round(between(18, 30, strength))
    return Planted()


def degenerate_fit(content: Content, strength: float) -> Planted:
    """Plant a degenerate KC, whose steps can be guessed more often than not.

    Changes `content` in place, and returns a `Planted` with the KC.
    """
    content.skills[0] = Rates(prior=0.1, learn=0.1, guess=between(0.6, 0.72, strength), slip=0.02)
    return Planted([0])


def never_right(content: Content, strength: float) -> Planted:
    """Plant a grading fault: every answer to one step of a KC is marked wrong.

    With a `strength` over 0.5, that holds for all the KC's steps. Changes `content` in place, and
    returns a `Planted` with the KC and those steps.
    """
    broken = steps_of_first_kc(content)[: None if strength > 0.5 else 1]
    for number in broken:
        content.steps[number].refused = 1.0
    return Planted([0], broken)


FAULTS: dict[str, Callable[[Content, float], Planted]] = {
    plant.__name__: plant
    for plant in (
        *(predictable_step, too_hard, merged_kc, gaming, duplicate_kc, wheel_spinning),
        *(unmapped_steps, over_practice, double_credit, no_learning, too_easy, degenerate_fit),
        never_right,
    )
}
"""The faults by name. A portfolio is given each in turn."""


def build_content(design: Design, rng: np.random.Generator) -> tuple[Content, Planted]:
    """Make random content for a workspace, and plant the design's fault in it, if it has one.

    Returns the `Content`, and a `Planted` with the KCs and steps that have the fault.
    """
    content = healthy_content(design.kcs, rng)
    if design.fault is None:
        return content, Planted()
    check_names("fault", [design.fault], FAULTS)
    return content, FAULTS[design.fault](content, design.strength)
