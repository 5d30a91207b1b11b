"""Explaining why DKT predicts better than BKT: by which causes, and on which KCs and steps."""

from collections.abc import Callable
from functools import cache
from itertools import chain, combinations
from math import comb
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import logit

from beadtrace.arrays import place_in_run, recent_sum, run_start, sum_before
from beadtrace.auditing.evidence.answers import ABILITY_SPREAD, LAST_COUNTED, Answers
from beadtrace.auditing.evidence.fitted import FittedWorkspace
from beadtrace.auditing.evidence.gap import FOLDS, without_each_fold
from beadtrace.auditing.tables import SHORT_LIST, Row
from beadtrace.evaluation.intervals import FEWEST_STUDENTS
from beadtrace.evaluation.metrics import auc, has_both_outcomes, placements
from beadtrace.evaluation.splits import sample_students
from beadtrace.models.histories import Bools, Floats, Histories, Ints
from beadtrace.models.logistic.ability import running_ability

SMALLEST_GAP = 0.01  # Students who follow BKT exactly give gaps up to this.
_MOST_ATTEMPTS = 12_000

Features = dict[str, list[Floats]]
Worth = Callable[[frozenset[str]], float]

ITEMS, POSITION, RECENCY, ABILITY, DEPENDENCE, REMAINING = _MEANINGS = {
    "Item difficulty": "Steps of one KC differ in difficulty, and their order gives that away.",
    "Item difficulty, by position": "The log names no steps, but some opportunities are harder "
    "than BKT's smooth curve allows, as when everyone meets the same problems in one order.",
    "Recency and forgetting": "Recent answers, and time away, say more than BKT allows.",
    "Student ability": "Students who do well keep doing well, whatever their P(known).",
    "Within-problem dependence": "Earlier steps of a problem foretell its later ones.",
    "Remaining": "What none of these accounts for, such as transfer between KCs or a poor fit.",
}


class GapSources(NamedTuple):
    """The AUC gap, divided among its sources and among the KCs and steps where it arises."""

    sources: list[Row]  # Rows of the table `gap_sources`.
    places: list[Row]  # Rows of `gap_places`.
    # The parts that a step's position in its problem explains, and that student ability does.
    # No edit to the KCs would remove either.
    position_gap: float
    ability_gap: float


def explain_gap(workspace: FittedWorkspace) -> GapSources | None:
    """Divide DKT's lead in AUC over BKT among causes, such as item difficulty and ability.

    Returns `GapSources`, with each cause's Shapley value on a sample of held-out students. It also
    lists the KCs and steps that add most to the lead. It is None if the lead is negligible or
    cannot be measured.
    """
    if workspace.gap is None or workspace.gap.auc_gap < SMALLEST_GAP:
        return None
    sample, bkt, dkt = _held_out_sample(workspace)
    scored = sample.first_kc < len(sample.kcs)
    if not has_both_outcomes(sample.correct[scored]):
        return None
    departure = logit(dkt) - logit(bkt)
    departure -= departure.mean()
    features, position = _features(sample, bkt, departure)
    with_position = features | {POSITION: position or features.get(POSITION, [])}
    worth = _worth(with_position, logit(bkt), departure, sample.correct, scored)
    parts = _shapley(list(features), worth)
    gap = workspace.gap.auc_gap
    parts[REMAINING] = gap - sum(parts.values())
    # Where steps have names, what they explain is a matter of the steps and not of their position.
    named = frozenset(features.keys() & {ITEMS})
    by_position = worth(named | {POSITION}) - worth(named) if position else 0.0
    # Ability is counted first, since recent answers would stand in for it.
    by_ability = worth(frozenset({ABILITY})) - worth(frozenset())
    # As shares of the gap among the same students, since both vary together between samples.
    sampled_gap = auc(sample.correct[scored], dkt[scored]) - worth(frozenset())
    shares = np.clip(np.array([by_position, by_ability]) / max(sampled_gap, SMALLEST_GAP), 0, 1)
    rows = [{"source": name, "auc": parts[name], "meaning": _MEANINGS[name]} for name in parts]
    places = _places(sample, scored, bkt, dkt, sum(len(fold.test) for fold in workspace.folds))
    return GapSources(rows, places, *(shares * gap).tolist())


def _held_out_sample(workspace: FittedWorkspace) -> tuple[Answers, Floats, Floats]:
    """Return the answers of a sample of held-out students, and BKT's and DKT's predictions."""
    parts = []
    for fold in workspace.folds:
        test, attempts = fold.test, _MOST_ATTEMPTS // len(workspace.folds)
        chosen = sample_students(test, attempts, len(test))
        predicted = np.array([fold.bkt, fold.dkt])[:, chosen[test.students.ids]]
        bkt, dkt = predicted.clip(1e-4, 1 - 1e-4)
        parts.append(test.of_students(chosen).attempts.with_columns(_bkt=bkt, _dkt=dkt))
    sample = Answers(Histories(pl.concat(parts)))
    return sample, sample.numbers("_bkt"), sample.numbers("_dkt")


def _groupings(sample: Answers) -> dict[str, Ints]:
    """Number each attempt by its step's name, its problem's name and both, where those exist."""
    groupings = {key: sample.name_ids(key)[sample.item] for key in reversed(sample.named_by)}
    return groupings | ({"item": sample.item} if len(groupings) == 2 else {})


def _features(sample: Answers, bkt: Floats, departure: Floats) -> tuple[Features, list[Floats]]:
    """Build the predictors that stand for each possible cause of DKT's lead over BKT.

    bkt: BKT's chance for each attempt.
    departure: DKT's log odds minus BKT's, centred.

    Returns the predictors by cause, such as recency or ability. It also returns a list with the
    predictor for an attempt's position in its problem, or else in its KC's sequence; that list is
    empty if every attempt comes first.
    """
    surprise, kc, ones = sample.correct - bkt, sample.first_kc, np.ones(len(sample))

    def by_group(groups: Ints, signal: Floats) -> Floats:
        """Weight the signal in each group as DKT weights it for other students."""
        return signal * from_other_students(groups, sample.student, signal * departure, signal**2)

    features: Features = {}
    # A KC's own level is BKT's business; only differences within it are the items'.
    level = by_group(kc, ones)
    if groupings := _groupings(sample):
        features[ITEMS] = [by_group(ids, ones) - level for ids in groupings.values()]
        place = place_in_run(sample.visit)
    else:
        place = sample.opportunity
    at_place = kc * LAST_COUNTED + place.clip(max=LAST_COUNTED - 1)
    position: list[Floats] = [by_group(at_place, ones) - level]
    if not groupings:
        features[POSITION] = position

    recency = np.zeros((4, len(sample)))
    clock = sample.numbers("time") if sample.has("time") else None
    for attempts in sample.kcs.values():
        opportunity = place_in_run(sample.student[attempts])
        again = opportunity > 0
        recency[0, attempts] = recent_sum(surprise[attempts], opportunity, decay=0.1)
        recency[1, attempts] = recent_sum(surprise[attempts], opportunity, decay=0.6)
        recency[2, attempts] = np.log(np.diff(attempts, prepend=0).clip(1)) * again
        if clock is not None:
            away = np.nan_to_num(np.diff(clock[attempts], prepend=0)).clip(0)
            recency[3, attempts] = np.log1p(away / 600) * again
    features[RECENCY] = [*recency, by_group(kc, recency[0]), by_group(kc, recency[1])]

    # The present problem's own steps are a source of their own, so ability is taken at its start.
    opening = run_start(sample.visit)
    ability = running_ability(logit(bkt), sample.histories, ABILITY_SPREAD)[1][opening]
    so_far = sample.place[opening]
    wins = sum_before(sample.correct - sample.correct.mean(), sample.place)[opening]
    record = wins / (so_far + 5)
    features[ABILITY] = [ability, record, record**2, record**3, record * logit(bkt)]

    if sample.visit[-1] < 0.9 * len(sample):
        within, outcome = place_in_run(sample.visit), sample.correct - sample.correct.mean()
        step = groupings.get("step", kc)
        features[DEPENDENCE] = [sum_before(surprise, within) / (within + 1)]
        for lag in (1, 2, 3):
            earlier = np.roll(outcome, lag) * (within >= lag)
            features[DEPENDENCE] += [by_group(kc, earlier), by_group(step, earlier)]
    return features, position if place.any() else []


def from_other_students(groups: Ints, students: Ints, values: Floats, weights: Floats) -> Floats:
    """Return, for each row, a shrunken mean of its group that leaves out its own student.

    Students are divided into folds. The mean is sum(values) / (sum(weights) + 1), over the group's
    rows in the other folds.
    """
    count = groups.max() + 1
    cells = students % FOLDS * count + groups
    sums, totals = (without_each_fold(cells, terms, count) for terms in (values, weights))
    return np.asarray((sums / (totals + 1)).take(cells))


def _worth(
    features: Features, logits: Floats, departure: Floats, correct: Bools, scored: Bools
) -> Worth:
    """Return a function that gives BKT's AUC once it is helped by a set of named `features`.

    The function moves BKT's logits towards DKT's, as far as a linear fit on those features allows.
    The target is DKT's prediction, not the outcome, so a feature earns only what DKT uses.
    """
    # BKT's own logits are always in the fit. Rescaling them changes no AUC, but it lets a source
    # take the weight that BKT gave to the same evidence.
    design = np.stack([*chain(*features.values()), logits]).compress(scored, axis=1)
    design -= design.mean(axis=1, keepdims=True)
    owner = np.repeat(list(features), [len(columns) for columns in features.values()])
    gram, target = design @ design.T + np.eye(len(design)), design @ departure[scored]
    logits, correct = logits[scored], correct[scored]

    @cache
    def worth(sources: frozenset[str]) -> float:
        used, weights = np.append(np.isin(owner, list(sources)), True), np.zeros(len(design))
        weights[used] = np.linalg.solve(gram[used][:, used], target[used])
        return auc(correct, logits + weights @ design)

    return worth


def _shapley(sources: list[str], worth: Worth) -> dict[str, float]:
    """Return each source's Shapley value: its gain in AUC, averaged over orders of adding."""
    count = len(sources)
    return {
        source: sum(
            (worth(others | {source}) - worth(others)) / (count * comb(count - 1, size))
            for size in range(count)
            for others in map(frozenset, combinations([s for s in sources if s != source], size))
        )
        for source in sources
    }


def _places(sample: Answers, scored: Bools, bkt: Floats, dkt: Floats, held_out: int) -> list[Row]:
    """List the KCs and steps that add most to DKT's lead in AUC.

    Each is a dict with its `level` ("kc" or "step"), `name`, attempts and part of the lead (`auc`).
    Where a right and a wrong answer change order between the models, each gets half the credit.
    """
    correct = sample.correct[scored]
    gained = placements(correct, dkt[scored]) - placements(correct, bkt[scored])
    gained /= 2 * np.where(correct, correct.sum(), (~correct).sum())
    places: list[Row] = []
    levels = {"kc": (sample.first_kc, list(sample.kcs))}
    if sample.names_steps:
        steps = sample.histories.items.names[column := sample.named_by[-1]].fill_null("")
        levels["step"] = sample.name_ids(column)[sample.item], steps.unique().sort().to_list()
    for level, (ids, names) in levels.items():
        parts, attempts = np.bincount(ids[scored], gained), np.bincount(ids[scored])
        top = np.argsort(-parts, kind="stable")[:SHORT_LIST]
        places += (
            {
                "level": level,
                "name": names[place] or "unnamed",
                "attempts": round(attempts[place] * held_out / len(sample)),
                "attempt_share": attempts[place] / len(correct),
                "auc": parts[place],
            }
            for place in top[(parts[top] > 0) & (attempts[top] >= FEWEST_STUDENTS)]
        )
    return places
