"""The logistic models, each defined by its terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self, Unpack

import numpy as np
import polars as pl

from beadtrace.errors import InputError
from beadtrace.logs.options import ReadOptions
from beadtrace.models.histories import Floats, Histories
from beadtrace.models.logistic import item_response
from beadtrace.models.logistic.design import DISCRIMINATION, CountScope, Per, Term
from beadtrace.models.logistic.model import Logistic
from beadtrace.models.reading import Log

WEAK_PENALTY = 0.01  # Keeps a weight finite where no answer is wrong, and does little else.
ABILITY = Term("student", "ability", penalty=1.0)
INTERCEPT = Term("all", "intercept", WEAK_PENALTY)
ON_KC, LESSONS_ON_KC = CountScope("kc"), CountScope("kc", lessons=True)

_HOUR, _DAY, _CENTURY = 3600, 86_400, 36_525 * 86_400

_DISCRIMINATION_SPREAD = 1.5  # Of the prior about the typical item's: wide, yet keeping it finite.


@dataclass
class AFM(Logistic):
    """The Additive Factors Model (Cen, Koedinger and Junker, 2006), as DataShop fits it.

    It is a logistic regression on the student's ability, and on an intercept and a learning rate
    for each KC. `log_likelihood` is DataShop's too: it uses the fitted ability of each student.

    penalty: the ridge penalty on each KC's weights.
    seed: has no effect, since nothing here is random.
    """

    penalty: float = WEAK_PENALTY

    name = "afm"
    _needs_kc = True

    def log_likelihood(self, log: Log, **reading: Unpack[ReadOptions]) -> float:
        """Return the log's total log-likelihood as DataShop does, with students' fitted abilities.

        Only answers with a KC count. A student who has no fitted ability, as in a saved model, gets
        one estimated from their earlier answers.
        """
        return self.fitted_log_likelihood(self._reader(reading).histories(log))[0]

    def _terms(self) -> list[Term]:
        return [
            ABILITY,
            Term("kc", "intercept", self.penalty),
            Term("kc", "slope", self.penalty, _attempts, ON_KC, nonnegative=True),
            Term("kc", "lesson", self.penalty, _attempts, LESSONS_ON_KC, nonnegative=True),
        ]

    def fitted_logits(self, histories: Histories) -> Floats:
        if "student" not in self.weights:
            return self._predicted_logits(histories)
        ability = self._aligned(histories, "student")["ability"]
        fitted: Floats = self.logits(histories) + ability.to_numpy()[histories.students.ids]
        if ability.has_nulls():
            return np.where(np.isnan(fitted), self._predicted_logits(histories), fitted)
        return fitted


@dataclass
class PFA(Logistic):
    """Performance Factors Analysis (Pavlik, Cen and Koedinger, 2009).

    It is a logistic regression on the student's earlier successes and failures on each KC.

    penalty: the ridge penalty on each weight.
    seed: has no effect, since nothing here is random.
    log_counts: whether to use ln(1 + attempts) and ln(1 + wins), as Gervet et al. (2020) do, in
        place of the counts of successes and failures.
    """

    log_counts: bool = False

    name = "pfa"
    _needs_kc = True

    def _terms(self) -> list[Term]:
        intercept = Term("kc", "intercept", self.penalty)
        if self.log_counts:
            return [INTERCEPT, intercept, *_log_counts("kc", self.penalty, ())]
        return [
            intercept,
            Term("kc", "success", self.penalty, _wins, ON_KC),
            Term("kc", "failure", self.penalty, _failures, ON_KC),
            Term("kc", "lesson", self.penalty, _attempts, LESSONS_ON_KC),
        ]


@dataclass
class DAS3H(Logistic):
    """DAS3H (Choffin, Popineau, Bourda and Vie, 2019), without a weight per student.

    It is a logistic regression on the item, the KCs, and the student's recent practice on each KC.

    penalty: the ridge penalty on each weight.
    seed: has no effect, since nothing here is random.
    windows: lengths of time, in seconds. Attempts and wins on each KC are counted within each of
        them, and over the whole history.
    """

    windows: Sequence[int] = (_HOUR, _DAY, 7 * _DAY, 30 * _DAY)

    name = "das3h"

    def __post_init__(self) -> None:
        super().__post_init__()
        given = list(self.windows) if isinstance(self.windows, Sequence | np.ndarray) else [None]
        if not all(isinstance(each, Real) and 1 <= float(each) <= _CENTURY for each in given):
            raise InputError(
                f"windows must be a list of seconds, such as [3600, 86400], not {self.windows!r}."
            )
        self.windows = tuple(sorted({int(each) for each in given}))

    def _terms(self) -> list[Term]:
        return [
            INTERCEPT,
            Term("item", "easiness", self.penalty),
            Term("kc", "intercept", self.penalty),
            *_log_counts("kc", self.penalty, self.windows),
        ]


@dataclass
class BestLR(DAS3H):
    """Best-LR (Gervet et al., 2020), a strong logistic baseline.

    It has DAS3H's terms, and also counts the student's attempts and wins on the same item and
    overall.

    penalty: the ridge penalty on each weight.
    seed: has no effect, since nothing here is random.
    windows: lengths of time, in seconds, as in DAS3H. The published model has none.
    """

    windows: Sequence[int] = ()

    name = "best-lr"

    def _terms(self) -> list[Term]:
        further = (_log_counts(on, self.penalty, self.windows) for on in ("item", "all"))
        return [*super()._terms(), *(term for terms in further for term in terms)]


@dataclass
class IRT(Logistic):
    """Item response theory: logit P = intercept - difficulty + discrimination * ability.

    Ability is standard normal and is integrated out, so the fit is by marginal likelihood. `params`
    has each item's `difficulty` and `discrimination`, with their standard errors.

    discrimination: False gives the Rasch model (1960), in which all items share one discrimination,
    the spread of ability in logits. True gives each its own, as in Birnbaum's (1968) model.
    ability: False leaves it out, so that answers change no prediction, as in Gervet et al. (2020).
    penalty: the precision of the prior on each item. With ability, that of the difficulties is
    only where their fitted spread starts.
    """

    ability: bool = True
    discrimination: bool = False

    name = "irt"
    _params_per = "item"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._predicts_scores = self.ability
        if self.discrimination and not self.ability:
            raise InputError("A discrimination multiplies ability, so it needs ability=True.")

    @property
    def parameter_count(self) -> int:
        """The parameters for AIC and BIC: one or two an item, since ability is integrated out."""
        return self.params.height * (1 + self.discrimination)

    def abilities(self, log: Log, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
        """Estimate each student's ability from all their answers in a log.

        Returns a table of `student`, `attempts`, `ability` (the posterior mean, in standard
        deviations of the students to whom the model was fitted) and `ability_se`.
        """
        if not self.ability:
            raise InputError("This model has no abilities. Fit it with ability=True.")
        histories = self._reader(reading).histories(log)
        histories = histories.of_attempts(histories.answered)
        slopes = np.broadcast_to(self._slopes(histories), len(histories))
        ability, se = item_response.abilities(
            histories.students.ids, self.logits(histories), slopes, histories.scores
        )
        attempts = np.diff(histories.student_starts)
        return histories.students.names.with_columns(
            attempts=attempts, ability=ability, ability_se=se
        )

    def _terms(self) -> list[Term]:
        difficulty = Term("item", "difficulty", self.penalty, -1.0)
        return [INTERCEPT, ABILITY, difficulty] if self.ability else [INTERCEPT, difficulty]

    def _fit(self, histories: Histories, start: Self | None) -> None:
        """Fit the items by marginal likelihood or, without ability, by logistic regression."""
        if not self.ability:
            return super()._fit(histories, start)
        histories, width = histories.of_attempts(histories.answered), self.penalty**-0.5
        spreads = item_response.Spreads(
            items=(width, width * _DISCRIMINATION_SPREAD * self.discrimination, 0),
            estimated=(True, False, False),
        )
        answers = histories.students.ids, histories.items.ids, histories.scores
        fit = item_response.fit_item_response(*answers, spreads)
        (level, slope, _), (level_se, slope_se, _) = fit.items.mean, fit.items.se
        items = {"difficulty": fit.centre[0] - level, "difficulty_se": level_se}
        items |= {DISCRIMINATION: slope, "discrimination_se": slope_se}
        overall, students = {"intercept": fit.centre[:1]}, {"ability": fit.ability}
        weights: dict[Per, dict[str, Floats]] = {"all": overall, "student": students, "item": items}
        self._keep(weights, histories, histories.answered)
        self._converged, self._has_lessons, self._unmapped_logit = fit.converged, False, 0.0
        return None


def _log_counts(on: Per, penalty: float, windows: Sequence[int]) -> list[Term]:
    """Return regression terms for log(1 + earlier attempts) and log(1 + earlier wins).

    They count on the same KC, item or anything, as `on` says, over the whole history and within
    each time window. Only counts on a KC get a weight for each KC, and a term for lessons too.
    """
    prefix = "log_item" if on == "item" else "log"
    return [
        Term(
            "kc" if on == "kc" else "all",
            f"{prefix}_{name}" + (f"_{seconds}s" if seconds else ""),
            penalty,
            value,
            CountScope(on, seconds and seconds * 10**6),
        )
        for seconds in (None, *windows)
        for name, value in (("attempts", _log_attempts), ("wins", _log_wins))
    ] + [Term("kc", "lesson", penalty, _log_attempts, LESSONS_ON_KC)] * (on == "kc")


def _attempts(attempts: Any, wins: Any) -> Any:
    return attempts


def _wins(attempts: Any, wins: Any) -> Any:
    return wins


def _failures(attempts: Any, wins: Any) -> Any:
    return attempts - wins


def _log_attempts(attempts: Any, wins: Any) -> Any:
    return _log1p(attempts)


def _log_wins(attempts: Any, wins: Any) -> Any:
    return _log1p(wins)


def _log1p(count: Any) -> Any:
    """Return log(1 + count). NumPy would take twenty times as long on a single number."""
    return np.log1p(count) if isinstance(count, np.ndarray) else math.log1p(count)
