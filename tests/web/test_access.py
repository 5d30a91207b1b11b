"""Every URL, as everyone who should not get in."""

import re
from dataclasses import replace

import pytest
from django.conf import settings
from django.core import checks
from django.core.management import call_command
from django.test import override_settings
from django.urls import reverse
from django.utils import timezone

from beadtrace.web import access, colleagues, credentials, trials, worksheets
from beadtrace.web.urls import urlpatterns
from tests.web.people import Child, card, enrol, make_class, stored, teacher_client, text, visitor

PUBLIC = {"scanned-card", "home", "health", "sign-out", "setup", "password", "teacher-sign-in"}
# A body that each form would act on, if the guard let it through.
BODY = {
    **{"name": "Otter", "names": "Intruder", "confidence": 5, "session_length": 9},
    **{"policy": "classic", "skill": "basic.heavenBead", "action": "assign", "problems": 5},
    "grade": 8,
    **{
        "number": 1,
        "given": 1,
        "seconds": 1,
        "level": 3,
        "grade": 8,
        "0": "right",
        "probe_every": 1,
    },
    **{"arms": ["classic", "planner"], "open": "basic.directAddition", "username": "intruder"},
}


@pytest.fixture
def school(classroom, otter):
    """Values for every URL parameter, all belonging to Otter and Otter's teacher."""
    otter.start().answer()
    trials.start(classroom, ["classic", "planner"], 3)
    for trial in (0, 1):
        classroom.reports.create(kind="audit", trial=trial, page="<p>Otter's class</p>")
    return {
        "classroom": classroom.pk,
        "student": otter.student.pk,
        "sitting": otter.sitting.pk,
        "worksheet": worksheets.create(otter.student, 5, timezone.now()).pk,
        "teacher": classroom.teacher_id,
        "skill": "basic.directAddition",
        "format": "answers",
        "kind": "audit",
        "token": "guessed",
        "topic": "beads",
        "trial": 1,
        "colleague": colleagues.add("room9").pk,
    }


def address(pattern, values):
    return reverse(pattern.name, kwargs={name: values[name] for name in pattern.pattern.converters})


def test_every_url_declares_its_audience():
    audiences = {pattern.name: access.AUDIENCES[pattern.callback] for pattern in urlpatterns}
    assert {name for name, audience in audiences.items() if audience == "public"} == PUBLIC


def test_a_view_without_an_audience_is_refused(monkeypatch, teacher):
    view = next(pattern.callback for pattern in urlpatterns if pattern.name == "classes")
    monkeypatch.delitem(access.AUDIENCES, view)
    assert teacher.get("/teacher/").status_code == 403


@pytest.mark.parametrize("who", ["stranger", "another child", "another teacher"])
def test_every_url_keeps_others_out(who, school, classroom, otter):
    if who == "another child":
        client, own_pages = Child(enrol(classroom, "Fox")).client, "child"
    elif who == "another teacher":
        client, own_pages = teacher_client(make_class("room2", "Class 4")), "teacher"
    else:
        client, own_pages = visitor(), None
    before, secret = stored(), credentials.secret_of(otter.student)
    for pattern in urlpatterns:
        url, audience = address(pattern, school), access.AUDIENCES[pattern.callback]
        names_a_record = set(pattern.pattern.converters) - {"skill", "topic"}
        shared = not names_a_record and audience in ("public", own_pages)
        for response in [client.get(url)] if shared else [client.get(url), client.post(url, BODY)]:
            assert "Otter" not in text(response) and secret not in text(response), url
            if not shared:
                sent_to_sign_in = response.get("Location") in ("/", "/teacher/sign-in/")
                assert response.status_code == 404 or sent_to_sign_in, url
    assert stored() == before


def test_the_owners_reach_those_same_urls(school, teacher, otter):
    for pattern in urlpatterns:
        audience = access.AUDIENCES[pattern.callback]
        if audience != "public":
            client = otter.client if audience == "child" else teacher
            response = client.get(address(pattern, school), follow=True)
            assert response.status_code in (200, 405), pattern
            assert "sign-in" not in response.request["PATH_INFO"]


def test_a_child_cannot_open_their_own_worksheet_or_be_moved_to_a_strangers_class(
    school, otter, teacher
):
    assert otter.client.get(f"/me/{school['worksheet']}/").status_code == 404
    elsewhere = {"name": "Otter", "classroom": make_class("room2").pk}
    assert teacher.post(f"/child/{school['student']}/details/", elsewhere).status_code == 404


def test_only_the_demo_lets_anyone_in_unasked(school, teacher):
    assert visitor().get("/").status_code == 200
    assert teacher.post(f"/child/{school['student']}/try/").status_code == 404


def test_every_post_needs_the_csrf_token(school, classroom):
    client = visitor(enforce_csrf_checks=True)
    client.force_login(classroom.teacher)
    assert {client.post(address(p, school), BODY).status_code for p in urlpatterns} == {403}
    assert "That page had gone stale" in client.post("/teacher/", BODY).text


def test_a_child_signing_in_on_the_teachers_tablet_is_no_teacher(teacher, otter):
    teacher.post("/", card(otter.student))
    assert teacher.get("/teacher/").url == "/teacher/sign-in/"


def test_pages_are_private_and_load_nothing_from_elsewhere(otter):
    response = otter.client.get("/me/")
    policy = response["Content-Security-Policy"]
    assert set(re.findall(r"'[^']*'", policy)) == {"'none'", "'self'"} and "http" not in policy
    assert response["Cache-Control"] == "no-store"
    assert not settings.DEBUG
    assert otter.client.get("/me/", headers={"host": "rebound.example"}).status_code == 400


def test_cookies_are_secure_behind_https(site, otter):
    behind_proxy = replace(site, public_url="https://beads.school.example")
    with override_settings(**behind_proxy._address()):
        client = visitor()
        page = client.get("/", secure=True, headers={"host": "beads.school.example"})
        client.post("/", card(otter.student), secure=True)
    assert "max-age" in page["Strict-Transport-Security"]
    assert len(client.cookies) == 3
    assert all(cookie["secure"] and cookie["httponly"] for cookie in client.cookies.values())


def test_the_settings_pass_djangos_deployment_checks(site):
    behind_proxy = replace(site, public_url="https://beads.school.example")
    with override_settings(**behind_proxy._address()):
        warned = {found.id for found in checks.run_checks(None, ["security"], True)}
    # The app's own middleware denies framing. HSTS for subdomains, its preloading and the
    # redirect to HTTPS are the proxy's to decide.
    assert warned == {f"security.W{number:03}" for number in (2, 5, 8, 21)}
    call_command("makemigrations", "--check", "--dry-run", verbosity=0)


def test_names_stay_text(school, classroom, teacher, otter):
    markup = "<img src=x onerror=alert(1)>"
    teacher.post(f"/child/{otter.student.pk}/details/", {"name": markup, "classroom": classroom.pk})
    teacher.post(f"/class/{classroom.pk}/settings/", BODY | {"name": markup})
    pages = [
        text(client.get(address(pattern, school)))
        for pattern in urlpatterns
        for client in (teacher, otter.client)
    ]
    assert not any(markup in page for page in pages)
    assert sum("&lt;img src=x" in page for page in pages) > 10
