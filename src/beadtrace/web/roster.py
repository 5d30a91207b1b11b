"""Who is in a class: previewing a list of names, and adding, moving and deleting children."""

import unicodedata
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from anyascii import anyascii
from django.db import transaction
from django.db.models import F

from beadtrace.errors import InputError
from beadtrace.web import durability, histories, trials
from beadtrace.web.models import NAME_LENGTH, Classroom, FormerName, Report, Student, name_key
from beadtrace.web.roster_reading import Line

CLASS_SIZE = 200


class Standing(StrEnum):
    NEW = "new"
    PRESENT = "present"
    RENAMED = "renamed"
    MOVED = "moved"
    NOT_A_NAME = "not_a_name"


class Entry(NamedTuple):
    name: str
    standing: Standing
    now: str = ""  # A renamed child's present name.


def preview(classroom: Classroom, lines: Sequence[Line]) -> list[Entry]:
    """What adding each line would mean. Nothing is stored."""
    _distinct([line.text for line in lines if line.is_name])
    present = set(classroom.students.values_list("key", flat=True))
    former = {name.key: name.student for name in classroom.former_names.select_related("student")}
    entries = []
    for text, is_name in lines:
        name = tidy(text) if is_name else text[:NAME_LENGTH]
        child = former.get(name_key(name))
        if name_key(name) in present:
            entries.append(Entry(name, Standing.PRESENT))
        elif child and child.classroom_id == classroom.pk:
            entries.append(Entry(name, Standing.RENAMED, child.name))
        elif child:
            entries.append(Entry(name, Standing.MOVED))
        else:
            entries.append(Entry(name, Standing.NEW if is_name else Standing.NOT_A_NAME))
    return entries


def children_called(class_code: str, name: str) -> list[Student]:
    """Those whom a typed name may mean. A keyboard may lack a name's letters, such as ł or ø."""
    typed = name_key(anyascii(name))
    classmates = Student.objects.filter(classroom__code=class_code)
    return [
        child
        for child in classmates
        if child.key == name_key(name) or (typed and name_key(anyascii(child.name)) == typed)
    ]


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
    wanted = _distinct(names)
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
    if (classroom.pk, name_key(name)) != (student.classroom_id, student.key):
        FormerName.objects.bulk_create(
            FormerName(classroom_id=known_in, student=student, key=student.key)
            for known_in in {student.classroom_id, classroom.pk}
        )
    Student.objects.filter(pk=student.pk).update(
        classroom=classroom,
        name=name,
        key=name_key(name),
        transfers=F("transfers") + int(classroom.pk != student.classroom_id),
    )
    student.refresh_from_db()


def erase(students: Iterable[Student]) -> None:
    """Delete children, with every report that may have drawn on their answers."""
    students = list(students)
    with transaction.atomic():
        for link in ("students", "former_names__student", "trials__assignments__student"):
            Report.objects.filter(**{f"classroom__{link}__in": students}).delete()
        Student.objects.filter(pk__in=[student.pk for student in students]).delete()
    for student in students:
        histories.forget(student)
    durability.empty_the_log()  # It still holds the old rows.


def erase_class(classroom: Classroom) -> None:
    if running := trials.running_in(classroom):  # Nobody else could release those who moved on.
        trials.end(running)
    erase(classroom.students.all())
    classroom.delete()
    durability.empty_the_log()


def _distinct(names: Sequence[str]) -> dict[str, str]:
    """The tidied names by their keys."""
    if not 0 < len(names) <= CLASS_SIZE:
        raise InputError(f"Give 1 to {CLASS_SIZE} names; this list has {len(names):,}.")
    wanted: dict[str, str] = {}
    for name in map(tidy, names):
        if name_key(name) in wanted:
            raise InputError(f"{name!r} is in the list twice. Add an initial to tell them apart.")
        wanted[name_key(name)] = name
    return wanted


def _make_room(classroom: Classroom, keys: set[str], apart_from: Student | None = None) -> set[str]:
    """Lock the class, check that `keys` fit into it, and return the keys that it has."""
    Classroom.objects.select_for_update().get(pk=classroom.pk)
    others = classroom.students.exclude(pk__in=[apart_from.pk] if apart_from else [])
    present = set(others.values_list("key", flat=True))
    if len(present | keys) > CLASS_SIZE:
        raise InputError(f"A class holds {CLASS_SIZE} children at most. Make a second class.")
    return present
