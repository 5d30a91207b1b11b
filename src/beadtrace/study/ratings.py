"""Read teachers' ratings of skills, and measure how well the tutor's estimates agree."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from beadtrace.evaluation.intervals import FEWEST_STUDENTS, bootstrap
from beadtrace.files import StrPath
from beadtrace.logs import read_table

FEWEST_RATINGS = 20
WIDEST_INTERVAL = 0.3  # A correlation counts as known once its 95% interval is this narrow.
_RATINGS = pl.Schema({"student": str, "kc": str, "rating": float, "estimate": float})


@dataclass(frozen=True)
class RatingAgreement:
    """The rank correlation between teachers' ratings and the tutor's estimates."""

    ratings: int = 0
    students: int = 0
    correlation: float | None = None  # Spearman's; None where the ratings cannot support one.
    low: float | None = None
    high: float | None = None
    students_needed: int | None = None  # To narrow the interval to `WIDEST_INTERVAL`.
    by_rating: list[dict[str, Any]] = field(default_factory=list)  # Quartiles of the estimates.


def ratings_path(log: StrPath) -> Path:
    """Give the path of the ratings that go with a log: class-ratings.csv for class.parquet."""
    path = Path(str(log).removesuffix(".gz"))
    return path.parent / f"{path.stem}-ratings.csv"


def read_ratings(sources: Sequence[StrPath | pl.DataFrame]) -> pl.DataFrame:
    """Read files or tables of ratings into one table of student, kc, rating and estimate.

    Of the rows that have both a rating and an estimate, it keeps the last for each student and KC.
    """
    parts = [_RATINGS.to_frame()]
    for source in sources:
        table = read_table(source, required=_RATINGS.names(), aliases={"kc": ["skill"]})
        for column in ("student", "kc"):
            table.refuse(pl.col(column).is_null(), column, "Name the student and the KC rated.")
        rating, estimate = table.numbers("rating"), table.numbers("estimate", 0, 1)
        parts.append(table.rows.select("student", "kc", rating=rating, estimate=estimate))
    key = ["student", "kc"]
    return pl.concat(parts).drop_nulls().unique(key, keep="last").sort(key)


def measure_agreement(ratings: pl.DataFrame, seed: int) -> RatingAgreement:
    """Estimate Spearman's correlation between teachers' ratings and the tutor's estimates.

    Returns a `RatingAgreement`, with a 95% interval from resampling students. It has only the
    counts if the ratings are too few, or if they or the estimates are all alike.
    """
    students = ratings["student"].n_unique()
    varied = min(ratings["rating"].n_unique(), ratings["estimate"].n_unique()) > 1
    if students < FEWEST_STUDENTS or ratings.height < FEWEST_RATINGS or not varied:
        return RatingAgreement(ratings.height, students)

    x, y = pl.col("x"), pl.col("y")
    sums = (
        ratings.with_columns(x=pl.col("rating").rank(), y=pl.col("estimate").rank())
        .group_by("student", maintain_order=True)
        .agg(pl.len(), x.sum(), y.sum(), xx=(x * x).sum(), yy=(y * y).sum(), xy=(x * y).sum())
        .drop("student")
        .to_numpy()
    )
    value, low, high, _ = bootstrap(lambda drawn: _pearson_from_sums(drawn @ sums), students, seed)
    excess = (high - low) / WIDEST_INTERVAL
    needed = int(np.ceil(students * excess**2)) if excess > 1 else None
    estimate = pl.col("estimate")
    by_rating = ratings.group_by("rating").agg(
        ratings=pl.len(),
        q1=estimate.quantile(0.25, "linear"),
        median=estimate.median(),
        q3=estimate.quantile(0.75, "linear"),
    )
    quartiles = by_rating.sort("rating").to_dicts()
    return RatingAgreement(ratings.height, students, value, low, high, needed, quartiles)


def _pearson_from_sums(sums: Any) -> Any:
    """Compute Pearson's r from the count and the sums of x, y, xx, yy and xy, in that order.

    It is NaN if x or y is constant.
    """
    n, x, y, xx, yy, xy = sums.T
    return np.clip((n * xy - x * y) / np.sqrt((n * xx - x * x) * (n * yy - y * y)), -1, 1)
