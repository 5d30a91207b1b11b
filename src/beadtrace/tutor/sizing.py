"""Turn the planner's choice of skills into a fresh problem, as long as suits the child."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beadtrace.soroban import abacus, aiming, generator
from beadtrace.soroban.calculations import Calculation, Sum
from beadtrace.soroban.skills import DIRECT, SUMS, mask_of, skills_in
from beadtrace.tutor.factors import N_SKILLS, ability_for, factors_of
from beadtrace.tutor.history import RECENT_RESULTS, Bools, History
from beadtrace.tutor.joint import Belief
from beadtrace.tutor.sessions import SESSION_LENGTH, Session

# From the shortest sum: the fewest and most terms, the digits, and the typical load.
_SHAPES = (
    ((2, 2), 2, 10),
    ((3, 4), 2, 16),
    ((5, 6), 2, 26),
    ((7, 8), 2, 36),
    ((9, 10), 2, 46),
    ((9, 10), 3, 68),
)
# The same for a product or quotient, as `generate` counts its digits.
_PRODUCT_SHAPES = tuple(((2, 2), n, load) for n, load in enumerate((5, 10, 16, 26, 38, 52), 1))
_USUAL = 1
_LONG_CHANCE = 0.8  # A longer sum than usual must have this chance of a right answer.
_STRETCH = 1.6  # It is at most this many times the heaviest that was lately right without help.
_DRAWS, _REMEMBERED = 4, 100


class Size(NamedTuple):
    """The length chosen for a problem on a skill that is still being learned.

    shape: a position in `_SHAPES`. ability: which ability it draws on, on the beads or in the head.
    keeps_track: the chance that the child keeps track of a problem of that length.
    """

    shape: int
    ability: int
    keeps_track: float


class Sizer:
    """Builds problems on the skills that the planner chose, at a length that suits the child.

    They differ from the `earlier` problems: the session's, or the child's latest.
    """

    def __init__(
        self,
        history: History,
        session: Session,
        belief: Belief,
        allowed: int,
        mastered: Bools,
        rng: np.random.Generator,
    ) -> None:
        self._belief, self._rng = belief, rng
        self._mastered = sum(1 << index for index in np.flatnonzero(mastered[:N_SKILLS]).tolist())
        self._rows, self._direct = history.rows, allowed & DIRECT
        latest = max(session.answered, history.recent, key=len)
        self.earlier = [result.terms for result in latest]

    @property
    def answers(self) -> list[int]:
        return [terms.answer for terms in self.earlier[-RECENT_RESULTS:]]

    def size_for(self, mental: bool, least_chance: float) -> Size:
        """Choose a problem's length, as a `Size`: the usual three or four terms, or else two.

        It is two if the child's chance of keeping track of more is under `least_chance`.
        """
        # A caller that never says what was done in the head records it all as on the beads.
        ability = ability_for(mental and (self._rows["ability"] == ability_for(True)).any())
        shape = _USUAL * (self._belief.keeps_track(ability, _SHAPES[_USUAL][2]) >= least_chance)
        return Size(shape, ability, self._belief.keeps_track(ability, _SHAPES[shape][2]))

    def first_steps(self, allowed: int, skill: str) -> Calculation:
        """Build a sum of one-digit terms on `skill` that was not set lately, or an empty one."""
        return aiming.first_steps(allowed, skill, self._rng, self.answers, self.earlier)

    def terms(self, mask: int, size: Size, may_lengthen: bool) -> Calculation:
        """Build a problem that uses every skill in the bit `mask`, and was not set lately.

        Returns a `Calculation` of about this `size`, or an empty sum if none is found. With
        `may_lengthen`, it can be longer if every skill in `mask` is mastered.
        """
        if may_lengthen and not mask & ~self._mastered and (terms := self._long(mask, size)):
            return terms
        shapes = dict.fromkeys((size.shape, *range(_USUAL + 2)))
        return next(filter(None, (self._fresh(mask, mask, shape) for shape in shapes)), Sum())

    def _long(self, mask: int, size: Size) -> Calculation:
        """Build the longest problem on the skills in `mask` that the child should get right.

        It may use any other mastered skill too. It is an empty sum if no longer one than usual will
        do.
        """
        rows = self._rows[-RECENT_RESULTS:]
        managed = (rows["correct"] > rows["help"]) & (rows["ability"] == size.ability)
        most_load = _STRETCH * rows["load"].max(initial=0, where=managed)
        for shape in range(len(_SHAPES) - 1, _USUAL, -1):
            load = _shapes_for(mask)[shape][2]
            keeps_track = self._belief.keeps_track(size.ability, load)
            if load <= most_load and keeps_track >= _LONG_CHANCE:
                terms = self._fresh(self._mastered, mask, shape)
                all_work = self._belief.mean[factors_of(abacus.problem_mask(terms))].prod()
                if terms and keeps_track * all_work >= _LONG_CHANCE:
                    return terms
        return Sum()

    def _fresh(self, allowed: int, needed: int, shape: int) -> Calculation:
        """Build a problem that was not set lately, even with its numbers in another order.

        It uses every skill in the bit mask `needed`, though a product or quotient may vary its
        direct moves. `shape` is a position in the table of lengths. It is an empty sum if none is
        found.
        """
        (lengths, digits, _), remembered = _shapes_for(needed)[shape], _REMEMBERED
        # Few products share an exact set of skills, and facts are there to repeat.
        if needed > SUMS:
            allowed, needed, remembered = allowed | self._direct, needed & ~DIRECT, SESSION_LENGTH
        every, answers = [mask_of([skill]) for skill in skills_in(needed)], self.answers
        spec = generator.Spec(allowed, every, lengths, digits)
        seen = {(terms.sign, *sorted(terms)) for terms in self.earlier[-remembered:]}
        for _ in range(_DRAWS):
            terms = generator.build_varied(spec, self._rng, answers)
            if (terms.sign, *sorted(terms)) not in seen:
                return terms
        return Sum()


def _shapes_for(mask: int) -> Sequence[tuple[tuple[int, int], int, int]]:
    return _PRODUCT_SHAPES if mask > SUMS else _SHAPES
