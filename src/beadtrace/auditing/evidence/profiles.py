"""The data for a step's charts: its answers by students' ability, and its error rate over time."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from beadtrace.auditing.evidence.baseline import Baseline
from beadtrace.auditing.evidence.steps import FEWEST_SHARING
from beadtrace.auditing.tables import COUNT, NUMBER, TEXT, schema
from beadtrace.evaluation.intervals import FEWEST_STUDENTS

PROFILES = schema(
    **dict.fromkeys(("workspace", "problem", "step"), TEXT),
    band=COUNT,  # Of ability, from 1 for the least able; null on a row about time.
    day=pl.Date(),  # The middle of a period; null on a row about ability.
    answer=TEXT,  # Null for all the right answers together, and on a row about time.
    attempts=COUNT,
    share=NUMBER,  # Who gave the answer; over time, who erred.
)

_MOST_BANDS, _MOST_PERIODS, _MOST_ANSWERS = 5, 24, 4


def step_profiles(baseline: Baseline, steps: Iterable[int]) -> pl.DataFrame:
    """Tabulate, for some steps, how answers vary with ability and how errors vary over time.

    For each band of ability, rows give the share who were right and who gave each common wrong
    answer. For each period, a row gives the error rate. Only a student's first attempt counts. The
    result is one table, with the columns of `PROFILES`.

    steps: row numbers in `baseline.steps`.
    """
    sample, found = baseline.sample, []
    days = sample.days
    for step in steps:
        rows = np.flatnonzero((baseline.step == step) & baseline.first_meeting)
        name = baseline.steps.select("workspace", "problem", "step").row(step, named=True)
        refused = baseline.answers.filter(~pl.col("correct"), item=step)["answer"][:_MOST_ANSWERS]
        ranked = rows[np.argsort(baseline.ability[rows], kind="stable")]
        bands = min(_MOST_BANDS, 2 * len(rows) // FEWEST_STUDENTS)  # None may show one student.
        for band, own in enumerate(np.array_split(ranked, bands) if bands > 1 else [], start=1):
            point = name | {"band": band, "attempts": len(own)}
            found.append(point | {"share": sample.score[own].mean()})
            wrong = own[~sample.correct[own]]
            given = baseline.given[wrong]["answer"].to_list() if len(refused) else []
            found += [point | {"answer": a, "share": given.count(a) / len(own)} for a in refused]
        dated = rows[~np.isnan(days[rows])]
        if len(dated) and (span := np.ptp(days[dated])):
            period = (days[dated] - days[dated].min()) * _MOST_PERIODS // (span + 1)
            for own in (dated[period == each] for each in np.unique(period)):
                if len(own) >= FEWEST_SHARING:
                    point = {"day": int(np.median(days[own])), "attempts": len(own)}
                    found.append(name | point | {"share": 1 - sample.score[own].mean()})
    return pl.DataFrame(found, PROFILES)
