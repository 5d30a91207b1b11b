"""Detecting answers that are logged twice, under two KCs, in a log that names no steps."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beadtrace.arrays import place_in_run
from beadtrace.auditing.edits.history import rough_split_gains
from beadtrace.auditing.edits.limits import LONGEST_PROBLEM, MOST_COLUMNS
from beadtrace.auditing.evidence.answers import Answers
from beadtrace.evaluation.intervals import FEWEST_STUDENTS
from beadtrace.models.histories import Floats, Ints

# Cohen's kappa. Students take a problem's steps in varying order, so a place in the list is not
# always the same step. Different steps of one problem reach about half of this.
_SAME_PLACE = 0.5
_SAME_ROW = 0.99


class Copy(NamedTuple):
    """A KC some of whose answers are another KC's, listed a second time."""

    source: str
    kc: str  # The one that repeats the source's answers.
    rows: Ints  # Its attempts that do.
    period: int | None  # They recur at this period, or else follow the source's in the log.
    phase: int
    pairs: int  # Of answers compared.
    same: int  # Pairs with one outcome.
    by_chance: float  # The share that would have, were the two unrelated.


def find_copies(answers: Answers) -> list[Copy]:
    """Find KCs whose answers duplicate another KC's, in a log with no step names to show it.

    Returns a list of `Copy`. It is empty if there are none, or if the log both names its steps and
    has an order across KCs.
    """
    if answers.histories.ordered_by_kc:
        return list(_by_place(answers))
    return [] if answers.names_steps else list(_by_row(answers))


def _by_place(answers: Answers) -> Iterator[Copy]:
    """Find duplicated answers in a log that is sorted by KC, by comparing KCs' first few answers.

    Later answers drift out of step, since not every problem has every KC.
    """
    names = sorted(answers.kcs, key=lambda kc: (-len(answers.kcs[kc]), kc))[:MOST_COLUMNS]
    marks = np.zeros((2, len(names), LONGEST_PROBLEM, answers.student[-1] + 1), np.float32)
    for number, name in enumerate(names):
        rows = answers.kcs[name]
        place = place_in_run(answers.student[rows])
        rows, place = rows[place < LONGEST_PROBLEM], place[place < LONGEST_PROBLEM]
        marks[answers.correct[rows] * 1, number, place, answers.student[rows]] = 1
    # By each outcome, then the KC, its place, and the other KC.
    cells = np.einsum("akps,bos->abkpo", marks, marks[:, :, 0], optimize=True)
    kappa = _kappa(cells)
    best = kappa.max(axis=1)
    matches = np.triu((best >= _SAME_PLACE) & (best - np.median(kappa, 1) >= _SAME_PLACE / 2), 1)

    # Twins go on agreeing after their first answers.
    runs = np.einsum("akps,bops->abko", marks[:, :, 1:], marks[:, :, 1:], optimize=True)
    twins = matches & (_kappa(runs) >= _SAME_PLACE)
    matches &= ~twins
    for kc, name in enumerate(names):
        rows = answers.kcs[name]
        if twins[:, kc].any():
            source = twins[:, kc].argmax()
            both = runs[:, :, source, kc] + cells[:, :, source, 0, kc]
            yield Copy(names[source], name, rows, 1, 0, *_agreement(both))
        elif len(sources := np.flatnonzero(matches[kc])):
            # The least practised source names the step most exactly, unless it is a copy too.
            source = max(sources, key=lambda each: (not matches[each].any(), each))
            phase = int(kappa[kc, :, source].argmax())
            second = np.einsum("aps,bs->abp", marks[:, kc, phase + 2 :], marks[:, source, 1])
            period = _period(answers, rows, phase, _kappa(second))
            rows = rows[place_in_run(answers.student[rows]) % period == phase % period]
            figures = _agreement(cells[:, :, kc, phase, source])
            yield Copy(names[source], name, rows, period, phase, *figures)


def _period(answers: Answers, rows: Ints, phase: int, second: Floats) -> int:
    """Estimate the period at which duplicated answers recur in a KC, such as every third answer.

    rows: the KC's attempts.
    phase: the place of the first duplicate in a student's answers on the KC, from 0.
    second: how well the other KC's second answer matches each place from `phase` + 2 on.
    """
    if second.max(initial=0) >= _SAME_PLACE:
        return int(second.argmax()) + 2
    periods = np.arange(max(2, phase + 1), LONGEST_PROBLEM + 1)
    parts = place_in_run(answers.student[rows]) % periods[:, None] == phase
    return int(periods[rough_split_gains(answers, rows, parts).argmax()])


def _by_row(answers: Answers) -> Iterator[Copy]:
    """Find KCs whose answers nearly always repeat the outcome of another KC's row just before."""
    kc, correct, names = answers.first_kc, answers.correct, list(answers.kcs)
    later = np.flatnonzero((np.diff(answers.student) == 0) & (np.diff(kc) != 0)) + 1
    later = later[np.maximum(kc[later], kc[later - 1]) < len(names)]
    pairs, pair = np.unique(kc[later - 1] * len(names) + kc[later], return_inverse=True)
    outcomes = 2 * correct[later - 1] + correct[later]
    cells = np.bincount(outcomes * len(pairs) + pair, minlength=4 * len(pairs)).reshape(2, 2, -1)
    for number in np.flatnonzero(_kappa(cells) >= _SAME_ROW):
        source, copied = (names[each] for each in divmod(pairs[number], len(names)))
        yield Copy(source, copied, later[pair == number], None, 0, *_agreement(cells[:, :, number]))


def _kappa(cells: Floats | Ints) -> Floats:
    """Return Cohen's kappa for (2, 2, ...) counts of pairs, or zero where an outcome is rare."""
    pairs = np.maximum(cells.sum(axis=(0, 1)), 1)
    first, second = cells.sum(axis=1), cells.sum(axis=0)
    by_chance = (first / pairs * second).sum(axis=0)
    kappa = (cells[0, 0] + cells[1, 1] - by_chance) / np.maximum(pairs - by_chance, 1)
    return np.asarray(kappa * (np.minimum(first, second).min(axis=0) >= FEWEST_STUDENTS))


def _agreement(cells: Floats | Ints) -> tuple[int, int, float]:
    """Return a 2 by 2 table's pairs, those that agree, and the share that would agree by chance."""
    shares = cells / cells.sum()
    return int(cells.sum()), int(np.trace(cells)), float(shares.sum(axis=0) @ shares.sum(axis=1))
