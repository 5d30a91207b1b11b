import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True)
settings.load_profile("quick")

REAL_LOGS = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_log():
    """The path of a real log, which its terms keep out of the repository."""

    def find(name):
        if not (REAL_LOGS / name).exists():
            pytest.skip(f"the real log {name} is not in ../shared/data")
        return REAL_LOGS / name

    return find


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process; gives .code, .out and .err."""
    from beadtrace.cli.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["beadtrace", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(code=stopped.value.code or 0, out=printed.out, err=printed.err)

    return run


@pytest.fixture(scope="module")
def chromium():
    """A Playwright browser on the system's Chromium."""
    import shutil

    from playwright.sync_api import sync_playwright

    found = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if found is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=found, args=["--disable-quic"])
        yield browser
        browser.close()
