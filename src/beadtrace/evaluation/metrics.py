"""Scores of predictions against outcomes."""

import numpy as np

from beadtrace.arrays import run_bounds
from beadtrace.models.histories import Bools, Floats


def placements(correct: Bools, p_correct: Floats) -> Floats:
    """For each answer, return the share of opposite answers that the predictions order correctly.

    For a right answer, that is the share of wrong ones with a lower prediction. For a wrong answer,
    it is the share of right ones with a higher prediction. Ties count a half. These are the
    placements of DeLong et al. (1988), whose mean over either outcome's rows is the AUC. Both
    outcomes must occur.
    """
    order = np.argsort(p_correct)
    ranked, right = p_correct[order], correct[order]
    bounds = run_bounds(ranked)
    rights_before = np.concatenate([[0], np.cumsum(right, dtype=np.int32)])[bounds]
    wrongs_before = bounds - rights_before
    of_right = (wrongs_before[:-1] + wrongs_before[1:]) / (2 * wrongs_before[-1])
    of_wrong = 1 - (rights_before[:-1] + rights_before[1:]) / (2 * rights_before[-1])
    ties = np.diff(bounds)
    placed = np.empty(len(order))
    placed[order] = np.where(right, of_right.repeat(ties), of_wrong.repeat(ties))
    return placed


def has_both_outcomes(correct: Bools) -> bool:
    """Return whether there is a right answer and a wrong one, as an AUC needs."""
    return bool(correct.any() and not correct.all())


def auc(correct: Bools, p_correct: Floats) -> float:
    """Return the AUC: the chance that a right answer has a higher prediction than a wrong one.

    Ties count a half. The result is NaN where only one outcome occurs.
    """
    return float(placements(correct, p_correct).mean()) if has_both_outcomes(correct) else np.nan
