"""Turning an expected score into the chance of full marks, where a log gives partial credit."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from beadtrace.models.attempt import Attempt
from beadtrace.models.histories import Floats, Histories


@dataclass(frozen=True)
class FullMarks:
    """Converts an expected score to a chance of full marks, by a ratio for each item.

    The ratio is the share of the item's total credit that came from fully right answers.
    """

    shares: dict[tuple[str | None, ...], float] = field(default_factory=dict)

    @classmethod
    def of(cls, histories: Histories) -> Self:
        """Estimate from a training log the share of each item's credit that came from full marks.

        The shares are smoothed towards 1. Returns a `FullMarks`, which changes no prediction if the
        log has no partial credit.
        """
        if "score" not in histories.columns:
            return cls()
        (ids, names), scores = histories.named_items, np.nan_to_num(histories.scores)
        shares = (np.bincount(ids, histories.correct) + 1) / (np.bincount(ids, scores) + 1)
        return cls(dict(zip(names.filter(shares < 1).rows(), shares[shares < 1], strict=True)))

    def chance(self, expected: float, attempt: Attempt) -> float:
        """Convert one attempt's expected score to its chance of full marks."""
        return float(expected * self.shares.get(attempt.item(), 1) if self.shares else expected)

    def chances(self, expected: Floats, histories: Histories) -> Floats:
        """Convert each attempt's expected score to its chance of full marks."""
        if not self.shares:
            return expected
        ids, names = histories.named_items
        return np.asarray(expected * np.array([self.shares.get(n, 1) for n in names.rows()])[ids])
