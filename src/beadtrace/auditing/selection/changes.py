"""Which findings are fixed, new or persisting from one audit to another."""

from collections.abc import Iterator
from enum import StrEnum

import numpy as np
import polars as pl
from scipy.special import ndtr

from beadtrace.auditing.detectors.shares import NEARLY_NONE
from beadtrace.auditing.selection.keys import kind_of
from beadtrace.auditing.selection.kinds import SEARCHED, pooled, unfound
from beadtrace.auditing.selection.tables import DETAILS, SUBJECT
from beadtrace.auditing.tables import AuditTables, Row
from beadtrace.evaluation.groups import q_values
from beadtrace.evaluation.intervals import SIGNIFICANCE

_BEFORE = "severity", "estimate", "standing"


class Fate(StrEnum):
    """What became of a finding from one audit to the next."""

    FIXED = "fixed"
    NEW = "new"
    PERSISTING = "persisting"
    UNCLEAR = "unclear"  # One audit finds it, and the other's estimate is not clearly different.
    UNCHECKED = "unchecked"  # The other audit lacks its subject, or could not make the check.


def finding_changes(before: AuditTables | None, after: AuditTables) -> pl.DataFrame:
    """Return a table of every finding of two audits, with a `Fate` such as fixed as its `status`.

    A finding that only one audit has is fixed or new only if its own effect differs significantly
    in the other, at the false discovery rate of all such findings. If `before` is None, every
    finding is unchecked.
    """
    old, new = (
        {row["key"]: row for row in audit.details["workspace_findings"].to_dicts()} if audit else {}
        for audit in (before, after)
    )
    rows = {
        key: new.get(key, old.get(key, {}))
        | {"status": Fate.PERSISTING if key in old and key in new else Fate.UNCHECKED}
        | {f"{name}_before": old.get(key, {}).get(name) for name in _BEFORE}
        | {f"{name}_after": new.get(key, {}).get(name) for name in ("severity", "estimate")}
        for key in new | old
    }
    compared, p_values = [], []
    sides = [(Fate.FIXED, before, after, "after"), (Fate.NEW, after, before, "before")]
    for fate, here, there, side in sides if before else ():
        assert here and there
        alone = [row for row in rows.values() if row[f"severity_{side}"] is None]
        for row, (estimate, se) in _effects_elsewhere(alone, here, there):
            row |= {"status": Fate.UNCLEAR, f"estimate_{side}": estimate}
            spread = max(np.hypot(row["se"], se or row["se"]), NEARLY_NONE)
            compared.append((row, fate))
            p_values.append(2 * ndtr((estimate - row["estimate"]) / spread))
    q = q_values(np.minimum(p_values, 1))
    for (row, fate), q_value in zip(compared, q, strict=True):
        row["status"] = fate if q_value <= SIGNIFICANCE else Fate.UNCLEAR
    table = pl.DataFrame(list(rows.values()), DETAILS["changes"])
    return table.sort(pl.col("status").cast(pl.Enum(Fate)), maintain_order=True)


def _effects_elsewhere(
    findings: list[Row], here: AuditTables, there: AuditTables
) -> Iterator[tuple[Row, tuple[float, float]]]:
    """Look up findings of the audit `here` in the audit `there`.

    Yields each finding with the estimate and standard error of its effect in `there`. A finding
    that `there` could not check is left out.
    """
    own = here.details["effects"].drop_nulls("finding").select(*SUBJECT, "finding")
    other = there.details["effects"].drop("finding").drop_nulls("estimate")
    both = own.join(other, SUBJECT, nulls_equal=True)["workspace", "finding", "estimate", "se"]
    known = both.rows_by_key(["workspace", "finding"])
    sizes = [dict(each.workspaces["workspace", "students"].rows()) for each in (here, there)]
    skipped = set(there.details["not_assessed"]["workspace", "check"].rows())
    for row in findings:
        name, kind = row["workspace"], kind_of(row["key"])
        was_searched = kind in SEARCHED and sizes[1].get(name) and (name, kind) not in skipped
        if (name, row["finding"]) in known:
            yield row, pooled(known[name, row["finding"]])
        elif was_searched and row["estimate"] is not None and other.height:
            yield row, unfound(row["estimate"], row["se"], sizes[1][name] / sizes[0][name])
