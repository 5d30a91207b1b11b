"""Reading a whole log into memory. `typed_rows`, the first step, also serves `batches`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeGuard, Unpack

import polars as pl

from beadtrace.arguments import checked
from beadtrace.logs import attempts
from beadtrace.logs.attempts import Resolved, as_coded, as_table, joined, resolve
from beadtrace.logs.detection import Log, detect
from beadtrace.logs.events import Converter, Remarks
from beadtrace.logs.layout import Layout, contradicts
from beadtrace.logs.options import Options, ReadOptions
from beadtrace.logs.schema import ALWAYS, OPTIONAL, POSITION, ROLES, LogSource
from beadtrace.logs.summary import Summary, Tally, refuse_unusable, summarise
from beadtrace.logs.verdict import OrderSource, Rule
from beadtrace.parallel import grouped, prefetched

_ROWS_AT_ONCE = 400_000


@checked
def read(source: LogSource, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
    """Read a log in any known format as the attempts table.

    source: a path, folder, URL or open file, several of them, or a Polars or pandas frame.
    format: the format's name. By default it is recognised from the header.
    kc_model: one of the log's KC models, or a KC model file to apply to it.
    columns: the column that plays each role, such as {"student": "user_id"}.
    where: conditions that attempts must meet, such as "class=7A". docs/formats.md has the other
        reading options.

    Returns a Polars frame with one row per first attempt, in the order of the input. It always has
    `student`, `correct`, `kcs`, `workspace` and `order`.
    """
    options = Options.of(reading)
    if not _is_attempts_table(source, options):
        return as_table(_read_whole(source, options)[2].attempts)
    if (id(source), *source.shape) in attempts.RESOLVED:
        return source
    # Its cells need no converting, but it may have been joined or repeated since it was read.
    found = resolve(source, Rule())
    found.evidence.refuse_doubts(found.rule, "the frame")
    return attempts.remembered(source) if found.attempts is source else as_table(found.attempts)


def read_with_summary(
    source: Any, coded: bool = False, **options: Unpack[ReadOptions]
) -> tuple[pl.DataFrame, Summary]:
    """Return the table that `read` gives, and a `Summary` of what was dropped and assumed.

    coded: whether to leave names as codes, which `Histories` takes more quickly than text.
    """
    log, remarks, found = _read_whole(source, Options.of(options))
    table = as_coded(found.attempts) if coded else as_table(found.attempts)
    return table, summarise(log, remarks, [Tally.of(found)])


def _read_whole(source: Any, options: Options) -> tuple[Log, Remarks, Resolved]:
    """Read a log into memory and keep its first attempts.

    Returns the opened `Log`, the `Remarks` made in reading it, and the attempts as a `Resolved`.
    """
    log, remarks = detect(source, options), Remarks()
    tables = list(typed_rows(log.layouts, remarks))
    rows = joined(tables) if tables else pl.DataFrame(schema=ALWAYS)
    if log.rule.source is OrderSource.FILE:
        rows = rows.with_columns(pl.int_range(pl.len()).alias(POSITION))
    found = resolve(rows, log.rule)
    refuse_unusable(log, remarks, found.evidence, found.dropped, found.attempts.height)
    return log, remarks, found


def typed_rows(layouts: list[Layout], remarks: Remarks) -> Iterator[pl.DataFrame]:
    """Read some sheets, and yield their rows in order, as blocks with the standard columns.

    Notes and counts of dropped rows are added to `remarks`.
    """
    sheets = ((Converter(layout), layout.sheet.blocks(layout.wanted)) for layout in layouts)
    jobs = ((convert, some) for convert, b in sheets for some in grouped(b, len, _ROWS_AT_ONCE))
    for table, found in prefetched(lambda job: job[0](pl.concat(job[1])), jobs):
        remarks.add(found)
        yield from [table] if table.height else ()


def _is_attempts_table(source: Any, options: Options) -> TypeGuard[pl.DataFrame]:
    """Return whether a source is a frame with the attempts table's columns, types and values.

    Its cells then need no converting. The answer is False if an option would change them.
    """
    changes = replace(options, factors=(), extras=(), lessons=False, content=None) != Options()
    if not isinstance(source, pl.DataFrame) or changes or options.content is not None:
        return False
    schema, kept = source.schema, (*options.factors, *options.extras)
    filled = [name for name in ALWAYS if not (name == "correct" and options.lessons)]
    return (
        all(schema.get(name) == kind for name, kind in ALWAYS.items())
        and not any(source[name].has_nulls() for name in filled)
        and all(schema.get(name, kind) == kind for name, kind in OPTIONAL.items())
        and all(name in schema for name in options.factors)
        and all(schema.get(name, pl.String) == pl.String or name in OPTIONAL for name in kept)
        and ("role" not in schema or set(source["role"].unique()) <= set(ROLES))
        # Where tables with and without scores were joined, converting fills in the missing ones.
        and ("score" not in schema or source["score"].is_null().equals(source["correct"].is_null()))
        and ("score" not in schema or not contradicts(source["score"], source["correct"]).any())
    )
