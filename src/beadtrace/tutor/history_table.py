"""A long history from a table, without making a `Result` of each row.

The rules of the soroban are asked once for each distinct digit on each distinct abacus.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from beadtrace.soroban.abacus import digit_mask
from beadtrace.soroban.signatures import slips
from beadtrace.soroban.skills import mask_of
from beadtrace.soroban.technique import SET_DIRECTLY, Technique
from beadtrace.tutor.history import DAY, RECENT_RESULTS, ROW, History, Result

_DIGIT = ["shown", "digit"]


def tag_table(results: pl.DataFrame) -> pl.DataFrame:
    """Add each row's mask of `skills`, its `suspects`, and the kind of its `signature`.

    results: `terms` (a list of checked terms) and `given`, null where nothing was typed.
    """
    terms = results["terms"]
    error = (results["given"] - terms.list.sum()).fill_null(0).to_numpy()
    digits = _digits(terms)
    masks = _for_each(digits, {"mask": pl.Int64}, lambda *digit: [(digit_mask(*digit),)])
    skills, suspects = np.zeros((2, len(results)), np.int64)
    np.bitwise_or.at(skills, masks["row"].to_numpy(), masks["mask"].to_numpy())

    missed = digits.with_columns(error=error[digits["row"].to_numpy()]).filter(pl.col("error") != 0)
    possible = _for_each(missed, {"size": pl.Int64, "kind": pl.String, "mask": pl.Int64}, slips)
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


def history_from_table(tagged: pl.DataFrame, techniques: Sequence[Technique | None]) -> History:
    """The same as a `History` of one `Result` for each row of a `tag_table`, in time order.

    Its other columns are the fields of `Result`, with `time` as a datetime in UTC and `technique`
    as a position in `techniques`.
    """
    older, recent = tagged.head(-RECENT_RESULTS), tagged.tail(RECENT_RESULTS)
    seen = [
        (mask_of(one.credited), mask_of(one.blamed), one.bypass == SET_DIRECTLY)
        if one
        else (0, 0, 0)
        for one in techniques
    ]
    credited, blamed, direct = np.reshape(seen, (-1, 3)).astype(np.int64)[older["technique"]].T
    rows = np.zeros(len(older), ROW)
    rows["skills"] = skills = older["skills"].to_numpy()
    rows["credited"], rows["blamed"] = credited & skills, blamed & skills
    rows["correct"] = correct = older["correct"].to_numpy()
    settled = (direct > 0) | ((rows["blamed"] > 0) & ~correct)
    rows["judged"] = np.where(settled, 0, skills & ~credited & ~blamed)
    rows["suspects"] = older["suspects"].to_numpy() & rows["judged"]
    rows["time"] = older["time"].dt.epoch("us").to_numpy() / 1e6
    rows["seconds"] = np.where(older["skipped"], np.nan, older["seconds"].clip(0, DAY).to_numpy())
    rows["help"] = np.maximum(older["help"].to_numpy(), older["support"].to_numpy())
    rows["retry"] = older["retry"].clip(0, 9).to_numpy()

    history = History()
    history.rows = rows
    fields = [name for name in Result.__slots__ if name in recent.columns]
    history.extend(
        Result(**row | {"technique": techniques[row["technique"]]})
        for row in recent.select(fields).iter_rows(named=True)
    )
    return history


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


def _for_each(
    digits: pl.DataFrame, schema: dict[str, Any], ask: Callable[[int, int], Sequence[Any]]
) -> pl.DataFrame:
    """`digits`, with a row for each thing that `ask` says of it."""
    distinct = digits.select(_DIGIT).unique().iter_rows()
    said = [(*digit, *answer) for digit in distinct for answer in ask(*digit)]
    table = pl.DataFrame(said, dict.fromkeys(_DIGIT, pl.Int64) | schema, orient="row")
    return digits.join(table, on=_DIGIT, maintain_order="left_right")
