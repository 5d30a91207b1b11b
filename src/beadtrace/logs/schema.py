"""The columns of the attempts table, which has one row per first attempt at a step."""

from collections.abc import Iterable
from typing import IO, TYPE_CHECKING, Any, Union

import polars as pl

from beadtrace.files import StrPath

if TYPE_CHECKING:
    import pandas

TableSource = Union[StrPath, pl.DataFrame, "pandas.DataFrame"]
"""A small table: a path, a URL, or a Polars or pandas frame."""

LogSource = TableSource | pl.LazyFrame | IO[Any] | Iterable[TableSource]
"""A log: a file, folder, pattern, URL or frame, or several of these."""

DEFAULT_WORKSPACE = "all"
KC_SEPARATOR = "~~"

MASTERED, PROMOTED, INCOMPLETE = STATUSES = ("mastered", "promoted", "incomplete")
MATHIA_STATUSES = dict(zip(STATUSES, ("GRADUATED", "PROMOTED", "NOT_COMPLETED"), strict=True))
# The other names that a column of problems may have.
QUESTION_COLUMNS = ("qid", "question_id", "item_id", "question", "item")

# What an attempt was for. The reader keeps every role; each command decides which it uses.
ROLES = ("practice", "scaffold", "pretest", "posttest", "survey")
PRACTICE, SCAFFOLD, PRETEST, POSTTEST, SURVEY = ROLES

ALWAYS: dict[str, pl.DataType] = {
    "student": pl.String(),
    "correct": pl.Boolean(),  # Null only for a lesson, which the option `lessons` keeps.
    "kcs": pl.List(pl.String()),
    "workspace": pl.String(),
    "order": pl.Int64(),
}

OPTIONAL: dict[str, pl.DataType] = {
    "problem": pl.String(),
    "step": pl.String(),
    "time": pl.Datetime("us"),
    "seconds": pl.Float64(),
    "hints": pl.Int32(),
    "errors": pl.Int32(),
    "status": pl.String(),
    "answer": pl.String(),  # What the student gave at the first attempt.
    "role": pl.String(),  # One of `ROLES`, never null.
    # True where nothing stated the `role`, so that the audit may recognise a prompt.
    "role_assumed": pl.Boolean(),
    # The share of full marks, where the log has partial credit. It is 1 where `correct` is.
    "score": pl.Float64(),
    # Counts the visits that follow straight on from one to the same step. Without it, they
    # would be taken for retries when the table is read again.
    "revisit": pl.Int32(),
    # True where `order` counts within one KC only, so the log has no order across KCs.
    "ordered_by_kc": pl.Boolean(),
    # True where the user said that rows which look like copies are separate answers.
    "copies_kept": pl.Boolean(),
}

SCORE = pl.coalesce("^score$", "correct")  # The share of full marks, in any attempts table.
JOINED_KCS = pl.col("kcs").list.join(KC_SEPARATOR).replace("", None)  # As a file holds them.

FLAGS = ("ordered_by_kc", "copies_kept", "role_assumed")

# The value of an optional column in the rows that lack it, where that value is not null.
DEFAULTS: dict[str, Any] = {"role": PRACTICE, "score": pl.col("correct").cast(pl.Float64)}
DEFAULTS |= {"revisit": pl.lit(0, pl.Int32), **{n: pl.lit(n == "role_assumed") for n in FLAGS}}

# Columns that stand beside the attempts table's own while a log is read.
HIDDEN = "__"
POSITION = "__position"  # The row's place in the whole log.
SOURCE = "__source"  # Which of several files the row is from.
VIEW = "__view"  # Which visit to its problem the row is part of.
ATTEMPT = "__attempt"  # Which try at its step the row is, from 1.
IS_HINT = "__is_hint"
STORED = "__stored"  # When a record store received the row.
