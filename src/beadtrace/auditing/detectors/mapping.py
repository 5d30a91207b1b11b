"""Faults that the mapping of steps to KCs shows by itself: no KC on a step, or two for one."""

import numpy as np
import polars as pl
from scipy import sparse

from beadtrace.auditing.detectors.casebook import Candidate, Casebook, severity, share_bar
from beadtrace.auditing.detectors.sample import MIN_STUDENTS, Sample
from beadtrace.auditing.detectors.statistics import proportion
from beadtrace.models.histories import Ints

_LEAST_UNMAPPED = 0.03
_LEAST_OVERLAP = 0.65  # Of the attempts at either KC, those that credit both.
_LEAST_SHARED = 20  # Attempts, or students where the sharing is inferred.
_LEAST_BEYOND_CHANCE, _INSEPARABLE = 0.5, 0.99


def check_unmapped_steps(sample: Sample, casebook: Casebook) -> None:
    casebook.tests["unmapped_steps"] += 1
    unmapped, wrong = sample.tags_per_attempt == 0, ~sample.correct
    share = proportion(unmapped.sum(), len(sample))
    if share.value < _LEAST_UNMAPPED:
        return
    unseen = (unmapped & wrong).sum()
    unseen_errors = proportion(unseen, wrong.sum())
    # A workspace with no KC at all is usually meant to be untraced.
    weighty = unseen >= 10 and not unmapped.all()
    steps = sample.commonest_steps(unmapped)
    which = f" They are on {steps}." if steps else ""
    casebook.add(
        Candidate(
            kind="unmapped_steps",
            kc=None,
            severity=severity(
                high=weighty and unseen_errors.low >= 0.25 and sample.students >= MIN_STUDENTS,
                medium=weighty and unseen_errors.value >= 0.1,
            ),
            p_value=share.p_above(_LEAST_UNMAPPED / 2),
            evidence=f"{share.value:.0%} of attempts have no KC, and they hold "
            f"{unseen_errors.value:.0%} of all errors.{which}",
            action="If this workspace is meant to adapt to students, give its steps KCs."
            if unmapped.all()
            else "Give a KC to each of these steps that students get wrong, and drop or "
            "automate those that need no skill.",
            gain=f"The tutor would learn from {sample.time_of(unmapped)} that it now ignores.",
            measure="Share on steps without a KC",
            bars=[
                share_bar("Attempts", unmapped.sum(), len(sample), flagged=True),
                share_bar("Errors", unseen, wrong.sum(), flagged=True),
            ],
        )
    )


def check_double_credit(sample: Sample, casebook: Casebook) -> None:
    tags, inferred = sample.histories.kcs, sample.histories.ordered_by_kc
    if not len(tags.ids) or (sample.tags_per_attempt.max() < 2 and not inferred):
        return
    events, kcs = _answer_patterns(sample) if inferred else (sample.histories.tag_rows, tags.ids)
    credits = sparse.csr_array(
        (np.ones(len(kcs), np.int64), (events, kcs)), (len(sample), len(sample.kc_names))
    )
    together = credits.T @ credits
    totals, pairs = together.diagonal(), sparse.triu(together, 1).tocoo()
    casebook.tests["double_credit"] += pairs.nnz
    either = totals[pairs.row] + totals[pairs.col] - pairs.data
    overlaps = pairs.data / either
    # A KC that is on most steps overlaps every other common one, without being its twin.
    by_chance = totals[pairs.row] * totals[pairs.col] / np.count_nonzero(credits.sum(axis=1))
    paired = pairs.data - by_chance > _LEAST_BEYOND_CHANCE * (either - by_chance)
    overlaps *= (paired | (overlaps >= _INSEPARABLE)) & (pairs.data >= _LEAST_SHARED)
    reported = set()
    for pair in np.lexsort((pairs.col, pairs.row, -overlaps)):
        if overlaps[pair] < _LEAST_OVERLAP:
            break
        wider, narrower = sorted((pairs.row[pair], pairs.col[pair]), key=lambda kc: -totals[kc])
        if narrower not in reported:  # Three KCs that go together make two findings, not three.
            reported.add(narrower)
            counts = {sample.kc_names[kc]: totals[kc] for kc in (wider, narrower)}
            casebook.add(_twins(counts, pairs.data[pair], inferred))


def _answer_patterns(sample: Sample) -> tuple[Ints, Ints]:
    """Number each student's run of answers to each KC, giving equal runs the same number.

    This shows shared steps in a log that lists each KC's answers apart. Runs that are short, or
    have one outcome only, are left out: they would match by chance.
    """
    correct, starts = sample.correct, sample.histories.sequence_starts[:-1]
    lengths, rights = np.diff(starts, append=len(sample)), np.add.reduceat(correct * 1, starts)
    digest = np.add.reduceat(correct << sample.place % 50, starts)
    kcs = sample.first_kc[starts]
    telling = (lengths >= 4) & (rights > 0) & (rights < lengths) & (kcs < len(sample.kc_names))
    runs = pl.DataFrame({"student": sample.student[starts], "length": lengths, "digest": digest})
    numbers = runs.filter(telling).select(pl.struct(pl.all()).rank("dense") - 1)
    return numbers.to_series().to_numpy(), kcs[telling]


def _twins(totals: dict[str, int], both: int, inferred: bool) -> Candidate:
    name, twin = totals
    overlap = proportion(both, sum(totals.values()) - both)
    seen = (
        f"{both / totals[twin]:.0%} of {totals[twin]:,} students with mixed results on “{twin}” "
        f"have exactly the same run of answers on “{name}”, so the two share their steps."
        if inferred
        else f"{both / totals[twin]:.0%} of the attempts at “{twin}” also credit “{name}”, and "
        f"{both / totals[name]:.0%} the other way round."
    )
    return Candidate(
        kind="double_credit",
        kc=name,
        related_kc=twin,
        severity=severity(high=overlap.low >= 0.97, medium=overlap.value >= 0.85),
        p_value=overlap.p_above(0.5),
        evidence=f"{seen} An answer moves both, so the tutor cannot tell which a student lacks.",
        action=f"Keep one of “{name}” and “{twin}”, or add steps that need each without the other.",
        gain="One mastery decision for one body of evidence, where now there are two.",
        measure="Share of students with the same answers on both"
        if inferred
        else "Share of attempts that credit both KCs",
        bars=[share_bar(kc, both, total, flagged=True) for kc, total in totals.items()],
    )
