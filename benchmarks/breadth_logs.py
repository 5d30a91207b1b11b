"""Simulated logs of chosen shapes, from a learner that none of the models assumes."""

from typing import NamedTuple

import numpy as np
import polars as pl

import beadtrace as bt
from beadtrace.auditing.simulation import Design, simulate_workspace
from beadtrace.logs import write_native
from beadtrace.models.histories import Histories


class Shape(NamedTuple):
    length: int = 80  # One student's attempts in one workspace.
    kcs: int = 8
    kcs_a_step: int = 1
    students: int | None = None  # In each workspace. By default there are four workspaces.


SHAPES = {
    "long sequences": Shape(length=2000),
    "thousands of KCs": Shape(length=400, kcs=1000),
    "thousands of workspaces": Shape(length=20, kcs=2, students=5),
    "six KCs a step": Shape(kcs=30, kcs_a_step=6),
}


def simulate(attempts, shape, seed):
    rng = np.random.default_rng(seed)
    learners = round(attempts / shape.length)
    learner = np.repeat(np.arange(learners), shape.length)
    position = np.tile(np.arange(shape.length), learners)
    steps = max(40, 3 * shape.kcs) // 4 * 4
    step = (rng.integers(steps // 4, size=len(learner) // 4 + 1).repeat(4) * 4)[: len(learner)]
    step += position % 4
    content = np.random.default_rng(0)
    tags = [content.choice(shape.kcs, shape.kcs_a_step, replace=False) for _ in range(steps)]
    logit = rng.normal(0.3, 0.7, learners)[learner] + content.normal(0, 0.6, steps)[step]
    logit += 0.5 * np.log1p(position / shape.kcs)
    return pl.DataFrame(
        {
            "student": learner,
            "correct": rng.logistic(size=len(learner)) < logit,
            "kcs": pl.Series([[f"kc-{kc}" for kc in kcs] for kcs in tags])[step],
            "workspace": learner // shape.students if shape.students else learner % 4,
            "problem": step // 4,
            "step": step % 4,
            "order": position,
            "seconds": rng.lognormal(2.3, 0.6, len(learner)).round(1),
        }
    ).with_columns(
        pl.format(f"simulated-{seed}-{{}}", "student").alias("student"),
        pl.col("workspace", "problem", "step").cast(pl.String),
    )


def write_logs(folder, attempts, shape=None):
    """The paths of a log as Parquet and as CSV, of its variants, and of a fitted model."""
    names = {"LOG": "log.parquet", "CSV": "log.csv", "OTHER": "other.parquet", "MODEL": "model.bt"}
    names |= {"CLASSES": "classes.parquet", "WIDE": "wide.csv", "AUDIT": "audit"}
    names["TUTOR"] = "tutor.parquet"  # Students who stop at mastery, about 60 attempts each.
    attempts = round(attempts)
    files = {word: folder / name for word, name in names.items()}
    log, other = (bt.read(simulate(attempts, SHAPES.get(shape, Shape()), seed)) for seed in (1, 2))
    for table, word in ((log, "LOG"), (log, "CSV"), (other, "OTHER")):
        write_native(table, files[word])
    times = pl.from_epoch(1_700_000_000 + 40 * pl.col("order")).alias("time")
    classes = (pl.col("student").hash() % 3).alias("class")
    log.with_columns(times, classes).write_parquet(files["CLASSES"])
    marks = log["correct"].cast(pl.Int8).to_numpy()[: log.height // 50 * 50].reshape(-1, 50)
    pl.DataFrame(marks, orient="row").with_row_index("student").write_csv(files["WIDE"])
    write_native(simulate_workspace(Design(students=attempts // 60, kcs=6)).log, files["TUTOR"])
    bt.BKT().fit(Histories(log)).save(files["MODEL"])
    return files
