"""The AUC gap: how much better DKT predicts held-out students than BKT does."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import stdtrit

from beadtrace.evaluation import splits
from beadtrace.evaluation.intervals import clustered_se
from beadtrace.evaluation.metrics import has_both_outcomes, placements
from beadtrace.models.bkt import BKT
from beadtrace.models.dkt import DKT
from beadtrace.models.histories import Bools, Floats, Histories, Ints
from beadtrace.parallel import run_all

MIN_STUDENTS = 20
MIN_OF_EACH_OUTCOME = 10
FOLDS = 5
_STUDENTS_FOR_ONE_SPLIT = 200  # With fewer, every fold is tested in turn.
_MOST_ATTEMPTS_TESTED = 150_000
_ATTEMPTS_A_KC = 40_000  # More no longer improve BKT.
_MOST_ATTEMPTS_RENAMED = 300_000
# Test students show only their own part of a gap's error. Training adds the rest: among simulated
# logs from one population, gaps vary this many times as much (see benchmarks/trials.py).
_REFITTING = 1.2


class GapStatus(StrEnum):
    """Whether a workspace's AUC gap between DKT and BKT was measured, or else why not."""

    MEASURED = "measured"
    TOO_FEW_STUDENTS = "too_few_students"
    TOO_FEW_ANSWERS = "too_few_answers"
    ONE_OUTCOME = "one_outcome"
    NO_KCS = "no_kcs"
    ERROR = "error"


class CannotJudge(Exception):
    """The error for a workspace whose data cannot show an AUC gap. `status` says why."""

    def __init__(self, status: GapStatus) -> None:
        super().__init__(status)
        self.status = status


@dataclass(frozen=True)
class HeldOut:
    """One fold's training and test students, with BKT's and DKT's predictions for the latter."""

    train: Histories
    test: Histories
    bkt: Floats  # In the order of `test`, like the next two.
    dkt: Floats
    scored: Bools  # Attempts with a KC: the AUCs use only these.
    students: Ints  # The number that each of `test`'s has in the whole workspace.
    dkt_undertrained: bool = False


class Gap(NamedTuple):
    """BKT's AUC, DKT's AUC, and the gap (DKT's minus BKT's) with its 95% interval."""

    bkt_auc: float
    dkt_auc: float
    auc_gap: float
    gap_low: float
    gap_high: float


def held_out_folds(histories: Histories, seed: int, threaded: bool = False) -> tuple[HeldOut, ...]:
    """Split the students into folds, fit BKT and DKT, and return their held-out predictions.

    The result is a tuple with a `HeldOut` for each fold tested. Both models see only correctness
    and KC labels. A large workspace tests one fold, and a small one all five. Data that cannot
    support the comparison raises `CannotJudge`.

    threaded: whether to train the folds side by side, which changes no result.
    """
    students, outcomes = histories.students.names.height, histories.correct[_mapped(histories)]
    if not len(outcomes):
        raise CannotJudge(GapStatus.NO_KCS)
    if not has_both_outcomes(outcomes):
        raise CannotJudge(GapStatus.ONE_OUTCOME)
    if students < MIN_STUDENTS:
        raise CannotJudge(GapStatus.TOO_FEW_STUDENTS)
    histories, original = _independent_of_ids(histories)
    fold = splits.fold_numbers(students, FOLDS, seed)
    # In a large workspace, a random part of the fold fixes the gap to a thousandth.
    drawn = splits.sample_students(histories, _MOST_ATTEMPTS_TESTED * FOLDS, students)
    tasks, counts = [], np.zeros(2, int)
    for number in range(FOLDS if students < _STUDENTS_FOR_ONE_SPLIT else 1):
        tested = (fold == number) & drawn
        train, test = histories.of_students(fold != number), histories.of_students(tested)
        if len(train.tags.ids) and has_both_outcomes(answers := test.correct[_mapped(test)]):
            counts += np.bincount(answers)
            tasks.append(partial(_predicted, train, test, original[tested], seed))
    if counts.min() < MIN_OF_EACH_OUTCOME:
        raise CannotJudge(GapStatus.TOO_FEW_ANSWERS)
    return tuple(run_all(tasks, threaded))


def _predicted(train: Histories, test: Histories, students: Ints, seed: int) -> HeldOut:
    """Fit BKT and DKT to one fold's training students, and predict its test students.

    Returns a `HeldOut` with both models' predictions.
    """
    bkt = BKT(seed=seed, jobs=1).fit(_enough_for_bkt(train)).p_correct(test)
    dkt = DKT(items=False, seed=seed).fit(train)
    return HeldOut(train, test, bkt, dkt.p_correct(test), _mapped(test), students, dkt.undertrained)


def gap_of(folds: tuple[HeldOut, ...]) -> Gap:
    """Return a `Gap`: BKT's and DKT's held-out AUCs, and DKT's lead with its 95% interval.

    Answers are ranked within their fold, since each fold has models of its own.
    """
    bkt, dkt, influence, students = gap_influence(folds)
    tested = np.count_nonzero(np.bincount(students))
    reach = float(stdtrit(max(tested - 1, 1), 0.975)) * clustered_se(influence, students)
    return Gap(bkt, dkt, dkt - bkt, dkt - bkt - reach, dkt - bkt + reach)


def gap_influence(folds: tuple[HeldOut, ...]) -> tuple[float, float, Floats, Ints]:
    """Return BKT's AUC, DKT's AUC, and each scored answer's influence value and student.

    An influence value says how far one answer moves the gap between the two AUCs.
    """
    aucs, leads, students = np.zeros(2), [], []
    for fold, share in zip(folds, fold_shares(folds), strict=True):
        correct = fold.test.correct[fold.scored]
        bkt, dkt = (placements(correct, each[fold.scored]) for each in (fold.bkt, fold.dkt))
        aucs += share * np.array([bkt.mean(), dkt.mean()])
        alike = np.bincount(correct)[correct.astype(np.intp)]
        leads.append((_REFITTING * share / alike, dkt - bkt))
        students.append(fold.students[fold.test.students.ids[fold.scored]])
    influence = np.concatenate([weight * (lead - (aucs[1] - aucs[0])) for weight, lead in leads])
    return float(aucs[0]), float(aucs[1]), influence, np.concatenate(students)


def bkt_beats_chance(folds: tuple[HeldOut, ...]) -> bool:
    """Return whether BKT's AUC is surely above one half. If not, a gap says nothing of KCs."""
    guessed = tuple(replace(fold, bkt=np.zeros_like(fold.bkt), dkt=fold.bkt) for fold in folds)
    return gap_of(guessed).gap_low > 0


def fold_shares(folds: tuple[HeldOut, ...]) -> Floats:
    """Return each fold's share of the scored answers, by which the folds' AUCs are averaged."""
    scored = np.array([fold.scored.sum() for fold in folds])
    return np.asarray(scored / scored.sum())


def without_each_fold(cells: Ints, terms: Floats | None, *shape: int) -> Floats:
    """Sum terms by cell, leaving out each fold of students in turn.

    cells: each term's flat index into an array of (FOLDS, *shape).

    Returns (FOLDS + 1, *shape): the totals without each fold, and last those with all of them.
    """
    by_fold = np.bincount(cells, terms, FOLDS * np.prod(shape)).reshape(FOLDS, *shape)
    total = by_fold.sum(axis=0, keepdims=True)
    return np.concatenate([total - by_fold, total])


def _independent_of_ids(histories: Histories) -> tuple[Histories, Ints]:
    """Rename the students in an order that their answers decide, and not their ids.

    Returns the renamed histories, and each student's old number.

    In a large workspace the split and the order of training matter too little to pay for this.
    """
    students = histories.students.names.height
    if len(histories) > _MOST_ATTEMPTS_RENAMED:
        return histories, np.arange(students)
    place = splits.order_by_answers(histories)
    names = pl.Series(place).cast(pl.String).str.zfill(len(str(students)))
    renamed = names.gather(histories.in_caller_order(histories.students.ids))
    return Histories(histories.coded.with_columns(student=renamed)), place.argsort()


def _enough_for_bkt(train: Histories) -> Histories:
    """Return the training students, or a sample if more would not improve BKT."""
    attempts = max(_ATTEMPTS_A_KC * train.tags.names.height, _MOST_ATTEMPTS_RENAMED)
    if len(train) <= attempts:
        return train
    return train.of_students(splits.sample_students(train, attempts, len(train)))


def _mapped(histories: Histories) -> Bools:
    """Return whether each attempt has a KC."""
    if histories.one_kc_each:
        return np.ones(len(histories), np.bool_)
    return np.diff(histories.kcs.starts) > 0
