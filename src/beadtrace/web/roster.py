"""Who is in a class: previewing a list of names, and adding, moving and deleting children."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from anyascii import anyascii
from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from beadtrace.errors import InputError
from beadtrace.web import durability, histories, models, trials
from beadtrace.web.models import NAME_LENGTH, Classroom, Report, Student, name_key
from beadtrace.web.roster_reading import Line

CLASS_SIZE = 200


class Standing(StrEnum):
    """The status of one line of an uploaded class list, such as a new child or a repeated name."""

    NEW = "new"
    PRESENT = "present"
    TWICE = "twice"
    UNUSABLE = "unusable"
    RENAMED = "renamed"
    MOVED = "moved"
    NOT_A_NAME = "not_a_name"


class Entry(NamedTuple):
    """One line in the preview of an uploaded class list. `now` is a renamed child's new name."""

    name: str
    standing: Standing
    now: str = ""

    @property
    def is_left_out(self) -> bool:
        return self.standing in (Standing.RENAMED, Standing.MOVED, Standing.NOT_A_NAME)


def preview(classroom: Classroom, lines: Sequence[Line]) -> list[Entry]:
    """Return an `Entry` for each line of a class list: a new child, one already there, and so on.

    Nothing is stored.
    """
    present = set(classroom.students.values_list("key", flat=True))
    former = {name.key: name.student for name in classroom.former_names.select_related("student")}
    listed = Counter(name_key(line.text) for line in lines if line.is_name)
    entries = []
    for name, is_name in lines:
        key = name_key(name)
        child = former.get(key)
        if not is_name:
            standing = Standing.NOT_A_NAME
        elif not _is_usable(name):
            standing = Standing.UNUSABLE
        elif listed[key] > 1:
            standing = Standing.TWICE
        elif key in present:
            standing = Standing.PRESENT
        elif child:
            standing = Standing.RENAMED if child.classroom_id == classroom.pk else Standing.MOVED
        else:
            standing = Standing.NEW
        entries.append(Entry(name, standing, child.name if child else ""))
    return entries


def children_called(class_code: str, name: str) -> list[Student]:
    """List the children of the class with this code whom a typed name may mean.

    Names match by `name_key`, or in their ASCII spelling, as a keyboard may lack letters like ł.
    """
    typed = name_key(anyascii(name))
    classmates = Student.objects.filter(classroom__code=class_code)
    return [
        child
        for child in classmates
        if child.key == name_key(name) or (typed and name_key(anyascii(child.name)) == typed)
    ]


def tidy(name: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    if not _is_usable(name):
        raise InputError(
            f"{name[: NAME_LENGTH + 1]!r} cannot be a name. Use 1 to {NAME_LENGTH} letters, "
            "with one child on each line."
        )
    return name


@transaction.atomic
def enrol(classroom: Classroom, names: Sequence[str]) -> list[Student]:
    """Add a child to the class for each of `names` that it lacks, and return the new children."""
    wanted = _distinct(names)
    present = _make_room(classroom, set(wanted))
    return Student.objects.bulk_create(
        Student(classroom=classroom, name=name, key=key)
        for key, name in wanted.items()
        if key not in present
    )


@transaction.atomic
def place(student: Student, classroom: Classroom, name: str) -> None:
    """Put a child in `classroom` under `name`, which moves or renames them, or both.

    Their history, secret and trial arm go with them, and their old name is kept as a `FormerName`.
    A name that another child there has, or a full class, is refused.
    """
    name = tidy(name)
    if name_key(name) in _make_room(classroom, {name_key(name)}, apart_from=student):
        raise InputError(f"{classroom.name} already has a {name}. Rename one of them first.")
    if (classroom.pk, name_key(name)) != (student.classroom_id, student.key):
        models.FormerName.objects.bulk_create(
            models.FormerName(classroom_id=known_in, student=student, key=student.key)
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
    """Delete children with all their data, and clear each report that drew on their answers.

    A note in the report's place says why it is gone.
    """
    students = list(students)
    practised = [student for student in students if student.answers.exists()]
    today = timezone.now().astimezone()
    note = f"The last one was removed on {today:%d %B %Y}: a child in it was deleted."
    with transaction.atomic():
        known_in = Q(classroom__former_names__student__in=practised)
        affected = (Q(classroom__students__in=practised) | known_in) & Q(trial=0)
        members = models.Assignment.objects.filter(student__in=practised)
        for member in members.select_related("trial"):
            trial = models.Trial.objects.filter(pk=member.trial_id)
            trial.update(children_deleted=F("children_deleted") + 1)
            affected |= Q(classroom=member.trial.classroom_id, trial__in=[0, member.trial.number])
        for report in Report.objects.filter(affected).distinct():
            report.delete()  # A new id shuts out any page that is still being made.
            report.page, report.running, report.failure = "", False, note
            report.save()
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


def _is_usable(name: str) -> bool:
    unprintable = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name)
    return len(name) <= NAME_LENGTH and not unprintable and bool(name_key(name))


def _distinct(names: Sequence[str]) -> dict[str, str]:
    """Tidy a list of names, and give them keyed by `name_key`.

    An empty or overlong list, an unusable name and a name that comes twice are refused.
    """
    if not 0 < len(names) <= CLASS_SIZE:
        raise InputError(f"Give 1 to {CLASS_SIZE} names; this list has {len(names):,}.")
    wanted: dict[str, str] = {}
    for name in map(tidy, names):
        if name_key(name) in wanted:
            raise InputError(f"{name!r} is in the list twice. Add an initial to tell them apart.")
        wanted[name_key(name)] = name
    return wanted


def _make_room(classroom: Classroom, keys: set[str], apart_from: Student | None = None) -> set[str]:
    """Lock a class's row, and refuse if adding the names `keys` would make it too large.

    Returns the keys of the names that it has already, leaving out the child `apart_from`.
    """
    Classroom.objects.select_for_update().get(pk=classroom.pk)
    others = classroom.students.exclude(pk__in=[apart_from.pk] if apart_from else [])
    present = set(others.values_list("key", flat=True))
    if len(present | keys) > CLASS_SIZE:
        raise InputError(f"A class holds {CLASS_SIZE} children at most. Make a second class.")
    return present
