"""The child's pages, and the two calls that the practice page makes."""

from dataclasses import asdict

from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from beadtrace.soroban import BEGINNING, SKILLS, dictation, flash_anzan, guidance, lesson_for
from beadtrace.soroban.drills import GRADES, kyu_exam, next_exam
from beadtrace.web import forms, menu, priors, recording, screens, sittings, trials
from beadtrace.web.access import for_child
from beadtrace.web.models import Sitting, Student, Way
from beadtrace.web.views.pages import showing_errors

_TOPICS = {topic.id: topic for topic in BEGINNING}


@for_child
def show_menu(request: HttpRequest, student: Student) -> HttpResponse:
    now, skills = timezone.now(), student.curriculum.skills
    mastery = priors.mastery_of(student)
    context = {
        "student": student,
        "unfinished": sittings.open_sitting(student),
        "topic": menu.next_topic(student),
        "topics": BEGINNING,
        "new_skill": SKILLS.get(student.next_lesson or ""),
        "check_in": trials.check_in_is_next(student),
        "skills": [(SKILLS[skill], known.mastered) for skill, known in mastery.items()],
        "still_to_come": len(SKILLS) - len(mastery),
        "week": menu.week(student, now),
        "ways": Way,
        "usual_way": sittings.usual_way(student),
        "games": student.reached > 1,  # A child's first sums are made with the tutor's help.
        "flash": menu.sizes_for(flash_anzan, skills),
        "dictation": menu.sizes_for(dictation, skills),
        "grades": menu.grades_for(skills),
        "exams": [exam for exam in map(kyu_exam, GRADES) if exam.fits(skills)],
        "next_exam": next_exam(student.grade),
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
def beginning(request: HttpRequest, student: Student, topic: str) -> HttpResponse:
    if topic not in _TOPICS:
        raise Http404
    if request.method == "POST":
        student.introduce(*(_TOPICS if "all" in request.POST else [topic]))
        following = menu.next_topic(student)
        return redirect("beginning", following.id) if following else redirect("menu")
    tasks = [asdict(task) for task in _TOPICS[topic].tasks]
    context = {"student": student, "topic": _TOPICS[topic], "tasks": tasks}
    return render(request, "child/beginning.html", context)


@for_child
def lesson(request: HttpRequest, student: Student, skill: str) -> HttpResponse:
    skills = student.curriculum.skills
    if skill not in skills:
        raise Http404
    if request.method == "POST":
        student.introduce(skill)
        return redirect("menu")
    taught = lesson_for(skill, skills)
    examples = screens.lesson_examples(taught, skills)
    context = {"student": student, "lesson": taught, "examples": examples}
    return render(request, "child/lesson.html", context)


@for_child
def practice(request: HttpRequest, student: Student, sitting: Sitting) -> HttpResponse:
    # A finished sitting gets the page too, which may have an answer of its own still to deliver.
    context = {
        "student": student,
        "sitting": sitting,
        "drill": sitting.drill,
        "step": screens.step(sitting, timezone.now()),
    }
    return render(request, "child/practice.html", context)


@for_child
@require_POST
def answer(request: HttpRequest, student: Student, sitting: Sitting) -> HttpResponse:
    form = forms.GivenAnswer(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=400)
    sent, now = form.cleaned_data, timezone.now()
    stored = sittings.answer(sitting, now=now, **sent)
    feedback = stored and screens.feedback(sitting, stored, sent["given"])
    return JsonResponse({"feedback": feedback, "step": screens.step(sitting, now)})


@for_child
@require_POST
def ask_help(request: HttpRequest, student: Student, sitting: Sitting) -> HttpResponse:
    form = forms.HelpRequest(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=400)
    number, level = form.cleaned_data["number"], form.cleaned_data["level"]
    if problem := sittings.take_help(sitting, number, level):
        return JsonResponse(screens.help_page(problem, level))
    if missed := sittings.review(sitting, number):
        return JsonResponse(screens.help_page(missed, guidance.SOLUTION))
    return JsonResponse({}, status=409)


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
        "summary": recording.SittingSummary(sitting),
    }
    return render(request, "child/summary.html", context)
