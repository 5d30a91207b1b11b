"""The headerless layouts of research code: three-line, AKT's, pyKT's and hmm-scalable's."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from beadtrace.errors import InputError
from beadtrace.logs.formats.base import OUTCOMES, RIGHT, WRONG, Format, Found, roles
from beadtrace.logs.options import Options
from beadtrace.logs.tabular import File, as_text, excerpt, text_sheet
from beadtrace.logs.tabular.sheet import ROW, Sheet, by_position, sheet_of_rows

# The lists that follow each student's first line, in each layout.
_THREE_LINES = ("concepts", "responses")
_FOUR_LINES = ("questions", *_THREE_LINES)
_SIX_LINES = (*_FOUR_LINES, "timestamps", "usetimes")

_LISTS = (*_SIX_LINES, "selectmasks", "is_repeat")
_SPREADSHEET_MARKS = str.maketrans("\t;", ",,", '"')
_OUTCOME_LINE = re.compile(r"(\s*[01](\.0)?\s*(,|$))+[,\s]*")
# Some versions of pyKT write the student as a tuple: (7,),120
_OPENING = re.compile(r"([^,]+|\([^,]+,\)),[0-9]+")
# pyKT writes one data set many times over. Each of these sets of files holds it once.
_PYKT_FILES = re.compile(r"data|(train_valid|test)(_\w+)?")
_PYKT_WHOLES = ({"data"}, {"train_valid", "test"}, {"train_valid_sequences", "test_sequences"})
_HMM_FIELDS = ["correct", "student", "step", "kc"]
_HMM_LINE = re.compile(r'"?([12](\.0)?|\.)"?(\t[^\t]*){3}\t?')


def _line_layout(text: str) -> tuple[str, ...] | None:
    """Recognise a three-, four- or six-line sequence file from the start of its text.

    Returns the names of the lines that follow each student's first, or None for any other file.
    """
    lines = map(_plain, re.split(r"\r\n|\r|\n", text, maxsplit=30)[:30])
    first, *rest = list(filter(None, lines)) or [""]

    def holds_outcomes(index: int) -> bool:  # A long line may lie beyond the lines given.
        return len(rest) <= index or bool(_OUTCOME_LINE.fullmatch(rest[index][:4000]))

    if re.fullmatch(r"[0-9]+", first) and rest and holds_outcomes(1):
        return _THREE_LINES
    is_matrix = len(rest) > 2 and not re.search(r"[^01,]", "".join([first, *rest]))
    if not (_OPENING.fullmatch(first) and rest) or is_matrix:
        return None
    if len(rest) == 2 or not (holds_outcomes(2) and holds_outcomes(6) | holds_outcomes(8)):
        return _THREE_LINES if all(map(holds_outcomes, (1, 4, 7))) and first[0].isdigit() else None
    stated = first.rpartition(",")[2]
    are_lists = [line == "NA" or str(line.count(",") + 1) == stated for line in rest[:5]]
    is_six = all(are_lists[:-1]) and len(rest) not in (3, 7) and holds_outcomes(8)
    return _SIX_LINES if is_six else _FOUR_LINES


def _students(file: File, lists: tuple[str, ...], label: str) -> Iterator[Sequence[Any]]:
    """Yield a row for each student in a sequence file: line number, id, and each list as text.

    Students without an id are named `label-1`, `label-2` and so on.
    """
    every = (_plain(line.decode()) for block in file.text() for line in block.splitlines())
    lines = ((number, line) for number, line in enumerate(every, 1) if line)
    for count, (number, opening) in enumerate(lines, 1):
        name, _, last = map(str.strip, opening.rpartition(","))
        place, size = f"{file.name}, line {number}", f"Each student takes {len(lists) + 1} lines."
        if not re.fullmatch(r"[0-9]{1,18}", last):
            raise InputError(f"{place}: {excerpt(opening)} does not end in a number. {size}")
        is_akt = name and lists != _SIX_LINES  # An index and the student, with no length.
        if not (is_akt or int(last)):
            continue
        if len(own := list(islice(lines, len(lists)))) < len(lists):
            raise InputError(f"{place}: the file ends inside this student. {size}")
        stated, length = (own[0][0], own[0][1].count(",") + 1) if is_akt else (number, int(last))
        for at, line in own:
            if line != "NA" and line.count(",") + 1 != length:
                cause = f"{line.count(',') + 1} values, but line {stated} says {length}"
                raise InputError(f"{file.name}, line {at}: {cause}. Make them agree.")
        student = last if is_akt else name or f"{label}-{count}"
        yield number, student, *(None if line == "NA" else line for _, line in own)


def _plain(line: str) -> str:
    """Strip from a line the quotes, padding and changed separators that a spreadsheet may add."""
    return line.translate(_SPREADSHEET_MARKS).strip(", \r")


def _format(name: str, lists: tuple[str, ...]) -> Format:
    """Declare the `Format` of a file in which each student has a first line, then these lists."""

    def reshape(found: list[Found], others: list[Found], options: Options) -> None:
        found[:], labels = _without_pykt_duplicates(found), Counter[str]()
        for one in found:
            if (file := one.file) and not one.sheet:
                rows = partial(_students, file, lists, file.stem + "+" * labels[file.stem])
                one.sheet = sheet_of_rows(file.name, ["uid", *lists], rows, unit="student at line")
                labels[file.stem] += 1
            one.sheet = _one_row_per_answer(one.table)

    return Format(
        name,
        roles(student="uid", kc="concepts", problem="questions", time="timestamps")
        | roles(correct="responses", seconds="usetimes", order="answer number"),
        marks=("concepts|questions",) * (lists == _SIX_LINES),  # Only pyKT also writes tables.
        fits_text=lambda text: _line_layout(text) == lists,
        reshape=reshape,
        kc_separator="_",
        outcomes={**OUTCOMES, "-1": None},
        prepared=True,
        order_is_id=True,
        in_sittings=True,
        milliseconds=True,
    )


def _without_pykt_duplicates(found: list[Found]) -> list[Found]:
    """Return the tables found, without those of pyKT's output files that repeat others' answers."""
    files = {one: one.file for one in found if one.file and _PYKT_FILES.fullmatch(one.file.stem)}

    def is_spare(file: File) -> bool:
        stems = {f.stem for f in files.values() if Path(f.name).parent == Path(file.name).parent}
        return file.stem not in next((whole for whole in _PYKT_WHOLES if whole <= stems), stems)

    return [one for one in found if not (one in files and is_spare(files[one]))]


def _one_row_per_answer(sheet: Sheet) -> Sheet:
    """Expand a sheet with a row of lists for each student into one with a row per answer.

    Padding is dropped, and so are answers that overlapping windows repeat. A sheet with no
    `responses` column is returned unchanged.
    """
    positions = sheet.positions(("uid", "fold", *_LISTS))
    if "responses" not in positions:
        return sheet
    for start in islice(sheet.blocks(list(positions.values())), 1):
        # pyKT writes NA for a list that the whole data set lacks.
        absent = {name for name, at in positions.items() if not start[str(at)].count()}
        positions = sheet.positions(n for n in positions if n not in absent - {*_THREE_LINES})
    lists, header = [name for name in _LISTS if name in positions], [*positions, "answer number"]
    # Overlapping windows mark each answer as selected exactly once. Padding is -1.
    is_selected = pl.col("selectmasks").cast(pl.Float64, strict=False) == 1
    is_answer = is_selected if "selectmasks" in lists else pl.col("responses") != "-1"
    is_new = pl.col("is_repeat").ne_missing("1") if "is_repeat" in lists else pl.col(ROW) >= 0

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        answers = 0
        for block in sheet.blocks(list(positions.values())):
            table = block.select(ROW, **{name: str(at) for name, at in positions.items()})
            table = table.with_columns(_split(table[name]) for name in lists)
            for name in lists:
                differs = table[name].list.len() != table["responses"].list.len()
                advice = "It must be as long as the responses."
                sheet.cells(block, positions[name]).refuse(differs, advice)
            blanks = pl.lit(None, pl.String).repeat_by(pl.col("responses").list.len())
            table = table.drop_nulls("responses").with_columns(pl.col(lists).fill_null(blanks))
            table = table.explode(lists).filter(is_answer)
            table = table.with_columns((is_new.cum_sum().cast(int) + answers).alias(header[-1]))
            answers = table[header[-1]][-1] if table.height else answers
            yield by_position(table, header, wanted)

    return replace(sheet, header=header, blocks=blocks)


def _split(lists: pl.Series) -> pl.Series:
    if isinstance(lists.dtype, pl.List):
        return lists.cast(pl.List(pl.String))
    return as_text(lists).str.strip_chars(", ").str.split(",")


def _is_hmm(text: str) -> bool:
    lines = text[:20_000].splitlines()
    start = [line for line in lines[:-1] or lines if line.strip()][:3]
    is_matrix = not re.search(r"[^01\s]", text[:20_000])
    return bool(start) and all(map(_HMM_LINE.fullmatch, start)) and not is_matrix


_LAYOUTS = {"pykt": _SIX_LINES, "three-line": _THREE_LINES, "four-line": _FOUR_LINES}
FORMATS = [_format(name, lists) for name, lists in _LAYOUTS.items()]
HMM_SCALABLE = Format(
    "hmm-scalable",
    {role: role for role in _HMM_FIELDS},
    fits_text=_is_hmm,
    open=lambda file: text_sheet(file, _HMM_FIELDS, "\t"),
    prepared=True,
    kc_separator="~",
    no_kc=(".",),
    outcomes={"1": RIGHT, "2": WRONG},
    advice="This format has 1 for a right answer and 2 for a wrong one.",
)
