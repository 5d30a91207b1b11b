"""The parts of a KC that may differ from the rest."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from beadtrace.auditing.detectors.statistics import Effect
from beadtrace.auditing.edits.discovery import Discovery, Surprises, by_difficulty, by_kinship
from beadtrace.auditing.edits.evidence import FOLDS, LEAST_ATTEMPTS, Evidence
from beadtrace.auditing.edits.judge import Kc
from beadtrace.auditing.edits.steps import STEP_NAME, STEP_WORD
from beadtrace.models.histories import Bools, Ints

LEAST_DIFFICULTY = 0.7  # In logits: an error rate of 33% against 20%.
SURE_DIFFICULTY = 1.2  # From here on a part counts even where practice transfers to it.
LEAST_SEPARATION = 0.003  # Of two skills over one, in log-likelihood an attempt.
_LEAST_GAIN = 2.0  # In log-likelihood; chance alone gives 1.
_FALSE_ALARM_ODDS = 1000
_MOST_TESTED = 6

_DISCOVERIES: dict[tuple[str, str], Discovery] = {
    ("harder", "difficulty in the data"): by_difficulty,
    ("apart", "learning in the data"): by_kinship,
}


class Part(NamedTuple):
    name: str
    basis: str
    steps: Bools  # Over the KC's steps.
    rows: Bools  # Over the KC's rows.
    rows_by_fold: list[Bools]  # The same, as found without each fold's students.
    difficulty: float  # Above the rest's, in logits.
    distinct: bool  # Whether it differs from the rest by enough to be a KC of its own.

    def rest(self) -> "Part":
        by_fold = [~rows for rows in self.rows_by_fold]
        return self._replace(
            steps=~self.steps, rows=~self.rows, rows_by_fold=by_fold, difficulty=-self.difficulty
        )


def promising_parts(evidence: Evidence, kc: Kc) -> list[Part]:
    """A part found in the data is measured only on students who had no say in finding it."""
    place, folds = np.searchsorted(kc.steps, evidence.step[kc.rows]), evidence.folds[kc.rows]
    # The best of many names looks good by luck, and the folds cannot tell, having chosen it too.
    luck = np.log(_FALSE_ALARM_ODDS * len(kc.steps))
    promising = {}
    for name, basis, find in _candidates(evidence, kc):
        steps = find(None)
        rows = steps[place]
        division = (rows ^ rows[0]).tobytes()
        if division not in promising and LEAST_ATTEMPTS <= rows.sum() <= len(rows) - LEAST_ATTEMPTS:
            gain = evidence.judge.gain([kc], [kc.rows[rows], kc.rows[~rows]])
            if gain >= (luck if basis in (STEP_NAME, STEP_WORD) else _LEAST_GAIN):
                promising[division] = gain, name, basis, find, steps

    parts = []
    ranked = sorted(promising.values(), key=lambda candidate: -candidate[0])
    for _, name, basis, find, steps in ranked[:_MOST_TESTED]:
        rows = steps[place]
        by_fold = [find(fold)[place] for fold in range(FOLDS)]
        by_fold = [found ^ ((found != rows).mean() > 0.5) for found in by_fold]
        unbiased = np.choose(folds, by_fold)
        if unbiased.any() and not unbiased.all():
            difficulty = evidence.judge.difficulty(kc.rows, unbiased)
            distinct = _matters(evidence, kc.rows[unbiased], kc.rows[~unbiased], difficulty)
            parts.append(Part(name, basis, steps, rows, by_fold, difficulty.value, distinct))
    return parts


def _matters(evidence: Evidence, part: Ints, rest: Ints, difficulty: Effect) -> bool:
    """Steps of one skill differ somewhat in difficulty, and a large log shows every difference."""
    if abs(difficulty.value) >= SURE_DIFFICULTY:
        return True
    transfer = evidence.transfer(part, rest)
    learned_apart = transfer.high < 0 and transfer.value <= -LEAST_SEPARATION
    may_be_large = max(difficulty.high, -difficulty.low) >= LEAST_DIFFICULTY
    return learned_apart or (may_be_large and transfer.low <= 0)


def _candidates(
    evidence: Evidence, kc: Kc
) -> Iterator[tuple[str, str, Callable[[int | None], Bools]]]:
    """A name, a basis, and a function that marks the KC's steps without reading the given fold."""

    def by_level(steps: Ints, fold: int | None) -> Bools:
        return np.isin(kc.steps, steps)

    def by_data(discover: Discovery, group: Ints, fold: int | None) -> Bools:
        rows = kc.rows if fold is None else kc.rows[evidence.folds[kc.rows] != fold]
        seen = Surprises(
            group[np.searchsorted(kc.steps, evidence.step[rows])],
            evidence.student[rows],
            evidence.judge.surprise[rows],
            evidence.judge.variance[rows],
        )
        return discover(seen, int(group.max()) + 1)[group]

    # Of two levels that make the same division, the first names it, so it should say something new.
    for level in sorted(evidence.levels_within(kc), key=lambda level: _repeats(level.name, kc)):
        yield level.name, level.factor, partial(by_level, level.steps)
    groups = [np.unique(ids[kc.steps], return_inverse=True)[1] for ids in evidence.steps.groupings]
    for number, group in enumerate(groups):
        # The last grouping has a group for each step, so no other need have.
        if group.max() > 0 and (number == len(groups) - 1 or group.max() < len(group) - 1):
            for (name, basis), discover in _DISCOVERIES.items():
                yield name, basis, partial(by_data, discover, group)


def _repeats(name: str, kc: Kc) -> bool:
    return len(name) > 3 and name.casefold() in kc.name.casefold()
