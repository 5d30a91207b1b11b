"""Reading xAPI statements as rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from beadtrace.errors import InputError, Option
from beadtrace.logs.formats.base import NATIVE_ROLES, Format, Found
from beadtrace.logs.options import Options
from beadtrace.logs.schema import FLAGS, INCOMPLETE, MASTERED, PROMOTED, STATUSES
from beadtrace.logs.tabular import ISO_DURATION, File, listed, sheet_of_rows
from beadtrace.logs.tabular.json_records import at, cell_of, is_json, records

OURS = "urn:beadtrace:"
HOME_PAGE = "https://beadtrace.invalid"  # Of exported students. xAPI wants a URL; this is no site.
ADL_VERBS = "http://adlnet.gov/expapi/verbs/"
STATUS_VERBS = {MASTERED: "mastered", PROMOTED: "completed", INCOMPLETE: "attempted"}
EXTENDED = ("kcs", "problem", "order", "hints", "errors", "status", "role", *FLAGS)

_ANSWERS = ("answered", "evaluated")  # The second is Open edX's.
_STANDARD = ("student", "correct", "workspace", "step", "time", "seconds", "view", "stored")
_SITTING = re.compile(r"/attempt\.php|/activities/attempt\b|/activity-type/attempt\b")


def _read(found: list[Found], others: list[Found], options: Options) -> None:
    """Set `sheet` on each xAPI file in `found`, to a table with a row for each statement.

    A first pass over all the files finds voided and repeated statements, and refuses an unusable
    log.
    """
    log = _Statements(options)
    files = {one: one.file for one in found if one.file and not one.sheet}
    for file in files.values():
        log.survey(file)
    for one, file in files.items():
        log.check(file)
        header, rows = [*_STANDARD, "dropped", *log.optional], partial(log.rows, file)
        one.sheet = sheet_of_rows(file.name, header, rows, typed=True, unit="statement")


@dataclass
class _Statements:
    """A reader of xAPI files.

    A first pass finds the voided and repeated statements, and a second makes the rows.
    """

    options: Options
    first_seen: dict[str | None, tuple[str, int]] = field(default_factory=dict)
    voided: set[str | None] = field(default_factory=set)
    verbs: dict[str, bool] = field(default_factory=dict)  # Whether each is an answer.
    statuses: dict[tuple[str | None, ...], int] = field(default_factory=dict)
    optional: list[str] = field(default_factory=list)  # The other columns that any statement has.
    pages: set[bool] = field(default_factory=set)  # Whether each says that more follow.
    workspaces: dict[str, Any] = field(default_factory=dict)  # Of each activity that was answered.
    # Each student with each activity whose parts they answered.
    wholes: set[tuple[str | None, str]] = field(default_factory=set)

    def survey(self, file: File) -> None:
        """Make the first pass over a file, noting its ids, verbs, workspaces and statuses."""
        options = self.options
        asked = [*options.columns.values(), *options.factors, *options.extras, "answer", *EXTENDED]
        asked += [condition.column for condition in options.where]
        for number, statement in enumerate(self._each(file), 1):
            self.first_seen.setdefault(_identity(statement), (file.name, number))
            verb, extensions = str(at(statement, "verb", "id")), _extensions(statement)
            if verb not in self.verbs:
                wanted = options.verbs or _ANSWERS
                self.verbs[verb] = verb in wanted or re.split("[/#]", verb)[-1] in wanted
            if verb == ADL_VERBS + "voided":
                self.voided.add(_identity(at(statement, "object")))
            if self.verbs[verb]:
                activity = str(at(statement, "object", "id"))
                self.workspaces[activity] = self._workspace(_parents(statement))
                above = {str(one["id"]) for one in _activities(statement, "parent")} - {activity}
                self.wholes |= {(_student(statement), n) for n in above if not n.startswith(OURS)}
            elif (status := extensions.get(OURS + "status")) in STATUSES:
                whose = _status_key(statement, extensions)
                self.statuses[whose] = min(self.statuses.get(whose, 9), STATUSES.index(status))
            unseen = sorted(set(asked).difference(_STANDARD, self.optional))
            self.optional += [n for n in unseen if _optional(statement, extensions, n) is not None]

    def check(self, file: File) -> None:
        """Raise `InputError` if pages are missing, or no statement fits `verbs` or `parent`."""
        if self.pages == {True}:
            cause = f"{file.name}: this page of statements has a `more` link, and no later page"
            raise InputError(f"{cause} was given. Fetch every page, and give them together.")
        if self.verbs and not any(self.verbs.values()):
            cause = f"{file.name}: no statement is an answer. The verbs are {listed(self.verbs)}."
            raise InputError(f"{cause} Choose with ", Option("verbs", "NAME"), ".")
        if self.options.parent and not any(self.workspaces.values()):
            cause = f"{file.name}: no statement has a parent that fits "
            raise InputError(cause, Option("parent"), ". Give its number, or part of its id.")

    def rows(self, file: File) -> Iterator[list[Any]]:
        """Yield a row of cells for each statement in a file, with any reason to drop it."""
        for number, statement in enumerate(self._each(file), 1):
            extensions, parents = _extensions(statement), _parents(statement)
            rank = self.statuses.get(_status_key(statement, extensions)) if self.statuses else None
            extensions.setdefault(OURS + "status", None if rank is None else STATUSES[rank])
            workspace, step = self._workspace(parents), at(statement, "object", "id")
            if str(step).startswith(OURS):
                workspace, step = (extensions.get(OURS + name) for name in ("workspace", "step"))
            elif self.options.parent is None:  # A part is in the workspace of its whole problem.
                workspace = self.workspaces.get(str(workspace)) or workspace
            stored, duration = at(statement, "stored"), cell_of(at(statement, "result", "duration"))
            sittings = (name for name, about in parents if _SITTING.search(about))
            view = cell_of(next(sittings, None) or at(statement, "context", "registration"))
            cells = [_student(statement), self._outcome(at(statement, "result")), workspace, step]
            cells += [at(statement, "timestamp") or stored]
            cells += [duration if re.match(ISO_DURATION, duration or "") else None]
            cells += [view and view.lower(), stored, self._why_drop(statement, (file.name, number))]
            cells += [_optional(statement, extensions, name) for name in self.optional]
            yield [number, *map(cell_of, cells)]

    def _each(self, file: File) -> Iterator[Any]:
        for record in records(file):
            if is_page := isinstance(at(record, "statements"), list):
                self.pages.add(bool(record.get("more")))
            for one in record["statements"] if is_page else [record]:
                yield at(one, "statement") or one  # A store may wrap each in a record of its own.

    def _why_drop(self, statement: Any, place: tuple[str, int]) -> str | None:
        if not self.verbs.get(str(at(statement, "verb", "id"))):
            return "not an answer"
        if (_student(statement), str(at(statement, "object", "id"))) in self.wholes:
            return "a whole problem, whose parts count"
        if (identity := _identity(statement)) and identity in self.voided:
            return "voided"
        return "sent twice" if identity and self.first_seen.get(identity, place) != place else None

    def _workspace(self, parents: list[tuple[Any, str]]) -> Any:
        """Choose which of a statement's parent activities is its workspace, and return its id.

        That is the one that the user chose, or by default the first that is not a quiz attempt.
        The result is None if no parent fits.
        """
        if (choice := self.options.parent) is None:
            return next((name for name, about in parents if not _SITTING.search(about)), None)
        if choice.isdecimal():
            return next((name for n, (name, _) in enumerate(parents, 1) if str(n) == choice), None)
        return next((name for name, about in parents if choice in about), None)

    def _outcome(self, result: Any) -> Any:
        """Return a result's `success`, or its score as a share of full marks, or None for neither.

        The score is preferred if `success` is missing, if a failure has partial credit, or if
        `pass_score` is set.
        """
        success, score = at(result, "success"), _score(at(result, "score"))
        is_partial = success is False and 0 < (score or 0) < 1
        by_score = success is None or is_partial or self.options.pass_score is not None
        return score if by_score and score is not None else success


def _identity(statement: Any) -> str | None:
    """Return a statement's UUID in lower case, or None if it has none."""
    return (cell_of(at(statement, "id")) or "").lower() or None


def _extensions(statement: Any) -> dict[str, Any]:
    places = (("object", "definition"), ("result",), ("context",))
    found = (at(statement, *place, "extensions") for place in places)
    return {key: value for some in found if isinstance(some, dict) for key, value in some.items()}


def _activities(statement: Any, kind: str) -> list[Any]:
    found = at(statement, "context", "contextActivities", kind)
    return [one for one in (found if isinstance(found, list) else [found]) if at(one, "id")]


def _parents(statement: Any) -> list[tuple[Any, str]]:
    """List a statement's parent and grouping activities: each id, and text to match `parent` to."""
    every = ((kind, one) for kind in ("parent", "grouping") for one in _activities(statement, kind))
    return [(a["id"], f"{kind} {a['id']} {at(a, 'definition', 'type') or ''}") for kind, a in every]


def _optional(statement: Any, extensions: dict[str, Any], name: str) -> Any:
    """Return a statement's value for an optional column, from its result, extensions or context.

    The result is None if the statement has no such value.
    """
    if name == "answer":
        return at(statement, "result", "response")
    if name in EXTENDED:
        return extensions.get(OURS + name)
    return [activity["id"] for activity in _activities(statement, name)] or extensions.get(name)


def _student(statement: Any) -> str | None:
    actor = at(statement, "actor")
    home, name = (cell_of(at(actor, "account", key)) for key in ("homePage", "name"))
    if name is None:
        return cell_of(at(actor, "mbox") or at(actor, "mbox_sha1sum") or at(actor, "openid"))
    is_ours = home in (HOME_PAGE, OURS + "student")  # Version 0.2 exported the second.
    return f"{home.rstrip('/')}/{name}" if home and not is_ours else name


def _status_key(statement: Any, extensions: dict[str, Any]) -> tuple[str | None, ...]:
    return _student(statement), cell_of(extensions.get(OURS + "workspace"))


def _score(score: Any) -> float | None:
    """Convert an xAPI score to a share of full marks, by `scaled` or by `raw`, `min` and `max`.

    With no `scaled` or `max`, `raw` is taken as it is. A missing or unreadable score gives None.
    """
    scaled, raw, low, high = (at(score, key) for key in ("scaled", "raw", "min", "max"))
    try:
        if scaled is not None or high is None:
            return max(float(raw if scaled is None else scaled), 0)
        return max((float(raw) - float(low or 0)) / (float(high) - float(low or 0)), 0)
    except (TypeError, ValueError, ZeroDivisionError):
        return None


def _is_statements(text: str) -> bool:
    return is_json(text) and re.search('"(verb|statements)" *:', text) is not None


_ROLES = NATIVE_ROLES | {"dropped": "dropped", "stored": "stored"}
FORMAT = Format("xapi", _ROLES, fits_text=_is_statements, reshape=_read, actions=True)
