"""The choices that an audit's results depend on."""

from dataclasses import dataclass

from beadtrace.errors import InputError
from beadtrace.models.bkt.step import MASTERY
from beadtrace.models.catalog import create


@dataclass(frozen=True)
class Settings:
    threshold: float = MASTERY
    max_problems: int | None = None
    models: tuple[str, ...] = ()
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 1:
            raise InputError(
                f"The mastery threshold is {self.threshold}. Give a probability between 0 and 1, "
                f"such as {MASTERY}."
            )
        if self.max_problems is not None and self.max_problems < 1:
            raise InputError(f"The problem cap is {self.max_problems}. Give 1 or more.")
        for name in self.models:
            create(name)  # Refuses an unknown name before any work is done.
