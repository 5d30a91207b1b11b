"""Logistic models: one sparse design and one solver under four choices of terms."""

from beadtrace.models.logistic.estimators import AFM, IRT, PFA, BestLR

__all__ = ["AFM", "IRT", "PFA", "BestLR"]
