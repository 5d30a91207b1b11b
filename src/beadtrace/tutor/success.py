"""Keep a child succeeding: what a miss would cost now, given how the latest answers went.

Each right answer earns credit and each miss spends it, at rates that balance at the goal. The
less credit there is, the dearer a miss, so the planner gives more support or an easier problem.
The credit comes from real answers, which holds the goal even where the estimates are wrong.
"""

import math

from beadtrace.soroban.guidance import DECOMPOSITION, HINT
from beadtrace.tutor.attention import RECENT
from beadtrace.tutor.history import History

MIN_SUCCESS = 0.75
_MARGIN = 0.04  # A child is as often under the goal as over it, so it lies above the minimum.
_ROOM = 0.06
_MEMORY = 100
_MOST_DEBT, _IN_DEBT, _MOST_CREDIT = 7.0, 2.5, 1.5  # In right answers.
_USUAL_PRICE, _PER_CREDIT = 0.6, 0.9
_PER_MISS_RUNNING, _LONGEST_RUN = 0.8, 5


class SuccessBudget:
    """Tracks whether a child gets enough answers right, and so how much a miss must be avoided.

    It starts from their latest answers, and `expect` adds each planned problem's chance of success.
    """

    def __init__(self, history: History, min_success: float, max_support: int) -> None:
        self._goal, self._max_support = min_success + _MARGIN, max_support
        self._latest = history.rows[["correct", "help"]][-_MEMORY:].tolist()

    def expect(self, success: float, support: int) -> None:
        self._latest = [*self._latest[1 - _MEMORY :], (success, support)]

    @property
    def most_support(self) -> int:
        """The highest level of help that may come, unasked, with the next problem.

        After five problems in a row with worked help it is a hint at most, unless the last two were
        missed. That tests whether support can fade. It also means that six problems running with
        worked help were not all planned, even in a history that does not say which help was asked
        for.
        """
        run = self._latest[1 - RECENT :]
        is_due = len(run) == RECENT - 1 and all(level >= DECOMPOSITION for _, level in run)
        return min(self._max_support, HINT) if is_due and not self.is_failing else self._max_support

    @property
    def is_failing(self) -> bool:
        """Whether the last two answers were both wrong, so that the next problem must be easy.

        A problem that is planned but not yet answered counts by its chance of success.
        """
        return len(self._latest) > 1 and self._latest[-1][0] + self._latest[-2][0] < 0.5

    @property
    def in_debt(self) -> bool:
        """Whether the share of recent answers that are right is well short of the goal."""
        return self._credit(self._goal)[0] < -_IN_DEBT

    def price_of_a_miss(self, surest: float) -> float:
        """Give the penalty that the planner puts on a wrong answer to the next problem.

        It rises as the child falls behind the goal, and its unit is the worth of the most useful
        problem.
        surest: the best chance of a right answer that any option has. A goal that no option can
            meet gives way, or the child would get only their easiest problem.
        """
        credit, run = self._credit(min(self._goal, surest - _ROOM))
        urgency = _PER_MISS_RUNNING * min(run, _LONGEST_RUN) - _PER_CREDIT * credit
        return _USUAL_PRICE * math.exp(urgency)

    def _credit(self, goal: float) -> tuple[float, float]:
        """Give how many right answers the child is ahead of the share `goal`, within fixed bounds.

        The second value is the number of misses in a row at the end.
        """
        credit = run = 0.0
        for success, _ in self._latest:
            credit = min(max(credit + success - goal, -_MOST_DEBT), _MOST_CREDIT)
            run = (run + 1) * (1 - success)
        return credit, run
