"""Keep a child succeeding: what a miss would cost now, given how the latest answers went.

Each right answer earns credit and each miss spends it, at rates that balance at the goal. The
less credit there is, the dearer a miss, so the planner gives more support or an easier problem.
The credit comes from real answers, which holds the goal even where the estimates are wrong.
"""

import math

from beadtrace.soroban.guidance import DECOMPOSITION, HINT
from beadtrace.tutor.attention import RECENT
from beadtrace.tutor.history import Floats, History

MIN_SUCCESS = 0.75
_MARGIN = 0.04  # A child is as often under the goal as over it, so it lies above the minimum.
_ROOM = 0.06
_MEMORY = 100
_MOST_DEBT, _MOST_CREDIT = 5.0, 1.5  # In right answers.
_USUAL_PRICE, _PER_CREDIT = 0.6, 0.7
_PER_MISS_RUNNING, _LONGEST_RUN = 0.8, 5


class SuccessBudget:
    """Follows the history, and then each planned problem as it is expected to go."""

    def __init__(self, history: History, min_success: float, max_support: int) -> None:
        self._goal, self._max_support = min_success + _MARGIN, max_support
        self._latest = history.rows[["correct", "help"]][-_MEMORY:].tolist()

    def expect(self, success: float, support: int) -> None:
        self._latest = [*self._latest[1 - _MEMORY :], (success, support)]

    @property
    def most_support(self) -> int:
        """Every sixth problem at least is the child's own work.

        That tests whether support can fade. It also means that six problems running with worked
        help were not all planned, even in a history that does not say which help was asked for.
        """
        run = self._latest[1 - RECENT :]
        is_due = len(run) == RECENT - 1 and all(level >= DECOMPOSITION for _, level in run)
        return min(self._max_support, HINT) if is_due else self._max_support

    def price_of_a_miss(self, chances: Floats) -> float:
        """In units of the most useful problem. chances: of each option, by its level of support.

        A goal that no option can meet gives way, or the child would get only their easiest problem.
        """
        surest = float(chances[: self._max_support + 1].max())
        goal, credit, run = min(self._goal, surest - _ROOM), 0.0, 0.0
        for success, _ in self._latest:
            credit = min(max(credit + success - goal, -_MOST_DEBT), _MOST_CREDIT)
            run = (run + 1) * (1 - success)
        strain = _PER_MISS_RUNNING * min(run, _LONGEST_RUN) - _PER_CREDIT * credit
        return _USUAL_PRICE * math.exp(strain)
