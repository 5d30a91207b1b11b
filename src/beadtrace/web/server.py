"""Serving the app with waitress."""

import gc
import select
import socket
import sys
from threading import Thread
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver
from waitress.server import create_server

from beadtrace.errors import InputError


def listen(host: str, port: int) -> Any:
    """Return a waitress server bound to the address. Its `run` method serves until interrupted."""
    try:
        return create_server(
            get_wsgi_application(),
            host=host,
            port=port,
            url_scheme="https" if settings.PUBLIC_URL else "http",
            max_request_body_size=settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
            max_request_header_size=32_000,
            # Windows has only `select`, which fails past 512 sockets.
            connection_limit=900 if hasattr(select, "poll") else 500,
            threads=8,
            channel_timeout=30,
            cleanup_interval=5,
            asyncore_use_poll=True,
            ident="beadtrace",
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port} ({error}). Choose another --port or --host."
        ) from error


def prepare() -> None:
    """Get the server ready: clear old sign-ins and unfinished reports, and warm up the tutor.

    It also starts loading recent children's histories, so that no child waits on first-time work.
    """
    from beadtrace.soroban import SKILLS, Sum
    from beadtrace.tutor import POLICIES, Result, Tutor
    from beadtrace.web import histories, reports

    # A thread that comes back from the database waits this long for a busy one; 5 ms by default.
    sys.setswitchinterval(0.0005)
    call_command("clearsessions")
    reports.abandon_unfinished()
    get_resolver().url_patterns  # noqa: B018
    for policy in POLICIES:
        Tutor(SKILLS, policy).next_problem([Result(Sum((1, 2)), correct=True)])
    gc.freeze()  # Full collections would otherwise pause to walk every loaded library.
    Thread(target=histories.preload, daemon=True).start()


def address(server: Any, host: str) -> str:
    if settings.PUBLIC_URL:
        return str(settings.PUBLIC_URL)
    # A host name may have several addresses, and then there is a server for each.
    several = getattr(server, "effective_listen", None)
    port = several[0][1] if several else server.effective_port
    name = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
