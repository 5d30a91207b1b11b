"""The `where` option, which keeps only the attempts that meet some conditions."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

import polars as pl

from beadtrace.errors import InputError, Option
from beadtrace.logs.kc_names import decoded
from beadtrace.logs.options import Condition
from beadtrace.logs.schema import ALWAYS, HIDDEN, OPTIONAL
from beadtrace.logs.tabular import TRUTH, code_of, header_key, tidy

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def own_column(condition: Condition) -> str | None:
    """Return the name of the standard attempts column that a condition tests, or else None."""
    name = re.sub("^kc$", "kcs", header_key(condition.column))
    return name if name in ALWAYS or name in OPTIONAL else None


def column_of(condition: Condition) -> str:
    """Return the name of the hidden column that holds the values which a condition tests."""
    return f"{HIDDEN}{is_comparison(condition):d}{header_key(condition.column)}"


def is_comparison(condition: Condition) -> bool:
    return condition.operator in _COMPARISONS


def is_number(condition: Condition) -> bool:
    return re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)", condition.value, re.ASCII) is not None


def kept(attempts: pl.DataFrame, conditions: Sequence[Condition]) -> pl.DataFrame:
    """Return the attempts that meet every condition. Several `=` on one column are alternatives."""
    alternatives: dict[str | int, list[pl.Expr]] = defaultdict(list)
    for number, condition in enumerate(conditions):
        name = column_of(condition) if column_of(condition) in attempts else own_column(condition)
        if name is None or name not in attempts:
            raise _refuse(condition, f"the log has no {name}")
        values = decoded(attempts.select(name)).to_series()
        test = _test(pl.lit(values), values.dtype, condition).fill_null(False)
        test = ~test if condition.operator == "!=" else test
        alternatives[name if condition.operator == "=" else number].append(test)
    return attempts.filter(map(pl.any_horizontal, alternatives.values()))


def _test(column: pl.Expr, dtype: pl.DataType, condition: Condition) -> pl.Expr:
    """Build the Polars expression that tests one condition on a column of the given type."""
    compare: Callable[..., pl.Expr] = _COMPARISONS.get(condition.operator, operator.eq)
    value = condition.value
    if dtype == pl.Datetime and value:
        start, end = _period(condition)
        if not is_comparison(condition):
            return column.is_between(start, end, closed="left")
        edge = start if condition.operator in ("<", ">=") else end
        return column < edge if "<" in condition.operator else column >= edge
    if is_comparison(condition) or (dtype.is_numeric() and value):
        if not is_number(condition) or dtype == pl.List:
            raise _refuse(condition, "this takes a column of numbers and a number")
        return compare(column.cast(pl.Float64, strict=False), float(value))
    name = tidy(pl.Series([value]))[0]
    if dtype == pl.List:
        return column.list.len() == 0 if name is None else column.list.contains(name)
    if dtype == pl.Boolean:
        if code_of(value) not in TRUTH:
            raise _refuse(condition, "write true or false")
        return column == TRUTH[code_of(value)]
    if name is not None and name.lower() in ("true", "false"):  # Each program has its own case.
        return column.str.to_lowercase().eq(name.lower())
    return column.is_null() if name is None else column.eq(name)


def _period(condition: Condition) -> tuple[pl.Expr, pl.Expr]:
    """Return the start and exclusive end of the period that a condition's value names.

    The period is a year, month, day, minute, second or instant. Both results are Polars
    expressions.
    """
    text = condition.value
    length = {4: "1y", 7: "1mo", 10: "1d", 16: "1m", 19: "1s"}.get(len(text), "1us")
    try:
        start = datetime.fromisoformat(text + "0000-01-01"[len(text) :])
    except ValueError:
        raise _refuse(condition, "write the date as 2026-01-31, 2026-01 or 2026") from None
    if start.tzinfo:
        start, length = start.astimezone(UTC).replace(tzinfo=None), "1s"
    return pl.lit(start), pl.lit(start).dt.offset_by(length)


def _refuse(condition: Condition, cause: str) -> InputError:
    return InputError(Option("where", "".join(condition)), f": {cause}.")
