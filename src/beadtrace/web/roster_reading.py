"""Find the children's names in a list as schools keep it: titles, ids, totals and all.

The headings give only a first guess at what each column holds. The teacher can overrule it.
"""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

from django.db.models import TextChoices

from beadtrace.logs import read_cells
from beadtrace.web.models import NAME_LENGTH

Row = Sequence[str]
Sheet = Sequence[Row]


class Role(TextChoices):
    """Which part of a child's name a column of an uploaded class list holds, if any.

    Where a role comes again, a second list begins beside the first.
    """

    NONE = "none", "Leave out"
    NAME = "name", "Whole name"
    FIRST = "first", "First name"
    PREFERRED = "preferred", "Preferred name"
    LAST = "last", "Last name"


class Line(NamedTuple):
    text: str
    is_name: bool  # False for what looks like a title or a total, and for cells left over.


class Column(NamedTuple):
    heading: str
    cells: list[str]  # Those under the heading that are not empty.


_CHILD = {"student", "pupil", "child", "children", "learner"}
_FIRST = {"first", "firstname", "given", "forename"}
_LAST = {"last", "lastname", "family", "surname"}
_PREFERRED = {"preferred", "chosen", "nickname", "known"}
_QUALIFIERS = {"", "legal", "christian", "full", "fullname", "of", "the", "a", "and", "name"}
_NOT_A_CHILD = re.compile(
    r"\b(totals?|subtotal|average|count|number|students|pupils|children|boys|girls|roster|register"
    r"|list|class|classroom)\b|^(year|grade|form|room|group|page)\s*\d|:|\d[-/.]\d",
    re.IGNORECASE,
)
_LIST_MARK = re.compile(r"^\s*(?:\d+[.)]|[-*\N{BULLET}])\s+")
_ID = re.compile(r"\S*[\d@]\S*")
_TITLE_ROWS, _MOST_COLUMNS = 20, 200


def sheets_of(pasted: str, content: bytes | None, file_name: str) -> list[Sheet]:
    """Read a pasted class list and any uploaded file into a list of sheets, each rows of text.

    Sheets with a heading for names come first, and empty ones are left out.
    """
    separator = next((mark for mark in "\t;" if mark in pasted), ",")
    lines = (_LIST_MARK.sub("", line) for line in pasted.splitlines())
    grids = [[row for line in lines for row in csv.reader([line], delimiter=separator)]]
    if content is not None:
        grids += read_cells(content, name=file_name, most_cells=100_000)
    return sorted(filter(None, map(_tidy, grids)), key=lambda sheet: _header_of(sheet) is None)


def columns_of(sheet: Sheet) -> list[Column]:
    _, headings, rows = _parts(sheet)
    return [
        Column(heading, list(filter(None, cells)))
        for heading, *cells in zip_longest(headings, *rows, fillvalue="")
    ]


def guess_roles(sheet: Sheet) -> list[Role]:
    """Return a guessed `Role` for each column of a class list: which part of a name it holds.

    It goes by the headings or, where they do not say, by the cells.
    """
    columns, headings = columns_of(sheet), _parts(sheet)[1]
    has_names = [2 * sum(map(_is_id, cells)) < len(cells) for _, cells in columns]
    roles = [
        _role_of(column.heading) if is_text else Role.NONE
        for column, is_text in zip(columns, has_names, strict=True)
    ]
    for number, column in enumerate(columns):  # A legal name gives way to another of its kind.
        if "legal" in _words(column.heading) and roles.count(roles[number]) > 1:
            roles[number] = Role.NONE
    is_title = sum(map(bool, headings)) == 1 < sum(has_names)
    if set(roles) != {Role.NONE} and not is_title:
        return roles
    roles = []
    for is_text, members in groupby(zip(has_names, columns, strict=True), lambda pair: pair[0]):
        run = [column.cells for _, column in members]
        whole = all(2 * sum(" " in cell for cell in cells) > len(cells) for cells in run)
        if is_text and (whole or len(run) == 1 or len(run) > 2 > len(sheet)):
            roles += [Role.NAME] * len(run)
        else:
            roles += ([Role.FIRST, Role.LAST] * is_text + [Role.NONE] * len(run))[: len(run)]
    return roles


def lines_of(sheet: Sheet, roles: Sequence[str]) -> list[Line]:
    """Read the children's names from a class list as `Line`s, given each column's `Role`.

    Titles, totals and what is left of each row are listed too, with `is_name` false.
    """
    titles, _, rows = _parts(sheet)
    rows = [[*row, *[""] * (len(roles) - len(row))] for row in rows]
    lists, lines, others = _lists_in(rows, roles), [], list(titles)
    for row in rows:
        names = [name for columns in lists if not _is_id(name := _name_in(row, columns))]
        if any(not _NOT_A_CHILD.search(name) for name in names):
            lines += [Line(name, not _NOT_A_CHILD.search(name)) for name in names]
            read = _words(" ".join(names))
            row = [
                cell
                for cell, role in zip(row, roles, strict=True)
                if not (_is_id(cell) if role == Role.NONE else _words(cell) <= read)
            ]
        others.append(row)
    texts = dict.fromkeys(" ".join(filter(None, row)) for row in others)
    return lines + [Line(text, False) for text in texts if text]


def _lists_in(rows: Sheet, roles: Sequence[str]) -> list[dict[str, int]]:
    """Group the columns into side-by-side lists of names, each a dict from role to column number.

    Whole names are a list of their own unless they mostly repeat the first names beside them.
    """
    lists: list[dict[str, int]] = [{}]
    for column, role in enumerate(roles):
        if role in lists[-1]:
            lists.append({})
        if role != Role.NONE:
            lists[-1][role] = column
    for columns in [each for each in lists if Role.NAME in each and Role.FIRST in each]:
        pairs = [(row[columns[Role.FIRST]], row[columns[Role.NAME]]) for row in rows]
        repeats = [_words(first) <= _words(whole) for first, whole in pairs if first and whole]
        if 2 * sum(repeats) <= len(repeats):
            lists.append({Role.NAME: columns.pop(Role.NAME)})
    return lists


def _tidy(rows: Iterable[Row]) -> Sheet:
    cells = ([" ".join(c.split())[: NAME_LENGTH + 1] for c in row[:_MOST_COLUMNS]] for row in rows)
    return [row for row in cells if any(row)]


def _parts(sheet: Sheet) -> tuple[Sheet, Row, Sheet]:
    """Split a sheet into its title rows, its row of headings and the rows below that.

    If it has no headings, the first two are empty.
    """
    if (header := _header_of(sheet)) is None:
        return [], [], sheet
    headings = sheet[header]  # A printed list repeats them on each page.
    return sheet[:header], headings, [row for row in sheet[header:] if row != headings]


def _words(heading: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold()
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced)}


def _role_of(heading: str) -> Role:
    """Guess a column's `Role`, the part of a child's name that it holds, from its heading.

    A stray word, as in "Parent name" or "Student ID", gives `Role.NONE`.
    """
    words = _words(heading)
    if not words <= _CHILD | _FIRST | _LAST | _PREFERRED | _QUALIFIERS:
        return Role.NONE
    if words & _LAST:
        return Role.NAME if words & _FIRST else Role.LAST
    if words & _PREFERRED:
        return Role.PREFERRED
    if words & _FIRST:
        return Role.FIRST
    return Role.NAME if words & {*_CHILD, "name", "fullname"} else Role.NONE


def _header_of(rows: Sheet) -> int | None:
    """Find the position of a class list's row of column headings; None if it has none.

    It is the early row with the most kinds of heading for names, and then with the most cells.
    """
    widths = [sum(map(bool, row)) for row in rows[:_TITLE_ROWS]]
    scores = {}
    for number, row in enumerate(rows[:_TITLE_ROWS]):
        headings = [cell for cell in row if _role_of(cell) != Role.NONE]
        roles = {_role_of(cell) for cell in headings if not _words(cell) <= _CHILD}
        # Child and Last are surnames too, so alone they count only above the first full row.
        is_widest = widths[number] > max([0, *widths[:number]]) or max(widths) == 1
        if roles - {Role.LAST} or (headings and is_widest):
            scores[number] = (len(roles), widths[number])
    return max(scores, key=scores.__getitem__, default=None)


def _name_in(row: Row, columns: dict[str, int]) -> str:
    cells = {role: row[column] for role, column in columns.items()}
    name, first, preferred, last = (cells.get(role, "") for role in Role.values[1:])
    given = preferred or (first if first and (last or not name) else name)
    # Beside a surname, the column Name holds either the first name or the whole one.
    whole = given.casefold().endswith(f" {last.casefold()}") or given.startswith(f"{last},")
    return given if whole else f"{given} {last}".strip()


def _is_id(cell: str) -> bool:
    return bool(_ID.fullmatch(cell)) or not any(map(str.isalpha, cell))
