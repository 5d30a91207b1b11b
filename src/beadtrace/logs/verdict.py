"""Decisions that need a whole log: how its rows are ordered, and what its repeated rows mean.

A log is resolved a few workspaces at a time. Each part gives counts, as an `Evidence`. Their sum
gives one `Verdict` for all the parts. If the counts allow two readings, the user must choose.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from operator import add

from beadtrace.errors import InputError, Message, Option
from beadtrace.logs.options import Condition, column_option

_CLEARLY = 10  # One count outweighs another where it is at least this many times as large.
_MERGE, _KEEP = Option("copies", "merge"), Option("copies", "keep")


class OrderSource(Enum):
    """What orders a student's rows: an order column, the times, or their position in the file."""

    COLUMN = auto()
    TIME = auto()
    FILE = auto()


@dataclass(frozen=True)
class Rule:
    """What the format and the user's options say about how to read a log's rows. See `Format`."""

    source: OrderSource = OrderSource.COLUMN
    actions: bool = False
    prepared: bool = False
    order_is_id: bool = False
    in_sittings: bool = False
    is_mixed: bool = False  # Some files have an order or times, and others have none.
    attempt_is_guess: bool = False  # Only its name says that a column numbers the tries.
    time_is_guess: bool = False  # Only its name says that a column holds times.
    copies: str | None = None
    where: Sequence[Condition] = ()

    @property
    def is_numbered(self) -> bool:
        """Whether the order comes from the log's own column, and was not made up in reading."""
        return self.source is OrderSource.COLUMN and not (self.in_sittings or self.is_mixed)


@dataclass(frozen=True)
class Verdict:
    """The decisions on a whole log: how its rows are ordered, and what its repeated rows mean."""

    by_time: bool = False  # The order column goes against the times, which replace it.
    backwards: bool = False  # The newest row comes first.
    by_kc: bool = False  # The order holds within each KC only.
    file_by_file: bool = False  # Each file counts from its own start.
    is_drill: bool = False  # A step that comes again at once has been set again.
    joins_moments: bool = True  # Rows that share a moment are one answer.


@dataclass(frozen=True)
class Evidence:
    """Counts of patterns in a log's rows, such as retries, from which its `Verdict` is inferred.

    The counts for different workspaces can be added.
    """

    unordered: int = 0  # Rows with no order of their own.
    # Between files, where there are no times.
    unplaced: int = 0  # Steps met in two files that have no order.
    renumbered: int = 0  # Orders under which two files have different answers on the same KCs.
    crossed: int = 0  # The same, on any KCs.
    # From one of a student's rows to the next, by the order column or else by the file.
    clock_rises: int = 0
    clock_falls: int = 0
    undated: int = 0  # Whether the times are too small for dates, and a student has one twice.
    # Where a student's different answers share an order.
    kc_sequences: int = 0  # That student's rows on one KC.
    kc_counts: int = 0  # Those that count from 0 or 1 and give each answer its own number.
    order_rises: int = 0  # From one of that student's rows to the next in the file.
    order_falls: int = 0
    order_stays: int = 0
    # In a file with no order.
    kcs_come_back: int = 0  # Workspaces in which a KC's rows are not all together.
    with_several_kcs: int = 0  # Students.
    # Rows on a step that the student has met before.
    returns: int = 0  # In a later visit.
    retries: int = 0  # In the same visit, and no copy.
    undone: int = 0  # Retries that are wrong after a right answer.
    redone: int = 0  # Retries that are right after a right answer.
    by_chance: float = 0  # The retries to expect if problems were set at random, as often as now.
    revisits: int = 0  # Kept, although they follow straight on.
    # Where tries are numbered.
    opened: int = 0  # Visits to a step that have a try numbered 1.
    unopened: int = 0
    unnamed_retries: int = 0  # In a log that names no steps, only KCs.
    # Moments that several rows share, with nothing to tell the rows apart but their KCs.
    moments: int = 0
    disagreeing: int = 0

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(*map(add, vars(self).values(), vars(other).values()))

    def verdict(self, rule: Rule) -> Verdict:
        """Infer the `Verdict` from these counts: how the log is ordered, and what repeats mean."""
        others = self.kc_sequences - self.kc_counts  # Dropped rows can take a sequence's start.
        is_sorted_by_kc = self.with_several_kcs >= _CLEARLY and not self.kcs_come_back
        # In a drill, a step comes again at once about as often as chance has it, whatever the
        # answer was.
        is_drill = min(self.undone, self.redone) > 0 and self.retries <= 2 * self.by_chance
        return Verdict(
            by_time=rule.source is OrderSource.COLUMN and self.clock_falls > 0,
            backwards=not rule.in_sittings and self.clock_falls > 4 * self.clock_rises,
            by_kc=self.kc_counts > _CLEARLY * others or is_sorted_by_kc,
            file_by_file=rule.copies == "keep" and self.renumbered > 0,
            is_drill=is_drill and rule.copies is None,
            joins_moments=rule.copies == "merge" or rule.order_is_id or not self.disagreeing,
        )

    def _doubt(self, rule: Rule) -> Message:
        """Return a message that says why the log is ambiguous and what settles it, or ""."""
        verdict, in_turn = self.verdict(rule), "If they follow one another, name them oldest first"
        counts_opportunities = self.unnamed_retries and not self.returns
        # An export can begin in the middle of a few steps.
        if rule.attempt_is_guess and (counts_opportunities or 50 * self.unopened > self.opened):
            cause = "the column 'attempt' does not start from 1 at each step, so it may count"
            cause += " something other than tries. If every row is a first attempt, add "
            only_firsts = "; to keep only rows numbered 1, ", column_option(attempt="attempt")
            return cause, column_option(attempt=""), only_firsts
        is_erratic = min(self.clock_rises, self.clock_falls) >= _CLEARLY
        if rule.time_is_guess and self.undated and is_erratic:
            cause = "the column 'time' holds small numbers that rise and fall. If they are how long"
            clock = "; if they are a clock, add ", column_option(time="time")
            return f"{cause} answers took, add ", column_option(seconds="time", time=""), clock
        if rule.copies == "keep":
            return ""
        if self.renumbered or (self.crossed and not verdict.by_kc):
            cause = "the files give different answers the same order, as when each counts from its"
            return f"{cause} own start, and there are no times. {in_turn} and add ", _KEEP
        if self.unplaced and rule.copies is None:
            cause = "several files hold work of one student, with no order or time to place it."
            return f"{cause} {in_turn} and add ", _KEEP, "; if they overlap, add ", _MERGE
        if self.order_rises >= 2 * self.order_falls > 0 and not (self.order_stays or verdict.by_kc):
            cause = "a student's order starts again partway, and there are no times to go by."
            return f"{cause} If the rows are in the order made, add ", column_option(order="")
        if not verdict.joins_moments and self.moments >= _CLEARLY * self.disagreeing:
            cause = f"rows share a moment {self.moments:,} times, and in all but"
            cause += f" {self.disagreeing:,} they agree, as when an answer has a row for each KC."
            choices = _MERGE, " to count them as one answer, or ", _KEEP, " to count each"
            return f"{cause} Add ", choices
        return ""

    def refuse_doubts(self, rule: Rule, name: str) -> None:
        """Raise `InputError` if the log's order, or its repeated rows, could be read two ways."""
        if doubt := self._doubt(rule):
            raise InputError(f"{name}: ", doubt, ".")
