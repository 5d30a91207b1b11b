"""The AUC gap: how much better DKT predicts held-out students than BKT does."""

from typing import NamedTuple

import numpy as np

from beadtrace.auditing.fitted import HeldOut
from beadtrace.evaluation.intervals import auc_gap
from beadtrace.evaluation.splits import split
from beadtrace.models.bkt import BKT
from beadtrace.models.dkt import DKT
from beadtrace.models.histories import Bools, Histories

MIN_STUDENTS = 20
_MIN_OF_EACH_OUTCOME = 10
_TEST_SHARE = 0.2


class CannotJudge(Exception):
    """The data cannot support a gap. The message says why, as a sentence."""


class Gap(NamedTuple):
    bkt_auc: float
    dkt_auc: float
    auc_gap: float
    gap_low: float
    gap_high: float
    standard_error: float


def hold_out(histories: Histories, seed: int) -> HeldOut:
    """Train both models on the same students, from correctness and KC labels alone."""
    students, outcomes = histories.students.names.height, histories.correct[_mapped(histories)]
    if not len(outcomes):
        raise CannotJudge("No step has a KC, so there is no gap to measure.")
    if outcomes.all() or not outcomes.any():
        only = "right" if outcomes[0] else "wrong"
        raise CannotJudge(f"One outcome only (every answer is {only}), so AUC is undefined.")
    if students < MIN_STUDENTS:
        raise CannotJudge(
            f"Too small to judge the gap: it needs {MIN_STUDENTS} students and has {students}."
        )
    train, test = split(histories, _TEST_SHARE, seed)
    scored = _mapped(test)
    wrong, right = np.bincount(test.correct[scored], minlength=2)
    if min(wrong, right) < _MIN_OF_EACH_OUTCOME or not len(train.kcs.ids):
        raise CannotJudge(
            f"Too small to judge the gap: held-out students gave {right:,} right and {wrong:,} "
            f"wrong answers, and it needs {_MIN_OF_EACH_OUTCOME} of each."
        )
    bkt = BKT(seed=seed, jobs=1).fit(train)
    dkt = DKT(items=False, seed=seed).fit(train)
    return HeldOut(train, test, bkt.p_correct(test), dkt.p_correct(test), scored, dkt.undertrained)


def measure_gap(held_out: HeldOut, seed: int) -> Gap:
    test, scored = held_out.test, held_out.scored
    dkt_auc, bkt_auc, *difference = auc_gap(
        test.correct[scored],
        held_out.dkt[scored],
        held_out.bkt[scored],
        test.students.ids[scored],
        seed,
    )
    return Gap(bkt_auc, dkt_auc, *difference)


def _mapped(histories: Histories) -> Bools:
    return np.diff(histories.kcs.starts) > 0
