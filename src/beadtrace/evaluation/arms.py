"""The arms and classes of a trial: how logs name them, and what can be compared between them."""

import re
from collections import Counter
from collections.abc import Iterable

import polars as pl

from beadtrace.errors import InputError, did_you_mean
from beadtrace.logs.options import Options, ReadOptions
from beadtrace.logs.tabular.cells import listed
from beadtrace.logs.tabular.sheet import loose_key
from beadtrace.models.histories import item_columns

KEYS = ["workspace", "student"]
MOST_ARMS, MOST_CATEGORIES = 50, 1000  # A category is a value of a covariate that is text.

# In order of preference. A teacher's students are alike too, where no class is named.
CLASS_COLUMNS = (
    *("class", "class_id", "classid", "class_name", "class_code", "student_class_id"),
    *("classroom", "classroom_id", "classroom_name", "homeroom", "teacher", "teacher_id"),
)
_CONTROL_NAMES = ("control", "before", "old", "original", "baseline", "classic")
_NO_ARM = ("notassigned", "unassigned", "na", "nan", "null")
_NUMBER = re.compile(r"(?<=[^\W\d])[ _-]*\d+$")
# The correlation of arm between classmates is 0 where students were assigned one by one, and 1
# where classes were. The bar is low, since counting classes needlessly only costs some power.
_ASSIGNED_TOGETHER = 0.25
# Both arms met a step if the share of one who did is at least this much of the other's share.
_LEAST_EXPOSURE = 0.1


def with_trial_columns(
    reading: ReadOptions, arm: str | None, classes: str | None, has_roster: bool
) -> ReadOptions:
    """Return the options for `read`, extended to keep a trial's columns of arms and classes.

    A column that the user names must be in the log, unless there is a roster.
    """
    given, named = Options.of(reading), [name for name in (arm, classes) if name]
    usual = [*(() if classes else CLASS_COLUMNS), *(() if arm else ["arm"])]
    factors, extras = [*given.factors, *named * (not has_roster)], [*given.extras, *named, *usual]
    return {**reading, "factors": factors, "extras": extras}


def with_class(table: pl.DataFrame, named: str | None = None) -> pl.DataFrame:
    """Add a `class` column that says which school class each row is from, or null if unknown.

    It is a copy of the column `named`, or else of the first with a usual name and a value.
    """
    names = [named] if named else CLASS_COLUMNS
    columns = (pl.col(name) for name in names if name in table and table[name].count())
    return table.with_columns(next(columns, pl.lit(None, pl.String)).alias("class"))


def assigned_by_class(students: pl.DataFrame) -> bool:
    """Return whether whole classes seem to have been assigned to arms, and not single students.

    `students` has a row for each student in each `workspace`, with their `arm` and `class`.
    """

    def sharing(*group: str) -> pl.Expr:
        return ((pl.len().over(*group, "arm") - 1) / (pl.len().over(group) - 1)).drop_nans().mean()

    classmates, anyone = sharing("workspace", "class"), sharing("workspace")
    together = classmates - anyone > _ASSIGNED_TOGETHER * (1 - anyone)
    return bool(students.drop_nulls("class").select(together).item())


def control_first(arms: Iterable[str], control: str | None = None) -> list[str]:
    """Sort arms, starting with `control`, or else with one that has a control's usual name."""
    return sorted(arms, key=lambda arm: (arm != control, not _is_control(arm), arm))


def arms_by_label(students: pl.DataFrame, control: str | None = None) -> dict[str, str]:
    """Map each label in a column of arms to its arm. Labels such as "Not assigned" are left out.

    students: has `student` and `arm`.

    Letter case and spaces are ignored, and an arm takes its commonest spelling. A trial has one
    control, so where there are "Control 1" and "Control 2" the numbers mark versions within an arm,
    and are dropped, unless `control` names one of them.
    """
    counts = _label_counts(students)
    ranked = [label for label, _ in counts.most_common() if loose_key(label) not in _NO_ARM]
    controls = {_plain(label) for label in ranked if _is_control(label)}
    merge = len(controls) > 1 and not (control in ranked and _NUMBER.search(control or ""))
    stems = {label: _NUMBER.sub("", label) if merge else label for label in ranked}
    spelling = {_plain(stem): stem for stem in [*reversed(stems.values()), control or ""]}
    return {label: spelling[_plain(stems[label])] for label in sorted(stems)}


def _label_counts(students: pl.DataFrame) -> Counter[str]:
    """Count the students under each label in the column `arm`."""
    return Counter(students.unique(["student", "arm"])["arm"].drop_nulls().sort())


def arm_names(students: pl.DataFrame, control: str | None) -> dict[str, str]:
    """Return a dict from each label in the column `arm` to its arm, as `arms_by_label` does.

    It raises `InputError` if there are under 2 or over 50 arms, if `control` is not among them, or
    if an arm of one student looks like a mistyped label.
    """
    names, counts = arms_by_label(students, control), _label_counts(students)
    found = f"The column of arms holds {listed(arms := sorted(set(names.values()))) or 'nothing'}"
    if not 2 <= len(arms) <= MOST_ARMS:
        raise InputError(f"{found}, and a comparison needs from 2 to {MOST_ARMS} arms.")
    if control is not None and control not in arms:
        raise InputError(f"{found}, and not {control!r}. Name one of those as the control.")
    # One student gives no interval, so beside two other arms their label can only be a slip.
    sizes = Counter(names[label] for label in counts.elements() if label in names)
    *others, (lone, size) = sizes.most_common()
    if size == 1 and len(real := [arm for arm, size in others if size > 1]) > 1:
        slip = f"Only one student is in {lone!r}.{did_you_mean(lone, real)}"
        raise InputError(f"{found}. {slip} Correct that label, or clear it to leave them out.")
    return names


def with_exposure(attempts: pl.DataFrame) -> pl.DataFrame:
    """Add two columns that say which arms of a trial saw each attempt's step.

    `_shared` is true if every arm did, none at under a tenth of another's rate. `_by_most` is true
    if most students of some arm did. Where a log names no problems or steps, KCs stand for them.
    """
    step = ["workspace", *(item_columns(attempts.columns) or ["kcs"])]
    students, share = pl.n_unique("student"), pl.col("_met") / pl.col("_size")
    arms = attempts.group_by("workspace", "arm").agg(_size=students)
    arms = arms.with_columns(_arms=pl.len().over("workspace"))
    met = attempts.group_by(*step, "arm").agg(_met=students).join(arms, ["workspace", "arm"])
    by_each = (pl.len() == pl.first("_arms")) & (share.min() >= _LEAST_EXPOSURE * share.max())
    marks = met.group_by(step).agg(_shared=by_each, _by_most=2 * share.max() > 1)
    return attempts.join(marks, step, nulls_equal=True, maintain_order="left")


def _is_control(label: str) -> bool:
    return _NUMBER.sub("", _plain(label)) in _CONTROL_NAMES


def _plain(label: str) -> str:
    """Return a label without case or spaces. Signs stay, since "A+" and "A-" are two arms."""
    return "".join(label.casefold().split())
