"""An audit's tables as one page: the ranking, the portfolio, and a brief for each workspace."""

from beadtrace.auditing.pages import overview, specs
from beadtrace.auditing.pages.briefs import FAULTS, write_briefs
from beadtrace.auditing.tables import AuditTables, auc_column
from beadtrace.pages.charts import vega_runtime
from beadtrace.pages.page import render_page


def render(tables: AuditTables) -> str:
    briefs = write_briefs(tables)
    ranked = [brief for brief in briefs if brief.row["priority"] is not None]
    return render_page(
        "auditing/pages/templates/page.html",
        title=overview.title(briefs),
        scripted=True,
        summary=tables.summary,
        briefs=briefs,
        ranked=ranked,
        faults=FAULTS,
        scales=overview.scales(briefs),
        points=overview.points(briefs),
        common_faults=overview.common_faults(briefs),
        groupings=overview.groupings(briefs),
        aucs={"BKT AUC": "bkt_auc", "DKT AUC": "dkt_auc"}
        | {f"{model} AUC": auc_column(model) for model in tables.summary["settings"]["models"]},
        remapped="remap_auc_gap" in tables.workspaces,
        specs=specs.charts(),
        vega=vega_runtime(),
    )
