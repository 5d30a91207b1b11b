"""`beadtrace serve`, as a process of its own."""

import re
import socket
import sys
import time
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest
from django.conf import settings

from beadtrace.errors import InputError
from beadtrace.web import server
from beadtrace.web.models import Answer
from beadtrace.web.site import Site
from benchmarks.web_clients import Browser, serving, under_load
from benchmarks.web_school import lost, make_school
from tests.web.people import on_sqlite_only

pytestmark = pytest.mark.slow


def reader():
    opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    return lambda url: opener.open(url).read().decode()


def test_kill_9_loses_no_acknowledged_answer(site, school_command, tmp_path):
    sessions, _, _ = make_school(children=6, history=0)
    (empty := tmp_path / "empty.backup").touch()
    with serving() as running:  # The site is named in the environment.
        address = running.address
        assert reader()(f"{address}/healthz") == "ok"
        assert school_command("teacher", "room4").out.startswith(f"{address}/password/")
        assert "a server is running on this folder" in school_command("restore", empty).err
        if site.database_url:
            (tmp_path / "secret_key").write_text("a copy")
            refused = school_command("restore", empty, "--data", tmp_path)
            assert "a server is running on this database" in refused.err

        def until_busy():
            give_up = time.monotonic() + 120
            while Answer.objects.count() < 60 and time.monotonic() < give_up:
                time.sleep(0.05)

        browsers = [Browser(address, session) for session in sessions]
        load = under_load(running, browsers, 0.01, until_busy)
    assert load.errors == [] and len(load.receipts) > 50
    assert lost(load.receipts) == set()


@on_sqlite_only
def test_the_demo_opens_on_a_simulated_class_and_leaves_real_data_alone(tmp_path):
    unused = ("--data", tmp_path / "real", "--database", "postgresql:///never-opened")
    with serving("--demo", *unused) as (_, address, printed):
        read = reader()
        page = read(address)
        assert "children are simulated" in page and "Who needs what" in page
        log = read(address + re.search(r"/class/\d+/", page)[0] + "export/attempts/")
    assert all(line.startswith("simulated-") for line in log.splitlines()[1:])
    assert "setup" not in printed and list(tmp_path.iterdir()) == []


@on_sqlite_only
@pytest.mark.parametrize(
    ("url", "origin"),
    [
        ("HTTPS://Beads.School.Example:443/", "https://beads.school.example"),
        (" https://beads.school.example:8443", "https://beads.school.example:8443"),
        ("https://Bücher.example", "https://xn--bcher-kva.example"),
        ("https://[::1]:443", "https://[::1]"),
    ],
)
def test_the_public_address_is_read_as_a_browser_sends_it(url, origin, site):
    assert replace(site, public_url=url)._address()["CSRF_TRUSTED_ORIGINS"] == [origin]


def test_an_oversized_body_is_refused_before_it_is_sent(live):
    connection = HTTPConnection(urlsplit(live).netloc)
    size = settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1
    connection.request("POST", "/", headers={"Content-Length": size})
    assert connection.getresponse().status == 413
    connection.close()


@on_sqlite_only
def test_bad_options_name_their_fix(site, cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="--port"):
        server.listen("127.0.0.1", taken.getsockname()[1])
    for url in (
        "http://beads.school.example",
        "https://school.example/beads",
        "https://[",
        "https://a:b",
    ):
        with pytest.raises(InputError, match="HTTPS address"):
            replace(site, public_url=url)._address()
    for url in ("mysql://room1:hidden@localhost/beads", "hidden", "postgresql://room1:hidden@"):
        with pytest.raises(InputError, match="must look like") as refusal:
            replace(site, database_url=url)._database()
        assert "hidden" not in str(refusal.value)
    (tmp_path / "file").touch()
    assert "cannot write here" in cli("serve", "--data", tmp_path / "file").err
    assert "--data the folder" in cli("school", "backup", "b", "--data", tmp_path / "none").err


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
@pytest.mark.parametrize(("holds", "mode"), [([], 0o700), (["notes.txt"], 0o755)])
def test_a_new_data_folder_is_private_and_one_in_use_is_left_alone(tmp_path, holds, mode):
    (folder := tmp_path / "school").mkdir()
    folder.chmod(0o755)
    for name in holds:
        (folder / name).touch()
    Site(folder).create()
    assert folder.stat().st_mode & 0o777 == mode
