"""xAPI statements, to rows and from them."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any
from urllib.parse import quote
from uuid import NAMESPACE_URL, uuid5

import polars as pl

from beadtrace.errors import InputError
from beadtrace.logs.schema import KC_SEPARATOR
from beadtrace.logs.tabular.delimited import first_lines, whole_lines
from beadtrace.logs.tabular.sheet import ROW, NotATableError, Sheet, by_position
from beadtrace.logs.tabular.sources import MIB, File

MAX_DOCUMENT = 256 * MIB

_OURS = "urn:beadtrace:"
_ANSWERED = "http://adlnet.gov/expapi/verbs/answered"
_VOIDED = "http://adlnet.gov/expapi/verbs/voided"
_STANDARD = (
    "student",
    "correct",
    "workspace",
    "step",
    "time",
    "seconds",
    "registration",
    "dropped",
)
_EXTENDED = ("kcs", "problem", "order", "hints", "errors", "status", "ordered_by_kc")
_OUR_EXTENSIONS = {_OURS + name for name in _EXTENDED}
_NUMBER = r"([0-9]{1,12}(?:\.[0-9]+)?)"
_DURATION = re.compile(
    rf"P(?:0+Y)?(?:0+M)?(?:{_NUMBER}W)?(?:{_NUMBER}D)?"
    rf"(?:T(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?)?"
)
_SECONDS_A_UNIT = (604_800, 86_400, 3600, 60, 1)
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?((//|```).*)?\s*(\[\s*[\[\]{]|\{\s*["}])')
_STATEMENTS_A_BLOCK = 20_000


def is_json(head: bytes) -> bool:
    return _JSON_START.match(head) is not None


@dataclass
class Register:
    """The statement ids of a whole log, since a store exports its statements in pages."""

    first_seen: dict[str | None, tuple[str, int]] = field(default_factory=dict)
    voided: set[str | None] = field(default_factory=set)

    def note(self, statement: Any, place: tuple[str, int]) -> None:
        self.first_seen.setdefault(_identity(statement), place)
        if _at(statement, "verb", "id") == _VOIDED:
            self.voided.add(_identity(_at(statement, "object")))

    def reason_to_drop(self, statement: Any, place: tuple[str, int]) -> str | None:
        if not str(_at(statement, "verb", "id")).endswith("/answered"):
            return "not an answer"
        if (identity := _identity(statement)) is None:
            return None
        if identity in self.voided:
            return "voided"
        return None if self.first_seen.get(identity, place) == place else "sent twice"


def _identity(statement: Any) -> str | None:
    """An id is a UUID, which has no letter case."""
    return (_text(_at(statement, "id")) or "").lower() or None


def statements_sheet(file: File, asked_for: Sequence[str], register: Register) -> Sheet:
    """One row per statement. `asked_for` names extensions, or kinds of context activity."""
    if b'"actor"' not in file.head():
        raise NotATableError(
            f"{file.name}: this JSON holds no xAPI statements, which have an actor, a verb and "
            "an object. Save any other log as a table."
        )
    ours, found, asked_for = set(), set(), [*asked_for, "answer"]
    for number, statement in enumerate(_statements(file), 1):
        ours |= _extensions(statement).keys() & _OUR_EXTENSIONS
        found |= {name for name in asked_for if _asked(statement, name) is not None}
        register.note(statement, (file.name, number))
    extra = (
        [name for name in _EXTENDED if _OURS + name in ours],
        sorted(found - {*_STANDARD, *_EXTENDED}),
    )
    header = [*_STANDARD, *extra[0], *extra[1]]

    def rows() -> Iterator[list[Any]]:
        for number, statement in enumerate(_statements(file), 1):
            extensions = _extensions(statement)
            values = [
                *_standard_cells(statement, extensions),
                register.reason_to_drop(statement, (file.name, number)),
                *(extensions.get(_OURS + name) for name in extra[0]),
                *(_asked(statement, name) for name in extra[1]),
            ]
            yield [number, *map(_text, values)]

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        every, schema = rows(), {ROW: pl.Int64, **dict.fromkeys(header, pl.String)}
        while some := list(islice(every, _STATEMENTS_A_BLOCK)):
            yield by_position(pl.DataFrame(some, schema, orient="row"), header, wanted)

    return Sheet(file.name, header, blocks, typed=True, unit="statement")


def _statements(file: File) -> Iterator[Any]:
    opening = next((line.strip() for line in first_lines(file.head()) if line.strip()), "")
    if opening.startswith("{") and opening.endswith("}") and '"statements"' not in opening:
        lines = (line for block in whole_lines(file) for line in block.splitlines())
        documents = (_parsed(line, file, at) for at, line in enumerate(lines) if line.strip())
    else:
        content = file.content(MAX_DOCUMENT, "Write one statement a line, which has no limit.")
        documents = (_parsed(whole, file, 0) for whole in [content])
    for document in documents:
        inner = document.get("statements", document) if isinstance(document, dict) else document
        yield from inner if isinstance(inner, list) else [inner]


def _parsed(text: bytes, file: File, lines_above: int) -> Any:
    try:
        return json.loads(text, parse_int=str)
    except RecursionError as error:
        raise InputError(
            f"{file.name}: JSON nested more deeply than the limit of about 1,000 levels. "
            "Export the statements again."
        ) from error
    except ValueError as error:
        line = lines_above + getattr(error, "lineno", 1)
        raise InputError(
            f"{file.name}, line {line}: truncated or invalid JSON "
            f"({getattr(error, 'msg', 'not UTF-8')}). Export the statements again."
        ) from error


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _text(value: Any) -> str | None:
    if isinstance(value, list):
        value = KC_SEPARATOR.join(str(item) for item in value if isinstance(item, str | float))
    if value is None or isinstance(value, dict):
        return None
    return str(value).encode("utf-8", "backslashreplace").decode()  # JSON allows lone surrogates.


def _extensions(statement: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for place in (("object", "definition"), ("result",), ("context",)):
        if isinstance(more := _at(statement, *place, "extensions"), dict):
            found |= more
    return found


def _activities(statement: Any, kind: str) -> list[Any]:
    found = _at(statement, "context", "contextActivities", kind)
    ids = (_at(activity, "id") for activity in (found if isinstance(found, list) else [found]))
    return list(filter(None, ids))


def _asked(statement: Any, name: str) -> Any:
    if name == "answer":
        return _at(statement, "result", "response")
    return _activities(statement, name) or _extensions(statement).get(name)


def _standard_cells(statement: Any, extensions: dict[str, Any]) -> list[Any]:
    actor = _at(statement, "actor")
    home, student = _at(actor, "account", "homePage"), _at(actor, "account", "name")
    if student is None:
        student = _at(actor, "mbox") or _at(actor, "mbox_sha1sum") or _at(actor, "openid")
    elif home and home != _OURS + "student":
        student = f"{_text(home) or ''}".rstrip("/") + f"/{_text(student)}"
    parents = _activities(statement, "parent") or _activities(statement, "grouping") or [None]
    workspace, step = parents[0], _at(statement, "object", "id")
    if str(step).startswith(_OURS):
        workspace, step = (extensions.get(_OURS + name) for name in ("workspace", "step"))
    duration = _DURATION.fullmatch(_text(_at(statement, "result", "duration")) or "")
    units = zip(duration.groups() if duration else (), _SECONDS_A_UNIT, strict=False)
    return [
        student,
        _at(statement, "result", "success"),
        workspace,
        step,
        _at(statement, "timestamp") or _at(statement, "stored"),
        sum(float(count or 0) * unit for count, unit in units) if duration else None,
        _at(statement, "context", "registration"),
    ]


def statement_for(attempt: dict[str, Any], number: int) -> dict[str, Any]:
    """`number` counts a student's attempts, so that a later export repeats the same ids."""

    def activity(*names: str) -> dict[str, Any]:
        parts = [attempt[name] for name in names if attempt.get(name) is not None]
        return {
            "objectType": "Activity",
            "id": f"{_OURS}activity:" + "/".join(quote(part, safe="") for part in parts),
            "definition": {"name": {"und": parts[-1]}},
        }

    item = activity("workspace", "problem", "step")
    time: datetime | None = attempt.get("time")
    identity = f"{_OURS}{quote(attempt['student'])}/{number}/{item['id']}/{time}"
    named = ("workspace", "step", *_EXTENDED)
    statement: dict[str, Any] = {
        "id": str(uuid5(NAMESPACE_URL, identity)),
        "actor": {
            "objectType": "Agent",
            "account": {"homePage": _OURS + "student", "name": attempt["student"]},
        },
        "verb": {"id": _ANSWERED, "display": {"en-US": "answered"}},
        "object": item,
        "result": {"success": attempt["correct"]},
        "context": {
            # Its own registration makes each attempt a first one, also at a step met before.
            "registration": str(uuid5(NAMESPACE_URL, identity + "/registration")),
            "contextActivities": {"parent": [activity("workspace")]},
            "extensions": {_OURS + n: attempt[n] for n in named if attempt.get(n) is not None},
        },
    }
    if attempt.get("answer") is not None:
        statement["result"]["response"] = attempt["answer"]
    if time is not None:
        statement["timestamp"] = time.isoformat() + "Z"
    if attempt.get("seconds") is not None:
        statement["result"]["duration"] = (
            f"PT{attempt['seconds']:.6f}".rstrip("0").rstrip(".") + "S"
        )
    return statement
