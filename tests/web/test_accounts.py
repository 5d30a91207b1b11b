import re

import pytest
from django.contrib.auth.models import User

from beadtrace.errors import InputError
from beadtrace.web import colleagues, credentials, throttle
from beadtrace.web.models import FailedSignIn
from tests.web.people import PASSWORD, card, enrol, make_class, teacher_client, text, visitor

NEW_PASSWORD = {"new_password1": "five-and-four", "new_password2": "five-and-four"}


def browser():
    client = visitor()
    client.get("/")
    return client


def signs_in(client, student, **typed):
    return client.post("/", card(student) | typed).status_code == 302


def test_only_the_printed_link_makes_the_first_teacher_and_only_once():
    account = {"username": "room1", "password1": PASSWORD, "password2": PASSWORD}
    link = credentials.setup_path()
    assert link.split("/")[2] not in text(visitor().get("/teacher/sign-in/"))
    assert visitor().post("/setup/guessed/", account).status_code == 404
    assert "too short" in text(visitor().post(link, account | {"password1": "a", "password2": "a"}))
    assert visitor().post(link, account).url == "/teacher/"
    assert visitor().post(link, account | {"username": "second"}).status_code == 404
    assert User.objects.count() == 1 and credentials.setup_path() is None
    assert User.objects.get().is_staff


def test_a_password_link_works_once():
    link = credentials.password_path(colleagues.add("room4"))
    assert visitor().post(link, NEW_PASSWORD).url == "/teacher/"
    assert visitor().get(link).status_code == 404
    typed = {"username": "Room4", "password": "five-and-four"}
    assert visitor().post("/teacher/sign-in/", typed).url == "/teacher/"
    with pytest.raises(InputError, match="valid username"):
        colleagues.add("two words")


def test_a_teacher_changes_their_password(teacher, classroom):
    teacher.post("/teacher/password/", NEW_PASSWORD | {"old_password": PASSWORD})
    assert User.objects.get().check_password("five-and-four")
    assert teacher.get("/teacher/").status_code == 200


def test_sign_in_forgives_case_spacing_and_accents_but_not_the_secret(classroom):
    student = enrol(classroom, "Émeu Bleu")
    secret = credentials.secret_of(student)
    loosely = {"name": " emeu  BLEU", "secret": secret.upper().replace(" ", "")}
    assert signs_in(browser(), student, code=classroom.code.lower(), **loosely)
    assert not signs_in(browser(), student, secret=secret + "0")
    assert not signs_in(browser(), student, secret="...")


def test_a_new_secret_signs_the_child_out(teacher, otter):
    old_card = card(otter.student)
    teacher.post(f"/child/{otter.student.pk}/secret/")
    assert otter.client.get("/me/").url == "/"
    assert browser().post("/", old_card).status_code == 200
    otter.student.refresh_from_db()
    assert signs_in(browser(), otter.student)


def test_one_child_cannot_lock_out_the_class(classroom):
    students = [enrol(classroom, name) for name in ("Otter", "Fox")]
    rascal = browser()
    for _ in range(throttle.ACCOUNT_TRIES + 1):
        for student in students:
            refusal = rascal.post("/", card(student) | {"secret": "no"})
    assert "Too many tries" in text(refusal)
    assert not signs_in(rascal, students[0])
    assert all(signs_in(browser(), student) for student in students)


def test_guessing_from_many_browsers_stops_but_the_childs_own_device_still_works(
    classroom, teacher, clock
):
    student, tablet = enrol(classroom, "Otter"), browser()
    assert signs_in(tablet, student)
    tablet.post("/sign-out/")
    for _ in range(throttle.ACCOUNT_TRIES):
        signs_in(visitor(), student, secret="no")
    assert not signs_in(visitor(), student)
    assert signs_in(tablet, student)
    clock(throttle.ACCOUNT_WINDOW.total_seconds() + 1)
    assert signs_in(visitor(), student)


def test_guessing_a_teachers_password_is_throttled_and_leaves_no_trace_of_the_text(classroom):
    client = browser()
    for _ in range(throttle.BROWSER_TRIES):
        client.post("/teacher/sign-in/", {"username": "room1", "password": "wrong"})
    right = {"username": "room1", "password": PASSWORD}
    assert "Too many tries" in text(client.post("/teacher/sign-in/", right))
    assert browser().post("/teacher/sign-in/", right).url == "/teacher/"
    assert not FailedSignIn.objects.filter(counter__contains="room1")


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("Łukasz", "Lukasz"),
        ("Søren", "soren"),
        ("Đức", "Duc"),
        ("Y\N{LATIN SMALL LETTER DOTLESS I}lmaz", "YILMAZ"),
        ("Æsa", "Aesa"),
    ],
)
def test_a_name_can_be_typed_on_a_keyboard_that_lacks_its_letters(name, typed, classroom):
    student = enrol(classroom, name)
    assert signs_in(browser(), student, name=typed) and signs_in(browser(), student)
    assert not signs_in(browser(), student, name=typed + "a")


def test_the_secret_tells_apart_names_that_are_typed_alike(classroom):
    for student in [enrol(classroom, name) for name in ("Søren", "Soren")]:
        client = browser()
        assert signs_in(client, student, name="Soren")
        assert f"Hello, {student.name}!" in text(client.get("/me/"))


def test_wrong_tries_on_a_shared_tablet_do_not_stop_the_next_child(classroom):
    otter, fox, tablet = enrol(classroom, "Otter"), enrol(classroom, "Fox"), browser()
    for _ in range(throttle.BROWSER_TRIES):
        signs_in(tablet, otter, secret="no")
        signs_in(tablet, otter, code="WRONG")
    assert not signs_in(tablet, otter) and signs_in(tablet, fox)


def test_a_signed_in_teacher_lands_on_their_classes_and_can_still_let_a_child_in(teacher):
    for page in ("/", "/teacher/sign-in/", "/me/"):
        assert "Your classes" in text(teacher.get(page, follow=True))
    assert "/?code=" in text(teacher.get("/teacher/"))
    assert "Your secret" in text(teacher.get("/?code="))


def test_an_administrator_adds_a_colleague_and_later_hands_their_classes_on(teacher, classroom):
    page = teacher.post("/teacher/colleagues/", {"username": "room2"}).url
    assert "already a teacher" in text(teacher.post("/teacher/colleagues/", {"username": "ROOM2"}))
    link, colleague = re.search(r"/password/\d[^<]*", text(teacher.get(page)))[0], visitor()
    assert colleague.post(link, NEW_PASSWORD).url == "/teacher/"
    assert colleague.get("/teacher/colleagues/").status_code == 404
    student = enrol(make_class("room2", "Class 4"), "Fox")
    themself = {"successor": student.classroom.teacher_id}
    assert "someone other" in text(teacher.post(f"{page}remove/", themself, follow=True))
    teacher.post(f"{page}remove/", {"successor": classroom.teacher_id})
    assert colleague.get("/teacher/").url == "/teacher/sign-in/"
    assert "Fox" in text(teacher.get(f"/child/{student.pk}/")) and signs_in(browser(), student)


def test_the_school_always_keeps_an_administrator(teacher, classroom, school_command):
    own, other = f"/teacher/colleagues/{classroom.teacher_id}/", make_class("room2")
    for page in (own, f"{own}remove/"):
        assert teacher.post(page, {"successor": other.teacher_id}).status_code == 404
    school_command("teacher", "room2", "--administrator")
    teacher_client(other).post(own)
    assert list(User.objects.filter(is_staff=True)) == [other.teacher]
