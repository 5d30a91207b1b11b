"""Gradient-boosted trees over features of each student's past."""

from beadtrace.models.boosted.model import Boosted

__all__ = ["Boosted"]
