"""What-if forecasts beside what the simulated tutor really does under the other settings.

python -m benchmarks.findings_what_if
"""

from dataclasses import replace
from unittest.mock import patch

import polars as pl

from beadtrace.auditing.simulation import Design, practice, simulate_workspace
from beadtrace.auditing.stopping.scenarios import what_if
from beadtrace.models.bkt import BKT

FAULTS = (None, "gaming", "wheel_spinning", "too_hard", "merged_kc", "no_learning")
SETTINGS = ((0.95, 15), (0.95, 30), (0.9, 20), (0.98, 20))  # The present ones are 0.95 and 20.


def what_happened(log):
    """The failure rate and the attempts a student, among those who finished."""
    finished = log.filter(pl.col("status") != "incomplete")
    students = finished.group_by("student").agg(pl.len(), failed=pl.last("status") == "promoted")
    return students["failed"].mean(), students["len"].mean()


def run_tutor(design, threshold=0.95):
    """The log, and the true share of skills that the students who finished still lack."""
    hidden, make = [], practice._Students
    with (
        patch.object(practice, "MASTERY", threshold),
        patch.object(
            practice, "_Students", lambda *given: hidden.append(make(*given)) or hidden[0]
        ),
    ):
        log = simulate_workspace(design).log
    status = log.group_by("student", maintain_order=True).agg(pl.last("status"))["status"]
    return log, 1 - hidden[0].knows[:, (status != "incomplete").to_numpy()].mean()


def main():
    rows = []
    for seed, fault in enumerate(FAULTS):
        design = Design(students=2000, max_problems=20, fault=fault, seed=seed)
        before = simulate_workspace(design)
        tutor = BKT.from_params(before.bkt_params)
        for threshold, cap in SETTINGS:
            table = what_if(before.log, threshold=threshold, max_problems=cap, current_bkt=tutor)
            after, unknown = run_tutor(replace(design, max_problems=cap), threshold)
            failed, attempts = what_happened(after)
            rows.append(
                {
                    "fault": fault or "none",
                    "settings": f"{threshold}, {cap}",
                    "failed_before": table["failure_rate"][0],
                    "forecast": table["failure_rate"][-1],
                    "failed": failed,
                    "failure_error": abs(table["failure_rate"][-1] - failed),
                    "practice_error": abs(table["attempts"][-1] / attempts - 1),
                    "unknown": unknown,
                    "unknown_error": abs(table["unknown_share"][-1] - unknown),
                }
            )
    results = pl.DataFrame(rows)
    errors = pl.col("failure_error", "practice_error", "unknown_error")
    with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=3, tbl_hide_column_data_types=True):
        print(results)
        print(
            results.group_by("settings", maintain_order=True).agg(
                errors.mean(), errors.max().name.prefix("worst_")
            )
        )


if __name__ == "__main__":
    main()
