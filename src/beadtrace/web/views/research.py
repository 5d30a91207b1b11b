"""A class's trial, exports, audit and study."""

import json
from collections.abc import Iterator

import polars as pl
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from beadtrace import logs
from beadtrace.files import quote_formulas
from beadtrace.tutor import POLICIES
from beadtrace.web import exports, forms, priors, reports, trials
from beadtrace.web.access import for_teacher
from beadtrace.web.models import Assignment, Classroom
from beadtrace.web.views.pages import download, showing_errors

_FILES = {
    "attempts": "attempts.csv",
    "ratings": "attempts-ratings.csv",
    "datashop": "student-step.txt",
    "xapi": "statements.json",
    "answers": "answers.csv",
}


@for_teacher
def index(request: HttpRequest, classroom: Classroom) -> HttpResponse:
    made = {report.kind: report for report in classroom.reports.all()}
    assignments = Assignment.objects.filter(student__classroom=classroom, ended=None)
    context = {
        "classroom": classroom,
        "trial": classroom.trials.filter(ended=None).first(),
        "assignments": assignments.select_related("student").order_by("arm", "student__key"),
        "policies": POLICIES,
        "reports": [(kind, made.get(kind)) for kind in reports.KINDS],
        "priors": priors.in_force().first(),
    }
    return render(request, "teacher/research.html", context)


@for_teacher
@require_POST
def start_trial(request: HttpRequest, classroom: Classroom) -> HttpResponse:
    with showing_errors(request):
        trials.start(classroom, **forms.checked(forms.NewTrial, request).cleaned_data)
        messages.success(request, "The trial has begun.")
    return redirect("research", classroom.pk)


@for_teacher
@require_POST
def end_trial(request: HttpRequest, classroom: Classroom) -> HttpResponse:
    trials.end(classroom)
    messages.success(request, "The trial is over. Its data stays for the study.")
    return redirect("research", classroom.pk)


@for_teacher
def export(request: HttpRequest, classroom: Classroom, format: str) -> HttpResponseBase:
    if format not in _FILES:
        raise Http404
    students = classroom.students.all()
    with showing_errors(request):
        if format in ("answers", "ratings"):
            table = exports.ratings if format == "ratings" else exports.every_answer
            return download(quote_formulas(table(students)).write_csv(), _FILES[format])
        write = {"attempts": logs.native_csv, "datashop": logs.student_step_text}.get(format)
        return download((write or _xapi_array)(exports.attempts(students)), _FILES[format])
    return redirect("research", classroom.pk)


@for_teacher
def report(request: HttpRequest, classroom: Classroom, kind: str) -> HttpResponse:
    from beadtrace.pages.page import SANDBOX_POLICY

    if kind not in reports.KINDS:
        raise Http404
    if request.method == "POST":
        reports.request(classroom, kind)
        return redirect("research", classroom.pk)
    made = get_object_or_404(classroom.reports.exclude(page=""), kind=kind)
    return HttpResponse(made.page, headers={"Content-Security-Policy": SANDBOX_POLICY})


def _xapi_array(attempts: pl.DataFrame) -> Iterator[str]:
    """A child at a time: statements take a hundred times the memory of the table."""
    for number, child in enumerate(attempts.partition_by("student")):
        yield ("," if number else "[") + json.dumps(logs.xapi_statements(child))[1:-1]
    yield "]"
