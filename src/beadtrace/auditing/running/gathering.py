"""Joining the results of all the workspaces into the tables of the whole audit."""

from collections import Counter
from typing import Any, NamedTuple

import polars as pl

from beadtrace.auditing.evidence.slices import settle_slices
from beadtrace.auditing.pages import sentences, wording
from beadtrace.auditing.pages.names import Names
from beadtrace.auditing.pages.reasons import reasons
from beadtrace.auditing.selection.decisions import (
    as_now_decided,
    mended_too,
    remembered,
    with_standings,
)
from beadtrace.auditing.selection.joining import join
from beadtrace.auditing.selection.ranking import rank
from beadtrace.auditing.selection.selector import select
from beadtrace.auditing.selection.tables import DETAILS, FINDING_KEY, FINDINGS, INTERIM, STEP_KEY
from beadtrace.auditing.tables import Row, Tables
from beadtrace.evaluation.intervals import FEWEST_STUDENTS
from beadtrace.logs.content import content_for, unmatched_content
from beadtrace.logs.schema import KC_SEPARATOR
from beadtrace.pages.words import listed


class Gathered(NamedTuple):
    """The tables of a whole audit: its workspaces, KCs and findings, and the others by name."""

    workspaces: pl.DataFrame
    kcs: pl.DataFrame
    findings: pl.DataFrame
    details: Tables


def gather(
    results: list[Tables], content: pl.DataFrame | None, decisions: pl.DataFrame | None
) -> Gathered:
    """Join all workspaces' results into the audit's tables, and return them as a `Gathered`.

    It selects and ranks the findings, ranks the workspaces, and puts both into words. It also
    applies the `content` file's names and the team's `decisions` on findings, where those are
    given.
    """

    def stacked(name: str, schema: Any = None) -> pl.DataFrame:
        parts = [tables[name] for tables in results if name in tables]
        return pl.concat(parts or [pl.DataFrame(schema=schema)], how="diagonal", rechunk=True)

    details = {name: stacked(name, schema) for name, schema in DETAILS.items()}
    interim = {name: stacked(name, schema) for name, schema in INTERIM.items()}
    workspaces, details = _with_late_quits(stacked("workspaces"), details, stacked("ending"))
    if content is not None:
        details["content"] = _described(details, content)
    names = Names(details["content"])

    own = select(*(interim[name] for name in ("candidates", "overlaps", "tests")))
    details["evidence"] = _put_into_words(own, names)
    practised = details["kc_ranking"].filter(pl.col("students") >= FEWEST_STUDENTS)
    causes = join(own, Counter(practised["kc"]), workspaces.height)
    worded = [row | _of_several(row) if "members" in row else row for row in causes]
    joined = pl.DataFrame(worded, FINDINGS)
    findings = pl.DataFrame(own, FINDINGS).sort("workspace", maintain_order=True)
    if decisions is not None:
        log_end, attempts = workspaces.select(pl.max("last_attempt"), pl.sum("attempts")).row(0)
        decisions = remembered(decisions, decisions.clear(), causes + own, log_end)
        decisions = with_standings(decisions, causes + own, interim["rechecks"], attempts)
        mended = mended_too(own, interim["rechecks"], attempts)
        joined, findings = as_now_decided(pl.concat([mended, decisions]), joined, findings)
        details["decisions"] = decisions
    reported = findings.select(*FINDING_KEY, reported="finding")
    effects = details["effects"].join(reported, FINDING_KEY, "left", maintain_order="left")
    steps = details["finding_steps"].join(findings, FINDING_KEY, "semi", maintain_order="left")
    reason = pl.col("lack").replace(sentences.LACKS)
    skipped = interim["skipped"].select("workspace", "check", reason=reason)
    details |= {
        "workspace_findings": findings,
        "finding_steps": steps,
        "effects": effects.with_columns(finding="reported").drop("reported"),
        "not_assessed": pl.concat([skipped, details["not_assessed"]]),
    }

    workspaces = rank(_with_notes(workspaces, details["rules"]), own)
    workspaces = workspaces.with_columns(reasons(workspaces, details, names))
    details["slices"] = settle_slices(details["slices"], workspaces)
    kcs = stacked("kcs", {"workspace": pl.String, "kc": pl.String})
    return Gathered(workspaces, kcs, joined, details)


def _put_into_words(findings: list[Row], names: Names) -> pl.DataFrame:
    """Add each finding's sentences to its row, in place, and return a table of its chart's bars."""
    bars = []
    for row in findings:
        words = sentences.told(row, names)
        row |= words._asdict() | {"gain": sentences.gain_in_words(row)}
        bars += [row | bar._asdict() for bar in words.bars]
    return pl.DataFrame(bars, DETAILS["evidence"])


def _of_several(joined: Row) -> Row:
    """Word a finding that several workspaces share: where it was found, and what a fix would save.

    Returns the two texts under the keys `evidence` and `gain`.
    """
    places = list(dict.fromkeys(f"“{row['workspace']}”" for row in joined["members"]))
    shown = listed(places if len(places) <= 4 else [*places[:3], f"{len(places) - 3:,} more"])
    gain = sentences.gain_in_words(joined)
    return {
        "evidence": f"Found in {len(places):,} workspaces: {shown}. In {places[0]}: "
        + joined["evidence"],
        "gain": gain and f"In all: {gain[0].lower()}{gain[1:]}",
    }


def _described(details: Tables, content: pl.DataFrame) -> pl.DataFrame:
    """Return a table of the content file's name, text and link for the log's steps and KCs.

    The file's rows that match nothing follow, without any name, text or link, for a note on them.
    """
    steps, kcs = details["steps"][STEP_KEY], details["kc_ranking"]["workspace", "kc"]
    table = pl.concat([DETAILS["content"].to_frame(), steps, kcs], how="diagonal")
    facts = "name", "text", "url"
    table = table.with_columns(content_for(table, content, name) for name in facts)
    table = table.filter(pl.any_horizontal(pl.col(facts).is_not_null()))
    steps = details["steps"].with_columns(pl.col("kcs").str.split(KC_SEPARATOR))
    return pl.concat([table, unmatched_content(steps, content)], how="diagonal")


def _with_late_quits(
    workspaces: pl.DataFrame, details: Tables, endings: pl.DataFrame
) -> tuple[pl.DataFrame, Tables]:
    """Count unfinished students as having quit where a workspace ended well before the log did.

    Returns `workspaces` and `details` with their figures on quitting corrected. A workspace's
    forecasts all move by as much as its present rate, which is the first of them.
    """
    if "quits" not in endings:
        return workspaces, details
    over = endings.filter(pl.col("all_gone_by") < pl.max("end")).drop("end", "all_gone_by")
    gone = pl.col("at_work") * pl.col("workspace").is_in(over["workspace"].implode())
    counts = pl.col("quit") + gone, pl.col("at_work") - gone
    stops = details["stops"].with_columns(counts)
    rate, workspaces = pl.col("quit_rate"), workspaces.update(over, on="workspace")
    corrected = pl.col("workspace").replace_strict(*workspaces["workspace", "quit_rate"])
    moved = (rate - rate.first().over("workspace") + corrected).clip(0, 1)
    return workspaces, details | {"stops": stops, "what_if": details["what_if"].with_columns(moved)}


def _with_notes(workspaces: pl.DataFrame, rules: pl.DataFrame) -> pl.DataFrame:
    """Return the workspaces with a `note` that puts each one's statuses and warnings into words.

    Any error's message follows them.
    """
    rule_of = {rule["workspace"]: rule for rule in rules.iter_rows(named=True)}
    notes = [wording.note(row, rule_of.get(row["workspace"])) for row in workspaces.to_dicts()]
    return workspaces.with_columns(note=pl.Series(notes, dtype=pl.String))
