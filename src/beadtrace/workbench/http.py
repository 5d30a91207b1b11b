"""Requests, responses, and the guards that keep other websites and other users out."""

import logging
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qs, urlencode
from wsgiref.types import StartResponse, WSGIEnvironment

from beadtrace.errors import InputError
from beadtrace.files import scratch_folder

HOST = "127.0.0.1"
MOST_BODY_BYTES = 1_000_000
MOST_FIELDS = 5_000

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    fields: dict[str, list[str]]  # Of the query and the form together.

    def text(self, name: str) -> str:
        return self.fields.get(name, [""])[-1]

    def changed(self, **fields: object) -> "Request":
        """Return a copy of this request with new values for some fields."""
        return replace(self, fields=self.fields | {name: [str(v)] for name, v in fields.items()})

    def optional(self, name: str) -> str | None:
        return self.text(name) or None

    def number(self, name: str) -> int | None:
        """Return a field as a whole number, or None if it is blank. Anything else is refused."""
        given = [value for value in self.fields.get(name, []) if value]
        for value in given:
            if not (value.isascii() and value.isdigit() and len(value) < 10):
                raise InputError(f"“{name}” must be a whole number, and is “{value[:40]}”.")
        return int(given[0]) if given else None


@dataclass(frozen=True)
class Response:
    body: str | bytes = ""
    status: HTTPStatus = HTTPStatus.OK
    content_type: str = "text/html; charset=utf-8"
    headers: dict[str, str] = field(default_factory=dict)


def redirect(address: str) -> Response:
    return Response(status=HTTPStatus.SEE_OTHER, headers={"Location": address})


def download(name: str, content_type: str, write: Callable[[Path], object]) -> Response:
    """Make a response that the browser saves as `name`. `write` creates the file at a path."""
    with scratch_folder() as scratch:
        write(file := scratch / "download")
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(file.read_bytes(), HTTPStatus.OK, f"{content_type}; charset=utf-8", headers)


def _refusal(status: HTTPStatus, message: str) -> Response:
    return Response(message, status, "text/plain; charset=utf-8")


class Links:
    """Builds the workbench's addresses, each with its secret token.

    A cookie is not used, because browsers would send it to every port of this machine.
    """

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)

    def __call__(self, path: str, **query: object) -> str:
        given = {name: value for name, value in query.items() if value not in (None, "", False)}
        return f"{path}?{urlencode(given | {'token': self.token})}"


class Guarded:
    """A WSGI application that refuses requests without the token, or from another host or site."""

    def __init__(self, answer: Callable[[Request], Response], links: Links) -> None:
        self._answer, self._token = answer, links.token.encode()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        response = self._respond(environ)
        body = response.body.encode() if isinstance(response.body, str) else response.body
        headers = {
            "Content-Type": response.content_type,
            "Content-Length": str(len(body)),
            "Content-Security-Policy": "frame-ancestors 'none'",  # Each page states the rest.
            "Cross-Origin-Resource-Policy": "same-origin",
            "Cross-Origin-Opener-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "same-origin",
            "Cache-Control": "no-store",
            **response.headers,
        }
        start_response(f"{response.status.value} {response.status.phrase}", list(headers.items()))
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]

    def _respond(self, environ: WSGIEnvironment) -> Response:
        """Check a request's host, origin and token, and return the application's `Response` to it.

        A failed check gives a plain-text refusal, and an exception is logged and gives status 500.
        """
        host, method = environ.get("HTTP_HOST", ""), environ["REQUEST_METHOD"]
        # Any port will do, as through a tunnel. Another name is another site's, rebound to here.
        if host.partition(":")[0] not in (HOST, "localhost"):
            return _refusal(HTTPStatus.FORBIDDEN, f"The workbench answers only at {HOST}.")
        if method == "POST" and environ.get("HTTP_ORIGIN", f"http://{host}") != f"http://{host}":
            return _refusal(HTTPStatus.FORBIDDEN, "Only the workbench's own page can make edits.")
        form = environ["wsgi.input"].read() if method == "POST" else b""
        sent = f"{environ.get('QUERY_STRING', '')}&{form.decode(errors='replace')}"
        try:
            fields = parse_qs(sent, max_num_fields=MOST_FIELDS)
        except ValueError:
            return _refusal(HTTPStatus.BAD_REQUEST, f"A form may have {MOST_FIELDS:,} fields.")
        request = Request("GET" if method == "HEAD" else method, environ["PATH_INFO"], fields)
        if not secrets.compare_digest(request.text("token").encode(), self._token):
            return _refusal(
                HTTPStatus.FORBIDDEN,
                "Open the whole link that `beadtrace explore` printed. It is new at each start.",
            )
        try:
            return self._answer(request)
        except Exception:
            _log.exception("%s %r failed", request.method, request.path)
            return _refusal(
                HTTPStatus.INTERNAL_SERVER_ERROR,
                "Something went wrong; the terminal has the details. Your edits are saved.",
            )
