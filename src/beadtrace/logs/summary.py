"""What was read, what was dropped and what was assumed."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import polars as pl

from beadtrace.errors import InputError, Message, Option, worded
from beadtrace.logs.attempts import OUTSIDE_WHERE, Evidence, Resolved, Rule
from beadtrace.logs.detection import Log
from beadtrace.logs.hierarchy import levels_of
from beadtrace.logs.options import column_option
from beadtrace.logs.tabular.cells import distinct, listed
from beadtrace.logs.tabular.sheet import header_key


@dataclass(frozen=True)
class Summary:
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

    def as_json(self) -> dict[str, Any]:
        left_out = ("workspace_info", "skipped")
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in left_out}

    def remarks(self) -> list[str]:
        """What a user should know before trusting a result, as sentences."""
        return _drops(self.dropped, self.rows) + self.notes

    def local_remarks(self) -> list[str]:
        """For the user's own screen, and not for sharing."""
        return self.remarks() + _skips(self.skipped)


def _drops(dropped: Mapping[str, int], rows: int) -> list[str]:
    return [f"Dropped {n:,} of {rows:,} rows: {why}." for why, n in sorted(dropped.items())]


def _skips(names: Iterable[str]) -> list[str]:
    names = sorted(Path(name).name for name in names)
    return [f"Skipped as not being logs: {listed(names)}."] if names else []


def local_remarks(log: Log, rule: Rule, found: Resolved, dropped: Counter[str]) -> list[str]:
    """A summary's remarks, without the time that its counts take."""
    dropped = dropped + found.dropped
    notes = _notes(log, rule, found.evidence, found.unordered, found.attempts.columns)
    return _drops(dropped, found.attempts.height + dropped.total()) + notes + _skips(log.skipped)


@dataclass(frozen=True)
class Tally:
    """The little that a summary needs of some resolved workspaces."""

    attempts: int
    correct: int
    untagged: int
    students: pl.Series
    tags: pl.DataFrame  # Distinct workspace and kc; kc is null for an untagged attempt.
    columns: list[str]
    dropped: Counter[str]
    unordered: int
    evidence: Evidence

    @classmethod
    def of(cls, resolved: Resolved) -> "Tally":
        attempts = resolved.attempts
        workspaces = attempts["workspace"]
        names = attempts["kcs"].explode(empty_as_null=True)
        if attempts.height and (workspaces == workspaces[0]).all():
            tags = pl.DataFrame({"workspace": workspaces[0], "kc": names.unique()})
        else:
            pairs = attempts.lazy().select("workspace", kc="kcs")
            tags = pairs.explode("kc", empty_as_null=True).unique().collect()
        return cls(
            attempts=attempts.height,
            correct=int(attempts["correct"].sum()),
            untagged=names.null_count(),
            students=distinct(attempts["student"]),
            tags=tags,
            columns=[name for name in attempts.columns if not name.startswith("__")],
            dropped=resolved.dropped,
            unordered=resolved.unordered,
            evidence=resolved.evidence,
        )

    @classmethod
    def total(cls, tallies: Sequence["Tally"]) -> "Tally":
        return cls(
            attempts=sum(tally.attempts for tally in tallies),
            correct=sum(tally.correct for tally in tallies),
            untagged=sum(tally.untagged for tally in tallies),
            students=pl.concat(tally.students for tally in tallies).unique(),
            tags=pl.concat(tally.tags for tally in tallies).unique(),
            columns=_distinct(column for tally in tallies for column in tally.columns),
            dropped=sum((tally.dropped for tally in tallies), Counter[str]()),
            unordered=sum(tally.unordered for tally in tallies),
            evidence=sum((tally.evidence for tally in tallies), Evidence()),
        )


def refuse_empty(log: Log, dropped: Counter[str]) -> InputError:
    names = log.name
    if not dropped:
        header = listed(log.layouts[0].sheet.header, 40)
        return InputError(f"{names}: a header ({header}) and no rows. Export the log again.")
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in dropped.items())
    if OUTSIDE_WHERE in dropped:
        return InputError(f"{names}: no attempt meets ", Option("where"), ". Check its values.")
    return InputError(
        f"{names}: every row was dropped ({reasons}). Check which columns were taken for the ",
        ("student and the outcome, and name others with ", column_option(ROLE="NAME"), "."),
    )


def summarise(
    log: Log, rule: Rule, tally: Tally, dropped: Counter[str], levels: Sequence[pl.DataFrame]
) -> Summary:
    dropped = dropped + tally.dropped
    if not tally.attempts:
        raise refuse_empty(log, dropped)
    workspaces, tags = tally.tags["workspace"].unique().sort(), tally.tags.drop_nulls("kc")
    chosen = _distinct(layout.kc_model for layout in log.layouts)
    models = _distinct(model for layout in log.layouts for model in layout.kc_models)

    return Summary(
        format=", ".join(_distinct(layout.format.name for layout in log.layouts)),
        rows=tally.attempts + dropped.total(),
        attempts=tally.attempts,
        students=len(tally.students),
        correct_rate=tally.correct / tally.attempts,
        workspaces=len(workspaces),
        kcs=tags["kc"].n_unique(),
        workspace_kcs=tags.height,
        untagged=tally.untagged,
        columns=tally.columns,
        dropped=dict(sorted(dropped.items())),
        notes=_notes(log, rule, tally.evidence, tally.unordered, tally.columns),
        kc_model=chosen[0] if chosen else None,
        kc_models=models,
        workspace_info=_workspace_info(workspaces, levels),
        skipped=sorted(Path(name).name for name in log.skipped),
    )


def _notes(
    log: Log, rule: Rule, evidence: Evidence, unordered: int, columns: list[str]
) -> list[str]:
    chosen = _distinct(layout.kc_model for layout in log.layouts)
    notes: list[Message] = [*log.notes]
    for layout in log.layouts:
        notes += [*layout.notes, *sorted(layout.sheet.notes, key=worded)]
    if len(chosen) > 1:
        notes.append(
            (f"The files use different KC models: {listed(chosen)}. See ", Option("kc_model"))
        )
    if log.skipped:
        notes.append(f"Files that were skipped as not being logs: {len(log.skipped):,}.")
    if evidence.verdict(rule).by_time:
        notes.append(
            (
                f"The order column goes against the times in {evidence.clock.falls:,} places, "
                "so the times were used. To use the column instead, add ",
                column_option(time=""),
            )
        )
    if unordered:
        notes.append(f"{unordered:,} rows have no order or time; each keeps its place in the file.")
    if "ordered_by_kc" in columns:
        notes.append("Rows are in order within each KC, so the log has no order across KCs.")
    return _distinct(worded(note, flags=True) for note in notes)


def _distinct(names: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))


def _workspace_info(workspaces: pl.Series, levels: Sequence[pl.DataFrame]) -> pl.DataFrame:
    if levels:  # A workspace met under two parents is listed under the first.
        known = pl.concat(levels, how="diagonal").unique("workspace", keep="first")
        return workspaces.to_frame().join(known, on="workspace", how="left", maintain_order="left")
    rows = [
        {header_key(level): value for level, value in levels_of(name).items()} | {"workspace": name}
        for name in workspaces
    ]
    return pl.DataFrame(rows, infer_schema_length=None).select("workspace", pl.exclude("workspace"))
