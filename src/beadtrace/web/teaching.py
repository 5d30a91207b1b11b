"""A teacher's decisions about skills: unlocking, assigning and rating them."""

from collections.abc import Mapping, Set

from django.db import transaction

from beadtrace.web import priors
from beadtrace.web.histories import history_of
from beadtrace.web.models import Classroom, Student

_NONE: Set[str] = frozenset()


def set_skills(
    student: Student, assigned: Set[str], unlock: Set[str] = _NONE, lock: Set[str] = _NONE
) -> None:
    """Assigning a skill also unlocks it, unless it is being locked."""
    assigned = assigned - lock
    unlock = (unlock | assigned) - set(student.curriculum.skills)
    student.unlocked = sorted((set(student.unlocked) | unlock) - lock)
    student.locked = sorted((set(student.locked) | lock) - unlock)
    student.assigned = sorted(assigned)
    student.assigned = student.assigned_skills  # Refuses skills that allow no problem at all.
    student.save(update_fields=["unlocked", "locked", "assigned"])


@transaction.atomic
def set_for_class(classroom: Classroom, skill: str, action: str) -> None:
    for student in classroom.students.all():
        assigned = set(student.assigned)
        if action == "unlock":
            set_skills(student, assigned, unlock={skill})
        else:
            set_skills(student, assigned | {skill} if action == "assign" else assigned - {skill})


def rate(student: Student, ratings: Mapping[str, int]) -> None:
    """Record the ratings that changed, each beside the tutor's estimate at this moment."""
    earlier = dict(student.ratings.order_by("id").values_list("skill", "rating"))
    with history_of(student) as history:
        mastery = priors.tutor_for(student, priors.current()).mastery(history)
    for skill, rating in ratings.items():
        if skill in mastery and rating != earlier.get(skill):
            student.ratings.create(skill=skill, rating=rating, estimate=mastery[skill].p_known)
