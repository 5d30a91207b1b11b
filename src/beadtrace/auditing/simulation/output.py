"""Turning simulated practice into a tutor's log, with tables of the truth behind it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from beadtrace.arrays import place_in_run, run_start
from beadtrace.auditing.simulation.design import Content, Design, Planted, build_content
from beadtrace.auditing.simulation.practice import BANK_SIZE, Practice, practise
from beadtrace.auditing.tables import SIMULATED_PREFIX
from beadtrace.files import OutputFolder, StrPath, write_csv
from beadtrace.logs.schema import KC_SEPARATOR, MASTERED, PROMOTED, STATUSES
from beadtrace.progress import Progress, silent

_TERM_START = np.datetime64("2026-09-01T08:00:00", "us")
_ORDERS_PER_WORKSPACE = 10_000


@dataclass(frozen=True)
class Simulated:
    """A simulated workspace's log, with tables of the truth behind it."""

    log: pl.DataFrame
    truth: pl.DataFrame  # One row a workspace: its fault, where that lies, its failure rate.
    bkt_params: pl.DataFrame  # The tutor's own.
    workspace_info: pl.DataFrame


def simulate_workspace(design: Design) -> Simulated:
    """Simulate students' practice in one workspace, and return a `Simulated`.

    That holds the log, and tables of the planted fault, the tutor's BKT parameters and the
    workspace's attributes.
    """
    rng = np.random.default_rng(design.seed)
    content, planted = build_content(design, rng)
    return as_logged(design, content, planted, practise(design, content, rng), rng)


def as_logged(
    design: Design, content: Content, planted: Planted, practice: Practice, rng: np.random.Generator
) -> Simulated:
    """Turn simulated practice into a log with names and times, and the tables of its truth.

    Returns them together as a `Simulated`.
    """
    # Shuffled numbers, so that no name gives away a step's skill or the faulty KC.
    kc_names = [f"skill-{number + 1:02}" for number in rng.permutation(len(content.kcs))]
    step_names = [f"s{number}" for number in rng.choice(9000, len(content.steps), False) + 1000]
    problem = pl.Series([f"p{number + 1:02}" for number in range(BANK_SIZE)])[practice.problem]
    step = pl.Series(step_names)[practice.step]
    if not design.shared_step_names:
        step = (step + problem).hash(design.seed).cast(pl.String).str.tail(8)
    credited = [[kc_names[kc] for kc in step.kcs] for step in content.steps]
    ids = np.sort(rng.choice(max(design.population, design.students), design.students, False))
    students = pl.Series([f"{SIMULATED_PREFIX}{number:06}" for number in ids])
    position = place_in_run(practice.student)
    log = pl.DataFrame(
        {
            "student": students[practice.student],
            "correct": practice.correct,
            "kcs": pl.Series(credited, dtype=pl.List(pl.String))[practice.step],
            "workspace": pl.repeat(design.name, len(position), eager=True),
            "order": design.position * _ORDERS_PER_WORKSPACE + position + 1,
            "problem": problem,
            "step": step,
            **_behaviour(design, practice, rng),
            "status": pl.Series(STATUSES)[practice.status[practice.student]],
        }
    )

    ended = dict(zip(STATUSES, np.bincount(practice.status, minlength=3), strict=True))
    kc, other_kc, *_ = [*(kc_names[kc] for kc in planted.kcs), None, None]
    truth = {
        "workspace": design.name,
        "fault": design.fault,
        "kc": kc,
        "other_kc": other_kc,
        "steps": KC_SEPARATOR.join(step_names[number] for number in planted.steps) or None,
        "strength": round(design.strength, 3) if design.fault else None,
        "failure_rate": ended[PROMOTED] / max(1, ended[PROMOTED] + ended[MASTERED]),
    }
    types = dict.fromkeys(truth, str) | {"strength": float, "failure_rate": float}
    workspace = pl.DataFrame([{"workspace": design.name, **design.attributes}])
    kcs = pl.DataFrame({"workspace": design.name, "kc": kc_names})
    rates = kcs.hstack(pl.DataFrame(content.kcs)).sort("kc")
    return Simulated(log, pl.DataFrame([truth], types), rates, workspace)


def _behaviour(design: Design, practice: Practice, rng: np.random.Generator) -> dict[str, Any]:
    """Simulate each attempt's `time`, `seconds`, `hints` and `errors`. Gamed ones are rushed.

    Returns a dict of arrays under those four names.
    """
    wrong, gamed = ~practice.correct, practice.gamed
    asks, amount = rng.random((2, len(wrong)), dtype=np.float32)
    asked = wrong & (asks < np.where(gamed, 0.6, 0.3))
    tries = 1 + (amount > 0.7) + (amount > 0.92) + 2 * gamed
    typical = np.where(gamed, 2.5, np.where(wrong, 24, 10))
    seconds = np.ceil(typical * np.exp(0.5 * rng.standard_normal(len(wrong), dtype=np.float32)))
    elapsed = np.cumsum(seconds.astype(np.int64))
    begins = design.position * 86_400 + rng.integers(0, 6 * 3600, design.students)
    clock = begins[practice.student] + elapsed - elapsed[run_start(practice.student)]
    return {
        "time": _TERM_START + clock * np.timedelta64(1_000_000, "us"),
        "seconds": seconds,
        "hints": (asked * tries).astype(np.int32),
        "errors": ((wrong & ~asked) * tries).astype(np.int32),
    }


def write_portfolio(folder: StrPath, designs: Sequence[Design], progress: Progress = silent) -> int:
    """Simulate these workspaces, and write their log and the tables of truth to a folder.

    Only one workspace is in memory at a time. Returns the number of attempts.
    """
    beside: dict[str, list[pl.DataFrame]] = {"truth": [], "bkt_params": [], "workspaces": []}
    attempts = 0

    def logs(*_: object) -> Iterator[pl.DataFrame]:
        nonlocal attempts
        for done, design in enumerate(designs):
            progress("Simulating workspaces", done, len(designs))
            simulated = simulate_workspace(design)
            beside["truth"].append(simulated.truth)
            beside["bkt_params"].append(simulated.bkt_params)
            beside["workspaces"].append(simulated.workspace_info)
            attempts += simulated.log.height
            yield from simulated.log.iter_slices(250_000)

    schema = simulate_workspace(Design(students=1)).log.schema
    names = ["log.parquet", *(f"{name}.csv" for name in beside)]
    output = OutputFolder(folder, "simulate portfolio", names, logs=names[:1])
    with output.writing() as new:
        register_io_source(logs, schema=schema).sink_parquet(new / "log.parquet")
        for name, tables in beside.items():
            write_csv(pl.concat(tables), new / f"{name}.csv")
    return attempts
