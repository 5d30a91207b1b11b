"""Audit tables filled with random numbers, in any size, without fitting anything."""

from dataclasses import replace

import numpy as np
import polars as pl

from beadtrace.auditing.detectors.effect import Kind
from beadtrace.auditing.pages.report import pages
from beadtrace.auditing.running.summary import summarise
from beadtrace.auditing.selection.keys import fault_key, kc_pair
from beadtrace.auditing.selection.ranking import rank
from beadtrace.auditing.selection.tables import DETAILS, FINDINGS
from beadtrace.auditing.storage.migration import migrated
from beadtrace.auditing.tables import FORMAT_VERSION, WHAT_IF, WORKSPACES, AuditTables

SENTENCE = "A made-up sentence of about the length that findings have, with 1,234 numbers in it. "


def made_up_audit(
    workspaces=12, kcs=3, steps=4, name="Workspace {}", kc_name="Skill {}", **columns
):
    """Every third workspace is a "solver", and those have the largest gaps."""
    rng = np.random.default_rng(0)
    names = [name.replace("{}", str(number)) for number in range(workspaces)]
    skills = [kc_name.replace("{}", str(number)) for number in range(kcs)]
    solver = np.arange(workspaces) % 3 == 0
    students = rng.integers(200, 9000, workspaces)
    rate, gap = rng.beta(1, 8, workspaces) + 0.01, rng.uniform(0, 0.05, workspaces) + 0.1 * solver
    measured = {
        "workspace": names,
        "students": students,
        "completions": students,
        "attempts": students * 50,
        "kcs": [kcs] * workspaces,
        "failures": (students * rate).astype(int),
        "failure_rate": rate,
        "failure_low": rate - 0.01,
        "failure_high": rate + 0.01,
        "failure_source": ["logged"] * workspaces,
        "failure_status": ["measured"] * workspaces,
        "gap_status": ["measured"] * workspaces,
        "at_work": [0] * workspaces,
        "quits": (students * rate / 2).astype(int),
        "quit_rate": rate / 2,
        "quit_low": rate / 2 - 0.005,
        "quit_high": rate / 2 + 0.005,
        "bkt_beats_chance": [True] * workspaces,
        "reason": [SENTENCE] * workspaces,
        "bkt_auc": [0.7] * workspaces,
        "dkt_auc": 0.7 + gap,
        "auc_gap": gap,
        "gap_low": gap - 0.01,
        "gap_high": gap + 0.01,
    }
    table = pl.DataFrame(
        {column: measured.get(column, [None] * workspaces) for column in WORKSPACES}, WORKSPACES
    ).with_columns(**columns)
    table = rank(table.cast(dict(WORKSPACES)), [])

    def filled(schema, **keys):
        """Each workspace crossed with the keys, and every other column made up."""
        rows = pl.DataFrame({"workspace": names})
        for key, values in keys.items():
            rows = rows.join(pl.DataFrame({key: values}), how="cross")
        for column, dtype in schema.items():
            if column not in rows:
                values = {pl.String: [SENTENCE] * len(rows), pl.Boolean: [False] * len(rows)}
                made_up = values.get(type(dtype), rng.uniform(0.1, 0.9, len(rows)))
                rows = rows.with_columns(pl.Series(column, made_up))
        return rows.select(schema.names()).cast(dict(schema))

    interval = {"low": pl.col("value") - 0.05, "high": pl.col("value") + 0.05}
    error = 0.5 * 0.9 ** pl.col("opportunity") + 0.1 * pl.col("error")
    steps = {"problem": ["p"], "step": [f"Step {number}" for number in range(steps)]}
    details = {
        "steps": filled(
            DETAILS["steps"], **steps, kcs=skills[:1], common_error=skills[:1], role=["practice"]
        ).with_columns(students=500),
        "finding_steps": filled(
            DETAILS["finding_steps"], finding=range(3), **steps, kcs=skills[:1], new_kcs=["New"]
        ),
        "evidence": filled(
            DETAILS["evidence"], finding=range(3), label=skills[:4], measure=["Errors"]
        ).with_columns(**interval),
        "curves": filled(DETAILS["curves"], kc=skills, opportunity=range(1, 21)).with_columns(
            last_opportunity="opportunity",
            students=2000 // pl.col("opportunity"),
            **dict.fromkeys(("error", "fitted", "adjusted"), error),
            low=error - 0.03,
            high=error + 0.03,
        ),
        "gap_sources": filled(DETAILS["gap_sources"], source=[*"ABCD", "Remaining"]),
        "gap_places": filled(DETAILS["gap_places"], level=["kc", "step"], name=skills[:6]),
        "blockers": filled(DETAILS["blockers"], kc=skills[:6]),
        "what_if": filled(WHAT_IF, scenario=["Present", *"ABCDEF"], unit=["problems"]).with_columns(
            note=None,
            recommended=pl.col("scenario") == "A",
            recommendation=pl.when(scenario="A").then(pl.lit("Raise the cap.")),
        ),
        "not_assessed": filled(DETAILS["not_assessed"], check=["gaming"]),
    }
    findings = (
        filled(FINDINGS, finding=range(3), kc=skills[:1], severity=["high"])
        .with_columns(
            kind=pl.Series(np.resize(sorted(map(str, Kind)), 3 * workspaces)),
            steps=len(steps["step"]),
            workspaces=1,
            **dict.fromkeys(("related_kc", "cause", "portfolio_finding", "edit")),
            **dict.fromkeys(("problem", "step", "decision", "owner", "note", "standing")),
        )
        .cast(dict(FINDINGS))
    )
    rates = dict.fromkeys(("attempts", "prior", "learn", "guess", "slip"), float)
    params = filled(pl.Schema({"workspace": str, "kc": str, **rates}), kc=skills).with_columns(
        converged=True, constant=False, on_bound=pl.lit(""), not_estimable=pl.lit("")
    )
    info = pl.DataFrame({"workspace": names, "design_pattern": np.where(solver, "solver", "table")})
    summary = {
        "format_version": FORMAT_VERSION,
        "package_version": "0",
        "seed": 0,
        "simulated": True,
        "settings": {"threshold": 0.95, "models": [], "bkt_params": False}
        | dict.fromkeys(("max_problems", "in_a_row")),
        "inputs": [{"name": "log.csv", "digest": "0" * 32}],
        "reading": {"format": "native", "kc_model": None, "dropped": {}, "notes": []},
        **summarise(table, 9000),
    }
    details, _ = migrated(details | {"workspace_findings": findings}, summary)  # Adds empty tables.
    del details["workspaces"], details["findings"]
    return AuditTables(table, params, findings, details, info, summary)


def with_findings(audit, *rows):
    """The audit with these findings alone, by default all in its first workspace."""
    usual = audit.findings.row(0, named=True) | {"workspace": audit.workspaces["workspace"][0]}
    numbered = [usual | {"finding": number} | row for number, row in enumerate(rows)]
    for row in numbered:
        row["key"] = fault_key(
            row["kind"], row["workspace"], *kc_pair(row["kc"], row["related_kc"])
        )
    findings = pl.DataFrame(numbered, schema=FINDINGS)
    return with_details(replace(audit, findings=findings), workspace_findings=findings)


def with_details(audit, **tables):
    return replace(audit, details=audit.details | tables)


def render(audit):
    """The report as one page that holds every brief."""
    return next(pages(audit, embedded=audit.workspaces.height))[1]
