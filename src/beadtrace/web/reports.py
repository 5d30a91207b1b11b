"""A class's audits and studies, each made in a process of its own so that practice stays quick."""

import logging
from threading import Lock, Thread

from django.db import connection
from django.db.models import Q, QuerySet
from django.utils import timezone

from beadtrace.errors import InputError
from beadtrace.parallel import process_pool
from beadtrace.web import exports, report_pages
from beadtrace.web.models import Classroom, Report

_MINUTES_ALLOWED = 15
_one_at_a_time = Lock()


def of(classroom: Classroom) -> QuerySet[Report]:
    """Select the class's reports without loading their large HTML pages.

    Each is annotated with `ready`, which says whether it has a page.
    """
    return classroom.reports.defer("page").annotate(ready=~Q(page=""))


def request(classroom: Classroom, kind: str, trial: int) -> None:
    """Start making a class's audit or study in the background, unless it is being made already."""
    report, _ = classroom.reports.get_or_create(kind=kind, trial=trial)
    if Report.objects.filter(pk=report.pk, running=False).update(running=True, failure=""):
        Thread(target=_make, args=[report], daemon=True).start()


def abandon_unfinished() -> None:
    Report.objects.filter(running=True).update(
        running=False, failure="The server stopped before this was ready. Run it again."
    )


def _make(report: Report) -> None:
    outcome: dict[str, object]
    with _one_at_a_time:
        try:
            outcome = {"made": timezone.now(), "page": _page(report)}
        except InputError as error:
            outcome = {"failure": str(error)}
        except TimeoutError:
            outcome = {"failure": f"This was stopped after {_MINUTES_ALLOWED} minutes."}
        except Exception:
            logging.getLogger("django").exception("The %s failed", report.kind)
            outcome = {"failure": "Something went wrong. The server's log has the details."}
    Report.objects.filter(pk=report.pk).update(running=False, **outcome)
    connection.close()


def _page(report: Report) -> str:
    attempts = exports.class_attempts(report.classroom, report.trial)
    ratings = exports.ratings(report.classroom.students.all())
    with process_pool(1) as pool:
        making = pool.submit(report_pages.KINDS[report.kind], attempts, ratings)
        return making.result(60 * _MINUTES_ALLOWED)
