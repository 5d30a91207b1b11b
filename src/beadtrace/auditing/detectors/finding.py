"""What a detector returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from beadtrace.auditing.detectors.bars import Bar
from beadtrace.evaluation.intervals import Estimate

if TYPE_CHECKING:
    from beadtrace.auditing.edits.edit import Edit


class Gain(NamedTuple):
    """What a change would bring the whole workspace. A finding's severity follows from it."""

    students: Estimate | None = None  # Who would no longer fail or quit.
    attempts: Estimate | None = None  # Saved.
    hours: Estimate | None = None  # Saved.
    nats: Estimate | None = None  # Of held-out log-likelihood, for an edit to the KC model.


@dataclass(frozen=True, kw_only=True)
class Finding:
    """An effect large enough to matter. It is reported if chance is ruled out as well."""

    kc: str | None
    related_kc: str | None = None
    p_value: float
    evidence: str
    action: str
    gain: Gain = field(default_factory=Gain)
    supposing: str = ""  # What the gain's figures take for granted, as a clause.
    benefit: str = ""  # What else the action brings, in a sentence that follows the figures.
    # Every step concerned: `problem`, `step`, `kcs` and, for an edit, `new_kcs` (lists of names).
    # By default, all the steps of `kc` and `related_kc`.
    steps: pl.DataFrame | None = None
    edit: "Edit | None" = None  # To the KC model, for the workbench to try.
    measure: str = ""  # The title of the chart's axis.
    bars: Sequence[Bar] = ()


class Tested(NamedTuple):
    """How many hypotheses were examined, findings included. It sets the bar for chance."""

    hypotheses: int


class NotAssessed(NamedTuple):
    reason: str
