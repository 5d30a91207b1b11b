"""Reading a log into memory, and the stream of typed rows that every way of reading shares."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import call
from typing import Any, Unpack

import polars as pl

from beadtrace.errors import InputError
from beadtrace.logs.detection import Log, detect
from beadtrace.logs.events import POSITION, SOURCE, Converter, Events, Remarks
from beadtrace.logs.options import Options, ReadOptions
from beadtrace.logs.schema import ALWAYS, OPTIONAL
from beadtrace.logs.settling import Rule, Settled, may_hold_copies, settle
from beadtrace.logs.summary import Summary, Tally, refuse_empty, summarise
from beadtrace.logs.tabular.flow import ahead, filled
from beadtrace.progress import Progress, silent

_ROWS_AT_ONCE = 200_000


def read(source: Any, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
    """Read a log as the attempts table: one row per first attempt, in the order of the input.

    source: a path, folder or URL, several of them, or a Polars or pandas frame.
    reading: `format`, `kc_model`, `columns` and the other `ReadOptions`.
    """
    options = Options.of(reading)
    if _is_attempts_table(source, options):
        return source  # type: ignore[no-any-return]
    return without_positions(_read_whole(Reading(source, options)).attempts)


def read_with_summary(source: Any, **options: Unpack[ReadOptions]) -> tuple[pl.DataFrame, Summary]:
    """`read`, and what it found, dropped and assumed."""
    reading = Reading(source, Options.of(options))
    settled = _read_whole(reading)
    return without_positions(settled.attempts), reading.summary([Tally.of(settled)])


def without_positions(attempts: pl.DataFrame) -> pl.DataFrame:
    """Settled rows as the attempts table, its own columns first."""
    own = [name for name in (*ALWAYS, *OPTIONAL) if name in attempts]
    rest = [name for name in attempts.columns if name not in (*own, POSITION, SOURCE)]
    return pl.DataFrame([attempts[name] for name in (*own, *rest)])


def _is_attempts_table(source: Any, options: Options) -> bool:
    if (
        not isinstance(source, pl.DataFrame)
        or options.format
        or options.kc_model
        or options.columns
    ):
        return False
    schema = source.schema
    return (
        all(
            schema.get(name) == kind and not source[name].has_nulls()
            for name, kind in ALWAYS.items()
        )
        and all(schema.get(name, kind) == kind for name, kind in OPTIONAL.items())
        and all(schema.get(name) == pl.String or name in OPTIONAL for name in options.factors)
        and all(schema.get(name, pl.String) == pl.String for name in options.extras)
        and not may_hold_copies(source)
    )


def _read_whole(reading: "Reading") -> Settled:
    settled = settle(reading.joined(list(reading.events())), reading.rule)
    if settled.attempts.is_empty():
        raise refuse_empty(reading.log, reading.dropped + settled.dropped)
    return settled


class Reading:
    """One pass over a log, which keeps count of what it drops."""

    def __init__(self, source: Any, options: Options, progress: Progress = silent) -> None:
        self.log: Log = detect(source, options)
        self.progress = progress
        self.is_finished = False
        self.remarks: list[Remarks] = []
        self.empty = pl.DataFrame()  # No rows, and every column that any file has.
        self.is_uniform = True  # Every file has the same columns.
        layouts = self.log.layouts
        self.rule = Rule(
            actions=layouts[0].actions,
            order_is_id=layouts[0].format.order_is_id,
            counted=any(layout.order_source == "order" for layout in layouts),
            can_tie=any(layout.order_source != "file" for layout in layouts),
        )

    def events(self) -> Iterator[pl.DataFrame]:
        """Blocks of typed rows, in the order of the input."""
        position = 0
        for source, events in ahead(call, self._conversions()):
            self.remarks.append(events.remarks)
            table = self.placed(events.table, source, position)
            self.meet(table)
            position += table.height
            yield table
        self.is_finished = True
        if not position:
            raise refuse_empty(self.log, self.dropped)
        if self.log.layouts[0].mappings and not any(r.mapped for r in self.remarks):
            raise InputError(
                f"{self.log.layouts[0].sheet.name}: none of its steps is in the KC model "
                f"{self.log.layouts[0].kc_model!r}. Use a KC model of the same data set."
            )

    @property
    def dropped(self) -> Counter[str]:
        return sum((remarks.dropped for remarks in self.remarks), Counter[str]())

    def placed(self, events: pl.DataFrame, source: int, first: int) -> pl.DataFrame:
        """Rows with their place in the log: the number of their file, and their position."""
        positions = pl.int_range(first, first + events.height, eager=True)
        order = [] if "order" in events else [positions.alias("order")]
        files = [pl.lit(source, pl.UInt32).alias(SOURCE)] if len(self.log.layouts) > 1 else []
        return events.with_columns(*order, positions.alias(POSITION), *files)

    def meet(self, table: pl.DataFrame) -> None:
        """Take note of a table's columns, so that `joined` can give them to every other."""
        if not self.empty.width:
            self.empty = table.clear()
        elif table.schema != self.empty.schema:
            self.is_uniform = False
            self.empty = self.joined([table.clear()])

    def joined(self, tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
        if self.is_uniform:
            return pl.concat(tables)
        table = pl.concat([self.empty, *tables], how="diagonal_relaxed")
        flags = [pl.col("ordered_by_kc").fill_null(False)] if "ordered_by_kc" in table else []
        return table.with_columns(flags)

    def summary(self, tallies: Sequence[Tally]) -> Summary:
        levels = [remarks.levels for remarks in self.remarks if remarks.levels is not None]
        return summarise(self.log, Tally.total(tallies), self.dropped, levels)

    def _conversions(self) -> Iterator[Callable[[], tuple[int, Events]]]:
        total, done = sum(file.size for file in self.log.files), 0
        files = {file.name: file for file in self.log.files}

        def converted(source: int, convert: Converter, block: pl.DataFrame) -> tuple[int, Events]:
            return source, convert(block)

        for source, layout in enumerate(self.log.layouts):
            convert, file = Converter(layout), files.get(layout.sheet.name)
            for blocks in filled(layout.sheet.blocks(layout.wanted), len, _ROWS_AT_ONCE):
                yield partial(converted, source, convert, pl.concat(blocks))
                if file:
                    self.progress("Reading", done + file.size * file.share_read, total)
            done += file.size if file else 0
        self.progress("Reading", 1, 1)
