"""A problem, and what it was set for."""

from dataclasses import dataclass
from itertools import accumulate

from beadtrace.soroban.abacus import check_terms, skills_for


@dataclass(frozen=True)
class Problem:
    """support: the help to give before the child answers, on the scale of `help_for`; 0 is none."""

    terms: tuple[int, ...]
    target: str | None = None
    purpose: str = "practice"
    part: str = "abacus"
    retry: int = 0
    note: str = ""
    support: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", check_terms(self.terms))

    @property
    def answer(self) -> int:
        return sum(self.terms)

    @property
    def skills(self) -> frozenset[str]:
        return frozenset(skills_for(self.terms))

    @property
    def rods(self) -> int:
        """How many rods the working needs."""
        return len(str(max(accumulate(self.terms), default=0)))
