"""What DKT's lead over BKT consists of, and where it arises."""

from itertools import combinations
from math import comb

import numpy as np
import polars as pl
from scipy.special import logit

from beadtrace.auditing.detectors.baseline import running_ability
from beadtrace.auditing.detectors.casebook import Casebook
from beadtrace.auditing.detectors.runs import place_in_run, recent_sum, sum_before
from beadtrace.auditing.detectors.sample import Sample, choose_students
from beadtrace.auditing.detectors.statistics import from_other_students
from beadtrace.auditing.fitted import HeldOut
from beadtrace.evaluation.metrics import auc, has_both_outcomes, placements
from beadtrace.models.histories import Bools, Floats, Ints

_MOST_ATTEMPTS = 30_000
_MOST_PLACES = 6
_POSITIONS = 60

ITEMS, POSITION, RECENCY, ABILITY, DEPENDENCE, REMAINING = _MEANINGS = {
    "Item difficulty": "Steps of one KC differ in difficulty, and their order gives that away.",
    "Item difficulty, by position": "The log names no steps, but some opportunities are harder "
    "than BKT's smooth curve allows, as when everyone meets the same problems in one order.",
    "Recency and forgetting": "Recent answers, and time away, say more than BKT allows.",
    "Student ability": "Students who do well keep doing well, whatever their P(known).",
    "Within-problem dependence": "Earlier steps of a problem foretell its later ones.",
    "Remaining": "What none of these accounts for, such as transfer between KCs or a poor fit.",
}


def explain_gap(held_out: HeldOut | None, seed: int, casebook: Casebook) -> None:
    if held_out is None:
        casebook.cannot_assess(["gap"], "There is no gap to explain: none could be measured.")
        return
    test, counted = held_out.test, held_out.scored
    gap = auc(test.correct[counted], held_out.dkt[counted]) - auc(
        test.correct[counted], held_out.bkt[counted]
    )
    sample = Sample(test, choose_students(test, _MOST_ATTEMPTS, seed))
    kept = np.repeat(sample.chosen, np.diff(test.student_starts))
    bkt, dkt = (p[kept].clip(1e-4, 1 - 1e-4).astype(float) for p in (held_out.bkt, held_out.dkt))
    scored = counted[kept]
    if not has_both_outcomes(sample.correct[scored]):
        casebook.cannot_assess(["gap"], "The held-out students have one outcome only.")
        return

    departure = logit(dkt) - logit(bkt)
    departure -= departure.mean()
    features = {
        source: np.stack(columns)[:, scored]
        for source, columns in _features(sample, bkt, departure).items()
    }
    parts = _shapley(features, logit(bkt[scored]), departure[scored], sample.correct[scored])
    parts[REMAINING] = gap - sum(parts.values())
    casebook.record(
        "gap_sources",
        ({"source": name, "auc": part, "meaning": _MEANINGS[name]} for name, part in parts.items()),
    )
    _record_places(sample, scored, bkt, dkt, casebook)


def _features(sample: Sample, bkt: Floats, departure: Floats) -> dict[str, list[Floats]]:
    """For each source that the log can show, what is known of it before an attempt."""
    surprise, kc, ones = sample.correct - bkt, sample.first_kc, np.ones(len(sample))

    def by_group(groups: Ints, signal: Floats) -> Floats:
        """The signal, weighted for each group as DKT weights it for other students."""
        return signal * from_other_students(groups, sample.student, signal * departure, signal**2)

    features: dict[str, list[Floats]] = {}
    # A KC's own level is BKT's business; only differences within it are the items'.
    level = by_group(kc, ones)
    if sample.groupings:
        features[ITEMS] = [by_group(ids, ones) - level for ids, _ in sample.groupings.values()]
    else:
        position = np.zeros(len(sample), np.intp)
        for rows in sample.kcs:
            position[rows.attempts] = rows.opportunity.clip(max=_POSITIONS - 1)
        features[POSITION] = [by_group(kc * _POSITIONS + position, ones) - level]

    recency = np.zeros((4, len(sample)))
    clock = sample.numbers(pl.col("time").dt.epoch("s")) if sample.has("time") else None
    for rows in sample.kcs:
        attempts, again = rows.attempts, rows.opportunity > 0
        recency[0, attempts] = recent_sum(surprise[attempts], rows.opportunity, decay=0.1)
        recency[1, attempts] = recent_sum(surprise[attempts], rows.opportunity, decay=0.6)
        recency[2, attempts] = np.log(np.diff(attempts, prepend=0).clip(1)) * again
        if clock is not None:
            away = np.nan_to_num(np.diff(clock[attempts], prepend=0)).clip(0)
            recency[3, attempts] = np.log1p(away / 600) * again
    features[RECENCY] = [*recency, by_group(kc, recency[0]), by_group(kc, recency[1])]

    ability = running_ability(sample, bkt)
    so_far = sample.place[sample.visit_start]
    wins = sum_before(sample.correct - sample.correct.mean(), sample.place)[sample.visit_start]
    record = wins / (so_far + 5)
    features[ABILITY] = [ability, record, record**2, record**3, record * logit(bkt)]

    if sample.has_problems:
        within, outcome = place_in_run(sample.visit), sample.correct - sample.correct.mean()
        step = sample.groupings["step"].ids if "step" in sample.groupings else kc
        features[DEPENDENCE] = [sum_before(surprise, within) / (within + 1)]
        for lag in (1, 2, 3):
            earlier = np.roll(outcome, lag) * (within >= lag)
            features[DEPENDENCE] += [by_group(kc, earlier), by_group(step, earlier)]
    return features


def _shapley(
    features: dict[str, Floats], logits: Floats, departure: Floats, correct: Bools
) -> dict[str, float]:
    """Each source's gain in AUC, averaged over the orders in which sources can be added.

    BKT's logits are moved towards DKT's as far as a linear fit on the chosen sources allows. The
    target is DKT's prediction, not the outcome, so a source is credited only with what DKT uses.
    """
    # BKT's own logits are always in the fit. Rescaling them changes no AUC, but it lets a source
    # take the weight that BKT gave to the same evidence.
    design = np.concatenate([*features.values(), logits[None]])
    design -= design.mean(axis=1, keepdims=True)
    owner = np.repeat(list(features), [len(columns) for columns in features.values()])
    gram, target = design @ design.T + np.eye(len(design)), design @ departure
    worth = {}
    for size in range(len(features) + 1):
        for sources in combinations(features, size):
            used, weights = np.append(np.isin(owner, sources), True), np.zeros(len(design))
            weights[used] = np.linalg.solve(gram[used][:, used], target[used])
            worth[frozenset(sources)] = auc(correct, logits + weights @ design)
    count = len(features)
    return {
        source: sum(
            (worth[others | {source}] - worth[others]) / (count * comb(count - 1, len(others)))
            for others in worth
            if source not in others
        )
        for source in features
    }


def _record_places(
    sample: Sample, scored: Bools, bkt: Floats, dkt: Floats, casebook: Casebook
) -> None:
    """A pair of a right and a wrong answer that changes order counts half for each."""
    correct = sample.correct[scored]
    gained = placements(correct, dkt[scored]) - placements(correct, bkt[scored])
    gained /= 2 * np.where(correct, correct.sum(), (~correct).sum())
    levels = {"kc": sample.first_kc}
    if grouping := next(iter(sample.groupings), None):
        levels["step"] = sample.groupings[grouping].ids
    for level, ids in levels.items():
        parts, attempts = np.bincount(ids[scored], gained), np.bincount(ids[scored])
        top = np.argsort(-parts, kind="stable")[:_MOST_PLACES]
        top = top[(parts[top] > 0) & (attempts[top] >= 10)]
        names = (
            sample.names_in(grouping, top)
            if grouping and level == "step"
            else [sample.kc_names[kc] for kc in top]
        )
        casebook.record(
            "gap_places",
            (
                {
                    "level": level,
                    "name": name,
                    "attempts": round(attempts[place] * sample.scale),
                    "attempt_share": attempts[place] / len(correct),
                    "auc": parts[place],
                }
                for place, name in zip(top, names, strict=True)
            ),
        )
