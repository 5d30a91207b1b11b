"""A teacher's pages for who is in a class, and their sign-in cards."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST

from beadtrace.web import credentials, forms, roster, roster_reading
from beadtrace.web.access import for_teacher, site_address
from beadtrace.web.models import Classroom, Student
from beadtrace.web.site import LOOPBACK
from beadtrace.web.views.pages import showing_errors


@for_teacher
def index(request: HttpRequest, classroom: Classroom) -> HttpResponse:
    if request.method == "POST":
        with showing_errors(request):
            sent = forms.checked(forms.Roster, request).cleaned_data
            lines = roster_reading.names_pasted(sent["names"])
            if upload := sent["file"]:
                lines += roster_reading.names_in_file(upload.read(), upload.name)
            entries = roster.preview(classroom, lines)
            found = {
                kind.value: [e for e in entries if e.standing == kind] for kind in roster.Standing
            }
            return render(request, "teacher/preview.html", {"classroom": classroom, **found})
    context = {"classroom": classroom, "typed": request.POST, "class_size": roster.CLASS_SIZE}
    return render(request, "teacher/roster.html", context)


@for_teacher
@require_POST
def add(request: HttpRequest, classroom: Classroom) -> HttpResponse:
    with showing_errors(request):
        names = request.POST.getlist("name")
        added = roster.enrol(classroom, names) if names else []
        messages.success(request, f"Added {_children(len(added))}.")
    return redirect("roster", classroom.pk)


@for_teacher
@require_POST
def remove(request: HttpRequest, classroom: Classroom) -> HttpResponse:
    with showing_errors(request):
        chosen = forms.checked(forms.Children, request, classroom=classroom).cleaned_data["child"]
        students = list(classroom.students.filter(pk__in=chosen))
        if "confirmed" not in request.POST:
            context = {"classroom": classroom, "students": students}
            return render(request, "teacher/remove.html", context)
        roster.erase(students)
        messages.success(request, f"Deleted {_children(len(students))}, with all their data.")
    return redirect("roster", classroom.pk)


@for_teacher
@require_POST
def receive_child(request: HttpRequest, classroom: Classroom) -> HttpResponse:
    with showing_errors(request):
        code = forms.checked(forms.Transfer, request).cleaned_data["code"]
        student = credentials.student_to_transfer(code)
        roster.place(student, classroom, student.name)
        messages.success(request, f"{student.name} has joined, and needs a new card.")
    return redirect("roster", classroom.pk)


@for_teacher
def cards(request: HttpRequest, classroom: Classroom) -> HttpResponse:
    return _cards_page(request, classroom, classroom.students.all())


@for_teacher
def card(request: HttpRequest, student: Student) -> HttpResponse:
    return _cards_page(request, student.classroom, [student])


def _cards_page(
    request: HttpRequest, classroom: Classroom, students: Iterable[Student]
) -> HttpResponse:
    address = site_address(request)
    context = {
        "classroom": classroom,
        "address": address,
        "only_here": urlsplit(address).hostname in LOOPBACK,
        "cards": [(child, credentials.secret_of(child)) for child in students],
    }
    return render(request, "teacher/cards.html", context)


def _children(count: int) -> str:
    return f"{count} {pluralize(count, 'child,children')}"
