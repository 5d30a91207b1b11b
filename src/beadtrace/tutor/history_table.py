"""A long history from a table, without making a `Result` of each row.

The rules of the soroban are asked once for each distinct digit on each distinct abacus.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from beadtrace.soroban.abacus import digit_mask
from beadtrace.soroban.signatures import slips
from beadtrace.soroban.skills import mask_of
from beadtrace.soroban.technique import SET_DIRECTLY, Technique
from beadtrace.tutor.history import DAY, ROW, History, Result, Rows

_DIGIT = ["shown", "digit"]


def tag_table(results: pl.DataFrame) -> pl.DataFrame:
    """Add each row's mask of `skills`, its `suspects`, and the kind of its `signature`.

    results: `terms` (a list of checked terms) and `given`, null where nothing was typed.
    """
    terms = results["terms"]
    error = (results["given"] - terms.list.sum()).fill_null(0).to_numpy()
    digits = _digits(terms)
    masks = _for_each(digits, {"mask": pl.Int64}, _skills_of)
    skills, suspects = np.zeros((2, len(results)), np.int64)
    np.bitwise_or.at(skills, masks["row"].to_numpy(), masks["mask"].to_numpy())

    missed = digits.with_columns(error=error[digits["row"].to_numpy()]).filter(pl.col("error") != 0)
    possible = _for_each(missed, {"size": pl.Int64, "kind": pl.String, "mask": pl.Int64}, _slips_of)
    found = possible.filter(pl.col("size") * pl.col("unit") == pl.col("error"))
    np.bitwise_or.at(suspects, found["row"].to_numpy(), found["mask"].to_numpy())
    first = found.unique("row", keep="first", maintain_order=True)
    slip = pl.repeat(None, len(results), dtype=pl.String, eager=True)
    slip.scatter(first["row"], first["kind"])
    off_by = pl.lit(pl.Series(error)).replace(0, None)
    signature = pl.coalesce(
        slip,
        pl.when(pl.col("terms").list.contains(-off_by)).then(pl.lit("skipped_term")),
        pl.when(
            pl.col("terms").list.min() < 0,
            off_by % 2 == 0,
            pl.col("terms").list.contains(-off_by // 2),
        ).then(pl.lit("wrong_sign")),
    )
    return results.with_columns(skills=skills, suspects=suspects, signature=signature)


def rows_from_table(tagged: pl.DataFrame, techniques: Sequence[Technique | None]) -> Rows:
    """The rows of a `tag_table`, packed as a `Result` packs itself.

    Its other columns are the fields of `Result`, with `time` as a datetime in UTC and `technique`
    as a position in `techniques`.
    """
    seen = np.array([_masks(technique) for technique in techniques], np.int64).reshape(-1, 3)
    credited, blamed, direct = seen[tagged["technique"].to_numpy()].T
    rows = np.zeros(len(tagged), ROW)
    rows["skills"] = skills = tagged["skills"].to_numpy()
    rows["credited"], rows["blamed"] = credited & skills, blamed & skills
    rows["correct"] = correct = tagged["correct"].to_numpy()
    settled = (direct > 0) | ((rows["blamed"] > 0) & ~correct)
    rows["judged"] = np.where(settled, 0, skills & ~credited & ~blamed)
    rows["suspects"] = tagged["suspects"].to_numpy() & rows["judged"]
    rows["time"] = tagged["time"].to_physical().to_numpy() / 1e6
    seconds = np.minimum(tagged["seconds"].to_numpy(), DAY)
    rows["seconds"] = np.where(tagged["skipped"].to_numpy(), np.nan, seconds)
    rows["help"] = np.maximum(tagged["help"].to_numpy(), tagged["support"].to_numpy())
    rows["retry"] = np.minimum(tagged["retry"].to_numpy(), 9)
    return rows


def history_of_rows(rows: Rows, latest: Sequence[Result] = ()) -> History:
    """A history of `rows`, in time order, and then `latest`.

    Estimates need only rows. To plan a problem or judge tiredness, give the last `RECENT_RESULTS`.
    """
    history = History()
    history.rows = rows
    history.extend(latest)
    return history


@lru_cache(2**14)
def _masks(technique: Technique | None) -> tuple[int, int, bool]:
    if technique is None:
        return 0, 0, False
    return mask_of(technique.credited), mask_of(technique.blamed), technique.bypass == SET_DIRECTLY


def _digits(terms: pl.Series) -> pl.DataFrame:
    """Each non-zero digit in working order, with what its rod and those to its left show."""
    lengths = terms.list.len().to_numpy()
    term = terms.explode(empty_as_null=False).to_numpy()
    row = np.repeat(np.arange(len(terms)), lengths)
    earlier = np.concatenate([[0], np.cumsum(term)])
    total = earlier[:-1] - earlier[np.cumsum(lengths) - lengths][row]
    size, sign = abs(term)[:, None], np.sign(term)[:, None]
    units = 10 ** np.arange(len(str(size.max(initial=0))))[::-1]
    digit = sign * (size // units % 10)
    shown = total[:, None] // units + sign * (size // units) - digit
    which, place = np.nonzero(digit)
    return pl.DataFrame(
        {
            "row": row[which],
            "unit": units[place],
            "shown": shown[which, place],
            "digit": digit[which, place],
        }
    )


@lru_cache(2**15)
def _skills_of(shown: int, digit: int) -> tuple[tuple[Any, ...], ...]:
    return ((shown, digit, digit_mask(shown, digit)),)


@lru_cache(2**15)
def _slips_of(shown: int, digit: int) -> tuple[tuple[Any, ...], ...]:
    return tuple((shown, digit, *slip) for slip in slips(shown, digit))


def _for_each(
    digits: pl.DataFrame, schema: dict[str, Any], ask: Callable[[int, int], Sequence[Any]]
) -> pl.DataFrame:
    """`digits`, with a row for each thing that `ask` says of it."""
    distinct = digits.select(_DIGIT).unique()
    said = chain.from_iterable(map(ask, *(column.to_list() for column in distinct)))
    columns = list(zip(*said, strict=True)) or None
    table = pl.DataFrame(columns, dict.fromkeys(_DIGIT, pl.Int64) | schema, orient="col")
    return digits.join(table, on=_DIGIT, maintain_order="left_right")
