"""A class's audit or study, made by the command line in its own process so practice stays quick."""

import logging
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock, Thread

from django.db import connection
from django.utils import timezone

from beadtrace.errors import InputError
from beadtrace.web import exports
from beadtrace.web.models import Classroom, Report

# Command: the page that it writes, and its options.
KINDS = {"audit": ("report.html", ["--jobs", "1"]), "study": ("study.html", [])}
_TIME_LIMIT = 15 * 60
_one_at_a_time = Lock()


def request(classroom: Classroom, kind: str) -> None:
    """Start making the report, unless it is being made already."""
    report, new = classroom.reports.get_or_create(kind=kind)
    done = Report.objects.filter(pk=report.pk).exclude(page="", failure="")
    if new or done.update(page="", failure="", asked=timezone.now()):
        Thread(target=_make, args=[report], daemon=True).start()


def abandon_unfinished() -> None:
    unfinished = Report.objects.filter(page="", failure="")
    unfinished.update(failure="The server stopped before this was ready. Run it again.")


def _make(report: Report) -> None:
    with _one_at_a_time:
        try:
            outcome = {"page": _page(report)}
        except InputError as error:
            outcome = {"failure": str(error)}
        except Exception:
            logging.getLogger("django").exception("The %s failed", report.kind)
            outcome = {"failure": "Something went wrong. The server's log has the details."}
    Report.objects.filter(pk=report.pk).update(**outcome)
    connection.close()


def _page(report: Report) -> str:
    page, options = KINDS[report.kind]
    students = report.classroom.students.all()
    with TemporaryDirectory() as scratch:
        log, out = Path(scratch, "class.parquet"), Path(scratch, "out")
        exports.attempts(students).write_parquet(log)
        exports.write_ratings(students, log)
        command = [sys.executable, "-m", "beadtrace", report.kind, log.name, "--out", out.name]
        finished = subprocess.run(
            [*command, *options],
            cwd=scratch,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIME_LIMIT,
        )
        if finished.returncode == 2:
            raise InputError(finished.stderr.rpartition("Error: ")[2])
        if finished.returncode:
            raise RuntimeError(finished.stderr)
        return (out / page).read_text(encoding="utf-8")
