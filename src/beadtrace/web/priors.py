"""The school's priors: the built-in ones until fitted ones are adopted."""

from datetime import datetime
from functools import lru_cache

from django.db.models import QuerySet
from django.utils import timezone

from beadtrace.errors import InputError
from beadtrace.tutor import Mastery, Priors, PriorsFit, Tutor, fit_priors
from beadtrace.web.histories import history_of, stored_history
from beadtrace.web.models import AdoptedPriors, Student


def in_force() -> QuerySet[AdoptedPriors]:
    """Select the adopted priors that are not undone, newest first. The first of them applies."""
    return AdoptedPriors.objects.filter(undone=None).order_by("-id")


def current_id() -> int | None:
    return in_force().values_list("id", flat=True).first()


def current() -> Priors | None:
    return adopted(current_id())


@lru_cache(4)
def adopted(number: int | None) -> Priors | None:
    """Load the adopted `Priors` whose id is `number`. For None, the built-in ones, return None."""
    return Priors.from_json(AdoptedPriors.objects.get(pk=number).priors) if number else None


def tutor_for(student: Student, priors: Priors | None, seed: int = 0) -> Tutor:
    skills = student.curriculum.skills
    return Tutor(skills, seed=seed, assigned=student.assigned_skills, priors=priors)


def mastery_of(student: Student, now: datetime | None = None) -> dict[str, Mastery]:
    """Return a dict from each of the child's open skills to its `Mastery`.

    The estimates use the priors in force.
    """
    with history_of(student) as history:
        return tutor_for(student, current()).mastery(history, now)


def fit_and_adopt(seed: int) -> PriorsFit:
    """Fit the tutor's priors to the school's children, and return the `PriorsFit`.

    They are stored and used from then on only if they predict held-out children better than the
    priors in force.
    """
    histories = [stored_history(child) for child in Student.objects.order_by("id")]
    fit = fit_priors([history for history in histories if len(history)], seed, current())
    if fit.adopt:
        AdoptedPriors.objects.create(priors=fit.priors.to_json(), reason=fit.reason)
    return fit


def undo() -> None:
    latest = in_force().first()
    if latest is None:
        raise InputError("There is nothing to undo: the built-in priors are in force.")
    latest.undone = timezone.now()
    latest.save()
