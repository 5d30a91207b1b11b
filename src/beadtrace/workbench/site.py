"""What every view needs: the log, the audit once it is ready, addresses, and the page's frame."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from http import HTTPStatus
from threading import Lock

from beadtrace.auditing.exploring.exploration import Exploration
from beadtrace.auditing.pages.briefs import Brief, write_briefs
from beadtrace.auditing.tables import AuditTables
from beadtrace.errors import InputError, worded
from beadtrace.pages.page import render_page
from beadtrace.workbench.http import Links, Response

_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'"
)


@dataclass
class ViewContext:
    exploration: Exploration
    link: Links
    audit: Future[AuditTables]
    share_audited: Callable[[], float]
    lock: Lock = field(default_factory=Lock)  # One request at a time reads or changes the edits.

    @property
    def briefs(self) -> dict[str, Brief]:
        """By workspace. Empty until the audit is ready."""
        return self._briefs if self.audit.done() and not self.audit.exception() else {}

    @property
    def audit_failure(self) -> str | None:
        error = self.audit.exception() if self.audit.done() else None
        if isinstance(error, InputError):
            return worded(error, flags=True)
        return f"{type(error).__name__}: {error}" if error else None

    def page(
        self, template: str, title: str, status: HTTPStatus = HTTPStatus.OK, **context: object
    ) -> Response:
        shared = {"site": self, "link": self.link, "exploration": self.exploration}
        html = render_page(
            f"workbench/templates/{template}.html",
            title=title,
            policy=_POLICY,
            **(shared | {"workspace": None, "kc": None} | context),
        )
        return Response(html, status)

    @cached_property
    def _briefs(self) -> dict[str, Brief]:
        return {brief.name: brief for brief in write_briefs(self.audit.result())}
