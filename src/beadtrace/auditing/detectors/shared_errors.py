"""KCs that look hard only because their steps also need a harder one."""

import numpy as np
from scipy import sparse

from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.sample import KcRows
from beadtrace.evaluation.intervals import wilson

_LEAST_SHARED = 0.8  # Of a KC's errors.


def kcs_with_errors_of_their_own(context: Context) -> list[KcRows]:
    """The testable KCs, but for those whose errors nearly all fall on a harder KC's steps."""
    sample = context.sample
    if sample.tags_per_attempt.max() < 2:
        return sample.testable_kcs
    kcs, rows = sample.histories.kcs.ids, sample.histories.tag_rows
    wrong = ~sample.correct[rows]
    errors = sparse.csr_array(
        (np.ones(wrong.sum()), (rows[wrong], kcs[wrong])), (len(sample), len(sample.kc_names))
    )
    shared, totals = (errors.T @ errors).tocoo(), np.bincount(kcs, wrong)
    hardness, _ = wilson(totals, np.bincount(kcs))
    borrowed = (shared.data >= _LEAST_SHARED * totals[shared.row]) & (
        hardness[shared.col] > hardness[shared.row]
    )
    excused = set(shared.row[borrowed])
    return [kc for kc in sample.testable_kcs if kc.id not in excused]
