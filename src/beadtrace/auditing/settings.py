"""The choices that an audit's results depend on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    threshold: float = 0.95
    max_problems: int | None = None
    models: tuple[str, ...] = ()
    seed: int = 0
