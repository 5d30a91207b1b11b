"""The layout of a practice session: its parts, and the purpose of each of its problems."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beadtrace.errors import InputError
from beadtrace.tutor.history import Result, Results, Rows, Time, as_history


class SessionPart(NamedTuple):
    """The rules for one part of a session, such as the problems that are worked in the head.

    share: its share of the session's problems. The other fields are for the published policies: the
    fewest and most `terms`, the share of `challenge` problems, and the most that a term may cost.
    """

    share: float
    terms: tuple[int, int]
    challenge: float
    budget: float


PART_RULES = {
    "abacus": SessionPart(0.5, (3, 6), 0.25, 7),
    "visualization": SessionPart(0.3, (2, 5), 0.15, 5),
    "linear": SessionPart(0.2, (3, 6), 0.2, 7),
}
PARTS = tuple(PART_RULES)
SESSION_LENGTH, MAX_SESSION_LENGTH = 20, 10_000


class Session(NamedTuple):
    """A session to set problems for. `answered` are its results so far, where they are known."""

    length: int
    parts: Sequence[str]
    now: Time | None
    answered: Sequence[Result] = ()


def session_length(history: Results, minutes: float = 15) -> int:
    """Count the problems that fill `minutes` at this child's mean pace.

    The pace is taken as 45 seconds a problem if no answer is timed, and never as less than 10. Each
    of a session's three parts gets at least two problems.
    """
    seconds = as_history(history).rows["seconds"]
    timed = seconds[~np.isnan(seconds)]
    pace = max(10.0, float(timed.mean())) if len(timed) else 45.0
    return sum(max(2, int(60 * minutes * part.share / pace + 1e-9)) for part in PART_RULES.values())


def part_sizes(problems: int, parts: Sequence[str] = PARTS) -> dict[str, int]:
    """Divide a session's `problems` among its `parts`, and give the number in each, by name."""
    if not isinstance(problems, int | np.integer) or not 0 <= problems <= MAX_SESSION_LENGTH:
        raise InputError(f"A session has 0 to {MAX_SESSION_LENGTH:,} problems, not {problems!r}.")
    if not parts or not set(parts) <= set(PARTS):
        raise InputError(f"Choose a session's parts from {', '.join(PARTS)}, not {parts!r}.")
    shares = {name: part.share for name, part in PART_RULES.items() if name in parts}
    sizes = {name: int(problems * s / sum(shares.values()) + 1e-9) for name, s in shares.items()}
    sizes[next(iter(sizes))] += problems - sum(sizes.values())
    return sizes


def part_of_each(problems: int, parts: Sequence[str] = PARTS) -> list[str]:
    """List the part of the session that each problem belongs to."""
    return [name for name, size in part_sizes(problems, parts).items() for _ in range(size)]


def slots(problems: int, parts: Sequence[str], with_challenge: bool) -> list[tuple[str, str]]:
    """Lay out a session for the published policies, as a (part, purpose) for each problem.

    The purposes, such as "focus" and "review", are each spread evenly through a part.
    """
    laid_out = []
    for name, size in part_sizes(problems, parts).items():
        reserved = max(1, _round(size * PART_RULES[name].challenge)) if with_challenge else 0
        rest = max(size - reserved, 0)
        shares = {"focus": 0.6, "reinforce": 0.2, "review": 0.15}
        counts = {purpose: _round(rest * share) for purpose, share in shares.items()}
        spare = "challenge" if with_challenge else "focus"
        counts[spare] = counts.get(spare, 0) + size - sum(counts.values())
        spread = [((i + 0.5) / n, purpose) for purpose, n in counts.items() for i in range(n)]
        laid_out += [(name, purpose) for _, purpose in sorted(spread, key=lambda slot: slot[0])]
    return laid_out


def generator_for(seed: int, rows: Rows) -> np.random.Generator:
    """Make the random generator for choosing a problem, from `seed` and the history's length."""
    return np.random.default_rng([seed % 2**64, len(rows)])


def _round(value: float) -> int:
    return int(value + 0.5 + 1e-9)
