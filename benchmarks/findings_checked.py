"""Every high and medium finding in the real logs, checked against the raw rows.

python -m benchmarks.findings_checked [--set-aside]
"""

import argparse
from functools import cache

import polars as pl
from threadpoolctl import threadpool_limits

import beadtrace as bt
from benchmarks import findings_raw
from benchmarks.measure import REAL_LOGS
from benchmarks.quick_audit import quick_audit

READING = {
    "ds76_step.txt.gz": {"kc_model": "Original"},
    "hci_responses.csv": {"content": REAL_LOGS / "hci_key.csv"},
}


@cache
def serious_findings(name):
    """Each workspace's, with the names of their steps."""
    with threadpool_limits(1):
        details = quick_audit(bt.read(REAL_LOGS / name, **READING.get(name, {})))
    item = pl.concat_str("problem", "step", separator=": ", ignore_nulls=True)
    steps = (
        details["finding_steps"].group_by("workspace", "finding").agg(items=item.filter(item != ""))
    )
    serious = details["workspace_findings"].filter(pl.col("severity") != "low")
    return serious.join(
        steps, on=["workspace", "finding"], how="left", maintain_order="left"
    ).with_columns(log=pl.lit(name))


def checked(logs):
    """Yield each finding with whether it holds and the figures behind that."""
    for name in sorted(logs):
        rows = findings_raw.raw_rows(REAL_LOGS / name)
        for finding in serious_findings(name).sort("workspace", "finding").iter_rows(named=True):
            check = getattr(findings_raw, finding["kind"], lambda *_: (False, "no check"))
            own = rows.filter(workspace=finding["workspace"])
            yield finding, *check(own, finding, finding["items"] or [])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set-aside", action="store_true", help="use the logs that were set aside")
    options = parser.parse_args()
    logs = [n for n in findings_raw.LOGS if (n in findings_raw.SET_ASIDE) == options.set_aside]
    results = list(checked(logs))
    for finding, holds, figures in results:
        where = (finding[column] or "" for column in ("log", "workspace", "kc", "kind", "severity"))
        print("", *where, "holds" if holds else "FAILS", figures, "", sep=" | ")
    print(f"{sum(bool(holds) for _, holds, _ in results)} of {len(results)} hold.")


if __name__ == "__main__":
    main()
