"""Rows that several files of a log hold, as cumulative exports do."""

import polars as pl

from beadtrace.logs.events import ATTEMPT, IS_HINT, SOURCE, VIEW

_VISIT = ("student", "workspace")
_DETAILS = ("problem", "step", "time", "correct", "kcs", VIEW, ATTEMPT, IS_HINT)


def without_overlaps(events: pl.DataFrame, moment: str) -> pl.DataFrame:
    """Keep each answer from one file only. `moment` is the column that says when it was given.

    Rows that are alike within one file are separate answers, so the nth of them in one file
    repeats only the nth in another. The file with most of the student's work in the workspace
    wins, or else the later one, since it has the newest status.
    """
    moments = events.select(
        pl.struct(_VISIT).hash().alias("visit"), pl.col(moment).alias("moment"), SOURCE
    ).with_row_index("at")
    shared = moments.filter(pl.col(SOURCE).n_unique().over("visit") > 1)
    shared = shared.with_columns(rows=pl.len().over("visit", SOURCE)).drop_nulls("moment")
    if shared.is_empty():
        return events
    details = events.select(name for name in _DETAILS if name in events)[shared["at"]].hash_rows()
    answer = ["visit", "moment", "details"]
    repeats = (
        shared.with_columns(details=details)
        .with_columns(nth=pl.int_range(pl.len()).over(*answer, SOURCE))
        .sort("rows", SOURCE, descending=True)
        .filter(~pl.struct(*answer, "nth").is_first_distinct())
    )
    if repeats.is_empty():
        return events
    return events.filter(~moments["at"].is_in(repeats["at"].implode()))
