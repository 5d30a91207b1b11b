"""The workbench as a browser meets it, while its audit runs in the background.

python -m benchmarks.workbench edits               from an edit to its verdict and curves
python -m benchmarks.workbench open [--scale 0.1]  opening a simulated 308-workspace portfolio

Times are seconds on the clock, then the server's own CPU seconds.
"""

import argparse
import html
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode, urljoin
from urllib.request import urlopen

import psutil

from beadtrace.auditing.simulation import (
    Design,
    portfolio_designs,
    simulate_workspace,
    write_portfolio,
)
from benchmarks.measure import REAL_LOGS, show

READING_TIME = 3  # Seconds between opening a KC and the first edit. Nobody is quicker.


class Browser:
    def __init__(self, server):
        self.server, self.address = psutil.Process(server.pid), server.stdout.readline().split()[-1]

    def go(self, href="", form=None):
        """Load a page, following redirects, and say how long it took."""
        clock, cpu = time.perf_counter(), sum(self.server.cpu_times()[:2])
        body = None if form is None else urlencode(form, doseq=True).encode()
        with urlopen(urljoin(self.address, href), body) as response:
            self.page = response.read().decode()
        return f"{time.perf_counter() - clock:.2f} ({sum(self.server.cpu_times()[:2]) - cpu:.2f})"

    def found(self, pattern):
        return [html.unescape(text) for text in re.findall(pattern, self.page)]


@contextmanager
def explored(folder, *arguments):
    command = [sys.executable, "-m", "beadtrace", "explore", *map(str, arguments)]
    piped = {"stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, **piped) as server:
        try:
            yield Browser(server)
        finally:
            server.terminate()


def edits(folder, _):
    large = simulate_workspace(Design(students=9500, kcs=6)).log.head(500_000)
    large.write_parquet(folder / "large.parquet")
    statics = [REAL_LOGS / f"statics_{part}.tsv.gz" for part in ("train", "test")]
    logs = {
        "dataset 76": [REAL_LOGS / "ds76_tx.txt.gz", "--kc-model", "Original"],
        "statics": statics,
        f"simulated, {large.height:,} attempts": [folder / "large.parquet"],
    }
    show("log", "workspace", "largest KC", "split", "merge", "undo", header=True)
    for name, arguments in logs.items():
        with explored(folder, *arguments) as browser:
            times = [browser.go()]
            sizes = [int(n.replace(",", "")) for n in browser.found(r"([\d,]+) attempts?, ")]
            kcs = browser.found(r'<figcaption><a href="([^"]+)"')
            largest = kcs[sizes.index(max(sizes))]
            times.append(browser.go(largest))
            time.sleep(READING_TIME)
            steps = browser.found(r'name="step" id="[^"]+" value="([^"]+)"')
            other = browser.found(r'Choose a KC</option><option value="([^"]+)"')
            for form in (
                {"operation": "split", "name": "new", "step": steps[::2]},
                {"operation": "merge", "other": other},
            ):
                browser.go(largest)
                times.append(browser.go(browser.found(r'action="(/edit\?[^"]+)"')[0], form))
                assert "nats" in browser.page and "After" in browser.page
            times.append(browser.go(browser.found(r'action="(/undo[^"]+)"')[0], {}))
        show(name, *times)


def open_portfolio(folder, chosen):
    attempts = write_portfolio(folder, portfolio_designs(308, chosen.scale))
    started = time.perf_counter()
    with explored(folder, folder / "log.parquet") as browser:
        print(
            f"{attempts:,} simulated attempts; the link after {time.perf_counter() - started:.1f}"
        )
        print(f"list: {browser.go()}")
        workspaces = browser.found(r'href="(/workspace[^"]+)"')
        for name, place in (("median", len(workspaces) // 2), ("largest", 0)):
            seconds = browser.go(workspaces[place])
            print(
                f"{name} workspace: {seconds}, {browser.server.memory_info().rss / 2**30:.2f} GiB"
            )


if __name__ == "__main__":
    parts = {"edits": edits, "open": open_portfolio}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--scale", type=float, default=0.1)
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[chosen.part](Path(scratch), chosen)
