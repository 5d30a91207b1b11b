"""The arguments and options of every command that reads logs."""

from __future__ import annotations

from functools import wraps
from inspect import signature
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import typer

from beadtrace import logs
from beadtrace.cli.options import Command, add_flags, flag
from beadtrace.cli.output import print_note
from beadtrace.errors import InputError
from beadtrace.logs.options import ReadOptions

if TYPE_CHECKING:
    import polars as pl

__all__ = ["Logs", "ReadOptions", "read_log", "reads_logs"]

Logs = Annotated[list[str], typer.Argument(metavar="LOG...", help="Log files, folders or URLs.")]


def _option(kind: Any, metavar: str, help: str, name: str | None = None) -> Any:
    return Annotated[kind | None, flag(help, metavar, name)]


_FLAGS = {
    "format": _option(str, "NAME", "The log's format. Recognised from its header by default."),
    "kc_model": _option(
        list[str],
        "NAME",
        "One of the log's KC models, or a KC model file to apply on top of it. Repeatable.",
    ),
    "columns": _option(
        list[str],
        "ROLE=NAME",
        "The column that plays a role, such as student=user_id. Repeatable.",
        "--column",
    ),
    "content": _option(
        str,
        "FILE",
        "Names, text, links, roles and answer keys: a table, or OATutor's content folder.",
    ),
    "where": _option(
        list[str],
        "CONDITION",
        "Keep some attempts, such as class=7A or 'time>=2026-01-31'. Repeatable.",
    ),
    "encoding": _option(str, "NAME", "Of a log that is not Unicode or Western, such as cp1251."),
    "questions": _option(
        list[str],
        "PATTERN",
        "In a table of students by questions, the columns of marks, such as 'Q*'. Repeatable.",
    ),
    "missing": _option(list[str], "CODE", "An outcome that is no answer. Repeatable."),
    "pass_score": _option(
        float, "SCORE", "The least score, or share of full marks, that is right."
    ),
    "copies": _option(
        str, "merge|keep", "Whether rows that repeat a step are one answer or several."
    ),
    "verbs": _option(list[str], "NAME", "An xAPI verb that is an answer. Repeatable.", "--verb"),
    "parent": _option(
        str, "WHICH", "The xAPI parent that is the workspace: a number, or part of its id."
    ),
}


def reads_logs(command: Command) -> Command:
    """Wrap a command so that it takes every reading flag, such as --format, and return it.

    The flags that were given reach the command as the dict `reading`. A command without that
    parameter is returned unchanged.
    """
    if "reading" not in signature(command).parameters:
        return command

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        given = {name: value for name in _FLAGS if (value := arguments.pop(name)) is not None}
        if "columns" in given:
            given["columns"] = dict(map(_role_and_name, given["columns"]))
        command(**arguments, reading=given)

    return add_flags(with_flags, _FLAGS, None, instead_of="reading")


def _role_and_name(pair: str) -> tuple[str, str]:
    role, equals, name = pair.partition("=")
    if not equals:
        raise InputError(f"--column {pair}: write it as ROLE=NAME, such as student=user_id.")
    return role.strip().lower(), name


def read_log(paths: list[str], coded: bool = False, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
    """Return the logs' attempts table, and say on stderr what was dropped or assumed.

    coded: whether to leave names as categorical codes.
    """
    attempts, summary = logs.read_with_summary(paths, coded, **reading)
    print_note(*summary.local_remarks())
    return attempts
