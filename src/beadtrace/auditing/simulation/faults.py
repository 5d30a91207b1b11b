"""Design faults, each named after the finding that it should cause. Each is planted on KC 0."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from beadtrace.auditing.simulation.design import (
    Content,
    Design,
    Rates,
    SimulatedStep,
    healthy_content,
)
from beadtrace.errors import InputError


@dataclass(frozen=True)
class Planted:
    """Where a fault lies; a fault of the whole workspace names nothing."""

    kcs: list[int] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)


def _between(mild: float, severe: float, strength: float) -> float:
    return mild + (severe - mild) * strength


def _steps_of_first_kc(content: Content) -> list[int]:
    return [number for number, step in enumerate(content.steps) if step.kcs == [0]]


def merged_kc(content: Content, strength: float) -> Planted:
    """One of the KC's two steps needs a harder skill of its own."""
    hidden = _steps_of_first_kc(content)[1]
    content.skills[0] = content.skills[0]._replace(prior=_between(0.5, 0.8, strength))
    content.skills.append(
        Rates(
            prior=_between(0.2, 0.05, strength),
            learn=content.skills[0].learn * _between(0.9, 0.6, strength),
            guess=_between(0.18, 0.1, strength),
            slip=_between(0.12, 0.2, strength),
        )
    )
    content.steps[hidden].skill = len(content.skills) - 1
    return Planted([0], [hidden])


def duplicate_kc(content: Content, strength: float) -> Planted:
    """Two KCs are one skill. The slower it is learned, the more practice shows it."""
    shared = content.skills[0]._replace(
        prior=_between(0.45, 0.15, strength), learn=_between(0.2, 0.1, strength)
    )
    content.skills[0] = content.kcs[0] = content.kcs[1] = shared
    for step in content.steps:
        if step.skill == 1:
            step.skill = 0
    return Planted([0, 1])


def double_credit(content: Content, strength: float) -> Planted:
    """A second KC is credited on all of the first's steps and on no other."""
    content.kcs.append(content.kcs[0])
    twin = len(content.kcs) - 1
    for number in _steps_of_first_kc(content):
        content.steps[number].kcs.append(twin)
    return Planted([0, twin])


def unmapped_steps(content: Content, strength: float) -> Planted:
    mapped = len(content.steps)
    content.skills.append(content.skills[0])
    extra = max(1, round(mapped * _between(0.25, 0.8, strength)))
    content.steps += [SimulatedStep(len(content.skills) - 1, []) for _ in range(extra)]
    return Planted(steps=list(range(mapped, mapped + extra)))


def predictable_step(content: Content, strength: float) -> Planted:
    """The KC's steps only copy what the step before them produced."""
    others = [step for step in content.steps if step.kcs != [0]]
    copied = max(1, round(len(others) * _between(0.25, 0.6, strength)))
    content.steps = []
    for number, step in enumerate(others):
        content.steps.append(step)
        if number < copied:
            content.steps.append(SimulatedStep(0, [0], follows=len(content.steps) - 1))
    content.repeat_chance = _between(0.88, 0.99, strength)
    return Planted([0], _steps_of_first_kc(content))


def gaming(content: Content, strength: float) -> Planted:
    content.gaming_share = _between(0.12, 0.4, strength)
    return Planted()


def too_easy(content: Content, strength: float) -> Planted:
    content.skills[0] = content.skills[0]._replace(
        prior=_between(0.95, 0.995, strength), slip=_between(0.04, 0.01, strength)
    )
    return Planted([0])


def too_hard(content: Content, strength: float) -> Planted:
    content.skills[0] = Rates(
        prior=0.03,
        learn=_between(0.05, 0.025, strength),
        guess=_between(0.12, 0.06, strength),
        slip=_between(0.25, 0.35, strength),
    )
    return Planted([0])


def no_learning(content: Content, strength: float) -> Planted:
    """Success stays at one middling level, however long a student practises."""
    success = _between(0.74, 0.62, strength)
    content.skills[0] = Rates(prior=0.5, learn=0.0, guess=success, slip=1 - success)
    return Planted([0])


def wheel_spinning(content: Content, strength: float) -> Planted:
    content.blocked_share = _between(0.2, 0.45, strength)
    return Planted([0])


def over_practice(content: Content, strength: float) -> Planted:
    """Skills come quickly, yet everyone must do a long run of problems."""
    content.skills = [rates._replace(learn=rates.learn + 0.12) for rates in content.skills]
    content.kcs = list(content.skills)
    content.min_problems = round(_between(18, 30, strength))
    return Planted()


def degenerate_fit(content: Content, strength: float) -> Planted:
    """The KC's steps can be answered without the skill more often than not."""
    content.skills[0] = Rates(prior=0.1, learn=0.1, guess=_between(0.6, 0.72, strength), slip=0.02)
    return Planted([0])


def never_right(content: Content, strength: float) -> Planted:
    """The answer key is wrong on one of the KC's steps or, if severe, on all."""
    broken = _steps_of_first_kc(content)[: None if strength > 0.5 else 1]
    for number in broken:
        content.steps[number].refused = 1.0
    return Planted([0], broken)


def common_error(content: Content, strength: float) -> Planted:
    lured = _steps_of_first_kc(content)[0]
    content.skills[0] = content.skills[0]._replace(prior=0.2, guess=0.1)
    content.steps[lured].lure, content.logs_answers = _between(0.6, 0.9, strength), True
    return Planted([0], [lured])


def marked_wrong(content: Content, strength: float) -> Planted:
    """Some students write the answer in a form that the tutor does not accept."""
    strict = _steps_of_first_kc(content)[0]
    content.steps[strict].refused, content.logs_answers = _between(0.15, 0.5, strength), True
    return Planted([0], [strict])


Plant = Callable[[Content, float], Planted]

FAULTS: dict[str, Plant] = {
    plant.__name__: plant
    for plant in (
        *(predictable_step, too_hard, merged_kc, gaming, duplicate_kc, wheel_spinning),
        *(unmapped_steps, over_practice, double_credit, no_learning, too_easy, degenerate_fit),
        never_right,
    )
}
"""Those that a portfolio is given, in turn."""

ANSWER_FAULTS: dict[str, Plant] = {plant.__name__: plant for plant in (common_error, marked_wrong)}
"""Those that show only in typed answers, which a portfolio's log does not hold."""


def build_content(design: Design, rng: np.random.Generator) -> tuple[Content, Planted]:
    content, plants = healthy_content(design.kcs, rng), FAULTS | ANSWER_FAULTS
    if design.fault is None:
        return content, Planted()
    if design.fault not in plants:
        raise InputError(f"Unknown fault {design.fault!r}. Choose from: {', '.join(plants)}.")
    return content, plants[design.fault](content, design.strength)
