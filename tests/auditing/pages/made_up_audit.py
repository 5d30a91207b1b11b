"""Audit tables filled with random numbers, in any size, without fitting anything."""

import numpy as np
import polars as pl

from beadtrace.auditing.detectors.tables import DETAILS, FINDINGS, KINDS
from beadtrace.auditing.ranking import rank
from beadtrace.auditing.summary import summarise
from beadtrace.auditing.tables import WORKSPACES, AuditTables

SENTENCE = "A made-up sentence of about the length that findings have, with 1,234 numbers in it. "


def made_up_audit(workspaces=12, kcs=3, name="Workspace {}", kc_name="Skill {}", **columns):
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
        "bkt_auc": [0.7] * workspaces,
        "dkt_auc": 0.7 + gap,
        "auc_gap": gap,
        "gap_low": gap - 0.01,
        "gap_high": gap + 0.01,
    }
    table = pl.DataFrame(
        {column: measured.get(column, [None] * workspaces) for column in WORKSPACES}, WORKSPACES
    ).with_columns(**columns)
    table = rank(table.cast(dict(WORKSPACES)))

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
    details = {detail: schema.to_frame() for detail, schema in DETAILS.items()} | {
        "evidence": filled(
            DETAILS["evidence"], finding=range(3), label=skills[:4], measure=["Errors"]
        ).with_columns(**interval),
        "curves": filled(DETAILS["curves"], kc=skills, opportunity=range(1, 21)).with_columns(
            students=2000 // pl.col("opportunity"),
            **dict.fromkeys(("error", "fitted", "adjusted"), error),
            low=error - 0.03,
            high=error + 0.03,
        ),
        "gap_sources": filled(DETAILS["gap_sources"], source=[*"ABCD", "Remaining"]),
        "gap_places": filled(DETAILS["gap_places"], level=["kc", "step"], name=skills[:6]),
        "blockers": filled(DETAILS["blockers"], kc=skills[:6]),
        "what_if": filled(DETAILS["what_if"], scenario=["Present", *"ABCDEF"]).with_columns(
            recommended=pl.col("scenario") == "A",
            recommendation=pl.when(scenario="A").then(pl.lit("Raise the cap.")),
        ),
        "not_assessed": filled(DETAILS["not_assessed"], check=["gaming"]),
    }
    findings = filled(FINDINGS, finding=range(3), kc=skills[:1], severity=["high"]).with_columns(
        kind=pl.Series(np.resize(KINDS, 3 * workspaces)), related_kc=None, cause=None
    )
    rates = dict.fromkeys(("attempts", "prior", "learn", "guess", "slip"), float)
    params = filled(pl.Schema({"workspace": str, "kc": str, **rates}), kc=skills).with_columns(
        converged=True, constant=False, on_bound=pl.lit(""), not_estimable=pl.lit("")
    )
    info = pl.DataFrame({"workspace": names, "design_pattern": np.where(solver, "solver", "table")})
    summary = {
        "seed": 0,
        "simulated": True,
        "settings": {"threshold": 0.95, "max_problems": None, "models": [], "bkt_params": False},
        "inputs": [{"name": "log.csv", "digest": "0" * 32}],
        "reading": {"format": "native", "kc_model": None, "dropped": {}, "notes": []},
        **summarise(table, 9000, own_params=False),
    }
    return AuditTables(table, params, findings, details, info, summary)
