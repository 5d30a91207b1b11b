"""The stopping hazard: of the students who reach a problem, the share who stop after it."""

import numpy as np
from scipy.special import xlogy

from beadtrace.models.histories import Floats, Ints

_LEAST_AT_A_CAP = 0.55  # The rest are stragglers, or students whose problems were miscounted.
_LEAST_AT_A_MINIMUM = 0.25
_LEAST_FINISHING = 0.4  # Of the students who start a worksheet.
_LEAST_AT_A_LENGTH = 0.8  # Of those who reach its end.
_JUMP_NATS = 5.0
_COMPARED = 3  # A problem's hazard is held against that of this many before it.
_SHRINKAGE = 4.0  # Students' worth of weight on a state's hazard over all problems.


def stop_counts(problems: Ints) -> tuple[Floats, Floats]:
    """How many students reached each problem number, and how many stopped there."""
    stopped = np.bincount(problems).astype(float)
    return stopped[::-1].cumsum()[::-1], stopped


def find_cap(
    reached: Floats, stopped: Floats, usual: tuple[int, ...] = (), after: int = 0
) -> int | None:
    """The problem at which the hazard jumps so that most stop, if there is one.

    A cap that is `usual` in other workspaces needs less evidence. Problems up to `after`, a
    minimum with a pile-up of its own, are left out.
    """
    if after > 1:
        reached, stopped = (each * (np.arange(len(each)) > after) for each in (reached, stopped))
    jump = _jumps(reached, stopped)
    expected = np.isin(np.arange(len(reached)), usual)
    enough = np.where(
        expected, (jump >= 1) & (stopped > 0.5), (jump >= _JUMP_NATS) & (stopped > 2.5)
    )
    found = enough & (stopped >= _LEAST_AT_A_CAP * reached)
    return int(np.argmax(jump * found)) if found.any() else None


def start_of_pile_up(reached: Floats, stopped: Floats, cap: int) -> int:
    """Where problems are miscounted, a pile-up spreads over several. The cap is the first."""
    jump = _jumps(reached, stopped)
    while jump[cap - 1] >= _JUMP_NATS and 3 * stopped[cap - 1] >= reached[cap - 1]:
        cap -= 1
    return cap


def find_minimum(reached: Floats, stopped: Floats) -> int | None:
    """The first problem at which many stop, if hardly any did before."""
    hazard = stopped / np.maximum(reached, 1)
    first = int(np.argmax(hazard >= _LEAST_AT_A_MINIMUM))
    sudden = first > 1 and 4 * hazard[first - 1] < hazard[first]
    return first if sudden and _jumps(reached, stopped)[first] >= _JUMP_NATS else None


def is_fixed_length(reached: Floats, stopped: Floats, length: int) -> bool:
    """Whether those who stop short of a pile-up look like quitters. Mastery rises with time."""
    halves = slice(1, length // 2 + 1), slice(length // 2 + 1, length)
    early, late = (stopped[half].sum() / max(reached[half].sum(), 1) for half in halves)
    enough = max(_LEAST_FINISHING * reached[1], _LEAST_AT_A_LENGTH * reached[length])
    return bool(stopped[length] >= enough and late <= 2 * early + 0.01)


def held_out_log_likelihood(problem: Ints, state: Ints, stops: Floats) -> float:
    """How well a student's state and problem number predict stopping, in nats.

    Each decision is predicted from the other students' at that problem and in that state.
    """
    states = int(state.max()) + 1
    cell, size = problem * states + state, (int(problem.max()) + 1) * states
    seen = np.bincount(cell, minlength=size).reshape(-1, states)
    stopped = np.bincount(cell, stops, size).reshape(-1, states)
    total = 0.0
    for own, count in ((1, stopped), (0, seen - stopped)):
        overall = (stopped.sum(axis=0) - own + 0.5) / np.maximum(seen.sum(axis=0), 1)
        hazard = (stopped - own + _SHRINKAGE * overall) / (seen - 1 + _SHRINKAGE)
        total += (count[count > 0] * np.log((hazard if own else 1 - hazard)[count > 0])).sum()
    return float(total)


def _jumps(reached: Floats, stopped: Floats) -> Floats:
    """The evidence, in nats, that each problem's hazard exceeds that of those just before it."""

    def before(counts: Floats) -> Floats:
        window = np.append(0, np.ones(_COMPARED))
        return np.convolve(np.append(0, counts[1:]), window)[: len(counts)]

    def fit(n: Floats, k: Floats) -> Floats:
        share = np.clip(k / np.maximum(n, 1e-9), 1e-12, 1 - 1e-12)
        nats: Floats = xlogy(k, share) + xlogy(n - k, 1 - share)
        return nats

    n, k = before(reached), before(stopped)
    nats = fit(reached, stopped) + fit(n, k) - fit(reached + n, stopped + k)
    return np.where(stopped * n > k * reached, nats, 0)
