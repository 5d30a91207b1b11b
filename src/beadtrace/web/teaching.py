"""A teacher's decisions about skills: unlocking, assigning and rating them."""

from collections.abc import Mapping, Set

from django.db import transaction

from beadtrace.errors import InputError
from beadtrace.soroban import check_skills, prerequisites
from beadtrace.web import priors
from beadtrace.web.models import Classroom, SkillChange, Student

_NONE: Set[str] = frozenset()
_LISTS = ("unlocked", "locked", "assigned")


@transaction.atomic
def set_skills(
    student: Student,
    *,
    unlock: Set[str] = _NONE,
    lock: Set[str] = _NONE,
    assign: Set[str] = _NONE,
    unassign: Set[str] = _NONE,
) -> tuple[str, ...]:
    """Unlock, lock, assign and unassign the given skills for one child, and leave the rest alone.

    Assigning a skill also unlocks it. Either opens any skills without which no problem can use it.
    Returns a tuple of the ids of those prerequisites. One that is in `lock` opens only for an
    assigned skill.
    """
    student.refresh_from_db(from_queryset=Student.objects.select_for_update())
    assign, were_open = assign - lock, set(student.curriculum.skills)
    wanted = (were_open | unlock | assign) - lock
    needed = {other for skill in unlock for other in prerequisites(skill, wanted)} - lock
    needed |= {other for skill in assign for other in prerequisites(skill, wanted)}
    unlock, lock = (wanted | needed) - were_open, lock - needed
    student.unlocked = sorted((set(student.unlocked) | unlock) - lock)
    student.locked = sorted((set(student.locked) | lock) - unlock)
    student.assigned = sorted((set(student.assigned) | assign) - unassign)
    student.assigned = student.assigned_skills  # Refuses skills that allow no problem at all.
    student.save(update_fields=_LISTS)
    return check_skills(needed)


@transaction.atomic
def set_for_class(classroom: Classroom, skill: str, action: str) -> tuple[str, ...]:
    """Unlock, assign or unassign a skill for every child, in a way that `undo` can take back.

    Returns a tuple of the ids of the prerequisite skills that this also opened for some child.
    """
    changes, needed = {}, set[str]()
    for student in classroom.students.select_for_update():
        before = {name: set(getattr(student, name)) for name in _LISTS}
        needed.update(set_skills(student, **{action: {skill}}))
        after = {name: set(getattr(student, name)) for name in _LISTS}
        if before != after:
            changes[student.pk] = {
                name: [sorted(after[name] - before[name]), sorted(before[name] - after[name])]
                for name in _LISTS
            }
    if changes:
        classroom.skill_changes.create(skill=skill, action=action, changes=changes)
    return check_skills(needed)


def latest_change(classroom: Classroom) -> SkillChange | None:
    return classroom.skill_changes.order_by("id").last()


@transaction.atomic
def undo(classroom: Classroom, change: int) -> SkillChange:
    """Undo a class's latest `SkillChange` (an unlock, assign or unassign), delete it and return it.

    It refuses unless `change` is its id. Skills that a child had before it, or has since earned or
    been assigned, stay.
    """
    Classroom.objects.select_for_update().get(pk=classroom.pk)
    latest = latest_change(classroom)
    if latest is None or latest.pk != change:
        raise InputError("Nothing was undone: that change is no longer the latest.")
    for student in classroom.students.select_for_update().filter(pk__in=list(latest.changes)):
        for name, (added, removed) in latest.changes[str(student.pk)].items():
            setattr(student, name, sorted({*getattr(student, name), *removed} - set(added)))
        student.save(update_fields=_LISTS)
        set_skills(student, unlock={*student.unlocked, *student.assigned})  # With what they need.
    latest.delete()
    return latest


def rate(student: Student, ratings: Mapping[str, int | None]) -> None:
    """Store a teacher's changed ratings of a child's skills, each with the tutor's estimate now.

    A rating of None deletes that skill's ratings. Any other is ignored if the skill is not open.
    """
    earlier = student.latest_ratings()
    mastery = priors.mastery_of(student)
    for skill, rating in ratings.items():
        if rating is None:
            student.ratings.filter(skill=skill).delete()
        elif skill in mastery and rating != earlier.get(skill):
            student.ratings.create(skill=skill, rating=rating, estimate=mastery[skill].p_known)
