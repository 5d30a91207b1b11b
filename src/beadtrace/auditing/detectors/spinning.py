"""Who wheel-spins (Beck & Gong, 2013): no three right answers in a row within ten opportunities."""

from typing import NamedTuple

import numpy as np

from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.sample import KcRows
from beadtrace.evaluation.intervals import wilson
from beadtrace.models.histories import Bools

PATIENCE = 10
_STUCK = 0.06  # The chance an opportunity of getting out afterwards.


class Spinning(NamedTuple):
    who: Bools  # One entry for each student who met the KC.
    masters: int  # Students with the streak in time.
    further: int  # The opportunities that those who spin go on for.
    escapes: int  # How many of them get there.

    @property
    def spinners(self) -> int:
        return int(self.who.sum())

    @property
    def stuck(self) -> bool:
        """Slow learners get out at the usual rate later on; students who lack something do not."""
        surely = wilson(self.escapes, self.further)[1] <= 1.5 * _STUCK
        return bool(surely and self.escapes <= _STUCK * self.further)


def streak_needed(context: Context) -> int:
    """Three, unless the tutor lets students go after fewer."""
    return min(context.workspace.rule.in_a_row or 3, 3)


def spinning_on(context: Context, kc: KcRows) -> Spinning:
    length = streak_needed(context)
    earlier = [np.roll(kc.correct, back) for back in range(length)]
    streak = np.logical_and.reduce(earlier) & (kc.opportunity >= length - 1)
    needed = np.minimum.reduceat(np.where(streak, kc.opportunity + 1, np.inf), kc.starts)
    who = (needed > PATIENCE) & (kc.lengths >= PATIENCE)
    further = (np.minimum(needed, kc.lengths) - PATIENCE)[who].sum()
    return Spinning(
        who, int((needed <= PATIENCE).sum()), int(further), int(np.isfinite(needed[who]).sum())
    )
