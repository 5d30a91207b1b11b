"""Pack a long history from a table, which is much quicker than making a `Result` of each row."""

from collections.abc import Sequence
from functools import lru_cache
from types import SimpleNamespace

import numpy as np
import polars as pl

from beadtrace.soroban.calculations import from_text
from beadtrace.soroban.technique import Technique
from beadtrace.tutor import history
from beadtrace.tutor.history import History, Result, Rows, tags_of

_TAGS = pl.Schema({"skills": int, "load": int, "suspects": int, "weight": float, "signature": str})
_technique_masks = lru_cache(2**14)(history.technique_masks)


def tag_table(results: pl.DataFrame) -> pl.DataFrame:
    """Add each problem's skills and length, and any typical slip, to a table of answers.

    The table has `terms`, as text, and the answers `given`. A copy is returned, with the values of
    `tags_of` in the new columns `skills`, `load`, `suspects`, `weight` and `signature`.
    """
    tags = map(tags_of, map(from_text, results["terms"].to_list()), results["given"].to_list())
    return results.hstack(pl.DataFrame(list(zip(*tags, strict=True)) or None, _TAGS, orient="col"))


def rows_from_table(tagged: pl.DataFrame, techniques: Sequence[Technique | None]) -> Rows:
    """Convert a table of answers from `tag_table` into the NumPy rows that a `History` holds.

    Besides the columns that `tag_table` adds, the table needs the fields of `Result`, with `time`
    as a datetime in UTC and `technique` as a position in `techniques`.
    """
    seen = np.array(list(map(_technique_masks, techniques)), np.int64).reshape(-1, 3)
    numbers = tagged.select(pl.exclude(pl.String).to_physical())
    answers = SimpleNamespace(**{column.name: column.to_numpy() for column in numbers})
    tags = answers.skills, answers.load, answers.suspects, answers.weight
    return history.pack(answers, tags, seen[answers.technique].T, answers.time / 1e6)


def history_of_rows(rows: Rows, latest: Sequence[Result] = ()) -> History:
    """Make a `History` from packed `rows`, in time order, followed by the results `latest`.

    Estimates need only rows. To plan a problem or judge tiredness, pass the last `RECENT_RESULTS`
    as `latest`.
    """
    whole = History()
    whole.rows = rows
    whole.extend(latest)
    return whole
