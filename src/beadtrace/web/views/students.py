"""A teacher's pages for one child."""

from uuid import uuid4

from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from beadtrace.soroban import GRADES, SKILLS, kyu_exam
from beadtrace.web import credentials, exports, forms, overview, roster, teaching, worksheets
from beadtrace.web.access import for_teacher, sign_in_child, teacher_of
from beadtrace.web.models import Kind, Rating, Sitting, Student
from beadtrace.web.recording import SittingSummary
from beadtrace.web.views.classes import confirm_name
from beadtrace.web.views.pages import also_unlocked, download, form_on, showing_errors


@for_teacher
def profile(request: HttpRequest, student: Student) -> HttpResponse:
    if request.method == "POST":
        with showing_errors(request):
            form = forms.checked(forms.StudentSkills, request)
            chosen = form.cleaned_data
            was_open, is_open = set(chosen["was_open"]), set(chosen["open"])
            was_assigned, is_assigned = set(chosen["was_assigned"]), set(chosen["assigned"])
            needed = teaching.set_skills(
                student,
                unlock=is_open - was_open,
                lock=was_open - is_open,
                assign=is_assigned - was_assigned,
                unassign=was_assigned - is_assigned,
            )
            rated = [skill for skill in form.changed_data if skill in SKILLS]
            teaching.rate(student, {skill: chosen[skill] for skill in rated})
            saved = "Saved. Changes to skills apply from the next session."
            messages.success(request, saved + also_unlocked(needed))
        return redirect("student", student.pk)
    latest = student.sittings.order_by("-id")
    context = {
        "student": student,
        "classroom": student.classroom,
        **overview.profile(student, timezone.now()),
        "levels": Rating.Level,
        "exams": map(kyu_exam, GRADES),
        "recent": [(s, SittingSummary(s)) for s in latest.exclude(kind=Kind.PAPER)[:8]],
        "worksheets": latest.filter(kind=Kind.PAPER),
        "secret": credentials.secret_of(student),
        "transfer_code": credentials.transfer_code(student),
        "transfer_days": credentials.TRANSFER_DAYS,
        "classes": teacher_of(request).classroom_set.all(),
    }
    return render(request, "teacher/student.html", context)


@for_teacher
def skill_detail(request: HttpRequest, student: Student, skill: str) -> HttpResponse:
    if skill not in student.curriculum.skills:
        raise Http404
    story = overview.skill_story(student, skill, timezone.now(), request.GET.get("page"))
    context = {"student": student, "classroom": student.classroom, **story}
    return render(request, "teacher/skill.html", context)


@for_teacher
@form_on("student")
def edit_details(request: HttpRequest, student: Student) -> str:
    form = forms.checked(forms.StudentDetails, request)
    chosen = {field: form.cleaned_data[field] for field in form.changed_data}
    number = chosen.get("classroom", student.classroom_id)
    classroom = get_object_or_404(teacher_of(request).classroom_set, pk=number)
    roster.place(student, classroom, chosen.get("name", student.name))
    return "Saved. Print a new sign-in card."


@for_teacher
@form_on("student")
def reset_secret(request: HttpRequest, student: Student) -> str:
    student.secret_salt = uuid4()
    student.save(update_fields=["secret_salt"])
    return f"The new secret is {credentials.secret_of(student)}."


@for_teacher
def export(request: HttpRequest, student: Student) -> HttpResponseBase:
    answers = exports.every_answer(Student.objects.filter(pk=student.pk))
    return download(answers.write_csv(), student.name, "answers.csv")


@for_teacher
@form_on("student")
def delete(request: HttpRequest, student: Student) -> HttpResponse:
    confirm_name(request, student.name)
    roster.erase([student])
    messages.success(request, "The child and all their data are deleted.")
    return redirect("class", student.classroom_id)


@for_teacher
@require_POST
def try_as_child(request: HttpRequest, student: Student) -> HttpResponse:
    if not settings.DEMO:
        raise Http404
    sign_in_child(request, student)
    return redirect("menu")


@for_teacher
@form_on("student")
def new_worksheet(request: HttpRequest, student: Student) -> HttpResponse:
    length = forms.checked(forms.NewWorksheet, request).cleaned_data["problems"]
    return redirect("worksheet", worksheets.create(student, length, timezone.now()).pk)


@for_teacher
@form_on("student")
def new_exam(request: HttpRequest, student: Student) -> HttpResponse:
    exam = kyu_exam(forms.checked(forms.NewExam, request).cleaned_data["grade"])
    return redirect("worksheet", worksheets.create_exam(student, exam, timezone.now()).pk)


@for_teacher
def mark_worksheet(request: HttpRequest, worksheet: Sitting) -> HttpResponse:
    student, problems = worksheet.student, worksheets.problems_of(worksheet)
    if request.method == "POST":
        with showing_errors(request):
            sent = (request.POST.get(str(number), "") for number in range(len(problems)))
            marks = [{"right": True, "wrong": False}.get(mark) for mark in sent]
            done = forms.checked(forms.SheetDate, request).cleaned_data["done"]
            worksheets.mark(worksheet, marks, timezone.now(), done)
            messages.success(request, "The marks are in, and count towards mastery.")
        return redirect("worksheet", worksheet.pk)
    context = {
        "student": student,
        "classroom": student.classroom,
        "worksheet": worksheet,
        "result": SittingSummary(worksheet),
        "done": worksheets.time_done(worksheet, timezone.now()),
        "problems": list(zip(problems, worksheets.marks_of(worksheet), strict=True)),
    }
    return render(request, "teacher/worksheet.html", context)


@for_teacher
@form_on("worksheet")
def undo_marks(request: HttpRequest, worksheet: Sitting) -> str:
    worksheets.undo_marks(worksheet)
    return "The marks no longer count. Change them, and enter them again."


@for_teacher
@require_POST
def delete_worksheet(request: HttpRequest, worksheet: Sitting) -> HttpResponse:
    worksheets.delete(worksheet)
    messages.success(request, "The worksheet is deleted.")
    return redirect("student", worksheet.student_id)


@for_teacher
def print_worksheet(request: HttpRequest, worksheet: Sitting) -> HttpResponse:
    from beadtrace.pages.page import SCRIPTLESS_POLICY
    from beadtrace.soroban.worksheet import render_worksheet

    problems, exam = worksheets.problems_of(worksheet), worksheet.drill
    page = render_worksheet(
        problems,
        title=f"{exam.title} exam, paper {worksheet.pk}" if exam else f"Worksheet {worksheet.pk}",
        name=worksheet.student.name,
        exam=exam,
    )
    return HttpResponse(page, headers={"Content-Security-Policy": SCRIPTLESS_POLICY})
