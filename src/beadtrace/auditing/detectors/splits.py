"""KCs that hide two skills: steps of different difficulty, or steps learned apart."""

from typing import NamedTuple

import numpy as np

from beadtrace.auditing.detectors.baseline import Baseline
from beadtrace.auditing.detectors.casebook import (
    Candidate,
    Casebook,
    listed,
    severity,
    share_bar,
)
from beadtrace.auditing.detectors.curves import MOST_POINTS
from beadtrace.auditing.detectors.runs import pairs_within
from beadtrace.auditing.detectors.sample import MIN_STUDENTS, KcRows, Sample
from beadtrace.auditing.detectors.statistics import Effect, from_other_students, log_odds
from beadtrace.auditing.detectors.tables import LOW
from beadtrace.auditing.detectors.transfer import compare_readings
from beadtrace.models.histories import Bools, Floats, Ints

_LEAST_GAP = 0.7  # Logits between the harder and the easier steps.
_LEAST_DIFFERENCE = 0.12  # The same, in error rate.
_SHARE_IF_UNUSUAL = 0.7  # Of those two, where the other KCs' steps are much more alike.
_LEAST_SIDE = 0.08  # Of the KC's attempts.
_LEAST_LEAD = 0.003  # Of two skills over one, in log-likelihood an attempt.
_MOST_LINKED_STEPS = 150

Steps = dict[str, tuple[Ints, Ints]]
"""For each useful grouping: its ids in one KC, and each attempt's index into them."""


class Split(NamedTuple):
    """A KC's attempts in two parts, chosen without their own student's answers."""

    grouping: str
    hard: Bools
    hard_steps: Ints  # Ids in the grouping, the most telling first.
    gap: Effect  # In logits.
    difference: float  # In error rate. Both allow for practice and ability.


def check_merged_kcs(baseline: Baseline, casebook: Casebook) -> None:
    sample = baseline.sample
    if not sample.groupings:
        reason = "The log names no problems or steps, so only peaks in a curve can show a split."
        casebook.cannot_assess(["merged_kc"], reason)
        for kc in sample.testable_kcs:
            casebook.tests["merged_kc"] += 1
            if peaks := _peaks(baseline, kc):
                casebook.add(peaks)
        return
    repeated = [(kc, _repeated_steps(sample, kc)) for kc in sample.testable_kcs]
    if unrepeated := [kc.name for kc, steps in repeated if not steps]:
        reason = f"No two named steps are each met by several students in {listed(unrepeated)}."
        casebook.cannot_assess(["merged_kc"], reason)
    examined = [(kc, steps, _best_split(baseline, kc, steps)) for kc, steps in repeated if steps]
    gaps = np.array([best.gap.value if best else 0 for _, _, best in examined])
    for number, (kc, steps, best) in enumerate(examined):
        casebook.tests["merged_kc"] += len({len(ids) for ids, _ in steps.values()}) + 1
        usual = np.median(np.delete(gaps, number)) if len(gaps) > 1 else _LEAST_GAP / 2
        candidate = best and _unequal_steps(sample, kc, best, usual)
        if candidate := candidate or _separate_skills(baseline, kc, steps, best):
            casebook.add(candidate)


def _repeated_steps(sample: Sample, kc: KcRows) -> Steps:
    found: Steps = {}
    for grouping, coded in sample.groupings.items():
        ids = coded.ids[kc.attempts]
        present = np.bincount(ids) > 0
        if 2 <= present.sum() <= len(ids) / 3:
            found[grouping] = np.flatnonzero(present), (np.cumsum(present) - 1)[ids]
    return found


def _best_split(baseline: Baseline, kc: KcRows, steps: Steps) -> Split | None:
    expected = baseline.expected[kc.attempts]
    splits = [_by_difficulty(kc, expected, grouping, *steps[grouping]) for grouping in steps]
    # Step names make the plainest split, so another grouping has to do clearly better.
    return max(
        filter(None, splits),
        key=lambda split: split.gap.value / split.gap.se * (1.2 if split.grouping == "step" else 1),
        default=None,
    )


def _unequal_steps(sample: Sample, kc: KcRows, split: Split, usual: float) -> Candidate | None:
    """Steps always differ somewhat, so a gap is also judged against the other KCs' `usual` one."""
    gap, difference = split.gap, split.difference
    level = severity(
        high=gap.low >= 1.5 + usual and difference >= 0.3,
        medium=gap.low >= 0.8 and difference >= 0.2,
    )
    scale = _SHARE_IF_UNUSUAL if gap.value >= 2.5 * usual else 1
    if gap.value < scale * _LEAST_GAP or difference < scale * _LEAST_DIFFERENCE:
        return None
    if level == LOW and gap.low < usual:
        return None
    why = f"At equal practice and ability the difference is {100 * difference:.0f} points."
    p_value = gap.p_above(scale * _LEAST_GAP / 2)
    return _candidate(sample, kc, split, p_value=p_value, level=level, why=why)


def _peaks(baseline: Baseline, kc: KcRows) -> Candidate | None:
    """Where problems come in one order, a harder kind of step shows as peaks in the curve."""
    place = kc.opportunity.clip(max=MOST_POINTS)
    if place.max() < 4:
        return None
    places = np.arange(place.max() + 1)
    split = _by_difficulty(kc, baseline.expected[kc.attempts], "opportunity", places, place)
    if not split or split.gap.value < _LEAST_GAP or split.difference < 1.5 * _LEAST_DIFFERENCE:
        return None
    reached = np.flatnonzero(np.bincount(place)[:MOST_POINTS] >= MIN_STUDENTS)
    hard = np.intersect1d(split.hard_steps, reached)
    # One stretch, or most of the curve, may be only its shape.
    if not (np.diff(hard) > 1).any() or 2 * len(hard) > len(reached):
        return None
    named = np.isin(place, hard)
    bars = [
        share_bar(label, (side & ~kc.correct).sum(), side.sum(), flagged=side is named)
        for label, side in (("At the peaks", named), ("At other opportunities", ~named))
    ]
    *most, last = map(str, hard + 1)
    return Candidate(
        kind="merged_kc",
        kc=kc.name,
        severity=severity(high=False, medium=split.gap.low >= 0.8 and split.difference >= 0.2),
        p_value=split.gap.p_above(_LEAST_GAP / 2),
        evidence=f"The error rate is {bars[0].value:.0%} at opportunities {', '.join(most)} and "
        f"{last}, and {bars[1].value:.0%} at the others. At equal practice and ability the "
        f"difference is {100 * split.difference:.0f} points.",
        action="Find the steps served at the peaks of its curve, and give them a separate KC. An "
        "export with problem and step names would name them.",
        gain=_gain(baseline.sample, kc.attempts[named]),
        measure="Error rate",
        bars=bars,
    )


def _gain(sample: Sample, split_off: Ints) -> str:
    return (
        "Success on one part would stop counting as mastery of the other; "
        f"{sample.time_of(split_off)} would be traced on their own."
    )


def _separate_skills(
    baseline: Baseline, kc: KcRows, steps: Steps, best: Split | None
) -> Candidate | None:
    sample, expected = baseline.sample, baseline.expected[kc.attempts]
    earlier, later = pairs_within(kc.student, reach=4)
    apart = sample.visit[kc.attempts[earlier]] != sample.visit[kc.attempts[later]]
    pairs = earlier[apart], later[apart]
    fewest = min(steps, key=lambda grouping: len(steps[grouping][0]))
    for split in filter(None, (best, _by_kinship(kc, expected, pairs, fewest, *steps[fewest]))):
        if _kinship(kc.correct - expected, split.hard, *pairs) < 2.5:
            continue
        lead = compare_readings(baseline, kc.attempts, split.hard).lead
        if lead.value <= -_LEAST_LEAD:
            return _candidate(
                sample,
                kc,
                split,
                p_value=lead.p_below(0),
                level=severity(high=lead.high <= -0.04, medium=lead.high <= -0.01),
                why="Practice on one part does little for the other: counting it apart lowers "
                f"log loss by {-lead.value:.3f}.",
            )
    return None


def _by_difficulty(
    kc: KcRows, expected: Floats, grouping: str, ids: Ints, step: Ints
) -> Split | None:
    surprise, variance = kc.correct - expected, expected * (1 - expected)
    weight = np.bincount(step, variance)
    ease = np.bincount(step, surprise) / (weight + 1)
    order = np.argsort(ease, kind="stable")
    share = np.cumsum(weight[order])[:-1] / weight.sum()
    excess = np.cumsum((weight * (ease - np.average(ease, weights=weight)))[order])[:-1]
    balanced = np.minimum(share, 1 - share) >= _LEAST_SIDE
    cut = np.argmax(balanced * excess**2 / (share * (1 - share))) + 1
    boundary = ease[order[cut - 1 : cut + 1]].mean()
    hard = from_other_students(step, kc.student, surprise, variance) < boundary
    return _measured(kc, expected, grouping, hard, ids[order[:cut]])


def _by_kinship(
    kc: KcRows, expected: Floats, pairs: tuple[Ints, Ints], grouping: str, ids: Ints, step: Ints
) -> Split | None:
    """Part the steps so that surprises go together within each part and not across them."""
    if len(ids) > _MOST_LINKED_STEPS:
        return None
    surprise = _centred(kc.correct - expected, step)
    earlier, later = pairs
    link, product = step[earlier] * len(ids) + step[later], surprise[earlier] * surprise[later]
    product -= product.sum() / max(len(product), 1)

    def sides(chosen: Bools) -> Bools:
        sums, squares = (
            np.bincount(link, chosen * terms, len(ids) ** 2).reshape(len(ids), -1)
            for terms in (product, product**2)
        )
        links = (sums + sums.T) / np.sqrt(squares + squares.T + 1)
        return np.linalg.eigh(links)[1][:, -1] > 0

    overall = sides(np.ones(len(link), bool))
    surprises = np.bincount(step, kc.correct - expected)
    if surprises[overall].sum() > 0:
        overall = ~overall
    hard = np.empty(len(step), bool)
    for half in (0, 1):
        found = sides(kc.student[later] % 2 != half)
        found ^= (found != overall).mean() > 0.5  # An eigenvector's sign is arbitrary.
        hard[kc.student % 2 == half] = found[step[kc.student % 2 == half]]
    return _measured(kc, expected, grouping, hard, ids[overall])


def _centred(values: Floats, groups: Ints) -> Floats:
    return values - (np.bincount(groups, values) / np.bincount(groups))[groups]


def _kinship(surprise: Floats, hard: Bools, earlier: Ints, later: Ints) -> float:
    """A z score for surprises being more alike within the two parts than across them."""
    surprise = _centred(surprise, hard.astype(np.intp))
    alike = hard[earlier] == hard[later]
    terms = surprise[earlier] * surprise[later] * (alike - alike.sum() / max(len(alike), 1))
    return float(terms.sum() / np.sqrt(terms @ terms + 1e-9))


def _measured(
    kc: KcRows, expected: Floats, grouping: str, hard: Bools, hard_steps: Ints
) -> Split | None:
    if not _LEAST_SIDE <= hard.mean() <= 1 - _LEAST_SIDE:
        return None
    trials, rights, predicted = (np.bincount(hard, terms) for terms in (None, kc.correct, expected))
    easy_side, hard_side = log_odds(rights, trials) - log_odds(predicted, trials)
    # Each answer helps to place other students' attempts, which can double the variance.
    se = np.sqrt(2 * (1 / (rights + 0.5) + 1 / (trials - rights + 0.5)).sum())
    difference = -np.diff((rights - predicted) / trials)[0]
    return Split(grouping, hard, hard_steps, Effect(easy_side - hard_side, se), difference)


def _candidate(
    sample: Sample, kc: KcRows, split: Split, *, p_value: float, level: str, why: str
) -> Candidate:
    steps, ids = split.hard_steps, sample.groupings[split.grouping].ids[kc.attempts]
    names, named = sample.names_in(split.grouping, steps), np.isin(ids, steps)
    noun = ("problem" if split.grouping == "problem" else "step") + "s" * (len(steps) > 1)
    parts = {
        f"The {noun} to split off": named,
        **{
            name: ids == step
            for name, step in zip(names[:4], steps, strict=False)
            if steps[1:].size
        },
        "The rest of the KC": ~named,
    }
    bars = [
        share_bar(label, (part & ~kc.correct).sum(), part.sum(), flagged=bool(named[part].any()))
        for label, part in parts.items()
    ]
    which = f"{noun} {listed(names)}" if len(steps) <= 2 else f"the {len(steps):,} harder {noun}"
    return Candidate(
        kind="merged_kc",
        kc=kc.name,
        severity=level,
        p_value=p_value,
        evidence=f"The error rate is {bars[0].value:.0%} on {named.mean():.0%} of the KC's "
        f"attempts and {bars[-1].value:.0%} on the rest. {why} The {noun} to split off: "
        f"{listed(names, most=8)}.",
        action=f"Give {which} a separate KC, unless a flaw in the wording explains the errors. "
        "To test splits and get the mapping, run beadtrace refine.",
        gain=_gain(sample, kc.attempts[named]),
        measure="Error rate",
        bars=bars,
    )
