"""How a tutor decides that a student is done, and the ways in which a student can end."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum, auto
from math import inf

from beadtrace.auditing.stopping.problems import Unit
from beadtrace.models.bkt import BKT
from beadtrace.models.bkt.step import MASTERY

MOST_ROWS_HELPED = 50_000  # A larger workspace has evidence enough without a `UsualRule`.
FEWEST_STUDENTS = 20  # Fewer cannot show which rule a tutor follows, or that a step is a prompt.


class RuleKind(StrEnum):
    """The tests by which a tutor may end a student's work."""

    IN_A_ROW = "in_a_row"
    BKT = "bkt"
    FIXED_LENGTH = "fixed_length"
    UNKNOWN = "unknown"


class Streak(StrEnum):
    """What a rule of N right in a row counts: answers, whole problems, or answers on each KC."""

    ANSWERS = "answers"
    PROBLEMS = "problems"  # Every step of each.
    EACH_KC = "each_kc"


class ParameterSource(StrEnum):
    """Where a BKT rule's parameters come from."""

    GIVEN = "given"
    CONVENTIONAL = "conventional"
    FITTED_TO_ANSWERS = "fitted_to_answers"
    FITTED_TO_STOPS = "fitted_to_stops"


class Outcome(IntEnum):
    """How a student's work ended. The first three run from the best ending to the worst."""

    MASTERED = 0
    FAILED = auto()  # Reached the cap without mastery.
    QUIT = auto()  # Left before mastery or the cap.
    AT_WORK = auto()  # Unfinished, and still active when the log ends.
    UNKNOWN = auto()


@dataclass(frozen=True, kw_only=True)
class StoppingRule:
    """A tutor's test of mastery, with the fewest and the most problems that it serves."""

    kind: RuleKind = RuleKind.UNKNOWN
    unit: Unit = field(default_factory=Unit)  # What the next three count.
    max_problems: int | None = None
    min_problems: int = 1
    tail: int = 0  # Problems that follow mastery, such as a post-test.

    in_a_row: int | None = None
    streak: Streak | None = None
    warm_up: int = 0  # Opening problems that count towards no streak, such as a pre-test.

    bkt: BKT | None = None
    parameters: ParameterSource | None = None
    threshold: float = MASTERY
    keeps_mastery: bool = False  # Whether a KC stays mastered through later errors.

    @property
    def bar(self) -> float:
        """The level that passes: a number of right answers in a row, or else a P(known)."""
        return self.in_a_row or self.threshold

    @property
    def has_mastery(self) -> bool:
        """Whether the rule has a test of mastery, so that answers decide when a student stops."""
        return self.kind in (RuleKind.IN_A_ROW, RuleKind.BKT)

    @property
    def is_estimated(self) -> bool:
        """Whether the rule is BKT with estimated parameters, and not the tutor's own."""
        return self.parameters not in (None, ParameterSource.GIVEN)


@dataclass(frozen=True)
class UsualRule:
    """The stopping rule and problem limits that are common among a log's workspaces.

    They are favoured in a workspace that has too little evidence of its own.
    """

    kind: RuleKind | None = None
    in_a_row: int | None = None
    caps: tuple[int, ...] = ()

    def includes(self, rule: StoppingRule) -> bool:
        """Return whether a rule is of the usual kind, and asks for the usual number in a row."""
        return (rule.kind, rule.in_a_row) == (self.kind, self.in_a_row)


@dataclass(frozen=True, kw_only=True)
class KnownRule:
    """What is known of a workspace's rule before its log is read: stated, or usual elsewhere."""

    threshold: float = MASTERY
    threshold_stated: bool = False  # If not, other thresholds are tried with given parameters.
    max_problems: int | None = None
    in_a_row: int | None = None
    rule: RuleKind | None = None
    usual: UsualRule = field(default_factory=UsualRule)

    def includes(self, rule: StoppingRule) -> bool:
        """Return whether the user stated this test of mastery, or gave its parameters."""
        if self.in_a_row:
            return rule.in_a_row == self.in_a_row
        return rule.kind is self.rule or rule.parameters is ParameterSource.GIVEN

    def is_against(self, rules: list[StoppingRule]) -> bool:
        """Return whether the rules inferred from a log contradict the stated rule or cap."""
        runs_on = (rules[0].max_problems or inf) > (self.max_problems or inf)
        differs = bool(self.in_a_row or self.rule) and not any(map(self.includes, rules))
        return differs or (runs_on and rules[0].has_mastery)
