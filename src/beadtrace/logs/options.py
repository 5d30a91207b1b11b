"""The options of every function and command that reads a log."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from beadtrace.errors import InputError, did_you_mean
from beadtrace.files import StrPath

ROLES = (
    *("student", "correct", "kc", "workspace", "problem", "step", "order", "time", "seconds"),
    *("hints", "errors", "status", "answer", "attempt", "view"),
)
"""What `columns` can name. `attempt` and `view` tell a first attempt among several actions."""


class ReadOptions(TypedDict, total=False):
    """Take them as `**reading: Unpack[ReadOptions]`. None stands for the default."""

    format: str | None
    """By default, recognised from the header."""
    kc_model: StrPath | Sequence[StrPath] | None
    """One of the log's KC models, KC model files to apply on top of it, or both."""
    columns: Mapping[str, str] | None
    """The column that plays each role, such as {"student": "user_id"}."""
    factors: Sequence[str]
    """Other columns or KC models to keep, as text. A frame keeps its other columns anyway."""
    extras: Sequence[str]
    """Like `factors`, but kept only where the log has them."""


@dataclass(frozen=True)
class Options:
    """`ReadOptions`, checked and in one form."""

    format: str | None = None
    kc_model: Sequence[str] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    factors: Sequence[str] = ()
    extras: Sequence[str] = ()

    @classmethod
    def of(cls, reading: Mapping[str, Any]) -> "Options":
        known = ReadOptions.__annotations__
        for name in reading.keys() - known.keys():
            raise InputError(
                f"There is no option {name!r}.{did_you_mean(name, known)} "
                f"The options for reading a log are: {', '.join(known)}."
            )
        given = {name: value for name, value in reading.items() if value is not None}
        for name in given.keys() & {"kc_model", "factors", "extras"}:
            given[name] = _texts(name, given[name])
        if "columns" in given:
            given["columns"] = _columns(given["columns"])
        return cls(**given)


def _texts(option: str, value: Any) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple | set) else [value]
    if not all(isinstance(one, str | os.PathLike) for one in values):
        raise InputError(f"{option}: give a name or a list of names, not {value!r}.")
    return tuple(map(os.fspath, values))


def _columns(columns: Any) -> dict[str, str]:
    if not isinstance(columns, Mapping):
        raise InputError(f'columns: give a dict such as {{"student": "id"}}, not {columns!r}.')
    named = {"kc" if role == "kcs" else role: str(name or "") for role, name in columns.items()}
    for role in named.keys() - set(ROLES):
        raise InputError(
            f"There is no role {role!r}.{did_you_mean(str(role), ROLES)} "
            f"The roles are: {', '.join(ROLES)}."
        )
    return named
