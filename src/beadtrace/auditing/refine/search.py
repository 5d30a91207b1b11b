"""The search of one workspace: propose changes, keep those that pass every test, and repeat."""

from collections.abc import Callable, Hashable, Iterator
from functools import cache, partial
from itertools import count
from typing import NamedTuple

import numpy as np
import polars as pl

from beadtrace.auditing.refine.evidence import FOLDS, LEAST_ATTEMPTS, Evidence
from beadtrace.auditing.refine.judge import Kc
from beadtrace.auditing.refine.parts import LEAST_DIFFICULTY, Part, distinct_parts
from beadtrace.auditing.refine.steps import Level
from beadtrace.models.histories import Ints
from beadtrace.models.logistic.solver import log_likelihood

MAX_ROUNDS = 30
_SHOWN = 1.645  # Standard errors by which practice must transfer: one-sided, at 5%.
_LEAST_MOVE = 2.0  # Of BIC. A move adds no parameter, so any crumb would otherwise pay.
_LONGEST_NAME = 80


class Change(NamedTuple):
    operation: str
    old: list[Kc]
    new: list[Kc]  # The last of them holds `steps`.
    steps: Ints  # Those split off, moved, merged or given a further KC.
    basis: str
    bic_change: float
    held_out_gain: float  # In log-likelihood, over all folds.
    difficulty: float | None = None
    transfer_z: float | None = None


Trials = Iterator[tuple[Hashable, Callable[[], Change | None]]]


class Search:
    def __init__(self, evidence: Evidence, kc_price: float) -> None:
        """kc_price: what one KC's two parameters add to BIC."""
        self.evidence, self.kc_price = evidence, kc_price
        self.changes: list[Change] = []
        kc_steps = evidence.steps.kc_steps()
        self.kcs = {name: evidence.kc(name, steps) for name, steps in kc_steps.items()}
        self._parts = cache(partial(distinct_parts, evidence))
        self._rejected: set[Hashable] = set()

    def step_kcs(self) -> pl.Series:
        return self.evidence.steps.tagged({name: kc.steps for name, kc in self.kcs.items()})

    def run(self) -> None:
        """Plainer changes come first: later kinds are tried only when the earlier find nothing."""
        for _ in range(MAX_ROUNDS):
            stages = self._twins, self._splits_and_merges, self._additions, self._moves
            passed = next(filter(None, (self._passing(stage()) for stage in stages)), None)
            if not passed:
                return
            # Changes on different steps barely interact, so one refit serves them all.
            touched = np.zeros(len(self.evidence.steps), bool)
            for change in sorted(passed, key=lambda change: change.bic_change):
                steps = np.concatenate([kc.steps for kc in change.old + change.new])
                if not touched[steps].any():
                    touched[steps] = True
                    self._apply(change)
            self.evidence.refit(self.step_kcs())

    def _passing(self, trials: Trials) -> list[Change]:
        passed, seen = [], set()
        for key, trial in trials:
            if key not in self._rejected and key not in seen:
                seen.add(key)
                if change := trial():
                    passed.append(change)
                else:
                    self._rejected.add(key)
        return passed

    def _apply(self, change: Change) -> None:
        for kc in change.old:
            del self.kcs[kc.name]
        new = []
        for kc in change.new:
            stem = kc.name if len(kc.name) <= _LONGEST_NAME else self._shortened(kc, change)
            names = (f"{stem} {number}" if number > 1 else stem for number in count(1))
            name = next(name for name in names if name not in self.kcs)
            self.kcs[name] = Kc(name, kc.steps, kc.rows)
            new.append(self.kcs[name])
        self.changes.append(change._replace(new=new))

    @staticmethod
    def _shortened(kc: Kc, change: Change) -> str:
        kept = any(kc.name == old.name for old in change.old)
        return kc.name if kept else kc.name[: _LONGEST_NAME - 3] + "..."

    @property
    def _practised(self) -> list[Kc]:
        return [kc for kc in self.kcs.values() if len(kc.rows) >= LEAST_ATTEMPTS]

    def _twins(self) -> Trials:
        """KCs that are always credited together: merging them alters no prediction."""
        first_with: dict[bytes, Kc] = {}
        for kc in self.kcs.values():
            twin = first_with.setdefault(kc.steps.astype(np.int64).tobytes(), kc)
            if twin is not kc:
                merged, basis = self._union(twin, kc), "always credited together"
                change = partial(Change, "merge", [twin, kc], [merged], kc.steps, basis)
                yield (twin, kc), partial(change, -self.kc_price, 0.0)

    def _splits_and_merges(self) -> Trials:
        for kc, partners in self.evidence.partners(self._practised).items():
            yield kc, partial(self._split, kc)
            for other in partners:
                yield frozenset((kc, other)), partial(self._merge, kc, other)

    def _additions(self) -> Trials:
        hosts: dict[tuple[str, str], tuple[Level, list[Kc]]] = {}
        for kc in self._practised:
            for level in self.evidence.levels_within(kc):
                hosts.setdefault(level[:2], (level, []))[1].append(kc)
        for key, (level, kcs) in hosts.items():
            if len(kcs) > 1:
                yield (key, *kcs), partial(self._add, level, kcs)

    def _moves(self) -> Trials:
        for kc, partners in self.evidence.partners(self._practised).items():
            for number, part in enumerate(self._parts(kc)):
                for side, moved in enumerate((part, part.rest())):
                    for other in partners:
                        yield (kc, number, side, other), partial(self._move, kc, moved, other)

    def _split(self, kc: Kc) -> Change | None:
        """Of the splits that pay in BIC, the one that predicts held-out students best."""
        passed = []
        for part in self._parts(kc):
            new = [[kc.rows[~rows], kc.rows[rows]] for rows in (part.rows, *part.rows_by_fold)]
            bic = self.kc_price - 2 * self.evidence.judge.gain([kc], new[0])
            if bic < 0 and (gain := self._held_out_gain([kc], new[1:])) > 0:
                rest, own = self._divide(kc, part)
                passed.append(
                    Change(
                        "split",
                        [kc],
                        [rest, own],
                        own.steps,
                        part.basis,
                        bic,
                        gain,
                        part.difficulty,
                    )
                )
        return max(passed, key=lambda change: change.held_out_gain, default=None)

    def _merge(self, first: Kc, second: Kc) -> Change | None:
        old = sorted((first, second), key=lambda kc: (-len(kc.rows), kc.name))
        merged = self._union(old[0], old[1])
        bic = -2 * self.evidence.judge.gain(old, [merged.rows]) - self.kc_price
        if bic >= 0 or (z := self._transfer(*old)) is None:
            return None
        gain = self._held_out_gain(old, [[merged.rows]] * FOLDS)
        basis = "practice transfers"
        change = Change("merge", old, [merged], merged.steps, basis, bic, gain, transfer_z=z)
        return change if gain > 0 else None

    def _move(self, kc: Kc, part: Part, other: Kc) -> Change | None:
        """A split and a merge at once, for a part that is too small to pay for a KC of its own."""
        rest, moved = self._divide(kc, part)
        old, grown = [kc, other], self._union(other, moved, other.name)
        bic = -2 * self.evidence.judge.gain(old, [rest.rows, grown.rows])
        if bic > -_LEAST_MOVE or (z := self._transfer(other, moved)) is None:
            return None
        by_fold = [
            [kc.rows[~rows], np.union1d(other.rows, kc.rows[rows])] for rows in part.rows_by_fold
        ]
        gain = self._held_out_gain(old, by_fold)
        change = Change(
            "move", old, [rest, grown], moved.steps, part.basis, bic, gain, part.difficulty, z
        )
        return change if gain > 0 else None

    def _add(self, level: Level, hosts: list[Kc]) -> Change | None:
        """Make a level that is harder in several KCs a further KC on its steps in those."""
        judge = self.evidence.judge
        steps = np.intersect1d(level.steps, np.concatenate([kc.steps for kc in hosts]))
        added = self.evidence.kc(level.name, steps)
        bic = self.kc_price - 2 * judge.gain([], [added.rows])
        if bic >= 0:
            return None
        rows = np.unique(np.concatenate([kc.rows for kc in hosts]))
        difficulty = judge.difficulty(rows, np.isin(rows, added.rows)).value
        if difficulty < LEAST_DIFFICULTY:
            return None
        held_out = sum(judge.held_out([], [added.rows], fold) for fold in range(FOLDS))
        gain = held_out - log_likelihood(judge.predicted[added.rows], judge.correct[added.rows])
        change = Change("add", [], [added], steps, level.factor, bic, gain, difficulty)
        return change if gain > 0 else None

    def _transfer(self, first: Kc, second: Kc) -> float | None:
        """The z score for practice transferring, or None where that is not shown.

        Where one of the user's factors says that the steps are alike, the data need only agree.
        """
        lead = self.evidence.transfer(first.rows, second.rows)
        vouched = self.evidence.steps.share_a_level(np.union1d(first.steps, second.steps))
        shown = lead.se > 0 and lead.value > (0 if vouched else _SHOWN) * lead.se
        return lead.value / lead.se if shown else None

    def _held_out_gain(self, old: list[Kc], new_by_fold: list[list[Ints]]) -> float:
        judge, present = self.evidence.judge, [kc.rows for kc in old]
        return sum(
            judge.held_out(old, new, fold) - judge.held_out(old, present, fold)
            for fold, new in enumerate(new_by_fold)
        )

    @staticmethod
    def _divide(kc: Kc, part: Part) -> tuple[Kc, Kc]:
        return (
            Kc(kc.name, kc.steps[~part.steps], kc.rows[~part.rows]),
            Kc(f"{kc.name}*{part.name}", kc.steps[part.steps], kc.rows[part.rows]),
        )

    @staticmethod
    def _union(first: Kc, second: Kc, name: str | None = None) -> Kc:
        return Kc(
            name or f"{first.name}+{second.name}",
            np.union1d(first.steps, second.steps),
            np.union1d(first.rows, second.rows),
        )
