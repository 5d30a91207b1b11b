"""Who may reach what. A view that declares no audience is refused to everyone.

The guards also fetch the class, child or sitting that a URL names, from among the visitor's own,
so that no view looks one up by itself.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib.auth import logout
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import rotate_token
from django.shortcuts import get_object_or_404, redirect
from django.utils.deprecation import MiddlewareMixin

from beadtrace.web.models import Classroom, Kind, Sitting, Student

View = Callable[..., HttpResponse]

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
AUDIENCES: dict[View, str] = {}


def public(view: View) -> View:
    AUDIENCES[view] = "public"
    return view


def for_child(view: View) -> View:
    """The view gets the signed-in `student`, and the `sitting` that the URL names."""

    @wraps(view)
    def guarded(request: HttpRequest, **named: Any) -> HttpResponse:
        student = signed_in_child(request)
        if student is None:
            return redirect("home")
        if "sitting" in named:
            own = student.sittings.exclude(kind=Kind.PAPER)
            named["sitting"] = get_object_or_404(own, pk=named["sitting"])
        return view(request, student=student, **named)

    AUDIENCES[guarded] = "child"
    return guarded


def for_teacher(view: View) -> View:
    """The view gets the `classroom`, `student` or `worksheet` that the URL names."""

    @wraps(view)
    def guarded(request: HttpRequest, **named: Any) -> HttpResponse:
        teacher = request.user
        if not teacher.is_authenticated:
            return redirect("teacher-sign-in")
        own: dict[str, Any] = {
            "classroom": Classroom.objects.filter(teacher=teacher),
            "student": Student.objects.filter(classroom__teacher=teacher),
            "worksheet": Sitting.objects.filter(
                student__classroom__teacher=teacher, kind=Kind.PAPER
            ),
        }
        for name in own.keys() & named.keys():
            named[name] = get_object_or_404(own[name], pk=named[name])
        return view(request, **named)

    AUDIENCES[guarded] = "teacher"
    return guarded


def teacher_of(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user


def sign_in_child(request: HttpRequest, student: Student) -> None:
    logout(request)
    rotate_token(request)
    request.session["child"] = [student.pk, student.secret_salt.hex]


def signed_in_child(request: HttpRequest) -> Student | None:
    if "child" not in request.session:
        return None
    # Matching the salt means that a new secret signs every device out.
    number, salt = request.session["child"]
    try:
        return Student.objects.get(pk=number, secret_salt=UUID(salt))
    except Student.DoesNotExist:
        return None


class DenyUnguarded(MiddlewareMixin):
    def process_view(self, request: HttpRequest, view: View, *arguments: object) -> None:
        if view not in AUDIENCES:
            raise PermissionDenied


def private_by_default(respond: View) -> View:
    """Pages load nothing from elsewhere, and a shared device keeps no copy of them."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = respond(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        response["X-Frame-Options"] = "DENY"
        response["Cache-Control"] = "no-store"
        return response

    return middleware


def site_address(request: HttpRequest) -> str:
    return str(settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/"))
