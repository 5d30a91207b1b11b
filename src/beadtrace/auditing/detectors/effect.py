"""The types that a detector returns: measured effects, their details, and skipped checks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from beadtrace.auditing.edits.edit import Edit
from beadtrace.auditing.stopping.replay import Saving
from beadtrace.evaluation.intervals import Estimate
from beadtrace.models.histories import Floats, Ints


class Kind(StrEnum):
    """The kinds of fault that the audit reports, such as a wrong answer key or a too hard KC.

    They are listed from causes to symptoms: each may be explained by those before it.
    """

    WRONG_KEY = "wrong_key"
    CHANGED_STEP = "changed_step"
    NEVER_RIGHT = "never_right"
    GAMING = "gaming"
    UNFAIR_STEP = "unfair_step"
    WEAK_STEP = "weak_step"
    MARKED_WRONG = "marked_wrong"
    COMMON_ERROR = "common_error"
    PREDICTABLE_STEP = "predictable_step"
    DOUBLE_CREDIT = "double_credit"
    MERGED_KC = "merged_kc"
    DUPLICATE_KC = "duplicate_kc"
    HARD_STEP = "hard_step"
    TOO_HARD = "too_hard"
    WHEEL_SPINNING = "wheel_spinning"
    NO_LEARNING = "no_learning"
    UNMAPPED_STEPS = "unmapped_steps"
    DEGENERATE_FIT = "degenerate_fit"
    OVER_PRACTICE = "over_practice"
    TOO_EASY = "too_easy"
    LOW_MASTERY = "low_mastery"


class Lack(StrEnum):
    """What a log lacks, so that a check cannot be made."""

    STEPS = "steps"
    ANSWERS = "answers"
    FIRST_ANSWERS = "first_answers"  # It seems to hold a later answer than the one that was marked.
    TIMES = "times"
    DURATIONS = "durations"
    ORDER = "order"
    PRACTISED_KCS = "practised_kcs"
    LONG_PRACTICE = "long_practice"
    RULE = "rule"
    ABILITY = "ability"  # Students differ too little for a step to tell them apart.


class Skipped(NamedTuple):
    """Checks that could not be made, and what the log lacks for them."""

    kinds: Sequence[Kind]
    lack: Lack


@dataclass(frozen=True, kw_only=True)
class Details:
    """The attempts, facts and cost behind one effect, worked out only if it may be reported."""

    rows: Ints  # The attempts of the sample that it concerns.
    facts: dict[str, Any]  # Names and numbers for its sentences; see `pages/sentences.py`.
    # For each of `rows`, the chance of a right answer once the fault is mended.
    mended: Floats | float | None = None
    saving: Saving | None = None  # Where the remedy is not that fewer answers go wrong.
    steps: Ints | None = None  # Rows of the steps table. By default, the subject's steps.
    kind: Kind | None = None  # A more exact name than the one under which it was measured.
    edit: Edit | None = None  # For the workbench to try.
    nats: Estimate | None = None  # What that edit gains on held-out students.
    recurs: float = 1.0  # How many times its cost so far a log of this size would now suffer.
    precedes: Kind | None = None  # A kind that it may explain, against the usual order.


class Effect(NamedTuple):
    """The size of one kind of fault in one subject, with its standard error.

    The subject is a step, a KC, a pair of KCs or, where none is given, the workspace. An estimate
    of zero means that nothing is wrong.
    """

    kind: Kind
    estimate: float
    se: float
    details: Callable[[], Details]
    exact_p: float | None = None  # Where the normal test would be wrong, as after a search.
    kc: str | None = None
    related_kc: str | None = None
    step: int | None = None  # A row of the steps table.

    @property
    def p_value(self) -> float:
        """The one-sided p-value, against an effect of zero."""
        if self.exact_p is not None:
            return min(self.exact_p, 1.0)
        return float(ndtr(-self.estimate / max(self.se, np.finfo(float).eps)))


class Tests(NamedTuple):
    """How many hypotheses a search tested, where it yields effects only for the best of them."""

    kind: Kind
    number: int


Results = Iterator[Effect | Skipped | Tests]
