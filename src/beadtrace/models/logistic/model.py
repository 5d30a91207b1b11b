"""Fitting, predicting and storing, for any choice of terms."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl
from scipy import sparse

from beadtrace.errors import InputError
from beadtrace.models.base import Model, State
from beadtrace.models.histories import Bools, Floats, Histories
from beadtrace.models.logistic.ability import with_running_ability
from beadtrace.models.logistic.design import Per, Term, columns, members
from beadtrace.models.logistic.solver import log_likelihood, probability, solve
from beadtrace.models.options import check_positive

MAX_LOGIT = 14.0  # Counts grow without limit, and no answer is certain.
CONTENT: tuple[Per, ...] = ("kc", "item")


@dataclass
class Logistic(Model):
    penalty: float = 1.0
    seed: int = 0  # Nothing here is random; every model takes it.

    _params_per: ClassVar[Per] = "kc"
    _needs_kc: ClassVar[bool] = False  # Whether attempts without a KC are left out of the fit.

    def __post_init__(self) -> None:
        check_positive(penalty=self.penalty)

    @abstractmethod
    def _terms(self, histories: Histories) -> list[Term]: ...

    @property
    def weights(self) -> dict[str, pl.DataFrame]:
        """Every fitted weight, in tables per "kc", "item", "student" and "all"."""
        self._require_fitted()
        return dict(self._weights)

    @property
    def params(self) -> pl.DataFrame:
        return self.weights[self._params_per]

    @property
    def parameter_count(self) -> int:
        return sum(
            table.height * table.select(pl.col(pl.Float64)).width for table in self.weights.values()
        )

    @property
    def warnings(self) -> list[str]:
        self._require_fitted()
        return [] if self._converged else ["The fit did not converge. Raise `penalty`."]

    def fitted_log_likelihood(self, histories: Histories) -> tuple[float, int]:
        rows = self._fitted_rows(histories)
        logits = self.fitted_logits(histories)[rows]
        return log_likelihood(logits, histories.correct[rows]), len(logits)

    def logits(self, histories: Histories) -> Floats:
        """The log-odds of each attempt for a student of average ability."""
        self._require_fitted()
        logits = np.where(self._fitted_rows(histories), 0.0, self._unmapped_logit)
        for term in self._terms(histories):
            if term.per != "student":
                typical = self._weights[term.per][term.name].median() or 0.0
                weights = self._aligned(histories, term.per)[term.name].fill_null(typical)
                logits += columns(histories, term) @ weights.to_numpy()
        return logits

    def _fit(self, histories: Histories) -> None:
        rows, terms = self._fitted_rows(histories), self._terms(histories)
        if not rows.any():
            raise InputError(
                f"{type(self).__name__} needs KCs, and no attempt in this log has one. "
                "Name the KC column with --column kc=NAME, or fit IRT."
            )
        blocks = [columns(histories, term) for term in terms]
        widths = [block.shape[1] for block in blocks]
        design = sparse.hstack(blocks, format="csr")
        del blocks
        solution = solve(
            design if rows.all() else design[rows],
            histories.correct[rows],
            np.repeat([term.penalty for term in terms], widths),
            nonnegative=np.repeat([term.nonnegative for term in terms], widths),
        )
        self._converged = solution.converged

        tables: dict[str, pl.DataFrame] = {}
        parts = np.split(solution.weights, np.cumsum(widths)[:-1])
        for term, weights in zip(terms, parts, strict=True):
            if term.per not in tables:
                starts, ids, names = members(histories, term.per)
                used = ids[np.repeat(rows, np.diff(starts))]
                tables[term.per] = names.with_columns(
                    attempts=np.bincount(used, minlength=names.height)
                )
            tables[term.per] = tables[term.per].with_columns(pl.Series(term.name, weights))
        self._weights = {per: table.filter(pl.col("attempts") > 0) for per, table in tables.items()}
        unmapped = histories.correct if rows.all() else histories.correct[~rows]
        self._unmapped_logit = math.log((unmapped.sum() + 1) / ((~unmapped).sum() + 1))

    def _p_correct(self, histories: Histories) -> Floats:
        return probability(self._predicted_logits(histories))

    def _fallback(self, histories: Histories) -> Bools:
        fallback = ~self._fitted_rows(histories)
        for per in CONTENT:
            if per in self._weights:
                unseen = self._aligned(histories, per)["attempts"].is_null().to_numpy()
                fallback |= columns(histories, Term(per, "unseen", 1.0, 0.0)) @ unseen > 0
        return fallback

    def _predicted_logits(self, histories: Histories) -> Floats:
        logits = self.logits(histories)
        if "student" in self._weights:  # A fitted ability has seen the student's later answers.
            logits = with_running_ability(logits, histories)
        return np.clip(logits, -MAX_LOGIT, MAX_LOGIT)

    def fitted_logits(self, histories: Histories) -> Floats:
        """The log-odds that AIC and BIC score."""
        return self._predicted_logits(histories)

    def _fitted_rows(self, histories: Histories) -> Bools:
        return (np.diff(histories.kcs.starts) > 0) | (not self._needs_kc)

    def _aligned(self, histories: Histories, per: Per) -> pl.DataFrame:
        """The fitted weights in the order of this log's names; null where unseen."""
        names = members(histories, per).names
        return names.join(
            self._weights[per], names.columns, "left", nulls_equal=True, maintain_order="left"
        )

    def _state(self) -> State:
        return {
            "converged": self._converged,
            "unmapped_logit": self._unmapped_logit,
            **{f"per_{per}": table for per, table in self._weights.items()},
        }

    def _restore(self, state: State) -> None:
        self._converged, self._unmapped_logit = state["converged"], state["unmapped_logit"]
        self._weights = {key[4:]: table for key, table in state.items() if key.startswith("per_")}
