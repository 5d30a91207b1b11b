"""What every detector is given."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import polars as pl

from beadtrace.auditing.detectors.sample import Sample, choose_students
from beadtrace.auditing.fitted import FittedWorkspace
from beadtrace.auditing.steps import step_table

Result = TypeVar("Result")

# An effect that matters shows in this many attempts, so larger workspaces are sampled.
_ATTEMPTS_A_KC, _FEWEST_ATTEMPTS, _MOST_ATTEMPTS = 12_000, 80_000, 250_000


class Context:
    """One workspace. Each part is worked out when first asked for."""

    def __init__(self, workspace: FittedWorkspace) -> None:
        self.workspace = workspace
        self._shared: dict[Callable[[Context], Any], Any] = {}

    def shared(self, work: Callable[["Context"], Result]) -> Result:
        """`work(self)`, done once however many detectors ask."""
        if work not in self._shared:
            self._shared[work] = work(self)
        result: Result = self._shared[work]
        return result

    @cached_property
    def sample(self) -> Sample:
        histories = self.workspace.histories
        wanted = _ATTEMPTS_A_KC * histories.kcs.names.height
        wanted = min(max(wanted, _FEWEST_ATTEMPTS), _MOST_ATTEMPTS)
        return Sample(histories, choose_students(histories, wanted, self.workspace.settings.seed))

    @cached_property
    def steps(self) -> pl.DataFrame:
        """The steps table of every student, with `kcs` as lists."""
        return step_table(self.workspace.histories)
