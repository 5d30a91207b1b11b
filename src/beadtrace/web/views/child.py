"""The child's pages, and the two calls that the practice page makes."""

from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from beadtrace.soroban import SKILLS, kyu_test, lesson_for
from beadtrace.web import forms, priors, screens, sittings
from beadtrace.web.access import for_child
from beadtrace.web.histories import history_of, numbers
from beadtrace.web.models import Sitting, Student, Way
from beadtrace.web.views.pages import showing_errors


@for_child
def menu(request: HttpRequest, student: Student) -> HttpResponse:
    with history_of(student) as history:
        mastery = priors.tutor_for(student, priors.current()).mastery(history)
    last = student.sittings.filter(kind__in=["placement", "practice"]).order_by("id").last()
    context = {
        "student": student,
        "unfinished": sittings.open_sitting(student),
        "new_skill": SKILLS.get(student.next_lesson or ""),
        "skills": [(SKILLS[skill], known.mastered) for skill, known in mastery.items()],
        "still_to_come": len(SKILLS) - len(mastery),
        "week": screens.week(student, timezone.now()),
        "ways": Way,
        "usual_way": last.way if last else Way.SCREEN,
        "grades": [(grade, kyu_test(grade)) for grade in range(10, 0, -1)],
    }
    return render(request, "child/menu.html", context)


@for_child
@require_POST
def start(request: HttpRequest, student: Student) -> HttpResponse:
    if student.placed and student.next_lesson:
        return redirect("lesson", student.next_lesson)
    with showing_errors(request):
        form = forms.checked(forms.Start, request)
        way, drill = form.cleaned_data["way"], form.chosen_drill()
        return redirect("practice", sittings.start(student, way, timezone.now(), drill).pk)
    return redirect("menu")


@for_child
def lesson(request: HttpRequest, student: Student, skill: str) -> HttpResponse:
    if skill not in student.curriculum.skills:
        raise Http404
    if request.method == "POST":
        student.introduced = sorted({*student.introduced, skill})
        student.save(update_fields=["introduced"])
        return redirect("menu")
    taught = lesson_for(skill, student.curriculum.skills)
    context = {"student": student, "lesson": taught, "examples": screens.lesson_examples(taught)}
    return render(request, "child/lesson.html", context)


@for_child
def practice(request: HttpRequest, student: Student, sitting: Sitting) -> HttpResponse:
    # A finished sitting gets the page too, which may have an answer of its own still to deliver.
    context = {
        "student": student,
        "sitting": sitting,
        "drill": sittings.drill_of(sitting),
        "step": screens.step(sitting, timezone.now()),
    }
    return render(request, "child/practice.html", context)


@for_child
@require_POST
def answer(request: HttpRequest, student: Student, sitting: Sitting) -> HttpResponse:
    form = forms.Attempt(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=400)
    sent, now = form.cleaned_data, timezone.now()
    moves = numbers(sent["moves"])
    stored = sittings.answer(sitting, sent["number"], sent["given"], sent["seconds"], moves, now)
    feedback = stored and screens.feedback(sitting, stored)
    return JsonResponse({"feedback": feedback, "step": screens.step(sitting, now)})


@for_child
@require_POST
def ask_help(request: HttpRequest, student: Student, sitting: Sitting) -> HttpResponse:
    form = forms.HelpRequest(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=400)
    number, level = form.cleaned_data["number"], form.cleaned_data["level"]
    given = sittings.give_help(sitting, number, level) or sittings.review(sitting, number)
    return JsonResponse(screens.help_page(given)) if given else JsonResponse({}, status=409)


@for_child
@require_POST
def stop(request: HttpRequest, student: Student, sitting: Sitting) -> HttpResponse:
    sittings.stop(sitting, timezone.now())
    return redirect("summary", sitting.pk)


@for_child
def summary(request: HttpRequest, student: Student, sitting: Sitting) -> HttpResponse:
    if sitting.finished is None:
        return redirect("practice", sitting.pk)
    context = {
        "student": student,
        "sitting": sitting,
        "new_skill": SKILLS.get(student.next_lesson or ""),
        **screens.summary(sitting),
    }
    return render(request, "child/summary.html", context)
