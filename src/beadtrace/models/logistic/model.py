"""Fitting, predicting and storing, for any choice of terms."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import expit

from beadtrace.errors import InputError
from beadtrace.logs.options import column_option
from beadtrace.models.base import Model, State, log_probabilities
from beadtrace.models.histories import Bools, Floats, Histories
from beadtrace.models.logistic import design
from beadtrace.models.logistic.ability import running_ability
from beadtrace.models.logistic.design import DISCRIMINATION, Per, Term, members, typical
from beadtrace.models.logistic.solver import solve
from beadtrace.models.logistic.tracer import Tallies, Weights
from beadtrace.models.options import check_positive

CONTENT: tuple[Per, ...] = ("kc", "item")


@dataclass
class Logistic(Model):
    """A logistic regression over the terms that a subclass lists.

    penalty: the precision of the normal prior on each weight.
    """

    penalty: float = 1.0
    seed: int = 0  # Nothing here is random; every model takes it.

    _has_warm_start = True
    _params_per: ClassVar[Per] = "kc"
    _needs_kc: ClassVar[bool] = False  # Whether attempts without a KC are left out of the fit.

    def __post_init__(self) -> None:
        check_positive(penalty=self.penalty)
        super().__post_init__()

    @abstractmethod
    def _terms(self) -> list[Term]:
        """Return the terms of this model's regression."""

    def _used_terms(self) -> list[Term]:
        """Return `_terms`, without the weight of a lesson unless the training log had lessons."""
        return [term for term in self._terms() if self._has_lessons or term.name != "lesson"]

    @property
    def weights(self) -> dict[str, pl.DataFrame]:
        """A dict of tables of the fitted weights, under "kc", "item", "student" and "all".

        It has only the kinds that the model uses. A saved model leaves out the students, whose
        weights no prediction uses.
        """
        self._require_fitted()
        return dict(self._weights)

    @property
    def params(self) -> pl.DataFrame:
        """A table of the fitted weights, with a row for each KC or, for IRT, for each item."""
        return self.weights[self._params_per]

    @property
    def parameter_count(self) -> int:
        self._require_fitted()
        return sum(
            self._students if term.per == "student" else self._weights[term.per].height
            for term in self._used_terms()
        )

    @property
    def warnings(self) -> list[str]:
        self._require_fitted()
        return [] if self._converged else ["The fit did not converge. Raise `penalty`."]

    def fitted_log_likelihood(self, histories: Histories) -> tuple[float, int]:
        rows = self._fitted_rows(histories) & histories.answered
        chances = self._full_marks.chances(expit(self.fitted_logits(histories)), histories)
        return float(log_probabilities(histories.correct, chances)[rows].sum()), int(rows.sum())

    def logits(self, histories: Histories) -> Floats:
        """Return the log odds of each attempt for a student of average ability."""
        self._require_fitted()
        logits = np.where(self._fitted_rows(histories), 0.0, self._unmapped_logit)
        terms = [term for term in self._used_terms() if term.per != "student"]
        weights = self._aligned_weights(histories, terms)
        for block, each in zip(design.blocks(histories, terms), weights, strict=True):
            logits += block @ each
        return logits

    def _fit(self, histories: Histories, start: Self | None) -> None:
        """Build the sparse design, fit the regression, and store the weights in tables by name."""
        self._has_lessons = not histories.answered.all()
        rows, terms = self._fitted_rows(histories) & histories.answered, self._used_terms()
        if not rows.any():
            raise InputError(
                f"{type(self).__name__} needs KCs, and no attempt in this log has one. "
                "Name the KC column with ",
                column_option(kc="NAME"),
                ", or fit IRT.",
            )
        parts = list(design.blocks(histories, terms))
        widths = [part.shape[1] for part in parts]
        features = sparse.hstack(parts, format="csr")
        del parts
        solution = solve(
            features if rows.all() else features[rows],
            histories.correct[rows],
            np.repeat([float(term.penalty) for term in terms], widths),
            nonnegative=np.repeat([term.nonnegative for term in terms], widths),
            start=np.concatenate(start._aligned_weights(histories, terms)) if start else None,
        )
        self._converged = solution.converged

        weights: dict[Per, dict[str, Floats]] = {term.per: {} for term in terms}
        for term, end, width in zip(terms, np.cumsum(widths), widths, strict=True):
            weights[term.per][term.name] = solution.weights[end - width : end]
        self._keep(weights, histories, rows)
        left_out = histories.answered & ~rows
        unmapped = histories.correct[left_out if left_out.any() else rows]
        self._unmapped_logit = math.log((unmapped.sum() + 1) / ((~unmapped).sum() + 1))

    def _keep(self, weights: dict[Per, dict[str, Floats]], log: Histories, rows: Bools) -> None:
        """Store fitted weights in tables by name, for the KCs, items and students of these rows.

        weights: columns with a value for each of the log's KCs, items or students, or one for all.
        """
        self._weights: dict[str, pl.DataFrame] = {}
        for per, columns in weights.items():
            starts, ids, names = members(log, per)
            counts = np.bincount(ids[np.repeat(rows, np.diff(starts))], minlength=names.height)
            self._weights[per] = names.with_columns(attempts=counts, **columns).filter(counts > 0)
        self._students = len(self._weights.get("student", ()))

    def _p_correct(self, histories: Histories) -> Floats:
        return np.asarray(expit(self._predicted_logits(histories)))

    def _fallback(self, histories: Histories) -> Bools:
        fallback = ~self._fitted_rows(histories)
        for per in CONTENT:
            if per in self._weights:
                unseen = self._aligned(histories, per)["attempts"].is_null().to_numpy()
                fallback |= design.matrix(members(histories, per), 1.0) @ unseen > 0
        return fallback

    def _predicted_logits(self, histories: Histories) -> Floats:
        """Return each attempt's log odds, with ability estimated from earlier answers alone."""
        logits = self.logits(histories)
        if self._students:  # A fitted ability has seen the student's later answers.
            slopes = self._slopes(histories)
            logits, _ = running_ability(logits, histories, slopes, self._predicts_scores)
        return np.clip(logits, -design.MAX_LOGIT, design.MAX_LOGIT)

    def _slopes(self, histories: Histories) -> Floats | float:
        """Return each attempt's discrimination, or 1.0 for a model that has none."""
        if DISCRIMINATION not in self._weights.get("item", ()):
            return 1.0
        slopes = self._aligned(histories, "item")[DISCRIMINATION]
        slopes = slopes.fill_null(typical(self._weights["item"], DISCRIMINATION))
        return slopes.to_numpy()[histories.items.ids]

    def fitted_logits(self, histories: Histories) -> Floats:
        """Return each attempt's log odds as used for the training log-likelihood, AIC and BIC.

        They are those of the predictions, except that AFM uses each student's fitted ability.
        """
        return self._predicted_logits(histories)

    def _fitted_rows(self, histories: Histories) -> Bools:
        """Mark the attempts that the regression covers: all of them, or those with a KC."""
        return (np.diff(histories.kcs.starts) > 0) | (not self._needs_kc)

    def _aligned(self, histories: Histories, per: Per) -> pl.DataFrame:
        """Return a table of fitted weights with a row for each of a log's KCs, items or students.

        A row's weights are null where the model was not trained on that one.
        """
        names = members(histories, per).names
        return names.join(
            self._weights[per], names.columns, "left", nulls_equal=True, maintain_order="left"
        )

    def _aligned_weights(self, histories: Histories, terms: list[Term]) -> list[Floats]:
        """Return a list of each term's fitted weights, in the order of a log's KCs or items.

        An unseen KC or item takes the median weight, and a term that was not fitted takes zeros.
        """
        fitted = {term.per for term in terms if term.per in self._weights}
        tables = {per: self._aligned(histories, per) for per in fitted}
        return [
            tables[per][name].fill_null(typical(self._weights[per], name)).to_numpy()
            if name in tables.get(per, ())
            else np.zeros(members(histories, per).names.height)
            for per, name, *_ in terms
        ]

    @cached_property
    def _live_weights(self) -> Weights:
        terms = [term for term in self._used_terms() if term.per != "student"]
        return Weights(terms, self._weights, self._unmapped_logit if self._needs_kc else None)

    def _memory(self) -> Tallies:
        return Tallies(self._live_weights, self._students > 0, self._predicts_scores)

    def _trained_on(self) -> pl.DataFrame:
        return self._weights["kc" if "kc" in self._weights else "item"]

    def _state(self) -> State:
        return {
            "converged": self._converged,
            "unmapped_logit": self._unmapped_logit,
            "students": self._students,
            **{f"per_{per}": table for per, table in self._weights.items() if per != "student"},
        }

    def _restore(self, state: State) -> None:
        self._converged, self._unmapped_logit = state["converged"], state["unmapped_logit"]
        self._weights = {key[4:]: table for key, table in state.items() if key.startswith("per_")}
        self._has_lessons = "lesson" in self._weights.get("kc", ())
        # Format 1 has the students themselves.
        self._students = state.get("students", len(self._weights.get("student", ())))
