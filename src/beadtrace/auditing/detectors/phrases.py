"""Phrases that several findings share."""

from collections.abc import Sequence

import polars as pl


def listed(names: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"“{name}”" for name in names[:most]) + rest


def quoted(answer: str, most: int = 60) -> str:
    """What a student typed, on one line and of a length to read."""
    text = " ".join(answer.split())
    return f"“{text}”" if len(text) <= most else f"“{text[:most]}…”"


def step_names(steps: pl.DataFrame) -> str:
    """Some rows of the steps table, by their problem and step, or else by their KCs."""
    names = [
        ": ".join(filter(None, (problem, step))) or " and ".join(kcs) or "the steps without a KC"
        for problem, step, kcs in steps.select("problem", "step", "kcs").iter_rows()
    ]
    return listed(names)
