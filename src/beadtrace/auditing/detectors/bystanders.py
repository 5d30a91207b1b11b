"""KCs that look hard only because their steps also need a harder one."""

import numpy as np
from scipy import sparse

from beadtrace.auditing.detectors.casebook import Casebook, listed
from beadtrace.auditing.detectors.sample import Sample
from beadtrace.evaluation.intervals import wilson

_LEAST_SHARED = 0.8  # Of a KC's errors.


def find_bystanders(sample: Sample, casebook: Casebook) -> set[str]:
    if sample.tags_per_attempt.max() < 2:
        return set()
    kcs, rows = sample.histories.kcs.ids, sample.histories.tag_rows
    wrong = ~sample.correct[rows]
    errors = sparse.csr_array(
        (np.ones(wrong.sum()), (rows[wrong], kcs[wrong])), (len(sample), len(sample.kc_names))
    )
    shared, totals = (errors.T @ errors).tocoo(), np.bincount(kcs, wrong)
    hardness, _ = wilson(totals, np.bincount(kcs))
    excused = (shared.data >= _LEAST_SHARED * totals[shared.row]) & (
        hardness[shared.col] > hardness[shared.row]
    )
    names = {sample.kc_names[kc] for kc in shared.row[excused]}
    if names:
        reason = f"Nearly all errors on {listed(sorted(names))} are on steps of a harder KC too."
        casebook.cannot_assess(["no_learning", "too_hard", "wheel_spinning"], reason)
    return names
