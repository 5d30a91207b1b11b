"""Whole commands beside an earlier release, turn and turn about, on simulated logs.

git worktree add ../old 10f6f10     # Its dependencies must be installed too.
python -m benchmarks.release ../old/src [--only PART] [--log portfolio/log.parquet]
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

import beadtrace as bt
from benchmarks.breadth_logs import Shape, simulate
from benchmarks.measure import REAL_LOGS, run_command, show

BEADTRACE = (sys.executable, "-m", "beadtrace")
_runs = count()


class Bench:
    def __init__(self, folder, old, log):
        self.folder, self.old, self.log = folder, old, log

    def run(self, *words, old=False):
        """Seconds and GiB."""
        out = self.folder / f"out-{next(_runs)}"
        source = ("env", f"PYTHONPATH={self.old}") if old else ()
        return run_command(*source, *BEADTRACE, *words, "--out", out)[:2]

    def both(self, name, *words, turns=3):
        """With more than one turn, the first one compiles and the best counts."""
        runs = [[self.run(*words, old=old) for old in (True, False)] for _ in range(turns)]
        old, new = map(min, zip(*runs, strict=True))
        cells = (f"{seconds:.1f} s, {gib:.2f} GiB" for seconds, gib in (old, new))
        show(name, *cells, f"{old[0] / new[0]:.2f}x")

    def written(self, attempts, shape=None):
        path = self.folder / f"log-{next(_runs)}.parquet"
        bt.read(simulate(attempts, shape or Shape(), 1)).write_parquet(path)
        return path

    def portfolio(self, workspaces):
        out = self.folder / f"portfolio-{workspaces}"
        shape = ("--workspaces", workspaces, "--scale", 1)
        run_command(*BEADTRACE, "simulate", "portfolio", *shape, "--out", out)
        return out / "log.parquet"


def small(bench):
    bench.both("audit, 10,000 attempts", "audit", bench.written(10_000))
    if (cta1 := REAL_LOGS / "cta1.csv.gz").exists():
        bench.both("audit, cta1 (real)", "audit", cta1, turns=2)


def fit(bench):
    for rows in (220_000, 7_800_000):
        row, path = pl.int_range(rows), bench.folder / f"hmm-{rows}.txt"
        right = np.random.default_rng(0).random(rows) < 0.5 + 0.004 * (np.arange(rows) % 100)
        pl.select(
            outcome=2 - pl.Series(right).cast(pl.Int8),
            student=pl.format("simulated-{}", row // 100),
            step=pl.format("step-{}", row * 7 % 2003),
            kc=pl.format("kc-{}", (row // 1000 + row % 5) % 78),
        ).write_csv(path, separator="\t", include_header=False)
        bench.both(f"fit, {rows:,} rows in hmm-scalable's format", "fit", path)


def boosted(bench):
    bench.both("fit boosted, 10,000 attempts", "fit", bench.written(10_000), "--model", "boosted")
    words = ("fit", bench.written(1_000_000), "--model", "boosted")
    bench.both("fit boosted, 1,000,000 attempts", *words, turns=1)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            show("the same beside a busy process", "", f"{bench.run(*words)[0]:.1f} s", "")
        finally:
            busy.kill()


def wide(bench):
    log = bench.written(100_000, Shape(length=100, kcs=20_000, students=1000))
    show("audit, 20,000 KCs", "", "{:.1f} s, {:.2f} GiB".format(*bench.run("audit", log)), "")


def full(bench):
    bench.both("audit, the full portfolio", "audit", bench.log or bench.portfolio(308), turns=1)


def jobs(bench):
    log = bench.log or bench.portfolio(64)
    seconds = {jobs: bench.run("audit", log, "--jobs", jobs)[0] for jobs in (1, 2, 8)}
    for jobs, own in seconds.items():
        show(f"audit, --jobs {jobs}", "", f"{own:.1f} s", f"{seconds[1] / own:.2f}x one job")


def interrupt(bench):
    log = bench.written(1_000_000)
    commands = [f"{name} {log} --out OUT" for name in ("refine", "study")]
    commands += [f"audit {log} --models boosted --out OUT", f"compare {log} {log}"]
    commands += [f"evaluate {log} --model {name} --folds 5" for name in ("boosted", "dkt")]
    for command in commands:
        words = command.replace("OUT", str(bench.folder / f"out-{next(_runs)}")).split()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*BEADTRACE, *words], start_new_session=True, **quiet) as running:
            time.sleep(3)
            os.killpg(running.pid, signal.SIGINT)
            start, code = time.perf_counter(), running.wait()
        show(f"Ctrl-C in {words[0]}", "", f"{time.perf_counter() - start:.1f} s", f"exit {code}")


def main():
    parts = {part.__name__: part for part in (small, fit, boosted, wide, full, jobs, interrupt)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("old", type=Path, help="the earlier release's src folder")
    parser.add_argument("--only", action="append", choices=parts, help="repeatable")
    parser.add_argument("--log", type=Path, help="for `full` and `jobs`: a simulated portfolio")
    chosen = parser.parse_args()
    show("Command", "Earlier", "Now", "Ratio", header=True)
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen.only or parts:
            parts[name](Bench(Path(folder), chosen.old.resolve(), chosen.log))


if __name__ == "__main__":
    main()
