"""The two sides of a comparison, from two logs or from one."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import polars as pl

from beadtrace.errors import InputError, Option
from beadtrace.logs import ReadOptions, read
from beadtrace.logs.tabular.cells import listed

UNIT = "_unit"  # What varies independently: the class where there is one, else the student.

# In order of preference. A teacher's students are alike too, where no class is named.
CLASS_COLUMNS = (
    *("class", "class_id", "classid", "class_name", "class_code", "student_class_id"),
    *("classroom", "classroom_id", "classroom_name", "homeroom", "teacher", "teacher_id"),
)
_CONTROL_NAMES = ("control", "before", "old", "original", "baseline", "classic")


class ArmLog(NamedTuple):
    name: str
    workspaces: dict[str, pl.DataFrame]
    classes: str | None  # The column that names them, if the arms have several between them.
    shares_its_log: bool


def columns_wanted(two_logs: bool, arm: str | None, classes: str | None) -> ReadOptions:
    """Options for `read`: columns that the user names must be there, and the usual ones may be."""
    named = {"class": classes} if two_logs else {"class": classes, "arm": arm}
    return {
        "factors": [name for name in named.values() if name],
        "extras": [*(() if classes else CLASS_COLUMNS), *(() if two_logs or arm else ["arm"])],
    }


def class_column(log: pl.DataFrame, named: str | None = None) -> str | None:
    usual = (name for name in CLASS_COLUMNS if name in log and log[name].count())
    return named or next(usual, None)


def control_first(arms: Iterable[str], control: str | None = None) -> list[str]:
    """The named arm leads, or else one with a control's usual name, or else the first by name."""
    return sorted(arms, key=lambda arm: (arm != control, arm.lower() not in _CONTROL_NAMES, arm))


def read_arms(
    before: Any,
    after: Any,
    arm: str | None,
    control: str | None,
    classes: str | None,
    reading: dict[str, Any],
) -> list[ArmLog]:
    """The before arm, then the after arm."""
    options: Any = {**columns_wanted(after is not None, arm, classes), **reading}
    if after is None:
        logs = _split(read(before, **options), arm or "arm", control)
    elif arm or control:
        raise InputError(
            Option("arm"),
            " and ",
            Option("control"),
            " divide one log. Give one log, or leave them out.",
        )
    else:
        logs = {"before": read(before, **options), "after": read(after, **options)}

    columns = [class_column(log, classes) for log in logs.values()]
    labels = [log[name] if name else None for log, name in zip(logs.values(), columns, strict=True)]
    several = len({name for each in labels if each is not None for name in each.unique()}) > 1
    counted = next(filter(None, columns)) if several else None
    arms = []
    for (name, log), label in zip(logs.items(), labels, strict=True):
        in_class = "class " + pl.lit(label if several else None, pl.String)
        unit = pl.coalesce(in_class, "student " + pl.col("student")).alias(UNIT)
        parts = log.with_columns(unit).partition_by("workspace", as_dict=True)
        arms.append(
            ArmLog(name, {key[0]: part for key, part in parts.items()}, counted, after is None)
        )
    if not arms[0].workspaces.keys() & arms[1].workspaces.keys():
        held = [f"{each.name!r} has {listed(sorted(each.workspaces))}" for each in arms]
        raise InputError(
            f"The arms have no workspace in common: {'; '.join(held)}. "
            "Give a redesigned workspace the same name in both."
        )
    return arms


def _split(log: pl.DataFrame, column: str, control: str | None) -> dict[str, pl.DataFrame]:
    """Attempts in no arm are left out."""
    if column not in log:
        raise InputError(
            "Give two logs, or name the column that holds one log's arms with ", Option("arm"), "."
        )
    names = log[column].drop_nulls().unique().sort().to_list()
    if len(names) != 2:
        raise InputError(
            f"The column {column!r} holds {listed(names) or 'nothing'}, and a comparison needs "
            "exactly two arms. Keep two, or use `beadtrace study` for more."
        )
    if control is not None and control not in names:
        raise InputError(f"The column {column!r} has no arm {control!r}. It has {listed(names)}.")
    return {name: log.filter(log[column] == name) for name in control_first(names, control)}
