"""Who may reach what. A view that declares no audience is refused to everyone.

The guards also fetch the class, child or sitting that a URL names, from among the visitor's own,
so that no view looks one up by itself.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from threading import Lock
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib.auth import logout
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.middleware.csrf import rotate_token
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin

from beadtrace.web.histories import lock_of
from beadtrace.web.models import Classroom, Kind, Sitting, Student

View = Callable[..., HttpResponseBase]

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
AUDIENCES: dict[View, str] = {}
# Children are served in turn. Threads that contend for Python's one lock take twice the processor
# time, so a busy server would fall ever further behind. The wait for the disk comes after the turn.
_turn = Lock()


def public(view: View) -> View:
    """Open a view to anyone."""
    AUDIENCES[view] = "public"
    return view


def for_child(view: View) -> View:
    """Decorate a view so that only a signed-in child can reach it.

    The view is passed the `student`, and any `sitting` (session of problems) of theirs in the URL.
    A child's requests run one at a time, so neither record can go stale under the view.
    """

    @wraps(view)
    def guarded(request: HttpRequest, **named: Any) -> HttpResponseBase:
        if "child" not in request.session:
            return redirect("home")
        with lock_of(UUID(request.session["child"]["pseudonym"])), _turn:
            student = signed_in_child(request)
            if student is None:
                return redirect("home")
            if "sitting" in named:
                named["sitting"] = sitting = get_object_or_404(Sitting, pk=named["sitting"])
                if sitting.student_id != student.pk or sitting.kind == Kind.PAPER:
                    raise Http404
                sitting.student = student
            return view(request, student=student, **named)

    AUDIENCES[guarded] = "child"
    return guarded


def for_teacher(view: View) -> View:
    """Decorate a view so that only a signed-in teacher can reach it, for their own records.

    The view is passed the `classroom`, `student` or `worksheet` that the URL names.
    """

    @wraps(view)
    def guarded(request: HttpRequest, **named: Any) -> HttpResponseBase:
        teacher = request.user
        if not teacher.is_authenticated:
            return redirect("teacher-sign-in")
        sittings = Sitting.objects.filter(student__classroom__teacher=teacher)
        own: dict[str, Any] = {
            "classroom": Classroom.objects.filter(teacher=teacher),
            "student": Student.objects.filter(classroom__teacher=teacher),
            "worksheet": sittings.filter(kind=Kind.PAPER),
        }
        for name in own.keys() & named.keys():
            named[name] = get_object_or_404(own[name], pk=named[name])
        return once(request, lambda: view(request, **named))

    AUDIENCES[guarded] = "teacher"
    return guarded


def for_administrator(view: View) -> View:
    """Decorate a view so that only a teacher who is an administrator can reach it.

    The view is passed any `colleague`, another teacher, that the URL names.
    """

    @for_teacher
    @wraps(view)
    def guarded(request: HttpRequest, **named: Any) -> HttpResponseBase:
        if not teacher_of(request).is_staff:
            raise Http404
        if "colleague" in named:
            others = User.objects.exclude(pk=teacher_of(request).pk)
            named["colleague"] = get_object_or_404(others, pk=named["colleague"])
        return view(request, **named)

    AUDIENCES[guarded] = "administrator"
    return guarded


def teacher_of(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user


def sign_in_child(request: HttpRequest, student: Student) -> None:
    logout(request)
    rotate_token(request)
    # Matching the salt later means that a new secret signs every device out.
    request.session["child"] = {
        "pseudonym": student.pseudonym.hex,
        "secret_salt": student.secret_salt.hex,
    }


def signed_in_child(request: HttpRequest) -> Student | None:
    if "child" in request.session:
        with suppress(Student.DoesNotExist):
            return Student.objects.get(**request.session["child"])
    return None


class DenyUnguarded(MiddlewareMixin):
    """Middleware that refuses any view that has not declared who may reach it."""

    def process_view(self, request: HttpRequest, view: View, *arguments: object) -> None:
        if view not in AUDIENCES:
            raise PermissionDenied


def private_by_default(respond: View) -> View:
    """Middleware that lets pages load nothing from elsewhere, and no device keep a copy."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = respond(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        response["X-Frame-Options"] = "DENY"
        response["Cache-Control"] = "no-store"
        return response

    return middleware


def site_address(request: HttpRequest) -> str:
    return str(settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/"))


_REPEAT_SECONDS = 10


@dataclass
class _LastForm:
    lock: Lock = field(default_factory=Lock)
    sent: int = 0
    time: float = 0
    led_to: str = ""


_last_forms = lru_cache(1000)(lambda session: _LastForm())
_finding = Lock()


def once(request: HttpRequest, act: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    """Return `act()`'s response, or redirect as before if this session just sent the same form.

    So a double tap or an impatient reload is acted on once. Only a form that led to a redirect is
    remembered. Every page that is drawn has its own CSRF token, so doing a thing again on purpose
    is no repeat.
    """
    if "csrfmiddlewaretoken" not in request.POST or request.FILES:
        return act()
    sent = hash((request.path, request.POST.urlencode()))
    with _finding:
        last = _last_forms(request.session.session_key)
    with last.lock:
        if last.sent == sent and timezone.now().timestamp() - last.time < _REPEAT_SECONDS:
            return HttpResponseRedirect(last.led_to)
        response = act()
        if isinstance(response, HttpResponseRedirect):
            last.sent, last.time, last.led_to = sent, timezone.now().timestamp(), response.url
        return response
