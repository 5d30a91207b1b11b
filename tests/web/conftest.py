"""Django starts here, on a scratch site. Every test runs on SQLite and then on PostgreSQL."""

import atexit
import random
import shutil
import tempfile
from contextlib import nullcontext
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest
from django.conf import settings
from django.db import connection, connections

from beadtrace.web.site import Site
from tests.web import postgres

SITE = Site(Path(tempfile.mkdtemp(prefix="beadtrace-web-")))
atexit.register(shutil.rmtree, SITE.folder, ignore_errors=True)
SITE.create()
SITE.configure()
settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def site(request):
    with postgres.cluster() if request.param == "postgresql" else nullcontext() as database:
        chosen = replace(SITE, database_url=database and database.url)
        connections.settings.update(connections.configure_settings({"default": chosen._database()}))
        yield chosen


@pytest.fixture(autouse=True)
def empty_database(site, monkeypatch):
    """Tests commit for real, as the app does, so each starts by emptying the tables."""
    from beadtrace.web import priors
    from tests.web.people import empty_tables

    # Playwright's event loop runs in the test's thread.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    if connection.settings_dict is not connections.settings["default"]:
        connection.close()
        del connections["default"]
    assert connection.vendor == ("postgresql" if site.database_url else "sqlite")
    if "web_answer" not in connection.introspection.table_names():
        site.migrate()
    empty_tables()
    priors.adopted.cache_clear()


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


@pytest.fixture
def school_command(site, cli, monkeypatch):
    """Run `beadtrace school ...` on the tests' site, on which Django has already started."""
    monkeypatch.setattr(Site, "configure", lambda self: None)
    monkeypatch.setenv("BEADTRACE_DATA", str(site.folder))
    monkeypatch.setenv("BEADTRACE_DATABASE", site.database_url or "")
    return partial(cli, "school")


@pytest.fixture(scope="session")
def live(site):
    """The address of the real server, running in this process on the site's database."""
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


@pytest.fixture
def support(monkeypatch):
    """`support(level)` has the tutor give that much with every problem of a session."""
    from beadtrace.tutor import Tutor

    chosen = Tutor.next_in_session

    def fix(level):
        def supported(*arguments):
            problem = chosen(*arguments)
            return problem and replace(problem, support=level)

        monkeypatch.setattr(Tutor, "next_in_session", supported)

    return fix


@pytest.fixture
def device(chromium, live):
    from tests.web.devices import Device

    opened = []

    def open_one(screen="desktop"):
        opened.append(Device(chromium, live, screen))
        return opened[-1]

    yield open_one
    for one in opened:
        one.context.close()
        assert one.errors == []


@pytest.fixture
def child(device, otter):
    """Otter at the menu, on a desktop."""
    desktop = device()
    desktop.take_over(otter.client)
    desktop.page.goto("/me/")
    return desktop
