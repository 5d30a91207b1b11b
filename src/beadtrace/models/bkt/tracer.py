"""One student's knowledge of each KC, updated an answer at a time."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from beadtrace.errors import InputError
from beadtrace.logs.schema import DEFAULT_WORKSPACE
from beadtrace.models.attempt import Attempt
from beadtrace.models.bkt import classes, step
from beadtrace.models.bkt.classes import FIRST_ANSWERS, ITEM_SEPARATOR, ClassColumn, Variant
from beadtrace.models.bkt.parameters import Key, Parameters
from beadtrace.models.bkt.rates import MARGIN, PRIOR, SHARES, by_level, possible
from beadtrace.models.bkt.trie import LESSON
from beadtrace.models.histories import Floats
from beadtrace.models.mastery_rule import RECENT_ANSWERS
from beadtrace.models.memory import Memory

ByLevel = Any  # An array with a value per level of ability, or one number where there is no spread.


class _Belief(NamedTuple):
    known: ByLevel
    unknown: ByLevel
    last_class: str | None = None
    recent: str = ""  # The last answers on the KC, "1" for full marks and "0" for any other.


class Beliefs(Memory):
    """A student's P(known) on each KC and, where students differ, their ability."""

    has_mastery = True

    def __init__(
        self, parameters: Parameters, variant: Variant, share_kcs: bool, is_given: bool
    ) -> None:
        self._is_given = is_given  # The user's own parameters keep the textbook rule of mastery.
        self._parameters, self._variant, self._share_kcs = parameters, variant, share_kcs
        self._spread = parameters.ability_spread
        self._ability = SHARES if self._spread else np.ones(1)
        self._beliefs: dict[Key, _Belief] = {}

    def holding(
        self, keys: Sequence[Key], beliefs: Floats, ability: Floats, *others: Sequence[Any]
    ) -> Self:
        """Set this student's beliefs about these KCs and their ability, and return this object.

        beliefs: (KC, level of ability, known or unknown).
        others: each KC's last class and its last answers.
        """
        pairs = beliefs.transpose(2, 0, 1) if self._spread else beliefs[:, 0].T.tolist()
        self._ability = ability
        self._beliefs = dict(zip(keys, map(_Belief, *pairs, *others), strict=True))
        return self

    def shows_mastery(self, attempt: Attempt) -> bool:
        recent = (self._belief(key, attempt).recent for key in self._keys(attempt))
        return self._is_given or all(each.count("1") > each.count("0") for each in recent)

    def p_known(self, attempt: Attempt) -> dict[str, float]:
        return {
            key[1]: min(self._mean(self._belief(key, attempt).known), 1.0)
            for key in self._keys(attempt)
        }

    def p_correct(self, attempts: Sequence[Attempt]) -> list[float]:
        return [
            self._mean(self._chances(attempt, 1.0))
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

    def update(self, attempt: Attempt, score: float) -> None:
        beliefs = {key: self._updated(key, attempt, score) for key in self._keys(attempt)}
        if beliefs and self._spread:
            shares = self._ability * self._chances(attempt, score)
            self._ability = np.maximum(shares / shares.sum(), MARGIN**2)
        self._beliefs.update(beliefs)

    def state(self) -> dict[str, Any]:
        """Return the student's state as a dict for JSON: `ability`, and `kcs` with a row a KC.

        A practised KC's row has the workspace, the KC, the log odds that it is known, the class
        (such as an item) of its last answer under `multipair`, and its last three outcomes. The
        ability and the log odds are lists with a value for each level of ability.
        """
        pairs = np.array([belief[:2] for belief in self._beliefs.values()])
        logs = np.log(pairs.reshape(-1, 2, len(self._ability)).clip(1e-300))
        log_odds = (logs[:, 0] - logs[:, 1]).round(7 if self._spread else 12).tolist()
        rows = zip(self._beliefs.items(), log_odds, strict=True)
        kcs = [[*key, odds, *belief[2:]] for (key, belief), odds in rows]
        return {"ability": self._ability.tolist(), "kcs": kcs}

    def restore(self, state: Mapping[str, Any]) -> None:
        ability, rows = np.array(state["ability"], float), state["kcs"]
        if ability.shape != self._ability.shape:
            raise ValueError("it differs from the model in `ability`")
        homes, kcs, *columns = zip(*rows, strict=True) if rows else [()] * 5
        if state["format"] < 3:  # It has probabilities, and no answers to doubt them by.
            beliefs = np.array(columns[:2], float)
            others = [columns[2], ["1" * RECENT_ANSWERS] * len(rows)]
        else:
            log_odds, others = np.array(columns[0], float), [columns[1], list(map(str, columns[2]))]
            beliefs = np.exp(-np.logaddexp(0, [-log_odds, log_odds]))
        named = set(self._parameters.kcs["workspace"]) - {None} if state["format"] == 1 else set()
        if len(named) == 1:
            # Format 1 kept a KC that the model lacks apart from the model's only workspace.
            homes = tuple(min(named) if home == DEFAULT_WORKSPACE else home for home in homes)
        if not all(((each >= 0) & (each <= 1 + MARGIN)).all() for each in (ability, beliefs)):
            raise ValueError("its numbers are not probabilities")
        beliefs = beliefs.reshape(2, len(rows), len(ability)).transpose(1, 2, 0)
        self.holding(list(zip(homes, kcs, strict=True)), beliefs, ability, *others)

    def _keys(self, attempt: Attempt) -> list[Key]:
        return [(None if self._share_kcs else attempt.workspace, kc) for kc in attempt.kcs]

    def _mean(self, values: ByLevel) -> float:
        """Average a value over the levels of ability, weighted by this student's chance of each."""
        return float(self._ability @ values if self._spread else values)

    def _rates(self, key: Key, label: str | None, previous: str | None = None) -> Sequence[ByLevel]:
        return _by_level(self._parameters.one_slot(key, label, previous), self._spread)

    def _belief(self, key: Key, attempt: Attempt) -> _Belief:
        """Return the belief about a KC, which is its prior if the student has not yet met it."""
        if key in self._beliefs:
            return self._beliefs[key]
        if self._variant.by_first_answer:
            known = _by_level(self._parameters.one_kc(key), self._spread)[PRIOR]
        else:
            known = self._rates(key, _label(self._variant.multiprior, attempt))[PRIOR]
        return _Belief(known, 1 - known)

    def _chances(self, attempt: Attempt, score: float) -> ByLevel:
        """Return the likelihood of a score, as a mean over the attempt's KCs.

        It is an array by level of ability, or one number if the model has no ability.
        """
        label, total = _label(self._variant.multigs, attempt), 0.0
        for key in self._keys(attempt):
            known, unknown, _, _ = self._belief(key, attempt)
            _, _, guess, slip, _ = self._rates(key, label)
            if_known, if_unknown = step.score_likelihoods(score, guess, slip)
            total = total + known * if_known + unknown * if_unknown
        return total / len(attempt.kcs)

    def _transition_class(self, key: Key, attempt: Attempt) -> tuple[str | None, str | None]:
        """Return the pair (class, previous class) that picks the attempt's learn and forget rates.

        A class is an item, say. The second is that of the student's previous attempt on the KC, and
        is None except under `multipair`. Both are None where the KC's own rates apply.
        """
        if not self._variant.multipair:
            return _label(self._variant.multilearn, attempt), None
        if key not in self._beliefs:
            return None, None
        return _label(self._variant.multipair, attempt), self._beliefs[key].last_class

    def _updated(self, key: Key, attempt: Attempt, score: float) -> _Belief:
        known, unknown, _, recent = self._belief(key, attempt)
        _, learn, _, _, forget = self._rates(key, *self._transition_class(key, attempt))
        _, _, guess, slip, _ = self._rates(key, _label(self._variant.multigs, attempt))
        known, unknown = step.posterior(known, unknown, *step.score_likelihoods(score, guess, slip))
        if self._variant.by_first_answer and key not in self._beliefs:
            first = FIRST_ANSWERS[LESSON if math.isnan(score) else score >= classes.HALF_MARKS]
            known = self._rates(key, first)[PRIOR]
            unknown = 1 - known
        return _Belief(
            *step.transition(known, unknown, learn, forget),
            _label(self._variant.multipair, attempt),
            with_answer(recent, score),
        )

    def _has_classes(self, key: Key, attempt: Attempt) -> bool:
        """Return whether the model has rates for every class of this KC that the attempt uses."""
        variant, has = self._variant, self._parameters.has_class
        by_group = isinstance(variant.multiprior, str) and key not in self._beliefs
        return (
            has(key, "emission", _label(variant.multigs, attempt))
            and has(key, "transition", *self._transition_class(key, attempt))
            and (not by_group or has(key, "prior", _label(variant.multiprior, attempt)))
        )


def with_answer(recent: str, score: float) -> str:
    """Return a string of recent outcomes with this score appended, keeping the last three.

    Full marks are "1", and any other score is "0". A lesson, whose score is NaN, adds nothing.
    """
    return recent if math.isnan(score) else (recent + "01"[score == 1])[-RECENT_ANSWERS:]


@lru_cache(maxsize=2**14)
def _by_level(rates: tuple[float, ...], spread: float) -> Sequence[ByLevel]:
    """Return the five BKT rates, each as its values at every level of ability, or as one number."""
    levels = by_level(possible(np.array([rates])), spread)[0][0]
    return list(levels) if spread else list(levels[:, 0].tolist())


def _label(column: ClassColumn, attempt: Attempt) -> str | None:
    """Return the attempt's value in the column that a BKT option such as `multigs` names.

    True stands for the problem and step, and False gives None. A missing column is an `InputError`.
    """
    if not column:
        return None
    names = ("problem", "step") if column is True else (column,)
    if not any(name in attempt.columns for name in names):
        raise InputError(
            f"This model needs the attempt's {' and '.join(names)}. Pass it by keyword."
        )
    return ITEM_SEPARATOR.join(filter(None, map(attempt.name, names))) or None
