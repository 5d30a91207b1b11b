"""The school's teachers. An administrator is one who may add and remove the others."""

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction

from beadtrace.errors import InputError


def named(username: str) -> User | None:
    return User.objects.filter(username__iexact=username).first()


@transaction.atomic
def add(username: str) -> User:
    """Add a teacher with no password yet, and return their `User`.

    The first teacher is an administrator. A username that is taken or invalid is refused.
    """
    if known := named(username):
        raise InputError(f"There is already a teacher called {known.username}.")
    teacher = User(username=username, is_staff=not User.objects.exists())
    teacher.set_unusable_password()
    try:
        teacher.full_clean()
    except ValidationError as error:
        raise InputError(f"{username!r}: {' '.join(error.messages)}") from None
    teacher.save()
    return teacher


def set_administrator(teacher: User, is_one: bool) -> None:
    teacher.is_staff = is_one
    teacher.save(update_fields=["is_staff"])


@transaction.atomic
def remove(teacher: User, successor: User) -> None:
    """Delete a teacher's account, which signs them out, and give their classes to `successor`."""
    if successor == teacher:
        raise InputError(f"Choose someone other than {teacher.username} to take the classes.")
    teacher.classroom_set.update(teacher=successor)
    teacher.delete()
