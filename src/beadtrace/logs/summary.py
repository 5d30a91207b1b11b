"""The summary of a log: what was read, what was dropped and what was assumed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from beadtrace.errors import InputError, Message, Option, worded
from beadtrace.logs.attempts import OUTSIDE_WHERE, Resolved, visible
from beadtrace.logs.detection import Log
from beadtrace.logs.events import Remarks
from beadtrace.logs.hierarchy import levels_of
from beadtrace.logs.kc_mapping import unmatched_rows
from beadtrace.logs.kc_names import decoded
from beadtrace.logs.options import column_option
from beadtrace.logs.schema import SCORE
from beadtrace.logs.tabular import header_key, listed
from beadtrace.logs.verdict import Evidence


@dataclass(frozen=True)
class Summary:
    """A log's format and size, the rows that were dropped, and notes on how it was read."""

    format: str
    rows: int  # Attempts and dropped rows together.
    attempts: int
    students: int
    correct_rate: float | None
    workspaces: int
    kcs: int  # Distinct names.
    workspace_kcs: int  # Distinct pairs of workspace and KC, which is what models fit.
    untagged: int  # Attempts with no KC.
    columns: list[str]
    dropped: dict[str, int]
    notes: list[str]
    kc_model: str | None
    kc_models: list[str]
    workspace_info: pl.DataFrame  # `workspace`, and a column for each level above it.
    # Files that are no logs. A file's name may be a pupil's, so only `local_remarks` has these.
    skipped: Sequence[str] = ()
    roles: dict[str, str] = field(default_factory=dict)  # The column that took each role.
    mean_score: float | None = None  # As `correct_rate`, but counting partial credit.

    def as_json(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("workspace_info", "skipped")}

    def remarks(self) -> list[str]:
        """List, as sentences, the rows that were dropped and the assumptions that were made."""
        drops = (f"Dropped {n:,} of {self.rows:,} rows: {why}." for why, n in self.dropped.items())
        return [*drops, *self.notes]

    def local_remarks(self) -> list[str]:
        """Return `remarks`, with one more sentence that names the skipped files, if there are any.

        A file's name may be a pupil's, so these are not for sharing.
        """
        skips = [f"Skipped as not being logs: {listed(self.skipped)}."] if self.skipped else []
        return self.remarks() + skips


@dataclass(frozen=True)
class Tally:
    """The counts of students, attempts and dropped rows in one part of a log."""

    students: pl.Series  # Hashed.
    counts: pl.DataFrame  # By `workspace` and `kcs`: `len`, and `answered`, `correct` and `score`.
    columns: list[str]
    dropped: Counter[str]
    evidence: Evidence

    @classmethod
    def of(cls, found: Resolved) -> "Tally":
        rows, answered = found.attempts, pl.count("correct").alias("answered")
        totals = pl.len(), pl.sum("correct"), answered, SCORE.sum().cast(pl.Float64).alias("score")
        counts = rows.lazy().group_by("workspace", "kcs").agg(totals).collect(engine="streaming")
        students = rows["student"].rle().struct.field("value").unique().hash()
        return cls(students, decoded(counts), rows.columns, found.dropped, found.evidence)


def refuse_unusable(
    log: Log, remarks: Remarks, evidence: Evidence, dropped: Counter[str], attempts: int
) -> None:
    """Raise `InputError` if a log has no attempts, is ambiguous, or does not fit its KC model."""
    first, dropped = log.layouts[0], dropped + remarks.dropped
    evidence.refuse_doubts(log.rule, log.name)
    if attempts and first.mappings and not remarks.matched:
        cause = f"{log.name}: none of its steps is in the KC model {first.kc_model!r}."
        raise InputError(f"{cause} Use a KC model of the same data set.")
    if attempts:
        return
    if not dropped:
        header = listed(first.sheet.header, 40)
        raise InputError(f"{log.name}: a header ({header}) and no rows. Export the log again.")
    if OUTSIDE_WHERE in dropped:
        raise InputError(f"{log.name}: no attempt meets ", Option("where"), ". Check its values.")
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in dropped.items())
    cause = f"{log.name}: every row was dropped ({reasons})."
    advice = "Check which columns were taken for the student and the outcome, and name others with"
    raise InputError(f"{cause} {advice} ", column_option(ROLE="NAME"), ".")


def summarise(log: Log, remarks: Remarks, tallies: Sequence[Tally]) -> Summary:
    """Add up the counts from a log's parts into its `Summary`. An unusable log is refused."""
    dropped = sum((tally.dropped for tally in tallies), Counter[str]())
    evidence = sum((tally.evidence for tally in tallies), Evidence())
    refuse_unusable(log, remarks, evidence, dropped, sum(tally.counts.height for tally in tallies))
    counts, dropped = pl.concat(tally.counts for tally in tallies), dropped + remarks.dropped
    tags = counts.select("workspace", "kcs").explode("kcs", empty_as_null=False).unique()
    workspaces, attempts = counts["workspace"].unique().sort(), int(counts["len"].cast(int).sum())
    correct, answered = (int(counts[name].cast(int).sum()) for name in ("correct", "answered"))
    columns = visible(_distinct(column for tally in tallies for column in tally.columns))
    notes = _notes(log, remarks, evidence, columns)
    return Summary(
        format=", ".join(_distinct(layout.format.name for layout in log.layouts)),
        rows=attempts + dropped.total(),
        attempts=attempts,
        students=pl.concat(tally.students for tally in tallies).n_unique(),
        correct_rate=correct / answered if answered else None,
        workspaces=len(workspaces),
        kcs=tags["kcs"].n_unique(),
        workspace_kcs=tags.height,
        untagged=int(counts.filter(pl.col("kcs").list.len() == 0)["len"].sum()),
        columns=columns,
        dropped=dict(sorted(dropped.items())),
        notes=_distinct(worded(note, flags=True) for note in notes),
        kc_model=next(iter(_distinct(layout.kc_model for layout in log.layouts)), None),
        kc_models=_distinct(model for layout in log.layouts for model in layout.kc_models),
        workspace_info=_workspace_info(workspaces, remarks.levels),
        skipped=sorted(Path(name).name for name in log.skipped),
        roles=log.layouts[0].described(),
        mean_score=float(counts["score"].sum()) / answered if answered else None,
    )


def _notes(log: Log, remarks: Remarks, evidence: Evidence, columns: list[str]) -> Iterable[Message]:
    """Yield a note for the user on each assumption that was made in reading the log."""
    verdict = evidence.verdict(log.rule)
    yield from (*log.notes, *(note for layout in log.layouts for note in layout.notes))
    yield from sorted(remarks.notes, key=worded)
    for name, mapping in log.layouts[0].mappings.items():
        if unmatched := unmatched_rows(mapping, {n for of, n in remarks.matched if of == name}):
            count = f"{len(unmatched):,} of the {mapping.height:,} rows of {name!r}"
            yield f"{count} match no step of the log, and changed nothing: {listed(unmatched, 5)}."
    if len(chosen := _distinct(layout.kc_model for layout in log.layouts)) > 1:
        yield f"The files use different KC models: {listed(chosen)}. See ", Option("kc_model")
    if log.skipped:
        yield f"Files that were skipped as not being logs: {len(log.skipped):,}."
    if verdict.by_time:
        cause = f"The order column goes against the times in {evidence.clock_falls:,} places"
        yield f"{cause}, so the times were used. To use the column, add ", column_option(time="")
    if evidence.unordered:
        yield f"{evidence.unordered:,} rows have no order or time; each stays where it is."
    if evidence.retries and not verdict.is_drill:
        retries = f"{evidence.retries:,} rows come back to a step in one visit to its problem"
        yield f"{retries}, and count as retries. To keep them, add ", Option("copies", "keep")
    if evidence.revisits and (log.rule.prepared or verdict.is_drill):
        why = "This layout has a row for each attempt" if log.rule.prepared else "This is a drill"
        repeat = f"{evidence.revisits:,} rows repeat the step before them. {why}, so they were kept"
        yield f"{repeat}. To count them as retries, add ", Option("copies", "merge")
    if "ordered_by_kc" in columns:
        yield "Rows are in order within each KC, so the log has no order across KCs."


def _distinct(names: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))


def _workspace_info(workspaces: pl.Series, levels: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Return a table with a row for each workspace, and a column for each level, such as unit."""
    if levels:  # A workspace met under two parents is listed under the first.
        known = pl.concat(levels, how="diagonal").unique("workspace", keep="first")
        return workspaces.to_frame().join(known, on="workspace", how="left", maintain_order="left")
    rows = [{header_key(level): name for level, name in levels_of(w).items()} for w in workspaces]
    rows = [row | {"workspace": name} for row, name in zip(rows, workspaces, strict=True)]
    return pl.DataFrame(rows, infer_schema_length=None).select("workspace", pl.exclude("workspace"))
