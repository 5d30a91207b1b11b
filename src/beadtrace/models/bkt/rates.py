"""The five rates of a KC, the limits within which they are fitted, and how ability moves them.

Ability (Khajah, Lindsey & Mozer, 2016) raises guess and lowers slip, in logits. It is normal across
students, and is integrated out over a grid of levels.
"""

from typing import NamedTuple

import numpy as np

from beadtrace.models.histories import Floats
from beadtrace.models.simd import LANES

RATES = ("prior", "learn", "guess", "slip", "forget")
PRIOR, LEARN, GUESS, SLIP, FORGET = range(len(RATES))

TYPICAL = np.array([0.4, 0.15, 0.25, 0.1, 0.02])  # What a KC with little data is drawn towards.
MARGIN = 1e-6  # Fitted rates stay this far inside (0, 1).
MOST_FACTORS = 16  # Chances that may share one logarithm. None is below MARGIN**2.

LEVELS = np.linspace(-2.45, 2.45, LANES)  # In standard deviations.
SHARES = np.exp(-(LEVELS**2) / 2) / np.exp(-(LEVELS**2) / 2).sum()
SHIFTS = np.outer([0, 0, 1, -1, 0], LEVELS)  # (rate, level): logits for each unit of spread.


class Limits(NamedTuple):
    """The bounds on each rate, as (KC, rate). A rate whose bounds are equal is held there."""

    low: Floats
    high: Floats
    guess_plus_slip: Floats  # One a KC; 2 where the other limits are enough.

    @property
    def free(self) -> np.ndarray:
        """A mask, as (KC, rate), of the rates to be fitted: those whose two bounds differ."""
        return np.asarray(self.low < self.high)


def possible(rates: Floats) -> Floats:
    """Copy BKT rates, with guess and slip clipped inside (0, 1) so that no answer is impossible."""
    moved = rates.copy()
    moved[:, GUESS : SLIP + 1] = rates[:, GUESS : SLIP + 1].clip(MARGIN**2, 1 - MARGIN**2)
    return moved


def limits(bounds: Floats, guess_plus_slip: float, fixed: Floats) -> Limits:
    """Combine the user's bounds, fixed rates and cap on guess + slip into the KCs' `Limits`.

    bounds: (low or high, rate). fixed: (KC, rate), NaN where a rate is to be fitted.
    """
    free = np.isnan(fixed)
    low, high = (np.where(free, bound, fixed) for bound in bounds.clip(MARGIN, 1 - MARGIN))
    for rate, other in ((GUESS, SLIP), (SLIP, GUESS)):
        high[:, rate] = np.clip(guess_plus_slip - low[:, other], low[:, rate], high[:, rate])
    both = (low < high)[:, [GUESS, SLIP]].all(axis=1)
    return Limits(low, high, np.where(both, guess_plus_slip, 2.0))


def by_level(rates: Floats, spread: float) -> tuple[Floats, Floats]:
    """Shift BKT's guess and slip for each level of ability on the grid.

    Returns the rates as (slot, rate, level), and each level's prior share of students. With a
    `spread` of 0 there is one level, at which the rates are unchanged.
    """
    if not spread:
        return rates[:, :, None].copy(), np.ones(1)
    raised = rates[:, :, None] * np.exp(spread * SHIFTS)
    return np.ascontiguousarray(raised / (raised + (1 - rates[:, :, None]))), SHARES
