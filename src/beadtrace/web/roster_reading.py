"""Finding the children's names in a list as schools keep it: titles, ids, totals and all."""

import csv
import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from beadtrace.errors import InputError
from beadtrace.logs import read_cells
from beadtrace.web.models import NAME_LENGTH

Row = Sequence[str]


class Role(Enum):
    """What a column's heading says that it holds."""

    FIRST = auto()
    LAST = auto()
    NAME = auto()
    CHILD = auto()  # "Student" may stand over names or ids, or be the title of the list.


class Line(NamedTuple):
    text: str
    is_name: bool  # False for what looks like a title, a total or a footer.


_CHILD = {"student", "pupil", "child", "children", "learner"}
_FIRST = {"first", "firstname", "given", "forename", "nickname", "known"}
_LAST = {"last", "lastname", "family", "surname"}
_QUALIFIERS = {
    "",
    "legal",
    "christian",
    "preferred",
    "chosen",
    "full",
    "fullname",
    "of",
    "the",
    "a",
    "and",
}
_HEADING_WORDS = _CHILD | _FIRST | _LAST | _QUALIFIERS | {"name"}
_NOT_A_CHILD = re.compile(
    r"\b(totals?|subtotal|average|count|number|students|pupils|children|boys|girls|roster|register"
    r"|list|class|classroom)\b|^(year|grade|form|room|group|page)\s*\d|:|\d[-/.]\d",
    re.IGNORECASE,
)
_LIST_MARK = re.compile(r"^\s*(?:\d+[.)]|[-*\N{BULLET}])\s+")
_ID = re.compile(r"\S*[\d@]\S*")
_TITLE_ROWS = 20


def names_in_file(content: bytes, file_name: str) -> list[Line]:
    """From the first sheet that has headings of names, or else the first with anything on it."""
    sheets = [_tidy(sheet) for sheet in read_cells(content, name=file_name, most_cells=100_000)]
    sheets.sort(key=lambda rows: (not rows, _header_of(rows) is None))
    return _names(sheets[0], file_name) if sheets else []


def names_pasted(text: str) -> list[Line]:
    """One child a line, or cells copied from a spreadsheet, with or without their headings."""
    separator = next((mark for mark in "\t;" if mark in text), ",")
    lines = (_LIST_MARK.sub("", line) for line in text.splitlines())
    cells = [row for line in lines for row in csv.reader([line], delimiter=separator)]
    return _names(_tidy(cells), "The pasted list")


def _tidy(rows: Sequence[Row]) -> list[Row]:
    cells = ([" ".join(cell.split()) for cell in row] for row in rows)
    return [row for row in cells if any(row)]


def _names(rows: list[Row], source: str) -> list[Line]:
    columns: dict[Role, list[int]] = {}
    lines = []
    if (header := _header_of(rows)) is not None:
        lines = [_left_out(row) for row in rows[:header]]
        headings, rows = rows[header], rows[header + 1 :]
        rows = [row for row in rows if row != headings]  # A printed list repeats them each page.
        columns = _name_columns(headings, rows)
    for row in rows:
        words = [cell for cell in row if any(map(str.isalpha, cell))]
        name = _name_under(columns, row) if columns else ""
        # A total's label often stands in another column than the names.
        if words and _NOT_A_CHILD.search(name if any(map(str.isalpha, name)) else words[0]):
            lines.append(_left_out(row))
        elif name or not columns:
            name = name or _name_among(words, source)
            lines.append(Line(name, True) if any(map(str.isalpha, name)) else _left_out(row))
    if lines and not any(line.is_name for line in lines):
        raise InputError(
            f"{source}: no names were found, only lines such as {lines[0].text[:NAME_LENGTH]!r}. "
            "Put the heading Name above the names, or the headings First name and Last name."
        )
    return lines


def _left_out(row: Row) -> Line:
    return Line(" ".join(filter(None, row)), False)


def _role_of(heading: str) -> Role | None:
    """None also for "Parent name" and "Student ID", whose other word says what they hold."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold()
    words = {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced)}
    if not words <= _HEADING_WORDS:
        return None
    if words & _FIRST and words & _LAST:
        return Role.NAME
    if words & _LAST:
        return Role.LAST
    if words & _FIRST or words >= {"preferred", "name"}:
        return Role.FIRST
    if words & {"name", "fullname"}:
        return Role.NAME
    return Role.CHILD if words & _CHILD else None


def _header_of(rows: list[Row]) -> int | None:
    """The row that says most about names. A title says less, and is narrower than the table."""
    widths = [sum(map(bool, row)) for row in rows[:_TITLE_ROWS]]
    scores = {}
    for number, row in enumerate(rows[:_TITLE_ROWS]):
        roles = set(map(_role_of, row)) - {None}
        # Child and Last are surnames too, so alone they count only above the first full row.
        if roles - {Role.CHILD, Role.LAST} or (
            roles and widths[number] > max([0, *widths[:number]])
        ):
            scores[number] = (len(roles - {Role.CHILD}), widths[number])
        elif roles and widths[number] == max(widths) == 1:
            scores[number] = (0, 1)
    return max(scores, key=scores.__getitem__, default=None)


def _name_columns(headings: Row, rows: list[Row]) -> dict[Role, list[int]]:
    """The columns of each role that do hold names, preferred names before legal ones."""
    columns: dict[Role, list[int]] = {}
    for column, heading in sorted(enumerate(headings), key=lambda cell: "legal" in cell[1].lower()):
        cells = [row[column] for row in rows if column < len(row) and row[column]]
        if (role := _role_of(heading)) and 2 * sum(map(_is_id, cells)) < len(cells):
            columns.setdefault(role, []).append(column)
    is_title = sum(map(bool, headings)) == 1 and any(sum(map(bool, row)) > 1 for row in rows)
    return {} if is_title else columns


def _name_under(columns: dict[Role, list[int]], row: Row) -> str:
    def cell(role: Role) -> str:
        return next((row[c] for c in columns.get(role, []) if c < len(row) and row[c]), "")

    first, last, name = cell(Role.FIRST), cell(Role.LAST), cell(Role.NAME) or cell(Role.CHILD)
    given = first if first and (last or not name) else name
    # Beside a surname, the column Name holds either the first name or the whole one.
    whole = given.casefold().endswith(f" {last.casefold()}") or given.startswith(f"{last},")
    return given if whole else f"{given} {last}".strip()


def _name_among(words: list[str], source: str) -> str:
    """With no headings: the one or two cells that are no number, date or id."""
    parts = [cell for cell in words if not _is_id(cell)]
    if len(parts) > 2:
        raise InputError(
            f"{source}: {', '.join(words)[:NAME_LENGTH]!r} holds more than a name. Put one child "
            "on each line, or put the heading Name above the names."
        )
    return " ".join(parts)


def _is_id(cell: str) -> bool:
    return bool(_ID.fullmatch(cell)) or not any(map(str.isalpha, cell))
