"""The four logistic models, each defined by its terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from beadtrace.models.base import as_histories
from beadtrace.models.counts import item_counts, kc_counts, overall_counts
from beadtrace.models.histories import Floats, Histories
from beadtrace.models.logistic.design import Term
from beadtrace.models.logistic.model import Logistic

WEAK_PENALTY = 0.01  # Keeps a weight finite where no answer is wrong, and does little else.
ABILITY = Term("student", "ability", 1.0, penalty=1.0)
INTERCEPT = Term("all", "intercept", 1.0, WEAK_PENALTY)


@dataclass
class IRT(Logistic):
    """The Rasch model (1960): logit P = intercept + ability - difficulty."""

    name = "irt"
    _params_per = "item"

    @property
    def parameter_count(self) -> int:
        """One per item: `log_likelihood` averages over abilities."""
        return self.params.height

    def _terms(self, histories: Histories) -> list[Term]:
        return [INTERCEPT, ABILITY, Term("item", "difficulty", -1.0, self.penalty)]


@dataclass
class AFM(Logistic):
    """The Additive Factors Model (Cen, Koedinger and Junker, 2006), as DataShop fits it.

    `log_likelihood` is DataShop's too: it uses the fitted ability of each student in the fit.
    """

    penalty: float = WEAK_PENALTY

    name = "afm"
    _needs_kc = True

    def log_likelihood(self, log: Any) -> float:
        return self.fitted_log_likelihood(as_histories(log))[0]

    def _terms(self, histories: Histories) -> list[Term]:
        return [
            ABILITY,
            Term("kc", "intercept", 1.0, self.penalty),
            Term("kc", "slope", kc_counts(histories).attempts, self.penalty, nonnegative=True),
        ]

    def fitted_logits(self, histories: Histories) -> Floats:
        logits = self.logits(histories)
        ability = self._aligned(histories, "student")["ability"]
        fitted: Floats = logits + ability.to_numpy()[histories.students.ids]
        if ability.has_nulls():
            return np.where(np.isnan(fitted), self._predicted_logits(histories), fitted)
        return fitted


@dataclass
class PFA(Logistic):
    """Performance Factors Analysis (Pavlik, Cen and Koedinger, 2009)."""

    name = "pfa"
    _needs_kc = True

    def _terms(self, histories: Histories) -> list[Term]:
        attempts, wins = kc_counts(histories)
        return [
            Term("kc", "intercept", 1.0, self.penalty),
            Term("kc", "success", wins, self.penalty),
            Term("kc", "failure", attempts - wins, self.penalty),
        ]


@dataclass
class BestLR(Logistic):
    """Best-LR (Gervet et al., 2020), with counts on the same item and no time windows."""

    name = "best-lr"

    def _terms(self, histories: Histories) -> list[Term]:
        on_kc, on_item, on_all = (
            np.log1p(count(histories)) for count in (kc_counts, item_counts, overall_counts)
        )
        return [
            INTERCEPT,
            Term("item", "easiness", 1.0, self.penalty),
            Term("kc", "intercept", 1.0, self.penalty),
            Term("kc", "log_attempts", on_kc[0], self.penalty),
            Term("kc", "log_wins", on_kc[1], self.penalty),
            Term("all", "log_item_attempts", on_item[0], self.penalty),
            Term("all", "log_item_wins", on_item[1], self.penalty),
            Term("all", "log_attempts", on_all[0], self.penalty),
            Term("all", "log_wins", on_all[1], self.penalty),
        ]
