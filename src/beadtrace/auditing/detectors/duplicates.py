"""Pairs of KCs that are one skill."""

import numpy as np

from beadtrace.auditing.detectors.baseline import Baseline
from beadtrace.auditing.detectors.casebook import Bar, Candidate, Casebook, severity, share_bar
from beadtrace.auditing.detectors.sample import KcRows, Sample
from beadtrace.auditing.detectors.transfer import Transfer, compare_readings
from beadtrace.models.histories import Floats

_MOST_KCS = 100
_SCREENED_ATTEMPTS = 6_000  # For each KC.
_LEAST_LEAD = 0.002  # Log-likelihood an attempt.


def check_duplicate_kcs(baseline: Baseline, casebook: Casebook) -> None:
    sample = baseline.sample
    if sample.histories.ordered_by_kc:
        casebook.cannot_assess(["duplicate_kc"], "The log has no order across KCs.")
        return
    # Where nothing is learned, nothing transfers, and pooling would only measure ability better.
    learned = [kc for kc in sample.testable_kcs if np.ptp(baseline.typical[kc.attempts]) >= 0.1]
    kcs = sorted(learned, key=lambda kc: -len(kc.attempts))[:_MOST_KCS]
    if len(learned) > _MOST_KCS:
        reason = f"Only the {_MOST_KCS} most practised KCs were compared with one another."
        casebook.cannot_assess(["duplicate_kc"], reason)
    if len(kcs) < 2:
        return
    promise = np.triu(_promise(baseline, kcs), 1)
    # Among thousands of pairs, some are merely related or taught together.
    least = _LEAST_LEAD * max(1, len(kcs) / 15) ** 0.7
    for pair in np.argsort(-promise, axis=None, kind="stable")[: max(2, len(kcs) // 3)]:
        if promise.flat[pair] < 3:
            break
        first, second = sorted((kcs[i] for i in divmod(pair, len(kcs))), key=lambda kc: kc.id)
        shared = np.intersect1d(first.attempts, second.attempts, assume_unique=True)
        if len(shared) > 0.1 * min(len(first.attempts), len(second.attempts)):
            continue
        attempts = np.setxor1d(first.attempts, second.attempts, assume_unique=True)
        transfer = compare_readings(baseline, attempts, np.isin(attempts, second.attempts))
        casebook.tests["duplicate_kc"] += 1
        if transfer.lead.value >= least and transfer.weaker_lead.high >= 0:
            casebook.add(_candidate(sample, first, second, transfer))


def _promise(baseline: Baseline, kcs: list[KcRows]) -> Floats:
    """For each pair, a z score for how much one's practice explains the other's surprises."""
    sample = baseline.sample
    targets = [kc.attempts[:_SCREENED_ATTEMPTS] for kc in kcs]
    rows = np.concatenate(targets)
    start = sample.visit_start[rows]
    # For each of these attempts: the practice and knowledge of every KC as its problem began.
    states = np.empty((2, len(kcs), len(rows)), np.float32)
    for number, kc in enumerate(kcs):
        done = np.zeros(len(sample) + 1, np.int32)
        done[kc.attempts + 1] = 1
        last = np.cumsum(done, out=done)[start] - 1
        practised = (last >= 0) & (kc.student[last] == sample.student[rows])
        known = baseline.trace.after[kc.tags] - baseline.trace.before[kc.tags[0]]
        states[0, number] = np.log(kc.opportunity + 2)[last] * practised
        states[1, number] = known[last] * practised

    scores = np.empty((2, len(kcs), len(kcs)))
    by_target = np.split(states, np.cumsum([len(t) for t in targets])[:-1], axis=2)
    for number, (attempts, state) in enumerate(zip(targets, by_target, strict=True)):
        expected = baseline.expected[attempts]
        own = [np.ones(len(attempts)), baseline.ability[attempts], *state[:, number]]
        basis = np.linalg.qr(np.stack(own).T)[0].astype(np.float32)
        new = state - state @ basis @ basis.T
        spread = np.sqrt(new**2 @ (expected * (1 - expected)) + 1e-3)
        scores[:, number] = new @ (sample.correct[attempts] - expected) / spread
    return np.asarray((scores + scores.transpose(0, 2, 1)).max(axis=0) / np.sqrt(2))


def _candidate(sample: Sample, first: KcRows, second: KcRows, transfer: Transfer) -> Candidate:
    wrong = ~sample.correct[transfer.attempts]
    by_difference = np.argsort(transfer.as_one - transfer.as_two, kind="stable")
    fifth = len(wrong) // 5
    bars = []
    for label, rows in (("further", by_difference[-fifth:]), ("less far", by_difference[:fifth])):
        bars += [
            share_bar(f"Students {label} on in the other KC", wrong[rows].sum(), fifth, True),
            Bar(f"Expected of two skills ({label} on)", 1 - transfer.as_two[rows].mean()),
        ]
    smaller = min(first, second, key=lambda kc: len(kc.attempts))
    return Candidate(
        kind="duplicate_kc",
        kc=first.name,
        related_kc=second.name,
        severity=severity(
            high=transfer.weaker_lead.low >= 0.015, medium=transfer.lead.low >= 0.005
        ),
        p_value=transfer.lead.p_above(0),
        evidence=f"Practice on “{first.name}” and “{second.name}” predicts answers better when "
        f"counted as one skill than as two, allowing for ability (log loss lower by "
        f"{transfer.lead.value:.3f} on {len(wrong):,} attempts). Students who are further on in "
        f"one err {bars[0].value:.0%} of the time on the other, where two skills would give "
        f"{bars[1].value:.0%}; those less far on err {bars[2].value:.0%}, against "
        f"{bars[3].value:.0%}.",
        action=f"Merge “{first.name}” and “{second.name}” into one KC.",
        gain="Students would prove the skill once, not twice, which saves up to "
        f"{sample.time_of(smaller.attempts)}.",
        measure="Error rate",
        bars=bars,
    )
