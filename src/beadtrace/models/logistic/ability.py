"""A student's ability as it can be known before each answer."""

import math

import numpy as np

from beadtrace.compiled import kernel
from beadtrace.models.histories import Bools, Floats, Histories, Ints


def with_running_ability(logits: Floats, histories: Histories) -> Floats:
    """Add to each logit the ability that the student's earlier answers show."""
    adjusted = np.array(logits, np.float64)
    _filter(adjusted, histories.correct, histories.sequence_starts.astype(np.int64))
    return adjusted


@kernel
def _filter(logits: Floats, correct: Bools, starts: Ints) -> None:
    """Carry a normal belief, N(0, 1) at first, and match its moments after each answer."""
    for student in range(len(starts) - 1):
        mean, variance = 0.0, 1.0
        for t in range(starts[student], starts[student + 1]):
            # Averaging the logistic over the belief flattens it by this much (MacKay, 1992).
            flattening = 1 / math.sqrt(1 + math.pi * variance / 8)
            logits[t] = flattening * (logits[t] + mean)
            p = 0.5 + 0.5 * math.tanh(logits[t] / 2)
            mean += variance * flattening * (correct[t] - p)
            variance -= (variance * flattening) ** 2 * p * (1 - p)
