"""The models by the names that the command line uses. Each loads its libraries on first use."""

from __future__ import annotations

from inspect import signature
from typing import TYPE_CHECKING, Any, NamedTuple

import beadtrace
from beadtrace.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from beadtrace.models.base import Model


class Entry(NamedTuple):
    class_name: str
    options: dict[str, Any]


MODELS = {
    "bkt": Entry("BKT", {}),
    "bkt-forgets": Entry("BKT", {"forgets": True}),
    "bkt-ability": Entry("BKT", {"ability": True}),
    "dkt": Entry("DKT", {}),
    "irt": Entry("IRT", {}),
    "afm": Entry("AFM", {}),
    "pfa": Entry("PFA", {}),
    "best-lr": Entry("BestLR", {}),
    "boosted": Entry("Boosted", {}),
}


def model_class(name: str) -> type[Model]:
    if name not in MODELS:
        raise InputError(
            f"There is no model {name!r}.{did_you_mean(name, MODELS)} "
            f"The models are {', '.join(MODELS)}."
        )
    found: type[Model] = getattr(beadtrace, MODELS[name].class_name)
    return found


def create(name: str, /, **options: Any) -> Model:
    """An unfitted model. `options` add to, or replace, those that the name stands for."""
    kind = model_class(name)
    known = list(signature(kind).parameters)
    for option in options:
        if option not in known:
            raise InputError(
                f"The model {name} has no option {option!r}.{did_you_mean(option, known)} "
                f"Its options are {', '.join(known)}."
            )
    return kind(**{**MODELS[name].options, **options})
