"""The search of one workspace: propose changes, keep those that pass every test, and repeat."""

import re
from collections.abc import Callable, Hashable, Iterator
from functools import cache, partial
from itertools import count
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtri

from beadtrace.auditing.edits.evidence import LEAST_ATTEMPTS, Evidence
from beadtrace.auditing.edits.judge import Kc
from beadtrace.auditing.edits.parts import LEAST_DIFFICULTY, Part, promising_parts
from beadtrace.auditing.edits.steps import Level
from beadtrace.models.histories import Ints

MAX_ROUNDS = 30
_TRANSFERS = "practice transfers"
_LEAST_MOVE = 2.0  # Of BIC. A move adds no parameter, so any crumb would otherwise pay.
_FLATTERY = 6.0  # Of BIC, which a part owes to being picked from many.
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
        # Standard errors that show transfer. The more KCs, the more pairs look good by luck.
        self._shown = -ndtri(min(0.05, 0.25 / len(self.kcs)))
        self._parts = cache(partial(promising_parts, evidence))
        self._topics = cache(lambda kc: evidence.steps.topics(kc.steps))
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
                for side, leaving in enumerate((part, part.rest())):
                    topics = self.evidence.steps.topics(kc.steps[leaving.steps])
                    for other in partners:
                        if topics & self._topics(other):
                            trial = partial(self._move, kc, leaving, other)
                            yield (kc, number, side, other), trial

    def _split(self, kc: Kc) -> Change | None:
        """Of the splits that pay in BIC, the one that predicts held-out students best."""
        judge, passed = self.evidence.judge, []
        for part in (part for part in self._parts(kc) if part.distinct):
            new = self._divide(kc, part)
            bic = self.kc_price - 2 * judge.gain([kc], [each.rows for each in new])
            margin = 0 if part.basis in self.evidence.steps.factors else _FLATTERY
            if bic < -margin and self._are_estimable(new):
                by_fold = [[kc.rows[~rows], kc.rows[rows]] for rows in part.rows_by_fold]
                evidence = bic, judge.held_out_gain([kc], by_fold), part.difficulty
                passed.append(Change("split", [kc], new, new[1].steps, part.basis, *evidence))
        best = max(passed, key=lambda change: change.held_out_gain, default=None)
        return best if best and best.held_out_gain > 0 else None

    def _merge(self, first: Kc, second: Kc) -> Change | None:
        old = sorted((first, second), key=lambda kc: (-len(kc.rows), kc.name))
        merged = self._union(old[0], old[1])
        bic = -2 * self.evidence.judge.gain(old, [merged.rows]) - self.kc_price
        if bic >= 0 or (gain := self.evidence.judge.held_out_gain(old, [[merged.rows]])) <= 0:
            return None
        if (z := self._transfer(*old)) is None:
            return None
        return Change("merge", old, [merged], merged.steps, _TRANSFERS, bic, gain, transfer_z=z)

    def _move(self, kc: Kc, part: Part, other: Kc) -> Change | None:
        """A split and a merge at once, for a part that is too small to pay for a KC of its own."""
        rest, moved = self._divide(kc, part)
        old, grown = [kc, other], self._union(other, moved, other.name)
        bic = -2 * self.evidence.judge.gain(old, [rest.rows, grown.rows])
        margin = _LEAST_MOVE if part.basis in self.evidence.steps.factors else _FLATTERY
        if bic > -margin or not self._are_estimable([rest, grown]):
            return None
        if (z := self._transfer(other, moved)) is None:
            return None
        by_fold = [
            [kc.rows[~rows], np.union1d(other.rows, kc.rows[rows])] for rows in part.rows_by_fold
        ]
        gain = self.evidence.judge.held_out_gain(old, by_fold)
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
        if bic >= 0 or not self._are_estimable([added]):
            return None
        rows = np.unique(np.concatenate([kc.rows for kc in hosts]))
        difficulty = judge.difficulty(rows, np.isin(rows, added.rows)).value
        if difficulty < LEAST_DIFFICULTY:
            return None
        gain = judge.held_out_gain([], [[added.rows]])
        change = Change("add", [], [added], steps, level.factor, bic, gain, difficulty)
        return change if gain > 0 else None

    def _are_estimable(self, kcs: list[Kc]) -> bool:
        return all(self.evidence.judge.is_estimable(kc.rows) for kc in kcs)

    def _transfer(self, first: Kc, second: Kc) -> float | None:
        """The z score for practice transferring, or None where that is not shown.

        Where a factor or the KCs' names say that the steps are alike, the data need only agree.
        """
        if any(self.evidence.judge.is_constant(kc.rows) for kc in (first, second)):
            return None
        lead = self.evidence.transfer(first.rows, second.rows)
        vouched = self._topics(first) & self._topics(second)
        shown = lead.se > 0 and lead.value > (0 if vouched else self._shown) * lead.se
        return lead.value / lead.se if shown else None

    @staticmethod
    def _divide(kc: Kc, part: Part) -> list[Kc]:
        return [
            Kc(kc.name, kc.steps[~part.steps], kc.rows[~part.rows]),
            Kc(f"{kc.name}*{part.name}", kc.steps[part.steps], kc.rows[part.rows]),
        ]

    @staticmethod
    def _union(first: Kc, second: Kc, name: str | None = None) -> Kc:
        return Kc(
            name or _joined(first.name, second.name),
            np.union1d(first.steps, second.steps),
            np.union1d(first.rows, second.rows),
        )


def _joined(first: str, second: str) -> str:
    """Words that open both names are written once: circle-area+radius."""
    alike = re.fullmatch(r"(.*[\W_]).*\n\1(.+)", f"{first}\n{second}")
    return f"{first}+{alike[2] if alike else second}"
