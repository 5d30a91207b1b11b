"""Whether the audit calls each real log's worst content high or medium.

python -m benchmarks.worst_content [--set-aside]

The worst are chosen from the raw rows, by no code of the audit's: the five with the highest error
rate, at the low end of Wilson's interval, among those that ten students met. They are KCs where a
log has ten or more, and else steps.
"""

import argparse

import polars as pl

from benchmarks import findings_raw
from benchmarks.findings_checked import serious_findings
from benchmarks.measure import REAL_LOGS, show


def worst(rows):
    unit = "kc" if rows.select("workspace", "kc").n_unique() >= 10 else "item"
    n, share = pl.len(), 1 - pl.mean("correct")
    low = (share * n + 1.92 - 1.96 * (n * share * (1 - share) + 0.96).sqrt()) / (n + 3.84)
    table = rows.drop_nulls(unit).group_by("workspace", unit)
    table = table.agg(low=low, errors=share, students=pl.n_unique("student"))
    return unit, table.filter(pl.col("students") >= 10).sort("low", unit).tail(5).reverse()


def missed(name):
    """Return a log's unit, its worst content, and the part of it that no serious finding names."""
    unit, chosen = worst(findings_raw.raw_rows(REAL_LOGS / name))
    serious = serious_findings(name)
    by_item = serious["workspace", "items"].explode("items")
    named = set((serious["workspace", "kc"] if unit == "kc" else by_item).rows())
    return unit, chosen, [row for row in chosen.rows() if row[:2] not in named]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set-aside", action="store_true", help="use the logs that were set aside")
    set_aside = parser.parse_args().set_aside
    show("Log", "Unit", "High or medium", "Missed, with their errors", header=True)
    found = total = 0
    for name in findings_raw.LOGS:
        if (name in findings_raw.SET_ASIDE) == set_aside:
            unit, chosen, rows = missed(name)
            listed = ", ".join(f"{row[1]} ({row[3]:.0%})" for row in rows)
            show(name, unit, f"{len(chosen) - len(rows)} of {len(chosen)}", listed)
            found, total = found + len(chosen) - len(rows), total + len(chosen)
    print(f"{found} of {total}")


if __name__ == "__main__":
    main()
