"""The `Edit` class, which describes one change to a workspace's KC model."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any, Self

import polars as pl

from beadtrace.auditing.evidence.step_name import StepName
from beadtrace.errors import InputError, check_names
from beadtrace.logs.schema import KC_SEPARATOR
from beadtrace.models.histories import or_blank
from beadtrace.pages.words import plural


class Operation(StrEnum):
    """The kinds of change that an `Edit` can make."""

    SPLIT = "split"
    MERGE = "merge"
    REMOVE_TAG = "remove_tag"
    ADD_TAG = "add_tag"
    RETAG = "retag"
    RENAME = "rename"


StepList = pl.DataFrame | Iterable[Iterable[str | None]]
"""A table with the columns `problem` and `step`, or pairs of those."""

_WORDING = {
    Operation.SPLIT: "Split {steps} of {kcs} off as {new}",
    Operation.MERGE: "Merge {kcs} as {new}",
    Operation.REMOVE_TAG: "Remove {kcs} from {steps}",
    Operation.ADD_TAG: "Add {new} to {steps}",
    Operation.RETAG: "Tag {steps} with {new} alone",
    Operation.RENAME: "Rename {kcs} as {new}",
}


@dataclass(frozen=True)
class Edit:
    """One change to a KC model, such as a split or a merge. Make one with the class methods.

    operation: the kind of change.
    kcs: the KCs to take off the steps.
    new_kc: the KC to put on them, or None.
    steps: the steps to change, as pairs of a problem's name and a step's. The class methods also
        take a table with the columns `problem` and `step`.
    """

    operation: Operation
    kcs: tuple[str, ...]
    new_kc: str | None
    steps: tuple[StepName, ...] = ()  # A merge or a renaming reaches every step of `kcs`.

    def __post_init__(self) -> None:
        if self.operation is not Operation.REMOVE_TAG:
            name = self.new_kc or ""
            if not name or name != " ".join(name.split()) or KC_SEPARATOR in name:
                raise InputError(
                    f"{name!r} cannot name a KC. Give a name on one line, without "
                    f"{KC_SEPARATOR!r}, double spaces or spaces at its ends."
                )
        if self.operation is Operation.MERGE and len(set(self.kcs)) < 2:
            raise InputError("A merge needs two KCs or more. To change one KC's name, rename it.")
        of_one_kc = (Operation.SPLIT, Operation.REMOVE_TAG, Operation.RENAME)
        if self.operation in of_one_kc and len(self.kcs) != 1:
            raise InputError(f"To {self.operation.replace('_', ' ')}, name exactly one KC.")

    @classmethod
    def split(cls, kc: str, steps: StepList, new_kc: str) -> Self:
        """Return the edit that moves these steps of `kc` to `new_kc`, which may exist already."""
        return cls(Operation.SPLIT, (kc,), new_kc, steps_in(steps))

    @classmethod
    def merge(cls, kcs: Iterable[str], new_kc: str) -> Self:
        """Return the edit that joins two or more KCs into one, named `new_kc`."""
        return cls(Operation.MERGE, tuple(kcs), new_kc)

    @classmethod
    def remove_tag(cls, kc: str, steps: StepList) -> Self:
        """Return the edit that takes `kc` off these steps."""
        return cls(Operation.REMOVE_TAG, (kc,), None, steps_in(steps))

    @classmethod
    def add_tag(cls, kc: str, steps: StepList) -> Self:
        """Return the edit that puts `kc` on these steps, beside any KCs that they have."""
        return cls(Operation.ADD_TAG, (), kc, steps_in(steps))

    @classmethod
    def retag(cls, steps: StepList, new_kc: str) -> Self:
        """Return the edit that replaces all the KCs of these steps by `new_kc`."""
        return cls(Operation.RETAG, (), new_kc, steps_in(steps))

    @classmethod
    def rename(cls, kc: str, new_kc: str) -> Self:
        """Return the edit that changes a KC's name to `new_kc`."""
        return cls(Operation.RENAME, (kc,), new_kc)

    def __str__(self) -> str:
        steps = plural(len(self.steps), "step") if self.steps else "some steps"
        kcs = " and ".join(f"“{kc}”" for kc in self.kcs)
        return _WORDING[self.operation].format(steps=steps, kcs=kcs, new=f"“{self.new_kc}”")

    def to_dict(self) -> dict[str, Any]:
        """Return the edit as plain values that can be saved as JSON."""
        return asdict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Rebuild an edit from what `to_dict` returned."""
        name = str(values.get("operation"))
        check_names("edit", [name], list(Operation))
        kcs = tuple(map(str, values.get("kcs") or ()))
        new_kc = None if name == Operation.REMOVE_TAG else str(values.get("new_kc") or "")
        return cls(Operation(name), kcs, new_kc, steps_in(values.get("steps") or ()))


def steps_in(steps: StepList) -> tuple[StepName, ...]:
    """Convert a table of steps, or pairs of problem and step, to distinct `StepName`s."""
    if isinstance(steps, pl.DataFrame):
        steps = or_blank(steps, *StepName._fields).rows()
    pairs = [(step,) if isinstance(step, str) else tuple(step) for step in steps]
    if odd := next((pair for pair in pairs if len(pair) != 2), None):
        raise InputError(f"A step is a pair of a problem's name and its own, not {odd!r}.")
    named = (StepName(*(None if name is None else str(name) for name in pair)) for pair in pairs)
    return tuple(dict.fromkeys(named))
