"""How the time of `refine`, `compare`, `study` and AFM grows with a simulated log's size and shape.

python -m benchmarks.shapes [refine] [compare] [study] [afm] [best-lr]
"""

import sys
import time

import numpy as np
import polars as pl
from scipy.special import expit

import beadtrace as bt
from beadtrace.study.analysis import study
from benchmarks.measure import show

# Workspaces, students in each, KCs in each, and one student's attempts in one workspace.
SHAPES = {
    "small": (1, 50, 6, 60),
    "usual": (3, 1000, 6, 60),
    "10x students": (3, 10_000, 6, 60),
    "10x workspaces": (30, 1000, 6, 60),
    "300 small workspaces": (300, 30, 3, 20),
    "2,000 KCs": (1, 200, 2000, 900),
    "9,000 attempts a student": (1, 20, 6, 9000),
}
JOBS = {
    "refine": lambda log: bt.refine(log, validate=False),
    "compare": lambda log: bt.compare(log, gap=False),
    "study": study,
    "afm": lambda log: bt.AFM().fit(log),
    "best-lr": lambda log: bt.BestLR().fit(log),
}


def simulate(workspaces, students, kcs, attempts):
    """Each KC has four steps and is learned at a random moment. Every sixth hides a hard step."""
    rng = np.random.default_rng(0)
    visit, place = np.divmod(np.arange(workspaces * students * attempts), attempts)
    workspace, student = np.divmod(visit, students)
    near = min(kcs, 6)  # Students move through the KCs, a few at a time.
    first = (rng.integers(kcs, size=students)[student] + place // (10 * near) * near) % kcs
    kc, step = (first + rng.integers(near, size=len(visit))) % kcs, rng.integers(4, size=len(visit))
    practice = pl.DataFrame({"visit": visit, "kc": kc}).select(
        pl.int_range(pl.len()).over("visit", "kc")
    )
    learned_at = rng.geometric(0.2, (workspaces * students, kcs))[visit, kc] - 1
    logits = np.where(practice.to_numpy()[:, 0] >= learned_at, 2.2, -1.0)
    logits += rng.normal(0, 0.5, students)[student] - 2.0 * ((kc % 6 == 0) & (step == 0))
    columns = {"student": student, "workspace": workspace, "kc": kc, "step": step}
    return pl.DataFrame(columns).select(
        pl.format("simulated-{}", "student").alias("student"),
        pl.col("workspace").cast(pl.String),
        correct=rng.random(len(visit)) < expit(logits),
        kcs=pl.concat_list(pl.format("{}.{}", "workspace", "kc")),
        order=workspace * attempts + place,
        step=(4 * pl.col("kc") + pl.col("step")).cast(pl.String),
        arm=(pl.col("student") % 2).cast(pl.String),
    )


def main(jobs):
    for job in jobs:
        JOBS[job](simulate(*SHAPES["small"]))  # Loads the libraries.
    show("Shape", "Attempts", *jobs, header=True)
    for name, shape in SHAPES.items():
        log, seconds = simulate(*shape), []
        for job in jobs:
            start = time.perf_counter()
            JOBS[job](log)
            seconds.append(f"{time.perf_counter() - start:.2f} s")
        show(name, f"{log.height:,}", *seconds)


if __name__ == "__main__":
    main(sys.argv[1:] or list(JOBS))
