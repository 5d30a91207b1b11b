"""Faults that the mapping of steps to KCs shows by itself: no KC on a step, or two for one."""

import numpy as np
from scipy import sparse

from beadtrace.auditing.diagnosis.casebook import Candidate, Casebook, listed, severity, share_bar
from beadtrace.auditing.diagnosis.sample import Sample
from beadtrace.auditing.diagnosis.statistics import proportion

_LEAST_UNMAPPED = 0.03
_LEAST_OVERLAP = 0.6  # Of the attempts at either KC, those that credit both.


def check_unmapped_steps(sample: Sample, casebook: Casebook) -> None:
    casebook.tests["unmapped_steps"] += 1
    unmapped, wrong = sample.tags_per_attempt == 0, ~sample.correct
    share = proportion(unmapped.sum(), len(sample))
    if share.value < _LEAST_UNMAPPED:
        return
    unseen_errors = proportion((unmapped & wrong).sum(), wrong.sum())
    which = ""
    if grouping := next(iter(sample.groupings), None):
        counts = np.bincount(sample.groupings[grouping].ids[unmapped])
        commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        which = f" They are on {listed(sample.names_in(grouping, commonest))}."
    casebook.add(
        Candidate(
            kind="unmapped_steps",
            kc=None,
            severity=severity(high=unseen_errors.low >= 0.25, medium=unseen_errors.value >= 0.1),
            p_value=share.p_above(_LEAST_UNMAPPED / 2),
            evidence=f"{share.value:.0%} of attempts have no KC, and they hold "
            f"{unseen_errors.value:.0%} of all errors.{which}",
            action="Give a KC to each of these steps that students get wrong, and drop or "
            "automate those that need no skill.",
            gain=f"The tutor would learn from {sample.time_of(unmapped)} that it now ignores.",
            measure="Share on steps without a KC",
            bars=[
                share_bar("Attempts", unmapped.sum(), len(sample), flagged=True),
                share_bar("Errors", (unmapped & wrong).sum(), wrong.sum(), flagged=True),
            ],
        )
    )


def check_double_credit(sample: Sample, casebook: Casebook) -> None:
    tags = sample.histories.kcs
    if sample.tags_per_attempt.max() < 2:
        return
    credits = sparse.csr_array((np.ones(len(tags.ids), np.int64), tags.ids, tags.starts))
    together = credits.T @ credits
    totals, pairs = together.diagonal(), sparse.triu(together, 1).tocoo()
    casebook.tests["double_credit"] += pairs.nnz
    overlaps = pairs.data / (totals[pairs.row] + totals[pairs.col] - pairs.data)
    reported = set()
    for pair in np.lexsort((pairs.col, pairs.row, -overlaps)):
        if overlaps[pair] < _LEAST_OVERLAP:
            break
        wider, narrower = sorted((pairs.row[pair], pairs.col[pair]), key=lambda kc: -totals[kc])
        if narrower in reported:  # Three KCs that go together make two findings, not three.
            continue
        reported.add(narrower)
        both, name, twin = pairs.data[pair], sample.kc_names[wider], sample.kc_names[narrower]
        overlap = proportion(both, totals[wider] + totals[narrower] - both)
        casebook.add(
            Candidate(
                kind="double_credit",
                kc=name,
                related_kc=twin,
                severity=severity(high=overlap.low >= 0.97, medium=overlap.value >= 0.85),
                p_value=overlap.p_above(0.5),
                evidence=f"{both / totals[narrower]:.0%} of the attempts at “{twin}” also credit "
                f"“{name}”, and {both / totals[wider]:.0%} the other way round. An answer moves "
                "both, so the tutor cannot tell which one a student lacks.",
                action="Keep one of the two KCs, or add steps that need each without the other.",
                gain="One mastery decision for one body of evidence, where now there are two.",
                measure="Share of attempts that credit both KCs",
                bars=[
                    share_bar(sample.kc_names[kc], both, totals[kc], flagged=True)
                    for kc in (wider, narrower)
                ],
            )
        )
