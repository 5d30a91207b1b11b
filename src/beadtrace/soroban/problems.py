"""A problem, and what it was set for."""

from dataclasses import dataclass

from beadtrace.soroban.abacus import check_terms, skills_for


@dataclass(frozen=True)
class Problem:
    terms: tuple[int, ...]
    target: str | None = None
    purpose: str = "practice"
    part: str = "abacus"
    retry: int = 0
    note: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", check_terms(self.terms))

    @property
    def answer(self) -> int:
        return sum(self.terms)

    @property
    def skills(self) -> frozenset[str]:
        return frozenset(skills_for(self.terms))
