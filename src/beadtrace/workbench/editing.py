"""Handlers of the workbench's forms, which select steps, edit KCs and record decisions.

Each returns the address to redirect to, even after an error, so that Reload and Back never send a
form again.
"""

from collections.abc import Callable

from beadtrace.auditing.edits.edit import Edit, Operation, steps_in
from beadtrace.auditing.exploring.open_workspace import OpenWorkspace
from beadtrace.auditing.selection.decisions import Decision
from beadtrace.auditing.storage.decisions_file import record_decision
from beadtrace.errors import InputError, check_names
from beadtrace.workbench.http import Request
from beadtrace.workbench.listing import QUERY, SEARCH, Listing
from beadtrace.workbench.site import ViewContext

_TYPED = ("operation", "name", "other", "scope")  # What a page gives back to its forms.


def third_kc(site: ViewContext, request: Request) -> list[str]:
    """List the workspaces in which a merge's new name already belongs to another, unselected KC.

    The list is empty if the form's operation is not a merge.
    """
    name = _new_name(request)
    chosen = request.text("kc"), request.text("other")
    if request.text("operation") != Operation.MERGE or name in chosen:
        return []
    having = site.exploration.workspaces_with(name)
    if name in (own := site.opened(request)).kcs:
        having.append(own.name)
    return [workspace for workspace in _scope(site, request) if workspace in having]


def _select(site: ViewContext, request: Request) -> str:
    """Handle paging, sorting or searching the steps, and return the address of the new list.

    The form's ticks are recorded, so that the checkboxes stay as they are.
    """
    ticked = Listing(site, request).as_ticked().request
    wanted = {name: request.text(f"to_{name}") for name in ("sort", "at", "page")}
    changes = {"page": ""} | {name: value for name, value in wanted.items() if value}
    if request.text("select"):
        changes |= {name: request.text(f"new_{name}") for name in SEARCH} | {"finding": ""}
    return f"{_steps_page(site, ticked.changed(**changes))}#steps"


def _edit(site: ViewContext, request: Request) -> str:
    """Handle the edit form: make the edit in one workspace or all, and return the next address.

    That is the page of edits or, after an error or where a merge needs confirming, that of steps.
    """
    try:
        if request.text("operation") not in (Operation.MERGE, Operation.RENAME):
            request = Listing(site, request).as_ticked().request
        listing = Listing(site, request)
        _check_revision(listing.workspace, request)
        if third_kc(site, request) and not request.text("confirmed"):
            return _steps_page(site, request)  # That page asks the question.
        built = {n: _built(listing, site.exploration.workspace(n)) for n in _scope(site, request)}
        site.exploration.make({name: edit for name, edit in built.items() if edit})
    except InputError as error:
        site.tell(error)
        return _steps_page(site, request)
    return _edits_page(site, request)


def _built(listing: Listing, workspace: OpenWorkspace) -> Edit | None:
    """Build the form's `Edit` for one workspace, or return None if it does not apply there."""
    request, is_own = listing.request, workspace.name == listing.workspace.name
    kc, name, operation = request.text("kc"), _new_name(request), request.text("operation")
    if operation not in list(Operation):
        raise InputError(f"Choose an edit: {', '.join(Operation)}.")
    if not is_own and kc and not {kc, request.text("other")} & set(workspace.kcs):
        return None  # It has the KC only on rows that are not practice.
    if operation == Operation.RENAME:
        return Edit.rename(kc, name)
    if operation == Operation.MERGE:
        chosen = [kc, request.text("other")]
        named = dict.fromkeys([*chosen, name])
        kcs = [each for each in named if each in workspace.kcs or (is_own and each in chosen)]
        if len(kcs) > 1 or is_own:
            return Edit.merge(kcs, name)
        return None if kcs == [name] else Edit.rename(kcs[0], name)
    steps = steps_in(listing.selected_in(workspace))
    old = (kc,) if operation in (Operation.SPLIT, Operation.REMOVE_TAG) else ()
    new = None if operation == Operation.REMOVE_TAG else name
    return Edit(Operation(operation), old, new, steps) if steps or is_own else None


def _new_name(request: Request) -> str:
    name = " ".join(request.text("name").split())
    return name or (request.text("kc") if request.text("operation") == Operation.MERGE else "")


def _scope(site: ViewContext, request: Request) -> list[str]:
    """List the workspaces to which the form's edit may apply, the one being viewed first."""
    names = [request.text("workspace")]
    if request.text("scope") == "all":
        names += site.exploration.workspaces_with(request.optional("kc"))
        if request.text("operation") == Operation.MERGE:
            names += site.exploration.workspaces_with(request.text("other"))
    return list(dict.fromkeys(names))


def _try(site: ViewContext, request: Request) -> str:
    """Handle "try this": make an edit that a finding or the search suggested, unless it is made.

    Returns the address of that edit's page.
    """
    workspace = site.opened(request)
    if request.text("suggestion"):
        _check_revision(workspace, request)
        offered = dict(enumerate(found.edit for found in workspace.suggestions()))
        edit = offered.get(request.number("suggestion") or 0)
    else:
        brief, wanted = site.briefs.get(workspace.name), request.number("finding")
        chosen = [f for f in brief.findings if f["finding"] == wanted] if brief else []
        edit = next(map(site.edit_of, chosen), None)
    if edit is None:
        raise InputError("No such edit was suggested.")
    if (number := workspace.number_of(edit)) is None:
        _check_revision(workspace, request)
        site.exploration.make({workspace.name: edit})
    return _edits_page(site, request, number)


def _undo_or_redo(site: ViewContext, request: Request) -> str:
    _check_revision(workspace := site.opened(request), request)
    (site.exploration.undo if request.path == "/undo" else site.exploration.redo)(workspace.name)
    return _edits_page(site, request)


def _decide(site: ViewContext, request: Request) -> str:
    """Save a finding's decision, owner and note from a form, and return the address to go to.

    Only changed fields are saved, so that a colleague's changes to the others are kept.
    """
    finding = site.finding(request).row(0, named=True)
    decision = request.text("decision")
    check_names("decision", [decision], list(Decision))
    cells = {
        name: request.text(name).strip() or None
        for name in ("decision", "owner", "note")
        if request.text(name).strip() != request.text(f"shown_{name}").strip()
    }
    if "decision" in cells:
        end = site.shown.tables.log_end
        cells |= {name: finding[name] and f"{finding[name]:.4f}" for name in ("estimate", "se")}
        cells["as_of"] = end and str(end)
    key = finding["key"]
    if request.text("everywhere") and finding["portfolio_finding"] is not None:
        shared = site.shown.tables.findings.filter(portfolio_finding=finding["portfolio_finding"])
        key = shared["key"][0]
    record_decision(site.decisions, key, cells)
    site.tell(f"Saved in {site.decisions}.")
    # A browser unfolds whatever hides the target of a link, so the finding stays in view.
    return f"{site.link('/workspace', workspace=finding['workspace'])}#{finding['key']}"


def _check_revision(workspace: OpenWorkspace, request: Request) -> None:
    """Raise `InputError` if the KC model has changed since the form's page was shown."""
    if request.text("revision") != workspace.revision:
        raise InputError(
            "Nothing was changed, because the KC model has changed since that page was shown. "
            "This page has it as it is now. Repeat the edit if you still want it."
        )


def _steps_page(site: ViewContext, request: Request) -> str:
    return site.link("/steps", **{name: request.text(name) for name in (*QUERY, *_TYPED)})


def _edits_page(site: ViewContext, request: Request, number: int | None = None) -> str:
    return site.link("/edits", workspace=request.text("workspace"), number=number)


FORMS: dict[str, Callable[[ViewContext, Request], str]] = {
    "/select": _select,
    "/edit": _edit,
    "/try": _try,
    "/undo": _undo_or_redo,
    "/redo": _undo_or_redo,
    "/decide": _decide,
}
