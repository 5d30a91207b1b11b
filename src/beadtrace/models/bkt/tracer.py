"""One student's knowledge, updated an answer at a time, for a live tutor."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from beadtrace.errors import InputError
from beadtrace.logs.schema import DEFAULT_WORKSPACE
from beadtrace.models.bkt import step
from beadtrace.models.bkt.classes import (
    FIRST_ANSWERS,
    ITEM_SEPARATOR,
    ClassColumn,
    Variant,
    class_label,
)
from beadtrace.models.bkt.parameters import Key, Parameters
from beadtrace.models.bkt.rates import GUESS, MARGIN, PRIOR, SLIP, TYPICAL
from beadtrace.models.bkt.report import FitWarning
from beadtrace.models.bkt.tracing import NO_EVIDENCE, traceable
from beadtrace.models.histories import Floats

_STATE_FORMAT = 1


class _Belief(NamedTuple):
    known: Floats  # A value per level of ability.
    unknown: Floats
    last_class: str | None


class Tracer:
    """Gives what `BKT.predict` gives for the same answers.

    `kcs` is a KC's name or a list of them. Keywords are the attempt's other columns: `workspace`
    where a KC's name is not enough, and those that a variant takes its classes from.
    """

    def __init__(
        self,
        parameters: Parameters,
        variant: Variant,
        share_kcs: bool,
        state: Mapping[str, Any] | None,
    ) -> None:
        self._parameters, self._variant, self._share_kcs = parameters, variant, share_kcs
        self._ability = traceable(TYPICAL[None], parameters.ability_spread)[1]
        self._beliefs: dict[Key, _Belief] = {}
        if state is not None:
            self._resume(state)

    def p_known(self, kc: str, /, **columns: Any) -> float:
        return float(self._ability @ self._belief(self._key(kc, columns), columns).known)

    def mastered(self, kc: str, /, threshold: float = step.MASTERY, **columns: Any) -> bool:
        return self.p_known(kc, **columns) >= threshold

    def p_correct(self, kcs: str | Sequence[str], /, **columns: Any) -> float:
        keys = self._keys(kcs, columns)
        if not keys:
            return self._parameters.unmapped_chance(columns.get("workspace", DEFAULT_WORKSPACE))
        return float(self._ability @ self._chances(keys, columns))

    def update(
        self, kcs: str | Sequence[str], correct: bool, /, **columns: Any
    ) -> dict[str, float]:
        """Take in an answer. Returns each KC's P(known) after it."""
        if correct not in (0, 1):
            raise InputError(f"The answer is {correct!r}. Give True if it was right, else False.")
        keys = self._keys(kcs, columns)
        if keys and len(self._ability) > 1:
            chances = self._chances(keys, columns)
            shares = self._ability * (chances if correct else 1 - chances)
            ability = np.maximum(shares / shares.sum(), MARGIN**2)
        else:
            ability = self._ability
        beliefs = {key: self._updated(key, bool(correct), columns) for key in keys}
        self._ability, self._beliefs = ability, self._beliefs | beliefs
        return {kc: min(float(ability @ belief.known), 1.0) for (_, kc), belief in beliefs.items()}

    def state(self) -> dict[str, Any]:
        """Plain JSON data, from which `BKT.tracer(state)` carries on."""
        beliefs = [
            [*key, known.tolist(), unknown.tolist(), last_class]
            for key, (known, unknown, last_class) in self._beliefs.items()
        ]
        return {"format": _STATE_FORMAT, "ability": self._ability.tolist(), "kcs": beliefs}

    def _resume(self, state: Mapping[str, Any]) -> None:
        try:
            if state["format"] != _STATE_FORMAT:
                raise ValueError(f"its format is {state['format']}, not {_STATE_FORMAT}")
            shape = self._ability.shape
            self._ability = np.array(state["ability"], float).reshape(shape)
            for workspace, kc, known, unknown, last_class in state["kcs"]:
                known, unknown = np.array([known, unknown], float).reshape(2, *shape)
                self._beliefs[workspace, kc] = _Belief(known, unknown, last_class)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"This is not a tracer state for this model ({error}). "
                "Pass what Tracer.state() gave, or replay the student's answers."
            ) from error

    def _keys(self, kcs: str | Sequence[str], columns: Mapping[str, Any]) -> list[Key]:
        return [
            self._key(kc, columns) for kc in dict.fromkeys([kcs] if isinstance(kcs, str) else kcs)
        ]

    def _key(self, kc: str, columns: Mapping[str, Any]) -> Key:
        if self._share_kcs:
            return None, kc
        if "workspace" in columns:
            return columns["workspace"], kc
        homes = self._parameters.workspaces_of(kc)
        if len(homes) > 1:
            raise InputError(
                f"The KC {kc!r} is in several workspaces. Say which, as in workspace={homes[0]!r}."
            )
        return (homes[0] if homes else None) or DEFAULT_WORKSPACE, kc

    def _rates(self, key: Key, label: str | None = None, previous: str | None = None) -> Floats:
        """(rate, level)"""
        return self._by_level(self._parameters.one_slot(key, label, previous))

    def _by_level(self, rates: Floats) -> Floats:
        return np.asarray(traceable(rates[None], self._parameters.ability_spread)[0][0])

    def _belief(self, key: Key, columns: Mapping[str, Any]) -> _Belief:
        if key in self._beliefs:
            return self._beliefs[key]
        if not self._parameters.has(key):
            doubt = f"The model has no KC {key[1]!r} here, so mean rates fill in."
            warnings.warn(doubt, FitWarning, stacklevel=1)
        if self._variant.by_first_answer:
            known = self._by_level(self._parameters.one_kc(key))[PRIOR]
        else:
            known = self._rates(key, _label(self._variant.multiprior, columns))[PRIOR]
        return _Belief(known, 1 - known, None)

    def _chances(self, keys: list[Key], columns: Mapping[str, Any]) -> Floats:
        label, chances = _label(self._variant.multigs, columns), []
        for key in keys:
            known, unknown, _ = self._belief(key, columns)
            chances.append(step.p_correct(known, unknown, *self._rates(key, label)[[GUESS, SLIP]]))
        return np.asarray(sum(chances) / len(chances))

    def _updated(self, key: Key, correct: bool, columns: Mapping[str, Any]) -> _Belief:
        variant, opening, answer = self._variant, key not in self._beliefs, float(correct)
        known, unknown, previous = self._belief(key, columns)
        if opening and variant.by_first_answer:
            known = self._rates(key, FIRST_ANSWERS[correct])[PRIOR]
            unknown, answer = 1 - known, NO_EVIDENCE
        label = _label(variant.multilearn or variant.multipair, columns)
        _, learn, _, _, forget = self._rates(
            key, None if opening and variant.multipair else label, previous
        )
        _, _, guess, slip, _ = self._rates(key, _label(variant.multigs, columns))
        known, unknown = step.update(known, unknown, answer, learn, guess, slip, forget)
        return _Belief(known, unknown, label if variant.multipair else None)


def _label(column: ClassColumn, columns: Mapping[str, Any]) -> str | None:
    if not column:
        return None
    try:
        values = [columns[name] for name in class_label(list(columns), column)]
    except InputError:
        wanted = "problem and step" if column is True else column
        raise InputError(f"This model needs the attempt's {wanted}. Pass it by keyword.") from None
    texts = [
        str(value).lower() if isinstance(value, bool) else str(value)
        for value in values
        if value is not None
    ]
    return ITEM_SEPARATOR.join(texts) or None
