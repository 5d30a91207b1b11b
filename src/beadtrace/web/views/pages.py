"""What every part of the app shares: refusals, downloads and the health check."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.views.decorators.http import require_POST

from beadtrace.errors import InputError
from beadtrace.soroban import SKILLS
from beadtrace.web.access import View, public

_CLASS_TABS = (
    ("class", "Overview"),
    ("roster", "Roster"),
    ("cards", "Cards"),
    ("research", "Research"),
    ("settings", "Settings"),
)


@public
def health(request: HttpRequest) -> HttpResponse:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return HttpResponse("ok", content_type="text/plain")


def site_context(request: HttpRequest) -> dict[str, Any]:
    page = getattr(request.resolver_match, "url_name", None)
    return {"demo": settings.DEMO, "page": page, "class_tabs": _CLASS_TABS}


@contextmanager
def showing_errors(request: HttpRequest) -> Iterator[None]:
    """Turn an `InputError` that leaves the block into a message on the next page."""
    try:
        yield
    except InputError as error:
        messages.error(request, str(error)[:1000])


def form_on(page: str) -> Callable[[Callable[..., HttpResponse | str]], View]:
    """Decorate a view that takes a form posted from `page`, about the record that the URL names.

    The view returns a message of success, or a response of its own. After a message, or after bad
    input, the browser goes back to that record's `page`.
    """

    def decorate(view: Callable[..., HttpResponse | str]) -> View:
        @wraps(view)
        def acting(request: HttpRequest, **named: Any) -> HttpResponse:
            with showing_errors(request):
                if not isinstance(outcome := view(request, **named), str):
                    return outcome
                messages.success(request, outcome)
            return redirect(page, *(record.pk for record in named.values()))

        return require_POST(acting)

    return decorate


def also_unlocked(skills: Sequence[str]) -> str:
    """Write the sentence that tells a teacher which prerequisite `skills` were unlocked too.

    It starts with a space, to follow another sentence, and is empty if there are none.
    """
    names = ", ".join(SKILLS[skill].name for skill in skills)
    return f" Also unlocked, since its problems cannot do without: {names}." if names else ""


def download(text: str | Iterator[str], subject: str, ending: str) -> HttpResponseBase:
    """Return a response that downloads `text` as a file named from `subject`, today and `ending`.

    An example is class-3-2027-01-15-attempts.csv. An iterator of texts is streamed.
    """
    name = slugify(f"{subject} {timezone.now().astimezone():%Y-%m-%d}", allow_unicode=True)
    headers = {"Content-Disposition": content_disposition_header(True, f"{name}-{ending}")}
    response = HttpResponse if isinstance(text, str) else StreamingHttpResponse
    return response(text, content_type="text/plain; charset=utf-8", headers=headers)
