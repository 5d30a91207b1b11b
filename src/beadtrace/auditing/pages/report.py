"""An audit's tables as pages: the report, and a brief for each workspace that stands alone."""

from collections.abc import Iterator

from beadtrace.auditing.pages.briefs import Brief, write_briefs
from beadtrace.auditing.pages.findings import Findings
from beadtrace.auditing.pages.overview import overview
from beadtrace.auditing.tables import LONG_LIST, AuditTables
from beadtrace.pages.page import SCRIPTED, render_page


def pages(tables: AuditTables, embedded: int = LONG_LIST) -> Iterator[tuple[str, str]]:
    """Render an audit as HTML, and yield each page's path in the audit folder with its text.

    The report comes first, and then each workspace's own page, which is called its brief.

    embedded: how many briefs the report holds itself. It links to the pages of the others.
    """
    shown = Findings(tables)
    briefs = write_briefs(tables, shown)
    within = {brief.name for brief in briefs[:embedded]}
    context = overview(shown, briefs, lambda b: f"#{b.anchor}" if b.name in within else b.file)
    template = "auditing/pages/templates/page.html"
    yield "report.html", render_page(template, policy=SCRIPTED, embedded=embedded, **context)
    for brief in briefs:
        yield brief.file, render_brief(tables, brief)


def render_brief(tables: AuditTables, brief: Brief) -> str:
    """Return the HTML of one workspace's page, for its author. It names no other workspace."""
    template = "auditing/pages/templates/standalone.html"
    return render_page(template, title=brief.name, brief=brief, summary=tables.summary)
