"""Learning Factors Analysis: a search for a better KC model."""

from beadtrace.auditing.edits.pipeline import refine
from beadtrace.auditing.edits.result import Refinement

__all__ = ["Refinement", "refine"]
