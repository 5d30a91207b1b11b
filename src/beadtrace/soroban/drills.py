"""Flash anzan, dictation and graded tests: settings for the one generator."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from beadtrace.errors import InputError
from beadtrace.soroban.generator import build, check_shape, explain_failure
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import mask_of

# Grade: (terms, digits, minutes). In the style of the kyu grades; no federation's syllabus.
_KYU = {
    10: (5, 1, 7),
    9: (5, 2, 7),
    8: (8, 2, 7),
    7: (10, 2, 7),
    6: (10, 3, 10),
    5: (10, 4, 10),
    4: (10, 5, 10),
    3: (10, 6, 10),
    2: (15, 7, 10),
    1: (15, 8, 10),
}


@dataclass(frozen=True)
class Drill:
    mode: str
    title: str
    problems: int
    terms: int
    digits: int
    interval: float | None = None
    time_limit: float | None = None
    pass_mark: int | None = None

    def __post_init__(self) -> None:
        check_shape((self.terms, self.terms), self.digits)
        if not 1 <= self.problems <= 100:
            raise InputError(f"Ask for 1 to 100 problems, not {self.problems}.")
        if self.interval is not None and not 0.1 <= self.interval <= 10:
            raise InputError(f"Show each term for 0.1 to 10 seconds, not {self.interval}.")

    def generate(
        self, skills: Iterable[str], seed: int = 0, targets: Iterable[str] = ()
    ) -> list[Problem]:
        """Problems within `skills`, each using one of `targets` where it can.

        A beginner's few skills may fill the rods early; the problems are then shorter.
        """
        allowed, rng = mask_of(skills), np.random.default_rng(seed)
        wanted = mask_of(targets) & allowed
        part = "abacus" if self.mode != "flash" else "visualization"
        for length in range(self.terms, 0, -1):
            for needs in ([wanted], []) if wanted else ([],):
                shape = (allowed, needs, (length, length), self.digits, rng)
                if first := build(*shape):
                    rest = (build(*shape) for _ in range(self.problems - 1))
                    return [Problem(terms, part=part) for terms in (first, *rest)]
        raise InputError(explain_failure(allowed, [], (self.terms, self.terms), self.digits))

    def fits(self, skills: Iterable[str]) -> bool:
        """Can these skills fill the drill?"""
        return all(len(problem.terms) == self.terms for problem in self.generate(skills))

    def passed(self, right: int, seconds: float) -> bool:
        in_time = self.time_limit is None or seconds <= self.time_limit
        return in_time and right >= (self.pass_mark or 0)


def flash_anzan(
    terms: int = 5, digits: int = 1, interval: float = 1.0, problems: int = 10
) -> Drill:
    return Drill("flash", "Flash anzan", problems, terms, digits, interval)


def dictation(terms: int = 5, digits: int = 2, interval: float = 2.0, problems: int = 10) -> Drill:
    return Drill("dictation", "Dictation", problems, terms, digits, interval)


def kyu_test(grade: int) -> Drill:
    """Ten problems against the clock; seven pass, or eight from 3rd kyu up."""
    if grade not in _KYU:
        raise InputError(f"Kyu grades run from 10 (easiest) to 1, not {grade!r}.")
    terms, digits, minutes = _KYU[grade]
    ordinal = {1: "1st", 2: "2nd", 3: "3rd"}.get(grade, f"{grade}th")
    mark = 8 if grade <= 3 else 7
    return Drill("kyu", f"{ordinal} kyu", 10, terms, digits, None, 60.0 * minutes, mark)
