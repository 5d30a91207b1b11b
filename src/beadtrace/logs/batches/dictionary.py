"""Names as numbers, which makes scratch files half the size and several times quicker."""

from dataclasses import dataclass, field

import polars as pl

from beadtrace.logs.schema import ALWAYS

_JOINER = "\0"
_MOST_NAMES = 300_000  # A column with more is left as text, since each reader loads every name.


@dataclass
class Dictionary:
    """Gives a code to each name in a log's text columns, and to each list of KCs."""

    # Polars keeps a coding only while some column has it.
    codings: dict[str, pl.Series] = field(default_factory=dict)

    def encoded(self, table: pl.DataFrame) -> pl.DataFrame:
        codes = []
        for column in (c for c in table if c.dtype == pl.String or c.name == "kcs"):
            empty = pl.Series([], dtype=pl.Categorical(pl.Categories.random()))
            coding = self.codings.setdefault(column.name, empty).dtype
            if column.name == "workspace" or len(self.names_in(column.name)) <= _MOST_NAMES:
                text = _joined(column) if column.name == "kcs" else column
                codes.append(text.cast(coding).to_physical())
        return table.with_columns(codes)

    def names_in(self, column: str) -> pl.Series:
        coding = self.codings[column].dtype
        assert isinstance(coding, pl.Categorical)
        return coding.categories.to_series().alias(column)

    def names(self) -> pl.DataFrame:
        """One row, with each column's names as a list in the order of their codes."""
        columns = {name: self.names_in(name) for name in self.codings}
        lists = columns["kcs"].str.split(_JOINER).list.filter(pl.element() != "")
        columns["kcs"] = lists.cast(ALWAYS["kcs"])
        return pl.DataFrame([column.implode() for column in columns.values()])


def decoded(table: pl.DataFrame, names: dict[str, pl.Series]) -> pl.DataFrame:
    coded = (c for c in table if c.name in names and c.dtype == pl.UInt32)
    return pl.DataFrame(
        {c.name: c for c in table} | {c.name: names[c.name].gather(c) for c in coded}
    )


def _joined(kcs: pl.Series) -> pl.Series:
    lengths = kcs.list.len()
    if lengths.max() == 1:
        return kcs.explode(empty_as_null=True).fill_null("")
    return kcs.list.join(_JOINER)
