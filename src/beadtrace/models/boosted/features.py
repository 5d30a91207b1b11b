"""The features that the trees read.

Counted features need no training: they are counts, patterns and times of the student's earlier
attempts. Learned features lean on other students: difficulty, and ability measured against it.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from beadtrace.models.boosted.effects import Effects, LearningEffects
from beadtrace.models.boosted.past import SESSION_BREAK_SECONDS, TAGS, Features, Past
from beadtrace.models.histories import Bools, Floats

# An answer adds one to its own outcome's streak and sinks the other's to the floor.
_STREAK_STEPS = np.array([[-np.inf, 1], [1, -np.inf]], np.float32)

# Shrinkage is a prior's weight; an attempt weighs p(1 - p), at most 0.25.
SHRINKAGE = 1.5
SITUATION_SHRINKAGE = 6.0
SITUATION_SHARE = 0.5  # Situations overlap, so each adds only part of its effect to the logit.
_STEADY, _ON_KCS = 0.99, 0.95  # The decays of the two abilities that go into the logit.


def counted_features(past: Past) -> Features:
    """Yield the name and values of each feature that needs only the student's own past."""
    yield from _counts(past)
    if "time" in past.numbers:
        yield from _times(past)
    for name, amounts in past.behaviours.items():
        yield f"previous {name}", past.lag(amounts)


def _counts(past: Past) -> Features:
    """Yield features of the student's earlier answers: counts, success rates, patterns, streaks.

    They are taken over all attempts, and over those on the same KCs, step, problem and item.
    """
    yield "kc count", np.add.reduceat(past.tags.keys != 0, past.tag_starts[:-1], dtype=np.int32)
    attempts, wins = past.counts(TAGS)
    yield "kc wins", past.pool(wins)
    yield "least kc attempts", past.pool(attempts, np.minimum)
    yield "most kc failures", past.pool(attempts - wins, np.maximum)

    streak_steps = _STREAK_STEPS.take(past.correct.astype(np.intp), axis=0)
    for name in past.groups:
        attempts, wins = past.counts(name).astype(np.float64)
        right, wrong = past.trace(name, streak_steps, (1.0,), floor=0).T
        yield f"{name} attempts", attempts
        yield f"{name} rate", (wins + 0.7) / (attempts + 1)
        yield f"{name} pattern", past.pattern(name, 4)
        yield f"{name} streak", right - wrong
        if name == "anything":
            continue
        yield f"attempts since {name}", (since := past.since(name, past.position, past.position))
        if name in ("kcs", "problem"):
            yield from _within(f"{name} run", "anything", since != 1, past)


def _times(past: Past) -> Features:
    """Yield features of time, such as the seconds since the student last met this KC or item.

    Others are the seconds since their first attempt, and their attempts and failures this session.
    """
    for name in past.groups:
        yield f"seconds since {name}", past.since(name, past.time, past.now)
    first = past.position == 0
    yield "seconds since start", past.now - past.at_opening("anything", past.time, first)
    opens = first | (past.pause > SESSION_BREAK_SECONDS)
    yield from _within("session", "anything", opens, past)
    session = past.at_opening("anything", past.position, opens)
    yield from _within("session kcs", "kcs", past.since("kcs", session, session) != 0, past)


def _within(name: str, group: str, opens: Bools, past: Past) -> Features:
    """Yield two features: the attempts and failures since the latest attempt marked in `opens`."""
    attempts, wins = (each - past.at_opening(group, each, opens) for each in past.counts(group))
    yield f"{name} attempts", attempts
    yield f"{name} failures", attempts - wins


class LearnedFeatures:
    """Yields the features that rest on other students' answers, such as an item's difficulty.

    Each stage adds to a running prediction in logits, and so explains what the last left over.
    While the tables of effects are being learned, what only the trees would read is left out.
    """

    def __init__(self, past: Past, effects: Effects, base_logit: float) -> None:
        self.past, self.effects = past, effects
        self.logit = np.full(len(past.correct), base_logit, np.float32)
        self._for_trees = not isinstance(effects, LearningEffects)

    def __iter__(self) -> Features:
        yield from self._difficulty()
        ease = self.logit.copy()
        yield from self._ability()
        yield from self._situations(self.logit - ease)
        for name, amounts in self.past.behaviours.items():
            yield from self._behaviour(name, amounts)

    def _difficulty(self) -> Features:
        """Yield features of how easy the attempt's KCs, step, problem and item were for others.

        Each of those effects is also added to the running prediction, `self.logit`.
        """
        past = self.past

        def by_tag() -> tuple[Floats, Floats]:
            residual, weight = self._residuals()
            return residual[past.tag_rows], weight[past.tag_rows]

        by_kc = self.effects.of(TAGS, past.tags.keys, by_tag, SHRINKAGE, past.tag_rows)[0]
        self.logit += _bounded(past.pool(by_kc), 3)
        yield "kc ease", past.pool(by_kc)
        yield "least kc ease", past.pool(by_kc, np.minimum)
        for name, group in list(past.groups.items())[1:]:
            effect, weight = self.effects.of(name, group.keys, self._residuals, SHRINKAGE)
            self.logit += _bounded(effect, 3)
            if self._for_trees:
                yield f"{name} ease", effect
                # Rounded, or it would name the item and the fold, and so hint at its answers.
                yield f"{name} evidence", np.rint(2 * np.log1p(weight))
        if self._for_trees:
            yield "ease", self.logit.copy()
            yield "previous ease", past.lag(self.logit)

    def _ability(self) -> Features:
        """Yield features of the student's ability, overall and on this content, at several decays.

        Their overall ability, and that on these KCs, are also added to `self.logit`.
        """
        past, surprises = self.past, self._residual_pairs()
        decays = (0, 0.5, 0.8, 0.95, _STEADY, 1) if self._for_trees else (_STEADY,)
        overall = dict(self._abilities("anything", surprises, decays))
        yield from ((f"ability {decay}", ability) for decay, ability in overall.items())
        if self._for_trees:
            for decay, ability in self._abilities(TAGS, surprises[past.tag_rows], (0, 0.6, 0.9, 1)):
                yield f"kc ability {decay}", past.pool(ability)
            yield "least kc ability", past.pool(ability, np.minimum)

        self.logit += overall[_STEADY]
        surprises = self._residual_pairs()
        for name in dict.fromkeys(["kcs", past.finest]):
            yield from self._related_ability(name, *surprises.T)
        for name in list(past.groups)[1:] if self._for_trees else ["kcs"]:
            for decay, ability in self._abilities(name, surprises, (0.5, _ON_KCS)):
                yield f"{name} ability {decay}", ability
            if name == "kcs":
                self.logit += 0.7 * ability
        yield "expected", self.logit.copy()

    def _related_ability(self, group: str, residual: Floats, weight: Floats) -> Features:
        """Yield one feature: how well the student did on items or KCs that are related to this one.

        They are related if they load on the same latent skills, which training found.
        """
        past, keys = self.past, self.past.groups[group].keys
        found = self.effects.loadings(
            f"{group} factors", keys, lambda: (residual, weight), past.starts
        )
        if self._for_trees:
            needs = np.ascontiguousarray(found.T)
            shown = past.trace("anything", needs * residual[:, None], (0.995,))
            tested = past.trace("anything", needs * needs * weight[:, None], (0.995,))
            yield f"ability on related {group}", np.einsum("rf,rf->r", needs, shown / (tested + 1))

    def _situations(self, ability: Floats) -> Features:
        """Yield features of how other students did on this item or KC after the same answers.

        Others are the item's discrimination and the student's recent form. The effects are also
        added to `self.logit`.
        ability: the part of each attempt's logit that is due to the student's ability.
        """
        past, before = self.past, self.logit.copy()
        for name, keys in past.situations.items():
            effect = self.effects.of(name, keys, self._residuals, SITUATION_SHRINKAGE)[0]
            self.logit += SITUATION_SHARE * _bounded(effect, 3)
            yield name, effect

        def on_ability() -> tuple[Floats, Floats]:
            residual, weight = self._residuals()
            return residual * ability, weight * ability**2

        keys = past.groups[past.finest].keys
        slope = self.effects.of("slope", keys, on_ability, SITUATION_SHRINKAGE)[0]
        if self._for_trees:
            self.logit += slope * ability
            yield "discrimination", slope
            yield "situation", self.logit - before
            yield "expected here", self.logit.copy()
            for decay, form in self._abilities("anything", self._residual_pairs(), (0.7, 0.95)):
                yield f"form {decay}", form

    def _behaviour(self, name: str, amounts: Floats) -> Features:
        """Yield features of one measure, such as seconds or hints, that `amounts` has by attempt.

        They are its usual value on this item, and how far the student's earlier ones were from
        usual.
        """
        past, known = self.past, np.isfinite(amounts)
        usual, unusual = np.zeros_like(amounts), np.where(known, amounts, 0)
        evidence = unusual, known.astype(np.float32)
        for group in dict.fromkeys(["anything", "kcs", past.finest]):
            keys = past.groups[group].keys
            effect = self.effects.of(f"{name} by {group}", keys, lambda: evidence, 2.0)[0]
            usual += effect
            unusual -= effect * known
        yield f"usual {name}", usual
        for group in past.groups if self._for_trees else ():
            last, recent = past.trace(group, unusual[:, None], (0.0, 0.9)).T
            yield f"last {name} on {group}", last
            if group in ("anything", "kcs"):
                yield f"recent {name} on {group}", recent

    def _residuals(self) -> tuple[Floats, Floats]:
        """Return each attempt's outcome minus its chance p as predicted so far, and p(1 - p)."""
        p_correct = expit(_bounded(self.logit, 12))
        return self.past.correct - p_correct, p_correct * (1 - p_correct)

    def _residual_pairs(self) -> Floats:
        surprises = np.empty((len(self.logit), 2), np.float32)
        surprises[:, 0], surprises[:, 1] = self._residuals()
        return surprises

    def _abilities(
        self, group: str, surprises: Floats, decays: tuple[float, ...]
    ) -> Iterator[tuple[float, Floats]]:
        """Yield each decay rate with an Elo-like estimate of the student's ability at each attempt.

        The estimate is the decayed sum of their earlier residuals in the same group, such as the
        same item, over that of the variances. surprises: each attempt's residual and variance.
        """
        sums = self.past.trace(group, surprises, decays).T
        return zip(decays, sums[: len(decays)] / (sums[len(decays) :] + SHRINKAGE), strict=True)


def _bounded(values: Floats, limit: int) -> Floats:
    """Clip values to [-limit, limit]. NumPy's `clip` takes several times as long on one attempt."""
    return np.minimum(np.maximum(values, -limit), limit)
