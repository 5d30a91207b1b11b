"""Features that lean on other students: difficulty, and ability measured against it."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit

from beadtrace.models.boosted.effects import Effects
from beadtrace.models.boosted.past import Features, Past
from beadtrace.models.histories import Floats, Ints
from beadtrace.models.traces import traces

# Shrinkage is a prior's weight; an attempt weighs p(1 - p), at most 0.25.
SHRINKAGE = 1.5
SITUATION_SHRINKAGE = 6.0
SITUATION_SHARE = 0.5  # Situations overlap, so each adds only part of its effect to the logit.


class LearnedFeatures:
    """A running logit passes through the stages, and each explains what the last left over."""

    def __init__(self, past: Past, effects: Effects, base_logit: float) -> None:
        self.past, self.effects = past, effects
        self.logit = np.full(len(past.correct), base_logit, np.float32)
        self.unseen = np.zeros(len(past.correct), np.bool_)

    def __iter__(self) -> Features:
        yield from self.difficulty()
        ease = self.logit.copy()
        yield from self._ability()
        yield from self._situations(self.logit - ease)
        for name, amounts in self.past.behaviours.items():
            yield from self._behaviour(name, amounts)

    def difficulty(self) -> Features:
        """Coarse to fine, so that a rare item leans on its KCs, its step name and its problem."""
        past = self.past
        residual, weight = (each[past.tag_rows] for each in self._residuals())
        by_kc = self.effects.of("kc", past.tags.keys, residual, weight, SHRINKAGE, past.tag_rows)
        self.logit += past.pool(by_kc.value).clip(-3, 3)
        self.unseen |= past.pool(by_kc.weight, np.minimum) == 0
        yield "kc ease", past.pool(by_kc.value)
        yield "least kc ease", past.pool(by_kc.value, np.minimum)
        for name, (_, keys) in list(past.groups.items())[1:]:
            effect = self.effects.of(name, keys, *self._residuals(), SHRINKAGE)
            self.logit += effect.value.clip(-3, 3)
            if name == "item":
                self.unseen |= effect.weight == 0
            yield f"{name} ease", effect.value
            # Rounded, or it would name the item and the fold, and so hint at the fold's answers.
            yield f"{name} evidence", np.round(2 * np.log1p(effect.weight))
        yield "ease", self.logit.copy()
        yield "previous ease", past.lag(self.logit, 1)

    def _ability(self) -> Features:
        past = self.past
        surprises = np.stack(self._residuals(), axis=1)
        overall = dict(
            _abilities(
                past.groups["anything"].ids, surprises, past.starts, (0, 0.5, 0.8, 0.95, 0.99, 1)
            )
        )
        yield from ((f"ability {decay}", ability) for decay, ability in overall.items())
        by_tag = past.tags.ids, surprises[past.tag_rows], past.tag_starts[past.starts]
        for decay, ability in _abilities(*by_tag, (0, 0.6, 0.9, 1)):
            yield f"kc ability {decay}", past.pool(ability)
        yield "least kc ability", past.pool(ability, np.minimum)

        self.logit += overall[0.99]
        surprises = np.stack(self._residuals(), axis=1)
        for name in dict.fromkeys(["kcs", past.finest]):
            yield f"ability on related {name}", self._related_ability(name, *surprises.T)
        for name, (ids, _) in list(past.groups.items())[1:]:
            for decay, ability in _abilities(ids, surprises, past.starts, (0.5, 0.95)):
                yield f"{name} ability {decay}", ability
            if name == "kcs":
                self.logit += 0.7 * ability
        yield "expected", self.logit.copy()

    def _related_ability(self, group: str, residual: Floats, weight: Floats) -> Floats:
        """The student's ability on each hidden skill, weighed by how much this attempt needs it."""
        past = self.past
        keys, everything = past.groups[group].keys, past.groups["anything"].ids
        needs = self.effects.loadings(f"{group} factors", keys, residual, weight, past.starts)
        shown = traces(everything, needs * residual[:, None], past.starts, (0.995,))
        tested = traces(everything, needs * needs * weight[:, None], past.starts, (0.995,))
        return np.asarray(np.einsum("rf,rf->r", needs, shown / (tested + 1)))

    def _situations(self, ability: Floats) -> Features:
        """How others did at this item or KC when their recent past looked the same."""
        past, before = self.past, self.logit.copy()
        for name, keys in past.situations.items():
            effect = self.effects.of(name, keys, *self._residuals(), SITUATION_SHRINKAGE).value
            self.logit += SITUATION_SHARE * effect.clip(-3, 3)
            yield name, effect
        residual, weight = self._residuals()
        keys = past.groups[past.finest].keys
        slope = self.effects.of(
            "slope", keys, residual * ability, weight * ability**2, SITUATION_SHRINKAGE
        ).value
        self.logit += slope * ability
        yield "discrimination", slope
        yield "situation", self.logit - before
        yield "expected here", self.logit.copy()
        surprises = np.stack(self._residuals(), axis=1)
        for decay, form in _abilities(
            past.groups["anything"].ids, surprises, past.starts, (0.7, 0.95)
        ):
            yield f"form {decay}", form

    def _behaviour(self, name: str, amounts: Floats) -> Features:
        """Earlier attempts' time, hints or errors, against what is usual for their items."""
        past, known = self.past, np.isfinite(amounts)
        usual, unusual = np.zeros_like(amounts), np.where(known, amounts, 0)
        for group in dict.fromkeys(["anything", "kcs", past.finest]):
            keys, weights = past.groups[group].keys, known.astype(np.float32)
            effect = self.effects.of(f"{name} by {group}", keys, unusual, weights, 2.0).value
            usual, unusual = usual + effect, unusual - effect * known
        yield f"usual {name}", usual
        for group, (ids, _) in past.groups.items():
            last, recent = traces(ids, unusual[:, None], past.starts, (0.0, 0.9)).T
            yield f"last {name} on {group}", last
            if group in ("anything", "kcs"):
                yield f"recent {name} on {group}", recent

    def _residuals(self) -> tuple[Floats, Floats]:
        p_correct = expit(self.logit.clip(-12, 12))
        return self.past.correct - p_correct, p_correct * (1 - p_correct)


def _abilities(
    ids: Ints, surprises: Floats, starts: Ints, decays: Sequence[float]
) -> Iterator[tuple[float, Floats]]:
    """Earlier residuals over their variance: an ability in logits, much as Elo ratings keep."""
    residuals, weights = np.hsplit(traces(ids, surprises, starts, decays), 2)
    return zip(decays, (residuals / (weights + SHRINKAGE)).T, strict=True)
