"""The declaration of a detector. Each file in `kinds/` holds one, named `DETECTOR`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Generic, NamedTuple, TypeVar

from beadtrace.auditing.detectors.context import Context
from beadtrace.auditing.detectors.finding import Finding, NotAssessed, Tested
from beadtrace.auditing.detectors.sample import MIN_STUDENTS

Thresholds = TypeVar("Thresholds")
Results = Iterable[Finding | Tested | NotAssessed]


class Need(NamedTuple):
    """Something that a log must have for a detector to run."""

    met: Callable[[Context], Any]
    otherwise: str


PRACTISED_KCS = Need(
    lambda context: context.sample.testable_kcs, f"No KC was practised by {MIN_STUDENTS} students."
)
ORDER_ACROSS_KCS = Need(
    lambda context: not context.sample.histories.ordered_by_kc, "The log has no order across KCs."
)


class Chart(StrEnum):
    BARS = "bars"  # The finding's own bars.
    CURVE = "curve"  # The learning curve of its KC.


@dataclass(frozen=True, kw_only=True)
class Detector(Generic[Thresholds]):
    """A detector sees the workspace and never another's findings, so order cannot matter.

    How kinds bear on one another is declared here, and settled once all have run.
    """

    kind: str
    title: str
    needs: tuple[Need, ...] = ()
    thresholds: Thresholds  # A NamedTuple, which `find` is given.
    find: Callable[[Context, Thresholds], Results]
    chart: Chart = Chart.BARS
    causes: tuple[str, ...] = ()  # Kinds that it brings about on its KCs: these name it as cause.
    imitates: tuple[str, ...] = ()  # Kinds that it makes a sound KC look like: these are dropped.
    retires_related_kc: bool = False  # Its fix removes `related_kc`, whose findings are dropped.
    holds_students_back: bool = False  # No threshold or cap cures it.
    one_fix: bool = False  # On a KC that workspaces share, one change mends them all.

    def run(self, context: Context) -> list[Finding | Tested | NotAssessed]:
        for need in self.needs:
            if not need.met(context):
                return [NotAssessed(need.otherwise)]
        return list(self.find(context, self.thresholds))
