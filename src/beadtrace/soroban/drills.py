"""Drills and exams: flash anzan (mental sums), dictation, timed sums and graded exams.

The exams are those of the Japan Chamber of Commerce and Industry, from 10th to 4th kyu.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import cycle, islice

import numpy as np

from beadtrace.errors import InputError
from beadtrace.soroban import generator
from beadtrace.soroban import skills as ids
from beadtrace.soroban.abacus import problem_mask
from beadtrace.soroban.calculations import Calculation, Product, Quotient, Sum
from beadtrace.soroban.catalogue import Shape, draw
from beadtrace.soroban.generator import Spec, build, build_varied, has_enough_answers
from beadtrace.soroban.problems import Problem
from beadtrace.soroban.skills import INDEX, SKILL_IDS, SKILLS, mask_of, skills_in

# Grade: (terms, digits, minutes, open skills). In the style of the kyu grades; no federation's
# syllabus. The skills take in subtraction, the five complements, carrying and borrowing in turn.
_KYU = {
    10: (5, 1, 7, 4),
    9: (5, 2, 7, 6),
    8: (8, 2, 7, 14),
    7: (10, 2, 7, 14),
    6: (10, 3, 10, 23),
    5: (10, 4, 10, 23),
    4: (10, 5, 10, 23),
    3: (10, 6, 10, 32),
    2: (15, 7, 10, 32),
    1: (15, 8, 10, 32),
}


@dataclass(frozen=True)
class Drill:
    """The settings of a drill: a set of `problems` sums, each of so many `terms` and `digits`.

    interval: the seconds for which each term is shown or spoken. time_limit: in seconds.
    least_skills: how many skills must be open.
    """

    mode: str
    title: str
    problems: int
    terms: int
    digits: int
    interval: float | None = None
    time_limit: float | None = None
    pass_mark: int | None = None
    least_skills: int = 1

    def __post_init__(self) -> None:
        generator.check_shape((self.terms, self.terms), self.digits)
        if not 1 <= self.problems <= 100:
            raise InputError(f"Ask for 1 to 100 problems, not {self.problems}.")
        if self.interval is not None and not 0.1 <= self.interval <= 10:
            raise InputError(f"Show each term for 0.1 to 10 seconds, not {self.interval}.")

    def generate(self, skills: Iterable[str], seed: int = 0) -> list[Problem]:
        """Build the drill's list of `Problem`s, which use only `skills`.

        Raises `InputError` if those skills are too few for the drill.
        """
        allowed, rng = mask_of(skills), np.random.default_rng(seed)
        spec = Spec(allowed, [], (self.terms, self.terms), self.digits)
        if allowed.bit_count() < self.least_skills:
            raise InputError(
                f"{self.title} needs {self.least_skills} open skills, not {allowed.bit_count()}."
            )
        if not has_enough_answers(spec):
            raise InputError(f"{self.title} needs more skills. {generator.explain_failure(spec)}")
        if not _fills(allowed, self.terms, self.digits):
            raise InputError(
                f"{self.title} needs more skills: with these, the rods are full before "
                f"{self.terms} terms of {self.digits} digits are set. Ask for fewer terms."
            )
        part = "abacus" if self.mode != "flash" else "visualization"
        problems: list[Problem] = []
        while len(problems) < self.problems:
            terms = build_varied(spec, rng, generator.answers_of(problems))
            problems.append(Problem(terms, part=part))
        return problems

    def fits(self, skills: Iterable[str]) -> bool:
        """Say whether `skills` are enough for this drill, at full size with varied answers."""
        allowed = mask_of(skills)
        return allowed.bit_count() >= self.least_skills and _fills(allowed, self.terms, self.digits)

    def points(self, terms: Calculation) -> int:
        """Give the points that a right answer to this problem earns."""
        return 1

    def passed(self, points: int) -> bool:
        """Say whether so many points, earned within the time limit, are a pass."""
        return points >= (self.pass_mark or 0)


@lru_cache(maxsize=4096)
def _fills(allowed: int, terms: int, digits: int) -> bool:
    """Say whether the `allowed` skills can make varied sums of so many `terms` and `digits`.

    At least half the terms of some sample sums must have all their digits. With few skills a rod
    soon fills up, and later terms have to leave it out.
    """
    spec, rng = Spec(allowed, [], (terms, terms), digits), np.random.default_rng(0)
    if not has_enough_answers(spec):
        return False
    sample = [term for _ in range(3) for term in build(spec, rng)]
    return 2 * sum(abs(term) >= 10 ** (digits - 1) for term in sample) >= len(sample)


def flash_anzan(
    terms: int = 5, digits: int = 1, interval: float = 1.0, problems: int = 10
) -> Drill:
    """Give a drill of sums whose terms flash by, one every `interval` seconds."""
    return Drill("flash", "Flash anzan", problems, terms, digits, interval)


def dictation(terms: int = 5, digits: int = 2, interval: float = 2.0, problems: int = 10) -> Drill:
    """Give a drill of sums whose terms are spoken, one every `interval` seconds."""
    return Drill("dictation", "Dictation", problems, terms, digits, interval)


def kyu_test(grade: int) -> Drill:
    """Give the drill of ten timed sums for a kyu `grade`, from 10 (the easiest) to 1.

    The pass mark is seven right, or eight for grades 3 to 1.
    """
    if grade not in _KYU:
        raise InputError(f"Kyu grades run from 10 (easiest) to 1, not {grade!r}.")
    terms, digits, minutes, skills = _KYU[grade]
    title, mark = f"{ordinal(grade)} kyu sums", 8 if grade <= 3 else 7
    return Drill("kyu", title, 10, terms, digits, None, 60.0 * minutes, mark, skills)


def ordinal(grade: int) -> str:
    return {1: "1st", 2: "2nd", 3: "3rd"}.get(grade, f"{grade}th")


# Grade: the sums' terms and digits, the shapes of the products and of the quotients, the pass mark,
# and the last skill that the paper needs.
_PAPERS: dict[int, tuple[int, int, tuple[Shape, ...], tuple[Shape, ...], int, str]] = {
    10: (5, 2, ((2, 1),), (), 60, ids.table_id(9)),
    9: (5, 2, ((2, 1),), (), 120, ids.table_id(9)),
    8: (8, 2, ((3, 1),), ((2, 1),), 120, ids.QUOTIENT_ROD),
    7: (10, 2, ((2, 2),), ((3, 1),), 120, ids.LONG_MULTIPLIER),
    6: (10, 3, ((3, 2), (2, 3)), ((2, 2),), 210, ids.REVISING),
    5: (10, 4, ((4, 2), (3, 3), (2, 4)), ((3, 2), (2, 3)), 210, ids.REVISING),
    4: (10, 5, ((5, 2), (4, 3), (3, 4)), ((4, 2), (3, 3), (2, 4)), 210, ids.REVISING),
}
GRADES = tuple(_PAPERS)
_N_SUMS = 10
_FIRST_LONG_PAPER = 6


@dataclass(frozen=True, kw_only=True)
class Exam(Drill):
    """A graded exam, from `kyu_exam`. `terms` and `digits` describe its sums.

    A sum earns 10 points, and a product or quotient 5. The pass mark is in points.
    """

    grade: int

    @property
    def skills(self) -> tuple[str, ...]:
        """Every skill that the paper may need."""
        return SKILL_IDS[: self.least_skills]

    def fits(self, skills: Iterable[str]) -> bool:
        return set(self.skills) <= set(skills)

    def points(self, terms: Calculation) -> int:
        return 10 if isinstance(terms, Sum) else 5

    def awarded(self, points: int) -> int | None:
        """Give the best kyu grade (the lowest number) that `points` pass on this paper, or None.

        It can differ from the exam's own grade, since the 10th and 9th kyu share one paper.
        """
        alike = (g for g, paper in _PAPERS.items() if paper[:4] == _PAPERS[self.grade][:4])
        return min((g for g in alike if kyu_exam(g).passed(points)), default=None)

    def generate(self, skills: Iterable[str] = SKILL_IDS, seed: int = 0) -> list[Problem]:
        """Build one paper, as a list of `Problem`s: the sums, the products, then any quotients.

        Raises `InputError` if `skills` lacks one that the exam needs.
        """
        if locked := skills_in(mask_of(self.skills) & ~mask_of(skills)):
            raise InputError(f'{self.title} needs "{SKILLS[locked[0]].name}". Unlock it first.')
        rng, (products, quotients) = np.random.default_rng(seed), _PAPERS[self.grade][2:4]
        paper: list[Calculation] = [self._sum(number % 2 == 1, rng) for number in range(_N_SUMS)]
        count = (self.problems - _N_SUMS) // (1 + bool(quotients))
        paper += self._section(Product, products, count, rng)
        paper += self._section(Quotient, quotients, count, rng)
        return [Problem(calculation, purpose="exam") for calculation in paper]

    def _sum(self, subtracts: bool, rng: np.random.Generator) -> Sum:
        """Draw a sum whose terms all have the full number of digits.

        subtracts: make about half the terms negative, where the total stays above zero.
        """
        terms: list[int] = []
        for size in rng.integers(10 ** (self.digits - 1), 10**self.digits, self.terms).tolist():
            terms.append(-size if subtracts and size < sum(terms) and rng.random() < 0.5 else size)
        return Sum(terms)

    def _section(
        self, kind: type[Calculation], shapes: Sequence[Shape], count: int, rng: np.random.Generator
    ) -> list[Calculation]:
        """Draw `count` products or quotients within the exam's skills.

        shapes: the pairs of digit counts that the problems take in turn.
        """
        drawn, beyond = (draw(kind, s, 3 * count, rng) for s in shapes), ~mask_of(self.skills)
        stocks = [(terms for terms in each if not problem_mask(terms) & beyond) for each in drawn]
        return [next(stock) for stock in islice(cycle(stocks), count)]


def next_exam(passed: int | None) -> Exam | None:
    """Give the exam one kyu grade above `passed`, the child's best grade so far.

    With no grade yet it is the easiest exam. After 4th kyu, the hardest, the result is None.
    """
    grade = passed - 1 if passed else GRADES[0]
    return kyu_exam(grade) if grade in GRADES else None


@cache
def kyu_exam(grade: int) -> Exam:
    """Give the exam for a grade from 10 (the easiest) to 4. The 10th and 9th share one paper."""
    if grade not in _PAPERS:
        raise InputError(f"Exams run from 10th kyu (the easiest) to 4th, not {grade!r}.")
    terms, digits, _, _, mark, last = _PAPERS[grade]
    problems, minutes = (30, 20) if grade > _FIRST_LONG_PAPER else (50, 30)
    title, needed = f"{ordinal(grade)} kyu", INDEX[last] + 1
    shape = (problems, terms, digits, None, 60.0 * minutes, mark, needed)
    return Exam("exam", title, *shape, grade=grade)
