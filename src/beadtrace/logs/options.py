"""The options of every function and command that reads a log."""

import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

from beadtrace.errors import InputError, Option, check_names
from beadtrace.files import StrPath

if TYPE_CHECKING:
    from beadtrace.logs.schema import TableSource

_MAIN = ("student", "correct", "kc", "workspace", "problem", "step", "order", "time", "seconds")
_MORE = ("hints", "errors", "status", "answer", "role", "score", "attempt", "view", "revisit")
COLUMN_ROLES = _MAIN + _MORE
"""What `columns` can name. `attempt` numbers the tries at a step, and `view` the visits."""

_CONDITION = re.compile(r"\s*(.+?)\s*(!=|<=|>=|==|=|<|>)\s*(.*?)\s*", re.DOTALL)


class Condition(NamedTuple):
    """One condition of `where`, such as class=7A."""

    column: str
    operator: str
    value: str


class ReadOptions(TypedDict, total=False):
    """The keyword options of every function that reads a log. None stands for the default."""

    format: str | None
    """By default, recognised from the header."""
    kc_model: StrPath | Sequence[StrPath] | None
    """One of the log's KC models, KC model files to apply on top of it, or both."""
    columns: Mapping[str, str] | None
    """The column that plays each role, such as {"student": "user_id"}."""
    factors: str | Sequence[str]
    """Other columns or KC models to keep, as text. A frame keeps its other columns anyway."""
    extras: Sequence[str]
    """Like `factors`, but kept only where the log has them."""
    where: str | Sequence[str] | Mapping[str, Any] | None
    """Keep some attempts: "class=7A", ["time>=2026-01", "hints<2"] or {"class": ["7A", "7B"]}."""
    encoding: str | None
    """Of a log's text files, where it is not UTF-8, UTF-16 or Windows-1252."""
    pass_score: float | None
    """The least score that counts as right. Where a question has a maximum, a share of it."""
    questions: str | Sequence[str] | None
    """In a table of students by questions, the columns of marks, as patterns such as "Q*"."""
    missing: str | float | Sequence[str | float] | None
    """Outcomes that stand for no answer, such as -99."""
    copies: Literal["merge", "keep"] | None
    """Whether rows that repeat a step, or share a moment, are one answer or several."""
    verbs: str | Sequence[str] | None
    """The xAPI verbs that are answers, as whole ids or their last words."""
    parent: str | int | None
    """Which xAPI parent is the workspace: its number from 1, or text in its id or type."""
    content: "TableSource | None"
    """A table or OATutor folder that describes the content. Its roles and answer keys are used."""
    lessons: bool | None
    """Whether to keep rows that have a student and a KC but no answer, with `correct` null."""


@dataclass(frozen=True)
class Options:
    """The options for reading a log, validated and converted to one standard form each."""

    format: str | None = None
    kc_model: Sequence[str] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    factors: Sequence[str] = ()
    extras: Sequence[str] = ()
    where: Sequence[Condition] = ()
    encoding: str | None = None
    pass_score: float | None = None
    questions: Sequence[str] = ()
    missing: Sequence[str] = ()
    copies: str | None = None
    verbs: Sequence[str] = ()
    parent: str | None = None
    content: Any = None  # Once the log is opened, as `read_content` gives it.
    lessons: bool = False

    @classmethod
    def of(cls, reading: Mapping[str, Any]) -> "Options":
        """Validate the user's `ReadOptions` and return `Options`. A bad one raises `InputError`."""
        known, checked = ReadOptions.__annotations__, {}
        check_names("option", reading, known)
        for name, value in ((name, value) for name, value in reading.items() if value is not None):
            convert, wanted = _FORMS.get(name, (_texts, "a name or a list of names"))
            try:
                checked[name] = convert(value)
            except (TypeError, LookupError, AttributeError) as error:
                raise InputError(Option(name), f": give {wanted}, not {value!r}.") from error
        return cls(**checked)


def column_option(**roles: str) -> Option:
    """Make an `Option` for a message that tells the user to name columns, as `--column kc=NAME`."""
    return Option("columns", roles)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set) else [value]


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(os.fspath, _listed(value)))


def _only_if(test: Callable[[Any], object], convert: Callable[[Any], Any] = str) -> Any:
    """Make a converter for an option, which raises `TypeError` for a value that fails `test`."""

    def checked(value: Any) -> Any:
        if not test(value):
            raise TypeError
        return convert(value)

    return checked


def _conditions(value: Any) -> list[Condition]:
    if isinstance(value, Mapping):
        return [Condition(str(n), "=", str(v)) for n, some in value.items() for v in _listed(some)]
    parts: list[Any] = [_CONDITION.fullmatch(text) for text in _texts(value)]
    return [Condition(found[1], found[2].replace("==", "="), found[3]) for found in parts]


def _columns(columns: Any) -> dict[str, str]:
    named = {"kc" if role == "kcs" else role: str(name or "") for role, name in columns.items()}
    check_names("role", named, COLUMN_ROLES)
    return named


# How each option is put in its one form, and what to ask for where that fails.
_FORMS: dict[str, tuple[Callable[[Any], Any], str]] = {
    **dict.fromkeys(("format", "parent"), (_only_if(lambda v: isinstance(v, str | int)), "a name")),
    "columns": (_columns, 'a dict such as {"student": "id"}'),
    "where": (_conditions, "a condition such as class=7A or time>=2026-01-31"),
    "encoding": (_only_if("a".encode), "an encoding such as cp1251 or shift-jis"),
    "pass_score": (_only_if(lambda v: isinstance(v, Real) and math.isfinite(v), float), "a number"),
    "missing": (lambda value: tuple(map(str, _listed(value))), "a code or a list of codes"),
    "copies": (_only_if(("merge", "keep").__contains__), "merge or keep"),
    "lessons": (_only_if(lambda value: isinstance(value, bool), bool), "True or False"),
    "content": (lambda value: value, "a table"),
}
