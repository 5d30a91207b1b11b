"""One live update and prediction, after 10 answers and after 10,000, beside pyBKT's Roster.

    python -m benchmarks.live [--pybkt ../pybkt/bin/python] [MODEL...]

Models are fitted to the real log ct.csv, and a student then answers its steps one after another.
benchmarks.bkt says how to build pyBKT. Times are the process's CPU time.
"""

import argparse
import json
import subprocess
import time
import warnings
from datetime import timedelta
from itertools import cycle, islice
from pathlib import Path

import polars as pl

import beadtrace as bt
from beadtrace.models.catalog import create
from benchmarks.measure import REAL_LOGS, show

MODELS = ["bkt", "bkt-ability", "irt", "afm", "pfa", "das3h", "best-lr", "dkt", "boosted"]
HISTORIES, TIMED, CANDIDATES = (10, 10_000), 200, 100


def answers(log):
    """The log's rows, again and again, a minute apart."""
    start = log["time"].min()
    for number, row in enumerate(cycle(log.to_dicts())):
        yield row | {"time": start + timedelta(minutes=number)}


def milliseconds(work, cases):
    start = time.process_time()
    for case in cases:
        work(case)
    return 1000 * (time.process_time() - start) / len(cases)


def measure(model, log, history):
    """A step, 100 candidates, a step from and to JSON, and the size of that JSON."""
    tracer, rows = model.tracer(), answers(log)
    for row in islice(rows, history):
        tracer.update(**row)
    state, following = json.dumps(tracer.state()), list(islice(rows, TIMED))

    def step(row, tracer=tracer):
        tracer.p_correct(**row)
        tracer.update(**row)
        return tracer

    def stored_step(row):
        json.dumps(step(row, model.tracer(json.loads(state))).state())

    return (
        milliseconds(step, following),
        milliseconds(tracer.predict, [following[:CANDIDATES]] * 3),
        milliseconds(stored_step, following[:10]),
        len(state),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pybkt", help="the Python of an environment that has pyBKT")
    parser.add_argument("models", nargs="*", default=MODELS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", bt.FitWarning)
    log = bt.read(REAL_LOGS / "ct.csv.gz").with_columns(workspace=pl.lit("all"))
    peer = None
    if arguments.pybkt:
        command = [arguments.pybkt, Path(__file__).with_name("live_peer.py"), *map(str, HISTORIES)]
        peer = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)

    headings = "Step, ms", "Roster / step", f"{CANDIDATES} candidates, ms", "Step through JSON, ms"
    show("Model", "Answers before", *headings, "State, bytes", header=True)
    for history, roster in zip(HISTORIES, peer or (), strict=False):
        show("pyBKT's Roster", f"{history:,}", f"{roster:.3f}", "", "", "", "")
    for name in arguments.models:
        model = create(name).fit(log)
        measure(model, log, 1)  # Compiles, and builds the model's dictionaries.
        for number, history in enumerate(HISTORIES):
            step, many, stored, size = measure(model, log, history)
            ratio = f"{peer[number] / step:.1f}x" if peer else ""
            show(name, f"{history:,}", f"{step:.3f}", ratio, f"{many:.2f}", f"{stored:.2f}", size)


if __name__ == "__main__":
    main()
