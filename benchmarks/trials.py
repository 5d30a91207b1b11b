"""Simulated trials: how often `compare` finds a difference that is not there, and one that is.

python -m benchmarks.trials [identical_arms] [identical_gaps] [powers]
"""

import sys

import numpy as np
import polars as pl
from scipy.special import ndtri

import beadtrace as bt
from beadtrace.auditing.simulation import Design, simulate_workspace
from beadtrace.evaluation.difference import difference


def arm(workspaces, students, side):
    """Fresh students from one population. A low cap makes failure common."""
    design = Design(students=students * workspaces * 2, kcs=3, max_problems=10)
    log = simulate_workspace(design).log
    drawn = np.random.default_rng(0).permutation(design.students) // students
    group = pl.Series(drawn[log["student"].rank("dense").to_numpy() - 1])
    return log.with_columns(workspace=(group // 2).cast(pl.String)).filter(group % 2 == side)


def report(label, table):
    for (measure,), rows in table.drop_nulls("p_value").group_by("measure", maintain_order=True):
        alarms = (rows["p_value"] < 0.05).sum()
        print(f"{label}, {measure}: {alarms} of {rows.height} ({alarms / rows.height:.1%})")


def identical_arms():
    arms = [arm(400, 100, side) for side in (0, 1)]
    report("logged status", bt.compare(*arms, gap=False))
    report("replayed", bt.compare(*(log.drop("status") for log in arms), gap=False))


def identical_gaps():
    for students in (100, 200, 400):
        arms = [arm(60, students, side) for side in (0, 1)]
        report(f"{students} students an arm", bt.compare(*arms).filter(measure="auc_gap"))


def powers(trials=1000):
    rng = np.random.default_rng(0)
    for baseline, target, options in (
        (0.2, 0.1, {}),
        (0.5, 0.6, {}),
        (0.2, 0.1, {"class_size": 25, "icc": 0.05}),
        (40, 35, {"sd": 10}),
        (40, 35, {"sd": 10, "class_size": 25, "icc": 0.1}),
    ):
        size = bt.power(baseline, target, **options)
        treated = np.arange(size.total) >= size.per_arm
        classes = np.arange(size.total) // options.get("class_size", 1)
        found = [
            np.mean(
                [
                    difference(draw(rng, means, classes, options), treated, classes).p_value < 0.05
                    for _ in range(trials)
                ]
            )
            for means in (np.where(treated, target, baseline), np.full(size.total, baseline))
        ]
        print(
            f"{baseline} to {target} {options}: {size.per_arm} an arm; "
            f"detected {found[0]:.1%}, false alarms {found[1]:.1%}"
        )


def draw(rng, means, classes, options):
    """One outcome a student: normal or beta-binomial, with classmates correlated by `icc`."""
    own, shared = rng.random((2, len(means)))
    icc = options.get("icc", 0)
    if "sd" in options:
        noise = np.sqrt(1 - icc) * ndtri(own) + np.sqrt(icc) * ndtri(shared[classes])
        return means + options["sd"] * noise
    if icc:
        total = 1 / icc - 1
        means = rng.beta(means * total, (1 - means) * total)[np.searchsorted(classes, classes)]
    return own < means


if __name__ == "__main__":
    parts = {part.__name__: part for part in (identical_arms, identical_gaps, powers)}
    for name in sys.argv[1:] or parts:
        parts[name]()
