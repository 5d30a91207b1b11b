"""The sparse design: named terms, each with a weight per student, item or KC, or one for all."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from beadtrace.errors import InputError
from beadtrace.logs.options import column_option
from beadtrace.models.counts import Counts, running_counts
from beadtrace.models.histories import Floats, Histories, Ints, Tags
from beadtrace.models.logistic.solver import Matrix

Per = Literal["student", "item", "kc", "all"]

DISCRIMINATION = "discrimination"  # The column of the items' table that multiplies ability.
MAX_LOGIT = 14.0  # Counts grow without limit, and no answer is certain.
BEFORE_ANY_TIME = -(2**62)  # Stands for the missing times with which a history opens.


class CountScope(NamedTuple):
    """Says which of a student's earlier attempts are counted for a feature of a regression.

    They are those on the same KC, on the same item or on anything, and perhaps only recent ones, or
    only lessons.
    """

    on: Per  # Those on the same KC or item, or all.
    within: int | None = None  # Microseconds.
    lessons: bool = False  # Whether it counts lessons in place of answers.


class Term(NamedTuple):
    """One group of features in a logistic regression, such as an intercept for each KC.

    It has a weight for each student, item or KC, or one for all. The weight multiplies `value`: a
    constant, or a function of the student's earlier attempts and wins that `counted` selects.
    """

    per: Per
    name: str
    penalty: float
    value: Callable[[Any, Any], Any] | float = 1.0
    counted: CountScope | None = None
    nonnegative: bool = False


def members(histories: Histories, per: Per) -> Tags:
    """Return each attempt's student, item or KCs as `Tags`, which are ids into a table of names.

    With `per` as "all", every attempt has the same one member.
    """
    if per == "kc":
        return histories.kcs
    starts = np.arange(len(histories) + 1)
    if per == "student":
        return Tags(starts, *histories.students)
    if per == "all":
        return Tags(starts, np.zeros(len(histories), np.int32), pl.DataFrame({"of": ["all"]}))
    return Tags(starts, *histories.named_items)


def blocks(histories: Histories, terms: Sequence[Term]) -> Iterator[Matrix]:
    """Yield each term's part of the design matrix, as (attempts, weights)."""
    counts = _counts(histories, {term.counted for term in terms if term.counted})
    tags = cache(lambda per: members(histories, per))
    for term in terms:
        value = term.value(*counts[term.counted]) if callable(term.value) else term.value
        yield matrix(tags(term.per), value)


def matrix(tags: Tags, values: Floats | float) -> Matrix:
    """Return a sparse matrix of attempts by KCs, items or students, as `tags` pairs them.

    Each pair's cell holds its entry of `values`, and every other cell is 0.
    """
    starts, ids, names = tags
    parts = np.full(len(ids), values, float), ids, starts.astype(np.int32)
    return sparse.csr_array(parts, shape=(len(starts) - 1, names.height))


def typical(weights: pl.DataFrame, name: str) -> float:
    """Return the median of a column of weights, or 0 if it is empty, for an unseen KC or item."""
    return float(weights.select(pl.median(name)).item() or 0.0)


def _counts(histories: Histories, wanted: set[CountScope]) -> dict[CountScope | None, Counts]:
    """Return a dict from each `wanted` scope to the student's earlier attempts and wins in it.

    The `Counts` have a value for each attempt or, in a scope on KCs, for each KC of each attempt.
    """
    counts: dict[CountScope | None, Counts] = {}
    for on in {each.on for each in wanted}:
        starts, ids, _ = members(histories, on)
        scores, runs = histories.scores.repeat(np.diff(starts)), starts[histories.sequence_starts]
        counts[CountScope(on)] = running_counts(ids, scores, runs)
        if (scope := CountScope(on, lessons=True)) in wanted:
            counts[scope] = running_counts(ids, np.where(np.isnan(scores), 0, np.nan), runs)
        for window in (each.within for each in wanted if each.on == on and each.within):
            times = _times(histories).repeat(np.diff(starts))
            counts[CountScope(on, window)] = running_counts(ids, scores, runs, times, window)
    return counts


def _times(histories: Histories) -> Ints:
    """Return the student's latest time so far at each attempt, in microseconds.

    It is `BEFORE_ANY_TIME` until they have one. A log without times raises `InputError`.
    """
    if "time" not in histories.columns:
        raise InputError(
            "Time windows need the time of each attempt, and this log has none. Name its column "
            "with ",
            column_option(time="NAME"),
            ", or use a model without windows.",
        )
    return histories.latest_times.fill_null(BEFORE_ANY_TIME).to_numpy()
