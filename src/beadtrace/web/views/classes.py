"""A teacher's pages for a whole class."""

from itertools import groupby
from urllib.parse import urlsplit

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.utils import timezone
from django.views.decorators.http import require_POST

from beadtrace.errors import InputError
from beadtrace.soroban import SKILLS
from beadtrace.web import credentials, forms, overview, roster, teaching
from beadtrace.web.access import for_teacher, site_address, teacher_of
from beadtrace.web.models import Classroom, name_key
from beadtrace.web.site import LOOPBACK
from beadtrace.web.views.pages import showing_errors


@for_teacher
def index(request: HttpRequest) -> HttpResponse:
    teacher = teacher_of(request)
    if request.method == "POST":
        with showing_errors(request):
            form = forms.checked(forms.NewClass, request, instance=Classroom(teacher=teacher))
            return redirect("roster", form.save().pk)
    return render(request, "teacher/classes.html", {"classes": teacher.classroom_set.all()})


@for_teacher
def dashboard(request: HttpRequest, classroom: Classroom) -> HttpResponse:
    children = overview.class_status(classroom, timezone.now())
    shown = [s for s in SKILLS.values() if any(s.id in child.mastery for child in children)]
    context = {
        "classroom": classroom,
        "children": children,
        **overview.headlines(children),
        "shown": shown,
        "groups": [
            (overview.GROUPS[category], len(list(skills)))
            for category, skills in groupby(shown, key=lambda skill: skill.category)
        ],
        "skills": SKILLS.values(),
    }
    return render(request, "teacher/dashboard.html", context)


@for_teacher
@require_POST
def set_confidence(request: HttpRequest, classroom: Classroom) -> HttpResponse:
    form = forms.Confidence(request.POST)
    if not form.is_valid():
        return HttpResponse(status=400)
    classroom.confidence = form.cleaned_data["confidence"]
    classroom.save(update_fields=["confidence"])
    return HttpResponse(status=204)


@for_teacher
@require_POST
def set_skill(request: HttpRequest, classroom: Classroom) -> HttpResponse:
    with showing_errors(request):
        chosen = forms.checked(forms.ClassSkill, request).cleaned_data
        teaching.set_for_class(classroom, chosen["skill"], chosen["action"])
        messages.success(request, f"{SKILLS[chosen['skill']].name}: {chosen['action']}ed.")
    return redirect("class", classroom.pk)


@for_teacher
def edit_roster(request: HttpRequest, classroom: Classroom) -> HttpResponse:
    if request.method == "POST":
        with showing_errors(request):
            sent = forms.checked(forms.Roster, request).cleaned_data
            names = roster.names_pasted(sent["names"])
            if upload := sent["file"]:
                names += roster.names_in_file(upload.read(), upload.name)
            added = len(roster.enrol(classroom, names))
            note = f"Added {added} {pluralize(added, 'child,children')}."
            if known := sum(bool(name.strip()) for name in names) - added:
                note += f" Already in the class, and left as they are: {known}."
            messages.success(request, note)
            return redirect("roster", classroom.pk)
    context = {"classroom": classroom, "typed": request.POST, "class_size": roster.CLASS_SIZE}
    return render(request, "teacher/roster.html", context)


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
    address = site_address(request)
    context = {
        "classroom": classroom,
        "address": address,
        "only_here": urlsplit(address).hostname in LOOPBACK,
        "cards": [(child, credentials.secret_of(child)) for child in classroom.students.all()],
    }
    return render(request, "teacher/cards.html", context)


@for_teacher
def edit_settings(request: HttpRequest, classroom: Classroom) -> HttpResponse:
    # The form edits a copy, so that a refused name does not show in the page's heading.
    form = forms.ClassSettings(
        request.POST or None, instance=Classroom.objects.get(pk=classroom.pk)
    )
    if form.is_valid():
        form.save()
        messages.success(request, "Saved. Children get the change with their next session.")
        return redirect("settings", classroom.pk)
    return render(request, "teacher/settings.html", {"classroom": classroom, "form": form})


@for_teacher
@require_POST
def delete(request: HttpRequest, classroom: Classroom) -> HttpResponse:
    with showing_errors(request):
        confirm_name(request, classroom.name)
        roster.erase(classroom)
        messages.success(request, "The class and all its data are deleted.")
        return redirect("classes")
    return redirect("settings", classroom.pk)


def confirm_name(request: HttpRequest, name: str) -> None:
    if name_key(forms.checked(forms.Confirmation, request).cleaned_data["name"]) != name_key(name):
        raise InputError(f"Nothing was deleted. To confirm, type the name: {name}")
