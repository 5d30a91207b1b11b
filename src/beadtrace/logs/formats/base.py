"""The `Format` class, by which each kind of log is declared."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from beadtrace.errors import Message, Option
from beadtrace.logs.options import COLUMN_ROLES, Options
from beadtrace.logs.schema import FLAGS, KC_SEPARATOR, QUESTION_COLUMNS
from beadtrace.logs.tabular import TRUTH, File, Sheet, loose_key

WRONG, RIGHT, HINT = 0, 1, 2

OUTCOMES: dict[str, int | None] = {word: RIGHT if truth else WRONG for word, truth in TRUTH.items()}
OUTCOMES |= {"correct": RIGHT, "right": RIGHT, "incorrect": WRONG, "wrong": WRONG, "hint": HINT}
OUTCOME_ADVICE: Message = (
    "Write 1 for a right answer and 0 for a wrong one. For scores, name the least that is right, ",
    ("such as ", Option("pass_score", 0.5), "; name a code for no answer with ", Option("missing")),
)
NATIVE_ROLES = {role: role for role in (*COLUMN_ROLES, *FLAGS, "phase")}
NATIVE_ROLES |= {"kc": "kcs|kc", "problem": "|".join(("problem", *QUESTION_COLUMNS))}
# The `header_key` of a column that may hold numbers, but no answer's mark.
NOT_A_MARK = re.compile(
    r"(?<![a-z])(totals?|overall|sum|average|avg|mean|percent(age)?|max|id|key|solution|expected"
    r"|(correct|right)_?(value|answer|ans|response|option|choice)|(n|num)_correct)(?![a-z])"
)


@dataclass(eq=False)
class Found:
    """One table that was found in the user's input, with its file and its format if recognised."""

    file: File | None  # None for a frame.
    sheet: Sheet | None  # None until a format's `reshape` has read the file.
    format: "Format | None"

    @property
    def table(self) -> Sheet:
        """The table's sheet, which must have been opened already."""
        assert self.sheet
        return self.sheet


Reshape = Callable[[list[Found], list[Found], Options], None]
"""Takes all that was found of one format, and the tables of no format; changes both in place."""


@dataclass(frozen=True)
class Format:
    """One log format: how its files are recognised, and what its columns and rows mean."""

    name: str
    roles: Mapping[str, str]  # Each role's column; `a|b` takes the first that is there.
    # Columns that identify it, beside the student's and the outcome's.
    marks: tuple[str, ...] = ()
    fits_header: Callable[[Sequence[str]], object] | None = None  # In place of `marks`.
    fits_text: Callable[[str], bool] | None = None  # By its start, for a file with no header.
    open: Callable[[File], Sheet] | None = None  # Makes a sheet of a file that `fits_text`.
    last_resort: bool = False  # Its header proves little, so any other log comes first.
    reshape: Reshape | None = None  # Gives a row for each answer, where the file has not.
    kc_models: tuple[str, ...] = ()  # Columns that are each a KC model, the default first.
    kc_separator: str = KC_SEPARATOR
    no_kc: tuple[str, ...] = ()
    outcomes: Mapping[str, int | None] = field(default_factory=lambda: OUTCOMES)
    advice: Message = OUTCOME_ADVICE, ". If 2 is wrong, add ", Option("format", "hmm-scalable")
    any_outcome: bool = False  # An unknown outcome is ungraded, and no fault.
    ungraded_work: bool = False  # A row with no outcome is never a lesson.
    levels: tuple[str, ...] = ()  # Columns that hold the workspace's place in the course.
    datashop: bool = False  # Has `KC (...)` and `Level (...)` columns, and American dates.
    actions: bool = False  # A row is any action, not only an answer.
    prepared: bool = False  # Each row is a first attempt already, even on the step before.
    order_is_id: bool = False  # Rows of a file that share an order are one answer.
    timed: bool = True  # Without an order column, time gives the order.
    in_sittings: bool = False  # Answers share their sitting's time, and are listed as set.
    milliseconds: bool = False  # The unit of `seconds`.
    question_name: Callable[[str], str] | None = None  # One spelling, for tables of their KCs.
    note: str | None = None

    def columns_for(self, role: str) -> list[str]:
        """Return the names that this format may give a role's column, in order of preference."""
        return self.roles[role].split("|") if role in self.roles else []

    def fits(self, header: Sequence[str]) -> bool:
        """Return whether a table with this header is in this format."""
        if self.fits_header:
            return bool(self.fits_header(header))
        if self.fits_text and not self.marks:
            return False
        keys = set(map(loose_key, header))
        needed = [*self.marks, *filter(None, map(self.roles.get, ("student", "correct")))]
        return all(keys & set(map(loose_key, names.split("|"))) for names in needed)


def roles(**columns: str) -> dict[str, str]:
    """Return the keywords as a dict from each role, such as student, to a format's column name.

    The role `correct` is the column "correct" unless it is given.
    """
    return {"correct": "correct", **columns}
