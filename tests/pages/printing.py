import shutil
import subprocess

import pytest


def printed(page):
    """The text of each sheet that a Playwright page prints on."""
    if not shutil.which("pdftotext"):
        pytest.skip("poppler's pdftotext is not on PATH")
    pdf = page.pdf(format="A4")
    text = subprocess.run(["pdftotext", "-layout", "-", "-"], input=pdf, capture_output=True)
    return text.stdout.decode().split("\f")[:-1]
