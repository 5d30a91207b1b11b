"""A teacher's pages, through HTTP."""

import io
import re

import pytest
import xlsxwriter
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection

from beadtrace.soroban import skills_for
from beadtrace.web import credentials, roster, sittings
from beadtrace.web.models import Answer, Classroom, Rating, Sitting, Student
from tests.web.people import Child, enrol, make_class, teacher_client, text

NAMES = ["Red Fox", "Sea Otter", "Émeu Bleu"]
TEN = "tenComplements.9=10-1"


def workbook(*rows):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return content.getvalue()


def send_roster(teacher, classroom, sent):
    if isinstance(sent, bytes):
        name = "class.xlsx" if sent.startswith(b"PK") else "class.csv"
        body = {"file": SimpleUploadedFile(name, sent)}
    else:
        body = {"names": sent}
    return text(teacher.post(f"/class/{classroom.pk}/roster/", body, follow=True))


def names(classroom):
    return list(classroom.students.order_by("id").values_list("name", flat=True))


@pytest.mark.parametrize(
    "sent",
    [
        "Red Fox\r\n\r\n  Sea   Otter \r\nÉmeu Bleu\r\n",
        "1\tRed\tFox\t2019-03-01\n2\tSea\tOtter\n3\tÉmeu\tBleu",
        "1. Red Fox\n2) Sea Otter\n\N{BULLET} Émeu Bleu",
        "Class 3\n\nName\nRed Fox\nSea Otter\nÉmeu Bleu",
        "No\tFirst name\tSurname\n1\tRed\tFox\n2\tSea\tOtter\n3\tÉmeu\tBleu",
        "Name\nRed Fox\nSea Otter\nÉmeu Bleu".encode("utf-8-sig"),
        "Class 3;\r\n\r\nLast Name;First Name\r\nFox;Red\r\nOtter;Sea\r\nBleu;Émeu\r\n;".encode(),
        "Pupil\tAge\nRed Fox\t7\nSea Otter\t8\nÉmeu Bleu\t7\n".encode(),
        workbook(["Name", "Age"], *([name, 7] for name in NAMES)),
    ],
    ids=["lines", "cells", "list", "title", "headings", "csv", "semicolons", "tabs", "xlsx"],
)
def test_a_roster_is_read_as_people_paste_or_save_it(sent, teacher, classroom):
    assert "Added 3 children" in send_roster(teacher, classroom, sent)
    assert "left as they are: 3" in send_roster(teacher, classroom, sent)
    assert names(classroom) == NAMES


@pytest.mark.parametrize(
    ("sent", "refusal"),
    [
        ("Fox\nOtter\nfox", "in the list twice"),
        ("Fox\n" + "x" * 61, "cannot be a name"),
        ("Fox\n---", "cannot be a name"),
        ("\n".join(f"Child {n}" for n in range(201)), "this list has 201"),
        (b"Fox\nOtter\n", "Put the heading Name"),
        (b"Name\nFox\nOt\x00ter\n", "cannot be a name"),
        ("Name\nÉmeu".encode("cp1252"), "Save the table as CSV UTF-8"),
        ("", "this list has 0"),
        ("Fox, Otter, Badger", "one child on each line"),
    ],
    ids=["twice", "long", "dashes", "many", "no heading", "binary", "cp1252", "empty", "one line"],
)
def test_a_bad_roster_adds_nobody_and_says_why(sent, refusal, teacher, classroom):
    assert refusal in send_roster(teacher, classroom, sent)
    assert names(classroom) == []


def test_a_class_cannot_grow_past_its_limit(teacher, classroom):
    roster.enrol(classroom, [f"Child {n}" for n in range(roster.CLASS_SIZE)])
    assert "at most" in send_roster(teacher, classroom, "Fox")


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
    problems = sittings.planned_problems(Sitting.objects.get())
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
