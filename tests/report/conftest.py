import pytest
from axe_playwright_python.sync_playwright import Axe


@pytest.fixture
def opened(chromium, tmp_path):
    """Open HTML as a file. The test fails if the page errs or asks for anything else."""
    contexts, faults = [], []

    def open_page(html, **options):
        path = tmp_path / f"page-{len(contexts)}.html"
        path.write_text(html, encoding="utf-8")
        contexts.append(chromium.new_context(viewport={"width": 1366, "height": 768}, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda sent: path.name in sent.url or faults.append(sent.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def violations():
    """What axe finds wrong with a page's accessibility, minor matters aside."""

    def find(page):
        found = Axe().run(page).response["violations"]
        return [(one["id"], one["nodes"][0]["html"]) for one in found if one["impact"] != "minor"]

    return find
