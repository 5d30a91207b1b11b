"""Learning Factors Analysis: a search for a better KC model."""

from beadtrace.auditing.refine.pipeline import refine
from beadtrace.auditing.refine.result import Refinement

__all__ = ["Refinement", "refine"]
