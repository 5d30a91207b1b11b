"""One student's knowledge of each KC, updated an answer at a time."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from beadtrace.errors import InputError
from beadtrace.logs.schema import DEFAULT_WORKSPACE
from beadtrace.models.attempt import Attempt
from beadtrace.models.bkt import step
from beadtrace.models.bkt.ability import SHARES
from beadtrace.models.bkt.classes import FIRST_ANSWERS, ITEM_SEPARATOR, ClassColumn, Variant
from beadtrace.models.bkt.parameters import Key, Parameters
from beadtrace.models.bkt.rates import MARGIN, PRIOR
from beadtrace.models.bkt.tracing import NO_EVIDENCE, traceable
from beadtrace.models.histories import Floats
from beadtrace.models.tracer import Memory

ByLevel = Any  # An array with a value per level of ability, or one number where there is no spread.


class _Belief(NamedTuple):
    known: ByLevel
    unknown: ByLevel
    last_class: str | None


class Beliefs(Memory):
    has_mastery = True

    def __init__(self, parameters: Parameters, variant: Variant, share_kcs: bool) -> None:
        self._parameters, self._variant, self._share_kcs = parameters, variant, share_kcs
        self._spread = parameters.ability_spread
        self._ability = SHARES if self._spread else np.ones(1)
        self._beliefs: dict[Key, _Belief] = {}

    def holding(self, keys: Sequence[Key], beliefs: Floats, ability: Floats) -> Self:
        """Take what `tracing.endings` found. That is enough to predict from, but not to go on."""
        pairs = beliefs.transpose(0, 2, 1) if self._spread else beliefs[:, 0].tolist()
        self._ability = ability
        self._beliefs = {
            key: _Belief(known, unknown, None)
            for key, (known, unknown) in zip(keys, pairs, strict=True)
        }
        return self

    def p_known(self, attempt: Attempt) -> dict[str, float]:
        return {
            key[1]: min(self._mean(self._belief(key, attempt).known), 1.0)
            for key in self._keys(attempt)
        }

    def p_correct(self, attempts: Sequence[Attempt]) -> list[float]:
        return [
            self._mean(self._chances(attempt))
            if attempt.kcs
            else self._parameters.unmapped_chance(attempt.workspace)
            for attempt in attempts
        ]

    def falls_back(self, attempt: Attempt) -> bool:
        if not attempt.kcs or not self.has_kcs(attempt):
            return True
        return any(self._variant) and not all(
            self._has_classes(key, attempt) for key in self._keys(attempt)
        )

    def has_kcs(self, attempt: Attempt) -> bool:
        return all(map(self._parameters.has, self._keys(attempt)))

    def update(self, attempt: Attempt, correct: bool) -> None:
        beliefs = {key: self._updated(key, attempt, correct) for key in self._keys(attempt)}
        if beliefs and self._spread:
            chances = self._chances(attempt)
            shares = self._ability * (chances if correct else 1 - chances)
            self._ability = np.maximum(shares / shares.sum(), MARGIN**2)
        self._beliefs.update(beliefs)

    def state(self) -> dict[str, Any]:
        def listed(values: ByLevel) -> list[float]:
            return list(values.tolist()) if self._spread else [values]

        beliefs = [
            [*key, listed(known), listed(unknown), last_class]
            for key, (known, unknown, last_class) in self._beliefs.items()
        ]
        return {"ability": self._ability.tolist(), "kcs": beliefs}

    def restore(self, state: Mapping[str, Any]) -> None:
        def chances(values: Sequence[float]) -> ByLevel:
            if len(values) != len(self._ability):
                raise ValueError("it differs from the model in `ability`")
            if not all(0 <= value <= 1 + MARGIN for value in values):
                raise ValueError(f"{values} are not probabilities")
            return np.array(values, float) if self._spread else float(values[0])

        self._ability = np.atleast_1d(chances(state["ability"]))
        for workspace, kc, known, unknown, last_class in state["kcs"]:
            if state["format"] == 1 and workspace == DEFAULT_WORKSPACE:
                # Format 1 kept a KC that the model lacks apart from the model's only workspace.
                workspace = self._parameters.only_workspace or workspace
            self._beliefs[workspace, kc] = _Belief(chances(known), chances(unknown), last_class)

    def _keys(self, attempt: Attempt) -> list[Key]:
        return [(None if self._share_kcs else attempt.workspace, kc) for kc in attempt.kcs]

    def _mean(self, values: ByLevel) -> float:
        return float(self._ability @ values if self._spread else values)

    def _rates(self, key: Key, label: str | None, previous: str | None = None) -> Sequence[ByLevel]:
        return _by_level(self._parameters.one_slot(key, label, previous), self._spread)

    def _belief(self, key: Key, attempt: Attempt) -> _Belief:
        if key in self._beliefs:
            return self._beliefs[key]
        if self._variant.by_first_answer:
            known = _by_level(self._parameters.one_kc(key), self._spread)[PRIOR]
        else:
            known = self._rates(key, _label(self._variant.multiprior, attempt))[PRIOR]
        return _Belief(known, 1 - known, None)

    def _chances(self, attempt: Attempt) -> ByLevel:
        label, total = _label(self._variant.multigs, attempt), 0.0
        for key in self._keys(attempt):
            known, unknown, _ = self._belief(key, attempt)
            _, _, guess, slip, _ = self._rates(key, label)
            total = total + step.p_correct(known, unknown, guess, slip)
        return total / len(attempt.kcs)

    def _transition_class(self, key: Key, attempt: Attempt) -> tuple[str | None, str | None]:
        """The class that sets the learn rate, and the one before it; a first has no pair."""
        if not self._variant.multipair:
            return _label(self._variant.multilearn, attempt), None
        if key not in self._beliefs:
            return None, None
        return _label(self._variant.multipair, attempt), self._beliefs[key].last_class

    def _updated(self, key: Key, attempt: Attempt, correct: bool) -> _Belief:
        known, unknown, _ = self._belief(key, attempt)
        answer = float(correct)
        if self._variant.by_first_answer and key not in self._beliefs:
            known = self._rates(key, FIRST_ANSWERS[correct])[PRIOR]
            unknown, answer = 1 - known, NO_EVIDENCE
        _, learn, _, _, forget = self._rates(key, *self._transition_class(key, attempt))
        _, _, guess, slip, _ = self._rates(key, _label(self._variant.multigs, attempt))
        known, unknown = step.update(known, unknown, answer, learn, guess, slip, forget)
        return _Belief(known, unknown, _label(self._variant.multipair, attempt))

    def _has_classes(self, key: Key, attempt: Attempt) -> bool:
        variant, has = self._variant, self._parameters.has_class
        by_group = isinstance(variant.multiprior, str) and key not in self._beliefs
        return (
            has(key, "emission", _label(variant.multigs, attempt))
            and has(key, "transition", *self._transition_class(key, attempt))
            and (not by_group or has(key, "prior", _label(variant.multiprior, attempt)))
        )


@lru_cache(maxsize=2**14)
def _by_level(rates: tuple[float, ...], spread: float) -> Sequence[ByLevel]:
    levels = traceable(np.array([rates]), spread)[0][0]
    return list(levels) if spread else list(levels[:, 0].tolist())


def _label(column: ClassColumn, attempt: Attempt) -> str | None:
    if not column:
        return None
    names = ("problem", "step") if column is True else (column,)
    if not any(name in attempt.columns for name in names):
        raise InputError(
            f"This model needs the attempt's {' and '.join(names)}. Pass it by keyword."
        )
    return ITEM_SEPARATOR.join(filter(None, map(attempt.name, names))) or None
