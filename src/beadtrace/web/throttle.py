"""Slowing down guesses at a secret without letting one child lock out the others.

A school shares one network address and its tablets, so failures count against the account, and
against one browser's tries at it. A browser is stopped long before it can fill an account's
count. Even a full count stops only browsers that have never signed in to that account.
"""

from collections.abc import Callable
from datetime import timedelta
from threading import Lock
from typing import TypeVar

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.utils import timezone

from beadtrace.errors import InputError
from beadtrace.web.credentials import digest
from beadtrace.web.models import FailedSignIn

BROWSER_TRIES, BROWSER_WINDOW = 8, timedelta(minutes=5)
ACCOUNT_TRIES, ACCOUNT_WINDOW = 40, timedelta(minutes=15)
_COOKIE = "beadtrace_known"
_REMEMBERED = 60

Person = TypeVar("Person")
_counting = Lock()


def attempt(
    request: HttpRequest, account: str, check: Callable[[], Person | None]
) -> Person | None:
    """Try a sign-in, and return what `check()` does: the person, or None for a wrong try.

    Wrong tries are counted for the `account` and for this browser. After too many recent ones it
    raises an `InputError` without calling `check`.
    """
    now = timezone.now()
    get_token(request)  # A browser is told apart by its CSRF secret.
    # Known browsers share a count of their own, which strangers cannot fill.
    known = _mark(account) in _marks(request)
    limits = {
        digest("browser", (request.META["CSRF_COOKIE"], account)): (BROWSER_TRIES, BROWSER_WINDOW),
        digest("known" if known else "unknown", account): (ACCOUNT_TRIES, ACCOUNT_WINDOW),
    }
    # A try counts as failed until it succeeds, so that parallel guesses cannot slip past.
    with _counting:
        for counter, (tries, window) in limits.items():
            if FailedSignIn.objects.filter(counter=counter, time__gt=now - window).count() >= tries:
                raise InputError("Too many tries. Wait a few minutes, then try again.")
        FailedSignIn.objects.filter(time__lt=now - ACCOUNT_WINDOW).delete()
        counted = [FailedSignIn.objects.create(counter=counter, time=now).pk for counter in limits]
    person = check()
    if person is not None:
        FailedSignIn.objects.filter(pk__in=counted).delete()
    return person


def remember(request: HttpRequest, response: HttpResponse, account: str) -> HttpResponse:
    """Return `response` with a cookie which says that this browser has signed in to `account`.

    Strangers' wrong tries at the account then cannot lock this browser out.
    """
    marks = dict.fromkeys([_mark(account), *_marks(request)])
    response.set_cookie(
        _COOKIE,
        ".".join(list(marks)[:_REMEMBERED]),
        max_age=timedelta(days=365),
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
    return response


def _mark(account: str) -> str:
    return digest("mark", account)[:16]


def _marks(request: HttpRequest) -> list[str]:
    return [mark for mark in request.COOKIES.get(_COOKIE, "").split(".") if mark.isalnum()]
