"""Query results as Polars tables. Django's own conversion of each cell takes four times as long."""

from typing import Any

import polars as pl
from django.db import connection
from django.db.models import F, IntegerField, QuerySet, TextField
from django.db.models.functions import Cast

TIME = pl.Datetime("us")  # In UTC.


def table_of(records: QuerySet[Any], schema: dict[str, Any]) -> pl.DataFrame:
    """The fields that `schema` names, in its types."""
    plain: dict[Any, Any] = {TIME: TextField(), pl.Boolean: IntegerField()}
    fields = (
        Cast(name, plain[kind]) if kind in plain else F(name) for name, kind in schema.items()
    )
    with connection.cursor() as cursor:
        cursor.execute(*records.values_list(*fields).query.sql_with_params())
        columns = list(zip(*cursor.fetchall(), strict=True)) or [()] * len(schema)
    return pl.DataFrame(
        [_column(*field, cells) for field, cells in zip(schema.items(), columns, strict=True)]
    )


def _column(name: str, kind: Any, cells: tuple[Any, ...]) -> pl.Series:
    if kind == TIME:
        text = pl.Series(name, cells, pl.String).str.strip_suffix("+00")
        return text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", cache=False)
    return pl.Series(name, cells, pl.Int64 if kind == pl.Boolean else kind).cast(kind)
