"""Recording a class's trial: who is in which arm, and when a probe is due."""

from collections.abc import Sequence
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from beadtrace.errors import InputError
from beadtrace.tutor import assign_arms
from beadtrace.web import exports
from beadtrace.web.models import Assignment, Classroom, Kind, Sitting, Student, Trial


def running_in(classroom: Classroom) -> Trial | None:
    return classroom.trials.filter(ended=None).first()


@transaction.atomic
def start(classroom: Classroom, arms: Sequence[str], probe_every: int) -> Trial:
    """Start and return a class's `Trial`, with its children randomised to the policies `arms`.

    A child who has yet to take the placement test joins after it. Each is assessed at the start and
    every `probe_every` practice sessions. A class that is already in a trial is refused.
    """
    Classroom.objects.select_for_update().get(pk=classroom.pk)
    if running_in(classroom):
        raise InputError("This class is already in a trial. End it before you start another.")
    trial = classroom.trials.create(
        number=classroom.trials.count() + 1,
        class_pseudonym=classroom.pseudonym,
        arms=list(arms),
        probe_every=probe_every,
    )
    _assign_newcomers(trial, trial.started)
    return trial


def end(trial: Trial) -> None:
    """End a trial for all its children, even those who changed class, and store its data."""
    now = timezone.now()
    members = Student.objects.filter(pk__in=trial.assignments.values("student"))
    with transaction.atomic():
        if Trial.objects.filter(pk=trial.pk, ended=None).update(ended=now):
            _running().filter(trial=trial).update(ended=now)
            # A check-in that is under way would have no trial left to count in.
            check_ins = Sitting.objects.filter(student__in=members, kind=Kind.PROBE, finished=None)
            check_ins.update(finished=now)
    exports.record_ended_trials(members)


def assignment_of(student: Student, now: datetime) -> Assignment | None:
    """Give the child's `Assignment` to an arm of a running trial, or None if they are in none.

    A child who took the placement test after their class's trial began is assigned an arm now.
    """
    own = _running().filter(student=student).select_related("trial")
    if not own.exists():
        open_trials = Trial.objects.filter(classroom=student.classroom_id, ended=None)
        if not open_trials.exists():
            return None
        with transaction.atomic():
            if trial := open_trials.select_for_update().first():
                _assign_newcomers(trial, now)
    return own.first()


def check_in_is_next(student: Student) -> bool:
    """Say whether the child's next session will be a trial's assessment, or check-in.

    That includes a child who will be assigned an arm only when they start.
    """
    if assignment := _running().filter(student=student).first():
        return probe_due(assignment) is not None
    return student.placed and running_in(student.classroom) is not None


def probe_due(assignment: Assignment) -> int | None:
    """Give the number of the trial's assessment that this child must take next, if one is due.

    It is None otherwise. Number 0 is the baseline, before any practice.
    """
    sittings = assignment.student.sittings.filter(started__gte=assignment.started)
    taken = sittings.filter(kind=Kind.PROBE, problem__isnull=True).count()
    practised = sittings.filter(kind=Kind.PRACTICE, answered__gt=0).count()
    return taken if practised >= taken * assignment.trial.probe_every else None


def _running() -> QuerySet[Assignment]:
    return Assignment.objects.filter(ended=None)


def _assign_newcomers(trial: Trial, now: datetime) -> None:
    # Blocking needs a level, so a child joins once the placement test is done.
    placed = Student.objects.filter(classroom=trial.classroom_id, placed=True)
    free = placed.exclude(pk__in=_running().values("student"))
    newcomers = {child.pk: list(child.curriculum.skills) for child in free.order_by("id")}
    members = list(trial.assignments.order_by("id"))
    skills = {member.student_id: member.skills for member in members} | newcomers
    levels = {child: len(known) for child, known in skills.items()}
    existing = {member.student_id: member.arm for member in members}
    arms = assign_arms(levels, trial.arms, trial.seed, existing)
    Assignment.objects.bulk_create(
        Assignment(trial=trial, student_id=child, arm=arms[child], skills=known, started=now)
        for child, known in newcomers.items()
    )
