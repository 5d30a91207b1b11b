"""How often the stopping rule of a simulated tutor is named, and how true the rates are.

python -m benchmarks.stopping [WORKSPACES_A_KIND]
"""

import sys

import numpy as np
import polars as pl

import beadtrace as bt
from beadtrace.auditing.fitted import fit_workspace
from beadtrace.auditing.simulation.tutors import TutorDesign, simulate_tutor
from beadtrace.auditing.stopping.rates import stopping_figures
from beadtrace.auditing.stopping.rule import RuleKind
from beadtrace.models.histories import Histories

KINDS = ("in a row", "in a row, tail", "in a row, cap", "BKT", "BKT, cap", "worksheet")


def draw_design(kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    rule = {"i": RuleKind.IN_A_ROW, "B": RuleKind.BKT, "w": RuleKind.FIXED_LENGTH}[kind[0]]
    kcs = int(rng.choice([1, 1, 3] if rule is RuleKind.IN_A_ROW else [1, 2, 4, 6]))
    steps = int(rng.integers(1, kcs + 1))
    capped = kind.endswith("cap") or rule is RuleKind.FIXED_LENGTH
    return TutorDesign(
        kind=rule,
        students=int(rng.integers(200, 600)),
        kcs=kcs,
        steps=steps,
        in_a_row=int(rng.integers(2, 6)),
        threshold=float(rng.choice([0.85, 0.9, 0.95, 0.95, 0.98])),
        keeps_mastery=bool(rng.random() < 0.3),
        max_problems=int(rng.uniform(8, 16) * (kcs / steps) ** 0.8 + kcs) if capped else None,
        tail=int(rng.integers(2, 7)) if kind.endswith("tail") else 0,
        quitting=float(rng.choice([0, 0.003, 0.01, 0.02])),
        stragglers=float(rng.choice([0, 0.02, 0.05])),
        seed=int(rng.integers(2**31)),
    )


def judged(log):
    return stopping_figures(fit_workspace(Histories(log)))


def trial(kind, seed):
    design = draw_design(kind, seed)
    run = simulate_tutor(design)
    hidden = ["status", *(["problem", "step"] if seed % 2 else [])]
    log = bt.read(run.log.drop(hidden))
    found = judged(log)
    row = {
        "kind": kind,
        "seed": seed,
        "named": found["rule"] == design.kind
        and found["in_a_row"] == (design.in_a_row if design.kind is RuleKind.IN_A_ROW else None),
        "cap_right": found["max_problems"] == design.max_problems,
        "has_rate": "failure_rate" in found,
    }
    # One student's last row is removed, and another's repeated.
    last = log.filter(pl.col("order") == pl.max("order").over("student")).sample(2, seed=seed)
    fewer = log.join(last.head(1), on=["student", "order"], how="anti")
    more = pl.concat([log, last.tail(1).with_columns(pl.col("order") + 1)])
    others = [judged(fewer), judged(more)]
    for name, truth, among in (
        ("failure", run.failure_rate, found.get("completions")),
        ("quit", run.quit_rate, design.students),
    ):
        if (rate := found.get(f"{name}_rate")) is not None:
            moved = max(abs(each.get(f"{name}_rate", np.inf) - rate) for each in others)
            row[f"{name}_error"] = abs(rate - truth)
            row[f"{name}_moved"] = round(moved * (among - 1), 6)  # In students' shares.
    return row


def main(count=20):
    rows = pl.DataFrame([trial(kind, seed) for kind in KINDS for seed in range(count)])
    errors, moved = pl.col("^.*_error$"), pl.max_horizontal("^.*_moved$")
    with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=3, tbl_width_chars=160):
        print(
            rows.group_by("kind", maintain_order=True).agg(
                pl.col("named", "cap_right", "has_rate").mean(),
                errors.mean(),
                errors.max().name.prefix("worst_"),
                steady=(moved <= 1).mean(),
                most_moved=moved.max(),
            )
        )
    return rows


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
