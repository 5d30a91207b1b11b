"""A teacher's pages, through HTTP."""

import re
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone
from django.utils.html import escape

from beadtrace.soroban import SKILLS, prerequisites, skills_for
from beadtrace.tutor import POLICY_DESCRIPTIONS
from beadtrace.web import credentials, overview, roster, teaching, worksheets
from beadtrace.web.models import Answer, Classroom, Rating, Sitting, Student
from tests.web.people import (
    Child,
    enrol,
    form_on,
    make_class,
    on_sqlite_only,
    stored,
    teacher_client,
    text,
)

TEN = "tenComplements.9=10-1"


def test_an_assigned_skill_is_unlocked_and_practised(teacher, classroom, otter):
    teacher.post(f"/class/{classroom.pk}/skill/", {"skill": TEN, "action": "assign"})
    otter.start().finish()
    assert Answer.objects.filter(target=TEN).count() >= 2


def test_a_locked_skill_leaves_the_problems(teacher, otter):
    skills = list(otter.student.curriculum.skills)
    page = f"/child/{otter.student.pk}/"
    teacher.post(page, {"was_open": skills, "open": skills[:2]})
    otter.start()
    while otter.working:
        assert skills_for(otter.step["terms"]) <= set(skills[:2])
        otter.answer()
    refusal = teacher.post(page, {"was_open": skills[:2], "open": [skills[3]]}, follow=True)
    assert "leave one unlocked" in text(refusal)


def test_saving_an_old_page_does_not_lock_a_skill_earned_since(teacher, otter):
    shown = list(otter.student.curriculum.skills)
    Student.objects.update(reached=9)
    teacher.post(f"/child/{otter.student.pk}/", {"was_open": shown, "open": shown})
    assert len(Student.objects.get().curriculum.skills) == 9


def test_a_rating_is_recorded_when_it_changes(teacher, otter):
    skills = list(otter.student.curriculum.skills)
    for rating in (2, 2, 4):
        sent = {"was_open": skills, "open": skills, skills[0]: rating}
        teacher.post(f"/child/{otter.student.pk}/", sent)
    assert [rating.rating for rating in Rating.objects.order_by("id")] == [2, 4]
    assert 0 < Rating.objects.first().estimate < 1


def test_the_overview_lists_first_who_needs_the_teacher(teacher, classroom, otter, clock):
    otter.start().finish()
    enrol(classroom, "Yak")
    zebra = Child(enrol(classroom, "Zebra"))
    for _ in range(3):
        zebra.start()
        while zebra.working:
            clock(10)
            zebra.answer(off_by=1)
    page = text(teacher.get(f"/class/{classroom.pk}/"))
    assert re.findall(r'"row">(\w+)<', page) == ["Zebra", "Yak", "Otter"]
    assert page.count("Under a third right") == 1 and "0 of 18 right" in page


def test_an_unused_skill_is_marked_stale(teacher, classroom, otter, clock):
    otter.start().finish()
    clock(20 * 86400)
    assert "rusty: 20 days" in text(teacher_client(classroom).get(f"/child/{otter.student.pk}/"))


def test_worksheet_marks_feed_mastery_once(teacher, otter):
    page = teacher.post(f"/child/{otter.student.pk}/worksheet/", {"problems": 5}).url
    problems = worksheets.problems_of(Sitting.objects.get())
    assert "Otter" in text(teacher.get(f"{page}print/"))
    for _ in range(2):
        teacher.post(page, {"0": "right", "1": "", "2": "wrong"})
    stored = list(Answer.objects.order_by("id").values_list("terms", "correct"))
    written = [" ".join(map(str, problem.terms)) for problem in problems]
    assert stored == [(written[0], True), (written[2], False)]
    behind = teacher.get(f"/child/{otter.student.pk}/skill/{problems[0].target}/")
    assert "<td>Worksheet" in text(behind)


def test_a_transfer_code_hands_a_child_to_another_teacher_once(teacher, classroom, otter):
    otter.start().finish()
    code, other = credentials.transfer_code(otter.student), make_class("room2", "Class 4")
    teacher_client(other).post(f"/class/{other.pk}/receive/", {"code": code})
    assert teacher.get(f"/child/{otter.student.pk}/").status_code == 404
    taken_back = teacher.post(f"/class/{classroom.pk}/receive/", {"code": code}, follow=True)
    assert "used or too old" in text(taken_back)
    assert Child(other.students.get()).student.answers.count() == 6


def test_deleting_needs_the_name_and_leaves_nothing(teacher, classroom, otter, site):
    otter.start().finish()
    page = f"/child/{otter.student.pk}/"
    assert text(teacher.get(f"{page}export/")).count("\n") == 1 + 6
    teacher.post(f"{page}details/", {"name": "Quokka", "classroom": classroom.pk})
    teacher.post(f"{page}delete/", {"name": "Fox"})
    assert Answer.objects.count() == 6
    teacher.post(f"{page}delete/", {"name": "quokka"})
    assert not (Student.objects.exists() or Sitting.objects.exists() or Answer.objects.exists())
    assert otter.client.get("/me/").url == "/"
    teacher.post(f"/class/{classroom.pk}/delete/", {"name": classroom.name})
    assert not Classroom.objects.exists()
    if connection.vendor == "sqlite":
        assert not any(b"Quokka" in file.read_bytes() for file in site.folder.iterdir())


def test_a_transfer_code_stays_used_after_the_child_has_moved_back(teacher, classroom, otter):
    other = make_class("room2", "Class 4")
    colleague, first = teacher_client(other), credentials.transfer_code(otter.student)
    colleague.post(f"/class/{other.pk}/receive/", {"code": first})
    back = credentials.transfer_code(other.students.get())
    teacher.post(f"/class/{classroom.pk}/receive/", {"code": back})
    again = colleague.post(f"/class/{other.pk}/receive/", {"code": first}, follow=True)
    assert "used or too old" in text(again) and classroom.students.count() == 1


def skills_of(classroom):
    return list(classroom.students.values_list("unlocked", "locked", "assigned"))


def test_a_class_assignment_is_undone_child_by_child(teacher, classroom):
    for name, own in (("Fox", {"assign": {TEN}}), ("Otter", {"lock": {TEN}}), ("Yak", {})):
        teaching.set_skills(enrol(classroom, name), **own)
    before, room = skills_of(classroom), f"/class/{classroom.pk}/"
    teacher.post(f"{room}skill/", {"skill": TEN, "action": "assign"})
    assert all(TEN in child.assigned_skills for child in classroom.students.all())
    undo = {"number": re.search(r'value="(\d+)">Undo', text(teacher.get(room)))[1]}
    teacher.post(f"{room}skill/undo/", undo)
    assert skills_of(classroom) == before
    assert "Nothing was undone" in text(teacher.post(f"{room}skill/undo/", undo, follow=True))


@pytest.mark.slow
@on_sqlite_only
def test_whatever_is_assigned_to_a_beginner_is_on_their_worksheet(teacher, classroom):
    for skill in SKILLS:
        student = enrol(classroom, skill, reached=1)
        told = teacher.post(
            f"/class/{classroom.pk}/skill/", {"skill": skill, "action": "assign"}, follow=True
        )
        student.refresh_from_db()
        extra = set(student.curriculum.skills) - {skill, "basic.directAddition"}
        assert bool(extra) == ("Also unlocked" in text(told))
        sheet = worksheets.create(student, 5, timezone.now())
        assert all(skill in problem.skills for problem in worksheets.problems_of(sheet)), skill
        student.delete()


def test_saving_an_old_page_changes_only_what_was_changed_on_it(teacher, classroom, otter):
    page, room = f"/child/{otter.student.pk}/", f"/class/{classroom.pk}/"
    first = otter.student.curriculum.skills[0]
    teaching.rate(otter.student, {first: 1})
    skills, details = (
        form_on(teacher.get(page), button) for button in ("Save skills", "Save name")
    )
    settings = form_on(teacher.get(f"{room}settings/"), "Save")

    teacher.post(f"{room}skill/", {"skill": TEN, "action": "assign"})
    teaching.rate(otter.student, {first: 4})
    roster.place(otter.student, other := make_class("room1", "Class 4"), "Otter")
    Classroom.objects.update(policy="classic")

    teacher.post(page, skills | {"assigned": first})
    teacher.post(f"{page}details/", details | {"name": "Quokka"})
    teacher.post(f"{room}settings/", settings | {"session_length": 9})
    student = other.students.get(name="Quokka")
    assert student.assigned_skills == [first, TEN] and Rating.objects.latest("id").rating == 4
    assert Classroom.objects.get(session_length=9).policy == "classic"


@pytest.mark.parametrize("button", ["Make the class", "Make a new secret", "Make a worksheet"])
def test_a_form_that_arrives_twice_is_acted_on_once(button, teacher, otter):
    page = "/teacher/" if "class" in button else f"/child/{otter.student.pk}/"
    action = page + {"secret": "secret/", "worksheet": "worksheet/"}.get(button.split()[-1], "")
    sent = form_on(teacher.get(page), button) | {"name": "Class 4"}
    led_to, once = teacher.post(action, sent).url, stored()
    assert teacher.post(action, sent).url == led_to and stored() == once
    teacher.post(action, form_on(teacher.get(page), button) | {"name": "Class 4"})
    assert stored() != once


def test_undoing_marks_takes_back_their_evidence_and_the_skill_that_they_opened(teacher, classroom):
    student = enrol(classroom, "Fox", reached=2)
    (before,) = overview.class_status(classroom, now := timezone.now())
    page = teacher.post(f"/child/{student.pk}/worksheet/", {"problems": 30}).url
    teacher.post(page, dict.fromkeys(map(str, range(30)), "right"))
    assert Student.objects.get().reached == 3
    teacher.post(f"{page}undo/")
    assert overview.class_status(classroom, now)[0].mastery == before.mastery
    marks = form_on(teacher.get(page), "Enter the marks")
    teacher.post(page, marks | {"4": "wrong"})
    assert Answer.objects.count() == 30 and Answer.objects.get(correct=False).number == 4


def test_undoing_marks_leaves_a_skill_open_if_the_earlier_ones_are_locked(teacher, classroom):
    student = enrol(classroom, "Fox", reached=2)
    page = teacher.post(f"/child/{student.pk}/worksheet/", {"problems": 30}).url
    teacher.post(page, dict.fromkeys(map(str, range(30)), "right"))
    Student.objects.update(locked=list(SKILLS)[:2])
    teacher.post(f"{page}undo/")
    assert Student.objects.get().curriculum.skills == (list(SKILLS)[2],)
    assert teacher.get(f"/class/{classroom.pk}/").status_code == 200


def test_children_with_a_weak_skill_sort_first(teacher, classroom, clock):
    Child(enrol(classroom, "Ant")).start().finish()
    enrol(classroom, "Bee")
    zebra = enrol(classroom, "Zebra")
    teaching.set_skills(zebra, assign={"fiveComplements.4=5-1"})
    sheet = worksheets.create(zebra, 12, timezone.now())
    worksheets.mark(sheet, [False] * 12, timezone.now())
    *_, shown = overview.class_status(classroom, timezone.now())
    assert shown.weak and not shown.needs_teacher
    page = text(teacher.get(f"/class/{classroom.pk}/"))
    assert re.findall(r'"row">(\w+)<', page) == ["Zebra", "Bee", "Ant"]


def test_policies_are_explained_wherever_one_is_chosen(teacher, classroom):
    for tab in ("settings", "research"):
        page = text(teacher.get(f"/class/{classroom.pk}/{tab}/"))
        assert all(escape(words) in page for words in POLICY_DESCRIPTIONS.values())


def test_marks_that_are_undone_and_entered_again_keep_their_date(teacher, classroom, otter, clock):
    page = teacher.post(f"/child/{otter.student.pk}/worksheet/", {"problems": 20}).url
    teacher.post(page, dict.fromkeys(map(str, range(20)), "wrong"))
    for _ in range(4):
        clock(86_400)
        Child(otter.student).start().finish()
    now, teacher = timezone.now(), teacher_client(classroom)
    before = overview.class_status(classroom, now)[0].mastery
    teacher.post(f"{page}undo/")
    assert overview.class_status(classroom, now)[0].mastery != before
    teacher.post(page, form_on(teacher.get(page), "Enter the marks"))
    assert overview.class_status(classroom, now)[0].mastery == before


def test_a_sheet_has_the_date_on_which_it_was_done(teacher, classroom, otter, clock):
    page = teacher.post(f"/child/{otter.student.pk}/worksheet/", {"problems": 5}).url
    made = timezone.now().astimezone().date()
    clock(5 * 86_400)
    teacher = teacher_client(classroom)
    for days in (-3, 9, 2):
        told = teacher.post(page, {"0": "right", "done": made + timedelta(days)}, follow=True)
        assert ("give a day from" in text(told)) == (days != 2)
    assert Answer.objects.get().time.astimezone().date() == made + timedelta(2)
    overall = text(teacher.get(f"/class/{classroom.pk}/"))
    assert "Not started" not in overall and " ago</span>" in overall


def test_every_worksheet_can_be_reached_printed_and_deleted(teacher, classroom, otter):
    profile = f"/child/{otter.student.pk}/"
    made = [teacher.post(f"{profile}worksheet/", {"problems": 5}).url for _ in range(9)]
    teacher.post(made[0], {"0": "wrong"})
    assert re.findall(r'href="(/worksheet/\d+/)"', text(teacher.get(profile))) == made[::-1]
    for page in made:
        assert "Otter" in text(teacher.get(f"{page}print/"))
        teacher.post(f"{page}delete/")
    (status,) = overview.class_status(classroom, timezone.now())
    assert not Sitting.objects.exists() and not any(m.attempts for m in status.mastery.values())


def test_undoing_an_unlock_for_the_class_keeps_one_childs_assignment(teacher, classroom):
    fox, _ = enrol(classroom, "Fox"), enrol(classroom, "Yak")
    teaching.set_for_class(classroom, TEN, "unlock")
    teaching.set_skills(fox, assign={TEN})
    teaching.undo(classroom, teaching.latest_change(classroom).pk)
    assert skills_of(classroom) == [([TEN], [], [TEN]), ([], [], [])]


def test_a_rating_can_be_cleared(teacher, otter):
    page, first = f"/child/{otter.student.pk}/", otter.student.curriculum.skills[0]
    for rating in (2, 3):
        teaching.rate(otter.student, {first: rating})
    shown = teacher.get(page)
    assert '<option value="">No rating' in text(shown)
    teacher.post(page, form_on(shown, "Save skills") | {first: ""})
    assert not Rating.objects.exists()


def test_no_skill_is_both_weak_and_too_soon_to_say(teacher, classroom):
    teaching.set_skills(fox := enrol(classroom, "Fox"), assign={TEN})
    worksheets.mark(worksheets.create(fox, 5, timezone.now()), [False] * 5, timezone.now())
    for confidence, is_weak in ((50, False), (30, True)):
        Classroom.objects.update(confidence=confidence)
        page = text(teacher.get(f"/class/{classroom.pk}/"))
        cell = re.search(rf'<td class="([^"]*)"><a href="[^"]*{TEN}/"', page)[1]
        listed = re.search(rf'class="tag weak" href="[^"]*{TEN}/"', page)
        assert bool(listed) == ("unsure" not in cell) == is_weak


@pytest.mark.slow
def test_unlocking_a_move_opens_those_that_it_needs_and_an_undo_keeps_them(teacher, classroom):
    fox, long = enrol(classroom, "Fox", reached=33), "multiplication.longMultiplier"
    sent = {"skill": long, "action": "unlock"}
    assert "Also unlocked" in text(teacher.post(f"/class/{classroom.pk}/skill/", sent, follow=True))
    needed = ["multiplication.oneDigitFact", "multiplication.rod"]
    assert skills_of(classroom) == [(sorted([long, *needed]), [], [])]
    teaching.set_skills(fox, unlock={"multiplication.zero"})
    teaching.undo(classroom, teaching.latest_change(classroom).pk)
    fox.refresh_from_db()
    assert long not in fox.unlocked and "multiplication.rod" in fox.unlocked
    assert not prerequisites("multiplication.zero", fox.curriculum.skills)
