"""Who is in a class: reading a list of names, adding, moving and deleting children."""

import re
import unicodedata
from collections.abc import Sequence

from django.db import transaction

from beadtrace.errors import InputError
from beadtrace.logs import read_table
from beadtrace.web import durability, histories
from beadtrace.web.models import NAME_LENGTH, Classroom, Student, name_key

CLASS_SIZE = 200
_HEADINGS = {
    "name": ["full_name", "student_name", "pupil_name", "child_name", "names"],
    "student": ["pupil", "child", "learner", "students", "pupils", "children"],
    "first_name": ["first", "firstname", "given_name", "forename"],
    "last_name": ["last", "lastname", "family_name", "surname"],
}
_KNOWN = {name_key(word) for key, words in _HEADINGS.items() for word in (key, *words)}
_TITLE_LINES = 5
_LIST_MARK = re.compile(r"^\s*(?:\d+[.)]|[-*\N{BULLET}])\s+")


def names_in_file(content: bytes, file_name: str) -> list[str]:
    rows = read_table(content, aliases=_HEADINGS, name=file_name, most_cells=100_000).rows
    for columns in (["name"], ["first_name", "last_name"], ["first_name"], ["student"]):
        if set(columns) <= set(rows.columns):
            return [" ".join(filter(None, cells)) for cells in rows.select(columns).iter_rows()]
    raise InputError(
        f"{file_name}: no column of names. Put the heading Name above them, or the headings "
        "First name and Last name, or paste the names instead."
    )


def names_pasted(text: str) -> list[str]:
    """One child a line, or cells copied from a spreadsheet, with or without their headings."""
    lines = [line for line in text.splitlines() if line.strip()]
    if any(_KNOWN & set(map(name_key, re.split("[\t,;]", line))) for line in lines[:_TITLE_LINES]):
        return names_in_file(text.encode(), "The pasted list")
    return [_name_on(line) for line in lines]


def _name_on(line: str) -> str:
    """Cells with no letter, such as a row's number or a birthday, are no part of a name."""
    cells = re.split("[\t,;]", _LIST_MARK.sub("", line))
    parts = [cell for cell in cells if any(map(str.isalpha, cell))]
    if len(parts) > 2:
        raise InputError(
            f"{line[:NAME_LENGTH]!r} holds more than a name. Put one child on each line, or paste "
            "the columns with their headings."
        )
    return " ".join(parts) or line


def tidy(name: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    unprintable = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name)
    if len(name) > NAME_LENGTH or unprintable or not name_key(name):
        raise InputError(
            f"{name[: NAME_LENGTH + 1]!r} cannot be a name. Use 1 to {NAME_LENGTH} letters, "
            "with one child on each line."
        )
    return name


@transaction.atomic
def enrol(classroom: Classroom, names: Sequence[str]) -> list[Student]:
    """Add those who are not in the class yet, so that a longer list can be sent again."""
    names = [name for name in names if name.strip()]
    if not 0 < len(names) <= CLASS_SIZE:
        raise InputError(f"Give 1 to {CLASS_SIZE} names; this list has {len(names):,}.")
    wanted: dict[str, str] = {}
    for name in map(tidy, names):
        if name_key(name) in wanted:
            raise InputError(f"{name!r} is in the list twice. Add an initial to tell them apart.")
        wanted[name_key(name)] = name
    present = _make_room(classroom, set(wanted))
    return Student.objects.bulk_create(
        Student(classroom=classroom, name=name, key=key)
        for key, name in wanted.items()
        if key not in present
    )


@transaction.atomic
def place(student: Student, classroom: Classroom, name: str) -> None:
    """Rename or move a child. Their history, secret and trial arm go with them."""
    name = tidy(name)
    if name_key(name) in _make_room(classroom, {name_key(name)}, apart_from=student):
        raise InputError(f"{classroom.name} already has a {name}. Rename one of them first.")
    student.classroom, student.name, student.key = classroom, name, name_key(name)
    student.save(update_fields=["classroom", "name", "key"])


def erase(record: Student | Classroom) -> None:
    """Delete a child or a class, with the reports that drew on their answers."""
    if isinstance(record, Classroom):
        classroom, students = record, list(record.students.all())
    else:
        classroom, students = record.classroom, [record]
    with transaction.atomic():
        classroom.reports.all().delete()
        record.delete()
    for student in students:
        histories.forget(student)
    durability.empty_the_log()  # It still holds the old rows.


def _make_room(classroom: Classroom, keys: set[str], apart_from: Student | None = None) -> set[str]:
    """Lock the class, check that `keys` fit into it, and return the keys that it has."""
    Classroom.objects.select_for_update().get(pk=classroom.pk)
    others = classroom.students.exclude(pk__in=[apart_from.pk] if apart_from else [])
    present = set(others.values_list("key", flat=True))
    if len(present | keys) > CLASS_SIZE:
        raise InputError(f"A class holds {CLASS_SIZE} children at most. Make a second class.")
    return present
