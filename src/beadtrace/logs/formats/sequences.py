"""Formats that hold a student's answers as comma-separated lists: three-line and pyKT."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import polars as pl

from beadtrace.errors import InputError
from beadtrace.logs.tabular.cells import as_text, excerpt
from beadtrace.logs.tabular.delimited import decoded, whole_lines
from beadtrace.logs.tabular.sheet import ROW, Sheet, by_position
from beadtrace.logs.tabular.sources import File

THREE_LINES = ("concepts", "responses")
SIX_LINES = ("questions", "concepts", "responses", "timestamps", "usetimes")

_LISTS = (*SIX_LINES, "selectmasks", "is_repeat")
_STUDENTS_A_BLOCK = 2000
_SPREADSHEET_MARKS = str.maketrans("\t;", ",,", '"\N{BYTE ORDER MARK}')
_OUTCOME_LINE = re.compile(r"(\s*[01](\.0)?\s*(,|$))+[,\s]*")


def line_layout(lines: Sequence[str]) -> tuple[str, ...] | None:
    """The lists that follow each student's first line, if the file starts like such a format."""
    first, *rest = list(filter(None, map(_plain, lines))) or [""]

    def holds_outcomes(index: int) -> bool:  # A long line may lie beyond the lines given.
        return len(rest) <= index or bool(_OUTCOME_LINE.fullmatch(rest[index][:4000]))

    if re.fullmatch(r"[0-9]+", first) and rest and holds_outcomes(1):
        return THREE_LINES
    # Some versions of pyKT write the student as a tuple: (7,),120
    if re.fullmatch(r"([^,]+|\([^,]+,\)),[0-9]+", first) and rest and holds_outcomes(2):
        return SIX_LINES
    return None


def lines_sheet(file: File, lists: tuple[str, ...], label: str) -> Sheet:
    """One row per student, as in pyKT's CSVs. Unnamed students are called `label-1` and so on."""
    header = ["uid", *lists]

    def students() -> Iterator[tuple[int | str | None, ...]]:
        every = map(_plain, _lines(file))
        lines = ((number, line) for number, line in enumerate(every, 1) if line)
        for count, (number, opening) in enumerate(lines, 1):
            name, _, length = map(str.strip, opening.rpartition(","))
            if not re.fullmatch(r"[0-9]{1,9}", length):
                raise InputError(
                    f"{file.name}, line {number}: expected a student's number of answers, "
                    f"found {excerpt(opening)}. Each student takes {len(header)} lines."
                )
            own = list(islice(lines, len(lists))) if int(length) else []
            if int(length) and len(own) < len(lists):
                raise InputError(
                    f"{file.name}, line {number}: the file ends inside this student's "
                    f"{len(header)} lines, so it looks truncated. Export it again."
                )
            for at, line in own:
                if line != "NA" and line.count(",") + 1 != int(length):
                    raise InputError(
                        f"{file.name}, line {at}: {line.count(',') + 1} values, but line {number} "
                        f"says {length}. Make them agree."
                    )
            if own:
                values = (None if line == "NA" else line for _, line in own)
                yield number, name or f"{label}-{count}", *values

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        rows, schema = students(), {ROW: pl.Int64, **dict.fromkeys(header, pl.String)}
        while some := list(islice(rows, _STUDENTS_A_BLOCK)):
            yield by_position(pl.DataFrame(some, schema, orient="row"), header, wanted)

    return Sheet(file.name, header, blocks, unit="student at line")


def _plain(line: str) -> str:
    """A line as it was before a spreadsheet padded, quoted or separated it otherwise."""
    return line.translate(_SPREADSHEET_MARKS).strip(", \r")


def _lines(file: File) -> Iterator[str]:
    number = 1
    for block in whole_lines(file):
        lines = decoded(block, file.name, number).removesuffix("\n").split("\n")
        yield from lines
        number += len(lines)


def unfolded(sheet: Sheet) -> Sheet:
    """One row per answer, from one row per student or window."""
    positions = {
        name: at for name in ("uid", "fold", *_LISTS) if (at := sheet.find(name)) is not None
    }
    if "responses" not in positions:
        return sheet
    start = next(sheet.blocks(list(positions.values())), None)
    if start is not None:  # pyKT writes NA for a list that the whole data set lacks.
        absent = [n for n in ("questions", "timestamps", "usetimes") if n in positions]
        for name in (n for n in absent if start[str(positions[n])].is_null().all()):
            del positions[name]
    lists = [name for name in _LISTS if name in positions]
    header = [*positions, "answer number"]

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        answers = 0
        for block in sheet.blocks(list(positions.values())):
            table = pl.DataFrame({n: block[str(at)] for n, at in positions.items()})
            table = table.with_columns(block[ROW], *(_split(table[name]) for name in lists))
            length = table["responses"].list.len()
            for name in lists:
                sheet.cells(block, positions[name]).refuse(
                    table[name].list.len() != length, "It must be as long as the responses."
                )
            blanks = pl.lit(None, pl.String).repeat_by(pl.col("responses").list.len())
            table = table.drop_nulls("responses").with_columns(pl.col(lists).fill_null(blanks))
            table = _without_padding(table.explode(lists))
            new = pl.col("is_repeat").ne_missing("1") if "is_repeat" in lists else pl.col(ROW) >= 0
            table = table.with_columns((new.cum_sum().cast(pl.Int64) + answers).alias(header[-1]))
            answers = table[header[-1]][-1] if table.height else answers
            yield by_position(table, header, wanted)

    return replace(sheet, header=header, blocks=blocks, scan=None)


def _split(lists: pl.Series) -> pl.Series:
    if isinstance(lists.dtype, pl.List):
        return lists.cast(pl.List(pl.String))
    return as_text(lists).str.strip_chars(", ").str.split(",")


def _without_padding(table: pl.DataFrame) -> pl.DataFrame:
    """Overlapping windows mark each answer as selected exactly once."""
    if "selectmasks" in table:
        return table.filter(pl.col("selectmasks").cast(pl.Float64, strict=False) == 1)
    return table.filter(pl.col("responses") != "-1")
