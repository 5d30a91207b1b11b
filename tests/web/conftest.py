"""Django starts here, on a scratch site. BEADTRACE_TEST_DATABASE points it at PostgreSQL."""

import atexit
import os
import random
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest
from django.conf import settings

from beadtrace.web.site import Site

SITE = Site(
    Path(tempfile.mkdtemp(prefix="beadtrace-web-")), os.environ.get("BEADTRACE_TEST_DATABASE")
)
atexit.register(shutil.rmtree, SITE.folder, ignore_errors=True)
SITE.create()
SITE.configure()
settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture(scope="session")
def site():
    SITE.migrate()
    return SITE


@pytest.fixture(autouse=True)
def empty_database(site, monkeypatch):
    """Tests commit for real, as the app does, so each starts by emptying the tables."""
    from django.core.management import call_command

    # Playwright's event loop runs in the test's thread.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    call_command("flush", interactive=False, inhibit_post_migrate=True, reset_sequences=False)


@pytest.fixture
def classroom():
    from tests.web.people import make_class

    return make_class("room1")


@pytest.fixture
def teacher(classroom):
    from tests.web.people import teacher_client

    return teacher_client(classroom)


@pytest.fixture
def otter(classroom):
    """A placed child, signed in."""
    from tests.web.people import Child, enrol

    return Child(enrol(classroom, "Otter"))


@pytest.fixture(scope="session")
def live(site):
    """The address of the real server, running in this process."""
    from beadtrace.web import server

    listening = server.listen("127.0.0.1", 0)
    Thread(target=listening.run, daemon=True).start()
    return server.address(listening, "127.0.0.1")


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    """The app draws its seeds from the system; tests get the same ones every time."""
    from beadtrace.web import models

    draws = random.Random(0)
    seeded = SimpleNamespace(choice=draws.choice, randbelow=draws.randrange)
    monkeypatch.setattr(models, "secrets", seeded)


@pytest.fixture
def clock(monkeypatch):
    """`clock(seconds)` moves the app's time on."""
    from django.utils import timezone

    real_now, ahead = timezone.now, [0.0]
    monkeypatch.setattr(timezone, "now", lambda: real_now() + timedelta(seconds=ahead[0]))

    def advance(seconds):
        ahead[0] += seconds

    return advance
