"""The planner's priors: what it expects of a child before any answer."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from beadtrace.errors import InputError
from beadtrace.soroban.skills import SKILLS, SUM_SKILLS
from beadtrace.tutor import factors, growth
from beadtrace.tutor.history import Floats

FORMAT = 3
_NEWEST_UNLEARNED, _OPENERS_KNOWN = 0.25, 0.3
_NEGLIGIBLE = 1e-30
_START_BY_COST = (0.7, 0.55, 0.45, 0.4)
_PACES = (0.32, 0.12, 0.12, 0.12, 0.11, 0.09, 0.07, 0.05)
_ABILITY_PACES = (0.97, 0.024, *[0.001] * 6)  # An ability changes over months, not days.
_FACTORS = (*SKILLS, "ability.onBeads", "ability.inHead")  # As a saved file names them.
_KINDS_BY_FORMAT = {1: 6, 2: 7, FORMAT: len(growth.KINDS)}
_EXPERT_WITH_ALL_OPEN = 200.0  # Times the usual odds; fitted to the real pupils.


@dataclass(frozen=True)
class Priors:
    """The prior distribution of the planner's learner model.

    kinds, paces: weights on the kinds of learner, and on their typical paces. The last of each
        stands for a child whose factors each follow their own entry below.
    starts: for each skill and then each ability, the (mean, spread) of its starting level.
    skill_paces: for each of those, weights on the paces.
    """

    kinds: tuple[float, ...] = (0.08, 0.38, 0.09, 0.06, 0.08, 0.04, 0.2, 0.05, 0.02)
    paces: tuple[float, ...] = (*(0.95 * weight for weight in _PACES), 0.05)
    starts: tuple[tuple[float, ...], ...] = (
        *((_START_BY_COST[skill.cost], 0.3) for skill in SKILLS.values()),
        (0.99, 0.03),
        growth.PUPILS_ABILITY,
    )
    skill_paces: tuple[tuple[float, ...], ...] = (_PACES,) * len(SKILLS) + (_ABILITY_PACES,) * 2

    def to_json(self) -> dict[str, Any]:
        """Give the priors as plain data, which `from_json` reads."""
        skills = {
            skill: {"start": list(start), "paces": list(paces)}
            for skill, start, paces in zip(_FACTORS, self.starts, self.skill_paces, strict=True)
        }
        weights = {"kinds": list(self.kinds), "paces": list(self.paces)}
        return {"format": FORMAT, **weights, "skills": skills}

    @classmethod
    def from_json(cls, data: Any) -> Self:
        """Rebuild `Priors` from the data that `to_json` gave, in this release or an earlier one.

        Any other data raises `InputError`.
        """
        try:
            if data["format"] > FORMAT:
                raise InputError("These priors come from a newer release. Upgrade beadtrace.")
            # Earlier formats lack the abilities and products, which get the defaults, and the
            # latest kinds, which get no weight.
            defaults = list(cls().to_json()["skills"].items())[len(SUM_SKILLS) :]
            saved = dict(defaults) | data["skills"]
            entries = [saved[factor] for factor in _FACTORS]
            *kinds, own = data["kinds"]
            kinds += [_NEGLIGIBLE] * (len(growth.KINDS) - _KINDS_BY_FORMAT[data["format"]]) + [own]
            return cls(
                _shares(kinds, len(growth.KINDS) + 1),
                _shares(data["paces"], growth.N_PACES + 1),
                tuple(_shares(entry["start"], 2) for entry in entries),
                tuple(_shares(entry["paces"], growth.N_PACES) for entry in entries),
            )
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"These are not saved priors ({error!r}). Fit them again.") from error


def _shares(values: list[float], count: int) -> tuple[float, ...]:
    if len(values) != count or not all(0 < value < 1 for value in values):
        raise InputError(f"Priors need {count} numbers between 0 and 1, not {values}. Fit again.")
    return tuple(values)


class PriorTables(NamedTuple):
    """`Priors` expanded into arrays over the learner model's paces and levels of skill."""

    weights: Floats  # (n_families, n_kinds)
    paces: Floats  # (n_factors, n_families, n_paces)
    starts: Floats  # (n_factors, n_kinds, n_levels)


@lru_cache(maxsize=256)
def prior_tables(priors: Priors, newest: int | None) -> PriorTables:
    """Expand `priors` into the arrays that the planner's learner model computes with.

    newest: the index of the child's latest open skill, if known. That skill is the likeliest to be
    new to the child, and the later it is, the likelier an expert.
    """
    costs = [skill.cost for skill in SKILLS.values()]
    by_kind = [*map(growth.kinds, costs), growth.abilities(False), growth.abilities(True)]
    unchanging = np.tile(_ABILITY_PACES, (growth.N_PACES, 1))
    by_family = [*map(growth.pace_families, costs), unchanging, unchanging]
    own_starts = (0.95 * growth.beta_levels(*own) + 0.05 * growth.ANYWHERE for own in priors.starts)
    starts = np.array([[*k.values(), own] for k, own in zip(by_kind, own_starts, strict=True)])
    paces = np.array([[*f, own] for f, own in zip(by_family, priors.skill_paces, strict=True)])
    expert, kinds = growth.KINDS.index("expert"), np.array(priors.kinds)
    # Every problem starts with a direct addition, so those get more practice than any other skill.
    starts[:3, :expert] += _OPENERS_KNOWN * (starts[:3, :1] - starts[:3, :expert])
    # Being an expert at sums does not show that a child has learnt to multiply.
    products = slice(len(SUM_SKILLS), len(SKILLS))
    starts[products, expert] = starts[products, growth.KINDS.index("fluent")]
    if newest is not None:
        starts[newest] += _NEWEST_UNLEARNED * (growth.UNLEARNED - starts[newest])
        kinds[expert] *= _EXPERT_WITH_ALL_OPEN ** (min((newest + 1) / len(SUM_SKILLS), 1) ** 4)
    weights = np.outer(priors.paces, kinds)
    transfers = np.broadcast_to(growth.TRANSFER, (len(factors.COMPLEMENTS), *starts.shape[1:]))
    paces, starts = np.vstack([paces, paces[factors.COMPLEMENTS]]), np.vstack([starts, transfers])
    return PriorTables(weights / weights.sum(), paces, starts)
