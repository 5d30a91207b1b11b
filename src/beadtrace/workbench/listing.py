"""The workbench's list of steps, and which of them are selected.

A step is selected if the address's search or finding matches it, unless the user has ticked or
unticked it. The user's ticks are kept through paging, sorting and further searches.
"""

import json
from collections.abc import Iterable
from functools import cached_property

import polars as pl

from beadtrace.auditing.edits.editor import Editor
from beadtrace.auditing.edits.limits import MOST_COLUMNS
from beadtrace.auditing.edits.text import suggest_tags
from beadtrace.auditing.evidence.step_name import StepName
from beadtrace.auditing.evidence.steps import steps_of, with_kcs_as_text, wrong_answers_of
from beadtrace.auditing.exploring.open_workspace import OpenWorkspace
from beadtrace.auditing.tables import Row
from beadtrace.errors import InputError
from beadtrace.models.histories import or_blank
from beadtrace.workbench.http import Request
from beadtrace.workbench.site import ViewContext

KEYS = ["problem", "step"]
SUGGESTED = "Suggested KC"
PAGE_ROWS = 200
SEARCH = ("match", "regex", "having")
# The fields of an address that shows the same list again.
QUERY = ("workspace", "kc", "at", "whole", "finding", *SEARCH, "ticks", "sort", "page")


class Listing:
    """The sorted, paged list of steps that a request asks for, and which of them are selected."""

    def __init__(self, site: ViewContext, request: Request) -> None:
        self.site, self.request, self.workspace = site, request, site.opened(request)
        self.kc = request.optional("kc")
        # The opportunity, from 1, to which the list is limited, or None for all of them.
        self.opportunity = (request.number("at") or None) if self.kc else None
        # The steps whose checkboxes the user has ticked (True) or unticked (False).
        self.ticks = site.ticks[min(request.number("ticks") or 0, len(site.ticks) - 1)]
        self.having = _pair(request.text("having") or "[null, null]")  # A column and its value.
        self.query = {name: request.text(name) for name in QUERY}

    def matches(self, steps: pl.DataFrame) -> pl.Series:
        """Return whether the address's search selects each step. An empty search selects none.

        Its text is looked for in the problem's name and the step's, in any case.
        """
        text, (name, value) = self.request.text("match").strip(), self.having
        conditions = [pl.lit(bool(text) or name is not None)]
        if text:
            plain = ".*".join(map(pl.escape_regex, text.split("*")))
            pattern = text if self.request.text("regex") else plain  # Polars limits its size.
            conditions.append(pl.any_horizontal(pl.col(KEYS).str.contains(f"(?i){pattern}")))
        if name is not None:
            if name not in steps:
                raise InputError(f"The steps have no factor {name!r}.")
            conditions.append(_as_text(name) == (value or ""))
        try:
            return steps.with_columns(_m=pl.all_horizontal(conditions).fill_null(False))["_m"]
        except pl.exceptions.PolarsError:
            raise InputError(
                f"“{text}” is too long, or is not a regular expression. Put a backslash "
                "before a bracket that stands for itself, or search for it as plain text."
            ) from None

    @cached_property
    def steps(self) -> pl.DataFrame:
        """A table of all the listed steps, on every page, in the order that the request asks for.

        `_matched` marks those that the search or finding matches, and `_selected` those that are
        selected once the user's ticks are applied.
        """
        editor, at = self.workspace.editor, self.opportunity
        steps = listed_steps(editor, self.kc, at)
        matched = self.matches(steps)
        if (finding := self.request.number("finding")) is not None and self.site.briefs:
            own = self.site.audit.result().details["finding_steps"]
            own = own.filter(workspace=self.workspace.name, finding=finding)
            changed = own.drop_nulls("new_kcs")
            matched = _among(steps, (own if changed.is_empty() else changed).select(KEYS).rows())
        on, off = ([s for s, ticked in self.ticks.items() if ticked == way] for way in (1, 0))
        selected = (matched | _among(steps, on)) & ~_among(steps, off)
        steps = steps.with_columns(_matched=matched, _selected=selected)
        # Ticks play no part in the order, so that no step moves to another page.
        sort = self.request.text("sort") or "-_matched"
        column = sort.removeprefix("-")
        if column in ("hints", "seconds"):
            steps = steps.with_columns(with_answers(steps, editor, self.kc, at)[column])
        if column not in steps:
            raise InputError(f"The steps have no column {column!r} to sort by.")
        keys = [_sort_key(steps[name]) for name in (KEYS if column == "step" else [column])]
        return steps.sort(keys, descending=sort != column, nulls_last=True, maintain_order=True)

    @property
    def pages(self) -> int:
        return max(1, -(-self.steps.height // PAGE_ROWS))

    @property
    def page(self) -> int:
        return min(self.request.number("page") or 1, self.pages)

    @property
    def shown(self) -> pl.DataFrame:
        return self.steps.slice((self.page - 1) * PAGE_ROWS, PAGE_ROWS)

    def as_ticked(self) -> "Listing":
        """Record which steps were ticked in the posted form, and return the updated listing."""
        sent = {StepName(*_pair(value)) for value in self.request.fields.get("step", [])}
        ticks = self.ticks | dict.fromkeys(sent - set(self.shown.select(KEYS).rows()), True)
        for *names, matched, selected in self.shown.select(*KEYS, "_matched", "_selected").rows():
            if (ticked := (step := StepName(*names)) in sent) != selected:
                ticks[step] = ticked
                if ticked == matched:  # The hand has taken its change back.
                    del ticks[step]
        if ticks == self.ticks:
            return self
        self.site.ticks.append(ticks)
        return Listing(self.site, self.request.changed(ticks=len(self.site.ticks) - 1))

    def selected_in(self, workspace: OpenWorkspace) -> list[tuple[str | None, ...]]:
        """List the (problem, step) pairs in a workspace that an edit of the selection applies to.

        In another workspace than the one shown, those are the steps with the same names as the
        selected ones, and any steps that only it has and that match the search.
        """
        chosen = self.steps.filter("_selected").select(KEYS).rows()
        if workspace.name == self.workspace.name:
            return chosen
        steps = listed_steps(workspace.editor, self.kc, None)
        known = _among(steps, self.workspace.editor.answers.step_ids)
        return steps.filter(_among(steps, chosen) | (self.matches(steps) & ~known))[KEYS].rows()


def listed_steps(editor: Editor, kc: str | None, opportunity: int | None) -> pl.DataFrame:
    """Return the table of steps, hardest first, with a suggested KC for untagged ones.

    kc, opportunity: if given, only the steps of that KC, or of that opportunity on it, are listed.
    """
    steps = editor.steps(kc, opportunity).with_columns(workspace=pl.lit(editor.workspace))
    steps = steps.with_columns(or_blank(steps, *KEYS))
    tags = suggest_tags(None if kc else editor.facts.content, steps).rename({"kc": SUGGESTED})
    steps = with_kcs_as_text(steps).join(tags[[*KEYS, SUGGESTED]], KEYS, "left", nulls_equal=True)
    return steps.sort("error_rate", *KEYS, "kcs", descending=[True, False, False, False])


def factor_values(steps: pl.DataFrame, factors: list[str]) -> dict[str, list[tuple[str, int]]]:
    """Return a dict of (value, count) pairs for each column that can usefully filter the steps.

    The columns tried are `factors`, the KCs, the suggested KC, `problem` and `step`. One with a
    single value, or with too many, is left out.
    """
    found = {}
    for name in dict.fromkeys([*factors, "kcs", SUGGESTED, *KEYS]):
        counts = steps.group_by(value=_as_text(name)).len().sort("value")
        if 1 < counts.height <= MOST_COLUMNS and (counts.height < steps.height or name not in KEYS):
            found[name] = counts.rows()
    return found


def with_answers(
    steps: pl.DataFrame, editor: Editor, kc: str | None, opportunity: int | None
) -> pl.DataFrame:
    """Add to a table of steps their common wrong `answers`, and mean `hints` and `seconds`."""
    steps = steps.drop("hints", "seconds", strict=False)
    attempts = editor.attempts_at(kc, opportunity)
    keys = [key for key in KEYS if key in attempts]
    if not keys or not {"answer", "hints", "seconds"} & set(attempts.columns):
        return steps.with_columns(answers=None, hints=None, seconds=None)
    attempts = attempts.join(steps.select(keys), on=keys, how="semi", nulls_equal=True)
    given = pl.struct("answer", "students", "share")
    for more in (
        wrong_answers_of(attempts).group_by(KEYS).agg(answers=given),
        steps_of(attempts).select(*KEYS, "hints", "seconds"),
    ):
        steps = steps.join(more, on=KEYS, how="left", nulls_equal=True, maintain_order="left")
    return steps


def _as_text(name: str) -> pl.Expr:
    return pl.selectors.by_name(name).as_expr().cast(pl.String).fill_null("")


def _among(steps: pl.DataFrame, names: Iterable[tuple[str | None, ...]]) -> pl.Series:
    """Return whether each step has one of these names."""
    listed = pl.DataFrame(list(names), dict.fromkeys(KEYS, pl.String), orient="row").to_struct()
    return steps.select(KEYS).to_struct().is_in(listed.implode())


def _sort_key(column: pl.Series) -> pl.Series:
    """Return a key for natural sorting of a column: case is ignored, and 9 comes before 10."""
    if column.dtype != pl.String:
        return column
    padded = column.str.to_lowercase().str.replace_all(r"[0-9]+", "0" * 12 + "$0")
    return padded.str.replace_all(r"0*([0-9]{12})", "$1")


def form_value(step: Row) -> str:
    """Return the value of a step's checkbox, which is its problem and step names as JSON."""
    return json.dumps([step[key] for key in KEYS])


def _pair(value: str) -> tuple[str | None, str | None]:
    """Read two names from a form's value, which holds them as a JSON list."""
    try:
        match json.loads(value):
            case [str() | None as first, str() | None as second]:
                return first, second
    except (ValueError, RecursionError):
        pass
    raise InputError("This form is not one that the page sent. Load the page again.")
