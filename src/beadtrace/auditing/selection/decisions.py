"""What a team decided about each finding, and what the answers since then say of it."""

from datetime import datetime
from enum import StrEnum

import numpy as np
import polars as pl

from beadtrace.auditing.detectors.effect import Kind
from beadtrace.auditing.selection.keys import kc_pair, kind_of, shared_key
from beadtrace.auditing.selection.kinds import SCALES, SEARCHED, pooled, unfound
from beadtrace.auditing.selection.tables import DETAILS, SUBJECT
from beadtrace.auditing.tables import Row
from beadtrace.evaluation.intervals import Z


class Decision(StrEnum):
    """What a team has decided to do about a finding."""

    OPEN = "open"
    PLANNED = "planned"
    DONE = "done"
    DISMISSED = "dismissed"


class Standing(StrEnum):
    """What the latest answers say of a finding that the team dismissed or marked done."""

    DISMISSED = "dismissed"
    WORSE = "worse"  # Clearly worse than when it was dismissed.
    MENDED = "mended"
    NOT_MENDED = "not_mended"
    TOO_SOON = "too_soon"  # The answers since it was marked done cannot yet tell.


OFF_THE_LIST = (Standing.DISMISSED, Standing.MENDED, Standing.TOO_SOON)
# How a decision stands until an audit has judged it.
_AT_FIRST = {Decision.DISMISSED: Standing.DISMISSED, Decision.DONE: Standing.TOO_SOON}
_MARKS = "decision", "owner", "note", "standing"
# What a decision was about, and the log's end and the effect when it was made.
_REMEMBERED = *SUBJECT, "steps", "as_of", "estimate", "se"


def remembered(
    decisions: pl.DataFrame, earlier: pl.DataFrame, findings: list[Row], end: datetime | None
) -> pl.DataFrame:
    """Return the table of a team's decisions, with what each was about when it was made.

    That is its finding's subject and estimate, and the date `as_of`. What `decisions` does not say
    is taken from `earlier`, a past audit's record of the same decision. Failing that, it comes from
    the audit that the team was looking at: its `findings`, and `end`, the time of its last attempt.
    """
    before = {(row["key"], row["decision"]): row for row in earlier.to_dicts()}
    seen = _by_key(findings)
    for row in (rows := decisions.to_dicts()):
        key = row["key"]
        for source in before.get((key, row["decision"]), {}), seen.get(key, {}), {"as_of": end}:
            row |= {name: source.get(name) for name in _REMEMBERED if row.get(name) is None}
    return pl.DataFrame(rows, DETAILS["decisions"])


def with_standings(
    decisions: pl.DataFrame, findings: list[Row], rechecks: pl.DataFrame, attempts: int
) -> pl.DataFrame:
    """Return the decisions, with a `Standing` for each finding that was dismissed or marked done.

    A dismissed finding is compared with today's `findings`, to see whether it has grown worse. A
    done one is judged by `rechecks`, the effects on answers given since the decision. `attempts` is
    the size of the whole log.
    """
    now, rows = _by_key(findings), decisions.to_dicts()
    for row in rows:
        if row["decision"] == Decision.DISMISSED and (finding := now.get(row["key"])):
            rise = (finding["estimate"] or 0) - (row["estimate"] or 0)
            is_worse = rise > Z * np.hypot(finding["se"] or 0, row["se"] or 0)
            row["standing"] = Standing.WORSE if is_worse else Standing.DISMISSED
        elif row["decision"] == Decision.DONE and row["kind"] is not None:
            row |= _checked(row, rechecks.filter(key=row["key"]), attempts)
    return pl.DataFrame(rows, DETAILS["decisions"])


def mended_too(findings: list[Row], rechecks: pl.DataFrame, attempts: int) -> pl.DataFrame:
    """Return a table of the findings that only the answers from before a fix still show.

    Mending a step also mends its side effects, on which nobody has decided. The rows have the
    columns of decisions, with each finding's `key` and the standing `MENDED`.
    """
    effects = rechecks.partition_by("key", as_dict=True)
    rechecked = [row for row in findings if (row["key"],) in effects]
    rows = ({"key": r["key"]} | _checked(r, effects[r["key"],], attempts) for r in rechecked)
    return pl.DataFrame(rows, DETAILS["decisions"]).filter(standing=Standing.MENDED)


def as_now_decided(
    decisions: pl.DataFrame, causes: pl.DataFrame, own: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Copy the team's decisions into two tables of findings, and return both tables.

    `causes` is the audit's ranked findings, and `own` is each workspace's. They get `decision`,
    `owner`, `note` and `standing`. A decision on one workspace's finding overrides one on all that
    share the fault. Where `decisions` has no `standing`, a finding keeps the one that it has under
    the same decision.
    """
    decided = {row["key"]: row for row in decisions.to_dicts()}
    joined = dict(causes.drop_nulls("portfolio_finding")["portfolio_finding", "key"].rows())

    def marks(finding: Row) -> Row:
        keys = finding["key"], shared_key(finding["key"]), joined.get(finding["portfolio_finding"])
        row: Row = next((decided[key] for key in keys if key in decided), dict.fromkeys(_MARKS))
        kept = finding["standing"] if finding["decision"] == row["decision"] else None
        return row | {"standing": row.get("standing") or kept or _AT_FIRST.get(row["decision"])}

    def marked(table: pl.DataFrame) -> pl.DataFrame:
        rows = list(map(marks, table.to_dicts()))
        return table.with_columns(pl.DataFrame(rows, dict.fromkeys(_MARKS, pl.String)))

    return marked(causes), marked(own)


def _by_key(findings: list[Row]) -> dict[str, Row]:
    """Return a dict of findings by key, and also by the key that covers the fault everywhere.

    A decision on a fault of many workspaces then still finds it when only a few have it.
    """
    shared = {shared_key(row["key"]): row for row in reversed(findings)}
    return shared | {row["key"]: row for row in findings}


def _checked(done: Row, effects: pl.DataFrame, all_attempts: int) -> Row:
    """Judge whether a finding that was marked done is mended, by the answers given since.

    Returns a dict with its `standing` and, if it could be measured again, `estimate_since` and
    `se_since`.
    """
    if done["estimate"] is None:  # Audits before format version 3 kept none to compare with.
        return {"standing": Standing.TOO_SOON}
    kind = Kind(kind_of(done["key"]))
    attempts = int(effects.unique("workspace")["attempts"].sum())
    if done["problem"] is not None or done["step"] is not None:
        # A finding on several steps is on one step name, in whichever problem.
        named = ("step",) if done["steps"] > 1 else ("problem", "step")
        own = effects.filter(pl.col(name).eq_missing(done[name]) for name in named)
    else:
        pair = kc_pair(done["kc"], done["related_kc"])
        own = effects.filter([kc_pair(*kcs) == pair for kcs in effects["kc", "related_kc"].rows()])
    if measured := own.drop_nulls("estimate")["estimate", "se"].fill_null(done["se"] or 0).rows():
        estimate, se = pooled(measured)
    elif kind in SEARCHED and attempts:
        estimate, se = unfound(done["estimate"], done["se"], attempts / all_attempts)
    else:
        return {"standing": Standing.TOO_SOON}
    fell = done["estimate"] - estimate > Z * np.hypot(done["se"], se)
    if fell and (not measured or estimate < SCALES[kind].medium):
        standing = Standing.MENDED
    elif measured and estimate > max(SCALES[kind].least, Z * se):
        standing = Standing.NOT_MENDED
    else:
        standing = Standing.TOO_SOON
    return {"standing": standing, "estimate_since": float(estimate), "se_since": float(se)}
