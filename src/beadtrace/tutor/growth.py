"""The planner's hidden Markov model of one factor: a level that grows at some pace.

A skill's level is its chance of working. An ability's level is the chance of keeping track of a
sum of `REFERENCE_LOAD`. A state is (pace, level). Levels are evenly spaced in arcsin(sqrt(p)),
where one answer tells about as much everywhere.
"""

import numpy as np

from beadtrace.tutor.history import MAX_LOAD, Floats
from beadtrace.tutor.support import WORKED_SHARE

N_LEVELS = 24
_STEP = np.pi / 2 / N_LEVELS
LEVELS = np.sin((np.arange(N_LEVELS) + 0.5) * _STEP) ** 2
EDGES = np.sin(np.arange(N_LEVELS + 1) * _STEP) ** 2

# Past the first few digits, each unit of load carries the same risk of losing track. So at any
# load, an ability's chance is a power of its level: (MAX_LOAD + 1, N_LEVELS).
REFERENCE_LOAD, _FREE_LOAD = 25, 6
_EXPONENTS = np.maximum(np.arange(MAX_LOAD + 1) - _FREE_LOAD, 0.5) / (REFERENCE_LOAD - _FREE_LOAD)
LEVELS_AT_LOAD = LEVELS ** _EXPONENTS[:, None]

# A skill stands still, grows along an S-curve that is half way after so many problems, or
# is learned all at once.
_HALF_WAY = (125, 80, 50, 30, 17, 10)
PACES = ("still", *(f"half way at {problems}" for problems in _HALF_WAY), "sudden")
N_PACES = len(PACES)
N_STATES = N_PACES * N_LEVELS
_SURPRISE, _INSIGHT = 0.002, 0.04


def beta_levels(mean: float, spread: float) -> Floats:
    """Give a Beta distribution over the levels, with about this mean and standard deviation."""
    size = max(mean * (1 - mean) / spread**2 - 1, 0.5)
    log_density = (mean * size - 0.5) * np.log(LEVELS)
    log_density += ((1 - mean) * size - 0.5) * np.log(1 - LEVELS)
    density: Floats = np.exp(log_density - log_density.max())
    density /= density.sum()
    return density


UNLEARNED, ANYWHERE = beta_levels(0.04, 0.06), beta_levels(0.5, 0.3)
FLUENT, AUTOMATIC = beta_levels(0.94, 0.045), beta_levels(0.997, 0.005)
# Skills that mostly work, for children whose typical rate of error is 1 in 10, 20, 40 or 80.
_ERRORS, _GAPS = 0.1 / 2 ** np.arange(4), 0.02 * ANYWHERE + 0.01 * UNLEARNED
PRACTISED = np.array([0.97 * beta_levels(1 - error, 0.7 * error) + _GAPS for error in _ERRORS])
# A complement nearly always carries over from sums into products. Nobody has measured this.
TRANSFER = 0.94 * AUTOMATIC + 0.02 * ANYWHERE + 0.04 * UNLEARNED
# The mean and spread of real pupils' ability in the head: python -m benchmarks.tutor_pupils --fit
PUPILS_ABILITY = 0.58, 0.22
# By base cost: where a skill that has been learned stands, and how many paces slower it grows.
_WORKING = ((0.92, 0.05), (0.85, 0.07), (0.73, 0.11), (0.85, 0.11))
_SLOWER = (-0.6, 0.0, 0.6, 0.0)


def kinds(cost: int) -> dict[str, Floats]:
    """Give the prior over a skill's starting level for each kind of learner, such as "beginner".

    cost: how hard the skill is, from 0 to 3. A child's answers on some skills say which kind they
    are, and so what to expect of the rest.
    """
    working = beta_levels(*_WORKING[cost])
    return {
        "fluent": 0.90 * FLUENT + 0.04 * ANYWHERE + 0.06 * UNLEARNED,
        "gap": 0.90 * working + 0.04 * ANYWHERE + 0.06 * UNLEARNED,
        "gaps": 0.64 * working + 0.04 * ANYWHERE + 0.32 * UNLEARNED,
        "uneven": 0.97 * beta_levels(0.63, 0.2) + 0.03 * UNLEARNED,
        "mixed": 0.95 * ANYWHERE + 0.05 * UNLEARNED,
        "beginner": 0.2 * working + 0.1 * ANYWHERE + 0.7 * UNLEARNED,
        "shaky": 0.25 * working + 0.45 * FLUENT + 0.28 * beta_levels(0.42, 0.19) + 0.02 * UNLEARNED,
        "expert": 0.99 * AUTOMATIC + 0.007 * ANYWHERE + 0.003 * UNLEARNED,
    }


def abilities(mental: bool) -> dict[str, Floats]:
    """Give each kind of learner's prior over their ability to keep track of a long problem.

    The result maps each kind's name to a distribution over the levels. What limits an expert is the
    length of the sum. What limits any other child is the moves, since the beads hold the running
    total for them, unless they work in their head.
    """
    pupils = beta_levels(*PUPILS_ABILITY)
    others = pupils if mental else 0.95 * AUTOMATIC + 0.05 * pupils
    return dict.fromkeys(KINDS, others) | {"expert": pupils}


def pace_families(cost: int) -> Floats:
    """Give the chance that a skill is learned at each pace (columns), by the child's usual pace.

    There is a row for each usual pace. A harder skill, with a higher `cost`, is mostly slower.
    """
    steady = np.arange(len(_HALF_WAY))
    families = np.eye(N_PACES)
    families[1:-1, 1:-1] = np.exp(-0.5 * ((steady[:, None] - _SLOWER[cost] - steady) / 0.8) ** 2)
    families /= families.sum(axis=1, keepdims=True)
    return 0.94 * families + 0.06 / N_PACES


def _transitions() -> Floats:
    """Tabulate how one problem's practice changes a skill's level, as (4, n_states).

    The rows are the chances of staying, climbing one level, climbing two, and leaping to any level.
    """
    climb = np.zeros((N_PACES, N_LEVELS))
    for pace, problems in enumerate(_HALF_WAY, 1):
        power = 3.0 if problems > 60 else 2.5 if problems > 40 else 2.0
        odds = LEVELS / (1 - LEVELS)  # Along p = x^n / (x^n + K^n), the odds are (x / K)^n.
        climb[pace] = power / 2 * odds ** (0.5 - 1 / power) * (1 - LEVELS) / problems / _STEP
    climb[:, -1] = 0
    two = np.maximum(climb - 0.8, 0) / 1.2
    one = np.minimum(climb - 2 * two, 1 - two)
    leap = np.full_like(climb, _SURPRISE)
    leap[:, -1] /= 10  # What has become automatic is seldom lost.
    leap[-1, LEVELS < 0.5] = _INSIGHT
    moves = np.stack([1 - one - two, one, two]) * (1 - leap)
    return np.concatenate([moves, leap[None]]).reshape(4, N_STATES)


KINDS = tuple(kinds(0))
TRANSITIONS = _transitions()
TRANSITIONS_WITH_WORKED_HELP = WORKED_SHARE * TRANSITIONS + (1 - WORKED_SHARE) * np.eye(4, 1)
# Where a leap lands.
LANDING = np.outer([0.4, *[0.4 / 6] * 6, 0.2], 0.5 * FLUENT + 0.5 * ANYWHERE).ravel()
