"""What the planner expects of a child before any answer."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from beadtrace.errors import InputError
from beadtrace.soroban.skills import SKILLS
from beadtrace.tutor import growth
from beadtrace.tutor.history import Floats

FORMAT = 2
_NEWEST_UNLEARNED, _OPENERS_KNOWN = 0.25, 0.3
_NEGLIGIBLE = 1e-30
_START_BY_COST = (0.7, 0.55, 0.45, 0.4)
_PACES = (0.32, 0.12, 0.12, 0.12, 0.11, 0.09, 0.07, 0.05)


@dataclass(frozen=True)
class Priors:
    """Weights on the kinds of learner and on their paces, and each skill's own start and pace.

    The last kind and the last pace stand for a child whose skills each follow their own entry:
    `starts`, the (mean, spread) of the starting level, and `skill_paces`, weights on the paces.
    """

    kinds: tuple[float, ...] = (0.08, 0.38, 0.09, 0.06, 0.08, 0.04, 0.25, 0.02)
    paces: tuple[float, ...] = (*(0.95 * weight for weight in _PACES), 0.05)
    starts: tuple[tuple[float, ...], ...] = tuple(
        (_START_BY_COST[skill.cost], 0.3) for skill in SKILLS.values()
    )
    skill_paces: tuple[tuple[float, ...], ...] = (_PACES,) * len(SKILLS)

    def to_json(self) -> dict[str, Any]:
        skills = {
            skill: {"start": list(start), "paces": list(paces)}
            for skill, start, paces in zip(SKILLS, self.starts, self.skill_paces, strict=True)
        }
        weights = {"kinds": list(self.kinds), "paces": list(self.paces)}
        return {"format": FORMAT, **weights, "skills": skills}

    @classmethod
    def from_json(cls, data: Any) -> Self:
        try:
            if data["format"] > FORMAT:
                raise InputError("These priors come from a newer release. Upgrade beadtrace.")
            entries = [data["skills"][skill] for skill in SKILLS]
            kinds = list(data["kinds"])
            if data["format"] == 1:  # It had no "shaky" learner, so that kind gets no weight.
                kinds.insert(growth.KINDS.index("shaky"), _NEGLIGIBLE)
            return cls(
                _shares(kinds, len(growth.KINDS) + 1),
                _shares(data["paces"], growth.N_PACES + 1),
                tuple(_shares(entry["start"], 2) for entry in entries),
                tuple(_shares(entry["paces"], growth.N_PACES) for entry in entries),
            )
        except (KeyError, TypeError) as error:
            raise InputError(f"These are not saved priors ({error!r}). Fit them again.") from error


def _shares(values: list[float], count: int) -> tuple[float, ...]:
    if len(values) != count or not all(0 < value < 1 for value in values):
        raise InputError(f"Priors need {count} numbers between 0 and 1, not {values}. Fit again.")
    return tuple(values)


class PriorTables(NamedTuple):
    weights: Floats  # (n_families, n_kinds)
    paces: Floats  # (n_skills, n_families, n_paces)
    starts: Floats  # (n_skills, n_kinds, n_levels)


@lru_cache(maxsize=256)
def prior_tables(priors: Priors, newest: int | None) -> PriorTables:
    """`newest` indexes the latest skill unlocked, which is the likeliest to be new to the child."""
    costs = [skill.cost for skill in SKILLS.values()]
    own_starts = (0.95 * growth.beta_levels(*own) + 0.05 * growth.ANYWHERE for own in priors.starts)
    starts = np.array(
        [[*growth.kinds(cost).values(), own] for cost, own in zip(costs, own_starts, strict=True)]
    )
    paces = np.array(
        [[*growth.pace_families(c), own] for c, own in zip(costs, priors.skill_paces, strict=True)]
    )
    # Every problem starts with a direct addition, so those get more practice than any other skill.
    starts[:3, :-1] += _OPENERS_KNOWN * (starts[:3, :1] - starts[:3, :-1])
    if newest is not None:
        starts[newest] += _NEWEST_UNLEARNED * (growth.UNLEARNED - starts[newest])
    weights = np.outer(priors.paces, priors.kinds)
    return PriorTables(weights / weights.sum(), paces, starts)
