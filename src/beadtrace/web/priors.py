"""The school's priors: the built-in ones until fitted ones are adopted."""

import json
from functools import lru_cache

from django.db.models import QuerySet
from django.utils import timezone

from beadtrace.errors import InputError
from beadtrace.tutor import History, Priors, PriorsFit, Tutor, fit_priors
from beadtrace.web.histories import evidence, results_of
from beadtrace.web.models import AdoptedPriors, Student


def in_force() -> QuerySet[AdoptedPriors]:
    return AdoptedPriors.objects.filter(undone=None).order_by("-id")


def current() -> Priors | None:
    stored = in_force().values_list("priors", flat=True).first()
    return _parsed(stored) if stored else None


def tutor_for(student: Student, priors: Priors | None, seed: int = 0) -> Tutor:
    skills = student.curriculum.skills
    return Tutor(skills, seed=seed, assigned=student.assigned_skills, priors=priors)


def fit_and_adopt(seed: int) -> PriorsFit:
    """Adopt fitted priors if they predict held-out children better than the current ones."""
    histories = [History(results_of(evidence(child))) for child in Student.objects.order_by("id")]
    fit = fit_priors([history for history in histories if len(history)], seed, current())
    if fit.adopt:
        AdoptedPriors.objects.create(priors=json.dumps(fit.priors.to_json()), reason=fit.reason)
    return fit


def undo() -> None:
    latest = in_force().first()
    if latest is None:
        raise InputError("There is nothing to undo: the built-in priors are in force.")
    latest.undone = timezone.now()
    latest.save()


@lru_cache(4)
def _parsed(stored: str) -> Priors:
    return Priors.from_json(json.loads(stored))
