"""An audit's findings with all that a page or a ticket shows of them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import polars as pl

from beadtrace.auditing.evidence.gap import MIN_STUDENTS
from beadtrace.auditing.evidence.steps import IS_ASSESSED
from beadtrace.auditing.pages.figures import Chart, profile_charts
from beadtrace.auditing.pages.names import Names
from beadtrace.auditing.pages.tickets import ticket
from beadtrace.auditing.selection.changes import Fate
from beadtrace.auditing.selection.decisions import OFF_THE_LIST, Standing
from beadtrace.auditing.selection.tables import FINDING_KEY, IS_NAMED, LOW, STEP_KEY
from beadtrace.auditing.tables import SHORT_LIST, AuditTables, Row
from beadtrace.evaluation.intervals import wilson

MOST_STEPS = 2000  # Of one finding, on a page. finding_steps.csv has any more.

SINCE = {
    "new": "New",
    Standing.WORSE: "Dismissed, but now clearly worse",
    Standing.NOT_MENDED: "Marked done, but not mended",
    Standing.MENDED: "Marked done, and mended",
    "fixed": "Fixed",
    Standing.TOO_SOON: "Marked done; too few answers with a later time to tell",
    Standing.DISMISSED: "Dismissed",
}


def to_fix(findings: pl.DataFrame) -> pl.DataFrame:
    """Keep the findings that are not side effects, and have not been dismissed or done.

    One that has since grown worse, or proved not to be mended, is kept.
    """
    is_settled = pl.col("standing").is_in(list(map(str, OFF_THE_LIST))).fill_null(False)
    return findings.filter(pl.col("cause").is_null(), ~is_settled)


class Shown(dict[str, Any]):
    """A finding for a page, whose chart and examples are made only if the page shows them."""

    @property
    def ticket(self) -> str:
        return ticket(self)

    @property
    def charts(self) -> list[Chart]:
        return profile_charts(self["profile"] or [])


class Findings:
    """An audit's findings and steps, joined with their names, charts and examples."""

    def __init__(self, tables: AuditTables, tried: Callable[[Row], str] = lambda _: "") -> None:
        """`tried` tells a finding's ticket how the edits that were tried on it fared."""
        self.tables, self._details, self._tried = tables, tables.details, tried
        self.names = Names(tables.details["content"])
        self.is_small = (tables.workspaces["students"].fill_null(0) < MIN_STUDENTS).all()

    def described(self, findings: pl.DataFrame) -> list[Row]:
        """Turn a table of findings into dicts that hold all that a page shows of each.

        Each gains the words of `Names.titled`, the `bars` of its chart, its steps as `step_rows`,
        and the `profile` of its main step's answers by ability and date.
        """
        for table, key in self._evidence:
            findings = findings.join(table, key, "left", nulls_equal=True, maintain_order="left")
        rows = findings.fill_nan(None).to_dicts()
        return [Shown(self.names.titled(row), tried=self._tried) for row in rows]

    @cached_property
    def steps(self) -> pl.DataFrame:
        """The steps table, with the content's words and each error rate's `low` and `high`."""
        steps, content = self._details["steps"], self._details["content"].filter(IS_NAMED)
        students = steps["students"].to_numpy()
        low, high = wilson(steps["error_rate"].to_numpy() * students, students)
        return steps.with_columns(low=low, high=high).join(
            content.drop("kc"), STEP_KEY, "left", nulls_equal=True, maintain_order="left"
        )

    @cached_property
    def marked_steps(self) -> pl.DataFrame:
        """The `steps` table, without the steps that are survey prompts or scaffolds."""
        return self.steps.filter(IS_ASSESSED)

    def first_to_fix(self) -> list[Row]:
        return self.described(to_fix(self.tables.findings).head(SHORT_LIST))

    def hardest_steps(self) -> list[Row]:
        """List up to ten steps whose error rate has the highest lower bound, hardest first.

        Each is a row of `steps`, as a dict. Survey prompts and scaffolds are left out.
        """
        hardest = self.marked_steps.filter(pl.col("error_rate") > 0)
        return hardest.sort("low", descending=True, maintain_order=True).head(SHORT_LIST).to_dicts()

    def since_last_run(self) -> dict[str, list[Row]]:
        """List the findings that changed since the last audit, or that the team decided on.

        Returns a dict of lists of findings. The keys are "new", "fixed", each `Standing`, and
        "clearer". The last is for findings that are reported for the first time though their effect
        has not clearly changed.
        """
        decisions = self._details["decisions"].drop_nulls("kind")
        decided = decisions.drop_nulls("standing")["key"].implode()
        changes = self._details["changes"].filter(
            pl.col("cause").is_null(),
            pl.coalesce("severity_after", "severity_before") != LOW,
            ~pl.col("key").is_in(decided),
            self._details["history"].height > 1,
        )
        appeared = changes.filter(pl.col("severity_before").is_null())
        groups = {
            "new": appeared.filter(pl.col("status") != Fate.UNCLEAR),
            "fixed": changes.filter(status=Fate.FIXED),
            **{str(each): decisions.filter(standing=each) for each in Standing},
            "clearer": appeared.filter(status=Fate.UNCLEAR),
        }
        return {
            name: list(map(self.names.titled, rows.to_dicts())) for name, rows in groups.items()
        }

    @cached_property
    def _evidence(self) -> list[tuple[pl.DataFrame, list[str]]]:
        """The tables that `described` joins to findings, each with its key."""
        bars = self._details["evidence"].fill_nan(None)
        steps = (
            self._details["finding_steps"]
            .filter(IS_NAMED)
            .join(self.steps.drop("kcs"), STEP_KEY, "left", nulls_equal=True)
            .sort(pl.col("new_kcs").is_null(), -pl.col("low"), *STEP_KEY, nulls_last=True)
        )
        rest, profile = pl.struct(pl.exclude(FINDING_KEY)), pl.struct(pl.exclude(STEP_KEY))
        return [
            (bars.group_by(FINDING_KEY).agg(bars=rest), FINDING_KEY),
            (steps.group_by(FINDING_KEY).agg(step_rows=rest.head(MOST_STEPS)), FINDING_KEY),
            (self._details["step_profiles"].group_by(STEP_KEY).agg(profile=profile), STEP_KEY),
        ]
