"""The workbench's pages, one function for each address."""

import json
from collections.abc import Callable
from functools import partial
from http import HTTPStatus

import polars as pl

from beadtrace.auditing.evidence.profiles import step_profiles
from beadtrace.auditing.evidence.step_name import StepName
from beadtrace.auditing.grouping import grouped
from beadtrace.auditing.pages.figures import profile_charts
from beadtrace.auditing.pages.overview import overview
from beadtrace.auditing.pages.report import render_brief
from beadtrace.auditing.pages.tickets import ticket, tickets_table
from beadtrace.auditing.tables import Row
from beadtrace.errors import InputError
from beadtrace.files import write_csv, write_text
from beadtrace.pages.page import asset
from beadtrace.workbench.curves import curves_of, with_links
from beadtrace.workbench.editing import FORMS, third_kc
from beadtrace.workbench.http import Request, Response, download, redirect
from beadtrace.workbench.listing import Listing, factor_values, form_value, with_answers
from beadtrace.workbench.site import ViewContext

_MOST_CURVES = 120  # On one page.


def answer(site: ViewContext, request: Request) -> Response:
    """Route an authorised request to its page or form handler, and return the response."""
    if request.method == "GET" and (quick := _NEED_NO_LOCK.get(request.path)):
        return quick(site)
    with site.lock:
        try:
            if request.method == "POST" and request.path in FORMS:
                return redirect(FORMS[request.path](site, request))
            if request.method == "GET" and request.path in _PAGES:
                return _PAGES[request.path](site, request)
        except InputError as error:
            site.tell(error)
            if request.method == "POST":
                return redirect(site.link("/edits", workspace=request.text("workspace")))
            return site.page("refusal", "That page cannot be shown")
        return site.page("refusal", "The workbench has no such page", status=HTTPStatus.NOT_FOUND)


def _script(site: ViewContext) -> Response:
    shared = [f"auditing/pages/static/{name}.js" for name in ("tables", "tickets")]
    script = "\n".join(map(asset, [*shared, "workbench/static/workbench.js"]))
    return Response(script, content_type="text/javascript; charset=utf-8")


def _progress(site: ViewContext) -> Response:
    figures = {"done": site.audit.done(), "share": site.share_audited()}
    return Response(json.dumps(figures), content_type="application/json")


def _home(site: ViewContext, request: Request) -> Response:
    pieces = site.exploration.pieces
    if len(pieces) == 1:
        return redirect(site.link("/workspace", workspace=next(iter(pieces))))
    if not site.briefs:
        by_size = sorted(pieces.values(), key=lambda piece: -piece.rows)
        return site.page("unranked", "Workspaces", pieces=by_size)
    briefs = list(site.briefs.values())
    context = overview(site.shown, briefs, lambda b: site.link("/workspace", workspace=b.name))
    return site.page("ranking", **context)


def _workspace(site: ViewContext, request: Request) -> Response:
    workspace = site.opened(request)
    brief = site.briefs.get(workspace.name)
    findings = grouped(brief.findings if brief else [], lambda finding: finding["kc"])
    faults = {kc: own[0] for kc, own in findings.items()}
    kcs = [kc for kc in faults if kc in workspace.kcs]
    kcs += [kc for kc in workspace.kcs if kc not in faults]
    [curves] = curves_of(workspace.editor.curves(kcs[:_MOST_CURVES]))
    shown = {"faults": faults, "curves": curves, "other_kcs": kcs[_MOST_CURVES:]}
    return site.page("workspace", workspace.name, workspace, **shown)


def _steps(site: ViewContext, request: Request) -> Response:
    """Render the page that lists a workspace's or a KC's steps, with the forms that edit them."""
    listing = Listing(site, request)
    workspace, kc, at = listing.workspace, listing.kc, listing.opportunity
    if kc is not None and kc not in workspace.kcs:  # As after Back, from a renaming or a merge.
        last = next((edit for edit in reversed(workspace.edits) if kc in edit.kcs), None)
        now = last.new_kc if last and last.new_kc in workspace.kcs else None
        site.tell(f"“{kc}” is now “{now}”." if now else f"This workspace now has no KC “{kc}”.")
        path = "/steps" if now else "/workspace"
        return redirect(site.link(path, workspace=workspace.name, kc=now))
    try:
        shown = listing.shown
    except InputError as error:
        if not request.text("match"):
            raise
        listing = Listing(site, request.changed(match=""))
        shown = listing.shown
        site.tell(error)
    names, curve, picture = site.names, None, None
    if kc is not None:
        whole = request.text("whole")
        [[curve]] = curves_of(workspace.editor.curves([kc]), whole=bool(whole))
        here = partial(site.link, "/steps", workspace=workspace.name, kc=kc, whole=whole)
        picture = with_links(curve, lambda point: f"{here(at=point)}#point", at)
    return site.page(
        "steps",
        kc or "All steps",
        workspace,
        kc=kc,
        listing=listing,
        request=request,
        steps=[
            step | names.about(workspace.name, step["problem"], step["step"])
            for step in with_answers(shown, workspace.editor, kc, at).to_dicts()
        ],
        form_value=form_value,
        factors=factor_values(listing.steps, workspace.factors),
        curve=curve,
        picture=picture,
        third_kc=third_kc(site, request),
    )


def _ticket(site: ViewContext, request: Request) -> Response:
    """Return a response that downloads a finding as a ticket, in Markdown or, if asked, as CSV."""
    (finding,) = site.shown.described(site.finding(request))
    if request.text("as") == "csv":
        write = partial(write_csv, tickets_table([finding]))
        return download(f"{finding['key']}.csv", "text/csv", write)
    return download(f"{finding['key']}.md", "text/markdown", partial(write_text, ticket(finding)))


def _step(site: ViewContext, request: Request) -> Response:
    """Render one step's page, with charts of its answers by ability and its errors over time."""
    workspace = site.opened(request)
    baseline = site.baseline(workspace.name)
    name = {key: request.optional(key) for key in ("problem", "step")}
    is_it = pl.all_horizontal(pl.col(key).eq_missing(value) for key, value in name.items())
    rows = baseline.steps.hstack(baseline.step_parameters()).with_row_index().filter(is_it)
    if rows.is_empty():
        raise InputError(f"{workspace.name} has no such step.")
    step: Row = rows.row(0, named=True) | site.names.about(workspace.name, **name)
    return site.page(
        "step",
        step["name"] or str(StepName(**name)),
        workspace=workspace,
        step=step,
        charts=profile_charts(step_profiles(baseline, [step["index"]]).to_dicts()),
        answers=baseline.choosers.filter(item=step["index"]).to_dicts(),
    )


def _edits(site: ViewContext, request: Request) -> Response:
    workspace = site.opened(request)
    count = len(workspace.edits)
    number = 0 if request.text("all") else min(request.number("number") or count, count)
    comparison = workspace.comparison(number) if number else workspace.overall()
    before, after = curves_of(comparison.before, comparison.after)
    title = "All edits together" if workspace.is_changed else "No edits yet"
    title = str(workspace.edits[number - 1]) if number else title
    curves = {"before": before[:_MOST_CURVES], "after": after[:_MOST_CURVES]}
    return site.page("edits", title, workspace, number=number, verdict=comparison.verdict, **curves)


def _suggestions(site: ViewContext, request: Request) -> Response:
    return site.page("suggestions", "Suggested edits", site.opened(request))


def _brief(site: ViewContext, request: Request) -> Response:
    if (brief := site.briefs.get(request.text("workspace"))) is None:
        raise InputError("The audit has no brief for that workspace yet.")
    return Response(render_brief(site.shown.tables, brief))


def _export(site: ViewContext, request: Request) -> Response:
    """Return a response that downloads the edited KC model as a file that DataShop imports."""
    name = request.text("name").strip()
    # This refuses any name that is unfit for the response's header.
    write = partial(site.exploration.write_kc_model, name=name)
    return download(f"{name}.txt", "text/tab-separated-values", write)


_NEED_NO_LOCK = {"/workbench.js": _script, "/progress": _progress}
_PAGES: dict[str, Callable[[ViewContext, Request], Response]] = {
    "/": _home,
    "/workspace": _workspace,
    "/steps": _steps,
    "/step": _step,
    "/ticket": _ticket,
    "/edits": _edits,
    "/suggestions": _suggestions,
    "/brief": _brief,
    "/export": _export,
}
