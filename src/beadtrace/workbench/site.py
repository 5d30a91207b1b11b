"""What every view needs: the log, the audit once it is ready, addresses, and the page's frame."""

import json
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from threading import Lock
from typing import Any

import polars as pl

from beadtrace.auditing.edits.edit import Edit
from beadtrace.auditing.evidence.baseline import Baseline, without_stray_scaffolds
from beadtrace.auditing.evidence.step_name import StepName
from beadtrace.auditing.exploring.exploration import Exploration
from beadtrace.auditing.exploring.open_workspace import OpenWorkspace
from beadtrace.auditing.pages.briefs import Brief, write_briefs
from beadtrace.auditing.pages.findings import Findings
from beadtrace.auditing.pages.names import Names
from beadtrace.auditing.selection.decisions import as_now_decided, remembered
from beadtrace.auditing.stopping.roles import with_roles
from beadtrace.auditing.storage.decisions_file import read_decisions
from beadtrace.auditing.tables import AuditTables, Row
from beadtrace.errors import InputError, worded
from beadtrace.models.histories import Histories
from beadtrace.pages.page import render_page
from beadtrace.workbench.http import Links, Request, Response

_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'"
)


@dataclass
class ViewContext:
    """The state that a running workbench's views share: the log, its audit and pending notices."""

    exploration: Exploration
    link: Links
    audit: Future[AuditTables]
    share_audited: Callable[[], float]
    decisions: Path  # The team's file, which others may change at any time.
    lock: Lock = field(default_factory=Lock)  # One request at a time reads or changes the edits.
    # An address names its hand-made ticks by their place here, since they may not fit in it.
    ticks: list[dict[StepName, bool]] = field(default_factory=lambda: [{}])
    _notices: list[tuple[str, HTTPStatus]] = field(default_factory=list)

    @property
    def briefs(self) -> dict[str, Brief]:
        """A dict of each workspace's `Brief` by name. It is empty until the audit has succeeded."""
        return self._decided()[1] if self.audit.done() and not self.audit.exception() else {}

    @property
    def shown(self) -> Findings:
        """The audit's `Findings`, with the decisions file applied. It waits for the audit."""
        return self._decided()[0]

    @property
    def audit_failure(self) -> str | None:
        """The error message of the background audit, or None if it has not failed."""
        error = self.audit.exception() if self.audit.done() else None
        if isinstance(error, InputError):
            return worded(error, flags=True)
        return f"{type(error).__name__}: {error}" if error else None

    @property
    def names(self) -> Names:
        """The content file's `Names` for steps, which are empty until the audit has succeeded."""
        return self.shown.names if self.briefs else Names(pl.DataFrame())

    def opened(self, request: Request) -> OpenWorkspace:
        """Return the `OpenWorkspace` that a request names, loading it if need be."""
        return self.exploration.workspace(request.text("workspace"))

    def finding(self, request: Request) -> pl.DataFrame:
        """Return the finding whose key a request names, as a table of one row."""
        if not self.briefs:
            raise InputError("The audit has no findings yet.")
        found = self.shown.tables.details["workspace_findings"].filter(key=request.text("key"))
        if found.is_empty():
            raise InputError("This audit has no such finding.")
        return found.head(1)

    def tell(self, notice: str | InputError) -> None:
        """Queue a notice or an error message, to be shown once on the next page."""
        if isinstance(notice, InputError):
            self._notices.append((worded(notice, flags=True), HTTPStatus.BAD_REQUEST))
        else:
            self._notices.append((notice, HTTPStatus.OK))

    def edit_of(self, finding: Row) -> Edit | None:
        """Return the `Edit` that a finding suggests, or None if it suggests none."""
        return Edit.from_dict(json.loads(finding["edit"])) if finding["edit"] else None

    def tried(self, finding: Row) -> str:
        """Describe the user's edits to the KCs or steps that a finding would change, with verdicts.

        Returns one string, which is empty if there are no such edits.
        """
        name, own = finding["workspace"], self.edit_of(finding)
        if not self.exploration.saved.edits(name) or not own:
            return ""  # The workspace need not be loaded.
        workspace = self.exploration.workspace(name)
        return " ".join(
            f"{edit}. {workspace.comparison(number).verdict}"
            for number, edit in enumerate(workspace.edits, 1)
            if {*edit.kcs, *edit.steps} & {*own.kcs, *own.steps}
        )

    def page(
        self, template: str, title: str, workspace: OpenWorkspace | None = None, **context: Any
    ) -> Response:
        """Render one of the workbench's templates as a response, with any queued notices."""
        notices, self._notices = self._notices, []
        status = max([context.pop("status", HTTPStatus.OK), *(own for _, own in notices)])
        shared: dict[str, Any] = {"site": self, "link": self.link, "exploration": self.exploration}
        shared |= {"workspace": workspace, "brief": workspace and self.briefs.get(workspace.name)}
        context = {"kc": None, "title": title, "notices": notices} | shared | context
        html = render_page(f"workbench/templates/{template}.html", policy=_POLICY, **context)
        return Response(html, status)

    def __post_init__(self) -> None:
        self.baseline = lru_cache(maxsize=1)(self._fit_baseline)
        self._with_decisions = lru_cache(maxsize=1)(self._apply_decisions)

    def _fit_baseline(self, workspace: str) -> Baseline:
        attempts = self.exploration.pieces[workspace].load()
        return Baseline(without_stray_scaffolds(with_roles(Histories(attempts))))

    def _decided(self) -> tuple[Findings, dict[str, Brief]]:
        """Return the audit's findings and each workspace's `Brief`, with the team's decisions.

        They are cached until the decisions file changes.
        """
        return self._with_decisions(self.decisions.read_bytes() if self.decisions.exists() else b"")

    def _apply_decisions(self, written: bytes) -> tuple[Findings, dict[str, Brief]]:
        tables = self.audit.result()
        if written:
            decided, own = read_decisions(self.decisions), tables.details["workspace_findings"]
            # The audit's own record stays, since it knows of findings that have gone since.
            judged = tables.details["decisions"].drop_nulls("kind")
            findings = tables.findings.to_dicts() + own.to_dicts()
            others = remembered(decided.join(judged, "key", "anti"), judged, findings, None)
            causes, own = as_now_decided(decided, tables.findings, own)
            details = {"workspace_findings": own, "decisions": pl.concat([judged, others])}
            tables = replace(tables, findings=causes, details=tables.details | details)
        shown = Findings(tables, self.tried)
        return shown, {brief.name: brief for brief in write_briefs(tables, shown)}
